"""The outputs that differ from call to call. Their values are not compared, but they must vary."""

from __future__ import annotations

import functools

from .. import spelling
from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, SECOND, Observation
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare import randomness
from ..compare.tolerances import Tolerances, covers
from ..findings.differences import NoLongerRandom, Place, Quantity
from ..results import UsageError
from ..subjects import devices
from ..subjects.original import Original
from . import call_state, output_paths
from .base import Probe
from .sides import Candidate, Recording

_TRIES_TO_VARY = 8


class UndeclaredRandomness(UsageError):
    def __init__(self, paths: list[str]) -> None:
        #: The value for `random_outputs=` that would declare them.
        self.outputs: bool | list[str] = True if paths == [""] else sorted(paths)
        problem = "the original model answers differently each time it is called"
        # The commands' flag takes no names.
        value = True if spelling.current() is spelling.Dialect.FLAGS else self.outputs
        remedy = spelling.advice("random_outputs", value)
        super().__init__(f"{problem}; if that is by design, {remedy}")


class Randomness(Probe):
    def record(self, recording: Recording) -> None:
        """Finds which outputs vary, and refuses undeclared ones that state cannot explain."""
        original, bundle = recording.original, recording.bundle
        first = original.outputs[FIRST]
        declared = _declared(recording.random_outputs, bundle, first)
        call = functools.partial(original.subject.call, original.inputs)
        random = randomness.varying(call, first, declared, _TRIES_TO_VARY)
        random = random or randomness.varying(call, first, declared, randomness.PATIENT_TRIES)

        changed = randomness.changed(first, original.outputs[SECOND], _repeatable(bundle))
        undeclared = []
        if set(changed) - set(random):
            # State in variables needs no record of its own: the other probes restore it.
            changed = _changed_from_the_start(original, bundle, first)
            undeclared = [path for path in changed if path not in random]
        varying = sorted([*random, *undeclared])
        stateful = []
        if recording.follows_state:
            stateful = call_state.stateful_outputs(original, varying, declared=random)
        if set(undeclared) - set(stateful):
            raise UndeclaredRandomness(varying)
        original.start.restore_contents()
        bundle.update_manifest(
            random=varying, stateful=stateful or None, has_undeclared=bool(undeclared) or None
        )

    def can_check(self, candidate: Candidate) -> bool:
        return bool(_random_outputs(candidate))

    def check(self, candidate: Candidate) -> Outcome:
        return still_varies(candidate)


def still_varies(candidate: Candidate) -> Outcome:
    """Fails if an output that was random no longer is."""
    random = _random_outputs(candidate)

    def call() -> Tree:
        outputs = candidate.subject.call(candidate.inputs)
        return candidate.nest(candidate.expected.outputs[FIRST], outputs)

    try:
        varied = randomness.varying(call, call(), random, randomness.PATIENT_TRIES)
    except Exception as error:
        return Outcome.raised("call", candidate.terms.call_failed, error)
    fixed = [path for path in random if path not in varied]
    return candidate.outcome_of(NoLongerRandom(Place(Quantity.OUTPUT, path)) for path in fixed)


def _random_outputs(candidate: Candidate) -> list[str]:
    """Without those that `call_state.py` compares. An iterator may have run out by now."""
    stateful = candidate.bundle.manifest.stateful if candidate.artifact else None
    return [path for path in candidate.random_outputs if path not in (stateful or ())]


def refuse_if_rarely_random(original: Original, random_outputs: list[str], bundle: Bundle) -> None:
    """Before a difference is held against a file: the first two draws may have agreed by chance."""
    first = Observation.read(bundle).outputs[FIRST]
    declared = _declared(random_outputs, bundle, first)
    declared += [path for path in bundle.manifest.stateful or () if path not in declared]
    for _ in range(randomness.PATIENT_TRIES):
        undeclared = []
        for path in _changed_from_the_start(original, bundle, first):
            if not any(covers(name, path) for name in declared):
                undeclared.append(path)
        if undeclared:
            raise UndeclaredRandomness([*declared, *undeclared])
    original.start.restore_contents()


def _declared(names: list[str], bundle: Bundle, outputs: Tree) -> list[str]:
    return output_paths.resolve(names, bundle.manifest.output_names, outputs, "random_outputs")


def _repeatable(bundle: Bundle) -> Tolerances:
    return Tolerances(bundle.manifest.compute_dtype, exact=not devices.may_use_gpu())


def _changed_from_the_start(original: Original, bundle: Bundle, first: Tree) -> list[str]:
    """The outputs that differ from `first` when all variables but the seeds are as they were."""
    values = original.start.values
    values.restore([variable for variable in values if not variable.is_seed])
    again = original.subject.call(original.inputs)
    return list(randomness.changed(first, again, _repeatable(bundle)))
