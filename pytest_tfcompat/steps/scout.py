"""In the fresh process: gives a loaded model the variants of the inputs. See `scouting.py`."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace

from ..bundle.folder import Bundle
from ..bundle.job import Job
from ..bundle.observation import FIRST, NamedCall
from ..bundle.outcome import Outcome
from ..errors import blame
from ..formats.base import Format
from ..formats.built_in import CannotCheck, Loading
from ..subjects import limits
from . import load, serving
from .judge import Progress

#: The bundle's file with those calls, for as long as the job runs.
FILE = "variants"


def run(bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress) -> Outcome:
    """Passes if the model has had the variants, whatever it answered."""
    variants = [NamedCall(*call) for call in bundle.read(FILE)]
    bundle.manifest = replace(bundle.manifest, variant_noise={name: {} for name, _ in variants})
    loader = load.Loader(bundle, job, format, loading, progress, variants)
    with blame.ignoring_model_errors():
        try:
            judge = loader.judge(functools.partial(loader.subject, loader.folder))
        except CannotCheck as reason:
            return Outcome.skipped(reason)
        progress("call")
        server = serving.of(judge.subject, bundle, job, format, loader.expected, loader.terms)
        model, calls = judge.subject, judge.expected.calls
        if server and server.is_all_there_is:
            model, calls = server.signature_and_calls()
        wanted = [call for call in calls if call.name in loader.terms.variants]
        if wanted and FIRST in dict(calls):
            timed = limits.TimedCalls(model.call)
            timed.answer(FIRST, dict(calls)[FIRST])
            for call in wanted:
                # The parent knows of an endless one, since it killed the process that tried it.
                with contextlib.suppress(limits.Endless), blame.ignoring_model_errors():
                    timed.answer(*call)
            return Outcome("passed")
    return Outcome.skipped("it cannot try the variants")
