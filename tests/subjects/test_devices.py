"""Placement, on two logical CPUs. The GPU tests run where there is one."""

import pytest
import tensorflow as tf

from pytest_tfcompat import UsageError, assert_roundtrip
from tests.models import mlp

HAS_GPU = bool(tf.config.experimental.list_physical_devices("GPU"))


@pytest.mark.tf_requires(tf=">=2.1")
def test_saving_on_one_logical_device_and_loading_on_another(project):
    project.write(
        """
        config = tf.config.experimental
        (cpu,) = config.list_physical_devices("CPU")
        config.set_virtual_device_configuration(cpu, [config.VirtualDeviceConfiguration()] * 2)

        from pytest_tfcompat import Format

        class Pinned(Format):
            name = "pinned"

            def save(self, model, folder):
                pass

            def load(self, folder):
                def double(x):
                    with tf.device("CPU:0"):
                        return tf.constant(x) * 2
                return double

        @pytest.mark.parametrize("saved, loaded", [("/CPU:1", "cpu"), ("cpu", "CPU:1")])
        def test_moves(tf_roundtrip, saved, loaded):
            report = tf_roundtrip(mlp, device=saved, load_device=loaded)
            moves = {(one.device, one.load_device) for one in report.results}
            assert moves == {(saved.strip("/").lower(), loaded.lower())}

        def test_work_that_runs_elsewhere_fails(tf_roundtrip):
            double = tf.function(lambda x: x * 2)
            report = tf_roundtrip.check(double, [1.0], formats=Pinned(), load_device="cpu:1")
            assert "meant for cpu:1 and ran on" in report.failures[0].message
        """
    )

    project.run().assert_outcomes(passed=3)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_a_missing_gpu_is_never_a_pass(tf_roundtrip):
    report = tf_roundtrip.check(mlp, load_device="GPU")

    assert [result.status for result in report.results] == ["skipped"]
    assert not report
    with pytest.raises(pytest.skip.Exception, match="no GPU"):
        tf_roundtrip(mlp, device="gpu")
    with pytest.raises(UsageError, match="no GPU"):
        assert_roundtrip(mlp, device="gpu")


@pytest.mark.tf_requires(gpu=True)
@pytest.mark.parametrize(("saved", "loaded"), [("gpu", "gpu"), ("gpu", "cpu"), ("cpu", "gpu")])
def test_a_real_gpu(tf_roundtrip, saved, loaded):
    assert tf_roundtrip(mlp, device=saved, load_device=loaded)
