"""Other values for the constructor arguments. One that the config does not follow is checked."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterator

from ..codegen import expressions
from ..findings import kinds
from ..subjects import layers
from ..subjects.description.values import describe_value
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
_MOST_WORDS = 4


def find(
    subject: Any, sighting: Sighting, tried: set[str], to_check: list[Sighting]
) -> list[kinds.Finding]:
    """Add to `to_check` sightings like the test's own, each with another value for one argument.

    `subject` has passed its check. The arguments are added to `tried`, which is the class's.
    Returns the warnings for Keras's own arguments.
    """
    lost_of_keras = []
    for name, varied, instance in _varied_instances(subject, sighting, tried):
        if name not in _OF_KERAS:
            to_check.append(varied)
        elif _is_lost(name, instance, subject):
            lost_of_keras.append(name)
    return [kinds.KerasArgumentsLost(sorted(set(lost_of_keras)))] if lost_of_keras else []


def _varied_instances(
    subject: Any, sighting: Sighting, tried: set[str]
) -> Iterator[tuple[str, Sighting, Any]]:
    if sighting.keywords is None or not hasattr(subject, "get_config"):
        return
    stored = subject.get_config()
    sources = {name: keyword.source for name, keyword in sighting.keywords.items()}
    present = _present_values(sighting.cls, sighting.keywords)
    # An argument that the config lacks is the likelier fault, and so comes first.
    for name in sorted(present, key=stored.__contains__):
        if name in tried or (name in stored and name in _OF_KERAS):
            continue
        tried.add(name)
        for number, value in enumerate(_other_values(sighting.cls, name, present[name])):
            source = expressions.expression(value, lambda _: None)
            recipe = expressions.call_with_keywords(sighting.cls, {**sources, name: source})
            # The value is a guess, which the constructor is free to refuse.
            with contextlib.suppress(Exception):
                instance = pasted.construct(recipe)
                if _follows(name, value, stored, instance.get_config()):
                    break
                yield name, _with_argument(sighting, name, number, recipe), instance


def _present_values(cls: type, keywords: dict[str, Keyword]) -> dict[str, object]:
    """The defaults of the arguments that the test leaves out, and its own flags and numbers."""
    defaults = arguments.defaults_of(cls)
    values: dict[str, object] = {name: defaults[name] for name in defaults if name not in keywords}
    for name, keyword in keywords.items():
        if keyword.number is not None and name not in _OF_KERAS:
            values[name] = keyword.number
    return values


def _other_values(cls: type, name: str, present: object) -> list[object]:
    """Empty if nothing tells what else the argument takes."""
    if isinstance(present, bool):
        return [not present]
    if isinstance(present, int):
        return [present + 1]
    if isinstance(present, float):
        return [present / 2 or 0.5]
    words = list(_BY_ENDING.get(name.rpartition("_")[2], ()))
    if not isinstance(present, str):
        return [*words[:1]]
    words = [word for word in words if word != present][:1]
    # Several, since a word may be refused, or be another name for the default.
    words += choices.other_than(present, name, cls)
    return [*dict.fromkeys(words[:_MOST_WORDS])]


def _follows(name: str, value: object, before: dict[str, Any], after: dict[str, Any]) -> bool:
    """Whether the config shows the new value. A name may be stored as the object that it means."""
    if name not in after:
        return False
    if isinstance(value, str):
        if name not in before:
            return True
        return describe_value(after[name]).digest != describe_value(before[name]).digest
    # A size may be stored once for each axis.
    return value in (after[name] if isinstance(after[name], (list, tuple)) else [after[name]])


def _with_argument(
    sighting: Sighting, name: str, number: int, recipe: expressions.Expression
) -> Sighting:
    return replace(
        sighting,
        recipe=recipe,
        parents=[],
        keywords=None,
        instance=None,
        make=None,
        off_default=sighting.off_default | {name},
        features=Features(frozenset({f"{name} variation {number}"})),
        varied=name,
    )


def _is_lost(name: str, instance: Any, subject: Any) -> bool:
    if not layers.is_layer(instance) or (name == "trainable" and not subject.trainable_weights):
        return False
    with contextlib.suppress(Exception):
        copy = type(instance).from_config(instance.get_config())
        return bool(getattr(copy, name) != getattr(instance, name))
    return False
