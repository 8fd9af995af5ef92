"""Copies a user's own file into a bundle, and has a fresh process read it as the original."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from ..bundle.folder import Bundle, writing_to
from ..bundle.job import FileRequest, Job, Reply
from ..bundle.manifest import Artifact, Needs
from ..bundle.outcome import Outcome
from ..findings import kinds
from ..formats import code, contents, damage, on_disk, registry, table
from ..formats.base import Format
from ..formats.keras_files import KerasArchive
from ..results import UsageError
from ..subjects import inputs
from . import save
from .dispatch import Dispatcher
from .request import Batch, Request, UserPath


def copy_in(given: UserPath, request: Request, bundle: Bundle) -> Artifact:
    """Copies the file into the bundle. If it is visibly no model, its artifact has a failure."""
    path = _model_path(given)
    format = _format_of(path, request)
    artifact = replace(save.new_artifact(format, 0, bundle), converts=False, copied=True)

    # The file must be sound before it is asked which other files it needs.
    problem = damage.visible(path)
    if not problem:
        companions = [name for name in format._companions(path) if _stays_inside(name)]
        problem = damage.visible(path, companions)
    if problem:
        return replace(artifact, outcome=Outcome("failed", "load", problem))
    if format.facts.holds_config and contents.has_only_weights(path):
        outcome = Outcome.from_findings([kinds.OnlyWeights(str(path))], stage="load")
        return replace(artifact, outcome=outcome)

    folder = bundle.folder / artifact.folder
    with writing_to(bundle.folder):
        if path.is_dir():
            shutil.copytree(path, folder / format.facts.file)
        else:
            shutil.copyfile(path, folder / format.facts.file)
        for name in companions:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path.parent / name, folder / name)
    return with_code(artifact, format, path, request)


def as_saved_model(file: Artifact, request: Request) -> Artifact:
    """Returns an artifact that loads the copy of a `keras_saved_model` as a plain graph."""
    format = request.format_object("saved_model") or table.resolve("saved_model")
    artifact = replace(file, name=format.name, format=registry.store(format))
    return save.with_references(artifact, format, used={}, custom_objects={})


def with_code(artifact: Artifact, format: Format, file: Path, request: Request) -> Artifact:
    """Adds references to the registered classes that the file names, and to the custom objects."""
    used = code.used_objects([], _names_in_config(file, format), None)
    return save.with_references(artifact, format, used, request.custom_objects)


def write_given(batches: list[Batch], request: Request, bundle: Bundle) -> None:
    """Puts the user's batches and targets into the bundle, for `read_file.py` to read."""
    first_inputs, _, _ = batches[0]
    if inputs.holds_specs(first_inputs):
        raise UsageError("inputs: a file takes values, or none; specs need a live model")
    plain_batches = [_plain_batch(batch) for batch in batches]
    bundle.write("given", [plain_batches, inputs.plain(request.targets, "targets")])
    bundle.write_manifest(bundle.manifest)


def read(
    file: Artifact, asked: FileRequest, target: str | None, request: Request, dispatcher: Dispatcher
) -> Reply:
    """Has the interpreter `target` run `read_file.py` on the file, and waits for its reply."""

    def with_request(job: Job) -> Job:
        return replace(job, file_request=asked, rtol=request.rtol, atol=request.atol)

    # This job gets a process to itself: what it imports to convert could repair a later load.
    in_own_process = replace(file, needs=Needs.PROJECT_CODE)
    wait = dispatcher.start("read_file", in_own_process, target, request.device, with_request)
    return wait()


def with_users_path(given: UserPath, outcome: Outcome, file: Artifact, bundle: Bundle) -> Outcome:
    """Rewords an outcome to name the user's own path, and not the copy that was loaded.

    An error in loading that shows the file to be damaged is replaced by a line that says so.
    """
    path = _model_path(given)
    if outcome.stage == "load" and file.outcome is None:
        problem = damage.from_error(path, f"{outcome.headline} {outcome.detail}")
        if problem:
            return Outcome("failed", "load", problem, loaded_with=outcome.loaded_with)
    format = registry.restore(file.format, bundle.folder)
    copy = bundle.folder / file.folder / format.facts.file
    return replace(outcome, detail=outcome.detail.replace(str(copy), str(path)))


def _model_path(given: UserPath) -> Path:
    """Returns the model's file or folder."""
    path = on_disk.as_served(Path(given).expanduser())
    on_disk.format_of(path)  # This raises `UsageError` if there is no model at the path.
    return on_disk.whole_model(path)


def _format_of(path: Path, request: Request) -> Format:
    """Returns the format that loads the file: the user's own object, if one has that name."""
    name = on_disk.format_of(path)
    asks_for_keras = name == "saved_model" and "keras_saved_model" in request.format_names
    if asks_for_keras and (path / "keras_metadata.pb").exists():
        name = "keras_saved_model"
    format = request.format_object(name) or table.resolve(name)
    if name == "keras" and format._is_built_in:
        return KerasArchive(zipped=not path.is_dir())
    return format


def _stays_inside(name: str) -> bool:
    """Whether a path that the model names lies within the model's folder.

    A runtime refuses any other path, and copying to one would write outside the bundle.
    """
    return not Path(name).anchor and ".." not in Path(name).parts


def _names_in_config(path: Path, format: Format) -> set[str]:
    """Returns the strings in the file's config, among which are the names of its classes."""
    if not format.facts.loads_code:
        return set()
    try:
        return code.names_in_file(path)
    except Exception:
        return set()  # If the file is unreadable, loading it gives the better error.


def _plain_batch(batch: Batch) -> Batch:
    values, targets, sample_weights = batch
    return (
        inputs.plain(values, "inputs"),
        inputs.plain(targets, "targets"),
        inputs.plain(sample_weights, "sample weights"),
    )
