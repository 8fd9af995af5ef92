"""Runs a command on each saved model under some paths, on the free cores."""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Generator

from .. import options, spelling, versions
from ..errors import blame
from ..results import PluginError, Report, UsageError
from ..text import printable, printable_lines
from . import checking

if TYPE_CHECKING:
    from ..checks.model_files import ModelFile
    from ..report.runs import Entry

#: Each process holds TensorFlow twice or more, so memory limits them before cores do.
_MOST_JOBS = 8


@dataclass
class Verdict:
    """What a command has found of one file."""

    file: ModelFile
    #: What the output calls it, such as `FAILED` or `stops loading`.
    word: str
    entry: Entry
    #: The lines to show below the file's name.
    text: str = ""
    #: The versions in the process that ran the check.
    runtime: versions.Runtime | None = None
    is_plugins_fault: bool = False


#: Checks one file, with the command's flags and the folder for bundles. It is at module level.
Task = Callable[["ModelFile", argparse.Namespace, Path], Verdict]


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", type=Path, nargs="+", metavar="PATH", help="a saved model, or a folder with some"
    )
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="files at a time; default: one for each free core"
    )
    checking.add_flags(parser)


def run(
    task: Task, flags: argparse.Namespace, show: Callable[[list[Verdict]], None]
) -> list[Verdict]:
    """Runs the task on each file, shows the verdicts, and writes `--report`.

    After Ctrl-C, it does the last two for the files that are done.
    """
    files: list[ModelFile] = []
    done: dict[Path, Verdict] = {}
    checking.refuse_unfit_report(flags.report)
    try:
        files = _find_files(flags)
        with contextlib.closing(_verdicts(task, files, flags)) as verdicts:
            for verdict in verdicts:
                done[verdict.file.path] = verdict
                if len(files) > 1:
                    progress = f"[{len(done)}/{len(files)}] {name_of(verdict.file)}"
                    print(progress, file=sys.stderr, flush=True)
    finally:
        in_order = [done[file.path] for file in files if file.path in done]
        if in_order:
            show(in_order)
        if flags.report:
            is_complete = bool(files) and len(in_order) == len(files)
            _write_report(flags.report.expanduser(), in_order, is_complete)
    return in_order


def name_of(file: ModelFile) -> str:
    """The file's path as short as it can be given from here."""
    with contextlib.suppress(ValueError):
        return printable(str(file.path.relative_to(Path.cwd())))
    return printable(str(file.path))


def indented(text: str) -> list[str]:
    return [f"  {line}" for line in printable_lines(text).splitlines()]


def not_checked(file: ModelFile, error: Exception) -> Verdict:
    from . import entries

    entry = entries.from_report(file.id, file.path.name, Report.refused(error), known=[])
    is_plugins_fault = isinstance(error, PluginError)
    return Verdict(file, "not checked", entry, str(error), is_plugins_fault=is_plugins_fault)


def skipped(file: ModelFile, reason: str) -> Verdict:
    from ..report.runs import Entry

    return Verdict(file, "skipped", Entry(file.id, "skipped", reason), reason)


def _find_files(flags: argparse.Namespace) -> list[ModelFile]:
    """Also refuses whatever is wrong for all files, before any is checked."""
    from ..checks import model_files, overrides
    from ..checks.overrides import Override

    checking.make_request(flags)
    if flags.jobs is not None and flags.jobs < 1:
        raise UsageError(f"--jobs: expected a number from 1 up, got {flags.jobs}")
    if flags.inputs and not flags.inputs.expanduser().is_file():
        raise UsageError(f"--inputs: there is no file {flags.inputs}")
    of_flags = Override(inputs=flags.inputs, outputs=options.words(flags.outputs))
    of_project = overrides.read(Path.cwd())

    roots = list(dict.fromkeys(Path(os.path.abspath(path.expanduser())) for path in flags.paths))
    files: dict[Path, ModelFile] = {}
    for root in roots:
        for file in model_files.under(root, roots, of_project, flags.command):
            files.setdefault(file.path, replace(file, override=of_flags.then(file.override)))
    return list(files.values())


def _verdicts(
    task: Task, files: list[ModelFile], flags: argparse.Namespace
) -> Generator[Verdict, None, None]:
    """Yields each as soon as it is known."""
    from ..bundle import retention
    from ..bundle.folder import writing_to

    with writing_to("the temporary folder"):
        parent = retention.folder_of_this_run(tempfile.gettempdir(), os.getpid())
    jobs = min(flags.jobs or _free_cores(), len(files))
    if jobs == 1:
        for file in files:
            with checking.showing_progress():
                verdict = _run_task(task, file, flags, parent)
            yield verdict
        return

    # A check changes the state of its whole process, so threads would have to take turns.
    spawning = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(jobs, spawning, initializer=_end_with, initargs=(os.getpid(),))
    try:
        futures = [pool.submit(_run_task, task, file, flags, parent) for file in files]
        for future in as_completed(futures):
            yield future.result()
    except BrokenProcessPool:
        raise UsageError("a process that ran checks has died: try --jobs=1") from None
    finally:
        # Waiting for the pool would wait for all the files that are left.
        for process in multiprocessing.active_children():
            process.terminate()
        pool.shutdown()


def _run_task(task: Task, file: ModelFile, flags: argparse.Namespace, parent: Path) -> Verdict:
    if file.override.skip:
        return skipped(file, file.override.skip)
    checking.import_tensorflow_and(flags.modules)
    try:
        with blame.naming_own_faults(), spelling.speaking(spelling.Dialect.FLAGS):
            verdict = task(file, flags, parent)
    except (UsageError, PluginError) as error:
        verdict = not_checked(file, error)
    verdict.runtime = versions.runtime(None, with_keras=True)
    return verdict


def _free_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(cores, _MOST_JOBS)


def _end_with(parent_id: int) -> None:
    """Ends this process of the pool if the command is killed, which would leave it waiting."""

    def watch() -> None:
        while os.getppid() == parent_id:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command gets Ctrl-C too, and ends the pool.
    threading.Thread(target=watch, daemon=True).start()


def _write_report(file: Path, verdicts: list[Verdict], is_complete: bool) -> None:
    from ..report import runs

    runtimes = [verdict.runtime for verdict in verdicts if verdict.runtime]
    runtime = runtimes[0] if runtimes else versions.Runtime()
    runs.write(file, runtime, [verdict.entry for verdict in verdicts], is_complete)
