"""The folder, environment and patches under which a test used a class.

A `with mock.patch(...)` inside the test has ended by the time of the check, so it is made again.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Iterator, NamedTuple
from unittest import mock

from .. import internals
from ..bundle import references
from ..bundle.confinement import SentPatch
from ..pipeline.confinement.callers import is_of_packages

_ABSENT = object()
#: What a mock notes of its calls. A fixture may look at that as it ends.
_CALL_RECORDS = (
    "called",
    "call_count",
    "call_args",
    "call_args_list",
    "mock_calls",
    "method_calls",
)


class Patch(NamedTuple):
    owner: Any
    name: str
    original: Any
    value: Any = None


class Patches:
    """Everything that the tests have patched, and have not put back."""

    def __init__(self) -> None:
        self.is_listening = True
        self._attributes: dict[tuple[int, str], Patch] = {}
        #: By id: each dict, with its items from before the patch.
        self._dicts: dict[int, tuple[Any, dict[Any, Any]]] = {}

    def before_attribute(self, owner: Any, name: str) -> None:
        if self.is_listening:
            self._forget_undone()
            self._attributes.setdefault((id(owner), name), Patch(owner, name, _own(owner, name)))

    def before_item(self, mapping: Any) -> None:
        # The environment is noted whole, and a module that is gone cannot do harm.
        if self.is_listening and isinstance(mapping, dict) and mapping is not sys.modules:
            self._forget_undone()
            self._dicts.setdefault(id(mapping), (mapping, dict(mapping)))

    def now(self) -> Circumstances:
        self._forget_undone()
        attributes = [
            it._replace(value=_own(it.owner, it.name)) for it in self._attributes.values()
        ]
        dicts = [(mapping, dict(mapping)) for mapping, _ in self._dicts.values()]
        return Circumstances(os.getcwd(), dict(os.environ), attributes, dicts)

    def _forget_undone(self) -> None:
        for key, patch in list(self._attributes.items()):
            if _own(patch.owner, patch.name) is patch.original:
                del self._attributes[key]
        for number, (mapping, items) in list(self._dicts.items()):
            is_same = (mapping.get(key, _ABSENT) is value for key, value in items.items())
            if len(mapping) == len(items) and all(is_same):
                del self._dicts[number]

    def watch_mock(self, undo: contextlib.ExitStack) -> None:
        """`mock.patch` in all its forms, and so pytest-mock too."""
        attribute, items = internals.MOCK_PATCH.get(mock), internals.MOCK_PATCH_DICT.get(mock)
        enter, fill = attribute.__enter__, internals.FILL_DICT.get(items)

        def entering(patch: Any) -> Any:
            __tracebackhide__ = True
            if self.is_listening:
                self.before_attribute(patch.getter(), patch.attribute)
            return enter(patch)

        def filling(patch: Any) -> Any:
            __tracebackhide__ = True
            self.before_item(resolved(patch.in_dict))
            return fill(patch)

        undo.callback(setattr, attribute, "__enter__", enter)
        undo.callback(internals.FILL_DICT.set, items, fill)
        attribute.__enter__ = entering
        internals.FILL_DICT.set(items, filling)


def resolved(target: Any) -> Any:
    """What a dotted name stands for, as `mock.patch` finds it. Any other target is itself."""
    return mock.patch(f"{target}.name").getter() if isinstance(target, str) else target


@dataclass(frozen=True)
class Circumstances:
    folder: str
    environment: dict[str, str]
    attributes: list[Patch]
    dicts: list[tuple[Any, dict[Any, Any]]]

    def after(self, earlier: Circumstances | None) -> Circumstances:
        """With the variables and patches that held earlier, where these have none of their own."""
        if earlier is None:
            return self
        attributes = {(id(it.owner), it.name): it for it in [*earlier.attributes, *self.attributes]}
        dicts = {id(pair[0]): pair for pair in [*earlier.dicts, *self.dicts]}
        environment = {**earlier.environment, **self.environment}
        return Circumstances(self.folder, environment, [*attributes.values()], [*dicts.values()])

    @contextlib.contextmanager
    def restored(self, packages: list[str], empty_folder: str) -> Iterator[None]:
        """`empty_folder` stands for a working folder that the test has removed."""
        from ..pipeline.confinement.mocks import ForPackages

        with contextlib.ExitStack() as undo:
            with contextlib.suppress(FileNotFoundError):
                undo.callback(os.chdir, os.getcwd())
            os.chdir(self.folder if os.path.isdir(self.folder) else empty_folder)
            undo.enter_context(mock.patch.dict(os.environ, self.environment, clear=True))
            for mapping, items in self.dicts:
                undo.enter_context(mock.patch.dict(mapping, items, clear=True))
            for patch in self.attributes:
                value = patch.value
                _keep_call_records(value, undo)
                if _is_elsewhere(patch, packages):
                    if not _replaces_code(patch):
                        continue
                    # The plugin itself must get the real `open`, `time` or `save`.
                    value = ForPackages(patch.original, value, packages)
                if value is not _ABSENT:
                    undo.enter_context(
                        mock.patch.object(patch.owner, patch.name, value, create=True)
                    )
            yield

    def for_fresh_process(self, packages: list[str]) -> list[SentPatch] | None:
        """None if a patch can be neither made nor watched there."""
        if any(_is_held_by(packages, mapping) for mapping, _ in self.dicts):
            return None
        sent = []
        for patch in self.attributes:
            module, way = _place_of(patch.owner)
            value = patch.value
            is_elsewhere = _is_elsewhere(patch, packages)
            if module is None:
                if _is_held_by(packages, patch.owner):
                    return None
            elif _replaces_code(patch):
                sent.append(SentPatch(module, [*way, patch.name]))
            elif is_elsewhere:
                continue
            elif isinstance(value, PurePath):
                sent.append(SentPatch(module, [*way, patch.name], [str(value)], is_path=True))
            elif references.is_json(value):
                sent.append(SentPatch(module, [*way, patch.name], [references.as_json(value, "")]))
            else:
                return None
        return sent


def _own(owner: Any, name: str) -> Any:
    """Without binding a method, which would give another object each time."""
    return inspect.getattr_static(owner, name, _ABSENT)


def _place_of(owner: Any) -> tuple[str | None, list[str]]:
    """The module and the names that lead to a module or class. No name leads to an instance."""
    if inspect.ismodule(owner):
        return owner.__name__, []
    if inspect.isclass(owner) and "<" not in owner.__qualname__:
        return owner.__module__, owner.__qualname__.split(".")
    return None, []


def _replaces_code(patch: Patch) -> bool:
    """Whether it is of a function or of an object's methods, and not of a plain value."""
    is_mock = isinstance(patch.value, mock.NonCallableMock)
    return is_mock or callable(patch.value) or callable(patch.original)


def _is_elsewhere(patch: Patch, packages: list[str]) -> bool:
    """Whether it is in a module that the plugin may use too."""
    module, _ = _place_of(patch.owner)
    return module is not None and not is_of_packages(module, packages)


def _is_held_by(packages: list[str], target: Any) -> bool:
    """Whether a module or class of the packages has it, as it would its settings."""
    modules = [
        module for name, module in list(sys.modules.items()) if is_of_packages(name, packages)
    ]
    values = [value for module in modules for value in getattr(module, "__dict__", {}).values()]
    in_classes = (one for kind in filter(inspect.isclass, values) for one in vars(kind).values())
    return any(value is target for value in [*values, *in_classes])


def _keep_call_records(value: Any, undo: contextlib.ExitStack) -> None:
    root = getattr(value, "mock", None) if inspect.isfunction(value) else value  # With `autospec`.
    pending, seen = [root], set()
    while pending:
        one = pending.pop()
        if not isinstance(one, mock.NonCallableMock) or id(one) in seen:
            continue
        seen.add(id(one))
        for name in _CALL_RECORDS:
            record = getattr(one, name)
            if isinstance(record, list):
                undo.callback(record.__setitem__, slice(None), list(record))
            else:
                undo.callback(functools.partial(setattr, one, name), record)
        pending += [*internals.MOCK_CHILDREN.get(one, {}).values(), internals.MOCK_RESULT.get(one)]
