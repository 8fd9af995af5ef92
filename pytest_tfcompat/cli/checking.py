"""What the commands that make a check have in common: flags, progress and the exit code."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator

from .. import options
from ..report import activity, status_line
from ..results import Report, UsageError

if TYPE_CHECKING:
    from ..pipeline.request import Request

#: The help text for an option that names an interpreter.
INTERPRETER_HELP = "another Python, environment, TensorFlow version or Keras backend"
_STDOUT_DESCRIPTOR = 1


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that say how to run a file, and what to accept of it."""
    parser.add_argument(
        "--inputs",
        type=Path,
        metavar="FILE",
        help="a .npy file, or an .npz file of arrays by name; default: generated ones",
    )
    parser.add_argument(
        "--import",
        action="append",
        dest="modules",
        default=[],
        metavar="MODULE",
        help="a module that registers custom classes or ops",
    )
    parser.add_argument("--method", help="the method or signature to call")
    parser.add_argument("--outputs", metavar="NAMES", help="the ops to fetch from a frozen graph")
    parser.add_argument("--rtol", type=float, help="the tolerance, as a share of an output's size")
    parser.add_argument("--atol", type=float, help="the absolute tolerance")
    parser.add_argument("--random-outputs", action="store_true", help="all are random by design")
    parser.add_argument(
        "--allow", action="append", metavar="IDS", help="ids of findings, or parts to leave out"
    )
    parser.add_argument("--strict", action="store_true", help="a warning fails")
    parser.add_argument("--timeout", metavar="SECONDS", help="for each load; default: 300")
    parser.add_argument(
        "--explain", metavar="SECONDS", help="for the experiments on a failure; default: 120"
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="write the results as JSON")


def make_request(flags: argparse.Namespace, **arguments: Any) -> Request:
    """Makes a request of the flags, and of `arguments`, which win. Both may allow things."""
    from ..pipeline.request import options_among, parse

    merged = {**options_among(vars(flags)), **arguments}
    merged["allow"] = [flags.allow, arguments.get("allow")]
    request = replace(parse(**merged), imports=flags.modules)
    if flags.explain is None:
        return request
    return replace(request, explain=options.budget(flags.explain, "--explain"))


def import_tensorflow_and(modules: list[str]) -> None:
    """Imports TensorFlow without its notices, and then the modules that `--import` names."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    for name in ["tensorflow", *modules]:
        try:
            importlib.import_module(name)
        except Exception as error:
            what = f"--import={name}" if name in modules else "cannot import TensorFlow"
            raise UsageError(f"{what}: {type(error).__name__}: {error}") from None


def refuse_unfit_report(report: Path | None) -> None:
    """Refuses a `--report` that cannot be one, before the checks rather than after them."""
    from ..formats import on_disk

    if report is not None and (report.is_dir() or on_disk.holds_model(report)):
        raise UsageError(f"--report: {report} is a folder or a model; name a JSON file")


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """On a terminal, shows what a slow check in the block is doing."""
    with activity.recorded() as current, status_line.showing(current, terminal=_STDOUT_DESCRIPTOR):
        yield


def run_and_print(check: Callable[[], Report]) -> Report:
    with showing_progress():
        report = check()
    print(report)
    return report


def exit_code(report: Report) -> int:
    if report.failures:
        return 1
    return 0 if report.ok else 2
