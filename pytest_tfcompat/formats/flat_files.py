"""What the formats share whose files take and return flat lists of tensors.

Frozen graphs, TFLite and ONNX lose the nesting of a model's outputs, so an `Interface` is stored
beside the file to restore it. This module also runs a loaded graph in a session.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Collection, Mapping

import numpy as np
import tensorflow as tf

from .. import options
from ..bundle import records
from ..subjects import devices, graphs
from ..subjects.flat import Interface
from ..subjects.kinds.converted import FlatModel
from . import graph_ends, switches

v1 = tf.compat.v1

_INTERFACE_FILE = "interface.json"


def write_interface(folder: Path, interface: Interface) -> None:
    text = json.dumps(records.to_json(interface))
    (folder / _INTERFACE_FILE).write_text(text, encoding="utf-8")


def read_interface(folder: Path) -> Interface | None:
    """Returns the interface that was stored in `folder`, or None if there is none."""
    file = folder / _INTERFACE_FILE
    if not file.exists():
        return None
    return records.from_json(Interface, json.loads(file.read_bytes()))


def default_interface(inputs: Collection[str], outputs: Collection[str]) -> Interface:
    """Makes an interface from the names of a file's tensors, for a file that has none stored.

    A single output stays an array, and several become a dict by name.
    """
    # The layout is written as `tree.flatten` would return it.
    layout: object
    if len(outputs) == 1:
        layout = {"array": 0}
    else:
        layout = {"dict": [[name, {"array": index}] for index, name in enumerate(outputs)]}
    return Interface(list(inputs), list(outputs), layout)


def session_as_model(session: tf.compat.v1.Session, interface: Interface, device: str) -> FlatModel:
    """Returns a model whose calls feed and fetch the tensors that `interface` names."""
    placeholders = {}
    for tensor_name in interface.inputs:
        op_name = tensor_name.rpartition(":")[0]
        placeholders[op_name] = session.graph.get_tensor_by_name(tensor_name)

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        # The partition graphs show which devices did the work.
        run_options = v1.RunOptions(output_partition_graphs=device != "cpu")
        metadata = v1.RunMetadata()
        feeds = dict(zip(interface.inputs, arrays))
        outputs = session.run(interface.outputs, feeds, run_options, metadata)
        model.devices_used = devices.used_by_graphs(metadata.partition_graphs)
        return outputs

    model = FlatModel(run, placeholders, interface)
    return model


def add_graph(
    model: FlatModel,
    graph_def: tf.compat.v1.GraphDef,
    inputs: Mapping[str, tf.Tensor],
    fetches: list[str],
) -> None:
    """For a user's own file: tells the model what its graph shows. `inputs` are in its order."""
    feeds = [tensor.name for tensor in inputs.values()]
    model.graph = graphs.part_that_computes(graph_def, fetches, feeds)
    model.writes = graphs.written_file(model.graph)
    nodes = {node.name: node for node in graph_def.node}
    # Beside an input with a shape, one without is most likely a setting, such as for dropout.
    has_data = any(tensor.shape.rank for tensor in inputs.values())
    for names, tensor in zip(model.input_ports().names, inputs.values()):
        if tensor.shape.rank is not None:
            continue
        shape = graph_ends.likely_shape(tensor)
        if shape or has_data or graph_ends.was_written_as_scalar(nodes[tensor.op.name]):
            model.likely_shapes[names[-1]] = shape or ()


def new_session(graph: tf.Graph, device: str, places_softly: bool = True) -> tf.compat.v1.Session:
    """Opens a session for running `graph` on `device`. It sees no GPU unless that is one."""
    config = v1.ConfigProto(allow_soft_placement=places_softly)
    config.device_count["CPU"] = options.cpus_needed(device)
    if not options.is_gpu(device):
        config.device_count["GPU"] = 0
    if switches.is_off(switches.OPTIMISATION):
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    return v1.Session(graph=graph, config=config)
