"""In the fresh process: loads a user's own file as the original, and saves it in other formats."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ..bundle.folder import Bundle
from ..bundle.job import Job, Reply
from ..bundle.outcome import Outcome
from ..formats import built_in, registry
from ..formats.base import Format
from ..formats.built_in import CannotCheck, Loading
from ..probes.sides import Progress
from ..subjects import inputs
from ..subjects.description import describe
from ..subjects.kinds import adapt
from . import load, prepare, record, reference, save, wrong_inputs
from .request import parse


def read(bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress) -> Reply:
    (batches, targets), asked = bundle.read("given"), job.file_request
    assert asked is not None
    given, loading = batches[0][0], replace(loading, method=asked.method)
    try:
        if loading.builder:
            loaded, own_inputs = adapt.build(loading.builder)
            given = inputs.plain(own_inputs) if given is None else given
        else:
            loaded = built_in.load(format, loading, bundle.folder / job.artifact.folder)
    except CannotCheck as reason:
        return Reply(Outcome.not_run(reason))
    except Exception as error:
        return Reply(load.failed(format, job, error))
    if asked.is_reference:
        subject = adapt.adapt_to_match(loaded, asked.method, given, asked.ports)
    else:
        subject = adapt.adapt_file(loaded, asked.method, given)
    load.refuse_if_it_writes(subject, job)
    formats = [registry.restore(one, bundle.folder) for one in asked.formats]
    request = parse(method=asked.method, targets=targets, device=job.device, allow=job.allow)
    request = replace(request, rtol=job.rtol, atol=job.atol, random_outputs=asked.random_outputs)
    request = replace(request, custom_objects=loading.custom_objects, lenient=asked.lenient)
    request = replace(request, formats=list(formats) if asked.named else None)
    save.refuse_inapplicable(formats, subject, request)
    formats = [one for one in formats if asked.named or one._inapplicable(subject) is None]
    if given is not None:
        wrong_inputs.refuse_other_sizes(subject, given)
    progress("call")
    with contextlib.ExitStack() as stack:
        try:
            if asked.is_reference:
                batches = [(given, *batches[0][1:]), *batches[1:]]
                recorded = reference.recorded(subject, batches, asked.ports, request, bundle)
                original = stack.enter_context(recorded)
            else:
                original = stack.enter_context(prepare.prepared(subject, given, nudged=False))
                original.dataset_labels = list(batches[0][1:])
                record.record(original, request, bundle)
        except Exception as error:
            if isinstance(error, prepare.ProvesNothing) and given is not None:
                wrong_inputs.refuse(subject, given, error)
            return Reply(prepare.does_not_run("calling the loaded model failed", error))
        if asked.is_reference and format.facts.holds_config and not loading.builder:
            file = bundle.folder / job.artifact.folder / format.facts.file
            original.findings += reference.of_other_keras(file, subject, request.trains)
        record.refuse_unknown_outputs(formats, bundle)
        progress("save")
        artifacts = list(save.artifacts(original, formats, None, request, bundle))
        if artifacts or not asked.is_reference:
            description = describe.describe_original(original)
        else:
            description = describe.describe_reference(original)
        return Reply(Outcome("passed"), artifacts, original.findings, description)
