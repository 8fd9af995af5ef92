"""Saves the original in each format, and notes which of the project's code loading will need."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Mapping

from ..bundle import references
from ..bundle.folder import Bundle, refuse_if_unwritable
from ..bundle.manifest import Artifact, Needs
from ..bundle.outcome import Outcome
from ..formats import built_in, code, registry, table
from ..formats.base import Format
from ..formats.built_in import Saved, Saving
from ..probes import call_state
from ..report import activity
from ..results import SetupError, UsageError
from ..subjects.base import Subject
from ..subjects.original import Original
from . import memory
from .request import Builder, Request
from .surroundings import silenced

__tracebackhide__ = True


def formats_for(subject: Subject, request: Request) -> list[Format]:
    """Returns the formats that the user has named, or else the defaults for this kind of model."""
    formats = [table.resolve(chosen) for chosen in request.formats or registry.defaults(subject)]
    refuse_inapplicable(formats, subject, request)
    return formats


def refuse_inapplicable(formats: list[Format], subject: Subject, request: Request) -> None:
    """Raises for a format whose extra is not installed, or that was named and does not apply."""
    for format in formats:
        missing_extra = format._missing_extra()
        reason = format._inapplicable(subject)
        if reason and request.lenient:
            continue  # The format is going to be skipped, so it needs no extra either.
        if missing_extra:
            raise SetupError(f"{format.name}: {missing_extra}")
        if reason and request.formats is not None:
            raise UsageError(f"{format.name}: {reason}")


def failures_if_all_too_large(subject: Subject, formats: list[Format]) -> list[tuple[str, Outcome]]:
    """Returns each format's name and failure if none can hold the weights, and otherwise nothing.

    This is asked before the model is called, since at that size even a single call is slow.
    """
    uncalled = Original(subject)
    failures = []
    for format in formats:
        reason = format._too_large(uncalled)
        if not reason:
            return []
        failures.append((format.name, _saving_failed(reason)))
    return failures


def artifacts(
    original: Original,
    formats: list[Format],
    builder: Builder | None,
    request: Request,
    bundle: Bundle,
    quickest_first: bool = False,
) -> Iterator[Artifact]:
    """Saves the original in each format, and yields each artifact as soon as it is saved.

    The formats that need no code to load go first, so that they can share a process. With
    `quickest_first`, those that trace no graph go even before them, and load during the export.
    """

    def saving_order(position: int) -> tuple[bool, bool, bool]:
        format = formats[position]
        is_quick = quickest_first and format.facts.exact and format._is_built_in
        return not is_quick, format.facts.loads_code, format.facts.converts

    saving = Saving(original, builder, resumes=bundle.manifest.resume is not None)
    for position in sorted(range(len(formats)), key=saving_order):
        format = formats[position]
        artifact = new_artifact(format, position, bundle)
        with activity.timed(format.name, f"saving {format.name}"):
            artifact = _save(artifact, format, saving, request, bundle)
            if memory.is_large(bundle.folder / artifact.folder):
                memory.release()
        yield artifact


def new_artifact(format: Format, position: int, bundle: Bundle) -> Artifact:
    """Makes an empty folder in the bundle, and returns the artifact that stands for it."""
    return Artifact(
        name=format.name,
        position=position,
        folder=bundle.new_artifact_folder(format.name).name,
        format=registry.store(format),
        converts=format.facts.converts,
        cpu_only=format.facts.cpu_only,
    )


def with_code(
    artifact: Artifact,
    format: Format,
    saved: Saved,
    subject: Subject,
    custom_objects: Mapping[str, object],
) -> Artifact:
    """Adds references to the model's classes, its builder, and the user's custom objects."""
    layers = [] if saved.builder else subject.layers()
    flavour = subject.keras_flavour()
    used = {}
    if format.facts.loads_code:
        used = code.used_objects(layers, saved.names, flavour)
    used_names = None if saved.names is None else sorted(used)
    artifact = replace(artifact, uses=used_names, rebuilds=saved.rebuilds)

    # Formats that rebuild the model get all of its classes; load_model gets only the user's.
    if saved.rebuilds:
        custom_objects = {**used, **custom_objects}
    return with_references(artifact, format, used, custom_objects, saved.builder)


def with_references(
    artifact: Artifact,
    format: Format,
    used: Mapping[str, object],
    custom_objects: Mapping[str, object],
    builder: Builder | None = None,
) -> Artifact:
    """Returns the artifact with references by which a fresh process can import that code.

    `used` has the project's classes and functions that the model is made of. Loading imports their
    modules, but hands Keras only the `custom_objects`.
    """
    if not format.facts.loads_code:
        custom_objects = {}
    try:
        modules = []
        for name, definition in used.items():
            if name in custom_objects:
                continue
            # Without a config to go by, `used` is a guess, so a local class in it is left out.
            if artifact.uses is None and not references.is_importable(definition):
                continue
            modules.append(references.refer(definition, "the model's"))
        custom_references = {}
        for name, definition in custom_objects.items():
            custom_references[name] = references.refer(definition, "the custom object")
        builder_reference = references.refer(builder, "the builder") if builder else None
    except UsageError as error:
        raise UsageError(f"{format.name}: {error}") from None

    if modules or custom_references or builder_reference or not format._is_built_in:
        needs = Needs.PROJECT_CODE
    elif format.facts.loads_code:
        needs = Needs.KERAS
    else:
        needs = Needs.TENSORFLOW
    return replace(
        artifact,
        modules=modules,
        custom_objects=custom_references,
        builder=builder_reference,
        needs=needs,
    )


def _save(
    artifact: Artifact, format: Format, saving: Saving, request: Request, bundle: Bundle
) -> Artifact:
    """Writes the artifact's files. If that is skipped or fails, the artifact gets an outcome."""
    original = saving.original
    try:
        is_default = request.formats is None or request.skips_unfit_formats
        outcome = _outcome_without_saving(format, original, is_default)
        if outcome:
            return replace(artifact, outcome=outcome)
        original.restore()
        with silenced():
            saved = built_in.save(format, saving, bundle.folder / artifact.folder)
    except SetupError as error:
        raise SetupError(f"{format.name}: {error}") from None
    except UsageError as error:
        raise UsageError(f"{format.name}: {error}") from None
    except (Exception, SystemExit) as error:
        refuse_if_unwritable(error, bundle.folder)
        original.restore()
        return replace(artifact, outcome=Outcome.raised("save", "saving failed", error))
    call_state.record_after_saving(original, bundle, artifact.folder)
    artifact = with_code(artifact, format, saved, original.subject, request.custom_objects)
    if request.callbacks:
        callbacks = references.refer(request.callbacks, "the callbacks' function")
        return replace(artifact, callbacks=callbacks, needs=Needs.PROJECT_CODE)
    return artifact


def _outcome_without_saving(format: Format, original: Original, is_default: bool) -> Outcome | None:
    """Returns the outcome if it is known beforehand.

    A default format is skipped where the model is known not to fit it. A named one is not.
    """
    reason = format._inapplicable(original.subject)
    if reason:
        return Outcome.skipped(reason)
    too_large = format._too_large(original)
    if is_default:
        reason = too_large or format._obstacle(original)
        if reason:
            return Outcome.skipped(reason)
    elif too_large:
        return _saving_failed(too_large)
    return None


def _saving_failed(reason: str) -> Outcome:
    return Outcome("failed", "save", "saving failed", reason)
