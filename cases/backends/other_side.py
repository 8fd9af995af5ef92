"""What the cases on Keras's backends share.

Each makes its model on TensorFlow. Its plain tests run a function on the other backend, in a new
process, and the plugin's tests pass that backend as `load_in`.
"""

import importlib
import importlib.util
import json
import os

import numpy as np
import pytest

from cases.support import KERAS_3, in_new_process, keras

from_tensorflow = [
    pytest.mark.tf_requires(keras=">=3.16"),
    pytest.mark.skipif(
        KERAS_3 and keras.backend.backend() != "tensorflow", reason="starts on TensorFlow"
    ),
]


def needs(backend):
    is_missing = importlib.util.find_spec(backend) is None
    return pytest.mark.skipif(is_missing, reason=f"needs {backend}: tox -e tf2.22-{backend}")


on_each = pytest.mark.parametrize(
    "backend", [pytest.param(backend, marks=needs(backend)) for backend in ("jax", "torch")]
)


def names(cause, match, **more):
    """Marks a test whose check must fail with this diagnosis."""
    return pytest.mark.tf_known_failure(
        reason="another backend", diagnosis=cause, match=match, **more
    )


def signed(*shape):
    return np.random.RandomState(0).normal(size=shape).astype("float32")


def chain(inputs, *layers):
    """A model of these layers, with its inputs."""
    start = keras.Input(inputs.shape[1:], dtype=inputs.dtype.name)
    return keras.Sequential([start, *layers]), inputs


def result_on(backend, function):
    """What a module-level function returns on that backend: tensors as lists, and plain data."""
    variables = {**os.environ, "KERAS_BACKEND": backend}
    run = in_new_process(print_result, function.__module__, function.__name__, env=variables)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


def print_result(module, name):
    result = getattr(importlib.import_module(module), name)()
    print(json.dumps(result, default=lambda tensor: keras.ops.convert_to_numpy(tensor).tolist()))


def error_of(function, *arguments):
    """The text of what the call raises, or None."""
    try:
        function(*arguments)
    except Exception as error:
        return str(error)
    return None
