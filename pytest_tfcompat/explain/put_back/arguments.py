"""Suspects in how loading makes each object: its arguments, and how many it makes of it."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from collections import Counter, defaultdict
from typing import Any, Iterator, NamedTuple

from ... import internals
from ...bundle import references
from ...bundle.outcome import Outcome
from ...bundle.proof import Suspect
from ...errors import blame
from ...pipeline.load import Loader
from ...subjects import layers, objects
from ...subjects.base import Subject
from ...subjects.description import given, portable
from ...subjects.description.evidence import structure
from ...subjects.variables import is_variable
from . import attributes, hooks, keys
from .change import MISSING, Change, differing

#: Loading may change these freely, or another kind of suspect covers them.
_NO_SUSPECTS = {"name", "trainable", "weights", "input_shape"}


class Instance(NamedTuple):
    name: str
    #: Its key, if it is a layer.
    layer: str | None
    arguments: dict[str, portable.Value]
    #: What `get_config()` returns for them.
    config: dict[str, str]
    #: See `portable.Value`.
    sort: str
    #: For an optimizer, which is built from some that a method has set.
    attributes: dict[str, portable.Value]


def record(subject: Subject) -> dict[str, list[Instance]]:
    """By a reference to each class."""
    keys = {id(part): key for key, part in structure.walk(subject)}
    others = (one for one in subject.parts() if objects.is_a(one, *internals.CONFIGURED))
    found: dict[type, list[Instance]] = defaultdict(list)
    for one in [*subject.layers(), *others]:
        is_graph = layers.is_model(one) and not blame.is_project_code(type(one))
        if not (is_graph or isinstance(one, tuple)):
            found[type(one)].append(_instance(one, keys.get(id(one))))
    return {portable.refer(kind): found[kind] for kind in filter(references.is_importable, found)}


def _instance(source: Any, key: str | None) -> Instance:
    skipped = {*_NO_SUSPECTS} if layers.is_layer(source) else {"name"}
    skipped |= {"inputs", "outputs"} if layers.is_model(source) else set()
    known = given.arguments_of(source)
    kept = {
        name: one for name, one in known.items() if name not in skipped and not is_variable(one)
    }
    config: Any = {}
    with blame.ignoring_model_errors():
        config = blame.call(source.get_config)
    own = hooks.parameters(type(source)) if blame.is_project_code(type(source)) else {}
    # Where no attribute has an argument's name, the config may still tell what it was.
    unknown = [name for name in own if name in config and name not in {*known, *skipped}]
    kept.update({name: config[name] for name in unknown})
    if key and config.get("name", source.name) != source.name:
        kept["name"] = source.name
    texts = {name: portable.of(config[name], False).text for name in kept if name in config}
    values = {name: portable.of(one) for name, one in kept.items()}
    for name in unknown:
        if isinstance(config[name], dict) and config[name].keys() >= {"class_name", "config"}:
            values[name] = portable.of_stored(config[name])
    sort = portable.of(source, False).sort
    held = {name: portable.of(one) for name, one in vars(source).items() if sort == "Optimizer"}
    return Instance(structure.name_of(source), key, values, texts, sort, held)


class Constructors:
    """Watches what one load passes to the constructors, and then offers to pass other values."""

    def __init__(
        self, saved: dict[str, list[Instance]], slots: list[attributes.Slot], loader: Loader
    ) -> None:
        self._early = attributes.Early(slots)
        self._unset: dict[type, tuple[Instance, list[str]]] = {}
        self._made: dict[str, Any] = {}
        self._named: dict[type, list[str]] = defaultdict(list)
        self._loading = loader.loading
        self._instances: dict[type, list[Instance]] = {}
        for reference, instances in saved.items() if not loader.loading.builder else ():
            with blame.ignoring_model_errors():
                self._instances[portable.resolve(reference)] = instances
        self._passed: dict[type, list[tuple[Instance, dict[str, portable.Value]]]] = {}

    @property
    def classes(self) -> list[type]:
        return list(self._instances)

    def named_in(self, failure: Outcome) -> Suspect:
        """The loss, metric or optimizer that the innermost error is about, if it names one."""
        innermost = " ".join(failure.detail.splitlines()[-3:])
        for kind, (first, *_) in self._instances.items():
            for name in first.arguments.keys() - first.config.keys():
                if first.layer is None and f"KeyError: {name!r}" in innermost:
                    return Suspect("", owner=kind.__name__, saved=name)
            if first.layer is None and re.search(rf"\b{kind.__name__}\b", innermost):
                is_mistaken = kind not in self._passed and f"{kind.__name__}.__init__" in innermost
                loaded = "another class of that name" if is_mistaken else ""
                return Suspect("", owner=kind.__name__, saved_type=first.sort, loaded=loaded)
        return Suspect("")

    def known(self) -> list[str]:
        every = ((kind, one) for kind, listed in self._instances.items() for one in listed)
        return sorted({f"{kind.__name__}.{name}" for kind, one in every for name in one.arguments})

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        def note(kind: type, instance: Instance, passed: dict[str, Any]) -> Any:
            values = {name: portable.of(one, False) for name, one in passed.items()}
            self._passed.setdefault(kind, []).append((instance, values))
            self._named[kind] += [instance.name] * (passed.get("name") == instance.name)
            return functools.partial(self._note_made, instance)

        with contextlib.ExitStack() as undo:
            for kind in self._instances:
                self._hook(kind, functools.partial(note, kind), undo)
            yield

    def _note_made(self, instance: Instance, made: Any) -> None:
        unset = (name for name, one in instance.attributes.items() if one.content)
        self._unset[type(made)] = instance, [name for name in unset if name not in vars(made)]
        if instance.layer is not None:
            self._early.note(instance.layer, made)
            self._made[instance.layer] = made

    def of_optimizers(self) -> Iterator[Change]:
        """Attributes that a new optimizer lacks. Once it is built, it no longer reads them."""
        for kind, (instance, names) in self._unset.items():
            for name in names:
                about = f"optimizer.{name}", kind.__name__, instance.attributes[name], MISSING
                hook = functools.partial(self._hook, kind, functools.partial(_set_early, name))
                yield Change([differing("attribute", *about)], before=hook)

    @property
    def made(self) -> dict[str, Any]:
        """The layers that the watched load made, with those inside them, by the original's keys."""
        inside = {
            key + at: one for key, made in self._made.items() for at, one in structure.under(made)
        }
        return {**inside, **self._made}

    def changes(self, failure: Outcome) -> Iterator[Change]:
        def turn(kind: type) -> tuple[bool, bool]:
            return kind not in self._passed, not blame.is_project_code(kind)

        for kind in sorted(self._instances, key=turn):
            passed = {name for _, values in self._passed.get(kind, ()) for name in values}
            if failure.stage == "load" and passed:
                sort, install = self._instances[kind][0].sort, functools.partial(self._hook, kind)
                yield from keys.changes(kind, sort, passed, failure, install)
            for name, suspect in self._differing(kind, failure).items():
                put = functools.partial(self._put, kind, name)
                # Keras's own classes take an initialiser or a function by name or by config.
                is_resolved = suspect.saved_type in ("function", "object", "str", "NoneType")
                is_sound = bool(is_resolved and suspect.in_config) and not blame.is_project_code(
                    kind
                )
                hook = functools.partial(self._hook, kind, put)
                if failure.stage == "load" or not is_sound:
                    yield Change([suspect], before=hook, is_far_fetched=is_sound)
            yield from self._copies(kind)
            values = (value for one in self._instances[kind] for value in one.arguments.values())
            if blame.is_project_code(kind) and any(value.sort == "str" for value in values):
                hook = functools.partial(self._hook, kind, _intern)
                yield Change([Suspect("identity", owner=kind.__name__)], hook, is_far_fetched=True)

    def before_building(self) -> Iterator[Change]:
        """What the original got after its construction, and may need in order to be built."""
        for kind, instances in self._instances.items():
            for where, suspect in self._early.suspects([one.layer for one in instances]).items():
                put = functools.partial(self._put_early, where)
                yield Change([suspect], before=functools.partial(self._hook, kind, put))

    def _put_early(self, where: tuple[str, str], instance: Instance, passed: dict[str, Any]) -> Any:
        return functools.partial(self._early.put, instance.layer, where)

    def _copies(self, kind: type) -> Iterator[Change]:
        """For a layer that is in the model once, and that loading makes several times."""
        saved, loaded = (
            Counter(one.name for one in self._instances[kind]),
            Counter(self._named[kind]),
        )
        layers = (one for one in self._instances[kind] if one.layer is not None)
        copied = [one for one in layers if saved[one.name] == 1 < loaded[one.name]]
        if copied:
            once = functools.partial(hooks.making_once, kind, [one.name for one in copied])
            suspect = Suspect("shared", copied[0].name, kind.__name__, copied[0].layer)
            yield Change([suspect], before=once)

    def _differing(self, kind: type, failure: Outcome) -> dict[str, Suspect]:
        calls, found = list(self._passed.get(kind, ())), {}
        if failure.stage == "load" and not calls and blame.is_project_code(kind):
            # The load ended before it came to this class, so each argument is a suspect.
            calls = [(one, {}) for one in self._instances[kind]]
        for instance, passed in calls:
            for name, saved in instance.arguments.items():
                now = passed.get(name) or _default(kind, name)
                if now.mark != saved.mark and name not in found:
                    place = {"layer": instance.layer, "in_config": instance.config.get(name)}
                    found[name] = differing("argument", name, kind.__name__, saved, now, **place)
        return found

    def _put(self, kind: type, name: str, instance: Instance, passed: dict[str, Any]) -> None:
        saved = instance.arguments.get(name)
        now = portable.of(passed[name], False) if name in passed else _default(kind, name)
        if saved is None or now.mark == saved.mark:
            return
        if saved.content:
            passed[name] = portable.restore(saved)
        elif name in passed:
            passed[name] = self._loading.keras.utils.deserialize_keras_object(passed[name])

    def _hook(self, kind: type, hook: hooks.Hook, undo: contextlib.ExitStack) -> None:
        hooks.on_construction(kind, self._instances[kind], hook, undo)


def _set_early(name: str, instance: Instance, passed: dict[str, Any]) -> Any:
    held = instance.attributes.get(name, MISSING)
    return (lambda made: setattr(made, name, portable.restore(held))) if held.content else None


def _intern(instance: Instance, passed: dict[str, Any]) -> None:
    passed.update({name: sys.intern(one) for name, one in passed.items() if type(one) is str})


def _default(kind: type, name: str) -> portable.Value:
    """Like `MISSING`, it has no sort, since no value was passed."""
    parameter = hooks.parameters(kind).get(name)
    if parameter is None or parameter.default is parameter.empty:
        return MISSING
    return portable.of(parameter.default, False)._replace(sort=MISSING.sort)
