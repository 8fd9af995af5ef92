"""Runs a job in the fresh process, or with isolation="none" in the caller's own.

To add a task that loads a model, write a function like `_verify`, and give it a row in
`_LOADING_TASKS` and a seed in `_SEEDS`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Callable, Iterator
from unittest import mock

import tensorflow as tf

from . import internals, spelling, versions
from .bundle import records, references
from .bundle.folder import Bundle, refuse_if_unwritable
from .bundle.job import Job, Reply
from .bundle.manifest import Needs
from .bundle.outcome import Outcome
from .errors import blame
from .explain import search
from .formats import switches, table
from .formats.base import Format
from .formats.built_in import Loading
from .pipeline import load, match, read_file, scout, try_load
from .pipeline.request import INTERPRETER_STATE
from .pipeline.surroundings import quiet
from .probes import table as probes
from .probes.sides import Progress
from .results import PluginError
from .subjects import devices, limits
from .subjects.confinement import mocks, traces, writes
from .subjects.state.globals import preserved, reseed

_COPY_SEED = 1_903_417_681
#: The seed of each task. Those that load a model are unusual, and differ between the two sides of
#: a check of a file, so that a seeded initialiser cannot recreate a lost weight.
_SEEDS = {
    "verify": _COPY_SEED,
    "scout": _COPY_SEED,
    "search": _COPY_SEED,
    "read_file": 1_276_509_843,
    "try_load": 1,
    "convert": 1,
}


def prime() -> None:
    """Does once, in the template process, what each of its forks would otherwise repeat.

    It must start no thread.
    """
    for name in table.FORMATS:
        table.resolve(name)
    probes.probes(allow=())
    importlib.import_module("numpy.random")
    # This call only fills a cache. Each job calls it again, and reports any error.
    with contextlib.suppress(PluginError):
        internals.require()
    # A process's first op copies the kernel registry. Where these two exist, they do it now.
    with contextlib.suppress(ImportError, TypeError):
        internals.KERNEL_NAMES.load()()
        internals.KERNELS_OF_OP.load()("NoOp")


def warm_up() -> None:
    """Starts the runtime, matmul and Grappler, in a child that is waiting for its first job."""
    _enable_eager_execution()
    square = tf.matmul(tf.ones((32, 32)), tf.ones((32, 32)))
    tf.function(lambda x: tf.matmul(x, x), autograph=False)(square).numpy()


def run_fresh(
    job: Job, announce: Callable[[Outcome], None], trying: Callable[[str | None, float], None]
) -> Reply:
    """Runs a job in a fresh process, which keeps its parent informed.

    Args:
        job: What to do.
        announce: Gets, before each stage, the outcome to report if the process dies in it.
        trying: Gets the name and time limit of each variant that may not end. See
            `subjects/limits.py`.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(limits.in_fresh_process(job.timeout, trying, job.endless))
        if job.confinement:
            stack.enter_context(writes.refused(job.confinement))
        return _run_timed(job, announce, is_fresh=True)


def run_in_place(job: Job) -> Reply:
    """Runs a job in the caller's own process, eagerly even if the caller is in graph mode."""
    eager_mode = internals.EAGER_MODE.load()
    with eager_mode():
        return _run_timed(job, announce=lambda outcome: None, is_fresh=False)


def _run_timed(job: Job, announce: Callable[[Outcome], None], is_fresh: bool) -> Reply:
    """Runs a job quietly, and adds to its reply how long it took and which versions ran it."""
    runtime_before_imports = versions.runtime(None, with_keras=False)

    def progress(stage: str) -> None:
        announce(Outcome("failed", stage, loaded_with=runtime_before_imports))

    progress(job.first_stage)
    start = time.perf_counter()
    with quiet(), spelling.speaking(job.dialect):
        reply = _run(job, progress, is_fresh)
    outcome = replace(reply.outcome, loaded_with=_runtime_after(job))
    return replace(reply, outcome=outcome, seconds=time.perf_counter() - start)


def _runtime_after(job: Job) -> versions.Runtime:
    built_in = job.artifact.format.built_in
    if built_in is None or job.task not in _LOADING_TASKS:
        return versions.runtime(job.keras_flavour, with_keras=bool(job.artifact.needs))
    format = table.resolve(built_in)
    runtime = versions.runtime(job.keras_flavour, with_keras=format.facts.loads_code)
    return replace(runtime, engine=format._engine())


def _run(job: Job, progress: Progress, is_fresh: bool) -> Reply:
    """Sets the process up, imports the model's code, and hands the job to its task."""
    if job.script:
        file, function = job.script
        return Reply(_run_script(file, function, Path(job.bundle)))

    bundle = Bundle.in_progress(Path(job.bundle))
    if is_fresh:
        internals.require()
        _enable_eager_execution()
        _stand_in_for_pytest()
    try:
        if job.artifact.needs:
            versions.settle_keras(job.keras_flavour)
        if job.shares_child:
            for package in job.watched_packages:
                blame.call(importlib.import_module, package)
        module_count = len(sys.modules)
        format, loading = load.import_code(job, bundle)
        has_imported_more = len(sys.modules) > module_count
    except Exception as error:
        return Reply(Outcome.raised(job.first_stage, "importing the model's code failed", error))
    if is_fresh:
        devices.provide_cpus(job.cpus)
        # The seed is set after the project's imports, which often set seeds of their own.
        reseed(None if job.is_unseeded else _SEEDS[job.task])
        if job.tensorflow_seed is not None:
            tf.compat.v1.set_random_seed(job.tensorflow_seed)

    missing_device = devices.why_unavailable(job.device)
    if missing_device:
        status = "failed" if job.require_gpu else "skipped"
        return Reply(Outcome(status, job.first_stage, f"{missing_device} to load on"))

    with _conditions_for_loading(job, is_fresh):
        if job.task in _LOADING_TASKS:
            task = functools.partial(_LOADING_TASKS[job.task], bundle, job, format, loading)
            if not job.shares_child:
                return task(progress)
            reply = _for_shared_child(task, job, progress)
            return replace(reply, imported_beyond_packages=has_imported_more)
    return _convert(bundle, job, format)


def _for_shared_child(task: Callable[[Progress], Reply], job: Job, progress: Progress) -> Reply:
    """Runs the task, undoes what it did to Keras, and says whether the project is as before."""
    project = traces.Globals([*job.watched_packages, *job.artifact.module_names])
    with preserved():
        reply = task(progress)
    return replace(reply, left_no_trace=project.are_unchanged())


@contextlib.contextmanager
def _conditions_for_loading(job: Job, is_fresh: bool) -> Iterator[None]:
    """Runs the block on the job's device, with discovery's mocks and the job's switches."""
    with contextlib.ExitStack() as stack:
        if is_fresh and job.confinement and job.artifact.needs == Needs.PROJECT_CODE:
            stack.enter_context(mocks.standing_in(job.confinement))
        stack.enter_context(devices.placed_on(job.device))
        stack.enter_context(switches.turning_off(_switched_off(job)))
        yield


def _switched_off(job: Job) -> list[str]:
    """An experiment's switch, and those by which the user says how clients load the file."""
    names = [job.switched_off] if job.switched_off else []
    if INTERPRETER_STATE in job.allow:
        names.append(switches.STATE)
    if job.artifact.copied and "training" in job.allow:
        names.append(switches.COMPILING)
    return names


def _verify(
    bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress
) -> Reply:
    """Compares a loaded copy, or another model's file, with the original."""
    if job.artifact.match:
        return Reply(match.verify_file(bundle, job, format, loading, progress))
    return Reply(load.verify_copy(bundle, job, format, loading, progress))


def _scout(bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress) -> Reply:
    """Tries the variants of the inputs on a loaded copy."""
    return Reply(scout.run(bundle, job, format, loading, progress))


def _search(
    bundle: Bundle, job: Job, format: Format, loading: Loading, progress: Progress
) -> Reply:
    """Looks for the cause of a failure, by experiments on loaded copies."""
    proof = search.run(load.Loader(bundle, job, format, loading, progress))
    # The outcome is "skipped" since experiments patch classes, and the runner reuses a process
    # only after a pass.
    return Reply(Outcome.skipped("it was an experiment"), proof=records.to_json(proof))


#: The tasks that load a model, by their names in `Job.task`. The others are convert and script.
_LOADING_TASKS = {
    "verify": _verify,
    "scout": _scout,
    "search": _search,
    "read_file": read_file.read,
    "try_load": try_load.run,
}


def _convert(bundle: Bundle, job: Job, format: Format) -> Reply:
    """Has the format's converter finish the file that saving has begun."""
    try:
        format._convert(bundle.folder / job.artifact.folder)
    except Exception as error:
        refuse_if_unwritable(error, bundle.folder)
        return Reply(Outcome.raised("save", "converting failed", error))
    return Reply(Outcome("passed"))


def _run_script(file: str, function: str, folder: Path) -> Outcome:
    """Runs one half of a script that `repro` is trying, as the script's own process would."""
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
    """Mocks pytest where it is not installed.

    A test module that defines a layer must be importable in an environment with only TensorFlow.
    """
    if "pytest" not in sys.modules and importlib.util.find_spec("pytest") is None:
        sys.modules["pytest"] = mock.MagicMock()
