"""`compare`: checks that one saved model answers as another does."""

from __future__ import annotations

import argparse
import importlib
import os
import zipfile
from pathlib import Path
from typing import Any

from ..results import UsageError
from . import checking


def add_to(commands: Any) -> None:
    parser = commands.add_parser("compare", help="check that one saved model answers as another")
    parser.add_argument("new", type=Path, metavar="NEW", help="a model's file or folder")
    parser.add_argument("old", type=Path, metavar="OLD", help="the one that it must match")
    parser.add_argument("--reference-in", help=f"run OLD in {checking.PLACES}")
    parser.add_argument("--load-in", action="append", help="the same for NEW")
    arrays = "a .npy file, or an .npz file of arrays by name"
    parser.add_argument("--inputs", type=Path, help=f"{arrays}; default: generated ones")
    parser.add_argument("--targets", type=Path, help="the same; also compares loss and gradients")
    modules = "a module that registers custom classes"
    parser.add_argument("--import", action="append", dest="modules", default=[], help=modules)
    parser.add_argument("--method", help="the method or signature to call")
    parser.add_argument("--rtol", type=float)
    parser.add_argument("--atol", type=float)
    parser.add_argument("--random-outputs", action="store_true", help="all are random by design")
    parser.add_argument("--allow", action="append", help="ids of findings, or parts to leave out")
    parser.add_argument("--strict", action="store_true", help="a warning fails")
    parser.add_argument("--timeout", help="seconds for each load")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    from ..checks import match
    from ..pipeline.request import options_among, parse

    for name in options.modules:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"--import={name}: {type(error).__name__}: {error}") from None
    request = parse(**{**options_among(vars(options)), "targets": _arrays(options.targets)})
    inputs = _arrays(options.inputs)
    arguments = options.new, options.old, inputs, request, options.reference_in, None
    return checking.run_and_print(lambda: match.check(*arguments))


def _arrays(file: Path | None) -> Any:
    """`np.savez(file, a, b)` gives a list, and `np.savez(file, a=a, b=b)` a dict."""
    import numpy as np

    if file is None:
        return None
    try:
        with file.expanduser().open("rb") as stream:
            # NumPy takes any other file for a pickle.
            if not stream.read(8).startswith((np.lib.format.MAGIC_PREFIX, b"PK")):
                raise UsageError(f"{file} is no .npy or .npz file: write it with numpy.save")
            stream.seek(0)
            stored = np.load(stream)
            named = None if isinstance(stored, np.ndarray) else dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot read {file} as NumPy arrays: {error}") from None
    if named is None:
        return stored
    if list(named) != [f"arr_{index}" for index in range(len(named))]:
        return named
    return named["arr_0"] if len(named) == 1 else list(named.values())
