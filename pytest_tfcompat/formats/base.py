"""The base class of every format, whether it is built in or a project's own."""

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

    #: The tolerances by output name. The empty name stands for every output.
    rtol: Mapping[str, float] = {}
    atol: Mapping[str, float] = {}
    #: The share of rows that must keep their top class.
    top1: float | None = None
    #: Whether the file is quantised. It is then accurate only for the inputs that it was made for,
    #: and all the values of an output share one scale.
    quantised: bool = False

    @property
    def rtol_in_force(self) -> Mapping[str, float]:
        """Agreement on the top class replaces the default tolerance, but not one that is given."""
        return {"": 1.0} if self.top1 and not (self.rtol or self.atol) else self.rtol


@dataclass(frozen=True)
class FormatFacts:
    """What a check may assume about a format. The defaults suit a format that is unknown to it.

    Attributes:
        title: What a message calls the format's file, such as "frozen graph".
        file: The name of the model's file or folder, inside the folder that `save` is given. A
            file that the user passes as a path is copied to this name.
        file_with_paths: The file that holds the model's config or graph, relative to the folder
            that `save` is given. Its strings are searched for paths to files outside the model.
        exact: Whether the loaded model runs the same ops as the original, and so can be held to
            the tighter default tolerance.
        same_kernels: Whether the loaded model runs TensorFlow's own kernels, and so must agree
            with the original on any input.
        holds_config: Whether the file describes a whole Keras model, not just weights or a graph.
        only_weights: Whether the file holds only weights, so that loading needs an empty model,
            which the user can make with `rebuild=`.
        loads_code: Whether loading runs Keras and the model's own classes.
        drops_state: Whether the file leaves out the state of stateful layers, and the position
            of seeded layers in their random sequences.
        optimiser: The name of the part of the runtime that rewrites a graph, such as "Grappler".
        without_optimiser: The advice that tells a user how to switch `optimiser` off.
        cpu_only: Whether the runtime runs only on the CPU.
        takes_export: Whether the file can be made from Keras's `export`, which is the only way to
            get a graph from a backend other than TensorFlow.
        converts: Whether a converter finishes the file after saving. The converter runs in a
            child process, since it can abort.
        converts_on_load: Whether `load` runs the converter if that has not happened yet, as when
            a project's format has called this format's `save`.
        renames: Whether the loaded model's inputs and outputs have the converter's names and
            nesting instead of the original's.
        copies: About how many copies of the weights a check of this format adds to memory, at its
            peak.
    """

    title: str = "file"
    file: str = ""
    file_with_paths: str = ""
    exact: bool = False
    same_kernels: bool = False
    holds_config: bool = False
    only_weights: bool = False
    loads_code: bool = True
    drops_state: bool = False
    optimiser: str = ""
    without_optimiser: str = ""
    cpu_only: bool = False
    takes_export: bool = False
    converts: bool = False
    converts_on_load: bool = False
    renames: bool = False
    copies: int = 4

    @property
    def is_graph(self) -> bool:
        """Whether the file holds a trace of the model, which runs without the model's code."""
        return not self.loads_code


class OtherOption(NamedTuple):
    """A format to try after a failure. It differs from the failed format in a single option."""

    format: Format
    #: The name of the option.
    name: str
    #: The value that the user gave, as source code. It is empty if the value cannot be shown.
    given: str
    #: The value that `format` has instead, as source code.
    tried: str


class Format:
    """A way to save a model and get it back.

    To test save and load code of your own, subclass this, set `name`, and define `save` and
    `load`. `load` runs in a fresh process, on a copy of this object. So define the class at module
    level, and keep only JSON values in its attributes.

    Attributes:
        name: What results and `--tf-formats` call the format.
        facts: What a check may assume about the format. A subclass of a built-in format inherits
            that format's facts.
    """

    name: str = ""
    facts: FormatFacts = FormatFacts()

    def save(self, model: Any, folder: Path) -> None:
        """Write the model's files.

        Args:
            model: The object under test itself, not a copy.
            folder: An empty folder to write into.
        """
        blame.raise_model_fault(NotImplementedError(f"{type(self).__name__} defines no save()"))

    def load(self, folder: Path) -> Any:
        """Read the model back. This runs in the fresh process.

        Args:
            folder: A folder with the files that `save` wrote.

        Returns:
            A model, or a callable that takes the inputs as NumPy arrays.
        """
        blame.raise_model_fault(NotImplementedError(f"{type(self).__name__} defines no load()"))

    # The methods below are not for users. The other rooms call them on every format, and the
    # built-in formats override them.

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
        """Whether the object's class is the plugin's. A project's subclass is not built in."""
        return is_built_in(type(self))

    def _inapplicable(self, subject: Subject) -> str | None:
        """Returns the reason if this kind of model, or this TensorFlow, cannot have the format."""
        return None

    def _missing_extra(self) -> str | None:
        """Says what to install, if the format needs a package that is missing."""
        return None

    def _engine(self) -> str | None:
        """Names what runs the file here, with its version, if that is not TensorFlow."""
        return None

    def _too_large(self, original: Original) -> str | None:
        """Returns the reason if no file of this format can hold the model's weights."""
        return None

    def _obstacle(self, original: Original) -> str | None:
        """Returns the reason if the model has something that the format is known not to hold.

        A default format is then skipped. A format that the user has named is still tried.
        """
        return None

    def _convert(self, folder: Path) -> None:
        """Turns what saving left in `folder` into the final file, if `facts.converts` is set."""
        raise NotImplementedError

    def _stored_attributes(self) -> dict[str, object]:
        """Returns the attributes that a bundle stores, and so that the fresh process gets."""
        return vars(self)

    def _companions(self, file: Path) -> list[str]:
        """Returns the relative paths of further files that belong to a user's own `file`."""
        return []

    def _has_own_signature(self) -> bool:
        """Whether the user's options may have narrowed the inputs that the file takes."""
        return False

    def _other_options(self, subject: Subject, saving_failed: bool) -> Iterable[OtherOption]:
        """Returns the options that an experiment should try after a failure, likeliest first."""
        return ()

    def _other_option(self, name: str, value: object) -> OtherOption:
        """Returns the `OtherOption` in which the attribute `name` has this value."""
        given = repr(getattr(self, name))
        return OtherOption(self._with(**{name: value}), name, given, repr(value))

    def _for_part(self) -> Format:
        """Returns the format for one layer alone, without options that name the model's tensors."""
        return self

    def _with(self, **options: object) -> Format:
        """Returns a copy of the format in which these attributes have other values."""
        changed = copy.copy(self)
        vars(changed).update(options)
        return changed

    def _acceptable(self) -> Acceptable:
        """Returns the tolerances that the user has given for this format alone."""
        return Acceptable()


def is_built_in(format_class: type) -> bool:
    """Whether the class is defined in this room, and not by a project."""
    return format_class.__module__.startswith(f"{__package__}.")
