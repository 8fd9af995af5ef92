"""`callbacks=`: a `fit` that is interrupted must go on as the uninterrupted one does."""

import functools
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, NATIVE, NATIVE_FILE, TF, keras
from pytest_tfcompat import UsageError

pytestmark = pytest.mark.tf_requires(tf=">=2.3")

X = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)
Y = np.array([[0.5, -1], [1, 0], [-0.5, 2]], "float32")
callbacks = keras.callbacks


def model(**of_optimizer):
    layers = keras.layers
    built = keras.Sequential(
        [keras.Input((4,)), layers.Dense(5, "tanh"), layers.Dropout(0.3), layers.Dense(2)]
    )
    built.compile(
        keras.optimizers.Adam(0.05, **of_optimizer), "mean_squared_error", metrics=["acc"]
    )
    return built


@pytest.fixture
def check(tf_roundtrip):
    def run(make_callbacks, subject=None, **options):
        options = {"formats": NATIVE, "targets": Y, **options}
        return tf_roundtrip.check(subject or model(), X, callbacks=make_callbacks, **options)

    return run


def without_state():
    made = [
        callbacks.CSVLogger("log.csv"),
        callbacks.History(),
        callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: print(epoch)),
        callbacks.LearningRateScheduler(lambda epoch, rate: float(rate) * 0.9),
        callbacks.ModelCheckpoint(f"each-{{epoch}}-{NATIVE_FILE}"),
        callbacks.ModelCheckpoint("often.weights.h5", save_weights_only=True, save_freq=2),
        callbacks.ProgbarLogger(),
        callbacks.TerminateOnNaN(),
    ]
    if TF >= (2, 15):
        made.append(callbacks.BackupAndRestore("backup"))
    if importlib.util.find_spec("tensorboard"):
        made.append(callbacks.TensorBoard("board", histogram_freq=1, profile_batch=0))
    return made


class Remembering(callbacks.Callback):
    """Stores attributes of the callbacks before it, and gives them back in a resumed run."""

    def __init__(self, others, names):
        super().__init__()
        self.others, self.names = others, names

    def on_train_begin(self, logs=None):
        if os.path.exists("state.json"):
            for other, state in zip(self.others, json.loads(Path("state.json").read_text())):
                vars(other).update(state)

    def on_epoch_end(self, epoch, logs=None):
        states = [
            {name: vars(other)[name] for name in self.names if name in vars(other)}
            for other in self.others
        ]
        Path("state.json").write_text(json.dumps(states, default=float))


def watchers(*remembered):
    made = [
        callbacks.ReduceLROnPlateau(patience=2),
        callbacks.ModelCheckpoint(NATIVE_FILE, "val_acc", save_best_only=True, mode="max"),
        callbacks.EarlyStopping(patience=4),
    ]
    return [*made, Remembering(made, remembered)]


def test_callbacks_without_state_pass_and_leave_no_file(check, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    subject = model()
    before = subject.get_weights()

    report = check(without_state, subject)

    assert report.ok
    assert report.warnings == []
    assert list(tmp_path.iterdir()) == []
    assert Path.cwd() == tmp_path
    assert capsys.readouterr().out == ""
    assert int(subject.optimizer.iterations.numpy()) == 0
    for old, new in zip(before, subject.get_weights()):
        np.testing.assert_array_equal(old, new)


def test_callbacks_whose_state_the_run_restores_pass(check):
    assert check(functools.partial(watchers, "best", "wait")).ok


def test_the_one_attribute_that_is_not_restored_is_named(check):
    (failure,) = check(functools.partial(watchers, "best")).failures

    assert failure.stage == "resume"
    assert (failure.diagnosis.id, failure.diagnosis.proved) == ("callback-state-lost", True)
    assert "EarlyStopping.wait was 1 and starts as 0" in failure.diagnosis.cause
    assert ".best" not in failure.diagnosis.cause
    assert "the last epoch differs" in failure.message
    assert "the learning rate of epoch" in failure.message


def cooling_down():
    plateau = callbacks.ReduceLROnPlateau(patience=2, cooldown=3)
    return [plateau, Remembering([plateau], ["best", "wait"])]


@pytest.mark.slow
def test_state_that_exists_only_once_a_callback_has_acted_is_named(check):
    (failure,) = check(cooling_down).failures

    assert "ReduceLROnPlateau.cooldown_counter was 3 and starts as 0" in failure.diagnosis.cause


def swapping():
    return callbacks.SwapEMAWeights()


@pytest.mark.skipif(not hasattr(callbacks, "SwapEMAWeights"), reason="only Keras 3 has it")
def test_averages_that_are_swapped_in_for_validation_pass(check):
    assert check(swapping, model(use_ema=True)).ok


def impatient():
    return [callbacks.EarlyStopping()]


def test_a_run_that_stops_at_once_is_interrupted_before_that(check):
    (failure,) = check(impatient).failures

    assert "resumed after epoch 2" in failure.message
    assert "EarlyStopping.best" in failure.diagnosis.cause


def warming_up():
    seen = 0

    def schedule(epoch):
        nonlocal seen
        seen += 1
        return 0.01 * seen

    return [callbacks.LearningRateScheduler(schedule)]


def test_state_in_a_closure_is_named(check):
    (failure,) = check(warming_up).failures

    assert "schedule.seen was 3 and starts as 0" in failure.diagnosis.cause


def best_weights():
    stopper = callbacks.EarlyStopping(patience=3, restore_best_weights=True)
    return [stopper, Remembering([stopper], ["best", "wait"])]


def test_best_weights_that_only_the_callback_held_are_missed(check):
    (failure,) = check(best_weights).failures

    assert "weight" in failure.message.splitlines()[0] or "fit() failed" in failure.message
    assert "EarlyStopping.best_weights" in failure.diagnosis.cause


def keeping_best(folder):
    return [callbacks.ModelCheckpoint(str(folder / NATIVE_FILE), save_best_only=True)]


def test_a_folder_that_the_callbacks_are_given_is_left_as_it_was(check, tmp_path):
    folder = tmp_path / "my run"
    folder.mkdir()
    (folder / NATIVE_FILE).write_text("three weeks of training")

    (failure,) = check(functools.partial(keeping_best, folder)).failures

    assert f"the checkpoint {folder / NATIVE_FILE} differs" in failure.message
    assert "written in epoch 2 without the reload, written in epoch 4 with it" in failure.message
    assert [file.read_text() for file in folder.iterdir()] == ["three weeks of training"]


def in_the_environment():
    return keeping_best(Path(os.environ["RUN_FOLDER"]))


def test_any_other_file_is_refused(check, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("RUN_FOLDER", folder)
        file = Path(folder, NATIVE_FILE)
        file.write_text("three weeks of training")

        with pytest.raises(UsageError, match=r"a callback writes .*working folder"):
            check(in_the_environment)

        assert file.read_text() == "three weeks of training"


class Annealing(callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.model.layers[1].rate = 0.1 + epoch / 100


@pytest.mark.skipif(not KERAS_3, reason="Keras 2's Dropout may keep its rate in a generator")
def test_what_a_callback_sets_anew_in_each_epoch_need_not_be_saved(check):
    assert check(Annealing).ok


def scoring(epoch, logs):
    logs["val_score"] = float(epoch)


def watching_own_score():
    stopping = callbacks.EarlyStopping("val_score", patience=1, mode="max")
    return [callbacks.LambdaCallback(on_epoch_end=scoring), stopping]


def with_fixed_threshold():
    options = {"save_best_only": True, "save_weights_only": True, "initial_value_threshold": 0.3}
    return [callbacks.ModelCheckpoint("best.weights.h5", **options)]


@pytest.mark.tf_requires(tf=">=2.15")
@pytest.mark.parametrize("make_callbacks", [watching_own_score, with_fixed_threshold])
def test_each_watched_value_gets_its_plateau(check, make_callbacks):
    (failure,) = check(make_callbacks).failures

    assert ".best was" in failure.diagnosis.cause


SHARED = callbacks.TerminateOnNaN()
STRENGTH = tf.Variable(0.0)


class Meddling(callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        STRENGTH.assign(epoch + 1.0)

    def on_train_end(self, logs=None):
        self.model.layers[0].trainable = False


def meddling():
    return [SHARED, Meddling(), callbacks.CSVLogger("logs/train.csv")]


def test_what_callbacks_change_is_put_back(check, tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    monkeypatch.chdir(tmp_path)
    subject = model()

    assert check(meddling, subject).ok

    assert len(subject.trainable_weights) == 4
    assert (float(STRENGTH), SHARED.model) == (0, None)
    assert list((tmp_path / "logs").iterdir()) == []


def reading(key_file):
    assert Path(key_file).read_text() == "hunter2"
    return impatient()


def test_a_file_that_is_only_read_stays_out_of_the_bundle(check, tmp_path):
    (tmp_path / "key").write_text("hunter2")

    (failure,) = check(functools.partial(reading, str(tmp_path / "key"))).failures

    bundle = Path(failure.message.split()[-1])
    assert (bundle / "manifest.json").exists()
    assert not any(b"hunter2" in file.read_bytes() for file in bundle.rglob("*") if file.is_file())


def starting_a_program():
    return [callbacks.LambdaCallback(on_epoch_end=lambda *_: subprocess.run(["true"]))]


def writing_above():
    return [callbacks.CSVLogger("../log.csv")]


def too_patient():
    return [callbacks.EarlyStopping(patience=10_000)]


@pytest.mark.parametrize(
    ("make_callbacks", "options", "problem"),
    [
        ([callbacks.History()], {}, "a function that makes them"),
        (impatient, {"targets": None}, "needs targets"),
        (impatient, {"formats": "frozen", "allow": "resume-not-checked"}, "gives back a model"),
        (model, {}, "must return a list of Keras callbacks"),
        pytest.param(
            starting_a_program,
            {},
            "a callback runs",
            marks=pytest.mark.skipif(sys.version_info < (3, 8), reason="no audit hook"),
        ),
        (writing_above, {}, "inside the working folder"),
        (too_patient, {}, "the limit is 500"),
    ],
)
def test_misuse_is_named(check, make_callbacks, options, problem):
    with pytest.raises(UsageError, match=problem):
        check(make_callbacks, **options)
