"""Writes what the original does into a bundle, and refuses an original that proves nothing."""

from __future__ import annotations

import functools
from typing import Any, Iterable, Mapping

import numpy as np

from .. import compare, versions
from ..bundle import tree
from ..bundle.folder import Bundle
from ..bundle.manifest import Manifest
from ..bundle.observation import FIRST, OTHER_BATCH, SECOND, VARIANTS, Observation
from ..compare import randomness
from ..compare.tolerances import Tolerances, by_path, covers, is_float
from ..findings import kinds
from ..findings.kinds import Finding
from ..formats.base import Format
from ..probes import observe, resume, traits, unsaved_state
from ..report import activity
from ..results import UsageError
from ..subjects import devices, output_names
from ..subjects.base import Subject
from ..subjects.inputs import batches
from ..subjects.inputs.arrange import ports_of
from ..subjects.original import Original
from . import noise, variant_calls
from .request import Request

_TRIES_TO_VARY = 8


class UndeclaredRandomness(UsageError):
    def __init__(self, outputs: bool | list[str]) -> None:
        problem = "the original model answers differently each time it is called"
        super().__init__(f"{problem}; if that is by design, pass random_outputs={outputs!r}")
        self.outputs = outputs


@activity.timed(activity.ORIGINAL, "recording what the model does")
def write(
    original: Original,
    request: Request,
    bundle: Bundle,
    with_traits: bool = False,
    dataset_targets: Any = None,
    sample_weight: Any = None,
) -> None:
    subject, resumed = original.subject, None
    if request.trains:
        targets = dataset_targets if request.targets is True else request.targets
        resumed = resume.write(original, targets, sample_weight, bundle)
    seen = observe.observe(subject, original.calls(), {})
    seen.write(bundle)
    original.outputs = seen.outputs
    first, flavour = seen.outputs[FIRST], subject.keras_flavour()
    strayed = devices.strayed(request.named_device, subject.devices_used)
    compute_dtype = subject.compute_dtype(original.read, original.inputs)
    aliases = output_names.aliases(subject, first)
    declared = _paths(aliases, first, request.random_outputs, "random_outputs")
    call = functools.partial(subject.call, original.inputs)
    random = randomness.varying(call, first, declared, _TRIES_TO_VARY)
    random = random or randomness.varying(call, first, declared, randomness.PATIENT_TRIES)
    repeatable = Tolerances(compute_dtype, exact=not devices.may_use_gpu())
    _refuse_undeclared_randomness(original, seen, random, repeatable)
    original.start.restore_contents()
    if with_traits:
        traits.write(subject, original.inputs, bundle)
    rtol, atol = tolerances(aliases, first, request)
    ports = ports_of(subject, original.inputs)
    manifest = Manifest(
        device=request.device,
        saved_with=versions.runtime(flavour, with_keras=flavour is not None),
        keras_flavour=flavour,
        backend=subject.backend,
        had_gpu=devices.may_use_gpu() or None,
        load_device=None if request.named_device or request.device == "cpu" else "cpu",
        strayed=strayed,
        method=subject.method,
        spreads=subject.spreads,
        compute_dtype=compute_dtype,
        signature=subject.signature,
        input_ports=ports if len(ports.names) > 1 or subject.is_flat else None,
        kind=subject.kind,
        is_flat=subject.is_flat or None,
        is_quantised=subject.is_quantised or None,
        output_names=aliases,
        named_outputs=output_names.chosen(subject, first) or None,
        random=random,
        rtol=rtol,
        atol=atol,
        resume=resumed,
        traits=with_traits or None,
        masked=subject.gave_mask or None,
        had_recurrent_state=original.had_recurrent_state or None,
        seeded_layer=unsaved_state.seeded_layer(original) if resumed else None,
        allow=request.allow or None,
    )
    bundle.write_manifest(manifest)


def write_whole(original: Original, request: Request, bundle: Bundle, *from_dataset: Any) -> None:
    """With variants and noise, for a model that no file is saved from first."""
    write_answers = functools.partial(write, original, request, bundle, False, *from_dataset)
    write_answers()
    calls = variant_calls.candidates(original, request)
    variant_calls.record(original, bundle, calls, write_answers)
    seen = Observation.read(bundle)
    original.findings += weaknesses(seen, bundle.manifest.random)
    noise.measure(original, bundle, seen)


def needs_traits(subject: Subject, formats: list[Format]) -> bool:
    return traits.applies(subject) and any(one._facts.holds_config for one in formats)


def tolerances(
    aliases: Mapping[str, str], outputs: Any, request: Request
) -> list[dict[str, float]]:
    """The request's `rtol` and `atol`, by output path."""
    return [
        by_path(by_name, _paths(aliases, outputs, by_name, role))
        for role, by_name in (("rtol", request.rtol), ("atol", request.atol))
    ]


def refuse_unknown_outputs(formats: list[Format], bundle: Bundle) -> None:
    """A format's own tolerance for an output that does not exist would have no effect."""
    for format in formats:
        own = format._acceptable()
        for role, by_name in (("rtol", own.rtol), ("atol", own.atol)):
            if any(by_name):
                first = Observation.read(bundle).outputs[FIRST]
                _paths(bundle.manifest.output_names, first, by_name, f"{format.name}: {role}")


def _paths(aliases: Mapping[str, str], outputs: Any, names: Iterable[str], role: str) -> list[str]:
    paths = [path for path, _ in tree.leaves(outputs)]
    resolved = [aliases.get(name, name) for name in names]
    for name in resolved:
        if not any(covers(name, path) for path in paths):
            known = ", ".join(map(repr, filter(None, [*paths, *aliases])))
            raise UsageError(f"{role}: the model has no output {name!r}; choose from {known}")
    return resolved


def _refuse_undeclared_randomness(
    original: Original, seen: Observation, random: list[str], tolerances: Tolerances
) -> None:
    first = seen.outputs[FIRST]
    if not set(randomness.changed(first, seen.outputs[SECOND], tolerances)) - set(random):
        return
    # A stateful model also differs between calls, but repeats itself once its state is restored.
    _restore_all_but_seeds(original)
    again = original.subject.call(original.inputs)
    undeclared = [
        path for path in randomness.changed(first, again, tolerances) if path not in random
    ]
    if undeclared:
        raise UndeclaredRandomness(undeclared == [""] or sorted([*random, *undeclared]))


def refuse_rare_randomness(original: Original, request: Request, bundle: Bundle) -> None:
    """Before a difference is held against a file: the first two draws may have agreed by chance."""
    expected, manifest = Observation.read(bundle), bundle.manifest
    first = expected.outputs[FIRST]
    declared = _paths(manifest.output_names, first, request.random_outputs, "random_outputs")
    repeatable = Tolerances(manifest.compute_dtype, exact=not devices.may_use_gpu())
    for _ in range(randomness.PATIENT_TRIES):
        _restore_all_but_seeds(original)
        changed = randomness.changed(first, original.subject.call(original.inputs), repeatable)
        undeclared = [path for path in changed if not any(covers(one, path) for one in declared)]
        if undeclared:
            raise UndeclaredRandomness(undeclared == [""] or sorted([*declared, *undeclared]))
    original.start.restore_contents()


def _restore_all_but_seeds(original: Original) -> None:
    values = original.start.values
    values.restore(variable for variable in values if not variable.is_seed)


def weaknesses(seen: Observation, random: list[str]) -> list[Finding]:
    """What keeps these answers from proving much."""
    call = OTHER_BATCH if OTHER_BATCH in seen.outputs else FIRST
    dense = {at: one for at, one in tree.leaves(seen.outputs[call]) if isinstance(one, np.ndarray)}
    floats = {path: leaf for path, leaf in dense.items() if is_float(leaf.dtype) and leaf.size}
    only_nan = [path for path, leaf in floats.items() if (leaf != leaf).all()]
    findings: list[Finding] = [kinds.NanOutput(path) for path in only_nan]
    variants = (name for name in seen.outputs if name in VARIANTS)
    of_variants = (one for name in variants for one in _by_row(seen, name, random))
    by_row = _by_row(seen, call, random)
    if by_row and all(map(_is_constant, by_row)) and all(map(_is_constant, of_variants)):
        findings.append(kinds.IgnoresInputs())
    return findings


def _by_row(seen: Observation, call: str, random: list[str]) -> list[np.ndarray]:
    """The outputs that have a row for each row of a call with several."""
    rows = batches.batch_size(seen.inputs_of(call)) or 0
    if all((one == one[:1]).all() for one in tree.flatten(seen.inputs_of(call))[0] if one.ndim):
        return []  # Copies of one row of words or ids must give equal outputs.
    steady = (one for path, one in tree.leaves(seen.outputs[call]) if path not in random)
    dense = (one for one in steady if isinstance(one, np.ndarray))
    return [one for one in dense if rows > 1 and one.shape[:1] == (rows,)]


def _is_constant(leaf: np.ndarray) -> bool:
    repeated = np.broadcast_to(leaf[:1], leaf.shape)
    return not any(compare.outputs(leaf, repeated, Tolerances()))
