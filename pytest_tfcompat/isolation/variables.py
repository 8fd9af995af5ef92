"""The environment variables that a process gets if it loads a file from elsewhere."""

from __future__ import annotations

import fnmatch
import os
import re

from .. import options

#: Names the further ones that the project's classes need. Globs are allowed.
PASS_ENV = "TFCOMPAT_PASS_ENV"

_NEEDED = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TMP",
    "TEMP",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "PYTHON*",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_*",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "DYLD_*",
    "SYSTEMROOT",
    "SYSTEMDRIVE",
    "WINDIR",
    "COMSPEC",
    "PATHEXT",
    "USERPROFILE",
    "APPDATA",
    "LOCALAPPDATA",
    "PROCESSOR_*",
    "TF_*",
    "KERAS_*",
    "JAX_*",
    "XLA_*",
    "CUDA_*",
    "CUDNN_*",
    "NVIDIA_*",
    "ROCM_*",
    "HIP_*",
    "PROTOCOL_BUFFERS_*",
    "HDF5_*",
    "OMP_*",
    "KMP_*",
    "MKL_*",
    "OPENBLAS_*",
    "ONEDNN_*",
    "DNNL_*",
    "TFCOMPAT_*",
]
#: Terraform's variables also start with TF_.
_MAY_BE_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|_KEY|^TF_(VAR|CLI)_")


def needed() -> dict[str, str]:
    """Those of this process's variables that Python, TensorFlow and Keras read."""
    asked = options.words(os.environ.get(PASS_ENV, ""))
    kept = {}
    for name, value in os.environ.items():
        is_needed = _matches(name, _NEEDED) and not _MAY_BE_SECRET.search(name.upper())
        if is_needed or _matches(name, asked):
            kept[name] = value
    return kept


def advice(error: str) -> list[str]:
    """For an error that names a variable which the process did not get."""
    withheld = os.environ.keys() - needed().keys()
    named = sorted(withheld.intersection(re.findall(r"\w{2,}", error)))
    if not named:
        return []
    problem = f"the process that loads a file does not get the variable {named[0]}"
    return [f"{problem}: if you trust the file, set {PASS_ENV}={named[0]}"]


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)
