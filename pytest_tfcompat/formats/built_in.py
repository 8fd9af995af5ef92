"""The base of the built-in formats, which know more about a check than `save` and `load` are told.

A project's format may subclass or call a built-in one, through those two public methods. Only for
such a call, a context variable carries the rest in, and the answer out.
"""

from __future__ import annotations

import contextlib
import contextvars
import importlib.util
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable

from .. import versions
from ..errors import blame
from ..results import SetupError, UsageError
from ..subjects import layer_adapter
from ..subjects.base import Subject
from ..subjects.kinds import adapt
from ..subjects.original import Original
from . import bytecode
from .base import Format, is_built_in


class CannotCheck(Exception):
    """The file may be sound, but nothing here can run it."""


@dataclass(frozen=True)
class Saving:
    original: Original
    #: Builds an empty model, if the user gave a way to.
    builder: Callable[[], Any] | None
    resumes: bool


@dataclass(frozen=True)
class Saved:
    """A format's answer: what code its files need. The default is a file that names none."""

    #: Every string in the model's config, and so the names of its classes and functions.
    names: set[str] | None = None
    #: Whether loading builds an empty model first: with `builder`, or else from the config.
    rebuilds: bool = False
    builder: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Loading:
    keras_flavour: str | None = None
    device: str = "cpu"
    custom_objects: dict[str, Any] = field(default_factory=dict)
    builder: Callable[[], Any] | None = None
    inputs: Any = None
    other_batch: Any = None
    #: The inputs of every call that the model will get.
    all_inputs: list[Any] = field(default_factory=list)
    resumes: bool = False
    #: For a file with several signatures: the one to call.
    method: str | None = None
    #: For a user's own file, whether Keras may run the bytecode in it. None for one that the
    #: check has saved, which loads as Keras loads it by default.
    runs_bytecode: bool | None = None

    @property
    def keras(self) -> Any:
        return versions.keras_api(self.keras_flavour)

    @property
    def known_objects(self) -> dict[str, Any]:
        """`custom_objects`, and the one class of the plugin's that a config can name."""
        return {layer_adapter.ADAPTER: layer_adapter.adapter(self.keras), **self.custom_objects}


_saving: contextvars.ContextVar[tuple[Saving, list[Saved]]] = contextvars.ContextVar("saving")
_loading: contextvars.ContextVar[Loading] = contextvars.ContextVar("loading")


class BuiltIn(Format):
    """Subclasses define `_save_with` and `_load_with`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> BuiltIn:
        """Sets each option to its default, since a bundle holds only those that its writer had."""
        format = super().__new__(cls)
        built_in: Any = next(base for base in cls.__mro__ if is_built_in(base))
        built_in.__init__(format)
        return format

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        raise NotImplementedError

    def _load_with(self, loading: Loading, folder: Path) -> Any:
        raise NotImplementedError

    def _inapplicable(self, subject: Subject) -> str | None:
        if subject.backend and not self.facts.takes_export:
            return not_on(subject.backend)
        if subject.backend == "torch" and not importlib.util.find_spec("torch_xla"):
            return "Keras exports a model of its torch backend only with torch_xla installed"
        if subject.backend not in (None, "jax", "torch"):
            return f"Keras exports no model of its {subject.backend} backend"
        return None if subject.can_convert else "a converted model cannot be converted again"

    def save(self, model: Any, folder: Path) -> None:
        if _saving.get(None) is None:
            raise UsageError("a built-in format saves only during a check")
        saving, answers = _saving.get()
        original = saving.original
        if model is not original.subject.model:
            # The project's format saves another model than it was given, such as a pruned copy.
            subject = adapt.adapt(model, original.subject.method)
            other = Original(
                subject,
                original.inputs,
                other_batch=original.other_batch,
                signature=original.signature,
            )
            saving = replace(saving, original=other)
        missing = self._missing_extra()
        if missing:
            raise SetupError(missing)
        reason = self._inapplicable(saving.original.subject)
        if reason:
            blame.raise_model_fault(TypeError(f"{type(self).__name__}: {reason}"))
        answers.append(self._save_with(saving, Path(folder)))
        if self.facts.converts and not self.facts.converts_on_load:
            self._convert(Path(folder))  # The project's format may go on to change the file.

    def load(self, folder: Path) -> Any:
        return self._load_with(_loading.get(Loading()), Path(folder))


def not_on(backend: str) -> str:
    return f"it needs Keras's TensorFlow backend, and this is {backend}"


def save(format: Any, saving: Saving, folder: Path) -> Saved:
    if format._is_built_in:
        return format._save_with(saving, folder)
    answers: list[Saved] = []
    token = _saving.set((saving, answers))
    try:
        blame.call(format.save, saving.original.subject.model, folder)
    finally:
        _saving.reset(token)
        # The project's code may have changed the weights, which the next format must not see.
        saving.original.start.restore_contents()
    configs = [one.names for one in answers if one.names is not None]
    return Saved(
        names=set().union(*configs) if configs else None,
        rebuilds=any(one.rebuilds for one in answers),
        builder=next((one.builder for one in answers if one.builder), None),
    )


def load(format: Format, loading: Loading, folder: Path) -> Any:
    token = _loading.set(loading)
    try:
        with bytecode.refused() if loading.runs_bytecode is False else contextlib.nullcontext():
            return blame.call(format.load, folder)
    finally:
        _loading.reset(token)


def exports_to(subject: Subject, format: str) -> str | None:
    """Why `route="export"` does not apply, if it does not."""
    if not (subject.is_keras and versions.is_keras_3(subject.model)):
        return 'route="export" needs a model of Keras 3'
    if not versions.keras_exports(format):
        return f'route="export" needs a newer Keras: this one cannot export to {format}'
    return 'route="export" calls the model itself, so takes no method=' if subject.method else None


def parse_route(route: Any, owner: str) -> str | None:
    chosen = None if route is None else str(route).strip().lower()
    if chosen not in (None, "default", "export"):
        raise UsageError(f"{owner}: unknown route={route!r}; choose from default, export")
    return "export" if chosen == "export" else None
