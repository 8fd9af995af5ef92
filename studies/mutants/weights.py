"""Mutants that lose one weight, or swap two, in each format."""

from __future__ import annotations

import importlib.util
from typing import Iterable, Iterator, Sequence

from pytest_tfcompat import RoundTrip

from . import damaging, hand_written, sound
from .records import Fate, Record


def faults(name: str) -> list[tuple[int, ...]]:
    """By position in `model.weights`: each weight alone, and with the next of the same shape."""
    shapes = [tuple(weight.shape) for weight in sound.build(name).weights]
    lost = [(one,) for one in range(len(shapes))]
    later = ((one, shape) for one, shape in enumerate(shapes) if shape in shapes[one + 1 :])
    return [*lost, *((one, shapes.index(shape, one + 1)) for one, shape in later)]


def formats(name: str) -> list[type]:
    kinds = damaging.FOR_MODULES if name == "module" else damaging.FOR_KERAS
    return [one for one in kinds if one.name != "onnx" or importlib.util.find_spec("tf2onnx")]


def run(
    name: str, chosen: Iterable[tuple[int, ...]], kinds: Sequence[type], roundtrip: RoundTrip
) -> Iterator[Record]:
    control = roundtrip.check(sound.build(name), formats=[kind((), None) for kind in kinds])
    passed = {one.format for one in control.results if one.status == "passed"}
    clean = set() if control.warnings else passed
    for positions in chosen:
        fresh = sound.build(name, seed=1).weights[positions[0]].numpy().tolist()
        report = roundtrip.check(
            sound.build(name), formats=[kind(positions, fresh) for kind in kinds]
        )
        by_hand = _fails_by_hand(name, positions, fresh)
        fault = "-".join(["lose" if len(positions) == 1 else "swap", *map(str, positions)])
        for result in report.results:
            id = f"weights.{name}.{fault}.{result.format}"
            if result.format in clean:
                # A failure at another stage would be a fault of the damaging format's own.
                assert result.stage in (None, "compare"), result.message
                fate = Fate.FAILED if result.status == "failed" else Fate.SURVIVED
                found = result.diagnosis
                is_true = not found or found.id == "weight-not-restored"
                cause = found.cause if found else ""
                yield Record(
                    id, fate, result.message, by_hand=by_hand, cause=cause, is_true=is_true
                )
            else:
                yield Record(id, Fate.BAD_CONTROL, str(control))


def _fails_by_hand(name: str, positions: tuple[int, ...], fresh: list[float]) -> bool:
    return hand_written.fails(
        sound.build(name), sound.batch(name), lambda model: damaging.damage(model, positions, fresh)
    )
