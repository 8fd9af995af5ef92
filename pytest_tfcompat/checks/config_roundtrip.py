"""The round trip of a loss, metric, optimizer, schedule, initialiser, regulariser or constraint."""

from __future__ import annotations

from typing import Any, Iterator

from .. import compare, diagnosis
from ..compare.tolerances import Tolerances
from ..errors import blame, messages
from ..results import Diagnosis, Notice, Report, Result
from ..steps import wording
from ..steps.request import Request
from ..steps.surroundings import leaving_no_trace
from ..subjects import configured, constructors, settings

FORMAT = "config"


def check(source: Any, request: Request) -> Report:
    with leaving_no_trace(request):
        return wording.strictly(_report(source, request), request)


def _report(source: Any, request: Request) -> Report:
    stage, name = "save", type(source).__name__
    try:
        text = configured.saved(source)
        stage = "load"
        # Two copies, since what differs between them was drawn or counted, and never lost.
        copy, other = (configured.loaded(source, text, request.custom_objects) for _ in range(2))
    except Exception as error:
        blame.raise_unless_model_fault(error)
        headline = f"{'saving' if stage == 'save' else 'loading'} the config of {name} failed"
        return _failed(
            stage, [headline, *messages.describe(error).splitlines()], _cause(source, error)
        )
    if type(copy).__name__ != name:
        return _failed("compare", [f"{name} comes back as a {type(copy).__name__}"], None)
    twice = settings.of_one(source, other)
    # Keras 3 leaves the dtype of a loss out of its config.
    changes = [one for one in settings.of_one(source, copy) if one.argument != "dtype"]
    changes = [one for one in changes if one in twice]
    lost = [one.argument for one in changes if not one.is_derived]
    compared = list(_compared(source, copy, other))
    witness = next(filter(None, compared), None)
    # Where no probe applies, as for an optimizer, a lost argument is all that can be seen.
    if witness or (lost and not compared):
        lines = [*filter(None, [witness]), *(one.text for one in changes)]
        found = _dropped(source, lost or _not_stored(source))
        return _failed("compare", [f"{name} differs after loading", *lines], found)
    remarks = [Notice("setting-lost", f"after loading, {one.text}") for one in changes]
    allowed = [one for one in remarks if one.id not in request.allow]
    return Report([Result(FORMAT, "passed", message=f"{FORMAT}: ok")], allowed)


def _compared(source: Any, copy: Any, other: Any) -> Iterator[str | None]:
    """For each probe that the original answers repeatably: how the copy differs, if it does."""
    for what, probe in configured.probes(source):
        expected, seen, again = (configured.answer(one, probe) for one in (source, copy, other))
        if expected is None or _difference(expected, configured.answer(source, probe)):
            continue
        if seen is None:
            yield f"{what}: the original gives one, and the loaded object raises"
        elif _difference(expected, seen) and not _difference(seen, again):
            yield f"{what}: {_difference(expected, seen)}"
        else:
            yield None


def _difference(one: Any, other: Any) -> str | None:
    found = next(iter(compare.outputs(one, other, Tolerances(exact=False))), None)
    return found.detail.partition("\n")[0] if found else None


def _failed(stage: str, lines: list[str], found: Diagnosis | None) -> Report:
    message = "\n  ".join([f"{FORMAT}: {lines[0]}", *lines[1:], *wording.advice(found)])
    return Report([Result(FORMAT, "failed", stage, message, found)])


def _cause(source: Any, error: Exception) -> Diagnosis | None:
    kind: type = type(source)
    text = messages.all_texts(error)
    writers = (base for base in kind.__mro__ if "get_config" in vars(base))
    if "NotImplementedError" in text and not any(map(blame.is_project_code, writers)):
        return diagnosis.known("missing-get-config", f"{kind.__name__} has no get_config()")
    missing = text.partition("__init__() missing")[2].partition("\n")[0]
    return _dropped(
        source, [one for one in constructors.argument_names(kind) if repr(one) in missing]
    )


def _not_stored(source: Any) -> list[str]:
    """The only argument that neither the config nor an attribute holds, if there is just one."""
    held = {*settings.held_arguments(source), *source.get_config()}
    names = [one for one in constructors.own_argument_names(type(source)) if one not in held]
    return names if len(names) == 1 else []


def _dropped(source: Any, names: list[str]) -> Diagnosis | None:
    names = [name for name in names if name not in source.get_config()]
    noun, listed = "argument" + "s" * (len(names) > 1), " and ".join(map(repr, names))
    cause = f"{type(source).__name__}.get_config() leaves out the constructor {noun} {listed}"
    return diagnosis.known("config-drops-argument", cause) if names else None
