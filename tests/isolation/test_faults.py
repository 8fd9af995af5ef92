"""Whatever a load does to its process is one failure with its reason, and the run goes on."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pytest_tfcompat import UsageError
from pytest_tfcompat.formats import SavedModel
from pytest_tfcompat.isolation.interpreter import Interpreter
from tests.models import mlp, statuses

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and forks")


class Misbehaves(SavedModel):
    name = "misbehaves"

    def __init__(self, how, pid_file):
        self.how, self.pid_file = how, str(pid_file)

    def load(self, folder):
        helper = subprocess.Popen(["sleep", "300"])
        Path(self.pid_file).write_text(f"{os.getpid()} {helper.pid}")
        os.write(2, b"last words\n")
        getattr(self, self.how)()
        return super().load(folder)

    def segfault(self):
        ctypes.string_at(0)

    def killed(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def exits(self):
        sys.exit(0)

    def exits_at_once(self):
        os._exit(3)

    def hangs(self):
        time.sleep(300)

    def hangs_holding_the_gil(self):
        ctypes.PyDLL(None).sleep(300)

    def floods(self):
        for fd in (1, 2):
            os.write(fd, b"\xff\xfe\x1b[2J" * 2_000_000 + b"\n")

    def floods_and_aborts(self):
        self.floods()
        os.abort()

    def kills_the_template(self):
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(300)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_all_end(pids):
    deadline = time.monotonic() + 10
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert [pid for pid in pids if is_running(pid)] == []


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("segfault", "was killed by signal SIGSEGV"),
        ("killed", "was killed by signal SIGKILL"),
        ("exits", "exited early with status 0"),
        ("exits_at_once", "exited early with status 3"),
        ("hangs", "timed out after 3 s"),
        ("hangs_holding_the_gil", "timed out after 3 s"),
        ("floods_and_aborts", "was killed by signal SIGABRT"),
        ("kills_the_template", "lost with its template process"),
    ],
)
def test_a_lost_process_fails_its_format_alone(tf_roundtrip, tmp_path, how, reason):
    formats = [Misbehaves(how, tmp_path / "pids"), "frozen"]

    report = tf_roundtrip.check(mlp(), formats=formats, timeout=3 if "hangs" in how else 100)

    assert statuses(report) == {"misbehaves": "failed", "frozen": "passed"}
    (failure,) = report.failures
    assert failure.stage == "load"
    assert reason in failure.message
    assert "last words" in failure.message or how in ("floods_and_aborts", "kills_the_template")
    assert len(failure.message) < 3000
    assert "\x1b" not in failure.message
    assert_all_end((tmp_path / "pids").read_text().split())


def test_megabytes_of_invalid_output_do_no_harm(tf_roundtrip, tmp_path):
    assert tf_roundtrip(mlp(), formats=Misbehaves("floods", tmp_path / "pids"))
    assert_all_end((tmp_path / "pids").read_text().split())


def test_a_new_interpreter_does_all_that_a_fork_does(tf_roundtrip, tmp_path, monkeypatch):
    monkeypatch.setattr(Interpreter, "can_fork", False)

    report = tf_roundtrip.check(
        mlp(), formats=[Misbehaves("segfault", tmp_path / "pids"), "frozen", "h5"]
    )

    assert statuses(report) == {"misbehaves": "failed", "frozen": "passed", "h5": "passed"}
    assert "SIGSEGV" in report.failures[0].message
    assert_all_end((tmp_path / "pids").read_text().split())


HANGS = """
    import ctypes, os, pathlib
    from pytest_tfcompat import Format

    class Hangs(Format):
        name = "hangs"

        def save(self, model, folder):
            pathlib.Path("runner").write_text(str(os.getpid()))

        def load(self, folder):
            pathlib.Path("pids.part").write_text(f"{os.getpid()} {os.getppid()}")
            os.rename("pids.part", "pids")
            ctypes.PyDLL(None).sleep(300)

    def test_warms_up(tf_roundtrip):
        tf_roundtrip(mlp, formats="frozen")

    @pytest.mark.timeout(int(os.environ.get("LIMIT", 0)))
    def test_hangs(tf_roundtrip):
        tf_roundtrip(mlp, formats=Hangs())

    def test_next(tf_roundtrip):
        tf_roundtrip(mlp, formats="frozen")
"""


@pytest.mark.parametrize(
    ("method", "summary"), [("signal", "*1 failed, 2 passed*"), ("thread", "*Timeout*")]
)
def test_pytest_timeout_leaves_no_process(project, monkeypatch, method, summary):
    project.write(HANGS)
    monkeypatch.setenv("LIMIT", "4")

    project.run(f"--timeout-method={method}").stdout.fnmatch_lines([summary])

    assert_all_end((project.path / "pids").read_text().split())


@pytest.mark.parametrize(
    ("arguments", "number", "summary"),
    [([], signal.SIGINT, "KeyboardInterrupt"), (["-n", "1"], signal.SIGKILL, "1 failed, 2 passed")],
    ids=["ctrl-c", "killed xdist worker"],
)
def test_a_signal_to_pytest_leaves_no_process(project, arguments, number, summary):
    project.write(HANGS)
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", f"--basetemp={project.path}/temp", *arguments],
        stdout=subprocess.PIPE,
        text=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        try:
            wait_until((project.path / "pids").exists)
            os.kill(int((project.path / "runner").read_text()), number)
            output = run.communicate(timeout=120)[0]
        finally:
            run.kill()

    assert summary in output
    assert_all_end((project.path / "pids").read_text().split())


class FullDisk(SavedModel):
    def save(self, model, folder):
        (folder / "weights").symlink_to("/dev/full")
        (folder / "weights").write_bytes(b"weights")


def test_a_full_disk_is_named_and_not_blamed_on_the_model(tf_roundtrip):
    with pytest.raises(UsageError, match=r"cannot write a bundle .* No space left on device"):
        tf_roundtrip.check(mlp(), formats=FullDisk())


def test_a_folder_that_cannot_be_written_is_named(tf_roundtrip, tmp_path_factory, monkeypatch):
    # Unlike a folder's mode, this stops root too.
    monkeypatch.setattr(tmp_path_factory, "getbasetemp", lambda: Path("/proc"))

    with pytest.raises(UsageError, match="cannot write a bundle to /proc"):
        tf_roundtrip.check(mlp())
