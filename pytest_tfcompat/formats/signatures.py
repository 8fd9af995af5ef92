"""A SavedModel as clients in other languages see it: its signatures, and a session to run one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Mapping, Sequence

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from ..bundle import tree
from ..compare.interface import Signature, Tensor
from ..errors import blame
from ..subjects import devices, graphs, signature_keys, tensors
from ..subjects.flat import Interface
from ..subjects.kinds.converted import FlatModel
from . import flat_files

if TYPE_CHECKING:
    from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef, TensorInfo

v1 = tf.compat.v1

DEFAULT = signature_keys.DEFAULT
#: The tag of the graph that servers load.
_SERVING_TAG = "serve"


def read(folder: Path) -> dict[str, Signature]:
    """Returns the signatures that a server would offer, by key, without loading the model.

    The result is empty if no graph has the tag that servers load.
    """
    meta_graph = served_graph(read_graphs(folder))
    return _describe_signatures(meta_graph.signature_def) if meta_graph else {}


def read_graphs(folder: Path) -> Sequence[MetaGraphDef]:
    content = (folder / "saved_model.pb").read_bytes()
    return blame.call(saved_model_pb2.SavedModel.FromString, content).meta_graphs


def served_graph(meta_graphs: Iterable[MetaGraphDef]) -> MetaGraphDef | None:
    """Returns the graph that a server loads: the one with its tag, and with no other."""
    for meta_graph in meta_graphs:
        if set(meta_graph.meta_info_def.tags) == {_SERVING_TAG}:
            return meta_graph
    return None


def graph_of(meta_graph: MetaGraphDef, key: str) -> tf.compat.v1.GraphDef:
    """Returns the part of the graph that the signature with that key runs."""
    signature = meta_graph.signature_def[key]
    fetches = _dense_names(signature.outputs.values())
    feeds = _dense_names(signature.inputs.values())
    return graphs.part_that_computes(meta_graph.graph_def, fetches, feeds)


def _dense_names(infos: Iterable[TensorInfo]) -> list[str]:
    names = []
    for info in infos:
        names += [info.name, info.coo_sparse.values_tensor_name]
        names += _dense_names(info.composite_tensor.components)
    return [name for name in names if name]


def load_in_python(folder: Path) -> Any:
    """Calls `tf.saved_model.load`, and of several graphs picks the one that a server loads."""
    try:
        return tf.compat.v2.saved_model.load(str(folder))
    except ValueError:
        if len(read_graphs(folder)) < 2:
            raise
    return tf.compat.v2.saved_model.load(str(folder), tags=[_SERVING_TAG])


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
    folder: Path, device: str, as_server: bool = False
) -> tuple[tf.compat.v1.Session, Mapping[str, SignatureDef]]:
    """Loads a SavedModel into a session. Returns that, and the signatures by key.

    A server keeps the devices that the graph names, and fails if it lacks one. So does `as_server`,
    on the first CPU. On any other device the graph is moved there, since that is what is checked.
    """
    keeps_devices = as_server and device == "cpu"
    scope = None if keeps_devices else devices.full_name(device)
    with tf.Graph().as_default() as graph, graph.device(scope):
        session = flat_files.new_session(graph, device, places_softly=not keeps_devices)
        meta_graph = v1.saved_model.loader.load(
            session, [_SERVING_TAG], str(folder), clear_devices=not keeps_devices
        )
    return session, meta_graph.signature_def


def as_model(session: tf.compat.v1.Session, signature: SignatureDef, device: str) -> FlatModel:
    """Returns a model that runs the signature in the session.

    The model takes the inputs in the order of their names, and returns a dict.
    """
    return flat_files.session_as_model(session, tensor_names(session, signature), device)


def tensor_names(session: tf.compat.v1.Session, signature: SignatureDef) -> Interface:
    """Returns the tensors to feed, in the order of the signature's names, and those to fetch."""
    outputs = {}
    for name, info in signature.outputs.items():
        outputs[name] = v1.saved_model.get_tensor_from_tensor_info(info, session.graph)
    # A sparse or ragged output is fetched as the dense tensors that it is made of.
    dense_outputs, layout = tree.flatten(tensors.to_plain(outputs, lambda tensor: tensor))
    feeds = [signature.inputs[name].name for name in sorted(signature.inputs)]
    fetches = [tensor.name for tensor in dense_outputs]
    return Interface(feeds, fetches, layout)
