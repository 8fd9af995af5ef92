"""The base class of the built-in formats.

A built-in format needs to know more about a check than the public `save(model, folder)` and
`load(folder)` tell it. So it defines `_save_with` and `_load_with`, which are also given a `Saving`
or a `Loading`.

A project's format may subclass or call a built-in one, and it does that through the public methods.
Context variables then carry the `Saving` or `Loading` past the project's code, and the `Saved` back
out. The functions `save` and `load` in this module set them.
"""

from __future__ import annotations

import contextlib
import contextvars
import importlib.util
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Sequence

from .. import versions
from ..bundle.tree import Tree
from ..errors import blame
from ..results import SetupError, UsageError
from ..subjects import layer_adapter
from ..subjects.base import Subject
from ..subjects.kinds import adapt
from ..subjects.original import Original
from . import bytecode, op_libraries
from .base import Format, is_built_in


class CannotCheck(Exception):
    """Raised by loading if nothing here can run the file, though the file may be sound."""


@dataclass(frozen=True)
class Saving:
    """What a built-in format is told when it saves."""

    original: Original
    #: The function that builds an empty model, if the user gave one.
    builder: Callable[[], object] | None
    #: Whether the check compares a further training step after loading.
    resumes: bool


@dataclass(frozen=True)
class Saved:
    """What code is needed to load the files that a format wrote. The default names none."""

    #: Every string in the model's config, which includes the names of its classes and functions.
    #: It is None if the files hold no config.
    names: set[str] | None = None
    #: Whether loading builds an empty model first.
    rebuilds: bool = False
    #: The function that builds the empty model. If it is None, the config is used.
    builder: Callable[[], object] | None = None


@dataclass(frozen=True)
class Loading:
    """What a built-in format is told when it loads."""

    #: The Keras to load with, as `versions.keras_flavour` names it.
    keras_flavour: str | None = None
    device: str = "cpu"
    custom_objects: dict[str, Any] = field(default_factory=dict)
    #: The function that builds the empty model, for a format that holds only weights.
    builder: Callable[[], object] | None = None
    #: The function that makes the callbacks of a resumed `fit`.
    callbacks: Callable[[], object] | None = None
    #: The inputs of the first call.
    inputs: Tree = None
    #: Inputs with another number of rows, if the model takes them.
    other_batch: Tree = None
    #: The inputs of every call that the model will get.
    all_inputs: list[Tree] = field(default_factory=list)
    #: Whether the bundle has a further training step to compare.
    resumes: bool = False
    #: The signature to call, if the file has several.
    method: str | None = None
    #: Whether the file is the user's own, and not one that the check has saved.
    is_users_file: bool = False
    #: Whether Keras may run the bytecode in a user's own file. A file that the check has saved is
    #: loaded as Keras loads it by default.
    runs_bytecode: bool = False
    #: Whether a SavedModel that Python's loader refuses may be loaded into a session instead.
    session_will_do: bool = False
    #: The user's modules that may define ops which TensorFlow lacks.
    imports: Sequence[str] = ()

    @property
    def keras(self) -> ModuleType:
        """The Keras module to load with."""
        return versions.keras_api(self.keras_flavour)

    @property
    def known_objects(self) -> dict[str, Any]:
        """`custom_objects` and the layer adapter, the plugin's only class that a config names."""
        return {layer_adapter.ADAPTER: layer_adapter.adapter(self.keras), **self.custom_objects}


#: While a project's format saves: the check's `Saving`, and a list that collects the `Saved` of
#: each built-in format that it calls.
_saving: contextvars.ContextVar[tuple[Saving, list[Saved]]] = contextvars.ContextVar("saving")
#: While any format loads: the check's `Loading`.
_loading: contextvars.ContextVar[Loading] = contextvars.ContextVar("loading")


class BuiltIn(Format):
    """A format that comes with the plugin. A subclass defines `_save_with` and `_load_with`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> BuiltIn:
        """Sets each option to its default, by running the nearest built-in class's constructor.

        A format that is restored from a bundle gets no call of `__init__`, and the bundle holds
        only the options that existed when it was written.
        """
        format = super().__new__(cls)
        for base in cls.__mro__:
            if is_built_in(base):
                built_in_class: Any = base
                built_in_class.__init__(format)
                break
        return format

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        """Writes the model's files into the empty `folder`."""
        raise NotImplementedError

    def _load_with(self, loading: Loading, folder: Path) -> object:
        """Returns a model or a callable, from the files that `_save_with` wrote."""
        raise NotImplementedError

    def _inapplicable(self, subject: Subject) -> str | None:
        # These are the reasons for a format that holds a graph. The other formats replace them.
        if subject.backend and not self.facts.takes_export:
            return needs_tensorflow_backend(subject.backend)
        if subject.backend == "torch" and not importlib.util.find_spec("torch_xla"):
            return "Keras exports a model of its torch backend only with torch_xla installed"
        if subject.backend not in (None, "jax", "torch"):
            return f"Keras exports no model of its {subject.backend} backend"
        if not subject.can_convert:
            return "a converted model cannot be converted again"
        return None

    def save(self, model: Any, folder: Path) -> None:
        """Write the model in this format. Call it only from the `save` of a format of your own.

        Args:
            model: The model under test, or another one, such as a pruned copy of it.
            folder: The folder to write into.

        Raises:
            UsageError: No check is saving a model, or a package that the format needs is missing.
        """
        if _saving.get(None) is None:
            raise UsageError("a built-in format saves only during a check")
        saving, saved_so_far = _saving.get()
        if model is not saving.original.subject.model:
            saving = _with_other_model(saving, model)

        missing = self._missing_extra()
        if missing:
            raise SetupError(missing)
        reason = self._inapplicable(saving.original.subject)
        if reason:
            blame.raise_model_fault(TypeError(f"{type(self).__name__}: {reason}"))

        saved_so_far.append(self._save_with(saving, Path(folder)))
        if self.facts.converts and not self.facts.converts_on_load:
            # Convert at once, since the project's format may go on to change the file.
            self._convert(Path(folder))

    def load(self, folder: Path) -> Any:
        """Read back a model that was saved in this format.

        Args:
            folder: A folder with the files that `save` wrote.

        Returns:
            A model, or a callable that takes the inputs as NumPy arrays.
        """
        loading = _loading.get(Loading())
        return self._load_with(loading, Path(folder))


def _with_other_model(saving: Saving, model: object) -> Saving:
    """Returns a `Saving` for `model`, with the inputs and the method of the model under test."""
    original = saving.original
    other = Original(
        adapt.adapt(model, original.subject.method),
        original.inputs,
        other_batch=original.other_batch,
        signature=original.signature,
    )
    return replace(saving, original=other)


def save(format: Any, saving: Saving, folder: Path) -> Saved:
    """Saves the original with any format, whether it is built in or a project's own."""
    if format._is_built_in:
        return format._save_with(saving, folder)

    saved_by_built_ins: list[Saved] = []
    token = _saving.set((saving, saved_by_built_ins))
    try:
        blame.call(format.save, saving.original.subject.model, folder)
    finally:
        _saving.reset(token)
        # The project's code may have changed the weights, which the next format must not see.
        saving.original.start.restore_contents()
    return _combine(saved_by_built_ins)


def _combine(saved_by_built_ins: list[Saved]) -> Saved:
    """Returns the code that is needed to load all of these. The first builder is kept."""
    names: set[str] | None = None
    builder = None
    for saved in saved_by_built_ins:
        if saved.names is not None:
            names = saved.names.union(names or ())
        if builder is None and saved.builder:
            builder = saved.builder
    rebuilds = any(saved.rebuilds for saved in saved_by_built_ins)
    return Saved(names, rebuilds, builder)


def load(format: Format, loading: Loading, folder: Path) -> Any:
    """Loads a model with any format, whether it is built in or a project's own."""
    token = _loading.set(loading)
    try:
        with contextlib.ExitStack() as stack:
            if loading.is_users_file and not loading.runs_bytecode:
                stack.enter_context(bytecode.refused())
            return _load_with_op_libraries(format, loading, folder)
    finally:
        _loading.reset(token)


def _load_with_op_libraries(format: Format, loading: Loading, folder: Path) -> Any:
    """Loads again for as long as a load fails for an op that a further import may bring."""
    while True:
        try:
            return blame.call(format.load, folder)
        except Exception as error:
            module = op_libraries.next_to_import(error, loading.imports)
            if module is None:
                raise
        if module not in loading.imports and not importlib.util.find_spec(module):
            raise CannotCheck(f"it has ops of {module}, which a server has too: install that")
        blame.call(importlib.import_module, module)


def needs_tensorflow_backend(backend: str) -> str:
    """Returns the reason for `_inapplicable` to give when Keras runs on another backend."""
    return f"it needs Keras's TensorFlow backend, and this is {backend}"


def why_not_exportable(subject: Subject, format: str) -> str | None:
    """Returns the reason if `route="export"` does not apply. `format` is Keras's name for it."""
    if not (subject.is_keras and versions.is_keras_3(subject.model)):
        return 'route="export" needs a model of Keras 3'
    if not versions.keras_exports(format):
        return f'route="export" needs a newer Keras: this one cannot export to {format}'
    if subject.method:
        return 'route="export" calls the model itself, so takes no method='
    return None


def parse_route(route: object, class_name: str) -> str | None:
    """Checks the `route=` of a format. Returns "export", or None for the default route."""
    if route is None:
        return None
    name = str(route).strip().lower()
    if name == "default":
        return None
    if name == "export":
        return "export"
    raise UsageError(f"{class_name}: unknown route={route!r}; choose from default, export")
