"""Makes a candidate of a model that has weights and names of its own, and verifies it."""

from __future__ import annotations

from dataclasses import replace
from typing import Collection, Iterable, Mapping

from ..bundle.folder import Bundle
from ..bundle.job import Job
from ..bundle.manifest import Agreement
from ..bundle.observation import FIRST, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..compare.interface import Signature
from ..compare.pairing import Nesting
from ..compare.tolerances import coarsest
from ..errors import blame, messages
from ..formats import built_in
from ..formats.base import Format
from ..formats.built_in import CannotCheck, Loading
from ..probes import successor, terms
from ..probes.file_interface import InterfaceChange
from ..probes.sides import Candidate, LoadedFile, Progress
from ..probes.terms import Role
from ..subjects import output_names
from ..subjects.base import Subject
from ..subjects.inputs.arrange import Arrangement
from ..subjects.kinds import adapt
from ..subjects.kinds.converted import FlatModel
from . import load, prepare
from .verify import verify


def verify_file(
    bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress
) -> Outcome:
    """In the fresh process."""
    match = job.artifact.match
    assert match is not None
    file = LoadedFile(job, format, bundle.folder / job.artifact.folder)
    loading = replace(loading, method=match.method)
    try:
        loaded = built_in.load(format, loading, file.folder)
    except CannotCheck as reason:
        return Outcome.not_run(reason)
    except Exception as error:
        return load.failed(format, job, error, bundle)

    # A changed interface would also make the calls fail, and says more.
    both = None if "serving" in job.allow else successor.to_reference(file, bundle)
    if both and both.compare_interface().failed:
        return both.compare_interface()
    counterparts: Mapping[str, str] = {}
    declared = both.old_signatures if both else {}
    if isinstance(loaded, FlatModel) and match.has_same_clients:
        loaded = _with_references_signature(loaded, bundle.manifest.method)
        if match.replaces and not both and "serving" not in job.allow:
            try:
                old = built_in.load(format, loading, bundle.folder / match.replaces)
            except Exception as error:
                blame.raise_unless_model_fault(error)
                problem = messages.one_line(error)
                return Outcome.not_run(f"the reference's interface cannot be read here: {problem}")
            change = InterfaceChange(old, loaded)
            if change.outcome(job.allow).failed:
                return change.outcome(job.allow)
            counterparts, declared = change.counterparts(), old.interface

    first = Observation.read(bundle).inputs_of(FIRST)
    subject = adapt.adapt_to_match(loaded, match.method, first, bundle.manifest.input_ports)
    load.refuse_if_it_writes(subject, job)
    progress("call")
    return verify_model(
        subject, bundle, job.allow, job.rtol, job.atol, file, counterparts, declared.values()
    )


def _with_references_signature(model: FlatModel, key: str | None) -> FlatModel:
    """A file that has gained a signature may have chosen another one than the reference."""
    if model.open_signature and key in model.signature_keys and key != model.method:
        return model.open_signature(str(key))
    return model


def verify_model(
    subject: Subject,
    bundle: Bundle,
    allow: Collection[str],
    rtol: Mapping[str, float] | None = None,
    atol: Mapping[str, float] | None = None,
    file: LoadedFile | None = None,
    counterparts: Mapping[str, str] | None = None,
    declared: Iterable[Signature] = (),
) -> Outcome:
    """For `counterparts`, see `Nesting`. `declared` is what a reference of its format declares."""
    manifest, recorded = bundle.manifest, Observation.read(bundle)
    if isinstance(subject, FlatModel):
        subject.take_any_rows()
    is_of_a_file = bool(manifest.is_flat)
    arrangement = Arrangement(
        subject, recorded.inputs_of(FIRST), manifest.input_ports, is_of_a_file
    )
    expected = replace(recorded, calls=_arranged_calls(subject, recorded, arrangement))
    first = expected.inputs_of(FIRST)
    when = "from the reference's"
    held_to = terms.for_live_model(Role.OTHER_MODEL, manifest, subject, when, allow, rtol, atol)
    held_to = terms.with_agreement(held_to, manifest.agreement)
    if manifest.agreement == Agreement():
        outputs = [output for signature in declared for output in signature.outputs.items()]
        held_to = replace(held_to, declared_outputs=outputs)

    try:
        with prepare.prepared(subject, first, nudged=False) as ready:
            aliases = output_names.aliases(subject, ready.call(first))
            dtype = coarsest([manifest.compute_dtype, subject.compute_dtype(ready.read, [])])
            tolerances = replace(held_to.tolerances, compute_dtype=dtype)
            nesting = Nesting(
                is_of_a_file, subject.is_flat, manifest.output_names, aliases, counterparts or {}
            )
            candidate = Candidate(
                subject,
                bundle,
                expected,
                replace(held_to, tolerances=tolerances, call_failed="calling the subject failed"),
                nest=nesting,
                file=file,
                start=ready.start,
                arrangement=arrangement,
            )
            outcome = verify(candidate)
    except prepare.ProvesNothing as error:
        outcome = prepare.failure_to_run("the subject fails on the reference's inputs", error)
    return outcome.with_remarks(*arrangement.guesses()) if outcome.failed else outcome


def _arranged_calls(
    subject: Subject, recorded: Observation, arrangement: Arrangement
) -> list[NamedCall]:
    """A converted file is often made for one size on purpose, and then gets only calls of it."""
    calls = recorded.calls
    if isinstance(subject, FlatModel) and arrangement.fits(
        recorded.inputs_of(FIRST), may_cast=True
    ):
        calls = [call for call in calls if arrangement.fits(call.inputs, may_cast=True)]
    return [NamedCall(name, arrangement(inputs)) for name, inputs in calls]
