"""The constructor arguments of one layer, loss, metric or optimizer, as its attributes hold them.

Comparing `get_config()` would show nothing: a key that it leaves out is missing on both sides.
"""

from __future__ import annotations

import contextlib
import enum
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Collection, Dict, Iterable

import numpy as np
import tensorflow as tf

from ... import internals
from ...bundle import tree
from ...errors import blame
from .. import layers, objects
from ..variables import Variable, is_variable
from . import constructors, methods, privacy, values
from .values import Name

#: Objects of these classes count by their own settings, where they are the value of one.
_NESTED_CLASSES = ("Initializer", "Regularizer", "Constraint", "LearningRateSchedule", "Loss")
_LONGEST_ARRAY = 1000


@dataclass(frozen=True)
class Settings:
    """Each dict has a `values.literal` for what is plain data. Nothing else can be compared."""

    name: str
    class_name: str
    arguments: Dict[str, str]
    #: The other attributes that only its constructor sets, and that may hold an argument.
    derived: Dict[str, str]
    #: All that the project's code assigns. These may differ with nothing lost.
    assigned: Dict[str, str]
    #: The attributes that the project's `save_assets` reads.
    assets: Dict[str, str] = field(default_factory=dict)


def describe_settings(source: Any, public: Collection[str] | None) -> Settings:
    """`public` has the strings of the whole model that may be shown. None shows every string."""
    arguments = literals(constructors.held_arguments(source), source, public)
    if layers.is_model(source):
        # A model loads with the global policy, and leaves the computing to its layers.
        arguments.pop("dtype", None)
    elif layers.is_layer(source):
        arguments["dtype"] = repr(str(internals.COMPUTE_DTYPE.get(source)))

    assigned = set(methods.assigning_methods(source))
    if objects.is_a(source, "Metric"):
        # Keras's own metrics pass arguments on too, as `num_thresholds` to `thresholds`.
        assigned.update(name for name in vars(source) if not name.startswith("_"))
        # A metric of Keras 2 holds its dtype only in a policy. Only the project's own config can
        # lose it: the metrics that `compile` makes anew follow the global policy.
        if blame.is_project_code(type(source).get_config):
            arguments["dtype"] = repr(str(getattr(source, "dtype", None)))

    return Settings(
        name=str(getattr(source, "name", None) or ""),
        class_name=type(source).__name__,
        arguments=arguments,
        derived=_attribute_literals(source, methods.derived_attributes(source), public),
        assigned=_attribute_literals(source, sorted(assigned), public),
        assets=_attribute_literals(source, methods.asset_attributes(source), public),
    )


def may_be_filled_by_calls(value: object) -> bool:
    """A list or dict can be a cache or a log, which calls fill without assigning to it."""
    return isinstance(value, (list, dict))


def _attribute_literals(
    source: object, names: Iterable[str], public: Collection[str] | None
) -> dict[str, str]:
    attributes = {name: vars(source)[name] for name in names if name in vars(source)}
    for name, value in attributes.items():
        # A list of words that was made from a set has another order in each process.
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            attributes[name] = sorted(value)
    return literals(attributes, source, public)


def literals(
    attributes: dict[str, object], source: object, public: Collection[str] | None
) -> dict[str, str]:
    """Returns the text of each value that is plain data. `source` holds them."""
    texts = {}
    for name, value in attributes.items():
        with contextlib.suppress(Exception):
            if name == "learning_rate" and is_variable(value):
                value = Variable(value).read()
            texts[name] = values.literal(
                _normalised(value, public), privacy.public_for(source, public)
            )
    return texts


def _normalised(value: Any, public: Collection[str] | None) -> Any:
    """Plain data without what a config changes harmlessly, such as a tuple to a list.

    Raises for a value that has no such form.
    """
    items = tree.children(value)
    if items is not None:
        return _normalised_container(value, items, public)
    if isinstance(value, tf.Tensor) and value.dtype != tf.string:
        return _normalised(value.numpy(), public)
    if isinstance(value, (np.ndarray, np.generic)):
        if value.size > _LONGEST_ARRAY:
            return Name(f"shape {value.shape}")
        return _normalised(value.tolist(), public)
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.6g}")
    if tree.is_constant(value):
        return value
    if isinstance(value, enum.Enum) and isinstance(value, (str, int)):
        return value.value  # A config holds that, and it compares equal to the member.
    if isinstance(value, (tf.DType, enum.Enum)):
        return Name(value.name)
    if inspect.isroutine(value):
        return Name(value.__name__)
    if objects.is_a(value, *_NESTED_CLASSES):
        return Name(_as_constructor_call(value, public))
    raise TypeError(value)


def _normalised_container(
    container: Any, items: list[tuple[object, object]], public: Collection[str] | None
) -> object:
    def normalised_item(item: object) -> object:
        # An initialiser has done its work, so it must not make the value that holds it differ.
        if objects.is_a(item, "Initializer"):
            return Name("an initialiser")
        return _normalised(item, public)

    if not isinstance(container, Mapping):
        return [normalised_item(item) for _, item in items]
    if "class_name" in container:
        raise TypeError("the config of an object, which its owner may keep as it was given")
    by_key = {str(key): normalised_item(item) for key, item in items}
    return {key: by_key[key] for key in sorted(by_key)}


def _as_constructor_call(source: object, public: Collection[str] | None) -> str:
    texts = literals(constructors.held_arguments(source), source, public)
    derived = _attribute_literals(source, methods.derived_attributes(source), public)
    for name, literal in derived.items():
        if not may_be_filled_by_calls(vars(source)[name]):
            texts[name] = literal
    # An initialiser's seed has done its work by the time that a model is saved.
    arguments = [f"{name}={literal}" for name, literal in texts.items() if "seed" not in name]
    return f"{type(source).__name__}({', '.join(arguments)})"
