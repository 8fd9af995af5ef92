"""The other signatures of a user's TFLite file, or of a SavedModel that only a session loads."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping

from .. import spelling
from ..bundle.folder import Bundle
from ..bundle.manifest import Agreement
from ..bundle.observation import FIRST, SECOND, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import Ports
from ..bundle.tree import Tree
from ..compare import randomness
from ..compare.pairing import Nesting
from ..compare.tolerances import Tolerances
from ..errors import blame, messages, missing
from ..findings import kinds
from ..subjects import limits, output_names
from ..subjects.base import Subject
from ..subjects.inputs.arrange import Arrangement
from ..subjects.kinds.converted import FlatModel
from . import serving
from .base import Probe
from .outputs import compare_calls
from .sides import Candidate, Recording
from .terms import Role, Terms


def only_the_call() -> str:
    return f"to compare no further signatures, {spelling.to_allow('serving')}"


class FurtherSignatures(Probe):
    """Each gets generated inputs twice, in a model of its own, since it may change the state."""

    def applies(self, subject: Subject) -> bool:
        return isinstance(subject, FlatModel) and subject.open_signature is not None

    def record(self, recording: Recording) -> None:
        subject = recording.original.subject
        if not (isinstance(subject, FlatModel) and self.applies(subject)):
            return
        keys = [key for key in subject.signature_keys if key != subject.method]
        if keys:
            recording.bundle.write(self.file, {key: _observe(subject, key) for key in keys})

    def can_check(self, candidate: Candidate) -> bool:
        file = candidate.file
        if file is None or not candidate.bundle.has(self.file):
            return False
        match = file.job.artifact.match
        return self.applies(candidate.subject) and (match is None or match.has_same_clients)

    def check(self, candidate: Candidate) -> Outcome:
        outcome = Outcome("passed")
        for key, observed in self.expected(candidate).items():
            outcome = outcome.then(_compare(candidate, key, observed))
            if outcome.failed:
                # The call is dropped, since it is none of the bundle's that could be replayed.
                # An error that names what is missing has its usual cause.
                outcome = replace(outcome, call=None, served=not observed.get("is_broken"))
                return outcome.with_remarks(only_the_call())
        return outcome


def _open(model: Subject, key: str) -> FlatModel:
    assert isinstance(model, FlatModel)
    assert model.open_signature is not None
    signature = model.open_signature(key)
    signature.take_any_rows()
    return signature


def _observe(model: FlatModel, key: str) -> Mapping[str, Tree]:
    """Returns the inputs and outputs of the signature, or only the `problem` that it has."""
    try:
        signature = _open(model, key)
        calls = serving.generated_calls(signature)
        if not calls:
            return {"problem": None}
        inputs = calls[0].inputs
        timed_calls = limits.TimedCalls(signature.call)
        answers = {name: timed_calls.answer(name, inputs) for name in (FIRST, SECOND)}
        again = _open(model, key).call(inputs)
    except limits.Endless:
        return {"problem": "it gives no answer in time"}
    except Exception as error:
        blame.raise_unless_model_fault(error)
        return {"problem": messages.one_line(error), "is_broken": missing.is_shown_by(error)}
    return {
        "inputs": inputs,
        "input_names": signature.input_ports().names,
        "answers": answers,
        "aliases": output_names.aliases(signature, answers[FIRST]),
        "random": list(randomness.changed(answers[FIRST], again, Tolerances(exact=False))),
    }


def _compare(candidate: Candidate, key: str, observed: Mapping[str, Tree]) -> Outcome:
    if "problem" in observed:
        return _without_answers(candidate, key, observed)

    terms = replace(
        candidate.terms_of_files,
        when=f"{candidate.terms.when}, in the signature {key}",
        call_failed=f"calling the signature {key} failed",
        random=observed["random"],
        device=None,
    )
    try:
        signature = _open(candidate.subject, key)
    except Exception as error:
        return Outcome.raised("load", f"loading the signature {key} failed", error)
    ports = Ports(observed["input_names"], order=None, keyed=True)
    arrangement = Arrangement(signature, observed["inputs"], ports, from_file=True)
    calls = [NamedCall(name, arrangement(observed["inputs"])) for name in (FIRST, SECOND)]
    expected = Observation(calls, observed["answers"], None)
    nesting = Nesting(True, True, observed["aliases"])
    outcome = compare_calls(Candidate(signature, candidate.bundle, expected, terms, nesting), calls)
    return outcome.then(unjudged_values(candidate.bundle, terms, key))


def _without_answers(candidate: Candidate, key: str, observed: Mapping[str, Tree]) -> Outcome:
    """A signature that lacked something where it was recorded fails if it does here too."""
    if observed.get("is_broken"):
        try:
            signature = _open(candidate.subject, key)
            for call in serving.generated_calls(signature):
                signature.call(call.inputs)
        except Exception as error:
            return Outcome.raised("call", f"calling the signature {key} failed", error)
    is_of_two_models = candidate.terms.role is Role.OTHER_MODEL
    kind = kinds.SignatureNotCompared if is_of_two_models else kinds.FurtherSignatureNotRun
    return Outcome.from_findings([kind(key, observed["problem"])])


def unjudged_values(bundle: Bundle, terms: Terms, key: str) -> Outcome:
    """Warns that `top1` and `labels` say nothing about a signature other than the model's call."""
    is_gated_on_classes = bundle.manifest.agreement not in (None, Agreement())
    if terms.compares_values or not is_gated_on_classes:
        return Outcome("passed")
    return Outcome.from_findings([kinds.SignatureValuesNotJudged(key)], terms.allow)
