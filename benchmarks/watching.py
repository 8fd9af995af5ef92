"""What `--tf-discover` adds to a project's own tests, apart from the checks that follow them."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time

from scripts import pages

_PAIRS = 9


def one_run(watched: bool) -> dict[str, float]:
    """The CPU seconds of each kind of test."""
    if watched:
        from pytest_tfcompat.checks.discovery import patches
        from pytest_tfcompat.checks.discovery.packages import Packages
        from pytest_tfcompat.checks.discovery.watch import Watcher

        patches.listen(Watcher(Packages(["benchmarks.host_layers"], [])))
    from . import host_tests

    seconds = {}
    for test in host_tests.ALL:
        start = time.process_time()
        test()
        seconds[str(test.__doc__)] = time.process_time() - start
    return seconds


def main() -> None:
    def run(way: str) -> dict[str, float]:
        command = [sys.executable, "-m", "benchmarks.watching", way]
        return json.loads(subprocess.check_output(command, cwd=pages.ROOT))

    pairs = [(run("plain"), run("watched")) for _ in range(_PAIRS)]
    rows = []
    for name in pairs[0][0]:
        ratios = sorted(watched[name] / plain[name] for plain, watched in pairs)
        seconds = statistics.median(plain[name] for plain, _ in pairs)
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        rows.append([name, f"{seconds:.1f} s", f"{statistics.median(ratios):.2f}", spread])
    table = pages.table(["Tests that", "Plain", "Watched / plain", "Range"], rows)
    pages.write("discovery.md", table)
    print(table)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(one_run(sys.argv[1] == "watched")))
    else:
        main()
