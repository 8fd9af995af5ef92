"""Checks one instance that a test used, as its author would with `tf_roundtrip`.

`Examiner` has the steps in the order in which they nest. It chooses the process to load in,
confines the class's code, picks an instance, and tries plans until one runs. Where an author would
add `random_outputs` or `custom_objects`, it adds them too. For a failure it writes a test.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Collection, NamedTuple, Sequence

import tensorflow as tf

from ..bundle import retention
from ..bundle.confinement import Confinement, SentPatch
from ..bundle.tree import Tree
from ..checks import roundtrip
from ..codegen import expressions
from ..codegen.expressions import Expression
from ..codegen.writer import Writer
from ..errors import blame, messages, secrets
from ..findings.kinds import LoadedInPlace, NotRegistered
from ..isolation import interpreter
from ..isolation.scratch import temporary_files_in
from ..pipeline.confinement import writes
from ..pipeline.prepare import ProvesNothing
from ..pipeline.request import parse
from ..pipeline.surroundings import quiet, silenced
from ..probes.randomness import UndeclaredRandomness
from ..report import sentences
from ..report.runs import CheckEntry, ResultEntry, WarningEntry
from ..results import (
    NOT_CHECKED,
    UNCHECKED,
    Diagnosis,
    PluginError,
    Report,
    Result,
    SetupError,
    UsageError,
    UsesPatch,
)
from ..subjects import layers, limits
from ..subjects.description import lost_settings, privacy
from ..subjects.state.globals import preserved
from . import leftovers, methods, package_state, pasted
from .findings import Trial
from .plans import Plan, plans_for
from .sightings import Sighting
from .watch import Watcher

#: These findings are about how a model is deployed, or about a test's inputs, and not its class.
_ALLOWED_FINDINGS = [
    "composite-tensor",
    "ignores-inputs",
    "mask-lost",
    "needs-xla",
    "no-serving-signature",
    "one-batch-size",
    "endless-variant",
    "nan-output",
    "output-names-lost",
    "serving-not-checked",
    "weak-inputs",
]
#: The id of the diagnosis that `custom_objects` can cure.
_UNREGISTERED = "unregistered-object"
#: A trial may take as long as this many loads.
_LOADS_PER_TRIAL = 3
#: The most characters in the constructor call that names an instance, and in a test to paste.
_LONGEST_LABEL = 160
_LONGEST_TEST = 6000


class _NoInstance(Exception):
    """The sighting gives nothing to check.

    Its constructor raises, as a test of its errors wants it to, or it is a model that is not
    functional and that no test called.
    """


class _Examination(NamedTuple):
    report: Report
    #: With a failure: the source of a test that was seen to repeat it, if there is one.
    pasted_test: str | None
    #: The source of the constructor call.
    label: str


@dataclass(frozen=True)
class Examiner:
    """Checks sightings, with the settings of the run."""

    watcher: Watcher
    #: The run's settings, as arguments of `tf_roundtrip`.
    options: dict[str, Any]
    #: The devices to check on, where None stands for wherever the model is.
    devices: Sequence[str | None]
    require_gpu: bool
    #: The folder under which the checks make their bundles, if pytest has one.
    bundle_root: Path | None
    #: Each trial runs on a copy of the examiner that has this set.
    confinement: Confinement | None = None

    def examine(self, sighting: Sighting) -> Trial | None:
        """Check the sighting. Return None if there was no instance to check after all."""
        try:
            # A config's check loads nowhere, and must not hide that a flag names no interpreter.
            for name in self.options["load_in"]:
                interpreter.find(name)
            examination = self._examine_where_patches_hold(sighting)
        except _NoInstance:
            return None
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            report = Report([_result_for_error(error)])
            examination = _Examination(report, pasted_test=None, label=_label(sighting, ()))
            if report.unchecked:
                self.watcher.classes[sighting.cls].is_given_up = True
        return _make_trial(sighting, examination)

    def _examine_where_patches_hold(self, sighting: Sighting) -> _Examination:
        """Load in a fresh process, or in this one if loading needs a patch that cannot be sent."""
        patches = sighting.circumstances.patches_for_fresh_process(self.watcher.packages.names)
        if patches is None:
            reason = "its test patches a value that no other process can be given"
        else:
            try:
                return self._examine_confined(sighting, patches)
            except UsesPatch as error:
                reason = str(error)

        if self.options["load_in"]:
            raise UsageError(reason)
        in_this_process = replace(self, options={**self.options, "isolation": "none"})
        examination = in_this_process._examine_confined(sighting, [])
        # A loss and the like, which has no method, is rebuilt in this process in any case.
        if self.options["isolation"] != "none" and sighting.method is not None:
            examination.report.warnings.append(sentences.notice(LoadedInPlace(reason)))
        return examination

    def _examine_confined(self, sighting: Sighting, patches: list[SentPatch]) -> _Examination:
        """Examine under the test's circumstances, a time limit, and a ban on writing files."""
        packages = self.watcher.packages
        root = self._real_bundle_root()
        # This folder is not removed, since AutoGraph reads its generated files again later.
        scratch = os.path.join(root, "tfcompat_scratch")
        os.makedirs(scratch, exist_ok=True)
        bundle_prefix = os.path.join(root, "tfcompat-")
        confinement = Confinement(packages.names, [scratch, bundle_prefix], patches)
        seconds = _LOADS_PER_TRIAL * parse(**self.options).timeout

        with contextlib.ExitStack() as stack:
            stack.enter_context(quiet())
            stack.enter_context(silenced())
            stack.enter_context(preserved())
            stack.enter_context(package_state.preserved(sighting.cls, sighting.instance, packages))
            stack.enter_context(temporary_files_in(scratch))
            stack.enter_context(sighting.circumstances.restored(packages.names, scratch))
            stack.enter_context(writes.refused(confinement))
            stack.enter_context(limits.refusing_exits())
            stack.enter_context(limits.within(seconds, "its check"))
            return replace(self, confinement=confinement)._examine_instance(sighting)

    def _real_bundle_root(self) -> str:
        temp_folder = os.path.realpath(tempfile.gettempdir())
        root = self.bundle_root or retention.folder_of_this_run(temp_folder, os.getpid())
        return os.path.realpath(root)

    def _examine_instance(self, sighting: Sighting) -> _Examination:
        subject = self._choose_subject(sighting)
        public_strings = privacy.public_strings(subject)
        plan, report = self._check_and_confirm(subject, sighting)
        pasted_test = None
        # A constructor that has ended a fresh process is not run again in this one.
        if report.failures and not report._lost_a_process:
            pasted_test = self._write_repeating_test(sighting, plan, report, public_strings)
        return _Examination(report, pasted_test, _label(sighting, public_strings))

    def _choose_subject(self, sighting: Sighting) -> object:
        """Return the test's own instance, or a new one if that is gone or was tampered with."""
        subject = sighting.instance
        is_uncalled_model = sighting.method is not None and sighting.call is None
        if is_uncalled_model and not layers.is_functional(subject):
            raise _NoInstance
        if "<locals>" in sighting.cls.__qualname__:
            raise UsageError("it is a local class, which a fresh process cannot import")
        if not tf.executing_eagerly():
            raise UsageError("eager execution is off")

        if sighting.method is None and (sighting.make or sighting.recipe):
            subject = _construct_again(sighting)
        obstacle: str | None
        if subject is None:
            obstacle = "its test works in a graph, or watches what is freed or traced"
        else:
            obstacle = leftovers.find_obstacle(subject, self.watcher)
        if obstacle and sighting.recipe:
            subject = pasted.construct(sighting.recipe)
            obstacle = leftovers.find_obstacle(subject, self.watcher)
        if obstacle:
            raise UsageError(obstacle)
        return subject

    def _check_and_confirm(self, subject: object, sighting: Sighting) -> tuple[Plan, Report]:
        """Check the subject. Where a failure may be the test's doing, a new instance decides."""
        plan, report = self._check_subject(subject, sighting)
        if not report.failures or report._lost_a_process:
            return plan, report

        doubt = leftovers.find_doubt(subject, self.watcher)
        new_instance = None
        if subject is sighting.instance:
            if sighting.call is None:
                doubt = doubt or "it fails, and no test calls it"
                new_instance = _construct_again(sighting)
            elif sighting.recipe:
                with contextlib.suppress(_NoInstance):
                    new_instance = _construct_again(sighting)

        if new_instance is not None:
            is_suspect = doubt or _was_constructed_differently(subject, new_instance)
            if is_suspect and not leftovers.find_doubt(new_instance, self.watcher):
                return self._check_subject(new_instance, sighting)
        if doubt:
            raise UsageError(doubt)
        return plan, report

    def _check_subject(self, subject: object, sighting: Sighting) -> tuple[Plan, Report]:
        plan, report = self._run_first_plan_that_works(subject, sighting)
        return self._retry_with_custom_objects(subject, sighting, plan, report)

    def _run_first_plan_that_works(
        self, subject: object, sighting: Sighting
    ) -> tuple[Plan, Report]:
        *earlier_plans, last_plan = plans_for(subject, sighting)
        for plan in earlier_plans:
            with contextlib.suppress(ProvesNothing):
                return self._run_allowing_randomness(subject, sighting, plan)
        try:
            return self._run_allowing_randomness(subject, sighting, last_plan)
        except ProvesNothing as error:
            if last_plan.specs is None or error.__cause__ is None:
                raise
            reason = messages.one_line(error.__cause__)
            raise UsageError(f"it runs only eagerly, or not on these inputs: {reason}") from None

    def _run_allowing_randomness(
        self, subject: object, sighting: Sighting, plan: Plan
    ) -> tuple[Plan, Report]:
        """Run the plan. If some outputs prove to be random, declare them and run it again."""
        try:
            return plan, self._run_plan(subject, sighting, plan)
        except UndeclaredRandomness as error:
            plan = plan.with_options(random_outputs=error.outputs)
        return plan, self._run_plan(subject, sighting, plan)

    def _retry_with_custom_objects(
        self, subject: object, sighting: Sighting, plan: Plan, report: Report
    ) -> tuple[Plan, Report]:
        """Try the formats that failed on an unregistered class again, and only warn of that.

        A project may leave it to its users to pass `custom_objects`.
        """
        diagnoses = _unregistered_by_format(report)
        if not diagnoses or self.options["strict"]:
            return plan, report
        plan = plan.with_options(custom_objects=leftovers.custom_objects(subject))
        retry = self._run_plan(subject, sighting, plan.with_options(formats=list(diagnoses)))

        other_results = [result for result in report.results if result.format not in diagnoses]
        first_diagnosis = next(iter(diagnoses.values()))
        warning = sentences.notice(NotRegistered(first_diagnosis.cause))
        distinct_warnings = dict.fromkeys([*report.warnings, *retry.warnings, warning])
        merged = Report([*retry.results, *other_results], distinct_warnings)
        merged._lost_a_process = report._lost_a_process or retry._lost_a_process
        return plan, merged

    def _run_plan(self, subject: object, sighting: Sighting, plan: Plan) -> Report:
        if plan.specs is None:
            return self._round_trip(subject, plan.inputs, **plan.options)
        exported = methods.export(subject, str(sighting.method), plan.inputs, plan.specs)
        return self._round_trip(exported, methods.tensors_of(plan.inputs), **plan.options)

    def _round_trip(self, subject: object, inputs: Tree = None, **options: Any) -> Report:
        """Do what `tf_roundtrip.check` does, on the given device or else on each of the run's."""
        devices = [options.pop("device")] if "device" in options else self.devices
        reports = []
        for device in devices:
            arguments = {**self.options, "allow": _ALLOWED_FINDINGS, "device": device, **options}
            request = replace(
                parse(**arguments),
                lenient=True,
                require_gpu=self.require_gpu,
                confinement=self.confinement,
            )
            with blame.naming_own_faults():
                reports.append(roundtrip.check(subject, inputs, request, self.bundle_root))
        return Report.merged(reports)

    def _write_repeating_test(
        self, sighting: Sighting, plan: Plan, report: Report, public_strings: Collection[str]
    ) -> str | None:
        """Return the source of a test to paste, if running it fails in the same way."""
        if not sighting.recipe:
            return None
        options = self._options_that_repeat(plan, report)
        reports: list[Report] = []

        def tf_roundtrip(*args: Any, **kwargs: Any) -> None:
            reports.append(self._round_trip(*args, **kwargs))

        with contextlib.suppress(Exception):
            recipe = _without_secrets(sighting.recipe, public_strings, report)
            source = pasted.test(
                sighting.cls, recipe, sighting.method, plan.inputs, plan.specs, options
            )
            if len(source) > _LONGEST_TEST:
                return None
            pasted.run(source, tf_roundtrip)
            if _failed_stages(reports[0]) & _failed_stages(report):
                return source
        return None

    def _options_that_repeat(self, plan: Plan, report: Report) -> dict[str, Any]:
        """Return the options of `tf_roundtrip` that repeat the failure without the run's flags."""
        failed_formats = []
        for failure in report.failures:
            # These two name results, and are no formats that can be asked for.
            if failure.format not in ("config", "strict") and failure.format not in failed_formats:
                failed_formats.append(failure.format)

        options = dict(plan.options)
        if failed_formats:
            options["formats"] = failed_formats
        first_failure = report.failures[0]
        if first_failure.load_in:
            options["load_in"] = first_failure.load_in
        if first_failure.device != "cpu":
            options["device"] = first_failure.device
        if self.options["strict"] and not failed_formats:
            options["strict"] = True
            options["allow"] = _ALLOWED_FINDINGS
        return options


def _make_trial(sighting: Sighting, examination: _Examination) -> Trial:
    report = examination.report
    results = [ResultEntry(**vars(result)) for result in report.results]
    warnings = [WarningEntry(warning.id, warning.message) for warning in report.warnings]
    return Trial(
        test=sighting.test,
        off_default=sorted(sighting.off_default),
        parents=sighting.parents,
        check=CheckEntry(examination.label, results, warnings),
        pasted=examination.pasted_test,
    )


def _result_for_error(error: BaseException) -> Result:
    """Return the result of a check that raised, which is never a failure.

    A check reports the model's faults as results, so what it raises says nothing of them.
    """
    if isinstance(error, (SetupError, PluginError)):
        reason = str(error)
    elif isinstance(error, UsageError):
        # The way in which the tests use the class gives no instance to check.
        return Result("round trip", "skipped", message=str(error))
    else:
        reason = blame.traceback_of(error)
    return Result("round trip", UNCHECKED, message=f"{NOT_CHECKED}: {reason}")


def _construct_again(sighting: Sighting) -> object:
    """Return a new instance from the test's arguments, or None if those are not known."""
    try:
        if sighting.make:
            return sighting.make()
        if sighting.recipe:
            return pasted.construct(sighting.recipe)
        return None
    except SystemExit:
        if sighting.instance is not None:
            raise  # The test's own construction has succeeded.
        raise _NoInstance from None
    except Exception:
        raise _NoInstance from None


def _was_constructed_differently(subject: object, new_instance: object) -> bool:
    """Whether the two differ in an attribute that only a constructor sets.

    They do if the test had patched something that the constructor reads.
    """
    return any(change.is_derived for change in lost_settings.between(subject, new_instance))


def _unregistered_by_format(report: Report) -> dict[str, Diagnosis]:
    """Return the diagnosis of each format that failed because Keras did not know a class."""
    # A format has a result for each device and interpreter. Its last diagnosis counts.
    diagnoses = {}
    for failure in report.failures:
        if failure.diagnosis:
            diagnoses[failure.format] = failure.diagnosis
    unregistered = {}
    for format, diagnosis in diagnoses.items():
        if diagnosis.id == _UNREGISTERED:
            unregistered[format] = diagnosis
    return unregistered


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


def _label(sighting: Sighting, public_strings: Collection[str]) -> str:
    """Return the constructor call that names the instance in messages, without secrets."""

    def source_of(string: str) -> str:
        if privacy.is_public(string, public_strings):
            return repr(string)
        return secrets.placeholder(string)

    label = f"{sighting.cls.__name__}(...)"
    if sighting.recipe:
        with contextlib.suppress(Exception):
            recipe = expressions.with_strings(sighting.recipe, source_of)
            label = Writer(may_shorten=True).text(recipe)
    if len(label) > _LONGEST_LABEL:
        return f"{label[: _LONGEST_LABEL - 4]}...)"
    return label
