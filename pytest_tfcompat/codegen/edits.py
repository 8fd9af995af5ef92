"""Lets the suspects of a cure change a script's new model as the user had changed the original."""

from __future__ import annotations

import sys
from typing import Any, Mapping

from ..explain.script_edits import ScriptEdits
from ..subjects import layers
from ..subjects.description import walk
from .expressions import Unwritable, is_name
from .model_source import ModelSource


class Edits(ScriptEdits):
    """For a `ModelSource` whose lines build the model already."""

    def __init__(self, code: ModelSource, parts: Mapping[str, Any], load_failed: bool) -> None:
        self.parts, self.load_failed = parts, load_failed
        self._code = code
        #: How many lines have been put before those that build the model.
        self._inserted = 0

    def source(self, value: object) -> str:
        return self._code.source(value)

    def layer(self, key: str | None) -> str | None:
        if key is None:
            return None
        part = self.parts[key]
        if self._code.knows(part):
            return self._code.source(part)
        parent_key = key.rpartition("/")[0]
        start = self.layer(parent_key) if key else None
        return start and start + _steps_to(part, self.parts[parent_key])

    def makes(self, value: object) -> bool:
        return self._code.knows(value)

    def require_names(self, *names: object) -> None:
        if not all(map(is_name, names)):
            raise Unwritable("an attribute's name is no identifier")

    def add_global(self, module: str, name: str) -> None:
        self._code.project.copy_global(vars(sys.modules[module]), name, self._code.source)
        if f"global {name}" not in self._code.lines:
            self.before_building(f"global {name}")

    def before_building(self, line: str) -> None:
        self._code.lines.insert(self._inserted, line)
        self._inserted += 1

    def after_making(self, layer: object, line: str) -> None:
        self._code.insert_after(layer, line)

    def after_building(self, line: str) -> None:
        self._code.lines.append(line)


def _steps_to(child: object, parent: Any) -> str:
    """Such as `.layers[2]` or `.blocks[0]`."""
    listed = parent.layers if layers.is_model(parent) else []
    if child in listed:
        return f".layers[{listed.index(child)}]"
    name, *keys = (walk.path_to(parent, child) or "").split("/")
    if not is_name(name):
        raise Unwritable("no attribute leads to the layer")
    return f".{name}" + "".join(f"[{key if key.isdigit() else repr(key)}]" for key in keys)
