"""The records in `manifest.json`. Baselines in users' repositories hold these keys and numbers."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, Dict, List, Optional

from ..versions import Runtime
from .outcome import Outcome
from .ports import Ports
from .records import optional
from .references import Reference

#: The format version of the bundles that this release writes. Version 1 lacks the further calls,
#: and the optional fields about those calls, about devices and about backends.
VERSION = 2


class Needs(enum.IntEnum):
    """What loading imports. A process is reused only for a job that needs at least as much."""

    TENSORFLOW = 0
    KERAS = 1
    #: Such a job gets a new process whose runtime has not started, as an import may configure it.
    PROJECT_CODE = 2


@dataclass(frozen=True)
class StoredFormat:
    """A `Format` object as a bundle stores it. It has either `built_in` or `class_`."""

    #: The object's attributes, as `references.as_json` encodes them.
    options: Any
    #: The name of a built-in format.
    built_in: Optional[str] = optional()
    #: The class of a project's own format.
    class_: Optional[Reference] = field(default=None, metadata={"key": "class", "optional": True})


@dataclass(frozen=True)
class Match:
    """Marks a file that is no copy of the original, but another model that must agree with it."""

    #: The method or signature that the user named.
    method: Optional[str] = optional()
    #: If the reference is a graph of the same format: its folder. The file must keep its interface.
    replaces: Optional[str] = optional()
    #: Whether the reference is a file of the same format, and so has the same clients.
    has_same_clients: bool = False


@dataclass(frozen=True)
class Artifact:
    """The files that one format wrote, and the code that loading them takes."""

    #: The name under which its result is reported.
    name: str
    #: The index of its format among those that were asked for.
    position: int
    #: The name of the folder in the bundle that holds its files.
    folder: str
    format: StoredFormat
    #: Whether a converter has yet to finish the file.
    converts: bool
    #: Whether the runtime that loads the file runs only on the CPU.
    cpu_only: bool
    needs: Needs = Needs.TENSORFLOW
    #: Classes and functions whose modules are imported before loading.
    modules: List[Reference] = field(default_factory=list)
    custom_objects: Dict[str, Reference] = field(default_factory=dict)
    #: Whether loading builds an empty model first: with `builder`, or else from a config.
    rebuilds: bool = False
    builder: Optional[Reference] = None
    #: The project's objects that the file's config names. None if the file has no config.
    uses: Optional[List[str]] = None
    #: The outcome, if there is nothing to load because saving was skipped or failed.
    outcome: Optional[Outcome] = optional()
    #: Whether the file is a copy of the user's own file.
    copied: Optional[bool] = optional()
    match: Optional[Match] = optional()
    #: The function that makes the callbacks of a resumed `fit`.
    callbacks: Optional[Reference] = optional()
    #: Whether it is loaded without the machine's `keras.json` and `KERAS_*`.
    has_default_settings: Optional[bool] = optional()

    @property
    def module_names(self) -> list[str]:
        """The project's modules that are imported before loading."""
        references = [*self.modules, *self.custom_objects.values(), self.builder, self.callbacks]
        return [reference.module for reference in references if reference and reference.file]


@dataclass(frozen=True)
class Resume:
    """Facts about the training step that the bundle holds."""

    #: Whether the step gave the same weights twice.
    repeatable: bool
    #: The most that the step changed any weight.
    largest_move: float
    #: The number of replicas, if the model's distribution strategy has several.
    replicas: Optional[int] = optional()


@dataclass(frozen=True)
class Course:
    """The epochs of a `fit` with callbacks, counted from 0. See `subjects/state/fit.py`."""

    #: The first epoch whose logs do not improve, and the first after it whose logs do.
    plateau_start: int
    plateau_end: int
    #: Whether each epoch ends with a validation.
    validates: bool
    #: The value on the plateau, for each log that needs another than the usual one.
    levels: Dict[str, float] = field(default_factory=dict)
    #: The first epoch after the interruption.
    resumes_at: int = 0
    #: A later epoch whose learning rate is the first that has changed. It is worth a second run.
    acts_at: Optional[int] = optional()


#: The bundle's folder with the callbacks' files, as they were at the interruption.
CALLBACK_FILES = "callback-files"
#: The folder inside it with the copies of the absolute paths that the callbacks were given.
COPY_OF_ARGUMENT = "copied"


@dataclass(frozen=True)
class Agreement:
    """What a quantised or retrained model must keep of the reference's, in place of its values.

    With neither field, that is only the interface.
    """

    #: The share of rows that must keep their top class.
    top1: Optional[float] = optional()
    #: The share of rows by which the accuracy may fall. The bundle then holds `LABELS`.
    max_drop: Optional[float] = optional()


#: The bundle's file with the true class of each given row, by the path of the output.
LABELS = "labels"


@dataclass(frozen=True)
class Manifest:
    """What a bundle holds, and how the original ran when it was recorded."""

    #: The device on which the original ran.
    device: str
    version: int = VERSION
    saved_with: Optional[Runtime] = None
    keras_flavour: Optional[str] = None
    #: Keras's backend, where that was not TensorFlow.
    backend: Optional[str] = optional()
    #: Whether the original could use a GPU, whatever `device` is.
    had_gpu: Optional[bool] = optional()
    #: The device to load on, if the user named none and `device` is only where the variables were.
    load_device: Optional[str] = optional()
    #: The message to report if the original did not run on `device`.
    strayed: Optional[str] = None
    #: These two say how to call the model. See the attributes of `Subject`.
    method: Optional[str] = None
    spreads: bool = False
    compute_dtype: str = "float32"
    #: What the inputs are called, if there are several or a file has named them.
    input_ports: Optional[Ports] = optional()
    #: These four are the attributes of the original's `Subject`.
    signature: Optional[str] = optional()
    kind: Optional[str] = optional()
    is_flat: Optional[bool] = optional()
    is_quantised: Optional[bool] = optional()
    #: Whether Python has loaded a user's SavedModel, of which the original needed a session.
    loads_in_python: Optional[bool] = optional()
    #: Whether the original is a single layer, which is saved inside a model of the plugin's.
    is_single_layer: Optional[bool] = optional()
    agreement: Optional[Agreement] = optional()
    #: The names that the user gave to the outputs, which clients will ask for.
    named_outputs: Optional[List[str]] = optional()
    #: The paths of the outputs, by their other names.
    output_names: Dict[str, str] = field(default_factory=dict)
    #: The paths of the outputs that differ from call to call.
    random: List[str] = field(default_factory=list)
    #: Those of them that state may explain, and whether the user has left any of those undeclared.
    stateful: Optional[List[str]] = optional()
    has_undeclared: Optional[bool] = optional()
    #: The rounding noise and the tolerances, by output path. See `Tolerances`.
    noise: Dict[str, float] = field(default_factory=dict)
    rtol: Dict[str, float] = field(default_factory=dict)
    atol: Dict[str, float] = field(default_factory=dict)
    #: The `noise` of each variant of the inputs. A variant too unstable to judge by is left out.
    variant_noise: Optional[Dict[str, Dict[str, float]]] = optional()
    #: Whether an output carries a Keras mask.
    masked: Optional[bool] = optional()
    #: The calls for which the bundle holds `Observation.ties`.
    calls_with_ties: Optional[List[str]] = optional()
    #: Whether a stateful layer had seen inputs. Keras's files do not hold that state.
    had_recurrent_state: Optional[bool] = optional()
    #: A layer that draws from a seed of its own in training. Those files lack its state too.
    seeded_layer: Optional[str] = optional()
    #: The class of an optimizer that holds averages, which differ from the model's weights.
    averaging_optimizer: Optional[str] = optional()
    #: `Request.allow`, so that the `verify` command judges as the test did.
    allow: Optional[List[str]] = field(default=None, metadata={"key": "left_out", "optional": True})
    resume: Optional[Resume] = optional()
    #: Only in the bundle of a resumed `fit`.
    course: Optional[Course] = optional()
    #: Whether the bundle holds what `probes/gradients.py` observed.
    gradients: Optional[bool] = optional()
    artifacts: List[Artifact] = field(default_factory=list)
    #: Whether the bundle is a baseline.
    baseline: Optional[bool] = optional()
    #: The id of the test that owns the baseline.
    test: Optional[str] = optional()
