"""Records the model that another one must match. It runs wherever that model is."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Iterator

from .. import versions
from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.observation import VOCABULARY, NamedCall
from ..bundle.ports import Ports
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
from .request import Request

__tracebackhide__ = True


@contextlib.contextmanager
def recorded(
    subject: Subject, batches: list[Any], ports: Ports | None, request: Request, bundle: Bundle
) -> Iterator[Original]:
    """`batches` hold inputs, targets and sample weights. `ports` describes those inputs."""
    (given, targets, sample_weight), later = batches[0], [batch[0] for batch in batches[1:]]
    if given is not None and not inputs.holds_specs(given):
        given, *later = map(inputs.plain, [given, *later])
        arrange = Arrangement(subject, given, ports, from_file=False)
        # Inputs that suit the reference as they are must not be paired anew.
        if subject.is_flat or ports is not None:
            given, *later = map(arrange.nested, [given, *later])
    with prepare.prepared(subject, given, False, later) as original:
        if "variants" not in request.allow and not original.state:
            _add_vocabulary(original)
        original.dataset_labels = [targets, sample_weight]
        record(original, request, bundle, is_reference=True)
        has_ids = any(one.dtype.kind in "iO" for one in tree.flatten(original.inputs)[0])
        if given is None and has_ids and not subject.layers():
            original.findings.append(kinds.WeakInputs())
        original.findings = of_a_reference(original.findings)
        yield original


def of_a_reference(findings: list[Finding]) -> list[Finding]:
    """A round trip also compares weights and settings. A match has only the outputs to go by."""
    return [
        kinds.ReferenceIgnoresInputs() if it == kinds.IgnoresInputs() else it for it in findings
    ]


def of_other_keras(file: Path, subject: Subject, in_training: bool) -> list[Finding]:
    """Keras 3 loads many of Keras 2's files, and then computes some layers in its own way."""
    wrote, runs = code.keras_that_wrote(file), versions.keras_version(subject.keras_flavour())
    if not (wrote.startswith("2.") and runs.startswith("3.")):
        return []
    affected = keras_3_changes.affected(subject.layers(), in_training)
    titles = [f"{layer.name} ({type(layer).__name__})" for layer in affected]
    return [kinds.OtherKeras(wrote, runs, titles)] if titles else []


def _add_vocabulary(original: Original) -> None:
    """A vocabulary is no weight, so only words can show that it has changed."""
    words = generate.over_vocabulary(original.subject, original.inputs, original.declared())
    with blame.ignoring_model_errors():
        if words is not None:
            original.call(words)
            original.more_calls.append(NamedCall(VOCABULARY, words))
