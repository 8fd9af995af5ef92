"""Says in one line what is wrong with a user's file that is missing, cut short or not a model."""

from __future__ import annotations

import os
import re
import struct
import zipfile
from pathlib import Path
from typing import Iterable

#: The files of a `.keras` archive that was saved as a folder.
KERAS_CONFIG = "config.json"
KERAS_METADATA = "metadata.json"
KERAS_WEIGHTS = "model.weights.h5"

_LFS_POINTER_START = b"version https://git-lfs.github.com/spec/"
_ZIP_START = b"PK\x03\x04"
#: What a TFLite flatbuffer has in its bytes 4 to 7.
_TFLITE_IDENTIFIER = b"TFL3"
#: The numbers of two fields in the root table of a TFLite flatbuffer.
_OPERATOR_CODES_FIELD = 1
_SUBGRAPHS_FIELD = 2

#: What the readers of HDF5, protobufs, flatbuffers and checkpoints say of a file that is cut short.
_UNREADABLE = re.compile(
    r"truncated file|file signature not found|\bDecodeError|Error parsing message|INVALID_PROTOBUF"
    r"|not a valid Flatbuffer|Model provided (has model identifier|must have at least)"
    r"|Read (less|fewer) bytes than requested|DataLossError|BadZipFile|not an sstable"
    r"|accessible `.keras` zip file"
)


def visible(path: Path, companions: Iterable[str] = ()) -> str | None:
    """Describes the first damage that shows without loading the model, if there is any.

    `companions` are the relative paths of the files beside `path` that the model needs.
    """
    files = _model_files(path) + [path.parent / name for name in companions]
    for file in files:
        problem = _damage_in_file(file)
        if problem:
            return problem
    return None


def _model_files(path: Path) -> list[Path]:
    """Returns the files that make up a SavedModel, a Keras folder or a model in a single file."""
    if os.path.lexists(path / "saved_model.pb"):
        return [path / "saved_model.pb", *path.glob("variables/variables.*")]
    if path.is_dir():
        return [path / KERAS_CONFIG, path / KERAS_METADATA, path / KERAS_WEIGHTS]
    return [path]


def _damage_in_file(file: Path) -> str | None:
    if not file.exists():
        return describe_broken_link(file) if file.is_symlink() else f"{file} is missing"
    if not os.access(file, os.R_OK):
        return f"{file} cannot be read: permission denied"
    if not file.is_file():
        return None

    with file.open("rb") as stream:
        start = stream.read(len(_LFS_POINTER_START))
    if start == _LFS_POINTER_START:
        return f"{file} is a Git LFS pointer, not the model: run git lfs pull"
    # A shard of a checkpoint may be empty, since it need not hold any variable.
    if not start and ".data-" not in file.name:
        return f"{file} is empty"
    if start.startswith(_ZIP_START) and not zipfile.is_zipfile(file):
        return f"{file} is truncated: its zip archive has no end"
    if start[4:8] == _TFLITE_IDENTIFIER and not _contains_its_tables(file):
        return f"{file} is truncated: its tables lie past its end"
    return None


def _contains_its_tables(tflite_file: Path) -> bool:
    """Whether the offsets of a TFLite file's operator codes and subgraphs lead inside the file.

    The converter puts those tables at the end, so a truncated file lacks them. Older interpreters
    follow a flatbuffer's offsets unchecked, and may crash.
    """
    content = tflite_file.read_bytes()

    def read_number(position: int, layout: str = "<I") -> int:
        """Raises `struct.error` for a position past the end."""
        return int(struct.unpack_from(layout, content, position)[0])

    def follow_offset(position: int) -> int:
        return position + read_number(position)

    try:
        root_table = follow_offset(0)
        # A table starts with the distance back to its vtable. That has a header of four bytes, and
        # then two bytes for each field: its offset in the table, or zero if it is absent.
        vtable = root_table - read_number(root_table, "<i")
        for field in (_OPERATOR_CODES_FIELD, _SUBGRAPHS_FIELD):
            field_offset = read_number(vtable + 4 + 2 * field, "<H")
            if not field_offset:
                continue
            # A vector has its length, and then the offset of each table, in four bytes each.
            vector = follow_offset(root_table + field_offset)
            for index in range(read_number(vector)):
                table = follow_offset(vector + 4 + 4 * index)
                read_number(table)
    except struct.error:
        return False
    return True


def describe_broken_link(link: Path) -> str:
    return f"{link} is a link to {os.readlink(link)}, which does not exist"


def from_error(path: Path, error: str) -> str | None:
    """Describes the damage that a failed load points to, if it points to any.

    `error` is the text of what loading raised, or says how the loading process ended.
    """
    if path.suffix.lower() == ".tflite" and re.search("signal SIG(SEGV|BUS)", error):
        return f"{path} crashed the interpreter, as a truncated or damaged file does"
    if _UNREADABLE.search(error):
        return f"{path} is truncated, damaged or of another format"
    return None
