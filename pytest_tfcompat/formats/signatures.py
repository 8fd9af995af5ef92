"""A SavedModel as clients in other languages see it: its signatures, and a session to run one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Mapping

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from ..bundle import tree
from ..compare.interface import Signature, Tensor
from ..errors import blame
from ..subjects import devices, tensors
from ..subjects.flat import Interface
from ..subjects.kinds.converted import FlatModel
from . import flat_files

if TYPE_CHECKING:
    from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef, TensorInfo

v1 = tf.compat.v1

#: The key of the signature that a server runs unless a client names another.
DEFAULT = "serving_default"
#: The tag of the graph that servers load.
_SERVING_TAG = "serve"


def read(folder: Path) -> dict[str, Signature]:
    """Returns the signatures that a server would offer, by key, without loading the model.

    The result is empty if no graph has the tag that servers load.
    """
    content = (folder / "saved_model.pb").read_bytes()
    saved_model = blame.call(saved_model_pb2.SavedModel.FromString, content)
    for meta_graph in saved_model.meta_graphs:
        if list(meta_graph.meta_info_def.tags) == [_SERVING_TAG]:
            return _describe_signatures(meta_graph.signature_def)
    return {}


def _describe_signatures(signature_defs: Mapping[str, SignatureDef]) -> dict[str, Signature]:
    signatures = {}
    for key in sorted(signature_defs):
        if key.startswith("__"):
            continue  # TensorFlow adds such keys for itself, as in `__saved_model_init_op`.
        signature_def = signature_defs[key]
        signatures[key] = Signature(
            inputs=_describe_tensors(signature_def.inputs),
            outputs=_describe_tensors(signature_def.outputs),
            optional=frozenset(getattr(signature_def, "defaults", ())),
        )
    return signatures


def _describe_tensors(infos: Mapping[str, TensorInfo]) -> dict[str, Tensor]:
    return {name: _describe_tensor(infos[name]) for name in sorted(infos)}


def _describe_tensor(info: TensorInfo) -> Tensor:
    if info.WhichOneof("encoding") == "composite_tensor":
        first_component = _describe_tensor(info.composite_tensor.components[0])
        return Tensor(f"composite of {first_component.dtype}", None)
    shape = tf.TensorShape(info.tensor_shape)
    dtype = tf.as_dtype(info.dtype).name
    if shape.rank is None:
        return Tensor(dtype, None)
    return Tensor(dtype, tuple(shape.as_list()))


def open_session(
    folder: Path, device: str
) -> tuple[tf.compat.v1.Session, Mapping[str, SignatureDef]]:
    """Loads a SavedModel as a server does. Returns the session, and the signatures by key."""
    with tf.Graph().as_default() as graph, graph.device(devices.full_name(device)):
        session = flat_files.new_session(graph, device)
        meta_graph = v1.saved_model.loader.load(
            session, [_SERVING_TAG], str(folder), clear_devices=True
        )
    return session, meta_graph.signature_def


def as_model(session: tf.compat.v1.Session, signature: SignatureDef, device: str) -> FlatModel:
    """Returns a model that runs the signature in the session.

    The model takes the inputs in the order of their names, and returns a dict.
    """
    outputs = {}
    for name, info in signature.outputs.items():
        outputs[name] = v1.saved_model.get_tensor_from_tensor_info(info, session.graph)
    # A sparse or ragged output is fetched as the dense tensors that it is made of.
    dense_outputs, layout = tree.flatten(tensors.to_plain(outputs, lambda tensor: tensor))
    feeds = [signature.inputs[name].name for name in sorted(signature.inputs)]
    fetches = [tensor.name for tensor in dense_outputs]
    return flat_files.session_as_model(session, Interface(feeds, fetches, layout), device)
