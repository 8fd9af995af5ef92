"""What a file records wrongly of the calls between a model's layers."""

from __future__ import annotations

from typing import Iterator

from ...bundle.description import Layer, LayerCall
from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure
from ..proof import LoadError
from ..suspect import Suspect

OBJECT_IN_CALL = Cause(
    "object-in-call",
    summary=(
        "A functional model stores the arguments of each layer's call, and one is no plain value."
    ),
    fix="pass only tensors and plain values; in an index, write : for each axis instead of ...",
)
CALL_CHANGED = Cause(
    "call-changed",
    summary="A file records how each layer was called. After loading, one gets other arguments.",
    fix="pass the layer its tensors as one list, in a model made with the functional API",
)


class ChangedCall(Suspect):
    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if failure.at("save") and failure.facts.holds_config:
            yield from _objects_in_calls(failure)
        error, layer = failure.proof.load_error, failure.layer_of_load_error()
        if error and error.step == "call" and layer and layer.call:
            yield from _while_loading(failure, layer, layer.call, error)
        # A baseline of an earlier release has no nesting, and its layers may have changed.
        is_comparable = not (failure.has_random_outputs or failure.is_baseline)
        if is_comparable and failure.at("compare", "keras", "h5", "keras_saved_model"):
            yield from _after_loading(failure)


def _objects_in_calls(failure: Failure) -> Iterator[Claim]:
    for layer in failure.layers:
        for type_name in (layer.call and layer.call.objects) or ():
            if failure.says(rf"(?i)serializ.*\b{type_name}\b"):
                argument = f"an argument of type {type_name}"
                yield OBJECT_IN_CALL.claim(
                    f"{layer} is called with {argument}, which no config can hold"
                )


def _other_nesting(layer: Layer, before: str | None, now: str | None) -> Iterator[Claim]:
    if before != now:
        change = (
            f"was called on a {before or 'tensor'}, and loading calls it on a {now or 'tensor'}"
        )
        yield CALL_CHANGED.claim(
            f"{layer} {change}", "call it on a tensor, or on a list of two or more"
        )


def _while_loading(
    failure: Failure, layer: Layer, call: LayerCall, now: LoadError
) -> Iterator[Claim]:
    def claim(arguments: str, fix: str) -> Claim:
        return CALL_CHANGED.claim(f"loading calls {layer} with {arguments}", fix)

    before = call.data
    given = [(dtype, shape) for dtype, shape in zip(now.dtypes, now.shapes) if dtype != "bool"]
    if len(before) == len(now.dtypes):
        yield from _other_nesting(layer, call.nesting, now.nesting)
    if len(given) < len(before) and now.has_number:
        fix = (
            "make the constant inside a layer, since a config keeps neither its dtype nor its type"
        )
        yield claim("plain numbers where it got a constant tensor", fix)
    if len(given) != len(before):
        parent = failure.parent(layer)
        if parent and "Sequential" in parent.bases:
            fix = "use the functional API, and in a layer override call(), not __call__()"
        else:
            fix = (
                "write an operator as a function or a layer, with its tensors as positional"
                " arguments"
            )
        yield claim(f"{len(given)} of the {len(before)} tensors that it got", fix)

    for sample, (dtype, shape) in zip(before, given):
        are_floats = "float" in dtype and "float" in sample.dtype
        if dtype != sample.dtype and not are_floats:
            fix = (
                f"cast it to {sample.dtype} inside a layer: a config does not hold a"
                " constant's dtype"
            )
            yield claim(f"{dtype} where it got {sample.dtype}", fix)
        if shape is None:
            continue
        # Any but the last axis is often left free on purpose.
        if len(shape) != len(sample.shape) or (len(shape) > 1 and shape[-1] != sample.shape[-1]):
            fix = "start the model with a keras.Input that has the true shape and dtype"
            yield claim(f"the shape {tuple(shape)} where it got {tuple(sample.shape)}", fix)


def _after_loading(failure: Failure) -> Iterator[Claim]:
    """Looks only at the first layer whose outputs differ, and only if that itself is unchanged."""
    by_order = {}
    for layer, twin in failure.pairs:
        before, now = failure.call_of(layer), failure.call_of(twin)
        if layer.key and before and now and not changes.are_close(before.output, now.output):
            by_order[before.order] = layer, twin, before, now
    if not by_order:
        return
    layer, twin, before, now = by_order[min(by_order)]
    parent = failure.parent(layer)
    has_changed = changes.in_attributes(layer, twin) or changes.in_weights(layer, twin)
    if has_changed or not (parent and "Functional" in parent.bases):
        return

    yield from _other_nesting(layer, before.nesting, now.nesting)
    if before.options != now.options:
        options = f"with {before.options or 'no options'}, and loads with {now.options or 'none'}"
        yield CALL_CHANGED.claim(
            f"{layer} was called {options}", "make the option a constructor argument"
        )
    if len(before.masks) != len(now.masks):
        text = f"{layer} gets {'no' if before.masks else 'a'} mask after loading"
        yield CALL_CHANGED.claim(text, "compute the mask in a layer, and pass it as an input")
    if not changes.are_close(before.data, now.data):
        yield CALL_CHANGED.claim(
            f"the loaded model gives {layer} other tensors, or in another order"
        )
