"""What the steps of one round trip share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

from ..bundle.folder import Bundle
from ..formats.base import Format
from .dispatch import Dispatcher
from .request import Request


@dataclass(frozen=True)
class Trip:
    request: Request
    #: In the order in which they were asked for. `Artifact.position` is an index of this list.
    formats: list[Format]
    #: Builds an empty model, if the user gave a way to.
    builder: Callable[[], Any] | None
    bundle: Bundle
    dispatcher: Dispatcher
    #: Whether the bundle is kept after a pass, and verified again on other machines.
    is_baseline: bool
