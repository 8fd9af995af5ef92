"""The `keras_saved_model` format: Keras 2's SavedModel, loaded as a Keras model."""

from __future__ import annotations

from pathlib import Path

from .. import versions
from ..bundle.plan import Route
from ..errors import blame
from ..subjects.base import Subject
from . import code, scripting
from .base import FormatFacts
from .built_in import BuiltIn, Loading, Saved, Saving
from .keras_files import needs_keras
from .scripting import Scripting


class KerasSavedModel(BuiltIn):
    """A SavedModel that Keras 2's `save` writes, and that its `load_model` revives.

    A layer whose class is neither registered nor in `custom_objects` is revived from its traced
    calls. The format takes no arguments.
    """

    name = "keras_saved_model"
    facts = FormatFacts(file="model", file_with_paths="model/saved_model.pb", same_kernels=True)

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        original = saving.original
        target = folder / self.facts.file
        with original.subject.for_saving(original.signature) as model:
            blame.call(model.save, str(target), save_format="tf")
        # Loading works without the classes, so it gets only those that an import would register.
        keras = versions.keras_api(original.subject.keras_flavour())
        registry = keras.utils.get_custom_objects()
        return Saved(code.names_in_file(target) & registry.keys())

    def _load_with(self, loading: Loading, folder: Path) -> object:
        load_model = loading.keras.models.load_model
        return load_model(str(folder / self.facts.file), custom_objects=loading.known_objects)

    def _script(self, script: Scripting) -> Route:
        file = scripting.path(self.facts.file)
        return Route(
            save=[f'model.save({file}, save_format="tf")'],
            load=[f"loaded = keras.models.load_model({file}{script.known_objects()})"],
            call=script.call("loaded"),
        )

    def _inapplicable(self, subject: Subject) -> str | None:
        if versions.is_keras_3(subject.model):
            return "only Keras 2 revives a SavedModel; use saved_model"
        if subject.is_keras and subject.in_graph_mode:
            return "it needs eager execution; use h5"
        return needs_keras(subject)
