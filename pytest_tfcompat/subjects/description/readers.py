"""Which attributes an object's code still reads once the object has been made and built.

It goes by bytecode, and errs towards "read": a lost argument that is read fails a check.
"""

from __future__ import annotations

import dis
import functools
import inspect
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Iterable, Iterator

from ...errors.blame import is_project_code

#: The methods that only make, build or describe an object.
_SET_UP = {
    *("__new__", "__init__", "build", "build_from_config", "get_build_config"),
    *("get_config", "from_config", "__repr__", "__str__"),
}
#: Code that uses one of these names can read any attribute without naming it.
_READS_ALL = {"vars", "__dict__", "get_config"}
_FILLING_METHODS = {"append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}
_COMPREHENSIONS = {"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"}
#: Instructions, as Python's versions spell them, that leave the same object on top of the stack.
_KEEP_THE_OWNER = {"COPY", "DUP_TOP", "EXTENDED_ARG"}
_SWAPS = {"SWAP", "ROT_TWO"}


@dataclass
class Uses:
    """What some code does with attributes, by their names."""

    #: Those that it reads of `self`; and of other objects, for the project's code only.
    own: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    #: Those of `self` that are read by code which stores items, and so may be filled by it.
    filled: set[str] = field(default_factory=set)
    reads_all: bool = False

    def add(self, other: Uses) -> None:
        self.own |= other.own
        self.others |= other.others
        self.assigned |= other.assigned
        self.filled |= other.filled
        self.reads_all |= other.reads_all


def is_read_later(name: str, source: Any, holders: Iterable[Any]) -> bool:
    """Whether the code of `source`, or of the layers that hold it, reads `name` or `_name`."""
    uses = after_building(source)
    read = uses.own | uses.others
    for holder in holders:
        read |= after_building(holder).others
    return uses.reads_all or name in read or f"_{name}" in read


def after_building(source: Any) -> Uses:
    """The uses of every method, but for those that set the object up and their own helpers."""
    kind: type = type(source)
    return _after_building(kind)


@functools.lru_cache(maxsize=1024)
def _after_building(kind: type) -> Uses:
    methods: dict[str, Uses] = {}
    properties, hooks, later = set(), set(), Uses()
    for base in kind.__mro__:
        for name, member in vars(base).items():
            for function in _functions_of(member):
                methods.setdefault(name, Uses()).add(_of_function(function, set()))
                if name in _SET_UP and is_project_code(function):
                    later.add(_of_closures(function))
            if isinstance(member, property):
                properties.add(name)
            elif name.endswith("__") or not (is_project_code(base) or name.startswith("_")):
                hooks.add(name)  # Python or Keras calls it, whoever else does.
    helpers = _reached(_SET_UP, methods, never=set()) - hooks
    starts = (methods.keys() - helpers - properties) | later.own
    for name in _reached(starts, methods, never=_SET_UP):
        later.add(methods[name])
    return later


def _reached(starts: set[str], methods: dict[str, Uses], never: set[str]) -> set[str]:
    """Those methods, and all that they call on `self`."""
    found: set[str] = set()
    pending = list(starts)
    while pending:
        name = pending.pop()
        if name in methods and name not in found and name not in never:
            found.add(name)
            pending += methods[name].own
    return found


def _functions_of(member: Any) -> Iterator[Any]:
    """A method's function; with a decorator, such as `tf.function`, also the one inside."""
    member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    if callable(member):
        yield from filter(inspect.isfunction, dict.fromkeys([member, inspect.unwrap(member)]))


def _of_closures(function: Any) -> Uses:
    """A function that a constructor defines can be kept, and run in every call."""
    uses = Uses()
    for code in _nested(function.__code__):
        if code.co_name not in _COMPREHENSIONS:
            uses.add(_of_code(code, function, set()))
            uses.own.update(code.co_freevars)
    return uses


def _of_function(function: Any, followed: set[Any]) -> Uses:
    followed.add(function)
    uses = Uses()
    for code in [function.__code__, *_nested(function.__code__)]:
        uses.add(_of_code(code, function, followed))
    return uses


def _nested(code: CodeType) -> Iterator[CodeType]:
    for inner in filter(inspect.iscode, code.co_consts):
        yield inner
        yield from _nested(inner)


def _of_code(code: CodeType, function: Any, followed: set[Any]) -> Uses:
    """For the project's code, also the uses of the module-level functions that it names."""
    uses, is_ours = Uses(), is_project_code(function)
    # What the last instructions loaded: `self`, or a global such as `tf.math` with its value.
    is_self, is_global, value = False, False, None
    operation, stores_items = "", not _FILLING_METHODS.isdisjoint(code.co_names)
    for instruction in dis.get_instructions(code):
        previous, operation, name = operation, instruction.opname, instruction.argval
        stores_items |= operation == "STORE_SUBSCR"
        if operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            if is_self:
                uses.own.add(name)
            elif is_ours and not is_global:
                uses.others.add(name)
            is_self, value = False, vars(value).get(name) if inspect.ismodule(value) else None
        elif operation == "STORE_ATTR":
            # `self.count += 1` stores to the copy of `self` that it has read from.
            if is_self or (previous in _SWAPS and name in uses.own):
                uses.assigned.add(name)
            is_self = is_global = False
        elif operation not in _KEEP_THE_OWNER:
            # From Python 3.13, one instruction can load two variables.
            last = name[-1] if "LOAD_FAST" in operation and isinstance(name, tuple) else name
            is_self = ("LOAD_FAST" in operation or operation == "LOAD_DEREF") and last == "self"
            is_global = operation == "LOAD_GLOBAL"
            value = function.__globals__.get(name) if is_global else None
        for helper in _functions_of(value) if is_ours and not inspect.isclass(value) else ():
            if is_project_code(helper) and helper not in followed:
                uses.add(_of_function(helper, followed))
    if stores_items:
        uses.filled |= uses.own
    if is_ours:
        uses.reads_all |= not _READS_ALL.isdisjoint(code.co_names)
        if "getattr" in code.co_names:
            uses.others.update(text for text in code.co_consts if isinstance(text, str))
    return uses
