"""No update, kill or piece of advice loses a baseline."""

import contextlib
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_tfcompat.bundle import storing

FILES = [f"file-{number}" for number in range(20)]


def version(folder, text):
    folder.mkdir(parents=True)
    for name in FILES:
        (folder / name).write_text(text)
    return folder


def held_in(baseline):
    with storing.reading(baseline, print):
        return {(baseline / name).read_text() for name in FILES}


UPDATER = """
import os, sys
from pathlib import Path
from pytest_tfcompat.bundle import storing
import filelock

baseline, source = map(Path, sys.argv[1:])
for _ in sys.stdin:
    pid = os.fork()
    while not pid:
        storing.put(baseline, source, True, print)
    print(pid, flush=True)
    print(os.waitpid(pid, 0)[1], flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_200_racing_updates_that_are_killed_lose_nothing(tmp_path):
    baseline, rng = tmp_path / "__tfcompat__/test_it/test_model", random.Random(0)
    storing.put(baseline, version(tmp_path / "old", "old"), True, print)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    seen = set()
    with contextlib.ExitStack() as stack:
        commands = (
            [sys.executable, "-c", UPDATER, baseline, version(tmp_path / n, n)] for n in "ab"
        )
        updaters = [
            stack.enter_context(subprocess.Popen(list(map(str, one)), **pipes)) for one in commands
        ]
        for _ in range(100):
            for updater in updaters:
                print(file=updater.stdin, flush=True)
            for pid in rng.sample([int(one.stdout.readline()) for one in updaters], 2):
                time.sleep(rng.uniform(0, 0.02))
                os.kill(pid, signal.SIGKILL)

            assert [int(one.stdout.readline()) for one in updaters] == [signal.SIGKILL] * 2
            (text,) = held_in(baseline)
            seen.add(text)

    assert seen >= {"a", "b"}


def test_an_update_waits_for_a_check_that_is_reading(tmp_path):
    baseline = tmp_path / "__tfcompat__/test_it/test_model"
    storing.put(baseline, version(tmp_path / "old", "old"), True, print)

    with ThreadPoolExecutor(1) as pool, storing.reading(baseline, print):
        update = pool.submit(storing.put, baseline, version(tmp_path / "new", "new"), True, print)
        time.sleep(0.3)
        assert not update.done()

    assert held_in(baseline) == {"new"}


def test_reading_writes_nothing_into_a_fresh_checkout(tmp_path):
    baseline = version(tmp_path / "__tfcompat__/test_it/test_model", "old")

    assert held_in(baseline) == {"old"}
    assert os.listdir(tmp_path / "__tfcompat__") == ["test_it"]


@pytest.mark.slow
def test_a_renamed_test_is_told_to_move_its_baseline_and_none_is_called_safe_to_delete(project):
    tests = """
        def {name}(tf_roundtrip):
            tf_roundtrip.baseline(mlp, formats="frozen")

        def test_by_version(tf_roundtrip):
            tf_roundtrip.baseline(mlp, formats="frozen", name="{version}")
    """
    project.write(tests.format(name="test_old", version="one"))
    project.run("--tf-update-baselines").assert_outcomes(passed=2)
    project.write(tests.format(name="test_new", version="two"))
    folder = project.path / "__tfcompat__/test_it"
    shutil.copytree(folder / "test_by_version.one", folder / "test_by_version.two")

    run = project.run()

    run.assert_outcomes(passed=1, failed=1)
    run.stdout.fnmatch_lines([f"*move its baseline here (without a test: {folder}/test_old)*"])
    run.stdout.fnmatch_lines(["baseline that its test did not use*"])
    run.stdout.fnmatch_lines(["* __tfcompat__/*/test_by_version.one"])
    run.stdout.no_fnmatch_line("*to delete*")
    (folder / "test_old").rename(folder / "test_new")
    project.run().assert_outcomes(passed=2)
    project.write(tests.format(name="test_new", version="three"))
    project.run("-k", "version").stdout.fnmatch_lines(["*move its baseline here; if it is new*"])


@pytest.mark.slow
def test_the_again_command_repeats_a_failure_after_a_class_has_moved(project):
    layer = """
        class Gain(keras.layers.Layer):
            def call(self, x):
                return x * {gain}
    """
    test = """
        from {module} import Gain

        def test_it(tf_roundtrip):
            model = keras.Sequential([keras.layers.InputLayer((4,)), Gain()])
            tf_roundtrip.baseline(model, formats="h5", custom_objects=dict(Gain=Gain))
    """
    old = project.write(layer.format(gain=2.0), "old_home.py")
    project.write(test.format(module="old_home"))
    project.run("--tf-update-baselines").assert_outcomes(passed=1)
    old.unlink()
    project.write(layer.format(gain=3.0), "new_home.py")
    project.write(test.format(module="new_home"))

    command = next(line for line in project.run().outlines if "again: python" in line)
    words = shlex.split(command.partition("again: python")[2])
    again = subprocess.run([sys.executable, *words], capture_output=True, text=True)

    assert again.returncode == 1
    assert again.stdout.startswith("h5: the output differs after loading")
