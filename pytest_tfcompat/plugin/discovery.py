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
from ..checks.discovery import patches
from ..checks.discovery.findings import Findings
from ..checks.discovery.packages import Packages
from ..checks.discovery.watch import Watcher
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
        config.add_cleanup(lambda: patches.listen(None))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Only now has pytest put the project on the import path."""
        self._unknown = self._watcher.packages.unknown()
        if self._unknown:
            items.clear()

    # Outermost, so that a test's time limit does not count the checks.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._watcher.test, self._watcher.may_hold = item.nodeid, not _watches_objects(item.path)
        outcome = yield
        if outcome.excinfo is None:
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
        """Between tests pytest captures nothing, and TensorFlow logs each input that it rejects."""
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
        from ..checks.discovery.examine import Examiner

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


@functools.lru_cache(maxsize=None)
def _watches_objects(file: Path) -> bool:
    """Such a test would notice if its objects were kept until it ends, or traced by a save."""
    return file.is_file() and bool(_WATCHES_OBJECTS.search(file.read_bytes()))
