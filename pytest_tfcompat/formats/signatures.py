"""A SavedModel as clients in other languages see it: its signatures, and a session to run one."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from ..bundle import tree
from ..compare.interface import Signature, Tensor
from ..errors import blame
from ..subjects import devices, tensors
from ..subjects.flat import Interface
from ..subjects.kinds.converted import FlatModel
from . import flat_files

v1 = tf.compat.v1
DEFAULT = "serving_default"
_TAG = "serve"


def read(folder: Path) -> dict[str, Signature]:
    """By key. Empty if no graph has the tag that servers load."""
    content = (folder / "saved_model.pb").read_bytes()
    graphs = blame.call(saved_model_pb2.SavedModel.FromString, content).meta_graphs
    served = (one for one in graphs if list(one.meta_info_def.tags) == [_TAG])
    found = getattr(next(served, None), "signature_def", {})
    return {key: _signature(found[key]) for key in sorted(found) if not key.startswith("__")}


def open_session(folder: Path, device: str) -> tuple[Any, Any]:
    """The session with the variables restored, and the `SignatureDef`s by key."""
    with tf.Graph().as_default() as graph, graph.device(devices.full_name(device)):
        session = flat_files.new_session(graph, device)
        meta_graph = v1.saved_model.loader.load(session, [_TAG], str(folder), clear_devices=True)
    return session, meta_graph.signature_def


def in_session(session: Any, signature: Any, device: str) -> FlatModel:
    """Takes the inputs in the order of their names, and returns a dict."""
    fetched = {
        name: v1.saved_model.get_tensor_from_tensor_info(info, session.graph)
        for name, info in signature.outputs.items()
    }
    parts, layout = tree.flatten(tensors.to_plain(fetched, lambda tensor: tensor))
    feeds = [signature.inputs[name].name for name in sorted(signature.inputs)]
    interface = Interface(feeds, [one.name for one in parts], layout)
    return flat_files.run_in_session(session, interface, device)


def _signature(stored: Any) -> Signature:
    optional = set(getattr(stored, "defaults", ()))
    inputs, outputs = (
        {name: _tensor(side[name]) for name in sorted(side)}
        for side in (stored.inputs, stored.outputs)
    )
    return Signature(inputs, outputs, frozenset(optional))


def _tensor(info: Any) -> Tensor:
    if info.WhichOneof("encoding") == "composite_tensor":
        return Tensor(f"composite of {_tensor(info.composite_tensor.components[0]).dtype}", None)
    shape = tf.TensorShape(info.tensor_shape)
    return Tensor(tf.as_dtype(info.dtype).name, None if shape.rank is None else (*shape.as_list(),))
