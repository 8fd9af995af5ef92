"""What keeps a model's recorded answers from proving much."""

from __future__ import annotations

import numpy as np

from .. import compare
from ..bundle import tree
from ..bundle.observation import FIRST, OTHER_BATCH, VARIANTS, Observation
from ..compare.tolerances import Tolerances, is_float
from ..findings import kinds
from ..findings.kinds import Finding
from ..subjects.inputs import batches


def find(seen: Observation, random: list[str]) -> list[Finding]:
    """`random` has the paths of the outputs that are random."""
    call = OTHER_BATCH if OTHER_BATCH in seen.outputs else FIRST
    findings: list[Finding] = []
    for path, output in tree.leaves(seen.outputs[call]):
        has_floats = isinstance(output, np.ndarray) and is_float(output.dtype) and output.size
        if has_floats and (output != output).all():
            findings.append(kinds.NanOutput(path))
    if _ignores_inputs(seen, call, random):
        findings.append(kinds.IgnoresInputs())
    return findings


def _ignores_inputs(seen: Observation, call: str, random: list[str]) -> bool:
    """Whether different rows give equal outputs, in that call and in every variant."""
    if not _outputs_by_row(seen, call, random):
        return False
    for name in [call, *(name for name in seen.outputs if name in VARIANTS)]:
        if not all(map(_has_equal_rows, _outputs_by_row(seen, name, random))):
            return False
    return True


def _outputs_by_row(seen: Observation, call: str, random: list[str]) -> list[np.ndarray]:
    """The outputs that have a row for each row of a call with several."""
    inputs = seen.inputs_of(call)
    rows = batches.batch_size(inputs) or 0
    arrays = [array for array in tree.flatten(inputs)[0] if array.ndim]
    # Copies of one row of words or ids must give equal outputs.
    if rows <= 1 or all((array == array[:1]).all() for array in arrays):
        return []
    by_row = []
    for path, output in tree.leaves(seen.outputs[call]):
        if path not in random and isinstance(output, np.ndarray) and output.shape[:1] == (rows,):
            by_row.append(output)
    return by_row


def _has_equal_rows(output: np.ndarray) -> bool:
    first_row_repeated = np.broadcast_to(output[:1], output.shape)
    return not any(compare.outputs(output, first_row_repeated, Tolerances()))
