"""Which Python runs a fresh process, and with what environment."""

from __future__ import annotations

import os
import re
import shutil
import site
import sys
import sysconfig
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..results import SetupError
from .variables import needed as needed_variables

# TensorFlow reads these once, on import, so a template is good for one set of values.
_READ_ON_IMPORT = ("TF_USE_LEGACY_KERAS", "TF_ENABLE_ONEDNN_OPTS", "KERAS_BACKEND", "KERAS_HOME")
_OF_THIS_PYTHON = ("PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV")
_VERSION = re.compile(r"(tensorflow|tf)?[\s=-]*v?\d+\.?\d.*", re.IGNORECASE)


@dataclass(frozen=True)
class Interpreter:
    python: str = sys.executable
    #: What the user wrote as `load_in`. None for the interpreter that runs the tests.
    label: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    use_gpu: bool = False
    #: For a single job with other variables, which must not replace the template of all the rest.
    is_one_off: bool = False
    #: For a file that may hold anyone's code: it gets only the variables that it needs.
    is_confined: bool = False

    @property
    def can_fork(self) -> bool:
        return sys.platform == "linux" and not (self.use_gpu or self.is_one_off)

    def without_onednn(self) -> Interpreter:
        variables = {**self.variables, "TF_ENABLE_ONEDNN_OPTS": "0"}
        return replace(self, variables=variables, is_one_off=True)

    def command(self) -> list[str]:
        return [self.python, "-u", str(Path(__file__).with_name("boot.py"))]

    def startup(self) -> dict[str, str | None]:
        """The variables that are fixed when the process starts. None is unset."""
        fixed: dict[str, str | None] = {name: os.environ.get(name) for name in _READ_ON_IMPORT}
        # A fixed hash seed that differs from pytest's, so that code relying on set order fails.
        fixed["PYTHONHASHSEED"] = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        fixed["TF_CPP_MIN_LOG_LEVEL"] = "2"
        if self.use_gpu:
            fixed["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
        else:
            fixed["CUDA_VISIBLE_DEVICES"] = "-1"
            # JAX refuses to start if it is told to use a GPU that it cannot see.
            fixed["JAX_PLATFORMS"] = "cpu"
        if self.label:
            fixed.update(dict.fromkeys(_OF_THIS_PYTHON))
        return {**fixed, **self.variables}

    def _inherited(self) -> dict[str, str]:
        return needed_variables() if self.is_confined else dict(os.environ)

    def environment(self) -> dict[str, str]:
        merged = {**self._inherited(), **self.startup()}
        return {name: value for name, value in merged.items() if value is not None}

    def setting(self) -> dict[str, Any]:
        """The caller's present environment, folder and import path, for a child forked earlier."""
        fixed = self.startup()
        path = [os.path.abspath(entry) for entry in sys.path]
        return {
            "environment": {
                name: one for name, one in self._inherited().items() if name not in fixed
            },
            "fixed": list(fixed),
            "folder": os.getcwd(),
            "path": _project_entries(path) if self.label else path,
        }


def find(load_in: str, option: str = "load_in") -> Interpreter:
    """An executable, a virtual environment, or a version of the matrix. Errors name `option`."""
    try:
        return _find(load_in)
    except SetupError as error:
        raise SetupError(f"{option}: {error}") from None


def _find(load_in: str) -> Interpreter:
    path = Path(load_in).expanduser().absolute()
    python = python_in(path) if path.is_dir() else path
    if python.is_file():
        if not os.access(python, os.X_OK):
            raise SetupError(f"{python} is not executable")
        return Interpreter(str(python), load_in)
    if _VERSION.fullmatch(load_in) and os.sep not in load_in:
        from . import environments, matrix

        entry = matrix.entry(load_in)
        return Interpreter(str(python_in(environments.ensure(entry))), load_in, entry.variables)
    on_path = shutil.which(load_in)
    if on_path:
        return Interpreter(on_path, load_in)
    raise SetupError(
        f"{load_in!r} is no Python executable, virtual environment or TensorFlow version"
    )


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _project_entries(path: list[str]) -> list[str]:
    """The import path without this Python's libraries, which would shadow the other's."""
    libraries = list(map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")))
    libraries += [site.getusersitepackages(), os.path.dirname(os.__file__)]
    libraries.append(os.path.join(sys.base_exec_prefix, "DLLs"))  # Compiled modules, on Windows.
    inside = tuple(library + os.sep for library in libraries)
    own = (entry for entry in path if not (entry + os.sep).startswith(inside))
    # On Windows the folder of python.exe is on the path too.
    own = (entry for entry in own if os.name != "nt" or entry not in (sys.prefix, sys.base_prefix))
    return [one for one in own if not one.endswith(("site-packages", "dist-packages", ".zip"))]
