"""The working folder, environment and patches under which a test used a class.

A `with mock.patch(...)` inside the test has ended by the time of the check. So the patches are
noted while they are in force, and made again around the check.
"""

from __future__ import annotations

import contextlib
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
from ..subjects.confinement.callers import is_of_packages
from ..subjects.confinement.mocks import ForPackages

#: Stands for the value of an attribute or key that does not exist.
_ABSENT = object()
#: The attributes in which a mock records its calls. A fixture may read them in its teardown.
_CALL_RECORDS = (
    "called",
    "call_count",
    "call_args",
    "call_args_list",
    "mock_calls",
    "method_calls",
)


class AttributePatch(NamedTuple):
    """An attribute that a test has replaced."""

    owner: object
    name: str
    original: object
    #: What the test has put there. `PatchTracker.current_circumstances` fills it in.
    value: object = None


class DictState(NamedTuple):
    """A dict that a test has patched, with a copy of its contents at one moment."""

    mapping: dict[object, object]
    contents: dict[object, object]

    def is_current(self) -> bool:
        """Whether the dict holds the very objects that it held at that moment."""
        if len(self.mapping) != len(self.contents):
            return False
        return all(self.mapping.get(key, _ABSENT) is value for key, value in self.contents.items())


class PatchTracker:
    """Knows everything that the tests have patched and not yet put back."""

    def __init__(self) -> None:
        self.is_listening = True
        #: By the id of the owner and the name of the attribute.
        self._attributes: dict[tuple[int, str], AttributePatch] = {}
        #: By the id of the dict: its state before the patch.
        self._dicts: dict[int, DictState] = {}

    def before_setattr(self, owner: object, name: str) -> None:
        """Note an attribute that a test is about to patch."""
        if self.is_listening:
            self._forget_undone()
            patch = AttributePatch(owner, name, original=_get_unbound(owner, name))
            self._attributes.setdefault((id(owner), name), patch)

    def before_setitem(self, mapping: object) -> None:
        """Note a dict that a test is about to patch.

        Two mappings are left out. `os.environ`, which is no dict, is noted as a whole. And a module
        that is gone from `sys.modules` cannot do harm.
        """
        if self.is_listening and isinstance(mapping, dict) and mapping is not sys.modules:
            self._forget_undone()
            self._dicts.setdefault(id(mapping), DictState(mapping, dict(mapping)))

    def current_circumstances(self) -> Circumstances:
        self._forget_undone()
        attributes = []
        for patch in self._attributes.values():
            attributes.append(patch._replace(value=_get_unbound(patch.owner, patch.name)))
        dicts = [DictState(state.mapping, dict(state.mapping)) for state in self._dicts.values()]
        return Circumstances(os.getcwd(), dict(os.environ), attributes, dicts)

    def watch_mock(self, undo: contextlib.ExitStack) -> None:
        """Track `mock.patch` in all its forms, and so pytest-mock too, until `undo` is closed."""
        attribute_patcher = internals.MOCK_PATCH.get(mock)
        dict_patcher = internals.MOCK_PATCH_DICT.get(mock)
        original_enter = attribute_patcher.__enter__
        original_fill = internals.FILL_DICT.get(dict_patcher)

        def watched_enter(patcher: Any) -> object:
            __tracebackhide__ = True
            if self.is_listening:
                self.before_setattr(patcher.getter(), patcher.attribute)
            return original_enter(patcher)

        def watched_fill(patcher: Any) -> object:
            __tracebackhide__ = True
            self.before_setitem(resolve_target(patcher.in_dict))
            return original_fill(patcher)

        undo.callback(setattr, attribute_patcher, "__enter__", original_enter)
        undo.callback(internals.FILL_DICT.set, dict_patcher, original_fill)
        attribute_patcher.__enter__ = watched_enter
        internals.FILL_DICT.set(dict_patcher, watched_fill)

    def _forget_undone(self) -> None:
        for key, patch in list(self._attributes.items()):
            if _get_unbound(patch.owner, patch.name) is patch.original:
                del self._attributes[key]
        for dict_id, state_before_patch in list(self._dicts.items()):
            if state_before_patch.is_current():
                del self._dicts[dict_id]


def resolve_target(target: object) -> object:
    """Return what a dotted name stands for, as `mock.patch` finds it. Other targets stay."""
    if isinstance(target, str):
        # The patch is never started. Its `getter` finds the owner of the made-up attribute.
        return mock.patch(f"{target}.name").getter()
    return target


@dataclass(frozen=True)
class Circumstances:
    """The working folder, environment and patches at one moment of a test."""

    folder: str
    environment: dict[str, str]
    attributes: list[AttributePatch]
    dicts: list[DictState]

    def on_top_of(self, earlier: Circumstances | None) -> Circumstances:
        """Add the earlier environment variables and patches that these do not override."""
        if earlier is None:
            return self
        attributes = {}
        for patch in [*earlier.attributes, *self.attributes]:
            attributes[id(patch.owner), patch.name] = patch
        dicts = {id(state.mapping): state for state in [*earlier.dicts, *self.dicts]}
        return Circumstances(
            folder=self.folder,
            environment={**earlier.environment, **self.environment},
            attributes=list(attributes.values()),
            dicts=list(dicts.values()),
        )

    @contextlib.contextmanager
    def restored(self, packages: list[str], empty_folder: str) -> Iterator[None]:
        """Run the block under these circumstances, in this process.

        `empty_folder` takes the place of a working folder that the test has removed.
        """
        with contextlib.ExitStack() as undo:
            with contextlib.suppress(FileNotFoundError):
                undo.callback(os.chdir, os.getcwd())
            os.chdir(self.folder if os.path.isdir(self.folder) else empty_folder)
            undo.enter_context(mock.patch.dict(os.environ, self.environment, clear=True))
            for state in self.dicts:
                undo.enter_context(mock.patch.dict(state.mapping, state.contents, clear=True))
            for patch in self.attributes:
                _preserve_call_records(patch.value, undo)
                _apply_again(patch, packages, undo)
            yield

    def patches_for_fresh_process(self, packages: list[str]) -> list[SentPatch] | None:
        """Return the patches to send, or None if one can be neither made nor watched there."""
        for state in self.dicts:
            if _is_global_of(packages, state.mapping):
                return None
        sent = []
        for patch in self.attributes:
            module, owner_path = _import_path(patch.owner)
            path = [*owner_path, patch.name]
            if module is None:
                if _is_global_of(packages, patch.owner):
                    return None
            elif _replaces_code(patch):
                sent.append(SentPatch(module, path))
            elif _is_outside(packages, patch):
                continue
            elif isinstance(patch.value, PurePath):
                sent.append(SentPatch(module, path, [str(patch.value)], is_path=True))
            elif references.is_json(patch.value):
                sent.append(SentPatch(module, path, [references.as_json(patch.value, "")]))
            else:
                return None
        return sent


def _apply_again(patch: AttributePatch, packages: list[str], undo: contextlib.ExitStack) -> None:
    value = patch.value
    if _is_outside(packages, patch):
        if not _replaces_code(patch):
            return
        # The plugin itself must get the real `open`, `time` or `save`.
        value = ForPackages(patch.original, value, packages)
    if value is not _ABSENT:
        undo.enter_context(mock.patch.object(patch.owner, patch.name, value, create=True))


def _get_unbound(owner: object, name: str) -> object:
    """Read an attribute without binding a method, which would give another object each time."""
    return inspect.getattr_static(owner, name, _ABSENT)


def _import_path(owner: object) -> tuple[str | None, list[str]]:
    """Return the module, and the attributes that lead from it to the owner of a patch.

    The module is None for an instance or a local class, since no name leads to those.
    """
    if inspect.ismodule(owner):
        return owner.__name__, []
    if inspect.isclass(owner) and "<" not in owner.__qualname__:
        return owner.__module__, owner.__qualname__.split(".")
    return None, []


def _replaces_code(patch: AttributePatch) -> bool:
    """Whether the patch replaces a function or an object's methods, and not a plain value."""
    is_mock = isinstance(patch.value, mock.NonCallableMock)
    return is_mock or callable(patch.value) or callable(patch.original)


def _is_outside(packages: list[str], patch: AttributePatch) -> bool:
    """Whether the patch is in a module outside the packages, which the plugin may use too."""
    module, _ = _import_path(patch.owner)
    return module is not None and not is_of_packages(module, packages)


def _is_global_of(packages: list[str], target: object) -> bool:
    """Whether a module or class of the packages holds the target, as it would hold its settings."""
    module_values: list[object] = []
    for name, module in list(sys.modules.items()):
        if is_of_packages(name, packages):
            module_values += getattr(module, "__dict__", {}).values()
    class_values: list[object] = []
    for value in module_values:
        if inspect.isclass(value):
            class_values += vars(value).values()
    return any(value is target for value in module_values + class_values)


def _preserve_call_records(value: object, undo: contextlib.ExitStack) -> None:
    """If the value is a mock, make `undo` erase the check's calls from it and from its children."""
    if inspect.isfunction(value):
        # With `autospec`, a function takes the place of the original, and holds the mock.
        value = getattr(value, "mock", None)
    pending = [value]
    seen_ids = set()
    while pending:
        current = pending.pop()
        if not isinstance(current, mock.NonCallableMock) or id(current) in seen_ids:
            continue
        seen_ids.add(id(current))
        for name in _CALL_RECORDS:
            record = getattr(current, name)
            if isinstance(record, list):
                undo.callback(record.__setitem__, slice(None), list(record))
            else:
                undo.callback(setattr, current, name, record)
        pending.extend(internals.MOCK_CHILDREN.get(current, {}).values())
        pending.append(internals.MOCK_RESULT.get(current))
