"""What a model does. The original and the loaded model go through this same code."""

from __future__ import annotations

import textwrap
from typing import Any, Mapping

import numpy as np

from ..bundle import tree
from ..bundle.observation import NamedCall, Observation
from ..subjects.base import Subject
from ..subjects.variables import by_name


def witness(inputs: Any) -> str:
    """A line that shows the inputs of a call. The bundle holds them whole."""
    with np.printoptions(precision=4, threshold=12, edgeitems=2):
        shown = [f"{one.shape} {one}" for one in tree.flatten(inputs)[0]]
    return "input: " + textwrap.shorten("; ".join(shown), 240, placeholder=" ...")


def observe(subject: Subject, calls: list[NamedCall], known: Mapping[str, Any]) -> Observation:
    """`known` has the outputs of calls that need not be made again."""
    outputs = {name: known[name] if name in known else subject.call(one) for name, one in calls}
    return Observation(calls, outputs, weights(subject))


def weights(subject: Subject) -> Mapping[str, Any] | None:
    """These are live variables: use them before the model is called again."""
    found = subject.weights()
    return None if found is None else by_name(found)
