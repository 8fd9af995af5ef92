"""Saves the original in each format, and notes which of the project's code loading will need."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, Iterator, Mapping

from ..bundle import references
from ..bundle.folder import Bundle, refuse_if_unwritable
from ..bundle.manifest import Artifact, Needs
from ..bundle.outcome import Outcome
from ..formats import built_in, code, registry, table
from ..formats.base import Format
from ..formats.built_in import Saved, Saving
from ..report import activity
from ..results import SetupError, UsageError
from ..subjects.base import Subject
from ..subjects.original import Original
from . import memory
from .request import Request
from .surroundings import silenced

__tracebackhide__ = True


def formats_for(subject: Subject, request: Request) -> list[Format]:
    formats = [table.resolve(chosen) for chosen in request.formats or registry.defaults(subject)]
    refuse_inapplicable(formats, subject, request)
    return formats


def refuse_inapplicable(formats: list[Format], subject: Subject, request: Request) -> None:
    for format in formats:
        missing, reason = format._missing_extra(), format._inapplicable(subject)
        if missing and not (reason and request.lenient):
            raise SetupError(f"{format.name}: {missing}")
        if reason and request.formats is not None and not request.lenient:
            raise UsageError(f"{format.name}: {reason}")


def all_too_large(subject: Subject, formats: list[Format]) -> list[tuple[str, Outcome]]:
    """Each format's failure, if none can hold the weights. At that size a single call is slow."""
    uncalled = Original(subject)
    reasons = list(itertools.takewhile(bool, (one._too_large(uncalled) for one in formats)))
    refused = [(one.name, _failed(reason)) for one, reason in zip(formats, reasons)]
    return refused if len(refused) == len(formats) else []


def artifacts(
    original: Original,
    formats: list[Format],
    builder: Any,
    request: Request,
    bundle: Bundle,
    quickest_first: bool = False,
) -> Iterator[Artifact]:
    """Yields each once it is saved. Formats that need no code go first, to share a process.

    With `quickest_first`, those that trace no graph come before them, and load during the export.
    """

    def turn(format: Format) -> tuple[bool, ...]:
        is_quick = quickest_first and format.facts.exact and format._is_built_in
        return not is_quick, format.facts.loads_code, format.facts.converts

    saving = Saving(original, builder, resumes=bundle.manifest.resume is not None)
    in_order = sorted(enumerate(formats), key=lambda pair: turn(pair[1]))
    for position, format in in_order:
        artifact = new_artifact(format, position, bundle)
        with activity.timed(format.name, f"saving {format.name}"):
            artifact = _save(artifact, format, saving, request, bundle)
            if memory.is_large(bundle.folder / artifact.folder):
                memory.release()
        yield artifact


def new_artifact(format: Format, position: int, bundle: Bundle) -> Artifact:
    folder, stored = bundle.new_artifact_folder(format.name).name, registry.store(format)
    return Artifact(
        format.name, position, folder, stored, format.facts.converts, format.facts.cpu_only
    )


def with_code(
    artifact: Artifact, format: Format, saved: Saved, subject: Subject, given: Mapping[str, Any]
) -> Artifact:
    """Adds references to the model's classes, its builder, and the `given` custom objects."""
    layers = [] if saved.builder else subject.layers()
    flavour = subject.keras_flavour()
    used = code.used_objects(layers, saved.names, flavour) if format.facts.loads_code else {}
    uses = None if saved.names is None else sorted(used)
    artifact = replace(artifact, uses=uses, rebuilds=saved.rebuilds)
    # Formats that rebuild the model get all of its classes; load_model gets only the given ones.
    custom_objects = {**used, **given} if saved.rebuilds else given
    return with_references(artifact, format, used, custom_objects, saved.builder)


def with_references(
    artifact: Artifact,
    format: Format,
    used: Mapping[str, Any],
    custom_objects: Mapping[str, Any],
    builder: Any = None,
) -> Artifact:
    custom_objects = custom_objects if format.facts.loads_code else {}
    try:
        # Without a config to go by, `used` is a guess, so a local class in it is left out.
        others = [one for name, one in used.items() if name not in custom_objects]
        imported = filter(references.is_importable, others) if artifact.uses is None else others
        modules = [references.refer(one, "the model's") for one in imported]
        role = "the custom object"
        custom = {name: references.refer(one, role) for name, one in custom_objects.items()}
        builder = builder and references.refer(builder, "the builder")
    except UsageError as error:
        raise UsageError(f"{format.name}: {error}") from None
    if modules or custom or builder or not format._is_built_in:
        needs = Needs.PROJECT_CODE
    else:
        needs = Needs.KERAS if format.facts.loads_code else Needs.TENSORFLOW
    return replace(artifact, modules=modules, custom_objects=custom, builder=builder, needs=needs)


def _refusal(format: Format, original: Original, is_default: bool) -> Outcome | None:
    """The outcome, if it is known without saving."""
    reason = format._inapplicable(original.subject)
    too_large = None if reason else format._too_large(original)
    if too_large and not is_default:
        return _failed(too_large)
    reason = reason or too_large or (format._obstacle(original) if is_default else None)
    return Outcome.skipped(reason) if reason else None


def _failed(reason: object) -> Outcome:
    return Outcome("failed", "save", "saving failed", str(reason))


def _save(
    artifact: Artifact, format: Format, saving: Saving, request: Request, bundle: Bundle
) -> Artifact:
    try:
        refused = _refusal(format, saving.original, is_default=request.formats is None)
        if refused:
            return replace(artifact, outcome=refused)
        saving.original.restore()
        with silenced():
            saved = built_in.save(format, saving, bundle.folder / artifact.folder)
    except UsageError as error:
        kind = SetupError if isinstance(error, SetupError) else UsageError
        raise kind(f"{format.name}: {error}") from None
    except (Exception, SystemExit) as error:
        refuse_if_unwritable(error, bundle.folder)
        saving.original.restore()
        return replace(artifact, outcome=Outcome.raised("save", "saving failed", error))
    return with_code(artifact, format, saved, saving.original.subject, request.custom_objects)
