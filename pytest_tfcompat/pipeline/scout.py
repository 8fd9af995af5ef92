"""In the fresh process: gives a loaded model the variants of the inputs. See `scouting.py`."""

from __future__ import annotations

import contextlib

from ..bundle.folder import Bundle
from ..bundle.job import Job
from ..bundle.observation import FIRST, VARIANTS, NamedCall
from ..bundle.outcome import Outcome
from ..errors import blame
from ..formats.base import Format
from ..formats.built_in import Loading
from ..probes import serving
from ..probes.sides import Progress
from ..subjects import limits
from . import load

#: The bundle's file with the variants. It exists only while the job runs.
FILE = "variants"


def run(bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress) -> Outcome:
    """Loads a copy and calls it with each variant. The job passes whatever they give or raise."""
    variants = [NamedCall(name, inputs) for name, inputs in bundle.read(FILE)]
    loader = load.Loader(bundle, job, format, loading, progress, variants)
    try:
        candidate = loader.candidate()
        progress("call")
        server = serving.server_for(candidate, loader.expected)
        model, calls = candidate.subject, candidate.expected.calls
        if server and server.has_only_signatures:
            if server.key not in server.loaded.signatures:
                return Outcome.skipped("it has no signature for the model's call")
            model, calls = server.signature_and_calls()

        inputs_by_call = dict(calls)
        if FIRST not in inputs_by_call:
            return Outcome.skipped("it takes other inputs than the model")
        # The time that the first call takes sets the limit for each variant.
        timed_calls = limits.TimedCalls(model.call)
        timed_calls.answer(FIRST, inputs_by_call[FIRST])
    except Exception as error:
        return Outcome.raised("load", "the copy does not run", error)

    for name, inputs in calls:
        if name in VARIANTS:
            # The parent knows of an endless variant, since it killed the process that tried it.
            with contextlib.suppress(limits.Endless), blame.ignoring_model_errors():
                timed_calls.answer(name, inputs)
    return Outcome("passed")
