"""Finds the attributes that an object's code still reads after it has been constructed and built.

A constructor argument that loading loses fails a check only if something reads it later. This
module decides that from bytecode, and when in doubt it answers that the attribute is read.
"""

from __future__ import annotations

import dis
import functools
import inspect
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Iterable, Iterator

from ...errors.blame import is_project_code

_DESCRIBING_METHODS = {"get_config", "__repr__", "__str__"}
#: The methods that only construct, build or describe an object.
_SET_UP_METHODS = {
    "__new__",
    "__init__",
    "build",
    "build_from_config",
    "get_build_config",
    "from_config",
    *_DESCRIBING_METHODS,
}
#: Code that uses one of these names can read any attribute without naming it.
_NAMES_THAT_READ_ALL = {"vars", "__dict__", "get_config"}
#: The methods that change the contents of a list, dict or set.
_FILLING_METHODS = {"append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}
#: The names of the code objects that Python makes for comprehensions.
_COMPREHENSIONS = {"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"}

# Bytecode instructions, under the names that the versions of Python have for them.
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}
#: These instructions leave the same object on top of the stack.
_KEEP_TOP_OF_STACK = {"COPY", "DUP_TOP", "EXTENDED_ARG"}
_SWAPS = {"SWAP", "ROT_TWO"}


@dataclass
class Uses:
    """The names of the attributes that some code reads or changes."""

    #: The attributes of `self` that it reads, which include the methods that it calls.
    read_on_self: set[str] = field(default_factory=set)
    #: The attributes of other objects that it reads. Only the project's code adds to these.
    read_on_others: set[str] = field(default_factory=set)
    #: The attributes of `self` that it assigns to.
    assigned: set[str] = field(default_factory=set)
    #: The attributes of `self` that may be containers which it fills, because the code that reads
    #: them also stores items.
    filled: set[str] = field(default_factory=set)
    #: Whether it may read any attribute, as through `vars(self)`.
    reads_all: bool = False
    #: Whether the project's code passes `self` to other code, which is not scanned.
    hands_on_self: bool = False

    def add(self, other: Uses) -> None:
        self.read_on_self |= other.read_on_self
        self.read_on_others |= other.read_on_others
        self.assigned |= other.assigned
        self.filled |= other.filled
        self.reads_all |= other.reads_all
        self.hands_on_self |= other.hands_on_self


def is_read_later(name: str, source: object, holders: Iterable[object]) -> bool:
    """Whether the code of `source`, or of the layers that hold it, reads `name` or `_name`."""
    uses = after_building(source)
    read_names = uses.read_on_self | uses.read_on_others
    for holder in holders:
        read_names |= after_building(holder).read_on_others
    return uses.reads_all or name in read_names or f"_{name}" in read_names


@functools.lru_cache(maxsize=1024)
def beyond_describing(source_class: type) -> Uses:
    """Returns the uses of all the methods but `get_config` and the like. Do not change them."""
    methods = _scan_class(source_class)
    uses = Uses()
    uses.add(methods.closure_uses)
    for name in methods.uses.keys() - _DESCRIBING_METHODS:
        uses.add(methods.uses[name])
    return uses


def after_building(source: object) -> Uses:
    """Returns the uses of all the object's methods, except set-up methods and their helpers.

    The result is cached for each class, so it must not be changed.
    """
    source_class: type = type(source)
    return _uses_after_building(source_class)


@dataclass
class _Methods:
    """The methods of a class and of all its bases."""

    #: For each name, the uses of all the methods that have it.
    uses: dict[str, Uses] = field(default_factory=dict)
    #: The names of the properties. One runs only if some code reads it.
    properties: set[str] = field(default_factory=set)
    #: The names that Python or Keras may call at any time, whether or not the class does.
    hooks: set[str] = field(default_factory=set)
    #: The uses of the functions that the project's set-up methods define inside themselves.
    closure_uses: Uses = field(default_factory=Uses)

    def reachable_from(self, starts: set[str], skipping: set[str]) -> set[str]:
        """Returns these methods and all that they call on `self`, without entering `skipping`."""
        reached: set[str] = set()
        pending = list(starts)
        while pending:
            name = pending.pop()
            if name in self.uses and name not in reached and name not in skipping:
                reached.add(name)
                pending += self.uses[name].read_on_self
        return reached


@functools.lru_cache(maxsize=1024)
def _uses_after_building(source_class: type) -> Uses:
    methods = _scan_class(source_class)
    # A method that set-up calls is taken for a helper of it, unless later code calls it too.
    set_up_and_helpers = methods.reachable_from(_SET_UP_METHODS, skipping=set()) - methods.hooks
    entry_points = methods.uses.keys() - set_up_and_helpers - methods.properties
    entry_points |= methods.closure_uses.read_on_self

    uses = Uses()
    uses.add(methods.closure_uses)
    for name in methods.reachable_from(entry_points, skipping=_SET_UP_METHODS):
        uses.add(methods.uses[name])
    return uses


def _scan_class(source_class: type) -> _Methods:
    methods = _Methods()
    for base in source_class.__mro__:
        for name, member in vars(base).items():
            for function in _functions_behind(member):
                methods.uses.setdefault(name, Uses()).add(_scan_function(function, set()))
                if name in _SET_UP_METHODS and is_project_code(function):
                    methods.closure_uses.add(_scan_closures(function))
            if isinstance(member, property):
                methods.properties.add(name)
            elif _is_hook(name, base):
                methods.hooks.add(name)
    return methods


def _is_hook(name: str, defining_class: type) -> bool:
    """Whether a member is one of Python's special methods, or a public one of a library's class."""
    if name.endswith("__"):
        return True
    return not is_project_code(defining_class) and not name.startswith("_")


def _functions_behind(member: object) -> list[FunctionType]:
    """Returns the Python function of a method or property, if it has one.

    Under a decorator, such as `tf.function`, the function inside is returned too.
    """
    if type(member).__name__ == "cached_property":
        member = getattr(member, "func", member)
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    if not callable(function):
        return []
    # Only the functions are hashed, since another callable need not allow that.
    return list(dict.fromkeys(filter(inspect.isfunction, [function, inspect.unwrap(function)])))


def _scan_closures(function: FunctionType) -> Uses:
    """Returns the uses of the functions that a set-up method defines inside itself.

    The object can keep such a function, and run it in every call. So a variable that it captures,
    such as an argument of the constructor, counts as an attribute that is read.
    """
    uses = Uses()
    for code in _nested_code(function.__code__):
        if code.co_name not in _COMPREHENSIONS:
            uses.add(_scan_code(code, function, set()))
            uses.read_on_self.update(code.co_freevars)
    return uses


def _scan_function(function: FunctionType, visited: set[FunctionType]) -> Uses:
    """Returns the uses of a function and of the code nested in it, and adds it to `visited`."""
    visited.add(function)
    uses = Uses()
    for code in [function.__code__, *_nested_code(function.__code__)]:
        uses.add(_scan_code(code, function, visited))
    return uses


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yields the code of the functions and comprehensions inside `code`, at any depth."""
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield constant
            yield from _nested_code(constant)


@dataclass
class _TopOfStack:
    """What is known about the object that the latest instructions have loaded."""

    is_self: bool = False
    #: Whether it is a global, or an attribute of one, such as `tf.math`.
    is_global: bool = False
    #: The object itself, if it is a global or was reached from one through modules.
    value: object = None

    def advance(self, instruction: dis.Instruction, function: FunctionType) -> None:
        """Updates what is known, for the moment after this instruction of `function` has run."""
        operation, argument = instruction.opname, instruction.argval
        if operation in _ATTRIBUTE_LOADS:
            self.is_self = False
            self.value = vars(self.value).get(argument) if inspect.ismodule(self.value) else None
        elif operation == "STORE_ATTR":
            self.is_self = False
            self.is_global = False
        elif operation not in _KEEP_TOP_OF_STACK:
            self.is_self = _loads_self(instruction)
            self.is_global = operation == "LOAD_GLOBAL"
            self.value = function.__globals__.get(argument) if self.is_global else None


def _loads_self(instruction: dis.Instruction) -> bool:
    """Whether the instruction leaves the variable `self` on top of the stack."""
    variable = instruction.argval
    if "LOAD_FAST" in instruction.opname:
        # From Python 3.13, one instruction can load two variables.
        if isinstance(variable, tuple):
            variable = variable[-1]
        return variable == "self"
    return instruction.opname == "LOAD_DEREF" and variable == "self"


def _scan_code(code: CodeType, function: FunctionType, visited: set[FunctionType]) -> Uses:
    """Returns the uses of one code object, which is that of `function` or is nested in it.

    In the project's code, they include the uses of the module-level functions that it names.
    """
    uses = Uses()
    in_project = is_project_code(function)
    stores_items = not _FILLING_METHODS.isdisjoint(code.co_names)
    top = _TopOfStack()
    previous_operation = ""
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation in _ATTRIBUTE_LOADS:
            if top.is_self:
                uses.read_on_self.add(name)
            elif in_project and not top.is_global:
                uses.read_on_others.add(name)
        elif operation == "STORE_ATTR":
            # `self.count += 1` reads from a copy of `self`, and swaps that back up to store to it.
            is_augmented = previous_operation in _SWAPS and name in uses.read_on_self
            if top.is_self or is_augmented:
                uses.assigned.add(name)
        elif operation == "STORE_SUBSCR":
            stores_items = True
        elif in_project and top.is_self and operation not in _KEEP_TOP_OF_STACK:
            uses.hands_on_self = True

        top.advance(instruction, function)
        previous_operation = operation
        if in_project:
            _add_uses_of_helper(uses, top.value, visited)

    if stores_items:
        uses.filled |= uses.read_on_self
    if in_project:
        _add_indirect_reads(uses, code)
    return uses


def _add_uses_of_helper(uses: Uses, value: object, visited: set[FunctionType]) -> None:
    """Adds the uses of `value`, if it is a function of the project's that has not been visited."""
    if inspect.isclass(value):
        return
    for helper in _functions_behind(value):
        if is_project_code(helper) and helper not in visited:
            uses.add(_scan_function(helper, visited))


def _add_indirect_reads(uses: Uses, code: CodeType) -> None:
    """Adds the attributes that the code may read through `getattr`, `vars` and the like."""
    if not _NAMES_THAT_READ_ALL.isdisjoint(code.co_names):
        uses.reads_all = True
    if "getattr" in code.co_names:
        strings = [constant for constant in code.co_consts if isinstance(constant, str)]
        uses.read_on_others.update(strings)
