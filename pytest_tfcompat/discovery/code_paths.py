"""Which of the project's instructions a layer's call runs.

Tracing a layer into a graph takes most of a check's time, and two instances that run the same
instructions give the same ops. So only an instance that runs new ones needs to be traced.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
from types import CodeType, FrameType
from typing import Any, Iterator, Tuple

from .packages import Packages

#: A function's code, and an offset in it.
Instruction = Tuple[CodeType, int]

#: Watched code runs about a hundred times slower, so a long call is not watched to its end.
_MOST_STEPS = 200_000


@contextlib.contextmanager
def recording(packages: Packages) -> Iterator[set[Instruction]]:
    """Gives a set that the block fills. A debugger or coverage tool does not see the block.

    An empty set says nothing: the block ran too long, or only a graph that was traced before.
    """
    instructions: set[Instruction] = set()
    steps = itertools.count()

    def on_step(frame: FrameType, event: str, argument: object) -> Any:
        if next(steps) >= _MOST_STEPS:
            sys.settrace(None)
            instructions.clear()
            return None
        instructions.add((frame.f_code, frame.f_lasti))
        return on_step

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        if not packages.has_module(frame.f_globals.get("__name__") or ""):
            return None
        # Lines would not tell the two halves of `a if flag else b` apart.
        frame.f_trace_opcodes = True
        return on_step

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield instructions
    finally:
        sys.settrace(previous)
