"""Which constructor arguments are off their defaults. Only those can show that one is lost."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Mapping

from .kinds import LIBRARIES

_EMPTY = inspect.Parameter.empty
#: What Keras's base classes take. Any name is as good as another.
_INHERITED = {"trainable": True, "dtype": None}


def optional(kind: Any) -> list[str]:
    """Those that the class's own constructor has a default for."""
    if str(getattr(kind.__init__, "__module__", "")).startswith(LIBRARIES):
        return []
    return [name for name, one in _defaults(kind).items() if one is not _EMPTY and name != "name"]


def off_default(kind: type, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, str]:
    """The mode of each."""
    defaults = _defaults(kind)
    given = {**dict(zip(defaults, args)), **kwargs}
    if _same(given.get("dtype"), "float32") and defaults.get("dtype") is None:
        del given["dtype"]  # A config spells the default out.
    return {
        name: _mode(value)
        for name, value in given.items()
        if name != "name" and not _same(value, defaults.get(name, _INHERITED.get(name)))
    }


def kind_of_call(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
    """Equal for calls that differ only in their numbers. A check sets `training` itself."""
    named = (
        f"{key}={_mode(one)}"
        for key, one in kwargs.items()
        if one is not None and key != "training"
    )
    return ", ".join([*map(_mode, args), *sorted(named)])


def _mode(value: Any) -> str:
    """A word or a switch chooses a branch of the code, where a number or a tensor seldom does."""
    is_mode = value is None or type(value) is bool or (type(value) is str and value.isidentifier())
    return repr(value) if is_mode else "_"


@functools.lru_cache(maxsize=None)
def _defaults(kind: Any) -> dict[str, Any]:
    parameters = list(inspect.signature(kind.__init__).parameters.values())[1:]
    return {one.name: one.default for one in parameters if not one.kind.name.startswith("VAR_")}


def _same(value: Any, default: Any) -> bool:
    """Compares plain values only: `==` on a tensor would run an op."""
    if isinstance(value, (list, tuple)) and isinstance(default, (list, tuple)):
        return len(value) == len(default) and all(map(_same, value, default))
    are_plain = {type(value), type(default)} <= {bool, int, float, str}
    return value == default if are_plain else value is default
