"""The round trip of a loss, metric, optimizer, schedule, initialiser, regulariser or constraint."""

from __future__ import annotations

from typing import Any, Iterable

from .. import compare
from ..bundle.tree import Tree
from ..compare.tolerances import Tolerances
from ..errors import blame, messages
from ..explain import message
from ..explain.suspects import arguments, config_values
from ..findings import verdicts
from ..findings.kinds import Finding, SettingLost
from ..findings.verdicts import Verdict
from ..pipeline.request import Request
from ..pipeline.surroundings import leaving_no_trace
from ..report import sentences
from ..results import Diagnosis, Report, Result, UsageError
from ..subjects.description import constructors, lost_settings, privacy
from ..subjects.kinds import configured
from . import conclusion

#: The name of the result.
FORMAT = "config"
#: The options that have an effect on this check, or that ask only for what it does anyway.
_OPTIONS = {"allow", "atol", "custom_objects", "device", "nudge", "rtol", "strict", "timeout"}


def check(source: object, request: Request) -> Report:
    """Rebuilds the object from its config in this process, and compares the copy with it."""
    _refuse_unusable_options(source, request)
    with leaving_no_trace(request):
        privacy.guard(source)
        result, findings = _round_trip(source, request)

    results = [result]
    # --tf-load-in applies to every check of the run, so it cannot be refused as an argument is.
    for place in request.load_in:
        reason = f"{FORMAT}: skipped: a config is not loaded in another TensorFlow"
        results.append(Result(FORMAT, "skipped", message=reason, load_in=place))
    return conclusion.concluded(results, findings, request)


def _refuse_unusable_options(source: object, request: Request) -> None:
    unusable = request.given - _OPTIONS
    if request.isolation == "none":
        unusable -= {"isolation"}
    if unusable:
        reason = f"a {type(source).__name__} is only rebuilt from its config, in this process"
        remedy = "to check that, pass a model that holds it"
        raise UsageError(f"{min(unusable)}= cannot apply: {reason}; {remedy}")


def _round_trip(source: object, request: Request) -> tuple[Result, list[Finding]]:
    """Returns the result and, after a pass, the findings that the report has yet to word."""
    class_name = type(source).__name__
    stage = "save"
    try:
        config = configured.to_json(source)
        stage = "load"
        copy = configured.from_json(source, config, request.custom_objects)
        # Whatever differs between two copies was drawn at random or counted, and so is not lost.
        second_copy = configured.from_json(source, config, request.custom_objects)
    except Exception as error:
        blame.raise_unless_model_fault(error)
        doing = "saving" if stage == "save" else "loading"
        headline = f"{doing} the config of {class_name} failed"
        lines = [headline, *messages.describe(error).splitlines()]
        return _failure(stage, lines, _diagnose_error(source, error)), []

    if type(copy).__name__ != class_name:
        headline = f"{class_name} comes back as a {type(copy).__name__}"
        return _failure("compare", [headline], diagnosis=None), []

    changes = _lost_settings(source, copy, second_copy)
    tolerances = Tolerances(exact=False, rtol=request.rtol, atol=request.atol)
    difference = _first_different_result(source, copy, second_copy, tolerances)
    counted = verdicts.not_allowed(changes, request.allow)
    if difference or verdicts.with_verdict(Verdict.FAILED, counted):
        return _failure_to_match(source, difference, changes), []
    return Result(FORMAT, "passed", message=f"{FORMAT}: ok"), counted


def _lost_settings(source: object, copy: object, second_copy: object) -> list[SettingLost]:
    """Returns the settings that have changed, and in the same way in both copies."""
    changes_in_second = lost_settings.between(source, second_copy)
    changes = []
    for change in lost_settings.between(source, copy):
        # Keras 3 leaves the dtype of a loss out of its config.
        if change.argument != "dtype" and change in changes_in_second:
            changes.append(change)
    return changes


def _first_different_result(
    source: object, copy: object, second_copy: object, tolerances: Tolerances
) -> str | None:
    """Describes the first probe in which the copy differs from the original, if there is one.

    A probe counts only if the original repeats its own result, and the two copies agree.
    """
    for title, probe in configured.probes(source):
        expected = configured.run_probe(source, probe)
        of_copy = configured.run_probe(copy, probe)
        of_second_copy = configured.run_probe(second_copy, probe)
        if expected is None:
            continue
        if _describe_difference(expected, configured.run_probe(source, probe), tolerances):
            continue
        if of_copy is None:
            return f"{title}: the original gives one, and the loaded object raises"
        difference = _describe_difference(expected, of_copy, tolerances)
        if difference and not _describe_difference(of_copy, of_second_copy, tolerances):
            return f"{title}: {difference}"
    return None


def _describe_difference(expected: Tree, actual: Tree, tolerances: Tolerances) -> str | None:
    difference = next(compare.outputs(expected, actual, tolerances), None)
    if difference is None:
        return None
    return sentences.how_it_differs(difference, sentences.ROUND_TRIP)


def _failure_to_match(source: object, difference: str | None, changes: list[SettingLost]) -> Result:
    """Returns the failure of a copy that gives another result, or has lost settings, or both."""
    lines = [f"{type(source).__name__} differs after loading"]
    if difference:
        lines.append(difference)
    lines += [sentences.sentence(change) for change in changes]

    # The cause names the harmful changes if there are any. An argument that nothing reads may be
    # left out on purpose, as a token is.
    harmful = verdicts.with_verdict(Verdict.FAILED, changes)
    to_blame = [change for change in changes if change in harmful] or changes
    lost_arguments = [change.argument for change in to_blame if not change.is_derived]
    diagnosis = _diagnose_dropped(source, lost_arguments or _sole_unstored_argument(source))

    if difference:
        return _failure("compare", lines, diagnosis)
    return _failure("compare", lines, diagnosis, [message.way_to_allow(["setting-lost"])])


def _failure(
    stage: str, lines: list[str], diagnosis: Diagnosis | None, last_lines: Iterable[str] = ()
) -> Result:
    """Returns a failure whose message has the `lines`, the diagnosis, and then the `last_lines`."""
    headline, *details = lines
    text = "\n  ".join([f"{FORMAT}: {headline}", *details, *message.advice(diagnosis), *last_lines])
    return Result(FORMAT, "failed", stage, text, diagnosis)


def _diagnose_error(source: object, error: Exception) -> Diagnosis | None:
    """Recognises a class without `get_config`, and a config that lacks a required argument."""
    source_class: type = type(source)
    text = messages.all_texts(error)
    if "NotImplementedError" in text and not _has_projects_get_config(source_class):
        return config_values.without_get_config(source_class.__name__).stated()
    _, _, after_missing = text.partition("__init__() missing")
    line, _, _ = after_missing.partition("\n")
    missing = [name for name in constructors.argument_names(source_class) if repr(name) in line]
    return _diagnose_dropped(source, missing)


def _has_projects_get_config(source_class: type) -> bool:
    for base in source_class.__mro__:
        if "get_config" in vars(base) and blame.is_project_code(base):
            return True
    return False


def _sole_unstored_argument(source: Any) -> list[str]:
    """Lists the argument that neither the config nor an attribute holds, if there is just one."""
    stored = {*constructors.held_arguments(source), *source.get_config()}
    names = [name for name in constructors.own_argument_names(type(source)) if name not in stored]
    return names if len(names) == 1 else []


def _diagnose_dropped(source: Any, names: list[str]) -> Diagnosis | None:
    """Blames those of these arguments that `get_config` leaves out, if it leaves out any."""
    dropped = [name for name in names if name not in source.get_config()]
    if not dropped:
        return None
    return arguments.dropped(type(source).__name__, dropped).stated()
