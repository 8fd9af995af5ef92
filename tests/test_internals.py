"""Each private name that the plugin uses exists, and the loss of one is loud."""

import ast
import importlib
import re
from pathlib import Path

import pytest
import tensorflow as tf

from pytest_tfcompat import internals, versions
from pytest_tfcompat.results import PluginError
from pytest_tfcompat.subjects import tracing

from .models import FEATURES, mlp

PACKAGE = Path(internals.__file__).parent
WITH_PATHS = [one for one in internals.ALL if one.paths]
each_name = pytest.mark.parametrize("private", WITH_PATHS, ids=lambda one: one.names[0])


@each_name
def test_the_name_exists(private):
    assert list(private.missing()) == []


@each_name
@pytest.mark.tf_requires(tf=">=2.15")
def test_a_name_that_is_gone_stops_a_check_if_a_guard_needs_it(private, monkeypatch):
    renamed = {library: f"{path}_gone" for library, path in private.paths.items()}
    monkeypatch.setattr(private, "paths", renamed)
    lost = list(private.missing())
    if not lost:
        pytest.skip("it is a name of the other Keras")

    if private.guard:
        with pytest.raises(PluginError, match=re.escape(lost[0])):
            internals.require()
    else:
        internals.require()


@pytest.mark.tf_requires(tf=">=2.15")
def test_both_fixtures_name_what_is_gone_and_blame_no_model(
    tf_roundtrip, tf_train_step, monkeypatch
):
    model = mlp()
    model.compile("adam", "mean_squared_error")
    monkeypatch.delattr(
        importlib.import_module("tensorflow.python.eager.record"), "VariableWatcher"
    )

    for check in (tf_roundtrip.check, tf_train_step.check):
        with pytest.raises(PluginError, match=r"(?s)not in the model.*record\.VariableWatcher"):
            check(model, FEATURES, targets=FEATURES[:, :2])


def test_specs_and_functions_answer_on_every_version():
    spec, function = tf.RaggedTensorSpec([2, None], tf.int32), tf.function(lambda x: x)

    assert internals.SHAPE.get(spec).as_list() == [2, None]
    assert internals.DTYPE.get(spec) == tf.int32
    assert internals.RAGGED_RANK.get(spec) == 1
    assert not tracing.has_traces(function)
    function(FEATURES)
    assert tracing.has_traces(function)
    if not versions.export_has_training_default():
        assert internals.OLD_FUNCTION_SPEC.get(function).arg_names == ["x"]


def test_layers_and_optimizers_answer_on_every_version():
    model = mlp()
    model.compile("adam", "mean_squared_error")
    model.train_on_batch(FEATURES, FEATURES[:, :2])

    assert internals.COMPUTE_DTYPE.get(model.layers[-1]) == "float32"
    assert internals.POLICY.get(model.layers[-1]).name == "float32"
    assert internals.STEPS_TAKEN.get(model.optimizer).numpy() == 1


def test_no_other_module_uses_a_librarys_private_name():
    files = [file for file in PACKAGE.rglob("*.py") if file.name != "internals.py"]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    ours = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    ours |= {node.id for node in nodes if isinstance(node, ast.Name)}
    ours |= {node.attr for node in attributes if getattr(node.value, "id", "") == "self"}
    used = {node.attr for node in attributes}
    used |= {text for file in files for text in re.findall(r'"(\w+)"', file.read_text("utf-8"))}
    imported = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]

    # Documented names of Python; parts of names; and pytest's package, whose objects are skipped.
    public = {"_exit", "_fields", "_getframe", "_make", "_replace"}
    public |= {"_self_", "_tf_", "_abc_", "_initializer", "_from_", "_pytest"}
    # Names in saved files, which stay as they were written.
    public |= {"_XlaMustCompile", "_layer_checkpoint_dependencies"}
    assert {name for name in used - ours if re.match("_[A-Za-z]", name)} <= public
    assert [
        one for one in imported if re.match(r"tensorflow\.python|keras\.src|_pytest", one)
    ] == []
