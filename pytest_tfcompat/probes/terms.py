"""What a candidate is held to: its tolerances, and what it can be expected to have kept."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace
from typing import Collection, Mapping

from .. import options, versions
from ..bundle.job import Job
from ..bundle.manifest import Agreement, Manifest
from ..bundle.observation import OTHER_LENGTHS, VARIANTS
from ..compare.interface import Tensor
from ..compare.tolerances import Tolerances, by_path
from ..formats import table
from ..formats.base import Format
from ..subjects import backends
from ..subjects.base import Subject


class Role(enum.Enum):
    """What the candidate is to the original."""

    #: It was loaded from a file that the original was saved to.
    COPY = enum.auto()
    #: It has the original's weights for another reason: today's code, or a graph of the original.
    SAME_WEIGHTS = enum.auto()
    #: It has weights of its own, as a port or a user's converted file has.
    OTHER_MODEL = enum.auto()


@dataclass(frozen=True)
class Terms:
    role: Role
    tolerances: Tolerances
    #: Where the work must run. None if anywhere will do, or the runtime has no such devices.
    device: str | None
    #: What the user's `allow=` names.
    allow: Collection[str]
    #: The variants of the inputs to try.
    variants: Collection[str]
    #: Whether the original took variants that are invalid: a GPU or XLA checks no index.
    may_reject_variants: bool
    #: Whether to compare a further training step, if the model can train.
    resumes: bool = False
    #: Whether the runtime that saved it has rebuilt it from its config, so nothing may differ.
    keeps_config: bool = False
    #: See `FormatFacts`.
    drops_state: bool = False
    #: Completes "the output differs ...".
    when: str = "after loading"
    call_failed: str = "calling the loaded model failed"
    #: The paths of the random outputs, if they are not the manifest's.
    random: list[str] | None = None
    #: False for a retrained model, whose outputs need only keep their dtypes and shapes.
    compares_values: bool = True
    #: For `interface_only`: the outputs that the reference declares, by name. A free size may
    #: follow the data, as the number of detections does.
    declared_outputs: Collection[tuple[str, Tensor]] = ()
    #: The share of the labelled rows that it may lose.
    max_drop: float | None = None

    @property
    def will_train(self) -> bool:
        return "training" not in self.allow


def for_format(manifest: Manifest, job: Job, format: Format) -> Terms:
    """For the copy that is loaded from an artifact."""
    is_same_runtime = _is_same_runtime(manifest, job, format)
    tolerances = _tolerances(manifest, job, format, is_same_runtime)
    return Terms(
        Role.COPY,
        tolerances,
        device=None if format.facts.cpu_only else job.device,
        allow=job.allow,
        variants=() if "variants" in job.allow else _variants(manifest, format, tolerances),
        may_reject_variants=bool(manifest.had_gpu or manifest.backend),
        resumes="training" not in job.allow and manifest.resume is not None,
        # A project's format may change the model on purpose, such as to drop its dropout.
        keeps_config=format._is_built_in and format.facts.holds_config and is_same_runtime,
        # A project's subclass under a name of its own may store the state beside the file.
        drops_state=format.facts.drops_state and format.name in table.FORMATS,
    )


def for_live_model(
    role: Role,
    manifest: Manifest,
    subject: Subject,
    when: str,
    allow: Collection[str] = (),
    rtol: Mapping[str, float] | None = None,
    atol: Mapping[str, float] | None = None,
) -> Terms:
    """For a model that came from none of the bundle's artifacts.

    `rtol` and `atol` are by output path. Where one is empty, the manifest's holds.
    """
    is_quantised = bool(subject.is_quantised or manifest.is_quantised)
    tolerances = Tolerances(
        manifest.compute_dtype,
        exact=False,
        rtol=rtol or manifest.rtol,
        atol=atol or manifest.atol,
        noise=manifest.noise,
        by_column=is_quantised,
    )
    has_variants = not is_quantised and "variants" not in allow
    return Terms(
        role,
        tolerances,
        device=None,
        allow=allow,
        variants=list(manifest.variant_noise or ()) if has_variants else [],
        may_reject_variants=bool(manifest.had_gpu or manifest.backend),
        when=when,
    )


def with_agreement(terms: Terms, agreement: Agreement | None) -> Terms:
    """An agreement replaces the default tolerance, but not one that the user has given."""
    if agreement is None:
        return terms
    tolerances = replace(terms.tolerances, top1=agreement.top1)
    has_tolerance = bool(tolerances.rtol or tolerances.atol)
    return replace(
        terms, tolerances=tolerances, compares_values=has_tolerance, max_drop=agreement.max_drop
    )


def _is_same_runtime(manifest: Manifest, job: Job, format: Format) -> bool:
    saved = manifest.saved_with or versions.Runtime()
    runs_keras = format.facts.exact and bool(saved.keras)
    here = versions.runtime(job.keras_flavour, with_keras=runs_keras)
    if runs_keras and backends.other_than_tensorflow() != manifest.backend:
        return False
    return (here.tensorflow, here.keras) == (saved.tensorflow, saved.keras)


def _variants(manifest: Manifest, format: Format, tolerances: Tolerances) -> Collection[str]:
    if format._is_built_in and tolerances.exact:
        return VARIANTS
    if format._acceptable().quantised:
        return []
    steady = list(manifest.variant_noise or ())
    if not format._is_built_in or format._has_own_signature():
        # Such a file may be made for one length on purpose.
        return [name for name in steady if name not in OTHER_LENGTHS]
    return steady


def _tolerances(manifest: Manifest, job: Job, format: Format, is_same_runtime: bool) -> Tolerances:
    acceptable = format._acceptable()

    def with_formats_own(
        of_check: Mapping[str, float], of_format: Mapping[str, float]
    ) -> dict[str, float]:
        paths = [manifest.output_names.get(name, name) for name in of_format]
        return {**of_check, **by_path(of_format, paths)}

    on_gpu = manifest.had_gpu or options.is_gpu(manifest.device) or options.is_gpu(job.device)
    # A baseline was made on some other machine, whose CPU may round differently.
    is_exact = format.facts.exact and is_same_runtime and not on_gpu and not manifest.baseline
    return Tolerances(
        manifest.compute_dtype,
        is_exact,
        with_formats_own(job.rtol or manifest.rtol, acceptable.rtol_in_force),
        with_formats_own(job.atol or manifest.atol, acceptable.atol),
        manifest.noise,
        acceptable.top1,
        format.facts.exact,
        acceptable.quantised,
    )
