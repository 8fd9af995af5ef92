"""Tells whether a user's file does not run, which is a failure, or just got the wrong inputs."""

from __future__ import annotations

import contextlib

import numpy as np

from ..bundle.ports import tensors_of
from ..bundle.tree import Tree
from ..errors import messages
from ..results import UsageError
from ..subjects import inputs
from ..subjects.base import Subject
from ..subjects.inputs.arrange import Arrangement
from . import prepare


def refuse_other_sizes(subject: Subject, given: Tree) -> None:
    """Raises `UsageError` if an input has another size than a flat file declares.

    This must come before any call, since an interpreter resizes itself to inputs that make no
    sense, and answers.
    """
    if not subject.is_flat:
        return
    arrangement = Arrangement(subject, given, None, from_file=False)
    specs = tensors_of(subject.declared()) if arrangement.sources() else []
    for array, spec in zip(tensors_of(arrangement.nested(given)), specs):
        if not isinstance(array, np.ndarray) or len(spec.shape or ()) != array.ndim:
            continue
        # The first axis may differ, since a file that is made for one row is commonly given more.
        for declared_size, size in zip(spec.shape[1:], array.shape[1:]):
            if declared_size not in (None, size):
                raise UsageError(_refusal(subject, f"one has the shape {list(array.shape)}"))


def refuse_if_at_fault(subject: Subject, given: Tree, rejection: prepare.ProvesNothing) -> None:
    """Raises `UsageError` if the inputs are to blame for the file's rejecting them.

    They are if they contradict what the file declares, or if it runs on generated ones.
    """
    if not (_contradict_declared(subject, given) or _runs_on_generated_inputs(subject)):
        return
    cause = rejection.__cause__
    problem = messages.one_line(cause) if cause else str(rejection)
    raise UsageError(_refusal(subject, problem)) from None


def _contradict_declared(subject: Subject, given: Tree) -> bool:
    if subject.declared() is None:
        return False
    given = inputs.conformed(subject, inputs.plain(given))
    arrangement = Arrangement(subject, given, None, from_file=False)
    return not arrangement.fits(given, may_cast=True)


def _runs_on_generated_inputs(subject: Subject) -> bool:
    with contextlib.suppress(UsageError), prepare.prepared(subject, None, nudged=False):
        return True
    return False


def _refusal(subject: Subject, problem: str) -> str:
    """Returns the message for wrong inputs, with those that the file takes if it declares them."""
    if subject.declared() is None:
        return f"the inputs do not suit the file: {problem}"
    ports = subject.input_ports()
    descriptions = []
    for index, spec in enumerate(tensors_of(subject.declared())):
        shape = "of any shape" if spec.shape is None else list(spec.shape)
        descriptions.append(f"{ports.title(index)} ({spec.dtype.name} {shape})")
    return f"the inputs do not suit the file, which takes {', '.join(descriptions)}: {problem}"
