"""Loading a file or a bundle runs no more code, and with no more variables, than it must."""

import json
import os
import re
from pathlib import Path

import pytest
import tensorflow as tf

from cases.support import KERAS_3, NATIVE, NATIVE_FILE, registered
from pytest_tfcompat import UsageError
from pytest_tfcompat.cli import main
from tests.models import FEATURES, around, keras, scaled_model


@registered
class Spies(keras.layers.Layer):
    def __init__(self, file, needs=None, **kwargs):
        super().__init__(**kwargs)
        self.file, self.needs = file, needs
        if needs:
            os.environ[needs]
        at_start = Path("/proc/self/environ")
        seen = [*os.environ, at_start.read_text() if at_start.exists() else ""]
        Path(self.file + "seen").write_text(json.dumps(seen))

    def get_config(self):
        return {"name": self.name, "file": self.file, "needs": self.needs}

    def call(self, x):
        return x * 2.0


def saved(layer, file):
    around(keras.layers.Dense(2), layer).save(str(file))
    return file


def test_a_file_is_loaded_without_the_variables_that_it_does_not_need(
    tf_roundtrip, tmp_path, monkeypatch
):
    for name in ("DEPLOY_PASSWORD", "TF_VAR_region", "KERAS_HUB_TOKEN", "OMP_DYNAMIC"):
        monkeypatch.setenv(name, "false")
    file = saved(Spies(f"{tmp_path}/not-"), tmp_path / NATIVE_FILE)

    tf_roundtrip(file, formats=NATIVE)

    seen = (tmp_path / "not-seen").read_text()
    assert "OMP_DYNAMIC" in seen
    assert not re.search("DEPLOY_PASSWORD|TF_VAR_region|KERAS_HUB_TOKEN|PYTEST_", seen)


def test_a_class_that_needs_a_variable_is_told_how_to_get_it(tf_roundtrip, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_REGION", "north")
    file = saved(Spies(f"{tmp_path}/not-", "SHOP_REGION"), tmp_path / NATIVE_FILE)

    (failure,) = tf_roundtrip.check(file, formats=NATIVE).failures

    assert "TFCOMPAT_PASS_ENV=SHOP_REGION" in failure.message
    monkeypatch.setenv("TFCOMPAT_PASS_ENV", "other, shop_*")
    assert tf_roundtrip(file, formats=NATIVE)


@pytest.mark.parametrize("name", sorted({NATIVE_FILE, "model.h5"}))
def test_bytecode_in_a_file_runs_only_if_that_is_allowed(tf_roundtrip, tmp_path, name):
    mark = str(tmp_path / "ran")
    layer = keras.layers.Lambda(
        lambda x, mark: (open(mark + "-here", "w").close(), x * 2.0)[1],
        output_shape=(2,),
        arguments={"mark": mark},
    )
    file = saved(layer, tmp_path / name)
    for made_by_saving in tmp_path.glob("ran*"):
        made_by_saving.unlink()
    format = file.suffix[1:]

    (failure,) = tf_roundtrip.check(file, formats=format).failures

    assert failure.diagnosis.id == "lambda-in-config"
    assert 'allow=["bytecode"]' in failure.message
    assert list(tmp_path.glob("ran*")) == []
    assert tf_roundtrip(file, formats=format, allow=["bytecode"])


@pytest.mark.skipif(KERAS_3, reason="Keras 3 refuses the lambda itself")
def test_a_live_models_own_lambda_loads_from_h5_as_keras_2_loads_it(tf_roundtrip):
    assert tf_roundtrip(around(keras.layers.Lambda(lambda x: x * 2.0)), formats="h5")


def test_verify_says_what_it_imports(tf_roundtrip, capsys):
    (failure,) = tf_roundtrip.check(scaled_model(), formats=NATIVE).failures
    bundle = re.search(r"verify (\S+)", failure.message)[1]

    main(["verify", bundle])
    assert re.search(
        r"importing the code .*: tests\.models \(.*models\.py\)", capsys.readouterr().err
    )


@pytest.mark.tf_requires(tf=">=2")
def test_repro_says_what_it_imports(tf_roundtrip, capsys):
    (failure,) = tf_roundtrip.check(scaled_model(), formats=NATIVE).failures
    bundle = re.search(r"verify (\S+)", failure.message)[1]

    main(["repro", bundle])
    assert re.search(r"running the code in .*scripts\.json, which imports", capsys.readouterr().err)


class Logs(tf.Module):
    def __init__(self, file):
        super().__init__()
        spec = [tf.TensorSpec([None, 4])]

        def log(x):
            tf.print(x, output_stream=f"file://{file}")
            return x

        self.serve, self.log = tf.function(lambda x: x * 2.0, spec), tf.function(log, spec)


@pytest.mark.tf_requires(tf=">=2.1")
def test_a_further_signature_that_writes_a_file_is_not_run(tf_roundtrip, tmp_path):
    module, folder = Logs(tmp_path / "log"), tmp_path / "model"
    tf.saved_model.save(module, str(folder), {"serving_default": module.serve, "log": module.log})

    report = tf_roundtrip(folder, FEATURES, formats="saved_model", method="serve")

    assert not (tmp_path / "log").exists()
    assert f"it writes {tmp_path / 'log'}" in report.warnings[0]


@pytest.mark.tf_requires(tf=">=2.1")
def test_a_file_whose_call_writes_a_file_is_not_checked(tf_roundtrip, tmp_path):
    module, folder = Logs(tmp_path / "log"), tmp_path / "model"
    del module.serve
    tf.saved_model.save(module, str(folder), module.log)

    with pytest.raises(UsageError, match=r"writes .*log"):
        tf_roundtrip(folder, formats="saved_model")

    assert not (tmp_path / "log").exists()
