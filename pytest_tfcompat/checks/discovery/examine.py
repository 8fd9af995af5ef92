"""Checks one instance that a test used, as its author would with `tf_roundtrip`."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...errors import blame, messages
from ...findings.kinds import NotRegistered
from ...isolation import interpreter
from ...report import sentences
from ...report.runs import CheckEntry, ResultEntry, WarningEntry
from ...results import NOT_CHECKED, UNCHECKED, PluginError, Report, Result, SetupError, UsageError
from ...steps.expect import UndeclaredRandomness
from ...steps.prepare import ProvesNothing
from ...steps.request import parse
from ...steps.surroundings import quiet, silenced
from ...subjects import layers, settings
from ...subjects.globals import preserved
from .. import roundtrip
from . import leftovers, methods, package_state, pasted, watchdog
from .findings import Trial
from .sightings import Sighting
from .watch import Watcher

#: These are about how a model is deployed, or about a test's inputs, and not about its class.
_ALLOWED = ["ignores-inputs", "mask-lost", "no-serving-signature", "one-batch-size"]
_ALLOWED += ["nan-output", "output-names-lost", "serving-not-checked", "weak-inputs"]
_NOT_FOUND = "unregistered-object"
#: A trial may take as long as this many loads.
_LOADS_PER_TRIAL = 3
_LONGEST_LABEL = 160
_LONGEST_TEST = 6000


class _NeverMade(Exception):
    """The constructor raised, as a test of its errors wants it to."""


@dataclass(frozen=True)
class Plan:
    """The arguments of `tf_roundtrip`. With `specs`, the subject is exported first."""

    inputs: Any
    options: dict[str, Any]
    specs: Any = None


@dataclass(frozen=True)
class Examiner:
    watcher: Watcher
    #: The run's own settings, as arguments of `tf_roundtrip`.
    options: dict[str, Any]
    devices: list[Any]
    require_gpu: bool
    bundles: Path | None

    def trial(self, sighting: Sighting) -> Trial | None:
        """None if there was no instance after all."""
        test, packages = None, self.watcher.packages
        seconds = _LOADS_PER_TRIAL * parse(**self.options).timeout
        try:
            # A config's check loads nowhere, and must not hide that a flag names no interpreter.
            for place in self.options["load_in"]:
                interpreter.find(place)
            state = package_state.preserved(sighting.kind, sighting.instance, packages)
            with quiet(), silenced(), preserved(), state, watchdog.limited_to(seconds):
                plan, report = self._confirmed(self._subject(sighting), sighting)
                test = self._pasted(sighting, plan, report) if report.failures else None
        except _NeverMade:
            return None
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            report = Report([_without_a_check(error)])
            self.watcher.classes[sighting.kind].is_given_up |= bool(report.unchecked)
        results = [ResultEntry(**vars(one)) for one in report.results]
        warnings = [WarningEntry(one.id, one.message) for one in report.warnings]
        check = CheckEntry(_label(sighting), results, warnings)
        return Trial(sighting.test, sorted(sighting.off_default), sighting.parents, check, test)

    def _subject(self, sighting: Sighting) -> Any:
        subject = sighting.instance
        if sighting.method and sighting.call is None and not layers.is_functional(subject):
            raise _NeverMade
        if "<locals>" in sighting.kind.__qualname__:
            raise UsageError("it is a local class, which a fresh process cannot import")
        if not tf.executing_eagerly():
            raise UsageError("eager execution is off")
        if sighting.method is None and (sighting.make or sighting.recipe):
            subject = _made_again(sighting)
        if subject is None:
            obstacle: str | None = "its test works in a graph, or watches what is freed or traced"
        else:
            obstacle = leftovers.obstacle(subject, self.watcher)
        if obstacle and sighting.recipe:
            subject = pasted.made(sighting.recipe)
            obstacle = leftovers.obstacle(subject, self.watcher)
        if obstacle:
            raise UsageError(obstacle)
        return subject

    def _confirmed(self, subject: Any, sighting: Sighting) -> tuple[Plan, Report]:
        """Where a failure may be the test's doing, a new instance decides."""
        plan, report = self._checked(subject, sighting)
        if not report.failures:
            return plan, report
        doubt, new = leftovers.doubt(subject, self.watcher), None
        if subject is sighting.instance and sighting.call is None:
            doubt, new = doubt or "it fails, and no test calls it", _made_again(sighting)
        elif subject is sighting.instance and sighting.recipe:
            with contextlib.suppress(_NeverMade):
                new = _made_again(sighting)
        # What only a constructor sets differs if the test had patched something that it reads.
        changes = [] if new is None or doubt else settings.of_one(subject, new)
        needs_new = doubt or any(one.is_derived for one in changes)
        if needs_new and new is not None and not leftovers.doubt(new, self.watcher):
            return self._checked(new, sighting)
        if doubt:
            raise UsageError(doubt)
        return plan, report

    def _checked(self, subject: Any, sighting: Sighting) -> tuple[Plan, Report]:
        return self._with_classes_known(
            subject, sighting, *self._first_that_runs(subject, sighting)
        )

    def _first_that_runs(self, subject: Any, sighting: Sighting) -> tuple[Plan, Report]:
        *others, last = _plans(subject, sighting)
        for plan in others:
            with contextlib.suppress(ProvesNothing):
                return self._with_randomness_declared(subject, sighting, plan)
        try:
            return self._with_randomness_declared(subject, sighting, last)
        except ProvesNothing as error:
            if last.specs is None or error.__cause__ is None:
                raise
            reason = messages.one_line(error.__cause__)
            raise UsageError(f"it runs only eagerly, or not on these inputs: {reason}") from None

    def _with_randomness_declared(
        self, subject: Any, sighting: Sighting, plan: Plan
    ) -> tuple[Plan, Report]:
        try:
            return plan, self._run(subject, sighting, plan)
        except UndeclaredRandomness as error:
            plan = replace(plan, options={**plan.options, "random_outputs": error.outputs})
        return plan, self._run(subject, sighting, plan)

    def _with_classes_known(
        self, subject: Any, sighting: Sighting, plan: Plan, report: Report
    ) -> tuple[Plan, Report]:
        """A project may leave it to its users to pass `custom_objects`."""
        causes = {one.format: one.diagnosis for one in report.failures if one.diagnosis}
        causes = {format: one for format, one in causes.items() if one.id == _NOT_FOUND}
        if not causes or self.options["strict"]:
            return plan, report
        custom = leftovers.custom_objects(subject)
        plan = replace(plan, options={**plan.options, "custom_objects": custom})
        again = self._run(subject, sighting, _only(plan, list(causes)))
        results = [*again.results, *(one for one in report.results if one.format not in causes)]
        remark = sentences.notice(NotRegistered(next(iter(causes.values())).cause))
        return plan, Report(results, dict.fromkeys([*report.warnings, *again.warnings, remark]))

    def _run(self, subject: Any, sighting: Sighting, plan: Plan) -> Report:
        if plan.specs is None:
            return self._check(subject, plan.inputs, **plan.options)
        exported = methods.exported(subject, str(sighting.method), plan.inputs, plan.specs)
        return self._check(exported, methods.tensors_of(plan.inputs), **plan.options)

    def _check(self, subject: Any, inputs: Any = None, **options: Any) -> Report:
        reports = []
        for device in [options.pop("device")] if "device" in options else self.devices:
            request = parse(**{**self.options, "allow": _ALLOWED, "device": device, **options})
            request = replace(request, lenient=True, require_gpu=self.require_gpu)
            with blame.naming_own_faults():
                reports.append(roundtrip.check(subject, inputs, request, self.bundles))
        return Report.merged(reports)

    def _pasted(self, sighting: Sighting, plan: Plan, report: Report) -> str | None:
        """A test that has been run, and failed in the same way."""
        failed = [one.format for one in report.failures if one.format not in ("config", "strict")]
        options = dict(_only(plan, failed).options if failed else plan.options)
        first = report.failures[0]
        options.update({"load_in": first.load_in} if first.load_in else {})
        options.update({"device": first.device} if first.device != "cpu" else {})
        if self.options["strict"] and not failed:
            options.update(strict=True, allow=_ALLOWED)
        reports: list[Report] = []
        with contextlib.suppress(Exception):
            parts = sighting.recipe or [], sighting.method, plan.inputs, plan.specs, options
            source = pasted.test(sighting.kind, *parts)
            if sighting.recipe and len(source) <= _LONGEST_TEST:
                pasted.run(source, lambda *args, **kw: reports.append(self._check(*args, **kw)))
                return source if _stages(reports[0]) & _stages(report) else None
        return None


def _without_a_check(error: BaseException) -> Result:
    """A check reports the model's faults as results, so what it raises says nothing of them."""
    if isinstance(error, UsageError) and not isinstance(error, SetupError):
        # The way in which the tests use the class gives no instance to check.
        return Result("round trip", "skipped", message=str(error))
    if isinstance(error, (SetupError, PluginError, watchdog.OutOfTime)):
        reason = str(error)
    else:
        reason = blame.traceback_of(error)
    return Result("round trip", UNCHECKED, message=f"{NOT_CHECKED}: {reason}")


def _made_again(sighting: Sighting) -> Any:
    try:
        if sighting.make:
            return sighting.make()
        return pasted.made(sighting.recipe) if sighting.recipe else None
    except (Exception, SystemExit):
        raise _NeverMade from None


def _stages(report: Report) -> set[tuple[str, str | None]]:
    return {(one.format, one.stage) for one in report.failures}


def _only(plan: Plan, formats: list[str]) -> Plan:
    return replace(plan, options={**plan.options, "formats": list(dict.fromkeys(formats))})


def _plans(subject: Any, sighting: Sighting) -> Iterator[Plan]:
    """To try in turn, until the original accepts one."""
    call, method = sighting.call, sighting.method
    if call is None or method is None:
        yield Plan(None, {})
        return
    varied = tree.map_leaves(_varied, call)
    is_new = any(one is not other for one, other in zip(*map(methods.tensors_of, (call, varied))))
    for inputs in [varied, call] if is_new else [call]:
        if methods.needs_export(subject, method):
            for any_rows in (True, False):
                yield Plan(inputs, {"method": methods.SERVE}, methods.specs_of(inputs, any_rows))
        else:
            yield Plan(
                _as_written(inputs, subject), {} if method == "__call__" else {"method": method}
            )


def _varied(leaf: Any) -> Any:
    """Tests often pass all ones, on which many a lost argument makes no difference."""
    is_float = isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f" and leaf.size > 1
    if not is_float or (leaf != leaf.flat[0]).any():
        return leaf
    factors = np.random.default_rng(0).uniform(0.1, 1.0, leaf.shape).round(2)
    return ((leaf.flat[0] or 1.0) * factors).astype(leaf.dtype)


def _as_written(call: Any, subject: Any) -> Any:
    """One argument goes by itself, so that Python numbers and strings become a tensor."""
    if len(call.args) == 1 and not call.kwargs and layers.is_layer(subject):
        (only,) = call.args
        return np.array(only) if tree.is_constant(only) else only
    if layers.is_layer(subject) and not methods.tensors_of(call):
        raise UsageError("it is called with no tensor, and a model cannot be built around it")
    return call


def _label(sighting: Sighting) -> str:
    text = f"{sighting.kind.__name__}(...)"
    with contextlib.suppress(Exception):
        text = pasted.Writer(may_shorten=True).text(sighting.recipe or [text])
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 4]}...)"
