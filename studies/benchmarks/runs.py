"""One pytest run of `suite.py`, measured from outside."""

from __future__ import annotations

import contextlib
import os
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from studies import pages

PYTEST = [sys.executable, "-m", "pytest", "-q", "--noconftest"]
PYTEST += ["-p", "no:cacheprovider", "-p", "no:hypothesispytest"]
_SAMPLE_SECONDS = 0.1


class Suite(NamedTuple):
    #: A builder of `models.py`, and its argument after a colon.
    model: str
    checks: int = 1
    workers: int = 0


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    #: Zero unless it was asked for.
    peak_bytes: int
    #: For each check: its seconds, without the time to build the model.
    checks: list[float]


def measure(way: str, suite: Suite, with_memory: bool = False) -> Run:
    """Sampling the memory takes time on a core, so the times of such a run are not to be used."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        command = [*PYTEST, f"studies/benchmarks/suite.py::test_{way}", f"-n{suite.workers}"]
        command += [f"--basetemp={scratch}/temp"]
        command += ["-p", "no:pytest_tfcompat"] * (way != "plugin")
        chosen = {"MODEL": suite.model, "CHECKS": str(suite.checks), "LOG": str(log)}
        variables = {**with_bytecode(), **chosen}
        start, cpu_before, peak = time.perf_counter(), _cpu_of_ended_children(), 0
        run = psutil.Popen(command, env=variables, cwd=pages.ROOT, stdout=sys.stderr)
        while with_memory and run.poll() is None:
            peak = max(peak, _memory(run))
            time.sleep(_SAMPLE_SECONDS)
        if run.wait():
            raise SystemExit(f"{way} failed on {suite.model}")
        seconds, cpu_seconds = time.perf_counter() - start, _cpu_of_ended_children() - cpu_before
        return Run(seconds, cpu_seconds, peak, list(map(float, log.read_text().splitlines())))


def _cpu_of_ended_children() -> float:
    """With their own children, which pytest and the template process wait for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _memory(root: psutil.Process) -> int:
    """Proportional set size, which counts a page that forked processes share once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def with_bytecode() -> dict[str, str]:
    """An installed package is compiled once. Without this, a checkout could be on every run."""
    return {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
