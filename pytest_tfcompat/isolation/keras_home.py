"""This machine's `keras.json` and `KERAS_*`, and an environment without them."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import shutil
import tempfile
from pathlib import Path

from . import variables

_FILE = "keras.json"
#: What Keras uses without the file. For any other key, that is off or empty.
_DEFAULTS = {"floatx": "float32", "epsilon": 1e-7, "image_data_format": "channels_last"}
#: These choose the backend, which `load_in` varies, or only say where files are.
_NO_SETTINGS = ("backend", "KERAS_BACKEND", "KERAS_ALLOW_UNOFFICIAL_BACKEND", "KERAS_HOME")


def off_default() -> list[str]:
    """Names each setting that another machine would not have, with the value of a key."""
    settings = []
    for key, value in _read(_home() / _FILE).items():
        is_default = value == _DEFAULTS[key] if key in _DEFAULTS else not value
        if not is_default and key not in _NO_SETTINGS:
            # The value of a key that Keras does not know may be a token.
            settings.append(
                f"{key}={value!r} in {_FILE}" if key in _DEFAULTS else f"{key} in {_FILE}"
            )
    return settings + _variables()


def variables_for_defaults(backend: str) -> dict[str, str | None]:
    """The environment variables of a process without those settings. None unsets one."""
    unset: dict[str, str | None] = dict.fromkeys(_variables())
    return {**unset, "KERAS_HOME": _home_without_file(_home()), "KERAS_BACKEND": backend}


def _variables() -> list[str]:
    """A token is no setting: production has one too, if loading needs it."""
    names = [name for name in variables.needed() if name.startswith("KERAS_")]
    return sorted(name for name in names if name not in _NO_SETTINGS)


def _home() -> Path:
    return Path(os.environ.get("KERAS_HOME") or Path.home() / ".keras").absolute()


def _read(file: Path) -> dict[str, object]:
    """Keras too passes over a file that is missing, or that is no JSON."""
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(file.read_bytes()))
    return {}


@functools.lru_cache(maxsize=None)
def _home_without_file(home: Path) -> str:
    """The rest of the folder is linked, since it holds the downloads that a model may need."""
    folder = tempfile.mkdtemp(prefix="tfcompat-keras-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for entry in home.glob("*"):
        if entry.name != _FILE:
            with contextlib.suppress(OSError):  # Windows lets only some users make links.
                Path(folder, entry.name).symlink_to(entry)
    return folder
