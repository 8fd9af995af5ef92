"""Gives every test and case the same TensorFlow to start from."""

import os
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest

from pytest_tfcompat import PluginWarning
from pytest_tfcompat.isolation import matrix

pytest_plugins = ["pytester"]

UNIT_TESTS = Path(__file__).parent / "tests" / "unit"


def pytest_collectstart(collector):
    """Runs before a test file is imported. The unit tests run without TensorFlow."""
    if not collector.path.match("test_*.py") or UNIT_TESTS in collector.path.parents:
        return
    import tensorflow as tf

    if not tf.executing_eagerly():
        # TensorFlow 1.15. Tests of graph mode open a graph of their own.
        tf.compat.v1.enable_v2_behavior()


@pytest.fixture(autouse=True)
def _keras_globals():
    """Broken models set the global policy and register names, as training scripts do."""
    import tensorflow as tf

    registry = tf.keras.utils.get_custom_objects()
    registered = dict(registry)
    yield
    registry.clear()
    registry.update(registered)
    precision = getattr(tf.keras, "mixed_precision", None)
    if hasattr(precision, "set_global_policy"):
        precision.set_global_policy("float32")


@pytest.fixture(autouse=True)
def _own_bare_names(request, _keras_globals):
    """On TensorFlow 1.15, another file's class of the same name must not be loaded instead."""
    import tensorflow as tf

    from cases.support import BARE_NAMES

    registry, own = tf.keras.utils.get_custom_objects(), request.module.__name__
    for module, names in BARE_NAMES.items():
        if own.startswith("cases.") and module.startswith("tests."):
            for name in names:
                registry.pop(name, None)
    registry.update(BARE_NAMES.get(own, {}))


@pytest.fixture(autouse=True)
def _no_diagnosis_breaks():
    """For users, a rule that raises is only a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PluginWarning)
        yield
    assert [str(one.message) for one in caught if one.category is PluginWarning] == []


@pytest.fixture(scope="session")
def other_tensorflow():
    """A version of the matrix, for `load_in=`. A missing Python skips, and in CI fails."""

    def require(version):
        python = f"python{matrix.entry(version).python}"
        # A pyenv shim is on the path whether or not it leads to a Python.
        found = filter(None, (shutil.which(python, path=folder) for folder in os.get_exec_path()))
        if all(subprocess.run([one, "-V"], capture_output=True).returncode for one in found):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"TensorFlow {version} needs {python} on the path")
        return version

    return require
