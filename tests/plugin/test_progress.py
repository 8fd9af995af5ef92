"""A slow check says what it is doing, on a terminal only. `-v` gives the times."""

import contextlib
import os
import re
import subprocess
import sys

import pytest

from cases.support import NATIVE
from pytest_tfcompat.report import activity, by_format, status_line

pty = pytest.importorskip("pty", reason="Windows has no such terminals")

SLOW = """
    import time
    from pytest_tfcompat import formats

    class Slow(formats.H5):
        name = "slow\\x1b[2J"

        def save(self, model, folder):
            time.sleep(4)
            super().save(model, folder)

    def test_it(tf_roundtrip):
        tf_roundtrip(mlp, formats=[Slow()])
    """


def read_all(terminal):
    written = b""
    with contextlib.suppress(OSError):  # Linux's way to say that the other side has closed.
        for block in iter(lambda: os.read(terminal, 4096), b""):
            written += block
    os.close(terminal)
    return written.decode()


def test_a_terminal_sees_the_step_and_then_an_empty_line(project):
    project.write(SLOW)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]

    with subprocess.Popen(command, stdout=theirs, env={**os.environ, "TERM": "xterm"}) as run:
        os.close(theirs)
        written = read_all(ours)

    assert run.returncode == 0
    drawn = re.findall(r"\x1bD\r(.*?)\x1b\[K\x1b8", written)
    assert any(re.fullmatch(r"tfcompat: \d+ s, saving slow\\x1b\[2J", line) for line in drawn)
    assert drawn[-1] == ""


def test_a_log_gets_no_progress_and_with_v_the_time_of_each_format(project, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    project.write(SLOW.replace("[Slow()]", f"[Slow(), {NATIVE!r}]").replace("\\x1b[2J", ""))

    run = project.run("-v")

    run.assert_outcomes(passed=1)
    assert "\x1b" not in run.stdout.str() + run.stderr.str()
    line = run.outlines[run.outlines.index("seconds:") + 1]
    times = dict(part.split() for part in line.partition("  ")[2].split(", "))
    assert set(times) == {"original", NATIVE, "slow"}
    assert float(times["slow"]) >= 4


def test_a_quick_check_draws_nothing(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()

    with status_line.showing(activity.Activity(), theirs):
        pass

    os.close(theirs)
    assert read_all(ours) == ""


@pytest.mark.parametrize("fails", [False, True])
def test_what_an_experiment_saves_counts_as_explaining(fails):
    with activity.recorded() as check, contextlib.suppress(KeyError):
        activity.spent("frozen", 1.0)
        with activity.timed(activity.EXPLAINING, "looking"):
            activity.begin("loading frozen")
            activity.spent("frozen", 5.0)
            if fails:
                raise KeyError

    assert (check.doing, check.seconds["frozen"]) == ("looking", 1.0)
    assert activity.EXPLAINING in check.seconds


def test_each_check_of_a_test_has_its_line_of_times():
    checks = [{"explaining": 3, "own": 1, "frozen": 2}, {"keras": 0.5, "original": 0.25}]

    lines = by_format.times({"a.py::test": checks, "a.py::other": []})

    assert lines[1:-1] == [
        "a.py::test #1  own 1.00, frozen 2.00, explaining 3.00",
        "a.py::test #2  original 0.25, keras 0.50",
    ]
