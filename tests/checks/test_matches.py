"""Two models, each with its own weights: `tf_roundtrip.matches` and the `compare` command."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from cases.support import KERAS_3, keras
from pytest_tfcompat import RoundTripError, UsageError
from pytest_tfcompat.compare.pairing import Nesting
from pytest_tfcompat.isolation import interpreter
from tests.models import (
    FEATURES,
    around,
    attending,
    mlp,
    recurrent,
    scaled_model,
    trained,
    trained_mlp,
    written,
)

pytestmark = pytest.mark.tf_requires(tf=">=2.6")
layers = keras.layers
ROOT = Path(__file__).parents[2]
LABELS = np.linspace(0, 1, 6, dtype="float32").reshape(3, 2)


def towers(names=("user", "item"), heads=("price", "demand")):
    """Its inputs have one shape, and so have its outputs: only names or order tell them apart."""
    inputs = [keras.Input((4,), name=name) for name in names]
    joined = layers.Concatenate()(inputs)
    return trained(keras.Model(inputs, [layers.Dense(2, name=name)(joined) for name in heads]))


def failure_of(tf_roundtrip, *arguments, **options):
    with pytest.raises(RoundTripError) as caught:
        tf_roundtrip.matches(*arguments, **options)
    (failure,) = caught.value.report.failures
    return failure


def warned(report):
    return [warning.id for warning in report.warnings]


@pytest.mark.parametrize(
    ("new", "old"),
    [
        *(("live", "live"), ("live", "native"), ("native", "saved_model"), ("saved_model", "live")),
        *(("tflite", "native"), ("live", "tflite"), ("saved_model", "saved_model")),
    ],
)
def test_any_two_kinds_match_unless_a_weight_differs(tf_roundtrip, tmp_path, new, old):
    reference, changed = written(towers(), old, tmp_path / "old"), towers()
    kernel, bias = changed.get_layer("demand").get_weights()
    kernel[5, 1] += 0.01
    changed.get_layer("demand").set_weights([kernel, bias])

    assert warned(tf_roundtrip.matches(written(towers(), new, tmp_path / "new"), reference)) == []
    failure = failure_of(tf_roundtrip, written(changed, new, tmp_path / "changed"), reference)
    assert (failure.format, failure.stage) == ("match", "compare")


def test_swapped_outputs_do_not_match(tf_roundtrip, tmp_path):
    model = towers()
    swapped = keras.Model(model.inputs, model.outputs[::-1])

    assert failure_of(tf_roundtrip, swapped, model)
    if KERAS_3:  # Keras 2 serves them by their layers' names, which still hold.
        assert failure_of(tf_roundtrip, written(swapped, "tflite", tmp_path), model)


def test_the_layer_and_its_weights_are_named_and_no_cause_is_made_up(tf_roundtrip):
    def build():
        return around(layers.Dense(4), layers.Dense(3, name="middle"), layers.Dense(2))

    reference, port = trained(build()), trained(build())
    port.get_layer("middle").set_weights(build().get_layer("middle").get_weights())
    before = port.get_weights()

    failure = failure_of(tf_roundtrip, port, reference)

    assert "first layer that differs: middle (Dense)" in failure.message
    assert "(2 of 6 weights): middle/kernel, middle/bias" in failure.message
    assert "in the reference" in failure.message
    assert failure.diagnosis is None
    assert all(map(np.array_equal, before, port.get_weights()))


def test_another_argument_is_not_blamed_on_a_config(tf_roundtrip):
    failure = failure_of(tf_roundtrip, trained(scaled_model(2.0)), trained(scaled_model(3.0)))

    assert "'factor' was 3.0 and is 2.0" in failure.message
    assert failure.diagnosis is None


def test_other_weights_that_pair_up_fail_even_if_the_outputs_agree(tf_roundtrip):
    reference = trained(around(layers.Dense(2), layers.Lambda(lambda x: 2 * x)))
    doubled = around(layers.Dense(2, name="head"))
    doubled.set_weights([2 * weight for weight in reference.get_weights()])

    failure = failure_of(tf_roundtrip, doubled, reference)

    assert "(2 of 2 weights): head/kernel, head/bias" in failure.message
    for allow in ("weights", "weights-differ"):
        assert warned(tf_roundtrip.matches(doubled, reference, allow=allow)) == []


def test_weights_that_are_laid_out_otherwise_only_warn(tf_roundtrip):
    reference = trained(around(layers.Dense(3, use_bias=False), layers.Dense(2, use_bias=False)))
    folded = around(layers.Dense(2, use_bias=False))
    folded.set_weights([np.matmul(*reference.get_weights())])

    assert warned(tf_roundtrip.matches(folded, reference)) == ["weights-differ"]


def test_a_further_bias_of_zeros_excuses_no_changed_weight(tf_roundtrip):
    def build(use_bias):
        parts = layers.Embedding(100, 4), layers.Dense(2, use_bias=use_bias)
        return around(*parts, dtype="int32")

    reference, port = trained(build(use_bias=False)), build(use_bias=True)
    table, kernel = reference.get_weights()
    table[90] = 0
    port.set_weights([table, kernel, np.zeros(2)])

    assert "the weights differ" in failure_of(tf_roundtrip, port, reference, np.eye(4)).message


def test_two_saved_models_differ_by_a_row_that_no_input_reaches(tf_roundtrip, tmp_path):
    def exported(name, row):
        model = trained(around(layers.Embedding(100, 2, name="rows"), dtype="int32", name="ids"))
        (table,) = model.get_weights()
        table[90] = row
        model.set_weights([table])
        return written(model, "saved_model", tmp_path / name)

    old, ids = exported("old", 1.0), np.eye(4, dtype="int32")

    assert warned(tf_roundtrip.matches(exported("same", 1.0), old, ids)) == []
    assert "the weights differ" in failure_of(tf_roundtrip, exported("new", 2.0), old, ids).message


def test_a_tolerance_holds_for_the_weights_of_a_rounded_copy(tf_roundtrip):
    reference, rounded = trained_mlp(), mlp()
    rounded.set_weights([weight.astype("float16") for weight in reference.get_weights()])

    assert warned(tf_roundtrip.matches(rounded, reference, rtol=0.01)) == []


def test_a_reference_that_ignores_its_inputs_proves_nothing(tf_roundtrip):
    def build():
        return around(layers.Dense(2, kernel_initializer="zeros"))

    with pytest.raises(UsageError, match="ignores-inputs"):
        tf_roundtrip.matches(build(), build())
    assert tf_roundtrip.matches(build(), build(), allow="ignores-inputs")


def test_a_cap_that_only_pixels_reach_does_not_match(tf_roundtrip):
    capped, free = (trained(around(layers.Dense(8), layers.ReLU(cap))) for cap in (6.0, None))

    assert "on inputs from 0 to 255" in failure_of(tf_roundtrip, capped, free).message
    assert "from 0 to 255" in failure_of(tf_roundtrip, capped, free, rtol=0.05).message


def test_a_difference_on_other_signs_is_found(tf_roundtrip):
    failure = failure_of(tf_roundtrip, around(layers.ReLU()), around(layers.Activation("linear")))

    assert "other signs" in failure.message


def test_ids_come_from_the_side_that_knows_its_vocabulary(tf_roundtrip, tmp_path):
    def build():
        return trained(around(layers.Embedding(50, 2), shape=(30,), dtype="int32"))

    file, port = written(build(), "tflite", tmp_path), build()
    (table,) = port.get_weights()
    table[25:] = 0
    port.set_weights([table])

    assert failure_of(tf_roundtrip, port, file)
    with pytest.raises(UsageError, match="weak-inputs"):
        tf_roundtrip.matches(file, file)
    assert tf_roundtrip.matches(file, file, np.arange(60, dtype="int32").reshape(2, 30) % 50)


def test_a_file_for_one_row_is_called_row_by_row(tf_roundtrip, tmp_path):
    model = trained(around(layers.Reshape((2, 2)), layers.Flatten(), layers.Dense(2)))
    module = tf.Module()
    module.held = [getattr(one, "value", one) if KERAS_3 else one for one in model.weights]
    serve = tf.function(lambda x: model(x), input_signature=[tf.TensorSpec([1, 4])])
    tf.saved_model.save(module, str(tmp_path / "export"), serve)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "export"))
    (tmp_path / "model.tflite").write_bytes(converter.convert())

    assert tf_roundtrip.matches(tmp_path / "model.tflite", model, FEATURES)


def test_a_new_file_may_add_outputs_but_not_rename_them(tf_roundtrip, tmp_path):
    def exported(*heads):
        x = keras.Input((4,), name="x")
        outputs = {name: trained(around(layers.Dense(2)))(x) for name in heads}
        outputs = {name: layers.Activation("linear", name=name)(outputs[name]) for name in heads}
        return written(keras.Model(x, outputs), "saved_model", tmp_path / "-".join(heads))

    old = exported("score")

    assert tf_roundtrip.matches(exported("extra", "score"), old)
    assert "-   output score: float32" in failure_of(tf_roundtrip, exported("rank"), old).message


def compiled(loss="mse", frozen=False, regulariser=None):
    first = layers.Dense(4, kernel_regularizer=regulariser, trainable=not frozen, name="first")
    model = around(first, layers.BatchNormalization(), layers.Dropout(0.5), layers.Dense(2))
    for layer in model.layers:
        trained(layer)
    model.compile("sgd", loss)
    return model


def test_equal_models_have_equal_gradients_despite_dropout(tf_roundtrip):
    assert warned(tf_roundtrip.matches(compiled(), compiled(), FEATURES, targets=LABELS)) == []


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"loss": "mae"}, "the loss differs"),
        ({"regulariser": "l2"}, "the loss differs"),
        ({"frozen": True}, "only the reference trains this weight"),
    ],
)
def test_targets_show_what_outputs_do_not(tf_roundtrip, change, text):
    assert tf_roundtrip.matches(compiled(**change), compiled(), FEATURES)

    failure = failure_of(tf_roundtrip, compiled(**change), compiled(), FEATURES, targets=LABELS)

    assert failure.stage == "train"
    assert text in failure.message


def test_a_stopped_gradient_is_found(tf_roundtrip):
    def build(function):
        model = trained(
            around(layers.Dense(4, name="first"), layers.Lambda(function), layers.Dense(2))
        )
        model.compile("sgd", "mse")
        return model

    halved = build(lambda x: x / 2 + tf.stop_gradient(x / 2))
    failure = failure_of(tf_roundtrip, halved, build(lambda x: x), FEATURES, targets=LABELS)

    assert "the gradient of 'first/kernel' differs" in failure.message


def test_targets_for_a_side_that_cannot_train_are_not_checked(tf_roundtrip, tmp_path):
    file = written(compiled(), "saved_model", tmp_path)

    for sides in [(compiled(), file), (file, compiled())]:
        with pytest.raises(UsageError, match="resume-not-checked"):
            tf_roundtrip.matches(*sides, FEATURES, targets=LABELS)


def test_a_reference_that_does_not_load_is_named(tf_roundtrip, tmp_path):
    (tmp_path / "old.h5").write_bytes(b"no model")

    with pytest.raises(UsageError, match=r"old\.h5 is truncated, damaged or of another") as caught:
        tf_roundtrip.matches(mlp(), tmp_path / "old.h5")

    (result,) = caught.value.report.results
    assert (result.format, result.status) == ("reference", "unchecked")


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"reference_in": "2.15"}, "a live model cannot travel"),
        ({"reference_in": 2.15}, "reference_in: expected a path, or a version as text"),
        ({"load_in": "2.15"}, "load_in needs a path"),
        ({"formats": "keras"}, "unknown argument 'formats'; choose from reference_in"),
    ],
)
def test_misuse_is_named(tf_roundtrip, options, text):
    with pytest.raises(UsageError, match=text):
        tf_roundtrip.matches(mlp(), mlp(), **options)


@pytest.mark.tf_requires(tf="2.22")
@pytest.mark.slow
def test_a_builder_runs_in_another_tensorflow(tf_roundtrip, other_tensorflow):
    assert tf_roundtrip.matches(trained_mlp, trained_mlp, reference_in=other_tensorflow("2.15"))


def command(*arguments):
    words = [sys.executable, "-m", "pytest_tfcompat", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=300)


@pytest.mark.slow
def test_the_command_compares_files_and_its_failure_can_be_repeated(tmp_path):
    old, new = (written(towers(), "native", tmp_path / name) for name in ("old one", "new one"))
    other = written(towers(("item", "user")), "saved_model", tmp_path / "other")
    np.savez(tmp_path / "inputs.npz", item=FEATURES, user=FEATURES[::-1])

    same = command("compare", new, old, f"--inputs={tmp_path / 'inputs.npz'}")
    differs = command("compare", other, old)
    again = command(*shlex.split(differs.stdout.partition("again: ")[2])[3:5])

    assert (same.returncode, same.stdout) == (0, "match: ok\n")
    assert (differs.returncode, again.returncode) == (1, 1)
    assert again.stdout.splitlines()[:2] == differs.stdout.splitlines()[:2]


@pytest.mark.slow
def test_the_command_exits_with_2_where_it_could_not_compare(tmp_path):
    file = written(mlp(), "native", tmp_path)
    (tmp_path / "broken.h5").write_bytes(b"no model")
    np.save(tmp_path / "narrow.npy", FEATURES[:, :3])
    np.savetxt(tmp_path / "rows.csv", FEATURES, delimiter=",")

    broken = command("compare", file, tmp_path / "broken.h5")
    narrow = command("compare", file, file, f"--inputs={tmp_path / 'narrow.npy'}")
    table = command("compare", file, file, f"--inputs={tmp_path / 'rows.csv'}")

    assert [run.returncode for run in (broken, narrow, table)] == [2, 2, 2]
    assert "not checked: the reference does not run" in broken.stdout
    assert "float32 [None, 4]" in narrow.stderr
    assert "rows.csv is no .npy or .npz file" in table.stderr


@given(st.permutations(range(12)))
def test_outputs_under_unknown_names_are_paired_by_value_and_numbered_ones_by_number(order):
    expected = [np.full(2, float(index)) for index in range(12)]
    named = {f"layer{name}": value for name, value in zip(order, expected)}
    numbered = {f"output_{index}": value for index, value in zip(order, expected)}

    assert np.array_equal(Nesting(False, True)(expected, named), expected)
    assert [one[0] for one in Nesting(False, True)(expected, numbered)] == list(np.argsort(order))


def as_tflite(folder, outputs, name="x"):
    """`outputs` gives each output's name and factor."""
    module = tf.Module()
    module.serve = tf.function(
        lambda x: {key: factor * x for key, factor in outputs.items()},
        input_signature=[tf.TensorSpec([None, 4], name=name)],
    )
    tf.saved_model.save(module, str(folder), module.serve)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    (folder / "model.tflite").write_bytes(converter.convert())
    return folder / "model.tflite"


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ({"score": 3.0, "extra": 2.0}, {"score": 2.0}),
        ({"head_1": 3.0, "head_2": 2.0, "cost": 4.0}, {"head_1": 2.0, "head_2": 3.0, "price": 4.0}),
    ],
)
def test_a_name_counts_for_more_than_a_fitting_value(tf_roundtrip, tmp_path, new, old):
    assert failure_of(tf_roundtrip, as_tflite(tmp_path / "a", new), as_tflite(tmp_path / "b", old))


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        (("x", "p"), ("z", "q"), "x to z, p to q"),
        (("x", "top_1"), ("x", "top_5"), "top_1 to top_5"),
        (("x", "embedding"), ("x", "attention"), "embedding to attention"),
    ],
)
def test_a_converted_file_with_other_names_fails(tf_roundtrip, tmp_path, old, new, change):
    old = as_tflite(tmp_path / "old", {old[1]: 2.0}, old[0])
    new = as_tflite(tmp_path / "new", {new[1]: 2.0}, new[0])

    assert change in failure_of(tf_roundtrip, new, old).message
    assert tf_roundtrip.matches(new, old, allow="serving-names-changed")


def test_names_that_keras_generated_only_warn(tf_roundtrip, tmp_path):
    old = as_tflite(tmp_path / "old", {"dense_1": 2.0}, "input_1")
    new = as_tflite(tmp_path / "new", {"output_0": 2.0}, "keras_tensor_4")

    assert warned(tf_roundtrip.matches(new, old)) == ["serving-names-changed"]


def test_every_signature_must_answer_as_before(tf_roundtrip, tmp_path):
    def exported(name, factor):
        module, spec = tf.Module(), [tf.TensorSpec([None, 4], name="x")]
        module.main = tf.function(lambda x: {"y": x + 1}, input_signature=spec)
        module.embed = tf.function(lambda x: {"y": factor * x}, input_signature=spec)
        keys = {"serving_default": module.main, "embed": module.embed}
        tf.saved_model.save(module, str(tmp_path / name), keys)
        return tmp_path / name

    old = exported("old", 2.0)

    assert warned(tf_roundtrip.matches(exported("same", 2.0), old)) == []
    assert "in the signature embed" in failure_of(tf_roundtrip, exported("new", 3.0), old).message


WORDS = [f"w{index}" for index in range(1500)]


@pytest.mark.parametrize(
    "change",
    [
        {"vocabulary": [*WORDS[:1400], WORDS[1401], WORDS[1400], *WORDS[1402:]]},
        {"standardize": None},
        {"output_sequence_length": 20},
    ],
)
def test_a_text_model_is_tried_on_its_whole_vocabulary(tf_roundtrip, change):
    def build(**options):
        words = layers.TextVectorization(
            **{"vocabulary": WORDS, "output_sequence_length": 30, **options}
        )
        summed = layers.Lambda(
            lambda ids: tf.reduce_sum(ids * tf.range(1, 1 + ids.shape[1], dtype=ids.dtype), 1)
        )
        return around(words, summed, shape=(1,), dtype="string")

    assert warned(tf_roundtrip.matches(build(), build())) == []
    assert "whole vocabulary" in failure_of(tf_roundtrip, build(**change), build()).message


def test_a_small_gradient_is_not_hidden_by_a_large_one(tf_roundtrip):
    def build(function):
        faint = layers.Lambda(lambda x: 1 + 1e-5 * function(x))
        model = trained(around(layers.Dense(4, name="first"), faint, layers.Dense(2)))
        model.compile("sgd", "mse")
        return model

    halved = build(lambda x: x / 2 + tf.stop_gradient(x / 2))
    failure = failure_of(tf_roundtrip, halved, build(lambda x: x), FEATURES, targets=LABELS)

    assert "the gradient of 'first/kernel' differs" in failure.message


@pytest.mark.tf_requires(tf="2.22", keras=">=3")
@pytest.mark.parametrize("forgotten", ["masked", "causal"])
def test_a_slip_in_a_port_is_not_blamed_on_keras_3(tf_roundtrip, other_tensorflow, forgotten):
    port, place = attending(**{forgotten: False}), other_tensorflow("2.15")

    assert failure_of(tf_roundtrip, port, attending, reference_in=place).diagnosis is None


@pytest.mark.tf_requires(tf="2.22", keras=">=3")
def test_a_batch_norm_behind_a_recurrent_layer_trains_on_both_sides(tf_roundtrip, other_tensorflow):
    place = other_tensorflow("2.15")

    report = tf_roundtrip.matches(
        recurrent, recurrent, FEATURES, targets=LABELS, reference_in=place
    )

    assert warned(report) == []


@pytest.mark.tf_requires(tf="2.22", keras=">=3")
def test_a_layer_behind_cells_that_one_keras_calls_is_named(tf_roundtrip, other_tensorflow):
    failure = failure_of(
        tf_roundtrip, recurrent(scale=3.0), recurrent, reference_in=other_tensorflow("2.15")
    )

    assert "first layer that differs: rescaling" in failure.message


@pytest.mark.tf_requires(tf="2.22", keras=">=3")
def test_keras_3_runs_a_keras_2_reference_only_if_it_computes_it_alike(
    tf_roundtrip, other_tensorflow, tmp_path
):
    python = interpreter.find(other_tensorflow("2.15")).python
    save = """if True:
        import sys
        from tests.models import around, keras, trained_mlp
        trained_mlp().save(sys.argv[1] + "/plain.h5")
        around(keras.layers.Dense(2, "hard_sigmoid", name="gate")).save(sys.argv[1] + "/gated.h5")
    """
    subprocess.run([python, "-c", save, tmp_path], check=True, timeout=300, cwd=ROOT)

    assert warned(tf_roundtrip.matches(trained_mlp(), tmp_path / "plain.h5")) == []
    with pytest.raises(UsageError, match=r"gate \(Dense\) differently.*other-keras"):
        tf_roundtrip.matches(tmp_path / "gated.h5", tmp_path / "gated.h5")


class Linear(tf.Module):
    def __init__(self, dtype):
        self.kernel = tf.Variable(np.random.default_rng(0).normal(size=(4, 2)).astype(dtype))

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        return tf.matmul(x, tf.cast(self.kernel, tf.float32))


def test_a_saved_model_with_rounded_weights_does_not_match_by_being_coarser(tf_roundtrip, tmp_path):
    for dtype in ("float32", "float16"):
        module = Linear(dtype)
        tf.saved_model.save(module, str(tmp_path / dtype), signatures=module.__call__)

    failure = failure_of(tf_roundtrip, tmp_path / "float16", tmp_path / "float32", FEATURES)

    assert "weights-differ" in failure.message
