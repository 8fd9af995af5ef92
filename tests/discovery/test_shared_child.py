"""One process makes many of discovery's loads. No load may decide another's verdict."""

import pytest

from .shop import LIBRARY

pytestmark = pytest.mark.tf_requires(tf=">=2.15")
QUICK = "--tf-formats=keras", "--tf-explain=0"

THROUGH_GLOBALS = """
GAINS = {}


@registered
class Announces(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        GAINS["shared"] = 3.0

    def call(self, x):
        return x + 1


@registered
class Listens(keras.layers.Layer):
    def call(self, x):
        return x * GAINS.get("shared", 1.0)
"""
MODULE = """
from kit.gains import GAINS

{on_import}


@keras.utils.register_keras_serializable("{name}")
class Gain(keras.layers.Layer):
    def call(self, x):
        return x * GAINS.get("shared", 1.0)
"""
THROUGH_A_LIBRARY = """
import os


@registered
class Claims(keras.layers.Layer):
    @classmethod
    def from_config(cls, config):
        if hasattr(os, "claimed_by_shop"):
            raise RuntimeError("loaded twice")
        os.claimed_by_shop = True
        return cls(**config)

    def call(self, x):
        return x + 1
"""


def test_what_one_load_leaves_behind_does_not_pass_another_class(discover, project):
    project.write(LIBRARY + THROUGH_GLOBALS, "shop.py")

    run = discover("def test_it(): shop.Announces()(X), shop.Listens()(X)", *QUICK)

    assert run.outcomes == {"Announces": "passed", "Listens": "failed"}


def test_what_another_class_imports_does_not_pass_a_class(discover, project):
    project.write("", "kit/__init__.py", prelude="")
    project.write("GAINS = {}", "kit/gains.py", prelude="")
    for name, on_import in ("announces", 'GAINS["shared"] = 3.0'), ("listens", ""):
        project.write(MODULE.format(name=name, on_import=on_import), f"kit/{name}.py")

    run = discover(
        """
        from kit import announces, listens

        def test_it(): shop.Scale()(X), announces.Gain()(X), listens.Gain()(X)
        """,
        "--tf-discover=kit",
        *QUICK,
    )

    run.assert_outcomes(passed=3, failed=1)
    run.stdout.fnmatch_lines(["FAILED tfcompat::kit.listens.Gain*"])


def test_a_failure_that_an_earlier_load_has_caused_does_not_count(discover, project):
    project.write(LIBRARY + THROUGH_A_LIBRARY, "shop.py")

    run = discover("def test_it(): shop.Claims()(X)", *QUICK)

    assert run.outcomes == {"Claims": "passed"}
