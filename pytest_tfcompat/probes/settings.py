"""The arguments of each layer, loss, metric and optimizer of a Keras model, and of its `compile`.

One that is lost may not show in these inputs, or only in training.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Dict, List, Optional

from .. import internals
from ..bundle import records
from ..bundle.description import Layer
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..findings.kinds import SettingLost
from ..subjects import objects
from ..subjects.base import Subject
from ..subjects.description import compiling, lost_settings, pairing, privacy, walk
from ..subjects.description.settings import Settings, describe_settings
from .base import ConfigProbe
from .sides import Candidate

_COMPILED_IN = ("Loss", "Metric", *internals.OPTIMIZER.names)


@dataclass(frozen=True)
class _Observed:
    layers: List[Layer]
    #: By the layer's key.
    settings: Dict[str, Settings]
    compiled_in: List[Settings]
    #: See `privacy.py`. Both sides withhold by the original's, or equal values could differ.
    public: Optional[List[str]]
    given_to_compile: Optional[Settings] = None


class LostSettings(ConfigProbe):
    changes_model = False
    gives_clues = True

    def observe(self, subject: Subject, inputs: Tree) -> Tree:
        public = privacy.public_strings(subject.model)
        parts = walk.parts_by_key(subject.model)
        observed = _Observed(
            layers=walk.outline(parts),
            settings={key: describe_settings(part, public) for key, part in parts.items()},
            compiled_in=[settings for settings, _ in _compiled_in(subject.model, public)],
            public=sorted(public),
            given_to_compile=compiling.describe(subject.model, public),
        )
        return records.to_json(observed)

    def check(self, candidate: Candidate) -> Outcome:
        """Whether a loss can matter depends on the loaded object's code, so that is read live."""
        saved = records.from_json(_Observed, self.expected(candidate))
        will_train = candidate.terms.will_train
        lost = _lost(saved, candidate.subject.model, will_train)
        if candidate.load_again and any(setting.is_derived for setting in lost):
            # An attribute that differs with each load was drawn or counted, and holds no argument.
            again = set(_lost(saved, candidate.load_again().model, will_train))
            lost = [setting for setting in lost if setting in again or not setting.is_derived]
        if candidate.lora_is_gone:  # `WeightsMerged` tells of that already.
            lost = [setting for setting in lost if not setting.argument.startswith("lora_")]

        # A model can have a hundred of a layer, so each argument of a class is named once.
        first: dict[tuple[type, str, str], SettingLost] = {}
        for setting in lost:
            first.setdefault((type(setting), setting.owner_class, setting.argument), setting)
        return candidate.outcome_of(first.values())


def _lost(saved: _Observed, model: object, will_train: bool) -> list[SettingLost]:
    public = None if saved.public is None else frozenset(saved.public)
    parts = walk.parts_by_key(model)
    loaded = walk.outline(parts)
    pairs = pairing.certain_pairs(saved.layers, loaded)
    # A single layer comes back inside a model, whose code is not the layer's holder.
    holders = _holders(loaded, root=pairs[0][1].key) if pairs else {}

    lost = []
    for layer, twin in pairs:
        around = [parts[key] for key in holders.get(twin.key, ())]
        settings = saved.settings[layer.key]
        lost += lost_settings.in_twin(settings, parts[twin.key], around, public, will_train)

    loaded_objects = _compiled_in(model, public)
    for settings in saved.compiled_in:
        by_twin = [
            lost_settings.in_twin(settings, twin, [model], public, will_train)
            for twin in _possible_twins(settings, saved.compiled_in, loaded_objects)
        ]
        if by_twin:
            lost += sorted(by_twin, key=len)[0]
    given_to_compile = compiling.describe(model, public)
    if saved.given_to_compile and given_to_compile:
        lost += lost_settings.in_compile(saved.given_to_compile, given_to_compile, will_train)
    return lost


def _holders(layers: list[Layer], root: str) -> dict[str, set[str]]:
    """By key: the keys of all the layers around it, from `root` down, through every parent."""
    by_key = {layer.key: layer for layer in layers}
    holders: dict[str, set[str]] = {root: set()}
    pending = [root]
    while pending:
        parent = pending.pop()
        around = holders[parent] | {parent}
        for key in by_key[parent].sublayers or ():
            if key not in holders or not around <= holders[key]:
                holders[key] = holders.get(key, set()) | around
                pending.append(key)
    return holders


def _compiled_in(model: object, public: frozenset[str] | None) -> list[tuple[Settings, object]]:
    """Each loss, metric and optimizer, after its settings."""
    distinct = {}
    for source in objects.reachable(model):
        # Keras 3 also has a tuple that is called Loss.
        if objects.is_a(source, *_COMPILED_IN) and not isinstance(source, tuple):
            settings = describe_settings(source, public)
            # Keras holds copies of a loss or metric, and makes them only at the first step.
            distinct[repr(replace(settings, assigned={}))] = settings, source
    return list(distinct.values())


def _possible_twins(
    wanted: Settings, saved: list[Settings], loaded: list[tuple[Settings, object]]
) -> list[object]:
    """The loaded objects of the same class and name, or else of the same class.

    Empty if fewer of those were loaded than saved, since a match could then be the wrong one.
    """
    for needs_name in (True, False):

        def is_like(other: Settings, needs_name: bool = needs_name) -> bool:
            has_name = other.name == wanted.name or not needs_name
            return has_name and other.class_name == wanted.class_name

        twins = [source for settings, source in loaded if is_like(settings)]
        if len(twins) >= sum(map(is_like, saved)):
            return twins
    return []
