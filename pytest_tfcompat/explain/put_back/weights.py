"""Suspects: the layers' weights, which of them train, and their vocabularies."""

from __future__ import annotations

import contextlib
import functools
import itertools
from dataclasses import replace
from typing import Any, Iterator, NamedTuple

import numpy as np

from ... import compare
from ...bundle.proof import Suspect
from ...errors import blame
from ...pipeline.load import Loader
from ...subjects import layers
from ...subjects.description import portable
from ...subjects.variables import Variable, by_name
from .change import MISSING, Change, Loaded, differing
from .stored import Stored


class State(NamedTuple):
    """Of one layer, without its sublayers."""

    class_name: str
    values: dict[str, Any]
    #: Whether the layer trains, under the empty name, and then whether each weight does.
    trains: dict[str, bool]
    vocabulary: portable.Value | None
    #: By the weight's name and the attribute's: its constraint and its regulariser.
    limits: list[tuple[str, str, portable.Value]]


def record(parts: dict[str, Any]) -> dict[str, State]:
    return {
        key: State(type(part).__name__, of(part), _trains(part), _vocabulary(part), _limits(part))
        for key, part in parts.items()
        if layers.is_layer(part)
    }


def changes(saved: dict[str, State], loaded: Loaded) -> Iterator[Change]:
    lost, thawed = [], []
    for key, state in (pair for pair in saved.items() if pair[0] in loaded.twins):
        twin, about = loaded.twins[key], (state.class_name, key)
        now = _trains(twin)
        for name, trains in state.trains.items():
            if now.get(name, trains) != trains:
                thawed.append(Suspect("trainable", name, *about, repr(trains), repr(not trains)))
        lost += [Suspect("weight", name, *about) for name, _ in _lost(state, twin)]
        yield from _lost_limits(key, state, twin)
        words = _vocabulary(twin) or MISSING
        if state.vocabulary and state.vocabulary.mark != words.mark:
            suspect = Suspect("vocabulary", "", *about, *_first_change(state.vocabulary, words))
            put = functools.partial(_put_vocabulary, key, state.vocabulary)
            yield Change([suspect], after=put)
    if thawed:
        yield Change(thawed, prepare=functools.partial(_put_trainable, saved))
    if lost:
        yield Change(lost, after=functools.partial(_put_weights, saved))


def looked_up(cure: list[Suspect], saved: dict[str, State], loader: Loader) -> list[Suspect]:
    """Tells of each lost weight whether saving or loading lost it."""
    stored = Stored(loader.folder)

    def with_answer(one: Suspect) -> Suspect:
        if one.kind != "weight":
            return one
        value = saved[one.layer or ""].values[one.name]
        return replace(one, in_file=stored.holds(value))

    return list(map(with_answer, cure))


def of(layer: Any) -> dict[str, Variable]:
    own = map(Variable, layers.own_weights(layer))
    kept = (one for one in own if not one.is_seed)
    return by_name(Variable(one.source, one.name.rpartition("/")[2]) for one in kept)


def _trains(layer: Any) -> dict[str, bool]:
    of_weights = {name: one.trainable for name, one in of(layer).items()}
    return {"": bool(layer.trainable), **of_weights}


def _vocabulary(layer: Any) -> portable.Value | None:
    if hasattr(layer, "set_vocabulary") and hasattr(layer, "get_vocabulary"):
        with blame.ignoring_model_errors():
            return portable.of(np.asarray(blame.call(layer.get_vocabulary)).tolist())
    return None


def _first_change(saved: portable.Value, loaded: portable.Value) -> tuple[str, str]:
    """The first word that differs, as each side has it."""
    sides: list[Any] = [portable.restore(one) if one.content else [] for one in (saved, loaded)]
    pairs = (pair for pair in itertools.zip_longest(*sides) if pair[0] != pair[1])
    before, after = next(pairs, ("", ""))
    return repr(before)[:60], repr(after)[:60]


def _limits(layer: Any) -> list[tuple[str, str, portable.Value]]:
    every = itertools.product(of(layer).items(), ("constraint", "regularizer"))
    return [(name, key, portable.of(getattr(one.source, key, None))) for (name, one), key in every]


def _lost_limits(key: str, state: State, twin: Any) -> Iterator[Change]:
    def put(name: str, attribute: str, value: portable.Value, loaded: Loaded) -> None:
        vars(of(loaded.twins[key])[name].source)[f"_{attribute}"] = portable.restore(value)

    now = {one[:2]: one[2] for one in _limits(twin)}
    for name, attribute, value in state.limits:
        other = now.get((name, attribute), value)
        if other.mark != value.mark and value.content:
            suspect = differing(
                "limit", f"{name}.{attribute}", state.class_name, value, other, layer=key
            )
            yield Change([suspect], after=functools.partial(put, name, attribute, value))


def _lost(state: State, twin: Any) -> Iterator[tuple[str, Variable]]:
    now = of(twin)
    for name, other in compare.pair_weights(state.values, now, by_value=False).items():
        value, variable = state.values[name], now[other]
        if value.shape == variable.shape and compare.digest(value) != compare.digest(variable):
            yield name, variable


def _put_weights(saved: dict[str, State], loaded: Loaded) -> None:
    for key, twin in loaded.twins.items():
        for name, variable in list(_lost(saved[key], twin)) if key in saved else ():
            variable.write(saved[key].values[name].astype(variable.read().dtype))


def _put_trainable(saved: dict[str, State], loaded: Loaded) -> None:
    # Parents come first, since setting a layer's flag sets those of all that is inside it.
    for key, twin in loaded.twins.items():
        trains = saved[key].trains if key in saved else {}
        if trains and bool(twin.trainable) != trains[""]:
            twin.trainable = trains[""]
        for name, variable in of(twin).items() if trains else ():
            if trains.get(name, variable.trainable) != variable.trainable:
                with contextlib.suppress(AttributeError):  # Keras 2 has no such setter.
                    variable.source.trainable = trains[name]


def _put_vocabulary(key: str, vocabulary: portable.Value, loaded: Loaded) -> None:
    blame.call(loaded.twins[key].set_vocabulary, portable.restore(vocabulary))
