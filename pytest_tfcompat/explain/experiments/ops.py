"""Within a layer that a converter gets wrong, finds the first op whose result differs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable

import tensorflow as tf

from ... import internals
from ...bundle import tree
from ...subjects.kinds.module import TracedFunction
from ...subjects.original import Original
from ..diagnosis.findings import PLUMBING
from ..diagnosis.shrink import shortest_to_fail

_MOST_OPS = 500


def first_wrong(excerpt: Original, fails: Callable[[Original], bool | None]) -> str | None:
    """None also if the fault goes once each op's result is an output, as in a fusion."""
    trace = excerpt.flattened()
    frozen = internals.FREEZE.load()(trace.concrete)
    every = (op for op in frozen.graph.get_operations() if op.type not in PLUMBING)
    ops = [op for op in every if op.outputs and op.outputs[0].dtype.is_numpy_compatible]

    def up_to(last: Any) -> Original:
        results = [op.outputs[0] for op in ops[: ops.index(last) + 1]]
        pruned = frozen.prune(frozen.inputs[: len(trace.specs)], results)
        function = tf.function(lambda *given: pruned(*tree.flatten(given)[0]), autograph=False)
        return replace(excerpt, subject=TracedFunction(function))

    if not 1 < len(ops) <= _MOST_OPS or not fails(up_to(ops[-1])):
        return None
    wrong = shortest_to_fail(ops[:-1], lambda op: fails(up_to(op))) or ops[-1]
    return f"{wrong.type}({', '.join(f'{one.dtype.name} {one.shape}' for one in wrong.inputs)})"
