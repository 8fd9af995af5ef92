"""The commands of `python -m pytest_tfcompat`: verify, repro, compare and report."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import sys
import zipfile
from pathlib import Path
from typing import Any, Iterator

from .errors import blame
from .report import activity, status_line
from .results import PluginError, Report, UsageError
from .versions import __version__

_STYLES = {".md": "markdown", ".html": "html", ".htm": "html"}


def main(arguments: list[str] | None = None) -> int:
    """Returns 0 if all is well, 1 for a failure, 2 if it could not check, 3 for a plugin fault."""
    options = _parser().parse_args(arguments)
    try:
        with blame.naming_own_faults():
            return int(options.run(options))
    except (UsageError, PluginError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m pytest_tfcompat")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, dest="command")
    verify = commands.add_parser("verify", help="load a bundle in a fresh process and compare")
    verify.add_argument("bundle", type=Path, help="the folder of a failed check or of a baseline")
    verify.add_argument("--formats", help="only these, separated by commas")
    places = "another Python, environment or TensorFlow version"
    verify.add_argument("--load-in", action="append", help=places)
    verify.add_argument("--device", help="the device to load on")
    verify.add_argument("--timeout", help="seconds for each load")
    verify.set_defaults(run=_verify)
    repro = commands.add_parser("repro", help="write the smallest script that shows a failure")
    repro.add_argument("bundle", type=Path, help="the folder of a failed check")
    repro.add_argument("--format", help="the failure's format; default: the first that failed")
    repro.add_argument("-o", "--output", type=Path, help="write here instead of printing")
    repro.set_defaults(run=_repro)
    compare = commands.add_parser("compare", help="check that one saved model answers as another")
    compare.add_argument("new", type=Path, metavar="NEW", help="a model's file or folder")
    compare.add_argument("old", type=Path, metavar="OLD", help="the one that it must match")
    compare.add_argument("--reference-in", help=f"run OLD in {places}")
    compare.add_argument("--load-in", action="append", help="the same for NEW")
    arrays = "a .npy file, or an .npz file of arrays by name"
    compare.add_argument("--inputs", type=Path, help=f"{arrays}; default: generated ones")
    compare.add_argument("--targets", type=Path, help="the same; also compares loss and gradients")
    modules = "a module that registers custom classes"
    compare.add_argument("--import", action="append", dest="modules", default=[], help=modules)
    compare.add_argument("--method", help="the method or signature to call")
    compare.add_argument("--rtol", type=float)
    compare.add_argument("--atol", type=float)
    compare.add_argument("--random-outputs", action="store_true", help="all are random by design")
    compare.add_argument("--allow", action="append", help="ids of findings, or parts to leave out")
    compare.add_argument("--strict", action="store_true", help="a warning fails")
    compare.add_argument("--timeout", help="seconds for each load")
    compare.set_defaults(run=_compare)

    report = commands.add_parser("report", help="merge --tf-report files into one matrix")
    report.add_argument("files", type=Path, nargs="+", metavar="FILE")
    styles, default = ["terminal", "markdown", "html"], "by the ending of --output, else terminal"
    report.add_argument("--format", type=str.lower, choices=styles, help=f"default: {default}")
    report.add_argument("-o", "--output", type=Path, help="write here instead of printing")
    report.set_defaults(run=_report)
    return parser


@contextlib.contextmanager
def _progress() -> Iterator[None]:
    with activity.recorded() as current, status_line.showing(current, terminal=1):
        yield


def _exit_code(report: Report) -> int:
    if report.failures:
        return 1
    return 0 if report.ok else 2


def _verify(options: argparse.Namespace) -> int:
    from .checks.stored_bundle import check

    with _progress():
        report = check(
            options.bundle, options.formats, options.load_in, options.device, options.timeout
        )
    print(report)
    return _exit_code(report)


def _repro(options: argparse.Namespace) -> int:
    from .checks import repro
    from .report import runs

    try:
        text = repro.script(options.bundle, options.format)
    except repro.NotReproduced as reason:
        print(f"no script: {reason}", file=sys.stderr)
        return 1
    if options.output is None:
        print(text, end="")
    else:
        runs.write_whole(options.output.expanduser(), text)
    return 0


def _compare(options: argparse.Namespace) -> int:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    from .checks import match
    from .steps.request import options_among, parse

    for name in options.modules:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise UsageError(f"--import={name}: {type(error).__name__}: {error}") from None
    request = parse(**{**options_among(vars(options)), "targets": _arrays(options.targets)})
    inputs = _arrays(options.inputs)
    with _progress():
        report = match.check(options.new, options.old, inputs, request, options.reference_in, None)
    print(report)
    return _exit_code(report)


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


def _report(options: argparse.Namespace) -> int:
    from .report import html, markdown, runs, terminal
    from .report.matrix import Matrix

    by_ending = _STYLES.get(options.output.suffix.lower()) if options.output else None
    styles = {"terminal": terminal, "markdown": markdown, "html": html}
    style = styles[options.format or by_ending or "terminal"]
    text = style.render(Matrix([runs.read(file) for file in options.files]))
    if options.output is None:
        print(text, end="")
    elif options.output.resolve() in [file.resolve() for file in options.files]:
        raise UsageError(f"--output would overwrite the report {options.output}")
    else:
        runs.write_whole(options.output, text)
    return 0


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main())
