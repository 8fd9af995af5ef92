"""Flags and ini keys, resolved once into `Settings`. A flag beats its ini key."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, TypeVar

import pytest

from .. import __version__

if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata

if TYPE_CHECKING:
    from ..checks.overrides import Overrides

_Parsed = TypeVar("_Parsed")


class _Option(NamedTuple):
    """A setting with a flag, an ini key, or both."""

    #: The name of the ini key, and of the flag's value in pytest's config.
    name: str
    help: str
    #: The type of the ini key, as `addini` takes it. None if there is only a flag.
    ini_type: Any = None
    #: What the flag takes. None for a switch.
    metavar: str | None = None
    has_flag: bool = True


_OPTIONS = [
    _Option("tf_formats", "Formats to check, separated by commas.", "linelist", "NAMES"),
    _Option(
        "tf_devices", "Devices to check on: cpu, gpu, or names such as /GPU:1.", "linelist", "NAMES"
    ),
    _Option("tf_require_gpu", "Fail, instead of skipping, where a GPU is missing.", "bool"),
    _Option("tf_strict", "Fail on every warning that a check does not allow.", "bool"),
    _Option("tf_isolation", "Load in a fresh 'process' (the default), or 'none'.", "string", "HOW"),
    _Option("tf_timeout", "Seconds for each load (default: 300).", "string", "SECONDS"),
    _Option(
        "tf_explain",
        "Seconds for experiments on a failed check (default: 120).",
        "string",
        "SECONDS",
    ),
    _Option(
        "tf_load_in",
        "Load in another Python, environment or TensorFlow version.",
        "linelist",
        "WHERE",
    ),
    _Option("tf_models", "Make a test of each saved model under this path.", "linelist", "PATH"),
    _Option(
        "tf_discover",
        "Check the classes of this package that the tests use, or this one class.",
        "linelist",
        "PACKAGE",
    ),
    _Option("tf_update_baselines", "Write the baselines that are missing."),
    _Option("tf_replace_baselines", "Write the baselines anew, also those that fail."),
    _Option("tf_allow_bytecode", "Load a file whose Lambda layers hold Python bytecode.", "bool"),
    _Option("tf_report", "Write every result to this JSON file.", "string", "FILE"),
    _Option(
        "tf_discover_known",
        "Classes that --tf-discover is known to fail; globs are allowed.",
        "linelist",
        has_flag=False,
    ),
]
_INI_TYPES = {option.name: option.ini_type for option in _OPTIONS}
_FLAGS_THAT_TAKE_A_PATH = ("--tf-load-in", "--tf-models", "--tf-report")
_TENSORFLOW_DISTRIBUTIONS = (
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow-gpu",
    "tensorflow-macos",
    "tf-nightly",
)
_VERSION_OR_BACKEND = r"(\d[\w.+-]*|(?i:jax|torch|pytorch|tensorflow(?!\s+\d)))"
#: Matches one version or backend, or several with commas, semicolons or spaces between them.
_LIST_OF_VERSIONS = rf"{_VERSION_OR_BACKEND}([\s,;]+{_VERSION_OR_BACKEND})*[\s,;]*"


class Settings(NamedTuple):
    """The settings of one run. docs/reference.md describes each, under its flag."""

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
    #: The project's `[[tool.tfcompat.overrides]]`. They are read only for `models` and `discover`.
    overrides: Overrides | None
    discover: list[str]
    discover_known: list[str]
    update_baselines: bool
    replace_baselines: bool
    allow_bytecode: bool
    report: Path | None

    def header(self) -> str:
        """Return the plugin's line in the header of pytest's output."""
        parts = [
            _installed_tensorflow(),
            f"formats {'+'.join(self.formats or ['default'])}",
            f"devices {'+'.join(self.devices or ['cpu'])}",
            f"isolation {self.isolation or 'process'}",
        ]
        for package in self.discover:
            parts.append(f"discover {package}")
        for interpreter in self.load_in:
            parts.append(f"load in {interpreter}")
        return f"tfcompat {__version__}: {', '.join(parts)}"


#: Finds the run's settings in `config.stash`.
KEY = pytest.StashKey[Settings]()


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("tfcompat", "TensorFlow round trips")
    for option in _OPTIONS:
        if option.has_flag:
            flag = _flag_for(option.name)
            group.addoption(flag, help=option.help, default=None, **_flag_arguments(option))
        if option.ini_type:
            parser.addini(option.name, option.help, type=option.ini_type, default=None)


def _flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def _flag_arguments(option: _Option) -> dict[str, str]:
    """Return the arguments of `addoption` that say what the flag takes."""
    if option.metavar is None:
        return {"action": "store_true"}
    if option.ini_type == "linelist":
        return {"metavar": option.metavar, "action": "append"}
    return {"metavar": option.metavar}


def read(config: pytest.Config) -> Settings:
    """Resolve every setting. A wrong one raises pytest's `UsageError`, which says where it is."""
    _refuse_detached_paths(config)
    reader = _Reader(config)
    models = reader.parse("tf_models", _parse_model_roots) or []
    discover = reader.parse("tf_discover", _parse_packages) or []
    settings = Settings(
        formats=reader.parse("tf_formats", _parse_formats),
        devices=reader.parse("tf_devices", _parse_devices),
        require_gpu=reader.is_on("tf_require_gpu"),
        strict=reader.is_on("tf_strict"),
        isolation=reader.parse("tf_isolation", _parse_isolation),
        timeout=reader.parse("tf_timeout", _parse_timeout),
        explain=reader.parse("tf_explain", _parse_budget),
        load_in=reader.parse("tf_load_in", _parse_interpreters) or [],
        models=models,
        overrides=_read_overrides(config) if models or discover else None,
        discover=discover,
        discover_known=reader.parse("tf_discover_known", _parse_class_names) or [],
        update_baselines=bool(config.getoption("tf_update_baselines")),
        replace_baselines=bool(config.getoption("tf_replace_baselines")),
        allow_bytecode=reader.is_on("tf_allow_bytecode"),
        report=reader.parse("tf_report", _parse_report_file),
        # This comes last, since the reader notes each flag as it is read.
        flags=frozenset(reader.flags),
    )
    if settings.load_in and settings.isolation == "none":
        raise pytest.UsageError(
            "--tf-load-in needs another process, so it cannot go with --tf-isolation=none"
        )
    return settings


def _read_overrides(config: pytest.Config) -> Overrides:
    from ..checks import overrides
    from ..results import UsageError

    # Without an ini file, pytest derives its root from the arguments, which may lie anywhere.
    start = config.rootpath if config.inipath else config.invocation_params.dir
    try:
        return overrides.read(start)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


class _RawSetting(NamedTuple):
    """A setting as the user wrote it."""

    value: Any
    #: The flag or ini key, in the words of an error message.
    origin: str
    #: The folder that a relative path in it starts from.
    folder: Path

    def absolute(self, path: str) -> Path:
        return Path(os.path.abspath(self.folder / Path(path).expanduser()))


class _Reader:
    """Reads each setting from its flag, or else from its ini key."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        #: The names of the settings that were read from a flag.
        self.flags: set[str] = set()

    def is_on(self, name: str) -> bool:
        raw = self._look_up(name)
        return raw is not None and bool(raw.value)

    def parse(self, name: str, parser: Callable[[_RawSetting], _Parsed]) -> _Parsed | None:
        """Return what the parser makes of the setting, or None if it is not set."""
        raw = self._look_up(name)
        if raw is None:
            return None
        from ..results import UsageError

        try:
            return parser(raw)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None

    def _look_up(self, name: str) -> _RawSetting | None:
        config = self._config
        flag_value = config.getoption(name, None)
        if flag_value is not None:
            self.flags.add(name)
            return _RawSetting(flag_value, _flag_for(name), config.invocation_params.dir)

        origin = f"the ini key {name}"
        try:
            ini_value = _strip_quotes_and_comments(_read_ini(config, name))
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise pytest.UsageError(f"{origin}: {error}") from None
        if not ini_value:
            return None
        folder = config.inipath.parent if config.inipath else config.rootpath
        return _RawSetting(ini_value, origin, folder)


def _read_ini(config: pytest.Config, name: str) -> object:
    """Like `config.getini`, but more tolerant of the types in pytest's own TOML table.

    That table takes one type for each key, and people write `tf_timeout = 60`.
    """
    try:
        return config.getini(name)
    except (TypeError, pytest.UsageError):
        from .. import internals

        entry = internals.INI_VALUES.get(config, {}).get(name)
        value = getattr(entry, "value", None)
        if _INI_TYPES[name] == "linelist" and isinstance(value, str):
            return [line.strip() for line in value.splitlines() if line.strip()]
        if name in ("tf_timeout", "tf_explain") and isinstance(value, (int, float)):
            return str(value)
        if _holds_a_float(value):
            raise TypeError("put versions in quotes: as a number, 2.10 would be 2.1") from None
        raise


def _holds_a_float(value: object) -> bool:
    if isinstance(value, list):
        return any(type(element) is float for element in value)
    return isinstance(value, float)


def _strip_quotes_and_comments(value: object) -> object:
    """Remove the quotes and comments that pytest's ini parser leaves in a value."""
    if isinstance(value, list):
        return [_strip_quotes_and_comments(line) for line in value]
    if isinstance(value, str):
        return re.sub(r"\s+#\s.*", "", value).strip("\"'")
    return value


def _parse_formats(raw: _RawSetting) -> list[str]:
    from ..formats import table

    return [table.name_of(format) for format in table.parse(raw.value, raw.origin)]


def _parse_devices(raw: _RawSetting) -> list[str]:
    from .. import options

    return options.devices(raw.value, raw.origin)


def _parse_isolation(raw: _RawSetting) -> str:
    from .. import options

    return options.isolation(raw.value, raw.origin)


def _parse_timeout(raw: _RawSetting) -> float:
    from .. import options

    return options.seconds(raw.value, raw.origin)


def _parse_budget(raw: _RawSetting) -> float:
    from .. import options

    return options.budget(raw.value, raw.origin)


def _parse_interpreters(raw: _RawSetting) -> list[str]:
    interpreters: list[str] = []
    for entry in raw.value:
        text = str(entry)
        path = raw.absolute(text)
        # A folder named `jax` is not meant by that word, though one named `2.15` is.
        if path.exists() and not (text.isalpha() and re.fullmatch(_VERSION_OR_BACKEND, text)):
            # Keep the absolute path, since a test may change the working directory.
            interpreters.append(str(path))
        elif re.fullmatch(_LIST_OF_VERSIONS, text):
            interpreters += re.findall(r"[\w.+-]+", text)
        else:
            interpreters.append(text)
    return interpreters


def _parse_model_roots(raw: _RawSetting) -> list[Path]:
    from ..formats import on_disk

    roots = list(dict.fromkeys(raw.absolute(text) for text in raw.value))
    for root in roots:
        on_disk.models_under(root, raw.origin)  # This raises if the path holds no model.
    return roots


def _parse_packages(raw: _RawSetting) -> list[str]:
    from .. import options

    names = []
    for word in options.words(raw.value):
        # Accept the name as a shell completes its folder or file, or as pip spells it.
        name = re.sub(r"^\./|(/|\.py)$", "", str(word))
        names.append(name.replace("-", "_"))
    # A setting that names nothing is refused as an empty name.
    for name in names or [""]:
        if not all(part.isidentifier() for part in name.split(".")):
            raise pytest.UsageError(f"{raw.origin}: name a package as it is imported, not {name!r}")
    return list(dict.fromkeys(names))


def _parse_class_names(raw: _RawSetting) -> list[str]:
    from .. import options

    # A line may be copied from the list of failed tests, where it starts with `tfcompat::`.
    return [str(word).strip("\"'").rpartition("::")[2] for word in options.words(raw.value)]


def _parse_report_file(raw: _RawSetting) -> Path:
    file = raw.absolute(raw.value)
    if file.is_dir():
        raise pytest.UsageError(f"{raw.origin}: {file} is a folder; name a file")
    return file


def _refuse_detached_paths(config: pytest.Config) -> None:
    """Refuse `--flag PATH`, with a space, for a path that exists.

    pytest looks for its ini file before it knows the plugin's flags, and so takes `PATH` for a
    path to collect tests from.
    """
    arguments = [str(argument) for argument in config.invocation_params.args]
    for flag, following in zip(arguments, arguments[1:]):
        if flag in _FLAGS_THAT_TAKE_A_PATH and (config.invocation_params.dir / following).exists():
            reason = "after a space, pytest takes the path for tests and can miss your ini file"
            raise pytest.UsageError(f"write {flag}={following}: {reason}")


def _installed_tensorflow() -> str:
    """Return the name and version of TensorFlow's distribution, without importing it."""
    for name in _TENSORFLOW_DISTRIBUTIONS:
        try:
            return f"{name} {metadata.version(name)}"
        except metadata.PackageNotFoundError:
            continue
    return "TensorFlow's version unknown"
