"""What `--tf-models` and `check` do with one file: its round trip, and then its baseline."""

from __future__ import annotations

import enum
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import spelling
from ..bundle.tree import Tree
from ..formats import table
from ..formats.frozen import Frozen
from ..pipeline.request import Request
from ..results import Report, UsageError
from . import array_files, baseline, roundtrip
from .model_files import ModelFile

__tracebackhide__ = True


class Baselines(enum.Enum):
    """What to do besides checking the baselines that exist."""

    CHECK = enum.auto()
    WRITE_MISSING = enum.auto()
    REPLACE = enum.auto()

    @classmethod
    def from_flags(cls, update: bool, replace: bool) -> Baselines:
        if replace:
            return cls.REPLACE
        return cls.WRITE_MISSING if update else cls.CHECK


def arguments_for(file: ModelFile, conversions: table.Formats) -> tuple[dict[str, Any], Tree]:
    """Returns the file's own options for `request.parse`, and its inputs.

    `conversions` are the formats to try besides its own, unless its override names others.
    """
    override = file.override
    formats = file.formats(conversions)
    if override.outputs:
        if formats[0] != Frozen.name:
            raise UsageError(f"{spelling.name('outputs')} is for a frozen graph, and this is none")
        formats[0] = Frozen(outputs=override.outputs)
    targets = array_files.read(override.targets)
    arguments = {**override.options, "formats": formats, "targets": targets}
    return arguments, array_files.read(override.inputs)


def check(
    file: ModelFile,
    inputs: Tree,
    request: Request,
    parent: Path,
    baselines: Baselines,
    replaced: dict[str, str],
) -> Report:
    """`replaced` is that of `baseline.write`."""
    request = replace(request, lenient=True)
    report = roundtrip.check(file.path, inputs, request, parent)
    folder = file.baseline_folder
    # A conversion may be known to fail, and that must not leave the file without its baseline.
    passed = [result.format for result in report.results if result.status == "passed"]
    if request.format_names[0] not in passed:
        return report

    # A baseline holds the file alone, and is always loaded in a fresh process.
    assert request.formats is not None
    request = replace(request, formats=request.formats[:1], isolation="process")
    is_missing = baseline.is_missing(folder)
    if baselines is Baselines.REPLACE or (is_missing and baselines is Baselines.WRITE_MISSING):
        old_failures = replaced if baselines is Baselines.REPLACE else None
        of_baseline = baseline.write(
            folder, file.name, file.path, inputs, request, parent, old_failures
        )
    elif is_missing:
        return report
    else:
        of_baseline = baseline.check(folder, file.path, request, parent, if_missing=lambda: "")
    merged = Report.merged([report, of_baseline])
    merged.results = list(dict.fromkeys(merged.results))
    return merged
