"""Which constructor arguments are off their defaults. Only those can show that one is lost.

A bool, None or a one-word string tends to choose a branch of the code, which a number or a tensor
seldom does. So each argument has a *mode*: the `repr` of such a value, the class of a project's
object that holds settings, and `_` for any other value.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from typing import Mapping

from .. import internals
from .kinds import LIBRARIES

#: The defaults of the arguments that Keras's base classes take. `name` is left out throughout this
#: module, since any name is as good as another.
_INHERITED_DEFAULTS = {"trainable": True, "dtype": None}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_PLAIN_TYPES = {bool, int, float, str}


def optional_arguments(cls: type) -> list[str]:
    """Return the arguments that have a default, unless the constructor is a library's."""
    if _has_library_constructor(cls):
        return []
    names = []
    for name, default in _defaults(cls).items():
        if default is not inspect.Parameter.empty and name != "name":
            names.append(name)
    return names


def named_arguments(cls: type) -> list[str]:
    return list(_defaults(cls))


def holds_settings(cls: type) -> bool:
    """Whether it is a dataclass or has a config, and is not one of the libraries' classes."""
    has_settings = dataclasses.is_dataclass(cls) or hasattr(cls, "get_config")
    return has_settings and not str(cls.__module__).startswith(LIBRARIES)


def off_default(
    cls: type, args: tuple[object, ...], kwargs: Mapping[str, object]
) -> dict[str, str]:
    """Return the mode of each argument of this constructor call that is off its default."""
    defaults = _defaults(cls)
    given = dict(zip(defaults, args))
    given.update(kwargs)
    # A config spells the default dtype out, so `from_config` passes it.
    if _is_default(given.get("dtype"), "float32") and defaults.get("dtype") is None:
        del given["dtype"]

    modes = {}
    for name, value in given.items():
        default = defaults.get(name, _INHERITED_DEFAULTS.get(name))
        if name != "name" and not _is_default(value, default):
            modes[name] = _mode(value)
    return modes


def needed_by_name(
    cls: type, args: tuple[object, ...], kwargs: Mapping[str, object]
) -> dict[str, object] | None:
    """Return the call as keywords, without those at their default. None if it needs `*args`."""
    defaults = _defaults(cls)
    if len(args) > len(defaults):
        return None
    given = {**dict(zip(defaults, args)), **kwargs}
    needed = {"name", *off_default(cls, args, kwargs)}
    return {name: value for name, value in given.items() if name in needed}


def defaults_of(cls: type) -> dict[str, object]:
    """Return the arguments that may be left out, with those that `**kwargs` hands to a base."""
    defaults: dict[str, object] = {}
    for base in cls.__mro__:
        if "__init__" not in vars(base):
            continue
        if _has_library_constructor(base):
            return {**_INHERITED_DEFAULTS, **defaults}
        defaults = {
            **{name: _defaults(base)[name] for name in optional_arguments(base)},
            **defaults,
        }
        parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return defaults


def library_base_that_takes(cls: type, name: str) -> type | None:
    """Return the nearest of the libraries' base classes whose constructor names the argument."""
    for base in cls.__mro__:
        if base.__module__.startswith(LIBRARIES) and name in _defaults(base):
            return base
    return None


def call_pattern(args: tuple[object, ...], kwargs: Mapping[str, object]) -> str:
    """Return the modes of a call's arguments, which are equal if calls differ only in numbers."""
    positional = [_mode(value) for value in args]
    keywords = []
    for name, value in kwargs.items():
        # A check sets `training` itself.
        if value is not None and name != "training":
            keywords.append(f"{name}={_mode(value)}")
    if args and internals.MASK.get(args[0]) is not None:
        keywords.append("masked")
    return ", ".join(positional + sorted(keywords))


def _has_library_constructor(cls: type[object]) -> bool:
    return str(getattr(cls.__init__, "__module__", "")).startswith(LIBRARIES)


def _mode(value: object) -> str:
    if value is None or type(value) is bool:
        return repr(value)
    if type(value) is str and value.isidentifier():
        return repr(value)
    if holds_settings(type(value)):
        return type(value).__qualname__
    return "_"


@functools.lru_cache(maxsize=None)
def _defaults(cls: type[object]) -> dict[str, object]:
    """Return the default of each named constructor argument, or `Parameter.empty`, in order."""
    parameters = list(inspect.signature(cls.__init__).parameters.values())
    defaults = {}
    for parameter in parameters[1:]:  # The first is `self`.
        if parameter.kind not in _VARIADIC:
            defaults[parameter.name] = parameter.default
    return defaults


def _is_default(value: object, default: object) -> bool:
    """Compare plain values by `==` and all others by identity: `==` on a tensor would run an op."""
    if isinstance(value, (list, tuple)) and isinstance(default, (list, tuple)):
        return len(value) == len(default) and all(map(_is_default, value, default))
    if type(value) in _PLAIN_TYPES and type(default) in _PLAIN_TYPES:
        return value == default
    return value is default
