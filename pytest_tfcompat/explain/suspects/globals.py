"""The globals, class attributes and closures that the model's code reads. No file holds them."""

from __future__ import annotations

import contextlib
import inspect
import sys
import types
from dataclasses import dataclass, field
from typing import Any, Iterator, List, NamedTuple

from ... import internals
from ...bundle import references
from ...bundle.description import Value
from ...errors import blame
from ...subjects import objects
from ...subjects.description import contents, methods, values
from ...subjects.variables import is_variable
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload import paths
from ..reload.first_load import FirstLoad
from ..reload.originals import LiveModel
from ..reload.paths import Step, attribute, item
from ..reload.trial import Trial
from ..script_edits import ScriptEdits
from ..suspect import ChangedValue, LoadSuspect

GLOBAL_NOT_SAVED = Cause(
    "global-not-saved",
    summary=(
        "The model's code reads a global, a class attribute or a setting of Keras's that was"
        " changed at run time. No file holds it."
    ),
    fix="make it a constructor argument that get_config() returns, or a weight",
)

_MOST_FUNCTIONS = 2000
_MODULE, _CLASS, _CLOSURE = "module", "class", "closure"
#: By scope: what a message calls such a value.
_TITLES = {
    _MODULE: "the global {name} of {owner}",
    _CLASS: "the class attribute {owner}.{name}",
    _CLOSURE: "the variable {name} in the closure of {owner}()",
}


class _Read(NamedTuple):
    """A value that a class or function reads, with the path that leads from that to it."""

    scope: str
    owner: str
    name: str
    path: list[Step]
    value: Any


@dataclass(frozen=True)
class _SavedGlobal:
    scope: str
    owner: str
    name: str
    #: A class or function that the fresh process can import, and the path from it to the value.
    root: str
    path: List[Step]
    value: Value


@dataclass(eq=False)
class Global(ChangedValue):
    kind = "global"
    recorded_type = List[_SavedGlobal]
    is_found_before_loading = True

    scope: str = _MODULE
    root: str = ""
    path: List[Step] = field(default_factory=list)
    #: Its place in what `record` returned.
    index: int = 0

    @classmethod
    def record(cls, model: LiveModel) -> list[_SavedGlobal]:
        """Also follows the project's functions and classes that those values are."""
        saved: dict[tuple[str, str, str], _SavedGlobal] = {}
        pending = list(model.code)
        followed: set[int] = set()
        seen: set[int] = set()
        while pending and len(followed) < _MOST_FUNCTIONS:
            code = pending.pop()
            if id(code) in followed or not _is_importable_project_code(code):
                continue
            followed.add(id(code))
            for read in _read_by(code):
                for held in paths.values_under(code, read.path, read.value, seen):
                    if contents.is_code(held.value):
                        pending.append(held.value)
                    name = read.name + paths.steps_as_source(held.path[len(read.path) :])
                    key = read.scope, read.owner, name
                    if key not in saved and not is_variable(held.value):
                        value = values.keep(held.value)
                        saved[key] = _SavedGlobal(*key, contents.refer(code), held.path, value)
        return [entry for entry in saved.values() if entry.value.can_be_restored]

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        for index, saved in enumerate(load.recorded(cls)):
            now = None
            with blame.ignoring_model_errors():
                now = paths.describe_at(contents.resolve(saved.root), saved.path)
            if now is not None and not now.is_same(saved.value):
                yield cls(
                    saved.name,
                    saved.owner,
                    saved=saved.value,
                    loaded=now,
                    scope=saved.scope,
                    root=saved.root,
                    path=saved.path,
                    index=index,
                )

    def put_back(self, trial: Trial) -> None:
        value = values.restore(trial.first_load.recorded(Global)[self.index].value)
        paths.write(contents.resolve(self.root), self.path, value, trial)

    def explain(self, failure: Failure) -> Claim:
        return changed_global(_TITLES[self.scope].format(name=self.name, owner=self.owner), self)

    def edit_script(self, script: ScriptEdits) -> None:
        if self.scope == _CLOSURE:
            return  # The script makes the closure with the values that it has now.
        script.require_names(*(step.key for step in self.path if not step.is_item))
        root = contents.resolve(self.root)
        value = script.source(paths.follow(root, self.path))
        if self.scope == _CLASS:
            script.before_building(f"{script.source(root)}.{self.name} = {value}")
        else:
            script.add_global(self.owner, self.name.partition(".")[0].partition("[")[0])
            script.before_building(f"{self.name} = {value}")


def changed_global(title: str, suspect: ChangedValue, fix: str | None = None) -> Claim:
    saved, loaded = suspect.saved.text, suspect.loaded.text
    now = "another" if loaded == saved else loaded
    return GLOBAL_NOT_SAVED.claim(
        f"{title} was {saved} when saving, and is {now} when loading", fix
    )


def _is_importable_project_code(code: Any) -> bool:
    if not (blame.is_project_code(code) and references.is_importable(code)):
        return False
    if code.__module__ in sys.modules and _is_library(sys.modules[code.__module__]):
        return False
    return inspect.isclass(code) or inspect.isfunction(code)


def _is_library(module: types.ModuleType) -> bool:
    """Whether it is TensorFlow's, Keras's, NumPy's or Python's own."""
    if not blame.is_project_code(types.SimpleNamespace(__module__=module.__name__)):
        return True
    return blame.is_standard_library(getattr(module, "__file__", None) or "<frozen")


def _read_by(code: Any) -> Iterator[_Read]:
    if not inspect.isclass(code):
        yield from _read_by_function(code, [])
        return
    for index, base in enumerate(code.__mro__):
        if blame.is_project_code(base) and not base.__module__.startswith(objects.LIBRARIES):
            start = [attribute("__mro__"), item(index)] if index else []
            yield from _read_by_class(base, start)


def _read_by_class(own_class: type, start: list[Step]) -> Iterator[_Read]:
    for name, member in vars(own_class).items():
        to_member = [*start, attribute("__dict__"), item(name)]
        if isinstance(member, (classmethod, staticmethod)):
            yield from _read_by_function(member.__func__, [*to_member, attribute("__func__")])
        elif inspect.isfunction(member) or hasattr(type(member), "python_function"):
            yield from _read_by_function(member, to_member)
        is_data = inspect.isfunction(member) or not hasattr(type(member), "__get__")
        if is_data and not name.startswith(("__", "_abc_", *internals.API_PREFIXES.names)):
            yield _Read(_CLASS, own_class.__name__, name, [*start, attribute(name)], member)


def _read_by_function(function: Any, start: list[Step]) -> Iterator[_Read]:
    for wrapper in ("python_function", "__wrapped__", "__wrapped__"):
        if hasattr(function, wrapper):
            function, start = getattr(function, wrapper), [*start, attribute(wrapper)]
    if not inspect.isfunction(function):
        return

    names, namespace = methods.names_in(function.__code__), function.__globals__
    for name in sorted(names & namespace.keys()):
        path, value = [*start, attribute("__globals__"), item(name)], namespace[name]
        yield _Read(_MODULE, namespace["__name__"], name, path, value)
        if inspect.ismodule(value) and not _is_library(value):
            for inner in sorted(names & vars(value).keys()):
                to_inner = [*path, attribute(inner)]
                yield _Read(_MODULE, value.__name__, inner, to_inner, vars(value)[inner])

    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    for index, (name, cell) in enumerate(cells):
        path = [*start, attribute("__closure__"), item(index), attribute("cell_contents")]
        with contextlib.suppress(ValueError):  # The cell is empty.
            if name != "__class__":
                yield _Read(_CLOSURE, function.__name__, name, path, cell.cell_contents)
