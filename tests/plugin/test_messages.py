"""A failure as the user reads it, and the command that repeats it."""

import pickle
import re
import shlex

import pytest
import tensorflow as tf

from cases.support import NATIVE
from pytest_tfcompat import RoundTripError
from pytest_tfcompat.cli import main
from pytest_tfcompat.explain.failure import Failure
from pytest_tfcompat.results import PluginWarning
from pytest_tfcompat.subjects.description import describe, facts
from tests.models import Shifted, mlp, scaled_model


def test_a_failure_says_what_differs_where_why_and_what_to_change(tf_roundtrip):
    with pytest.raises(RoundTripError) as caught:
        tf_roundtrip(scaled_model(factor=3.0))

    lines = str(caught.value).splitlines()
    assert re.fullmatch(
        rf"{NATIVE}: the output differs after loading \(TensorFlow {tf.__version__},"
        r" Keras [\d.]+, cpu, fresh process\)",
        lines[0],
    )
    assert re.fullmatch(
        r"  16 of 16 values differ; largest at \[\d, \d\]: \S+ saved, \S+ loaded \(allowed \S+\)",
        lines[1],
    )
    assert lines[2:5] == [
        "  first layer that differs: scale (Scale); its attribute 'factor' was 3.0 and is 1.0",
        "  cause: Scale.get_config() leaves out the constructor argument 'factor' "
        " [config-drops-argument]",
        "  fix:   return it from get_config()",
    ]
    assert lines[-1] == "saved_model: ok    frozen: ok"
    (failure,) = pickle.loads(pickle.dumps(caught.value)).report.failures
    assert (failure.format, failure.stage, failure.device, failure.load_in) == (
        NATIVE,
        "compare",
        "cpu",
        None,
    )


def test_the_printed_command_repeats_the_failure_with_its_diagnosis(tf_roundtrip, capsys):
    (failure,) = tf_roundtrip.check(scaled_model()).failures
    command = shlex.split(failure.message.rpartition("again: ")[2])

    assert main(command[3:]) == 1
    assert failure.message in capsys.readouterr().out
    assert main([*command[3:], "--formats=SavedModel,frozen"]) == 0
    assert main(["verify", f"{command[4]}/frozen"]) == 2
    assert "is no bundle" in capsys.readouterr().err


def test_only_the_bundles_of_failed_checks_are_kept(tf_roundtrip, tmp_path_factory):
    def bundles():
        return set(tmp_path_factory.getbasetemp().glob("tfcompat-*"))

    before = bundles()
    tf_roundtrip(mlp(), formats=NATIVE)
    assert bundles() == before

    (failure,) = tf_roundtrip.check(scaled_model(), formats=NATIVE).failures
    (kept,) = bundles() - before
    assert str(kept) in failure.message


def test_a_diagnosis_that_breaks_leaves_the_failure_standing(tf_roundtrip, monkeypatch):
    monkeypatch.setattr(Failure, "pairs", property(lambda self: 1 / 0))
    monkeypatch.setattr(Failure, "layer", lambda *arguments: 1 / 0)
    monkeypatch.setattr(facts, "fill_in", lambda *arguments: 1 / 0)

    with pytest.warns(PluginWarning, match="ZeroDivisionError"):
        (failure,) = tf_roundtrip.check(scaled_model(), formats=NATIVE).failures

    assert failure.diagnosis is None
    assert "values differ" in failure.message


def test_a_passing_check_describes_no_model(tf_roundtrip, monkeypatch):
    monkeypatch.setattr(describe, "describe", lambda *given: pytest.fail("diagnosis ran"))

    assert tf_roundtrip(mlp(), formats=NATIVE)


def test_an_unknown_cause_gets_no_diagnosis(tf_roundtrip):
    (failure,) = tf_roundtrip.check(mlp(), formats=Shifted(0.01)).failures

    assert failure.diagnosis is None
