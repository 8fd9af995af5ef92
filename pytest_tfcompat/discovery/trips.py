"""Makes the round trip of one instance, with the options that its author would add.

It tries plans until one runs, declares random outputs, and passes `custom_objects`.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Sequence

from .. import options as option_values
from .. import versions
from ..bundle.confinement import Confinement
from ..bundle.tree import Tree
from ..checks import array_files, roundtrip
from ..checks.overrides import Override
from ..errors import blame, messages
from ..explain.suspects.custom_objects import UNREGISTERED_OBJECT
from ..findings.kinds import NotRegistered
from ..formats import registry, table
from ..formats.base import Format
from ..isolation.kept import KeptChild
from ..pipeline.prepare import ProvesNothing, call_once
from ..pipeline.request import parse
from ..pipeline.surroundings import leaving_no_trace
from ..probes.randomness import UndeclaredRandomness
from ..report import sentences
from ..results import Diagnosis, Report, UsageError
from ..subjects import layers
from ..subjects.kinds import adapt
from . import leftovers, methods
from .plans import Plan, plans_for
from .sightings import Candidates, Sighting

#: These findings are about how a model is deployed, or about a test's inputs, and not its class.
ALLOWED_FINDINGS = [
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


@dataclass(frozen=True)
class Trips:
    """The settings under which the instances of one class are checked."""

    #: The run's settings and the class's own, as arguments of `tf_roundtrip`.
    options: dict[str, Any]
    override: Override
    candidates: Candidates
    #: The devices to check on, where None stands for wherever the model is.
    devices: Sequence[str | None]
    require_gpu: bool
    #: The folder under which the checks make their bundles, if pytest has one.
    bundle_root: Path | None
    #: None gives each load a new process.
    kept_child: KeptChild | None
    #: The seconds for experiments on a failure.
    explain: float = 0.0
    confinement: Confinement | None = None
    #: Whether the instance has a value that no test passes. No format need be able to hold that.
    is_variation: bool = False

    def with_options(self, **options: Any) -> Trips:
        return replace(self, options={**self.options, **options})

    def without_graphs(self, layer: object) -> Trips:
        """Leaves only the formats that hold a config, if there are any."""
        return self.with_options(formats=self._config_formats(layer) or self.options["formats"])

    def allowing(self, word: str) -> Trips:
        return self.with_options(allow=option_values.words([self.options.get("allow"), word]))

    def without_variants(self) -> Trips:
        return self.allowing("variants")

    def repeating(self, report: Report) -> Trips:
        """For a check that is only to show these failures again."""
        # A failure of the whole check, or under --tf-strict, does not say which call it is about.
        are_of_formats = all(failure.format in table.FORMATS for failure in report.failures)
        if are_of_formats and not report._failed_on_variant:
            return self.without_variants()
        return self

    def call_once(self, layer: object, sighting: Sighting) -> Tree:
        """Call the layer as a check would, and leave it as it was. Return None if it refuses."""
        inputs = plans_for(layer, sighting)[-1].inputs
        with leaving_no_trace(parse(**self.options)), contextlib.suppress(ProvesNothing):
            return call_once(adapt.adapt(layer), inputs)
        return None

    def formats_of_kept_child(self, report: Report) -> set[str]:
        """Return the failed formats that may have been loaded by a process that was not new."""
        formats = set()
        for failure in report.failures:
            was_loaded_here = failure.stage != "save" and not failure.load_in
            if was_loaded_here and failure.format in table.FORMATS:
                formats.add(failure.format)
        if self.options["isolation"] == "none":
            return set()
        return {name for name in formats if registry.facts_by_name(name).loads_code}

    def check(self, subject: object, sighting: Sighting) -> tuple[Plan, Report]:
        """Return the plan that has run, and its report."""
        plans = plans_for(subject, sighting)
        if self.override.inputs:
            inputs = array_files.read(self.override.inputs)
            plans = [Plan(inputs, {}) if plans[0].specs else replace(plans[0], inputs=inputs)]
        if self.override.targets:
            targets = array_files.read(self.override.targets)
            plans = [plan.with_options(targets=targets) for plan in plans]
        is_first, self.candidates.was_loaded = not self.candidates.was_loaded, True
        if is_first and self._is_likely_unregistered(subject):
            quick = self.without_graphs(subject).without_variants()
            plan, report = quick._run_first_plan_that_works(subject, sighting, plans)
            if report._lost_a_process:
                return plan, report
            for diagnosis in _unregistered_by_format(report).values():
                self.candidates.unregistered = diagnosis.cause
        if self.candidates.unregistered:
            custom_objects = leftovers.custom_objects(subject)
            plans = [plan.with_options(custom_objects=custom_objects) for plan in plans]
        plan, report = self._run_first_plan_that_works(subject, sighting, plans)
        plan, report = self._retry_with_custom_objects(subject, sighting, plan, report)
        if self.candidates.unregistered:
            report.warnings.append(sentences.notice(NotRegistered(self.candidates.unregistered)))
        return plan, report

    def round_trip(self, subject: object, inputs: Tree = None, **options: Any) -> Report:
        """Do what `tf_roundtrip.check` does, on the given device or else on each of the run's."""
        arguments = {**self.options, **options}
        arguments["allow"] = option_values.words([ALLOWED_FINDINGS, arguments.get("allow")])
        devices = [arguments.pop("device")] if "device" in arguments else self.devices
        reports = []
        for device in devices:
            request = replace(
                parse(**arguments, device=device),
                lenient=True,
                skips_unfit_formats=self.is_variation,
                require_gpu=self.require_gpu,
                confinement=self.confinement,
                kept_child=self.kept_child,
                explain=self.explain,
            )
            with blame.naming_own_faults():
                reports.append(roundtrip.check(subject, inputs, request, self.bundle_root))
        return Report.merged(reports)

    def _config_formats(self, layer: object) -> list[str | Format]:
        formats = table.parse(self.options["formats"] or registry.defaults(adapt.adapt(layer)))
        return [format for format in formats if table.resolve(format).facts.holds_config]

    def _is_likely_unregistered(self, subject: object) -> bool:
        """Whether a quick load should first show if the class needs `custom_objects`."""
        if self.options["strict"] or not layers.is_layer(subject):
            return False
        keras = versions.keras_api(versions.keras_flavour(subject))
        is_registered = type(subject) in keras.utils.get_custom_objects().values()
        return not is_registered and bool(self._config_formats(subject))

    def _run_first_plan_that_works(
        self, subject: object, sighting: Sighting, plans: list[Plan]
    ) -> tuple[Plan, Report]:
        *earlier_plans, last_plan = plans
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
        self.candidates.unregistered = next(iter(diagnoses.values())).cause
        merged = Report.merged([report, retry])
        merged.results = [*retry.results, *other_results]
        return plan, merged

    def _run_plan(self, subject: object, sighting: Sighting, plan: Plan) -> Report:
        if plan.specs is None:
            return self.round_trip(subject, plan.inputs, **plan.options)
        exported = methods.export(subject, str(sighting.method), plan.inputs, plan.specs)
        return self.round_trip(exported, methods.tensors_of(plan.inputs), **plan.options)


def _unregistered_by_format(report: Report) -> dict[str, Diagnosis]:
    """Return the diagnosis of each format that failed because Keras did not know a class."""
    # A format has a result for each device and interpreter. Its last diagnosis counts.
    diagnoses = {}
    for failure in report.failures:
        if failure.diagnosis:
            diagnoses[failure.format] = failure.diagnosis
    unregistered = {}
    for format, diagnosis in diagnoses.items():
        if diagnosis.id == UNREGISTERED_OBJECT.id:
            unregistered[format] = diagnosis
    return unregistered
