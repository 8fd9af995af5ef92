"""Cures in how a graph is traced, converted or run."""

from __future__ import annotations

from typing import Callable

from ....bundle.proof import Suspect
from ..failure import Answer, Claim, Failure


def _runtime(failure: Failure, one: Suspect) -> Answer:
    fixes = {
        "XNNPACK": "make the interpreter with OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES",
        "oneDNN": "run it with TF_ENABLE_ONEDNN_OPTS=0",
        "Grappler": "run it with Grappler's option disable_meta_optimizer",
    }
    fix = fixes.get(one.name, "set the session's graph_optimization_level to ORT_DISABLE_ALL")
    cause = f"the file is right, and {one.name} breaks {failure.place}"
    return "runtime-optimisation", Claim(cause, f"{fix}, or compute the same with other ops")


def _option(failure: Failure, one: Suspect) -> Answer:
    if one.kind == "signature":
        cause = "the signature that Keras's export infers does not fit the model's inputs"
        return "converter-option", Claim(cause, "pass input_signature= to export()")
    given = f"{one.name}={one.saved}" if one.saved else f"the given {one.name}="
    cause = f"{failure.place} does not survive {one.owner} with {given}"
    if one.name == "signatures" and failure.says("Got a non-Tensor value"):
        cause = "a function in signatures= returns nested outputs, or values that are no tensors"
        return "converter-option", Claim(cause, "let it return one flat dict of tensors")
    if one.name == "signatures":
        cause = "the model is saved well, and a function in signatures= is not"
        return "converter-option", Claim(cause, "mend that function, or leave signatures= out")
    if one.name == "input_signature":
        fix = "list one entry for each argument of the call, nested as that is; or leave it out"
        return "converter-option", Claim("the input_signature does not fit the model's call", fix)
    return "converter-option", Claim(cause, f"pass {one.name}={one.loaded}")


def _training_trace(failure: Failure, one: Suspect) -> Answer:
    cause = f"Keras 2 also saves a trace with training=True, in which {failure.place} fails"
    return "differs-in-graph", Claim(cause, "let its training branch run in a graph, on any batch")


def _saying(id: str, cause: str) -> Callable[[Failure, Suspect], Answer]:
    return lambda failure, one: (id, Claim(cause.format(place=failure.place, **vars(one))))


BY_KIND = {
    **dict.fromkeys(("optimisation", "onednn"), _runtime),
    **dict.fromkeys(("quantize", "option", "signature"), _option),
    "training-trace": _training_trace,
    "state": _saying("tflite-keeps-state", "once converted, {place} keeps state between calls"),
    "stale-trace": _saying(
        "stale-trace", "a tf.function in {place} has a trace with Python values that have changed"
    ),
    "static-shape": _saying(
        "unknown-size-in-call", "{place} depends on a size or rank that the graph leaves unknown"
    ),
    "training-argument": _saying(
        "training-default", "{place} acts as in training unless it is given training=False"
    ),
}
