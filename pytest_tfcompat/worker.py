"""Runs a job in the fresh process. With isolation="none" it runs in the caller's."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Callable
from unittest import mock

import tensorflow as tf

from . import internals, versions
from .bundle import records, references
from .bundle.folder import Bundle, refuse_if_unwritable
from .bundle.job import Job, Reply
from .bundle.manifest import Needs
from .bundle.outcome import Outcome
from .errors import blame
from .explain import search
from .formats import switches, table
from .pipeline import load, match, read_file, scout
from .pipeline.confinement import mocks, writes
from .pipeline.surroundings import quiet
from .probes import table as probes
from .probes.sides import Progress
from .results import PluginError
from .subjects import devices, limits
from .subjects.state.globals import reseed

# Unusual seeds, one per task, so that a seeded initialiser cannot recreate a lost weight.
_SEEDS = {"verify": 1_903_417_681, "read_file": 1_276_509_843, "convert": 1}
_SEEDS["search"] = _SEEDS["scout"] = _SEEDS["verify"]


def prime() -> None:
    """In the template: does once what every child would repeat. It must start no thread."""
    for name in table.FORMATS:
        table.resolve(name)
    probes.probes(allow=())
    importlib.import_module("numpy.random")
    with contextlib.suppress(PluginError):  # Only to fill its cache: each job calls it again.
        internals.require()
    # A process's first op copies the kernel registry. Where these two exist, they do it now.
    with contextlib.suppress(ImportError, TypeError):
        internals.KERNEL_NAMES.load()()
        internals.KERNELS_OF_OP.load()("NoOp")


def warm_up() -> None:
    """In a child that waits for its first job: starts the runtime, matmul and Grappler."""
    _enable_eager_execution()
    square = tf.matmul(tf.ones((32, 32)), tf.ones((32, 32)))
    tf.function(lambda x: tf.matmul(x, x), autograph=False)(square).numpy()


def run_fresh(
    job: Job, announce: Callable[[Outcome], None], trying: Callable[[str | None, float], None]
) -> Reply:
    """`announce` gets, before each stage, the outcome to report if the process dies in it.

    `trying` gets the name and time limit of each variant that may not end: see `limits.py`.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(limits.in_fresh_process(job.timeout, trying, job.endless))
        if job.confinement:
            stack.enter_context(writes.refused(job.confinement))
        return _run_timed(job, announce, fresh=True)


def _run_timed(job: Job, announce: Callable[[Outcome], None], fresh: bool) -> Reply:
    before_imports = versions.runtime(None, with_keras=False)

    def progress(stage: str) -> None:
        announce(Outcome("failed", stage, loaded_with=before_imports))

    progress(job.first_stage)
    start = time.perf_counter()
    with quiet():
        reply = _run(job, progress, fresh)
    loaded_with = versions.runtime(job.keras_flavour, with_keras=bool(job.artifact.needs))
    outcome = replace(reply.outcome, loaded_with=loaded_with)
    return replace(reply, outcome=outcome, seconds=time.perf_counter() - start)


def run_in_place(job: Job) -> Reply:
    with internals.EAGER_MODE.load()():
        return _run_timed(job, lambda outcome: None, fresh=False)


def _run(job: Job, progress: Progress, fresh: bool) -> Reply:
    if job.script:
        return Reply(_run_script(*job.script, Path(job.bundle)))
    bundle = Bundle.in_progress(Path(job.bundle))
    if fresh:
        internals.require()
        _enable_eager_execution()
        _stand_in_for_pytest()
    try:
        if job.artifact.needs:
            versions.settle_keras(job.keras_flavour)
        format, loading = load.import_code(job, bundle.folder)
    except Exception as error:
        return Reply(Outcome.raised(job.first_stage, "importing the model's code failed", error))
    if fresh:
        devices.provide_cpus(job.cpus)
        # After the project's imports, which often set seeds of their own.
        reseed(_SEEDS[job.task])
    missing = devices.why_unavailable(job.device)
    if missing:
        status = "failed" if job.require_gpu else "skipped"
        return Reply(Outcome(status, job.first_stage, f"{missing} to load on"))
    with contextlib.ExitStack() as stack:
        if fresh and job.confinement and job.artifact.needs == Needs.PROJECT_CODE:
            stack.enter_context(mocks.standing_in(job.confinement))
        stack.enter_context(devices.placed_on(job.device))
        stack.enter_context(switches.turning_off(job.switched_off))
        if job.task == "verify":
            verify = match.verify_file if job.artifact.match else load.verify_copy
            return Reply(verify(bundle, job, format, loading, progress))
        if job.task == "scout":
            return Reply(scout.run(bundle, job, format, loading, progress))
        if job.task == "search":
            proof = search.run(load.Loader(bundle, job, format, loading, progress))
            # The runner reuses a process only after a pass, and experiments patch classes.
            return Reply(Outcome.skipped("it was an experiment"), proof=records.to_json(proof))
        if job.task == "read_file":
            return read_file.read(bundle, job, format, loading, progress)
    try:
        format._convert(bundle.folder / job.artifact.folder)
    except Exception as error:
        refuse_if_unwritable(error, bundle.folder)
        return Reply(Outcome.raised("save", "converting failed", error))
    return Reply(Outcome("passed"))


def _run_script(file: str, function: str, folder: Path) -> Outcome:
    """One half of a script that `repro` is trying, as its own process would run it."""
    try:
        module = references.import_module(references.Reference("__main__", file), folder)
        blame.call(getattr(module, function), folder)
    except Exception as error:
        return Outcome.raised("load", "the script failed", error)
    return Outcome("passed")


def _enable_eager_execution() -> None:
    if not tf.executing_eagerly():
        tf.compat.v1.enable_v2_behavior()


def _stand_in_for_pytest() -> None:
    """A test module that defines a layer must import in an environment that has only TensorFlow."""
    if "pytest" not in sys.modules and importlib.util.find_spec("pytest") is None:
        sys.modules["pytest"] = mock.MagicMock()
