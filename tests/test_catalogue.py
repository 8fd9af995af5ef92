"""The list that ends a run of the cases."""

import subprocess
import sys

import pytest

from cases import catalogue
from pytest_tfcompat.report.text import WIDTH


def test_every_title_fits_its_line(pytestconfig):
    files = list((pytestconfig.rootpath / "cases").rglob("test_*.py"))

    too_long = [file.name for file in files if len(catalogue.title(file)) > WIDTH - 9]

    assert files
    assert too_long == []


@pytest.mark.tf_requires(keras=">=3")
def test_a_case_whose_fixed_model_has_not_run_is_not_called_fixed(pytestconfig):
    test = "cases/config/test_sublayer_built_twice.py::test_plugin_names_the_cause"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", test]

    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)

    assert "fails  1 reproduced, with no check that passes" in run.stdout
