"""Tells inputs that are wrong for a user's file from a file that does not run."""

from __future__ import annotations

import contextlib
from typing import Any

from ..bundle.ports import tensors_of
from ..errors import messages
from ..results import UsageError
from ..subjects import inputs
from ..subjects.arrange import Arrangement
from ..subjects.base import Subject
from . import prepare


def refuse(subject: Subject, given: Any, rejection: prepare.ProvesNothing) -> None:
    """Raises if the inputs contradict what the file declares, or if it runs on others."""
    if not (_contradict(subject, given) or _runs_on_generated_inputs(subject)):
        return
    cause = rejection.__cause__
    problem = messages.one_line(cause) if cause else str(rejection)
    raise UsageError(f"the inputs do not suit the file{_declaration(subject)}: {problem}") from None


def _contradict(subject: Subject, given: Any) -> bool:
    if subject.declared() is None:
        return False
    given = inputs.conformed(subject, inputs.plain(given))
    return not Arrangement(subject, given, None, from_file=False).fits(given, may_cast=True)


def _runs_on_generated_inputs(subject: Subject) -> bool:
    with contextlib.suppress(UsageError), prepare.prepared(subject, None, False, (), False):
        return True
    return False


def _declaration(subject: Subject) -> str:
    if subject.declared() is None:
        return ""
    ports, described = subject.input_ports(), []
    for index, spec in enumerate(tensors_of(subject.declared())):
        shape = "of any shape" if spec.shape is None else list(spec.shape)
        described.append(f"{ports.title(index)} ({spec.dtype.name} {shape})")
    return f", which takes {', '.join(described)}"
