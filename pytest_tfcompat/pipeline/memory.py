"""What a large model costs in memory: says so beforehand, and gives back what a save took."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import re
import sys
from pathlib import Path
from typing import Iterator

from ..formats.base import Format
from ..report import activity
from ..subjects.base import Subject
from ..subjects.original import Original
from ..subjects.variables import size_in_bytes

_LARGE_BYTES = 2**25
_MEMINFO, _GROUPS = Path("/proc/meminfo"), Path("/sys/fs/cgroup")
#: For each version of Linux's control groups: the files with the limit and the usage, and the
#: entry of `memory.stat` for the cached files that count as used but can be dropped.
_GROUP_FILES = [
    ("", "memory.max", "memory.current", "file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
]


def is_large(folder: Path) -> bool:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) > _LARGE_BYTES


def release() -> None:
    """A graph is a cycle of references, and glibc keeps what is freed unless it is asked."""
    gc.collect()
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # Other C libraries have no such function.
            ctypes.CDLL(None).malloc_trim(0)


def warn_if_short(subject: Subject, formats: list[Format]) -> None:
    """At once, and not in the report: a process that runs out of memory is killed without one."""
    weights = size_in_bytes(subject.weights() or ())
    if weights <= _LARGE_BYTES or sys.platform != "linux":
        return
    uncalled = Original(subject)
    usable = [
        one for one in formats if not (one._inapplicable(subject) or one._too_large(uncalled))
    ]
    free = available()
    too_large = [one for one in usable if one.facts.copies * weights > free]
    if too_large:
        needed = max(one.facts.copies for one in too_large) * weights
        names = ", ".join(one.name for one in too_large)
        remedy = "; formats= can leave that out" * (len(too_large) < len(usable))
        activity.tell(
            f"this check may run out of memory: {weights / 1e9:.2f} GB of weights take about"
            f" {needed / 1e9:.1f} GB more as {names}, and {free / 1e9:.1f} GB is free{remedy}"
        )


def available() -> float:
    """In bytes, on Linux: what the machine has left, or less if a container sets a limit."""
    return min(_limits(), default=float("inf"))


def _limits() -> Iterator[int]:
    with contextlib.suppress(OSError, IndexError):
        yield _entry(_MEMINFO, "MemAvailable:") * 1024
    for controller, limit, usage, cache in _GROUP_FILES:
        group = _GROUPS / controller
        with contextlib.suppress(OSError, IndexError, ValueError):  # No limit is written "max".
            used = int((group / usage).read_text()) - _entry(group / "memory.stat", cache)
            yield int((group / limit).read_text()) - used


def _entry(file: Path, name: str) -> int:
    return int(re.findall(rf"(?m)^{name} +(\d+)", file.read_text())[0])
