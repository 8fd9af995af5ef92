"""Records the reference: the model that another one must match.

This runs in the caller's process for a live model, and in a fresh one for a file.
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Iterator

from .. import versions
from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.observation import VOCABULARY, NamedCall
from ..bundle.ports import Ports
from ..bundle.tree import Tree
from ..errors import blame
from ..findings import kinds
from ..findings.kinds import Finding
from ..formats import code
from ..subjects import inputs
from ..subjects.base import Subject
from ..subjects.description import keras_3_changes
from ..subjects.inputs import generate
from ..subjects.inputs.arrange import Arrangement
from ..subjects.original import Original
from . import prepare
from .record import record
from .request import Batch, Request

__tracebackhide__ = True


@contextlib.contextmanager
def recorded(
    subject: Subject, batches: list[Batch], ports: Ports | None, request: Request, bundle: Bundle
) -> Iterator[Original]:
    """Records what the reference does, and after the block puts it back as it was.

    `ports` says what the inputs in the `batches` are called, if they were made for the other model.
    """
    given, targets, sample_weight = batches[0]
    later_inputs = [batch[0] for batch in batches[1:]]
    if given is not None and not inputs.holds_specs(given):
        given, *later_inputs = _arranged(subject, [given, *later_inputs], ports)

    with prepare.prepared(subject, given, nudged=False, later_batches=later_inputs) as original:
        if "variants" not in request.allow and not original.state:
            _add_vocabulary_call(original)
        original.dataset_labels = [targets, sample_weight]
        record(original, request, bundle, is_reference=True)
        if given is None and _has_ids_or_strings(original.inputs) and not subject.layers():
            original.findings.append(kinds.WeakInputs())
        original.findings = findings_for_match(original.findings)
        yield original


def findings_for_match(findings: list[Finding]) -> list[Finding]:
    """Returns the findings with `ReferenceIgnoresInputs` in place of `IgnoresInputs`.

    A round trip also compares weights and settings, but a match has only the outputs to go by.
    """
    for_match: list[Finding] = []
    for finding in findings:
        if finding == kinds.IgnoresInputs():
            for_match.append(kinds.ReferenceIgnoresInputs())
        else:
            for_match.append(finding)
    return for_match


def find_keras_3_changes(file: Path, subject: Subject, in_training: bool) -> list[Finding]:
    """Names the layers of a Keras 2 file that Keras 3 has loaded, but computes in its own way."""
    saved_with = code.keras_that_wrote(file)
    loaded_with = versions.keras_version(subject.keras_flavour())
    if not (saved_with.startswith("2.") and loaded_with.startswith("3.")):
        return []
    affected = keras_3_changes.affected(subject.layers(), in_training)
    titles = [f"{layer.name} ({type(layer).__name__})" for layer in affected]
    if not titles:
        return []
    return [kinds.OtherKeras(saved_with, loaded_with, titles)]


def _arranged(subject: Subject, all_inputs: list[Tree], ports: Ports | None) -> list[Tree]:
    """Returns the inputs of each batch as plain trees, in the nesting that the reference takes."""
    plain_inputs = [inputs.plain(values) for values in all_inputs]
    arrangement = Arrangement(subject, plain_inputs[0], ports, from_file=False)
    if not subject.is_flat and ports is None:
        return plain_inputs  # They suit the reference as they are, and must not be paired anew.
    return [arrangement.nested(values) for values in plain_inputs]


def _has_ids_or_strings(values: Tree) -> bool:
    arrays, _ = tree.flatten(values)
    return any(array.dtype.kind in "iO" for array in arrays)


def _add_vocabulary_call(original: Original) -> None:
    """Adds a call with the words that the model knows, if it has a vocabulary and takes them.

    A vocabulary is not among the weights, so only its words can show that it has changed.
    """
    words = generate.over_vocabulary(original.subject, original.inputs, original.declared())
    if words is None:
        return
    with blame.ignoring_model_errors():
        original.call(words)
        original.more_calls.append(NamedCall(VOCABULARY, words))
