"""Brings the bundles of failures from xdist's remote workers to the controller.

A bundle travels as a zip archive on a report of its test, since the two share no files.
"""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

import pytest

from .. import internals
from ..text import printable
from .own_faults import contained

#: The attribute of a test report that holds archives, by the name of each bundle's folder. A bundle
#: that is too large has None.
_ATTRIBUTE = "tfcompat_bundles"
#: An archive is held in memory on both sides.
_MOST_MEGABYTES = 200
_LEFT_BEHIND = "a bundle stays on its worker"


class Sender:
    """The plugin of a remote worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._sent: set[Path] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        with contained(self._config, _LEFT_BEHIND):
            folders = self._named_bundles(report) - self._sent
            self._sent |= folders
            if folders:
                setattr(report, _ATTRIBUTE, {folder.name: _archive(folder) for folder in folders})

    def _named_bundles(self, report: pytest.TestReport) -> set[Path]:
        """Return the bundles whose folder a failure names, in its message or for discovery."""
        text = report.longreprtext if report.failed else ""
        if self._config.pluginmanager.hasplugin("tfcompat-discovery"):
            from .discovery import FINDINGS_KEY

            text += getattr(report, FINDINGS_KEY, "")
        if not text:
            return set()
        folders = _temp_folder(self._config).glob("tfcompat-*")
        return {folder for folder in folders if folder.name in text}


class Receiver:
    """The plugin of a controller that has remote workers."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._lines: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # pytest keeps each report until the run ends, so the archives are taken off it.
        for name, archive in vars(report).pop(_ATTRIBUTE, {}).items():
            with contained(self._config, _LEFT_BEHIND):
                self._lines.append(self._unpack(name, archive))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section("tfcompat bundles from remote workers")
        for line in self._lines:
            terminalreporter.line(printable(line))

    def _unpack(self, name: str, archive: bytes | None) -> str:
        """Return the summary's line about the bundle."""
        if archive is None:
            return f"{name} stays on its worker, as it holds more than {_MOST_MEGABYTES} MB"
        folder = _temp_folder(self._config) / Path(name).name
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            files.extractall(folder)
        return str(folder)


def _archive(folder: Path) -> bytes | None:
    paths = sorted(folder.rglob("*"))
    if sum(path.stat().st_size for path in paths) > _MOST_MEGABYTES * 10**6:
        return None
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for path in paths:
            # `write` would refuse a file from before 1980, as reproducible builds make them.
            name = path.relative_to(folder).as_posix()
            if path.is_dir():
                files.writestr(f"{name}/", b"")
            else:
                files.writestr(name, path.read_bytes())
    return archive.getvalue()


def _temp_folder(config: pytest.Config) -> Path:
    return Path(internals.TEMP_FOLDERS.get(config).getbasetemp())
