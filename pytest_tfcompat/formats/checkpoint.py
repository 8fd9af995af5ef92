"""The `checkpoint` format: `tf.train.Checkpoint`, or a `Saver` for graph-mode code."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Callable

import tensorflow as tf

from ..bundle import tree
from ..bundle.plan import Route
from ..subjects import devices, tensors
from ..subjects.base import Subject
from ..subjects.kinds import adapt
from ..subjects.kinds.session_model import SessionModel
from . import flat_files, rebuild, scripting
from .base import FormatFacts
from .built_in import BuiltIn, Loading, Saved, Saving, needs_tensorflow_backend
from .scripting import Scripting

v1 = tf.compat.v1

#: What the names of the checkpoint's files start with.
_PREFIX = "model"
#: The names of a session's input and output tensors. Only a graph-mode checkpoint has this file.
_TENSOR_NAMES_FILE = "tensors.json"


class Checkpoint(BuiltIn):
    """A training checkpoint, which is restored into a model that is built again.

    It is written by `tf.train.Checkpoint`, or for a session by a `Saver`. It takes no arguments.
    """

    name = "checkpoint"
    facts = FormatFacts(exact=True, only_weights=True)

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        original = saving.original
        if original.subject.in_graph_mode:
            _save_session(original.subject, folder)
            return Saved(rebuilds=True, builder=saving.builder)
        with original.subject.for_saving(original.signature) as model:
            saved = rebuild.prepare(model, saving, folder)
            tf.train.Checkpoint(model=model).write(str(folder / _PREFIX))
        return saved

    def _load_with(self, loading: Loading, folder: Path) -> object:
        if (folder / _TENSOR_NAMES_FILE).exists():
            return _load_session(loading, folder)
        model = rebuild.empty_model(loading, folder)
        tf.train.Checkpoint(model=model).restore(str(folder / _PREFIX)).expect_partial()
        return model

    def _script(self, script: Scripting) -> Route:
        prefix = scripting.path("model")
        return rebuild.route(
            script,
            save=f"tf.train.Checkpoint(model=model).write({prefix})",
            restore=f"tf.train.Checkpoint(model=loaded).restore({prefix}).expect_partial()",
        )

    def _inapplicable(self, subject: Subject) -> str | None:
        if subject.backend:
            return needs_tensorflow_backend(subject.backend)
        if not subject.can_rebuild:
            return f"a {subject.kind} cannot be built again to restore into"
        return None


def _save_session(subject: Any, folder: Path) -> None:
    """Saves the variables and the graph of `subject`, a `Session`, and the names of its tensors."""
    with subject.copy() as session:
        saver = v1.train.Saver(allow_empty=True)
        saver.save(session, str(folder / _PREFIX), write_state=False)
    inputs_and_outputs = tensors.to_plain([subject.inputs, subject.outputs], lambda tensor: tensor)
    names = tree.encode(inputs_and_outputs, lambda tensor: tensor.name)
    (folder / _TENSOR_NAMES_FILE).write_text(json.dumps(names))


def _load_session(loading: Loading, folder: Path) -> SessionModel:
    """Restores into the session that the user's builder makes, or else into the saved graph."""
    if loading.builder:
        model = _restore_into_built_session(loading.builder, folder)
        if model is not None:
            return model
    return _restore_into_saved_graph(folder, loading.device)


def _restore_into_built_session(builder: Callable[[], object], folder: Path) -> SessionModel | None:
    """Returns None if the builder makes anything other than a `SessionModel`."""
    with tf.Graph().as_default():
        model = adapt.build(builder)[0]
        if not isinstance(model, SessionModel):
            return None
        with model.session.graph.as_default():
            v1.train.Saver(allow_empty=True).restore(model.session, str(folder / _PREFIX))
        return model


def _restore_into_saved_graph(folder: Path, device: str) -> SessionModel:
    prefix = str(folder / _PREFIX)
    with tf.Graph().as_default() as graph, graph.device(devices.full_name(device)):
        session = flat_files.new_session(graph, device)
        saver = v1.train.import_meta_graph(f"{prefix}.meta")
        saver.restore(session, prefix)
        session.run([v1.local_variables_initializer(), v1.tables_initializer()])
        names = json.loads((folder / _TENSOR_NAMES_FILE).read_text())
        inputs, outputs = tree.decode(names, graph.get_tensor_by_name)
        return SessionModel(session, inputs, outputs)
