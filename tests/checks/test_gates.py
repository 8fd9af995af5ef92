"""A file's interface, and `top1`, `labels` and `interface_only`."""

import numpy as np
import pytest
import tensorflow as tf

from pytest_tfcompat import RoundTripError, UsageError
from tests.files import (
    ROWS,
    classifier,
    exported,
    write_doubling_graph,
    write_module,
    write_onnx,
    write_tflite,
)

pytestmark = pytest.mark.tf_requires(tf=">=2.15")
LINE = np.linspace(-1, 1, 100, dtype="float32")[:, None]
LABELS = (LINE[:, 0] < 0).astype(int)


def doubled(x):
    return {"y": x * 2}


@pytest.fixture(scope="module")
def lite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lite")
    one_row = tf.TensorSpec([1, 4], name="x")
    return {
        "float": write_tflite(folder / "float", serving_default=doubled),
        "one row": write_tflite(folder / "one_row", one_row, serving_default=doubled),
        "int8": write_tflite(folder / "int8", None, ROWS, serving_default=doubled),
        "wider int8": write_tflite(folder / "wider", None, 2 * ROWS, serving_default=doubled),
    }


@pytest.mark.parametrize(
    ("new", "old", "line"),
    [
        ("int8", "float", r"\+   input x: int8 \[None, 4\]"),
        ("one row", "float", r"\+   input x: float32 \[1, 4\]"),
        ("wider int8", "int8", r"input x had scale 0.003\d+ and zero point -128, and has 0.007"),
    ],
)
def test_a_tflite_file_keeps_its_dtypes_free_axes_and_scales(tf_roundtrip, lite, new, old, line):
    with pytest.raises(RoundTripError, match=line):
        tf_roundtrip.matches(lite[new], lite[old], ROWS, rtol=0.1)

    allow = ["interface-changed", "scale-changed"]
    tf_roundtrip.matches(lite[new], lite[old], ROWS, rtol=0.1, allow=allow)


def test_a_freed_axis_breaks_no_client(tf_roundtrip, lite):
    tf_roundtrip.matches(lite["float"], lite["one row"])


def test_every_signature_is_compared_and_a_new_one_is_welcome(tf_roundtrip, tmp_path):
    old = write_tflite(tmp_path / "old", encode=doubled, score=lambda x: {"y": x + 1})
    functions = {"decode": lambda x: {"y": -x}, "encode": doubled}
    same = write_tflite(tmp_path / "same", **functions, score=lambda x: {"y": x + 1})
    wrong = write_tflite(tmp_path / "wrong", **functions, score=lambda x: {"y": x + 2})

    tf_roundtrip.matches(same, old)
    with pytest.raises(RoundTripError, match="in the signature score"):
        tf_roundtrip.matches(wrong, old)
    with pytest.raises(RoundTripError, match="- signature decode"):
        tf_roundtrip.matches(old, same)
    tf_roundtrip(same, method="score")


def test_an_onnx_file_keeps_the_order_of_its_outputs(tf_roundtrip, tmp_path):
    old = write_onnx(tmp_path / "old.onnx", {"a": "Exp", "b": "Neg"})
    swapped = write_onnx(tmp_path / "swapped.onnx", {"b": "Neg", "a": "Exp"})
    longer = write_onnx(tmp_path / "longer.onnx", {"a": "Exp", "b": "Neg", "c": "Abs"})
    renamed = write_onnx(tmp_path / "renamed.onnx", {"output_1": "Neg", "output_2": "Exp"})

    with pytest.raises(RoundTripError, match="order of the outputs: b, a"):
        tf_roundtrip.matches(swapped, old)
    with pytest.raises(RoundTripError, match="output 'a' differs"):
        tf_roundtrip.matches(renamed, old, allow="serving-names-changed")
    tf_roundtrip.matches(longer, old)


def test_a_frozen_graph_keeps_its_free_axes(tf_roundtrip, tmp_path):
    old = write_doubling_graph(tmp_path / "old.pb", (None, None))

    with pytest.raises(RoundTripError, match=r"\+   input x:0: float32 \[None, 4\]"):
        tf_roundtrip.matches(write_doubling_graph(tmp_path / "new.pb"), old, ROWS)


def test_quantisation_is_named_and_top1_accepts_it(tf_roundtrip, lite, tmp_path):
    source = write_module(tmp_path / "source", serving_default=doubled)

    with pytest.raises(RoundTripError, match=r"(?s)is quantised, and rounds.*quantisation-error"):
        tf_roundtrip.matches(lite["int8"], source, ROWS)
    with pytest.raises(RoundTripError, match="quantised for inputs from 0 to"):
        tf_roundtrip.matches(lite["int8"], source, 255 * ROWS)
    tf_roundtrip.matches(lite["int8"], source, ROWS, top1=1.0)


def test_top1_is_the_share_of_rows_that_keep_their_class(tf_roundtrip):
    old, shifted = classifier([1, -1]), classifier([3, -3])
    new = tf.function(lambda x: shifted(x - 0.1))

    tf_roundtrip.matches(new, old, LINE, top1=0.95)
    with pytest.raises(RoundTripError, match="agrees in 95 of 100 rows"):
        tf_roundtrip.matches(new, old, LINE, top1=0.96)


@pytest.mark.parametrize(
    "labels",
    [LABELS, LABELS.tolist(), LABELS[:, None].astype("float32"), np.eye(2)[LABELS]],
    ids=["classes", "list", "column", "one-hot"],
)
def test_the_accuracy_may_fall_by_max_drop(tf_roundtrip, labels):
    old, shifted = classifier([1, -1]), classifier([3, -3])
    new = tf.function(lambda x: shifted(x - 0.1))

    tf_roundtrip.matches(new, old, LINE, labels=labels, max_drop=0.05)
    with pytest.raises(RoundTripError, match=r"100\.00% in the reference, 95\.00% in the subject"):
        tf_roundtrip.matches(new, old, LINE, labels=labels, max_drop=0.04)


def test_labels_come_from_all_batches_of_a_dataset(tf_roundtrip):
    data = tf.data.Dataset.from_tensor_slices((LINE, LABELS)).batch(40)
    old = classifier([1, -1])
    new = tf.function(lambda x: old(tf.where(x > 0.9, -x, x)))

    tf_roundtrip.matches(new, old, data, labels=True, batches=2)
    with pytest.raises(RoundTripError, match="accuracy on 100 rows"):
        tf_roundtrip.matches(new, old, data, labels=True, batches=3)


def test_interface_only_takes_other_values_and_no_other_shape(tf_roundtrip, tmp_path):
    old = exported(classifier([1, -1]), tmp_path / "old")
    wide = tf.function(lambda x: tf.concat([x, x, x], 1))

    tf_roundtrip.matches(classifier([-1, 1]), old, interface_only=True)
    with pytest.raises(RoundTripError, match="shape"):
        tf_roundtrip.matches(wide, old, LINE, interface_only=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_drop": 0.1}, "max_drop needs labels"),
        ({"top1": 95}, "from 0 to 1"),
        ({"top1": 0}, "any model would pass"),
        ({"top1": 0.9, "inputs": None}, "generated inputs"),
        ({"top1": 0.9, "interface_only": True}, "cannot go with"),
        ({"labels": LABELS[:50]}, "50 labels do not fit 100 rows"),
        ({"labels": LABELS + 1}, "from 0 to 1; got 1 to 2"),
        ({"labels": 1 - LABELS}, "any model would pass"),
        ({"labels": LINE}, "whole numbers"),
    ],
)
def test_a_gate_that_would_prove_nothing_is_refused(tf_roundtrip, options, message):
    with pytest.raises(UsageError, match=message):
        tf_roundtrip.matches(
            classifier([2, -2]), classifier([1, -1]), **{"inputs": LINE, **options}
        )


def test_a_further_signature_keeps_its_names(tf_roundtrip, tmp_path):
    old = write_tflite(tmp_path / "old", call=doubled, embed=lambda x: {"embedding": -x})
    new = write_tflite(tmp_path / "new", call=doubled, embed=lambda x: {"vector": -x})

    with pytest.raises(RoundTripError, match=r"embedding.*vector"):
        tf_roundtrip.matches(new, old)


@pytest.mark.parametrize("write", [write_tflite, write_module])
def test_top1_warns_that_it_does_not_judge_a_further_signature(tf_roundtrip, tmp_path, write):
    old = write(tmp_path / "old", serving_default=doubled, embed=lambda x: {"y": 3 * x})
    new = write(tmp_path / "new", serving_default=doubled, embed=lambda x: {"y": -50 * x})

    (warning,) = tf_roundtrip.matches(new, old, ROWS, top1=1.0).warnings

    assert warning.startswith("of the signature embed, only the interface was compared")


def test_top1_refuses_an_output_that_shows_no_classes(tf_roundtrip):
    price = tf.function(lambda x: 100 + x)
    constant = tf.function(lambda x: 1e6 + 0 * x)

    with pytest.raises(UsageError, match="all of your rows in one class"):
        tf_roundtrip.matches(constant, price, LINE, top1=1.0)


@pytest.mark.parametrize(
    "reshaped",
    [
        lambda x: {"y": tf.reduce_sum(x, 0, keepdims=True)},
        lambda x: {"y": tf.boolean_mask(x, tf.reduce_max(x, 0) > [9, 9, -9, -9], axis=1)},
    ],
    ids=["one row", "columns that it leaves free"],
)
def test_interface_only_holds_the_sizes_that_the_reference_fixes(tf_roundtrip, tmp_path, reshaped):
    old = write_module(tmp_path / "old", serving_default=doubled)
    new = write_module(tmp_path / "new", serving_default=reshaped)

    with pytest.raises(RoundTripError, match="shape"):
        tf_roundtrip.matches(new, old, ROWS, interface_only=True)


def test_an_onnx_classifier_keeps_its_labels(tf_roundtrip, tmp_path):
    onnx = pytest.importorskip("onnx")
    helper, floats = onnx.helper, onnx.TensorProto.FLOAT

    def write(*labels):
        node = helper.make_node(
            "ZipMap", ["x"], ["scores"], domain="ai.onnx.ml", classlabels_strings=labels
        )
        score = helper.make_tensor_type_proto(floats, [])
        row = helper.make_map_type_proto(onnx.TensorProto.STRING, score)
        output = helper.make_value_info("scores", helper.make_sequence_type_proto(row))
        x = helper.make_tensor_value_info("x", floats, [None, 2])
        graph = helper.make_graph([node], "g", [x], [output])
        opsets = [helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.ml", 1)]
        file = tmp_path / f"{'_'.join(labels)}.onnx"
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=7), file)
        return file

    old = write("cat", "dog")

    tf_roundtrip.matches(old, old)
    with pytest.raises(RoundTripError, match="scores_classes"):
        tf_roundtrip.matches(write("dog", "fox"), old)


def test_interface_only_lets_each_output_vary_only_in_its_own_free_sizes(tf_roundtrip, tmp_path):
    def write(name, columns_of_y, columns_of_z):
        def some(x, count):
            return tf.boolean_mask(x, tf.range(tf.size(x[0]) + 0 * tf.shape(x)[0]) < count, axis=1)

        def call(x):
            y = x if columns_of_y == 4 else some(x, columns_of_y)
            return {"y": y, "z": some(x, columns_of_z)}

        return write_module(tmp_path / name, serving_default=call)

    old = write("old", 4, 3)

    tf_roundtrip.matches(write("other_z", 4, 2), old, ROWS, interface_only=True)
    with pytest.raises(RoundTripError, match="output 'y'"):
        tf_roundtrip.matches(write("other_y", 2, 3), old, ROWS, interface_only=True)
