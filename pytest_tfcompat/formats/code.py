"""Finds the project's classes and functions that a saved file needs.

The loading process gets only those. It then has the code that production would have, and no more.
"""

from __future__ import annotations

import json
import re
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Mapping

from .. import versions
from ..errors.blame import is_project_code
from ..subjects.objects import is_a

if TYPE_CHECKING:
    import keras

#: Text between two double quotes, if it has no escapes.
_QUOTED = re.compile(rb'(?<=")[^"\\]+(?=")')


def names_in_config(*configs: str | bytes) -> set[str]:
    """Returns every string value in these JSON configs. The names of classes are among them."""
    names: set[str] = set()
    for config in configs:
        names.update(_strings_in(json.loads(config)))
    return names


def _strings_in(node: object) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict):
        for child in node.values():
            yield from _strings_in(child)
    elif isinstance(node, list):
        for child in node:
            yield from _strings_in(child)


def names_in_file(file: Path) -> set[str]:
    """Returns every string in the config of a Keras file or folder."""
    if (file / "saved_model.pb").is_file():
        return _names_in_saved_model(file)
    if file.is_dir():
        return names_in_config((file / "config.json").read_bytes())
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return names_in_config(archive.read("config.json"))
    attributes = _read_h5_attributes(file)
    model_config = attributes.get("model_config", "null")
    training_config = attributes.get("training_config", "null")
    return names_in_config(model_config, training_config)


def _names_in_saved_model(folder: Path) -> set[str]:
    # Keras 2 keeps each layer's config as JSON text inside one of these two protobufs.
    protobuf = folder / "keras_metadata.pb"
    if not protobuf.exists():
        protobuf = folder / "saved_model.pb"
    return {name.decode(errors="replace") for name in _QUOTED.findall(protobuf.read_bytes())}


def _read_h5_attributes(file: Path) -> dict[str, Any]:
    import h5py

    # Read through a stream, which HDF5 does not lock. A process that was being started while Keras
    # wrote the file may still hold the writer's lock.
    with file.open("rb") as stream, h5py.File(stream, "r") as h5:
        return dict(h5.attrs)


def keras_that_wrote(file: Path) -> str:
    """Returns the version of Keras that a `.keras` or `.h5` file states, or "" if it has none."""
    if file.is_dir():
        metadata = json.loads((file / "metadata.json").read_bytes())
    elif zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            metadata = json.loads(archive.read("metadata.json"))
    else:
        metadata = _read_h5_attributes(file)
    version = metadata.get("keras_version", "")
    if isinstance(version, bytes):
        return version.decode()
    return str(version)


def used_objects(
    layers: list[keras.Layer], names: set[str] | None, flavour: str | None
) -> dict[str, Any]:
    """Returns the project's classes and functions that a config names, keyed by those names.

    Args:
        layers: The model's layers. Classes that are not registered with Keras are found here.
        names: The strings in the config. It is None for a project's own format, which has no
            config. The result is then the classes and functions that the layers hold.
        flavour: The Keras whose registry of custom objects is searched.
    """
    layer_code = _classes_and_lambda_functions(layers)
    registry = {}
    if layers or names:
        registry = versions.keras_api(flavour).utils.get_custom_objects()
    if names is None:
        names = _names_held_by(layers, layer_code, registry)

    registered = _registered_under(names, registry)
    used = dict(registered)
    for code in layer_code:
        is_registered = any(code is other for other in registered.values())
        if not is_registered and code.__name__ in names:
            used[code.__name__] = code
    return {name: code for name, code in used.items() if is_project_code(code)}


def _classes_and_lambda_functions(layers: list[keras.Layer]) -> list[Any]:
    """Returns each layer's class, and the function of each `Lambda` layer if that has a name."""
    layer_code = [type(layer) for layer in layers]
    for layer in layers:
        if is_a(layer, "Lambda") and layer.function.__name__ != "<lambda>":
            layer_code.append(layer.function)
    return layer_code


def _names_held_by(
    layers: list[keras.Layer], layer_code: list[Any], registry: Mapping[str, object]
) -> set[str]:
    """Guesses the names that a config would have, from the layers and their attributes."""
    ids_in_use = {id(code) for code in layer_code}
    for layer in layers:
        for value in vars(layer).values():
            ids_in_use.add(id(value))
            ids_in_use.add(id(type(value)))
    names = {name for name, code in registry.items() if id(code) in ids_in_use}
    names.update(code.__name__ for code in layer_code)
    return names


def _registered_under(names: set[str], registry: Mapping[str, object]) -> dict[str, object]:
    """Returns the entries of Keras's registry that these names stand for.

    The registry's keys have the form `package>Name`, and a config may have just `Name`. Where the
    config does have `package>Name`, other packages' classes that are also called Name are left out.
    """
    named_with_package = set()
    for key in registry:
        if key in names and ">" in key:
            named_with_package.add(without_package(key))

    entries = {}
    for key, code in registry.items():
        bare_name = without_package(key)
        if key in names or (bare_name in names and bare_name not in named_with_package):
            entries[key] = code
    return entries


def without_package(registered_name: str) -> str:
    """Turns `package>Name`, as Keras registers a class or function, into `Name`."""
    return registered_name.rpartition(">")[2]
