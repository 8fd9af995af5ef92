"""`--tf-discover` in a process that runs tests: watches each test, and then checks what it used.

`class_tests.py` reports the results, in the controller.
"""

from __future__ import annotations

import contextlib
import functools
import json
import re
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generator, Iterator

import pytest

from .. import internals
from ..bundle import records
from ..discovery import known_failures, patches
from ..discovery.circumstances import PatchTracker, resolve_target
from ..discovery.findings import Findings
from ..discovery.outbox import Outbox
from ..discovery.packages import Packages
from ..discovery.watch import Watcher
from ..isolation.kept import KeptChild
from ..report import activity
from . import progress, settings
from .own_faults import contained

if TYPE_CHECKING:
    import pluggy
    import pytest_timeout

    from ..checks.overrides import Override
    from ..discovery.examine import Examiner
    from ..discovery.sightings import Candidates

#: Findings travel under this name, as JSON: on a test's last report, and in a worker's output.
FINDINGS_KEY = "tfcompat_discovery"
_SECONDS_BETWEEN_PROGRESS_LINES = 15
_WATCHES_MEMORY_OR_TRACING = re.compile(
    rb"\bweakref\b|\bgc\.|__del__|assert_no_(new|garbage)|getrefcount|tracing_count"
)


class Discovery:
    """The plugin that tells a `Watcher` which test runs, and checks what the watcher has seen."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._settings = config.stash[settings.KEY]
        self._watcher = Watcher(Packages(self._settings.discover, config.getini("python_files")))
        self._unknown_packages: list[str] = []
        #: Why some classes went unchecked, where it is not known which.
        self._gaps: set[str] = set()
        #: The time that the checks have taken, in all and up to the last progress line.
        self._seconds = 0.0
        self._seconds_at_last_line = 0.0
        #: pytest-timeout's settings for the running test, while its timer runs.
        self._time_limit: pytest_timeout.Settings | None = None
        self._outbox = Outbox()
        #: The findings on the latest report. A plugin that reruns a test may never log that.
        self._offered: Findings | None = None
        self._kept_child = KeptChild()
        config.add_cleanup(self._kept_child.close)
        self._start_watching()

    def _start_watching(self) -> None:
        patches.listen(self._watcher)
        undo = contextlib.ExitStack()
        undo.callback(patches.listen, None)
        self._watcher.patch_tracker.watch_mock(undo)
        _watch_monkeypatch(self._watcher.patch_tracker, undo)
        self._config.add_cleanup(undo.close)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Run no test if a package is missing. Collection has put the project on `sys.path`."""
        self._unknown_packages = self._watcher.packages.missing()
        if self._unknown_packages:
            items.clear()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        self._watcher.test = item.nodeid
        self._watcher.may_keep_instances = not _watches_memory_or_tracing(item.path)
        yield

    # As the outermost wrapper, this runs before any fixture ends, and outside pytest's capture.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, object, None]:
        self._check_waiting(item)
        yield
        self._check_waiting(item)  # The fixtures may have used classes as they ended.

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pluggy.Result[pytest.TestReport], None]:
        outcome = yield
        if call.when != "teardown":
            return
        unsent = self._outbox.unsent(self._findings(defined=[]))
        if unsent.classes or unsent.gaps:
            self._offered = unsent
            setattr(outcome.get_result(), FINDINGS_KEY, json.dumps(records.to_json(unsent)))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._offered and hasattr(report, FINDINGS_KEY):
            self._outbox.note_as_sent(self._offered)
            self._offered = None

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: pytest_timeout.Settings) -> None:
        self._time_limit = settings

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> None:
        self._time_limit = None

    def pytest_sessionfinish(self) -> None:
        if hasattr(self._config, "workeroutput"):
            text = json.dumps(records.to_json(self.last_findings()))
            self._config.workeroutput[FINDINGS_KEY] = text

    def last_findings(self) -> Findings:
        """Return what no report has carried, with the classes that the packages define."""
        defined: set[str] = set()
        with contained(self._config, "the classes that no test called are not listed"):
            defined = self._watcher.packages.class_names(patches.roots)
        return self._outbox.unsent(self._findings(sorted(defined)))

    def _findings(self, defined: list[str]) -> Findings:
        return Findings(
            classes=self._watcher.findings,
            defined=defined,
            unknown=self._unknown_packages,
            seconds=self._seconds,
            gaps=sorted(self._gaps),
        )

    @contextlib.contextmanager
    def _time_limit_lifted(self, item: pytest.Item) -> Iterator[None]:
        """Stop the test's timer, since the checks have a limit of their own.

        The timer then starts anew, for the test's teardown.
        """
        limit = self._time_limit
        if limit:
            self._config.hook.pytest_timeout_cancel_timer(item=item)
        try:
            yield
        finally:
            if limit:
                self._config.hook.pytest_timeout_set_timer(item=item, settings=limit)

    def _waiting_classes(self) -> list[Candidates]:
        """Those in direct use come first, since the parts of one that has passed need less."""
        classes = self._watcher.classes.values()
        waiting = [candidates for candidates in classes if candidates.waiting]
        return sorted(waiting, key=lambda candidates: not candidates.waits_in_direct_use)

    def _check_waiting(self, item: pytest.Item) -> None:
        """Check the instances that wait for it. A fault of the plugin's does not end the run."""
        if not self._waiting_classes():
            return
        with self._time_limit_lifted(item), contained(
            self._config, "some classes were not checked"
        ):
            try:
                for candidates in self._waiting_classes():
                    self._check_class(candidates)
            except Exception as error:
                self._gaps.add(f"a fault of the plugin's ended some checks ({error!r})")
                raise

    def _check_class(self, candidates: Candidates) -> None:
        assert self._settings.overrides is not None
        override = self._settings.overrides.for_class(candidates.findings.name)
        if override.skip:
            candidates.findings.obstacle, candidates.is_given_up = override.skip, True
        tell = functools.partial(progress.tell, self._config)
        with self._watcher.paused():
            for sighting in candidates.pop_best_first():
                self._show_progress(candidates.findings.name)
                start = time.monotonic()
                with self._output_discarded(), activity.recorded(tell):
                    trial = self._make_examiner(candidates, override).examine(sighting)
                    candidates.add_trial(sighting, trial)
                self._seconds += time.monotonic() - start

    @contextlib.contextmanager
    def _output_discarded(self) -> Iterator[None]:
        """Drop the errors that TensorFlow logs. pytest captures nothing between a test's phases."""
        capture: Any = self._config.pluginmanager.getplugin("capturemanager")
        if capture is None:
            yield
            return
        capture.resume_global_capture()
        try:
            yield
        finally:
            capture.suspend_global_capture()
            capture.read_global_capture()

    def _make_examiner(self, candidates: Candidates, override: Override) -> Examiner:
        from ..discovery.examine import Examiner
        from ..discovery.trips import Trips
        from ..pipeline.request import DEFAULT_EXPLAIN

        options = {
            "formats": self._settings.formats,
            "isolation": self._settings.isolation,
            "timeout": self._settings.timeout,
            "load_in": self._settings.load_in,
            "strict": self._settings.strict,
        }
        temp_folders = internals.TEMP_FOLDERS.get(self._config)
        trips = Trips(
            options={**options, **override.options},
            override=override,
            candidates=candidates,
            devices=self._settings.devices or [None],
            require_gpu=self._settings.require_gpu,
            bundle_root=temp_folders.getbasetemp() if temp_folders else None,
            kept_child=self._kept_child,
        )
        explain = DEFAULT_EXPLAIN if self._settings.explain is None else self._settings.explain
        name, listed = candidates.findings.name, self._settings.discover_known
        return Examiner(self._watcher, trips, explain, known_failures.is_listed(name, listed))

    def _show_progress(self, class_name: str) -> None:
        is_due = self._seconds - self._seconds_at_last_line >= _SECONDS_BETWEEN_PROGRESS_LINES
        if not is_due or self._config.getoption("verbose") < -1:
            return
        self._seconds_at_last_line = self._seconds
        count = sum(1 for findings in self._watcher.findings if findings.trials)
        line = f"tfcompat: {count} classes checked in {self._seconds:.0f}s; now {class_name}"
        terminal = self._config.pluginmanager.getplugin("terminalreporter")
        if hasattr(self._config, "workerinput") or terminal is None:
            # xdist passes on only the stderr of its workers.
            print(f"\n{line}", file=sys.stderr, flush=True)
        else:
            terminal.write(f"\n{line}\n", flush=True)


def _watch_monkeypatch(tracker: PatchTracker, undo: contextlib.ExitStack) -> None:
    """Tell the tracker of each `monkeypatch.setattr` and `setitem`, until `undo` is closed."""
    original_setattr = pytest.MonkeyPatch.setattr
    original_setitem = pytest.MonkeyPatch.setitem

    @functools.wraps(original_setattr)
    def watched_setattr(
        self: pytest.MonkeyPatch, target: object, name: str, *args: Any, **kwargs: Any
    ) -> None:
        __tracebackhide__ = True
        # For a wrong target, pytest's own call below raises the better error.
        with contextlib.suppress(Exception):
            if isinstance(target, str):
                owner_name, attribute = target.rsplit(".", 1)
                tracker.before_setattr(resolve_target(owner_name), attribute)
            else:
                tracker.before_setattr(target, name)
        original_setattr(self, target, name, *args, **kwargs)

    @functools.wraps(original_setitem)
    def watched_setitem(
        self: pytest.MonkeyPatch, dic: dict[object, object], name: object, value: object
    ) -> None:
        tracker.before_setitem(dic)
        original_setitem(self, dic, name, value)

    for name, wrapper in (("setattr", watched_setattr), ("setitem", watched_setitem)):
        undo.callback(setattr, pytest.MonkeyPatch, name, getattr(pytest.MonkeyPatch, name))
        setattr(pytest.MonkeyPatch, name, wrapper)


@functools.lru_cache(maxsize=None)
def _watches_memory_or_tracing(file: Path) -> bool:
    """Whether a test in the file may notice that its objects are kept, or traced by a save."""
    return file.is_file() and bool(_WATCHES_MEMORY_OR_TRACING.search(file.read_bytes()))
