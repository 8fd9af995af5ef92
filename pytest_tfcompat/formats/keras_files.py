"""The `keras` and `h5` formats: Keras's files for a whole model.

They hold the model's config, so loading needs the model's classes.
"""

from __future__ import annotations

import inspect
from dataclasses import replace
from pathlib import Path

import tensorflow as tf

from .. import versions
from ..bundle.plan import Route
from ..errors import blame
from ..results import UsageError
from ..subjects import objects
from ..subjects.base import Subject
from . import code, scripting, switches
from .base import FormatFacts
from .built_in import BuiltIn, Loading, Saved, Saving
from .scripting import Scripting

_SHARED_FACTS = FormatFacts(exact=True, holds_config=True, drops_state=True)


class KerasFile(BuiltIn):
    """A file that `model.save` writes, and that `load_model` reads."""

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        original = saving.original
        file = folder / self.facts.file
        with original.subject.for_saving(original.signature) as model:
            blame.call(model.save, str(file), **self._save_options())
        return Saved(code.names_in_file(file))

    def _save_options(self) -> dict[str, object]:
        """Returns the keyword arguments for `model.save`."""
        return {}

    def _load_with(self, loading: Loading, folder: Path) -> object:
        load_model = loading.keras.models.load_model
        keywords = {}
        if "safe_mode" in inspect.signature(load_model).parameters:
            keywords["safe_mode"] = not loading.runs_bytecode
        if switches.is_off(switches.COMPILING):
            keywords["compile"] = False
        file = folder / self.facts.file
        return load_model(str(file), custom_objects=loading.known_objects, **keywords)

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
    """The native `.keras` file, which exists from TensorFlow 2.13.

    It is written by `model.save`, and read by `load_model` in safe mode.

    Args:
        zipped: `False` writes a folder instead of a zip file. That needs Keras 3.4 or later.
    """

    name = "keras"

    def __init__(self, *, zipped: bool = True) -> None:
        if zipped not in (True, False):
            raise UsageError(f"KerasArchive: zipped: expected True or False, got {zipped!r}")
        self.zipped = bool(zipped)

    @property
    def facts(self) -> FormatFacts:  # type: ignore[override]
        if self.zipped:
            return replace(_SHARED_FACTS, file="model.keras", file_with_paths="model.keras")
        return replace(_SHARED_FACTS, file="model", file_with_paths="model/config.json")

    def _save_options(self) -> dict[str, object]:
        return {} if self.zipped else {"zipped": False}

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        model = saving.original.subject.model
        if objects.is_a(model, "FeatureSpace") and versions.is_keras_3(model) and self.zipped:
            # FeatureSpace is the only layer with a `save` of its own, and Keras 3 cannot build a
            # model around it.
            file = folder / self.facts.file
            model.save(str(file))
            return Saved(code.names_in_file(file))
        return super()._save_with(saving, folder)

    def _inapplicable(self, subject: Subject) -> str | None:
        if not versions.has_keras_archive():
            return f"TensorFlow {tf.__version__} has no .keras archive; its native file is h5"
        can_save_folder = versions.is_keras_3(subject.model) and versions.has_keras_folders()
        if subject.is_keras and not self.zipped and not can_save_folder:
            return "zipped=False needs Keras 3.4 or later"
        if subject.is_keras and subject.in_graph_mode:
            return "the .keras archive needs eager execution; use h5"
        return needs_keras(subject)


class H5(KerasFile):
    """The legacy `.h5` file of a whole model, which is the native file before TensorFlow 2.13.

    It is written by `model.save`, and read by `load_model`. It takes no arguments.
    """

    name = "h5"
    facts = replace(_SHARED_FACTS, file="model.h5", file_with_paths="model.h5")


def needs_keras(subject: Subject) -> str | None:
    """Returns the reason for `_inapplicable` to give if the subject is not a Keras model."""
    if subject.is_keras:
        return None
    return f"it needs a Keras model, not a {subject.kind}"
