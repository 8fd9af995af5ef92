"""Calls a user's `tf.function`s without adding traces, which get saved and could hide a fault."""

from __future__ import annotations

import contextlib
import contextvars
from typing import Any, ContextManager, Iterator
from unittest import mock

import tensorflow as tf

from .. import internals
from ..errors import blame
from ..errors.blame import is_project_code

Function = type(tf.function(lambda: None))


_compiles_anew = contextvars.ContextVar("compiles_anew", default=False)


@contextlib.contextmanager
def compiling_anew() -> Iterator[None]:
    """In the block, `StandIns` copies each function that XLA compiles, even if it has a trace.

    XLA's cache ignores the TensorFloat-32 flag, so the check and the user's own calls would
    otherwise run each other's code.
    """
    token = _compiles_anew.set(True)
    try:
        yield
    finally:
        _compiles_anew.reset(token)


def _needs_compiling(function: Any) -> bool:
    return _compiles_anew.get() and bool(internals.JIT_COMPILE.get(function))


def has_traces(function: Any) -> bool:
    counter = getattr(function, "experimental_get_tracing_count", None)
    return bool(counter()) if counter else internals.OLD_TRACE.get(function) is not None


class StandIns:
    """A call that would add a trace to a user's function goes to a copy of the function.

    A trace that exists is used, even a stale one, since that is what the user's own call runs.
    """

    def __init__(self) -> None:
        self._copies: dict[int, tuple[Any, Any]] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        call = Function.__call__

        @tf.autograph.experimental.do_not_convert
        def redirect(function: Any, *args: Any, **kwargs: Any) -> Any:
            stand_in = self._stand_in(function)
            if stand_in is not function and has_traces(function) and not _needs_compiling(function):
                with contextlib.suppress(_NoSuchTrace), _refusing_to_trace(function):
                    return call(function, *args, **kwargs)
            return call(stand_in, *args, **kwargs)

        with mock.patch.object(Function, "__call__", redirect):
            yield

    def _stand_in(self, function: Any) -> Any:
        if id(function) not in self._copies:
            # A traced function with an input_signature can gain no further trace: call it as it is.
            settled = function.input_signature is not None and has_traces(function)
            if (settled and not _needs_compiling(function)) or not is_project_code(
                function.python_function
            ):
                return function
            copy = _copy(function)
            self._copies[id(function)] = self._copies[id(copy)] = function, copy
        return self._copies[id(function)][1]


class _NoSuchTrace(Exception):
    pass


def _refusing_to_trace(function: Any) -> ContextManager[Any]:
    trace = internals.TRACE.load()

    def refuse(name: str, *args: Any, **kwargs: Any) -> Any:
        if name == internals.FUNCTION_NAME.get(function):
            raise _NoSuchTrace
        return trace(name, *args, **kwargs)

    return mock.patch.object(next(internals.TRACE.holders()), internals.TRACE.names[0], refuse)


@contextlib.contextmanager
def eagerly(retracing: bool = False) -> Iterator[set[int]]:
    """Run the Python bodies of `tf.function`s, so that intercepted layers see real values.

    With `retracing`, a graph gets new traces of them too. Gives the ids of those that it has run.
    """

    def run_body(function: Any, *args: Any, **kwargs: Any) -> Any:
        if is_project_code(function.python_function) and tf.executing_eagerly():
            met.add(id(function))
            return blame.call(function.python_function, *args, **kwargs)
        if is_project_code(function.python_function) and retracing:
            return call(_copy(function), *args, **kwargs)
        return call(function, *args, **kwargs)

    call = Function.__call__
    met: set[int] = set()
    unconverted = tf.autograph.experimental.do_not_convert(run_body)
    with mock.patch.object(Function, "__call__", unconverted):
        yield met


def _copy(function: Any) -> Any:
    options = {"autograph": internals.AUTOGRAPH.get(function)}
    if internals.JIT_COMPILE.get(function) is not None:
        options["jit_compile"] = internals.JIT_COMPILE.get(function)
    return tf.function(function.python_function, function.input_signature, **options)
