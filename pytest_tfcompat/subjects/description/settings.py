"""The constructor arguments of each part of a model, as its attributes hold them.

Comparing `get_config()` would show nothing: a key that it leaves out is missing on both sides.
"""

from __future__ import annotations

import contextlib
import contextvars
import enum
import inspect
from collections.abc import Mapping
from typing import Any, Collection, Iterable, Iterator, NamedTuple

import numpy as np
import tensorflow as tf

from ... import internals
from ...bundle import tree
from ...bundle.records import short_digest
from ...errors import blame, secrets
from ...findings.kinds import IdleSettingLost, SettingLost
from .. import layers, objects
from ..variables import Variable, is_variable
from . import constructors, privacy, readers

_COMPILED_IN = ("Loss", "Metric", *internals.OPTIMIZER.names)
_HELD_BY_PARTS = ("Initializer", "Regularizer", "Constraint", "LearningRateSchedule", "Loss")
_LONGEST_ARRAY, _LONGEST_TEXT = 1000, 80
#: These choose between kernels that compute the same, and Keras's own configs leave them out.
_KERNEL_CHOICES = ("use_cudnn", "flash_attention")
#: The arguments, and the whole layers, of Keras's own that have no effect outside training.
_FOR_TRAINING = ("dropout", "recurrent_dropout", "momentum", "renorm_momentum")
_NOISE_LAYERS = (
    "AlphaDropout",
    "BaseSpatialDropout",
    "Dropout",
    "GaussianDropout",
    "GaussianNoise",
)


class Part(NamedTuple):
    """A layer, loss, metric or optimizer."""

    name: str
    kind: str
    #: The `repr` of each that is plain data. No other can be compared between processes.
    arguments: dict[str, str]
    #: Likewise for other attributes that its constructor sets, which may hold an argument.
    derived: dict[str, str]
    #: Likewise for all that the project's code assigns. These may differ with nothing lost.
    assigned: dict[str, str]
    is_model: bool


class Layer(NamedTuple):
    part: Part
    sublayers: list[Any]


class Settings(NamedTuple):
    model: Layer
    compiled_in: list[Part]
    #: See `privacy.py`. Both sides withhold by the original's, or equal values could differ.
    public: list[str]


#: While a model is described: `Settings.public`. None shows every string.
_public: contextvars.ContextVar[Collection[str] | None] = contextvars.ContextVar("public")


@contextlib.contextmanager
def _showing(public: Iterable[str] | None) -> Iterator[None]:
    token = _public.set(None if public is None else frozenset(public))
    try:
        yield
    finally:
        _public.reset(token)


def of(model: Any) -> Settings:
    public = privacy.public_strings(model)
    with _showing(public):
        return Settings(_layer(model), [part for part, _ in _compiled_in(model)], sorted(public))


def changes(saved: Settings, model: Any, will_train: bool) -> list[SettingLost]:
    """Without `will_train`, a setting that only training reads has no effect."""
    # The first bundles of format version 2 withhold nothing.
    with _showing(getattr(saved, "public", None)):
        return list(_changes(saved, model, will_train))


def _changes(saved: Settings, model: Any, will_train: bool) -> Iterator[SettingLost]:
    root, inside = model, layers.sublayers(model)
    if layers.is_model(model) and not saved.model.part.is_model and len(inside) == 1:
        root = inside[0]  # A single layer comes back inside a model.
    yield from _in_layers(saved.model, root, [], will_train)
    loaded = _compiled_in(model)
    for part in saved.compiled_in:
        twins = _twins(part, saved.compiled_in, loaded)
        found = (_in_part(part, twin, [model], will_train) for twin in twins)
        yield from min(found, key=len, default=())


def of_one(saved: Any, loaded: Any) -> list[SettingLost]:
    """The changes between two losses, metrics or the like."""
    with _showing(privacy.public_strings(saved)):
        return _in_part(_part(saved), loaded, [], will_train=True)


def _compiled_in(model: Any) -> list[tuple[Part, Any]]:
    """Each loss, metric and optimizer, with the object that it describes."""
    held = (one for one in objects.reachable(model) if objects.is_a(one, *_COMPILED_IN))
    held = (one for one in held if not isinstance(one, tuple))  # Keras 3 has a tuple called Loss.
    described = [(_part(source), source) for source in held]
    # Keras holds copies of a loss or metric, and makes them only at the first step.
    return list({repr(part._replace(assigned={})): (part, it) for part, it in described}.values())


def _twins(part: Part, saved: list[Part], loaded: list[tuple[Part, Any]]) -> list[Any]:
    """The loaded objects of the same class and name, or else of the same class.

    Empty if fewer of those were loaded than saved, since the match could then be the wrong one.
    """
    for key in (lambda one: (one.kind, one.name), lambda one: one.kind):
        like = [other for other in saved if key(other) == key(part)]
        twins = [source for other, source in loaded if key(other) == key(part)]
        if len(twins) >= len(like):
            return twins
    return []


def _in_layers(
    saved: Layer, loaded: Any, holders: list[Any], will_train: bool
) -> Iterator[SettingLost]:
    yield from _in_part(saved.part, loaded, holders, will_train)
    # Loading can reorder a functional model's layers, and renames those that a layer creates.
    twins = layers.sublayers(loaded)
    by_name = {twin.name: twin for twin in twins}
    names = [sublayer.part.name for sublayer in saved.sublayers]
    if len(twins) != len(names):
        return
    if len(by_name) == len(names) and sorted(by_name) == sorted(names):
        twins = [by_name[name] for name in names]
    for sublayer, twin in zip(saved.sublayers, twins):
        yield from _in_layers(sublayer, twin, [*holders, loaded], will_train)


def _in_part(saved: Part, source: Any, holders: list[Any], will_train: bool) -> list[SettingLost]:
    loaded = _part(source)
    if saved.kind != loaded.kind:
        return []

    def lost(name: str, before: str, now: str, is_derived: bool) -> SettingLost:
        is_used = will_train or not _is_for_training(name, source)
        kind = SettingLost if is_used and _can_matter(name, source, holders) else IdleSettingLost
        return kind(
            saved.name, saved.kind, name, *_excerpts(before, now), is_derived, short_digest(now)
        )

    arguments = _changed(saved.arguments, loaded.arguments)
    found = [lost(name, saved.arguments[name], loaded.arguments[name], False) for name in arguments]
    if not all(isinstance(change, IdleSettingLost) for change in found):
        return found  # What is derived from a lost argument changes with it, and needs no mention.
    # An argument that no later code reads may have been passed on, by `build` too.
    before, now = (side.assigned if arguments else side.derived for side in (saved, loaded))
    for name in _changed(before, now):
        if name.lstrip("_") in arguments or _is_state(name, source):
            continue
        change = lost(name, before[name], now[name], True)
        if not (arguments and isinstance(change, IdleSettingLost)):
            found.append(change)
    return found


def _excerpts(before: str, now: str) -> tuple[str, str]:
    """Two long values are cut so that their first difference shows."""
    before, now = secrets.without_digests(before), secrets.without_digests(now)
    differing = (place for place, (old, new) in enumerate(zip(before, now)) if old != new)
    shared = next(differing, min(len(before), len(now)))
    if shared >= _LONGEST_TEXT:
        start = shared - _LONGEST_TEXT // 2
        before, now = f"...{before[start:]}", f"...{now[start:]}"
    return before[:_LONGEST_TEXT], now[:_LONGEST_TEXT]


def _changed(saved: dict[str, str], loaded: dict[str, str]) -> list[str]:
    changed = [name for name, value in saved.items() if loaded.get(name, value) != value]
    # A layer that is given no seed often draws one, so only a seed that is gone counts.
    return [name for name in changed if name != "seed" or loaded[name] == "None"]


def _is_state(name: str, source: Any) -> bool:
    """Whether calls or steps change the attribute, as they do a count, a cache or a log."""
    uses, value = readers.after_building(source), vars(source).get(name)
    if _is_container(value):
        return not value or name in uses.filled or name in uses.assigned
    return name in uses.assigned


def _is_container(value: Any) -> bool:
    """A list or dict can be a cache or a log, which calls fill without assigning to it."""
    return isinstance(value, (list, dict))


def _is_for_training(name: str, source: Any) -> bool:
    if not layers.is_layer(source) or name.endswith(("regularizer", "constraint")):
        return True
    if blame.is_project_code(type(source).call):
        return False
    return name in _FOR_TRAINING or (name != "dtype" and objects.is_a(source, *_NOISE_LAYERS))


def _can_matter(name: str, source: Any, holders: list[Any]) -> bool:
    """Whether the loaded object can behave differently because that setting has changed."""
    value = {**vars(source), **held_arguments(source)}.get(name)
    if "initializer" in name or objects.is_a(value, "Initializer") or name in _KERNEL_CHOICES:
        return False
    # A dtype lives on in the variables that were made with it.
    if name == "dtype" and objects.is_a(source, "Layer", "Metric"):
        return True
    if name in _kept_in_dicts(source):
        return True
    reassigned = readers.after_building(source).assigned
    # Calls move a counter on, and Keras loads a function under another of its names.
    may_change_anyway = inspect.isroutine(value) or {name, f"_{name}"} & reassigned
    if may_change_anyway and name in _config_of(source):
        return False
    return readers.is_read_later(name, source, holders)


def _config_of(source: Any) -> Any:
    with blame.ignoring_model_errors():
        return blame.call(source.get_config)
    return {}


def _layer(source: Any) -> Layer:
    return Layer(_part(source), [_layer(sublayer) for sublayer in layers.sublayers(source)])


def _part(source: Any) -> Part:
    is_layer, arguments = layers.is_layer(source), _arguments(source)
    if is_layer:
        arguments.pop("dtype", None)
    # A model loads with the global policy, and leaves the computing to its layers.
    if is_layer and not layers.is_model(source):
        arguments["dtype"] = repr(str(internals.COMPUTE_DTYPE.get(source)))
    name = str(getattr(source, "name", None) or "")
    names = set(constructors.assigning_methods(source))
    if objects.is_a(source, "Metric"):
        # Keras's own metrics pass arguments on too, as `num_thresholds` to `thresholds`.
        names.update(attribute for attribute in vars(source) if not attribute.startswith("_"))
        # A metric of Keras 2 holds its dtype only in a policy. Only the project's own config can
        # lose it: the metrics that `compile` makes anew follow the global policy.
        if blame.is_project_code(type(source).get_config):
            arguments["dtype"] = repr(str(getattr(source, "dtype", None)))
    assigned = _attributes(source, sorted(names))
    kind, derived = type(source).__name__, _derived(source)
    return Part(name, kind, arguments, derived, assigned, layers.is_model(source))


def held_arguments(source: Any) -> dict[str, Any]:
    held = {**_kept_in_dicts(source), **vars(source)}
    kind: type = type(source)
    names = (
        name for name in constructors.argument_names(kind) if name in held or f"_{name}" in held
    )
    return {name: held[name if name in held else f"_{name}"] for name in names}


def _kept_in_dicts(source: Any) -> dict[str, Any]:
    """The arguments that Keras's losses and older optimizers hand on to each call or step."""
    rates = internals.HYPERPARAMETERS.get(source, {}) if objects.is_a(source, "OptimizerV2") else {}
    # Such an optimizer saves a function as its value.
    rates = {name: one for name, one in rates.items() if not inspect.isroutine(one)}
    return {**rates, **internals.LOSS_ARGUMENTS.get(source, {})}


def _arguments(source: Any) -> dict[str, str]:
    return _texts(held_arguments(source), source)


def _derived(source: Any) -> dict[str, str]:
    kind: type = type(source)
    return _attributes(source, constructors.derived_attributes(kind))


def _attributes(source: Any, names: Iterable[str]) -> dict[str, str]:
    held = {name: vars(source)[name] for name in names if name in vars(source)}
    for name, value in held.items():
        # A list of words that was made from a set has another order in each process.
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            held[name] = sorted(value)
    return _texts(held, source)


def _texts(held: dict[str, Any], source: Any) -> dict[str, str]:
    found, public = {}, privacy.shown_of(source, _public.get())
    for name, value in held.items():
        with contextlib.suppress(Exception):
            is_rate = name == "learning_rate" and is_variable(value)
            found[name] = repr(_plain(Variable(value).read() if is_rate else value, public))
    return found


def _plain_item(value: Any, public: Collection[str] | None) -> Any:
    """An initialiser has done its work, so it must not make the value that holds it differ."""
    return "an initialiser" if objects.is_a(value, "Initializer") else _plain(value, public)


def _plain(value: Any, public: Collection[str] | None) -> Any:
    """Without what JSON changes harmlessly. Raises for a value that is not plain."""
    items = tree.children(value)
    if items is not None:
        if not isinstance(value, Mapping):
            return [_plain_item(one, public) for _, one in items]
        if "class_name" in value:
            raise TypeError("the config of an object, which its owner may keep as it was given")
        ordered = sorted(items, key=lambda one: str(one[0]))
        return {
            privacy.masked_key(str(key), public): _plain_item(one, public) for key, one in ordered
        }
    if isinstance(value, tf.Tensor) and value.dtype != tf.string:
        return _plain(value.numpy(), public)
    if isinstance(value, (np.ndarray, np.generic)):
        return (
            _plain(value.tolist(), public)
            if value.size <= _LONGEST_ARRAY
            else f"shape {value.shape}"
        )
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.6g}")
    if tree.is_constant(value):
        return privacy.masked(value, public)
    if isinstance(value, enum.Enum) and isinstance(value, (str, int)):
        # A config holds that, and it compares equal to the member.
        return privacy.masked(value.value, public)
    if isinstance(value, (tf.DType, enum.Enum)):
        return value.name
    if inspect.isroutine(value):
        return value.__name__
    if objects.is_a(value, *_HELD_BY_PARTS):
        derived = _derived(value)
        steady = {name: derived[name] for name in derived if not _is_container(vars(value)[name])}
        held = {**_arguments(value), **steady}
        # An initialiser's seed has done its work by the time that a model is saved.
        given = (f"{name}={one}" for name, one in held.items() if "seed" not in name)
        return f"{type(value).__name__}({', '.join(given)})"
    raise TypeError(value)
