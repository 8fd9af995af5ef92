"""Old files and baselines that fail today, though not by the obvious change."""

import shutil
import subprocess
from pathlib import Path

import filelock
import pytest

from cases.config.test_unregistered_class import UnitLength
from cases.support import keras
from pytest_tfcompat.checks import baseline
from pytest_tfcompat.isolation import interpreter
from pytest_tfcompat.pipeline import request
from tests.models import around

from . import ports
from .support import near_to, recent

pytestmark = recent
ROOT = Path(__file__).parents[3]
MAKE_BASELINE = """
import pathlib, sys
sys.path.append(sys.argv[1])
from pytest_tfcompat.checks import baseline
from pytest_tfcompat.pipeline import request
from tests.explain.near_misses.ports import gated
parent = pathlib.Path(sys.argv[1])
asked = request.parse(formats="frozen", allow="variants")
assert baseline.write(parent / "baseline", "test", gated, None, asked, parent)
"""


@pytest.mark.tf_requires(tf="2.15")
@near_to("keras-2-file")
def test_a_file_also_fails_in_the_keras_2_that_wrote_it(near_miss, other_tensorflow):
    options = {"load_in": other_tensorflow("2.22"), "experiments": True}

    near_miss(around(UnitLength()), "h5", "load", "Unknown layer: 'UnitLength'", **options)


@near_to("code-changed")
def test_an_input_is_renamed_since_the_baseline(near_miss, tmp_path):
    old, new = (around(keras.layers.Dense(2), name=name) for name in ("pixels", "image"))
    folder, asked = tmp_path / "baseline", request.parse(formats="saved_model")
    assert baseline.write(folder, "test", old, None, asked, tmp_path)

    near_miss.judge(baseline.check(folder, new, asked, tmp_path, str), "compare", "pixels")


@pytest.mark.tf_requires(tf="2.22", keras=">=3")
@near_to("code-changed")
def test_a_built_in_layer_differs_since_the_baseline(near_miss, other_tensorflow, tmp_path):
    folder, python = tmp_path / "baseline", interpreter.find(other_tensorflow("2.15")).python
    # Baselines need filelock, which the environments for `load_in` lack.
    shutil.copytree(Path(filelock.__file__).parent, tmp_path / "filelock")
    subprocess.run([python, "-c", MAKE_BASELINE, tmp_path], cwd=ROOT, check=True, timeout=300)

    report = baseline.check(folder, ports.gated, request.parse(formats="frozen"), tmp_path, str)

    near_miss.judge(report, "compare", "hard_sigmoid")
