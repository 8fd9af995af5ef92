"""Loads a user's SavedModel that `tf.saved_model.load` refuses, as a server does."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from ..subjects import graphs, signature_keys
from ..subjects.kinds.converted import FlatModel, RuntimeState
from . import flat_files, signatures

#: The id of the warning for such a file. In `allow=`, it accepts one where Python loaded the other.
ALLOWED = "only-in-session"


def load(folder: Path, device: str, wanted_key: str | None) -> FlatModel:
    """Returns a model that runs one signature, and takes its inputs under their names."""
    described = signatures.read(folder)
    key = signature_keys.choose(described, wanted_key)
    session, signature_defs = signatures.open_session(folder, device)
    names = signatures.tensor_names(session, signature_defs[key])
    inputs = {}
    for name, tensor_name in zip(sorted(signature_defs[key].inputs), names.inputs):
        inputs[name] = session.graph.get_tensor_by_name(tensor_name)

    def start_anew() -> None:
        nonlocal session
        session.close()
        session, _ = signatures.open_session(folder, device)

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        return session.run(names.outputs, dict(zip(names.inputs, arrays)))

    model = FlatModel(run, inputs, names)
    model.method = key
    model.keeps_order = False
    model.interface = described
    model.open_signature = functools.partial(load, folder, device)
    flat_files.add_graph(model, session.graph.as_graph_def(), inputs, names.outputs)
    if graphs.op_types(model.graph) & graphs.WRITING_OPS:
        model.state = RuntimeState(start_anew)
    return model
