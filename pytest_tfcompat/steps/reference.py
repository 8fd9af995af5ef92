"""Records the model that another one must match. It runs wherever that model is."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator

from .. import versions
from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.observation import VOCABULARY, NamedCall
from ..bundle.ports import Ports
from ..errors import blame
from ..formats import code
from ..results import Notice
from ..subjects import generate, inputs
from ..subjects.arrange import Arrangement
from ..subjects.base import Subject
from ..subjects.original import Original
from . import expect, gradients, prepare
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
    with_variants = "variants" not in request.allow
    with prepare.prepared(subject, given, False, later, with_variants) as original:
        if with_variants and not original.state:
            _add_vocabulary(original)
        expect.write(original, replace(request, targets=None), bundle, with_noise=True)
        if request.targets is not None and "training" not in request.allow:
            targets = targets if request.targets is True else request.targets
            gradients.write(original, targets, sample_weight, bundle)
        has_ids = any(one.dtype.kind in "iO" for one in tree.flatten(original.inputs)[0])
        if given is None and has_ids and not subject.layers():
            remark = (
                "the reference does not show its vocabulary, so few of its ids or words were tried"
            )
            original.notices.append(Notice("weak-inputs", f"{remark}: pass inputs"))
        yield original


def of_other_keras(file: Path, subject: Subject) -> list[Notice]:
    """Keras 3 loads many of Keras 2's files, and then computes some layers in its own way."""
    wrote, runs = code.keras_that_wrote(file), versions.keras_version(subject.keras_flavour())
    if not (wrote.startswith("2.") and runs.startswith("3.")):
        return []
    remark = f"Keras {wrote} wrote the reference and Keras {runs} ran it, which can change it"
    return [Notice("other-keras", f'{remark}: pass reference_in="2.15"')]


def _add_vocabulary(original: Original) -> None:
    """A vocabulary is no weight, so only words can show that it has changed."""
    words = generate.over_vocabulary(original.subject, original.inputs, original.declared())
    with blame.ignoring_model_errors():
        if words is not None:
            original.call(words)
            original.more_calls.append(NamedCall(VOCABULARY, words))
