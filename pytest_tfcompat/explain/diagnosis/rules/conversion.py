"""What frozen graphs, TFLite and ONNX cannot hold or run."""

from __future__ import annotations

import re
from typing import Iterator

from .... import versions
from ....bundle.evidence import Layer
from ....findings.differences import ClampedInfinity, OtherValues
from ..failure import Claim, Failure


def _runs_unfrozen(failure: Failure) -> bool:
    return failure.proof.in_graph is False


def table_in_frozen_graph(failure: Failure) -> Iterator[Claim]:
    has_table = any(op.startswith("LookupTable") for op in failure.op_types)
    if has_table and failure.says(r"[Tt]able|resource|[Pp]laceholder", None, "frozen"):
        problem = "looks values up in a table, whose contents a frozen graph does not hold"
        yield Claim(f"{failure.place} {problem}", proved=_runs_unfrozen(failure))


def state_in_frozen_graph(failure: Failure) -> Iterator[Claim]:
    writes = any(re.search("Assign|Scatter|Rng|CountUpTo", op) for op in failure.op_types)
    if failure.format != "frozen" or not writes:
        return
    state, limit = failure.original.state, "and a frozen graph has only constants"
    is_proved = _runs_unfrozen(failure)
    if state and (failure.says(r"Assign|resource|variable op|_ref") or failure.call == "second"):
        cause, fix = f"each call writes to {state[0]}, {limit}", None
        if failure.layers_of("BatchNormalization") and "/moving_" in state[0]:
            cause = f"a BatchNormalization runs as in training, so {cause}"
            fix = "do not call it, or a layer around it, with training=True"
        yield Claim(cause, fix, is_proved)
    left = failure.says(r"still holds variable ops: .*?\b(Assign\w*)")
    if left:
        yield Claim(f"the graph's {left[1]} writes to a variable, {limit}", proved=is_proved)
    op = failure.says(r"(RngReadAndSkip|Assign\w*VariableOp)\S* was passed .* expected resource")
    if op:
        yield Claim(f"the graph's {op[1]} writes to a variable, {limit}", proved=is_proved)


def tflite_keeps_state(failure: Failure) -> Iterator[str]:
    if failure.at("compare", "tflite") and failure.call == "second" and not failure.original.state:
        for layer in failure.layers_of("RNN"):
            cause = f"the converted {layer.class_name} keeps its state between calls"
            yield f"the first call agrees and the second does not: {cause}"


def tflite_missing_op(failure: Failure) -> Iterator[Claim]:
    named = re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex op", failure.error)
    for listed in re.findall(r"(?:TF Select|Custom) ops: ([\w, ]+)", failure.error):
        named += listed.replace(",", " ").split()
    lacking = sorted({op for op in named if not op.startswith("TensorList")})
    if lacking and failure.at("save", "tflite"):
        typed = ", ".join(_typed(op, failure) for op in lacking)
        is_of_policy = "f16" in typed and any("16" in str(one.policy) for one in failure.layers)
        has_select_ops = failure.options.get("select_tf_ops") or "option" in failure.proof.cleared
        fix = "compute the same with ops that TFLite has" if has_select_ops else None
        fix = "compute it in float32: `/` on integers gives float64" if "f64" in typed else fix
        fix = "build the model in float32, and copy the weights" if is_of_policy else fix
        yield Claim(f"TFLite has no built-in kernel for {typed}", fix)


def _typed(op: str, failure: Failure) -> str:
    """TFLite has some ops for certain dtypes only."""
    call = failure.says(rf"\btf\.{op}\(([^\n]*?)\) ->")
    dtypes = re.findall(r"[<x]([a-z!][^<>x]*(?:x<\w+>)?)>", call[1]) if call else []
    return f"{op} on ({', '.join(dtypes)})" if dtypes else op


def tflite_clamps_infinity(failure: Failure) -> Iterator[str]:
    if failure.format == "tflite" and failure.outcome.differs_only_by(ClampedInfinity):
        yield "only the infinite values differ: the converter made them the largest finite float"


def _joins_other_ranges(layer: Layer | None) -> bool:
    joined = layer.call.input if layer and layer.call and "Concatenate" in layer.bases else []
    sizes = [max(map(abs, one.values)) for one in joined if one.dtype != "bool"]
    return bool(sizes) and max(sizes) > 10 * min(sizes)


def quantisation_error(failure: Failure) -> Iterator[Claim]:
    how = failure.options.get("quantize") if failure.format == "tflite" else None
    if how and failure.outcome.has(OtherValues) and failure.call != "second":
        effect = "costs more precision than the tolerance allows"
        part = failure.proof.part
        if how == "int8" and part and part.alone and _joins_other_ranges(failure.layer(part.key)):
            problem = "joins tensors of different ranges, and int8 gives them one scale"
            fix = "bring them to the same range before they are joined, or return them apart"
            yield Claim(f"{part.title} {problem}", fix)
        yield Claim(f"quantising {failure.place} ({how}) {effect}")


def onnx_missing_op(failure: Failure) -> Iterator[Claim]:
    match = failure.says(r"No Op registered for (\w+)", None, "onnx")
    if match and match[1].endswith("PartitionedCall"):
        cause = f"{failure.place} calls a tf.function that is not inlined, as with jit_compile"
        fix = "leave jit_compile out; a Conv with groups has it, so use DepthwiseConv or split it"
        yield Claim(cause, fix)
    for option in failure.proof.cure if match else ():
        yield Claim(f"this opset has no op {match[1]}", f"pass {option.name}={option.loaded}")
    if match:
        yield Claim(f"ONNX has no op {match[1]}")
    kernel = failure.says(r"Could not find an implementation for (\w+)", None, "onnx")
    if kernel:
        fixes = [f"pass {option.name}={option.loaded}" for option in failure.proof.cure]
        fix = ", or ".join([*fixes, "compute it in another dtype or with other ops"])
        yield Claim(f"ONNX Runtime has no {kernel[1]} for these dtypes, at this opset", fix)


def onnx_constant_becomes_input(failure: Failure) -> Iterator[str]:
    match = failure.says(r"Required inputs \(\['([^']+)'", None, "onnx")
    if match:
        yield f"the file asks for the constant {match[1]} as an input"


def layer_norm_epsilon_lost(failure: Failure) -> Iterator[str]:
    differs = failure.format == "frozen" and failure.outcome.has(OtherValues)
    if differs and versions.loses_layer_norm_epsilon(failure.loaded_with):
        for layer in failure.layers_of("LayerNormalization"):
            epsilon = layer.configured("epsilon").text
            if epsilon not in (None, "0.001"):
                yield f"{layer} has epsilon={epsilon}, which this runtime's fused op drops"
