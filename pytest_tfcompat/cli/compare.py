"""`compare`: checks that one saved model answers as another does."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from pathlib import Path

from .. import versions
from ..results import Report, UsageError
from . import checking

HELP = "check that one saved model answers as another"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("new", type=Path, metavar="NEW", help="a model's file or folder")
    parser.add_argument("old", type=Path, metavar="OLD", help="the one that it must match")
    parser.add_argument(
        "--reference-in", metavar="WHERE", help=f"run OLD in {checking.INTERPRETER_HELP}"
    )
    parser.add_argument("--load-in", action="append", metavar="WHERE", help="the same for NEW")
    parser.add_argument(
        "--top1", type=float, metavar="SHARE", help="of the rows that must keep their top class"
    )
    parser.add_argument("--labels", type=Path, metavar="FILE", help="the true class of each row")
    parser.add_argument(
        "--max-drop", type=float, metavar="SHARE", help="by which the accuracy may fall; default: 0"
    )
    parser.add_argument(
        "--interface-only", action="store_true", help="compare only what a client relies on"
    )
    parser.add_argument(
        "--targets", type=Path, metavar="FILE", help="also compare the loss and its gradients"
    )
    checking.add_flags(parser)


def run(flags: argparse.Namespace) -> int:
    checking.refuse_unfit_report(flags.report)
    checking.import_tensorflow_and(flags.modules)
    try:
        report = checking.run_and_print(lambda: _compare(flags))
    except UsageError as error:
        # An older report must not stay in place, as if it were this run's.
        _write_report(flags, Report.refused(error))
        raise
    _write_report(flags, report)
    return checking.exit_code(report)


def _compare(flags: argparse.Namespace) -> Report:
    from ..checks import array_files, match
    from ..checks.gate import Gate
    from ..formats.frozen import Frozen

    request = checking.make_request(flags, targets=array_files.read(flags.targets))
    if flags.outputs:
        request = replace(request, formats=[Frozen(outputs=flags.outputs)])
    labels = array_files.read(flags.labels)
    gate = Gate.parse(flags.top1, labels, flags.max_drop, flags.interface_only)
    inputs = array_files.read(flags.inputs)
    return match.check(flags.new, flags.old, inputs, request, flags.reference_in, None, gate)


def _write_report(flags: argparse.Namespace, report: Report) -> None:
    if flags.report is None:
        return
    from ..checks import model_files
    from ..report import runs
    from . import entries

    paths = [Path(os.path.abspath(path.expanduser())) for path in (flags.new, flags.old)]
    new, old = (model_files.id_of(path, list(set(paths))) for path in paths)
    entry = entries.from_report(f"{new}::matches {old}", paths[0].name, report, known=[])
    runtime = versions.runtime(None, with_keras=True)
    runs.write(flags.report.expanduser(), runtime, [entry], complete=True)
