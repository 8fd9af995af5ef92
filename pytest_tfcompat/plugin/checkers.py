"""The objects that the `tf_roundtrip` and `tf_train_step` fixtures give."""

from __future__ import annotations

import functools
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping

import pytest

from .. import options
from ..errors import blame
from ..formats import table
from ..isolation import environments
from ..options import Names, Places, Tolerance
from ..pipeline.request import (
    DEFAULT_EXPLAIN,
    TURN,
    Request,
    given_among,
    is_path,
    options_among,
    parse,
    refusing_unknown,
)
from ..results import (
    NOT_CHECKED,
    UNCHECKED,
    WHOLE_CHECK,
    Report,
    Result,
    RoundTripError,
    UsageError,
)
from . import baseline_folders, known_failures, ledger, markers, progress, settings

__tracebackhide__ = True


class _Checker:
    def __init__(self, item: pytest.Item, device: str | None) -> None:
        self._item, self._device = item, device
        self._settings = item.config.stash[settings.KEY]

    def _devices(self, argument: Any) -> list[Any]:
        """None stands for wherever the model is."""
        if argument is None and self._device:
            return [self._device]
        if argument is None:
            listed = markers.in_one_test(self._item, "tf_devices") or self._settings.devices or []
            ledger.of(self._item).listed_devices.update(listed)
            return [*listed] or [None]
        device = options.device(argument)
        if self._device not in (None, device):
            own = self._device
            raise UsageError(f"device={argument!r} contradicts this test's id, which is for {own}")
        return [device]

    def _gather(self, subject: Any, run: Callable[[], Iterable[Report]]) -> Report:
        try:
            with TURN, blame.naming_own_faults(), progress.shown(self._item.config) as activity:
                reports = list(run())
        except UsageError as error:
            refusal = Result(WHOLE_CHECK, UNCHECKED, message=f"{NOT_CHECKED}: {error}")
            ledger.of(self._item).add(_name(subject), Report([refusal]), [False], {})
            # Raised anew to drop the plugin's frames, which tell the user nothing.
            raise UsageError(str(error)) from None
        report = Report.merged(reports)
        known = [known_failures.is_known(self._item, result) for result in report.results]
        ledger.of(self._item).add(_name(subject), report, known, activity.seconds)
        if report.unchecked and not report.failures:
            raise UsageError.of(report)
        return report

    def _demand(self, report: Report) -> Report:
        unknown = [one for one in report.failures if not known_failures.is_known(self._item, one)]
        if unknown:
            surprises = filter(None, (known_failures.surprise(self._item, one) for one in unknown))
            raise RoundTripError(report, *surprises)
        if report.unchecked:
            raise UsageError.of(report)
        if all(result.status == "skipped" for result in report.results):
            markers.skip(str(report))
        return report


class RoundTrip(_Checker):
    """The type of the `tf_roundtrip` fixture. docs/reference.md lists the options."""

    def __init__(
        self, item: pytest.Item, folders: pytest.TempPathFactory, format: Any, device: str | None
    ) -> None:
        super().__init__(item, device)
        self._folders, self._format = folders, format
        self._lenient = False
        environments.show_progress = functools.partial(progress.past_capture, item.config)

    @refusing_unknown
    def __call__(
        self,
        subject: Any,
        inputs: Any = None,
        *,
        formats: table.Formats = None,
        method: str | None = None,
        targets: Any = None,
        rtol: Tolerance = None,
        atol: Tolerance = None,
        random_outputs: Names | bool = None,
        nudge: bool = True,
        custom_objects: Mapping[str, Any] | None = None,
        rebuild: Callable[[], Any] | None = None,
        device: str | None = None,
        load_device: str | None = None,
        load_in: Places = None,
        isolation: str | None = None,
        timeout: float | None = None,
        allow: Names = (),
        batches: int | None = None,
        strict: bool | None = None,
    ) -> Report:
        """Raise `RoundTripError` unless the model survives every format."""
        return self._demand(self.check(subject, inputs, **options_among(locals())))

    @refusing_unknown
    def check(
        self,
        subject: Any,
        inputs: Any = None,
        *,
        formats: table.Formats = None,
        method: str | None = None,
        targets: Any = None,
        rtol: Tolerance = None,
        atol: Tolerance = None,
        random_outputs: Names | bool = None,
        nudge: bool = True,
        custom_objects: Mapping[str, Any] | None = None,
        rebuild: Callable[[], Any] | None = None,
        device: str | None = None,
        load_device: str | None = None,
        load_in: Places = None,
        isolation: str | None = None,
        timeout: float | None = None,
        allow: Names = (),
        batches: int | None = None,
        strict: bool | None = None,
    ) -> Report:
        """Return the report, whether or not the model survives."""
        from ..checks import roundtrip

        arguments = options_among(locals())

        def run() -> Iterable[Report]:
            for request, given in _with_inputs(self._requests(arguments), inputs):
                yield roundtrip.check(subject, given, request, self._bundles())

        return self._gather(subject, run)

    @refusing_unknown
    def baseline(
        self,
        subject: Any,
        inputs: Any = None,
        *,
        name: str | None = None,
        formats: table.Formats = None,
        method: str | None = None,
        targets: Any = None,
        rtol: Tolerance = None,
        atol: Tolerance = None,
        random_outputs: Names | bool = None,
        nudge: bool = True,
        custom_objects: Mapping[str, Any] | None = None,
        rebuild: Callable[[], Any] | None = None,
        device: str | None = None,
        load_device: str | None = None,
        load_in: Places = None,
        isolation: str | None = None,
        timeout: float | None = None,
        allow: Names = (),
        batches: int | None = None,
        strict: bool | None = None,
    ) -> Report:
        """Check against the files that `--tf-update-baselines` saved for this test and `name`."""
        from ..checks import baseline, roundtrip

        # Whatever --tf-isolation says, a baseline is never loaded in place.
        arguments = {**options_among(locals()), "isolation": isolation or "process"}

        def run() -> Iterable[Report]:
            claimed = ledger.of(self._item).baselines
            folder, owner = baseline_folders.claim(self._item, name, claimed)
            if_missing = functools.partial(baseline_folders.advice_if_renamed, folder, self._item)
            replaces = self._settings.replace_baselines
            writes = replaces or (self._settings.update_baselines and baseline.is_missing(folder))
            for request in self._requests(arguments):
                unchecked, parent = roundtrip.without_gpu(request), self._bundles()
                if unchecked is not None:
                    yield unchecked
                elif writes:
                    replaced = ledger.of(self._item).replaced if replaces else None
                    yield baseline.write(folder, owner, subject, inputs, request, parent, replaced)
                    writes = False
                else:
                    yield baseline.check(folder, subject, request, parent, if_missing)

        return self._demand(self._gather(subject, run))

    @refusing_unknown
    def matches(
        self,
        subject: Any,
        reference: Any,
        inputs: Any = None,
        *,
        reference_in: str | os.PathLike[str] | None = None,
        method: str | None = None,
        targets: Any = None,
        rtol: Tolerance = None,
        atol: Tolerance = None,
        random_outputs: Names | bool = None,
        custom_objects: Mapping[str, Any] | None = None,
        device: str | None = None,
        load_in: Places = None,
        isolation: str | None = None,
        timeout: float | None = None,
        allow: Names = (),
        batches: int | None = None,
        strict: bool | None = None,
    ) -> Report:
        """Raise `RoundTripError` unless the two, each with its own weights, answer alike."""
        from ..checks import match

        arguments = options_among(locals())
        if reference_in is not None:
            arguments["isolation"] = isolation or "process"

        def run() -> Iterable[Report]:
            for request, given in _with_inputs(
                self._requests(arguments, has_formats=False), inputs
            ):
                if load_in is None and not is_path(subject):
                    request = replace(request, load_in=[])  # --tf-load-in is about files.
                yield match.check(subject, reference, given, request, reference_in, self._bundles())

        return self._demand(self._gather(subject, run))

    def _requests(self, arguments: dict[str, Any], has_formats: bool = True) -> list[Request]:
        chosen = self._settings
        given = {name: value for name, value in arguments.items() if value is not None}
        # Refuse a wrong value before the settings are merged in.
        parse(**{**arguments, "load_in": None})
        from_flags = "isolation", "timeout", "load_in", "strict"
        defaults = {name: getattr(chosen, name) for name in from_flags}
        # load_in= overrides --tf-isolation=none, and isolation="none" overrides --tf-load-in.
        if "load_in" in given:
            defaults["isolation"] = None
        if "isolation" in given and options.isolation(given["isolation"]) == "none":
            defaults["load_in"] = None
        formats = self._formats(given.get("formats")) if has_formats else None
        merged = {**defaults, **given, "formats": formats}
        parsed = (parse(**{**merged, "device": one}) for one in self._devices(given.get("device")))
        required, lenient, named = chosen.require_gpu, self._lenient, given_among(given)
        if chosen.allow_bytecode:
            parsed = (replace(one, allow=[*one.allow, "bytecode"]) for one in parsed)
        budget = DEFAULT_EXPLAIN if chosen.explain is None else chosen.explain
        return [
            replace(one, require_gpu=required, lenient=lenient, explain=budget, given=named)
            for one in parsed
        ]

    def _formats(self, argument: Any) -> Any:
        if argument is None:
            ledger.of(self._item).used_default_formats |= self._format is None
            if self._format:
                return [self._format]
            return markers.in_one_test(self._item, "tf_formats") or self._settings.formats
        chosen = table.parse(argument)
        own = self._format and table.name_of(self._format)
        if own and set(map(table.name_of, chosen)) != {own}:
            raise UsageError(f"formats={argument!r} contradicts this test's id, which is for {own}")
        return chosen

    def _bundles(self) -> Path:
        try:
            return self._folders.getbasetemp()
        except OSError as error:
            raise UsageError(f"cannot write a bundle to pytest's temp folder: {error}") from None


class TrainStep(_Checker):
    """The type of the `tf_train_step` fixture."""

    def __call__(
        self,
        model: Any,
        inputs: Any = None,
        targets: Any = None,
        *,
        sample_weight: Any = None,
        allow: Names = (),
    ) -> Report:
        """Raise `RoundTripError` if a step of training or evaluation is certainly wrong."""
        report = self.check(model, inputs, targets, sample_weight=sample_weight, allow=allow)
        return self._demand(report)

    def check(
        self,
        model: Any,
        inputs: Any = None,
        targets: Any = None,
        *,
        sample_weight: Any = None,
        allow: Names = (),
    ) -> Report:
        """Return the report, whatever was found."""
        from ..checks import roundtrip
        from ..subjects.inputs import replayable
        from ..train_step import findings, step

        def run() -> Iterable[Report]:
            given = replayable(inputs, 1)
            for device in self._devices(None):
                request = replace(
                    parse(device=device, strict=self._settings.strict),
                    require_gpu=self._settings.require_gpu,
                )
                unchecked = roundtrip.without_gpu(replace(request, formats=[findings.FORMAT]))
                if unchecked is not None:
                    yield unchecked
                else:
                    yield step.check(model, given, targets, sample_weight, allow, request)

        return self._gather(model, run)


def _with_inputs(requests: list[Request], given: Any) -> Iterable[tuple[Request, Any]]:
    """Each device's request gets the same batches."""
    from ..subjects.inputs import replayable

    given = replayable(given, requests[0].batches)
    return ((request, given) for request in requests)


def _name(subject: Any) -> str:
    if is_path(subject):
        return Path(subject).name
    subject = getattr(subject, "func", subject)
    names = (getattr(subject, attribute, None) for attribute in ("__name__", "name"))
    return next((name for name in names if isinstance(name, str)), type(subject).__name__)
