"""docs/causes.md: how the cases' broken round trips are explained, and whose scripts fail."""

from __future__ import annotations

import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_tfcompat.checks import repro
from pytest_tfcompat.report import runs
from pytest_tfcompat.report.runs import ResultEntry

from . import pages

_FOLDER = pages.ROOT / "build" / "causes"
#: Checks that save no file of a live model.
_NO_ROUND_TRIP = ("train_step", "config", "code", "match", "strict")


def failures() -> list[tuple[str, ResultEntry]]:
    _FOLDER.mkdir(parents=True, exist_ok=True)
    places = f"--basetemp={_FOLDER / 'bundles'}", f"--tf-report={_FOLDER / 'report.json'}"
    command = [sys.executable, "-m", "pytest", "-q", "-n", "2", "cases", *places]
    subprocess.run(command, cwd=pages.ROOT, check=True)
    tests = runs.read(_FOLDER / "report.json").tests
    every = ((test.id, one) for test in tests for check in test.checks for one in check.results)
    return [
        (id, one)
        for id, one in every
        if one.status == "failed" and one.format not in _NO_ROUND_TRIP
    ]


def basis(result: ResultEntry) -> str:
    found = result.diagnosis
    if found is None or found.proved:
        return "Proved by an experiment" if found else "No cause"
    return "Possibly" if found.cause.startswith("possibly") else "By an error's text"


def script_fails(number: int, result: ResultEntry) -> bool:
    command = shlex.split(result.message.partition("script: ")[2].partition("\n")[0])
    if not command:
        return False
    file = _FOLDER / f"script_{number}.py"
    try:
        file.write_text(repro.script(Path(command[4]), result.format), encoding="utf-8")
    except repro.NotReproduced:
        return False
    run = subprocess.run([sys.executable, file], cwd=_FOLDER, capture_output=True, timeout=300)
    return run.returncode == 1


def main() -> None:
    found = failures()
    with ThreadPoolExecutor(2) as pool:
        fails = list(pool.map(script_fails, range(len(found)), (one for _, one in found)))
    rows = [*Counter(basis(one) for _, one in found).most_common()]
    rows.append(("`repro` writes a script that exits with 1", sum(fails)))
    table = pages.table([f"Of {len(found)} broken round trips", "Count"], rows)
    files = dict.fromkeys(id.partition("::")[0] for (id, _), done in zip(found, fails) if not done)
    pages.write("causes.md", f"{table}\n\nNo script: {', '.join(map(pages.case_link, files))}.")


if __name__ == "__main__":
    main()
