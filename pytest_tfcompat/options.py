"""Checks the values that people type in arguments, markers, flags and ini files.

Each function returns its value in one canonical form, or raises a UsageError. Its `origin` is the
name of the argument or flag that the value came from, with which that error starts.
"""

from __future__ import annotations

import math
import os
import re
from typing import Any, Iterable, Mapping, Union

from . import spelling
from .results import UsageError

# The types of the arguments of the public functions.
Tolerance = Union[float, Mapping[Any, float], None]
Names = Union[str, int, Iterable[Union[str, int]], None]
Places = Union[str, "os.PathLike[str]", Iterable[Union[str, "os.PathLike[str]"]], None]

_DEVICE = re.compile(r"(?:/job:\w+)?(?:/replica:0)?(?:/task:0)?/?(?:device:)?(cpu|gpu)(?::(\d+))?")


def device(value: object, origin: str = "device") -> str:
    """Takes the name of a device, or an object with such a `name`.

    Returns `cpu` or `gpu` for the first device of its kind, and a name like `cpu:1` for any other.
    """
    name = getattr(value, "name", value)
    match = None
    if isinstance(name, str):
        match = _DEVICE.fullmatch(name.strip().lower())
    if not match:
        choices = "cpu, gpu, or a name such as /GPU:1"
        raise UsageError(f"{origin}: unknown device {value!r}; choose from {choices}")
    kind, number = match[1], int(match[2] or 0)
    if number == 0:
        return kind
    return f"{kind}:{number}"


def is_gpu(device: str) -> bool:
    return device.startswith("gpu")


def cpus_needed(device: str) -> int:
    """How many logical CPUs a process must have for the device to exist."""
    if is_gpu(device):
        return 1
    _, _, number = device.partition(":")
    return int(number or 0) + 1


def devices(value: object, origin: str) -> list[str]:
    """One device or more, without repeats."""
    chosen = list(dict.fromkeys(device(word, origin) for word in words(value)))
    if not chosen:
        raise UsageError(f"{origin} names no device; choose from cpu, gpu")
    return chosen


def isolation(value: object, origin: str = "isolation") -> str:
    chosen = str(value).strip().lower()
    if chosen not in ("process", "none"):
        raise UsageError(f"{origin}: unknown isolation {value!r}; choose from process, none")
    return chosen


def seconds(value: Any, origin: str = "timeout") -> float:
    """A positive, finite number of seconds, from anything that `float()` takes."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if isinstance(value, bool) or not 0 < number < math.inf:
        raise UsageError(f"{origin}: expected a positive number of seconds, got {value!r}")
    return number


def budget(value: object, origin: str) -> float:
    """Like `seconds`, but also takes 0, which means no time at all."""
    if re.fullmatch(r"\s*0+\.?0*\s*", str(value)):
        return 0.0
    return seconds(value, origin)


def share(value: Any, origin: str) -> float:
    """A number from 0 to 1."""
    if not (_is_tolerance(value) and value <= 1):
        raise UsageError(f"{origin}: expected a share of the rows, from 0 to 1; got {value!r}")
    return float(value)


def tolerance(value: object, origin: str) -> dict[str, float]:
    """Returns tolerances by output name. The empty name stands for every output."""
    if value is None:
        return {}
    by_name: dict[object, Any] = value if isinstance(value, dict) else {"": value}
    for number in by_name.values():
        if not _is_tolerance(number):
            expected = "a number from 0 up, or a dict of them by output name"
            raise UsageError(f"{origin}: expected {expected}; got {value!r}")
    return {str(name): float(number) for name, number in by_name.items()}


def _is_tolerance(number: Any) -> bool:
    if not hasattr(number, "__float__") or isinstance(number, bool):
        return False
    if getattr(number, "shape", None):  # An array has `__float__` too, but must be a scalar.
        return False
    return bool(0 <= number < math.inf)


def as_id(word: object) -> str:
    """Spells a word as ids are spelt: in lower case, with hyphens."""
    return str(word).strip().lower().replace("_", "-")


def finding_ids(value: object, known: Iterable[str]) -> list[str]:
    """The ids in an `allow=` argument. Each must be one of `known`."""
    chosen = [as_id(word) for word in words(value)]
    for word in chosen:
        if word not in known:
            choices = ", ".join(sorted(known))
            raise UsageError(
                f"{spelling.name('allow')}: unknown id {word!r}; choose from {choices}"
            )
    return chosen


def words(value: object) -> list[Any]:
    """Like `items`, but also splits each string at commas, semicolons and spaces."""
    pieces = []
    for member in items(value):
        if isinstance(member, str):
            pieces.extend(re.split(r"[\s,;]+", member))
        else:
            pieces.append(member)
    return [piece for piece in pieces if piece != ""]


def items(value: object) -> list[Any]:
    """Flattens any nesting of lists, tuples and sets into one list, and leaves out None.

    Any other value, and a named tuple too, counts as one item.
    """
    if value is None:
        return []
    if isinstance(value, (set, frozenset)):
        return items(sorted(value, key=str))
    if not isinstance(value, (list, tuple)) or hasattr(value, "_fields"):
        return [value]
    flat = []
    for member in value:
        flat.extend(items(member))
    return flat
