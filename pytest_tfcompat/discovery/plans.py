"""Turns a call that a test made into the arguments of `tf_roundtrip`, in several ways to try."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..bundle import tree
from ..bundle.tree import Tree
from ..results import UsageError
from ..subjects import layers
from ..subjects.call import CallArguments
from . import methods
from .sightings import Sighting


@dataclass(frozen=True)
class Plan:
    """The arguments of `tf_roundtrip`, apart from the subject."""

    inputs: Tree
    options: dict[str, Any]
    #: If set, the subject is a module that is first exported with this input signature.
    specs: list[tf.TypeSpec] | None = None

    def with_options(self, **options: Any) -> Plan:
        return replace(self, options={**self.options, **options})


def plans_for(subject: object, sighting: Sighting) -> list[Plan]:
    """Return the plans to try in turn, until the original accepts one."""
    call, method = sighting.call, sighting.method
    if call is None or method is None:
        return [Plan(inputs=None, options={})]

    plans = []
    for inputs in _calls_to_try(call):
        if methods.needs_export(subject, method):
            for any_batch_size in (True, False):
                specs = methods.input_signature(inputs, any_batch_size)
                plans.append(Plan(inputs, {"method": methods.SERVE}, specs))
        else:
            options = {} if method == "__call__" else {"method": method}
            plans.append(Plan(_as_inputs(inputs, subject), options))
    return plans


def _calls_to_try(call: CallArguments) -> list[CallArguments]:
    """Return the call with its uniform arrays varied, if it has any, and then the call as it is."""
    varied_call = tree.map_leaves(_vary_if_uniform, call)
    for original, varied in zip(methods.tensors_of(call), methods.tensors_of(varied_call)):
        if varied is not original:
            return [varied_call, call]
    return [call]


def _vary_if_uniform(leaf: object) -> object:
    """Scale each element of a float array by a random factor, if all are the same number.

    Tests often pass all ones, on which many a lost argument makes no difference.
    """
    if not isinstance(leaf, np.ndarray) or leaf.dtype.kind != "f" or leaf.size <= 1:
        return leaf
    first = leaf.flat[0]
    if (leaf != first).any():
        return leaf
    factors = np.round(np.random.default_rng(0).uniform(0.1, 1.0, leaf.shape), 2)
    return ((first or 1.0) * factors).astype(leaf.dtype)


def _as_inputs(call: CallArguments, subject: object) -> Tree:
    """Return the call as a user would pass it to `tf_roundtrip`."""
    if not layers.is_layer(subject):
        return call
    # A layer's only argument goes by itself, so that a Python number or string becomes a tensor.
    if len(call.args) == 1 and not call.kwargs:
        (argument,) = call.args
        return np.array(argument) if tree.is_constant(argument) else argument
    if not methods.tensors_of(call):
        raise UsageError("it is called with no tensor, and a model cannot be built around it")
    return call
