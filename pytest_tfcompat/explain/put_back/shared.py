"""Suspects outside the model: the globals, class attributes and closures that its code reads, and
Keras's global settings."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import types
from typing import Any, Iterator, NamedTuple

from ... import internals, versions
from ...bundle import references
from ...errors import blame
from ...pipeline.load import Loader
from ...subjects import objects
from ...subjects.base import Subject
from ...subjects.description import constructors, portable
from ...subjects.variables import is_variable
from . import slots
from .change import Change, differing
from .slots import Step

_MOST_FUNCTIONS = 2000
#: By name: the module of Keras's that has it, and how it is read and set.
SETTINGS = {
    "floatx": ("backend", "floatx", "set_floatx"),
    "epsilon": ("backend", "epsilon", "set_epsilon"),
    "image_data_format": ("backend", "image_data_format", "set_image_data_format"),
    "dtype policy": ("mixed_precision", "global_policy", "set_global_policy"),
}


class Slot(NamedTuple):
    kind: str
    name: str
    owner: str
    #: A class or function that the fresh process can import, and the path from it to the value.
    root: str
    path: list[Step]
    value: portable.Value


def record(code: list[Any], subject: Subject) -> list[Slot]:
    found: dict[tuple[str, str, str], Slot] = {}
    pending = list(code)
    met: set[int] = set()
    seen: set[int] = set()
    while pending and len(met) < _MOST_FUNCTIONS:
        target = pending.pop()
        if id(target) in met or not _is_ours(target):
            continue
        met.add(id(target))
        root = portable.refer(target)
        for kind, owner, shown, path, value in _read_by(target):
            for held in slots.under(target, path, value, seen):
                name = shown + slots.label([Step(False, "x"), *held.path[len(path) :]])[1:]
                if portable.is_code(held.value):
                    pending.append(held.value)
                if (kind, owner, name) not in found and not is_variable(held.value):
                    slot = Slot(kind, name, owner, root, held.path, portable.of(held.value))
                    found[kind, owner, name] = slot
    settings = _settings(subject.keras_flavour()) if subject.layers() else {}
    of_keras = (Slot("keras-setting", name, "", "", [], one) for name, one in settings.items())
    return [*of_keras, *(slot for slot in found.values() if slot.value.content)]


def changes(saved: list[Slot], loader: Loader) -> Iterator[Change]:
    flavour = loader.job.keras_flavour
    settings = _settings(flavour) if any(not slot.root for slot in saved) else {}
    for slot in saved:
        now = settings.get(slot.name)
        with blame.ignoring_model_errors():
            now = slots.read(portable.resolve(slot.root), slot.path) if slot.root else now
        if now is not None and now.mark != slot.value.mark:
            place = {"path": slot.path, "root": slot.root or None}
            suspect = differing(slot.kind, slot.name, slot.owner, slot.value, now, **place)
            yield Change([suspect], before=functools.partial(_put, slot, flavour))


def _put(slot: Slot, flavour: str | None, undo: contextlib.ExitStack) -> None:
    value = portable.restore(slot.value)
    if slot.root:
        slots.write(portable.resolve(slot.root), slot.path, value, undo)
    else:
        # `preserved` undoes this.
        module, _, setter = SETTINGS[slot.name]
        getattr(getattr(versions.keras_api(flavour), module), setter)(value)


def _settings(flavour: str | None) -> dict[str, portable.Value]:
    keras, found = versions.keras_api(flavour), {}
    for name, (module, getter, _) in SETTINGS.items():
        read = getattr(getattr(keras, module, None), getter, None)
        if read:
            found[name] = portable.of(getattr(read(), "name", read()))
    return found


def _is_ours(target: Any) -> bool:
    if not (blame.is_project_code(target) and references.is_importable(target)):
        return False
    is_standard = target.__module__ in sys.modules and _is_library(sys.modules[target.__module__])
    return not is_standard and (inspect.isclass(target) or inspect.isfunction(target))


def _is_library(module: Any) -> bool:
    """Whether it is TensorFlow's, Keras's, NumPy's or Python's own."""
    is_known = not blame.is_project_code(types.SimpleNamespace(__module__=module.__name__))
    return is_known or blame.is_standard_library(getattr(module, "__file__", None) or "<frozen")


def _read_by(target: Any) -> Iterator[tuple[str, str, str, list[Step], Any]]:
    """Each value's kind, owner, name, and path from the target."""
    if not inspect.isclass(target):
        yield from _read_by_function(target, [])
        return
    bases = [one for one in target.__mro__ if not one.__module__.startswith(objects.LIBRARIES)]
    for index, base in enumerate(filter(blame.is_project_code, bases)):
        start = [Step(False, "__mro__"), Step(True, target.__mro__.index(base))] if index else []
        for name, member in vars(base).items():
            if inspect.isfunction(member) or isinstance(member, (classmethod, staticmethod)):
                inner = [Step(False, "__func__")] if not inspect.isfunction(member) else []
                way = [*start, Step(False, "__dict__"), Step(True, name), *inner]
                yield from _read_by_function(getattr(member, "__func__", member), way)
            elif hasattr(type(member), "python_function"):
                way = [*start, Step(False, "__dict__"), Step(True, name)]
                yield from _read_by_function(member, way)
            is_data = inspect.isfunction(member) or not hasattr(type(member), "__get__")
            if is_data and not name.startswith(("__", "_abc_", *internals.API_PREFIXES.names)):
                path = [*start, Step(False, name)]
                yield "class-attribute", base.__name__, name, path, member


def _read_by_function(
    function: Any, start: list[Step]
) -> Iterator[tuple[str, str, str, list[Step], Any]]:
    for wrapper in ("python_function", "__wrapped__", "__wrapped__"):
        if hasattr(function, wrapper):
            function, start = getattr(function, wrapper), [*start, Step(False, wrapper)]
    if not inspect.isfunction(function):
        return
    names, namespace = constructors.names_in(function.__code__), function.__globals__
    for name in sorted(names & namespace.keys()):
        path, value = [*start, Step(False, "__globals__"), Step(True, name)], namespace[name]
        yield "global", namespace["__name__"], name, path, value
        if inspect.ismodule(value) and not _is_library(value):
            for inner in sorted(names & vars(value).keys()):
                yield (
                    "global",
                    value.__name__,
                    inner,
                    [*path, Step(False, inner)],
                    vars(value)[inner],
                )
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    for index, (name, cell) in enumerate(cells):
        path = [*start, Step(False, "__closure__"), Step(True, index), Step(False, "cell_contents")]
        with contextlib.suppress(ValueError):  # The cell is empty.
            if name != "__class__":
                yield "closure", function.__name__, name, path, cell.cell_contents
