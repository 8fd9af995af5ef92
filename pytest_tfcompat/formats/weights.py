"""The `weights` format: `save_weights`, then `load_weights` into a model that is built again."""

from __future__ import annotations

from pathlib import Path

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

#: The file that lists the shards, if the weights are sharded.
_INDEX = "model.weights.json"


class Weights(BuiltIn):
    """A `.weights.h5` file, which `load_weights` reads into a model that is built again.

    Args:
        max_shard_size: The most GB for one file. With it, the weights are saved as shards and their
            index, which needs Keras 3.10 or later. Default: a single file.
    """

    name = "weights"
    facts = FormatFacts(file="model.weights.h5", exact=True, only_weights=True, drops_state=True)

    def __init__(self, *, max_shard_size: float | None = None) -> None:
        if max_shard_size is not None and not _is_positive_number(max_shard_size):
            raise UsageError(f"Weights: max_shard_size is a size in GB; got {max_shard_size!r}")
        self.max_shard_size = max_shard_size

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        original = saving.original
        # From TensorFlow 2.13, the ending `.weights.h5` picks a layout that needs eager execution.
        file_name = "weights.h5" if original.subject.in_graph_mode else self.facts.file
        with original.subject.for_saving(original.signature) as model:
            saved = rebuild.prepare(model, saving, folder)
            if self.max_shard_size is None:
                blame.call(model.save_weights, str(folder / file_name))
            else:
                index = str(folder / _INDEX)
                blame.call(model.save_weights, index, max_shard_size=self.max_shard_size)
        return saved

    def _load_with(self, loading: Loading, folder: Path) -> object:
        model = rebuild.empty_model(loading, folder)
        file = self._find_file(folder)
        # A builder may return an object without this method, which is not the plugin's fault.
        load_weights = blame.call(getattr, model, "load_weights")
        blame.call(load_weights, str(file))
        return model

    def _find_file(self, folder: Path) -> Path:
        """Returns the file for `load_weights`, under whichever name `_save_with` chose."""
        pattern = _INDEX if self.max_shard_size else "*weights.h5"
        return next(folder.glob(pattern), folder / self.facts.file)

    def _script(self, script: Scripting) -> Route:
        file = scripting.path(_INDEX if self.max_shard_size else self.facts.file)
        return rebuild.route(
            script,
            save=f"model.save_weights({file}{script.keywords(max_shard_size=self.max_shard_size)})",
            restore=f"loaded.load_weights({file})",
        )

    def _inapplicable(self, subject: Subject) -> str | None:
        can_shard = versions.is_keras_3(subject.model) and versions.has_sharded_weights()
        if subject.is_keras and self.max_shard_size and not can_shard:
            return "max_shard_size needs Keras 3.10 or later"
        return needs_keras(subject)


def _is_positive_number(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and value > 0
