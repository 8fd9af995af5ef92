"""docs/sweep.md, from the reports of `make sweep`."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Iterator, NamedTuple

from pytest_tfcompat.formats.table import FORMATS
from pytest_tfcompat.report import runs
from studies import pages
from studies.sweep.explained import CAVEATS, FAULTS, known_warnings


class Checked(NamedTuple):
    tensorflow: str | None
    keras: int | None
    kind: str
    name: str
    results: list[runs.ResultEntry]


def main() -> None:
    models = list(_models())
    passing = pages.table(["TensorFlow", "Kind", "Models", *FORMATS], _passes(models))
    failing = pages.table(["Fault", "Format", "Models", "Case"], _faults(models))
    warning = pages.table(["Warning", "Meaning", "Models"], _warnings(models))
    sections = {"Passes": passing, "Every red cell": failing, "Every warning": warning}
    pages.write("sweep.md", "\n\n".join(f"## {head}\n\n{text}" for head, text in sections.items()))


def _models() -> Iterator[Checked]:
    for file in sorted(pages.ROOT.glob("build/sweep/*.json")):
        run = runs.read(file)
        versions = run.runtime.tensorflow, run.runtime.keras_major
        for test in run.tests:
            if test.outcome in ("failed", "error"):
                raise SystemExit(f"{test.id} has a failure or warning that is not explained")
            kind, _, name = test.id.rpartition("::test_")[2][:-1].partition("[")
            if "matches" not in kind:
                yield from (Checked(*versions, kind, name, check.results) for check in test.checks)


def _passes(models: list[Checked]) -> Iterator[list[object]]:
    for row, total in sorted(Counter((one.tensorflow, one.kind) for one in models).items()):
        own = (one for one in models if (one.tensorflow, one.kind) == row)
        results = [result for one in own for result in one.results]
        tried = Counter(result.format for result in results)
        passed = Counter(result.format for result in results if result.status == "passed")
        yield [*row, total, *(_cell(passed[one], tried[one], total) for one in FORMATS)]


def _cell(passed: int, tried: int, total: int) -> str:
    if not tried:
        return "-"
    return str(passed) if tried == total else f"{passed} of {tried}"


def _faults(models: list[Checked]) -> Iterator[list[str]]:
    for fault in FAULTS:
        red = defaultdict(list)
        for model in models:
            for format in fault.formats(model.name, model.keras):
                red[format].append(model)
        case = pages.case_link(f"cases/{fault.case}.py") if fault.case else "-"
        yield from ([fault.what, format, _listed(red[format]), case] for format in sorted(red))


def _warnings(models: list[Checked]) -> Iterator[list[str]]:
    for caveat in CAVEATS:
        warned = [one for one in models if caveat in known_warnings(one.name, one.keras)]
        if warned:
            yield [f"`{caveat.match}`", caveat.what, _listed(warned)]


def _listed(models: list[Checked]) -> str:
    majors = defaultdict(list)
    for model in models:
        majors[model.name].append(model.keras)
    return ", ".join(name + f" (Keras {on[0]})" * (len(on) == 1) for name, on in majors.items())


if __name__ == "__main__":
    main()
