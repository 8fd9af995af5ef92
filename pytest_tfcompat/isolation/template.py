"""A process that has imported TensorFlow and nothing else, and forks a child for each check."""

from __future__ import annotations

import array
import atexit
import contextlib
import os
import socket
import subprocess
import threading

from . import remote
from .child import Child, ChildLost, Tail, describe_exit
from .interpreter import Interpreter

_templates: dict[tuple[str, str | None, bool], Template] = {}
_lock = threading.RLock()


class Template:
    def __init__(self, interpreter: Interpreter) -> None:
        self.startup = interpreter.startup()
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*interpreter.command(), "template", str(theirs.fileno())],
                env=interpreter.environment(),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                # Keeps Ctrl-C from reaching the template: pytest gets it, and closes the template.
                start_new_session=True,
            )
        assert self._process.stdout is not None
        self._output = Tail(self._process.stdout)
        self._spare: Child | None = self._fork(remote.WARM)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def child(self, warm: bool) -> Child:
        """With `warm`, the child forked ahead will do. Its runtime can no longer be configured."""
        with _lock:
            if warm and self._spare and self._spare.alive:
                spare, self._spare = self._spare, None
                return spare
            return self._fork(remote.COLD)

    def fork_ahead(self) -> None:
        with _lock:
            if self._spare is None:
                self._spare = self._fork(remote.WARM)

    def close(self) -> None:
        if self._spare:
            self._spare.close()
        self._control.close()
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _fork(self, kind: bytes) -> Child:
        (their_jobs, jobs), (replies, their_replies) = os.pipe(), os.pipe()
        output, their_output = os.pipe()
        theirs = array.array("i", [their_jobs, their_replies, their_output])
        # If the template has died, the pipes just close and the child reports it.
        with contextlib.suppress(OSError):
            self._control.sendmsg([kind], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, theirs)])
        for fd in theirs:
            os.close(fd)
        pipes = os.fdopen(jobs, "wb", 0), os.fdopen(replies, "rb", 0), os.fdopen(output, "rb", 0)
        return Child(pipes, explain_silence=self._explain_death)

    def _explain_death(self) -> ChildLost:
        status = self._process.wait()
        how = f"was lost with its template process, which {describe_exit(status)}"
        return ChildLost(how, self._output.text(), status)


def template_for(interpreter: Interpreter) -> Template:
    """Started on first use, and again if it died or TensorFlow would now start differently."""
    with _lock:
        key = interpreter.python, interpreter.label, interpreter.is_confined
        template = _templates.get(key)
        if template and template.alive and template.startup == interpreter.startup():
            return template
        if template:
            template.close()
        template = _templates[key] = Template(interpreter)
        return template


@atexit.register
def close_all() -> None:
    with _lock:
        while _templates:
            _templates.popitem()[1].close()
