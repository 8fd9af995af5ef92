"""Files are made and run as their consumers make and run them."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, export, keras
from pytest_tfcompat import UsageError
from pytest_tfcompat.formats import ONNX, KerasArchive, TFLite, Weights, litert
from tests.models import FEATURES, around, mlp, scaled_model

pytestmark = pytest.mark.tf_requires(tf=">=2.15")
needs_export = pytest.mark.tf_requires(keras=">=3.13")


def towers(*names):
    inputs = [keras.Input((4,), name=name) for name in names]
    joined = keras.layers.Concatenate()(inputs)
    return keras.Model(inputs, {key: keras.layers.Dense(2)(joined) for key in ("y", "b")})


def converter_of(model, folder):
    export(model, folder)
    return tf.lite.TFLiteConverter.from_saved_model(str(folder))


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])
def test_reordered_inputs_warn_when_the_users_own_conversion_has_them(
    tf_roundtrip, tmp_path, names
):
    content = converter_of(towers(*names), tmp_path).convert()
    listed = [one["name"] for one in litert._interpreter(content).get_input_details()]

    report = tf_roundtrip(towers(*names), formats="tflite")

    is_reordered = listed != [f"serving_default_{name}:0" for name in names]
    assert [warning.id for warning in report.warnings] == ["inputs-reordered"] * is_reordered


def test_tflite_gives_the_numbers_of_the_usual_route(tmp_path):
    """With dynamic quantisation, the default delegate rounds otherwise than the plain kernels."""
    converter = converter_of(around(keras.layers.Dense(64), shape=(64,)), tmp_path)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    content, row = converter.convert(), np.linspace(-1, 3, 64, dtype="float32")[None]
    usual = litert._interpreter(content)
    usual.allocate_tensors()
    usual.set_tensor(usual.get_input_details()[0]["index"], row)
    usual.invoke()

    ours = litert.load(content, None, None).call(row)

    assert np.array_equal(ours, usual.get_tensor(usual.get_output_details()[0]["index"]))


@pytest.mark.parametrize("dtype", [tf.int8, tf.uint8])
def test_quantised_inputs_and_outputs_are_scaled(tf_roundtrip, tmp_path, dtype):
    model, file = mlp(), tmp_path / "model.tflite"
    converter = converter_of(model, tmp_path / "export")
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    rows = np.random.default_rng(0).uniform(-1, 1, (200, 4)).astype("float32")
    converter.representative_dataset = lambda: ([row[None]] for row in rows)
    converter.inference_input_type = converter.inference_output_type = dtype
    file.write_bytes(converter.convert())

    assert tf_roundtrip.matches(file, model, rows[:8], atol=0.05).warnings == []
    assert tf_roundtrip.matches(model, file, rows[:8], atol=0.05).warnings == []
    assert tf_roundtrip(file, np.arange(12).reshape(3, 4).astype(dtype.as_numpy_dtype) * 9)


@needs_export
@pytest.mark.parametrize("kind", [TFLite, ONNX])
def test_the_route_of_keras_pairs_several_inputs_and_outputs(tf_roundtrip, kind):
    if kind is ONNX:
        pytest.importorskip("tf2onnx")

    assert tf_roundtrip(towers("z", "a", "m"), formats=kind(route=" Export"))


@needs_export
def test_the_route_of_keras_quantises(tf_roundtrip):
    assert tf_roundtrip.check(mlp(), formats=TFLite(route="export", quantize="int8")).failures
    assert tf_roundtrip(mlp(), formats=TFLite(route="export", quantize="int8", rtol=0.2))


def test_options_that_do_not_apply_are_named(tf_roundtrip):
    with pytest.raises(UsageError, match="unknown route"):
        TFLite(route="keras")
    with pytest.raises(UsageError, match="size in GB"):
        Weights(max_shard_size="1GB")
    of_keras_3 = [TFLite(route="export"), KerasArchive(zipped=False), Weights(max_shard_size=1)]
    for format in ["keras_saved_model"] if KERAS_3 else of_keras_3:
        with pytest.raises(UsageError, match=r"Keras [23]"):
            tf_roundtrip(mlp(), formats=format)


@needs_export
def test_an_onnx_file_takes_its_external_data_along(tf_roundtrip, tmp_path):
    onnx = pytest.importorskip("onnx")
    model, file = mlp(), tmp_path / "model.onnx"
    model(FEATURES)
    model.export(str(file), format="onnx")
    options = {"save_as_external_data": True, "location": "my weights.bin", "size_threshold": 0}
    onnx.save(onnx.load(file), file, **options)

    assert tf_roundtrip.matches(file, model)
    (tmp_path / "my weights.bin").unlink()
    (failure,) = tf_roundtrip.check(file).failures
    assert "my weights.bin is missing" in failure.message


@needs_export
def test_a_keras_folder_and_shards_hold_what_the_single_files_do(tf_roundtrip):
    wide = around(*(keras.layers.Dense(64) for _ in range(4)))

    assert tf_roundtrip(wide, formats=[KerasArchive(zipped=False), Weights(max_shard_size=2e-5)])
    (failure,) = tf_roundtrip.check(scaled_model(), formats=KerasArchive(zipped=False)).failures
    assert failure.diagnosis.id == "config-drops-argument"


@needs_export
def test_a_keras_folder_is_found_among_saved_models(project):
    mlp().save(project.path / "releases" / "seven", zipped=False)

    project.run("--tf-models=releases").assert_outcomes(passed=1)


@pytest.mark.tf_requires(keras="2")
def test_keras_2_revives_a_saved_model(tf_roundtrip, tmp_path):
    model = mlp()
    export(model, tmp_path)

    assert tf_roundtrip(model, FEATURES, formats="keras_saved_model")
    report = tf_roundtrip(tmp_path, formats=["keras_saved_model", "h5"])
    assert [result.format for result in report.results] == ["keras_saved_model", "h5"]
    assert tf_roundtrip(tmp_path, formats="keras_saved_model", method="serving_default")
    assert tf_roundtrip(keras.models.load_model(tmp_path), method="serving_default")
