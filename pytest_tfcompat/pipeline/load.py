"""In the fresh process: imports the code that an artifact needs, loads it, and has it judged."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Iterable

from ..bundle import references
from ..bundle.folder import Bundle
from ..bundle.job import Job
from ..bundle.manifest import Manifest
from ..bundle.observation import FIRST, OTHER_BATCH, VARIANTS, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..compare.pairing import Nesting
from ..findings.kinds import InputsReordered
from ..formats import built_in, bytecode, registry
from ..formats.base import Format
from ..formats.built_in import CannotCheck, Loading
from ..formats.saved_model import SavedModel
from ..probes import outside_files, serving, terms
from ..probes.judge import Judge, Progress
from ..results import UsageError
from ..subjects.base import Subject
from ..subjects.description import evidence
from ..subjects.description.evidence.methods import by_process
from ..subjects.flat import numbered
from ..subjects.inputs.arrange import Arrangement
from ..subjects.kinds import adapt
from ..subjects.kinds.module import Restored, ServedSignature
from ..subjects.state import as_fit


def import_code(job: Job, base: Path) -> tuple[Format, Loading]:
    artifact = job.artifact
    for module in artifact.modules:
        references.import_module(module, base)
    custom = {name: references.resolve(one, base) for name, one in artifact.custom_objects.items()}
    builder = references.resolve(artifact.builder, base) if artifact.builder else None
    format = registry.restore(artifact.format, base)
    loading = Loading(job.keras_flavour, job.device, custom, builder)
    if artifact.copied:
        loading = replace(loading, runs_bytecode=bytecode.ALLOWED in job.allow)
    return format, loading


class Loader:
    """Loads one artifact, as often as asked."""

    def __init__(
        self,
        bundle: Bundle,
        job: Job,
        format: Format,
        loading: Loading,
        progress: Progress,
        more_calls: Iterable[NamedCall] = (),
    ) -> None:
        """`more_calls` are those that the original has not answered yet."""
        self.bundle, self.job, self.format, self._progress = bundle, job, format, progress
        self.folder, self.expected = bundle.folder / job.artifact.folder, Observation.read(bundle)
        self.expected = replace(self.expected, calls=[*self.expected.calls, *more_calls])
        self.terms = terms.for_format(bundle.manifest, job, format)
        self.loading = replace(
            loading,
            inputs=self.expected.inputs_of(FIRST),
            other_batch=self.expected.inputs_of(OTHER_BATCH),
            all_inputs=[call.inputs for call in self.expected.calls],
            resumes=bundle.manifest.resume is not None,
            method=bundle.manifest.method,
        )

    def subject(self, source: Path) -> Subject:
        manifest, format, loading = self.bundle.manifest, self.format, self.loading
        # Training resumes in a strategy like the original's. A builder opens its own.
        needs_strategy = self.terms.resumes and format._facts.loads_code and not loading.builder
        replicas = (manifest.resume and needs_strategy and manifest.resume.replicas) or 1
        with as_fit.mirrored(replicas, self.job.device):
            loaded = built_in.load(format, loading, source)
        subject = adapt.adapt_loaded(loaded, manifest.method, manifest.spreads)
        is_served = manifest.signature and isinstance(subject, Restored)
        return ServedSignature(loaded, manifest.signature) if is_served else subject

    def judge(self, load: Callable[[], Subject]) -> Judge:
        subject = load()
        declared = _as_declared(subject, self.format, self.expected, self.bundle.manifest)
        calls = replace(self.expected, calls=declared)
        judge = Judge(subject, self.bundle, calls, self.terms, self._progress, load)
        is_renamed = self.format._facts.renames or isinstance(subject, ServedSignature)
        return _in_its_terms(judge) if is_renamed else judge


def verify(
    bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress
) -> Outcome:
    manifest, loader = bundle.manifest, Loader(bundle, job, format, loading, progress)
    folder, expected, held_to = loader.folder, loader.expected, loader.terms
    inputs = expected.inputs_of(FIRST)

    def judge_of(source: Path) -> Judge:
        return loader.judge(functools.partial(loader.subject, source))

    def first_call(source: Path) -> Outcome | None:
        try:
            judge = judge_of(source)
        except Exception as error:
            return Outcome.raised("load", "loading failed", error)
        judge.subject.reset_recurrent_state()
        outcome = judge.of_calls(judge.expected.calls[:1])
        return outcome if outcome.failed else None

    try:
        judge = judge_of(folder)
    except CannotCheck as reason:
        return Outcome.not_run(reason)
    except Exception as error:
        return failed(format, job, error)
    subject, server = (
        judge.subject,
        serving.of(judge.subject, bundle, job, format, expected, held_to),
    )
    if server and server.is_all_there_is:
        return server.alone()
    just_loaded = evidence.built_parts(subject)
    outcome = judge.outcome()
    if outcome.failed:
        facts = evidence.of_loaded(subject, judge.expected, outcome, just_loaded)
        facts.by_process = by_process([loader.loading.builder])
        return replace(outcome, evidence=facts)
    if format._is_built_in:  # A project's format may repack the file.
        outcome = outside_files.failure(format, folder, first_call) or outcome
    if outcome.failed or "serving" in job.allow:
        return outcome
    if not job.artifact.copied:
        outcome = outcome.then(_order_of_inputs(subject, manifest, inputs, format._facts.renames))
    return outcome.then(server.outcome()) if server else outcome


def refuse_if_it_writes(subject: Subject, job: Job) -> None:
    """For a user's own file, whose call would write wherever its graph or a made-up input says."""
    written = None if "writes-file" in job.allow else subject.written_file()
    if written:
        remedy = 'to run it all the same, pass allow=["writes-file"]'
        raise UsageError(f"a call of the {subject.kind} writes {written}: {remedy}")


def failed(format: Format, job: Job, error: Exception) -> Outcome:
    outcome = Outcome.raised("load", "loading failed", error)
    if job.artifact.copied:
        outcome = outcome.with_remarks(*bytecode.advice(outcome.error))
    known = evidence.of_process(job.keras_flavour) if format._facts.loads_code else None
    return replace(outcome, evidence=known)


def _as_declared(
    subject: Subject, format: Format, expected: Observation, manifest: Manifest
) -> list[NamedCall]:
    """An `input_signature` may fix a size on purpose. It must still take the user's own inputs."""
    if not (isinstance(format, SavedModel) and "input_signature" in format._given()):
        return expected.calls
    arrange = Arrangement(subject, expected.inputs_of(FIRST), manifest.input_ports, False)
    derived = OTHER_BATCH, *VARIANTS
    return [one for one in expected.calls if one.name not in derived or arrange.fits(one.inputs)]


def _in_its_terms(judge: Judge) -> Judge:
    """For a file that has its own names and nesting."""
    manifest, expected = judge.bundle.manifest, judge.expected
    first = expected.inputs_of(FIRST)
    arrange = Arrangement(judge.subject, first, manifest.input_ports, from_file=False)
    # No cast: a file that takes another dtype than the model did must fail.
    calls = [NamedCall(name, arrange.nested(inputs)) for name, inputs in expected.calls]
    nest = Nesting(False, True, manifest.output_names)
    return replace(judge, expected=replace(expected, calls=calls), nest=nest)


def _order_of_inputs(subject: Subject, manifest: Manifest, inputs: Any, renames: bool) -> Outcome:
    """Warns if `get_input_details()` lists a TFLite file's inputs in another order."""
    listed, ports = getattr(subject, "by_position", None), manifest.input_ports
    if not listed or ports is None or ports.keyed:
        return Outcome("passed")
    names = [own[-1] for own in subject.input_ports().names]
    if not renames and names == list(numbered("input", names)):
        return Outcome("passed")  # The plugin chose these names, and the order depends on them.
    if renames:
        sources = Arrangement(subject, inputs, ports, from_file=False).sources()
        names = [name for _, name in sorted(zip(sources, names))]
    if listed == [name for name in names if name in listed]:
        return Outcome("passed")
    return Outcome.of([InputsReordered(names, listed)])
