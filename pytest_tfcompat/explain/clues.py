"""Where a failure is: the first layer that differs, or whose config drops an argument."""

from __future__ import annotations

from typing import Iterator

from . import changes
from .failure import Failure, Pair

_MOST_CHANGES = 3


def find(failure: Failure) -> Iterator[str]:
    """The most telling first."""
    part = failure.proof.part
    if part:
        verb = "fails" if failure.error else "differs"
        how = "alone" if part.alone else "after those before it"
        yield f"first layer that {verb} {how}: {part.title}"

    if failure.stage == "load" and failure.rebuilt_from_config:
        for layer in failure.layers:
            # A parent of the project's may make the layer itself, and never use that config.
            if layer.dropped and not any(parent.custom for parent in failure.parents(layer)):
                yield f"the config of {layer} leaves out {', '.join(map(repr, layer.dropped))}"

    raising = failure.layer_of_load_error()
    if raising and failure.proof.load_error:
        yield f"loading fails in the {failure.proof.load_error.step} of {raising}"

    culprit = failure.culprit()
    if culprit:
        title = str(culprit.layer)
        if failure.of_two_models and str(culprit.twin) != title:
            title = f"{culprit.twin}, in the reference {title}"
        how_it_differs = list(_differences(culprit, failure.of_two_models))[:_MOST_CHANGES]
        yield "; ".join([f"first layer that differs: {title}", *how_it_differs])


def _differences(culprit: Pair, of_two_models: bool) -> Iterator[str]:
    layer, twin = culprit
    for name, saved, loaded in changes.in_attributes(layer, twin):
        # Two Keras versions keep different attributes, so only the arguments count.
        if of_two_models and not (loaded and (layer.custom or name in layer.arguments)):
            continue
        now = loaded.text if loaded else "gone"
        if now == saved.text:
            yield f"its attribute {name!r} has other values"
        else:
            yield f"its attribute {name!r} was {saved.text} and is {now}"

    before, after = [(side.call and side.call.options) or {} for side in culprit]
    if of_two_models and before != after:
        yield f"its call had the options {before} and has {after}"

    for weight in changes.in_weights(layer, twin):
        yield f"its weight {weight.name!r} has other values"
