"""A baseline that fails is replaced only by the flag that says so."""

import threading

import pytest

from pytest_tfcompat.bundle import locks

MODEL = """
def build():
    return keras.Sequential([keras.layers.InputLayer((4,)), keras.layers.Dense(2, {activation!r})])

def test_released(tf_roundtrip):
    tf_roundtrip.baseline(build, formats="h5")
"""
NEW_TEST = """
def test_new(tf_roundtrip):
    tf_roundtrip.baseline(mlp, formats="h5")
"""


@pytest.mark.slow
def test_update_writes_what_is_missing_and_replace_lists_what_had_failed(project):
    project.write(MODEL.format(activation="tanh"))
    project.run("--tf-update-baselines").assert_outcomes(passed=1)
    manifest = project.path / "__tfcompat__/test_it/test_released/manifest.json"
    released = manifest.read_bytes()
    project.write(MODEL.format(activation="sigmoid") + NEW_TEST)

    updating = project.run("--tf-update-baselines")

    updating.assert_outcomes(passed=1, failed=1)
    updating.stdout.fnmatch_lines(["*--tf-replace-baselines*"])
    assert manifest.read_bytes() == released

    replacing = project.run("--tf-replace-baselines")

    replacing.assert_outcomes(passed=2)
    listed = [line for line in replacing.outlines if line.startswith("replaced a baseline")]
    assert [line.rpartition("/")[2] for line in listed] == ["test_released"]
    assert manifest.read_bytes() != released


@pytest.mark.slow
def test_an_unbuilt_model_is_replaced_on_inputs_of_another_width(project):
    test = """
        def test_it(tf_roundtrip):
            model = keras.Sequential([keras.layers.Dense(2)])
            tf_roundtrip.baseline(model, np.random.rand(4, {}).astype("float32"), formats="frozen")
    """
    for width in (3, 5):
        project.write(test.format(width))
        run = project.run("--tf-replace-baselines")
        run.assert_outcomes(passed=1)

    run.stdout.fnmatch_lines(["replaced a baseline that no longer held*"])


def test_a_worker_in_another_folder_is_refused(project):
    project.write("def test_nothing(): pass", prelude="")

    run = project.run("--tf-update-baselines", "--dist=load", "--tx=popen//chdir=elsewhere")

    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines(["*would write baselines into its own copy*"])


def test_a_lock_that_waits_says_so(tmp_path):
    told, is_told = [], threading.Event()

    def wait_for_it():
        with locks.held(
            tmp_path / "lock", "is busy", lambda news: (told.append(news), is_told.set())
        ):
            told.append("has it")

    waiting = threading.Thread(target=wait_for_it)
    with locks.held(tmp_path / "lock", "is busy", print):
        waiting.start()
        assert is_told.wait(60)
    waiting.join()

    assert told == [f"waiting for the lock {tmp_path / 'lock'}: another process is busy", "has it"]
