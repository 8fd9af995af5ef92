"""The pytest side: hooks and fixtures that only delegate to the modules beside this one.

Nothing here imports TensorFlow until a test asks for a check, and a module that only some runs need
is imported inside the hook that needs it.

To add a flag, give it a row in `_OPTIONS` and a field in `Settings`, both in `settings.py`. To add
a marker, give it a line in `_HELP` in `markers.py`, and read it with `markers.call`. To tell the
summary something about a test, add a field to `Attachment` in `ledger.py`, since under xdist the
summary is written by another process. Put bookkeeping inside `contained`, so that a fault in it
does not end the user's run.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Generator

import pytest

from . import plain_imports

with plain_imports.active():
    from . import early_start, markers, progress, settings, unchecked
    from .own_faults import contained
    from .summary import ATTACHMENT_ATTRIBUTE, SUMMARY_INCOMPLETE, WORKER_ATTRIBUTE, Summary

if TYPE_CHECKING:
    import execnet
    import pluggy

    from ..formats.base import Format
    from .checkers import RoundTrip, TrainStep


_GPU_GROWTH_VARIABLE = "TF_FORCE_GPU_ALLOW_GROWTH"
#: The key under which xdist tells a worker whether it is remote.
_IS_REMOTE = "tfcompat_is_remote"
#: The effect of a fault in `early_start`.
_STARTS_LATER = "the first check starts later"


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Act before a conftest.py can start TensorFlow's runtime, or import a check."""
    _share_gpu_memory(early_config)
    plain_imports.keep_active(early_config)


def _share_gpu_memory(config: pytest.Config) -> None:
    """Keep this process from taking a whole GPU, which xdist's workers and our children need."""
    if _GPU_GROWTH_VARIABLE in os.environ:
        return

    def unset() -> None:
        os.environ.pop(_GPU_GROWTH_VARIABLE, None)

    os.environ[_GPU_GROWTH_VARIABLE] = "true"
    config.add_cleanup(unset)


def pytest_addoption(parser: pytest.Parser) -> None:
    settings.add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    # If a conftest.py loads the plugin, `pytest_load_initial_conftests` has not been called.
    _share_gpu_memory(config)
    plain_imports.keep_active(config)
    markers.register(config)
    progress.remember_terminal(config)
    config.stash[settings.KEY] = settings.read(config)
    # Under xdist only the controller sees every test.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Summary(config), "tfcompat-summary")
    if config.stash[settings.KEY].discover:
        _register_discovery(config)
    if getattr(config, "workerinput", {}).get(_IS_REMOTE):
        from .remote_bundles import Sender

        config.pluginmanager.register(Sender(config), "tfcompat-sender")


def _register_discovery(config: pytest.Config) -> None:
    from .class_tests import ClassTests
    from .discovery import Discovery

    discovery = Discovery(config)
    config.pluginmanager.register(discovery, "tfcompat-discovery")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(ClassTests(config, discovery), "tfcompat-classes")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: list[execnet.XSpec]) -> None:
    run_settings = config.stash[settings.KEY]
    if run_settings.update_baselines or run_settings.replace_baselines:
        from .baseline_folders import refuse_remote_workers

        refuse_remote_workers(specs)
    if any(map(_is_remote, specs)):
        from .remote_bundles import Receiver

        config.pluginmanager.register(Receiver(config), "tfcompat-receiver")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput[_IS_REMOTE] = _is_remote(node.gateway.spec)


def _is_remote(spec: execnet.XSpec) -> bool:
    """Whether an xdist worker may be on another machine, where its temp folder is out of reach."""
    return not spec.popen or bool(spec.via)


def pytest_report_header(config: pytest.Config) -> str | None:
    with contained(config, "the header is missing"):
        return config.stash[settings.KEY].header()
    return None


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pluggy.Result[pytest.CollectReport], None]:
    """Start TensorFlow's import early, and add the tests of `--tf-models` to the session."""
    with contained(collector.config, _STARTS_LATER):
        early_start.before_import(collector)
    outcome = yield
    if hasattr(collector.config, "workerinput") and not outcome.excinfo:
        setattr(outcome.get_result(), WORKER_ATTRIBUTE, collector.config.workerinput["workerid"])
    if isinstance(collector, pytest.Session) and collector.config.stash[settings.KEY].models:
        from .saved_models import make_collectors

        report = outcome.get_result()
        report.result.extend(make_collectors(collector))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    markers.parametrize(metafunc)


def pytest_collection_finish(session: pytest.Session) -> None:
    with contained(session.config, _STARTS_LATER):
        early_start.after_collection(session)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if markers.has_any(item):
        from .requirements import enforce

        enforce(item)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Correct the outcome of a test that passed. pytest does not get here if the test raised."""
    if item.get_closest_marker("tf_known_failure"):
        from .known_failures import decide_outcome

        decide_outcome(item)
    if markers.uses_checks(item):
        from .requirements import skip_if_a_device_was_missing

        skip_if_a_device_was_missing(item)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pluggy.Result[pytest.TestReport], None]:
    """Attach the checks of this phase to its report, for the summary and for JUnit."""
    outcome = yield
    report = outcome.get_result()
    properties: list[tuple[str, object]] = []
    if report.failed and unchecked.could_not_check(call):
        setattr(report, unchecked.ATTRIBUTE, True)
        properties.append(unchecked.JUNIT_PROPERTY)
    if markers.uses_checks(item) or item.config.stash[settings.KEY].report:
        from . import ledger

        with contained(item.config, SUMMARY_INCOMPLETE):
            properties += ledger.junit_properties(ledger.for_test(item).unsent_checks)
            attachment = ledger.take_attachment(item, is_last=report.when == "teardown")
            setattr(report, ATTACHMENT_ATTRIBUTE, attachment)
    # JUnit takes the properties of the last report, which starts with a copy of the item's.
    item.user_properties += properties
    report.user_properties += properties


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    if unchecked.is_marked(report) and report.when == "call":
        return unchecked.TERMINAL_STATUS
    return None


@pytest.hookimpl(optionalhook=True)
def pytest_enter_pdb(config: pytest.Config) -> None:
    progress.set_hidden(config, True)


def pytest_unconfigure(config: pytest.Config) -> None:
    with contained(config, "a process may outlast the run"):
        early_start.stop()


@pytest.fixture
def _tf_format(request: pytest.FixtureRequest) -> str | Format | None:
    """The format for which `tf_formats` has made this test, if it has."""
    return getattr(request, "param", None)


@pytest.fixture
def _tf_device(request: pytest.FixtureRequest) -> str | None:
    """The device for which `tf_devices` has made this test, if it has."""
    return getattr(request, "param", None)


@pytest.fixture
def tf_roundtrip(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    _tf_format: str | Format | None,
    _tf_device: str | None,
) -> RoundTrip:
    """Check that a model survives being saved, loaded in a fresh process, and frozen."""
    from .checkers import RoundTrip

    return RoundTrip(request.node, tmp_path_factory, _tf_format, _tf_device)


@pytest.fixture
def tf_train_step(request: pytest.FixtureRequest, _tf_device: str | None) -> TrainStep:
    """Check one step of a compiled model's training and evaluation."""
    from .checkers import TrainStep

    return TrainStep(request.node, _tf_device)
