"""Where the time of one check goes, beside the same steps of the hand-written test."""

from __future__ import annotations

import contextlib
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, Iterator
from unittest import mock

from pytest_tfcompat import assert_roundtrip
from pytest_tfcompat.formats import built_in
from pytest_tfcompat.pipeline.dispatch import Dispatcher
from pytest_tfcompat.report import activity
from studies import pages

from . import by_hand, models
from .by_hand import FORMATS

_CHECKS = {"mlp": 20, "resnet50": 1}
_CALL, _WAIT, _WHOLE = "Calling the original", "Waiting for loads", "**Wall time**"
_SAVE = {format: f"Saving `{format}`" for format in FORMATS}
_LOAD = {format: f"Loading and comparing `{format}`" for format in FORMATS}


class Seconds(defaultdict):
    def __init__(self) -> None:
        super().__init__(float)

    @contextlib.contextmanager
    def of(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[step] += time.perf_counter() - start


def of_hand_written(model: Any, inputs: Any) -> Seconds:
    seconds = Seconds()
    with tempfile.TemporaryDirectory() as folder, seconds.of(_WHOLE):
        with seconds.of(_CALL):
            outputs = model(inputs)
        for format in FORMATS:
            with seconds.of(_SAVE[format]):
                by_hand.save(model, inputs, format, Path(folder))
            with seconds.of(_LOAD[format]):
                by_hand.compare(by_hand.load_and_call(inputs, format, Path(folder)), outputs)
    return seconds


def of_plugin(model: Any, inputs: Any) -> Seconds:
    seconds, save = Seconds(), built_in.save

    def timed_save(format: Any, *arguments: Any) -> Any:
        with seconds.of(_SAVE[format.name]):
            return save(format, *arguments)

    def timed_attempts(dispatcher: Dispatcher, attempts: Any = Dispatcher.attempts) -> Any:
        with seconds.of(_WAIT):
            return attempts(dispatcher)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(built_in, "save", timed_save))
        stack.enter_context(mock.patch.object(Dispatcher, "attempts", timed_attempts))
        recorded = stack.enter_context(activity.recorded())
        with seconds.of(_WHOLE):
            assert_roundtrip(model, inputs, formats=FORMATS)
    seconds[_CALL] = recorded.seconds[activity.ORIGINAL]
    for format in FORMATS:
        seconds[_LOAD[format]] = recorded.seconds[format] - seconds[_SAVE[format]]
    return seconds


def table() -> str:
    ways = {"by hand": of_hand_written, "plugin": of_plugin}
    for way in ways.values():
        way(*models.mlp())  # The first check pays for imports.
    columns: dict[str, list[Seconds]] = defaultdict(list)
    for name, checks in _CHECKS.items():
        for _ in range(checks):
            for label, way in ways.items():
                columns[f"{name}, {label}"].append(way(*getattr(models, name)()))

    def row(step: str) -> list[str]:
        medians = (statistics.median(one[step] for one in runs) for runs in columns.values())
        return [step, *(f"{median:.2f}" if median else "-" for median in medians)]

    steps = [_CALL, *_SAVE.values(), *_LOAD.values(), _WAIT, _WHOLE]
    return pages.table(["Seconds in one check", *columns], map(row, steps))
