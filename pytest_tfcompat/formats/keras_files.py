"""Keras's whole-model files. They hold a config, so loading needs the model's classes."""

from __future__ import annotations

import inspect
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from .. import versions
from ..bundle.plan import Route
from ..errors import blame
from ..results import UsageError
from ..subjects import objects
from ..subjects.base import Subject
from . import code, scripting
from .base import FormatFacts
from .built_in import BuiltIn, Loading, Saved, Saving
from .scripting import Scripting

_FACTS = FormatFacts(exact=True, holds_config=True, drops_state=True)


class KerasFile(BuiltIn):
    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        with saving.original.subject.for_saving(saving.original.signature) as model:
            blame.call(model.save, str(folder / self.facts.file), **self._save_options())
        return Saved(code.names_in_file(folder / self.facts.file))

    def _save_options(self) -> dict[str, object]:
        return {}

    def _load_with(self, loading: Loading, folder: Path) -> Any:
        load_model = loading.keras.models.load_model
        has_safe_mode = "safe_mode" in inspect.signature(load_model).parameters
        safe = {"safe_mode": not loading.runs_bytecode} if has_safe_mode else {}
        return load_model(
            str(folder / self.facts.file), custom_objects=loading.known_objects, **safe
        )

    def _script(self, script: Scripting) -> Route:
        file = scripting.path(self.facts.file)
        return Route(
            save=[f"model.save({file}{script.keywords(**self._save_options())})"],
            load=[f"loaded = keras.models.load_model({file}{script.known_objects()})"],
            call=script.call("loaded"),
        )

    def _inapplicable(self, subject: Subject) -> str | None:
        return needs_keras(subject)


class KerasArchive(KerasFile):
    """The native `.keras` file. With `zipped=False`, Keras 3 writes it as a folder."""

    name = "keras"

    def __init__(self, *, zipped: bool = True) -> None:
        if zipped not in (True, False):
            raise UsageError(f"KerasArchive: zipped: expected True or False, got {zipped!r}")
        self.zipped = bool(zipped)

    @property
    def facts(self) -> FormatFacts:  # type: ignore[override]
        if self.zipped:
            return replace(_FACTS, file="model.keras", file_with_paths="model.keras")
        return replace(_FACTS, file="model", file_with_paths="model/config.json")

    def _save_options(self) -> dict[str, object]:
        return {} if self.zipped else {"zipped": False}

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        layer = saving.original.subject.model
        if not (objects.is_a(layer, "FeatureSpace") and versions.is_keras_3(layer) and self.zipped):
            return super()._save_with(saving, folder)
        # The one layer that Keras saves by itself. Keras 3 builds no model around it.
        layer.save(str(folder / self.facts.file))
        return Saved(code.names_in_file(folder / self.facts.file))

    def _inapplicable(self, subject: Subject) -> str | None:
        if not versions.has_keras_archive():
            return f"TensorFlow {tf.__version__} has no .keras archive; its native file is h5"
        has_folders = versions.is_keras_3(subject.model) and versions.has_keras_folders()
        if subject.is_keras and not (self.zipped or has_folders):
            return "zipped=False needs Keras 3.4 or later"
        if subject.is_keras and subject.in_graph_mode:
            return "the .keras archive needs eager execution; use h5"
        return needs_keras(subject)


class H5(KerasFile):
    """The legacy whole-model `.h5` file."""

    name = "h5"
    facts = replace(_FACTS, file="model.h5", file_with_paths="model.h5")


def needs_keras(subject: Subject) -> str | None:
    return None if subject.is_keras else f"it needs a Keras model, not a {subject.kind}"
