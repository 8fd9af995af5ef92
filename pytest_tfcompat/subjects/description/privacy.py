"""Decides which of a model's strings a check may show, and which may be secrets.

A string is public if the model's config holds it, since a saved file then shows it anyway. Any
other string that one of the project's own classes holds is private: it may be a token or a
password. `errors/secrets.py` keeps private strings out of what a check prints and stores.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, Collection, Iterator

import tensorflow as tf

from ... import internals
from ...errors import blame, secrets
from .. import objects
from . import constructors, methods

#: The names of options in TensorFlow and Keras. They are public, like those of ops and dtypes.
_NAMED_OPTIONS = """
    same valid causal channels_first channels_last nhwc nchw nearest bilinear bicubic constant
    reflect symmetric sum mean max min avg average concat mul none auto sum_over_batch_size linear
    exponential hard_sigmoid mish zeros ones uniform normal orthogonal glorot_uniform glorot_normal
    he_uniform he_normal random_normal random_uniform l1 l2 adam sgd rmsprop mse mae accuracy
    lstm gru rnn dense mixed_float16 mixed_bfloat16
"""
#: The base classes of the objects that make up a model.
_PART_CLASSES = ("Layer", "Module", *internals.CONFIGURED)
#: The base classes of the parts whose configs `compile` stores, wherever the model holds them.
_COMPILED_IN = ("Loss", "Metric", "Optimizer", "LearningRateSchedule", *internals.OPTIMIZER.names)
_CONTAINERS = (Mapping, list, tuple, set, frozenset)
#: How many levels are searched for strings, below a part's attributes and in its config.
_DEEPEST_ATTRIBUTE = 6
_DEEPEST_CONFIG = 24


def guard(model: object) -> None:
    """Keeps the model's private strings out of everything that the running check writes."""
    secrets.guard(functools.partial(_classify_strings, model))


def _classify_strings(model: object) -> secrets.Strings:
    """Finds the model's private strings, and makes the test for a public one."""
    may_be_shown = functools.partial(is_public, public=public_strings(model))
    strings: set[str] = set()
    for part in objects.reachable(model):
        if objects.is_of_project(part):
            strings.update(_strings_in_attributes(part, depth=0))
    private = {string for string in strings if not may_be_shown(string)}
    return secrets.Strings(may_be_shown, private)


def public_strings(model: object) -> frozenset[str]:
    """Returns the names of the model's parts, and the strings that their configs hold.

    The set is empty for a model without a class of the project's, since that withholds nothing.
    """
    parts = objects.reachable(model)
    if not any(objects.is_of_project(part) for part in parts):
        return frozenset()

    public: set[str] = set()
    for part in parts:
        if not objects.is_a(part, *_PART_CLASSES):
            continue
        public.add(str(getattr(part, "name", "")))
        if not blame.is_project_code(type(part)):
            public.update(value for value in objects.contents(part) if isinstance(value, str))
        elif objects.is_a(part, *_COMPILED_IN):
            public.update(_strings_in_config(part, depth=0))
    for part in _outermost_project_parts(model):
        public.update(_strings_in_config(part, depth=0))
    return frozenset(public)


def is_public(string: str, public: Collection[str]) -> bool:
    """Whether the string is empty, is in `public`, or is a name in TensorFlow or Keras."""
    return not string or string in public or string.lower() in _library_words()


def masked(value: object, public: Collection[str] | None) -> object:
    """Returns a `Withheld` in place of a string that is not public, and any other value as it is.

    `public` has the model's `public_strings`. If it is None, every string may be shown.
    """
    if public is None or not isinstance(value, (str, bytes)):
        return value
    if is_public(_decoded(value), public):
        return value
    return secrets.Withheld(value)


def masked_key(key: object, public: Collection[str] | None) -> object:
    """Masks the key of a dict. An integer is kept, even once JSON has made a string of it."""
    if str(key).lstrip("-").isdigit():
        return key
    return masked(key, public)


def public_for(part: object, public: Collection[str] | None) -> Collection[str] | None:
    """Returns the `public` to mask this part's values with. A library's class withholds nothing."""
    return public if blame.is_project_code(type(part)) else None


def _decoded(string: str | bytes) -> str:
    return string if isinstance(string, str) else string.decode(errors="replace")


@functools.lru_cache(maxsize=None)
def _library_words() -> frozenset[str]:
    """Returns the names of TensorFlow's and Keras's options, ops and dtypes, in lower case."""
    names = [*_NAMED_OPTIONS.split(), *dir(tf.nn), *dir(tf.math), *dir(tf.dtypes)]
    return frozenset(name.lower() for name in names)


def _outermost_project_parts(model: object) -> list[object]:
    """Returns the project's parts that lie inside no other part of the project's.

    A saved file holds their configs. Keras never asks for those of the parts that they create.
    """
    parts = objects.reachable(model, stop_at=objects.is_of_project)
    return [part for part in parts if objects.is_of_project(part)]


def _strings_in_config(value: Any, depth: int) -> Iterator[str]:
    """Yields the strings that a file would store for `value`, by following each `get_config`."""
    if isinstance(value, str):
        yield value
        return
    if depth > _DEEPEST_CONFIG:
        return

    if isinstance(value, Mapping):
        for member in [*value.keys(), *value.values()]:
            yield from _strings_in_config(member, depth + 1)
    elif isinstance(value, _CONTAINERS):
        for member in value:
            yield from _strings_in_config(member, depth + 1)
    elif hasattr(type(value), "get_config"):
        config = None
        with blame.ignoring_model_errors():
            config = blame.call(value.get_config)
        yield from _strings_in_config(config, depth + 1)


def _strings_in_attributes(value: object, depth: int) -> Iterator[str]:
    """Yields the strings that a part holds. At depth 0, `value` is the part itself.

    The search goes into containers, and into plain objects such as the client of some service.
    """
    if isinstance(value, (str, bytes)):
        yield _decoded(value)
        return
    members = _members(value, is_part=depth == 0)
    if depth < _DEEPEST_ATTRIBUTE:
        for member in members:
            yield from _strings_in_attributes(member, depth + 1)


def _members(value: object, is_part: bool) -> list[object]:
    """Returns the values directly inside a container, a part or a plain object."""
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, _CONTAINERS):
        return list(value)
    if is_part:
        return _arguments_and_attributes(value)
    if _is_plain_object(value):
        return list(vars(value).values())
    return []


def _arguments_and_attributes(part: object) -> list[object]:
    """Returns a part's arguments, its public attributes, and private ones that its code set."""
    # Keras notes the constructor's arguments, and no attribute need hold them.
    values: list[object] = [getattr(internals.AUTO_CONFIG.get(part), "config", None)]
    part_class: type = type(part)
    users_names = {*methods.assigning_methods(part), *constructors.argument_names(part_class)}
    for name, value in getattr(part, "__dict__", {}).items():
        if name in users_names or not name.startswith("_"):
            values.append(value)
    return values


def _is_plain_object(value: object) -> bool:
    """Whether `value` is an instance of a project's class, but not a part, a logger or the like."""
    value_class = type(value)
    package = value_class.__module__.partition(".")[0]
    is_standard = package in ("logging", "threading", "unittest")
    is_part = objects.is_a(value, *_PART_CLASSES)
    has_state = hasattr(value, "__dict__") and not isinstance(value, type)
    return has_state and blame.is_project_code(value_class) and not (is_standard or is_part)
