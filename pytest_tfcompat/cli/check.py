"""`check`: what `--tf-models` does, without pytest."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from .. import options
from . import checking, many_files
from .many_files import Verdict

if TYPE_CHECKING:
    from ..checks.model_files import ModelFile

HELP = "check that each saved model loads, runs and converts"
#: The word for each outcome of an entry, in the order of the last line's counts.
_WORDS = {
    "passed": "ok",
    "failed": "failed",
    "error": "not checked",
    "xfailed": "known",
    "skipped": "skipped",
}
_RED = ("failed", "not checked")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--formats", metavar="NAMES", help="also convert each model to these")
    parser.add_argument(
        "--load-in",
        action="append",
        metavar="WHERE",
        help=f"load in {checking.INTERPRETER_HELP}, and compare its answers with this one's",
    )
    parser.add_argument(
        "--update-baselines", action="store_true", help="record the models that have no baseline"
    )
    parser.add_argument(
        "--replace-baselines", action="store_true", help="record each anew, also one that fails"
    )
    many_files.add_flags(parser)


def run(flags: argparse.Namespace) -> int:
    from ..isolation import interpreter

    for place in options.items(flags.load_in):
        interpreter.find(place.strip(), "--load-in")
    verdicts = many_files.run(_check_file, flags, _show)
    if any(verdict.entry.outcome == "failed" for verdict in verdicts):
        return 1
    if any(verdict.is_plugins_fault for verdict in verdicts):
        return 3
    return 2 if any(verdict.entry.unchecked for verdict in verdicts) else 0


def _check_file(file: ModelFile, flags: argparse.Namespace, parent: Path) -> Verdict:
    from ..checks import model_file
    from . import entries

    arguments, inputs = model_file.arguments_for(file, flags.formats)
    request = checking.make_request(flags, **arguments)
    baselines = model_file.Baselines.from_flags(flags.update_baselines, flags.replace_baselines)
    replaced: dict[str, str] = {}
    report = model_file.check(file, inputs, request, parent, baselines, replaced)

    known = file.known_failures(flags.formats)
    entry = entries.from_report(file.id, file.path.name, report, known)
    entries.hold_to_known(entry, report, known)
    lines = [entry.message]
    if entry.outcome == "passed":
        lines = [result.message for result in report.results if result.status == "skipped"]
        lines += [f"warning: {warning}" for warning in report.warnings]
    lines += [
        f"replaced a baseline that no longer held: {failure}" for failure in replaced.values()
    ]
    return Verdict(file, _WORDS[entry.outcome], entry, "\n".join(lines))


def _show(verdicts: list[Verdict]) -> None:
    """The red files come last, where a reader looks first."""
    width = max(len(verdict.word) for verdict in verdicts)
    for verdict in sorted(verdicts, key=lambda verdict: verdict.word in _RED):
        word = verdict.word.upper() if verdict.word in _RED else verdict.word
        print(f"{word.ljust(width)}  {many_files.name_of(verdict.file)}")
        for line in many_files.indented(verdict.text):
            print(line)
    counts = Counter(verdict.word for verdict in verdicts)
    print(", ".join(f"{counts[word]} {word}" for word in _WORDS.values() if counts[word]))
