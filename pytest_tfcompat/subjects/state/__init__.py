"""Changes a model's state, by a nudge or a training step, and undoes that.

`snapshot.Snapshot` is the only undo: teach it any new kind of state.
"""
