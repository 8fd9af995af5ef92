"""`python -m studies.census`: runs each side, and leaves the results in build/census.

Without arguments, it compares Keras 2 with Keras 3. With `BACKEND=ENVIRONMENT` for each of `jax`
and `torch`, it compares those backends with TensorFlow, which runs in the first environment.
"""

from __future__ import annotations

import subprocess
import sys

from pytest_tfcompat.isolation import interpreter

from .results import FOLDER


def run_side(where: str, backend: str, *arguments: str) -> None:
    side = interpreter.find(where)
    variables = {
        **side.environment(),
        "KERAS_BACKEND": backend,
        # oneDNN is on for some CPUs only, and changes which convolutions run at all.
        "TF_ENABLE_ONEDNN_OPTS": "0",
        # Without a cache, JAX compiles the loop of a recurrent layer anew in every call.
        "JAX_COMPILATION_CACHE_DIR": str(FOLDER / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [side.python, "-m", "studies.census.sides", *arguments]
    subprocess.run(command, cwd=FOLDER.parent.parent, env=variables, check=True)


FOLDER.mkdir(parents=True, exist_ok=True)
environments = dict(argument.split("=", 1) for argument in sys.argv[1:])
if environments:
    run_side(next(iter(environments.values())), "tensorflow", "record", "tensorflow")
    for backend, environment in environments.items():
        run_side(environment, backend, "compare", "tensorflow", backend)
else:
    run_side("2.15", "tensorflow", "record", "keras_2")
    run_side("2.22", "tensorflow", "compare", "keras_2", "census")
