"""Warns if a large model may not fit in memory, and gives back the memory that a save took."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import re
import sys
from pathlib import Path
from typing import NamedTuple

from ..formats.base import Format
from ..report import activity
from ..subjects.base import Subject
from ..subjects.original import Original
from ..subjects.variables import size_in_bytes

#: Weights or files of more bytes than this count as large.
_LARGE_BYTES = 2**25
_MEMINFO = Path("/proc/meminfo")
_GROUPS = Path("/sys/fs/cgroup")


class _GroupFiles(NamedTuple):
    """Where one version of Linux's control groups states a container's memory."""

    #: The folder under `_GROUPS`.
    controller: str
    limit: str
    usage: str
    #: The entry of `memory.stat` for the cached files, which count as used but can be dropped.
    cache_entry: str


_GROUP_VERSIONS = [
    _GroupFiles("", "memory.max", "memory.current", "file"),
    _GroupFiles("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
]


def is_large(folder: Path) -> bool:
    """Whether the files in the folder are large, taken together."""
    sizes = [file.stat().st_size for file in folder.rglob("*") if file.is_file()]
    return sum(sizes) > _LARGE_BYTES


def release() -> None:
    """Gives unused memory back to the operating system.

    A graph is a cycle of references, and glibc keeps what is freed unless it is asked.
    """
    gc.collect()
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # Other C libraries have no such function.
            ctypes.CDLL(None).malloc_trim(0)


def warn_if_short(subject: Subject, formats: list[Format]) -> None:
    """Tells the user if a format may need more memory than is free.

    It does so at once, since a process that runs out of memory is killed before it has a report.
    """
    weight_bytes = size_in_bytes(subject.weights() or ())
    if weight_bytes <= _LARGE_BYTES or sys.platform != "linux":
        return

    uncalled = Original(subject)
    usable = []
    for format in formats:
        if not format._inapplicable(subject) and not format._too_large(uncalled):
            usable.append(format)
    free_bytes = available()
    too_costly = [format for format in usable if format.facts.copies * weight_bytes > free_bytes]
    if not too_costly:
        return

    needed_bytes = max(format.facts.copies for format in too_costly) * weight_bytes
    names = ", ".join(format.name for format in too_costly)
    warning = (
        f"this check may run out of memory: {weight_bytes / 1e9:.2f} GB of weights take about"
        f" {needed_bytes / 1e9:.1f} GB more as {names}, and {free_bytes / 1e9:.1f} GB is free"
    )
    if len(too_costly) < len(usable):
        warning += "; formats= can leave that out"
    activity.tell(warning)


def available() -> float:
    """Returns the bytes that a Linux machine has left, or fewer if a container sets a limit."""
    free_bytes = []
    with contextlib.suppress(OSError, IndexError):
        free_bytes.append(_read_entry(_MEMINFO, "MemAvailable:") * 1024)
    for files in _GROUP_VERSIONS:
        # A group without a limit has "max" in that file, which raises the ValueError.
        with contextlib.suppress(OSError, IndexError, ValueError):
            free_bytes.append(_free_in_group(files))
    return min(free_bytes, default=float("inf"))


def _free_in_group(files: _GroupFiles) -> int:
    group = _GROUPS / files.controller
    usage = int((group / files.usage).read_text())
    cache = _read_entry(group / "memory.stat", files.cache_entry)
    limit = int((group / files.limit).read_text())
    return limit - (usage - cache)


def _read_entry(file: Path, name: str) -> int:
    """Returns the number on the line that starts with `name`, or raises IndexError."""
    numbers = re.findall(rf"(?m)^{name} +(\d+)", file.read_text())
    return int(numbers[0])
