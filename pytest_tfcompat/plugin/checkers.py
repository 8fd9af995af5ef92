"""The objects that the `tf_roundtrip` and `tf_train_step` fixtures give.

They merge a call's arguments with the test's markers and the run's flags, run the check, note it
in the test's ledger, and turn its report into the test's outcome. The checks are in `checks/`.
"""

from __future__ import annotations

import functools
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping

import pytest

from .. import options
from ..bundle.tree import Tree
from ..errors import blame
from ..formats import bytecode, table
from ..formats.base import Format
from ..options import Names, Places, Tolerance
from ..pipeline.request import (
    CHECK_LOCK,
    DEFAULT_EXPLAIN,
    Request,
    given_among,
    is_path,
    options_among,
    parse,
    refusing_unknown,
)
from ..results import (
    Report,
    RoundTripError,
    UsageError,
)
from . import baseline_folders, known_failures, ledger, markers, progress, settings

if TYPE_CHECKING:
    from ..checks.model_files import ModelFile

__tracebackhide__ = True


class _Checker:
    """What the two fixtures share. `device` is the one in the test's id, if it has one."""

    def __init__(self, item: pytest.Item, device: str | None) -> None:
        self._item = item
        self._device_in_id = device
        self._settings = item.config.stash[settings.KEY]

    def _choose_devices(self, argument: object) -> list[str | None]:
        """Return the devices to check on, where None stands for wherever the model is."""
        if argument is not None:
            device = options.device(argument)
            if self._device_in_id not in (None, device):
                problem = f"device={argument!r} contradicts this test's id"
                raise UsageError(f"{problem}, which is for {self._device_in_id}")
            return [device]
        if self._device_in_id:
            return [self._device_in_id]

        listed = markers.selected_values(self._item, "tf_devices") or self._settings.devices or []
        ledger.for_test(self._item).listed_devices.update(listed)
        if not listed:
            return [None]
        return list(listed)

    def _run_and_record(self, subject: object, run: Callable[[], Iterator[Report]]) -> Report:
        """Merge the reports that `run` yields, and note the result in the test's ledger.

        Raises `UsageError` if something could not be checked and nothing failed.
        """
        try:
            with CHECK_LOCK, blame.naming_own_faults(), progress.shown(
                self._item.config
            ) as activity:
                reports = list(run())
        except UsageError as error:
            refusal = Report.refused(error)
            ledger.for_test(self._item).add(_display_name(subject), refusal, [False], {})
            # A new exception drops the plugin's frames, which tell the user nothing.
            raise UsageError(str(error)) from None

        report = Report.merged(reports)
        known = [known_failures.is_known(self._item, result) for result in report.results]
        ledger.for_test(self._item).add(_display_name(subject), report, known, activity.seconds)
        if report.unchecked and not report.failures:
            raise UsageError.from_report(report)
        return report

    def _require_success(self, report: Report) -> Report:
        """Fail the test on a failure that no marker expects, and skip it if all was skipped."""
        unexpected = [
            result for result in report.failures if not known_failures.is_known(self._item, result)
        ]
        if unexpected:
            remarks = []
            for result in unexpected:
                remark = known_failures.mismatch_remark(self._item, result)
                if remark:
                    remarks.append(remark)
            raise RoundTripError(report, *remarks)
        if report.unchecked:
            raise UsageError.from_report(report)
        if all(result.status == "skipped" for result in report.results):
            markers.skip(str(report))
        return report


class RoundTrip(_Checker):
    """The type of the `tf_roundtrip` fixture. Its `__call__` documents the options.

    The fixture makes it, with the format and device in the test's id.
    """

    def __init__(
        self,
        item: pytest.Item,
        folders: pytest.TempPathFactory,
        format: str | Format | None,
        device: str | None,
    ) -> None:
        super().__init__(item, device)
        self._temp_folders = folders
        self._format_in_id = format

    @refusing_unknown
    def __call__(
        self,
        subject: object,
        inputs: Tree = None,
        *,
        formats: table.Formats = None,
        method: str | None = None,
        targets: Tree = None,
        callbacks: Callable[[], object] | None = None,
        rtol: Tolerance = None,
        atol: Tolerance = None,
        random_outputs: Names | bool = None,
        nudge: bool = True,
        custom_objects: Mapping[str, object] | None = None,
        rebuild: Callable[[], object] | None = None,
        device: str | None = None,
        load_device: str | None = None,
        load_in: Places = None,
        isolation: str | None = None,
        timeout: float | None = None,
        allow: Names = (),
        batches: int | None = None,
        strict: bool | None = None,
    ) -> Report:
        """Save the model in each format, load it in a fresh process, and compare the two.

        An option that is left out comes from the test's markers or the run's flags, where those
        set it. The test is skipped if all formats were skipped. docs/reference.md has the details.

        Args:
            subject: A Keras model or layer, a `tf.Module`, a `tf.function`, a `SessionModel`, a
                loss, metric, optimizer or the like, a function without arguments that builds one
                of those, or the path of a saved model.
            inputs: Arrays, tensors or `TensorSpec`s in any nesting, a `Call` for several
                arguments, or a dataset. Default: seeded inputs that are valid for the model.
            formats: Names or `Format` objects. Default: the native file, `saved_model` and
                `frozen`.
            method: The method or signature to call.
            targets: Labels with which to check that training resumes after loading. `True` takes
                them from the dataset.
            callbacks: A module-level function, or a `partial` of one, that returns Keras callbacks.
                With `targets`, a `fit` that is interrupted, loaded and given new callbacks must go
                on as the uninterrupted one does.
            rtol: The tolerance relative to the largest value of an output: a number, or a dict by
                output name. The default depends on the dtype and the format.
            atol: The absolute tolerance: a number, or a dict by output name.
            random_outputs: The names of the outputs that differ between calls by design, or `True`
                for all. They must keep their shape and dtype, stay finite and still vary.
            nudge: `False` saves the weights exactly as they are, without moving them first.
            custom_objects: Classes and functions by name, as Keras's `load_model` takes them.
            rebuild: A function that builds the empty model for `weights` and `checkpoint`.
                Default: the subject if it is a builder, else the model's config.
            device: Where the original runs: `"cpu"`, `"gpu"`, or a name such as `"/GPU:1"`.
                Default: where the model is.
            load_device: Where the loaded model runs. Default: `device` if given, else the CPU.
            load_in: Another Python, environment or TensorFlow version to load in, or a list.
            isolation: `"process"`, the default, or `"none"` to load in the test's own process.
            timeout: Seconds for each load, and for each call of the original. Default: 300.
            allow: The ids of findings that are intended. Also `"gradients"`, `"serving"`,
                `"state"`, `"training"`, `"variants"` and `"weights"`, which leave out that part of
                the comparison, and `"bytecode"` and `"writes-file"`, for a file that you trust.
            batches: How many batches of a dataset to try. Default: 1.
            strict: `True` makes each warning that is not allowed a failure.

        Returns:
            The report, with a result for each format and any warnings.

        Raises:
            RoundTripError: A format failed, and no `tf_known_failure` expects that.
            UsageError: An argument is wrong, or something could not be checked.
        """
        report = self.check(subject, inputs, **options_among(locals()))
        return self._require_success(report)

    @refusing_unknown
    def check(
        self,
        subject: object,
        inputs: Tree = None,
        *,
        formats: table.Formats = None,
        method: str | None = None,
        targets: Tree = None,
        callbacks: Callable[[], object] | None = None,
        rtol: Tolerance = None,
        atol: Tolerance = None,
        random_outputs: Names | bool = None,
        nudge: bool = True,
        custom_objects: Mapping[str, object] | None = None,
        rebuild: Callable[[], object] | None = None,
        device: str | None = None,
        load_device: str | None = None,
        load_in: Places = None,
        isolation: str | None = None,
        timeout: float | None = None,
        allow: Names = (),
        batches: int | None = None,
        strict: bool | None = None,
    ) -> Report:
        """Make the round trip and return its report, whether or not the model survives.

        The arguments are those of `tf_roundtrip(...)`, which `RoundTrip.__call__` documents.

        Raises:
            UsageError: An argument is wrong, or something could not be checked and nothing failed.
        """
        from ..checks import roundtrip

        arguments = options_among(locals())

        def run() -> Iterator[Report]:
            requests = self._make_requests(arguments)
            shared_inputs = _shared_between(requests, inputs)
            for request in requests:
                yield roundtrip.check(subject, shared_inputs, request, self._bundle_root())

        return self._run_and_record(subject, run)

    @refusing_unknown
    def baseline(
        self,
        subject: object,
        inputs: Tree = None,
        *,
        name: str | None = None,
        formats: table.Formats = None,
        method: str | None = None,
        targets: Tree = None,
        rtol: Tolerance = None,
        atol: Tolerance = None,
        random_outputs: Names | bool = None,
        nudge: bool = True,
        custom_objects: Mapping[str, object] | None = None,
        rebuild: Callable[[], object] | None = None,
        device: str | None = None,
        load_device: str | None = None,
        load_in: Places = None,
        isolation: str | None = None,
        timeout: float | None = None,
        allow: Names = (),
        batches: int | None = None,
        strict: bool | None = None,
    ) -> Report:
        """Check the files that `--tf-update-baselines` saved for this test, and today's code.

        The old files must still give the old outputs, and so must today's model with the old
        weights. The options that are not listed here, the result and the exceptions are those of
        `tf_roundtrip(...)`, which `RoundTrip.__call__` documents. See also docs/baselines.md.

        Args:
            subject: Today's model, a function that builds it, or the path of a trained file.
            inputs: The inputs with which a new baseline is written. One that exists has its own.
            name: Tells the baselines of one test apart, if it has several.
        """
        from ..checks import baseline, roundtrip

        arguments = options_among(locals())
        # Whatever --tf-isolation says, a baseline is not loaded in the test's own process.
        arguments["isolation"] = isolation or "process"

        def run() -> Iterator[Report]:
            test_ledger = ledger.for_test(self._item)
            folder, test = baseline_folders.claim(self._item, name, test_ledger.baselines)
            if_missing = functools.partial(baseline_folders.advice_if_renamed, folder, self._item)
            if self._settings.replace_baselines:
                must_write = True
                replaced = test_ledger.replaced
            else:
                must_write = self._settings.update_baselines and baseline.is_missing(folder)
                replaced = None

            for request in self._make_requests(arguments):
                no_gpu_report = roundtrip.report_if_gpu_missing(request)
                root = self._bundle_root()
                if no_gpu_report is not None:
                    yield no_gpu_report
                elif must_write:
                    yield baseline.write(folder, test, subject, inputs, request, root, replaced)
                    must_write = False  # The other devices check what this one has written.
                else:
                    yield baseline.check(folder, subject, request, root, if_missing)

        return self._require_success(self._run_and_record(subject, run))

    @refusing_unknown
    def matches(
        self,
        subject: object,
        reference: object,
        inputs: Tree = None,
        *,
        reference_in: str | os.PathLike[str] | None = None,
        top1: float | None = None,
        labels: Tree = None,
        max_drop: float | None = None,
        interface_only: bool = False,
        method: str | None = None,
        targets: Tree = None,
        rtol: Tolerance = None,
        atol: Tolerance = None,
        random_outputs: Names | bool = None,
        custom_objects: Mapping[str, object] | None = None,
        device: str | None = None,
        load_in: Places = None,
        isolation: str | None = None,
        timeout: float | None = None,
        allow: Names = (),
        batches: int | None = None,
        strict: bool | None = None,
    ) -> Report:
        """Check that two models, each with its own weights, give the same outputs.

        The options that are not listed here, the result and the exceptions are those of
        `tf_roundtrip(...)`, which `RoundTrip.__call__` documents. See also docs/matching.md.

        Args:
            subject: The model under test, a function that builds it, or the path of a file.
            reference: The model that it must agree with, in any of the same forms.
            inputs: The inputs for both. Default: generated ones.
            reference_in: Another Python, environment or TensorFlow version to run the reference
                in, which must then be a path or a builder.
            top1: For a quantised model: the share of the rows that must keep their top class.
            labels: For a retrained model: the true class of each row, or a dict of those by
                output name. `True` takes them from the dataset.
            max_drop: The share of the labelled rows by which the accuracy may fall. Default: 0.
            interface_only: `True` compares only what a client relies on, and no values.
            targets: Labels with which to compare the loss and gradients of compiled Keras models.
            load_in: Like `reference_in`, for a subject that is a path.
        """
        from ..checks import match
        from ..checks.gate import Gate

        arguments = options_among(locals())
        if reference_in is not None:
            arguments["isolation"] = isolation or "process"

        def run() -> Iterator[Report]:
            gate = Gate.parse(top1, labels, max_drop, interface_only)
            requests = self._make_requests(arguments, has_formats=False)
            shared_inputs = _shared_between(requests, inputs)
            for request in requests:
                if load_in is None and not is_path(subject):
                    # --tf-load-in applies to files, and this subject is a live model.
                    request = replace(request, load_in=[])
                root = self._bundle_root()
                yield match.check(
                    subject, reference, shared_inputs, request, reference_in, root, gate
                )

        return self._require_success(self._run_and_record(subject, run))

    def _check_model_file(self, file: ModelFile) -> Report:
        """The whole of a test that `--tf-models` has made."""
        from ..checks import model_file

        def run() -> Iterator[Report]:
            arguments, inputs = model_file.arguments_for(file, self._settings.formats)
            baselines = model_file.Baselines.from_flags(
                self._settings.update_baselines, self._settings.replace_baselines
            )
            root, replaced = self._bundle_root(), ledger.for_test(self._item).replaced
            for request in self._make_requests(arguments):
                yield model_file.check(file, inputs, request, root, baselines, replaced)
                baselines = model_file.Baselines.CHECK  # Other devices check what is written.

        return self._require_success(self._run_and_record(file.path, run))

    def _make_requests(self, arguments: dict[str, Any], has_formats: bool = True) -> list[Request]:
        """Return a request for each device, from a call's options and the markers and flags."""
        given = {name: value for name, value in arguments.items() if value is not None}
        # Refuse a wrong value before the settings are merged in.
        parse(**{**arguments, "load_in": None})

        merged = {**self._defaults_from_flags(given), **given}
        merged["formats"] = self._choose_formats(given.get("formats")) if has_formats else None
        requests = []
        for device in self._choose_devices(given.get("device")):
            request = parse(**{**merged, "device": device})
            request = replace(request, given=given_among(given))
            requests.append(self._with_run_settings(request))
        return requests

    def _defaults_from_flags(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the options that flags set, without those that would contradict the call's."""
        defaults = {
            "isolation": self._settings.isolation,
            "timeout": self._settings.timeout,
            "load_in": self._settings.load_in,
            "strict": self._settings.strict,
        }
        # load_in= overrides --tf-isolation=none, and isolation="none" overrides --tf-load-in.
        if "load_in" in given:
            defaults["isolation"] = None
        if "isolation" in given and options.isolation(given["isolation"]) == "none":
            defaults["load_in"] = None
        return defaults

    def _with_run_settings(self, request: Request) -> Request:
        """Add the settings that no option of a call overrides."""
        if self._settings.allow_bytecode:
            request = replace(request, allow=[*request.allow, bytecode.ALLOWED])
        explain = DEFAULT_EXPLAIN if self._settings.explain is None else self._settings.explain
        return replace(request, require_gpu=self._settings.require_gpu, explain=explain)

    def _choose_formats(self, argument: table.Formats) -> table.Formats:
        """Return the formats to check, or None for the default ones."""
        if argument is not None:
            formats = table.parse(argument)
            if self._format_in_id:
                name_in_id = table.name_of(self._format_in_id)
                if {table.name_of(format) for format in formats} != {name_in_id}:
                    problem = f"formats={argument!r} contradicts this test's id"
                    raise UsageError(f"{problem}, which is for {name_in_id}")
            return formats
        if self._format_in_id:
            return [self._format_in_id]

        ledger.for_test(self._item).used_default_formats = True
        return markers.selected_values(self._item, "tf_formats") or self._settings.formats

    def _bundle_root(self) -> Path:
        """Return the folder under which the checks make their bundles."""
        try:
            return self._temp_folders.getbasetemp()
        except OSError as error:
            raise UsageError(f"cannot write a bundle to pytest's temp folder: {error}") from None


class TrainStep(_Checker):
    """The type of the `tf_train_step` fixture. Its `__call__` documents the arguments."""

    def __call__(
        self,
        model: object,
        inputs: Tree = None,
        targets: Tree = None,
        *,
        sample_weight: Tree = None,
        allow: Names = (),
    ) -> Report:
        """Try one step of training and of evaluation, eagerly and traced, and then undo them.

        docs/verdicts.md lists what the check can find.

        Args:
            model: A compiled Keras model, or a function that builds one. For graph-mode code, the
                loss tensor alone.
            inputs: One batch, or a dataset, which may also give the targets and sample weights.
            targets: The labels. Leave them out for a GAN or an autoencoder.
            sample_weight: The weight of each sample, as `fit` takes it.
            allow: The ids of findings that are intended, such as `"no-gradient"`.

        Returns:
            The report. A finding that could be intended is among its warnings.

        Raises:
            RoundTripError: A step is certainly wrong.
            UsageError: An argument is wrong, or something could not be checked.
        """
        report = self.check(model, inputs, targets, sample_weight=sample_weight, allow=allow)
        return self._require_success(report)

    def check(
        self,
        model: object,
        inputs: Tree = None,
        targets: Tree = None,
        *,
        sample_weight: Tree = None,
        allow: Names = (),
    ) -> Report:
        """Try the steps and return the report, whatever was found.

        The arguments are those of `tf_train_step(...)`, which `TrainStep.__call__` documents.

        Raises:
            UsageError: An argument is wrong, or something could not be checked and nothing failed.
        """
        from ..checks import roundtrip
        from ..subjects.inputs import replayable
        from ..train_step import findings, step

        def run() -> Iterator[Report]:
            shared_inputs = replayable(inputs, 1)
            for device in self._choose_devices(None):
                request = parse(device=device, strict=self._settings.strict)
                request = replace(request, require_gpu=self._settings.require_gpu)
                no_gpu_report = roundtrip.report_if_gpu_missing(
                    replace(request, formats=[findings.FORMAT])
                )
                if no_gpu_report is not None:
                    yield no_gpu_report
                else:
                    yield step.check(model, shared_inputs, targets, sample_weight, allow, request)

        return self._run_and_record(model, run)


def _shared_between(requests: list[Request], inputs: Tree) -> Tree:
    """Return inputs that give each device's request the same batches, even from a generator."""
    from ..subjects.inputs import replayable

    return replayable(inputs, requests[0].batches)


def _display_name(subject: Any) -> str:
    """Return the name under which the summary and the JSON report list the subject."""
    if is_path(subject):
        return Path(subject).name
    subject = getattr(subject, "func", subject)  # A `functools.partial` goes by its function.
    for attribute in ("__name__", "name"):
        name = getattr(subject, attribute, None)
        if isinstance(name, str):
            return name
    return type(subject).__name__
