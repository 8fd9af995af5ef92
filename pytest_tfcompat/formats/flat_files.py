"""What frozen graphs, TFLite and ONNX share: a stored `Interface`, and running a session."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import tensorflow as tf

from .. import options
from ..bundle import records
from ..subjects import devices
from ..subjects.flat import Interface
from ..subjects.kinds.converted import FlatModel
from . import switches

v1 = tf.compat.v1
_INTERFACE = "interface.json"


def write_interface(folder: Path, interface: Interface) -> None:
    (folder / _INTERFACE).write_text(json.dumps(records.to_json(interface)), encoding="utf-8")


def read_interface(folder: Path) -> Interface | None:
    file = folder / _INTERFACE
    return records.from_json(Interface, json.loads(file.read_bytes())) if file.exists() else None


def by_name(inputs: Any, outputs: Any) -> Interface:
    """For a user's own file, which has no stored interface: several outputs become a dict."""
    named = [[name, {"array": index}] for index, name in enumerate(outputs)]
    layout = named[0][1] if len(named) == 1 else {"dict": named}
    return Interface(list(inputs), list(outputs), layout)


def run_in_session(session: Any, interface: Interface, device: str) -> FlatModel:
    inputs, outputs = interface.inputs, interface.outputs
    placeholders = {name: session.graph.get_tensor_by_name(name) for name in inputs}

    def run(arrays: list[Any]) -> list[Any]:
        tracing, metadata = v1.RunOptions(output_partition_graphs=device != "cpu"), v1.RunMetadata()
        results = session.run(outputs, dict(zip(inputs, arrays)), tracing, metadata)
        model.devices_used = devices.used_by_graphs(metadata.partition_graphs)
        return results

    specs = {name.rpartition(":")[0]: one for name, one in placeholders.items()}
    model = FlatModel(run, specs, interface)
    return model


def new_session(graph: Any, device: str) -> Any:
    config = v1.ConfigProto(allow_soft_placement=True)
    config.device_count["CPU"] = options.cpus_needed(device)
    if not options.is_gpu(device):
        config.device_count["GPU"] = 0
    if switches.is_off(switches.OPTIMISATION):
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    return v1.Session(graph=graph, config=config)
