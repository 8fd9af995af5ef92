"""Keeps a model's code from hanging or ending the process that a check runs in.

In pytest's process, a call is cancelled once its time is up. A fresh process instead tells its
parent which variant of the inputs it is trying. If that takes too long, the parent kills the
process and starts the job again without that variant.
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
from typing import Any, Callable, Collection, Iterator, NoReturn, Sequence
from unittest import mock

import tensorflow as tf

from .. import internals, spelling
from ..bundle.observation import FIRST, VARIANTS
from ..bundle.tree import Tree
from ..errors import blame, messages
from ..results import SetupError

#: A variant may take this many times as long as the first call, which included tracing.
_SLOWEST_VARIANT = 20
#: However fast the first call was, a variant gets this share of the timeout...
_SHARE_OF_TIMEOUT = 0.25
#: ...or this many seconds, if that is less.
_MOST_GUARANTEED_SECONDS = 15.0
_SECONDS_BETWEEN_INTERRUPTS = 0.5
#: The signal that interrupts a call. It is not SIGALRM, which pytest-timeout uses.
#: Windows has neither.
_SIGNAL = getattr(signal, "SIGVTALRM", None)


class Stopped(SetupError):
    """The plugin had to stop the original model, so the check cannot go on."""


class Endless(Stopped):
    """The model did not answer in time."""


class _Expired(BaseException):
    """Interrupts the model's code when its time is up.

    It is not an `Exception`, which that code could catch, or a check could hold against the model.
    """


@dataclass(frozen=True)
class _Policy:
    """How the calls of the present check are limited."""

    timeout: float
    #: Set only in a fresh process. It tells the parent the name of a variant and the seconds that
    #: the variant may take, and is called with None for the name once the variant is over.
    announce: Callable[[str | None, float], None] | None = None
    #: The variants that an earlier run of this job did not get through.
    endless: Collection[str] = ()


_policy: contextvars.ContextVar[_Policy | None] = contextvars.ContextVar("policy", default=None)


@contextlib.contextmanager
def in_callers_process(timeout: float) -> Iterator[None]:
    """Gives each call of the model `timeout` seconds, and keeps it from ending the process."""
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
    """Leaves it to the parent process to enforce the limits. `_Policy` explains the arguments."""
    token = _policy.set(_Policy(timeout, announce, endless))
    try:
        yield
    finally:
        _policy.reset(token)


def call(*args: Any, **kwargs: Any) -> Any:
    """Calls the model, `args[0]`, as `blame.call` does, but under the time limit for one call.

    Tracing has no limit, as it is a part of saving.
    """
    if not tf.executing_eagerly():
        return blame.call(*args, **kwargs)
    with limiting_call():
        return blame.call(*args, **kwargs)


@contextlib.contextmanager
def limiting_call() -> Iterator[None]:
    """Applies the limits of `in_callers_process` to a block that calls the model once."""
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
    guaranteed_seconds = min(_SHARE_OF_TIMEOUT * policy.timeout, _MOST_GUARANTEED_SECONDS)
    seconds = max(guaranteed_seconds, _SLOWEST_VARIANT * first_call_seconds)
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
    """Makes a model's calls in order: it times the first, and limits each variant by that time."""

    def __init__(self, call: Callable[[Tree], Tree]) -> None:
        self._call = call
        self._first_call_seconds = 0.0

    def answer(self, name: str, inputs: Tree) -> Tree:
        """Makes the call of that name, and returns the model's outputs."""
        if name in VARIANTS:
            with trying_variant(name, self._first_call_seconds):
                return self._call(inputs)
        start = time.monotonic()
        outputs = self._call(inputs)
        if name == FIRST:
            self._first_call_seconds = time.monotonic() - start
        return outputs


class _ThreadState(threading.local):
    """The limits that one thread is under."""

    def __init__(self) -> None:
        self.limits: list[_Limit] = []
        #: Holds the one cancellation manager that the thread's graphs run under. It is a list so
        #: that a limit's timer, which runs in another thread, can replace the manager.
        self.manager_slot: list[Any] = []


_this_thread = _ThreadState()


class _Limit:
    """A timer that interrupts the thread that created it, unless `end` is called in time."""

    def __init__(self, seconds: float) -> None:
        self.seconds = min(seconds, threading.TIMEOUT_MAX)
        self.has_expired = False
        self._thread = threading.current_thread()
        self._manager_slot = _this_thread.manager_slot
        self._ended = threading.Event()
        self._lock = threading.Lock()

    def start(self) -> None:
        threading.Thread(target=self._wait, daemon=True).start()

    def end(self) -> None:
        with self._lock:
            self._ended.set()
            if self.has_expired and _takes_signals(self._thread):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    @property
    def is_due(self) -> bool:
        """Whether the time is up, and the limited code is still running."""
        return self.has_expired and not self._ended.is_set()

    def _wait(self) -> None:
        seconds = self.seconds
        # Interrupt again and again, since the model's code may catch the first interrupt.
        while not self._ended.wait(seconds):
            with self._lock:
                if not self._ended.is_set():
                    self.has_expired = True
                    self._cancel_graphs()
                    self._interrupt_python()
            seconds = _SECONDS_BETWEEN_INTERRUPTS

    def _cancel_graphs(self) -> None:
        # A manager stays cancelled, so the graphs that restore the model need a new one.
        running_manager = self._manager_slot[0]
        self._manager_slot[0] = _new_cancellation_manager()
        running_manager.start_cancel()

    def _interrupt_python(self) -> None:
        if _takes_signals(self._thread):
            # Prefer a signal, since nothing else also ends a wait such as `time.sleep`.
            signal.pthread_kill(self._thread.ident or 0, _SIGNAL or 0)
            # The timer's thread tends to get its turn at the same point of the model's loop, where
            # C code may drop the exception each time. The system's timer fires at any point.
            signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_BETWEEN_INTERRUPTS / 2)
        else:
            thread_id = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(_Expired))


@contextlib.contextmanager
def within(seconds: float, what: str) -> Iterator[None]:
    """Ends the block's Python code and graphs after that time, and raises `Endless`.

    `what` names the block in the error message.
    """
    limit = _Limit(seconds)
    is_nested = bool(_this_thread.limits)
    interruptible = contextlib.nullcontext() if is_nested else _interruptible()
    with interruptible:
        try:
            try:
                _this_thread.limits.append(limit)
                limit.start()
                yield
            finally:
                limit.end()
        except (Exception, _Expired):
            # TensorFlow reports the interrupt as any one of several errors.
            if not limit.has_expired:
                raise
        finally:
            # The interrupt may have cut the first `end` short.
            limit.end()
            _this_thread.limits.remove(limit)
    if limit.has_expired:
        flag = spelling.run_flag("timeout")
        raise Endless(f"{what} took over {seconds:g} s; {flag} gives it more time")


def milliseconds_left() -> int:
    """Returns the timeout for a session's run, which takes one in place of a cancellation.

    It is a little over the shortest limit that this thread is under. 0 means no limit.
    """
    if not _this_thread.limits:
        return 0
    shortest_seconds = min(limit.seconds for limit in _this_thread.limits)
    return int(1000 * shortest_seconds) + 100


def _takes_signals(thread: threading.Thread) -> bool:
    return _SIGNAL is not None and thread is threading.main_thread()


def _new_cancellation_manager() -> Any:
    manager_class = internals.CANCELLATION.load()
    return manager_class()


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """Lets a `_Limit` interrupt the block.

    No signal handler runs while a graph does, so each graph also gets a cancellation manager.
    """
    module = next(internals.EXECUTE.holders())
    execute = internals.EXECUTE.get(module)
    execute_cancellable = internals.EXECUTE_CANCELLABLE.get(module)
    _this_thread.manager_slot[:] = [_new_cancellation_manager()]

    def execute_under_limits(
        op: str,
        num_outputs: int,
        inputs: Sequence[tf.Tensor],
        attrs: object,
        ctx: object,
        name: str | None = None,
    ) -> list[tf.Tensor]:
        if not _this_thread.limits:
            return execute(op, num_outputs, inputs, attrs, ctx, name)
        manager = _this_thread.manager_slot[0]
        return execute_cancellable(op, num_outputs, inputs, attrs, ctx, manager, name)

    if _SIGNAL and _takes_signals(threading.current_thread()):
        # The handler is never removed, since a signal that came late would then end the process.
        signal.signal(_SIGNAL, _on_signal)
    with mock.patch.object(module, internals.EXECUTE.names[0], execute_under_limits):
        yield


def _on_signal(*_: object) -> None:
    if any(limit.is_due for limit in _this_thread.limits):
        raise _Expired


@contextlib.contextmanager
def refusing_exits() -> Iterator[None]:
    """Turns `sys.exit`, `os._exit` and `os.abort` in this thread into a `Stopped` error."""
    guarded_thread = os.getpid(), threading.get_ident()

    def guarded(end_process: Callable[..., object]) -> Callable[..., NoReturn]:
        def end(*status: object) -> NoReturn:
            # A forked worker must still exit, and so must pytest-timeout's thread.
            if (os.getpid(), threading.get_ident()) != guarded_thread:
                end_process(*status)
            raise SystemExit(*status)

        return end

    patched_exits = mock.patch.multiple(os, _exit=guarded(os._exit), abort=guarded(os.abort))
    with patched_exits, _exits_as_errors():
        yield


@contextlib.contextmanager
def _exits_as_errors() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        place = "".join(f" ({line})" for line in messages.place_of(error))
        raise Stopped(f"the model's code tried to end the process{place}") from None
