"""The other side of the pipes: the template that forks, and the child that runs jobs.

Messages are lines of JSON. A child sends `pid`, then for each job any number of `progress` and
`trying`, and one of `reply`, `misuse` or `fault`. The template, which alone can wait for a forked
child, adds `exit`.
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
from typing import Any, NoReturn

from ..bundle.job import Job
from ..bundle.records import from_json, to_json
from ..errors import blame
from ..results import SetupError, UsageError, UsesPatch
from . import scratch

#: Starts every message, since an interpreter's start-up may print to the same pipe.
MARK = b"@tfcompat "
WARM, COLD = b"w", b"c"
#: Set in children, where a check can only come from a module that runs one on import.
IN_CHILD = "TFCOMPAT_CHILD"
#: The exit status of an interpreter that cannot import TensorFlow.
NO_TENSORFLOW = 78

#: The exceptions that the parent raises in turn. A subclass comes before its base.
MISUSES: dict[str, type[UsageError]] = {
    "patch": UsesPatch,
    "setup": SetupError,
    "usage": UsageError,
}

_PR_SET_PDEATHSIG = 1


def run_template(worker_name: str, control_fd: int) -> NoReturn:
    """Fork a child for each request. Runs no op: a started runtime is unsafe to fork."""
    worker = _import_worker(worker_name)
    worker.prime()
    # A garbage collection in the child would otherwise touch, and so copy, every page of the heap.
    gc.freeze()
    control = socket.socket(fileno=control_fd)
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    replies_by_pid: dict[int, int] = {}
    try:
        while True:
            ready, _, _ = select.select([control_fd, woken], [], [])
            if woken in ready and signal.SIGTERM in os.read(woken, 4096):
                break
            _report_exits(replies_by_pid)
            if control_fd in ready:
                kind, fds = _receive_request(control)
                if not kind:
                    break
                inherited = [control.fileno(), woken, waker, *replies_by_pid.values()]
                replies_by_pid[_fork(worker, kind, fds, inherited)] = fds[1]
    except BaseException:
        traceback.print_exc()
    finally:
        for pid in replies_by_pid:
            kill_group(pid)
            os.waitpid(pid, 0)
        os._exit(0)


def run_new_interpreter(worker_name: str) -> NoReturn:
    _die_with_parent()
    jobs, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _serve(_import_worker(worker_name), jobs, replies, warm=False)


def kill_group(pid: int) -> None:
    """End a child with whatever it started."""
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def _import_worker(name: str) -> Any:
    if importlib.util.find_spec("tf_keras") is None:
        os.environ.pop("TF_USE_LEGACY_KERAS", None)
    try:
        importlib.import_module("tensorflow")
    except Exception:
        traceback.print_exc(limit=0)
        os._exit(NO_TENSORFLOW)
    return importlib.import_module(name)


def _receive_request(control: socket.socket) -> tuple[bytes, list[int]]:
    fds = array.array("i")
    kind, ancillary, _, _ = control.recvmsg(1, socket.CMSG_SPACE(3 * fds.itemsize))
    for _, _, data in ancillary:
        fds.frombytes(data)
    return kind, list(fds)


def _fork(worker: Any, kind: bytes, fds: list[int], inherited: list[int]) -> int:
    jobs, replies, output = fds
    pid = os.fork()
    if pid:
        os.close(jobs)
        os.close(output)
        return pid
    try:
        os.setsid()
        _die_with_parent()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for fd in [output, *inherited]:
            os.close(fd)
        for fd in (jobs, replies):
            os.set_inheritable(fd, False)
        _serve(worker, jobs, replies, warm=kind == WARM)
    finally:
        os._exit(1)


def _report_exits(replies_by_pid: dict[int, int]) -> None:
    for pid in list(replies_by_pid):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            replies = replies_by_pid.pop(pid)
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            with contextlib.suppress(OSError):
                _send(replies, {"exit": code})
            os.close(replies)


def _serve(worker: Any, jobs_fd: int, replies: int, warm: bool) -> NoReturn:
    status = 1
    try:
        jobs: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=_read_jobs, args=(jobs_fd, jobs), daemon=True).start()
        if warm:
            worker.warm_up()
        _send(replies, {"pid": os.getpid()})
        while True:
            _send(replies, _answer(worker, json.loads(jobs.get()), replies))
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        traceback.print_exc(limit=-1)
    except BaseException:
        traceback.print_exc()
    finally:
        # Never unwind: a forked child would run the template's exit handlers.
        os._exit(status)


def _answer(worker: Any, message: dict[str, Any], replies: int) -> dict[str, Any]:
    """The worker turns the model's exceptions into outcomes, so any other is the plugin's."""
    try:
        _adopt(message["setting"])
        job = from_json(Job, message["job"])
        with scratch.temporary_files_in(message["setting"]["scratch"]):
            reply = worker.run_fresh(
                job,
                lambda outcome: _send(replies, {"progress": to_json(outcome)}),
                lambda variant, seconds: _send(replies, {"trying": variant, "seconds": seconds}),
            )
        return {"reply": json.dumps(to_json(reply))}
    except UsageError as error:
        return {"misuse": str(error), "kind": _kind_of(error)}
    except Exception as error:
        return {"fault": blame.plugin_error(error).args[0]}


def _kind_of(error: UsageError) -> str:
    return next(name for name, kind in MISUSES.items() if isinstance(error, kind))


def _read_jobs(fd: int, jobs: queue.Queue[bytes]) -> NoReturn:
    for line in os.fdopen(fd, "rb"):
        jobs.put(line)
    # The pipe closes when the parent ends, however it ends.
    os._exit(0)


def _adopt(setting: dict[str, Any]) -> None:
    """Takes on the parent's present environment, folder and import path."""
    os.environ.update(setting["environment"])
    for name in os.environ.keys() - setting["environment"].keys() - set(setting["fixed"]):
        del os.environ[name]
    os.environ[IN_CHILD] = "1"
    os.chdir(setting["folder"])
    sys.path[:] = dict.fromkeys([*setting["path"], *sys.path])
    importlib.invalidate_caches()


def _send(fd: int, message: dict[str, Any]) -> None:
    with os.fdopen(fd, "wb", closefd=False) as pipe:
        pipe.write(b"\n" + MARK + json.dumps(message).encode() + b"\n")


def _die_with_parent() -> None:
    # Native code that hangs while it holds the GIL never lets `_read_jobs` see the pipe close.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
