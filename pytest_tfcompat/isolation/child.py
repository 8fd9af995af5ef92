"""One fresh process as its parent sees it, whether forked or newly started."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import threading
import time
from typing import IO, Any, Callable

from ..bundle.job import Job, Reply
from ..bundle.outcome import Outcome
from ..bundle.records import from_json, to_json
from ..results import PluginError
from . import remote

_STARTUP_SECONDS = 600.0
_TAIL_BYTES = 4096
_TAIL_LINES = 12


class ChildLost(Exception):
    """The child crashed or exited, with `status`; or it hung, and `status` is None."""

    def __init__(self, how: str, output: str, status: int | None = None) -> None:
        super().__init__(how)
        self.how, self.output, self.status = how, output, status


class Tail:
    """Drains a pipe, so that its writer never blocks, and keeps only the end."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._bytes = b""
        self._thread = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._thread.start()

    def text(self) -> str:
        self._thread.join(1.0)
        lines = self._bytes.decode(errors="replace").splitlines()[-_TAIL_LINES:]
        shown = ("".join(c if c.isprintable() else "?" for c in line[-200:]) for line in lines)
        return "\n".join(line for line in shown if line.strip())

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            for block in iter(lambda: os.read(pipe.fileno(), 1 << 16), b""):
                self._bytes = (self._bytes + block)[-_TAIL_BYTES:]


class Child:
    def __init__(
        self,
        pipes: tuple[IO[bytes], IO[bytes], IO[bytes]],
        explain_silence: Callable[[], ChildLost] | None = None,
        process: subprocess.Popen[bytes] | None = None,
    ) -> None:
        self._jobs, replies, output = pipes
        self._explain_silence = explain_silence
        self._process = process
        self._pid: int | None = None
        self._ended = False
        #: The outcome to report if the child dies now. None until it has begun the job.
        self.progress: Outcome | None = None
        #: The variant of the inputs that it is trying, under a time limit of its own.
        self.trying: str | None = None
        self._output = Tail(output)
        self._messages: queue.Queue[dict[str, Any]] = queue.Queue()
        threading.Thread(target=self._listen, args=(replies,), daemon=True).start()

    @classmethod
    def start(cls, command: list[str], environment: dict[str, str]) -> Child:
        process = subprocess.Popen(
            [*command, "child"],
            env=environment,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        pipes: Any = (process.stdin, process.stdout, process.stderr)
        return cls(pipes, process=process)

    @property
    def alive(self) -> bool:
        return not self._ended

    def run(self, job: Job, setting: dict[str, Any], timeout: float) -> Reply:
        self.progress = self.trying = None
        if self._pid is None:
            self._pid = self._receive(time.monotonic() + _STARTUP_SECONDS, _STARTUP_SECONDS)["pid"]
        unsent = memoryview(json.dumps({"job": to_json(job), "setting": setting}).encode() + b"\n")
        # If the child has died, the write fails and `_receive` reports why.
        with contextlib.suppress(OSError, ValueError):
            while unsent:
                unsent = unsent[self._jobs.write(unsent) :]
        deadline = job_deadline = time.monotonic() + timeout
        while True:
            message = self._receive(deadline, timeout)
            if "reply" in message:
                return from_json(Reply, json.loads(message["reply"]))
            if "misuse" in message:
                raise remote.MISUSES[message["kind"]](message["misuse"])
            if "fault" in message:
                raise PluginError(f"in the fresh process:\n{message['fault']}")
            if "trying" in message:
                self.trying, deadline = message["trying"], job_deadline
                if self.trying:
                    deadline = min(deadline, time.monotonic() + message["seconds"])
            else:
                self.progress = from_json(Outcome, message["progress"])

    def close(self) -> None:
        """Safe from any thread, and more than once."""
        with contextlib.suppress(OSError):
            self._jobs.close()
        pid = self._process.pid if self._process else self._pid
        if pid is not None and not self._ended and os.name == "posix":
            remote.kill_group(pid)
        if self._process:
            self._process.kill()
            self._process.wait()

    def _receive(self, deadline: float, limit: float) -> dict[str, Any]:
        try:
            wait = min(max(deadline - time.monotonic(), 0.0), threading.TIMEOUT_MAX)
            message = self._messages.get(timeout=wait)
        except queue.Empty:
            self.close()
            raise ChildLost(f"timed out after {limit:g} s", self._output.text()) from None
        if "exit" not in message:
            return message
        status = self._process.wait() if self._process else message["exit"]
        self.close()
        if status is None and self._explain_silence:
            raise self._explain_silence()
        raise ChildLost(describe_exit(status), self._output.text(), status)

    def _listen(self, replies: IO[bytes]) -> None:
        status = None
        with open(replies.fileno(), "rb", closefd=False) as lines, replies:
            for line in lines:
                if line.startswith(remote.MARK):
                    with contextlib.suppress(ValueError):  # Cut short by the child's death.
                        message = json.loads(line[len(remote.MARK) :])
                        if "exit" in message:
                            status = message["exit"]
                            break
                        self._messages.put(message)
        pid = self._process.pid if self._process else self._pid
        if status is None and pid is not None and os.name == "posix":
            # No template reported this exit, so none has killed the child's own subprocesses.
            remote.kill_group(pid)
        self._ended = True
        self._messages.put({"exit": status})


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited early with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by signal {names.get(-status, -status)}"
