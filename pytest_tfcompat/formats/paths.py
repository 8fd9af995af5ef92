"""Finds the strings in a saved model's config or graph that are paths, and can replace one.

`probes/outside_files.py` uses this to find out whether a model depends on files outside its own.
"""

from __future__ import annotations

import glob
import json
import os
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterator

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

if TYPE_CHECKING:
    from google.protobuf.message import Message

#: Parts of the names of the ops that read files.
_FILE_READING_OPS = b"ReadFile FromTextFile Dataset ReaderRead LoadAndRemap VocabRemapping".split()
#: A list of more strings than this holds words or numbers, not paths.
_LONGEST_LIST_OF_PATHS = 16


def named_in(file: Path) -> list[str]:
    """Returns the strings in the file that name a file or folder on this machine.

    A prefix of the names of files counts too, since that is how a checkpoint is named.
    """
    strings: list[str] = []

    def collect(string: str) -> str:
        strings.append(string)
        return string

    if file.suffix == ".pb":
        content = file.read_bytes()
        if any(op_name in content for op_name in _FILE_READING_OPS):
            _map_graph_strings(file.name, content, collect)
    else:
        _map_config_strings(_read_config(file), collect)
    return [string for string in dict.fromkeys(strings) if _leads_to_files(string)]


def _leads_to_files(string: str) -> bool:
    if "\0" in string:
        return False
    has_separator = "/" in string[1:] or os.sep in string[1:]
    if not has_separator:
        # Many a plain word, such as "tests" or ".", is also the name of a folder. So a string
        # without a separator counts only if it names a file.
        return os.path.isfile(string)
    return os.path.exists(string) or any(glob.iglob(glob.escape(string) + "[._-]*"))


def replace(file: Path, old: str, new: str) -> None:
    """Rewrites the file with `new` in place of `old`, a string that `named_in` has returned."""

    def change(string: str) -> str:
        return new if string == old else string

    if file.suffix == ".pb":
        message = _map_graph_strings(file.name, file.read_bytes(), change)
        file.write_bytes(message.SerializeToString())
    else:
        config = _map_config_strings(_read_config(file), change)
        _write_config(file, json.dumps(config))


def _map_config_strings(node: object, change: Callable[[str], str]) -> object:
    """Returns a copy of a config, with `change` applied to each string that may be a path."""
    if isinstance(node, str):
        return change(node)
    if isinstance(node, dict):
        return {key: _map_config_strings(child, change) for key, child in node.items()}
    if isinstance(node, list):
        if len(node) > _LONGEST_LIST_OF_PATHS and isinstance(node[0], str):
            return node
        return [_map_config_strings(child, change) for child in node]
    return node


def _read_config(file: Path) -> object:
    """Reads the model's config from a JSON file, a `.keras` archive or an `.h5` file."""
    if file.suffix == ".json":
        return json.loads(file.read_bytes())
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return json.loads(archive.read("config.json"))
    import h5py

    with h5py.File(file, "r") as h5:
        return json.loads(h5.attrs["model_config"])


def _write_config(file: Path, config: str) -> None:
    """Replaces the config that `_read_config` reads."""
    if file.suffix == ".json":
        file.write_text(config, encoding="utf-8")
    elif zipfile.is_zipfile(file):
        _write_config_into_archive(file, config)
    else:
        import h5py

        with h5py.File(file, "r+") as h5:
            h5.attrs["model_config"] = config.encode()


def _write_config_into_archive(file: Path, config: str) -> None:
    # `zipfile` cannot replace a member, so the whole archive is written again.
    old_file = file.with_suffix(".old")
    file.rename(old_file)
    with zipfile.ZipFile(old_file) as old_archive, zipfile.ZipFile(file, "w") as new_archive:
        for name in old_archive.namelist():
            content = config if name == "config.json" else old_archive.read(name)
            new_archive.writestr(name, content)


def _map_graph_strings(file_name: str, content: bytes, change: Callable[[str], str]) -> Message:
    """Parses a SavedModel or a GraphDef, and applies `change` to constants that may be paths."""
    if file_name == "saved_model.pb":
        message = saved_model_pb2.SavedModel.FromString(content)
        graph_defs = [meta_graph.graph_def for meta_graph in message.meta_graphs]
    else:
        message = tf.compat.v1.GraphDef.FromString(content)
        graph_defs = [message]

    for graph_def in graph_defs:
        for node in _all_nodes(graph_def):
            if node.op == "Const":
                _change_constant(node, change)
    return message


def _all_nodes(graph_def: tf.compat.v1.GraphDef) -> Iterator[tf.compat.v1.NodeDef]:
    """Yields the graph's own nodes, and then those of the functions in its library."""
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def _change_constant(node: tf.compat.v1.NodeDef, change: Callable[[str], str]) -> None:
    strings = node.attr["value"].tensor.string_val
    if len(strings) > _LONGEST_LIST_OF_PATHS:
        return
    for index in range(len(strings)):
        strings[index] = os.fsencode(change(os.fsdecode(strings[index])))
