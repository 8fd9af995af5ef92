"""A two-headed model with its own `train_step` and `test_step` goes wrong in eight ways.

Symptom: `fit` stops with `Incompatible shapes: [8] vs. [2,4]`, or with `Dimensions must be equal,
but are 8 and 4` where the labels' shape is known while tracing. The faults behind that one are
mostly silent: an optimizer that never steps, a validation loss of 0.0 or of another formula, a
loss given to `compile` and ignored, a model that trains and cannot predict.

Cause: Keras runs whatever the three methods say and checks none of it. The boxes arrive flat; a
name resolves to a global of the notebook; an indent makes `test_step` a local function; `%` stands
for `*`; `call` is missing; the labels are float16.

Fix: give the boxes the shape `(-1, 4)` and the model's dtype, use only `self` and the arguments,
and compute the loss in one method that both steps call.

The same code is reported to log `Type inference failed`, setting `TFT_BOOL` against
`TFT_LEGACY_VARIANT`. That is a warning of the C++ runtime, and this model does not provoke it on
a CPU (tried on 2.10, 2.12, 2.15 and 2.22). The graph that it describes is tested instead: given
labels of unknown rank, a Keras 2 loss builds a `cond` whose branches keep a bool and a variant for
the gradient. Casting the labels, as is often advised, changes nothing; stating their shape does.
"""

import numpy as np
import pytest
import tensorflow as tf

from cases.support import EARLY_KERAS_3, KERAS_3, keras

pytestmark = pytest.mark.tf_requires(tf=">=2.2")  # Earlier, `fit` never calls `train_step`.

IMAGES = np.linspace(-1, 1, 12, dtype="float32").reshape(2, 6)
CLASSES = np.array([[1], [0]], "float32")
BOXES = np.linspace(0.1, 0.8, 8, dtype="float32").reshape(2, 4)
LABELS = (CLASSES, BOXES)

notebook_optimizer = None


def box_loss(boxes, predicted):
    return tf.reduce_sum(tf.square(boxes - predicted))


class Trainer(keras.Model):
    def __init__(self):
        super().__init__()
        image = keras.Input((6,))
        heads = [keras.layers.Dense(1, "sigmoid")(image), keras.layers.Dense(4)(image)]
        self.network = keras.Model(image, heads)

    def compile(self, optimizer, class_fn, box_fn):
        super().compile(optimizer)
        self.class_fn, self.box_fn = class_fn, box_fn

    def measure(self, batch, training):
        images, (classes, boxes) = batch
        predicted_classes, predicted_boxes = self.network(images, training=training)
        by_class = self.class_fn(classes, predicted_classes)
        by_box = self.box_fn(boxes, predicted_boxes)
        return {"loss": by_box + 0.5 * by_class, "class_loss": by_class, "box_loss": by_box}

    def descend(self, optimizer, batch):
        with tf.GradientTape() as tape:
            logs = self.measure(batch, training=True)
        variables = self.network.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(logs["loss"], variables), variables))
        return logs

    def train_step(self, batch):
        return self.descend(self.optimizer, batch)


class WithoutCall(Trainer):
    def test_step(self, batch):
        return self.measure(batch, training=False)


class Detector(WithoutCall):
    """The sound model. Each class below changes one thing."""

    def call(self, images):
        return self.network(images)


class UndefinedName(Detector):
    def compile(self, optimizer, class_fn, box_fn):
        super().compile(optimizer, class_fn, regression_fn)  # noqa: F821


class GlobalLoss(Detector):
    def compile(self, optimizer, class_fn, box_fn):
        keras.Model.compile(self, optimizer)
        self.class_fn, self.box_fn = class_fn, box_loss


class GlobalOptimizer(Detector):
    def train_step(self, batch):
        return self.descend(notebook_optimizer, batch)


class NestedTestStep(Trainer):
    def call(self, images):
        return self.network(images)

    def train_step(self, batch):
        logs = self.descend(self.optimizer, batch)

        def test_step(self, batch):
            return self.measure(batch, training=False)

        return logs


class Remainder(Detector):
    def test_step(self, batch):
        logs = self.measure(batch, training=False)
        return {**logs, "loss": logs["box_loss"] + 0.5 % logs["class_loss"]}


class MisspeltKey(Detector):
    def test_step(self, batch):
        logs = self.measure(batch, training=False)
        logs["classloss"] = logs.pop("class_loss")
        return logs


class TidiesBoxes(Detector):
    def measure(self, batch, training):
        images, (classes, boxes) = batch
        boxes = tf.reshape(tf.cast(boxes, tf.float32), (-1, 4))
        return super().measure((images, (classes, boxes)), training)


def compiled(kind, learning_rate=0.1, box_fn=box_loss):
    model = kind()
    # Fixed weights: with random ones, 0.5 % loss comes close to 0.5 * loss now and then.
    for weight in model.network.weights:
        weight.assign(np.full(weight.shape, 0.1, "float32"))
    model.compile(keras.optimizers.SGD(learning_rate), keras.losses.BinaryCrossentropy(), box_fn)
    return model


def batches(classes=CLASSES, boxes=BOXES):
    return tf.data.Dataset.from_tensors((IMAGES, (classes, boxes)))


def batches_read_by_python(boxes):
    """Labels that come out of a Python function have no static shape."""

    def label(images, labels):
        return images, (labels[0], tf.numpy_function(lambda: boxes, [], tf.float32))

    return batches().map(label)


def fit(model, data=None):
    data = batches() if data is None else data
    history = model.fit(data, validation_data=data, shuffle=False, verbose=0).history
    return {name: values[0] for name, values in history.items()}


@pytest.fixture
def _notebook_optimizer(monkeypatch):
    monkeypatch.setitem(globals(), "notebook_optimizer", keras.optimizers.SGD(0.1))


def test_flat_boxes_of_unknown_shape_fail_in_the_first_step():
    # Keras 3.16 traces the step with the shapes of the first batch; 3.8 did as Keras 2 does.
    if KERAS_3 and not EARLY_KERAS_3:
        error, message = ValueError, "Dimensions must be equal, but are 8 and 4"
    else:
        error, message = tf.errors.InvalidArgumentError, r"Incompatible shapes: \[8\] vs. \[2,4\]"

    with pytest.raises(error, match=message):
        fit(compiled(Detector), batches_read_by_python(BOXES.ravel()))


def test_flat_boxes_of_known_shape_fail_while_tracing():
    with pytest.raises(ValueError, match="Dimensions must be equal, but are 8 and 4"):
        fit(compiled(Detector), batches(boxes=BOXES.ravel()))


def test_reshaped_boxes_give_the_right_loss():
    logs = fit(compiled(TidiesBoxes), batches_read_by_python(BOXES.ravel()))

    assert logs == pytest.approx(fit(compiled(Detector)))


def test_float16_boxes_fail_in_the_subtraction():
    with pytest.raises(TypeError, match=r"'Sub' Op has type float32 that does not match .*float16"):
        fit(compiled(Detector), batches(boxes=BOXES.astype("float16")))


def test_bool_classes_need_no_cast():
    logs = fit(compiled(Detector), batches(classes=CLASSES.astype(bool)))

    assert logs == pytest.approx(fit(compiled(Detector)))


def test_compile_fails_on_a_name_that_is_not_its_argument():
    with pytest.raises(NameError, match="name 'regression_fn' is not defined"):
        compiled(UndefinedName)


def absolute_box_loss(boxes, predicted):
    return tf.reduce_sum(tf.abs(boxes - predicted))


def test_compile_silently_takes_a_global_of_that_name():
    logs = fit(compiled(GlobalLoss, box_fn=absolute_box_loss))

    assert logs == pytest.approx(fit(compiled(Detector, box_fn=box_loss)))
    assert logs != pytest.approx(fit(compiled(Detector, box_fn=absolute_box_loss)))


@pytest.mark.usefixtures("_notebook_optimizer")
def test_a_global_optimizer_trains_while_the_compiled_one_stands_still():
    model = compiled(GlobalOptimizer)
    before = model.network.get_weights()[0]

    fit(model)

    assert not np.array_equal(model.network.get_weights()[0], before)
    assert model.optimizer.iterations.numpy() == 0


def test_a_nested_test_step_leaves_validation_without_a_loss():
    model = compiled(NestedTestStep)

    if KERAS_3:
        with pytest.raises(ValueError, match="No loss to compute"):
            fit(model)
    else:
        assert fit(model)["val_loss"] == 0.0


def test_a_remainder_in_test_step_gives_the_same_weights_two_losses():
    wrong, right = (fit(compiled(kind, learning_rate=0.0)) for kind in (Remainder, Detector))

    assert wrong["val_loss"] != pytest.approx(wrong["loss"], rel=0.01)
    assert right["val_loss"] == pytest.approx(right["loss"])


def test_a_model_without_call_trains_and_cannot_predict():
    model = compiled(WithoutCall)
    fit(model)

    with pytest.raises(NotImplementedError, match="call"):
        model.predict(IMAGES, verbose=0)


def test_a_misspelt_key_leaves_a_metric_without_its_validation_twin():
    logs = fit(compiled(MisspeltKey))

    assert {"class_loss", "val_classloss"} <= set(logs)
    assert "val_class_loss" not in logs


def types_kept_by_branches(prepare):
    """The dtypes that the loss's `cond` branches keep for the gradient, given shapeless labels."""

    @tf.function(input_signature=[tf.TensorSpec(None), tf.TensorSpec((None, 1))])
    def gradient(classes, predicted):
        with tf.GradientTape() as tape:
            tape.watch(predicted)
            loss = keras.losses.BinaryCrossentropy()(prepare(classes), predicted)
        return tape.gradient(loss, predicted)

    return {
        tf.as_dtype(dtype)
        for branch in gradient.get_concrete_function().graph.as_graph_def().library.function
        for node in branch.node_def
        if node.op == "OptionalFromValue"
        for dtype in node.attr["Toutput_types"].list.type
    }


@pytest.mark.tf_requires(keras="<3")  # The losses of Keras 3 build no `cond` on the rank.
def test_labels_of_unknown_rank_set_bool_against_variant_cast_or_not():
    assert types_kept_by_branches(lambda y: y) >= {tf.bool, tf.variant}
    assert types_kept_by_branches(lambda y: tf.cast(y, tf.float32)) >= {tf.bool, tf.variant}
    assert types_kept_by_branches(lambda y: tf.ensure_shape(y, (None, 1))) == set()


known = pytest.mark.tf_known_failure


@known(reason="the boxes are flat", stage="train", diagnosis="label-shape")
def test_plugin_names_flat_boxes(tf_train_step):
    tf_train_step(compiled(Detector), IMAGES, (CLASSES, BOXES.ravel()))


@known(reason="the boxes are float16", stage="train", diagnosis="label-dtype")
def test_plugin_names_float16_boxes(tf_train_step):
    tf_train_step(compiled(Detector), IMAGES, (CLASSES, BOXES.astype("float16")))


@pytest.mark.usefixtures("_notebook_optimizer")
@known(reason="a global optimizer does the work", stage="train", diagnosis="idle-optimizer")
def test_plugin_names_the_global_optimizer(tf_train_step):
    tf_train_step(compiled(GlobalOptimizer), IMAGES, LABELS)


@known(reason="test_step is a local function", stage="evaluate", diagnosis="missing-test-step")
def test_plugin_names_the_nested_test_step(tf_train_step):
    tf_train_step(compiled(NestedTestStep), IMAGES, LABELS)


@known(reason="% for *", stage="evaluate", diagnosis="evaluation-loss-differs")
def test_plugin_names_the_remainder(tf_train_step):
    tf_train_step(compiled(Remainder), IMAGES, LABELS)


@pytest.mark.parametrize(
    ("kind", "finding"),
    [
        (GlobalLoss, "unused-compile-argument"),
        (WithoutCall, "missing-call"),
        (MisspeltKey, "metric-keys-differ"),
    ],
)
def test_plugin_warns_of_what_may_be_meant(tf_train_step, kind, finding):
    report = tf_train_step(compiled(kind, box_fn=absolute_box_loss), IMAGES, LABELS)

    assert [warning.id for warning in report.warnings] == [finding]


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        pytest.param(Detector, LABELS, id="sound"),
        pytest.param(Detector, (CLASSES.astype(bool), BOXES), id="bool-classes"),
        pytest.param(TidiesBoxes, (CLASSES, BOXES.ravel()), id="reshaped"),
        pytest.param(TidiesBoxes, (CLASSES, BOXES.astype("float16")), id="cast"),
    ],
)
def test_plugin_passes_the_fixed_model(tf_train_step, kind, labels):
    assert not tf_train_step(compiled(kind), IMAGES, labels).warnings
