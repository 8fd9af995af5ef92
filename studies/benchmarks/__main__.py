"""Times the suites in interleaved rounds, and writes the tables into docs/performance.md."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterable

from studies import pages

from .runs import PYTEST, Run, Suite, measure, with_bytecode

SUITES = [Suite("mlp", 20), Suite("mlp", 20, 2), Suite("resnet50"), Suite("distilbert")]
#: What grows, and a builder's argument before it grows tenfold.
GROWING = {"inputs": 30, "layers": 50, "weights": 5}
#: Two runs differ by more than the plugin costs, so its cost shows only in many pairs.
_UNRELATED_RUNS = 200


def against_by_hand(rounds: int) -> str:
    pairs: dict[Suite, list[tuple[Run, Run]]] = {suite: [] for suite in SUITES}
    for turn in range(rounds):
        for suite in SUITES:
            # Each way goes first in turn, in case the machine is slowing down or speeding up.
            ways = ["same_process", "plugin"][:: -1 if turn % 2 else 1]
            runs = {way: measure(way, suite) for way in ways}
            pairs[suite].append((runs["same_process"], runs["plugin"]))
    rows = []
    for suite, timed in pairs.items():
        memory = [measure(way, suite, with_memory=True) for way in ("same_process", "plugin")]
        name = f"{suite.model} x {suite.checks}" + f", `-n {suite.workers}`" * bool(suite.workers)
        cells = [
            _compared(timed, lambda run: run.seconds, "s"),
            _compared(timed, lambda run: run.cpu_seconds, "s"),
            _compared([memory], lambda run: run.peak_bytes / 1e9, "GB"),
        ]
        rows.append([name, *cells])
    return pages.table(["Suite", "Wall time", "CPU time", "Memory"], rows)


def _compared(pairs: Iterable[Iterable[Run]], figure: Callable[[Run], float], unit: str) -> str:
    by_hand, plugin = zip(*(map(figure, pair) for pair in pairs))
    ratios = [ours / theirs for theirs, ours in zip(by_hand, plugin)]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" * (len(ratios) > 1)
    sides = f"{statistics.median(plugin):.1f} against {statistics.median(by_hand):.1f} {unit}"
    return f"**{statistics.median(ratios):.2f}**{spread}: {sides}"


def growth() -> str:
    rows = []
    for what, size in GROWING.items():
        # Two checks, of which the second counts: the first also pays for imports.
        runs = (measure("plugin", Suite(f"with_{what}:{one}", 2)) for one in (size, size * 10))
        small, large = (run.checks[-1] for run in runs)
        name = f"{size} to {size * 10}{' million' * (what == 'weights')} {what}"
        rows.append([name, f"{small:.1f} s", f"{large:.1f} s", f"**{large / small:.1f}**"])
    return pages.table(["Ten times as many", "Before", "After", "Ratio"], rows)


def unrelated_run_cost() -> str:
    """Pairs of runs of one empty test, without and with the plugin."""
    without_plugin = ("-p", "no:pytest_tfcompat")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_empty.py").write_text("def test_empty(): pass\n")

        def seconds(*arguments: str) -> float:
            start, command = time.perf_counter(), [*PYTEST, *arguments]
            subprocess.run(
                command, cwd=folder, env=with_bytecode(), check=True, capture_output=True
            )
            return time.perf_counter() - start

        pairs = []
        for turn in range(_UNRELATED_RUNS):
            order = [without_plugin, ()][:: -1 if turn % 2 else 1]
            taken = {arguments: seconds(*arguments) for arguments in order}
            pairs.append((taken[without_plugin], taken[()]))
    base = statistics.median(off for off, _ in pairs)
    added = statistics.median(on - off for off, on in pairs)
    return f"The plugin adds {added * 1e3:.0f} ms to an unrelated run of {base * 1e3:.0f} ms."


def time_by_step() -> str:
    from . import steps  # Not earlier: pages shared with this process would lower the runs' memory.

    return steps.table()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m studies.benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    rounds = parser.parse_args().rounds
    measure("plugin", Suite("mlp"))  # The first run compiles bytecode and fills the disk's cache.
    parts = []
    for part in (lambda: against_by_hand(rounds), growth, unrelated_run_cost, time_by_step):
        parts.append(part())
        print(parts[-1], end="\n\n", flush=True)
    pages.write("performance.md", "\n\n".join(parts))


if __name__ == "__main__":
    main()
