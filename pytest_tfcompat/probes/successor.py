"""Checks that the clients of one SavedModel can use another, its successor.

The new file must offer the old one's signatures, with compatible inputs and outputs. Each signature
must also answer as the old one does.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Mapping

import numpy as np

from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, VARIANTS, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..bundle.tree import Tree
from ..compare import interface
from ..errors import blame, messages
from ..findings import kinds
from ..formats import signatures
from ..subjects import graphs, limits
from ..subjects.inputs.arrange import Arrangement
from ..subjects.kinds.converted import FlatModel
from ..subjects.kinds.module import ServedSignature
from ..subjects.variables import Variable, by_name
from . import further_signatures, serving, weight_values
from .base import BundledProbe
from .outputs import compare_calls
from .randomness import still_varies
from .sides import Candidate, LoadedFile
from .terms import Terms

#: The keys under which Keras exports the model's own call.
_MODELS_CALL = ("serve", signatures.DEFAULT)


class SameSignatures(BundledProbe):
    """Compares the signatures' outputs and weights, for a SavedModel that must match another one.

    `pipeline/match.py` has compared the two interfaces already, before any call.
    """

    def can_check(self, candidate: Candidate) -> bool:
        # `FurtherSignatures` compares those of a file that only a session loads.
        if candidate.file is None or isinstance(candidate.subject, FlatModel):
            return False
        return _reference_folder(candidate.file) is not None

    def check(self, candidate: Candidate) -> Outcome:
        candidate = replace(candidate, terms=candidate.terms_of_files)
        assert candidate.file is not None
        bundle = candidate.bundle
        successor = to_reference(candidate.file, bundle)
        assert successor is not None
        outcome = successor.compare_outputs(
            bundle, candidate.terms, compared=bundle.manifest.method
        )
        if outcome.passed and "weights" not in candidate.terms.allow:
            return outcome.then(successor.compare_weights(candidate))
        return outcome


def to_reference(file: LoadedFile, bundle: Bundle) -> Successor | None:
    """Pairs a file with the reference that it must match, or returns None.

    There is a pair only if both are SavedModels.
    """
    reference_folder = _reference_folder(file)
    if reference_folder is None:
        return None
    name = file.format.facts.file
    return Successor(bundle.folder / reference_folder / name, file.folder / name, "the reference")


def _reference_folder(file: LoadedFile) -> str | None:
    """Returns the bundle's folder for the SavedModel that this SavedModel replaces, if any."""
    match = file.job.artifact.match
    if match and file.format.name == "saved_model":
        return match.replaces
    return None


class Successor:
    """Compares a new SavedModel with the old one that it replaces."""

    def __init__(
        self,
        old: Path,
        new: Path,
        whose: str,
        is_generated: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """Reads the signatures of both SavedModels, without loading them.

        Args:
            old: The folder of the old SavedModel.
            new: The folder of the new one.
            whose: What messages call the old one, such as "the baseline".
            is_generated: Tells whether Keras made up the name of an input or output.
        """
        self._old_folder = old
        self._new_folder = new
        self._whose = whose
        self.old_signatures = signatures.read(old)
        self._changes = interface.changes(self.old_signatures, signatures.read(new), is_generated)

    def compare_interface(self) -> Outcome:
        """Compares the keys of the signatures, and their tensors' names, dtypes and shapes."""
        if self._changes.breaking:
            changed = kinds.InterfaceChanged(self._whose, self._changes.breaking)
            return Outcome.from_findings([changed]).with_remarks(serving.only_python())
        # Several signatures may report the same renaming.
        renamed = list(dict.fromkeys(self._changes.renamed))
        if renamed:
            return Outcome.from_findings([kinds.GeneratedNamesChanged(self._whose, renamed)])
        return Outcome("passed")

    def compare_outputs(self, bundle: Bundle, terms: Terms, compared: str | None = None) -> Outcome:
        """Runs each signature that both files have, and compares the outputs.

        `compared` is the key of a signature to leave out, because it has been compared already.
        """
        keys = [key for key in self._changes.twins if key != compared]
        if not keys:
            return Outcome("passed")
        try:
            old, new = self._load_both()
        except Exception as error:
            blame.raise_unless_model_fault(error)
            problem = messages.one_line(error)
            return Outcome.from_findings(kinds.SignatureNotCompared(key, problem) for key in keys)

        outcome = Outcome("passed")
        for key in keys:
            outcome = outcome.then(self._compare_signature(old, new, key, bundle, terms))
            if not outcome.passed:
                break
        if outcome.failed:
            return outcome.with_remarks(further_signatures.only_the_call())
        return outcome

    def compare_weights(self, candidate: Candidate) -> Outcome:
        """Compares the variables that the shared signatures read.

        Outputs alone are not enough, since no call reaches every row of an embedding.
        """
        try:
            old, new = self._load_both()
        except Exception as error:
            blame.raise_unless_model_fault(error)
            return Outcome("passed")  # `compare_outputs` has reported that error.
        old_weights = self._read_weights(old)
        new_weights = self._read_weights(new)
        return weight_values.compare_by_value(old_weights, new_weights, candidate)

    def _load_both(self) -> tuple[Any, Any]:
        """Loads new copies of the old and the new SavedModel, in Python."""
        old = signatures.load_in_python(self._old_folder)
        new = signatures.load_in_python(self._new_folder)
        return old, new

    def _read_weights(self, loaded: Any) -> dict[str, np.ndarray]:
        """Returns the values of the variables that the shared signatures read, by name."""
        unique_variables = {}
        for key in self._changes.twins:
            for source in loaded.signatures[key].variables:
                variable = Variable(source)
                unique_variables[variable.key] = variable
        named_variables = by_name(unique_variables.values())
        return {name: variable.read() for name, variable in named_variables.items()}

    def _compare_signature(
        self, old: object, new: object, key: str, bundle: Bundle, terms: Terms
    ) -> Outcome:
        """Compares one signature of `old` and `new`, the two loaded SavedModels."""
        old_signature = ServedSignature(old, key)
        answered = _call_old_signature(old_signature, bundle)
        if not answered:
            return Outcome.from_findings([kinds.SignatureNotCompared(key, None)])
        old_calls = [call for call, _ in answered]
        new_input_names, new_output_names = self._changes.twins[key]
        expected = _under_new_names(answered, new_input_names, new_output_names)

        def as_candidate(signature: ServedSignature, trial_calls: list[NamedCall]) -> Candidate:
            """`trial_calls` are made on the old signature, to find its random outputs."""
            random = serving.random_outputs(old_signature, self._old_folder, trial_calls)
            signature_terms = replace(
                terms,
                when=f"from {self._whose}'s, in the signature {key}",
                call_failed=f"calling the signature {key} failed",
                random=[new_output_names.get(name, name) for name in random],
                device=None,
            )
            return Candidate(signature, bundle, expected, signature_terms, _without_new_outputs)

        candidate = as_candidate(ServedSignature(new, key), old_calls)
        outcome = compare_calls(candidate, expected.calls)

        # The values of random outputs are not compared, but they must still vary between calls.
        has_first_call = old_calls[0].name == FIRST
        if outcome.passed and has_first_call and graphs.draws_randomly(old_signature.graph):
            new_copy = as_candidate(serving.load_signature(self._new_folder, key), old_calls[:1])
            if new_copy.random_outputs:
                outcome = outcome.then(still_varies(new_copy))

        if outcome.failed:
            # Drop the failed call, or a layer of the model might be blamed for what the signature
            # adds to it.
            return replace(outcome, call=None, served=True)
        if key in _MODELS_CALL and bundle.manifest.method in (None, *_MODELS_CALL):
            return outcome
        return outcome.then(further_signatures.unjudged_values(bundle, terms, key))


def _call_old_signature(signature: ServedSignature, bundle: Bundle) -> list[tuple[NamedCall, Tree]]:
    """Returns each call that the signature answers, with its outputs.

    It is given the bundle's calls if they fit, and else a generated one. A signature that reads or
    writes files is not called.
    """
    if graphs.touches_files(signature.graph):
        return []
    calls = _fitting_calls(signature, bundle)
    if FIRST not in dict(calls):
        calls = serving.generated_calls(signature)

    answered = []
    timed_calls = limits.TimedCalls(signature.call)
    for call in calls:
        with contextlib.suppress(limits.Endless), blame.ignoring_model_errors():
            outputs = timed_calls.answer(call.name, call.inputs)
            answered.append((call, outputs))
    return answered


def _fitting_calls(signature: ServedSignature, bundle: Bundle) -> list[NamedCall]:
    """Returns the bundle's calls whose inputs fit the signature, nested as that takes them."""
    manifest = bundle.manifest
    recorded = Observation.read(bundle)
    first_inputs = recorded.inputs_of(FIRST)
    arrangement = Arrangement(signature, first_inputs, manifest.input_ports, bool(manifest.is_flat))
    is_models_call = signature.method in _MODELS_CALL
    calls = []
    for name, inputs in recorded.calls:
        # Only the model's own call is known to give steady outputs for the variants.
        if name in VARIANTS and not is_models_call:
            continue
        if arrangement.fits(inputs):
            calls.append(NamedCall(name, arrangement.nested(inputs)))
    return calls


def _under_new_names(
    answered: list[tuple[NamedCall, Tree]],
    new_input_names: Mapping[str, str],
    new_output_names: Mapping[str, str],
) -> Observation:
    """Returns the old signature's calls and outputs, with the names that the new one has."""
    calls = []
    outputs_by_call = {}
    for call, outputs in answered:
        calls.append(NamedCall(call.name, _rename_keys(call.inputs, new_input_names)))
        outputs_by_call[call.name] = _rename_keys(outputs, new_output_names)
    return Observation(calls, outputs_by_call, None)


def _rename_keys(values: Tree, new_names: Mapping[str, str]) -> Tree:
    if not isinstance(values, Mapping):
        return values
    return {new_names.get(name, name): value for name, value in values.items()}


def _without_new_outputs(expected: Mapping[str, Tree], outputs: Mapping[str, Tree]) -> Tree:
    """Leaves out the outputs that the old signature lacks, since they break no client."""
    return {name: value for name, value in outputs.items() if name in expected}
