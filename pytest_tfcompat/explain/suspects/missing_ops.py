"""Ops and constants that TFLite or ONNX cannot hold, as their errors name them."""

from __future__ import annotations

import re
from typing import Iterator

from ...findings.differences import ClampedInfinity
from ..cause import Cause, Claim
from ..failure import Failure
from ..remedies import SELECT_OPS
from ..suspect import Suspect
from .format_options import FormatOption

TFLITE_MISSING_OP = Cause(
    "tflite-missing-op",
    summary="The model uses an op for which TFLite has no built-in kernel.",
    fix="compute the same with ops that TFLite has",
    remedies=(SELECT_OPS,),
)
TFLITE_CLAMPS_INFINITY = Cause(
    "tflite-clamps-infinity",
    summary="The converter replaces an infinite constant with the largest finite float.",
    fix="mask with a large finite number, such as -1e9",
)
ONNX_MISSING_OP = Cause(
    "onnx-missing-op",
    summary="tf2onnx has no translation for an op, and writes it into the file as it is.",
    fix="compute the same with ops that tf2onnx translates",
)


class TFLiteOp(Suspect):
    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        lacking = _ops_without_kernel(failure) if failure.at("save", "tflite") else []
        if lacking:
            ops = ", ".join(_with_dtypes(op, failure) for op in lacking)
            text = f"TFLite has no built-in kernel for {ops}"
            is_proved = failure.is_cured_by(FormatOption.kind)
            claim = TFLITE_MISSING_OP.claim(text, _way_around(ops, failure), is_proved)
            yield claim.with_remedies(SELECT_OPS)
        if failure.format == "tflite" and failure.outcome.differs_only_by(ClampedInfinity):
            text = (
                "only the infinite values differ: the converter made them the largest finite float"
            )
            yield TFLITE_CLAMPS_INFINITY.claim(text)


class ONNXOp(Suspect):
    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        options = [f"pass {cure.name}={cure.tried}" for cure in failure.cured_by(FormatOption)]
        is_proved = failure.is_cured_by(FormatOption.kind)
        op = failure.says(r"No Op registered for (\w+)", None, "onnx")
        if op and op[1].endswith("PartitionedCall"):
            text = f"{failure.place} calls a tf.function that is not inlined, as with jit_compile"
            fix = (
                "leave jit_compile out; a Conv with groups has it, so use DepthwiseConv or split it"
            )
            yield ONNX_MISSING_OP.claim(text, fix, is_proved)
        elif op and options:
            yield ONNX_MISSING_OP.claim(f"this opset has no op {op[1]}", options[0], is_proved)
        elif op:
            yield ONNX_MISSING_OP.claim(f"ONNX has no op {op[1]}")
        kernel = failure.says(r"Could not find an implementation for (\w+)", None, "onnx")
        if kernel:
            text = f"ONNX Runtime has no {kernel[1]} for these dtypes, at this opset"
            fix = ", or ".join([*options, "compute it in another dtype or with other ops"])
            yield ONNX_MISSING_OP.claim(text, fix, is_proved)


def _ops_without_kernel(failure: Failure) -> list[str]:
    named = re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex op", failure.error)
    for listed in re.findall(r"(?:TF Select|Custom) ops: ([\w, ]+)", failure.error):
        named += listed.replace(",", " ").split()
    # Those of a recurrent layer's loop have a cause of their own: tflite-tensor-list.
    return sorted({op for op in named if not op.startswith("TensorList")})


def _with_dtypes(op: str, failure: Failure) -> str:
    """TFLite has some ops for certain dtypes only."""
    call = failure.says(rf"\btf\.{op}\(([^\n]*?)\) ->")
    dtypes = re.findall(r"[<x]([a-z!][^<>x]*(?:x<\w+>)?)>", call[1]) if call else []
    return f"{op} on ({', '.join(dtypes)})" if dtypes else op


def _way_around(ops: str, failure: Failure) -> str | None:
    if "f16" in ops and any("16" in str(layer.policy) for layer in failure.layers):
        return "build the model in float32, and copy the weights"
    if "f64" in ops:
        return "compute it in float32: `/` on integers gives float64"
    return None
