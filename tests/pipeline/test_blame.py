"""A fault of the plugin's is reported as that. A fault of the model's never is."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import pytest_tfcompat
from cases.support import NATIVE
from pytest_tfcompat import Format, PluginWarning, UsageError
from pytest_tfcompat.bundle.folder import Bundle
from pytest_tfcompat.bundle.manifest import Artifact, StoredFormat
from pytest_tfcompat.bundle.outcome import Outcome
from pytest_tfcompat.explain.failure import Failure
from pytest_tfcompat.explain.suspects import SUSPECTS
from pytest_tfcompat.formats import H5, SavedModel, Weights
from pytest_tfcompat.formats.table import FORMATS
from tests.models import FEATURES, Affine, Subclassed, keras, mlp, scaled_model, statuses

KNOWN = """
    @pytest.mark.tf_known_failure(reason="any failure would do")
    def test_it(tf_roundtrip):
        model = keras.Sequential([mlp(), keras.layers.BatchNormalization()])
        tf_roundtrip.check(model, np.ones((3, 4)), formats="frozen")
"""


@pytest.mark.parametrize(
    ("file", "function"),
    [
        ("pipeline/prepare.py", "_reset_state"),
        ("subjects/state/nudge.py", "measure"),
        ("formats/flat_files.py", "write_interface"),
        ("formats/flat_files.py", "new_session"),
        ("subjects/kinds/converted.py", "call"),
        ("probes/terms.py", "_tolerances"),
        ("worker.py", "prime"),
    ],
    ids=[
        "preparing",
        "inside Keras",
        "saving",
        "loading",
        "calling",
        "comparing",
        "starting the child",
    ],
)
def test_a_bug_is_the_plugins_with_its_traceback(project, monkeypatch, file, function):
    copy = project.path / "broken" / "pytest_tfcompat"
    shutil.copytree(Path(pytest_tfcompat.__file__).parent, copy)
    before, header, after = (copy / file).read_text("utf-8").partition(f"def {function}(")
    signature, _, body = after.partition(":\n")
    indent = body[: len(body) - len(body.lstrip(" "))]
    (copy / file).write_text(f"{before}{header}{signature}:\n{indent}1 / 0\n{body}", "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))

    run = project.run(project.write(KNOWN))

    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines(
        [
            "*PluginError: this is a fault in pytest-tfcompat, not in the model",
            f'*File "*{file}", line *, in {function}',
            "*ZeroDivisionError*",
        ]
    )


class SavesNothing(Format):
    name = "saves nothing"


class WrongSignature(SavedModel):
    def load(self):
        raise AssertionError


class Returns(SavedModel):
    def __init__(self, what):
        self.what = what

    def load(self, folder):
        return {
            "no model": 3,
            "wrong arguments": lambda: None,
            "no tensor": lambda x: object(),
            "a NumPy function": np.linalg.inv,
        }[self.what]


@pytest.mark.parametrize(
    ("format", "stage"),
    [
        (SavesNothing(), "save"),
        (WrongSignature(), "load"),
        (Returns("no model"), "load"),
        (Returns("wrong arguments"), "call"),
        (Returns("no tensor"), "call"),
        (Returns("a NumPy function"), "call"),
    ],
)
def test_a_projects_mistake_fails_its_format_though_it_raises_in_the_plugin(
    tf_roundtrip, format, stage
):
    (failure,) = tf_roundtrip.check(mlp(), np.ones((3, 4)), formats=[format, NATIVE]).failures

    assert failure.stage == stage


class OwnSaveWeights(Subclassed):
    def save_weights(self, path, note):
        raise AssertionError


class Calls(Format):
    name = "calls"

    def __init__(self, name):
        self.inner = name

    def save(self, model, folder):
        {"h5": H5, "weights": Weights}[self.inner]().save(model, str(folder))

    def load(self, folder):
        return {"h5": H5, "weights": Weights}[self.inner]().load(str(folder))


@pytest.mark.parametrize(("build", "format"), [(OwnSaveWeights, "weights"), (Affine, Calls("h5"))])
def test_a_model_that_a_format_cannot_save_is_not_the_plugins_fault(tf_roundtrip, build, format):
    (failure,) = tf_roundtrip.check(build, FEATURES, formats=format).failures

    assert failure.stage == "save"


def test_a_built_in_format_takes_its_folder_as_text(tf_roundtrip):
    assert tf_roundtrip(mlp(), formats=Calls("weights"))


@pytest.mark.parametrize("format", FORMATS)
def test_no_suspect_raises_or_answers_without_a_description(format, tmp_path):
    stored = StoredFormat({"dict": []}, built_in=format)
    artifact = Artifact(format, 0, format, stored, converts=False, cpu_only=False)
    error = "TypeError: 'str' object is not callable\nValueError: Unknown layer: Scale"

    for stage in ("save", "load", "call", "compare", "resume"):
        outcome = Outcome("failed", stage, error=error)
        failure = Failure(outcome, artifact, Bundle(tmp_path))

        assert [claim for kind in SUSPECTS for claim in kind.read_error(failure)] == []
        assert [claim for kind in SUSPECTS for claim in kind.guess(failure)] == []


class TwoInputs(tf.Module):
    @tf.function(
        input_signature=[tf.TensorSpec([None, 4], name=name) for name in ("x", "function")]
    )
    def add(self, x, function):
        return x + function


def test_a_signature_takes_any_names_and_says_which(tf_roundtrip, tmp_path):
    module = TwoInputs()
    tf.saved_model.save(module, str(tmp_path), module.add)

    assert tf_roundtrip(tmp_path, {"x": FEATURES, "function": FEATURES}, formats="saved_model")
    with pytest.raises(UsageError, match=r"takes a dict of \['function', 'x'\]"):
        tf_roundtrip.check(tmp_path, FEATURES, formats="saved_model")


class DoublesTheFirst(keras.layers.Layer):
    def call(self, inputs):
        return inputs[0] * 2


def test_a_layer_that_fits_in_no_model_costs_only_the_formats_that_need_one(tf_roundtrip):
    report = tf_roundtrip.check(DoublesTheFirst(), [FEATURES, None], formats=[NATIVE, "frozen"])

    assert statuses(report) == {NATIVE: "failed", "frozen": "passed"}


def test_with_warnings_as_errors_a_broken_suspect_still_hides_no_failure(tf_roundtrip, monkeypatch):
    monkeypatch.setattr(Failure, "pairs", property(lambda self: 1 / 0))

    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("error", PluginWarning)
        assert tf_roundtrip.check(scaled_model(), formats=NATIVE).failures

    assert PluginWarning in [one.category for one in shown]
