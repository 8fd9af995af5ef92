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

#: The running templates, by the fields that tell their interpreters apart.
_templates: dict[tuple[object, ...], Template] = {}
_lock = threading.RLock()


class Template:
    """The parent's handle on a template process, which runs `remote.run_template`."""

    def __init__(self, interpreter: Interpreter) -> None:
        #: The environment variables that were fixed when the template started.
        self.startup = interpreter.startup()
        self._control, their_socket = socket.socketpair()
        with their_socket:
            self._process = subprocess.Popen(
                [*interpreter.command(), "template", str(their_socket.fileno())],
                env=interpreter.environment(),
                pass_fds=[their_socket.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                # Keeps Ctrl-C from reaching the template: pytest gets it, and closes the template.
                start_new_session=True,
            )
        assert self._process.stdout is not None
        self._output = Tail(self._process.stdout)
        #: A warm child that was forked ahead of its first job.
        self._spare: Child | None = self._fork(remote.WARM)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def child(self, warm: bool) -> Child:
        """Returns a child that has run no job.

        With `warm`, it may be the one that was forked ahead. That one is ready sooner, but its
        TensorFlow runtime has started and can no longer be configured.
        """
        with _lock:
            if warm and self._spare and self._spare.alive:
                spare, self._spare = self._spare, None
                return spare
            return self._fork(remote.COLD)

    def fork_ahead(self) -> None:
        """Forks a warm child for a later call of `child`, unless one is waiting already."""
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

    def _fork(self, request: bytes) -> Child:
        """Makes a child's three pipes, and sends its ends of them to the template."""
        their_jobs, jobs = os.pipe()
        replies, their_replies = os.pipe()
        output, their_output = os.pipe()
        their_ends = array.array("i", [their_jobs, their_replies, their_output])
        # If the template has died, the pipes just close, and the `Child` reports that.
        with contextlib.suppress(OSError):
            self._control.sendmsg([request], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, their_ends)])
        for fd in their_ends:
            os.close(fd)
        pipes = os.fdopen(jobs, "wb", 0), os.fdopen(replies, "rb", 0), os.fdopen(output, "rb", 0)
        return Child(pipes, explain_silence=self._explain_death)

    def _explain_death(self) -> ChildLost:
        status = self._process.wait()
        how = f"was lost with its template process, which {describe_exit(status)}"
        return ChildLost(how, self._output.text(), status)


def template_for(interpreter: Interpreter) -> Template:
    """The template of an interpreter, which is started on first use.

    It is started anew if it has died, or if the variables that are fixed at startup have changed.
    """
    with _lock:
        key = (
            interpreter.python,
            interpreter.label,
            interpreter.is_confined,
            interpreter.has_default_settings,
        )
        template = _templates.get(key)
        if template and template.alive and template.startup == interpreter.startup():
            return template
        if template:
            template.close()
        template = Template(interpreter)
        _templates[key] = template
        return template


@atexit.register
def close_all() -> None:
    with _lock:
        while _templates:
            _, template = _templates.popitem()
            template.close()
