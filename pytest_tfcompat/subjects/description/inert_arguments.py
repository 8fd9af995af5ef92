"""Finds the constructor arguments that play no part in what an object does.

Such an argument is only stored, in an attribute that nothing reads. It is never a failure's cause.
When in doubt, this module takes an argument to play a part.
"""

from __future__ import annotations

import dis
import inspect
from typing import Any, Iterable

from ...errors.blame import is_project_code
from . import constructors, readers


def by_class(parts: Iterable[object]) -> dict[type, list[str]]:
    """For the project's classes among a model's parts. One part may read another's attribute."""
    classes = set(filter(is_project_code, map(type, parts)))
    uses = {part_class: readers.beyond_describing(part_class) for part_class in classes}
    read_from_outside = {name for use in uses.values() for name in use.read_on_others}
    inert = {}
    for part_class, use in uses.items():
        read = use.read_on_self | read_from_outside
        stored = {} if use.reads_all or use.hands_on_self else _only_stored(part_class)
        inert[part_class] = [name for name in stored if stored[name].isdisjoint(read)]
    return inert


def _only_stored(part_class: Any) -> dict[str, set[str]]:
    """The optional arguments that the constructor does no more than store, with the attributes."""
    constructor = part_class.__init__
    if not (inspect.isfunction(constructor) and is_project_code(constructor)):
        return {}
    code = constructor.__code__
    if "locals" in code.co_names:
        return {}
    instructions = list(dis.get_instructions(code))
    stored = {}
    for name, parameter in constructors.parameters(part_class).items():
        # A wrapper's code has other variables, and a closure can read one at any time.
        is_plain_variable = name in code.co_varnames and name not in code.co_cellvars
        if is_plain_variable and parameter.default is not parameter.empty:
            attributes = _attributes_that_store(name, instructions)
            # A name that the class itself has may be a property, whose setter does more.
            if attributes is not None and attributes.isdisjoint(dir(part_class)):
                stored[name] = attributes
    return stored


def _attributes_that_store(name: str, instructions: list[dis.Instruction]) -> set[str] | None:
    """Returns None if the variable has any other use than in `self.attribute = name`."""
    # From Python 3.13, one instruction can load two variables.
    steps: list[tuple[str, object]] = []
    for instruction in instructions:
        if "LOAD_FAST" in instruction.opname and isinstance(instruction.argval, tuple):
            steps += [("load", variable) for variable in instruction.argval]
        elif "LOAD_FAST" in instruction.opname or instruction.opname == "LOAD_DEREF":
            steps.append(("load", instruction.argval))
        else:
            steps.append((instruction.opname, instruction.argval))

    attributes = set()
    for index, step in enumerate(steps):
        if step != ("load", name):
            continue
        # Padded, since the load may be one of the last two steps.
        owner, (operation, attribute) = [*steps[index + 1 : index + 3], step, step][:2]
        if owner != ("load", "self") or operation != "STORE_ATTR":
            return None
        attributes.add(str(attribute))
    return attributes
