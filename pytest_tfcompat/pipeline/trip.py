"""What the steps of one round trip share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable

from ..bundle.folder import Bundle
from ..formats.base import Format
from ..formats.saved_model import SavedModel
from ..subjects.state.globals import tensorflow_seed
from .dispatch import Dispatcher
from .request import Request


@dataclass(frozen=True)
class Trip:
    request: Request
    #: In the order in which they were asked for. `Artifact.position` is an index of this list.
    formats: list[Format]
    #: Builds an empty model, if the user gave a way to.
    builder: Callable[[], object] | None
    bundle: Bundle
    dispatcher: Dispatcher
    #: Whether the bundle is kept after a pass, and verified again on other machines.
    is_baseline: bool
    #: The user's global seed. The check sets others.
    users_seed: int | None = field(default_factory=tensorflow_seed)

    @property
    def keeps_config(self) -> bool:
        """See `Recording`. A baseline is loaded by later code, whose settings may differ."""
        return not self.is_baseline and any(format.facts.holds_config for format in self.formats)

    @property
    def exports(self) -> bool:
        """See `Recording`. A project's own format may load a SavedModel too."""
        return any(
            isinstance(format, SavedModel) or not format._is_built_in for format in self.formats
        )

    @property
    def only_exports(self) -> bool:
        return all(type(format) is SavedModel for format in self.formats)

    @property
    def follows_state(self) -> bool:
        """See `Recording`. In discovery, nobody has asked that a class's calls go on."""
        return not (self.is_baseline or self.request.lenient)
