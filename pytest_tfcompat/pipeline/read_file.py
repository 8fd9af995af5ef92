"""In the fresh process: loads a user's own file as the original, and saves it in other formats."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ..bundle.folder import Bundle
from ..bundle.job import FileRequest, Job, Reply
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..findings import kinds
from ..findings.kinds import Finding
from ..formats import built_in, registry
from ..formats.base import Format
from ..formats.built_in import CannotCheck, Loading
from ..formats.saved_model import SavedModel
from ..probes.sides import Progress
from ..subjects import inputs, signature_keys
from ..subjects.base import Subject
from ..subjects.description import describe
from ..subjects.kinds import adapt
from ..subjects.kinds.converted import FlatModel
from ..subjects.original import Original
from . import load, prepare, record, reference, save, wrong_inputs
from .request import Request, parse


def read(bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress) -> Reply:
    """Loads the file, records in the bundle what it does, and converts it to the other formats.

    The inputs and targets are those that `user_files.write_given` has put into the bundle.
    """
    batches, targets = bundle.read("given")
    asked = job.file_request
    assert asked is not None
    given, *labels = batches[0]
    folder = bundle.folder / job.artifact.folder
    loading = replace(loading, method=asked.method)

    try:
        if loading.builder:  # The reference of a match may be a builder, in place of a file.
            loaded, builders_inputs = adapt.build(loading.builder)
            if given is None:
                given = inputs.plain(builders_inputs)
        else:
            loaded = built_in.load(format, loading, folder)
    except CannotCheck as reason:
        return Reply(Outcome.not_run(reason))
    except Exception as error:
        return Reply(load.failed(format, job, error, bundle))

    subject = _adapt(loaded, given, asked)
    load.refuse_if_it_writes(subject, job)
    if isinstance(subject, FlatModel):
        subject.take_any_rows()
    formats = [registry.restore(stored, bundle.folder) for stored in asked.formats]
    request = _make_request(job, asked, targets, formats, loading)
    formats = _applicable(formats, subject, request)
    if given is not None:
        wrong_inputs.refuse_other_sizes(subject, given)

    progress("call")
    batches = [(given, *labels), *batches[1:]]
    with contextlib.ExitStack() as stack:
        try:
            if asked.is_reference:
                recorded = reference.recorded(subject, batches, asked.ports, request, bundle)
                original = stack.enter_context(recorded)
            else:
                original = stack.enter_context(prepare.prepared(subject, given, nudged=False))
                original.dataset_labels = labels
                record.record(original, request, bundle)
        except Exception as error:
            if isinstance(error, prepare.ProvesNothing):
                wrong_inputs.refuse_if_at_fault(subject, given, error)
            return Reply(prepare.failure_to_run("calling the loaded model failed", error))

        if asked.is_reference and format.facts.holds_config and not loading.builder:
            file = folder / format.facts.file
            original.findings += reference.find_keras_3_changes(file, subject, request.trains)
        if isinstance(format, SavedModel) and not (asked.method or asked.is_reference):
            original.findings += _lack_of_default_signature(subject, request)
        record.refuse_unknown_outputs(formats, bundle)
        progress("save")
        return _convert_and_describe(original, formats, request, bundle, asked.is_reference)


def _adapt(loaded: object, given: Tree, asked: FileRequest) -> Subject:
    if asked.is_reference:
        return adapt.adapt_to_match(loaded, asked.method, given, asked.ports)
    return adapt.adapt_file(loaded, asked.method, given)


def _lack_of_default_signature(subject: Subject, request: Request) -> list[Finding]:
    """For a SavedModel that is called through another signature, which the user has not named."""
    if subject.method in (None, signature_keys.DEFAULT) or "serving" in request.allow:
        return []
    keys = subject.signature_keys if isinstance(subject, FlatModel) else subject.model.signatures
    return [kinds.NoServingSignature(signature_keys.DEFAULT, list(keys))]


def _make_request(
    job: Job, asked: FileRequest, targets: Tree, formats: list[Format], loading: Loading
) -> Request:
    """Puts the caller's request together again, from the parts that have reached this process."""
    request = parse(method=asked.method, targets=targets, device=job.device, allow=job.allow)
    return replace(
        request,
        formats=list(formats) if asked.named else None,
        rtol=job.rtol,
        atol=job.atol,
        random_outputs=asked.random_outputs,
        custom_objects=loading.custom_objects,
        lenient=asked.lenient,
    )


def _applicable(formats: list[Format], subject: Subject, request: Request) -> list[Format]:
    """Drops each default format that does not apply. A named one is refused, or later skipped."""
    save.refuse_inapplicable(formats, subject, request)
    if request.formats is not None:
        return formats
    return [format for format in formats if format._inapplicable(subject) is None]


def _convert_and_describe(
    original: Original, formats: list[Format], request: Request, bundle: Bundle, is_reference: bool
) -> Reply:
    artifacts = list(save.artifacts(original, formats, None, request, bundle))
    if is_reference and not artifacts:
        description = describe.describe_reference(original)
    else:
        description = describe.describe_original(original)
    return Reply(Outcome("passed"), artifacts, original.findings, description)
