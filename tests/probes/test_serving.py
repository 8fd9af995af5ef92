"""A SavedModel is also run as a server runs it, and a baseline holds its interface."""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import KERAS_3, export, keras
from pytest_tfcompat import UsageError
from pytest_tfcompat.checks import baseline
from pytest_tfcompat.compare import interface
from pytest_tfcompat.compare.interface import Signature, Tensor
from pytest_tfcompat.formats import SavedModel
from pytest_tfcompat.pipeline.request import parse
from pytest_tfcompat.subjects import output_names
from pytest_tfcompat.subjects.kinds.adapt import adapt
from tests.models import FEATURES, mlp

pytestmark = pytest.mark.tf_requires(tf=">=2.6")
ROWS = tf.TensorSpec([None, 4], name="x")


class Scorer(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(np.linspace(-1, 1, 8, dtype="float32").reshape(4, 2))

    @tf.function(input_signature=[ROWS])
    def __call__(self, x):
        return x @ self.kernel


class TwoFunctions(Scorer):
    @tf.function(input_signature=[ROWS])
    def doubled(self, x):
        return 2 * self(x)


class WithHelper(tf.Module):
    """TensorFlow serves the helper, since only that has an input signature."""

    def __init__(self):
        self.scale = tf.Variable(2.0)

    @tf.function(experimental_relax_shapes=True)
    def __call__(self, x):
        return x * self.scale

    @tf.function(input_signature=[ROWS])
    def logarithm(self, x):
        return tf.debugging.check_numerics(tf.math.log(x), "negative")


class HoldsKeras(tf.Module):
    def __init__(self):
        self.net = mlp()

    @tf.function(input_signature=[ROWS])
    def __call__(self, x):
        return self.net(x)


def warned(report):
    return [warning.id for warning in report.warnings]


def served_by(function, spec=ROWS):
    return SavedModel(signatures={"serving_default": tf.function(function, input_signature=[spec])})


def parsed(examples):
    return tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([4], tf.float32)})["x"]


def two_towers(first="user", second="item"):
    inputs = [keras.Input((4,), name=name) for name in (first, second)]
    return keras.Model(inputs, keras.layers.Dense(2)(keras.layers.Concatenate()(inputs)))


@pytest.mark.tf_requires(keras=">=3")
def test_a_fault_that_only_a_server_meets_can_be_left_out(tf_roundtrip):
    (failure,) = tf_roundtrip.check(HoldsKeras(), formats="saved_model").failures

    assert "as a server runs it" in failure.message
    assert 'allow=["serving"]' in failure.message
    assert tf_roundtrip(HoldsKeras(), formats="saved_model", allow="serving")


@pytest.mark.tf_requires(keras=">=3")
def test_a_file_is_served_too(tf_roundtrip, tmp_path):
    tf.saved_model.save(HoldsKeras(), str(tmp_path))

    (failure,) = tf_roundtrip.check(tmp_path, formats="saved_model").failures

    assert "as a server runs it" in failure.message


def test_inputs_reach_the_signature_in_the_order_of_the_model(tf_roundtrip):
    assert warned(tf_roundtrip(two_towers(), formats="saved_model")) == []
    assert tf_roundtrip(two_towers("Z", "A"), formats="saved_model", method="serving_default")


def test_two_eligible_functions_leave_no_signature(tf_roundtrip):
    report = tf_roundtrip(TwoFunctions(), formats="saved_model")

    assert warned(report) == ["no-serving-signature"]


def test_a_missing_signature_fails_if_it_was_asked_for(tf_roundtrip):
    report = tf_roundtrip.check(TwoFunctions(), formats="saved_model", method="serving_default")

    (failure,) = report.failures
    assert "serving_default" in failure.message


def test_a_bare_function_is_not_blamed_for_the_module_around_it(tf_roundtrip):
    assert warned(tf_roundtrip(Scorer().__call__, formats="saved_model")) == []


def test_a_helper_that_is_served_and_rejects_inputs_that_fit_it_fails(tf_roundtrip):
    model = WithHelper()
    model(FEATURES), model(FEATURES[:2]), model(FEATURES[:1])

    (failure,) = tf_roundtrip.check(model, FEATURES, formats="saved_model").failures

    assert "calling serving_default failed" in failure.message


@pytest.mark.parametrize("build", [Scorer, mlp])
def test_a_signature_may_add_to_the_model(tf_roundtrip, build):
    model = build()
    format = served_by(lambda x: {"class": tf.argmax(model(x), 1), "p": tf.nn.softmax(model(x))})

    report = tf_roundtrip(model, formats=format)

    assert warned(report) == []


@pytest.mark.parametrize("key", ["serving_default", "serve"])
def test_a_concrete_function_is_a_signature_too(tf_roundtrip, key):
    model = mlp()
    signatures = {key: tf.function(lambda x: 2 * model(x)).get_concrete_function(x=ROWS)}

    assert tf_roundtrip(model, formats=SavedModel(signatures=signatures))
    assert tf_roundtrip(model, formats=SavedModel(signatures=signatures), method=key)


def test_a_signature_may_be_random(tf_roundtrip):
    model = Scorer()

    assert tf_roundtrip(model, formats=served_by(lambda x: tf.random.categorical(model(x), 9)))


def test_a_signature_that_needs_its_python_process_fails(tf_roundtrip):
    model = Scorer()

    def serve(x):
        return tf.numpy_function(np.tanh, [model(x)], tf.float32)

    (failure,) = tf_roundtrip.check(model, formats=served_by(serve)).failures
    assert "calling serving_default as a server runs it failed" in failure.message


def test_a_signature_with_other_inputs_is_checked_with_those(tf_roundtrip):
    model, spec = Scorer(), tf.TensorSpec([None], tf.string, name="examples")
    format = served_by(lambda examples: {"score": model(parsed(examples))}, spec)
    features = (tf.train.Feature(float_list={"value": row}) for row in FEATURES)
    examples = [tf.train.Example(features={"feature": {"x": one}}) for one in features]
    given = {"examples": np.array([one.SerializeToString() for one in examples], object)}

    with pytest.raises(UsageError, match='pass method="serving_default"'):
        tf_roundtrip(model, formats=format)
    assert warned(tf_roundtrip(model, given, formats=format, method="serving_default")) == []


def test_save_options_reach_tensorflow(tf_roundtrip):
    options = tf.saved_model.SaveOptions(experimental_io_device="/job:absent")

    assert tf_roundtrip(mlp(), formats=SavedModel(options=tf.saved_model.SaveOptions()))
    (failure,) = tf_roundtrip.check(mlp(), formats=SavedModel(options=options)).failures
    assert "absent" in failure.message


def test_an_input_signature_is_for_keras_3(tf_roundtrip):
    narrow = SavedModel(input_signature=[tf.TensorSpec([3, 4])])

    with pytest.raises(UsageError, match="signatures="):
        tf_roundtrip(Scorer(), formats=narrow)
    if KERAS_3:
        assert tf_roundtrip(mlp(), formats=SavedModel(input_signature=[ROWS]))
        assert tf_roundtrip(mlp(), FEATURES, formats=narrow)
        assert warned(tf_roundtrip(mlp(), formats=narrow)) == ["one-batch-size"]
        assert tf_roundtrip.check(mlp(), FEATURES[:2], formats=narrow).failures


def test_a_misspelt_option_is_refused():
    with pytest.raises(UsageError, match="unknown option 'signature'"):
        SavedModel(signature={})


@pytest.mark.parametrize("key", ["serving_default", "further"])
def test_any_signature_is_run_whatever_inputs_it_takes(tf_roundtrip, key):
    model = Scorer()

    @tf.function(input_signature=[tf.TensorSpec([None, 4], tf.uint8, name="pixels")])
    def serve(pixels):
        return tf.numpy_function(np.tanh, [model(tf.cast(pixels, tf.float32))], tf.float32)

    format = SavedModel(signatures={"serving_default": model.__call__, key: serve})

    (failure,) = tf_roundtrip.check(model, formats=format).failures
    assert f"calling {key} as a server runs it failed" in failure.message


def test_a_signature_that_writes_a_file_is_not_run(tf_roundtrip, tmp_path, monkeypatch):
    model = Scorer()
    monkeypatch.chdir(tmp_path)

    @tf.function(input_signature=[tf.TensorSpec([], tf.string, name="path")])
    def save(path):
        tf.raw_ops.Save(filename=path, tensor_names=["kernel"], data=[model.kernel])
        return path

    format = SavedModel(signatures={"serving_default": model.__call__, "save": save})

    assert warned(tf_roundtrip(model, formats=format)) == ["serving-not-checked"]
    assert [one.name for one in tmp_path.iterdir() if one.is_file()] == []


def test_a_file_whose_helper_is_served_passes_if_that_is_allowed(tf_roundtrip, tmp_path):
    model = WithHelper()
    model(FEATURES), model(FEATURES[:2]), model(FEATURES[:1])
    tf.saved_model.save(model, str(tmp_path))

    assert tf_roundtrip(tmp_path, FEATURES, formats="saved_model", allow="serving-not-checked")


@pytest.mark.tf_requires(keras="<3")
def test_a_file_that_keras_revives_is_served_as_well(tf_roundtrip, tmp_path):
    model = mlp()
    model.save(str(tmp_path), signatures={"other": tf.function(model).get_concrete_function(ROWS)})

    report = tf_roundtrip(tmp_path, formats=["keras_saved_model", "saved_model"])

    assert warned(report) == ["no-serving-signature"]


@pytest.mark.parametrize("names", [("price", "demand"), (None, None)])
@pytest.mark.parametrize("as_dict", [False, True])
def test_lost_output_names_warn_only_if_the_user_gave_them(tf_roundtrip, names, as_dict):
    x = keras.Input((4,))
    heads = [keras.layers.Dense(1, name=name)(x) for name in names]
    model = keras.Model(x, dict(zip(["price", "demand"], heads)) if as_dict else heads)

    # Keras 3 serves a dict's keys, and Keras 2 the layers' names.
    is_lost = (names[0] and not as_dict) if KERAS_3 else (as_dict and not names[0])
    assert warned(tf_roundtrip(model, formats="saved_model")) == ["output-names-lost"] * bool(
        is_lost
    )


def signatures(inputs, outputs=None, key="serving_default"):
    return {key: Signature(inputs, outputs or {"y": Tensor("float32", (None, 2))})}


ROW = Tensor("float32", (None, 4))


@pytest.mark.parametrize(
    ("new", "line"),
    [
        (signatures({"z": ROW}), "+   input z: float32 [None, 4]"),
        (signatures({"x": ROW, "z": ROW}), "+   input z: float32 [None, 4]"),
        (signatures({"x": Tensor("float32", (1, 4))}), "+   input x: float32 [1, 4]"),
        (signatures({"x": Tensor("int32", (None, 4))}), "+   input x: int32 [None, 4]"),
        (signatures({"x": ROW}, {"z": ROW}), "-   output y: float32 [None, 2]"),
        (signatures({"x": ROW}, {"y": ROW}), "+   output y: float32 [None, 4]"),
        (signatures({"x": ROW}, key="predict"), "- signature serving_default"),
        (signatures({"x": Tensor("float32", (None, None))}), None),
        (signatures({"x": ROW}, {"y": Tensor("float32", (None, 2)), "z": ROW}), None),
        ({**signatures({"x": ROW}), **signatures({}, key="more")}, None),
    ],
)
def test_only_what_breaks_an_old_client_is_a_change(new, line):
    breaking = interface.changes(signatures({"x": ROW}), new).breaking

    assert line in breaking if line else breaking == []


BASELINE = """
def test_model(tf_roundtrip):
    for _ in range({before}):
        mlp()
    x = keras.Input((4,), name={name!r})
    outputs = {{key: keras.layers.Dense(2, name=key)(x) for key in {keys}}}
    tf_roundtrip.baseline(keras.Model(x, outputs), formats="saved_model", strict=True, {more})
"""


@pytest.mark.slow
def test_a_baseline_takes_additions_and_other_counters_but_no_renaming(project):
    def run(*arguments, before=0, name=None, keys=("score",), more=""):
        project.write(BASELINE.format(before=before, name=name, keys=keys, more=more))
        return project.run(*arguments)

    run("--tf-update-baselines").assert_outcomes(passed=1)

    run(before=3, keys=("extra", "score")).assert_outcomes(passed=1)
    renamed = run(name="features")
    renamed.assert_outcomes(failed=1)
    renamed.stdout.fnmatch_lines(
        ["*signature serving_default", "*- *input *", "*+ *input features: *"]
    )
    run(name="features", more="allow='serving'").assert_outcomes(passed=1)


def test_a_fixed_batch_size_fails_a_baseline_where_the_export_keeps_it(tmp_path):
    def model(batch_size):
        x = keras.Input((4,), batch_size=batch_size, name="x")
        return keras.Model(x, {"y": keras.layers.Dense(2, name="y")(x)})

    def holds(old, new):
        folder, request = tmp_path / str(old), parse(formats="saved_model")
        if not folder.exists():
            assert baseline.write(folder, "test", model(old), None, request, tmp_path).ok
        return baseline.check(folder, model(new), request, tmp_path, str)

    assert holds(4, 4).ok
    assert holds(4, None).ok
    export(model(4), tmp_path / "plain")
    served = tf.saved_model.load(str(tmp_path / "plain")).signatures["serving_default"]
    takes_any_batch = served.structured_input_signature[1]["x"].shape[0] is None
    assert takes_any_batch == KERAS_3
    assert holds(None, 4).ok == takes_any_batch


@pytest.mark.slow
def test_a_baseline_of_a_trained_file_holds_its_successor_to_it(project):
    project.write(
        """
        def test_model(tf_roundtrip):
            tf_roundtrip.baseline("model")
        """
    )
    model = mlp()
    export(model, project.path / "model")
    project.run("--tf-update-baselines").assert_outcomes(passed=1)
    project.run().assert_outcomes(passed=1)

    model.set_weights([weight + 0.1 for weight in model.get_weights()])
    export(model, project.path / "model")
    run = project.run()

    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines(["*code: output * differs from the reference's*", "*saved_model: ok*"])


@pytest.mark.slow
def test_a_baseline_holds_its_own_signature_to_the_old_answers(project):
    source = """
        from pytest_tfcompat.formats import SavedModel

        def test_model(tf_roundtrip):
            model = mlp()
            serve = tf.function(
                lambda x: {{"p": {}(model(x))}}, input_signature=[tf.TensorSpec([None, 4])]
            )
            tf_roundtrip.baseline(model, formats=SavedModel(signatures=serve), strict=True)
    """
    project.write(source.format("tf.nn.softmax"))
    project.run("--tf-update-baselines").assert_outcomes(passed=1)
    project.run().assert_outcomes(passed=1)

    project.write(source.format("tf.nn.sigmoid"))

    project.run().stdout.fnmatch_lines(["*code: output 'p' differs *signature serving_default*"])


@pytest.mark.slow
def test_a_baseline_of_a_layer_keeps_its_free_axes(project):
    project.write(
        """
        def test_model(tf_roundtrip):
            spec = tf.TensorSpec([None, None, 4])
            layer = keras.layers.Dense(2)
            tf_roundtrip.baseline(layer, spec, formats="saved_model", allow="variants")
        """
    )
    project.run("--tf-update-baselines").assert_outcomes(passed=1)

    project.run().assert_outcomes(passed=1)


def test_a_name_that_only_looks_generated_is_held_too():
    x = keras.Input((3,), name="input", dtype="int32")
    vectors = keras.layers.Embedding(4, 2, name="words")(x)
    model = keras.Model(x, keras.layers.Dense(2, name="embedding")(vectors))

    is_generated = output_names.generated_ports(adapt(model))

    assert [name for name in ("input", "embedding", "dense_3") if is_generated(name)] == ["dense_3"]
    assert is_generated("input_1") != KERAS_3


def test_one_row_of_words_is_not_taken_for_ignored_inputs(tf_roundtrip):
    words = keras.layers.StringLookup(vocabulary=["a", "b"])

    assert warned(tf_roundtrip(words, np.array([["a"]], object), formats="saved_model")) == []
