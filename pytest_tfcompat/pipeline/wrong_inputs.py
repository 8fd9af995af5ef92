"""Tells whether a user's file does not run, which is a failure, or just got the wrong inputs."""

from __future__ import annotations

import contextlib

import numpy as np
import tensorflow as tf

from .. import spelling
from ..bundle.ports import tensors_of
from ..bundle.tree import Tree
from ..errors import blame, messages, missing
from ..probes.outputs import BAD_INDEX
from ..results import UsageError
from ..subjects import inputs
from ..subjects.base import Subject
from ..subjects.inputs.arrange import Arrangement
from ..subjects.tensors import Declared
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

    The user's are if they contradict what the file declares, or if it runs on generated ones.
    Generated ones are, unless no other inputs could fare better.
    """
    cause = rejection.__cause__
    problem = messages.one_line(cause) if cause else str(rejection)
    if given is None and not _fails_on_any_inputs(subject, cause):
        effect = "does not run" if cause else "gives nothing to compare"
        tried = f"the file {effect} on generated inputs for {inputs.describe_inputs(subject)}"
        raise UsageError(f"{tried}: {spelling.to_give_inputs()}\n  {problem}") from None
    if given is None:
        return
    if _contradict_declared(subject, given) or _runs_on_generated_inputs(subject):
        raise UsageError(_refusal(subject, problem)) from None


def _fails_on_any_inputs(subject: Subject, error: BaseException | None) -> bool:
    """`error` is None if the call gave no values, only NaN, or no answer in time."""
    if error is None:
        weights = [variable for variable in subject.variables(subject.parts()) if variable.is_float]
        return any(prepare.count_non_finite(variable.read()) for variable in weights)
    if missing.is_shown_by(error):
        return True
    # An op may refuse some values: floats that stand for ids or bytes, or that an Assert checks.
    if any(isinstance(link, tf.errors.InvalidArgumentError) for link in blame.chain(error)):
        return False
    if BAD_INDEX.search(str(error)):
        return False
    specs = tensors_of(subject.example())
    return all(spec.dtype.is_floating and _has_fixed_shape(spec) for spec in specs)


def _has_fixed_shape(spec: Declared) -> bool:
    return spec.shape is not None and None not in spec.shape[1:]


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
    takes = inputs.describe_inputs(subject)
    return f"the inputs do not suit the file, which takes {takes}: {problem}"
