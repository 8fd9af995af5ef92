"""What a model's outputs are called."""

from __future__ import annotations

import re
from typing import Any, Callable

from .. import versions
from ..bundle import tree
from ..bundle.ports import Ports
from .base import Subject
from .layers import is_model

#: What Keras calls inputs, models and operators that have no name.
_STEMS = {"functional", "input", "inputlayer", "kerastensor", "model", "sequential"}
#: What exports and converters call a tensor that has no name.
_BY_EXPORT = re.compile(
    r"(output|args)(_\d+)+|(inputs|Identity|Placeholder|(Stateful)?PartitionedCall)(_\d+)*"
)


def aliases(subject: Subject, outputs: Any) -> dict[str, str]:
    """Maps the other names of outputs, such as their Keras layers' names, to their paths."""
    paths = [path for path, _ in tree.leaves(outputs)]
    layer_names = subject.output_names()
    found = dict(zip(layer_names, paths)) if len(layer_names) == len(paths) else {}
    if len(paths) == 1:
        found.update({"0": paths[0], "output": paths[0]})
    return {name: path for name, path in found.items() if name not in paths}


def chosen(subject: Subject, outputs: Any) -> list[str]:
    """The names that the user gave: a dict's keys, or those of several output layers."""
    ports = Ports.of(outputs)
    # A single layer is served inside a model that the plugin builds and names.
    is_wrapped = subject.is_keras and not is_model(subject.model)
    if subject.is_flat or subject.in_graph_mode or is_wrapped:
        return []
    if ports.keyed:
        return [names[0] for names in ports.names if names and "/" not in names[0]]
    names = list(aliases(subject, outputs)) if len(ports.names) > 1 else []
    is_generated = generated_names(subject) if names else bool
    return [name for name in names if not (is_generated(name) or name.startswith("output_"))]


def generated_names(subject: Subject) -> Callable[[str], bool]:
    """Tells whether Keras may have made up the name of a layer, an input or an output."""
    return _made_up_from(subject.layers())


def generated_ports(subject: Subject) -> Callable[[str], bool]:
    """As `generated_names`, for a signature: an output is named after the layer that gives it."""
    layers = subject.layers()
    last = [layer for layer in layers if layer.name in subject.output_names()]
    of_output, of_any = _made_up_from(last or layers), _made_up_from(layers)
    is_keras_2 = not any(map(versions.is_keras_3, layers))

    def is_generated(name: str) -> bool:
        if re.fullmatch(r"input_\d+", name):
            return bool(layers) and is_keras_2
        if re.fullmatch(r"(output|args)(_\d+)+", name):
            return bool(layers)
        return of_any(name) if name.endswith("_input") else name != "input" and of_output(name)

    return is_generated


def is_generated_in_file(name: str) -> bool:
    """For a file that does not show its layers: Keras or a converter may have made the name up."""
    name = name.partition(":")[0]
    is_an_ops_name = "/" in name and name.rpartition("/")[2][:1].isupper()
    if _BY_EXPORT.fullmatch(name) or is_an_ops_name:
        return True
    return name != "input" and _made_up_from_classes(dir(versions.keras_api(None).layers))(name)


def _made_up_from(layers: list[Any]) -> Callable[[str], bool]:
    classes = [type(layer).__name__ for layer in layers]
    return _made_up_from_classes(classes) if layers else lambda name: False


def _made_up_from_classes(classes: list[str]) -> Callable[[str], bool]:
    """Keras takes the name of the layer's class, and adds a number."""
    stems = {*_STEMS, *(name.lower().replace("_", "") for name in classes)}

    def is_generated(name: str) -> bool:
        stem = re.sub(r"(_\d+)*(_input)?$", "", name, count=1)
        return stem.replace("_", "") in stems or name.startswith(("tf.", "tf_op_layer_"))

    return is_generated
