"""In the fresh process: imports the code that an artifact needs, loads it, and verifies it."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path
from typing import Callable, Iterable

from .. import spelling
from ..bundle import references
from ..bundle.folder import Bundle
from ..bundle.job import Job
from ..bundle.observation import FIRST, OTHER_BATCH, VARIANTS, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..compare.pairing import Nesting
from ..formats import built_in, bytecode, registry, session_only
from ..formats.base import Format
from ..formats.built_in import CannotCheck, Loading
from ..formats.saved_model import SavedModel
from ..probes import serving, terms
from ..probes.sides import Candidate, LoadedFile, Progress
from ..results import UsageError
from ..subjects.base import Subject
from ..subjects.description import describe, methods
from ..subjects.inputs.arrange import Arrangement
from ..subjects.kinds import adapt
from ..subjects.kinds.converted import FlatModel
from ..subjects.kinds.module import Restored, ServedSignature
from ..subjects.state import as_fit
from .verify import verify


def import_code(job: Job, bundle: Bundle) -> tuple[Format, Loading]:
    artifact, base = job.artifact, bundle.folder
    for module in artifact.modules:
        references.import_module(module, base)
    custom_objects = {}
    for name, reference in artifact.custom_objects.items():
        custom_objects[name] = references.resolve(reference, base)
    builder = references.resolve(artifact.builder, base) if artifact.builder else None
    callbacks = references.resolve(artifact.callbacks, base) if artifact.callbacks else None
    format = registry.restore(artifact.format, base)
    loading = Loading(job.keras_flavour, job.device, custom_objects, builder, callbacks)
    if artifact.copied:
        loading = replace(
            loading,
            is_users_file=True,
            runs_bytecode=bytecode.ALLOWED in job.allow,
            session_will_do=_session_will_do(job, bundle),
            imports=job.imports,
        )
    return format, loading


def _session_will_do(job: Job, bundle: Bundle) -> bool:
    """It will not if only Python is to load the file, or if Python has loaded the other side."""
    if session_only.ALLOWED in job.allow:
        return True
    has_python_loaded = bundle.manifest.kind == Restored.kind or bundle.manifest.loads_in_python
    return "serving" not in job.allow and not has_python_loaded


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
        self.folder = bundle.folder / job.artifact.folder
        recorded = Observation.read(bundle)
        self.expected = replace(recorded, calls=[*recorded.calls, *more_calls])
        self.terms = terms.for_format(bundle.manifest, job, format)
        self.loading = replace(
            loading,
            inputs=self.expected.inputs_of(FIRST),
            other_batch=self.expected.inputs_of(OTHER_BATCH),
            all_inputs=[call.inputs for call in self.expected.calls],
            resumes=bundle.manifest.resume is not None,
            method=bundle.manifest.method,
        )

    def load(self, folder: Path | None = None) -> Subject:
        """A new copy of the model, from the artifact or from a changed copy of its `folder`."""
        manifest = self.bundle.manifest
        with as_fit.mirrored(self._replicas(), self.job.device):
            loaded = built_in.load(self.format, self.loading, folder or self.folder)
        subject = adapt.adapt_loaded(loaded, manifest.method, manifest.spreads)
        if isinstance(subject, FlatModel) and self.job.artifact.copied:
            subject.take_any_rows()
        if manifest.signature and isinstance(subject, Restored):
            return ServedSignature(loaded, manifest.signature)
        return subject

    def candidate(self, folder: Path | None = None) -> Candidate:
        """A new copy, with the file that it came from."""
        candidate = self.candidate_from(functools.partial(self.load, folder))
        file = LoadedFile(self.job, self.format, folder or self.folder, self.candidate)
        return replace(candidate, file=file)

    def candidate_from(self, load: Callable[[], Subject]) -> Candidate:
        """For a copy that `load` makes, and may have changed."""
        subject, manifest = load(), self.bundle.manifest
        expected = replace(self.expected, calls=self._calls_for(subject))
        candidate = Candidate(
            subject, self.bundle, expected, self.terms, progress=self._progress, load_again=load
        )
        candidate.artifact, candidate.make_callbacks = self.job.artifact, self.loading.callbacks
        # Of a user's SavedModel, one side may be loaded in Python and the other in a session.
        kinds = {subject.kind, manifest.kind}
        has_other_loader = self.job.artifact.copied and kinds == {FlatModel.kind, Restored.kind}
        if self.format.facts.renames or isinstance(subject, ServedSignature) or has_other_loader:
            # The file has its own names and nesting. No input is cast: another dtype must fail.
            arrangement = self._arrangement(subject)
            calls = [NamedCall(name, arrangement.nested(inputs)) for name, inputs in expected.calls]
            candidate.expected = replace(expected, calls=calls)
            candidate.nest = Nesting(False, True, manifest.output_names)
        return candidate

    def _replicas(self) -> int:
        """Training resumes in a strategy like the original's. A builder opens its own."""
        resume = self.bundle.manifest.resume
        if not (resume and self.terms.resumes and self.format.facts.loads_code):
            return 1
        return 1 if self.loading.builder else resume.replicas or 1

    def _calls_for(self, subject: Subject) -> list[NamedCall]:
        """An `input_signature` may fix a size on purpose. It must still take the user's inputs."""
        calls = self.expected.calls
        if not (
            isinstance(self.format, SavedModel)
            and "input_signature" in self.format._given_options()
        ):
            return calls
        arrangement, made_up = self._arrangement(subject), (OTHER_BATCH, *VARIANTS)
        return [call for call in calls if call.name not in made_up or arrangement.fits(call.inputs)]

    def _arrangement(self, subject: Subject) -> Arrangement:
        first, ports = self.expected.inputs_of(FIRST), self.bundle.manifest.input_ports
        return Arrangement(subject, first, ports, from_file=False)


def verify_copy(
    bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress
) -> Outcome:
    loader = Loader(bundle, job, format, loading, progress)
    try:
        candidate = loader.candidate()
    except CannotCheck as reason:
        return Outcome.not_run(reason)
    except Exception as error:
        return failed(format, job, error, bundle)

    server = serving.server_for(candidate, loader.expected)
    if server and server.has_only_signatures:
        return server.alone()
    outcome = verify(candidate)
    if outcome.description:
        outcome.description.by_process = methods.names_that_differ_by_process([loading.builder])
    return outcome


def refuse_if_it_writes(subject: Subject, job: Job) -> None:
    """For a user's own file, whose call would write wherever its graph or a made-up input says."""
    written = None if "writes-file" in job.allow else subject.written_file()
    if written:
        remedy = f"to run it all the same, {spelling.to_allow('writes-file')}"
        raise UsageError(f"a call of the {subject.kind} writes {written}: {remedy}")


def failed(format: Format, job: Job, error: Exception, bundle: Bundle) -> Outcome:
    """The outcome of a load that has raised."""
    outcome = Outcome.raised("load", "loading failed", error)
    if job.artifact.copied:
        outcome = outcome.with_remarks(*bytecode.advice(outcome.error))
    is_users_saved_model = job.artifact.copied and isinstance(format, SavedModel)
    if is_users_saved_model and "serving" not in job.allow and not _session_will_do(job, bundle):
        remedy = spelling.to_allow(session_only.ALLOWED)
        outcome = outcome.with_remarks(f"if only a server will load this file, {remedy}")
    if format.facts.loads_code:
        outcome = replace(outcome, description=describe.describe_process(job.keras_flavour))
    return outcome
