"""A user's file that is no model at all, told in one line."""

from __future__ import annotations

import os
import re
import struct
import zipfile
from pathlib import Path
from typing import Iterable

KERAS_FOLDER = "config.json", "metadata.json", "model.weights.h5"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
#: What the readers of HDF5, protobufs, flatbuffers and checkpoints say of a file that is cut short.
_UNREADABLE = re.compile(
    r"truncated file|file signature not found|\bDecodeError|Error parsing message|INVALID_PROTOBUF"
    r"|not a valid Flatbuffer|Model provided (has model identifier|must have at least)"
    r"|Read (less|fewer) bytes than requested|DataLossError|BadZipFile|not an sstable"
    r"|accessible `.keras` zip file"
)


def visible(path: Path, companions: Iterable[str] = ()) -> str | None:
    """What shows without loading the model. `companions` are files beside it that it needs."""
    for file in [*_files_of(path), *(path.parent / name for name in companions)]:
        if not file.exists():
            return dangling(file) if file.is_symlink() else f"{file} is missing"
        if not os.access(file, os.R_OK):
            return f"{file} cannot be read: permission denied"
        if not file.is_file():
            continue
        with file.open("rb") as stream:
            start = stream.read(len(_LFS_POINTER))
        if start == _LFS_POINTER:
            return f"{file} is a Git LFS pointer, not the model: run git lfs pull"
        if not start and ".data-" not in file.name:  # A shard may hold no variable.
            return f"{file} is empty"
        if start.startswith(b"PK\x03\x04") and not zipfile.is_zipfile(file):
            return f"{file} is truncated: its zip archive has no end"
        if start[4:8] == b"TFL3" and not _holds_its_tables(file):
            return f"{file} is truncated: its tables lie past its end"
    return None


def _files_of(path: Path) -> list[Path]:
    if os.path.lexists(path / "saved_model.pb"):
        return [path / "saved_model.pb", *path.glob("variables/variables.*")]
    return [path / name for name in KERAS_FOLDER] if path.is_dir() else [path]


def _holds_its_tables(file: Path) -> bool:
    """Older TFLite interpreters follow a flatbuffer's offsets unchecked, and may crash."""
    content = file.read_bytes()

    def number(at: int, layout: str = "<I") -> int:
        return int(struct.unpack_from(layout, content, at)[0])

    try:
        root = number(0)
        fields = root - number(root, "<i") + 4
        # The model's operator codes and subgraphs. The converter puts them at the file's end.
        for offset in filter(None, (number(fields + 2 * field, "<H") for field in (1, 2))):
            vector = root + offset + number(root + offset)
            for entry in range(vector + 4, vector + 4 + 4 * number(vector), 4):
                number(entry + number(entry))
    except struct.error:
        return False
    return True


def dangling(link: Path) -> str:
    return f"{link} is a link to {os.readlink(link)}, which does not exist"


def from_error(path: Path, error: str) -> str | None:
    """`error` is what loading raised, or how its process ended."""
    if path.suffix.lower() == ".tflite" and re.search("signal SIG(SEGV|BUS)", error):
        return f"{path} crashed the interpreter, as a truncated or damaged file does"
    if _UNREADABLE.search(error):
        return f"{path} is truncated, damaged or of another format"
    return None
