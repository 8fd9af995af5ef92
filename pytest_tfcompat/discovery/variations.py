"""Instances like a test's own, each with another value for one constructor argument.

That may also be an argument of an object that is itself an argument. A round trip is slow, so an
instance gets one only if its config does not plainly keep the new value.
"""

from __future__ import annotations

import contextlib
import json
from dataclasses import replace
from typing import Any, Dict, Iterator, NamedTuple

from ..bundle import tree
from ..codegen import expressions
from ..codegen.expressions import Expression
from ..errors import blame
from ..findings import kinds
from ..subjects import layers
from ..subjects.kinds import configured
from . import arguments, other_values, pasted, patches
from .sightings import Construction, Features, Sighting

#: Keras's own arguments. Many a layer is never meant to get them, so their loss only warns.
_OF_KERAS = ("dtype", "trainable")
#: Stands for a key that a config lacks.
_ABSENT = object()

#: A config as a file holds it, where each inner object is a dict.
_Config = Dict[str, Any]


class _Argument(NamedTuple):
    #: The names that lead to it from the instance's constructor, such as `("wiring", "sparsity")`.
    path: tuple[str, ...]
    #: The class whose constructor takes it.
    owner: type
    present: object

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_guess(self) -> bool:
        return other_values.is_guess(self.path[-1], self.present)


def find(
    subject: Any, sighting: Sighting, tried: set[str], to_check: list[Sighting]
) -> list[kinds.Finding]:
    """Add to `to_check` a sighting for each variation that the config may lose.

    `subject` has passed its check. The arguments are added to `tried`, which is the class's.
    Returns the warnings for Keras's own arguments.
    """
    if sighting.construction is None or not hasattr(subject, "get_config"):
        return []
    untried = [each for each in _arguments_of(sighting.construction) if each.name not in tried]
    if not untried:
        return []
    stored = _config_of(subject)
    # An argument that the config lacks is the likelier fault, and so comes first.
    untried.sort(key=lambda argument: argument.path[0] in stored)

    lost_of_keras = []
    for argument in untried:
        tried.add(argument.name)
        if not _is_worth_trying(argument, stored):
            continue
        for value, recipe, instance in _instances(sighting.construction, argument):
            if argument.name in _OF_KERAS:
                if _is_lost(argument.name, instance, subject):
                    lost_of_keras.append(argument.name)
            elif argument.is_guess:
                if _is_ignored(value, instance, stored):
                    to_check.append(_varied(sighting, argument, value, recipe))
            elif _is_kept(argument, value, instance, stored):
                break
            else:
                to_check.append(_varied(sighting, argument, value, recipe))
    return [kinds.KerasArgumentsLost(sorted(set(lost_of_keras)))] if lost_of_keras else []


def _arguments_of(construction: Construction, outer: tuple[str, ...] = ()) -> Iterator[_Argument]:
    """Those that the test leaves at their defaults, and its own flags and numbers."""
    cls, keywords = construction
    for name, default in arguments.defaults_of(cls).items():
        # An inner layer's loss of Keras's arguments is told with its own class.
        if name not in keywords and not (outer and name in _OF_KERAS):
            yield _Argument((*outer, name), cls, default)
    for name, keyword in keywords.items():
        if keyword.construction:
            yield from _arguments_of(keyword.construction, (*outer, name))
        elif keyword.numeric is not None and name not in _OF_KERAS:
            yield _Argument((*outer, name), cls, keyword.numeric)


def _is_worth_trying(argument: _Argument, stored: _Config) -> bool:
    if _entry(stored, argument.path) is not _ABSENT:
        return not (argument.name in _OF_KERAS or argument.is_guess)
    return not _is_left_to_its_class(argument, stored)


def _is_left_to_its_class(argument: _Argument, stored: _Config) -> bool:
    """Whether it is that of an inner layer, loss or the like, which is stored by its own config.

    Such an object gets its own variations, and what its config loses is to fail only there.
    """
    if len(argument.path) == 1 or not patches.has_root(argument.owner):
        return False
    inner = _entry(stored, argument.path[:-1])
    return isinstance(inner, dict) and "class_name" in inner


def _instances(
    construction: Construction, argument: _Argument
) -> Iterator[tuple[object, Expression, object]]:
    """Yield each other value that the constructors accept, with its recipe and instance."""
    for value in other_values.for_argument(argument.owner, argument.path[-1], argument.present):
        recipe = _recipe_with(construction, argument.path, value)
        try:
            instance = pasted.construct(recipe)
        except Exception:
            continue
        yield value, recipe, instance


def _recipe_with(construction: Construction, path: tuple[str, ...], value: object) -> Expression:
    cls, keywords = construction
    name, rest = path[0], path[1:]
    sources = {other: keyword.source for other, keyword in keywords.items()}
    inner = keywords[name].construction if rest else None
    if inner:
        sources[name] = _recipe_with(inner, rest, value)
    else:
        sources[name] = expressions.expression(value, lambda _: None)
    return expressions.call_with_keywords(cls, sources)


def _is_kept(argument: _Argument, value: object, instance: Any, stored: _Config) -> bool:
    """Whether the config shows the new value, and so does that of a copy that is made from it.

    `stored` is the config of the test's own instance.
    """
    entry = _ABSENT
    with contextlib.suppress(Exception):
        entry = _entry(_config_of(instance), argument.path)
    if not _shows(value, entry, before=_entry(stored, argument.path)):
        return _is_left_to_its_class(argument, stored)
    # Keras's own `from_config` hands a number on as it is, so no copy need be made to see that.
    is_number = isinstance(value, (int, float)) and len(argument.path) == 1
    if is_number and not blame.is_project_code(type(instance).from_config):
        return True
    with contextlib.suppress(Exception):
        copy = configured.from_json(instance, configured.to_json(instance), {})
        return bool(_entry(_config_of(copy), argument.path) == entry)
    return False


def _is_ignored(guess: object, instance: object, stored: _Config) -> bool:
    """Whether the config holds the guess nowhere.

    One that holds it may fail to load only because the guess means nothing, which is no fault.
    """

    def count_in(config: _Config) -> int:
        return [leaf for _, leaf in tree.leaves(config)].count(guess)

    with contextlib.suppress(Exception):
        return count_in(_config_of(instance)) <= count_in(stored)
    return False


def _config_of(instance: object) -> _Config:
    return dict(json.loads(configured.to_json(instance))["config"])


def _entry(config: _Config, path: tuple[str, ...]) -> object:
    """Return what the config holds for the argument at that path, or `_ABSENT`."""
    entry = config.get(path[0], _ABSENT)
    if len(path) == 1:
        return entry
    if not isinstance(entry, dict):
        return _ABSENT
    # Keras stores an object as its class's name and its config. A project may store the config.
    inner = entry.get("config")
    return _entry(inner if isinstance(inner, dict) else entry, path[1:])


def _shows(value: object, entry: object, before: object) -> bool:
    if entry is _ABSENT:
        return False
    if isinstance(value, str):
        return entry != before  # A name may be stored as the object that it means.
    if isinstance(value, (tuple, list)):
        return entry == list(value)
    # A size may be stored once for each axis.
    return value in (entry if isinstance(entry, list) else [entry])


def _varied(sighting: Sighting, argument: _Argument, value: object, recipe: Expression) -> Sighting:
    return replace(
        sighting,
        recipe=recipe,
        parents=[],
        construction=None,
        instance=None,
        make=None,
        off_default=sighting.off_default | {argument.name},
        features=Features(frozenset({f"{argument.name} varied to {value!r}"})),
        varied=argument.name,
        is_guess=argument.is_guess,
    )


def _is_lost(name: str, instance: Any, subject: Any) -> bool:
    if not layers.is_layer(instance) or (name == "trainable" and not subject.trainable_weights):
        return False
    with contextlib.suppress(Exception):
        copy = type(instance).from_config(instance.get_config())
        return bool(getattr(copy, name) != getattr(instance, name))
    return False
