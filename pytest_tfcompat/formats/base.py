"""The base class of every format, built in or a project's own."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Mapping, NamedTuple

from ..bundle.plan import Route
from ..errors import blame
from .scripting import Scripting

if TYPE_CHECKING:
    from ..subjects.base import Subject
    from ..subjects.original import Original


class Acceptable(NamedTuple):
    """Tolerances that hold for one format alone."""

    rtol: Mapping[str, float] = {}
    atol: Mapping[str, float] = {}
    top1: float | None = None
    #: A quantised file holds only for the inputs that it was made for, and has one scale an output.
    quantised: bool = False


@dataclass(frozen=True)
class FormatFacts:
    """What a check must know of a format. The defaults suit one that nothing is known of."""

    #: What a message calls its file.
    title: str = "file"
    #: The name of the model's file or folder. A user's own file is copied to it.
    file: str = ""
    #: The file, within the artifact's folder, whose texts may be paths: see `formats/paths.py`.
    file_with_paths: str = ""
    #: Whether the loaded model runs the same ops as the original.
    exact: bool = False
    #: Whether it runs TensorFlow's own kernels, and so must agree on any input.
    same_kernels: bool = False
    #: Whether its file describes a whole Keras model, and not just weights or a graph.
    holds_config: bool = False
    #: Whether loading runs Keras, and the model's own classes.
    loads_code: bool = True
    #: Whether it leaves out a stateful layer's state, and how far a seeded layer has drawn.
    drops_state: bool = False
    #: The part of its runtime that rewrites a graph, and how a user switches that off.
    optimiser: str = ""
    without_optimiser: str = ""
    #: Whether its runtime runs only on the CPU.
    cpu_only: bool = False
    #: Whether it can be made from Keras's export, the only graph that other backends give.
    takes_export: bool = False
    #: Whether `_convert` finishes the file. That runs in a child, since a converter can abort.
    converts: bool = False
    #: Whether `load` converts what a project's format has left unconverted.
    converts_on_load: bool = False
    #: Whether the loaded model has the converter's names and nesting, not the original's.
    renames: bool = False
    #: About how many copies of the weights a check of this format adds to memory, at its peak.
    copies: int = 4

    @property
    def is_graph(self) -> bool:
        """Whether its file holds a trace of the model, which runs without the model's code."""
        return not self.loads_code


class OtherOption(NamedTuple):
    """A format that differs from one that has failed in a single option."""

    format: Format
    name: str
    #: As source: the value that the user gave, if that can be shown, and the new one.
    given: str
    tried: str


class Format:
    """A way to save a model and get it back.

    `load` runs in a fresh process, on a copy of this object. So define the class at module
    level, and keep only JSON values in its attributes.
    """

    #: What results and `--tf-formats` call it.
    name: str = ""
    #: What a check may assume of it. A subclass of a built-in format inherits that one's.
    facts: FormatFacts = FormatFacts()

    def save(self, model: Any, folder: Path) -> None:
        """Write `model`, the object under test and not a copy, into the empty `folder`."""
        blame.raise_model_fault(NotImplementedError(f"{type(self).__name__} defines no save()"))

    def load(self, folder: Path) -> Any:
        """Return a model, or a callable that takes the inputs as NumPy arrays."""
        blame.raise_model_fault(NotImplementedError(f"{type(self).__name__} defines no load()"))

    # The rest is private: what the pipeline asks of the built-in formats.

    def _script(self, script: Scripting) -> Route:
        """The lines of plain TensorFlow that do what `save` and `load` do, for `repro`."""
        format = script.source(self)
        return Route(
            save=[f"{format}.save(model, folder)"],
            load=[f"loaded = {format}.load(folder)"],
            call=script.call("loaded", with_training=False),
        )

    @property
    def _is_built_in(self) -> bool:
        return is_built_in(type(self))

    def _inapplicable(self, subject: Subject) -> str | None:
        """Why this subject or this TensorFlow cannot have the format at all."""
        return None

    def _missing_extra(self) -> str | None:
        """What must be installed for it, if anything."""
        return None

    def _too_large(self, original: Original) -> str | None:
        """Why no file of this format can hold so many weights."""
        return None

    def _obstacle(self, original: Original) -> str | None:
        """Why this model is known not to fit: a default format is then skipped."""
        return None

    def _convert(self, folder: Path) -> None:
        raise NotImplementedError

    def _stored(self) -> dict[str, Any]:
        """The attributes that the fresh process gets."""
        return vars(self)

    def _companions(self, file: Path) -> list[str]:
        """The files beside a user's own that belong to it, by their relative paths."""
        return []

    def _has_own_signature(self) -> bool:
        """Whether the user's options may have narrowed the inputs that the file takes."""
        return False

    def _other_options(self, subject: Subject, saving_failed: bool) -> Iterable[OtherOption]:
        """What an experiment should try after a failure, the likeliest first."""
        return ()

    def _other_option(self, name: str, value: object) -> OtherOption:
        given = repr(getattr(self, name))
        return OtherOption(self._with(**{name: value}), name, given, repr(value))

    def _for_part(self) -> Format:
        """The format for one layer alone, without the options that name the model's tensors."""
        return self

    def _with(self, **options: object) -> Format:
        """A copy that has other values for these attributes."""
        changed = copy.copy(self)
        vars(changed).update(options)
        return changed

    def _acceptable(self) -> Acceptable:
        return Acceptable()


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith(f"{__package__}.")
