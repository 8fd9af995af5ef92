"""Facts about a model, for diagnosis.

`subjects/description/evidence` gathers them, and baselines store their keys.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Dict, List, Optional

from ..text import printable
from .proof import Proof
from .records import optional


@dataclass(frozen=True)
class Value:
    """An attribute or config entry in a few bytes. Empty for one that is no plain data."""

    type: str = optional()
    text: str = optional()
    digest: str = optional()
    #: For a list of words or numbers: a digest that ignores their order; and if all are words.
    unordered: Optional[str] = optional()
    words: Optional[bool] = optional()
    #: For a vocabulary: whether `adapt()` learned it.
    adapted: Optional[bool] = optional()
    #: For a function: True if it is the project's own.
    custom: Optional[bool] = optional()
    #: Whether `text` has only the length of a string that is not in the model's config.
    withheld: Optional[bool] = optional()

    def __bool__(self) -> bool:
        return self.type is not None


@dataclass(frozen=True)
class Weight:
    name: str
    shape: List[int]
    digest: str
    #: Equal for two weights that are one variable.
    id: int
    #: Missing in the oldest baselines.
    path: str = ""


@dataclass(frozen=True)
class Sample:
    """A few of a tensor's values."""

    dtype: str
    shape: List[int]
    values: List[float]


@dataclass(frozen=True)
class LayerCall:
    #: How many layers had finished before this one.
    order: int
    input: List[Sample]
    output: List[Sample]
    #: The keyword arguments that the model's own code gave it, such as `use_causal_mask`.
    options: Optional[Dict[str, str]] = optional()
    #: `list` or `dict`, if its first argument was not a tensor.
    nesting: Optional[str] = optional()
    #: The types of the arguments that are neither tensors nor plain data.
    objects: Optional[List[str]] = optional()

    @property
    def data(self) -> list[Sample]:
        """Its inputs without the masks."""
        return [one for one in self.input if one.dtype != "bool"]


@dataclass
class Layer:
    """A Keras layer or model, or a `tf.Module`."""

    #: Its position in the model, such as `/2/0`. The root's is empty.
    key: str
    name: str
    class_name: str = field(metadata={"key": "class"})
    #: Whether the class is the project's own.
    custom: bool
    #: The base classes that are not the project's, and the methods of those that are.
    bases: List[str]
    defines: List[str]
    arguments: List[str]
    attributes: Dict[str, Value]
    trainable: bool
    weights: List[Weight]
    #: By attribute path: variables that are not among the weights, and the names of sublayers.
    loose: Dict[str, Weight]
    held: Dict[str, str]
    #: Class attributes that hold layers or variables.
    on_class: List[str]
    defaults: Dict[str, Value] = field(default_factory=dict)
    #: What its methods use that gives another result in each process, such as `hash`.
    by_process: Optional[List[str]] = optional()
    #: The attributes of Keras's own that the class's code assigns, such as `_layers`.
    reserved: Optional[List[str]] = optional()
    policy: Optional[str] = optional()
    #: By attribute: the method that puts a sublayer there, if no constructor or build() calls it.
    made_late: Optional[Dict[str, str]] = optional()
    #: For a class of the project's: its module and qualified name.
    home: Optional[str] = optional()
    #: For a functional model: the concrete tensors that its layers were called with.
    constants: Optional[List[Value]] = optional()
    #: Whether `call()` defaults to `training=True`.
    training_default: Optional[bool] = optional()
    #: How many regularisation losses it had after a call, with those of its sublayers.
    losses: Optional[int] = optional()
    #: Whether its output had a Keras mask in a call.
    passes_mask: Optional[bool] = optional()
    config: Optional[Dict[str, Value]] = optional()
    #: After a failed load: the arguments that the layer needs, and its config leaves out.
    dropped: Optional[List[str]] = optional()
    vocabulary: Optional[Value] = optional()
    #: What it did in the first call, in the others by name, and in a call without `training`.
    call: Optional[LayerCall] = optional()
    later_calls: Dict[str, LayerCall] = field(default_factory=dict)
    by_default: Optional[LayerCall] = optional()

    @property
    def settings(self) -> dict[str, Value]:
        """The config; empty if `get_config()` failed or was not asked."""
        return self.config or {}

    def configured(self, key: str) -> Value:
        return self.settings.get(key, Value())

    def is_within(self, outer: Layer) -> bool:
        """Whether it is `outer` itself, or one of its sublayers at any depth."""
        return f"{self.key}/".startswith(f"{outer.key}/")

    def __str__(self) -> str:
        return printable(f"{self.name} ({self.class_name})")


@dataclass
class Evidence:
    kind: str = ""
    layers: List[Layer] = field(default_factory=list)
    #: The names in the process's registry of custom objects.
    registered: Optional[List[str]] = optional()
    #: Tracebacks of the plugin's own faults while it gathered this.
    faults: List[str] = field(default_factory=list)

    # Only for the original:
    op_types: List[str] = field(default_factory=list)
    #: Variables that a call reads and no attribute leads to; and those that a call changes.
    unreachable: List[str] = field(default_factory=list)
    state: List[str] = field(default_factory=list)
    #: The shapes and dtypes of the check's inputs, and the shapes of the model's first call.
    inputs: List[List[int]] = field(default_factory=list)
    input_dtypes: List[str] = field(default_factory=list)
    first_called_with: List[Optional[List[Optional[int]]]] = field(default_factory=list)
    declares_inputs: Optional[bool] = optional()
    is_tf_function: Optional[bool] = optional()
    #: By `Outcome.fingerprint`, so that the `verify` command need not repeat the experiments.
    proofs: Optional[Dict[str, Proof]] = optional()

    # Only for the loaded side:
    #: The keys of the layers that loading left unbuilt.
    unbuilt: List[str] = field(default_factory=list)
    #: What the builder uses that gives another result in each process, such as `set`.
    by_process: Optional[List[str]] = optional()
    #: After a failed load: the names of Keras's own classes and functions.
    keras_names: Optional[List[str]] = optional()

    def forget_private_strings(self) -> None:
        """For a baseline: even a digest would let its readers guess a short password.

        An early baseline holds the strings themselves, and those must not be shown either.
        """
        for layer in (layer for layer in self.layers if layer.custom):
            stored = {value.digest for value in layer.settings.values()}
            for values in (layer.attributes, layer.defaults, layer.settings):
                for name, value in values.items():
                    has_string = "'" in (value.text or "") or '"' in (value.text or "")
                    if value.withheld:
                        values[name] = Value(value.type, value.text, withheld=True)
                    elif has_string and value.digest not in stored:
                        values[name] = Value(value.type, "<withheld>", withheld=True)
