"""Exports today's model, and holds it to the SavedModel of a baseline."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Iterable

import numpy as np
import tensorflow as tf

from .. import versions
from ..bundle.folder import Bundle, temporary
from ..bundle.manifest import Artifact
from ..bundle.observation import FIRST, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import tensors_of
from ..compare.interface import Tensor
from ..formats import registry, signatures
from ..formats.saved_model import SavedModel
from ..pipeline import prepare, save
from ..pipeline.request import Request
from ..probes.successor import Successor
from ..probes.terms import Terms
from ..results import UsageError
from ..subjects import output_names
from ..subjects.base import Subject
from ..subjects.flat import free_differing_axes
from ..subjects.original import Original

__tracebackhide__ = True


def judge(
    subject: Subject,
    bundle: Bundle,
    artifacts: list[Artifact],
    request: Request,
    parent: Path,
    terms: Terms | None,
) -> Outcome:
    """With `terms`, the model has the baseline's weights, and so must give its answers too."""
    stored = (one for one in artifacts if one.format.built_in == SavedModel.name)
    old = next((one for one in stored if one.outcome is None), None)
    if old is None or "serving" in request.allow:
        return Outcome("passed")
    restored: Any = registry.restore(old.format, bundle.folder)
    format: Any = request.format_object(old.name) or restored._without_lost_options()
    source, expected = (
        bundle.folder / old.folder / SavedModel().facts.file,
        Observation.read(bundle),
    )
    for inputs in (expected.inputs_of(FIRST), None):
        with contextlib.ExitStack() as stack:
            try:
                today = stack.enter_context(prepare.prepared(subject, inputs, nudged=False))
            except UsageError:
                continue
            for call in expected.calls if inputs is not None else ():
                free_differing_axes(today.signature, call.inputs)
            served = signatures.read(source).get(signatures.DEFAULT)
            _free_old_axes(today, served.inputs.values() if served else ())
            scratch = stack.enter_context(temporary(parent, request.device))
            asked = replace(request, formats=[format])
            (new,) = save.artifacts(today, [format], None, asked, scratch)
            if new.outcome is not None:
                return replace(new.outcome, headline="exporting today's model failed")
            target = scratch.folder / new.folder / SavedModel().facts.file
            is_generated = _chosen_by_keras(subject, bundle, target)
            successor = Successor(source, target, "the baseline", is_generated)
            outcome = successor.of_interface()
            # Keras's own signature is the model's call, which has been compared.
            is_only_the_call = subject.is_keras and "signatures" not in format._given()
            if outcome.failed or terms is None or is_only_the_call or subject.in_graph_mode:
                return outcome
            return outcome.then(successor.of_answers(bundle, terms))
    return Outcome("passed")


def _chosen_by_keras(subject: Subject, bundle: Bundle, export: Path) -> Callable[[str], bool]:
    """Includes the names of output layers, which Keras 2 served and Keras 3 drops."""
    is_generated, old = output_names.generated_ports(subject), bundle.manifest.saved_with
    is_upgraded = old is not None and old.keras_major == 2 and versions.is_keras_3(subject.model)
    served = {name for one in signatures.read(export).values() for name in one.outputs}
    dropped = set(subject.output_names()) - served if is_upgraded else set()
    return lambda name: name in dropped or is_generated(name)


def _free_old_axes(today: Original, old: Iterable[Tensor]) -> None:
    """A single layer is exported with the axes free that the baseline's specs left free."""
    for spec, given in zip(tensors_of(today.signature), tensors_of(today.inputs)):
        if isinstance(given, np.ndarray):
            shapes = [one.shape for one in old if one.shape and one.dtype == spec.dtype.name]
            fitting = [one for one in shapes if tf.TensorShape(one).is_compatible_with(given.shape)]
            for axis, sizes in enumerate(zip(*fitting)):
                if set(sizes) == {None}:
                    spec.shape = (*spec.shape[:axis], None, *spec.shape[axis + 1 :])
