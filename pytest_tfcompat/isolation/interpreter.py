"""Which Python runs a fresh process, and with what environment."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import site
import sys
import sysconfig
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable

from .. import spelling, versions
from ..results import SetupError
from . import keras_home
from .variables import NEEDS_KERAS
from .variables import needed as needed_variables

#: TensorFlow reads these variables once, on import, so a template serves only one set of values.
_READ_ON_IMPORT = ("TF_USE_LEGACY_KERAS", "TF_ENABLE_ONEDNN_OPTS", "KERAS_BACKEND", "KERAS_HOME")
#: These variables describe the Python that runs the tests, so another Python does not get them.
_ONLY_FOR_THIS_PYTHON = ("PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV")
#: A `load_in` that looks like a version of TensorFlow, such as `2.15` or `TF 2.15`.
_VERSION = re.compile(r"(tensorflow|tf)?[\s=-]*v?\d+\.?\d.*", re.IGNORECASE)
#: The names of Keras's backends that `load_in` takes, with Keras's own name for each.
_BACKENDS = {"tensorflow": "tensorflow", "jax": "jax", "torch": "torch", "pytorch": "torch"}


@dataclass(frozen=True)
class Interpreter:
    """How to start a fresh process."""

    python: str = sys.executable
    #: What the user wrote as `load_in`. None for the interpreter that runs the tests.
    label: str | None = None
    #: Environment variables that override all others. None unsets one.
    variables: dict[str, str | None] = field(default_factory=dict)
    use_gpu: bool = False
    #: True for a single job with other variables. It is not forked, since its template would
    #: replace the one that all other jobs use.
    is_one_off: bool = False
    #: True for loading a file that may hold anyone's code. The process then gets only the
    #: environment variables that it needs.
    is_confined: bool = False
    #: The backend of Keras that `label` names. The Python is then the one that runs the tests.
    backend: str | None = None
    #: Whether it does without this machine's `keras.json` and `KERAS_*`.
    has_default_settings: bool = False

    @property
    def is_other_python(self) -> bool:
        """Whether it has libraries of its own, which those of this Python must not shadow."""
        return bool(self.label) and not self.backend

    @property
    def can_fork(self) -> bool:
        return sys.platform == "linux" and not (self.use_gpu or self.is_one_off)

    def without_onednn(self) -> Interpreter:
        variables = {**self.variables, "TF_ENABLE_ONEDNN_OPTS": "0"}
        return replace(self, variables=variables, is_one_off=True)

    def with_default_settings(self, backend: str) -> Interpreter:
        """`backend` is the one that stays, unless this interpreter has its own."""
        variables = {**keras_home.variables_for_defaults(backend), **self.variables}
        return replace(self, variables=variables, has_default_settings=True)

    def command(self) -> list[str]:
        return [self.python, "-u", str(Path(__file__).with_name("boot.py"))]

    def startup(self) -> dict[str, str | None]:
        """The environment variables that are fixed when the process starts. None means unset."""
        fixed: dict[str, str | None] = {name: os.environ.get(name) for name in _READ_ON_IMPORT}
        # The hash seed is fixed, and differs from pytest's, so that code relying on the order of a
        # set fails.
        fixed["PYTHONHASHSEED"] = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        fixed["TF_CPP_MIN_LOG_LEVEL"] = "2"
        if self.use_gpu:
            fixed["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
        else:
            fixed["CUDA_VISIBLE_DEVICES"] = "-1"
            # JAX refuses to start if it is told to use a GPU that it cannot see.
            fixed["JAX_PLATFORMS"] = "cpu"
        if self.is_other_python:
            for name in _ONLY_FOR_THIS_PYTHON:
                fixed[name] = None
        return {**fixed, **self.variables}

    def environment(self) -> dict[str, str]:
        """All the environment variables with which the process starts."""
        merged = {**self._inherited_variables(), **self.startup()}
        return {name: value for name, value in merged.items() if value is not None}

    def setting(self) -> dict[str, Any]:
        """The caller's present environment variables, working folder and import path.

        They are sent with each job, since the child may have been forked before a test changed
        them. `remote._adopt` applies them.
        """
        fixed = self.startup()
        inherited = self._inherited_variables()
        import_path = [os.path.abspath(entry) for entry in sys.path]
        if self.is_other_python:
            import_path = _without_libraries(import_path)
        return {
            "environment": {name: value for name, value in inherited.items() if name not in fixed},
            "fixed": list(fixed),
            "folder": os.getcwd(),
            "path": import_path,
        }

    def _inherited_variables(self) -> dict[str, str]:
        if self.is_confined:
            return needed_variables()
        return dict(os.environ)


def find(
    load_in: str, option: str = "load_in", tell_of_wait: Callable[[str], None] | None = None
) -> Interpreter:
    """Takes a Python executable, a virtual environment, a version of TensorFlow, or a backend.

    The environment for a version is built if it is missing. `option` is the name of the argument
    that `load_in` came from, with which the message of a SetupError starts. `tell_of_wait` shows
    that another process is building the environment.
    """
    try:
        return _find(load_in, tell_of_wait)
    except SetupError as error:
        origin = option if option.startswith("-") else spelling.name(option)
        raise SetupError(f"{origin}: {error}") from None


def _find(load_in: str, tell_of_wait: Callable[[str], None] | None) -> Interpreter:
    # A backend comes first, since a project may well have a folder named `jax` or `tensorflow`.
    backend = _BACKENDS.get(load_in.strip().lower())
    if backend:
        return _with_backend(backend, load_in)
    path = Path(load_in).expanduser().absolute()
    python = python_in(path) if path.is_dir() else path
    if python.is_file():
        if not os.access(python, os.X_OK):
            raise SetupError(f"{python} is not executable")
        return Interpreter(str(python), load_in)
    if _VERSION.fullmatch(load_in) and os.sep not in load_in:
        from . import environments, matrix

        entry = matrix.entry(load_in)
        environment = environments.ensure(entry, tell_of_wait)
        # Such an environment has no other backend, whichever one the tests run on.
        variables: dict[str, str | None] = {"KERAS_BACKEND": "tensorflow", **entry.variables}
        return Interpreter(str(python_in(environment)), load_in, variables)
    on_path = shutil.which(load_in)
    if on_path:
        return Interpreter(on_path, load_in)
    raise SetupError(
        f"{load_in!r} is no Python executable, virtual environment or TensorFlow version,"
        " and none of the backends jax, torch and tensorflow"
    )


def _with_backend(backend: str, label: str) -> Interpreter:
    """This interpreter, with Keras 3 on that backend."""
    problem = versions.why_no_backends()
    if problem:
        raise SetupError(f"{label!r} names a backend of Keras 3, and {problem}")
    # A folder of that name on the path counts as a package, but one without an origin.
    package = importlib.util.find_spec(backend)
    if package is None or package.origin is None:
        problem = f"Keras's {backend} backend is not installed in {sys.executable}"
        raise SetupError(f"{problem}: pip install {backend}")
    variables: dict[str, str | None] = {"KERAS_BACKEND": backend, NEEDS_KERAS: "1"}
    return Interpreter(label=label, variables=variables, backend=backend)


def python_in(environment: Path) -> Path:
    """The executable of a virtual environment."""
    if os.name == "nt":
        return environment / "Scripts/python.exe"
    return environment / "bin/python"


def _without_libraries(import_path: list[str]) -> list[str]:
    """Leaves out this Python's libraries, which would shadow those of another Python."""
    library_prefixes = tuple(folder + os.sep for folder in _library_folders())
    project_entries = []
    for entry in import_path:
        if (entry + os.sep).startswith(library_prefixes):
            continue
        if entry.endswith(("site-packages", "dist-packages", ".zip")):
            continue
        if os.name == "nt" and entry in (sys.prefix, sys.base_prefix):
            continue  # On Windows, the folder of python.exe is on the path too.
        project_entries.append(entry)
    return project_entries


def _library_folders() -> list[str]:
    return [
        *map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")),
        site.getusersitepackages(),
        os.path.dirname(os.__file__),
        os.path.join(sys.base_exec_prefix, "DLLs"),  # Windows keeps its compiled modules here.
    ]
