"""`[[tool.tfcompat.overrides]]` in pyproject.toml: options for some files or classes."""

from __future__ import annotations

import difflib
import fnmatch
import glob
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import options, spelling
from ..formats import on_disk, table
from ..pipeline import request
from ..results import STAGES, WHOLE_CHECK, UsageError
from ..spelling import OVERRIDES_TABLE, Dialect
from .known import KnownFailure

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

#: The options of a check that TOML can hold. `targets` is a file, and so is read apart.
_NOT_IN_TOML = ("callbacks", "custom_objects", "rebuild", "targets")
_OPTIONS = [name for name in request.OPTIONS if name not in _NOT_IN_TOML]
_KEYS = sorted([*_OPTIONS, "inputs", "known", "match", "outputs", "skip", "targets"])
#: A dotted name that ends in a class's, or in a glob. A file's ending is neither.
_CLASS_PATTERN = r"([\w*?]+\.)+(_*[A-Z]\w*|\w*[*?][\w*?]*)"
#: The names of results that are no formats.
OTHER_RESULTS = (WHOLE_CHECK, "config", "strict")


@dataclass(frozen=True)
class Override:
    """What the settings say about a file or a class. By default, nothing."""

    #: Keyword arguments for `request.parse`.
    options: dict[str, Any] = field(default_factory=dict)
    #: The .npy or .npz files.
    inputs: Path | None = None
    targets: Path | None = None
    #: For a frozen graph: the ops to fetch.
    outputs: list[str] = field(default_factory=list)
    known: list[KnownFailure] = field(default_factory=list)
    #: The reason not to check it.
    skip: str | None = None

    def then(self, later: Override) -> Override:
        """Where both have an option, the later wins. What they allow, or know to fail, adds up."""
        merged = {**self.options, **later.options}
        if "allow" in merged:
            merged["allow"] = options.words([self.options.get("allow"), later.options.get("allow")])
        return Override(
            merged,
            later.inputs or self.inputs,
            later.targets or self.targets,
            later.outputs or self.outputs,
            [*self.known, *later.known],
            later.skip or self.skip,
        )


@dataclass(frozen=True)
class Entry:
    #: The real paths of the files and folders that it matches.
    paths: set[Path]
    #: The full names of classes, or globs.
    class_patterns: list[str]
    override: Override

    def matches_class(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self.class_patterns)


@dataclass(frozen=True)
class Overrides:
    """All the entries of one pyproject.toml."""

    entries: list[Entry]

    def for_file(self, path: Path) -> Override:
        """An entry that matches a folder holds for each model in it."""
        places = {Path(os.path.realpath(place)) for place in (path, *path.absolute().parents)}
        return _merged([entry for entry in self.entries if not entry.paths.isdisjoint(places)])

    def for_class(self, name: str) -> Override:
        return _merged([entry for entry in self.entries if entry.matches_class(name)])


def _merged(entries: list[Entry]) -> Override:
    merged = Override()
    for entry in entries:
        merged = merged.then(entry.override)
    return merged


def read(start: Path) -> Overrides:
    """Reads the nearest pyproject.toml at or above `start` that has a table for the plugin."""
    for folder in (start.absolute(), *start.absolute().parents):
        file = folder / "pyproject.toml"
        entries = _entries_in(file) if file.is_file() else None
        if entries is None:
            continue
        parsed = []
        for number, entry in enumerate(entries, start=1):
            try:
                with spelling.speaking(Dialect.OVERRIDES):
                    parsed.append(_parse(entry, folder))
            except UsageError as error:
                raise UsageError(f"{file}, entry {number} of {OVERRIDES_TABLE}: {error}") from None
        return Overrides(parsed)
    return Overrides([])


def _entries_in(file: Path) -> list[dict[str, Any]] | None:
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {file}: {error}") from None
    own = settings.get("tool", {}).get("tfcompat")
    if own is None:
        return None
    entries = own.get("overrides", []) if isinstance(own, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise UsageError(f"{file}: start each entry with {OVERRIDES_TABLE}, in double brackets")
    for key in own:
        if key != "overrides":
            raise UsageError(f"{file}: [tool.tfcompat] has no key {key!r}, only {OVERRIDES_TABLE}")
    return entries


def _parse(written: dict[str, Any], folder: Path) -> Entry:
    entry = {_key(key): value for key, value in written.items()}
    if len(entry) < len(written):
        raise UsageError("it has one key twice, in two spellings")
    paths, class_patterns = _matches(entry.get("match"), folder)
    if "outputs" in entry and not paths:
        raise UsageError("outputs is for a frozen graph, and match names only classes")

    arguments = {name: value for name, value in entry.items() if name in _OPTIONS}
    if "load_in" in arguments:
        places = request.interpreters(arguments["load_in"])
        arguments["load_in"] = [_place(place, folder) for place in places]
    request.parse(**arguments)

    skip = entry.get("skip")
    if skip is not None and not (isinstance(skip, str) and skip.strip()):
        raise UsageError(f"skip: expected the reason, as text; got {skip!r}")
    override = Override(
        arguments,
        inputs=_array_file(entry, "inputs", folder),
        targets=_array_file(entry, "targets", folder),
        outputs=[str(name) for name in options.words(entry.get("outputs"))],
        known=_known_failures(entry.get("known", {})),
        skip=skip,
    )
    return Entry(paths, class_patterns, override)


def _key(written: str) -> str:
    key = options.as_id(written).replace("-", "_")
    if key in _KEYS:
        return key
    close = difflib.get_close_matches(key, _KEYS, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(_KEYS)}"
    raise UsageError(f"unknown key {written!r}; {hint}")


def _matches(match: object, folder: Path) -> tuple[set[Path], list[str]]:
    """Returns the models and folders that the patterns match, and those that are for classes."""
    patterns = options.items(match)
    if not patterns or not all(
        isinstance(pattern, str) and pattern.strip() for pattern in patterns
    ):
        problem = f'expected a path, such as "models/*.h5", or a class; got {match!r}'
        raise UsageError(f"match: {problem}")
    matched: set[Path] = set()
    class_patterns = []
    for pattern in patterns:
        paths = [_path(pattern, folder)]
        if not os.path.lexists(paths[0]):
            escaped_folder = Path(glob.escape(str(folder)))
            paths = list(map(Path, glob.glob(str(_path(pattern, escaped_folder)), recursive=True)))
        models = [path for path in paths if on_disk.holds_model(path)]
        if not models and _names_classes(pattern.strip()):
            class_patterns.append(pattern.strip())
        elif not models:
            raise UsageError(f"match = {pattern!r} matches no model under {folder}")
        matched.update(Path(os.path.realpath(on_disk.whole_model(path))) for path in models)
    return matched, class_patterns


def _names_classes(pattern: str) -> bool:
    endings = tuple(ending for row in table.FORMATS.values() for ending in row.endings)
    return bool(re.fullmatch(_CLASS_PATTERN, pattern)) and not pattern.lower().endswith(endings)


def _path(written: str, folder: Path) -> Path:
    return folder / os.path.expanduser(written.strip().replace("\\", "/"))


def _place(place: str, folder: Path) -> str:
    """An interpreter may be a path from the file's folder, or else a version or a program."""
    path = _path(place, folder)
    return str(path) if path.exists() else place


def _array_file(entry: dict[str, Any], key: str, folder: Path) -> Path | None:
    if key not in entry:
        return None
    if not isinstance(entry[key], str):
        raise UsageError(f"{key}: expected the path of a .npy or .npz file; got {entry[key]!r}")
    file = _path(entry[key], folder)
    if not file.is_file():
        raise UsageError(f"{key}: there is no file {file}")
    return file


def _known_failures(known: object) -> list[KnownFailure]:
    """A format has a list if several instances of a class fail it, in different ways."""
    by_format = known.items() if isinstance(known, dict) else [("", known)]
    failures = []
    for format, ways in by_format:
        for how in ways if isinstance(ways, list) else [ways]:
            if not (format and isinstance(how, str)):
                example = '{ h5 = "keras-2-file" }'
                raise UsageError(f"known: expected a cause or a stage by format, as in {example}")
            failures.append(_known_failure(format, options.as_id(how)))
    return failures


def _known_failure(format: str, word: str) -> KnownFailure:
    name = options.as_id(format)
    if name not in OTHER_RESULTS:
        name = str(table.parse(format, "known")[0])
    stage, cause = (word, None) if word in STAGES else (None, word)
    return KnownFailure(name, f"known in {OVERRIDES_TABLE}", stage, cause, None)
