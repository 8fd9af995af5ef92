"""A SavedModel as TensorFlow Serving, Java and Go run it: `serving_default`, in a session."""

from __future__ import annotations

import contextlib
import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Iterator, Mapping

import tensorflow as tf

from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, VARIANTS, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import tensors_of
from ..compare import randomness
from ..compare.pairing import Nesting
from ..errors import blame, messages
from ..findings import kinds, verdicts
from ..formats import signatures
from ..formats.saved_model import Answers, SavedModel, signature_answers
from ..report import sentences
from ..results import UsageError
from ..subjects import graphs, limits
from ..subjects.inputs import generate
from ..subjects.inputs.arrange import Arrangement
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.kinds.module import Restored, ServedSignature, TracedFunction
from . import outputs
from .base import BundledProbe
from .outputs import BAD_INDEX
from .sides import Candidate
from .terms import Terms

ONLY_PYTHON = 'if only Python will load this file, pass allow=["serving"]'
_AS_SERVER = "as a server runs it"


class Serving(BundledProbe):
    def can_check(self, candidate: Candidate) -> bool:
        return _is_loaded_saved_model(candidate)

    def check(self, candidate: Candidate) -> Outcome:
        server = server_for(candidate, Observation.read(candidate.bundle))
        return server.outcome() if server else Outcome("passed")


@dataclass
class Server:
    """The session must answer as the original did, or else as the signature does in Python.

    A signature may add to the model or be another function, so only the second is always due.
    """

    folder: Path
    #: What `tf.saved_model.load` returned.
    loaded: Any
    bundle: Bundle
    expected: Observation
    terms: Terms
    device: str
    key: str = signatures.DEFAULT
    #: By key, for the user's own signatures.
    answers: Mapping[str, Answers] = field(default_factory=dict)
    #: Whether the signature is known to be the original's call.
    is_the_call: bool = False
    #: Whether the file was saved with the user's signatures, and no function for Python.
    is_all_there_is: bool = False
    #: Whether it is another signature than the one that stands for the model.
    is_further: bool = False
    #: Whether the call that the user has asked for writes a file, and so this signature may too.
    call_writes: bool = False

    def alone(self) -> Outcome:
        """`outcome`, where nothing else is compared: a signature that never ran proves nothing."""
        outcome = self.outcome()
        for finding in outcome.findings if outcome.passed else ():
            if type(finding) in (kinds.NoServingSignature, kinds.SignatureNotRun):
                return Outcome.not_run(sentences.sentence(finding))
        return outcome

    def outcome(self) -> Outcome:
        keys = list(signatures.read(self.folder))
        if self.key in keys:
            outcome = self._of_one()
        else:
            outcome = Outcome.from_findings(
                [kinds.NoServingSignature(self.key, list(self.loaded.signatures))]
            )
        # Keras 3's `serve` is the function of its `serving_default`.
        done = {self.key} if "serve" in self.answers else {self.key, "serve"}
        for key in keys:
            if key not in done and outcome.passed:
                other = replace(
                    self, key=key, is_the_call=False, is_further=True, call_writes=False
                )
                outcome = outcome.then(other._of_one())
        return outcome

    def _of_one(self) -> Outcome:
        outcome = self._compared()
        if outcome.failed:
            return replace(outcome, served=True).with_remarks(*self._hints(outcome), ONLY_PYTHON)
        return outcome.with_findings(self._lost_names())

    def signature_and_calls(self) -> tuple[ServedSignature, list[NamedCall]]:
        """The signature as Python runs it, and the bundle's calls that fit it."""
        manifest, signature = self.bundle.manifest, ServedSignature(self.loaded, self.key)
        first = self.expected.inputs_of(FIRST)
        arrange = Arrangement(signature, first, manifest.input_ports, bool(manifest.is_flat))
        fitting = (call for call in self.expected.calls if arrange.fits(call.inputs))
        return signature, [NamedCall(name, arrange.nested(inputs)) for name, inputs in fitting]

    def _compared(self) -> Outcome:
        signature, calls = self.signature_and_calls()
        written = None if self.call_writes else graphs.written_file(signature.graph)
        if written:
            return self._not_run(f"it writes {written}")
        if self.is_further and graphs.touches_files(signature.graph):
            return self._not_run(None)
        own = self.answers.get(self.key, Answers({}))
        if own.generated is not None:
            calls = [NamedCall(FIRST, own.generated)]
        if FIRST not in dict(calls):
            return self._against_python(generated(signature), is_generated=True)
        if FIRST in own.outputs:
            return self._against_own_answers(calls, own)
        if self.is_further or own.generated is not None:
            return self._against_python(calls, is_generated=own.generated is not None)
        outcome = self._in_session(replace(self.expected, calls=calls), random=None)
        if outcome.passed or outcome.stage == "load" or self.is_the_call:
            return outcome
        return self._against_python(calls)

    def _against_own_answers(self, calls: list[NamedCall], own: Answers) -> Outcome:
        answered = [call for call in calls if call.name in own.outputs]
        random = own.random
        if random is None:
            random = random_outputs(ServedSignature(self.loaded, self.key), self.folder, answered)
        outcome = self._in_session(Observation(answered, own.outputs, None), random)
        rejected = [name for name, _ in calls if name not in own.outputs and name not in VARIANTS]
        if outcome.passed and rejected:
            return self._against_python(calls)
        return outcome

    def _against_python(self, calls: list[NamedCall], is_generated: bool = False) -> Outcome:
        # Loaded anew, since calls may have changed the state of the copy that Python has.
        signature = load_signature(self.folder, self.key)
        answers, problem = {}, None
        timed = limits.TimedCalls(signature.call)
        for name, inputs in calls:
            try:
                answers[name] = timed.answer(name, inputs)
            except limits.Endless:
                continue  # Python's own answer is the reference here, and there is none.
            except Exception as error:
                headline = f"calling {self.key} failed{sentences.on_call(name)}"
                failure = Outcome.raised("call", headline, error)
                fault = verdicts.not_allowed([kinds.SignatureRaises(self.key)], self.terms.allow)
                # Once it has taken the first inputs, they are known to be meant for it.
                is_its_fault = FIRST in answers or _is_its_fault(error, signature, is_generated)
                if fault and name not in VARIANTS and is_its_fault:
                    return failure.with_findings(fault)
                problem = problem or textwrap.shorten(messages.one_line(error), 160)
        answered = [call for call in calls if call.name in answers and FIRST in answers]
        random = random_outputs(signature, self.folder, answered)
        outcome = self._in_session(Observation(answered, answers, None), random)
        return outcome if answered or outcome.failed else self._not_run(problem)

    def _not_run(self, problem: str | None) -> Outcome:
        kind = kinds.FurtherSignatureNotRun if self.is_further else kinds.SignatureNotRun
        return Outcome.from_findings([kind(self.key, problem)])

    def _in_session(self, expected: Observation, random: list[str] | None) -> Outcome:
        """`random` is None if the outputs are the original's, and else a signature's."""
        try:
            session, by_key = signatures.open_session(self.folder, self.device)
        except Exception as error:
            return Outcome.raised("load", "loading as a server does failed", error)
        manifest = self.bundle.manifest
        terms = replace(
            self.terms,
            when=f"in {self.key}, {_AS_SERVER}",
            call_failed=f"calling {self.key} {_AS_SERVER} failed",
            random=random,
        )
        nest = Nesting(random is not None or bool(manifest.is_flat), True, manifest.output_names)
        with session:
            served = signatures.in_session(session, by_key[self.key], self.device)
            candidate = Candidate(served, self.bundle, expected, terms, nest)
            return outputs.compare_calls(candidate, expected.calls)

    def _hints(self, failure: Outcome) -> list[str]:
        manifest = self.bundle.manifest
        is_keras_2 = manifest.saved_with is not None and manifest.saved_with.keras_major == 2
        is_named = is_keras_2 and self.is_the_call and manifest.named_outputs
        hint = "Keras 2 serves each output under the name of its layer, not under its key"
        return [hint] if is_named and failure.stage == "compare" else []

    def _lost_names(self) -> Iterator[kinds.OutputNamesLost]:
        served = sorted(self.loaded.signatures[self.key].structured_outputs)
        lost = [name for name in self.bundle.manifest.named_outputs or () if name not in served]
        if lost and self.is_the_call:
            yield kinds.OutputNamesLost(self.key, lost, served)


def _is_loaded_saved_model(candidate: Candidate) -> bool:
    """Whether the plugin itself loaded it, and not a project's format."""
    format = candidate.file and candidate.file.format
    is_built_in = isinstance(format, SavedModel) and format._is_built_in
    return is_built_in and isinstance(candidate.subject, Restored)


def server_for(candidate: Candidate, expected: Observation) -> Server | None:
    """`expected` has the calls as the original got them. None if the file is not one to serve."""
    if not _is_loaded_saved_model(candidate):
        return None
    subject, bundle, file = candidate.subject, candidate.bundle, candidate.file
    assert file is not None
    job, format, folder = file.job, file.format, file.folder
    assert isinstance(subject, Restored)
    assert isinstance(format, SavedModel)
    manifest, loaded = bundle.manifest, subject.model
    has_own = "signatures" in format._given()
    # For a file that must match another model, the manifest describes that other one.
    kind = Restored.kind if job.artifact.copied else manifest.kind
    if kind == TracedFunction.kind and not has_own:
        return None  # The plugin made the module around it, so the lack of a signature is ours.
    # Keras's exports make the signature from the call.
    by_keras = manifest.keras_flavour and (hasattr(loaded, "keras_api") or hasattr(loaded, "serve"))
    is_default = bool(by_keras and kind in (None, KerasModel.kind) and manifest.method is None)
    key = subject.method if subject.is_flat and subject.method else signatures.DEFAULT
    has_call = subject.has_function and (manifest.method or "serve") not in loaded.signatures
    return Server(
        folder / format.facts.file,
        loaded,
        bundle,
        expected,
        candidate.terms,
        job.device,
        key,
        answers=signature_answers(folder),
        is_the_call=is_default and not has_own,
        call_writes=subject.written_file() is not None,
        is_all_there_is=has_own and not (has_call or manifest.signature),
    )


def generated(signature: ServedSignature) -> list[NamedCall]:
    """One call, for a signature that takes other inputs than the model."""
    if graphs.touches_files(signature.graph):
        return []
    with contextlib.suppress(UsageError):
        return [NamedCall(FIRST, next(generate.candidates(signature, [])))]
    return []


def load_signature(folder: Path, key: str) -> ServedSignature:
    return ServedSignature(tf.compat.v2.saved_model.load(str(folder)), key)


def random_outputs(signature: ServedSignature, folder: Path, calls: list[NamedCall]) -> list[str]:
    """For a signature that takes these calls. They go to a new copy, since it may have state."""
    if not (calls and graphs.draws_randomly(signature.graph)):
        return []
    signature = load_signature(folder, str(signature.method))
    with blame.ignoring_model_errors():
        answered = [(inputs, signature.call(inputs)) for _, inputs in calls]
        return randomness.random_outputs(signature.call, answered)
    return []


def _is_its_fault(error: Exception, signature: ServedSignature, is_generated: bool) -> bool:
    """Whether a signature that raised is broken, and was not just given wrong inputs."""
    # No inputs bring back a Python function, a variable or a table that the file lacks.
    lacks_something = isinstance(
        error, (tf.errors.FailedPreconditionError, tf.errors.NotFoundError)
    )
    if lacks_something or graphs.calls_python(signature.graph):
        return True
    specs = tensors_of(signature.declared())
    if any(spec.dtype == tf.string for spec in specs):
        return False  # It may take serialised examples or images.
    takes_ids = any(spec.dtype.is_integer for spec in specs)
    if is_generated:
        # No signature declares the range of its integers, or the lengths that its free axes need.
        return not (takes_ids or any(None in spec.shape[1:] for spec in specs))
    return not (takes_ids and BAD_INDEX.search(str(error)))
