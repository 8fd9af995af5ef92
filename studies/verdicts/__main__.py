"""Compares the verdicts in a `--tf-report` file with those on record for its TensorFlow."""

from __future__ import annotations

import argparse
import difflib
import sys
from pathlib import Path

from pytest_tfcompat import UsageError
from pytest_tfcompat.report import runs

from . import table


def compare(report: Path, records: Path, is_recording: bool) -> list[str]:
    """Returns the lines of a diff."""
    run = runs.read(report)
    if not run.complete:
        raise UsageError(f"{report} is of a run that was cut short")
    release = ".".join(str(run.runtime.tensorflow).split(".")[:2])
    record = records / f"tf{release}.txt"
    seen = table.lines(run)
    if is_recording:
        record.write_text("".join(f"{line}\n" for line in seen), encoding="utf-8")
    if not record.exists():
        raise UsageError(f"no verdicts are on record for TensorFlow {release}: pass --record")
    recorded = record.read_text(encoding="utf-8").splitlines()
    return list(difflib.unified_diff(recorded, seen, record.name, report.name, n=0, lineterm=""))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m studies.verdicts", description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+", metavar="REPORT")
    parser.add_argument("--record", action="store_true", help="replace the verdicts on record")
    options = parser.parse_args()
    differences = []
    for report in options.reports:
        try:
            differences += compare(report, Path(__file__).parent, options.record)
        except UsageError as error:
            parser.error(str(error))
    print("\n".join(differences) or "The verdicts are those on record.")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
