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
from .manifest import COPY_OF_ARGUMENT, VERSION, Artifact, Manifest
from .plan import Plan
from .tree import Tree

_MANIFEST = "manifest.json"
_DESCRIPTION = "evidence.json"
_PROOFS = "proofs.json"
PLANS = "scripts.json"
#: Stops git from changing line ends or moving a file to LFS, which would break the checksums.
_GIT_ATTRIBUTES = "* -text -filter\n"
_BLOCK_BYTES = 2**20


class Bundle:
    """A bundle's folder. No other code reads or writes the JSON files of its records."""

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self.folder = folder
        self.manifest = Manifest(device)
        #: Describes the original, for diagnosis. It is empty until a check fails or makes a
        #: baseline.
        self.description = Description()
        #: What the experiments showed, as JSON, by `Outcome.fingerprint`. With these, the `verify`
        #: command need not repeat them.
        self.proofs: dict[str, Any] = {}
        #: Whether `temporary` leaves the folder in place. `seal` sets it.
        self.outlives_check = False

    @classmethod
    def in_progress(cls, folder: Path) -> Bundle:
        """Reads a bundle that this run is writing or has opened already, without its checksums."""
        bundle = cls(folder)
        bundle.read_manifest()
        return bundle

    @classmethod
    def open(cls, folder: Path) -> Bundle:
        """Reads a stored bundle, after checking that every file is as it was written."""
        checksums = _read_checksums(folder)
        for name, checksum in sorted(checksums.items()):
            if not (folder / name).is_file():
                raise UsageError(f"{folder} is damaged: {name} is missing")
            if _checksum_of_file(folder / name) != checksum:
                raise UsageError(f"{folder} is damaged: {name} was truncated or edited")

        bundle = cls.in_progress(folder)
        bundle.description = records.from_json(Description, _read_json(folder / _DESCRIPTION))
        if bundle.manifest.baseline:
            # The baselines of early releases hold the model's private strings.
            bundle.description.forget_private_strings()
        if _PROOFS in checksums:
            bundle.proofs = _read_json(folder / _PROOFS)
        return bundle

    def select(self, names: list[str], remedy: str = "") -> list[Artifact]:
        """Returns the artifacts with those names, or all of them if no name is given.

        A name that the bundle lacks raises a `UsageError`, whose message ends with `remedy`.
        """
        artifacts = self.manifest.artifacts
        if not names:
            return list(artifacts)
        stored_names = [artifact.name for artifact in artifacts]
        for name in names:
            if name not in stored_names:
                listed = ", ".join(stored_names)
                raise UsageError(f"{self.folder} holds no {name}, only {listed}{remedy}")
        return [artifact for artifact in artifacts if artifact.name in names]

    def has(self, name: str) -> bool:
        """Whether a tree of arrays is stored under that name."""
        return (self.folder / f"{name}.bin").exists()

    def read(self, name: str) -> Tree:
        """Returns the tree of arrays that `write` stored under that name."""
        return arrays.read(self.folder / name)

    def write(self, name: str, value: Tree) -> None:
        """Stores a tree of arrays under that name."""
        with writing_to(self.folder):
            arrays.write(self.folder / name, value)

    def remove(self, name: str) -> None:
        """Deletes the files that `write` made for that name."""
        for file in self.folder.glob(f"{name}.*"):
            file.unlink()

    def read_plans(self) -> list[Plan]:
        """Returns the plans for the `repro` command. A bundle may have none."""
        file = self.folder / PLANS
        if not file.exists():
            return []
        return [records.from_json(Plan, stored) for stored in _read_json(file)]

    def write_plans(self, plans: list[Plan]) -> None:
        self._write_text(PLANS, json.dumps(records.to_json(plans)) + "\n")

    def new_artifact_folder(self, format_name: str) -> Path:
        """Makes an empty folder that is named after the format, with a number if that is taken."""
        stem = re.sub(r"[^\w-]+", "_", format_name, flags=re.ASCII)[:40]
        folder = self.folder / stem
        number = 1
        while folder.exists():
            number += 1
            folder = self.folder / f"{stem}-{number}"
        with writing_to(self.folder):
            folder.mkdir()
        return folder

    def read_manifest(self) -> None:
        """Sets `manifest` from its file, which another process may have written."""
        self.manifest = records.from_json(Manifest, _read_json(self.folder / _MANIFEST))

    def write_manifest(self, manifest: Manifest, **extra: object) -> None:
        """Sets `manifest` and writes its file. `extra` has further keys for the file alone."""
        stored = {**records.to_json(manifest), **extra}
        self.manifest = manifest
        self._write_text(_MANIFEST, json.dumps(stored, indent=1, sort_keys=True) + "\n")

    def update_manifest(self, **fields: Any) -> None:
        self.write_manifest(replace(self.manifest, **fields))

    def seal(self, artifacts: Iterable[Artifact] = (), baseline_of: str | None = None) -> None:
        """Finishes a bundle that will outlive this check, so that `open` accepts it.

        For a baseline, `baseline_of` is the id of its test.
        """
        public_artifacts = [_without_secrets(artifact) for artifact in artifacts]
        manifest = replace(self.manifest, artifacts=public_artifacts)
        if baseline_of is not None:
            manifest = replace(manifest, baseline=True, test=baseline_of)
            self.description.forget_private_strings()

        # The tracebacks in `faults` hold this machine's paths, and a baseline goes into git.
        description = records.to_json(replace(self.description, faults=[]))
        self._write_text(_DESCRIPTION, json.dumps(description) + "\n")
        if self.proofs:
            self._write_text(_PROOFS, json.dumps(self.proofs) + "\n")

        self._write_checksums(manifest)
        self.outlives_check = True

    def add_proof(self, key: str, proof: object) -> None:
        """Stores a proof, as JSON, in a bundle that is sealed already."""
        self.proofs[key] = proof
        self._write_text(_PROOFS, json.dumps(self.proofs) + "\n")
        (self.folder / ".gitattributes").unlink()  # It has no checksum.
        self._write_checksums(self.manifest)

    def _write_checksums(self, manifest: Manifest) -> None:
        self.write_manifest(manifest, checksums=_make_checksums(self.folder, manifest))
        self._write_text(".gitattributes", _GIT_ATTRIBUTES)

    def _write_text(self, name: str, text: str) -> None:
        with writing_to(self.folder):
            (self.folder / name).write_text(text, encoding="utf-8")


@contextlib.contextmanager
def temporary(parent: Path | None, device: str) -> Iterator[Bundle]:
    """Makes a new bundle under `parent`, and removes it after the block unless it was sealed."""
    with writing_to(parent or "the temporary folder"):
        if parent is None:
            parent = retention.folder_of_this_run(tempfile.gettempdir(), os.getpid())
        folder = Path(tempfile.mkdtemp(prefix="tfcompat-", dir=parent)).resolve()
        bundle = Bundle(folder, device)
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
        if isinstance(error, shutil.Error) and isinstance(error.args[0], list):
            # `copytree` raises one error that lists each file's source, target and reason.
            reason = error.args[0][0][2]
        else:
            reason = error.strerror or error
        raise SetupError(f"cannot write a bundle to {folder}: {reason}") from None


def refuse_if_unwritable(error: BaseException, folder: Path) -> None:
    """Raises as `writing_to` does, if the error comes from a full or read-only disk.

    It goes by the error's text, since TensorFlow, HDF5 and zipfile each wrap the OSError.
    """
    for code in (errno.ENOSPC, errno.EROFS, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in f"{error} {error.__context__}":
            with writing_to(folder):
                raise OSError(code, os.strerror(code))


def _without_secrets(artifact: Artifact) -> Artifact:
    """Withholds the private strings among the arguments of each function that is a `partial`.

    Such an argument may be a token, with which a builder fetches a part of the model.
    """

    def is_public(string: str) -> bool:
        return secrets.is_public(string) or string.startswith(COPY_OF_ARGUMENT + os.sep)

    def withheld(function: references.Reference | None) -> references.Reference | None:
        if function is None or function.partial is None:
            return function
        return replace(function, partial=references.withholding(function.partial, is_public))

    return replace(
        artifact, builder=withheld(artifact.builder), callbacks=withheld(artifact.callbacks)
    )


def _make_checksums(folder: Path, manifest: Manifest) -> dict[str, str]:
    """Returns the checksum of each file in the folder, by its relative path.

    The manifest's own checksum is that of its JSON with all the other checksums in it.
    """
    checksums = {}
    for file in folder.rglob("*"):
        if file.is_file():
            checksums[file.relative_to(folder).as_posix()] = _checksum_of_file(file)
    checksums.pop(_MANIFEST, None)
    manifest_checksum = _checksum_of_json({**records.to_json(manifest), "checksums": checksums})
    return {**checksums, _MANIFEST: manifest_checksum}


def _read_checksums(folder: Path) -> dict[str, str]:
    """Returns the checksums that the manifest holds for the other files.

    Raises `UsageError` if the manifest is missing, damaged, or of a newer format version.
    """
    if not (folder / _MANIFEST).is_file():
        raise UsageError(f"{folder} is no bundle: {_MANIFEST} is missing")
    try:
        stored = _read_json(folder / _MANIFEST)
        if stored["version"] > VERSION:
            problem = f"{folder} has bundle format version {stored['version']}"
            raise UsageError(f"{problem}; this plugin reads up to version {VERSION}: upgrade it")
        checksums = stored["checksums"]
        # This takes the manifest's checksum out of `stored` too, as it was when it was hashed.
        manifest_checksum = checksums.pop(_MANIFEST)
        is_intact = manifest_checksum == _checksum_of_json(stored)
    except (ValueError, KeyError, TypeError, AttributeError):
        is_intact = False
    if not is_intact:
        raise UsageError(f"{folder} is damaged: {_MANIFEST} was truncated or edited")
    return checksums


def _read_json(file: Path) -> Any:
    return json.loads(file.read_bytes())


def _checksum_of_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _checksum_of_file(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        block = stream.read(_BLOCK_BYTES)
        while block:
            digest.update(block)
            block = stream.read(_BLOCK_BYTES)
    return digest.hexdigest()
