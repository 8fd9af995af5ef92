"""Exports today's model, and checks that the clients of a baseline's SavedModel could use it."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from .. import versions
from ..bundle.folder import Bundle, temporary
from ..bundle.manifest import Artifact
from ..bundle.observation import FIRST, Observation
from ..bundle.outcome import Outcome
from ..bundle.ports import tensors_of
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
    """Compares the signatures of a new export with those of the SavedModel among the `artifacts`.

    With `terms`, the model has the baseline's weights, and so must give the old answers too. The
    outcome is a pass if there is no such SavedModel, or no inputs on which today's model runs.
    """
    old_artifact = _find_saved_model(artifacts)
    if old_artifact is None or "serving" in request.allow:
        return Outcome("passed")
    format = _format_for_export(old_artifact, request, bundle)
    old_export = _export_folder(old_artifact, bundle)
    expected = Observation.read(bundle)

    # A model that rejects the baseline's inputs is exported with generated ones.
    for inputs in (expected.inputs_of(FIRST), None):
        with contextlib.ExitStack() as stack:
            try:
                today = stack.enter_context(prepare.prepared(subject, inputs, nudged=False))
            except UsageError:
                continue
            if inputs is not None:
                for call in expected.calls:
                    free_differing_axes(today.signature, call.inputs)
            _free_old_axes(today, old_export)

            scratch = stack.enter_context(temporary(parent, request.device))
            export_request = replace(request, formats=[format])
            (new_artifact,) = save.artifacts(today, [format], None, export_request, scratch)
            if new_artifact.outcome is not None:
                return replace(new_artifact.outcome, headline="exporting today's model failed")
            new_export = _export_folder(new_artifact, scratch)
            return _compare_exports(old_export, new_export, subject, format, bundle, terms)
    return Outcome("passed")


def _find_saved_model(artifacts: list[Artifact]) -> Artifact | None:
    """Returns the first SavedModel that the built-in format has written."""
    for artifact in artifacts:
        if artifact.format.built_in == SavedModel.name and artifact.outcome is None:
            return artifact
    return None


def _format_for_export(artifact: Artifact, request: Request, bundle: Bundle) -> SavedModel:
    """Returns the format that the test passes today, or else the baseline's `SavedModel`."""
    stored: Any = registry.restore(artifact.format, bundle.folder)
    todays = request.format_object(artifact.name)
    # A project's own format may have the name, and write anything.
    return todays if isinstance(todays, SavedModel) else stored._without_lost_options()


def _export_folder(artifact: Artifact, bundle: Bundle) -> Path:
    return bundle.folder / artifact.folder / SavedModel().facts.file


def _free_old_axes(today: Original, old_export: Path) -> None:
    """Frees each axis of today's signature that is free in every old input that it could be.

    A single layer is thus exported with the axes free that the baseline's specs left free.
    """
    old_signature = signatures.read(old_export).get(signatures.DEFAULT)
    old_inputs = list(old_signature.inputs.values()) if old_signature else []
    for spec, array in zip(tensors_of(today.signature), tensors_of(today.inputs)):
        if not isinstance(array, np.ndarray):
            continue
        fitting_shapes = []
        for old_input in old_inputs:
            if not old_input.shape or old_input.dtype != spec.dtype.name:
                continue
            if tf.TensorShape(old_input.shape).is_compatible_with(array.shape):
                fitting_shapes.append(old_input.shape)
        for axis, sizes in enumerate(zip(*fitting_shapes)):
            if all(size is None for size in sizes):
                spec.shape = (*spec.shape[:axis], None, *spec.shape[axis + 1 :])


def _compare_exports(
    old_export: Path,
    new_export: Path,
    subject: Subject,
    format: SavedModel,
    bundle: Bundle,
    terms: Terms | None,
) -> Outcome:
    """Compares the interfaces of the two SavedModels and then, with `terms`, their answers."""
    is_generated = _names_chosen_by_keras(subject, bundle, new_export)
    successor = Successor(old_export, new_export, "the baseline", is_generated)
    outcome = successor.compare_interface()
    # Keras's own signature is just the model's call, whose answers have been compared already.
    is_only_the_call = subject.is_keras and "signatures" not in format._given_options()
    if outcome.failed or terms is None or is_only_the_call or subject.in_graph_mode:
        return outcome
    return outcome.then(successor.compare_outputs(bundle, terms))


def _names_chosen_by_keras(
    subject: Subject, bundle: Bundle, new_export: Path
) -> Callable[[str], bool]:
    """Returns a test of whether Keras, and not the user, has chosen a name in a signature.

    After an upgrade, the names of output layers count too: Keras 2 served them, and Keras 3 drops
    them.
    """
    is_generated = output_names.generated_ports(subject)
    served_names: set[str] = set()
    for signature in signatures.read(new_export).values():
        served_names.update(signature.outputs)

    saved_with = bundle.manifest.saved_with
    was_keras_2 = saved_with is not None and saved_with.keras_major == 2
    dropped_names = set()
    if was_keras_2 and versions.is_keras_3(subject.model):
        dropped_names = set(subject.output_names()) - served_names
    return lambda name: name in dropped_names or is_generated(name)
