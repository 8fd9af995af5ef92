"""For a failure that no change ended: the step and the layer that experiments found at fault."""

from __future__ import annotations

from typing import Iterator

from ...findings.differences import NoLongerRandom
from .failure import Answer, Claim, Failure, changed_weights

_FILES = {
    "saved_model": "SavedModel",
    "frozen": "frozen graph",
    "tflite": "TFLite file",
    "onnx": "ONNX file",
}
_MOST_OPS = 6
#: Ops that only hold or pass on values.
PLUMBING = {
    *("Const", "Identity", "IdentityN", "NoOp", "Placeholder", "ReadVariableOp", "Shape", "Pack"),
    *("PartitionedCall", "StatefulPartitionedCall", "StopGradient", "Cast"),
}


def explain(failure: Failure) -> Iterator[Answer]:
    proof, place = failure.proof, failure.place
    if proof.passes_at_home:
        saved, loaded = failure.saved_with, failure.loaded_with
        versions = f"{saved}, which saved it, and not in {loaded}"
        where = (
            f"in {versions}" if proof.passes_at_home == "version" else "on the original's device"
        )
        yield "other-runtime", Claim(f"the file passes {where}")
    if proof.in_graph:
        yield "differs-in-graph", _of_graph(failure)
    for owner, method in failure.raised_in_own[-1:] if failure.at("save") else ():
        if proof.in_graph is False and method not in ("call", "__call__"):
            cause = f"the graph is right, but saving also runs {owner}.{method}(), which raises"
            yield "layer-does-not-convert", Claim(cause, f"make {method}() work")
    nested = failure.says(r"Got a non-Tensor value .* for key ('[^']*')", "save", "saved_model")
    if nested and proof.in_graph is False:
        cause = f"the output {nested[1]} is no single tensor, and a signature has only those"
        yield "layer-does-not-convert", Claim(cause, "return one flat dict of tensors")
    # Of a whole SavedModel or frozen graph, this would only repeat the failure.
    is_telling = proof.part or failure.format in ("tflite", "onnx")
    if is_telling and proof.in_graph is False and not proof.gave_up:
        file = _FILES[str(failure.format)]
        effect = {
            "save": f"no {file} can be made of it",
            "compare": f"its {file} computes something else",
        }.get(str(failure.stage), f"its {file} does not run")
        context = "" if not proof.part or proof.part.alone else " after the layers before it"
        cause = f"{place} is right as a TensorFlow graph, but {effect}{context}{_ops(failure)}"
        yield "layer-does-not-convert", Claim(cause)
    yield from _of_unchanged_layer(failure)
    yield from _of_new_weights(failure)


def _of_new_weights(failure: Failure) -> Iterator[Answer]:
    """By value alone, for a loaded model whose layers cannot be paired with the original's."""
    saved = {weight.digest for layer in failure.layers for weight in layer.weights}
    is_open = failure.at("compare") and "weight" not in failure.proof.cleared
    for layer in failure.loaded.layers if is_open and not failure.of_two_models else ():
        if saved and any(weight.digest not in saved for weight in layer.weights):
            cause = f"loading does not reach {layer}, which has none of the saved weights' values"
            fix = "load into a model that has the same layers, nested in the same way"
            yield "weight-not-restored", Claim(cause, fix, proved=False)


def _of_unchanged_layer(failure: Failure) -> Iterator[Answer]:
    """All that the plugin can see of it was put back, or is the same on both sides."""
    culprit = failure.culprit() if failure.at("compare") and not failure.random else None
    layer = failure.stumbled_in() or (culprit and culprit[0])
    if not layer or failure.of_two_models or failure.proof.gave_up or not failure.proof.cleared:
        return
    if "Lambda" in layer.bases and failure.rebuilt_from_config and not culprit:
        cause = f"the function of {layer} is stored by name or as bytecode, and comes back changed"
        yield "lambda-in-config", Claim(cause, proved=False)
    elif culprit and layer.by_process and not changed_weights(*culprit):
        cause = f"{layer.class_name} uses {layer.by_process[0]}, which differs by process"
        fix = "compute it the same in every process, or keep it in the config"
        yield "global-not-saved", Claim(cause, fix, proved=False)


def _of_graph(failure: Failure) -> Claim:
    is_fixed = failure.outcome.differs_only_by(NoLongerRandom)
    if is_fixed and not any("Random" in op for op in failure.op_types):
        cause = f"{failure.place} draws its random numbers in Python, so a graph holds one draw"
        return Claim(cause, "draw them with tf.random or keras.random")
    if failure.stage == "save":
        return Claim(f"{failure.place} runs eagerly, but cannot be traced into a graph")
    if failure.call == "second":
        cause = f"{failure.place} changes Python state in each call, which a graph does only once"
        return Claim(cause, "keep that state in a variable", proved=False)
    effect = "fails as a graph" if failure.error else "computes something else as a graph"
    return Claim(f"{failure.place} {effect}, even before that is saved")


def _ops(failure: Failure) -> str:
    if failure.proof.op:
        return f", from its op {failure.proof.op} on"
    node = failure.says(r"Node number \d+ \((\w+)\) failed")
    if node:
        need = failure.says(r"\.cc:\d+ ([^\n]+?) was not true")
        return f": its op {node[1]} " + (f"needs {need[1]}" if need else "fails")
    ops = [one for one in failure.op_types if one not in PLUMBING]
    return f" (its ops: {', '.join(ops)})" if 0 < len(ops) <= _MOST_OPS else ""
