"""One side of a census: the first writes its arrays down, and the others compare their own.

`python -m studies.census.sides record NAME`, or `compare NAME RESULT`. Both name files in
build/census.
"""

from __future__ import annotations

import sys
import warnings
from typing import Iterator

import keras
import numpy as np
import tensorflow as tf

from . import functions, layers, measure, names, results
from .explained import COMPUTE_NOTHING
from .trial import Trial

_TRIALS = {
    "layers": layers.trials,
    "activations": functions.activation_trials,
    "losses": functions.loss_trials,
}
#: The backend's version, and Keras's.
_VERSIONS = [sys.modules[keras.backend.backend()].__version__, keras.__version__]


def record(side: str) -> None:
    public, aliases = names.public(), names.aliases()
    arrays, rejected = {}, {}
    for index, trial in enumerate(_trials(public, aliases)):
        try:
            arrays.update({f"{index}:{key}": one for key, one in measure.run(trial).items()})
        except Exception as error:
            rejected[trial.id] = measure.error_text(error)
    np.savez(results.FOLDER / f"{side}.npz", **arrays)
    results.write(f"{side}.json", [_VERSIONS, public, aliases, rejected])


def compare(side: str, result: str) -> None:
    versions, public, aliases, rejected = results.read(f"{side}.json")
    stored: dict[int, measure.Arrays] = {}
    for name, array in np.load(results.FOLDER / f"{side}.npz").items():
        index, _, key = name.partition(":")
        stored.setdefault(int(index), {})[key] = array
    gone = {name: names.find(name, tf.keras) is not None for name in public if not names.find(name)}
    found = [
        _result(trial, stored[index])
        for index, trial in enumerate(_trials(public, aliases))
        if trial.id not in rejected and trial.subject not in gone
    ]
    rejected = {id: text for id, text in rejected.items() if id.partition("(")[0] not in gone}
    census = results.Census([versions, _VERSIONS], public, aliases, gone, rejected, found)
    results.write(f"{result}.json", census._asdict())


def _trials(public: names.Names, aliases: dict[str, str]) -> Iterator[Trial]:
    seen = set()
    for subject in sorted(public.keys() - aliases.keys() - COMPUTE_NOTHING):
        namespace, _, name = subject.partition(".")
        for trial in _TRIALS[namespace](name, public[subject]):
            if trial.id not in seen:
                seen.add(trial.id)
                yield trial


def _result(trial: Trial, old: measure.Arrays) -> results.Result:
    try:
        new = measure.run(trial, old)
    except Exception as error:
        differences = {"error": measure.error_text(error)}
    else:
        differences = results.differences(old, new, trial.random)
    arguments = list(trial.arguments)
    return results.Result(
        trial.id, trial.subject, arguments, trial.given, trial.random, differences
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tf.get_logger().setLevel("ERROR")
    task, *files = sys.argv[1:]
    {"record": record, "compare": compare}[task](*files)
