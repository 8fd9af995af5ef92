"""What a frozen graph cannot hold: the contents of a table, and a variable that is written to."""

from __future__ import annotations

import re
from typing import Iterator

from ..cause import Cause, Claim
from ..failure import Failure
from ..remedies import AS_SAVED_MODEL
from ..suspect import Suspect

TABLE_IN_FROZEN_GRAPH = Cause(
    "table-in-frozen-graph",
    summary="Freezing turns variables into constants, but not the contents of lookup tables.",
    fix="do the lookup outside the graph or with constant tensors",
    remedies=(AS_SAVED_MODEL,),
)
STATE_IN_FROZEN_GRAPH = Cause(
    "state-in-frozen-graph",
    summary="The model writes to a variable on each call, and a frozen graph has only constants.",
    fix="pass the state in and out as tensors",
    remedies=(AS_SAVED_MODEL,),
)

#: The errors that name the op which writes.
_WRITING_OP = (
    r"still holds variable ops: .*?\b(Assign\w*)",
    r"(RngReadAndSkip|Assign\w*VariableOp)\S* was passed .* expected resource",
)


class FrozenGraph(Suspect):
    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if failure.format != "frozen":
            return
        # The same graph with its variables and tables is the experiment.
        is_proved = failure.proof.in_graph is False
        has_table = any(op.startswith("LookupTable") for op in failure.op_types)
        if has_table and failure.says(r"[Tt]able|resource|[Pp]laceholder"):
            problem = "looks values up in a table, whose contents a frozen graph does not hold"
            yield TABLE_IN_FROZEN_GRAPH.claim(f"{failure.place} {problem}", proved=is_proved)
        if any(re.search("Assign|Scatter|Rng|CountUpTo", op) for op in failure.op_types):
            for writer, fix in _writers(failure):
                text = f"{writer}, and a frozen graph has only constants"
                yield STATE_IN_FROZEN_GRAPH.claim(text, fix, is_proved)


def _writers(failure: Failure) -> Iterator[tuple[str, str | None]]:
    """What writes to a variable, with the fix if that is not the general one."""
    state = failure.original.state
    if state and (failure.says(r"Assign|resource|variable op|_ref") or failure.call == "second"):
        writes = f"each call writes to {state[0]}"
        if failure.layers_of("BatchNormalization") and "/moving_" in state[0]:
            fix = "do not call it, or a layer around it, with training=True"
            yield f"a BatchNormalization runs as in training, so {writes}", fix
        else:
            yield writes, None
    for pattern in _WRITING_OP:
        op = failure.says(pattern)
        if op:
            yield f"the graph's {op[1]} writes to a variable", None
