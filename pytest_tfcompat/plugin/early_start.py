"""Starts the template as soon as collection shows that a check is coming."""

from __future__ import annotations

import os
import re
import sys

import pytest

from . import settings

_TEST_WITH_FIXTURE = rb"(?m)^[ \t]*def (test\w*)\([^)]*\btf_roundtrip\b"
_FILTERS = ("keyword", "markexpr", "deselect", "lf", "stepwise")


def before_import(collector: pytest.Collector) -> None:
    """Starts the template now, so that it imports TensorFlow while the test module does."""
    config = collector.config
    if not isinstance(collector, pytest.Module) or not _wanted(config) or _is_filtered(config):
        return
    source = collector.path.read_bytes() if os.access(collector.path, os.R_OK) else b""
    checking = re.findall(_TEST_WITH_FIXTURE, source) if b"tf_roundtrip" in source else []
    named = [one.partition("[")[0].rpartition("::")[2] for one in config.args if "::" in one]
    if any(not named or name.decode() in named for name in checking):
        _start()


def after_collection(session: pytest.Session) -> None:
    if not _wanted(session.config):
        return
    checking = [it for it in session.items if "tf_roundtrip" in getattr(it, "fixturenames", ())]
    for is_of_a_file in {type(item.parent).__name__ == "SavedModels" for item in checking}:
        _start(is_of_a_file)


def stop() -> None:
    template = sys.modules.get("pytest_tfcompat.isolation.template")
    if template:
        template.close_all()


def selects(config: pytest.Config) -> bool:
    """Whether only some of a file's tests will run."""
    return _is_filtered(config) or any("::" in argument for argument in config.args)


def _is_filtered(config: pytest.Config) -> bool:
    return any(config.getoption(name, None) for name in _FILTERS)


def _wanted(config: pytest.Config) -> bool:
    chosen = config.stash[settings.KEY]
    dry_runs = ("collectonly", "setuponly", "showfixtures")
    runs_tests = not any(config.getoption(name, False) for name in dry_runs)
    return runs_tests and chosen.isolation != "none" and not chosen.load_in


def _start(is_confined: bool = False) -> None:
    from ..isolation.interpreter import Interpreter
    from ..isolation.runner import start_early

    start_early(Interpreter(is_confined=is_confined))
