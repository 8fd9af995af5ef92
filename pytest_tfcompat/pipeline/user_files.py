"""Copies a user's own file into a bundle, and has a fresh process read it as the original."""

from __future__ import annotations

import contextlib
import functools
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..bundle.folder import Bundle, writing_to
from ..bundle.job import FileRequest, Reply
from ..bundle.manifest import Artifact, Needs
from ..bundle.outcome import Outcome
from ..formats import code, damage, on_disk, registry, table
from ..formats.base import Format
from ..formats.keras_files import KerasArchive
from ..results import UsageError
from ..subjects import inputs
from . import save
from .dispatch import Dispatcher
from .request import Request


def copy_in(given: Any, request: Request, bundle: Bundle) -> Artifact:
    """The artifact has an outcome if the file is visibly no model."""
    path = _model_at(given)
    format = _format_of(path, request)
    artifact = replace(save.new_artifact(format, 0, bundle), converts=False, copied=True)
    problem = damage.visible(path)
    companions = [] if problem else list(filter(_stays_inside, format._companions(path)))
    problem = problem or damage.visible(path, companions)
    if problem:
        return replace(artifact, outcome=Outcome("failed", "load", problem))
    folder = bundle.folder / artifact.folder
    with writing_to(bundle.folder):
        copy: Any = shutil.copytree if path.is_dir() else shutil.copyfile
        copy(path, folder / format.facts.file)
        for name in companions:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path.parent / name, folder / name)
    return with_code(artifact, format, path, request)


def as_saved_model(file: Artifact, request: Request) -> Artifact:
    """The copy that Keras revives, to be loaded as a graph too."""
    format = request.format_object("saved_model") or table.resolve("saved_model")
    plain = replace(file, name=format.name, format=registry.store(format))
    return save.with_references(plain, format, {}, {})


def with_code(artifact: Artifact, format: Format, file: Path, request: Request) -> Artifact:
    """Adds references to the registered classes that the file names, and to the given ones."""
    used = code.used_objects([], _names(file, format), None)
    return save.with_references(artifact, format, used, request.custom_objects)


def write_given(batches: list[Any], request: Request, bundle: Bundle) -> None:
    if inputs.holds_specs(batches[0][0]):
        raise UsageError("inputs: a file takes values, or none; specs need a live model")
    roles = "inputs", "targets", "sample weights"
    plain = [tuple(map(inputs.plain, batch, roles)) for batch in batches]
    bundle.write("given", [plain, inputs.plain(request.targets, "targets")])
    bundle.write_manifest(bundle.manifest)


def read(
    file: Artifact, asked: FileRequest, target: str | None, request: Request, dispatcher: Dispatcher
) -> Reply:
    # This job gets a process to itself: what it imports to convert could repair a later load.
    alone = replace(file, needs=Needs.PROJECT_CODE)
    adjust = functools.partial(replace, file_request=asked, rtol=request.rtol, atol=request.atol)
    return dispatcher.start("read_file", alone, target, request.device, adjust)()


def about(given: Any, outcome: Outcome, file: Artifact, bundle: Bundle) -> Outcome:
    """The outcome in terms of the user's own path, not of the copy that was loaded."""
    path, text = _model_at(given), f"{outcome.headline} {outcome.detail}"
    is_unexplained = outcome.stage == "load" and file.outcome is None
    problem = damage.from_error(path, text) if is_unexplained else None
    if problem:
        return Outcome("failed", "load", problem, loaded_with=outcome.loaded_with)
    copy = bundle.folder / file.folder / registry.restore(file.format, bundle.folder).facts.file
    return replace(outcome, detail=outcome.detail.replace(str(copy), str(path)))


def _model_at(given: Any) -> Path:
    path = Path(given).expanduser()
    on_disk.format_of(path)
    return path.parent if path.name == "saved_model.pb" else path


def _format_of(path: Path, request: Request) -> Format:
    name, asked = on_disk.format_of(path), list(map(table.name_of, request.formats or ()))
    if name == "saved_model" and "keras_saved_model" in asked:
        name = "keras_saved_model" if (path / "keras_metadata.pb").exists() else name
    format = request.format_object(name) or table.resolve(name)
    is_own_kind = name == "keras" and format._is_built_in
    return KerasArchive(zipped=not path.is_dir()) if is_own_kind else format


def _stays_inside(name: str) -> bool:
    """A runtime refuses any other path, and copying to one would leave the bundle."""
    return not Path(name).anchor and ".." not in Path(name).parts


def _names(path: Path, format: Format) -> set[str]:
    # If the file is unreadable, loading it gives the better error.
    with contextlib.suppress(Exception):
        if format.facts.loads_code:
            return code.names_in_file(path)
    return set()
