"""Other values for the constructor arguments that a config lacks, and that no test has changed."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterator, NamedTuple

from ..codegen import expressions
from ..findings import kinds
from ..subjects import layers
from . import arguments, pasted
from .sightings import Features, Sighting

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
    #: Like the test's own sighting, each with one more argument.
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
    if sighting.short_recipe is None or not hasattr(subject, "get_config"):
        return
    stored = subject.get_config()
    for name, default in arguments.defaults_of(sighting.cls).items():
        value = _other_value(name, default)
        if value is None or name in stored or name in tried or name in sighting.off_default:
            continue
        tried.add(name)
        recipe = expressions.with_keyword(sighting.short_recipe, name, value)
        # The value is a guess, which the constructor is free to refuse.
        with contextlib.suppress(Exception):
            instance = pasted.construct(recipe)
            # Keras 3's automatic config holds only the arguments that were given.
            if name not in instance.get_config():
                yield name, _with_argument(sighting, name, recipe), instance


def _with_argument(sighting: Sighting, name: str, recipe: expressions.Expression) -> Sighting:
    return replace(
        sighting,
        recipe=recipe,
        short_recipe=None,
        instance=None,
        make=None,
        off_default=sighting.off_default | {name},
        features=Features(frozenset({name})),
        varied=name,
    )


def _other_value(name: str, default: object) -> object:
    """Return None if neither the default nor the name tells what else the argument takes."""
    if isinstance(default, bool):
        return not default
    if isinstance(default, int):
        return default + 1
    if isinstance(default, float):
        return default / 2 or 0.5
    usual, other = _BY_ENDING.get(name.rpartition("_")[2], (None, None))
    return other if isinstance(default, str) and default == usual else usual


def _is_lost(name: str, instance: Any, subject: Any) -> bool:
    if not layers.is_layer(instance) or (name == "trainable" and not subject.trainable_weights):
        return False
    with contextlib.suppress(Exception):
        copy = type(instance).from_config(instance.get_config())
        return bool(getattr(copy, name) != getattr(instance, name))
    return False
