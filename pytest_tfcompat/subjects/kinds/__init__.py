"""The kinds of model that can be checked, each as a subclass of `subjects/base.py`'s `Subject`.

- `keras_model.py`: a Keras model or layer.
- `module.py`: a `tf.Module`, a `tf.function` or a loaded SavedModel.
- `own_signature.py`: a function that the user gives as a SavedModel's signature.
- `session.py`: graph-mode code, which users hand over as `session_model.py`'s `SessionModel`.
- `converted.py`: a loaded frozen graph, TFLite or ONNX model.

To add a kind, subclass `Subject`, override the defaults that do not fit, and have `adapt.py` choose
it. `excerpts.py` makes a subject of some of a model's layers. `configured.py` handles losses,
metrics and the like, which are checked without a `Subject`.
"""
