"""Warnings reach every reader, and "not checked" never looks like a failure or a pass."""

import json
from xml.etree import ElementTree

import pytest
import tensorflow as tf

from pytest_tfcompat import RoundTripWarning, assert_roundtrip
from pytest_tfcompat.cli import main
from tests.models import around, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.6")


def test_assert_roundtrip_issues_each_warning_at_its_caller():
    with pytest.warns(RoundTripWarning, match="one-batch-size") as caught:
        assert_roundtrip(around(keras.layers.Dense(2), batch_size=2), formats="frozen")

    assert [it.filename for it in caught if it.category is RoundTripWarning] == [__file__]


def test_every_report_tells_the_three_apart(project, capsys):
    project.write(
        """
        def test_warns(tf_roundtrip):
            x = keras.Input((4,), batch_size=2)
            tf_roundtrip(keras.Model(x, keras.layers.Dense(2)(x)), formats="frozen")

        def test_misuse(tf_roundtrip):
            tf_roundtrip(mlp, np.ones((2, 3)))

        def test_fails():
            assert False
        """
    )

    run = project.run("--junitxml=junit.xml", "--tf-report=run.json", "-n", "1")

    run.stdout.fnmatch_lines(["checks: 1 ok, 1 NOT CHECKED"])
    run.stdout.fnmatch_lines(["NOT CHECKED *test_misuse*", "FAILED *test_fails*"])
    cases = ElementTree.parse(project.path / "junit.xml").iter("testcase")
    told = {case.get("name"): [it.get("value") for it in case.iter("property")] for case in cases}
    assert (told["test_misuse"], told["test_fails"]) == (["not checked"], [])
    assert told["test_warns"][0].endswith("[one-batch-size]")
    tests = json.loads((project.path / "run.json").read_text())["tests"]
    assert [(test["outcome"], test["unchecked"]) for test in tests] == [
        *(("failed", False), ("error", True), ("passed", False))
    ]
    for style in ("terminal", "markdown", "html"):
        capsys.readouterr()
        assert main(["report", str(project.path / "run.json"), f"--format={style}"]) == 0
        text = capsys.readouterr().out
        assert "1 ok, 1 FAILED, 1 NOT CHECKED, 1 warned" in text
        assert "so only one was tried" in text


def test_a_known_failure_does_not_cover_what_was_not_checked(project):
    project.write(
        """
        @pytest.mark.tf_known_failure("h5", reason="the class is not registered")
        def test_it(tf_roundtrip):
            x = keras.Input((4,))
            outputs = [Doubles()(x), keras.layers.Rescaling(np.nan)(x)]
            tf_roundtrip(keras.Model(x, outputs), formats="h5")

        class Doubles(keras.layers.Layer):
            def call(self, x):
                return x * 2.0
        """
    )

    project.run().stdout.fnmatch_lines(["NOT CHECKED *test_it*"])


@pytest.mark.skipif(bool(tf.config.experimental.get_visible_devices("GPU")), reason="has a GPU")
def test_a_gpu_that_a_flag_names_and_that_is_missing_makes_the_test_a_skip(project):
    project.write(
        """
        def test_passes_on_the_cpu(tf_roundtrip):
            tf_roundtrip(mlp, formats="frozen")

        def test_fails_later(tf_roundtrip):
            tf_roundtrip(mlp, formats="frozen")
            assert False
        """
    )

    run = project.run("--tf-devices=cpu,gpu", "-rs")

    run.assert_outcomes(skipped=1, failed=1)
    run.stdout.fnmatch_lines(["SKIPPED*no GPU is available; the checks on the other devices*"])


LIBRARY = """
import time

@keras.utils.register_keras_serializable("shop")
class Scale(keras.layers.Layer):
    delay = 0

    def call(self, x):
        time.sleep(Scale.delay)
        return x * 2.0
"""
USES_IT = """
from shop import layers

def test_scale():
    layers.Scale()(np.ones((2, 4), "float32"))
    layers.Scale.delay = DELAY
"""
#: Each takes something away before the class is checked.
BREAKS_THE_PLUGIN = """
from pytest_tfcompat.subjects.inputs import variants
variants.make_variants = None
"""
HIDES_THE_EXTRA = """
import importlib.util
find = importlib.util.find_spec
importlib.util.find_spec = lambda name, *rest: None if name == "tf2onnx" else find(name, *rest)
"""
BREAKS_THE_EXTRA = """
import pathlib
pathlib.Path("src/onnxruntime.py").write_text("raise ImportError('a library is missing')")
"""


@pytest.mark.parametrize(
    ("flags", "conftest", "delay", "text"),
    [
        (["--tf-discover=src.shop"], "", 0, "no class of src.shop was checked"),
        (["--tf-discover=shop", "--tf-load-in=2.5"], "", 0, "2.5 is not in the matrix"),
        (["--tf-discover=shop", "--tf-timeout=1"], "", 60, "took over 1 s"),
        (["--tf-discover=shop"], BREAKS_THE_PLUGIN, 0, "a fault in pytest-tfcompat"),
        (["--tf-discover=shop", "--tf-formats=h5,onnx"], HIDES_THE_EXTRA, 0, "it needs tf2onnx"),
        (["--tf-discover=shop", "--tf-formats=h5,onnx"], BREAKS_THE_EXTRA, 0, "not checked*onnx*"),
    ],
    ids=[
        "other-name",
        "no-interpreter",
        "time-out",
        "plugin-fault",
        "missing-extra",
        "broken-extra",
    ],
)
def test_discovery_that_could_not_check_is_not_green(project, flags, conftest, delay, text):
    project.write("", "src/shop/__init__.py", prelude="")
    project.write(LIBRARY, "src/shop/layers.py")
    project.write(conftest, "conftest.py", prelude="")
    project.write(USES_IT.replace("DELAY", str(delay)))

    run = project.run("-o", "pythonpath=src", *flags)

    run.assert_outcomes(passed=1, failed=1)
    run.stdout.fnmatch_lines([f"*{text}*", "NOT CHECKED tfcompat::*"])
    assert ("no class of" in run.stdout.str()) == text.startswith("no class of")


@pytest.mark.skipif(bool(tf.config.experimental.get_visible_devices("GPU")), reason="has a GPU")
def test_discovery_shows_a_gpu_that_is_missing_as_a_skip(project):
    project.write("", "shop/__init__.py", prelude="")
    project.write(LIBRARY, "shop/layers.py")
    project.write(USES_IT.replace("DELAY", "0"))

    run = project.run("--tf-discover=shop", "--tf-formats=h5", "--tf-devices=cpu,gpu", "-rs")

    run.assert_outcomes(passed=2, skipped=1)
    run.stdout.fnmatch_lines(["SKIPPED*no class was checked on gpu"])


def test_a_part_of_the_tests_need_not_use_a_package_that_the_ini_file_names(project):
    project.write(LIBRARY, "shop.py")
    project.write("def test_nothing(): pass", prelude="")

    assert project.run("-o", "tf_discover=shop", "test_it.py").ret == 0
