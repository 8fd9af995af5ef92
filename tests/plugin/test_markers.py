"""Markers, flags, the summary and the report, as a project sees them."""

import json

import pytest

from tests.subjects.test_devices import HAS_GPU

TESTS = """
    from pytest_tfcompat import Format

    known = pytest.mark.tf_known_failure

    class Zeros(Format):
        name = "zeros"

        def save(self, model, folder):
            pass

        def load(self, folder):
            return lambda x: np.zeros((len(x), 2), "float32")

    @pytest.mark.tf_formats("Frozen", ".h5")
    @pytest.mark.tf_devices("cpu", "GPU")
    def test_grid(tf_roundtrip):
        assert len(tf_roundtrip(mlp).results) == 1

    @pytest.mark.tf_formats("frozen")
    def test_contradicts_its_format(tf_roundtrip):
        tf_roundtrip(mlp, formats="h5")

    @pytest.mark.tf_devices("cpu")
    def test_contradicts_its_device(tf_roundtrip):
        tf_roundtrip(mlp, device="gpu")

    @pytest.mark.tf_formats("frozn")
    def test_misspelt(tf_roundtrip):
        pass

    @pytest.mark.tf_requires(tf="<1")
    def test_too_new():
        pass

    @pytest.mark.tf_requires(tf=">=1.15", keras=">=2")
    def test_new_enough():
        pass

    @pytest.mark.tf_requires(tf=2.10)
    def test_version_as_a_number():
        pass

    def test_fails(tf_roundtrip):
        tf_roundtrip(mlp, formats=[Zeros(), "frozen"])

    @known("zeros", reason="as stated", stage="compare", match="values differ")
    def test_known(tf_roundtrip):
        tf_roundtrip(mlp, formats=[Zeros(), "frozen"])

    @known("frozen", reason="mended")
    def test_known_but_passes(tf_roundtrip):
        tf_roundtrip(mlp, formats="frozen")

    @known("zeros", reason="elsewhere", stage="load")
    def test_known_at_another_stage(tf_roundtrip):
        tf_roundtrip.check(mlp, formats=Zeros())

    @known("zeros", reason="why", diagnosis="missing-trace")
    def test_known_for_another_cause(tf_roundtrip):
        tf_roundtrip(mlp, formats=Zeros())

    @known("frozen", reason="forgotten")
    def test_known_but_never_run(tf_roundtrip):
        pass

    @known("frozen", reason="not this one")
    def test_known_hides_no_other_format(tf_roundtrip):
        tf_roundtrip(mlp, formats=[Zeros(), "frozen"])

    @known(reason="anything")
    def test_known_hides_no_misuse(tf_roundtrip):
        tf_roundtrip(mlp, np.zeros((1, 9)))

    @known("frozen", reason="long ago", tf="<1")
    def test_known_on_other_versions(tf_roundtrip):
        tf_roundtrip(mlp, formats="frozen")

    @known("frozen")
    def test_known_without_a_reason(tf_roundtrip):
        pass
"""
ON_GPU = ("passed", "") if HAS_GPU else ("skipped", "no GPU")
EXPECTED = {
    "test_grid[frozen-cpu]": ("passed", ""),
    "test_grid[h5-cpu]": ("passed", ""),
    "test_grid[frozen-gpu]": ON_GPU,
    "test_grid[h5-gpu]": ON_GPU,
    "test_contradicts_its_format[frozen]": ("error", "UsageError: formats='h5' contradicts"),
    "test_contradicts_its_device[cpu]": ("error", "UsageError: device='gpu' contradicts"),
    "test_misspelt": ("error", "unknown format 'frozn'; choose from"),
    "test_too_new": ("skipped", "needs TensorFlow <1, and this is"),
    "test_new_enough": ("passed", ""),
    "test_version_as_a_number": ("error", "is no version specifier"),
    "test_fails": ("failed", "zeros: the output differs after loading"),
    "test_known": ("xfailed", "as stated"),
    "test_known_but_passes": ("failed", "was to fail, but passed"),
    "test_known_at_another_stage": ("failed", "at the stage 'compare', not 'load'"),
    "test_known_for_another_cause": ("failed", "the diagnosis is None, not 'missing-trace'"),
    "test_known_but_never_run": ("failed", "never ran"),
    "test_known_hides_no_other_format": ("failed", "zeros: the output differs"),
    "test_known_hides_no_misuse": ("error", "UsageError: the original model rejects"),
    "test_known_on_other_versions": ("passed", ""),
    "test_known_without_a_reason": ("error", "reason"),
}


def outcomes(file):
    tests = json.loads(file.read_text())["tests"]
    return {test["id"].partition("::")[2]: (test["outcome"], test["message"]) for test in tests}


@pytest.mark.parametrize("workers", ["0", "2"])
def test_each_marker_has_its_outcome_in_the_summary_and_the_report(project, workers):
    project.write(TESTS)

    run = project.run("-n", workers, "--tf-report=out/run 1.json", "--strict-markers")

    found = outcomes(project.path / "out/run 1.json")
    assert found.keys() == EXPECTED.keys()
    for name, (outcome, text) in EXPECTED.items():
        assert (found[name][0], text in found[name][1]) == (outcome, True), (name, found[name])
    run.stdout.fnmatch_lines(["*= tfcompat =*", "test_it.py::test_fails *FAILED*"])
    run.stdout.no_fnmatch_line("test_it.py::test_known *known*")
    run.stdout.fnmatch_lines(["checks: * known, *FAILED"])
    run.stdout.fnmatch_lines([] if HAS_GPU else ["*skipped: no GPU is available*"])
    run.stdout.no_re_match_line(r".*pytest_tfcompat/\w+.*\.py:\d+")


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_a_flag_narrows_a_marker_and_a_required_gpu_fails(project):
    project.write(TESTS)

    project.run("-k", "test_grid", "--tf-formats=h5, keras", "--tf-require-gpu", "--tf-report=run")

    found = outcomes(project.path / "run")
    assert {name: outcome for name, (outcome, _) in found.items()} == {
        "test_grid[h5-cpu]": "passed",
        "test_grid[h5-gpu]": "error",
    }
    assert "--tf-require-gpu" in found["test_grid[h5-gpu]"][1]
