"""Flags and ini keys, resolved once. A flag beats its ini key."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from .. import internals
from ..versions import __version__

if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata

#: Name, type of the ini key, what the flag takes, help.
_OPTIONS: list[tuple[str, Any, str | None, str]] = [
    ("formats", "linelist", "NAMES", "Formats to check, separated by commas."),
    ("devices", "linelist", "NAMES", "Devices to check on: cpu, gpu, or names such as /GPU:1."),
    ("require-gpu", "bool", None, "Fail, instead of skipping, where a GPU is missing."),
    ("strict", "bool", None, "Fail on every warning that a check does not allow."),
    ("isolation", "string", "HOW", "Load in a fresh 'process' (the default), or 'none'."),
    ("timeout", "string", "SECONDS", "Seconds for each load (default: 300)."),
    ("explain", "string", "SECONDS", "Seconds for experiments on a failed check (default: 120)."),
    ("load-in", "linelist", "WHERE", "Load in another Python, environment or TensorFlow version."),
    ("models", "linelist", "PATH", "Make a test of each saved model under this path."),
    ("discover", "linelist", "PACKAGE", "Check the classes of this package that the tests use."),
    ("update-baselines", None, None, "Write the baselines that are missing."),
    ("replace-baselines", None, None, "Write the baselines anew, also those that fail."),
    ("allow-bytecode", "bool", None, "Load a file whose Lambda layers hold Python bytecode."),
    ("report", "string", "FILE", "Write every result to this JSON file."),
]
_INI_TYPES = {f"tf_{name.replace('-', '_')}": kind for name, kind, _, _ in _OPTIONS}
_INI_TYPES["tf_discover_known"] = "linelist"
_PATH_FLAGS = ("--tf-load-in", "--tf-models", "--tf-report")
_DISTRIBUTIONS = [f"tensorflow{end}" for end in ("", "-cpu", "-gpu", "-macos")] + ["tf-nightly"]


class Settings(NamedTuple):
    formats: list[str] | None
    devices: list[str] | None
    #: The settings that came from the command line, which also narrow what markers parametrise.
    flags: frozenset[str]
    require_gpu: bool
    strict: bool
    isolation: str | None
    timeout: float | None
    explain: float | None
    load_in: list[str]
    models: list[Path]
    discover: list[str]
    discover_known: list[str]
    update_baselines: bool
    replace_baselines: bool
    allow_bytecode: bool
    report: Path | None

    def header(self) -> str:
        parts = [
            _installed_tensorflow(),
            f"formats {'+'.join(self.formats or ['default'])}",
            f"devices {'+'.join(self.devices or ['cpu'])}",
            f"isolation {self.isolation or 'process'}",
            *(f"discover {package}" for package in self.discover),
            *(f"load in {target}" for target in self.load_in),
        ]
        return f"tfcompat {__version__}: {', '.join(parts)}"


KEY = pytest.StashKey[Settings]()


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("tfcompat", "TensorFlow round trips")
    for name, ini_type, metavar, help in _OPTIONS:
        flag: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true"}
        if ini_type == "linelist":
            flag["action"] = "append"
        group.addoption(f"--tf-{name}", help=help, default=None, **flag)
        if ini_type:
            parser.addini(f"tf_{name.replace('-', '_')}", help, type=ini_type, default=None)
    known = "Classes that --tf-discover is known to fail; globs are allowed."
    parser.addini("tf_discover_known", known, type="linelist", default=None)


def read(config: pytest.Config) -> Settings:
    _refuse_detached_paths(config)
    flags: set[str] = set()

    def value(name: str, parse: Any) -> Any:
        flag = config.getoption(name, None)
        if flag is not None:
            flags.add(name)
            return parse(flag, f"--{name.replace('_', '-')}", config.invocation_params.dir)
        try:
            ini = _unadorned(_ini(config, name))
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise pytest.UsageError(f"the ini key {name}: {error}") from None
        base = config.inipath.parent if config.inipath else config.rootpath
        return parse(ini, f"the ini key {name}", base) if ini else None

    def choice(kind: str) -> Any:
        def parse(given: Any, origin: str, base: Path) -> Any:
            from .. import options, results
            from ..formats import table

            try:
                return (table.parse if kind == "formats" else getattr(options, kind))(given, origin)
            except results.UsageError as error:
                raise pytest.UsageError(str(error)) from None

        return parse

    settings = Settings(
        formats=value("tf_formats", choice("formats")),
        devices=value("tf_devices", choice("devices")),
        require_gpu=bool(value("tf_require_gpu", lambda given, *_: given)),
        strict=bool(value("tf_strict", lambda given, *_: given)),
        isolation=value("tf_isolation", choice("isolation")),
        timeout=value("tf_timeout", choice("seconds")),
        explain=value("tf_explain", choice("budget")),
        load_in=value("tf_load_in", _interpreters) or [],
        models=value("tf_models", _model_roots) or [],
        discover=value("tf_discover", _packages) or [],
        discover_known=value("tf_discover_known", _classes) or [],
        update_baselines=bool(config.getoption("tf_update_baselines")),
        replace_baselines=bool(config.getoption("tf_replace_baselines")),
        allow_bytecode=bool(value("tf_allow_bytecode", lambda given, *_: given)),
        report=value("tf_report", _report_file),
        flags=frozenset(flags),
    )
    if settings.load_in and settings.isolation == "none":
        raise pytest.UsageError(
            "--tf-load-in needs another process, so it cannot go with --tf-isolation=none"
        )
    return settings


def _ini(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(name)
    except (TypeError, pytest.UsageError):
        # pytest's own TOML table takes one type for each key, and people write `tf_timeout = 60`.
        written = internals.INI_VALUES.get(config, {}).get(name)
        value, kind = getattr(written, "value", None), _INI_TYPES[name]
        if kind == "linelist" and isinstance(value, str):
            return [line.strip() for line in value.splitlines() if line.strip()]
        if name in ("tf_timeout", "tf_explain") and isinstance(value, (int, float)):
            return str(value)
        if isinstance(value, float) or (isinstance(value, list) and float in map(type, value)):
            raise TypeError("put versions in quotes: as a number, 2.10 would be 2.1") from None
        raise


def _unadorned(ini: Any) -> Any:
    """Without the quotes and comments that pytest's ini parser leaves in a value."""
    if isinstance(ini, list):
        return list(map(_unadorned, ini))
    return re.sub(r"\s+#\s.*", "", ini).strip("\"'") if isinstance(ini, str) else ini


def _path(text: str, base: Path) -> Path:
    return Path(os.path.abspath(base / Path(text).expanduser()))


def _interpreters(given: list[str], origin: str, base: Path) -> list[str]:
    found: list[str] = []
    for text in map(str, given):
        if _path(text, base).exists():
            # A test may change the working directory, so paths are fixed now.
            found.append(str(_path(text, base)))
        elif re.fullmatch(r"\d[\w.+-]*([\s,;]+\d[\w.+-]*)*[\s,;]*", text):
            found += re.findall(r"[\w.+-]+", text)
        else:
            found.append(text)
    return found


def _model_roots(given: list[str], origin: str, base: Path) -> list[Path]:
    from .. import results
    from ..formats import on_disk

    roots = list(dict.fromkeys(_path(text, base) for text in given))
    try:
        for root in roots:
            on_disk.models_under(root, origin)
    except results.UsageError as error:
        raise pytest.UsageError(str(error)) from None
    return roots


def _packages(given: list[str], origin: str, base: Path) -> list[str]:
    from ..options import words

    # As a shell completes the folder or file, or as pip spells the name.
    names = [re.sub(r"^\./|(/|\.py)$", "", str(one)).replace("-", "_") for one in words(given)]
    for name in names or [""]:
        if not all(part.isidentifier() for part in name.split(".")):
            raise pytest.UsageError(f"{origin}: name a package as it is imported, not {name!r}")
    return list(dict.fromkeys(names))


def _classes(given: list[str], origin: str, base: Path) -> list[str]:
    from ..options import words

    # A line may be copied from the list of failed tests.
    return [str(one).strip("\"'").rpartition("::")[2] for one in words(given)]


def _report_file(given: str, origin: str, base: Path) -> Path:
    file = _path(given, base)
    if file.is_dir():
        raise pytest.UsageError(f"{origin}: {file} is a folder; name a file")
    return file


def _refuse_detached_paths(config: pytest.Config) -> None:
    """pytest looks for its ini file before it knows our flags, and reads `PATH` as a test path."""
    arguments = list(map(str, config.invocation_params.args))
    for flag, following in zip(arguments, arguments[1:]):
        if flag in _PATH_FLAGS and (config.invocation_params.dir / following).exists():
            reason = "after a space, pytest takes the path for tests and can miss your ini file"
            raise pytest.UsageError(f"write {flag}={following}: {reason}")


def _installed_tensorflow() -> str:
    for name in _DISTRIBUTIONS:
        try:
            return f"{name} {metadata.version(name)}"
        except metadata.PackageNotFoundError:
            continue
    return "TensorFlow's version unknown"
