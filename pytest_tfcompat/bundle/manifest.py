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

#: Version 2 adds further calls, and the optional fields about them, devices and backends.
VERSION = 2


class Needs(enum.IntEnum):
    """What loading imports. A process is reused only for a job that needs at least as much."""

    TENSORFLOW = 0
    KERAS = 1
    #: Gets a new process whose runtime has not started, since an import may configure it.
    PROJECT_CODE = 2


@dataclass(frozen=True)
class StoredFormat:
    """A `Format` object: its attributes, and either its built-in name or the project's class."""

    options: Any
    built_in: Optional[str] = optional()
    class_: Optional[Reference] = field(default=None, metadata={"key": "class", "optional": True})


@dataclass(frozen=True)
class Match:
    """Marks a file that is another model than the original, and must answer as that did."""

    #: The method or signature that the user named.
    method: Optional[str] = optional()
    #: The folder of the SavedModel whose interface it must keep.
    replaces: Optional[str] = optional()
    #: Whether the reference is a file of the same format, and so has the same clients.
    has_same_clients: bool = False


@dataclass(frozen=True)
class Artifact:
    """The files that one format wrote, and the code that loading them takes."""

    name: str
    #: Its place among the formats that were asked for.
    position: int
    folder: str
    format: StoredFormat
    #: Whether a converter has yet to finish the file.
    converts: bool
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
    #: Set if there is nothing to load: saving was skipped, or failed.
    outcome: Optional[Outcome] = optional()
    #: Whether it is a copy of the user's own file.
    copied: Optional[bool] = optional()
    match: Optional[Match] = optional()


@dataclass(frozen=True)
class Resume:
    """About the training step that the bundle holds."""

    #: Whether the step gave the same weights twice.
    repeatable: bool
    largest_move: float
    #: For a model with a distribution strategy of several replicas.
    replicas: Optional[int] = optional()


@dataclass(frozen=True)
class Manifest:
    device: str
    version: int = VERSION
    saved_with: Optional[Runtime] = None
    keras_flavour: Optional[str] = None
    #: Keras's backend, where that was not TensorFlow.
    backend: Optional[str] = optional()
    #: Whether the original could use a GPU, whatever `device` is.
    had_gpu: Optional[bool] = optional()
    #: Set where `device` was not asked for, and is only where the variables were.
    load_device: Optional[str] = optional()
    #: What to report if the original did not run on `device`.
    strayed: Optional[str] = None
    #: How to call the model: see `Subject`.
    method: Optional[str] = None
    spreads: bool = False
    compute_dtype: str = "float32"
    #: For several inputs, or a file's: what they are called.
    input_ports: Optional[Ports] = optional()
    #: See `Subject` for these four.
    signature: Optional[str] = optional()
    kind: Optional[str] = optional()
    is_flat: Optional[bool] = optional()
    is_quantised: Optional[bool] = optional()
    #: The names that the user gave to the outputs, which clients will ask for.
    named_outputs: Optional[List[str]] = optional()
    #: Output paths by their other names, and the paths of the outputs that are random.
    output_names: Dict[str, str] = field(default_factory=dict)
    random: List[str] = field(default_factory=list)
    #: By output path: see `Tolerances`.
    noise: Dict[str, float] = field(default_factory=dict)
    rtol: Dict[str, float] = field(default_factory=dict)
    atol: Dict[str, float] = field(default_factory=dict)
    #: `noise` for each variant of the inputs. One that is too unstable to judge by has none.
    variant_noise: Optional[Dict[str, Dict[str, float]]] = optional()
    #: Whether an output carries a Keras mask.
    masked: Optional[bool] = optional()
    #: The calls for which the bundle holds `Observation.ties`.
    calls_with_ties: Optional[List[str]] = optional()
    #: State that Keras's files do not hold: whether a stateful layer had seen inputs, and a
    #: layer with a seed of its own that draws in training.
    had_recurrent_state: Optional[bool] = optional()
    seeded_layer: Optional[str] = optional()
    #: `Request.allow`, so that the `verify` command judges as the test did.
    allow: Optional[List[str]] = field(default=None, metadata={"key": "left_out", "optional": True})
    resume: Optional[Resume] = optional()
    #: Whether the bundle holds what `probes/gradients.py` observed.
    gradients: Optional[bool] = optional()
    artifacts: List[Artifact] = field(default_factory=list)
    #: For a baseline: True, and the id of the test that owns it.
    baseline: Optional[bool] = optional()
    test: Optional[str] = optional()
