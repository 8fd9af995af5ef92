"""A string that a model keeps out of its config is neither printed nor stored."""

import functools
import hashlib
import json
import re
import uuid
from pathlib import Path

import pytest
import tensorflow as tf

from cases.support import NATIVE, TF, registered
from pytest_tfcompat.bundle.description import Description, Layer, Value
from pytest_tfcompat.checks import baseline
from pytest_tfcompat.cli import main
from pytest_tfcompat.formats import SavedModel
from pytest_tfcompat.pipeline import request
from tests.models import FEATURES, around, keras

SECRET = "pw-" + "51c07e9d"


class Client:
    def __init__(self, key):
        self.key = key


@registered
class Inner(keras.layers.Layer):
    """Its config has the token, but no file ever holds that config."""

    def __init__(self, token=None, **kwargs):
        super().__init__(**kwargs)
        self.token = token

    def call(self, x):
        return x

    def get_config(self):
        return {"name": self.name, "token": self.token}


@registered
class Private(keras.layers.Layer):
    def __init__(self, factor=1.0, token=None, headers=None, mode="plain-mode", **kwargs):
        super().__init__(**kwargs)
        self.factor, self.mode = factor, mode
        self._token, self.headers = token, headers
        self.client, self.inner = Client(token), Inner(token)

    def call(self, x):
        return self.inner(x) * self.factor

    def get_config(self):
        return {"name": self.name, "mode": self.mode}


def private_model(factor=1.0, token=SECRET):
    layer = Private(factor, token, {"authorization": f"Bearer {token}"}, name="private")
    return around(keras.layers.Dense(3), layer)


def holders(folder, text=SECRET):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return [file.name for file in files if text.encode() in file.read_bytes()]


def bundle_of(failure):
    return re.search(r"verify (\S+)", failure.message)[1]


def test_a_warning_shows_its_name_and_length(tf_roundtrip):
    report = tf_roundtrip(private_model(), formats=NATIVE)

    assert "token was <a string of 11 characters> and is None" in str(report)
    assert SECRET not in str(report)


def test_a_failure_of_another_cause_leaves_it_out_of_message_bundle_and_script(
    tf_roundtrip, capsys
):
    (failure,) = tf_roundtrip.check(private_model(3.0), formats=NATIVE).failures

    assert "factor=3.0" in failure.message
    assert SECRET not in failure.message
    assert holders(bundle_of(failure)) == []
    if TF < (2, 0):
        assert "script:" not in failure.message  # The scripts are written for TensorFlow 2.
        return
    assert main(["repro", bundle_of(failure)]) == 0
    script = capsys.readouterr().out
    assert "factor=3.0" in script
    assert SECRET not in script


@registered
class Chooses(keras.layers.Layer):
    def __init__(self, how="first-way", **kwargs):
        super().__init__(**kwargs)
        self.how = how

    def call(self, x):
        return x if self.how == "first-way" else -x

    def get_config(self):
        return {"name": self.name}


def test_a_string_is_shown_if_the_failure_is_proved_to_be_about_it(tf_roundtrip):
    (failure,) = tf_roundtrip.check(around(Chooses("other-way")), formats=NATIVE).failures

    assert failure.diagnosis.proved
    assert "how='other-way'" in failure.message


@registered
class DrawsItsScope(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.scope = f"s{uuid.uuid4().hex}"

    def call(self, x):
        with tf.name_scope(self.scope):
            return x * 2.0


def test_a_string_that_each_instance_draws_is_no_lost_argument(tf_roundtrip):
    assert tf_roundtrip(around(DrawsItsScope()), formats=NATIVE).warnings == []


class WeightedLoss(keras.losses.Loss):
    def __init__(self, weight=1.0, api_key=None, **kwargs):
        super().__init__(**kwargs)
        self.weight, self.api_key = weight, api_key

    def call(self, y_true, y_pred):
        return self.weight * tf.reduce_mean(tf.abs(y_pred - tf.cast(y_true, y_pred.dtype)))


def test_the_fix_for_a_loss_does_not_ask_to_store_a_key_that_nothing_reads(tf_roundtrip):
    (failure,) = tf_roundtrip.check(WeightedLoss(3.0, SECRET)).failures

    assert failure.diagnosis.cause.endswith("leaves out the constructor argument 'weight'")
    assert SECRET not in failure.message


class Complains(tf.Module):
    def __init__(self):
        super().__init__()
        self.token = SECRET

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def __call__(self, x):
        return x * 2.0

    def _trackable_children(self, *args, **kwargs):
        raise ValueError(f"the service refuses {self.token}")


@pytest.mark.tf_requires(tf=">=2.10")
def test_an_error_that_quotes_it_is_shown_without_it(tf_roundtrip):
    (failure,) = tf_roundtrip.check(Complains(), FEATURES, formats="saved_model").failures

    assert "the service refuses <a string of 11 characters>" in failure.message


def test_a_baseline_holds_neither_it_nor_a_digest_nor_a_builders_argument(tmp_path):
    builder, folder = functools.partial(private_model, token=SECRET), tmp_path / "baseline"
    asked = request.parse(formats=[NATIVE, "weights"])

    assert baseline.write(folder, "test", builder, None, asked, tmp_path)

    digests = [hashlib.sha256(it.encode()).hexdigest()[:16] for it in (SECRET, repr(SECRET))]
    assert [holders(folder, text) for text in (SECRET, *digests)] == [[], [], []]
    assert "plain-mode" in (folder / "evidence.json").read_text()
    assert baseline.check(folder, builder, asked, tmp_path, str)
    assert main(["verify", str(folder), "--formats=weights"]) == 2


def test_an_old_baseline_that_holds_it_does_not_show_it():
    held = {"mode": Value("str", "'sum'", "1"), "_token": Value("str", repr(SECRET), "2")}
    layer = Layer("", "head", "Head", True, bases=[], attributes=held)
    layer.config = {"mode": held["mode"]}

    Description(layers=[layer]).forget_private_strings()

    assert [value.text for value in layer.attributes.values()] == ["'sum'", "<withheld>"]


@pytest.mark.tf_requires(tf=">=2.6")
def test_discovery_leaves_it_out_of_its_report_and_pasted_test(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    library = """
        @keras.utils.register_keras_serializable("shop")
        class Head(keras.layers.Layer):
            def __init__(self, factor=1.0, token=None, **kwargs):
                super().__init__(**kwargs)
                self.factor, self.token = factor, token

            def call(self, x):
                return x * self.factor

            def get_config(self):
                return {"name": self.name}
    """
    project.write(library, "shop.py")
    project.write("""
        import os, shop

        def test_head():
            shop.Head(3.0, os.environ["SHOP_TOKEN"])(np.ones((2, 4), "float32"))
    """)

    run = project.run("--tf-discover=shop", "--tf-formats=h5", "--tf-report=report.json")

    run.stdout.fnmatch_lines(["*Head(3.0, <a string of 11 characters>)*", "*= Head(3.0, 'xxx*"])
    assert SECRET not in run.stdout.str()
    assert SECRET not in json.dumps(json.loads((project.path / "report.json").read_text()))


def signature_with(model, token):
    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def serve(x):
        assert token
        return {"too": {"deep": model(x)}}

    return serve


@pytest.mark.tf_requires(tf=">=2.15")
def test_a_string_that_a_formats_option_encloses_is_left_out_of_the_bundle(tf_roundtrip):
    model = private_model()
    format = SavedModel(signatures=signature_with(model, SECRET))

    (failure,) = tf_roundtrip.check(model, FEATURES, formats=format).failures

    bundle = re.search(r"repro (\S+)", failure.message)[1]
    assert holders(bundle, "make_serve") == ["scripts.json"]
    assert holders(bundle) == []
