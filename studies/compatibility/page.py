"""docs/compatibility.md: the cases by version, and each format saved on X and loaded on Y."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_tfcompat import Report
from pytest_tfcompat.checks import stored_bundle
from pytest_tfcompat.isolation import interpreter, matrix
from pytest_tfcompat.report import runs
from studies import pages, pictures

VERSIONS = [entry.name for entry in matrix.entries()]
_WORDS = {"passed": "ok", "skipped": "n/a", "unchecked": "n/a"}
_SAVE = Path(__file__).with_name("save_bundle.py")


def cases_by_version() -> str:
    outcomes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for version in VERSIONS:
        for test in runs.read(pages.ROOT / f"build/reports/tf{version}.json").tests:
            file = test.id.partition("::")[0]
            results = [result for check in test.checks for result in check.results]
            if test.outcome in ("failed", "error"):
                raise SystemExit(f"{test.id} is red on {version}: mend it first")
            if file.startswith("cases/"):
                outcomes[file][version] += [result.status for result in results]

    def cell(statuses: list[str]) -> str:
        return "fails" if "failed" in statuses else "ok" if "passed" in statuses else "n/a"

    in_order = sorted(outcomes, key=lambda file: (file.count("/"), file))
    rows = (
        [pages.case_link(file), *(cell(outcomes[file][version]) for version in VERSIONS)]
        for file in in_order
    )
    return pages.table(["Case", *VERSIONS], rows)


def tox_environment(version: str) -> str:
    return str(pages.ROOT / f".tox/tf{version}")


def where(version: str) -> str:
    """tox's environment, which is there already; but only a version brings its variables along."""
    return version if matrix.entry(version).variables else tox_environment(version)


def formats_across_versions(scratch: Path) -> str:
    def save(version: str) -> None:
        # Only tox's environments have the plugin's dependencies, which writing a baseline needs.
        python = interpreter.find(tox_environment(version)).python
        variables = {**matrix.entry(version).variables, "PYTHONPATH": str(pages.ROOT)}
        environment = {**os.environ, **variables}
        subprocess.run([python, _SAVE, scratch / version], env=environment, check=True)

    def load_all(version: str) -> list[Report]:
        return [stored_bundle.check(scratch / saved, load_in=where(version)) for saved in VERSIONS]

    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(save, VERSIONS))
        for column in pool.map(load_all, VERSIONS):
            for saved, report in zip(VERSIONS, column):
                for result in report.results:
                    cell = f"**{result.stage}**" if result.stage else _WORDS[result.status]
                    cells[result.format][saved].append(cell)
    return "\n\n".join(
        f"### {name}\n\n"
        + pages.table(["Saved on", *VERSIONS], ([saved, *row] for saved, row in rows.items()))
        for name, rows in sorted(cells.items())
    )


if __name__ == "__main__":
    cases = cases_by_version()
    with tempfile.TemporaryDirectory() as folder:
        formats = formats_across_versions(Path(folder))
    pages.write("compatibility.md", f"## Formats\n\n{formats}\n\n## Cases\n\n{cases}")
    pictures.draw("versions.svg")
