"""What a suspect can do to the script that `repro` writes. `codegen/` implements it."""

from __future__ import annotations

from typing import Any, Mapping


class ScriptEdits:
    """A method raises if no script can do as asked, and that script is then not offered."""

    #: The original's live parts, by key.
    parts: Mapping[str, Any]
    #: Whether the file did not load at all.
    load_failed: bool

    def source(self, value: object) -> str:
        """An expression that makes the value."""
        raise NotImplementedError

    def layer(self, key: str | None) -> str | None:
        """An expression for that layer of the script's model. None if that does not hold it."""
        raise NotImplementedError

    def makes(self, value: object) -> bool:
        """Whether a line of the script makes this very object."""
        raise NotImplementedError

    def require_names(self, *names: object) -> None:
        """For names that go into the script as they are: raises unless all are identifiers."""
        raise NotImplementedError

    def add_global(self, module: str, name: str) -> None:
        """Copies a module's global into the script, and lets the following lines assign to it."""
        raise NotImplementedError

    def before_building(self, line: str) -> None:
        raise NotImplementedError

    def after_making(self, layer: object, line: str) -> None:
        """Right after the line that makes the layer, and so before that is built."""
        raise NotImplementedError

    def after_building(self, line: str) -> None:
        raise NotImplementedError
