"""How graph-mode code hands over its model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class SessionModel:
    """A session with its placeholders and outputs: tensors or their names, in any nesting."""

    session: Any
    inputs: Any
    outputs: Any
