"""Which strings of a model a check may show: those that its config holds anyway.

Only the project's own classes can keep a string to themselves. `errors/secrets.py` withholds it.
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

#: What TensorFlow and Keras take by name, besides their functions and dtypes.
_NAMED_OPTIONS = """
    same valid causal channels_first channels_last nhwc nchw nearest bilinear bicubic constant
    reflect symmetric sum mean max min avg average concat mul none auto sum_over_batch_size linear
    exponential hard_sigmoid mish zeros ones uniform normal orthogonal glorot_uniform glorot_normal
    he_uniform he_normal random_normal random_uniform l1 l2 adam sgd rmsprop mse mae accuracy
    lstm gru rnn dense mixed_float16 mixed_bfloat16
"""
#: The parts that `compile` stores, wherever the model holds them.
_COMPILED_IN = ("Loss", "Metric", "Optimizer", "LearningRateSchedule", *internals.OPTIMIZER.names)
_DEEPEST = 6


def guard(model: Any) -> None:
    """Keeps the model's private strings out of the texts of the running check."""
    secrets.guard(functools.partial(strings_of, model))


def strings_of(model: Any) -> secrets.Strings:
    is_shown = functools.partial(is_public, public=public_strings(model))
    held: set[str] = set()
    for part in objects.reachable(model):
        if objects.is_of_project(part):
            held.update(_held_strings(part, 0))
    return secrets.Strings(is_shown, {string for string in held if not is_shown(string)})


def public_strings(model: Any) -> frozenset[str]:
    """Empty for a model without a class of the project's, which withholds nothing."""
    parts = objects.reachable(model)
    if not any(map(objects.is_of_project, parts)):
        return frozenset()
    found: set[str] = set()
    for part in parts:
        if objects.is_a(part, "Layer", "Module", *internals.CONFIGURED):
            found.add(str(getattr(part, "name", "")))
            if not blame.is_project_code(type(part)):
                found.update(value for value in objects.contents(part) if isinstance(value, str))
            elif objects.is_a(part, *_COMPILED_IN):
                found.update(_stored_strings(part, 0))
    for part in _outermost_of_project(model):
        found.update(_stored_strings(part, 0))
    return frozenset(found)


def is_public(string: str, public: Collection[str]) -> bool:
    return not string or string in public or string.lower() in _library_words()


def masked(value: Any, public: Collection[str] | None) -> Any:
    """A string that is not public becomes `Withheld`. With None for `public`, all are shown."""
    if public is None or not isinstance(value, (str, bytes)):
        return value
    text = value if isinstance(value, str) else value.decode(errors="replace")
    return value if is_public(text, public) else secrets.Withheld(value)


def masked_key(key: Any, public: Collection[str] | None) -> Any:
    """For a dict. A number stays, also once JSON has made a string of it."""
    return key if str(key).lstrip("-").isdigit() else masked(key, public)


def public_for(part: Any, public: Collection[str] | None) -> Collection[str] | None:
    """The `public` for `masked`, for the values of that part."""
    return public if blame.is_project_code(type(part)) else None


@functools.lru_cache(maxsize=None)
def _library_words() -> frozenset[str]:
    names = [*_NAMED_OPTIONS.split(), *dir(tf.nn), *dir(tf.math), *dir(tf.dtypes)]
    return frozenset(name.lower() for name in names)


def _outermost_of_project(model: Any) -> list[Any]:
    """The project's parts whose configs a file holds. It never asks those that they make."""
    parts = objects.reachable(model, stop_at=objects.is_of_project)
    return [part for part in parts if objects.is_of_project(part)]


def _stored_strings(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth > 4 * _DEEPEST:
        return
    elif isinstance(value, (Mapping, list, tuple, set, frozenset)):
        for item in [*value.keys(), *value.values()] if isinstance(value, Mapping) else value:
            yield from _stored_strings(item, depth + 1)
    elif hasattr(type(value), "get_config"):
        config = None
        with blame.ignoring_model_errors():
            config = blame.call(value.get_config)
        yield from _stored_strings(config, depth + 1)


def _held_strings(value: Any, depth: int) -> Iterator[str]:
    """Also those of a plain object that the part holds, such as a client of some service."""
    if isinstance(value, (str, bytes)):
        yield value if isinstance(value, str) else value.decode(errors="replace")
        return
    kind: type = type(value)
    inside: list[Any] = []
    if isinstance(value, (Mapping, list, tuple, set, frozenset)):
        inside = list(value.values() if isinstance(value, Mapping) else value)
    elif depth == 0:
        # Keras notes the constructor's arguments, which no attribute need hold.
        inside = [getattr(internals.AUTO_CONFIG.get(value), "config", None)]
        assigned = {
            *methods.assigning_methods(value),
            *constructors.argument_names(kind),
        }
        for name, held in getattr(value, "__dict__", {}).items():
            if name in assigned or not name.startswith("_"):
                inside.append(held)
    elif _is_plain_object(value):
        inside = list(vars(value).values())
    for item in inside if depth < _DEEPEST else ():
        yield from _held_strings(item, depth + 1)


def _is_plain_object(value: Any) -> bool:
    kind = type(value)
    is_standard = kind.__module__.partition(".")[0] in ("logging", "threading", "unittest")
    is_part = objects.is_a(value, "Layer", "Module", *internals.CONFIGURED)
    has_state = hasattr(value, "__dict__") and not isinstance(value, type)
    return has_state and blame.is_project_code(kind) and not (is_standard or is_part)
