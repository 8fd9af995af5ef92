"""After a failure: tries suspects, within a time budget, and notes what was shown."""

from __future__ import annotations

import logging
from dataclasses import replace

from ...bundle.evidence import Evidence
from ...bundle.folder import Bundle
from ...bundle.proof import Proof, Suspect
from ...errors import blame, secrets
from ...formats.base import Format
from ...pipeline.dispatch import Attempt
from ...pipeline.request import Request
from ...pipeline.surroundings import quiet
from ...report import activity
from ...results import UsageError
from ...subjects.original import Original
from .. import put_back
from . import configs, graphs, options, parts
from .lab import Lab, OutOfTime

_GRAPH_FORMATS = ("saved_model", "frozen", "tflite", "onnx")


@activity.timed(activity.EXPLAINING, "looking for the cause of a failure")
def explain(
    attempts: list[Attempt],
    facts: Evidence,
    bundle: Bundle,
    request: Request,
    original: Original | None = None,
    formats: list[Format] | None = None,
) -> None:
    """Adds a proof to `facts` for each failure. Without an original, only the loading can vary."""
    lab = Lab(bundle, request, attempts)
    for attempt in filter(_is_worth_it, attempts if request.explain else ()):
        assert attempt.artifact is not None
        proof = Proof()
        try:
            format = formats[attempt.artifact.position] if formats else None
            with quiet(logging.CRITICAL):  # An experiment that fails is no news to the user.
                _try_suspects(lab.about(attempt), proof, original, format)
        except OutOfTime:
            proof.gave_up = request.explain
        except UsageError:
            pass  # An experiment cannot be made here. The failure stands all the same.
        except Exception as error:
            blame.raise_interrupt_within(error)
            facts.faults += [blame.traceback_of(error)] if blame.is_own(error) else []
        finally:
            if original:
                original.put_back()
        key = attempt.outcome.fingerprint(attempt.artifact.folder)
        facts.proofs = {**(facts.proofs or {}), key: proof}


def _is_worth_it(attempt: Attempt) -> bool:
    outcome = attempt.outcome
    # A converter that aborts is worth a search. A load that hangs would only use up the time.
    has_symptom = outcome.error or outcome.differences or outcome.lost_settings or outcome.crashed
    is_known = outcome.served or outcome.states_its_cause or outcome.is_usual_rounding
    return bool(outcome.failed and attempt.artifact and has_symptom and not is_known)


def _try_suspects(lab: Lab, proof: Proof, original: Original | None, format: Format | None) -> None:
    failure, artifact = lab.failure, lab.artifact
    if lab.is_abroad and failure.stage != "save":
        at_home = lab.load_again()
        if at_home.passed:
            proof.passes_at_home = "version" if lab.attempt.load_in else "device"
            return
        if not failure.is_like(at_home):
            return
        proof.cleared.append("version")
    if artifact.format.built_in in _GRAPH_FORMATS:
        options.try_runtime(lab, proof)
        if original and format:
            _try_graph(lab, proof, original, format)
    elif original and format and format._facts.loads_code and failure.stage != "save":
        _put_back(lab, proof, original)
    elif original and format and format._facts.holds_config and failure.error:
        configs.try_leaving_out(lab, proof, original, format)


def _try_graph(lab: Lab, proof: Proof, original: Original, format: Format) -> None:
    if not proof.cure:
        options.try_conversion(lab, proof, original, format)
    if original.subject.in_graph_mode or original.subject.backend:
        return
    if not proof.cure:
        graphs.try_tracing(lab, proof, original, format)
    part = parts.find(lab, proof, original, format)
    if proof.in_graph:
        graphs.try_other_traces(lab, proof, original, part)
    elif not proof.cure:
        options.try_onednn(lab, proof)


def _put_back(lab: Lab, proof: Proof, original: Original) -> None:
    if original.subject.in_graph_mode or lab.failure.crashed:
        return
    with lab.lending(put_back.FILE):
        put_back.record(original, lab.bundle)
        found = lab.put_back(replace(lab.failure, evidence=None))
    proof.cure = [_telling_no_secret(suspect) for suspect in found.cure]
    proof.cleared += found.cleared
    proof.stumble, proof.misfits = found.stumble, found.misfits
    if found.gave_up:
        raise OutOfTime


def _telling_no_secret(suspect: Suspect) -> Suspect:
    """A string is shown if it is the very value that ends the failure, not just a part of that."""
    if suspect.saved_type == "str":
        return suspect
    private = secrets.private()

    def shown(text: str) -> str:
        return secrets.with_literals_replaced(text, private, secrets.described)

    in_config = suspect.in_config and shown(suspect.in_config)
    return replace(
        suspect, saved=shown(suspect.saved), loaded=shown(suspect.loaded), in_config=in_config
    )
