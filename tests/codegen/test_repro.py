"""The script that `python -m pytest_tfcompat repro` writes."""

import ast
import shlex
import subprocess
import sys

import pytest

from cases.support import KERAS_3, NATIVE, keras
from pytest_tfcompat.__main__ import main
from pytest_tfcompat.codegen.script import _EXACT
from pytest_tfcompat.formats.table import FORMATS
from tests.models import FEATURES, Scale, around, mlp

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def command_under(failure):
    return shlex.split(failure.message.partition("script: ")[2].partition("\n")[0])[3:]


def run(script):
    return subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)


def test_the_script_has_one_layer_and_one_row_and_fails_until_the_fault_is_mended(
    tf_roundtrip, tmp_path
):
    # Keras 2 refuses such a name, since it becomes a name scope.
    name = "a'b\"\nraise SystemExit(7) # {x} \\" if KERAS_3 else "my.gain"
    model = around(keras.layers.Dense(4), Scale(3.0, name=name), keras.layers.LayerNormalization())
    (failure,) = tf_roundtrip.check(model, FEATURES, formats=NATIVE).failures
    script = tmp_path / "a script.py"

    assert main([*command_under(failure), f"--output={script}"]) == 0

    text = script.read_text("utf-8")
    nodes = list(ast.walk(ast.parse(text)))
    assert [one for one in ("Dense", "LayerNormalization", "tfcompat") if one in text] == []
    assert not any(isinstance(node, ast.Raise) for node in nodes)
    assert name in [getattr(node, "value", None) for node in nodes]
    assert text.partition("BATCHES = ")[2].partition("\n")[0].count(",") == 4
    broken = run(script)
    assert (broken.returncode, "AssertionError" in broken.stderr) == (1, True)
    script.write_text(text.replace('{"name": self.name}', '{"factor": self.factor}'), "utf-8")
    assert run(script).returncode == 0


class Drawn(keras.layers.Layer):
    """Nothing records its argument, so no script can make it."""

    def __init__(self, source, **kwargs):
        super().__init__(**kwargs)
        self.factor = next(source)

    def call(self, x):
        return x * self.factor


def test_no_script_is_written_that_does_not_show_the_fault(tf_roundtrip, tmp_path, capsys):
    (failure,) = tf_roundtrip.check(around(Drawn(iter([2.0]))), formats=NATIVE).failures
    command = command_under(failure)

    assert main([*command, f"--output={tmp_path / 'script.py'}"]) == 1
    assert "Pass the check a builder" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
    assert main([*command[:2], "--format=Frozen Graph"]) == 2
    assert f"no failure of frozen, only of {NATIVE}" in capsys.readouterr().err


def test_a_file_that_fails_has_no_script(tf_roundtrip, tmp_path):
    mlp().save(tmp_path / "model.keras")
    (tmp_path / "model.keras").write_bytes((tmp_path / "model.keras").read_bytes()[:-200])

    (failure,) = tf_roundtrip.check(tmp_path / "model.keras").failures

    assert "script:" not in failure.message


def test_a_script_is_exact_for_the_formats_that_a_check_is():
    assert set(_EXACT) == {name for name, row in FORMATS.items() if row.load_class()().facts.exact}
