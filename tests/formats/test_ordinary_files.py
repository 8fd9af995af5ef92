"""Files as people have them pass, and one that gets no fitting inputs is not called broken."""

import importlib.util

import numpy as np
import pytest
import tensorflow as tf

from cases.serving.session_exports import export_graph, weighted
from cases.support import keras
from pytest_tfcompat import RoundTripError, UsageError
from pytest_tfcompat.formats import Frozen, tflite_ops
from tests.files import ROWS, to_tflite, v1, write_graph, write_module

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def warned(report):
    return [warning.id for warning in report.warnings]


def running_total(folder, keeps=1.0):
    """A TFLite file that adds each input to a variable."""
    module = tf.Module()
    module.total = tf.Variable(tf.zeros([1, 4]))

    @tf.function(input_signature=[tf.TensorSpec([1, 4], name="x")])
    def add(x):
        return module.total.assign(keeps * module.total + x) + 0.0

    module.add = add
    tf.saved_model.save(module, str(folder), signatures=add)
    return to_tflite(folder)


def test_a_tflite_file_with_state_passes_and_its_state_is_compared(tf_roundtrip, tmp_path):
    total, fading = running_total(tmp_path / "total"), running_total(tmp_path / "fading", 0.5)

    tf_roundtrip(total)
    tf_roundtrip.matches(total, total)
    with pytest.raises(RoundTripError, match="differs"):
        tf_roundtrip.matches(fading, total)


def test_state_that_the_reference_lacks_fails_unless_the_client_resets_it(tf_roundtrip, tmp_path):
    total = running_total(tmp_path / "total")
    stateless = tf.function(lambda x: x + 0.0, input_signature=[tf.TensorSpec([None, 4])])

    with pytest.raises(RoundTripError, match=r"(?s)tflite-keeps-state.*interpreter-state.*proof"):
        tf_roundtrip.matches(total, stateless, ROWS)
    tf_roundtrip.matches(total, stateless, ROWS, allow="interpreter-state")


def test_a_graph_that_was_frozen_whole_passes(tf_roundtrip, tmp_path):
    """It has a conditional of TF1, dropout, a summary, and no shape for its settings."""

    def build():
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        keep = v1.placeholder(tf.float32, name="keep")
        is_training = v1.placeholder(tf.bool, name="is_training")
        dropped = v1.nn.dropout(x, keep_prob=keep)
        y = tf.cond(is_training, lambda: dropped * 2, lambda: dropped * 3)
        v1.summary.scalar("mean", tf.reduce_mean(y))
        tf.identity(y, name="y")

    v1.disable_control_flow_v2()
    try:
        file = write_graph(tmp_path / "model.pb", build)
    finally:
        v1.enable_control_flow_v2()

    tf_roundtrip(file)
    with pytest.raises(UsageError, match=r"no tensor 'z'; those at its end: y$"):
        tf_roundtrip(file, formats=Frozen(outputs="z"))


def test_named_outputs_need_only_their_own_inputs(tf_roundtrip, tmp_path):
    def build():
        scores = tf.sigmoid(v1.placeholder(tf.float32, [None, 4], name="x"), name="scores")
        tf.reduce_sum(scores - v1.placeholder(tf.float32, [None, 4], name="labels"), name="loss")

    file = write_graph(tmp_path / "model.pb", build)

    tf_roundtrip(file, {"x": ROWS}, formats=Frozen(outputs="scores"))
    with pytest.raises(UsageError, match="labels"):
        tf_roundtrip(file, {"x": ROWS})


def test_an_input_without_a_shape_gets_that_of_its_first_product(tf_roundtrip, tmp_path):
    def build():
        tf.matmul(v1.placeholder(tf.float32, name="x") - 0.5, ROWS)

    assert warned(tf_roundtrip(write_graph(tmp_path / "model.pb", build))) == []


def test_a_file_that_refuses_generated_inputs_is_not_checked(tf_roundtrip, tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None, 4], name="rate")
        with tf.control_dependencies([tf.debugging.assert_greater(x, 100.0)]):
            tf.identity(x, name="y")

    file = write_graph(tmp_path / "model.pb", build)

    with pytest.raises(UsageError, match=r"for rate \(float32 \[None, 4\]\): pass inputs"):
        tf_roundtrip.check(file)
    tf_roundtrip(file, ROWS + 200)


def test_a_file_whose_weights_are_nan_fails(tf_roundtrip, tmp_path):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, use_bias=False)])
    model.set_weights([np.full((4, 2), np.nan)])
    model.save(tmp_path / "model.h5")

    (failure,) = tf_roundtrip.check(tmp_path / "model.h5").failures

    assert "only NaN" in failure.message


def test_a_long_input_is_tried(tf_roundtrip, tmp_path):
    def build():
        tf.reshape(v1.placeholder(tf.float32, [None, None], name="sound")[:, :5000], [-1, 5000])

    tf_roundtrip(write_graph(tmp_path / "model.pb", build))


def test_one_row_is_tried_where_the_batch_axis_is_only_declared_free(tf_roundtrip, tmp_path):
    def build():
        tf.reshape(v1.placeholder(tf.float32, [None, 4], name="x"), [2, 2])

    assert warned(tf_roundtrip(write_graph(tmp_path / "model.pb", build))) == ["one-batch-size"]


def scores_of_examples(weight):
    def serve(x):
        spec = {
            "age": tf.io.FixedLenFeature([2], tf.float32),
            "tags": tf.io.VarLenFeature(tf.string),
            "visits": tf.io.RaggedFeature(tf.int64),
        }
        features = tf.io.parse_example(x, spec)
        visits = tf.cast(features["visits"].row_lengths(), tf.float32)
        return {"y": weight * tf.reduce_sum(features["age"], 1) / visits}

    return serve


def test_examples_are_made_from_the_graphs_own_parser(tf_roundtrip, tmp_path):
    spec = tf.TensorSpec([None], tf.string, name="x")
    old = write_module(tmp_path / "old", spec, serving_default=scores_of_examples(1.0))
    new = write_module(tmp_path / "new", spec, serving_default=scores_of_examples(2.0))

    assert warned(tf_roundtrip(old, formats="saved_model")) == []
    with pytest.raises(RoundTripError, match="differs"):
        tf_roundtrip.matches(new, old)


def test_an_image_is_made_for_a_graph_that_decodes_one(tf_roundtrip, tmp_path):
    def build():
        pixels = tf.io.decode_png(v1.placeholder(tf.string, name="file"), channels=3)
        tf.reduce_mean(tf.cast(pixels, tf.float32), [0, 1])

    tf_roundtrip(write_graph(tmp_path / "model.pb", build))


def counting(step):
    def compute(features):
        calls = v1.Variable(0.0, use_resource=False, name="calls")
        return v1.assign_add(calls, step * tf.reduce_sum(features))

    return compute


def test_a_saved_model_that_only_a_session_loads_passes_with_a_warning(tf_roundtrip, tmp_path):
    folder = export_graph(tmp_path / "ones", counting(1.0))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.saved_model.load(str(folder))

    assert "only-in-session" in warned(tf_roundtrip(folder))
    assert not tf_roundtrip.check(folder, allow="serving").ok
    with pytest.raises(RoundTripError, match="differs"):
        tf_roundtrip.matches(export_graph(tmp_path / "twos", counting(2.0)), folder)


def test_a_saved_model_without_the_default_signature_passes(tf_roundtrip, tmp_path):
    folder = write_module(tmp_path / "export", predict=lambda x: {"y": x * 2})

    assert warned(tf_roundtrip(folder, formats="saved_model")) == ["no-serving-signature"]


def test_the_newest_version_stands_for_a_servers_folder(tf_roundtrip, tmp_path):
    export_graph(tmp_path / "9", weighted, tags=["train"])
    export_graph(tmp_path / "10", weighted)
    tf_roundtrip(tmp_path, formats="saved_model")

    (tmp_path / "11" / "variables").mkdir(parents=True)
    with pytest.raises(UsageError, match="11 is no whole model"):
        tf_roundtrip(tmp_path)


def test_ops_that_the_server_links_need_their_library(tf_roundtrip, tmp_path):
    def build():
        tf.strings.strip(v1.placeholder(tf.string, [None], name="text"), name="folded")

    file = write_graph(tmp_path / "model.pb", build)
    graph_def = v1.GraphDef.FromString(file.read_bytes())
    graph_def.node[-1].op = "CaseFoldUTF8"
    file.write_bytes(graph_def.SerializeToString())

    if importlib.util.find_spec("tensorflow_text"):
        tf_roundtrip(file)
    else:
        with pytest.raises(UsageError, match="ops of tensorflow_text"):
            tf_roundtrip(file)


def with_further_signature(folder, further, spec=None):
    """A TFLite file with the signature `a`, which runs, and `b`, whose ops may be any."""
    module = tf.Module()
    rows = tf.TensorSpec([None, 4], name="x")
    module.a = tf.function(lambda x: x * 2, input_signature=[rows])
    module.b = tf.function(further, input_signature=[spec or rows])
    tf.saved_model.save(module, str(folder), signatures={"a": module.a, "b": module.b})
    return tf.lite.TFLiteConverter.from_saved_model(str(folder))


def test_a_tflite_signature_that_writes_a_file_is_not_run(tf_roundtrip, tmp_path, monkeypatch):
    def save(path):
        tf.raw_ops.Save(filename=path, tensor_names=["w"], data=[tf.ones(2)])
        return path

    converter = with_further_signature(tmp_path / "source", save, tf.TensorSpec([], tf.string))
    converter.target_spec.supported_ops |= {tf.lite.OpsSet.SELECT_TF_OPS}
    content, file = converter.convert(), tmp_path / "train.tflite"
    file.write_bytes(content)

    assert tflite_ops.written_file(content, "a") is None
    assert tflite_ops.written_file(content, "b") == "a file, with the op Save"
    if not tflite_ops.has_litert():  # LiteRT runs no file with TensorFlow's kernels.
        monkeypatch.chdir(tmp_path)
        assert warned(tf_roundtrip(file)) == ["serving-not-checked"]
        assert sorted(path.name for path in tmp_path.iterdir()) == ["source", "train.tflite"]


def test_a_further_tflite_signature_that_lacks_a_kernel_fails(tf_roundtrip, tmp_path):
    converter = with_further_signature(tmp_path / "source", lambda x: tf.math.digamma(x))
    converter.allow_custom_ops = True
    file = tmp_path / "custom.tflite"
    file.write_bytes(converter.convert())

    with pytest.raises(RoundTripError, match=r"(?s)calling the signature b failed.*custom-op"):
        tf_roundtrip(file)


@pytest.mark.parametrize("source", ["default", "constant", "summarised"])
def test_no_output_of_a_frozen_graph_is_left_out(tf_roundtrip, tmp_path, source):
    def write(name, factor):
        def build():
            x = v1.placeholder(tf.float32, [None, 4], name="x")
            tf.identity(x + 1, name="box")
            default = v1.placeholder_with_default(tf.ones([1, 4]), [None, 4], name="extra/in")
            value = {"default": default, "constant": tf.ones([4]), "summarised": x}[source]
            y = tf.multiply(value, factor, name="head/y" if source == "default" else "y")
            if source == "summarised":
                v1.summary.histogram("histogram", y)

        return write_graph(tmp_path / name, build)

    with pytest.raises(RoundTripError, match=r"y(_1)?:0' differs"):
        tf_roundtrip.matches(write("new.pb", -7.0), write("old.pb", 2.0))


def test_a_saved_model_with_only_functions_asks_for_one(tf_roundtrip, tmp_path):
    module, specs = tf.Module(), [tf.TensorSpec([None, 4])]
    module.encode = tf.function(lambda x: x * 2, input_signature=specs)
    module.decode = tf.function(lambda x: x / 2, input_signature=specs)
    tf.saved_model.save(module, str(tmp_path))

    with pytest.raises(UsageError, match=r"no signature, and the functions \w+code, .*method="):
        tf_roundtrip(tmp_path, ROWS)
