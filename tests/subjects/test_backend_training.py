"""Training on JAX and PyTorch. `KERAS_BACKEND` chooses, as in `tox -e tf2.22-jax`.

The models share their shapes, since JAX compiles each eager op once for each shape.
"""

import os

import numpy as np
import pytest

from pytest_tfcompat import UsageError

BACKEND = os.environ.get("KERAS_BACKEND", "tensorflow")
if BACKEND == "tensorflow":
    pytest.skip("needs KERAS_BACKEND=jax or torch", allow_module_level=True)

import keras  # noqa: E402

jax = pytest.importorskip("jax") if BACKEND == "jax" else None
torch = pytest.importorskip("torch") if BACKEND == "torch" else None
on_jax = pytest.mark.skipif(BACKEND != "jax", reason="needs the jax backend")
on_torch = pytest.mark.skipif(BACKEND != "torch", reason="needs the torch backend")
registered = keras.saving.register_keras_serializable("backend_training")
layers, ops = keras.layers, keras.ops

X = np.random.RandomState(0).randn(6, 4).astype("float32")
Y = np.random.RandomState(1).randn(6, 2).astype("float32")


def compiled(*middle, cls=keras.Model, loss="mean_squared_error", optimizer="sgd", **options):
    keras.utils.set_random_seed(0)
    outputs = inputs = keras.Input((4,))
    for layer in (layers.Dense(4, name="first"), *middle, layers.Dense(2, name="last")):
        outputs = layer(outputs)
    model = cls(inputs, outputs)
    model.compile(optimizer, loss, **options)
    return model


def findings(report):
    """The ids of the failures, and those of the warnings."""
    failed = [failure.diagnosis and failure.diagnosis.id for failure in report.failures]
    return failed, [warning.id for warning in report.warnings]


def values(model):
    variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    return [ops.convert_to_numpy(variable).tolist() for variable in variables]


@registered
class OwnStep(keras.Model):
    """A step in the manner of Keras's guides. Its subclasses each change one part."""

    def training_loss(self, y, predictions):
        return self.compute_loss(y=y, y_pred=predictions)

    def logs(self, loss):
        return {"loss": loss}

    def train_step(self, *arguments):
        return self.jax_step(*arguments) if jax else self.torch_step(*arguments)

    def jax_step(self, state, data):
        weights, others, slots, metrics = state
        x, y = data

        def loss_at(weights):
            predictions, new_others = self.stateless_call(weights, others, x, training=True)
            return self.training_loss(y, predictions), new_others

        (loss, others), gradients = self.differentiate(loss_at)(weights)
        weights, slots = self.jax_update(weights, slots, gradients)
        return self.logs(loss), (weights, others, slots, metrics)

    def differentiate(self, function):
        return jax.value_and_grad(function, has_aux=True)

    def jax_update(self, weights, slots, gradients):
        return self.optimizer.stateless_apply(slots, gradients, weights)

    def torch_step(self, data):
        x, y = data
        self.zero_grad()
        loss = self.training_loss(y, self(x, training=True))
        loss.backward()
        with torch.no_grad():
            self.torch_update([weight.value.grad for weight in self.trainable_weights])
        return self.logs(loss)

    def torch_update(self, gradients):
        self.optimizer.apply(gradients, self.trainable_weights)


def stateful(cls=keras.Model):
    keras.utils.set_random_seed(0)
    middle = layers.BatchNormalization(), layers.Dropout(0.5)
    return compiled(*middle, cls=cls, optimizer="adam")


# Sound steps.


def own_step():
    return stateful(OwnStep)


def zero_gradients():
    """The first layer's gradient is zero, but only until the next has moved."""
    return compiled(layers.Dense(4, kernel_initializer="zeros"))


def accumulating():
    optimizer = keras.optimizers.SGD(gradient_accumulation_steps=2)
    return compiled(optimizer=optimizer, steps_per_execution=2)


def loss_scaled():
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=2.0**127)
    return compiled(optimizer=optimizer, loss_weights=10.0)


@pytest.mark.parametrize("build", [stateful, own_step, zero_gradients, accumulating, loss_scaled])
def test_a_sound_step_passes_and_is_undone(tf_train_step, build):
    model = build()
    before = values(model)

    assert findings(tf_train_step.check(model, X, Y)) == ([], [])
    assert values(model) == before
    assert not model.optimizer.built
    assert model.train_function is None


class Unbuilt(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(2)

    def call(self, x):
        return self.dense(x)


def test_an_unbuilt_model_passes_with_sample_weights_and_still_fits(tf_train_step):
    model = Unbuilt()
    model.compile("sgd", "mean_squared_error")

    assert tf_train_step(model, X, Y, sample_weight=np.arange(6.0))
    assert not model.weights
    model.fit(X, Y, verbose=0)
    assert int(model.optimizer.iterations.numpy()) == 1


def test_misuse(tf_train_step):
    with pytest.raises(UsageError, match="the model rejects its inputs"):
        tf_train_step.check(compiled(), Y, Y)
    with pytest.raises(UsageError, match="needs targets"):
        tf_train_step.check(compiled(cls=OwnStep), X)


# Labels.


def test_a_label_of_another_shape_is_named(tf_train_step):
    (failure,) = tf_train_step.check(compiled(), X, X[:, :3]).failures

    assert failure.diagnosis.id == "label-shape"
    assert "(6, 3) against (6, 2)" in failure.message


class StrictLoss(OwnStep):
    def training_loss(self, y, predictions):
        if jax:
            return jax.lax.sub(y, predictions).mean()
        return torch.dot(y.flatten(), predictions.flatten())


def test_a_label_of_another_dtype_is_named(tf_train_step):
    report = tf_train_step.check(compiled(cls=StrictLoss), X, Y.astype("int32"))

    assert findings(report) == (["label-dtype"], [])


def first_column(y, predictions):
    return ops.square(y - predictions[:, 0])


def pairwise(y, predictions):
    return ops.square(y[:, 0][None, :] - predictions[:, :1])


def every_column(y, predictions):
    return ops.square(y - predictions)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("mean_squared_error", (["label-broadcast"], [])),
        (first_column, (["label-broadcast"], [])),
        (every_column, ([], ["label-broadcast"])),
        (pairwise, ([], [])),
    ],
)
def test_a_label_that_broadcasts_is_named_unless_that_is_spelt_out(tf_train_step, loss, expected):
    assert findings(tf_train_step.check(compiled(loss=loss), X, Y[:, :1])) == expected


@on_torch
def test_a_label_that_broadcasts_in_a_loss_of_torch_fails(tf_train_step):
    model = compiled(loss=lambda y, predictions: torch.nn.functional.mse_loss(predictions, y))

    assert findings(tf_train_step.check(model, X, Y[:, :1])) == (["label-broadcast"], [])


# Gradients.


class RenamedGrad(OwnStep):
    """It holds the function, as a module does after `from jax import value_and_grad`."""

    value_and_grad = staticmethod(jax and jax.value_and_grad)

    def differentiate(self, function):
        return self.value_and_grad(function, has_aux=True)


@pytest.mark.parametrize("cls", [keras.Model, RenamedGrad])
def test_a_weight_that_is_cut_off_fails(tf_train_step, cls):
    model = compiled(layers.Lambda(ops.stop_gradient), cls=cls)

    (failure,) = tf_train_step.check(model, X, Y).failures

    assert failure.diagnosis.cause == "no gradient reaches first/kernel, first/bias"


class Spare(layers.Layer):
    def build(self, shape):
        self.spare = self.add_weight(shape=(4,))

    def call(self, x):
        return x


def test_a_weight_that_is_never_read_is_a_warning(tf_train_step):
    assert findings(tf_train_step.check(compiled(Spare()), X, Y)) == ([], ["no-gradient"])


def test_a_gradient_that_is_not_finite_fails(tf_train_step):
    model = compiled(layers.Lambda(lambda x: ops.sqrt(x - x)))

    (failure,) = tf_train_step.check(model, X, Y).failures

    assert failure.diagnosis.id == "non-finite"
    assert "first/kernel" in failure.message


class OwnDescent(OwnStep):
    def jax_update(self, weights, slots, gradients):
        return [weight - 0.1 * gradient for weight, gradient in zip(weights, gradients)], slots

    def torch_update(self, gradients):
        for weight, gradient in zip(self.trainable_weights, gradients):
            weight.assign_sub(0.1 * gradient)


class DropsWeights(OwnStep):
    def jax_update(self, weights, slots, gradients):
        return weights, super().jax_update(weights, slots, gradients)[1]


class DropsSlots(OwnStep):
    def jax_update(self, weights, slots, gradients):
        return super().jax_update(weights, slots, gradients)[0], slots


class ZeroesAfterwards(OwnStep):
    def zero_grad(self):
        pass

    def torch_update(self, gradients):
        super().torch_update(gradients)
        torch.nn.Module.zero_grad(self, set_to_none=False)


class Branches(OwnStep):
    def logs(self, loss):
        return {"loss": loss if loss > 0 else 0.0}


class RaisesInLoss(OwnStep):
    def training_loss(self, y, predictions):
        raise KeyError("margin")


class DoublesLoss(OwnStep):
    def training_loss(self, y, predictions):
        return 2 * super().training_loss(y, predictions)


class OtherName(OwnStep):
    def logs(self, loss):
        return {"training_loss": loss}


class IgnoresArgument(OwnStep):
    def compile(self, optimizer, loss, margin=1.0):
        super().compile(optimizer, loss)


@pytest.mark.parametrize(
    ("cls", "failed", "warned"),
    [
        (RaisesInLoss, [None], []),
        (OwnDescent, ["idle-optimizer"], []),
        (DoublesLoss, ["evaluation-loss-differs"], []),
        (OtherName, [], ["metric-keys-differ"]),
        (IgnoresArgument, [], ["unused-compile-argument"]),
        (Branches, ["step-not-traceable"] if jax else [], []),
        pytest.param(DropsSlots, ["idle-optimizer"], [], marks=on_jax),
        pytest.param(ZeroesAfterwards, [], [], marks=on_torch),
    ],
)
def test_the_fault_of_a_step_is_named(tf_train_step, cls, failed, warned):
    assert findings(tf_train_step.check(compiled(cls=cls), X, Y)) == (failed, warned)


@on_jax
def test_a_step_that_returns_the_old_weights_fails(tf_train_step):
    (failure,) = tf_train_step.check(compiled(cls=DropsWeights), X, Y).failures

    assert "returns the weights that it was given" in failure.message


class OwnLoss(OwnStep):
    def training_loss(self, y, predictions):
        return ops.mean(ops.square(y - predictions))


def test_a_step_with_its_own_loss_needs_a_test_step(tf_train_step):
    report = tf_train_step.check(compiled(cls=OwnLoss, loss=None), X, Y)

    assert findings(report) == (["missing-test-step"], [])


@on_jax
def test_without_a_trace_a_zero_gradient_is_only_a_warning(tf_train_step):
    model = compiled(layers.Lambda(ops.stop_gradient), cls=Branches, run_eagerly=True)

    assert findings(tf_train_step.check(model, X, Y)) == ([], ["no-gradient"])


@on_jax
def test_a_layer_that_needs_a_value_is_not_traceable(tf_train_step):
    branch = layers.Lambda(lambda x: x if x.sum() > 0 else -x, output_shape=(4,))

    assert findings(tf_train_step.check(compiled(branch), X, Y)) == (["step-not-traceable"], [])


class AssignsInStep(OwnStep):
    def jax_update(self, weights, slots, gradients):
        self.second.iterations.assign(slots[0])
        return super().jax_update(weights, slots, gradients)


@on_jax
def test_an_assignment_under_jit_fails_and_is_undone(tf_train_step):
    model = compiled(cls=AssignsInStep)
    model.second = keras.optimizers.SGD()

    assert findings(tf_train_step.check(model, X, Y)) == (["step-not-traceable"], [])
    assert model.second.iterations.numpy() == 0


@on_torch
def test_torch_compile_is_said_to_be_untried(tf_train_step):
    report = tf_train_step.check(compiled(jit_compile=True), X, Y)

    assert findings(report) == ([], ["step-not-compilable"])


class TorchOptimizer(OwnStep):
    def torch_update(self, gradients):
        self.native.step()


@on_torch
def test_an_optimizer_of_torch_is_refused_before_it_steps(tf_train_step, tf_roundtrip):
    model = compiled(cls=TorchOptimizer)
    model.native = torch.optim.Adam(model.parameters())

    with pytest.raises(UsageError, match=r"Adam of torch\.optim"):
        tf_train_step(model, X, Y)
    with pytest.raises(UsageError, match=r"Adam of torch\.optim"):
        tf_roundtrip(model, X, targets=Y, formats="keras")
    assert not model.native.state


class WithoutCall(keras.Model):
    """An autoencoder that is only ever trained."""

    def __init__(self):
        super().__init__()
        self.inner = keras.Sequential([keras.Input((4,)), layers.Dense(4)])
        self.built = True

    def train_step(self, *arguments):
        *state, x = arguments
        if torch:
            self.zero_grad()
            loss = ops.mean(ops.square(self.inner(x) - x))
            loss.backward()
            self.optimizer.apply([weight.value.grad for weight in self.trainable_weights])
            return {"loss": loss}
        ((weights, others, slots, metrics),) = state

        def loss_at(weights):
            return ops.mean(ops.square(self.inner.stateless_call(weights, others, x)[0] - x))

        new_weights, slots = self.optimizer.stateless_apply(
            slots, jax.grad(loss_at)(weights), weights
        )
        return {"loss": loss_at(weights)}, (new_weights, others, slots, metrics)


def test_a_model_that_only_trains_gets_warnings(tf_train_step):
    model = WithoutCall()
    model.compile("sgd")

    assert findings(tf_train_step.check(model, X)) == ([], ["missing-test-step", "missing-call"])


# Resuming.


def fit(*models):
    for model in models:
        keras.utils.set_random_seed(0)  # On PyTorch, dropout draws from the global generator.
        model.fit(X, Y, verbose=0, shuffle=False)


def test_sound_training_resumes_and_the_model_trains_on_as_before(tf_roundtrip):
    model, twin = own_step(), own_step()
    fit(model, twin)
    held = model.weights[0].value
    gradient = held.grad.clone() if torch else None
    function = model.train_function

    report = tf_roundtrip(model, X, targets=Y, formats="keras")

    assert report.warnings == []
    assert model.train_function is function
    assert torch.equal(held.grad, gradient) if torch else not held.is_deleted()
    fit(model, twin)
    assert values(model) == values(twin)


@registered
class Forgetful(keras.optimizers.SGD):
    def load_own_variables(self, store):
        self.iterations.assign(store["0"])


def with_dropout_and_lost_momentum():
    return compiled(layers.Dropout(0.5), optimizer=Forgetful(0.1, momentum=0.9))


def test_dropout_hides_no_lost_optimizer_state(tf_roundtrip):
    report = tf_roundtrip.check(with_dropout_and_lost_momentum, X, targets=Y, formats="keras")

    (failure,) = report.failures
    assert (failure.stage, failure.diagnosis.id) == ("resume", "optimizer-state-lost")


@registered
class SecondOptimizer(keras.Model):
    """A loaded copy makes its second optimizer anew."""

    def train_step(self, data):
        logs = super().train_step(data)
        if not hasattr(self, "second"):
            self.second = keras.optimizers.Adam()
        weights = self.trainable_weights
        self.second.apply([weight.value.grad for weight in weights], weights)
        return logs


@on_torch
def test_a_second_optimizer_that_is_lost_fails(tf_roundtrip):
    report = tf_roundtrip.check(compiled(cls=SecondOptimizer), X, targets=Y, formats="keras")

    assert [failure.stage for failure in report.failures] == ["resume"]


@registered
class TorchDropout(layers.Layer):
    def call(self, x, training=False):
        return torch.nn.functional.dropout(x, 0.5, training)


@on_torch
def test_torchs_own_generator_is_pinned(tf_roundtrip):
    assert tf_roundtrip(compiled(TorchDropout()), X, targets=Y, formats="keras").warnings == []


@on_jax
def test_training_resumes_on_tensorflow(tf_roundtrip):
    assert tf_roundtrip(stateful, X, targets=Y, formats="keras", load_in="tensorflow")


def test_two_models_are_matched_by_loss_and_gradients(tf_roundtrip):
    assert tf_roundtrip.matches(compiled(), compiled(), X, targets=Y)
    for other in (compiled(loss="mean_absolute_error"), compiled(layers.Lambda(ops.stop_gradient))):
        with pytest.raises(AssertionError, match=r"loss|gradient"):
            tf_roundtrip.matches(other, compiled(), X, targets=Y)
