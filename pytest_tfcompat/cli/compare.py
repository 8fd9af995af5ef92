"""`compare`: checks that one saved model answers as another does."""

from __future__ import annotations

import argparse
import importlib
import os
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from ..results import Report, UsageError
from . import checking

if TYPE_CHECKING:
    import numpy as np

    from ..bundle.tree import Tree

HELP = "check that one saved model answers as another"
#: The first bytes of a zip archive, which an .npz file is.
_ZIP_PREFIX = b"PK"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("new", type=Path, metavar="NEW", help="a model's file or folder")
    parser.add_argument("old", type=Path, metavar="OLD", help="the one that it must match")
    parser.add_argument("--reference-in", help=f"run OLD in {checking.INTERPRETER_HELP}")
    parser.add_argument("--load-in", action="append", help="the same for NEW")
    parser.add_argument(
        "--inputs",
        type=Path,
        help="a .npy file, or an .npz file of arrays by name; default: generated ones",
    )
    parser.add_argument("--targets", type=Path, help="the same; also compares loss and gradients")
    parser.add_argument(
        "--import",
        action="append",
        dest="modules",
        default=[],
        help="a module that registers custom classes",
    )
    parser.add_argument("--method", help="the method or signature to call")
    parser.add_argument("--rtol", type=float)
    parser.add_argument("--atol", type=float)
    parser.add_argument("--random-outputs", action="store_true", help="all are random by design")
    parser.add_argument("--allow", action="append", help="ids of findings, or parts to leave out")
    parser.add_argument("--strict", action="store_true", help="a warning fails")
    parser.add_argument("--timeout", help="seconds for each load")


def run(options: argparse.Namespace) -> int:
    # TensorFlow reads this variable when it is imported, which the next line does.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    from ..checks import match
    from ..pipeline.request import options_among, parse

    _import_modules(options.modules)
    arguments = options_among(vars(options))
    arguments["targets"] = _read_arrays(options.targets)
    request = parse(**arguments)
    inputs = _read_arrays(options.inputs)

    def check() -> Report:
        return match.check(options.new, options.old, inputs, request, options.reference_in, None)

    return checking.run_and_print(check)


def _import_modules(names: list[str]) -> None:
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"--import={name}: {type(error).__name__}: {error}") from None


def _read_arrays(file: Path | None) -> Tree:
    """Return the array in a .npy file, the arrays in an .npz file, or None without a file."""
    import numpy as np

    if file is None:
        return None
    try:
        with file.expanduser().open("rb") as stream:
            # NumPy would take any other file for a pickle.
            if not stream.read(8).startswith((np.lib.format.MAGIC_PREFIX, _ZIP_PREFIX)):
                raise UsageError(f"{file} is no .npy or .npz file: write it with numpy.save")
            stream.seek(0)
            loaded = np.load(stream)
            if isinstance(loaded, np.ndarray):
                return loaded
            arrays = dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot read {file} as NumPy arrays: {error}") from None
    return _as_passed_to_savez(arrays)


def _as_passed_to_savez(arrays: dict[str, np.ndarray]) -> Tree:
    """Return a list for `np.savez(file, a, b)`, and a dict for `np.savez(file, a=a, b=b)`.

    A single positional array is returned by itself.
    """
    positional_names = [f"arr_{index}" for index in range(len(arrays))]
    if list(arrays) != positional_names:
        return arrays
    if len(arrays) == 1:
        return arrays["arr_0"]
    return list(arrays.values())
