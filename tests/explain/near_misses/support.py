"""Catches a check's failure, and asks for every cause that a suspect would give it."""

import dataclasses
import re

import pytest
import tensorflow as tf

from cases.support import keras
from pytest_tfcompat.checks import roundtrip
from pytest_tfcompat.explain import diagnosis
from pytest_tfcompat.explain.diagnosis import diagnose
from pytest_tfcompat.pipeline import request

recent = pytest.mark.tf_requires(tf=">=2.15")
on_keras_2 = pytest.mark.tf_requires(keras="<3")
on_keras_3 = pytest.mark.tf_requires(keras=">=3.16")


def near_to(*causes):
    """Lists the causes that no suspect may claim for the test's failure."""

    def mark(test):
        test.near_to = causes
        return test

    return mark


def answer(id, failure):
    """What the suspects say of that cause, even if another would be named before it; or None."""
    candidates = diagnosis.candidates(failure)
    return next((candidate.cause for candidate in candidates if candidate.id == id), None)


class NearMiss:
    def __init__(self, causes, folder):
        self.causes, self.folder, self.caught = causes, folder, []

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
        answers = {id: answer(id, failure) for id in self.causes}
        assert not any(answers.values()), f"{answers}\n{result.message}"


class DoublesInGraph(keras.layers.Layer):
    """A tracing fault: every export and conversion of it computes something else."""

    def call(self, x):
        return x + 0 if tf.executing_eagerly() else 2 * x
