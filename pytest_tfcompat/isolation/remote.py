"""The other side of the pipes: the template that forks, and the child that runs jobs.

Each message is a line of JSON, and is known by its key. A child first sends its `pid`. For each job
it may then send any number of these:

- `progress`: the outcome to report if the child dies from here on;
- `trying`: the variant of the inputs that it starts to try, or None when it has finished with one.

It ends the job with `reply`, with `misuse` for a UsageError, or with `fault` for an error of the
plugin. Only the template can wait for a forked child, so it adds that child's `exit` status.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import gc
import importlib
import importlib.util
import json
import os
import queue
import select
import signal
import socket
import sys
import threading
import traceback
from types import ModuleType
from typing import Any, NoReturn

from ..bundle.job import Job
from ..bundle.outcome import Outcome
from ..bundle.records import from_json, to_json
from ..errors import blame
from ..results import SetupError, UsageError, UsesPatch
from . import scratch, variables

#: Starts every message, since an interpreter may print to the same pipe while it starts.
MARK = b"@tfcompat "
#: The two requests that the template takes. A warm child starts TensorFlow's runtime at once. A
#: cold one waits for its job, which can therefore still configure the runtime.
WARM, COLD = b"w", b"c"
#: This environment variable is set in children. A check that starts there can only come from a
#: module that runs one on import.
IN_CHILD = "TFCOMPAT_CHILD"
#: The exit status of an interpreter that cannot import TensorFlow.
NO_TENSORFLOW = 78

#: The exceptions that a `misuse` message can stand for, which the parent then raises. A subclass
#: comes before its base.
MISUSES: dict[str, type[UsageError]] = {
    "patch": UsesPatch,
    "setup": SetupError,
    "usage": UsageError,
}

_PR_SET_PDEATHSIG = 1


def run_template(worker_name: str, control_fd: int) -> NoReturn:
    """Forks a child for each request on the socket `control_fd`, until that closes or SIGTERM.

    The template runs no op, since a TensorFlow runtime that has started is unsafe to fork.
    """
    worker = _import_worker(worker_name)
    worker.prime()
    # A garbage collection in the child would otherwise touch, and so copy, every page of the heap.
    gc.freeze()
    control = socket.socket(fileno=control_fd)
    signals_in, signals_out = _pipe_of_signals()
    replies_by_pid: dict[int, int] = {}
    try:
        while True:
            ready, _, _ = select.select([control_fd, signals_in], [], [])
            if signals_in in ready and signal.SIGTERM in os.read(signals_in, 4096):
                break
            _report_exits(replies_by_pid)
            if control_fd not in ready:
                continue
            request, pipes = _receive_request(control)
            if not request:  # The parent has closed the socket.
                break
            template_fds = [control.fileno(), signals_in, signals_out, *replies_by_pid.values()]
            pid = _fork(worker, request, pipes, template_fds)
            _, replies, _ = pipes
            replies_by_pid[pid] = replies
    except BaseException:
        traceback.print_exc()
    finally:
        for pid in replies_by_pid:
            kill_group(pid)
            os.waitpid(pid, 0)
        os._exit(0)


def run_new_interpreter(worker_name: str) -> NoReturn:
    """Serves jobs in a child that was not forked. They come on stdin, and replies go to stdout."""
    _die_with_parent()
    # Move both pipes to other descriptors, out of reach of a model that reads or prints.
    jobs, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _serve(_import_worker(worker_name), jobs, replies, warm=False)


def kill_group(pid: int) -> None:
    """Kills a child, along with every process that it has started."""
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def _import_worker(name: str) -> ModuleType:
    """Imports TensorFlow and then the worker. Exits with `NO_TENSORFLOW` if the first fails."""
    if importlib.util.find_spec("tf_keras") is None:  # The variable asks for that package.
        os.environ.pop("TF_USE_LEGACY_KERAS", None)
    # An import keeps nearly all that it makes, so collecting garbage meanwhile only takes time.
    gc.disable()
    try:
        importlib.import_module("tensorflow")
        # TensorFlow hides an error in importing Keras, which a later job would then meet.
        if os.environ.get(variables.NEEDS_KERAS):
            importlib.import_module("keras")
    except Exception:
        traceback.print_exc(limit=0)
        os._exit(NO_TENSORFLOW)
    worker = importlib.import_module(name)
    gc.freeze()
    gc.enable()
    return worker


def _pipe_of_signals() -> tuple[int, int]:
    """Returns both ends of a pipe that gets the number of each signal, so that `select` sees it."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end)
    # Only a signal that has a handler is written to the pipe.
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return read_end, write_end


def _receive_request(control: socket.socket) -> tuple[bytes, list[int]]:
    """Returns `WARM` or `COLD`, and the new child's pipes for jobs, replies and output."""
    pipes = array.array("i")
    request, ancillary, _, _ = control.recvmsg(1, socket.CMSG_SPACE(3 * pipes.itemsize))
    for _, _, data in ancillary:
        pipes.frombytes(data)
    return request, list(pipes)


def _fork(worker: ModuleType, request: bytes, pipes: list[int], template_fds: list[int]) -> int:
    """Returns the pid of the new child. The child itself serves jobs, and never returns."""
    jobs, replies, output = pipes
    pid = os.fork()
    if pid:
        # The template keeps `replies`, on which it will report the child's exit.
        os.close(jobs)
        os.close(output)
        return pid
    try:
        _detach_from_template(output, template_fds)
        os.set_inheritable(jobs, False)
        os.set_inheritable(replies, False)
        _serve(worker, jobs, replies, warm=request == WARM)
    finally:
        os._exit(1)


def _detach_from_template(output: int, template_fds: list[int]) -> None:
    """Gives a forked child its own process group, the default signal handlers and its output."""
    os.setsid()
    _die_with_parent()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    os.dup2(output, 1)
    os.dup2(output, 2)
    for fd in [output, *template_fds]:
        os.close(fd)


def _report_exits(replies_by_pid: dict[int, int]) -> None:
    """For each child that has ended: kills what it started, and sends its exit status."""
    for pid in list(replies_by_pid):
        has_ended, wait_status = os.waitpid(pid, os.WNOHANG)
        if not has_ended:
            continue
        replies = replies_by_pid.pop(pid)
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        with contextlib.suppress(OSError):
            _send(replies, {"exit": _exit_status(wait_status)})
        os.close(replies)


def _exit_status(wait_status: int) -> int:
    """The status as `subprocess` gives it, where a negative number stands for a signal."""
    if os.WIFSIGNALED(wait_status):
        return -os.WTERMSIG(wait_status)
    return os.WEXITSTATUS(wait_status)


def _serve(worker: ModuleType, jobs_fd: int, replies: int, warm: bool) -> NoReturn:
    """The main loop of a child, which answers each job until its process ends."""
    status = 1
    try:
        jobs: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=_read_jobs, args=(jobs_fd, jobs), daemon=True).start()
        if warm:
            worker.warm_up()
        _send(replies, {"pid": os.getpid()})
        while True:
            message = json.loads(jobs.get())
            _send(replies, _run_job(worker, message, replies))
    except SystemExit as stop:
        if stop.code is None:
            status = 0
        elif isinstance(stop.code, int):
            status = stop.code
        traceback.print_exc(limit=-1)
    except BaseException:
        traceback.print_exc()
    finally:
        # Never unwind the stack: a forked child would run the template's exit handlers.
        os._exit(status)


def _run_job(worker: ModuleType, message: dict[str, Any], replies: int) -> dict[str, object]:
    """Returns the message that ends the job."""

    def send_progress(outcome: Outcome) -> None:
        _send(replies, {"progress": to_json(outcome)})

    def send_trying(variant: str | None, seconds: float) -> None:
        _send(replies, {"trying": variant, "seconds": seconds})

    try:
        _adopt(message["setting"])
        job = from_json(Job, message["job"])
        with scratch.temporary_files_in(message["setting"]["scratch"]):
            reply = worker.run_fresh(job, send_progress, send_trying)
        return {"reply": json.dumps(to_json(reply))}
    except UsageError as error:
        return {"misuse": str(error), "kind": _misuse_kind(error)}
    except Exception as error:
        # The worker turns the model's exceptions into outcomes, so this one is the plugin's.
        return {"fault": blame.plugin_error(error).args[0]}


def _misuse_kind(error: UsageError) -> str:
    """The first key of `MISUSES` that fits the error."""
    return next(name for name, error_class in MISUSES.items() if isinstance(error, error_class))


def _read_jobs(fd: int, jobs: queue.Queue[bytes]) -> NoReturn:
    """Runs in a thread, so that the child ends with its parent even in the middle of a job."""
    for line in os.fdopen(fd, "rb"):
        jobs.put(line)
    # The pipe closes when the parent ends, however it ends.
    os._exit(0)


def _adopt(setting: dict[str, Any]) -> None:
    """Takes on the parent's environment variables, working folder and import path.

    `setting` comes from `Interpreter.setting`. The variables that it calls `fixed` stay as they
    were when this process started.
    """
    os.environ.update(setting["environment"])
    wanted_names = {*setting["environment"], *setting["fixed"]}
    for name in os.environ.keys() - wanted_names:
        del os.environ[name]
    os.environ[IN_CHILD] = "1"
    os.chdir(setting["folder"])
    sys.path[:] = dict.fromkeys([*setting["path"], *sys.path])
    importlib.invalidate_caches()


def _send(fd: int, message: dict[str, object]) -> None:
    # The first line break ends anything else that was written to the pipe and left unfinished.
    with os.fdopen(fd, "wb", closefd=False) as pipe:
        pipe.write(b"\n" + MARK + json.dumps(message).encode() + b"\n")


def _die_with_parent() -> None:
    """Asks Linux to kill this process when its parent ends.

    `_read_jobs` is not enough: native code that hangs while it holds the GIL never lets it run.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
