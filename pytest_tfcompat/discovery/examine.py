"""Checks one instance that a test used, as its author would with `tf_roundtrip`."""

from __future__ import annotations

import contextlib
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Collection, Iterator, NamedTuple

import numpy as np
import tensorflow as tf

from ..bundle import retention, tree
from ..bundle.confinement import Confinement, SentPatch
from ..checks import roundtrip
from ..errors import blame, messages, secrets
from ..findings.kinds import LoadedInPlace, NotRegistered
from ..isolation import interpreter
from ..isolation.scratch import temporary_files_in
from ..pipeline.confinement import writes
from ..pipeline.expect import UndeclaredRandomness
from ..pipeline.prepare import ProvesNothing
from ..pipeline.request import parse
from ..pipeline.surroundings import quiet, silenced
from ..report import sentences
from ..report.runs import CheckEntry, ResultEntry, WarningEntry
from ..results import (
    NOT_CHECKED,
    UNCHECKED,
    PluginError,
    Report,
    Result,
    SetupError,
    UsageError,
    UsesPatch,
)
from ..subjects import layers, limits
from ..subjects.description import privacy, settings
from ..subjects.state.globals import preserved
from . import leftovers, methods, package_state, pasted, recipes
from .findings import Trial
from .recipes import Recipe
from .sightings import Sighting
from .watch import Watcher

#: These are about how a model is deployed, or about a test's inputs, and not about its class.
_ALLOWED = ["ignores-inputs", "mask-lost", "no-serving-signature", "one-batch-size"]
_ALLOWED += [
    "endless-variant",
    "nan-output",
    "output-names-lost",
    "serving-not-checked",
    "weak-inputs",
]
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


class _Examined(NamedTuple):
    report: Report
    #: With a failure: a test that was seen to repeat it, if there is one.
    test: str | None
    #: The constructor's call.
    label: str


@dataclass(frozen=True)
class Examiner:
    watcher: Watcher
    #: The run's own settings, as arguments of `tf_roundtrip`.
    options: dict[str, Any]
    devices: list[Any]
    require_gpu: bool
    bundles: Path | None
    #: Set for each trial.
    confinement: Confinement | None = None

    def trial(self, sighting: Sighting) -> Trial | None:
        """None if there was no instance after all."""
        try:
            # A config's check loads nowhere, and must not hide that a flag names no interpreter.
            for place in self.options["load_in"]:
                interpreter.find(place)
            report, test, label = self._where_its_patches_hold(sighting)
        except _NeverMade:
            return None
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            report, test, label = Report([_without_a_check(error)]), None, _label(sighting, ())
            self.watcher.classes[sighting.kind].is_given_up |= bool(report.unchecked)
        results = [ResultEntry(**vars(one)) for one in report.results]
        warnings = [WarningEntry(one.id, one.message) for one in report.warnings]
        check = CheckEntry(label, results, warnings)
        return Trial(sighting.test, sorted(sighting.off_default), sighting.parents, check, test)

    def _where_its_patches_hold(self, sighting: Sighting) -> _Examined:
        """In a fresh process; or in this one, if loading needs a patch that cannot travel."""
        patches = sighting.circumstances.for_fresh_process(self.watcher.packages.names)
        reason = "its test patches a value that no other process can be given"
        if patches is not None:
            try:
                return self._confined(sighting, patches)
            except UsesPatch as error:
                reason = str(error)
        if self.options["load_in"]:
            raise UsageError(reason)
        in_place = replace(self, options={**self.options, "isolation": "none"})
        examined = in_place._confined(sighting, [])
        if self.options["isolation"] != "none" and sighting.method is not None:
            examined.report.warnings.append(sentences.notice(LoadedInPlace(reason)))
        return examined

    def _confined(self, sighting: Sighting, patches: list[SentPatch]) -> _Examined:
        """Under the test's circumstances, a time limit, and a ban on writing files."""
        packages = self.watcher.packages
        temp = os.path.realpath(tempfile.gettempdir())
        parent = os.path.realpath(self.bundles or retention.folder_of_this_run(temp, os.getpid()))
        # It stays, since AutoGraph reads the files that it has generated again later.
        scratch = os.path.join(parent, "tfcompat_scratch")
        os.makedirs(scratch, exist_ok=True)
        writable = [scratch, os.path.join(parent, "tfcompat-")]
        confined = replace(self, confinement=Confinement(packages.names, writable, patches))
        assert confined.confinement is not None
        seconds = _LOADS_PER_TRIAL * parse(**self.options).timeout
        with contextlib.ExitStack() as stack:
            for surrounding in (
                quiet(),
                silenced(),
                preserved(),
                package_state.preserved(sighting.kind, sighting.instance, packages),
                temporary_files_in(scratch),
                sighting.circumstances.restored(packages.names, scratch),
                writes.refused(confined.confinement),
                limits.refusing_exits(),
                limits.within(seconds, "its check"),
            ):
                stack.enter_context(surrounding)
            return confined._examined(sighting)

    def _examined(self, sighting: Sighting) -> _Examined:
        subject = self._subject(sighting)
        public = privacy.public_strings(subject)
        plan, report = self._confirmed(subject, sighting)
        test = None
        # A constructor that has ended a fresh process is not run again in this one.
        if report.failures and not report._lost_a_process:
            test = self._pasted(sighting, plan, report, public)
        return _Examined(report, test, _label(sighting, public))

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
        if not report.failures or report._lost_a_process:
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
        merged = Report(results, dict.fromkeys([*report.warnings, *again.warnings, remark]))
        merged._lost_a_process = report._lost_a_process or again._lost_a_process
        return plan, merged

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
            request = replace(request, confinement=self.confinement)
            with blame.naming_own_faults():
                reports.append(roundtrip.check(subject, inputs, request, self.bundles))
        return Report.merged(reports)

    def _pasted(
        self, sighting: Sighting, plan: Plan, report: Report, public: Collection[str]
    ) -> str | None:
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
            recipe = _without_secrets(sighting.recipe or [], public, report)
            parts = recipe, sighting.method, plan.inputs, plan.specs, options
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
    if isinstance(error, (SetupError, PluginError)):
        reason = str(error)
    else:
        reason = blame.traceback_of(error)
    return Result("round trip", UNCHECKED, message=f"{NOT_CHECKED}: {reason}")


def _made_again(sighting: Sighting) -> Any:
    try:
        if sighting.make:
            return sighting.make()
        return pasted.made(sighting.recipe) if sighting.recipe else None
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and sighting.instance is not None:
            raise  # The test's own construction has succeeded.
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


def _without_secrets(recipe: Recipe, public: Collection[str], report: Report) -> Recipe:
    """A private string stays only if the report shows it, as the proved cause of a failure."""
    stand_ins, shown = secrets.StandIns(), str(report)

    def source_of(string: str) -> str:
        is_known = privacy.is_public(string, public) or repr(string) in shown
        return repr(string) if is_known else stand_ins(string)

    return recipes.with_strings(recipe, source_of)


def _label(sighting: Sighting, public: Collection[str]) -> str:
    def shown(string: str) -> str:
        return repr(string) if privacy.is_public(string, public) else secrets.described(string)

    text = f"{sighting.kind.__name__}(...)"
    with contextlib.suppress(Exception):
        recipe = recipes.with_strings(sighting.recipe, shown) if sighting.recipe else [text]
        text = pasted.Writer(may_shorten=True).text(recipe)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 4]}...)"
