"""The pytest side: thin hooks. Nothing here imports TensorFlow until a test asks for a check."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Generator

import pytest

from . import early_start, markers, plain_imports, progress, settings, unchecked
from .own_faults import contained
from .summary import ATTRIBUTE, INCOMPLETE, Summary

if TYPE_CHECKING:
    from .checkers import RoundTrip, TrainStep


_GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"
_SLOWER = "the first check starts later"


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before a conftest.py can start TensorFlow's runtime."""
    _share_gpu_memory(early_config)


def _share_gpu_memory(config: pytest.Config) -> None:
    """Otherwise this process takes a whole GPU, and xdist's workers and our children get none."""
    if _GROWTH not in os.environ:
        os.environ[_GROWTH] = "true"
        config.add_cleanup(lambda: _unset(_GROWTH))


def _unset(variable: str) -> None:
    os.environ.pop(variable, None)


def pytest_addoption(parser: pytest.Parser) -> None:
    settings.add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    _share_gpu_memory(config)  # For a plugin that a conftest.py loads.
    plain_imports.install(config)
    markers.register(config)
    progress.hold_terminal(config)
    config.stash[settings.KEY] = settings.read(config)
    # Under xdist only the controller sees every test.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Summary(config), "tfcompat-summary")
    if config.stash[settings.KEY].discover:
        _discover(config)


def _discover(config: pytest.Config) -> None:
    from .class_tests import ClassTests
    from .discovery import Discovery

    discovery = Discovery(config)
    config.pluginmanager.register(discovery, "tfcompat-discovery")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(ClassTests(config, discovery), "tfcompat-classes")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: list[Any]) -> None:
    chosen = config.stash[settings.KEY]
    if chosen.update_baselines or chosen.replace_baselines:
        from .baseline_folders import refuse_remote_workers

        refuse_remote_workers(specs)


def pytest_report_header(config: pytest.Config) -> str | None:
    with contained(config, "the header is missing"):
        return config.stash[settings.KEY].header()
    return None


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, None]:
    with contained(collector.config, _SLOWER):
        early_start.before_import(collector)
    outcome = yield
    if isinstance(collector, pytest.Session) and collector.config.stash[settings.KEY].models:
        from .saved_models import collectors

        outcome.get_result().result.extend(collectors(collector))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    markers.parametrize(metafunc)


def pytest_collection_finish(session: pytest.Session) -> None:
    with contained(session.config, _SLOWER):
        early_start.after_collection(session)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if markers.has_any(item):
        from .requirements import enforce

        enforce(item)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Reached only if the test itself raised nothing."""
    if item.get_closest_marker("tf_known_failure"):
        from .known_failures import settle

        settle(item)
    if markers.uses_checks(item):
        from .requirements import skip_if_a_device_was_missing

        skip_if_a_device_was_missing(item)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    report = (yield).get_result()
    properties: list[tuple[str, object]] = []
    if report.failed and unchecked.ended_so(call):
        setattr(report, unchecked.ATTRIBUTE, True)
        properties.append(unchecked.PROPERTY)
    if markers.uses_checks(item) or item.config.stash[settings.KEY].report:
        from . import ledger

        with contained(item.config, INCOMPLETE):
            properties += ledger.junit_properties(ledger.of(item).unsent)
            is_last = report.when == "teardown"
            setattr(report, ATTRIBUTE, ledger.take_attachment(item, is_last))
    # JUnit takes the properties of the last report, which starts with a copy of the item's.
    item.user_properties += properties
    report.user_properties += properties


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    return unchecked.STATUS if unchecked.is_marked(report) and report.when == "call" else None


@pytest.hookimpl(optionalhook=True)
def pytest_enter_pdb(config: pytest.Config) -> None:
    progress.hide(config, True)


def pytest_unconfigure(config: pytest.Config) -> None:
    with contained(config, "a process may outlast the run"):
        early_start.stop()


@pytest.fixture
def _tf_format(request: pytest.FixtureRequest) -> Any:
    return getattr(request, "param", None)


@pytest.fixture
def _tf_device(request: pytest.FixtureRequest) -> Any:
    return getattr(request, "param", None)


@pytest.fixture
def tf_roundtrip(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    _tf_format: Any,
    _tf_device: Any,
) -> RoundTrip:
    """Check that a model survives being saved, loaded in a fresh process, and frozen."""
    from .checkers import RoundTrip

    return RoundTrip(request.node, tmp_path_factory, _tf_format, _tf_device)


@pytest.fixture
def tf_train_step(request: pytest.FixtureRequest, _tf_device: Any) -> TrainStep:
    """Check one step of a compiled model's training and evaluation."""
    from .checkers import TrainStep

    return TrainStep(request.node, _tf_device)
