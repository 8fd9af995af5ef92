"""Machines other than the one that runs this test, as far as that can be checked from here."""

import os
import platform
import subprocess
import sys

import pytest

from pytest_tfcompat import UsageError
from pytest_tfcompat.isolation import environments, matrix
from pytest_tfcompat.isolation.interpreter import Interpreter
from tests.models import mlp


@pytest.fixture
def apple_silicon(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")


def test_arm_gets_the_package_that_has_builds_there(apple_silicon):
    assert matrix.entry("2.22").requirements[0] == "tensorflow==2.22.0"


def test_a_version_without_a_build_says_so(apple_silicon, tf_roundtrip, monkeypatch, tmp_path):
    monkeypatch.setenv("TFCOMPAT_CACHE", str(tmp_path))

    with pytest.raises(UsageError, match=r"TensorFlow 2\.6\.2 has no build for macos-arm"):
        tf_roundtrip(mlp, load_in="2.6")


@pytest.mark.skipif(sys.version_info < (3, 8), reason="uv needs Python 3.8")
def test_a_projects_uv_settings_do_not_reach_an_environment(monkeypatch, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.uv]\noverride-dependencies = ["six==1.15.0"]')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFCOMPAT_CACHE", str(tmp_path / "cache"))
    entry = matrix.entry("2.22")._replace(python=sys.executable, requirements=["six==1.16.0"])

    python = environments.ensure(entry) / ("Scripts/python" if os.name == "nt" else "bin/python")

    asked = [str(python), "-c", "import six; print(six.__version__)"]
    assert subprocess.check_output(asked, text=True).strip() == "1.16.0"


def test_another_python_does_not_get_this_ones_compiled_modules(monkeypatch):
    compiled = os.path.join(sys.base_exec_prefix, "DLLs")
    monkeypatch.syspath_prepend(compiled)

    assert compiled in Interpreter().setting()["path"]
    assert compiled not in Interpreter(label="other").setting()["path"]
