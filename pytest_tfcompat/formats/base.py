"""The base class of every format, built in or a project's own."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple

from ..errors import blame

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


class Format:
    """A way to save a model and get it back.

    `load` runs in a fresh process, on a copy of this object. So define the class at module
    level, and keep only JSON values in its attributes.
    """

    name: str = ""

    def save(self, model: Any, folder: Path) -> None:
        """Write `model`, the object under test and not a copy, into the empty `folder`."""
        blame.raise_model_fault(NotImplementedError(f"{type(self).__name__} defines no save()"))

    def load(self, folder: Path) -> Any:
        """Return a model, or a callable that takes the inputs as NumPy arrays."""
        blame.raise_model_fault(NotImplementedError(f"{type(self).__name__} defines no load()"))

    # The rest is private: what the pipeline asks of the built-in formats.

    @property
    def _facts(self) -> FormatFacts:
        return FormatFacts()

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

    def _acceptable(self) -> Acceptable:
        return Acceptable()


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith(f"{__package__}.")
