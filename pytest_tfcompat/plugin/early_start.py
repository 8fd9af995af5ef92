"""Starts the template process as soon as collection shows that a check is coming.

The template imports TensorFlow once, and the fresh processes are forked from it. See
`isolation/template.py`.
"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import pytest

from . import settings

#: Finds the name of each test function that takes the `tf_roundtrip` fixture.
_TEST_WITH_FIXTURE = rb"(?m)^[ \t]*def (test\w*)\([^)]*\btf_roundtrip\b"
#: pytest's options that leave out some of the collected tests.
_FILTER_OPTIONS = ("keyword", "markexpr", "deselect", "lf", "stepwise")
#: pytest's options under which no test runs.
_DRY_RUN_OPTIONS = ("collectonly", "setuponly", "showfixtures")


def before_import(collector: pytest.Collector) -> None:
    """Start the template if a test in this module will make a check.

    It then imports TensorFlow while the test module does.
    """
    config = collector.config
    if not isinstance(collector, pytest.Module):
        return
    if not _will_use_template(config) or _is_filtered(config):
        return
    selected_tests = _tests_on_command_line(config)
    for name in _tests_with_fixture(collector.path):
        if not selected_tests or name in selected_tests:
            _start_template()
            return


def after_collection(session: pytest.Session) -> None:
    """Start the templates that the selected tests need. Those of `--tf-models` have their own."""
    if not _will_use_template(session.config):
        return
    tests = [item for item in session.items if "tf_roundtrip" in getattr(item, "fixturenames", ())]
    if not tests:
        return
    from .saved_models import is_saved_model_test

    for is_confined in {is_saved_model_test(item) for item in tests}:
        _start_template(is_confined)


def stop() -> None:
    """End the templates. None has started unless their module was imported."""
    template = sys.modules.get("pytest_tfcompat.isolation.template")
    if template:
        template.close_all()


def selects_tests(config: pytest.Config) -> bool:
    """Whether only some of a file's tests will run."""
    return _is_filtered(config) or any("::" in argument for argument in config.args)


def _is_filtered(config: pytest.Config) -> bool:
    return any(config.getoption(name, None) for name in _FILTER_OPTIONS)


def _will_use_template(config: pytest.Config) -> bool:
    """Whether this run's checks load their models in fresh processes of this interpreter."""
    if any(config.getoption(name, False) for name in _DRY_RUN_OPTIONS):
        return False
    run_settings = config.stash[settings.KEY]
    return run_settings.isolation != "none" and not run_settings.load_in


def _tests_with_fixture(file: Path) -> list[str]:
    """Return the names of the file's tests that take `tf_roundtrip`, without importing it."""
    if not os.access(file, os.R_OK):
        return []
    source = file.read_bytes()
    if b"tf_roundtrip" not in source:
        return []
    return [name.decode() for name in re.findall(_TEST_WITH_FIXTURE, source)]


def _tests_on_command_line(config: pytest.Config) -> list[str]:
    """Return the last name in each test id among the arguments, without its parameters."""
    names = []
    for argument in config.args:
        if "::" in argument:
            without_parameters = argument.partition("[")[0]
            names.append(without_parameters.rpartition("::")[2])
    return names


def _start_template(is_confined: bool = False) -> None:
    from ..isolation.interpreter import Interpreter
    from ..isolation.runner import start_early

    start_early(Interpreter(is_confined=is_confined))
