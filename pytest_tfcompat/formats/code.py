"""Which of the project's code the loading process gets: what production would have, no more."""

from __future__ import annotations

import json
import re
import zipfile
from pathlib import Path
from typing import Any, Iterator

from .. import versions
from ..errors.blame import is_project_code
from ..subjects.objects import is_a


def names_in_config(*configs: str | bytes) -> set[str]:
    return {name for config in configs for name in _texts(json.loads(config))}


def names_in_file(file: Path) -> set[str]:
    """Every string in the config of a Keras file or folder. Its classes are among them."""
    if (file / "saved_model.pb").is_file():
        # Keras 2 keeps each layer's config as JSON text inside one of these protobufs.
        stored = next(file.glob("keras_metadata.pb"), file / "saved_model.pb").read_bytes()
        return {one.decode(errors="replace") for one in re.findall(rb'(?<=")[^"\\]+(?=")', stored)}
    if file.is_dir():
        return names_in_config((file / "config.json").read_bytes())
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return names_in_config(archive.read("config.json"))
    attributes = _h5_attributes(file)
    configs = (attributes.get(key, "null") for key in ("model_config", "training_config"))
    return names_in_config(*configs)


def _h5_attributes(file: Path) -> dict[str, Any]:
    import h5py

    # Through a stream, which HDF5 does not lock: a process that was being started while Keras
    # wrote the file may still hold the writer's lock.
    with file.open("rb") as stream, h5py.File(stream, "r") as h5:
        return dict(h5.attrs)


def keras_that_wrote(file: Path) -> str:
    """The version of Keras that a `.keras` or `.h5` file states; empty if it states none."""
    if file.is_dir():
        facts = json.loads((file / "metadata.json").read_bytes())
    elif zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            facts = json.loads(archive.read("metadata.json"))
    else:
        facts = _h5_attributes(file)
    version = facts.get("keras_version", "")
    return version.decode() if isinstance(version, bytes) else str(version)


def used_objects(layers: list[Any], names: set[str] | None, flavour: str | None) -> dict[str, Any]:
    """The project's classes and functions, by the names that a config has for them.

    A project's own format has no config, so `names` is None: then those that the layers hold.
    """
    held = [type(layer) for layer in layers]
    lambdas = (layer.function for layer in layers if is_a(layer, "Lambda"))
    held += [function for function in lambdas if function.__name__ != "<lambda>"]
    registry = versions.keras_api(flavour).utils.get_custom_objects() if layers or names else {}
    if names is None:
        values = [value for layer in layers for value in vars(layer).values()]
        in_use = {id(one) for one in [*held, *values, *map(type, values)]}
        names = {name for name, one in registry.items() if id(one) in in_use}
        names.update(one.__name__ for one in held)
    bare = {name: name.rpartition(">")[2] for name in registry}
    used = {name: one for name, one in registry.items() if name in names or bare[name] in names}
    # Where the config has `package>Name`, drop other packages' classes that are also called Name.
    exact = {bare[name] for name in used if name in names and ">" in name}
    used = {name: one for name, one in used.items() if name in names or bare[name] not in exact}
    unregistered = (one for one in held if not any(one is other for other in used.values()))
    used.update({one.__name__: one for one in unregistered if one.__name__ in names})
    return {name: one for name, one in used.items() if is_project_code(one)}


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, (dict, list)):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _texts(item)
