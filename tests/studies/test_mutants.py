"""A seeded sample of the mutation sweep, and the rules by which the sweep counts."""

import random

import pytest
import tensorflow as tf

from pytest_tfcompat import versions

if not versions.satisfies(tf.__version__, ">=2.15"):
    pytest.skip("the mutants are built from newer classes", allow_module_level=True)

from studies.mutants import arguments, built_ins, explained, sound, weights
from studies.mutants.built_ins import BuiltIn
from studies.mutants.explained import Explanation
from studies.mutants.records import Fate, Record


@pytest.mark.parametrize(
    ("kind", "seed"), [*((kind, 0) for kind in built_ins.KINDS), ("layers", 1), ("layers", 2)]
)
def test_lost_arguments_are_noticed(tf_roundtrip, kind, seed):
    draw = random.Random(seed)
    classes = [one for one in built_ins.every() if one.kind == kind and len(one.arguments()) > 2]
    built_in = draw.choice(classes)

    found = list(arguments.run(built_in, draw.sample(built_in.arguments(), 3), tf_roundtrip))

    assert list(explained.surprises(found)) == []
    assert any(one.noticed for one in found)


def test_damaged_weights_are_noticed(tf_roundtrip):
    draw = random.Random(0)
    name = draw.choice(sorted(sound.MODELS))
    faults, formats = draw.sample(weights.faults(name), 2), draw.sample(weights.formats(name), 2)

    found = list(weights.run(name, faults, formats, tf_roundtrip))

    assert list(explained.surprises(found)) == []
    assert any(one.noticed for one in found)


def test_a_lost_slope_is_named_and_escapes_the_hand_written_test(tf_roundtrip):
    (record,) = arguments.run(BuiltIn("layers", "ReLU"), ["negative_slope"], tf_roundtrip)

    assert (record.fate, record.named, record.by_hand) == (Fate.FAILED, True, False)


def test_an_argument_without_a_mutant_is_recorded(tf_roundtrip):
    (record,) = arguments.run(BuiltIn("layers", "Layer"), ["trainable"], tf_roundtrip)

    assert (record.id, record.fate) == ("layers.Layer.trainable", Fate.NOT_BUILT)


@pytest.mark.parametrize(
    ("id", "fate", "is_surprise"),
    [
        ("layers.Idle.seed", Fate.SURVIVED, False),
        ("layers.Idle.seed", Fate.WARNED, True),
        ("layers.Other.seed", Fate.SURVIVED, True),
        ("layers.Other.seed", Fate.WARNED, True),
        ("layers.Other.seed", Fate.BAD_CONTROL, True),
        ("layers.Other.seed", Fate.FAILED, False),
    ],
)
def test_explanations_are_strict(monkeypatch, id, fate, is_surprise):
    idle = Explanation(Fate.SURVIVED, "It does nothing", "layers.Idle.*")
    monkeypatch.setattr(explained, "EXPLANATIONS", [idle])

    assert any(explained.surprises([Record(id, fate)])) == is_surprise
