"""Runs a SavedModel as TensorFlow Serving, Java and Go do: by signature, in a session.

Those clients do not use Python's loader, so a file that works in Python can still fail for them.
"""

from __future__ import annotations

import contextlib
import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Mapping

import tensorflow as tf

from .. import spelling
from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, VARIANTS, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import tensors_of
from ..bundle.tree import Tree
from ..compare import randomness
from ..compare.pairing import Nesting
from ..errors import blame, messages, missing
from ..findings import kinds, verdicts
from ..formats import signatures
from ..formats.saved_model import SavedModel, SignatureAnswers, read_signature_answers
from ..report import sentences
from ..results import UsageError
from ..subjects import graphs, limits
from ..subjects.base import Subject
from ..subjects.inputs import generate
from ..subjects.inputs.arrange import Arrangement
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.kinds.module import Restored, ServedSignature, TracedFunction
from . import outputs, stock_server
from .base import BundledProbe
from .outputs import BAD_INDEX
from .sides import Candidate, LoadedFile
from .terms import Terms

_AS_SERVER = "as a server runs it"
_LOADING_FAILED = "loading as a server does failed"


def only_python() -> str:
    """The remark that ends each failure which only a server's clients would meet."""
    return f"if only Python will load this file, {spelling.to_allow('serving')}"


class Serving(BundledProbe):
    """Checks that each signature of a loaded SavedModel also works in a session."""

    def can_check(self, candidate: Candidate) -> bool:
        return candidate.file is not None and _is_saved_model(candidate.file)

    def check(self, candidate: Candidate) -> Outcome:
        file = candidate.file
        assert file is not None
        server = server_for(candidate, Observation.read(candidate.bundle))
        if server:
            return server.check_signatures()
        if not file.job.artifact.copied:
            return Outcome("passed")

        # Only a session loads the user's file. That one has moved the graph to its own device.
        folder, device = file.folder / file.format.facts.file, file.job.device
        try:
            session, _ = signatures.open_session(folder, device, as_server=True)
        except Exception as error:
            return _as_served(Outcome.raised("load", _LOADING_FAILED, error))
        session.close()
        manifest, allow = candidate.bundle.manifest, candidate.terms.allow
        return _as_served(stock_server.check(folder, device, manifest, allow))


def _as_served(outcome: Outcome) -> Outcome:
    """Marks a failure as one that only a server has."""
    if not outcome.failed:
        return outcome
    marked = replace(outcome, served=True)
    # A finding with an id of its own comes with that way to allow it. What the file lacks, it also
    # lacks in Python.
    if outcome.states_its_cause or missing.is_said_by(outcome.error or ""):
        return marked
    return marked.with_remarks(only_python())


@dataclass
class Server:
    """Runs the signatures of a SavedModel in a session, and compares their outputs.

    A signature passes if it answers as the original model did. But a custom signature may add to
    the model by design, or be another function altogether. So unless it is known to be the model's
    call, it need only match itself: as it answered when it was saved, or as Python runs it.
    """

    #: The SavedModel's folder.
    folder: Path
    #: What `tf.saved_model.load` returned.
    loaded: Any
    bundle: Bundle
    #: The original's calls and outputs.
    expected: Observation
    terms: Terms
    device: str
    #: The key of the signature to run. At first that is the one which stands for the model, and
    #: `check_signatures` makes a copy of the server for each further one.
    key: str = signatures.DEFAULT
    #: What the user's own signatures returned when they were saved, by key.
    saved_answers: Mapping[str, SignatureAnswers] = field(default_factory=dict)
    #: Whether the signature is known to be the original's call.
    is_models_call: bool = False
    #: Whether the file has only the user's signatures, and no function for Python to call.
    has_only_signatures: bool = False
    #: Whether the signature is a further one, and not the one that stands for the model.
    is_further: bool = False
    #: Whether the signature may write a file, because the call that the user asked for does too.
    may_write_file: bool = False

    def alone(self) -> Outcome:
        """Checks the signatures of a file in which nothing else can be compared.

        A pass would then prove nothing if the model's signature never ran, so that is "not run".
        """
        outcome = self.check_signatures()
        if outcome.passed:
            for finding in outcome.findings:
                if type(finding) in (kinds.NoServingSignature, kinds.SignatureNotRun):
                    return Outcome.not_run(sentences.sentence(finding))
        return outcome

    def check_signatures(self) -> Outcome:
        """Checks the model's signature and then the further ones, until one does not pass."""
        outcome = self._check_as_stock_server()
        if not outcome.passed:
            return outcome
        keys = list(signatures.read(self.folder))
        if self.key in keys:
            outcome = outcome.then(self._check_signature())
        else:
            missing = kinds.NoServingSignature(self.key, list(self.loaded.signatures))
            outcome = outcome.with_findings([missing])

        checked_keys = {self.key}
        if "serve" not in self.saved_answers:
            # Keras 3's own `serve` is the same function as its `serving_default`.
            checked_keys.add("serve")
        for key in keys:
            if not outcome.passed:
                break
            if key not in checked_keys:
                outcome = outcome.then(self._for_further_signature(key)._check_signature())
        return outcome

    def signature_and_calls(self) -> tuple[ServedSignature, list[NamedCall]]:
        """Returns the signature as Python runs it, and the bundle's calls that fit it."""
        manifest = self.bundle.manifest
        signature = ServedSignature(self.loaded, self.key)
        first_inputs = self.expected.inputs_of(FIRST)
        arrangement = Arrangement(
            signature, first_inputs, manifest.input_ports, bool(manifest.is_flat)
        )
        calls = []
        for name, inputs in self.expected.calls:
            if arrangement.fits(inputs):
                calls.append(NamedCall(name, arrangement.nested(inputs)))
        return signature, calls

    def _check_as_stock_server(self) -> Outcome:
        if "serving" in self.terms.allow:
            return Outcome("passed")  # The file has only signatures, so those are still run.
        manifest, allow = self.bundle.manifest, self.terms.allow
        return _as_served(stock_server.check(self.folder, self.device, manifest, allow))

    def _for_further_signature(self, key: str) -> Server:
        return replace(self, key=key, is_models_call=False, is_further=True, may_write_file=False)

    def _check_signature(self) -> Outcome:
        """Checks the signature `key` alone, and adds remarks or warnings to the outcome."""
        outcome = self._compare()
        if outcome.failed:
            return _as_served(outcome.with_remarks(*self._hints(outcome)))
        return outcome.with_findings(self._lost_output_names())

    def _compare(self) -> Outcome:
        """Chooses the calls to make and the outputs to expect, and runs the session on them."""
        signature, calls = self.signature_and_calls()
        if not self.may_write_file:
            written_file = graphs.written_file(signature.graph)
            if written_file:
                return self._not_run(f"it writes {written_file}")
        if self.is_further and graphs.touches_files(signature.graph):
            return self._not_run(None)

        saved = self.saved_answers.get(self.key, SignatureAnswers({}))
        is_generated = saved.generated is not None
        if is_generated:
            calls = [NamedCall(FIRST, saved.generated)]
        if FIRST not in dict(calls):
            return self._compare_with_python(generated_calls(signature), is_generated=True)
        if FIRST in saved.outputs:
            return self._compare_with_saved_answers(calls, saved)
        if self.is_further or is_generated:
            return self._compare_with_python(calls, is_generated)
        return self._compare_with_original(calls)

    def _compare_with_original(self, calls: list[NamedCall]) -> Outcome:
        """Expects the model's outputs, or failing that, those of the signature in Python."""
        outcome = self._run_in_session(replace(self.expected, calls=calls), random=None)
        if outcome.passed or outcome.stage == "load" or self.is_models_call:
            return outcome
        return self._compare_with_python(calls)

    def _compare_with_saved_answers(
        self, calls: list[NamedCall], saved: SignatureAnswers
    ) -> Outcome:
        """Expects the outputs that the user's function gave when it was saved."""
        answered = [call for call in calls if call.name in saved.outputs]
        random = saved.random
        if random is None:
            random = random_outputs(ServedSignature(self.loaded, self.key), self.folder, answered)
        outcome = self._run_in_session(Observation(answered, saved.outputs, None), random)

        # A function may reject a variant. If it rejected another call, Python reports the error.
        rejected = [name for name, _ in calls if name not in saved.outputs and name not in VARIANTS]
        if outcome.passed and rejected:
            return self._compare_with_python(calls)
        return outcome

    def _compare_with_python(self, calls: list[NamedCall], is_generated: bool = False) -> Outcome:
        """Expects the outputs that the signature gives when Python loads and runs it.

        `is_generated` says that the inputs were made up from the signature's specs.
        """
        # Load a new copy, since earlier calls may have changed the state of `self.loaded`.
        signature = load_signature(self.folder, self.key)
        python_outputs: dict[str, Tree] = {}
        first_problem = None
        timed_calls = limits.TimedCalls(signature.call)
        for name, inputs in calls:
            try:
                python_outputs[name] = timed_calls.answer(name, inputs)
            except limits.Endless:
                continue  # Python gave no answer, so there is nothing to compare this call with.
            except Exception as error:
                headline = f"calling {self.key} failed{sentences.on_call(name)}"
                failure = Outcome.raised("call", headline, error)
                findings = verdicts.not_allowed([kinds.SignatureRaises(self.key)], self.terms.allow)
                # Once the signature has taken the first inputs, the others are meant for it too.
                is_broken = FIRST in python_outputs or _is_broken(signature, error, is_generated)
                if findings and name not in VARIANTS and is_broken:
                    return failure.with_findings(findings)
                if not first_problem:
                    first_problem = textwrap.shorten(messages.one_line(error), 160)

        answered = []
        if FIRST in python_outputs:
            answered = [call for call in calls if call.name in python_outputs]
        random = random_outputs(signature, self.folder, answered)
        # Even without a call to make, this shows whether a server can load the file.
        outcome = self._run_in_session(Observation(answered, python_outputs, None), random)
        if answered or outcome.failed:
            return outcome
        return self._not_run(first_problem)

    def _run_in_session(self, expected: Observation, random: list[str] | None) -> Outcome:
        """Loads the file into a new session, makes the expected calls, and compares the outputs.

        If the expected outputs are a signature's, `random` lists the paths of its random ones. If
        they are the original model's, `random` is None.
        """
        as_server = "serving" not in self.terms.allow
        try:
            session, signature_defs = signatures.open_session(self.folder, self.device, as_server)
        except Exception as error:
            return Outcome.raised("load", _LOADING_FAILED, error)
        manifest = self.bundle.manifest
        terms = replace(
            self.terms,
            when=f"in {self.key}, {_AS_SERVER}",
            call_failed=f"calling {self.key} {_AS_SERVER} failed",
            random=random,
        )
        nesting = Nesting(
            expected_is_flat=random is not None or bool(manifest.is_flat),
            is_flat=True,
            expected_aliases=manifest.output_names,
        )
        with session:
            served = signatures.as_model(session, signature_defs[self.key], self.device)
            candidate = Candidate(served, self.bundle, expected, terms, nesting)
            return outputs.compare_calls(candidate, expected.calls)

    def _not_run(self, problem: str | None) -> Outcome:
        """Returns the outcome for a signature that could not be run. `problem` says why."""
        if self.is_further:
            return Outcome.from_findings([kinds.FurtherSignatureNotRun(self.key, problem)])
        return Outcome.from_findings([kinds.SignatureNotRun(self.key, problem)])

    def _hints(self, failure: Outcome) -> list[str]:
        """Returns remarks that may explain why the signature failed."""
        manifest = self.bundle.manifest
        is_keras_2 = manifest.saved_with is not None and manifest.saved_with.keras_major == 2
        keras_2_chose_names = is_keras_2 and self.is_models_call and manifest.named_outputs
        if keras_2_chose_names and failure.stage == "compare":
            return ["Keras 2 serves each output under the name of its layer, not under its key"]
        return []

    def _lost_output_names(self) -> list[kinds.OutputNamesLost]:
        """Returns a finding if the model's signature lacks names that the user gave its outputs."""
        served_names = sorted(self.loaded.signatures[self.key].structured_outputs)
        users_names = self.bundle.manifest.named_outputs or []
        lost_names = [name for name in users_names if name not in served_names]
        if lost_names and self.is_models_call:
            return [kinds.OutputNamesLost(self.key, lost_names, served_names)]
        return []


def _is_saved_model(file: LoadedFile) -> bool:
    """Whether it is a SavedModel that the plugin loaded, and not a project's format."""
    return isinstance(file.format, SavedModel) and file.format._is_built_in


def server_for(candidate: Candidate, expected: Observation) -> Server | None:
    """Returns a server for the candidate's file, or None if that is not a file to serve.

    `expected` has the calls as the original got them, not as the candidate takes them.
    """
    subject, file = candidate.subject, candidate.file
    if file is None or not _is_saved_model(file) or not isinstance(subject, Restored):
        return None
    assert isinstance(file.format, SavedModel)
    manifest = candidate.bundle.manifest
    loaded = subject.model
    has_custom_signatures = "signatures" in file.format._given_options()

    # For a file that must match another model, the manifest describes that other model.
    saved_kind = Restored.kind if file.job.artifact.copied else manifest.kind
    if saved_kind == TracedFunction.kind and not has_custom_signatures:
        # The plugin made the module around the function, so a missing signature is its own doing.
        return None

    # Keras's exports make their default signature from the model's call.
    is_export_of_call = (
        bool(manifest.keras_flavour)
        and (hasattr(loaded, "keras_api") or hasattr(loaded, "serve"))
        and saved_kind in (None, KerasModel.kind)
        and manifest.method is None
    )
    key = signatures.DEFAULT
    if subject.is_flat and subject.method:
        key = subject.method
    # An endpoint of Keras 3's archive is both a signature and the function of that name.
    function_name = manifest.method or "serve"
    is_endpoint = function_name in loaded.signatures and hasattr(loaded, function_name)
    has_python_call = subject.has_function and not is_endpoint
    return Server(
        folder=file.folder / file.format.facts.file,
        loaded=loaded,
        bundle=candidate.bundle,
        expected=expected,
        terms=candidate.terms_of_files,
        device=file.job.device,
        key=key,
        saved_answers=read_signature_answers(file.folder),
        is_models_call=is_export_of_call and not has_custom_signatures,
        may_write_file=subject.written_file() is not None,
        has_only_signatures=has_custom_signatures and not (has_python_call or manifest.signature),
    )


def generated_calls(signature: Subject) -> list[NamedCall]:
    """Makes up one call for a signature that takes other inputs than the model.

    The list is empty if the signature reads or writes files, or if no inputs can be generated.
    """
    graph_def = signature.graph_def()
    if signature.written_file() or (graph_def is not None and graphs.touches_files(graph_def)):
        return []
    with contextlib.suppress(UsageError):
        inputs = next(generate.candidates(signature, []))
        return [NamedCall(FIRST, inputs)]
    return []


def load_signature(folder: Path, key: str) -> ServedSignature:
    """Loads a new copy of the SavedModel in Python, and returns one of its signatures."""
    return ServedSignature(signatures.load_in_python(folder), key)


def random_outputs(signature: ServedSignature, folder: Path, calls: list[NamedCall]) -> list[str]:
    """Returns the paths of the signature's outputs that are random, by making these calls.

    The calls go to a new copy from `folder`, since they may change the model's state.
    """
    if not calls or not graphs.draws_randomly(signature.graph):
        return []
    copy = load_signature(folder, str(signature.method))
    with blame.ignoring_model_errors():
        answered = [(inputs, copy.call(inputs)) for _, inputs in calls]
        return randomness.random_outputs(copy.call, answered)
    return []


def _is_broken(signature: ServedSignature, error: Exception, is_generated: bool) -> bool:
    """Whether a signature that raised `error` is broken, and was not just given wrong inputs."""
    # No choice of inputs brings back a variable, a table or a Python function that the file lacks.
    if isinstance(error, (tf.errors.FailedPreconditionError, tf.errors.NotFoundError)):
        return True
    if graphs.calls_python(signature.graph):
        return True

    specs = tensors_of(signature.declared())
    if any(spec.dtype == tf.string for spec in specs):
        return False  # The strings may have to be serialised examples or images.
    takes_integers = any(spec.dtype.is_integer for spec in specs)
    if is_generated:
        # No signature declares the range of its integers, or the lengths that its free axes need.
        if takes_integers:
            return False
        return not any(None in spec.shape[1:] for spec in specs)
    is_index_out_of_range = takes_integers and BAD_INDEX.search(str(error))
    return not is_index_out_of_range
