"""`--tf-discover` in a process that runs tests: watches each, and then checks what it used."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import sys
import time
from pathlib import Path
from typing import Any, Generator, Iterator

import pytest

from .. import internals
from ..bundle import records
from ..discovery import circumstances, patches
from ..discovery.findings import Findings
from ..discovery.packages import Packages
from ..discovery.watch import Watcher
from . import settings
from .own_faults import contained

#: The key of the findings in what an xdist worker leaves to its controller.
OUTPUT = "tfcompat_discovery"
_SECONDS_BETWEEN_REMARKS = 15
_WATCHES_OBJECTS = re.compile(
    rb"\bweakref\b|\bgc\.|__del__|assert_no_(new|garbage)|getrefcount|tracing_count"
)


class Discovery:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._settings = config, config.stash[settings.KEY]
        packages = Packages(self._settings.discover, config.getini("python_files"))
        self._watcher = Watcher(packages)
        self._unknown: list[str] = []
        self._gaps: set[str] = set()
        self._seconds = self._last_remark = 0.0
        patches.listen(self._watcher)
        #: pytest-timeout's settings for the running test, while its timer runs.
        self._time_limit: Any = None
        undo = contextlib.ExitStack()
        undo.callback(patches.listen, None)
        self._watcher.patches.watch_mock(undo)
        _watch_monkeypatch(self._watcher.patches, undo)
        config.add_cleanup(undo.close)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Only now has pytest put the project on the import path."""
        self._unknown = self._watcher.packages.unknown()
        if self._unknown:
            items.clear()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._watcher.test, self._watcher.may_hold = item.nodeid, not _watches_objects(item.path)
        outcome = yield
        if outcome.excinfo is None:
            self._check_contained()  # What a fixture has used as it ended.

    # Outermost, so that it runs before any fixture ends, and outside pytest's capture.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, None]:
        if any(candidates.waiting for candidates in self._watcher.classes.values()):
            with self._time_limit_lifted(item):
                self._check_contained()
        yield

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> None:
        self._time_limit = settings

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> None:
        self._time_limit = None

    @contextlib.contextmanager
    def _time_limit_lifted(self, item: pytest.Item) -> Iterator[None]:
        """The checks have a limit of their own. The test's starts anew for its teardown."""
        limit, hook = self._time_limit, self._config.hook
        if limit:
            hook.pytest_timeout_cancel_timer(item=item)
        try:
            yield
        finally:
            if limit:
                hook.pytest_timeout_set_timer(item=item, settings=limit)

    def _check_contained(self) -> None:
        with contained(self._config, "some classes were not checked"):
            try:
                self._check_waiting()
            except Exception as error:
                self._gaps.add(f"a fault of the plugin's ended some checks ({error!r})")
                raise

    def pytest_sessionfinish(self) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[OUTPUT] = json.dumps(records.to_json(self.findings()))

    def findings(self) -> Findings:
        defined: set[str] = set()
        with contained(self._config, "the classes that no test called are not listed"):
            defined = self._watcher.packages.classes(patches.roots)
        found, gaps = self._watcher.findings, sorted(self._gaps)
        return Findings(found, sorted(defined), self._unknown, self._seconds, gaps)

    def _check_waiting(self) -> None:
        for candidates in [one for one in self._watcher.classes.values() if one.waiting]:
            with self._watcher.paused():
                for sighting in candidates.best_first():
                    self._show_progress(candidates.findings.name)
                    start = time.monotonic()
                    with self._output_discarded():
                        candidates.note(sighting, self._examiner().trial(sighting))
                    self._seconds += time.monotonic() - start

    @contextlib.contextmanager
    def _output_discarded(self) -> Iterator[None]:
        """Between a test's phases pytest captures nothing, and TensorFlow logs its errors."""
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

    def _examiner(self) -> Any:
        from ..discovery.examine import Examiner

        chosen = self._settings
        names = "formats", "isolation", "timeout", "load_in", "strict"
        options = {name: getattr(chosen, name) for name in names}
        folders = internals.TEMP_FOLDERS.get(self._config)
        bundles = folders.getbasetemp() if folders else None
        return Examiner(
            self._watcher, options, chosen.devices or [None], chosen.require_gpu, bundles
        )

    def _show_progress(self, name: str) -> None:
        is_due = self._seconds - self._last_remark >= _SECONDS_BETWEEN_REMARKS
        if not is_due or self._config.getoption("verbose") < -1:
            return
        self._last_remark = self._seconds
        done = sum(bool(one.trials) for one in self._watcher.findings)
        line = f"tfcompat: {done} classes checked in {self._seconds:.0f}s; now {name}"
        terminal = self._config.pluginmanager.getplugin("terminalreporter")
        if hasattr(self._config, "workerinput") or terminal is None:
            # xdist passes on only the stderr of its workers.
            print(f"\n{line}", file=sys.stderr, flush=True)
        else:
            terminal.write("\n" + line + "\n", flush=True)


def _watch_monkeypatch(known: circumstances.Patches, undo: contextlib.ExitStack) -> None:
    set_attribute, set_item = pytest.MonkeyPatch.setattr, pytest.MonkeyPatch.setitem

    @functools.wraps(set_attribute)
    def setting_attribute(self: Any, target: Any, name: Any, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        with contextlib.suppress(Exception):  # pytest has the better error for a wrong target.
            owner, attribute = target.rsplit(".", 1) if isinstance(target, str) else (target, name)
            known.before_attribute(circumstances.resolved(owner), attribute)
        set_attribute(self, target, name, *args, **kwargs)

    @functools.wraps(set_item)
    def setting_item(self: Any, dic: Any, name: Any, value: Any) -> None:
        known.before_item(dic)
        set_item(self, dic, name, value)

    for name, watching in (("setattr", setting_attribute), ("setitem", setting_item)):
        undo.callback(setattr, pytest.MonkeyPatch, name, getattr(pytest.MonkeyPatch, name))
        setattr(pytest.MonkeyPatch, name, watching)


@functools.lru_cache(maxsize=None)
def _watches_objects(file: Path) -> bool:
    """Such a test would notice if its objects were kept until it ends, or traced by a save."""
    return file.is_file() and bool(_WATCHES_OBJECTS.search(file.read_bytes()))
