"""Models that run eagerly, and cannot be made into a graph."""

from __future__ import annotations

from typing import Iterator

from ....bundle.evidence import Value
from ..failure import Claim, Failure

_WHILE_TRACING = ("save", "saved_model", "frozen", "tflite", "onnx")

#: Why tracing fails, by its error's text; and the fix.
_UNTRACEABLE = {
    "len is not well defined": ("takes len() of a tensor", "use len(x.shape), or tf.shape(x)[0]"),
    r"as a Python `?bool": ("branches on a tensor in Python", "use tf.where or tf.cond"),
    r"[Ii]terating over": ("loops over a tensor in Python", "use tf.map_fn or tf.while_loop"),
    r"symbolic .* to a numpy array": ("hands a tensor to NumPy", "compute with TensorFlow ops"),
    r"Tensor' object cannot be interpreted as an integer|argument must be .* not '\w*Tensor'": (
        "uses a tensor as a Python number",
        "take a static size from x.shape; or keep it a tensor, and loop with tf.map_fn",
    ),
    "must return zero or more Tensors": ("returns an object that is no tensor", "return a dict"),
    "should not modify its Python input arguments": (
        "changes a list or dict that it is given",
        "change a copy, and return that",
    ),
    r"is out of scope|defined in another function|captures graph tensor": (
        "uses a tensor that it kept from another trace",
        "store no tensor on the layer in call() or build(): use a weight, or a NumPy array",
    ),
}


def _place(failure: Failure) -> str:
    """The innermost of the project's methods that the error passed through."""
    # TensorFlow checks a traced call once it has returned, so no frame of it is left.
    checked = failure.says(r"(\w+\.\w+)\([^()]*\) should not modify")
    if checked:
        return f"{checked[1]}()"
    return "{}.{}()".format(*failure.raised_in_own[-1]) if failure.raised_in_own else "the model"


def differs_in_graph(failure: Failure) -> Iterator[Claim]:
    place = _place(failure) if failure.raised_in_own else failure.place
    for pattern, (reason, fix) in _UNTRACEABLE.items():
        if failure.says(pattern, *_WHILE_TRACING):
            cause = f"{place} cannot be traced into a graph: it {reason}"
            yield Claim(cause, fix, failure.proof.in_graph)


def eager_only_call(failure: Failure) -> Iterator[str]:
    if failure.says(r"'(Symbolic)?Tensor' object has no attribute 'numpy'", *_WHILE_TRACING):
        yield f"{_place(failure)} calls .numpy() on a tensor that has no value while it is traced"


def unknown_size_in_call(failure: Failure) -> Iterator[str]:
    failed = r"Failed to convert (?:elements of|object of type <class '\w+'> to Tensor\. Contents:)"
    match = failure.says(rf"{failed} ([(\[][-\w, ]*\bNone\b[-\w, ]*[)\]])", *_WHILE_TRACING)
    if match:
        problem = "in which None is a size that the graph leaves free"
        yield f"{_place(failure)} uses the shape {match[1]}, {problem}"


def variable_created_in_call(failure: Failure) -> Iterator[str]:
    pattern = r"only supports singleton tf\.Variables|create variables on non-first call"
    if failure.says(pattern, *_WHILE_TRACING):
        yield f"{_place(failure)} creates new variables on every call"


def invalid_scope_name(failure: Failure) -> Iterator[str]:
    match = failure.says(r"'([^'\n]+?)/?' is not a valid (?:root )?scope name", *_WHILE_TRACING)
    for layer in failure.layers:
        if match and layer.name == match[1]:
            yield f"the name of {layer} is not allowed in a graph"


def tflite_tensor_list(failure: Failure) -> Iterator[str]:
    if failure.says(r"TensorListReserve' op requires element_shape to be static", None, "tflite"):
        for layer in failure.layers_of("RNN"):
            if layer.attributes.get("unroll", Value()).text != "True":
                yield f"{layer} loops over a tensor list whose elements have no fixed shape"
