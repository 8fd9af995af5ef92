"""Whatever a project's tests are like, the run goes on and no marker is ignored."""

import logging
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models import mlp


@pytest.mark.tf_requires(tf=">=2.14")
def test_asking_for_a_tf_keras_that_is_not_installed_breaks_nothing(project):
    project.write(
        """
        import os
        import keras

        os.environ["TF_USE_LEGACY_KERAS"] = "1"  # As importing transformers does.

        def test_it(tf_roundtrip):
            tf_roundtrip(keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]))
        """,
        prelude="",
    )

    project.run().assert_outcomes(passed=1)


def test_a_fault_in_a_hook_is_shown_and_the_run_goes_on(project):
    project.write(
        """
        from pytest_tfcompat.plugin import ledger
        from pytest_tfcompat.report import runs

        ledger.take_attachment = runs.write = None

        def test_one():
            assert True

        def test_two():
            assert True
        """,
        prelude="",
    )

    run = project.run("--tf-report=report.json")

    run.assert_outcomes(passed=2)
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    assert run.stderr.str().count("are incomplete, by a fault of the plugin's") == 1
    run.stdout.fnmatch_lines(["the report was not written"])


def test_checks_from_several_threads_leave_the_process_as_it_was(tf_roundtrip):
    before = logging.root.manager.disable, list(warnings.filters), sys.stdout

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(tf_roundtrip, [mlp() for _ in range(6)]))

    assert (logging.root.manager.disable, warnings.filters, sys.stdout) == before


TEST_CASE = """
    class Models(tf.test.TestCase):
        test_session = None

        @pytest.fixture(autouse=True)
        def _checks(self, tf_roundtrip):
            self.roundtrip = tf_roundtrip

        @pytest.mark.tf_formats("frozen", "h5")
        def test_formats(self):
            print("checked", *(one.format for one in self.roundtrip(mlp).results))

        @pytest.mark.tf_devices("gpu:7")
        def test_gpu(self):
            assert not self.roundtrip.check(mlp).failures

        @pytest.mark.tf_requires(tf="<1")
        def test_old(self):
            self.fail()

        @pytest.mark.tf_known_failure("frozen", reason="it passes")
        def test_mended(self):
            self.roundtrip(mlp, formats="frozen")

        @pytest.mark.tf_known_failure("h5", reason="a lambda")
        def test_known(self):
            class Local(keras.layers.Dense):
                pass

            model = keras.Sequential([keras.layers.InputLayer((4,)), Local(2)])
            self.roundtrip(model, formats="h5", isolation="none")
"""


@pytest.mark.slow
def test_markers_hold_on_a_test_case(project):
    project.write(TEST_CASE)

    run = project.run("-s")
    narrowed = project.run("-s", "--tf-formats=h5", "--tf-require-gpu", "-k", "formats or gpu")

    run.assert_outcomes(passed=1, skipped=2, failed=1, xfailed=1)
    run.stdout.fnmatch_lines(["*checked frozen h5", "*frozen was to fail, but passed*"])
    narrowed.assert_outcomes(passed=1, errors=1)
    narrowed.stdout.fnmatch_lines(["*checked h5*", "*--tf-require-gpu is set*"])


@pytest.mark.skipif(int(pytest.__version__.split(".")[0]) < 9, reason="needs [tool.pytest]")
@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ('tf_timeout = 60\ntf_formats = "keras, h5"', "*formats keras+h5*"),
        ("tf_load_in = 2.10", "*tf_load_in: put versions in quotes*"),
        ("tf_timeout = true", "*tf_timeout: expected a positive number*"),
    ],
)
def test_pytests_own_toml_table_takes_numbers_and_plain_strings(project, line, shown):
    project.write(f"[tool.pytest]\n{line}", "pyproject.toml", prelude="")

    run = project.run()

    pytest.LineMatcher(run.outlines + run.errlines).fnmatch_lines([shown])


def test_the_summary_stays_short_with_a_long_id_and_many_equal_warnings(project):
    project.write(
        """
        @pytest.mark.parametrize("name", ["x" * 5000 + str(number) for number in range(5)])
        def test_it(tf_roundtrip, name):
            x = keras.Input((4,), batch_size=2)
            tf_roundtrip(keras.Model(x, keras.layers.Dense(2)(x)), formats="frozen")
        """
    )

    lines = project.run().outlines

    summary = lines[next(at for at, line in enumerate(lines) if "= tfcompat =" in line) + 1 : -1]
    assert max(map(len, summary)) <= 100
    text = " ".join(" ".join(summary).split())
    assert (text.count("one-batch-size"), "and 4 more" in text) == (1, True)
