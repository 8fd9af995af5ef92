"""Whether a model with weights of its own answers as the bundle's reference did."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Collection, Iterator

from ..bundle.folder import Bundle
from ..bundle.job import Job
from ..bundle.observation import FIRST, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import without_counter
from ..compare.pairing import Nesting
from ..compare.tolerances import coarsest
from ..findings import kinds, verdicts
from ..findings.kinds import Finding
from ..formats import built_in
from ..formats.base import Format
from ..formats.built_in import CannotCheck, Loading
from ..probes import gradients, match_weights, observe, serving, terms
from ..probes.judge import Judge, Progress
from ..probes.successor import Successor
from ..subjects import output_names
from ..subjects.base import Subject
from ..subjects.description import evidence
from ..subjects.inputs.arrange import Arrangement
from ..subjects.kinds import adapt
from ..subjects.kinds.converted import FlatModel
from . import load, prepare

_WHEN = "from the reference's"


def of_file(
    bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress
) -> Outcome:
    """In the fresh process."""
    asked, folder, manifest = (
        job.artifact.match,
        bundle.folder / job.artifact.folder,
        bundle.manifest,
    )
    assert asked is not None
    expected = Observation.read(bundle)
    try:
        loaded = built_in.load(format, replace(loading, method=asked.method), folder)
    except CannotCheck as reason:
        return Outcome.not_run(reason)
    except Exception as error:
        return load.failed(format, job, error)
    serves = "serving" not in job.allow
    successor = None
    if serves and asked.replaces and format.name == "saved_model":
        old = bundle.folder / asked.replaces / format._facts.file
        successor = Successor(old, folder / format._facts.file, "the reference")
        if successor.of_interface().failed:
            return successor.of_interface()
    first = expected.inputs_of(FIRST)
    subject = adapt.adapt_to_match(loaded, asked.method, first, manifest.input_ports)
    load.refuse_if_it_writes(subject, job)
    progress("call")
    outcome = of_model(subject, bundle, job.rtol, job.atol, job.allow, asked.has_same_clients)
    held_to = terms.for_other_model(manifest, subject, job.rtol, job.atol, job.allow, _WHEN)
    server = serving.of(subject, bundle, job, format, expected, held_to)
    if outcome.passed and server and serves:
        outcome = outcome.then(server.outcome())
    if outcome.passed and successor:
        outcome = outcome.then(successor.of_answers(bundle, held_to, manifest.method))
    if outcome.passed and successor and "weights" not in job.allow:
        outcome = outcome.then(successor.of_weights(held_to))
    return outcome


def of_model(
    subject: Subject,
    bundle: Bundle,
    rtol: Any,
    atol: Any,
    allow: Collection[str],
    has_same_clients: bool,
) -> Outcome:
    """`has_same_clients` says that the two are files of one format."""
    manifest, expected = bundle.manifest, Observation.read(bundle)
    if isinstance(subject, FlatModel):
        subject.take_any_rows()
    first = expected.inputs_of(FIRST)
    arrange = Arrangement(subject, first, manifest.input_ports, bool(manifest.is_flat))
    has_clients = bool(manifest.is_flat) and subject.is_flat and "serving" not in allow
    other_dtypes = list(arrange.other_dtypes(first)) if has_clients else []
    # A converted file is often made for one size on purpose.
    is_fixed = isinstance(subject, FlatModel) and arrange.fits(first, may_cast=True)
    taken = (one for one in expected.calls if not is_fixed or arrange.fits(one.inputs, True))
    expected = replace(expected, calls=[NamedCall(name, arrange(one)) for name, one in taken])
    first = expected.inputs_of(FIRST)
    held_to = terms.for_other_model(manifest, subject, rtol, atol, allow, _WHEN)
    try:
        with prepare.prepared(subject, first, nudged=False) as ready:
            aliases = output_names.aliases(subject, ready.call(first))
            nest = Nesting(bool(manifest.is_flat), subject.is_flat, manifest.output_names, aliases)
            dtype = coarsest([manifest.compute_dtype, subject.compute_dtype(ready.read, [])])
            allowed = replace(held_to.tolerances, compute_dtype=dtype)
            held_to = replace(held_to, tolerances=allowed, weights=False)
            held_to = replace(held_to, call_failed="calling the subject failed")
            outcome = Judge(subject, bundle, expected, held_to, nest=nest).outcome()
            ready.start.restore_contents()
            if outcome.passed and has_clients:
                renamed = _of_names([*arrange.renamed(), *nest.renamed], has_same_clients)
                outcome = outcome.then(Outcome.of([*renamed, *other_dtypes], allow))
            if outcome.passed and manifest.gradients and "training" not in allow:
                outcome = outcome.then(_of_gradients(subject, bundle, expected, held_to))
            if "weights" not in allow:
                outcome = _with_weights(outcome, subject, expected, held_to)
            if outcome.failed:
                facts = evidence.of_loaded(subject, expected, outcome)
                outcome = replace(outcome, evidence=facts)
    except prepare.ProvesNothing as error:
        outcome = prepare.does_not_run("the subject fails on the reference's inputs", error)
    return outcome.with_remarks(*arrange.guesses()) if outcome.failed else outcome


def _of_names(renamed: list[tuple[str, str]], has_same_clients: bool) -> Iterator[Finding]:
    """Between formats, a converter makes names up, and clients have to be written anew anyway."""
    chosen, generated = [], []
    for old, new in renamed:
        are_generated = map(output_names.is_generated_in_file, (old, new))
        # Users choose plain words too that are the names of Keras's classes, such as `embedding`.
        are_words = old.isalpha() and new.isalpha() and (old + new).islower()
        if are_words or not (all(are_generated) if has_same_clients else any(are_generated)):
            chosen.append((old, new))
        elif without_counter(old) != without_counter(new):
            generated.append((old, new))
    if chosen:
        yield kinds.NamesChanged("the reference", chosen)
    if generated:
        yield kinds.GeneratedNamesChanged("the reference", generated)


def _of_gradients(
    subject: Subject, bundle: Bundle, expected: Observation, held_to: terms.Terms
) -> Outcome:
    reason, inputs = gradients.obstacle(subject), expected.inputs_of(FIRST)
    if reason:
        return Outcome.of([kinds.GradientsNotCompared("subject", reason)])
    try:
        allowed = held_to.tolerances
        found = list(gradients.differences(subject, inputs, bundle, expected.weights, allowed))
    except Exception as error:
        return Outcome.raised("train", "computing the subject's loss failed", error)
    return Outcome.of(found, stage="train", when=_WHEN)


def _with_weights(
    outcome: Outcome, subject: Subject, expected: Observation, held_to: terms.Terms
) -> Outcome:
    weights = observe.weights(subject)
    if not expected.weights or weights is None:
        return outcome
    found = match_weights.difference(expected.weights, weights, held_to.tolerances)
    counted = verdicts.not_allowed([found] if found else [], held_to.allow)
    return outcome.with_findings(counted) if outcome.failed else outcome.then(Outcome.of(counted))
