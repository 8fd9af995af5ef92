"""What a model is made of, as data. `subjects/description/` makes it.

Users' baselines hold these field names in `evidence.json`, so never rename one. An old baseline
lacks the newer fields, and so whoever reads one must draw no conclusion from its default.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Dict, List, Optional

from ..text import printable
from .records import optional


@dataclass(frozen=True)
class Value:
    """A Python value in a few bytes: enough to show it, and to see whether it has changed.

    `Value()` stands for one that is missing, or of which nothing may be stored.
    """

    #: Such as `int`, `tuple`, `array`, `function`, `Optimizer` or `object`.
    type: str = optional()
    text: str = optional()
    #: Equal for equal values. Of an object, it covers only the class.
    digest: str = optional()
    #: True unless the value is plain data, an array or a function.
    opaque: Optional[bool] = optional()
    #: For a list of words or numbers: a digest that ignores their order, and whether all are words.
    unordered: Optional[str] = optional()
    words: Optional[bool] = optional()
    #: For a vocabulary: whether `adapt()` learned it.
    adapted: Optional[bool] = optional()
    #: For a function: True if it is the project's own.
    custom: Optional[bool] = optional()
    #: Whether `text` has only the length of a string that is not in the model's config.
    withheld: Optional[bool] = optional()
    #: Only during an experiment: the whole value, in a list, for `values.restore`.
    content: Any = field(default=None, compare=False, metadata={"optional": True})

    def is_same(self, other: Value) -> bool:
        """A set has the digest of its sorted list, though code can tell the two apart."""
        return self.digest == other.digest and (self.type == "set") == (other.type == "set")

    @property
    def is_plain(self) -> bool:
        return self.type is not None and not self.opaque

    @property
    def can_be_restored(self) -> bool:
        return self.content is not None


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
    """What went into a layer and came out of it, the first time that a call reached it."""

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
        return [sample for sample in self.input if sample.dtype != "bool"]

    @property
    def masks(self) -> list[Sample]:
        return [sample for sample in self.input if sample.dtype == "bool"]


@dataclass
class Layer:
    """A Keras layer or model, or a `tf.Module`. An outline has only the first group of fields."""

    #: Its position in the model, such as `/2/0`. The root's is empty.
    key: str
    name: str
    class_name: str = field(metadata={"key": "class"})
    #: Whether the class is the project's own.
    custom: bool
    #: The base classes that are not the project's.
    bases: List[str]
    #: The keys of its direct sublayers. One that is shared has its key from its first parent.
    sublayers: Optional[List[str]] = optional()

    #: The methods that the project's classes define for it.
    defines: List[str] = field(default_factory=list)
    #: For a class of the project's: its module and qualified name.
    home: Optional[str] = optional()
    #: The constructor's arguments, and their defaults.
    arguments: List[str] = field(default_factory=list)
    defaults: Dict[str, Value] = field(default_factory=dict)
    #: The arguments that play no part in what it does.
    inert: Optional[List[str]] = optional()
    #: Its attributes that are plain data.
    attributes: Dict[str, Value] = field(default_factory=dict)
    #: None if `get_config()` failed, or was not asked.
    config: Optional[Dict[str, Value]] = optional()
    #: After a failed load: the arguments that are off their defaults, and not in the config.
    dropped: Optional[List[str]] = optional()
    trainable: bool = True
    policy: Optional[str] = optional()
    weights: List[Weight] = field(default_factory=list)
    vocabulary: Optional[Value] = optional()
    #: By attribute path: the variables that are not among the weights, and the sublayers' names.
    loose: Dict[str, Weight] = field(default_factory=dict)
    held: Dict[str, str] = field(default_factory=dict)
    #: Class attributes that hold layers or variables.
    on_class: List[str] = field(default_factory=list)
    #: What its methods use that gives another result in each process, such as `hash`.
    by_process: Optional[List[str]] = optional()
    #: The attributes of Keras's own that the class's code assigns, such as `_layers`.
    reserved: Optional[List[str]] = optional()
    #: By attribute: the method that puts a sublayer there, if no constructor or build() calls it.
    made_late: Optional[Dict[str, str]] = optional()
    #: By attribute path: what calls may move on. It is `dataset`, `iterator`, `generator`, `table`,
    #: or `attribute` for a plain one that the class's own call assigns.
    moved_by_calls: Optional[Dict[str, str]] = optional()
    #: For a functional model: the concrete tensors that its layers were called with.
    constants: Optional[List[Value]] = optional()
    #: Whether `call()` defaults to `training=True`.
    training_default: Optional[bool] = optional()

    #: What it did in the first call, in the others by name, and in a call without `training`.
    call: Optional[LayerCall] = optional()
    later_calls: Dict[str, LayerCall] = field(default_factory=dict)
    by_default: Optional[LayerCall] = optional()
    #: How many regularisation losses it had after a call, with those of its sublayers.
    losses: Optional[int] = optional()
    #: Whether its output had a Keras mask in a call.
    passes_mask: Optional[bool] = optional()

    @property
    def known_config(self) -> dict[str, Value]:
        """The config, or an empty one where that is unknown."""
        return self.config or {}

    def configured(self, key: str) -> Value:
        return self.known_config.get(key, Value())

    def attribute(self, name: str) -> Value:
        return self.attributes.get(name, Value())

    def is_within(self, outer: Layer) -> bool:
        """Whether it is `outer` itself, or one of its sublayers at any depth."""
        return f"{self.key}/".startswith(f"{outer.key}/")

    def __str__(self) -> str:
        return printable(f"{self.name} ({self.class_name})")


@dataclass
class Description:
    """One side of a check: the original, or the model that is compared with it."""

    kind: str = ""
    #: Parents come before their sublayers.
    layers: List[Layer] = field(default_factory=list)
    #: The names in the process's registry of custom objects.
    registered: Optional[List[str]] = optional()
    #: Tracebacks of the plugin's own faults while it described or explained this.
    faults: List[str] = field(default_factory=list)

    #: Whether it is a quantised file.
    is_quantised: Optional[bool] = optional()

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

    # Only for the loaded side:
    #: The range that an input is quantised for, if the check's inputs do not suit it.
    unsuited_range: Optional[List[float]] = optional()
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
        for layer in self.layers:
            if not layer.custom:
                continue
            in_config = {value.digest for value in layer.known_config.values()}
            for values in (layer.attributes, layer.defaults, layer.known_config):
                for name, value in values.items():
                    has_string = "'" in (value.text or "") or '"' in (value.text or "")
                    if value.withheld:
                        values[name] = Value(value.type, value.text, withheld=True)
                    elif has_string and value.digest not in in_config:
                        values[name] = Value(value.type, "<withheld>", withheld=True)
