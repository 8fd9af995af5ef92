"""A SavedModel as TensorFlow Serving, Java and Go run it: `serving_default`, in a session."""

from __future__ import annotations

import contextlib
import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Iterator, Mapping

import tensorflow as tf

from ..bundle.folder import Bundle
from ..bundle.job import Job
from ..bundle.observation import FIRST, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import tensors_of
from ..compare.pairing import Nesting
from ..errors import messages
from ..formats import signatures
from ..formats.base import Format
from ..formats.saved_model import Answers, SavedModel, signature_answers
from ..results import UsageError
from ..subjects import generate, graphs
from ..subjects.arrange import Arrangement
from ..subjects.base import Subject
from ..subjects.keras_model import KerasModel
from ..subjects.module import Restored, ServedSignature, TracedFunction
from .judge import Judge
from .terms import Terms

ONLY_PYTHON = 'if only Python will load this file, pass allow=["serving"]'
_AS_SERVER = "as a server runs it"


@dataclass
class Serving:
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
    #: Whether the user chose the signature, so that it must take the inputs that it declares.
    is_chosen: bool = False
    #: Whether the file was saved with the user's signatures, and no function for Python.
    is_all_there_is: bool = False
    #: Whether it is another signature than the one that stands for the model.
    is_further: bool = False

    def alone(self) -> Outcome:
        """`outcome`, where nothing else is compared: a signature that never ran proves nothing."""
        outcome = self.outcome()
        if outcome.failed:
            return outcome
        unchecked = ("no-serving-signature", "serving-not-checked")
        reasons = [message for id, message in outcome.notices if id in unchecked]
        return Outcome.skipped(reasons[0]) if reasons else outcome

    def outcome(self) -> Outcome:
        keys = list(signatures.read(self.folder))
        if self.key in keys:
            outcome = self._of_one()
        else:
            remark = f"the SavedModel has no {self.key} for a server to run"
            others = ", ".join(self.loaded.signatures) or "none"
            outcome = _passed(("no-serving-signature", f"{remark}; its signatures: {others}"))
        # Keras 3's `serve` is the function of its `serving_default`.
        done = {self.key} if "serve" in self.answers else {self.key, "serve"}
        for key in (key for key in keys if key not in done and outcome.passed):
            other = replace(self, key=key, is_the_call=False, is_chosen=False, is_further=True)
            if not graphs.touches_files(other._graph()):
                outcome = outcome.then(other._of_one())
        return outcome

    def _of_one(self) -> Outcome:
        outcome = self._compared()
        if outcome.failed:
            return replace(outcome, served=True).with_lines(*self._hints(outcome), ONLY_PYTHON)
        return replace(outcome, notices=[*outcome.notices, *self._lost_names()])

    def _compared(self) -> Outcome:
        manifest, signature = self.bundle.manifest, ServedSignature(self.loaded, self.key)
        first = self.expected.inputs_of(FIRST)
        arrange = Arrangement(signature, first, manifest.input_ports, bool(manifest.is_flat))
        fitting = (call for call in self.expected.calls if arrange.fits(call.inputs))
        calls = [NamedCall(name, arrange.nested(inputs)) for name, inputs in fitting]
        own = self.answers.get(self.key, Answers({}))
        if own.generated is not None:
            calls = [NamedCall(FIRST, own.generated)]
        if FIRST not in dict(calls):
            return self._against_python(generated(signature), must_accept=False)
        if FIRST in own.outputs:
            return self._in_session(calls, own.outputs, is_original=False)
        if self.is_further or own.generated is not None:
            return self._against_python(calls, must_accept=False)
        outcome = self._in_session(calls, self.expected.outputs, is_original=True)
        if outcome.passed or outcome.stage == "load" or self.is_the_call:
            return outcome
        # Strings that the model takes as words, the signature may take as serialised examples.
        has_text = any(spec.dtype == tf.string for spec in tensors_of(signature.declared()))
        return self._against_python(calls, must_accept=self.is_chosen and not has_text)

    def _against_python(self, calls: list[NamedCall], must_accept: bool) -> Outcome:
        # Loaded anew, since calls may have changed the state of the copy that Python has.
        signature = ServedSignature(tf.compat.v2.saved_model.load(str(self.folder)), self.key)
        answers, problem = {}, "the plugin cannot make inputs for it"
        for name, inputs in calls:
            try:
                answers[name] = signature.call(inputs)
            except Exception as error:
                failure = Outcome.raised("call", f"calling {self.key} failed", error)
                if name == FIRST and must_accept:
                    return failure
                shown = textwrap.shorten(messages.one_line(error), 160, placeholder=" ...")
                problem = shown if name == FIRST else problem
        outcome = self._in_session(calls if FIRST in answers else [], answers, is_original=False)
        if FIRST in answers or outcome.failed or self.is_further:
            return outcome
        remedy = f"to give it inputs of its own, pass method={self.key!r}"
        return _passed(("serving-not-checked", f"{self.key} was not run ({problem}); {remedy}"))

    def _in_session(
        self, calls: list[NamedCall], outputs: Mapping[str, Any], is_original: bool
    ) -> Outcome:
        try:
            session, by_key = signatures.open_session(self.folder, self.device)
        except Exception as error:
            return Outcome.raised("load", "loading as a server does failed", error)
        calls, manifest = [call for call in calls if call.name in outputs], self.bundle.manifest
        terms = replace(
            self.terms,
            when=f"in {self.key}, {_AS_SERVER}",
            call_failed=f"calling {self.key} {_AS_SERVER} failed",
            random=None if is_original else [""] * graphs.draws_randomly(self._graph()),
        )
        nest = Nesting(not is_original or bool(manifest.is_flat), True, manifest.output_names)
        with session:
            served = signatures.in_session(session, by_key[self.key], self.device)
            judge = Judge(served, self.bundle, Observation(calls, outputs, None), terms, nest=nest)
            return next(filter(None, map(judge.of_call, calls)), _passed())

    def _graph(self) -> Any:
        return self.loaded.signatures[self.key].graph.as_graph_def()

    def _hints(self, failure: Outcome) -> list[str]:
        manifest = self.bundle.manifest
        is_keras_2 = manifest.saved_with is not None and manifest.saved_with.keras_major == 2
        is_named = is_keras_2 and self.is_the_call and manifest.named_outputs
        hint = "Keras 2 serves each output under the name of its layer, not under its key"
        return [hint] if is_named and failure.stage == "compare" else []

    def _lost_names(self) -> Iterator[tuple[str, str]]:
        served = sorted(self.loaded.signatures[self.key].structured_outputs)
        lost = [name for name in self.bundle.manifest.named_outputs or () if name not in served]
        if lost and self.is_the_call:
            remark = f"{self.key} has no output {', '.join(lost)}: clients get {', '.join(served)}"
            yield "output-names-lost", f"{remark}. Return a dict, with its layers named as its keys"


def of(
    subject: Subject, bundle: Bundle, job: Job, format: Format, expected: Observation, terms: Terms
) -> Serving | None:
    """None unless the plugin itself loaded the subject from a SavedModel."""
    if not (
        isinstance(subject, Restored) and isinstance(format, SavedModel) and format._is_built_in
    ):
        return None
    manifest, loaded, folder = bundle.manifest, subject.model, bundle.folder / job.artifact.folder
    has_own = "signatures" in format._given()
    # For a file that must match another model, the manifest describes that other one.
    kind = Restored.kind if job.artifact.copied else manifest.kind
    if kind == TracedFunction.kind and not has_own:
        return None  # The plugin made the module around it, so the lack of a signature is ours.
    if kind is None and not (loaded.signatures or manifest.keras_flavour):
        return None  # An older bundle does not say whether it holds such a module.
    # Keras's exports make the signature from the call.
    by_keras = manifest.keras_flavour and (hasattr(loaded, "keras_api") or hasattr(loaded, "serve"))
    is_default = bool(by_keras and kind in (None, KerasModel.kind) and manifest.method is None)
    key = subject.method if subject.is_flat and subject.method else signatures.DEFAULT
    has_call = subject.has_function and (manifest.method or "serve") not in loaded.signatures
    return Serving(
        folder / format._file,
        loaded,
        bundle,
        expected,
        terms,
        job.device,
        key,
        answers=signature_answers(folder),
        is_the_call=is_default and not has_own,
        is_chosen=has_own,
        is_all_there_is=has_own and not (has_call or manifest.signature),
    )


def generated(signature: ServedSignature) -> list[NamedCall]:
    """One call, for a signature that takes other inputs than the model."""
    if graphs.touches_files(signature.model.signatures[signature.method].graph.as_graph_def()):
        return []
    with contextlib.suppress(UsageError):
        return [NamedCall(FIRST, next(generate.candidates(signature, [])))]
    return []


def _passed(*notices: tuple[str, str]) -> Outcome:
    return Outcome("passed", notices=list(notices))
