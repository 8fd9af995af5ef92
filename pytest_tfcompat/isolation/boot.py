"""The script that a fresh interpreter runs: `boot.py child`, or `boot.py template SOCKET`.

It loads this package by location, so the interpreter needs only TensorFlow and NumPy.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys

_WORKER = "pytest_tfcompat.worker"


def main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    file = os.path.join(os.path.dirname(here), "__init__.py")
    spec = importlib.util.spec_from_file_location("pytest_tfcompat", file)
    assert spec is not None
    assert spec.loader is not None
    package = sys.modules["pytest_tfcompat"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    remote = importlib.import_module("pytest_tfcompat.isolation.remote")
    if sys.argv[1] == "template":
        remote.run_template(_WORKER, int(sys.argv[2]))
    else:
        remote.run_new_interpreter(_WORKER)


if __name__ == "__main__":
    main()
