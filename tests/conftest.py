import os
import textwrap

import pytest
from hypothesis import settings

from pytest_tfcompat.isolation import environments

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
settings.load_profile("seeded")

#: pytester changes the home folder, under which each test would build its TensorFlows anew.
CACHE = environments.cache_folder()

PRELUDE = """
import numpy as np
import pytest
import tensorflow as tf

if not tf.executing_eagerly():
    tf.compat.v1.enable_v2_behavior()
keras = tf.keras


def mlp():
    return keras.Sequential([keras.layers.InputLayer((4,)), keras.layers.Dense(2)])
"""


@pytest.fixture
def project(pytester, monkeypatch):
    """A user's project. Its runs are subprocesses: TensorFlow cannot be imported twice."""
    for name in [name for name in os.environ if name.startswith("PYTEST_XDIST")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TFCOMPAT_CACHE", str(CACHE))

    class Project:
        path = pytester.path

        def write(self, source, name="test_it.py", prelude=PRELUDE):
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(prelude + textwrap.dedent(source), "utf-8")
            return file

        def run(self, *arguments):
            return pytester.runpytest_subprocess(
                "-p", "no:cacheprovider", "-p", "no:hypothesispytest", *arguments, timeout=400
            )

    return Project()
