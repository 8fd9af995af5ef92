"""The script that `python -m pytest_tfcompat repro` writes."""

import ast
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from cases.support import KERAS_3, NATIVE, keras, registered
from pytest_tfcompat.cli import main
from pytest_tfcompat.formats import ONNX, KerasArchive, SavedModel, TFLite, Weights
from tests.models import FEATURES, Scale, around, mlp

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def command_under(failure):
    return shlex.split(failure.message.partition("script: ")[2].partition("\n")[0])[3:]


def run(script):
    return subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)


@pytest.mark.slow
def test_the_script_has_one_layer_and_one_row_and_fails_until_the_fault_is_mended(
    tf_roundtrip, tmp_path
):
    # Keras 2 refuses such a name, since it becomes a name scope.
    name = "a'b\"\nraise SystemExit(7) # {x} \\" if KERAS_3 else "my.gain"
    model = around(keras.layers.Dense(4), Scale(3.0, name=name), keras.layers.LayerNormalization())
    (failure,) = tf_roundtrip.check(model, FEATURES, formats=NATIVE).failures
    script = tmp_path / "a script.py"

    assert main([*command_under(failure), f"--output={script}"]) == 0

    text = script.read_text("utf-8")
    nodes = list(ast.walk(ast.parse(text)))
    assert [one for one in ("Dense", "LayerNormalization", "tfcompat") if one in text] == []
    assert not any(isinstance(node, ast.Raise) for node in nodes)
    assert name in [getattr(node, "value", None) for node in nodes]
    assert text.partition("BATCHES = ")[2].partition("\n")[0].count(",") == 4
    broken = run(script)
    assert (broken.returncode, "AssertionError" in broken.stderr) == (1, True)
    script.write_text(text.replace('{"name": self.name}', '{"factor": self.factor}'), "utf-8")
    assert run(script).returncode == 0


class Drawn(keras.layers.Layer):
    """Nothing records its argument, so no script can make it."""

    def __init__(self, source, **kwargs):
        super().__init__(**kwargs)
        self.factor = next(source)

    def call(self, x):
        return x * self.factor


def test_no_script_is_written_that_does_not_show_the_fault(tf_roundtrip, tmp_path, capsys):
    (failure,) = tf_roundtrip.check(around(Drawn(iter([2.0]))), formats=NATIVE).failures
    command = command_under(failure)

    assert main([*command, f"--output={tmp_path / 'script.py'}"]) == 1
    assert "Pass the check a builder" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
    assert main([*command[:2], "--format=Frozen Graph"]) == 2
    assert f"no failure of frozen, only of {NATIVE}" in capsys.readouterr().err


def test_a_file_that_fails_has_no_script(tf_roundtrip, tmp_path):
    mlp().save(tmp_path / "model.keras")
    (tmp_path / "model.keras").write_bytes((tmp_path / "model.keras").read_bytes()[:-200])

    (failure,) = tf_roundtrip.check(tmp_path / "model.keras").failures

    assert "script:" not in failure.message


def script_for(failure, folder):
    """The command writes one only if it fails as the check did."""
    script = folder / "script.py"
    assert main([*command_under(failure), f"--output={script}"]) == 0
    return script.read_text("utf-8")


class Drifts(keras.layers.Layer):
    """Computes something else once it is traced, so that every export of it fails."""

    def call(self, x):
        return x + 0 if tf.executing_eagerly() else 2 * x


def case(make_format, layer, *expected, **requires):
    marks = [pytest.mark.tf_requires(**requires)] if requires else []
    return pytest.param(make_format, layer, expected, marks=marks, id=expected[0])


@pytest.mark.parametrize(
    ("make_format", "layer", "expected"),
    [
        case(lambda: KerasArchive(zipped=False), Scale, "zipped=False", keras=">=3.4"),
        case(lambda: Weights(max_shard_size=1e-6), Scale, "max_shard_size=1e-06", keras=">=3.10"),
        case(
            lambda: SavedModel(options=tf.saved_model.SaveOptions(save_debug_info=True)),
            Drifts,
            "SaveOptions(save_debug_info=True)",
        ),
        case(
            lambda: TFLite(route="export", quantize="float16", rtol=0.01),
            Drifts,
            "'supported_types': [tf.float16]",
            'format="litert"',
            keras=">=3.15",
        ),
        case(lambda: ONNX(route="export", opset=17), Drifts, "opset_version=17", keras=">=3.15"),
    ],
)
def test_the_script_saves_with_the_formats_options(
    tf_roundtrip, tmp_path, make_format, layer, expected
):
    model = around(keras.layers.Dense(4), Scale(3.0) if layer is Scale else layer())
    (failure,) = tf_roundtrip.check(model, FEATURES, formats=make_format()).failures

    text = script_for(failure, tmp_path)

    assert [words for words in expected if words not in text] == []


@pytest.mark.tf_requires(keras=">=3.8")
def test_a_wrong_input_signature_is_in_the_script(tf_roundtrip, tmp_path):
    format = SavedModel(input_signature=[tf.TensorSpec([None, 5])])
    (failure,) = tf_roundtrip.check(mlp(), FEATURES, formats=format).failures

    assert "input_signature=[tf.TensorSpec([None, 5], tf.float32)]" in script_for(failure, tmp_path)


def test_a_signature_that_encloses_the_model_is_in_the_script(tf_roundtrip, tmp_path):
    network, spec = mlp(), tf.TensorSpec([None, 4])

    @tf.function(input_signature=[spec])
    def serve(x):
        return {"both": {"scores": network(x), "inputs": x}}

    format = SavedModel(signatures=serve)
    failures = tf_roundtrip.check(network, FEATURES, formats=format).failures

    assert "make_serve(model)" in script_for(*failures, tmp_path)


def test_options_that_no_script_can_hold_promise_none(tf_roundtrip):
    model = mlp()
    nested = tf.function(lambda x: {"both": {"scores": model(x), "inputs": x}})
    format = SavedModel(signatures=nested.get_concrete_function(tf.TensorSpec([None, 4])))

    (failure,) = tf_roundtrip.check(model, FEATURES, formats=format).failures

    assert "script:" not in failure.message


class WrongInAGraph(keras.layers.Layer):
    def call(self, x):
        return x if tf.executing_eagerly() else -3 * x


def test_the_script_keeps_a_tolerance_that_is_given_beside_top1(tf_roundtrip):
    format = TFLite(quantize="float16", rtol=0.05, top1=0.95)
    (failure,) = tf_roundtrip.check(around(WrongInAGraph()), FEATURES, formats=format).failures

    stored = Path(command_under(failure)[1], "scripts.json").read_text("utf-8")
    assert [plan["closeness"]["rtol"] for plan in json.loads(stored)] == [0.05]


@registered
class PicksColumns(keras.layers.Layer):
    def __init__(self, names, **kwargs):
        super().__init__(**kwargs)
        self.names = list(names)
        self.order = [self.names.index(name) for name in set(names)]

    def call(self, x):
        return tf.gather(x, list(self.order), axis=1)

    def get_config(self):
        return {**super().get_config(), "names": list(self.names)}


def test_the_script_does_not_plant_what_the_constructor_makes(tf_roundtrip, tmp_path):
    model = around(PicksColumns(list("abcdefghijkl")), shape=(12,))
    (failure,) = tf_roundtrip.check(model, formats=NATIVE).failures
    script = tmp_path / "script.py"

    assert main([*command_under(failure), f"--output={script}"]) == 0

    script.write_text(script.read_text("utf-8").replace("set(names)", "sorted(names)"), "utf-8")
    assert run(script).returncode == 0


@registered
class HeavyBall(keras.optimizers.Optimizer):
    def __init__(self, learning_rate=0.05, **kwargs):
        super().__init__(learning_rate=learning_rate, **kwargs)

    def build(self, variables):
        super().build(variables)
        with tf.init_scope():
            self.velocity = [tf.Variable(tf.zeros(weight.shape)) for weight in variables]

    def update_step(self, gradient, variable, learning_rate):
        velocity = self.velocity[self._get_variable_index(variable)]
        self.assign_sub(variable, learning_rate * velocity.assign(0.9 * velocity + gradient))


@pytest.mark.tf_requires(keras=">=3")
def test_the_script_makes_an_optimizer_of_the_projects_own(tf_roundtrip, capsys):
    model = around(keras.layers.Dense(4))
    model.compile(HeavyBall(0.25), "mse")
    (failure,) = tf_roundtrip.check(model, FEATURES, targets=FEATURES, formats=NATIVE).failures

    assert main(command_under(failure)) == 0
    assert "HeavyBall(learning_rate=0.25)" in capsys.readouterr().out
