"""The record of verdicts shows each change of a verdict, and no other change."""

from dataclasses import replace

import pytest

from pytest_tfcompat import Diagnosis, UsageError
from pytest_tfcompat.report import runs
from pytest_tfcompat.versions import Runtime
from studies.verdicts.__main__ import compare

CAUSE = Diagnosis("config-drops-argument", "a cause", "a fix", proved=True)
FAILURE = runs.ResultEntry("keras", "failed", "compare", "a message", CAUSE)


@pytest.fixture
def differences(tmp_path):
    """Of a run with the given result, from a recorded run with `FAILURE`."""

    def run(result, folder="cases", complete=True, record=False):
        check = runs.CheckEntry("model", [result], [])
        test = runs.Entry(f"{folder}/test_it.py::test_it", "xfailed", "", [check])
        runs.write(tmp_path / "run.json", Runtime(tensorflow="2.22.0"), [test], complete)
        return compare(tmp_path / "run.json", tmp_path, record)

    run(FAILURE, record=True)
    return run


@pytest.mark.parametrize(
    "change",
    [
        {"status": "unchecked"},
        {"stage": "load"},
        {"diagnosis": None},
        {"diagnosis": replace(CAUSE, id="weights-untied")},
        {"diagnosis": replace(CAUSE, proved=False)},
    ],
)
def test_another_verdict_differs(differences, change):
    assert differences(replace(FAILURE, **change))[-1].startswith("+test_it::test_it")


def test_other_words_and_another_folder_do_not_differ(differences):
    reworded = replace(FAILURE, message="new", diagnosis=replace(CAUSE, cause="new"))

    assert differences(reworded, folder="cases/config") == []


def test_an_interrupted_run_does_not_replace_the_record(differences):
    with pytest.raises(UsageError, match="cut short"):
        differences(replace(FAILURE, stage="load"), complete=False, record=True)

    assert differences(FAILURE) == []
