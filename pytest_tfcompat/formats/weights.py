"""`save_weights`: the code builds the model again, and the file fills it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .. import versions
from ..bundle.plan import Route
from ..errors import blame
from ..results import UsageError
from ..subjects.base import Subject
from . import rebuild, scripting
from .base import FormatFacts
from .built_in import BuiltIn, Loading, Saved, Saving
from .keras_files import needs_keras
from .scripting import Scripting

_INDEX = "model.weights.json"


class Weights(BuiltIn):
    """A `.weights.h5` file; or with `max_shard_size`, in GB, Keras 3's shards and their index."""

    name = "weights"
    facts = FormatFacts(file="model.weights.h5", exact=True, drops_state=True)

    def __init__(self, *, max_shard_size: float | None = None) -> None:
        is_number = isinstance(max_shard_size, (int, float)) and not isinstance(
            max_shard_size, bool
        )
        if max_shard_size is not None and not (is_number and max_shard_size > 0):
            raise UsageError(f"Weights: max_shard_size is a size in GB; got {max_shard_size!r}")
        self.max_shard_size = max_shard_size

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        original = saving.original
        # From TensorFlow 2.13 the ending `.weights.h5` picks a layout that needs eager execution.
        file = "weights.h5" if original.subject.in_graph_mode else self.facts.file
        with original.subject.for_saving(original.signature) as model:
            saved = rebuild.describe(model, saving, folder)
            if self.max_shard_size is None:
                blame.call(model.save_weights, str(folder / file))
            else:
                size = self.max_shard_size
                blame.call(model.save_weights, str(folder / _INDEX), max_shard_size=size)
        return saved

    def _load_with(self, loading: Loading, folder: Path) -> Any:
        model = rebuild.empty_model(loading, folder)
        file = next(
            folder.glob(_INDEX if self.max_shard_size else "*weights.h5"), folder / self.facts.file
        )
        blame.call(blame.call(getattr, model, "load_weights"), str(file))
        return model

    def _script(self, script: Scripting) -> Route:
        file = scripting.path(_INDEX if self.max_shard_size else self.facts.file)
        return rebuild.route(
            script,
            save=f"model.save_weights({file}{script.keywords(max_shard_size=self.max_shard_size)})",
            restore=f"loaded.load_weights({file})",
        )

    def _inapplicable(self, subject: Subject) -> str | None:
        has_shards = versions.is_keras_3(subject.model) and versions.has_sharded_weights()
        if subject.is_keras and self.max_shard_size and not has_shards:
            return "max_shard_size needs Keras 3.10 or later"
        return needs_keras(subject)
