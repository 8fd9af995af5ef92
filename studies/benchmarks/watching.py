"""What `--tf-discover` adds to a project's own tests, apart from the checks that follow them."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time

from studies import pages

_ROUNDS = 5
_WAYS = ("plain", "watched", "control")


def one_run(watched: bool) -> dict[str, float]:
    """The CPU seconds of each kind of test."""
    if watched:
        from pytest_tfcompat.discovery import patches
        from pytest_tfcompat.discovery.packages import Packages
        from pytest_tfcompat.discovery.watch import Watcher

        patches.listen(Watcher(Packages(["studies.benchmarks.host_layers"], [])))
    from . import host_tests

    seconds = {}
    for test in host_tests.ALL:
        start = time.process_time()
        test()
        seconds[str(test.__doc__)] = time.process_time() - start
    return seconds


def one_round() -> dict[str, dict[str, float]]:
    command = [sys.executable, "-m", "studies.benchmarks.watching"]
    runs = {
        way: subprocess.Popen([*command, way], cwd=pages.ROOT, stdout=subprocess.PIPE)
        for way in _WAYS
    }
    return {way: json.loads(run.communicate()[0]) for way, run in runs.items()}


def main() -> None:
    # A machine's speed drifts by more than watching costs. Runs that share a core drift together.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rounds = [one_round() for _ in range(_ROUNDS)]

    def ratio(way: str, test: str) -> str:
        ratios = sorted(runs[way][test] / runs["plain"][test] for runs in rounds)
        return f"{statistics.median(ratios):.3f} ({ratios[0]:.3f} to {ratios[-1]:.3f})"

    rows = []
    for test in rounds[0]["plain"]:
        seconds = statistics.median(runs["plain"][test] for runs in rounds)
        rows.append([test, f"{seconds:.1f} s", ratio("watched", test), ratio("control", test)])
    table = pages.table(["Tests that", "Plain", "Watched / plain", "Plain again / plain"], rows)
    pages.write("projects.md", table)
    print(table)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(one_run(sys.argv[1] == "watched")))
    else:
        main()
