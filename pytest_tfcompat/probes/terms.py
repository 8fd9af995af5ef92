"""What one format is held to: its tolerances, and which comparisons apply."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Collection

from .. import options, versions
from ..bundle.job import Job
from ..bundle.manifest import Manifest
from ..bundle.observation import OTHER_LENGTHS, VARIANTS
from ..compare.tolerances import Tolerances, by_path
from ..formats.base import Format
from ..subjects import backends
from ..subjects.base import Subject

_KERAS_FILES = ("keras", "h5", "weights")


@dataclass(frozen=True)
class Terms:
    tolerances: Tolerances
    #: Where the work must run. None for a runtime that has no TensorFlow devices.
    device: str | None
    #: The ids of the findings that do not count.
    allow: Collection[str] = ()
    #: Whether to compare a further training step, if the model can train.
    resumes: bool = False
    #: The variants of the inputs to try.
    variants: Collection[str] = ()
    #: Whether the original took variants that are invalid: a GPU or XLA checks no index.
    may_reject_variants: bool = False
    weights: bool = True
    #: Whether to compare what `probes/traits.py` observed: the settings, and the rest.
    settings: bool = False
    training: bool = False
    #: Whether the file lacks what `probes/unsaved_state.py` lists.
    drops_state: bool = False
    #: Completes "the output differs ...".
    when: str = "after loading"
    call_failed: str = "calling the loaded model failed"
    #: The paths of the random outputs, if they are not the manifest's.
    random: list[str] | None = None


def for_format(manifest: Manifest, job: Job, format: Format) -> Terms:
    saved = manifest.saved_with or versions.Runtime()
    here = versions.runtime(job.keras_flavour, with_keras=format._facts.exact and bool(saved.keras))
    same_runtime = (here.tensorflow, here.keras) == (saved.tensorflow, saved.keras)
    if format._facts.exact and saved.keras:
        same_runtime &= backends.other_than_tensorflow() == manifest.backend
    allowed = _tolerances(manifest, job, format, same_runtime)
    # A project's format may change the model on purpose, such as to drop its dropout.
    as_saved = format._is_built_in and format._facts.holds_config
    settings = bool(manifest.traits) and as_saved and same_runtime
    training = "training" not in job.allow
    return Terms(
        allowed,
        device=None if format._facts.cpu_only else job.device,
        resumes=training and manifest.resume is not None,
        allow=job.allow,
        variants=() if "variants" in job.allow else _variants(manifest, format, allowed),
        may_reject_variants=bool(manifest.had_gpu or manifest.backend),
        weights="weights" not in job.allow,
        settings=settings,
        training=training and settings,
        drops_state=format.name in _KERAS_FILES,
    )


def for_other_model(
    manifest: Manifest, subject: Subject, rtol: Any, atol: Any, allow: Collection[str], when: str
) -> Terms:
    """For a model that did not come from the bundle's files: today's code, or a port."""
    rtol, atol = rtol or manifest.rtol, atol or manifest.atol
    is_quantised = bool(subject.is_quantised or manifest.is_quantised)
    dtype = manifest.compute_dtype
    allowed = Tolerances(dtype, False, rtol, atol, manifest.noise, by_column=is_quantised)
    variants = [] if is_quantised or "variants" in allow else list(manifest.variant_noise or ())
    return Terms(
        allowed,
        device=None,
        allow=allow,
        variants=variants,
        may_reject_variants=bool(manifest.had_gpu or manifest.backend),
        when=when,
    )


def _variants(manifest: Manifest, format: Format, allowed: Tolerances) -> Collection[str]:
    if format._is_built_in and allowed.exact:
        return VARIANTS
    variants = [] if format._acceptable().quantised else list(manifest.variant_noise or ())
    if not format._is_built_in or format._has_own_signature():
        # Such a file may be made for one length on purpose.
        return [name for name in variants if name not in OTHER_LENGTHS]
    return variants


def _tolerances(manifest: Manifest, job: Job, format: Format, same_runtime: bool) -> Tolerances:
    on_gpu = manifest.had_gpu or options.is_gpu(manifest.device) or options.is_gpu(job.device)
    own, aliases = format._acceptable(), manifest.output_names
    rtol, atol = dict(job.rtol or manifest.rtol), dict(job.atol or manifest.atol)
    for of_check, of_format in (rtol, own.rtol), (atol, own.atol):
        of_check.update(by_path(of_format, [aliases.get(name, name) for name in of_format]))
    # A baseline was made on some other machine, whose CPU may round differently.
    exact = format._facts.exact and same_runtime and not on_gpu and not manifest.baseline
    dtype, noise = manifest.compute_dtype, manifest.noise
    return Tolerances(dtype, exact, rtol, atol, noise, own.top1, format._facts.exact, own.quantised)
