"""Finds a test that repeats a failure, and names an instance, both without the test's secrets."""

from __future__ import annotations

import contextlib
from typing import Any, Collection

from ..checks.overrides import OTHER_RESULTS
from ..codegen import expressions
from ..codegen.expressions import Expression
from ..codegen.writer import Writer
from ..errors import secrets
from ..explain.suspects.custom_objects import REGISTERED_AT_RUN_TIME
from ..explain.suspects.globals import GLOBAL_NOT_SAVED
from ..results import Report
from ..subjects.description import privacy
from . import pasted
from .plans import Plan
from .precision import Precision
from .sightings import Sighting
from .trips import ALLOWED_FINDINGS, Trips

#: The most characters in the constructor call that names an instance, and in a test to paste.
_LONGEST_LABEL = 160
_LONGEST_TEST = 6000


def test_source(
    trips: Trips, sighting: Sighting, plan: Plan, report: Report, public_strings: Collection[str]
) -> str | None:
    """Return the source of a test to paste, if running it fails in the same way."""
    likely_recipe = sighting.likely_recipe
    if not likely_recipe or rests_on_project_state(report):
        return None
    options = _options_that_repeat(trips, plan, report)
    reports: list[Report] = []

    def tf_roundtrip(*args: Any, **kwargs: Any) -> None:
        # One format that fails is enough, and the first is the quickest.
        if "formats" in kwargs:
            kwargs["formats"] = kwargs["formats"][:1]
        reports.append(trips.repeating(report).round_trip(*args, **kwargs))

    with contextlib.suppress(Exception):
        recipe = _without_secrets(likely_recipe, public_strings, report)
        precision = sighting.precision
        source = pasted.test(
            sighting.cls, recipe, sighting.method, plan.inputs, plan.specs, options, precision
        )
        if len(source) > _LONGEST_TEST:
            return None
        with Precision(precision.flavour).in_force():
            pasted.run(source, tf_roundtrip)
        if _failed_stages(reports[0]) & _failed_stages(report):
            return source
    return None


def rests_on_project_state(report: Report) -> bool:
    """Whether other code may have set the stage. A test would then fail here, and pass alone."""
    for diagnosis in [failure.diagnosis for failure in report.failures if failure.diagnosis]:
        is_of_a_global = diagnosis.id == GLOBAL_NOT_SAVED.id and diagnosis.site is not None
        if is_of_a_global or diagnosis.id == REGISTERED_AT_RUN_TIME.id:
            return True
    return False


def failed_formats(report: Report) -> list[str]:
    names = [failure.format for failure in report.failures]
    return [name for name in dict.fromkeys(names) if name not in OTHER_RESULTS]


def _options_that_repeat(trips: Trips, plan: Plan, report: Report) -> dict[str, Any]:
    """Return the options of `tf_roundtrip` that repeat the failure without the run's settings."""
    options = {**trips.override.options, **plan.options}
    if failed_formats(report):
        options["formats"] = failed_formats(report)
    first_failure = report.failures[0]
    if first_failure.load_in:
        options["load_in"] = first_failure.load_in
    if first_failure.device != "cpu":
        options["device"] = first_failure.device
    if trips.options["strict"] and not failed_formats(report):
        options["strict"] = True
        options["allow"] = ALLOWED_FINDINGS
    return options


def _failed_stages(report: Report) -> set[tuple[str, str | None]]:
    return {(failure.format, failure.stage) for failure in report.failures}


def _without_secrets(
    recipe: Expression, public_strings: Collection[str], report: Report
) -> Expression:
    """Replace each string that may be a secret with a stand-in.

    Such a string stays only if the report shows it, as the proved cause of a failure.
    """
    stand_ins = secrets.StandIns()
    report_text = str(report)

    def source_of(string: str) -> str:
        if privacy.is_public(string, public_strings) or repr(string) in report_text:
            return repr(string)
        return stand_ins(string)

    return expressions.with_strings(recipe, source_of)


def label(sighting: Sighting, public_strings: Collection[str]) -> str:
    """Return the constructor call that names the instance in messages, without secrets."""

    def source_of(string: str) -> str:
        if privacy.is_public(string, public_strings):
            return repr(string)
        return secrets.placeholder(string)

    text = f"{sighting.cls.__name__}(...)"
    if sighting.recipe:
        with contextlib.suppress(Exception):
            recipe = expressions.with_strings(sighting.recipe, source_of)
            text = Writer(may_shorten=True).text(recipe)
    if len(text) > _LONGEST_LABEL:
        return f"{text[: _LONGEST_LABEL - 4]}...)"
    return text
