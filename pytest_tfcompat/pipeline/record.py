"""The original's side of every check: writes into a bundle what the model does."""

from __future__ import annotations

from .. import versions
from ..bundle.folder import Bundle
from ..bundle.manifest import Manifest
from ..bundle.observation import FIRST, Observation
from ..formats.base import Format
from ..probes import output_paths, table
from ..probes.sides import Recording
from ..report import activity
from ..subjects import devices, layers
from ..subjects.inputs.arrange import ports_of
from ..subjects.original import Original
from . import noise, nudging, scouting, variant_calls, weaknesses
from .request import Request
from .trip import Trip

__tracebackhide__ = True


def record(
    original: Original,
    request: Request,
    bundle: Bundle,
    trip: Trip | None = None,
    is_reference: bool = False,
) -> None:
    """`trip` is given for the round trip of a live model, and `is_reference` for `matches`."""
    observe(original, request, bundle, is_reference, trip)
    if trip and nudging.move_state_on(original, trip):
        observe(original, request, bundle, is_reference, trip)

    variants = variant_calls.candidates(original, request)
    if trip:
        refuse_unknown_outputs(trip.formats, bundle)
        variants = scouting.safe_variants(original, variants, trip)
    variant_calls.add(original, bundle, variants)
    if original.is_changed_for_good:
        # The files are going to hold the changed model, so the record must be of that one too.
        observe(original, request, bundle, is_reference, trip)
        original.restore()

    original.findings += weaknesses.find(Observation.read(bundle), bundle.manifest.random)
    original.has_noise_measured = trip is None or not noise.can_wait(original, trip)
    noise.measure_or_assume_none(original, bundle, original.has_noise_measured)


@activity.timed(activity.ORIGINAL, "recording what the model does")
def observe(
    original: Original,
    request: Request,
    bundle: Bundle,
    is_reference: bool = False,
    trip: Trip | None = None,
) -> None:
    """Has each probe record the original, on the calls that it has so far."""
    dataset_targets, sample_weight = [*original.dataset_labels, None, None][:2]
    recording = Recording(
        original,
        bundle,
        allow=request.allow,
        rtol=request.rtol,
        atol=request.atol,
        random_outputs=request.random_outputs,
        named_device=request.named_device,
        trains=request.trains,
        targets=dataset_targets if request.targets is True else request.targets,
        sample_weight=sample_weight,
        is_reference=is_reference,
        keeps_config=trip is not None and trip.keeps_config,
        is_exported=trip is not None and trip.exports,
        is_only_exported=trip is not None and trip.only_exports,
        follows_state=trip is not None and trip.follows_state,
        callbacks=request.callbacks,
        interrupts_after=request.interrupts_after,
    )
    bundle.write_manifest(_new_manifest(original, request))
    probes = table.probes(request.allow)
    if request.callbacks:
        probes.append(table.probe(table.RESUMED_FIT))
    for probe in probes:
        probe.prepare(recording)
    for probe in probes:
        probe.record(recording)


def refuse_unknown_outputs(formats: list[Format], bundle: Bundle) -> None:
    """A format's own tolerance for an output that does not exist would have no effect."""
    for format in formats:
        acceptable = format._acceptable()
        for option, by_name in ("rtol", acceptable.rtol), ("atol", acceptable.atol):
            if any(by_name):
                first = Observation.read(bundle).outputs[FIRST]
                aliases = bundle.manifest.output_names
                output_paths.resolve(by_name, aliases, first, f"{format.name}: {option}")


def _new_manifest(original: Original, request: Request) -> Manifest:
    """How the original is called, and where. The probes add what they learn of it."""
    subject, flavour = original.subject, original.subject.keras_flavour()
    ports = ports_of(subject, original.inputs)
    return Manifest(
        device=request.device,
        saved_with=versions.runtime(flavour, with_keras=flavour is not None),
        keras_flavour=flavour,
        backend=subject.backend,
        had_gpu=devices.may_use_gpu() or None,
        load_device=None if request.named_device or request.device == "cpu" else "cpu",
        method=subject.method,
        spreads=subject.spreads,
        compute_dtype=subject.compute_dtype(original.read, original.inputs),
        signature=subject.signature,
        input_ports=ports if len(ports.names) > 1 or subject.is_flat else None,
        kind=subject.kind,
        is_flat=subject.is_flat or None,
        is_quantised=subject.is_quantised or None,
        is_single_layer=(subject.is_keras and not layers.is_model(subject.model)) or None,
        averaging_optimizer=original.averaging_optimizer,
        allow=request.allow or None,
    )
