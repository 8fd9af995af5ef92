"""What a file records wrongly of the calls between a model's layers."""

from __future__ import annotations

from typing import Iterator

from ....bundle.evidence import Layer, Sample
from ....bundle.proof import Stumble
from ..failure import Claim, Failure, are_close, changed_attributes, changed_weights

_BY_INPUT = "start the model with a keras.Input that has the true shape and dtype"


def call_changed(failure: Failure) -> Iterator[Claim]:
    stumble = failure.proof.stumble
    layer = failure.stumbled_in()
    if stumble and stumble.step == "call" and layer and layer.call:
        if len(layer.call.data) == len(stumble.dtypes):
            yield from _other_nesting(layer, layer.call.nesting, stumble.nesting)
        yield from _while_loading(failure, layer, layer.call.data, stumble)
    if failure.at("compare", "keras", "h5", "keras_saved_model") and not failure.random:
        yield from _after_loading(failure)


def object_in_call(failure: Failure) -> Iterator[str]:
    for layer in failure.layers if failure.at("save", "keras", "h5") else ():
        for kind in (layer.call and layer.call.objects) or ():
            if failure.says(rf"(?i)serializ.*\b{kind}\b") and not failure.proof.cure:
                yield f"{layer} is called with an argument of type {kind}, which no config can hold"


def _other_nesting(layer: Layer, before: str | None, now: str | None) -> Iterator[Claim]:
    if before != now:
        change = (
            f"was called on a {before or 'tensor'}, and loading calls it on a {now or 'tensor'}"
        )
        yield Claim(f"{layer} {change}", "call it on a tensor, or on a list of two or more")


def _while_loading(
    failure: Failure, layer: Layer, before: list[Sample], now: Stumble
) -> Iterator[Claim]:
    given = [pair for pair in zip(now.dtypes, now.shapes) if pair[0] != "bool"]
    start = f"loading calls {layer} with"
    if len(given) < len(before) and now.has_number:
        fix = (
            "make the constant inside a layer, since a config keeps neither its dtype nor its type"
        )
        yield Claim(f"{start} plain numbers where it got a constant tensor", fix)
    if len(given) != len(before):
        fix = "write an operator as a function or a layer, with its tensors as positional arguments"
        if any("Sequential" in parent.bases for parent in failure.parents(layer)[:1]):
            fix = "use the functional API, and in a layer override call(), not __call__()"
        yield Claim(f"{start} {len(given)} of the {len(before)} tensors that it got", fix)
    for one, (dtype, shape) in zip(before, given):
        if ("float" in dtype, "float" in one.dtype) != (True, True) and dtype != one.dtype:
            fix = (
                f"cast it to {one.dtype} inside a layer: a config does not hold a constant's dtype"
            )
            yield Claim(f"{start} {dtype} where it got {one.dtype}", fix)
        # Any but the last axis is often left free on purpose.
        if shape is not None and (len(shape), shape[1:][-1:]) != (
            len(one.shape),
            one.shape[1:][-1:],
        ):
            yield Claim(
                f"{start} the shape {tuple(shape)} where it got {tuple(one.shape)}", _BY_INPUT
            )


def _after_loading(failure: Failure) -> Iterator[Claim]:
    """Only if every layer before the one that is called otherwise gave the same outputs."""
    calls = ((failure.call_of(a), failure.call_of(b), a, b) for a, b in failure.pairs() if a.key)
    both = [(one, other, layer, twin) for one, other, layer, twin in calls if one and other]
    for one, other, layer, twin in sorted(both, key=lambda found: found[0].order):
        if are_close(one.output, other.output):
            continue
        is_unchanged = not (any(changed_attributes(layer, twin)) or changed_weights(layer, twin))
        # A baseline of an earlier release has no nesting, and its layers may have changed.
        if failure.is_baseline or not (
            is_unchanged and "Functional" in failure.parents(layer)[0].bases
        ):
            return
        yield from _other_nesting(layer, one.nesting, other.nesting)
        if one.options != other.options:
            options = (
                f"with {one.options or 'no options'}, and loads with {other.options or 'none'}"
            )
            yield Claim(f"{layer} was called {options}", "make the option a constructor argument")
        masks = [len(call.input) - len(call.data) for call in (one, other)]
        if masks[0] != masks[1]:
            fix = "compute the mask in a layer, and pass it as an input"
            yield Claim(f"{layer} gets {'no' if masks[0] else 'a'} mask after loading", fix)
        if not are_close(one.data, other.data):
            yield Claim(f"the loaded model gives {layer} other tensors, or in another order")
        return
