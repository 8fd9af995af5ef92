"""Changes a model's state, by a nudge or a training step, and undoes that change.

- `nudge.py` moves the weights. `training.py` and `as_fit.py` run a training step.
- `fit.py` runs a `fit` with callbacks, whose files `callback_files.py` keeps in.
- `snapshot.py` restores the model, and `globals.py` the seeds and settings of the process.

`snapshot.Snapshot` is the only undo for a model. To cover a new kind of state, write a class that
copies and restores it, as `tables.py` does for lookup tables, and add that class to `Snapshot`.
"""
