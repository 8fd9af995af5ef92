"""Other values for the constructor arguments. One that the config does not follow is checked."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterator, NamedTuple

from ..codegen import expressions
from ..findings import kinds
from ..subjects import layers
from . import arguments, choices, pasted
from .sightings import Features, Keyword, Sighting

#: A value that Keras takes, for an argument whose name ends so. The second is for one whose default
#: is the first.
_BY_ENDING = {
    "activation": ("tanh", "relu"),
    "constraint": ("non_neg", "unit_norm"),
    "dtype": ("float64", "float32"),
    "regularizer": ("l2", "l1"),
}
#: Keras's own arguments. Many a layer is never meant to get them, so their loss only warns.
_OF_KERAS = ("dtype", "trainable")


class Variations(NamedTuple):
    #: Like the test's own sighting, each with another value for one argument.
    to_check: list[Sighting]
    warnings: list[kinds.Finding]


def of_unstored_arguments(subject: Any, sighting: Sighting, tried: set[str]) -> Variations:
    """`subject` has passed its check. The arguments are added to `tried`, which is the class's."""
    found = Variations([], [])
    lost_of_keras = []
    for name, varied, instance in _varied_instances(subject, sighting, tried):
        if name not in _OF_KERAS:
            found.to_check.append(varied)
        elif _is_lost(name, instance, subject):
            lost_of_keras.append(name)
    if lost_of_keras:
        found.warnings.append(kinds.KerasArgumentsLost(sorted(lost_of_keras)))
    return found


def _varied_instances(
    subject: Any, sighting: Sighting, tried: set[str]
) -> Iterator[tuple[str, Sighting, Any]]:
    if sighting.keywords is None or not hasattr(subject, "get_config"):
        return
    stored = subject.get_config()
    sources = {name: keyword.source for name, keyword in sighting.keywords.items()}
    for name, value in _other_values(sighting.cls, sighting.keywords).items():
        if name in tried or (name in stored and name in _OF_KERAS):
            continue
        tried.add(name)
        recipe = expressions.call_with_keywords(sighting.cls, {**sources, name: [repr(value)]})
        # The value is a guess, which the constructor is free to refuse.
        with contextlib.suppress(Exception):
            instance = pasted.construct(recipe)
            if not _follows(name, value, stored, instance.get_config()):
                yield name, _with_argument(sighting, name, recipe), instance


def _other_values(cls: type, keywords: dict[str, Keyword]) -> dict[str, object]:
    values = {}
    for name, default in arguments.defaults_of(cls).items():
        if name not in keywords:
            values[name] = _other_value(cls, name, default)
    for name, keyword in keywords.items():
        if keyword.number is not None and name not in _OF_KERAS:
            values[name] = _other_value(cls, name, keyword.number)
    return {name: value for name, value in values.items() if value is not None}


def _follows(name: str, value: object, before: dict[str, Any], after: dict[str, Any]) -> bool:
    """Whether the config shows the new value. A name may be stored as the object that it means."""
    if name not in after:
        return False
    if isinstance(value, str):
        return name not in before or repr(after[name]) != repr(before[name])
    # A size may be stored once for each axis.
    return value in (after[name] if isinstance(after[name], (list, tuple)) else [after[name]])


def _with_argument(sighting: Sighting, name: str, recipe: expressions.Expression) -> Sighting:
    return replace(
        sighting,
        recipe=recipe,
        keywords=None,
        instance=None,
        make=None,
        off_default=sighting.off_default | {name},
        features=Features(frozenset({f"{name} varied"})),
        varied=name,
    )


def _other_value(cls: type, name: str, default: object) -> object:
    """Return None if nothing tells what else the argument takes."""
    if isinstance(default, bool):
        return not default
    if isinstance(default, int):
        return default + 1
    if isinstance(default, float):
        return default / 2 or 0.5
    if isinstance(default, str):
        words = choices.other_than(default, name, cls)
        if words:
            return words[0]
    usual, other = _BY_ENDING.get(name.rpartition("_")[2], (None, None))
    return other if isinstance(default, str) and default == usual else usual


def _is_lost(name: str, instance: Any, subject: Any) -> bool:
    if not layers.is_layer(instance) or (name == "trainable" and not subject.trainable_weights):
        return False
    with contextlib.suppress(Exception):
        copy = type(instance).from_config(instance.get_config())
        return bool(getattr(copy, name) != getattr(instance, name))
    return False
