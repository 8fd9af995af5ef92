"""For a failure that no suspect ended: the step and the layer that experiments found at fault."""

from __future__ import annotations

from typing import Iterator

from ...bundle.observation import SECOND
from ...findings.differences import NoLongerRandom
from ...results import Site
from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure
from ..locate import PLUMBING
from ..suspect import Suspect
from . import other_backend
from .globals import GLOBAL_NOT_SAVED
from .load_options import LAMBDA_IN_CONFIG
from .traces import DIFFERS_IN_GRAPH
from .weights import WEIGHT_NOT_RESTORED, LostWeights

OTHER_RUNTIME = Cause(
    "other-runtime",
    summary=(
        "The file passes where it was saved, and fails in another TensorFlow or on another device."
    ),
    fix="save it with the version and on the device that will load it",
    may_be_rounding=True,
)
LAYER_DOES_NOT_CONVERT = Cause(
    "layer-does-not-convert",
    summary=(
        "A layer's TensorFlow graph is right, and the format cannot hold it, or computes"
        " something else."
    ),
    fix=(
        "compute the same with other ops; `repro` writes a script for a report to the converter's"
        " makers"
    ),
    may_be_rounding=True,
)

_MOST_OPS = 6


class Located(Suspect):
    explains_two_models = True  # Only by their backends.

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        yield from other_backend.claims(failure)
        if failure.of_two_models:
            return
        proof = failure.proof
        if proof.passes_at_home == "version":
            versions = f"{failure.saved_with}, which saved it, and not in {failure.loaded_with}"
            yield OTHER_RUNTIME.claim(f"the file passes in {versions}", proved=True)
        elif proof.passes_at_home:
            yield OTHER_RUNTIME.claim("the file passes on the original's device", proved=True)
        if proof.in_graph:
            yield _in_graph(failure)
        elif proof.in_graph is False:
            yield from _in_format(failure)
        yield from _in_unchanged_layer(failure)
        yield from _in_unpaired_layer(failure)


def _in_graph(failure: Failure) -> Claim:
    place, fix = failure.place, None
    has_random_op = any("Random" in op for op in failure.op_types)
    if failure.outcome.differs_only_by(NoLongerRandom) and not has_random_op:
        text = f"{place} draws its random numbers in Python, so a graph holds one draw"
        fix = "draw them with tf.random or keras.random"
    elif failure.stage == "save":
        text = f"{place} runs eagerly, but cannot be traced into a graph"
    elif failure.call == SECOND:
        text = f"{place} changes Python state in each call, which a graph does only once"
        return DIFFERS_IN_GRAPH.claim(text, "keep that state in a variable")
    elif failure.error:
        text = f"{place} fails as a graph, even before that is saved"
    else:
        text = f"{place} computes something else as a graph, even before that is saved"
    return DIFFERS_IN_GRAPH.claim(text, fix, proved=True)


def _in_format(failure: Failure) -> Iterator[Claim]:
    """The graph is right until it is saved."""
    proof = failure.proof
    if failure.at("save") and failure.raised_in_own_code:
        owner, method = failure.raised_in_own_code[-1]
        if method not in ("call", "__call__"):
            text = f"the graph is right, but saving also runs {owner}.{method}(), which raises"
            yield LAYER_DOES_NOT_CONVERT.claim(text, f"make {method}() work", proved=True)
    nested = failure.says(r"Got a non-Tensor value .* for key ('[^']*')", "save", "saved_model")
    if nested:
        text = f"the output {nested[1]} is no single tensor, and a signature has only those"
        yield LAYER_DOES_NOT_CONVERT.claim(text, "return one flat dict of tensors", proved=True)

    # Of a whole SavedModel or frozen graph, the rest would only repeat the failure.
    if proof.gave_up or not (proof.part or failure.facts.converts):
        return
    file = failure.facts.title
    if failure.stage == "save":
        effect = f"no {file} can be made of it"
    elif failure.stage == "compare":
        effect = f"its {file} computes something else"
    else:
        effect = f"its {file} does not run"
    if proof.part and not proof.part.alone:
        effect += " after the layers before it"
    text = f"{failure.place} is right as a TensorFlow graph, but {effect}{_about_ops(failure)}"
    yield LAYER_DOES_NOT_CONVERT.claim(text, proved=True)


def _about_ops(failure: Failure) -> str:
    """The end of a sentence: which op is at fault, as far as that is known."""
    if failure.proof.op:
        return f", from its op {failure.proof.op} on"
    node = failure.says(r"Node number \d+ \((\w+)\) failed")
    if node:
        need = failure.says(r"\.cc:\d+ ([^\n]+?) was not true")
        return f": its op {node[1]} needs {need[1]}" if need else f": its op {node[1]} fails"
    ops = [op for op in failure.op_types if op not in PLUMBING]
    return f" (its ops: {', '.join(ops)})" if 0 < len(ops) <= _MOST_OPS else ""


def _in_unchanged_layer(failure: Failure) -> Iterator[Claim]:
    """All that the plugin can see of the layer was put back, or is the same on both sides."""
    if failure.proof.gave_up or not failure.proof.cleared:
        return
    culprit, raising = failure.culprit(), failure.layer_of_load_error()
    if raising and "Lambda" in raising.bases and failure.rebuilt_from_config:
        text = f"the function of {raising} is stored by name or as bytecode, and comes back changed"
        yield LAMBDA_IN_CONFIG.claim(text)
    elif culprit and culprit.layer.by_process and not changes.in_weights(*culprit):
        uses = f"{culprit.layer.class_name} uses {culprit.layer.by_process[0]}"
        fix = "compute it the same in every process, or keep it in the config"
        claim = GLOBAL_NOT_SAVED.claim(f"{uses}, which differs by process", fix)
        yield claim.at(Site(culprit.layer.class_name))


def _in_unpaired_layer(failure: Failure) -> Iterator[Claim]:
    """By value alone, for a loaded model whose layers cannot be paired with the original's."""
    saved: set[str] = set()
    for layer in failure.layers:
        saved.update(weight.digest for weight in layer.weights)
    if not saved or not failure.at("compare") or failure.is_cleared(LostWeights.kind):
        return
    for layer in failure.loaded.layers:
        if any(weight.digest not in saved for weight in layer.weights):
            text = f"loading does not reach {layer}, which has none of the saved weights' values"
            fix = "load into a model that has the same layers, nested in the same way"
            yield WEIGHT_NOT_RESTORED.claim(text, fix)
