"""The instances that a test used, and the choice of those that are worth a check.

A check takes about a second, and a test may use hundreds of instances of one class. So an instance
is checked only if it has a feature, such as an argument off its default, that no check has covered.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Callable, Iterator, NamedTuple

from ..codegen.expressions import Expression
from .circumstances import Circumstances
from .code_paths import Instruction
from .constructions import Construction
from .findings import ClassFindings, Trial
from .precision import Precision

if TYPE_CHECKING:
    from ..subjects.call import CallArguments

# Each of these limits is for one class in one process.
_MOST_CHECKS = 16
#: The checks after these are kept for arguments that no check has had off their default.
_MOST_CHECKS_FOR_VARIETY = 8
_MOST_VARIATIONS = 16
_MOST_SKIPS = 50
_MOST_WAITING = 50


@dataclass(frozen=True)
class Features:
    """What the check of an instance would cover. Each feature is a string."""

    #: The names of the arguments that are off their defaults, and of the method.
    basic: frozenset[str]
    #: The mode of each of those arguments, and how the instance is called with each.
    variety: frozenset[str] = frozenset()


def features_of(modes: dict[str, str], method: str | None, call_pattern: str | None) -> Features:
    """Return the features of an instance, from what `arguments.py` says of it.

    `modes` holds each argument that is off its default. `call_pattern` is None without a call.
    """
    variety = {f"{name}={mode}" for name, mode in modes.items()}
    if call_pattern is not None:
        call = f"{method}({call_pattern})"
        # The call counts once by itself, and once together with each argument.
        for name in ("", *modes):
            variety.add(f"{call} {name}")
    return Features(frozenset({*modes, f"{method}()"}), frozenset(variety))


class _Rank(NamedTuple):
    """How good a check a sighting gives. True is better, and the earlier fields count most."""

    is_used_directly: bool
    is_called: bool
    has_values: bool


class KindOfGraph(NamedTuple):
    """Equal for two instances that are made of the same classes, and are called alike."""

    method: str | None
    call_pattern: str | None
    layer_classes: frozenset[type]


@dataclass
class Sighting:
    """One use of an instance by a test, with all that a check needs to repeat it."""

    cls: type
    #: The node id of the test.
    test: str
    #: The constructor arguments that are off their defaults.
    off_default: frozenset[str]
    #: The source of the constructor call, if it can be written.
    recipe: Expression | None
    features: Features
    circumstances: Circumstances
    #: The packages' classes whose code made or called the instance. Empty if the test did.
    parents: list[str] = field(default_factory=list)
    #: Whether the test has made the instance, and so can give it any arguments.
    is_made_by_test: bool = False
    #: None if the instance was not kept.
    instance: object = None
    #: For a loss and the like, in place of `instance`: calls the constructor again.
    make: Callable[[], object] | None = None
    #: The method to check. None for a loss and the like, which are checked by their config.
    method: str | None = None
    #: The call's arguments, as arrays or as specs. None if the instance was only made.
    call: CallArguments | None = None
    #: Whether `call` holds arrays.
    has_values: bool = False
    #: See `arguments.call_pattern`.
    call_pattern: str | None = None
    precision: Precision = field(default_factory=Precision)
    #: None unless all arguments can be written as keywords.
    construction: Construction | None = None
    #: For one of `variations.py`: what it has instead, such as "another value for rate".
    varied: str | None = None
    #: For a variation that asks only about the config: the word of `allow=` for its check.
    config_check_allows: str | None = None
    #: The classes of the instance's layers. The check finds them out.
    layer_classes: frozenset[type] = frozenset()
    #: Those of the project's that its call runs. See `code_paths.py`.
    instructions: set[Instruction] = field(default_factory=set)
    #: Whether a parent has passed with the instance in its graph. The check finds that out too.
    is_traced_in_parent: bool = False

    @property
    def rank(self) -> _Rank:
        return _Rank(not self.parents, self.call is not None, self.has_values)

    @property
    def likely_recipe(self) -> Expression | None:
        """The `recipe`, or else one that may make a helper object a little differently."""
        if self.recipe is None and self.construction:
            return self.construction.recipe
        return self.recipe

    @property
    def kind_of_graph(self) -> KindOfGraph:
        return KindOfGraph(self.method, self.call_pattern, self.layer_classes)

    def is_as_good_as(self, other: Sighting) -> bool:
        """Whether this one is no worse than the other in any part of its rank."""
        return all(mine >= theirs for mine, theirs in zip(self.rank, other.rank))


@dataclass
class Candidates:
    """One class's sightings in the running test, and what earlier checks have covered."""

    findings: ClassFindings
    #: The sightings that wait for the test to end.
    waiting: list[Sighting] = field(default_factory=list)
    #: The features of the instances that have passed.
    covered: set[str] = field(default_factory=set)
    #: The same for those that were traced only in a parent. A direct use must still be checked.
    covered_in_parent: set[str] = field(default_factory=set)
    #: True once a check of the class has ended in an error. It then gets no more.
    is_given_up: bool = False
    #: Each `kind_of_graph` of which an instance has been checked in every format.
    traced: set[KindOfGraph] = field(default_factory=set)
    #: What those instances have run.
    traced_instructions: set[Instruction] = field(default_factory=set)
    #: The arguments that `variations.py` has looked at: the class that takes each, and its path.
    varied: set[tuple[type, tuple[str, ...]]] = field(default_factory=set)
    #: The arguments whose default is None, and that have been checked so, or wait for that.
    checked_at_none: set[str] = field(default_factory=set)
    #: How many variations have been found worth a check.
    variation_count: int = 0
    was_loaded: bool = False
    was_tried_in_parent: bool = False
    #: Set once an instance has loaded only with `custom_objects`: why it needs them.
    unregistered: str | None = None

    @property
    def waits_in_direct_use(self) -> bool:
        return any(not sighting.parents for sighting in self.waiting)

    @property
    def room_for_variations(self) -> int:
        return _MOST_VARIATIONS - self.variation_count

    def has_traced_like(self, sighting: Sighting) -> bool:
        if not sighting.instructions or sighting.kind_of_graph not in self.traced:
            return False
        return sighting.instructions <= self.traced_instructions

    def survives_with(self, layer_class: type) -> bool:
        """Whether no check has failed so far, and one has traced such a layer in an instance."""
        has_traced_it = any(layer_class in kind.layer_classes for kind in self.traced)
        return has_traced_it and not self.findings.has_failed

    def uncovered(self, features: Features) -> frozenset[str]:
        """Return the features that no check has covered; none once the class needs no more."""
        checked = self.findings.checked
        if self._needs_no_more_checks(checked):
            return frozenset()
        if _count_of_the_tests(checked) < _MOST_CHECKS_FOR_VARIETY:
            return (features.basic | features.variety) - self.covered
        return features.basic - self.covered

    def wants(self, sighting: Sighting) -> bool:
        """Whether the sighting has something that neither the checks nor the waiting ones have."""
        new_features = self._new_features(sighting)
        if not new_features:
            return False
        is_full = len(self.waiting) >= _MOST_WAITING
        # A loss's constructor that raises is noticed only at the check, so several alike are kept.
        if sighting.method is None and not is_full:
            return True

        rivals = [other for other in self.waiting if other.is_as_good_as(sighting)]
        features_by_rival = [self.uncovered(rival.features) for rival in rivals]
        if is_full:
            # With so many waiting, the sighting must have a feature that all its rivals lack.
            return not new_features <= frozenset().union(*features_by_rival)
        return not any(new_features <= features for features in features_by_rival)

    def add_trial(self, sighting: Sighting, trial: Trial | None) -> None:
        """Note the check of a sighting. `trial` is None if there was no instance to check."""
        if trial is None:
            return
        self.findings.trials.append(trial)
        if (trial.passed_formats or trial.failed_formats) and not trial.new_failures:
            features = sighting.features.basic | sighting.features.variety
            if sighting.is_traced_in_parent:
                self.covered_in_parent |= features
            else:
                self.covered |= features
                self.traced.add(sighting.kind_of_graph)
                self.traced_instructions |= sighting.instructions

    def pop_best_first(self) -> Iterator[Sighting]:
        """Take the waiting sightings, each time the one that adds most to the trials so far."""
        while True:
            self.waiting = [sighting for sighting in self.waiting if self._new_features(sighting)]
            if not self.waiting:
                return
            priorities = [self._priority(sighting) for sighting in self.waiting]
            yield self.waiting.pop(priorities.index(max(priorities)))

    def _needs_no_more_checks(self, checked: list[Trial]) -> bool:
        if self.is_given_up:
            return True
        # A new failure in direct use decides the class's outcome.
        if any(trial.new_failures and not trial.parents for trial in checked):
            return True
        skips = len(self.findings.trials) - len(checked)
        return _count_of_the_tests(checked) >= _MOST_CHECKS or skips >= _MOST_SKIPS

    def _priority(self, sighting: Sighting) -> tuple[int, _Rank, int]:
        new_features = self._new_features(sighting)
        new_basic_features = new_features & sighting.features.basic
        return len(new_basic_features), sighting.rank, len(new_features)

    def _new_features(self, sighting: Sighting) -> frozenset[str]:
        uncovered = self.uncovered(sighting.features)
        if not sighting.parents:
            return uncovered
        in_parents = [trial for trial in self.findings.checked if trial.parents]
        # After a failure inside a parent, only a direct use can change the class's outcome.
        if len(in_parents) >= _MOST_CHECKS or any(trial.new_failures for trial in in_parents):
            return frozenset()
        if len(in_parents) >= _MOST_CHECKS_FOR_VARIETY:
            uncovered &= sighting.features.basic
        return uncovered - self.covered_in_parent


def _count_of_the_tests(trials: list[Trial]) -> int:
    """Variations and parts of other classes must not use up the checks that direct uses need."""
    return sum(1 for trial in trials if not (trial.varied or trial.parents))
