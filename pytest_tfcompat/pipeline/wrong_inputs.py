"""Tells inputs that are wrong for a user's file from a file that does not run."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from ..bundle.ports import tensors_of
from ..errors import messages
from ..results import UsageError
from ..subjects import inputs
from ..subjects.base import Subject
from ..subjects.inputs.arrange import Arrangement
from . import prepare


def refuse_other_sizes(subject: Subject, given: Any) -> None:
    """Before any call: an interpreter resizes itself to inputs that make no sense, and answers."""
    if not subject.is_flat:
        return
    arrange = Arrangement(subject, given, None, from_file=False)
    specs = tensors_of(subject.declared()) if arrange.sources() else []
    for array, spec in zip(tensors_of(arrange.nested(given)), specs):
        if isinstance(array, np.ndarray) and len(spec.shape or ()) == array.ndim:
            # A file that is made for one row is commonly given more.
            sizes = zip(spec.shape[1:], array.shape[1:])
            if any(declared not in (None, size) for declared, size in sizes):
                raise UsageError(_refusal(subject, f"one has the shape {list(array.shape)}"))


def refuse(subject: Subject, given: Any, rejection: prepare.ProvesNothing) -> None:
    """Raises if the inputs contradict what the file declares, or if it runs on others."""
    if not (_contradict(subject, given) or _runs_on_generated_inputs(subject)):
        return
    cause = rejection.__cause__
    problem = messages.one_line(cause) if cause else str(rejection)
    raise UsageError(_refusal(subject, problem)) from None


def _contradict(subject: Subject, given: Any) -> bool:
    if subject.declared() is None:
        return False
    given = inputs.conformed(subject, inputs.plain(given))
    return not Arrangement(subject, given, None, from_file=False).fits(given, may_cast=True)


def _runs_on_generated_inputs(subject: Subject) -> bool:
    with contextlib.suppress(UsageError), prepare.prepared(subject, None, nudged=False):
        return True
    return False


def _refusal(subject: Subject, problem: str) -> str:
    if subject.declared() is None:
        return f"the inputs do not suit the file: {problem}"
    ports, described = subject.input_ports(), []
    for index, spec in enumerate(tensors_of(subject.declared())):
        shape = "of any shape" if spec.shape is None else list(spec.shape)
        described.append(f"{ports.title(index)} ({spec.dtype.name} {shape})")
    return f"the inputs do not suit the file, which takes {', '.join(described)}: {problem}"
