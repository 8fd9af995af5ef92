"""Catches a check's failure, and diagnoses it again with one rule at a time."""

import dataclasses
import re

import pytest
import tensorflow as tf

from cases.support import keras
from pytest_tfcompat.checks import roundtrip
from pytest_tfcompat.explain import diagnosis
from pytest_tfcompat.explain.diagnosis import diagnose
from pytest_tfcompat.explain.diagnosis.catalogue import ENTRIES
from pytest_tfcompat.pipeline import request

recent = pytest.mark.tf_requires(tf=">=2.15")
on_keras_2 = pytest.mark.tf_requires(keras="<3")
on_keras_3 = pytest.mark.tf_requires(keras=">=3.16")


def near_to(*rules):
    """Lists the rules that must stay silent on the test's failure."""

    def mark(test):
        test.near_to = rules
        return test

    return mark


def answer(rule, failure):
    """The cause that the rule gives when no other rule can answer before it, or None."""
    alone = {id: one if id == rule else one._replace(rule=None) for id, one in ENTRIES.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(diagnosis, "ENTRIES", alone)
        found = diagnose(failure)
    return found.cause if found and found.id == rule else None


class NearMiss:
    def __init__(self, rules, folder):
        self.rules, self.folder, self.caught = rules, folder, []

    def catch(self, failure):
        self.caught.append(failure)
        return diagnose(failure)

    def __call__(self, model, format, stage, text, inputs=None, experiments=False, **options):
        """Experiments and fresh processes take seconds, so a test asks for those it needs."""
        options.setdefault("isolation", "process" if experiments else "none")
        asked = request.parse(formats=format, **options)
        if not experiments:
            asked = dataclasses.replace(asked, explain=0)
        self.judge(roundtrip.check(model, inputs, asked, self.folder), stage, text)

    def judge(self, report, stage, text):
        """The report must hold one failure, at that stage, whose message matches `text`."""
        assert [one.stage for one in report.failures] == [stage], str(report)
        (result,), (failure,) = report.failures, self.caught
        assert re.search(text, result.message), result.message
        assert all(ENTRIES[rule].applies(failure) for rule in self.rules)
        answers = {rule: answer(rule, failure) for rule in self.rules}
        assert not any(answers.values()), f"{answers}\n{result.message}"


class DoublesInGraph(keras.layers.Layer):
    """A tracing fault: every export and conversion of it computes something else."""

    def call(self, x):
        return x + 0 if tf.executing_eagerly() else 2 * x
