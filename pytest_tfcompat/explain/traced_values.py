"""Finds the Python values that a `tf.function` reads, and that one of its traces does not hold."""

from __future__ import annotations

import inspect
from typing import Any, Iterable, Iterator, NamedTuple

import numpy as np
import tensorflow as tf

from .. import internals
from ..bundle.description import Value
from ..errors import blame
from ..subjects.description import constructors, methods, values


class Read(NamedTuple):
    #: As the function's code has it: `self.temperature`, or the name of a global.
    name: str
    now: Value


def outdated(function: Any, parts: Iterable[object]) -> list[Read]:
    """A number is outdated if a trace has no such constant. Any other value may be.

    `parts` are the model's layers and modules, of which the function may be a method.
    """
    numbers, others = [], []
    with blame.ignoring_model_errors():
        list_traces = internals.TRACES.get(function)
        by_trace = [_constants(trace.graph) for trace in list_traces()] if list_traces else []
        for name, value in _plain_values(function.python_function, parts):
            read = Read(name, values.describe_value(value))
            if isinstance(value, (bool, str, type(None))):
                others.append(read)
            elif not all(_holds(constants, value) for constants in by_trace):
                numbers.append(read)
    return numbers or others


def _plain_values(body: Any, parts: Iterable[object]) -> Iterator[tuple[str, object]]:
    function = _innermost(body)
    names = methods.names_in(function.__code__)
    held: dict[str, object] = {}
    for name in sorted(names & function.__globals__.keys()):
        held[name] = function.__globals__[name]
    held.update(inspect.getclosurevars(function).nonlocals)
    for instance in filter(lambda part: _has_method(part, function), parts):
        for name in list(names):
            names |= methods.reached_from(name, type(instance))
        for name in sorted(names & vars(instance).keys() - set(constructors.NOT_SETTINGS)):
            held[f"self.{name}"] = vars(instance)[name]
    for name, value in held.items():
        if isinstance(value, (bool, int, float, str, np.ndarray, np.number)):
            yield name, value


def _innermost(function: Any) -> Any:
    return inspect.unwrap(getattr(function, "__func__", function))


def _has_method(part: object, function: Any) -> bool:
    for base in type(part).__mro__:
        member = vars(base).get(function.__name__)
        body = _innermost(getattr(member, "python_function", member))
        if getattr(body, "__code__", None) is function.__code__:
            return True
    return False


def _constants(graph: tf.Graph) -> list[np.ndarray]:
    graph_def = graph.as_graph_def()
    nodes = list(graph_def.node)
    for function in graph_def.library.function:
        nodes += function.node_def
    return [tf.make_ndarray(node.attr["value"].tensor) for node in nodes if node.op == "Const"]


def _holds(constants: list[np.ndarray], value: Any) -> bool:
    for constant in constants:
        is_number = constant.dtype.kind in "fiu"
        if is_number and constant.shape == np.shape(value) and np.allclose(constant, value, atol=0):
            return True
    return False
