"""A machine with a GPU, simulated: the second of two logical CPUs holds the variables."""

import pytest

from pytest_tfcompat.isolation.interpreter import Interpreter
from pytest_tfcompat.subjects import devices
from tests.conftest import PRELUDE

pytestmark = pytest.mark.tf_requires(tf=">=2.15")

TWO_DEVICES = (
    PRELUDE
    + """
from pytest_tfcompat import SessionModel, UsageError

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
X = np.random.RandomState(0).rand(8, 4).astype("float32")
Y = X[:, :2]
"""
)


@pytest.mark.slow
def test_work_runs_with_its_variables_and_is_judged_by_where_it_ran(project):
    project.write(
        """
        from pytest_tfcompat.subjects import devices

        @pytest.fixture(autouse=True)
        def as_if_a_gpu(monkeypatch):
            monkeypatch.setattr(devices, "has_gpu", lambda: True)

        def compiled():
            with tf.device("CPU:1"):
                model = mlp()
                model.compile("adam", keras.losses.MeanSquaredError(), jit_compile=True)
            return model

        class Scaled(tf.Module):
            def __init__(self, finish=tf.identity, pinned=None, jit_compile=False):
                with tf.device("CPU:1"):
                    self.gain = tf.Variable([2.0, 3.0, 4.0, 5.0])

                def call(x):
                    with tf.device(pinned or ""):
                        return finish(tf.sin(x) * self.gain)

                self.call = tf.function(call, [tf.TensorSpec([None, 4])], jit_compile=jit_compile)

        def test_a_compiled_model(tf_roundtrip, tf_train_step):
            assert tf_train_step(compiled(), X, Y).results[0].device == "cpu:1"
            report = tf_roundtrip(compiled(), X, targets=Y)
            assert {(one.device, one.load_device) for one in report.results} == {("cpu:1", "cpu")}
            assert report.warnings == []

        def test_a_jit_compiled_module(tf_roundtrip):
            assert tf_roundtrip(Scaled(jit_compile=True), X, method="call", allow="needs-xla")

        def test_a_named_device_that_xla_cannot_reach_from(tf_roundtrip):
            with pytest.raises(UsageError, match="pass a function that builds the model"):
                tf_roundtrip(Scaled(jit_compile=True), X, method="call", device="cpu")

        def on_host(values):
            with tf.device("CPU:0"):
                return tf.as_string(values, precision=2)

        def test_string_outputs(tf_roundtrip):
            assert tf_roundtrip(Scaled(on_host), X, method="call", device="cpu:1")

        def test_a_last_op_on_the_host(tf_roundtrip):
            def finish(values):
                with tf.device("CPU:0"):
                    return tf.cos(values)

            assert tf_roundtrip(Scaled(finish), X, method="call", device="cpu:1")

        class OnHost(keras.layers.Layer):
            def call(self, x):
                with tf.device("CPU:0"):
                    return tf.cos(x)

        def ends_on_host():
            return keras.Sequential([keras.Input((4,)), keras.layers.Dense(2), OnHost()])

        def test_an_eager_last_op_on_the_host_also_the_second_time(tf_roundtrip):
            options = dict(formats="keras", custom_objects={"OnHost": OnHost}, device="cpu:1")
            assert tf_roundtrip(ends_on_host, **options)
            assert tf_roundtrip(ends_on_host, **options)

        class Positions(keras.layers.Layer):
            def call(self, x):
                # In the test's process, past the end gives the last row, much as on a GPU.
                steps = tf.range(tf.shape(x)[1])
                return x + tf.gather([1.0, 2.0, 3.0, 4.0], tf.minimum(steps, 3) if HERE else steps)

        def test_a_variant_that_only_a_gpu_accepts(tf_roundtrip, monkeypatch):
            monkeypatch.setitem(globals(), "HERE", True)
            model = keras.Sequential([keras.Input((None,)), Positions()])
            options = dict(formats="keras", custom_objects={"Positions": Positions})
            assert tf_roundtrip(model, X, **options)
            monkeypatch.setattr(devices, "has_gpu", lambda: False)
            assert tf_roundtrip.check(model, X, **options).failures

        def test_a_pinned_module(tf_roundtrip):
            report = tf_roundtrip.check(Scaled(pinned="CPU:0"), X, method="call", device="cpu:1")
            assert "meant for cpu:1 and ran on" in report.failures[-1].message

        class Pinned(keras.layers.Dense):
            def call(self, x):
                with tf.device("CPU:0"):
                    return super().call(x)

        @pytest.mark.tf_devices("cpu:1")
        @pytest.mark.parametrize("kind", [keras.layers.Dense, Pinned])
        def test_a_training_step(tf_train_step, kind):
            def build():
                model = keras.Sequential([keras.Input((4,)), kind(2)])
                model.compile("sgd", "mse")
                if kind is Pinned:
                    step = model.train_step
                    model.train_step = tf.function(lambda data: pinned(step, data))
                return model

            def pinned(step, data):
                with tf.device("CPU:0"):
                    return step(data)

            assert tf_train_step.check(build, X, Y).ok == (kind is not Pinned)

        @pytest.mark.parametrize("device", ["CPU:0", "CPU:1"])
        def test_a_session(tf_roundtrip, device):
            v1 = tf.compat.v1
            with tf.Graph().as_default(), tf.device(device):
                x = v1.placeholder("float32", [None, 4])
                y = tf.sin(x) * tf.Variable(2.0)
                session = v1.Session(config=v1.ConfigProto(device_count={"CPU": 2}))
                session.run(v1.global_variables_initializer())
            report = tf_roundtrip.check(SessionModel(session, x, y), device="cpu:1")
            assert [one.format for one in report.failures] == ["device"] * (device == "CPU:0")

        class Rounded(keras.layers.Layer):
            def call(self, x):
                assert not (HERE and tf.config.experimental.tensor_float_32_execution_enabled())
                return x * (1.0 if HERE else 1.00001)

        HERE = False

        def test_tf32_is_off_and_the_tolerance_is_looser(tf_roundtrip, monkeypatch):
            monkeypatch.setitem(globals(), "HERE", True)
            with tf.device("CPU:0"):
                def build():
                    return keras.Sequential([keras.Input((4,)), Rounded()])
                options = dict(formats="keras", custom_objects={"Rounded": Rounded})
                assert tf_roundtrip(build, **options)
                assert tf.config.experimental.tensor_float_32_execution_enabled()
                monkeypatch.setattr(devices, "has_gpu", lambda: False)
                tf.config.experimental.enable_tensor_float_32_execution(False)
                assert tf_roundtrip.check(build, **options).failures
        """,
        prelude=TWO_DEVICES,
    )

    project.run().assert_outcomes(passed=13)


def test_memory_growth_is_set_before_a_conftest_runs_also_in_workers(project, monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    check = 'import os\nassert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"\n'
    project.write(check, "conftest.py", prelude="")
    project.write("def test_it():\n    import conftest", prelude="")

    project.run("-n", "1").assert_outcomes(passed=1)


@pytest.mark.parametrize("devices", [["CPU:0"], ["CPU:0", "CPU:1"]], ids=len)
def test_steps_run_in_the_models_strategy(project, devices):
    project.write(
        """
        STRATEGY = tf.distribute.MirroredStrategy(DEVICES)

        def mirrored(*layers):
            with STRATEGY.scope():
                model = keras.Sequential([keras.Input((4,)), *(make() for make in layers)])
                model.compile("adam", keras.losses.MeanSquaredError(), metrics=["mae"])
            return model

        def dense():
            return keras.layers.Dense(2)

        def test_sound(tf_train_step, tf_roundtrip):
            layers = keras.layers
            model = mirrored(dense, layers.BatchNormalization, lambda: layers.Dropout(0.5))
            weights = model.get_weights()
            assert tf_train_step(model, X, Y).warnings == []
            assert tf_roundtrip(model, X, targets=Y).warnings == []
            assert tf_roundtrip(model, X, targets=Y, formats="keras", isolation="none")
            assert all(map(np.array_equal, weights, model.get_weights()))
            model.fit(X, Y, verbose=0)

        class Decorated(keras.Sequential):
            @tf.function
            def train_step(self, data):
                return super().train_step(data)

        def test_a_decorated_step_fails_where_fit_does(tf_train_step, tf_roundtrip):
            with STRATEGY.scope():
                model = Decorated([keras.Input((4,)), dense()])
                model.compile("sgd", "mse")
            if hasattr(keras, "ops"):
                assert tf_train_step(model, X, Y)
                objects = {"Decorated": Decorated}
                assert tf_roundtrip(model, X, targets=Y, formats="keras", custom_objects=objects)
                model.fit(X, Y, verbose=0)
                return
            (failure,) = tf_train_step.check(model, X, Y).failures
            assert "must not be a tf.function of its own" in failure.message
            with pytest.raises(RuntimeError, match="merge_call"):
                model.fit(X, Y, verbose=0)

        def test_a_label_that_broadcasts(tf_train_step):
            (failure,) = tf_train_step.check(mirrored(dense), X, Y[:, :1]).failures
            assert failure.diagnosis.id == "label-broadcast"
        """,
        prelude=f"{TWO_DEVICES}DEVICES = {devices}\n",
    )

    project.run().assert_outcomes(passed=3)


def test_a_function_that_xla_has_compiled_is_compiled_anew_without_tensor_float(project):
    project.write(
        """
        from pytest_tfcompat.subjects import devices

        def test_it(tf_roundtrip, monkeypatch):
            monkeypatch.setattr(devices, "has_gpu", lambda: True)
            traced_with = []

            def call(x):
                traced_with.append(tf.config.experimental.tensor_float_32_execution_enabled())
                return x * 2.0

            module = tf.Module()
            module.call = tf.function(call, [tf.TensorSpec([None, 4])], jit_compile=True)
            module.call(X)
            tf_roundtrip.matches(module, module, X, method="call")
            assert traced_with[0] is True
            assert False in traced_with
            assert module.call.experimental_get_tracing_count() == 1
        """,
        prelude=TWO_DEVICES,
    )
    project.run().assert_outcomes(passed=1)


def test_jax_is_not_told_to_use_a_gpu_that_the_fresh_process_cannot_see(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")

    assert Interpreter().environment()["JAX_PLATFORMS"] == "cpu"
    assert Interpreter(use_gpu=True).environment()["JAX_PLATFORMS"] == "cuda"


@pytest.mark.parametrize(
    ("listed", "places", "narrowed"),
    [(None, [0, 1], None), (None, [1], "1"), ("4, 6", [1], "6"), ("4,6", [], "-1")],
)
def test_a_fresh_process_gets_only_the_gpus_that_are_visible(listed, places, narrowed):
    assert devices.narrowed(listed, 2, places) == narrowed
