"""Calls a user's `tf.function`s without adding traces, which get saved and could hide a fault."""

from __future__ import annotations

import contextlib
import contextvars
from typing import TYPE_CHECKING, Any, ContextManager, Iterator
from unittest import mock

import tensorflow as tf

from .. import internals
from ..errors import blame
from ..errors.blame import is_project_code

if TYPE_CHECKING:
    from tensorflow.types.experimental import PolymorphicFunction

#: The class of what `tf.function` returns.
Function = type(tf.function(lambda: None))

_compiles_anew = contextvars.ContextVar("compiles_anew", default=False)


@contextlib.contextmanager
def compiling_anew() -> Iterator[None]:
    """Makes `StandIns` copy each function that XLA compiles, even one that has a trace.

    XLA's cache ignores the TensorFloat-32 flag, so the check and the user's own calls would
    otherwise run each other's code.
    """
    token = _compiles_anew.set(True)
    try:
        yield
    finally:
        _compiles_anew.reset(token)


def _needs_compiling(function: PolymorphicFunction) -> bool:
    return _compiles_anew.get() and bool(internals.JIT_COMPILE.get(function))


def has_traces(function: PolymorphicFunction) -> bool:
    """Whether a `tf.function` has been traced at least once."""
    get_tracing_count = getattr(function, "experimental_get_tracing_count", None)
    if get_tracing_count:
        return bool(get_tracing_count())
    return internals.OLD_TRACE.get(function) is not None


def _has_usable_traces(function: PolymorphicFunction) -> bool:
    return has_traces(function) and not _needs_compiling(function)


class StandIns:
    """Sends each call that would add a trace to a user's function to a copy of that function.

    A trace that exists is used, even a stale one, since that is what the user's own call runs.
    """

    def __init__(self) -> None:
        #: Each function with its copy, under the `id` of either. Holding both keeps the ids valid.
        self._copies: dict[int, tuple[PolymorphicFunction, PolymorphicFunction]] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Redirects the calls of `tf.function`s that the block makes."""
        original_call = Function.__call__

        @tf.autograph.experimental.do_not_convert
        def redirect(*all_args: Any, **kwargs: Any) -> Any:
            function, *args = all_args  # Unnamed, since `kwargs` may hold any name.
            stand_in = self._stand_in(function)
            if stand_in is not function and _has_usable_traces(function):
                with contextlib.suppress(_NoSuchTrace), _refusing_to_trace(function):
                    return original_call(function, *args, **kwargs)
            return original_call(stand_in, *args, **kwargs)

        with mock.patch.object(Function, "__call__", redirect):
            yield

    def _stand_in(self, function: PolymorphicFunction) -> PolymorphicFunction:
        """Returns the copy of a function, or the function itself if it needs no copy."""
        if id(function) in self._copies:
            _, copy = self._copies[id(function)]
            return copy
        # A traced function with an input_signature can gain no further trace.
        if function.input_signature is not None and _has_usable_traces(function):
            return function
        if not is_project_code(function.python_function):
            return function
        copy = _untraced_copy(function)
        self._copies[id(function)] = function, copy
        self._copies[id(copy)] = function, copy
        return copy


class _NoSuchTrace(Exception):
    """None of a function's traces fits the arguments of a call."""


def _refusing_to_trace(function: PolymorphicFunction) -> ContextManager[object]:
    """Returns a context in which tracing this function raises `_NoSuchTrace`."""
    trace = internals.TRACE.load()

    def trace_unless_refused(name: str, *args: Any, **kwargs: Any) -> tf.Graph:
        if name == internals.FUNCTION_NAME.get(function):
            raise _NoSuchTrace
        return trace(name, *args, **kwargs)

    module = next(internals.TRACE.holders())
    return mock.patch.object(module, internals.TRACE.names[0], trace_unless_refused)


@contextlib.contextmanager
def eagerly(retracing: bool = False) -> Iterator[dict[int, PolymorphicFunction]]:
    """Runs the project's `tf.function`s as Python, so that intercepted layers see real values.

    With `retracing`, a graph that calls such a function gets a new trace of it too. The context
    gives a dict, which collects each function that has run as Python, by its `id`.
    """
    original_call = Function.__call__
    run_as_python: dict[int, PolymorphicFunction] = {}

    @tf.autograph.experimental.do_not_convert
    def run_body(*all_args: Any, **kwargs: Any) -> Any:
        function, *args = all_args  # Unnamed, since `kwargs` may hold any name.
        if is_project_code(function.python_function):
            if tf.executing_eagerly():
                run_as_python[id(function)] = function
                return blame.call(function.python_function, *args, **kwargs)
            if retracing:
                return original_call(_untraced_copy(function), *args, **kwargs)
        return original_call(function, *args, **kwargs)

    with mock.patch.object(Function, "__call__", run_body):
        yield run_as_python


def _untraced_copy(function: PolymorphicFunction) -> PolymorphicFunction:
    options = {"autograph": internals.AUTOGRAPH.get(function)}
    jit_compile = internals.JIT_COMPILE.get(function)
    if jit_compile is not None:
        options["jit_compile"] = jit_compile
    return tf.function(function.python_function, function.input_signature, **options)
