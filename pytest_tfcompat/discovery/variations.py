"""Instances like a test's own, each with another value for one constructor argument.

That may also be an argument of an object that is itself an argument. A round trip is slow, so only
the variations that may fail one are chosen: those whose config does not keep the value, and those
that run code which no check has run.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterator, NamedTuple

from .. import compare
from ..bundle.tree import Tree
from ..codegen import expressions
from ..compare.tolerances import Tolerances
from ..findings import kinds
from ..subjects import layers
from ..subjects.state.globals import reseed
from . import arguments, calls, code_paths, other_values, pasted, stored_configs
from .code_paths import Instruction
from .constructions import Construction
from .kinds import has_root
from .packages import Packages
from .sightings import Features, Sighting
from .stored_configs import ABSENT
from .trips import Trips

#: Keras's own arguments. Many a layer is never meant to get them, so their loss only warns.
_OF_KERAS = ("dtype", "trainable")
_SEED = 1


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
    def key(self) -> tuple[type, tuple[str, ...]]:
        return self.owner, self.path

    @property
    def other_values(self) -> list[object]:
        return other_values.for_argument(self.owner, self.path[-1], self.present)


class _Run(NamedTuple):
    """What a new layer does when it is made and called."""

    #: Those of the project's that it runs.
    instructions: set[Instruction]
    outputs: Tree

    def differs_from(self, other: _Run) -> bool:
        return bool(list(compare.outputs(other.outputs, self.outputs, Tolerances(exact=False))))


class Variations:
    """The variations of one instance that has passed its check."""

    def __init__(self, sighting: Sighting, trips: Trips, packages: Packages) -> None:
        assert sighting.construction is not None
        self._sighting, self._trips, self._packages = sighting, trips, packages
        self._usual = sighting.construction
        #: Each argument is varied once for a class. These are the ones that have not been.
        self._arguments = [
            argument
            for argument in _arguments_of(self._usual)
            if argument.key not in trips.candidates.varied
        ]
        #: The arguments and values that `_with_lost_values` has found the config to keep.
        self._kept: list[tuple[_Argument, object]] = []

    def worth_a_check(self) -> Iterator[Sighting]:
        """Yield the likeliest to fail first. Raises if the usual instance cannot be made again."""
        if self._arguments:
            usual_instance = pasted.construct(self._usual.recipe)
            usual_config = stored_configs.read(usual_instance)
            self._trips.candidates.varied.update(argument.key for argument in self._arguments)
            yield from self._with_lost_values(usual_instance, usual_config)
            yield from self._with_guesses(usual_config)
        yield from self._with_none_as_default()
        yield from self._with_new_code()

    def lost_of_keras(self, subject: Any) -> list[kinds.Finding]:
        """Return the warning for those of Keras's own arguments that the config loses."""
        if not layers.is_layer(subject):
            return []
        lost = []
        for argument in self._arguments:
            if argument.name not in _OF_KERAS or argument.name in subject.get_config():
                continue
            if argument.name == "trainable" and not subject.trainable_weights:
                continue
            with contextlib.suppress(Exception):
                instance = pasted.construct(self._with(argument, argument.other_values[0]).recipe)
                copy = type(instance).from_config(instance.get_config())
                if getattr(copy, argument.name) != getattr(instance, argument.name):
                    lost.append(argument.name)
        return [kinds.KerasArgumentsLost(sorted(lost))] if lost else []

    def _with_lost_values(
        self, usual_instance: object, usual_config: stored_configs.Config
    ) -> Iterator[Sighting]:
        """The config does not show the value, or a copy that is made from it has another config."""
        # Where no copy can be made in this process, each config is judged by itself.
        always_changed = None
        with contextlib.suppress(Exception):
            always_changed = stored_configs.keys_changed_in_copy(usual_instance)

        for argument in self._arguments:
            if argument.name in _OF_KERAS:
                continue
            before = stored_configs.entry(usual_config, argument.path)
            for value in argument.other_values:
                construction = self._with(argument, value)
                instance = _instance_or_none(construction)
                if instance is None:
                    continue
                if not _is_shown(argument, value, instance, before):
                    if not _is_left_to_its_class(argument, usual_config):
                        yield self._not_stored(construction, argument, instance)
                elif always_changed is not None and _copy_differs(instance, always_changed):
                    yield self._varied(construction, argument)
                else:
                    self._kept.append((argument, value))

    def _not_stored(
        self, construction: Construction, argument: _Argument, instance: object
    ) -> Sighting:
        sighting = self._varied(construction, argument)
        # A helper may hold settings that are meant for other code than this class's.
        is_of_helper = len(argument.path) > 1 and not has_root(argument.owner)
        if is_of_helper or _is_dropped_by_keras(argument, instance):
            return _by_its_effect(sighting)
        return sighting

    def _with_guesses(self, usual_config: stored_configs.Config) -> Iterator[Sighting]:
        """For each None that the config lacks: the first guess with which the instance runs."""
        for argument in self._arguments:
            if argument.present is not None or argument.other_values:
                continue
            is_stored = stored_configs.entry(usual_config, argument.path) is not ABSENT
            if is_stored or _is_left_to_its_class(argument, usual_config):
                continue
            for source in other_values.GUESSES:
                construction = self._usual.with_argument(argument.path, [source])
                if self._is_ignored_guess(construction, usual_config):
                    sighting = self._varied(construction, argument)
                    yield _by_its_effect(replace(sighting, varied=f"a guess for {argument.name}"))
                    break

    def _is_ignored_guess(
        self, construction: Construction, usual_config: stored_configs.Config
    ) -> bool:
        """A config that takes up a guess may fail to load only because that means nothing."""
        with contextlib.suppress(Exception):
            instance = pasted.construct(construction.recipe)
            return stored_configs.read(instance) == usual_config and self._takes_inputs(instance)
        return False

    def _with_none_as_default(self) -> Iterator[Sighting]:
        """Tests pin what users leave at None, such as a seed, and a constructor then draws it."""
        cls, keywords = self._usual
        checked_at_none = self._trips.candidates.checked_at_none
        defaults = arguments.defaults_of(cls)
        optional = [name for name in defaults if defaults[name] is None and name not in _OF_KERAS]
        given = [name for name in optional if name in keywords and name not in checked_at_none]
        checked_at_none.update(optional)
        if given:
            varied = f"the default of {' and '.join(given)}"
            sighting = self._sighting_of(self._usual.without(given), varied)
            off_default = sighting.off_default.difference(given)
            yield replace(sighting, off_default=off_default, config_check_allows="variants")

    def _with_new_code(self) -> Iterator[Sighting]:
        """A flag or a word that the config keeps may choose code that does not survive saving."""
        branching = [pair for pair in self._kept if isinstance(pair[1], (bool, str))]
        # A flag such as `unroll` may be meant only for a model whose lengths are fixed.
        call = self._sighting.call
        if not branching or call is None or calls.has_free_lengths(call):
            return
        usual = self._run(self._usual)
        if usual is None or not usual.instructions:
            return
        # The test's instance was built before its check, which so has not noted its `build()`.
        self._trips.candidates.traced_instructions |= usual.instructions
        seen = set(self._trips.candidates.traced_instructions)
        for argument, value in branching:
            construction = self._with(argument, value)
            run = self._run(construction)
            if run is None or run.instructions <= seen:
                continue
            sighting = self._varied(construction, argument)
            if run.differs_from(usual):
                seen |= run.instructions
                yield sighting
            else:
                # A mode that gives the same answers, as one for debugging does, need not export.
                yield replace(sighting, config_check_allows="variants")

    def _run(self, construction: Construction) -> _Run | None:
        """Make and call the layer, under the same seed each time. Return None if that fails."""
        reseed(_SEED)
        with contextlib.suppress(Exception), code_paths.recording(self._packages) as instructions:
            instance = pasted.construct(construction.recipe)
            if layers.is_layer(instance):
                outputs = self._trips.call_once(instance, self._sighting)
                return None if outputs is None else _Run(instructions, outputs)
        return None

    def _takes_inputs(self, instance: object) -> bool:
        """Whether it runs on the test's inputs. A loss and the like has none."""
        if not layers.is_layer(instance):
            return True
        return self._trips.call_once(instance, self._sighting) is not None

    def _with(self, argument: _Argument, value: object) -> Construction:
        source = expressions.expression(value, lambda _: None)
        return self._usual.with_argument(argument.path, source)

    def _varied(self, construction: Construction, argument: _Argument) -> Sighting:
        sighting = self._sighting_of(construction, f"another value for {argument.name}")
        return replace(sighting, off_default=sighting.off_default | {argument.name})

    def _sighting_of(self, construction: Construction, varied: str) -> Sighting:
        candidates = self._trips.candidates
        candidates.variation_count += 1
        return replace(
            self._sighting,
            recipe=construction.recipe,
            parents=[],
            construction=None,
            instance=None,
            make=None,
            # A feature of its own, which no other check covers.
            features=Features(frozenset({f"variation {candidates.variation_count}"})),
            varied=varied,
        )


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


def _by_its_effect(sighting: Sighting) -> Sighting:
    """For a value that may mean nothing: its loss fails only if the loaded copy acts otherwise."""
    return replace(sighting, config_check_allows="setting-lost")


def _is_dropped_by_keras(argument: _Argument, instance: Any) -> bool:
    """Whether a Keras base class takes it and does not store it, as for one that it ignores."""
    base: Any = arguments.library_base_that_takes(type(instance), argument.name)
    with contextlib.suppress(Exception):
        return base is not None and argument.name not in base.get_config(instance)
    return False


def _instance_or_none(construction: Construction) -> object:
    """The constructor is free to refuse a value that no test passes."""
    with contextlib.suppress(Exception):
        return pasted.construct(construction.recipe)
    return None


def _is_shown(argument: _Argument, value: object, instance: object, before: object) -> bool:
    with contextlib.suppress(Exception):
        stored = stored_configs.entry(stored_configs.read(instance), argument.path)
        return stored_configs.shows(value, stored, before)
    return False


def _copy_differs(instance: object, always_changed: set[str]) -> bool:
    with contextlib.suppress(Exception):
        return not stored_configs.keys_changed_in_copy(instance) <= always_changed
    return True


def _is_left_to_its_class(argument: _Argument, usual_config: stored_configs.Config) -> bool:
    """Whether it is that of an inner layer, loss or the like, which is stored by its own config.

    Such an object gets its own variations, and what its config loses is to fail only there.
    """
    if len(argument.path) == 1 or not has_root(argument.owner):
        return False
    return stored_configs.is_stored_object(stored_configs.entry(usual_config, argument.path[:-1]))
