"""Whether the clients of one SavedModel can use another: its interface, and each signature."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

import tensorflow as tf

from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, VARIANTS, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..compare import interface
from ..errors import blame, messages
from ..findings import kinds
from ..formats import signatures
from ..subjects import graphs, limits
from ..subjects.inputs.arrange import Arrangement
from ..subjects.kinds.module import ServedSignature
from ..subjects.variables import Variable, by_name
from . import serving, weight_values
from .base import BundledProbe
from .outputs import compare_calls
from .randomness import still_varies
from .sides import Candidate, LoadedFile
from .terms import Terms

_ONLY_THE_CALL = 'to compare no further signatures, pass allow=["serving"]'


class SameSignatures(BundledProbe):
    """For a SavedModel that must match another one. Its interface was compared before any call."""

    def can_check(self, candidate: Candidate) -> bool:
        return candidate.file is not None and _replaced_folder(candidate.file) is not None

    def check(self, candidate: Candidate) -> Outcome:
        assert candidate.file is not None
        both = to_reference(candidate.file, candidate.bundle)
        assert both is not None
        outcome = both.of_answers(
            candidate.bundle, candidate.terms, candidate.bundle.manifest.method
        )
        if outcome.passed and "weights" not in candidate.terms.allow:
            return outcome.then(both.of_weights(candidate))
        return outcome


def to_reference(file: LoadedFile, bundle: Bundle) -> Successor | None:
    """None unless both the file and the reference are SavedModels."""
    replaced, name = _replaced_folder(file), file.format.facts.file
    if replaced is None:
        return None
    return Successor(bundle.folder / replaced / name, file.folder / name, "the reference")


def _replaced_folder(file: LoadedFile) -> str | None:
    match = file.job.artifact.match
    return match.replaces if match and file.format.name == "saved_model" else None


class Successor:
    def __init__(
        self,
        old: Path,
        new: Path,
        whose: str,
        is_generated: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """`whose` is what messages call the old one."""
        self._old, self._new, self._whose = old, new, whose
        self._changes = interface.changes(signatures.read(old), signatures.read(new), is_generated)

    def of_interface(self) -> Outcome:
        if self._changes.breaking:
            changed = kinds.InterfaceChanged(self._whose, self._changes.breaking)
            return Outcome.from_findings([changed]).with_remarks(serving.ONLY_PYTHON)
        renamed = list(dict.fromkeys(self._changes.renamed))
        return Outcome.from_findings(
            [kinds.GeneratedNamesChanged(self._whose, renamed)] if renamed else []
        )

    def of_answers(self, bundle: Bundle, terms: Terms, compared: str | None = None) -> Outcome:
        """Runs each signature on both sides, except the one that is `compared` already."""
        keys = [key for key in self._changes.twins if key != compared]
        if not keys:
            return Outcome("passed")
        try:
            old, new = self._loaded()
        except Exception as error:
            blame.raise_unless_model_fault(error)
            problem = messages.one_line(error)
            return Outcome.from_findings(kinds.SignatureNotCompared(key, problem) for key in keys)
        outcome = Outcome("passed")
        for key in keys:
            if outcome.passed:
                outcome = outcome.then(self._of_signature(old, new, key, bundle, terms))
        return outcome.with_remarks(_ONLY_THE_CALL) if outcome.failed else outcome

    def of_weights(self, candidate: Candidate) -> Outcome:
        """Those that the shared signatures read. No call reaches every row of an embedding."""
        try:
            both = self._loaded()
        except Exception as error:
            blame.raise_unless_model_fault(error)
            return Outcome("passed")  # `of_answers` has told of that.
        sides = []
        for loaded in both:
            read = (it for key in self._changes.twins for it in loaded.signatures[key].variables)
            unique = {variable.key: variable for variable in map(Variable, read)}
            sides.append({name: it.read() for name, it in by_name(unique.values()).items()})
        return weight_values.compare_by_value(sides[0], sides[1], candidate)

    def _loaded(self) -> list[Any]:
        return [tf.compat.v2.saved_model.load(str(folder)) for folder in (self._old, self._new)]

    def _of_signature(self, old: Any, new: Any, key: str, bundle: Bundle, terms: Terms) -> Outcome:
        reference = ServedSignature(old, key)
        answered = (
            [] if graphs.touches_files(reference.graph) else list(_answered(reference, bundle))
        )
        if not answered:
            return Outcome.from_findings([kinds.SignatureNotCompared(key, None)])
        old_calls = [call for call, _ in answered]
        inputs, outputs = self._changes.twins[key]
        calls = [NamedCall(call.name, _renamed(call.inputs, inputs)) for call in old_calls]
        expected = {call.name: _renamed(answer, outputs) for call, answer in answered}

        def as_candidate(signature: ServedSignature, random_on: list[NamedCall]) -> Candidate:
            random = serving.random_outputs(reference, self._old, random_on)
            held_to = replace(
                terms,
                when=f"from {self._whose}'s, in the signature {key}",
                call_failed=f"calling the signature {key} failed",
                random=[outputs.get(name, name) for name in random],
                device=None,
            )
            seen = Observation(calls, expected, None)
            return Candidate(signature, bundle, seen, held_to, _only_old_outputs)

        outcome = compare_calls(as_candidate(ServedSignature(new, key), old_calls), calls)
        if outcome.passed and calls[0].name == FIRST and graphs.draws_randomly(reference.graph):
            copy = serving.load_signature(self._new, key)
            new_copy = as_candidate(copy, old_calls[:1])
            if new_copy.random_outputs:
                outcome = outcome.then(still_varies(new_copy))
        # Without its call, no layer of the model is blamed for what the signature adds.
        return replace(outcome, call=None, served=True) if outcome.failed else outcome


def _answered(signature: ServedSignature, bundle: Bundle) -> Iterator[tuple[NamedCall, Any]]:
    """The bundle's calls that it accepts, or else a generated one, with its outputs."""
    manifest, expected = bundle.manifest, Observation.read(bundle)
    first = expected.inputs_of(FIRST)
    arrange = Arrangement(signature, first, manifest.input_ports, bool(manifest.is_flat))
    is_the_call = signature.method in ("serve", signatures.DEFAULT)
    # Only the model's own call is known to be steady on the variants.
    steady = (call for call in expected.calls if is_the_call or call.name not in VARIANTS)
    calls = [NamedCall(name, arrange.nested(one)) for name, one in steady if arrange.fits(one)]
    timed = limits.TimedCalls(signature.call)
    for call in calls if FIRST in dict(calls) else serving.generated(signature):
        with contextlib.suppress(limits.Endless), blame.ignoring_model_errors():
            yield call, timed.answer(*call)


def _renamed(values: Any, names: Mapping[str, str]) -> Any:
    if not isinstance(values, Mapping):
        return values
    return {names.get(name, name): value for name, value in values.items()}


def _only_old_outputs(expected: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    return {name: value for name, value in outputs.items() if name in expected}
