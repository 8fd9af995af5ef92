"""A model that is made otherwise when it is loaded than the one that was saved."""

from __future__ import annotations

from typing import Iterator

from ...bundle.description import Layer
from ...results import Site
from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure
from ..proof import RebuiltLayer
from ..suspect import Suspect
from .configured import WEIGHTS_DO_NOT_FIT

REBUILT_DIFFERENTLY = Cause(
    "rebuilt-differently",
    summary=(
        "The code or config that rebuilds the model gives other weights, sublayers or constants"
        " than the saved model had."
    ),
    fix="build it with the same sizes: store them beside the weights",
)
METHOD_FAILS_ON_LOAD = Cause(
    "method-fails-on-load",
    summary="A method of the project's raises when loading calls it, with values from the file.",
    fix="let from_config() and the constructor take exactly what get_config() returns",
)
SUBLAYER_BUILT_TWICE = Cause(
    "sublayer-built-twice",
    summary=(
        "Keras 3 builds a sublayer that it loads from a config. Its parent's build() then builds it"
        " again, which Keras refuses."
    ),
    fix="build the sublayer only `if not sublayer.built`",
)

_ALREADY_BUILT = r"cannot add new elements of state .* already built"
_OTHER_COUNT = r"expect\w* \d+ (variable|weight)|[Cc]ount mismatch|containing \d+ layers"


class RebuiltDifferently(Suspect):
    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if failure.at("compare") and failure.rebuilt_from_config:
            yield from _with_other_sublayers(failure)
        elif failure.at("compare"):
            yield from _with_another_graph(failure)
        if failure.says(f"{WEIGHTS_DO_NOT_FIT}|{_OTHER_COUNT}", "load"):
            for rebuilt in failure.proof.rebuilt:
                yield from _how_it_misfits(failure, rebuilt)
        if failure.has_builder and failure.says(WEIGHTS_DO_NOT_FIT, "load"):
            text = "the rebuilt model has a weight of another shape than the saved one"
            yield REBUILT_DIFFERENTLY.claim(text)


class FailingMethod(Suspect):
    """One of the project's methods that raises when loading calls it."""

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        if not (failure.says(_ALREADY_BUILT, "load") and failure.rebuilt_from_config):
            return
        callers = _callers_of_refusing_layer(failure)
        if not callers:
            return
        owner, method = callers[-1]
        if method == "build":
            text = f"{owner}.build() builds a sublayer that loading has built already"
            yield SUBLAYER_BUILT_TWICE.claim(text).at(Site(owner, method))

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if not (failure.at("load") and failure.raised_in_own_code):
            return
        owner, method = failure.raised_in_own_code[-1]
        key = failure.says(r"KeyError: ('\w+')\s*$")
        if key and method == "from_config":
            text = f"{owner}.from_config() reads {key[1]}, which its config does not hold"
            yield METHOD_FAILS_ON_LOAD.claim(text, "return that key from get_config()")
        if not failure.rebuilt_from_config:
            return
        if method in ("from_config", "__init__"):
            text = f"{owner}.{method}() expects other values than its config gives back"
            yield METHOD_FAILS_ON_LOAD.claim(text)
        if method in ("build", "call", "compute_output_shape"):
            given = "the stored shapes and symbolic tensors that loading gives it"
            fix = "let it work for any batch size, on shapes as lists, and without earlier calls"
            yield METHOD_FAILS_ON_LOAD.claim(f"{owner}.{method}() does not work on {given}", fix)


def _callers_of_refusing_layer(failure: Failure) -> list[tuple[str, str]]:
    """The project's methods that led to the layer which refuses new state, outermost first."""
    callers = failure.raised_in_own_code
    # A layer of the project's refuses in a method that it inherits, such as `add_weight`.
    if callers and callers[-1] != failure.outcome.raised_in[-1]:
        refusing_class, _ = failure.outcome.raised_in[-1]
        while callers and callers[-1][0] == refusing_class:
            callers = callers[:-1]
    return callers


def _with_other_sublayers(failure: Failure) -> Iterator[Claim]:
    for layer, twin in failure.pairs:
        if "Functional" in layer.bases or layer.sublayers == []:
            continue
        classes = {inner.class_name for inner in failure.loaded.layers if inner.is_within(twin)}
        for child in failure.children(layer):
            if child.call and child.class_name not in classes:
                yield _sublayer_not_made(layer, child)


def _with_another_graph(failure: Failure) -> Iterator[Claim]:
    """For a model that the project's own code builds again."""
    culprit = failure.first_to_differ()
    if culprit is None:
        return
    layer, twin = culprit
    digests_now = {constant.digest for constant in twin.constants or ()}
    for constant in layer.constants or ():
        if digests_now and constant.digest not in digests_now:
            holds = f"the graph of {layer} holds {constant.text} as a constant"
            fix = "compute it inside a layer: one that is called on a concrete tensor is left out"
            yield REBUILT_DIFFERENTLY.claim(f"{holds}, and each build makes another", fix)

    has_its_weights = not any(changes.in_weights(*pair) for pair in failure.pairs)
    if failure.loaded.by_process and "Functional" in layer.bases and has_its_weights:
        uses = f"the builder uses {failure.loaded.by_process[0]}, which differs by process"
        fix = "build it the same in every process, as with sorted(set(...))"
        yield REBUILT_DIFFERENTLY.claim(
            f"{uses}, and so connects the layers of {layer} otherwise", fix
        )


def _how_it_misfits(failure: Failure, rebuilt: RebuiltLayer) -> Iterator[Claim]:
    layer = failure.layer(rebuilt.key)
    if layer is None:
        return
    # A layer that has made no sublayer yet may make all of them later.
    if rebuilt.sublayer_classes:
        for child in failure.children(layer):
            if child.class_name not in rebuilt.sublayer_classes:
                yield _sublayer_not_made(layer, child)

    shapes = [weight.shape for weight in layer.weights]
    if shapes == rebuilt.weight_shapes:
        return
    before, now = _listed(shapes), _listed(rebuilt.weight_shapes)
    text = f"{layer} has weights of the shapes {before}, and is rebuilt with {now}"
    fix = "put into its config all that decides which weights it makes, and make them in build()"
    yield REBUILT_DIFFERENTLY.claim(text, None if failure.has_builder else fix)


def _sublayer_not_made(parent: Layer, child: Layer) -> Claim:
    text = f"{parent} holds a {child.class_name}, which its constructor does not make when loading"
    fix = "make that sublayer from the config, or take it out before saving"
    return REBUILT_DIFFERENTLY.claim(text, fix)


def _listed(shapes: list[list[int]]) -> str:
    return ", ".join(str(tuple(shape)) for shape in shapes) or "none"
