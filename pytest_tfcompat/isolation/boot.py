"""The script that a fresh interpreter runs: `boot.py child`, or `boot.py template SOCKET`.

It imports this package from the files beside it. So the plugin need not be installed in that
interpreter, which needs only TensorFlow and NumPy.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys

_WORKER = "pytest_tfcompat.worker"


def _import_package() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    # Python puts a script's folder on the path, where this room's modules would shadow others.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    package_file = os.path.join(os.path.dirname(here), "__init__.py")
    spec = importlib.util.spec_from_file_location("pytest_tfcompat", package_file)
    assert spec is not None
    assert spec.loader is not None
    package = importlib.util.module_from_spec(spec)
    sys.modules["pytest_tfcompat"] = package
    spec.loader.exec_module(package)


def main() -> None:
    _import_package()
    remote = importlib.import_module("pytest_tfcompat.isolation.remote")
    if sys.argv[1] == "template":
        remote.run_template(_WORKER, int(sys.argv[2]))
    else:
        remote.run_new_interpreter(_WORKER)


if __name__ == "__main__":
    main()
