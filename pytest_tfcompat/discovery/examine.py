"""Checks one instance that a test used, as its author would with `tf_roundtrip`.

`Examiner` has the steps in the order in which they nest. It chooses the process to load in,
confines the class's code, and picks an instance, whose round trip `trips.py` makes. A new failure
then gets its cause and a test to paste. After a pass, it looks for what the tests do not show.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import tempfile
from dataclasses import dataclass, field, replace
from typing import Any, ContextManager, Iterator

import tensorflow as tf

from .. import versions
from ..bundle import retention
from ..bundle.confinement import Confinement, SentPatch
from ..checks import conclusion
from ..errors import blame
from ..findings.kinds import FailsInParent, Finding, LoadedInPlace
from ..isolation import interpreter
from ..isolation.scratch import temporary_files_in
from ..pipeline.request import parse
from ..pipeline.surroundings import quiet, silenced
from ..report import activity, sentences
from ..report.runs import CheckEntry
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
from ..subjects import layers, limits, objects
from ..subjects.confinement import writes
from ..subjects.description import lost_settings, privacy
from ..subjects.state.globals import preserved
from . import code_paths, leftovers, package_state, pasted, repeating, shared_faults, stored_configs
from .findings import FORMATS_WITH_CONFIG, Trial
from .plans import Plan
from .sightings import Sighting
from .trips import Trips
from .variations import Variations
from .watch import Watcher

#: Each part of a trial may take as long as this many loads.
_LOADS_PER_TRIAL = 3


class _NoInstance(Exception):
    """The sighting gives nothing to check.

    Its constructor raises, as a test of its errors wants it to, or it is a model that is not
    functional and that no test called, or a variation that is not meant for a model.
    """


@dataclass
class _Examination:
    report: Report
    #: The source of the constructor call.
    label: str
    #: With a failure: the source of a test that was seen to repeat it, if there is one.
    pasted_test: str | None = None
    #: After a pass: the variations of the instance that are to be checked too.
    further: list[Sighting] = field(default_factory=list)
    #: The classes of the instance and of its parts.
    classes: set[type] = field(default_factory=set)


@dataclass(frozen=True)
class Examiner:
    """Checks the sightings of one class."""

    watcher: Watcher
    trips: Trips
    #: The seconds for experiments on a new failure.
    explain: float
    #: Whether `tf_discover_known` has the class, so that none of its failures is new.
    is_listed: bool

    def examine(self, sighting: Sighting) -> Trial | None:
        """Check the sighting. Return None if there was no instance to check after all."""
        try:
            # A config's check loads nowhere, and must not hide that a flag names no interpreter.
            for name in self.trips.options["load_in"]:
                interpreter.find(name, tell_of_wait=activity.tell)
            examination = self._examine_where_patches_hold(sighting)
        except _NoInstance:
            return None
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if sighting.varied:
                return None  # The instance does not run with the value that the plugin chose.
            report = Report([_result_for_error(error)])
            examination = _Examination(report, repeating.label(sighting, ()))
            if report.unchecked:
                self.trips.candidates.is_given_up = True
        self.trips.candidates.waiting += examination.further
        return self._make_trial(sighting, examination)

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

        if self.trips.options["load_in"]:
            raise UsageError(reason)
        in_this_process = replace(self, trips=self.trips.with_options(isolation="none"))
        examination = in_this_process._examine_confined(sighting, [])
        # A loss and the like, which has no method, is rebuilt in this process in any case.
        if self.trips.options["isolation"] != "none" and sighting.method is not None:
            examination.report.warnings.append(sentences.notice(LoadedInPlace(reason)))
        return examination

    def _examine_confined(self, sighting: Sighting, patches: list[SentPatch]) -> _Examination:
        """Examine under the test's circumstances, and a ban on writing files."""
        packages = self.watcher.packages
        root = self._real_bundle_root()
        # This folder is not removed, since AutoGraph reads its generated files again later.
        scratch = os.path.join(root, "tfcompat_scratch")
        os.makedirs(scratch, exist_ok=True)
        bundle_prefix = os.path.join(root, "tfcompat-")
        confinement = Confinement(packages.names, [scratch, bundle_prefix], patches)

        with contextlib.ExitStack() as stack:
            stack.enter_context(quiet())
            stack.enter_context(silenced())
            stack.enter_context(preserved())
            stack.enter_context(package_state.preserved(sighting, packages))
            stack.enter_context(temporary_files_in(scratch))
            stack.enter_context(sighting.circumstances.restored(packages.names, scratch))
            stack.enter_context(writes.refused(confinement))
            stack.enter_context(limits.refusing_exits())
            stack.enter_context(sighting.precision.in_force())
            trips = replace(self.trips, confinement=confinement, is_variation=bool(sighting.varied))
            return replace(self, trips=trips)._examine_instance(sighting)

    def _real_bundle_root(self) -> str:
        temp_folder = os.path.realpath(tempfile.gettempdir())
        root = self.trips.bundle_root or retention.folder_of_this_run(temp_folder, os.getpid())
        return os.path.realpath(root)

    def _time_limit(self) -> ContextManager[None]:
        return limits.within(_LOADS_PER_TRIAL * parse(**self.trips.options).timeout, "its check")

    def _examine_instance(self, sighting: Sighting) -> _Examination:
        with self._time_limit():
            subject = self._choose_subject(sighting)
            public_strings = privacy.public_strings(subject)
            trips = self._trips_for(subject, sighting)
            subject, plan, report = self._check_and_confirm(trips, subject, sighting)
        if sighting.config_check_allows and _runs_only_eagerly(subject, report):
            raise _NoInstance
        examination = _Examination(report, repeating.label(sighting, public_strings))
        examination.classes = {type(part) for part in objects.reachable(subject)}

        # The verdict so far stands, however long the rest takes and whatever it raises.
        with _ignoring_all_but_interrupts(), self._time_limit():
            # A constructor that has ended a fresh process is not run again in this one.
            if self._has_new_failure(report) and not report._lost_a_process:
                plan, examination.report = self._confirmed(trips, subject, sighting, plan, report)
                if self._has_new_failure(examination.report) and not sighting.is_traced_in_parent:
                    examination.pasted_test = repeating.test_source(
                        trips, sighting, plan, examination.report, public_strings
                    )
            # An instance that another class makes gets only the arguments that this gives it.
            is_public = sighting.is_made_by_test or not sighting.parents
            if _holds_config(examination.report) and is_public and not sighting.varied:
                self._look_beyond_the_tests(examination, subject, sighting, plan)
        return examination

    def _trips_for(self, subject: object, sighting: Sighting) -> Trips:
        """Tracing and the variants take most of the time, so each kind of graph gets them once."""
        if sighting.config_check_allows:
            trips = self.trips.allowing(sighting.config_check_allows)
            return trips.without_graphs(subject) if layers.is_layer(subject) else trips
        if not layers.is_layer(subject):
            return self.trips
        sighting.layer_classes = frozenset(type(layer) for _, layer in layers.walk(subject))
        awaits_known = self._awaits_known()
        sighting.is_traced_in_parent = not awaits_known and self._is_excused_by_parent(sighting)
        if sighting.is_traced_in_parent:
            # The parent's check has tried the variants too.
            return self.trips.without_graphs(subject).without_variants()
        with code_paths.recording(self.watcher.packages) as sighting.instructions:
            self.trips.call_once(subject, sighting)
        if awaits_known or not self.trips.candidates.has_traced_like(sighting):
            return self.trips
        trips = self.trips.without_graphs(subject)
        # An argument that the config lacks may show only on other inputs.
        return trips.without_variants() if _stores(subject, sighting.off_default) else trips

    def _is_excused_by_parent(self, sighting: Sighting) -> bool:
        """Whether a failure would only warn, as the instance is a part of a class that survives."""
        return not self.trips.options["strict"] and self.watcher.has_surviving_parent(sighting)

    def _awaits_known(self) -> bool:
        """Whether a known failure of a graph has yet to show. If it never does, it is stale."""
        trials = self.trips.candidates.findings.trials
        results = [result for trial in trials for result in trial.check.results]
        for known in self.trips.override.known:
            if known.format not in FORMATS_WITH_CONFIG and not any(map(known.explains, results)):
                return True
        return False

    def _is_known(self, result: Result) -> bool:
        return any(known.explains(result) for known in self.trips.override.known)

    def _has_new_failure(self, report: Report) -> bool:
        return not self.is_listed and not all(map(self._is_known, report.failures))

    def _confirmed(
        self, trips: Trips, subject: object, sighting: Sighting, plan: Plan, report: Report
    ) -> tuple[Plan, Report]:
        """Check the failed formats again: in a new process, and with experiments on the cause."""
        formats = repeating.failed_formats(report)
        in_doubt = trips.formats_of_kept_child(report)
        # A failure that only warns is not worth experiments.
        explain = 0.0 if sighting.is_traced_in_parent else self.explain
        if not (formats and explain) and not in_doubt:
            return plan, report
        afresh = replace(trips, explain=explain, kept_child=None)
        repeat = afresh.repeating(report).with_options(formats=formats)
        plan, again = repeat.check(subject, sighting)
        redone = repeating.failed_formats(again)
        if not in_doubt.issubset(redone):
            # An earlier load has caused the failure, which then kept the check from going on.
            return afresh.check(subject, sighting)
        # Any other failure stays one, even if it does not come again.
        results = [result for result in again.results if result.format in redone]
        results += [result for result in report.results if result.format not in redone]
        merged = Report.merged([report, again])
        merged.results = results
        return plan, merged

    def _look_beyond_the_tests(
        self, examination: _Examination, subject: object, sighting: Sighting, plan: Plan
    ) -> None:
        """Each step adds to the examination at once, so that an error in the next loses nothing."""
        self._add_findings(examination, self._try_in_parent(subject, plan))
        if sighting.construction is None or not hasattr(subject, "get_config"):
            return
        variations = Variations(sighting, self.trips, self.watcher.packages)
        self._add_findings(examination, variations.lost_of_keras(subject))
        room = self.trips.candidates.room_for_variations
        for variation in itertools.islice(variations.worth_a_check(), room):
            examination.further.append(variation)

    def _add_findings(self, examination: _Examination, findings: list[Finding]) -> None:
        judged = conclusion.concluded([], findings, parse(**self.trips.options))
        examination.report = Report.merged([examination.report, judged])

    def _try_in_parent(self, subject: object, plan: Plan) -> list[Finding]:
        candidates = self.trips.candidates
        if candidates.was_tried_in_parent or not versions.is_keras_3(subject):
            return []
        if not layers.is_layer(subject) or "method" in plan.options:
            return []
        from . import building_parent

        parent = building_parent.around_copy_of(subject, plan.inputs)
        if parent is None:
            return []
        candidates.was_tried_in_parent = True
        custom_objects = {**leftovers.custom_objects(subject), type(parent).__name__: type(parent)}
        options = {**plan.options, "custom_objects": custom_objects}
        trips = self.trips.with_options(formats="keras", load_in=None, strict=False)
        return (
            [FailsInParent()] if trips.round_trip(parent, plan.inputs, **options).failures else []
        )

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

    def _check_and_confirm(
        self, trips: Trips, subject: object, sighting: Sighting
    ) -> tuple[object, Plan, Report]:
        """Check the subject. Where a failure may be the test's doing, a new instance decides."""
        plan, report = trips.check(subject, sighting)
        if not report.failures or report._lost_a_process:
            return subject, plan, report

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
                return (new_instance, *trips.check(new_instance, sighting))
        if doubt:
            raise UsageError(doubt)
        return subject, plan, report

    def _make_trial(self, sighting: Sighting, examination: _Examination) -> Trial:
        report = examination.report
        is_known = [self._is_known(result) for result in report.results]
        new_failures = [failure for failure in report.failures if not self._is_known(failure)]
        return Trial(
            test=sighting.test,
            off_default=sorted(sighting.off_default),
            parents=sighting.parents,
            check=CheckEntry.from_report(examination.label, report, is_known),
            pasted=examination.pasted_test,
            may_need_other_tests=repeating.rests_on_project_state(report),
            varied=sighting.varied,
            faults=shared_faults.locate(new_failures, examination.classes, self.watcher.packages),
        )


@contextlib.contextmanager
def _ignoring_all_but_interrupts() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException:
        return


def _stores(layer: Any, arguments: frozenset[str]) -> bool:
    with blame.ignoring_model_errors():
        return arguments <= set(blame.call(layer.get_config))
    return False


def _runs_only_eagerly(subject: object, report: Report) -> bool:
    """Whether saving has failed although the config can be written, so no model can hold it."""
    if not any(failure.stage == "save" for failure in report.failures):
        return False
    with contextlib.suppress(Exception):
        stored_configs.read(subject)
        return True
    return False


def _holds_config(report: Report) -> bool:
    """Whether a format has passed that rebuilds the instance from its config."""
    for result in report.results:
        if result.status == "passed" and result.format in FORMATS_WITH_CONFIG:
            return True
    return False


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
