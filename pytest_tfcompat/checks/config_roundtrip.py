"""The round trip of a loss, metric, optimizer, schedule, initialiser, regulariser or constraint."""

from __future__ import annotations

from typing import Any, Iterable, Iterator

from .. import compare
from ..compare.tolerances import Tolerances
from ..errors import blame, messages
from ..explain import message as wording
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

FORMAT = "config"
#: The options that have an effect on it, or ask for nothing that it does not do.
_OPTIONS = {"allow", "atol", "custom_objects", "device", "nudge", "rtol", "strict", "timeout"}


def check(source: Any, request: Request) -> Report:
    idle = request.given - _OPTIONS - ({"isolation"} if request.isolation == "none" else set())
    if idle:
        how = f"a {type(source).__name__} is only rebuilt from its config, in this process"
        remedy = "to check that, pass a model that holds it"
        raise UsageError(f"{min(idle)}= cannot apply: {how}; {remedy}")
    with leaving_no_trace(request):
        privacy.guard(source)
        result, findings = _checked(source, request)
    # A flag is for every check of the run, so it cannot be refused.
    reason = f"{FORMAT}: skipped: a config is not loaded in another TensorFlow"
    skipped = [Result(FORMAT, "skipped", message=reason, load_in=it) for it in request.load_in]
    return conclusion.concluded([result, *skipped], findings, request)


def _checked(source: Any, request: Request) -> tuple[Result, list[Finding]]:
    stage, name = "save", type(source).__name__
    try:
        text = configured.to_json(source)
        stage = "load"
        # Two copies, since what differs between them was drawn or counted, and never lost.
        copy, other = (configured.from_json(source, text, request.custom_objects) for _ in range(2))
    except Exception as error:
        blame.raise_unless_model_fault(error)
        headline = f"{'saving' if stage == 'save' else 'loading'} the config of {name} failed"
        lines = [headline, *messages.describe(error).splitlines()]
        return _failed(stage, lines, _cause(source, error)), []
    if type(copy).__name__ != name:
        return _failed("compare", [f"{name} comes back as a {type(copy).__name__}"], None), []
    changes = _lost_settings(source, copy, other)
    allowed = Tolerances(exact=False, rtol=request.rtol, atol=request.atol)
    witness = next(_differences(source, copy, other, allowed), None)
    counted = verdicts.not_allowed(changes, request.allow)
    if not (witness or verdicts.with_verdict(Verdict.FAILED, counted)):
        return Result(FORMAT, "passed", message=f"{FORMAT}: ok"), counted
    lines = [f"{name} differs after loading", *filter(None, [witness])]
    lines += map(sentences.sentence, changes)
    # An argument that nothing reads may be left out on purpose, as a token is.
    harmful = verdicts.with_verdict(Verdict.FAILED, changes)
    named = [change for change in changes if change in harmful] or changes
    lost = [change.argument for change in named if not change.is_derived]
    found = _dropped(source, lost or _not_stored(source))
    way_out = [] if witness else [wording.way_to_allow(["setting-lost"])]
    return _failed("compare", lines, found, way_out), []


def _lost_settings(source: Any, copy: Any, other: Any) -> list[SettingLost]:
    twice = lost_settings.between(source, other)
    # Keras 3 leaves the dtype of a loss out of its config.
    changes = [
        change for change in lost_settings.between(source, copy) if change.argument != "dtype"
    ]
    return [change for change in changes if change in twice]


def _differences(source: Any, copy: Any, other: Any, allowed: Tolerances) -> Iterator[str]:
    """How the copy differs, in each probe that the original answers repeatably."""

    def difference(one: Any, two: Any) -> str | None:
        found = next(iter(compare.outputs(one, two, allowed)), None)
        return sentences.how_it_differs(found, sentences.ROUND_TRIP) if found else None

    for what, probe in configured.probes(source):
        expected, seen, again = (configured.run_probe(one, probe) for one in (source, copy, other))
        if expected is None or difference(expected, configured.run_probe(source, probe)):
            continue
        if seen is None:
            yield f"{what}: the original gives one, and the loaded object raises"
        elif difference(expected, seen) and not difference(seen, again):
            yield f"{what}: {difference(expected, seen)}"


def _failed(
    stage: str, lines: list[str], found: Diagnosis | None, last: Iterable[str] = ()
) -> Result:
    message = "\n  ".join([f"{FORMAT}: {lines[0]}", *lines[1:], *wording.advice(found), *last])
    return Result(FORMAT, "failed", stage, message, found)


def _cause(source: Any, error: Exception) -> Diagnosis | None:
    kind: type = type(source)
    text = messages.all_texts(error)
    writers = (base for base in kind.__mro__ if "get_config" in vars(base))
    if "NotImplementedError" in text and not any(map(blame.is_project_code, writers)):
        return config_values.without_get_config(kind.__name__).stated()
    missing = text.partition("__init__() missing")[2].partition("\n")[0]
    return _dropped(
        source, [one for one in constructors.argument_names(kind) if repr(one) in missing]
    )


def _not_stored(source: Any) -> list[str]:
    """The only argument that neither the config nor an attribute holds, if there is just one."""
    held = {*constructors.held_arguments(source), *source.get_config()}
    names = [one for one in constructors.own_argument_names(type(source)) if one not in held]
    return names if len(names) == 1 else []


def _dropped(source: Any, names: list[str]) -> Diagnosis | None:
    names = [name for name in names if name not in source.get_config()]
    return arguments.dropped(type(source).__name__, names).stated() if names else None
