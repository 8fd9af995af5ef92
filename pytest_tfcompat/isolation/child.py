"""One fresh process as its parent sees it, whether it was forked or newly started.

`remote.py` is the other end of the pipes, and describes the messages.
"""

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
_LONGEST_LINE = 200


class ChildLost(Exception):
    """The child has crashed, exited or hung."""

    def __init__(self, how: str, output: str, status: int | None = None) -> None:
        super().__init__(how)
        #: Completes a sentence that starts with "the fresh process".
        self.how = how
        #: The last lines that it printed.
        self.output = output
        #: Its exit status, or None if it hung.
        self.status = status


class Tail:
    """Keeps the end of what is written to a pipe. A thread reads it, so the writer never blocks."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._bytes = b""
        self._thread = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._thread.start()

    def text(self) -> str:
        """The last lines, with `?` for each unprintable character. Waits a second for the end."""
        self._thread.join(1.0)
        lines = []
        for line in self._bytes.decode(errors="replace").splitlines()[-_TAIL_LINES:]:
            shown = "".join(char if char.isprintable() else "?" for char in line[-_LONGEST_LINE:])
            if shown.strip():
                lines.append(shown)
        return "\n".join(lines)

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            while True:
                block = os.read(pipe.fileno(), 1 << 16)
                if not block:
                    return
                self._bytes = (self._bytes + block)[-_TAIL_BYTES:]


class Child:
    """A fresh process that runs one job at a time.

    Args:
        pipes: The parent's ends of three pipes: for the jobs, for the child's messages, and for
            what the child prints.
        explain_silence: For a forked child. It is called if the messages end without an exit
            status, which means that the template has died.
        process: For a child that was started as a new interpreter.
    """

    def __init__(
        self,
        pipes: tuple[IO[bytes], IO[bytes], IO[bytes]],
        explain_silence: Callable[[], ChildLost] | None = None,
        process: subprocess.Popen[bytes] | None = None,
    ) -> None:
        self._jobs, replies, output = pipes
        self._explain_silence = explain_silence
        self._process = process
        #: The pid from the child's first message. None until that has been read.
        self._reported_pid: int | None = None
        self._ended = False
        #: The outcome to report if the child dies now. None until it has begun the job.
        self.progress: Outcome | None = None
        #: The variant of the inputs that the child is trying, under a time limit of its own.
        self.trying: str | None = None
        self.jobs_run = 0
        self._output = Tail(output)
        self._messages: queue.Queue[dict[str, Any]] = queue.Queue()
        threading.Thread(target=self._listen, args=(replies,), daemon=True).start()

    @classmethod
    def start(cls, command: list[str], environment: dict[str, str]) -> Child:
        """Starts a child as a new interpreter, without a template."""
        process = subprocess.Popen(
            [*command, "child"],
            env=environment,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        assert process.stderr is not None
        return cls((process.stdin, process.stdout, process.stderr), process=process)

    @property
    def alive(self) -> bool:
        return not self._ended

    def run(self, job: Job, setting: dict[str, Any], timeout: float) -> Reply:
        """Sends a job and waits for its reply. Raises ChildLost if the child dies or times out.

        `setting` is the environment, folder and import path for the job: see `remote._adopt`.
        """
        self.progress = None
        self.trying = None
        self.jobs_run += 1
        if self._reported_pid is None:
            greeting = self._receive(time.monotonic() + _STARTUP_SECONDS, _STARTUP_SECONDS)
            self._reported_pid = greeting["pid"]
        self._send({"job": to_json(job), "setting": setting})
        return self._await_reply(timeout)

    def close(self) -> None:
        """Kills the child and all that it started. Any thread may call this, and more than once."""
        with contextlib.suppress(OSError):
            self._jobs.close()
        if not self._ended:
            self._kill_group()
        if self._process:
            self._process.kill()
            self._process.wait()

    def _kill_group(self) -> None:
        pid = self._process.pid if self._process else self._reported_pid
        if pid is not None and os.name == "posix":
            remote.kill_group(pid)

    def _send(self, message: dict[str, object]) -> None:
        unsent = memoryview(json.dumps(message).encode() + b"\n")
        # If the child has died, the write fails, and `_receive` then reports why.
        with contextlib.suppress(OSError, ValueError):
            while unsent:
                written = self._jobs.write(unsent)
                unsent = unsent[written:]

    def _await_reply(self, timeout: float) -> Reply:
        job_deadline = time.monotonic() + timeout
        deadline = job_deadline
        while True:
            message = self._receive(deadline, timeout)
            if "reply" in message:
                return from_json(Reply, json.loads(message["reply"]))
            if "misuse" in message:
                raise remote.MISUSES[message["kind"]](message["misuse"])
            if "fault" in message:
                raise PluginError(f"in the fresh process:\n{message['fault']}")
            if "trying" in message:
                self.trying = message["trying"]
                deadline = job_deadline
                if self.trying:
                    deadline = min(job_deadline, time.monotonic() + message["seconds"])
            else:
                self.progress = from_json(Outcome, message["progress"])

    def _receive(self, deadline: float, limit: float) -> dict[str, Any]:
        """Returns the next message, or raises ChildLost. `limit` is for the text of a timeout."""
        seconds_left = max(deadline - time.monotonic(), 0.0)
        try:
            message = self._messages.get(timeout=min(seconds_left, threading.TIMEOUT_MAX))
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
        """Runs in a thread. The last message that it queues is always `exit`."""
        with open(replies.fileno(), "rb", closefd=False) as buffered, replies:
            status = self._queue_messages(buffered)
        if status is None:
            # No template reported this exit, so none has killed the child's own subprocesses.
            self._kill_group()
        self._ended = True
        self._messages.put({"exit": status})

    def _queue_messages(self, pipe: IO[bytes]) -> int | None:
        """Reads until the child ends. Returns its exit status if a template has reported one."""
        for line in pipe:
            if not line.startswith(remote.MARK):
                continue
            try:
                message = json.loads(line[len(remote.MARK) :])
            except ValueError:
                continue  # The child's death has cut the message short.
            if "exit" in message:
                return message["exit"]
            self._messages.put(message)
        return None


def describe_exit(status: int) -> str:
    """Completes a sentence about a process. A negative status is the number of a signal."""
    if status >= 0:
        return f"exited early with status {status}"
    signal_names = {number.value: number.name for number in signal.Signals}
    return f"was killed by signal {signal_names.get(-status, -status)}"
