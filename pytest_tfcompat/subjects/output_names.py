"""Finds the names of a model's outputs, and tells names that a user chose from generated ones."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Callable

from .. import versions
from ..bundle import tree
from ..bundle.ports import Ports
from ..bundle.tree import Tree
from .base import Subject
from .layers import is_model

if TYPE_CHECKING:
    import keras

#: What Keras calls inputs, models and operators that have no name, without underscores.
_DEFAULT_STEMS = {"functional", "input", "inputlayer", "kerastensor", "model", "sequential"}
#: What exports and converters call a tensor that has no name.
_EXPORT_DEFAULT_NAME = re.compile(
    r"(output|args)(_\d+)+|(inputs|Identity|Placeholder|(Stateful)?PartitionedCall)(_\d+)*"
)


def aliases(subject: Subject, outputs: Tree) -> dict[str, str]:
    """Maps the other names of outputs, such as their Keras layers' names, to their paths."""
    paths = [path for path, _ in tree.leaves(outputs)]
    layer_names = subject.output_names()
    path_by_name: dict[str, str] = {}
    if len(layer_names) == len(paths):
        path_by_name.update(zip(layer_names, paths))
    if len(paths) == 1:
        path_by_name["0"] = paths[0]
        path_by_name["output"] = paths[0]
    return {name: path for name, path in path_by_name.items() if name not in paths}


def user_chosen_names(subject: Subject, outputs: Tree) -> list[str]:
    """Returns the output names that the user gave: a dict's keys, or those of several layers."""
    ports = Ports.from_tree(outputs)
    # A single layer is served inside a model that the plugin builds and names.
    is_single_layer = subject.is_keras and not is_model(subject.model)
    if subject.is_flat or subject.in_graph_mode or is_single_layer:
        return []
    if ports.keyed:
        return [names[0] for names in ports.names if names and "/" not in names[0]]
    if len(ports.names) <= 1:
        return []
    names = list(aliases(subject, outputs))
    if not names:
        return []
    is_generated = generated_names(subject)
    return [name for name in names if not is_generated(name) and not name.startswith("output_")]


def generated_names(subject: Subject) -> Callable[[str], bool]:
    """Returns a test of whether Keras may have generated the name of a layer, input or output."""
    return _generated_from_layers(subject.layers())


def generated_ports(subject: Subject) -> Callable[[str], bool]:
    """Returns a test like that of `generated_names`, for the inputs and outputs of a signature.

    There, an output is named after the layer that produces it.
    """
    layers = subject.layers()
    output_layers = [layer for layer in layers if layer.name in subject.output_names()]
    is_named_after_output_layer = _generated_from_layers(output_layers or layers)
    is_named_after_any_layer = _generated_from_layers(layers)
    is_keras_2 = not any(versions.is_keras_3(layer) for layer in layers)

    def is_generated(name: str) -> bool:
        if re.fullmatch(r"input_\d+", name):
            return bool(layers) and is_keras_2
        if re.fullmatch(r"(output|args)(_\d+)+", name):
            return bool(layers)
        if name.endswith("_input"):
            return is_named_after_any_layer(name)
        return name != "input" and is_named_after_output_layer(name)

    return is_generated


def is_generated_in_file(name: str) -> bool:
    """Whether Keras or a converter may have generated a name, in a file that shows no layers."""
    name = name.partition(":")[0]
    # An op's name ends in its capitalised type, as `dense/BiasAdd` does.
    is_op_name = "/" in name and name.rpartition("/")[2][:1].isupper()
    if _EXPORT_DEFAULT_NAME.fullmatch(name) or is_op_name:
        return True
    if name == "input":
        return False
    is_generated = _generated_from_classes(dir(versions.keras_api(None).layers))
    return is_generated(name)


def _generated_from_layers(layers: list[keras.Layer]) -> Callable[[str], bool]:
    if not layers:
        return lambda name: False
    return _generated_from_classes([type(layer).__name__ for layer in layers])


def _generated_from_classes(class_names: list[str]) -> Callable[[str], bool]:
    """Returns a test for Keras's default names, which are the name of a class plus a number."""
    stems = _DEFAULT_STEMS | {name.lower().replace("_", "") for name in class_names}

    def is_generated(name: str) -> bool:
        stem = re.sub(r"(_\d+)*(_input)?$", "", name, count=1)
        return stem.replace("_", "") in stems or name.startswith(("tf.", "tf_op_layer_"))

    return is_generated
