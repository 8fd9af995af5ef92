"""Holds a model to `explained.py`: the failures and warnings listed there, and no others."""

from __future__ import annotations

from typing import Any, Callable, Iterable

import pytest
import tensorflow as tf

from pytest_tfcompat import RoundTrip

from .explained import known_failures, known_warnings

KERAS = 3 if hasattr(tf.keras, "ops") else 2


def each(names: Iterable[str]) -> list[Any]:
    return [pytest.param(name, marks=known_failures(name)) for name in names]


def check(tf_roundtrip: RoundTrip, name: str, build: Callable[[], Any], **options: Any) -> None:
    warnings = tf_roundtrip(build, **options).warnings
    known = known_warnings(name, KERAS)
    problems = [
        f"a warning is not explained: {warning}"
        for warning in warnings
        if not any(caveat.match in warning for caveat in known)
    ] + [
        f"an explained warning did not occur: {caveat.match}"
        for caveat in known
        if not any(caveat.match in warning for warning in warnings)
    ]
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
