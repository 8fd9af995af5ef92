"""Runs a short `fit` with a user's callbacks, and notes what happens in each epoch.

Most callbacks act only once training stops improving, which a few steps on one batch never show. So
the callbacks get made-up logs: the values improve, stay on a plateau, and at last improve again.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator

import numpy as np
import tensorflow as tf

from ... import versions
from ...bundle.manifest import Course
from ...bundle.tree import Tree
from ...errors import blame
from ...results import UsageError
from .. import limits, objects, tensors
from ..base import Subject
from ..variables import by_name
from . import training
from .callback_files import WorkingFolder

#: Each logged value, as a multiple of its level on the plateau. It goes both ways, since a callback
#: may watch for a minimum or for a maximum.
_BEFORE_PLATEAU = (1.1, 0.9)
_AFTER_PLATEAU = (0.84, 1.16)
_USUAL_LEVEL = 0.5
#: Callbacks log these, which say nothing of progress.
_REAL_LOGS = ("lr", "learning_rate")
#: The plateau lasts this many epochs longer than any callback waits.
_SPARE_EPOCHS = 3
#: A whole number that a callback holds may be a wait, up to this size. `patience` always is one.
_LONGEST_GUESSED_WAIT = 30
_LONGEST_WAIT = 500
#: The endings of the files that can hold a model. Of a checkpoint of TensorFlow's, the index.
_CHECKPOINTS = (
    *(".keras", ".h5", ".hdf5", ".index", ".pb", ".tflite", ".onnx", ".npz", ".npy", ".ckpt"),
    *(".pkl", ".pickle", ".joblib", ".pt", ".pth", ".safetensors", ".msgpack", ".bin", ".weights"),
)


@dataclass
class Epoch:
    #: From 0, as Keras counts.
    number: int
    learning_rates: list[float]
    #: The checkpoint files that were written or removed, by their paths in the working folder.
    changed_files: list[str] = field(default_factory=list)


def make(make_callbacks: Callable[[], object]) -> list[Any]:
    """Calls the user's function, and returns its callbacks as a list."""
    made = limits.call(make_callbacks)
    callbacks = list(made) if isinstance(made, (list, tuple)) else [made]
    for callback in callbacks:
        if not objects.is_a(callback, "Callback"):
            problem = f"the function returned a {type(callback).__name__}"
            raise UsageError(f"callbacks: {problem}, and must return a list of Keras callbacks")
    return callbacks


def plan(subject: Subject, batch: Tree, callbacks: list[Any]) -> Course:
    """Chooses a plateau that lets each callback run out of patience twice."""
    delay = max([0, *_whole_numbers(callbacks, "start_from_epoch")])
    patience = max([0, *_whole_numbers(callbacks, "patience")])
    if delay + patience > _LONGEST_WAIT:
        problem = (
            f"a callback waits for {delay + patience} epochs, and the limit is {_LONGEST_WAIT}"
        )
        raise UsageError(f"callbacks: {problem}: give it less patience in this test")
    wait = max([0, *map(_epochs_to_act_twice, callbacks)])
    start = delay + len(_BEFORE_PLATEAU)
    end = start + wait + _SPARE_EPOCHS
    return Course(start, end, _can_validate(subject, batch), levels=dict(_levels(callbacks)))


def _levels(callbacks: list[Any]) -> Iterator[tuple[str, float]]:
    """A callback that starts with a value to beat acts only on logs that are better than that."""
    for callback in callbacks:
        name, mode = getattr(callback, "monitor", None), getattr(callback, "mode", "auto")
        for threshold in getattr(callback, "baseline", None), getattr(callback, "best", None):
            if isinstance(name, str) and isinstance(threshold, float) and np.isfinite(threshold):
                is_error = name.endswith(("loss", "error", "mae", "mse"))
                wants_less = mode == "min" or (mode != "max" and is_error)
                margin = abs(threshold) / 2 or _USUAL_LEVEL
                yield name, threshold - margin if wants_less else threshold + margin


def _epochs_to_act_twice(callback: object) -> int:
    """Other numbers, such as a cooldown, may come between the two times."""
    patience = sum(_whole_numbers([callback], "patience"))
    numbers = [
        number for number in _whole_numbers([callback]) if 0 < number <= _LONGEST_GUESSED_WAIT
    ]
    return 2 * patience + max([0, *numbers])


def _whole_numbers(callbacks: list[Any], word: str = "") -> Iterator[int]:
    """Yields those of the attributes whose names hold the word."""
    for callback in callbacks:
        for name, value in vars(callback).items():
            if word in name and type(value) is int:
                yield value


def _can_validate(subject: Subject, batch: Tree) -> bool:
    """A model with a training step of its own may have no step for evaluation."""
    with blame.ignoring_model_errors(), _eagerly():
        limits.call(subject.model.evaluate, _as_dataset(batch), verbose=0)
        return True
    return False


class Run:
    """One call of `fit`, from the epoch at which the course resumes."""

    def __init__(self, subject: Subject, course: Course, folder: WorkingFolder) -> None:
        self.epochs: list[Epoch] = []
        #: Called when each callback has ended an epoch, unless that was the last.
        self.between_epochs: Callable[[int], None] = lambda finished: None
        self._subject, self._course, self._folder = subject, course, folder
        self._file_versions = self._checkpoint_versions()
        self._pinning = contextlib.ExitStack()

    def fit(self, batch: Tree, callbacks: list[Any], first_epoch: int) -> None:
        keras = versions.keras_api(self._subject.keras_flavour())
        before = keras.callbacks.LambdaCallback(on_epoch_end=self._before_callbacks)
        after = keras.callbacks.LambdaCallback(
            on_epoch_begin=self._begin_epoch, on_epoch_end=self._after_callbacks
        )
        # A callback may add a value to the logs, which a later one watches.
        in_turn = [before]
        for callback in callbacks:
            in_turn += [callback, keras.callbacks.LambdaCallback(on_epoch_end=self._make_up_logs)]
        data = _as_dataset(batch)
        with self._pinning, _eagerly():
            limits.call(
                self._subject.model.fit,
                data,
                validation_data=data if self._course.validates else None,
                initial_epoch=first_epoch,
                epochs=self._course.plateau_end + len(_AFTER_PLATEAU),
                callbacks=[*in_turn, after],
                shuffle=False,
                verbose=0,
            )

    def weights(self) -> dict[str, np.ndarray]:
        variables = by_name(self._subject.weights() or ())
        return {name: np.array(variable.read()) for name, variable in variables.items()}

    def _begin_epoch(self, number: int, logs: object) -> None:
        self._subject.reset_recurrent_state()
        self._pinning.enter_context(training.pinned_randomness(self._subject, seed=number + 1))

    def _before_callbacks(self, number: int, logs: dict[str, object]) -> None:
        self._pinning.close()  # It changes layers, and a callback may save the model.
        self.epochs.append(Epoch(number, _learning_rates(self._subject)))
        self._make_up_logs(number, logs)

    def _make_up_logs(self, number: int, logs: dict[str, object]) -> None:
        for name, value in logs.items():
            # A real NaN stays, for the callbacks that act on one.
            is_number = isinstance(value, (float, np.floating)) and np.isfinite(value)
            if is_number and name not in _REAL_LOGS:
                level = self._course.levels.get(name, _USUAL_LEVEL)
                logs[name] = round(level * _share_of_level(self._course, number), 6)

    def _after_callbacks(self, number: int, logs: object) -> None:
        before, now = self._file_versions, self._checkpoint_versions()
        changed = [name for name in {*before, *now} if before.get(name) != now.get(name)]
        self.epochs[-1].changed_files = sorted(changed)
        self._file_versions = now
        if not self._subject.model.stop_training:
            with blame.naming_own_faults():
                self.between_epochs(number + 1)

    def _checkpoint_versions(self) -> dict[str, tuple[int, int]]:
        files = self._folder.versions()
        return {name: version for name, version in files.items() if name.endswith(_CHECKPOINTS)}


def _share_of_level(course: Course, epoch: int) -> float:
    if epoch >= course.plateau_end:
        return _AFTER_PLATEAU[(epoch - course.plateau_end) % len(_AFTER_PLATEAU)]
    to_go = course.plateau_start - epoch
    if 0 < to_go <= len(_BEFORE_PLATEAU):
        return _BEFORE_PLATEAU[-to_go]
    return 1.0


def _learning_rates(subject: Subject) -> list[float]:
    rates = []
    for optimizer in training.optimizers(subject.model):
        rate = getattr(optimizer, "learning_rate", None)
        if objects.is_a(rate, "LearningRateSchedule"):
            rate = blame.call(rate, optimizer.iterations)
        if rate is not None and training.steps_taken(optimizer):
            rates.append(float(tensors.to_array(rate)))
    return rates


def _as_dataset(batch: Tree) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensors(tensors.to_tensors(batch))


@contextlib.contextmanager
def _eagerly() -> Iterator[None]:
    """Seeds reach only eager ops, and the user's model must get no trace."""
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was_eager)
