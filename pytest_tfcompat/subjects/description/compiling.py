"""What a Keras model's `compile` was given."""

from __future__ import annotations

from typing import Any, Collection

import tensorflow as tf

from ... import internals
from ..variables import Variable, is_variable
from .settings import Settings, literals

#: The arguments that hold objects, whose own settings are compared like a layer's.
_OF_OBJECTS = ("loss", "metrics", "weighted_metrics")
#: The arguments that say how the steps are run, with their defaults.
OF_EXECUTION = {"run_eagerly": False, "steps_per_execution": 1}


def arguments(model: object) -> dict[str, Any]:
    """Those that were passed and are not None. It is empty for a model that is not compiled."""
    given = getattr(internals.COMPILE_ARGUMENTS.get(model), "config", {})
    return {name: value for name, value in given.items() if value is not None}


def describe(model: object, public: Collection[str] | None) -> Settings | None:
    """The arguments that can be compared. None if the model is not compiled."""
    given = arguments(model)
    if not given:
        return None
    weights = tf.nest.map_structure(_value_of, given.get("loss_weights"))
    described = literals({"loss_weights": weights}, model, public)
    for name in _OF_OBJECTS:
        # Loading nests these in its own way, so only a loss of the whole argument can be told.
        is_given = any(item is not None for item in tf.nest.flatten(given.get(name)))
        described[name] = "given" if is_given else "None"
    for name, default in OF_EXECUTION.items():
        described[name] = repr(given.get(name, default))
    return Settings("", "compile()", described, derived={}, assigned={})


def _value_of(weight: object) -> object:
    return Variable(weight).read() if is_variable(weight) else weight
