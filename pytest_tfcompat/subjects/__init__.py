"""Puts each kind of model behind one interface, `base.Subject`, and works on the live model.

The rooms above this one call a `Subject`, and need not know whether it wraps a Keras model, a
`tf.Module`, a session or a converted file.

- `kinds/` implements the interface. Add a new kind of model there.
- `inputs/` converts, generates and varies the inputs of a model.
- `state/` changes the state of a model, and restores it.
- `description/` records what a model is made of.
- `confinement/` keeps the project's code from writing the user's files.

The modules beside them hide how tensors, variables, layers and devices differ between versions of
TensorFlow and Keras. Handle a new difference of that sort in the module that is named after it.
"""
