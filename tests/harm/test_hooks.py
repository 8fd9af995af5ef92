"""Each hook of a user's that a check calls crashes, exits and hangs, and the run goes on."""

import random
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends signals")

HOOKS = ["constructor", "build", "call", "graph", "variant", "from_config", "load"]
MISDEEDS = ["crash", "exit", "hang"]

LIBRARY = """
import ctypes, os, random, resource, sys, time
from cases.support import registered
from pytest_tfcompat.formats import SavedModel

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
WAYS = {
    "crash": [lambda: ctypes.string_at(0), os.abort],
    "exit": [lambda: os._exit(0), lambda: sys.exit(0)],
    "hang": [lambda: time.sleep(600), lambda: sum(1 for _ in iter(int, 1))],
}
#: True only while the test makes the model, and calls it on its own inputs.
is_own_turn = False


def misbehave(plan, hook):
    if plan["hook"] == hook and not is_own_turn:
        random.Random(plan["seed"]).choice(WAYS[plan["misdeed"]])()


@registered
class Hooked(keras.layers.Layer):
    def __init__(self, plan, **kwargs):
        super().__init__(**kwargs)
        self.plan = dict(plan)
        misbehave(plan, "constructor")

    def build(self, shape):
        misbehave(self.plan, "build")
        self.gain = self.add_weight(name="gain", shape=(4,), initializer="ones")

    def call(self, x):
        if os.getpid() != self.plan["pid"]:
            misbehave(self.plan, "call")
        if not tf.executing_eagerly():
            return self.in_graph(x) * self.gain
        if np.min(x) < 0:
            misbehave(self.plan, "variant")
        return x * self.gain

    def in_graph(self, x):
        if self.plan["hook"] != "graph":
            return x
        if self.plan["misdeed"] == "hang":
            return tf.while_loop(lambda y: tf.reduce_max(y) < np.inf, lambda y: [-y], [x])[0]
        exits = self.plan["misdeed"] == "exit"
        with tf.control_dependencies([tf.raw_ops.Abort(exit_without_error=exits)]):
            return tf.identity(x)

    def compute_output_shape(self, shape):
        return shape

    def get_config(self):
        return {"name": self.name, "plan": dict(self.plan)}

    @classmethod
    def from_config(cls, config):
        misbehave(config["plan"], "from_config")
        return cls(**config)


class HookedFormat(SavedModel):
    name = "hooked"

    def __init__(self, plan):
        self.plan = plan

    def load(self, folder):
        misbehave(self.plan, "load")
        return super().load(folder)
"""

TESTS = """
import os
import library
from cases.support import NATIVE

X = np.random.RandomState(0).rand(3, 4).astype("float32")
MODELS = []


@pytest.mark.parametrize(("misdeed", "seed"), {trials})
def test_check(tf_roundtrip, misdeed, seed):
    plan = dict(hook={hook!r}, misdeed=misdeed, seed=seed, pid=os.getpid())
    library.is_own_turn = True
    inputs = keras.Input((4,))
    gated = keras.layers.Multiply()([keras.layers.Dense(4, "sigmoid")(inputs), inputs])
    model = keras.Model(inputs, library.Hooked(plan)(gated))
    MODELS.append((model, model.get_weights(), model(X).numpy()))
    library.is_own_turn = False
    format = {{"graph": "saved_model", "load": library.HookedFormat(plan)}}.get({hook!r}, NATIVE)
    tf_roundtrip(model, X, formats=[format], timeout=6, strict=True)


def test_each_model_is_as_it_was():
    assert len(MODELS) == 3
    for model, weights, outputs in MODELS:
        np.testing.assert_equal(model.get_weights(), weights)
        np.testing.assert_array_equal(model(X), outputs)
"""


@pytest.mark.tf_requires(tf=">=2.6")
@pytest.mark.parametrize("hook", HOOKS)
def test_the_run_goes_on_and_ends_red(project, hook, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    seeds = random.Random(hook)
    trials = [(misdeed, seeds.randrange(1000)) for misdeed in MISDEEDS]
    project.write(LIBRARY, "library.py")
    project.write(TESTS.format(hook=hook, trials=trials))

    run = project.run("--tf-explain=20")

    assert run.ret == pytest.ExitCode.TESTS_FAILED
    run.assert_outcomes(failed=3, passed=1)
    run.stdout.no_fnmatch_line("*a fault in pytest-tfcompat*")
    # An endless variant is dropped with a warning, which `strict` has made the failure.
    hung = r"\[endless-variant\]" if hook == "variant" else "fresh process timed out"
    # The Abort op calls C's `exit` while TensorFlow's other threads still run. In plain TensorFlow
    # too, they often crash on what it has destroyed before the process is gone.
    exited = "exited early with status 0"
    if hook == "graph":
        exited += "|was killed by signal"
    run.stdout.re_match_lines(
        [
            r"_+ test_check\[crash",
            "E .*was killed by signal",
            r"_+ test_check\[exit",
            f"E .*({exited})",
            r"_+ test_check\[hang",
            f"E .*{hung}",
        ]
    )
