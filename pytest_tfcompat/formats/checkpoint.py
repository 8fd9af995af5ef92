"""`tf.train.Checkpoint`, or a `Saver` for graph-mode code."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..bundle import tree
from ..bundle.plan import Route
from ..subjects import devices, tensors
from ..subjects.base import Subject
from ..subjects.kinds import adapt
from ..subjects.kinds.session_model import SessionModel
from . import flat_files, rebuild, scripting
from .base import FormatFacts
from .built_in import BuiltIn, Loading, Saved, Saving, not_on
from .scripting import Scripting

v1 = tf.compat.v1
_TENSORS = "tensors.json"


class Checkpoint(BuiltIn):
    """A training checkpoint, restored into a model that the code builds again."""

    name = "checkpoint"
    facts = FormatFacts(exact=True)

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        original = saving.original
        if original.subject.in_graph_mode:
            _save_session(original.subject, folder)
            return Saved(rebuilds=True, builder=saving.builder)
        with original.subject.for_saving(original.signature) as model:
            saved = rebuild.describe(model, saving, folder)
            tf.train.Checkpoint(model=model).write(str(folder / "model"))
        return saved

    def _load_with(self, loading: Loading, folder: Path) -> Any:
        if (folder / _TENSORS).exists():
            return _load_session(loading.builder, folder, loading.device)
        model = rebuild.empty_model(loading, folder)
        tf.train.Checkpoint(model=model).restore(str(folder / "model")).expect_partial()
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
            return not_on(subject.backend)
        if subject.can_rebuild:
            return None
        return f"a {subject.kind} cannot be built again to restore into"


def _save_session(subject: Any, folder: Path) -> None:
    with subject.copy() as session:
        v1.train.Saver(allow_empty=True).save(session, str(folder / "model"), write_state=False)
    plain = tensors.to_plain([subject.inputs, subject.outputs], lambda tensor: tensor)
    (folder / _TENSORS).write_text(json.dumps(tree.encode(plain, lambda tensor: tensor.name)))


def _load_session(builder: Any, folder: Path, device: str) -> SessionModel:
    prefix = str(folder / "model")
    with tf.Graph().as_default():
        model = adapt.build(builder)[0] if builder else None
        if isinstance(model, SessionModel):
            with model.session.graph.as_default():
                v1.train.Saver(allow_empty=True).restore(model.session, prefix)
            return model
    with tf.Graph().as_default() as graph, graph.device(devices.full_name(device)):
        session = flat_files.new_session(graph, device)
        v1.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        session.run([v1.local_variables_initializer(), v1.tables_initializer()])
        named = tree.decode(json.loads((folder / _TENSORS).read_text()), graph.get_tensor_by_name)
        return SessionModel(session, *named)
