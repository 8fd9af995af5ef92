"""A model that is made otherwise when it is loaded than the one that was saved."""

from __future__ import annotations

from typing import Iterator

from ....bundle.evidence import Layer
from ..failure import WEIGHTS_DO_NOT_FIT, Claim, Failure, changed_weights


def rebuilt_differently(failure: Failure) -> Iterator[Claim]:
    yield from _other_sublayers(failure)
    yield from _other_graph(failure)
    counts = r"expect\w* \d+ (variable|weight)|[Cc]ount mismatch|containing \d+ layers"
    for one in (
        failure.proof.misfits if failure.says(f"{WEIGHTS_DO_NOT_FIT}|{counts}", "load") else ()
    ):
        if one.name:
            yield _replaced(str(failure.layer(one.layer)), one.saved)
        yield from _changed_after_making(failure, failure.layer(one.layer))
        change = f"has weights of the shapes {one.saved}, and is rebuilt with {one.loaded}"
        fix = (
            "put into its config all that decides which weights it makes, and make them in build()"
        )
        yield Claim(f"{failure.layer(one.layer)} {change}", None if failure.builder else fix)
    if failure.builder and failure.says(WEIGHTS_DO_NOT_FIT, "load"):
        yield Claim("the rebuilt model has a weight of another shape than the saved one")


def _changed_after_making(failure: Failure, layer: Layer | None) -> Iterator[Claim]:
    if layer is None or layer.custom or not failure.rebuilt_from_config:
        return
    done = {
        "quantised": "_from_" in str(layer.policy),
        "given LoRA": any(one.name.startswith("lora_") for one in layer.weights),
    }
    changes = " and ".join(name for name, is_done in done.items() if is_done)
    for maker in [one.class_name for one in failure.parents(layer) if one.custom and changes][:1]:
        cause = f"{layer} was {changes} after {maker} made it, and {maker} makes it plain again"
        fix = f"let the config of {maker} say so; or do the same to a new model, and load_weights()"
        yield Claim(cause, fix)


def _other_graph(failure: Failure) -> Iterator[Claim]:
    is_built_anew = failure.at("compare") and not failure.rebuilt_from_config
    for layer, twin in filter(None, [failure.culprit() if is_built_anew else None]):
        now = {one.digest for one in twin.constants or ()}
        for one in (one for one in layer.constants or () if now and one.digest not in now):
            cause = f"the graph of {layer} holds {one.text} as a constant, and each build makes"
            fix = "compute it inside a layer: one that is called on a concrete tensor is left out"
            yield Claim(f"{cause} another", fix)
        has_its_weights = not any(changed_weights(*pair) for pair in failure.pairs())
        if failure.loaded.by_process and "Functional" in layer.bases and has_its_weights:
            used = f"the builder uses {failure.loaded.by_process[0]}, which differs by process"
            cause = f"{used}, and so connects the layers of {layer} otherwise"
            yield Claim(cause, "build it the same in every process, as with sorted(set(...))")


def _other_sublayers(failure: Failure) -> Iterator[Claim]:
    for layer, twin in (
        failure.pairs() if failure.at("compare") and failure.rebuilt_from_config else ()
    ):
        now = {inner.class_name for inner in failure.loaded.layers if inner.is_within(twin)}
        gone = [one for one in failure.children(layer) if one.class_name not in now and one.call]
        if gone and "Functional" not in layer.bases:
            yield _replaced(str(layer), gone[0].class_name)


def _replaced(parent: str, class_name: str) -> Claim:
    cause = f"{parent} holds a {class_name}, which its constructor does not make when loading"
    return Claim(cause, "make that sublayer from the config, or take it out before saving")
