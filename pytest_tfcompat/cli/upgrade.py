"""`upgrade`: lists the saved models that another TensorFlow would break."""

from __future__ import annotations

import argparse
import functools
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..results import Report, Result, SetupError, UsageError
from ..versions import Runtime
from . import checking, many_files
from .many_files import Verdict

if TYPE_CHECKING:
    from ..checks.model_files import ModelFile
    from ..checks.upgrade import Comparison, Upgrade

HELP = "list the saved models that stop loading, or answer differently, in another TensorFlow"
#: The words for a file, in the order of the output. See `Change` in `checks/upgrade.py`.
_CHANGED = ("stops loading", "stops running", "answers differently")
_WORDS = (*_CHANGED, "not checked", "known", "broken before", "skipped", "unchanged")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from", dest="old", required=True, metavar="WHERE", help=checking.INTERPRETER_HELP
    )
    parser.add_argument("--to", dest="new", metavar="WHERE", help="default: this interpreter")
    parser.add_argument(
        "--bisect", action="store_true", help="name the first release that shows each change"
    )
    many_files.add_flags(parser)


def run(flags: argparse.Namespace) -> int:
    from ..isolation import interpreter

    # Finding a release builds it, once for all files.
    flags.old = flags.old.strip()
    interpreter.find(flags.old, "--from")
    if flags.new is not None:
        flags.new = flags.new.strip()
        interpreter.find(flags.new, "--to")
    verdicts = many_files.run(_upgrade_file, flags, functools.partial(_show, old=flags.old))
    words = {verdict.word for verdict in verdicts}
    if words.intersection(_CHANGED):
        return 1
    if any(verdict.is_plugins_fault for verdict in verdicts):
        return 3
    was_any_compared = bool(words & {"unchanged", "known"})
    return 0 if was_any_compared and "not checked" not in words else 2


def _upgrade_file(file: ModelFile, flags: argparse.Namespace, parent: Path) -> Verdict:
    from ..checks import model_file
    from ..checks.upgrade import BREAKING, Change, Upgrade
    from . import entries

    arguments, inputs = model_file.arguments_for(file, conversions=None)
    own_format = arguments["formats"][0]
    request = checking.make_request(flags, **{**arguments, "formats": own_format, "load_in": None})
    upgrade = Upgrade(file.path, inputs, replace(request, lenient=True), flags.old, parent)
    try:
        comparison = upgrade.to(flags.new)
    except SetupError:
        if own_format != "onnx":
            raise
        return many_files.skipped(file, "TensorFlow does not run it, and a side lacks ONNX Runtime")

    entry = entries.from_report(file.id, file.path.name, comparison.report, file.override.known)
    if comparison.change in BREAKING and entry.outcome == "xfailed":
        return Verdict(file, "known", entry)
    lines = [comparison.refusal] if comparison.refusal else _lines(comparison.report, flags.old)
    if comparison.change is Change.BROKEN_BEFORE:
        lines = _in_short(comparison.report.failures[0])
    if comparison.change in BREAKING and flags.bisect:
        lines.insert(0, _bisected(upgrade, comparison))
        entry.message = f"{lines[0]}\n{entry.message}"
    return Verdict(file, comparison.change.value, entry, "\n".join(lines))


def _lines(report: Report, old: str) -> list[str]:
    """What is wrong on the old side if anything is, or else on the new; then the warnings."""
    red = [*report.failures, *report.unchecked]
    before = [result for result in red if result.load_in == old]
    lines = [result.message for result in before or red]
    return [*lines, *(f"warning: {warning}" for warning in report.warnings)]


def _in_short(failure: Result) -> list[str]:
    if failure.diagnosis is None:
        return failure.message.splitlines()[:2]
    cause = f"  cause: {failure.diagnosis.cause}  [{failure.diagnosis.id}]"
    return [failure.message.splitlines()[0], cause]


def _bisected(upgrade: Upgrade, comparison: Comparison) -> str:
    try:
        release = upgrade.first_release_to_break(comparison)
    except UsageError as error:
        return f"not bisected: {error}"
    if release is None:
        return "not bisected: the two sides are not known to be different releases"
    return f"first in TensorFlow {release}"


def _show(verdicts: list[Verdict], old: str) -> None:
    by_word = {word: [verdict for verdict in verdicts if verdict.word == word] for word in _WORDS}
    for word, group in by_word.items():
        # An unchanged file is only counted, unless it has a warning.
        listed = [verdict for verdict in group if verdict.text or word != "unchanged"]
        for verdict in listed:
            print(f"{word}: {many_files.name_of(verdict.file)}")
            for line in many_files.indented(verdict.text):
                print(line)
        if listed:
            print()
    print(_versions_on_each_side(verdicts, old), end="")
    print(", ".join(f"{word}: {len(group)}" for word, group in by_word.items() if group))


def _versions_on_each_side(verdicts: list[Verdict], old: str) -> str:
    """A line that shows what was compared. It is empty unless both sides have loaded a file."""
    by_side: dict[bool, Runtime] = {}
    for verdict in verdicts:
        for check in verdict.entry.checks:
            for result in check.results:
                is_old = result.load_in == old
                # Only a Keras file shows the version of Keras.
                if result.runtime and (result.runtime.keras or is_old not in by_side):
                    by_side[is_old] = replace(result.runtime, engine=None)
    if len(by_side) < 2:
        return ""
    return f"from {by_side[True]} to {by_side[False]}\n"
