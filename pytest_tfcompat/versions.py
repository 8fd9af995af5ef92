"""What the installed TensorFlow and Keras can do. No other module compares their versions.

Each difference between releases is a function with a name, which the other modules call.

A "flavour" is one of the three Keras libraries: `keras3`, `keras2` (which comes with TensorFlow
up to 2.15), or `tf_keras` (Keras 2 as a package of its own).
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import platform
import re
import sys
from dataclasses import dataclass, field
from types import ModuleType
from typing import Optional

#: The first release of Keras whose `export` writes each format.
_FIRST_TO_EXPORT = {"onnx": (3, 8), "litert": (3, 13)}
#: A clause of a version specifier that names a series: `2`, `2.15`, `==2.15`, `2.15.x` or `2.15.1`.
_SERIES = re.compile(r"(?:==\s*)?(\d+(?:\.\d+)?)(?:\.[x*])?|(\d+\.\d+\.\d+)")
#: For a field of a record that is stored as JSON. See `bundle/records.py`.
_LEFT_OUT_IF_NONE = {"optional": True}


@dataclass(frozen=True)
class Runtime:
    """The versions in one process. A library that the process never imported has None."""

    tensorflow: Optional[str] = None
    keras: Optional[str] = None
    python: Optional[str] = None
    #: Keras's backend, where that is not TensorFlow.
    backend: Optional[str] = field(default=None, metadata=_LEFT_OUT_IF_NONE)
    #: What ran the file in TensorFlow's place, with its version, such as `LiteRT 2.4.1`.
    engine: Optional[str] = field(default=None, metadata=_LEFT_OUT_IF_NONE)

    @property
    def keras_major(self) -> int | None:
        if not self.keras:
            return None
        return int(self.keras.partition(".")[0])

    def __str__(self) -> str:
        text = f"TensorFlow {self.tensorflow}"
        if self.keras:
            text += f", Keras {self.keras}"
        if self.backend:
            text += f" on {self.backend}"
        if self.engine:
            text += f", {self.engine}"
        return text


def _tensorflow() -> ModuleType:
    return importlib.import_module("tensorflow")


def _since(major: int, minor: int) -> bool:
    """Whether TensorFlow is this release or a later one."""
    return _release(_tensorflow().__version__) >= (major, minor)


def _keras_since(major: int, minor: int) -> bool:
    return _release(keras_version("keras3")) >= (major, minor)


def _release(version: str) -> tuple[int, ...]:
    """The major and the minor number of a version."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def has_keras_archive() -> bool:
    return _since(2, 13)


def has_tflite_signatures() -> bool:
    return _since(2, 6)


def calibrates_tflite_by_name() -> bool:
    return _since(2, 7)


def has_scalar_inputs() -> bool:
    """Whether `keras.Input` can stand for a tensor without rows."""
    return _since(2, 5)


def runs_scripts() -> bool:
    """Whether this TensorFlow runs what `repro` writes, which is code for TensorFlow 2."""
    return _since(2, 0)


def has_train_step() -> bool:
    return _since(2, 2)


def has_eager_functions_switch() -> bool:
    """Whether `tf.config.run_functions_eagerly` exists."""
    return _since(2, 3)


def export_has_training_default() -> bool:
    """Whether a Keras model that a SavedModel restores can be called without `training`.

    Before 2.2, it finds no trace for its own default, `training=None`.
    """
    return _since(2, 2)


def keras_exports(format: str) -> bool:
    """Whether Keras 3's `export` writes the format, which is "onnx" or "litert"."""
    return _keras_since(*_FIRST_TO_EXPORT[format])


def export_takes_signature() -> bool:
    return _keras_since(3, 8)


def has_keras_folders() -> bool:
    return _keras_since(3, 4)


def has_sharded_weights() -> bool:
    return _keras_since(3, 10)


def can_lose_private_names() -> bool:
    """Whether to check that the private names in `internals.py` still exist.

    The paths in that file hold from TensorFlow 2.15. Older releases no longer change.
    """
    return _since(2, 15)


def load_model_reads_saved_models() -> bool:
    """Whether the Keras behind `tf.keras` is Keras 2. Before TensorFlow 2.16 it is not imported."""
    return not _since(2, 16) or keras_version().startswith("2.")


def minor_release(version: str) -> str:
    """Turns `2.15.1` into `2.15`."""
    return ".".join(map(str, _release(version)))


def is_older(version: str, other: str) -> bool:
    """Whether the first is of an earlier minor release."""
    return _release(version) < _release(other)


def loses_layer_norm_epsilon(runtime: Runtime) -> bool:
    return (2, 9) <= _release(runtime.tensorflow or "0") < (2, 16)


def why_no_backends() -> str | None:
    """Why Keras has no choice of backend in this environment. It imports neither library."""
    if sys.version_info < (3, 8):
        return "Python 3.7 has only Keras 2"
    from importlib import metadata

    installed = None
    for distribution in ("keras", "keras-nightly"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            installed = installed or metadata.version(distribution)
    if installed is None or _release(installed) < (3, 0):
        return f"this environment has Keras {installed or 2}"
    asks_for_legacy = os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")
    if asks_for_legacy and importlib.util.find_spec("tf_keras"):
        return "TF_USE_LEGACY_KERAS has chosen Keras 2"
    return None


def keras_flavour(instance: object) -> str | None:
    """The flavour of the Keras class that an object derives from, or None if there is none."""
    for base in type(instance).__mro__:
        module = base.__module__
        if module.startswith("tf_keras."):
            return "tf_keras"
        if module.startswith("keras.") and hasattr(sys.modules["keras"], "ops"):
            return "keras3"
        if module.startswith(("keras.", "tensorflow.python.keras.")):
            return "keras2"
    return None


def is_keras_3(instance: object) -> bool:
    return keras_flavour(instance) == "keras3"


def keras_api(flavour: str | None = None) -> ModuleType:
    """Imports the Keras of that flavour if it is installed, and else the one behind `tf.keras`."""
    if flavour == "tf_keras" and importlib.util.find_spec("tf_keras"):
        return importlib.import_module("tf_keras")
    if flavour == "keras3" and _since(2, 16):
        return importlib.import_module("keras")
    # Importing transformers sets this variable, which asks for tf-keras. If that package is not
    # installed, `tf.keras` then recurses or raises.
    if _since(2, 14) and os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True"):
        is_built_in = flavour == "keras2" and not _since(2, 16)
        if is_built_in or not importlib.util.find_spec("tf_keras"):
            return importlib.import_module("keras")
    return _tensorflow().keras


def keras_version(flavour: str | None = None) -> str:
    keras = keras_api(flavour)
    # Some releases put no version on `tf.keras`. The package that defines `Model` has one.
    package = sys.modules[keras.Model.__module__.partition(".")[0]]
    version = getattr(keras, "__version__", package.__version__)
    return str(version).replace("-tf", "")


def settle_keras(flavour: str | None) -> None:
    """Imports Keras, so that a later import, such as that of transformers, cannot switch it.

    Before TensorFlow 2.14 there is only one Keras, and importing it would hide a fault of 2.6.
    """
    if _since(2, 14):
        keras_version(flavour)


def runtime(flavour: str | None, with_keras: bool) -> Runtime:
    """The versions in this process.

    That of Keras is optional: asking for it imports Keras, which hides a fault of TensorFlow 2.6.
    """
    keras, backend = None, None
    if with_keras:
        keras = keras_version(flavour)
        backend = keras_api(flavour).backend.backend()
    if backend == "tensorflow":
        backend = None
    return Runtime(_tensorflow().__version__, keras, platform.python_version(), backend)


def satisfies(version: str, specifier: object) -> bool:
    """Whether a version meets a specifier, in which `2.15` means `==2.15.*`."""
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    # A nightly build or a release candidate behaves as the release that it leads to.
    release = Version(Version(version).base_version)
    return SpecifierSet(normalise_specifier(specifier)).contains(release)


def normalise_specifier(specifier: object) -> str:
    """Spells a version specifier as `packaging` does, or raises ValueError if it is none."""
    from packaging.specifiers import SpecifierSet

    if isinstance(specifier, (bool, float)) or not str(specifier).strip():
        raise ValueError(specifier)
    clauses = [_with_wildcard(clause.strip()) for clause in str(specifier).split(",")]
    return str(SpecifierSet(",".join(clauses)))


def _with_wildcard(clause: str) -> str:
    """Makes `2.15` and `!=2.15` cover every patch release of 2.15."""
    series = _SERIES.fullmatch(clause)
    if series:
        return f"=={series[1] or series[2]}.*"
    return re.sub(r"^(!=\s*\d+(\.\d+)?)$", r"\1.*", clause)
