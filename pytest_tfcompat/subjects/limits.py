"""Keeps a model's code from hanging or ending the process that a check runs in.

In pytest's process a call is cancelled once its time is up. A fresh process instead tells its
parent which variant it is trying, and the parent kills it and starts the job again without that.
"""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import os
import signal
import threading
import time
from dataclasses import dataclass
from typing import Any, Callable, Collection, Iterator
from unittest import mock

import tensorflow as tf

from .. import internals
from ..bundle.observation import FIRST, VARIANTS
from ..errors import blame, messages
from ..results import SetupError

#: A variant may take this many times as long as the first call, which included tracing.
_SLOWEST_VARIANT = 20
#: It always gets this share of the timeout, up to these seconds.
_SHARE_OF_TIMEOUT, _LEAST_PATIENCE = 0.25, 15.0
_SECONDS_BETWEEN_INTERRUPTS = 0.5
#: Not SIGALRM, which pytest-timeout uses. Windows has neither.
_SIGNAL = getattr(signal, "SIGVTALRM", None)


class Stopped(SetupError):
    """The plugin had to stop the original, so the check cannot go on."""


class Endless(Stopped):
    """It did not answer in time."""


class _Expired(BaseException):
    """No `Exception`, which the model's code could catch or a check could hold against it."""


@dataclass(frozen=True)
class _Policy:
    timeout: float
    #: In a fresh process: tells the parent a variant's name and seconds, and None once it is over.
    announce: Callable[[str | None, float], None] | None = None
    #: The variants that an earlier run of this job did not get through.
    endless: Collection[str] = ()


_policy: contextvars.ContextVar[_Policy | None] = contextvars.ContextVar("policy", default=None)


@contextlib.contextmanager
def in_callers_process(timeout: float) -> Iterator[None]:
    """Around a check: each call of the model gets `timeout`, and nothing ends the process."""
    token = _policy.set(_Policy(timeout))
    try:
        with refusing_exits():
            yield
    finally:
        _policy.reset(token)


@contextlib.contextmanager
def in_fresh_process(
    timeout: float, announce: Callable[[str | None, float], None], endless: Collection[str]
) -> Iterator[None]:
    token = _policy.set(_Policy(timeout, announce, endless))
    try:
        yield
    finally:
        _policy.reset(token)


def call(*args: Any, **kwargs: Any) -> Any:
    """`blame.call` for a call of the model. Tracing has no limit, as it is a part of saving."""
    if not tf.executing_eagerly():
        return blame.call(*args, **kwargs)
    with of_one_call():
        return blame.call(*args, **kwargs)


@contextlib.contextmanager
def of_one_call() -> Iterator[None]:
    policy = _policy.get()
    if policy is None or policy.announce:
        yield
        return
    with within(policy.timeout, "a call of the original model"), _exits_as_errors():
        yield


@contextlib.contextmanager
def trying_variant(name: str, first_call_seconds: float) -> Iterator[None]:
    """Raises `Endless` for a variant that takes far longer than the first call did."""
    policy = _policy.get()
    if policy is None:
        yield
        return
    least = min(_SHARE_OF_TIMEOUT * policy.timeout, _LEAST_PATIENCE)
    seconds = max(least, _SLOWEST_VARIANT * first_call_seconds)
    if policy.announce is None:
        with within(seconds, "a variant"):
            yield
        return
    if name in policy.endless:
        raise Endless(name)
    policy.announce(name, seconds)
    try:
        yield
    finally:
        policy.announce(None, 0.0)


class TimedCalls:
    """Makes a model's calls in order, each variant under `trying_variant`."""

    def __init__(self, call: Callable[[Any], Any]) -> None:
        self._call = call
        self._first_call_seconds = 0.0

    def answer(self, name: str, inputs: Any) -> Any:
        if name in VARIANTS:
            with trying_variant(name, self._first_call_seconds):
                return self._call(inputs)
        start = time.monotonic()
        outputs = self._call(inputs)
        if name == FIRST:
            self._first_call_seconds = time.monotonic() - start
        return outputs


class _Watch(threading.local):
    """The limits that one thread is under."""

    def __init__(self) -> None:
        self.limits: list[_Limit] = []
        #: Holds the one cancellation manager that the thread's graphs run under.
        self.manager: list[Any] = []


_watch = _Watch()


class _Limit:
    def __init__(self, seconds: float) -> None:
        self.seconds = min(seconds, threading.TIMEOUT_MAX)
        self.has_expired = False
        self._thread, self._manager = threading.current_thread(), _watch.manager
        self._over, self._lock = threading.Event(), threading.Lock()

    def start(self) -> None:
        threading.Thread(target=self._wait, daemon=True).start()

    def end(self) -> None:
        with self._lock:
            self._over.set()
            if self.has_expired and _takes_signals(self._thread):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    @property
    def is_due(self) -> bool:
        return self.has_expired and not self._over.is_set()

    def _wait(self) -> None:
        seconds = self.seconds
        # More than once, since the model's code may catch the first interrupt.
        while not self._over.wait(seconds):
            with self._lock:
                if not self._over.is_set():
                    self.has_expired = True
                    self._interrupt()
            seconds = _SECONDS_BETWEEN_INTERRUPTS

    def _interrupt(self) -> None:
        # A manager stays cancelled, and the graphs that put the model back must still run.
        running, self._manager[0] = self._manager[0], internals.CANCELLATION.load()()
        running.start_cancel()
        if _takes_signals(self._thread):
            # Only a signal also ends a wait, such as `time.sleep`.
            signal.pthread_kill(self._thread.ident or 0, _SIGNAL or 0)
            # This thread tends to get its turn at the same point of a loop, where C code may
            # drop the exception each time. The system's timer fires at any point.
            signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_BETWEEN_INTERRUPTS / 2)
        else:
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Expired))


@contextlib.contextmanager
def within(seconds: float, what: str) -> Iterator[None]:
    """Ends the block's Python code and graphs after that time, and raises `Endless`."""
    limit = _Limit(seconds)
    with contextlib.nullcontext() if _watch.limits else _interruptible():
        try:
            try:
                _watch.limits.append(limit)
                limit.start()
                yield
            finally:
                limit.end()
        except (Exception, _Expired):
            # TensorFlow reports the interrupt as one of several errors.
            if not limit.has_expired:
                raise
        finally:
            limit.end()
            _watch.limits.remove(limit)
    if limit.has_expired:
        raise Endless(f"{what} took over {seconds:g} s; --tf-timeout gives it more time")


def milliseconds_left() -> int:
    """For a session, which takes a deadline in place of a cancellation. 0 is no limit."""
    shortest = min((limit.seconds for limit in _watch.limits), default=None)
    return 0 if shortest is None else int(1000 * shortest) + 100


def _takes_signals(thread: threading.Thread) -> bool:
    return _SIGNAL is not None and thread is threading.main_thread()


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """No signal handler runs while a graph does, so each graph gets a cancellation manager."""
    module = next(internals.EXECUTE.holders())
    execute, cancellable = internals.EXECUTE.get(module), internals.EXECUTE_CANCELLABLE.get(module)
    _watch.manager[:] = [internals.CANCELLATION.load()()]

    def run(op: Any, num_outputs: Any, inputs: Any, attrs: Any, ctx: Any, name: Any = None) -> Any:
        if not _watch.limits:
            return execute(op, num_outputs, inputs, attrs, ctx, name)
        return cancellable(op, num_outputs, inputs, attrs, ctx, _watch.manager[0], name)

    if _SIGNAL and _takes_signals(threading.current_thread()):
        # The handler stays, since a signal that came late would otherwise end the process.
        signal.signal(_SIGNAL, _on_signal)
    with mock.patch.object(module, internals.EXECUTE.names[0], run):
        yield


def _on_signal(*_: Any) -> None:
    if any(limit.is_due for limit in _watch.limits):
        raise _Expired


@contextlib.contextmanager
def refusing_exits() -> Iterator[None]:
    """Makes `Stopped` of `sys.exit`, `os._exit` and `os.abort` in this thread."""
    caller = os.getpid(), threading.get_ident()

    def refused(end_process: Callable[..., Any]) -> Callable[..., Any]:
        def end(*status: Any) -> None:
            # A forked worker must still exit, and so must pytest-timeout's thread.
            if (os.getpid(), threading.get_ident()) != caller:
                end_process(*status)
            raise SystemExit(*status)

        return end

    patched = mock.patch.multiple(os, _exit=refused(os._exit), abort=refused(os.abort))
    with patched, _exits_as_errors():
        yield


@contextlib.contextmanager
def _exits_as_errors() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        place = "".join(f" ({line})" for line in messages.place_of(error))
        raise Stopped(f"the model's code tried to end the process{place}") from None
