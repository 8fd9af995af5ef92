"""What tracing a model into a SavedModel changes or leaves behind."""

from __future__ import annotations

from typing import Iterator

from ....bundle.evidence import Layer
from ..failure import Claim, Failure, parts_ways

_CALLBACKS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_NO_MATCH = (
    r"Could not find matching (concrete )?function|Found zero restored functions"
    r"|Binding inputs to tf.function failed|[Ii]ncompatible with input_signature"
)


def cudnn_only_export(failure: Failure) -> Iterator[str]:
    match = failure.says(r"No OpKernel was registered to support Op '(CudnnRNN\w*)'")
    if match:
        yield f"the graph holds a {match[1]} op, which runs only on a GPU"


def python_callback(failure: Failure) -> Iterator[str]:
    found = sorted(_CALLBACKS.intersection(failure.op_types))
    if found and failure.says(r"pyfunc_\d|PyFunc"):
        yield f"the graph holds a {found[0]} op: a call into the Python process that traced it"


def table_not_initialised(failure: Failure) -> Iterator[str]:
    is_graph = failure.original.kind != "Keras model" and failure.format != "frozen"
    if is_graph and failure.says("FailedPreconditionError.*Table not initialized", "call"):
        yield "the graph has a lookup table, and loading runs no op that fills it"


def untracked_on_export(failure: Failure) -> Iterator[str]:
    if failure.says(r"untracked'? (resource|object)", "save"):
        for layer in (one for one in failure.layers if one.on_class):
            name = f"{layer.class_name}.{layer.on_class[0]}"
            yield f"{name} belongs to the class, so the export finds no path to its variables"
        named = failure.says(r"referencing this tensor = <(?:tf.Variable '([^':]+)|[\w.]+\.(\w+) )")
        names = failure.original.unreachable or [named[1] or named[2] if named else "a resource"]
        yield f"the model reads {names[0]}, which none of its attributes leads to"


def _live_by_default(failure: Failure) -> tuple[Layer | None, list[Layer]]:
    """The first layer that differs without `training`, and those around it that default to True."""
    layers = failure.layers if failure.at("compare", "saved_model") and not failure.random else []
    called = [(one, one.call, one.by_default) for one in layers if one.call and one.by_default]
    live = {call.order: one for one, call, by_default in called if parts_ways(call, by_default)}
    # A random augmentation may have changed nothing in the sample. Inside Keras's own containers,
    # its default of training=True is evidence enough.
    live = live or {
        call.order: one
        for one, call, _ in called
        if one.training_default and not any(owner.custom for owner in [one, *failure.parents(one)])
    }
    first = live[min(live)] if live else None
    outermost_first = [*reversed(failure.parents(first)), first] if first else []
    return first, [one for one in outermost_first if one.training_default]


def training_default(failure: Failure) -> Iterator[str]:
    layer, deciders = _live_by_default(failure)
    if deciders and deciders[0].custom and "call" in deciders[0].defines:
        owner = deciders[0].class_name
        yield f"{owner}.call() defaults to training=True, so {layer} is exported in training mode"


def random_layer_in_export(failure: Failure) -> Iterator[str]:
    layer, deciders = _live_by_default(failure)
    if deciders and not (deciders[0].custom and "call" in deciders[0].defines):
        yield f"{layer} defaults to training=True, so it stays active in the export"


def export_fixes_shape(failure: Failure) -> Iterator[Claim]:
    original = failure.original
    refused = failure.says(f"{_NO_MATCH}|[Ii]ncompatible", "call", "saved_model")
    is_dense = len(original.first_called_with) == len(original.inputs)
    if refused and is_dense and original.kind == "Keras model":
        for first, given in zip(original.first_called_with, original.inputs):
            shapes = f"{tuple(first or ())}, and the inputs are {tuple(given)}"
            if first is not None and not original.declares_inputs and list(first[1:]) != given[1:]:
                yield Claim(f"the export takes only the shape of the first call, {shapes}")
            if first is not None and original.declares_inputs and len(first) != len(given):
                fix = "declare the rank that the inputs have: only the live model takes another"
                yield Claim(f"the export takes only the declared shape, {shapes}", fix)


def missing_trace(failure: Failure) -> Iterator[str | Claim]:
    for root in failure.layers[:1] if failure.says("forward pass.* is not defined", "save") else ():
        if root.custom and "call" not in root.defines and root.bases[0] == "Model":
            yield Claim(f"{root.class_name} has no call(), which saving traces", "define call()")
    if failure.at("call", "saved_model") and failure.original.kind == "tf.Module":
        if failure.original.is_tf_function is False and failure.says("has no function"):
            yield "the method is not a tf.function, so nothing of it was saved"
        if failure.original.declares_inputs is False and failure.says(_NO_MATCH):
            yield "the tf.function has no input_signature, and no saved trace takes these inputs"


def optimizer_class_not_imported(failure: Failure) -> Iterator[str]:
    if failure.says("object has no attribute 'add_slot'"):
        problem = "the loading process has no class registered for that optimizer"
        yield f"the file holds an optimizer's slots, and {problem}"
