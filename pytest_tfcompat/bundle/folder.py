"""A bundle: the saved artifacts, the inputs, what the original did, and a manifest."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterable, Iterator

from ..errors import secrets
from ..results import SetupError, UsageError
from . import arrays, records, references, retention
from .description import Description
from .manifest import VERSION, Artifact, Manifest
from .plan import Plan

_MANIFEST = "manifest.json"
_DESCRIPTION = "evidence.json"
_PROOFS = "proofs.json"
PLANS = "scripts.json"
# Stops git from changing line ends or moving a file to LFS, which would break the checksums.
_GIT_ATTRIBUTES = "* -text -filter\n"


class Bundle:
    """The only code that reads or writes the JSON files of its records."""

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self.folder, self.manifest = folder, Manifest(device)
        #: Of the original, for diagnosis. It is empty until a check fails or a baseline is made.
        self.description = Description()
        #: What the experiments showed, as JSON, by `Outcome.fingerprint`. With these, the `verify`
        #: command need not repeat them.
        self.proofs: dict[str, Any] = {}
        self.outlives_check = False

    @classmethod
    def in_progress(cls, folder: Path) -> Bundle:
        """A bundle that this run is writing or has opened already, so without checksums."""
        bundle = cls(folder)
        bundle.read_manifest()
        return bundle

    @classmethod
    def open(cls, folder: Path) -> Bundle:
        """A stored bundle, after checking that every file is as it was written."""
        if not (folder / _MANIFEST).is_file():
            raise UsageError(f"{folder} is no bundle: {_MANIFEST} is missing")
        try:
            stored = _read_json(folder / _MANIFEST)
            if stored["version"] > VERSION:
                newer = f"{folder} has bundle format version {stored['version']}"
                raise UsageError(f"{newer}; this plugin reads up to version {VERSION}: upgrade it")
            checksums = stored["checksums"]
            intact = checksums.pop(_MANIFEST) == _checksum_of_json(stored)
        except (ValueError, KeyError, TypeError, AttributeError):
            intact = False
        if not intact:
            raise UsageError(f"{folder} is damaged: {_MANIFEST} was truncated or edited")
        for name, checksum in sorted(checksums.items()):
            if not (folder / name).is_file():
                raise UsageError(f"{folder} is damaged: {name} is missing")
            if _checksum(folder / name) != checksum:
                raise UsageError(f"{folder} is damaged: {name} was truncated or edited")
        bundle = cls.in_progress(folder)
        bundle.description = records.from_json(Description, _read_json(folder / _DESCRIPTION))
        if bundle.manifest.baseline:
            # An early baseline was stored with them.
            bundle.description.forget_private_strings()
        if _PROOFS in checksums:
            bundle.proofs = _read_json(folder / _PROOFS)
        return bundle

    def select(self, names: list[str], remedy: str = "") -> list[Artifact]:
        """The artifacts with those names, or all if no name is given."""
        held = [artifact.name for artifact in self.manifest.artifacts]
        for name in names:
            if name not in held:
                raise UsageError(f"{self.folder} holds no {name}, only {', '.join(held)}{remedy}")
        return [one for one in self.manifest.artifacts if not names or one.name in names]

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.bin").exists()

    def read(self, name: str) -> Any:
        return arrays.read(self.folder / name)

    def write(self, name: str, value: Any) -> None:
        with writing_to(self.folder):
            arrays.write(self.folder / name, value)

    def remove(self, name: str) -> None:
        for file in self.folder.glob(f"{name}.*"):
            file.unlink()

    def read_plans(self) -> list[Plan]:
        file = self.folder / PLANS
        return [records.from_json(Plan, one) for one in _read_json(file)] if file.exists() else []

    def write_plans(self, plans: list[Plan]) -> None:
        self._write_text(PLANS, json.dumps(records.to_json(plans)) + "\n")

    def new_artifact_folder(self, format_name: str) -> Path:
        stem = re.sub(r"[^\w-]+", "_", format_name, flags=re.ASCII)[:40]
        folder, taken = self.folder / stem, 1
        while folder.exists():
            taken += 1
            folder = self.folder / f"{stem}-{taken}"
        with writing_to(self.folder):
            folder.mkdir()
        return folder

    def read_manifest(self) -> None:
        self.manifest = records.from_json(Manifest, _read_json(self.folder / _MANIFEST))

    def write_manifest(self, manifest: Manifest, **extra: Any) -> None:
        self.manifest, stored = manifest, {**records.to_json(manifest), **extra}
        self._write_text(_MANIFEST, json.dumps(stored, indent=1, sort_keys=True) + "\n")

    def update_manifest(self, **fields: Any) -> None:
        self.write_manifest(replace(self.manifest, **fields))

    def seal(self, artifacts: Iterable[Artifact] = (), baseline_of: str | None = None) -> None:
        """Finish a bundle that will outlive this check. `baseline_of` is the id of its test."""
        manifest = replace(self.manifest, artifacts=[_without_secrets(one) for one in artifacts])
        if baseline_of is not None:
            manifest = replace(manifest, baseline=True, test=baseline_of)
            self.description.forget_private_strings()
        # Tracebacks hold this machine's paths, and a baseline goes into git.
        stored = records.to_json(replace(self.description, faults=[]))
        self._write_text(_DESCRIPTION, json.dumps(stored) + "\n")
        if self.proofs:
            self._write_text(_PROOFS, json.dumps(self.proofs) + "\n")
        files = [file for file in self.folder.rglob("*") if file.is_file()]
        checksums = {file.relative_to(self.folder).as_posix(): _checksum(file) for file in files}
        checksums.pop(_MANIFEST, None)
        own = _checksum_of_json({**records.to_json(manifest), "checksums": checksums})
        self.write_manifest(manifest, checksums={**checksums, _MANIFEST: own})
        self._write_text(".gitattributes", _GIT_ATTRIBUTES)
        self.outlives_check = True

    def _write_text(self, name: str, text: str) -> None:
        with writing_to(self.folder):
            (self.folder / name).write_text(text, encoding="utf-8")


@contextlib.contextmanager
def temporary(parent: Path | None, device: str) -> Iterator[Bundle]:
    """A new bundle, which is removed afterwards unless it was sealed."""
    with writing_to(parent or "the temporary folder"):
        parent = parent or retention.folder_of_this_run(tempfile.gettempdir(), os.getpid())
        bundle = Bundle(Path(tempfile.mkdtemp(prefix="tfcompat-", dir=parent)).resolve(), device)
    try:
        yield bundle
    finally:
        if not bundle.outlives_check:
            shutil.rmtree(bundle.folder, ignore_errors=True)


@contextlib.contextmanager
def writing_to(folder: object) -> Iterator[None]:
    """Reports a full or read-only disk as a `UsageError`, since the model is not at fault."""
    try:
        yield
    except OSError as error:
        # `copytree` raises one error that lists every file, each with its own.
        is_listed = isinstance(error, shutil.Error) and isinstance(error.args[0], list)
        reason = error.args[0][0][2] if is_listed else error.strerror or error
        raise SetupError(f"cannot write a bundle to {folder}: {reason}") from None


def refuse_if_unwritable(error: BaseException, folder: Path) -> None:
    """Goes by the text, since TensorFlow, HDF5 and zipfile each wrap a full disk's OSError."""
    for code in (errno.ENOSPC, errno.EROFS, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in f"{error} {error.__context__}":
            with writing_to(folder):
                raise OSError(code, os.strerror(code))


def _without_secrets(artifact: Artifact) -> Artifact:
    """A builder's `partial` may hold a token, with which it fetches a part of the model."""
    if artifact.builder is None or artifact.builder.partial is None:
        return artifact
    arguments = references.withholding(artifact.builder.partial, secrets.is_public)
    return replace(artifact, builder=replace(artifact.builder, partial=arguments))


def _read_json(file: Path) -> Any:
    return json.loads(file.read_bytes())


def _checksum_of_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _checksum(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        for block in iter(lambda: stream.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()
