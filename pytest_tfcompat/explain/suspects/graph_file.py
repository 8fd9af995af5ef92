"""For a user's own graph, TFLite or ONNX file: an op that the runtime lacks, and quantisation."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Iterator

from ... import spelling
from ...findings.differences import BeyondTolerance, OtherValues
from ...formats import op_libraries, repairs
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect, Suspect, When
from .format_options import QUANTISATION_ERROR
from .located import OTHER_RUNTIME

CUSTOM_OP = Cause(
    "custom-op",
    summary="The file has an op that the runtime does not come with.",
    fix=(
        "load the library that defines the op wherever the file runs, or export the model"
        " without it"
    ),
)
OLD_OPSET = Cause(
    "old-opset",
    summary="ONNX Runtime has no kernels for some ops of the opsets before 7.",
    fix=f"convert it with onnx.version_converter.convert_version(model, {repairs.NEWER_OPSET})",
)

#: For each runtime: how it names an op that it lacks, and how a client gives it one.
_UNKNOWN_OPS = [
    (op_libraries.UNKNOWN_OP, "TensorFlow", "import its library before loading"),
    (r"unresolved custom op: ([\w>-]+)", "TFLite", "register it, or its delegate, in each app"),
    (r"Fatal error: (\S+?)\(-?\d+\) is not a registered", "ONNX Runtime", "register its library"),
]
#: How the runtimes say that a newer one wrote the file.
_TOO_NEW = (
    r"Didn't find op for builtin opcode '\w+' version|Op builtin_code out of range"
    r"|Unsupported model IR version|is under development and support for this is limited"
    r"|NodeDef mentions attr '\w+' not in Op"
)
#: ONNX Runtime names the op, with the opset that last changed it.
_NO_KERNEL = r"Could not find an implementation for (?:the node .*?:)?(\w+)\((\d+)\)"


class UnknownOp(Suspect):
    explains_two_models = True

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        if not failure.users_file:
            return
        for pattern, runtime, remedy in _UNKNOWN_OPS:
            op = failure.says(pattern)
            if op:
                text = f"the file has the op {op[1]}, which this {runtime} does not come with"
                if runtime == "TensorFlow" and spelling.current() is spelling.Dialect.FLAGS:
                    remedy += ", as --import=MODULE does"
                yield CUSTOM_OP.claim(text, f"{remedy}; or export the model without that op")
        if failure.says(_TOO_NEW):
            text = f"the file was written for a newer runtime than {failure.loaded_with}"
            yield OTHER_RUNTIME.claim(
                text, "upgrade the runtime, or convert the model for this one"
            )


@dataclass(eq=False)
class OldOpset(SaveSuspect):
    kind = "opset"
    when = When.RUNNING

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        if lab.unloadable_file and _old_op(lab.failure.error):
            yield cls()

    def ends_failure(self, lab: Lab) -> bool:
        return lab.loads(repair=repairs.OLD_OPSET)

    def change(self) -> str:
        return f"it is converted to opset {repairs.NEWER_OPSET}"

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        op = _old_op(failure.error) if failure.users_file else None
        if op:
            text = f"its {op[1]} is of opset {op[2]}, for which ONNX Runtime has no kernel"
            fix = "export it again for a newer opset" if failure.is_cleared(cls.kind) else None
            yield OLD_OPSET.claim(text, fix, failure.is_cured_by(cls.kind))


def _old_op(error: str) -> re.Match[str] | None:
    op = re.search(_NO_KERNEL, error)
    return op if op and int(op[2]) < repairs.OLDEST_SUPPORTED_OPSET else None


class QuantisedFile(Suspect):
    """No experiment can undo it, so it is named only where the gap is of its size."""

    explains_two_models = True

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        differences = failure.outcome.differences
        is_quantised = failure.original.is_quantised or failure.loaded.is_quantised
        if not (failure.of_two_models and is_quantised and differences):
            return
        is_of_values = all(isinstance(found, OtherValues) for found in differences)
        if failure.loaded.unsuited_range and is_of_values:
            low, high = failure.loaded.unsuited_range
            text = f"the subject is quantised for inputs from {low:.4g} to {high:.4g}, unlike these"
            otherwise = f"if these are not such, {spelling.to_give_inputs()}"
            fix = f"calibrate it on inputs like those that it will get; {otherwise}"
            yield QUANTISATION_ERROR.claim(text, fix)
        if all(isinstance(found, BeyondTolerance) and found.passes_with for found in differences):
            side = "subject" if failure.loaded.is_quantised else "reference"
            options = [spelling.name(option) for option in ("top1", "labels", "rtol")]
            fix = "state what is acceptable, with {}, {} or {}, on real inputs".format(*options)
            yield QUANTISATION_ERROR.claim(f"the {side} is quantised, and rounds its values", fix)
