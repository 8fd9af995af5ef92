"""The other words that a string argument takes, such as "sum" for `mode="mean"`.

No signature lists them, so they are read from the code of the class.
"""

from __future__ import annotations

import dis
import inspect
from types import FunctionType
from typing import Iterator

from ..errors.blame import is_project_code

_COLLECTIONS = (tuple, list, set, frozenset, dict)
_COMPARISONS = ("COMPARE_OP", "CONTAINS_OP")


def other_than(default: str, name: str, cls: type) -> list[str]:
    """Those that the code compares the argument with, or lists beside the default."""
    words: list[str] = []
    for owner in filter(is_project_code, cls.__mro__):
        named_values = list(vars(owner).values())
        for method in _methods(owner):
            words += _compared_with(name, method)
            named_values += method.__code__.co_consts
            named_values += map(method.__globals__.get, method.__code__.co_names)
        for collection in map(_words_in, named_values):
            if default in collection:
                words += collection
    return [word for word in dict.fromkeys(words) if word != default]


def _methods(owner: type) -> list[FunctionType]:
    functions = map(inspect.unwrap, filter(inspect.isfunction, vars(owner).values()))
    return list(filter(inspect.isfunction, functions))


def _compared_with(name: str, method: FunctionType) -> Iterator[str]:
    """Finds `name == "word"` and `name in ("word", ...)`, also for an attribute of that name."""
    steps = list(dis.get_instructions(method))
    for variable, constant, operation in zip(steps, steps[1:], steps[2:]):
        is_the_argument = variable.argval in (name, f"_{name}")
        if is_the_argument and constant.opname == "LOAD_CONST" and operation.opname in _COMPARISONS:
            yield from _words_in(constant.argval) or _words_in([constant.argval])


def _words_in(value: object) -> list[str]:
    if not isinstance(value, _COLLECTIONS):
        return []
    return sorted(item for item in value if isinstance(item, str))
