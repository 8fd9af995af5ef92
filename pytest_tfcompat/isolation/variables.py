"""The environment variables that a process gets if it loads a file from elsewhere.

Such a file may hold anyone's code, so the process gets only the variables that it needs.
"""

from __future__ import annotations

import fnmatch
import os
import re

from .. import options

#: In this variable, a user names further ones that the project's classes need. It takes globs.
PASS_ENV = "TFCOMPAT_PASS_ENV"
#: Set for a process whose whole purpose is a backend of Keras. It ends at once if that is broken.
NEEDS_KERAS = "TFCOMPAT_NEEDS_KERAS"

#: Globs for the variables that the system, Python, TensorFlow, Keras and their libraries read.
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
#: Names that are withheld even if they match a glob above. Terraform's also start with TF_.
_MAY_BE_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|_KEY|^TF_(VAR|CLI)_")


def needed() -> dict[str, str]:
    """The variables of this process that the other one needs, or that the user has passed on."""
    passed_by_user = options.words(os.environ.get(PASS_ENV, ""))
    kept = {}
    for name, value in os.environ.items():
        is_needed = _matches(name, _NEEDED) and not _MAY_BE_SECRET.search(name.upper())
        if is_needed or _matches(name, passed_by_user):
            kept[name] = value
    return kept


def advice(error: str) -> list[str]:
    """One line of advice if the text of an error names a withheld variable, and else no line."""
    withheld = os.environ.keys() - needed().keys()
    mentioned = withheld.intersection(re.findall(r"\w{2,}", error))
    if not mentioned:
        return []
    name = min(mentioned)
    problem = f"the process that loads a file does not get the variable {name}"
    return [f"{problem}: if you trust the file, set {PASS_ENV}={name}"]


def _matches(name: str, globs: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name.upper(), glob.upper()) for glob in globs)
