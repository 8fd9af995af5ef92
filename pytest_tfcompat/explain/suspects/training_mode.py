"""An export that traces a Keras model with another `training` than a prediction has."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterator

from ... import versions
from ...bundle.description import Layer
from ...bundle.tree import Tree
from ...subjects.base import Subject
from ...subjects.kinds.keras_model import KerasModel
from .. import changes, graph_trials
from ..cause import Cause, Claim
from ..failure import Failure
from ..lab import Lab
from ..suspect import SaveSuspect, When
from .traces import DIFFERS_IN_GRAPH

TRAINING_DEFAULT = Cause(
    "training-default",
    summary=(
        "call() defaults to training=True. predict() passes False, but an export passes nothing."
    ),
    fix="default to training=False",
)
RANDOM_LAYER_IN_EXPORT = Cause(
    "random-layer-in-export",
    summary="Keras 3's augmentation layers default to training=True, and export() passes nothing.",
    fix="export a model without them, or one that calls this one with training=False",
)


class _InTraining(KerasModel):
    def invoke(self, inputs: Tree) -> Tree:
        return self.run(inputs, training=True)


class _WithoutTraining(Subject):
    """Calls a Keras model as its export does: with no `training` argument."""

    def __init__(self, source: Subject) -> None:
        super().__init__(source.model)
        self._source = source
        self.spreads, self.stand_ins = False, source.stand_ins

    def reset_recurrent_state(self) -> None:
        self._source.reset_recurrent_state()


@dataclass(eq=False)
class TrainingTrace(SaveSuspect):
    """Keras 2 also saves a trace with `training=True`."""

    kind = "training-trace"
    when = When.TRACED

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        is_keras_2 = not versions.is_keras_3(lab.original.subject.model)
        if _only_the_export_fails(lab) and lab.failure.stage == "save" and is_keras_2:
            yield cls()

    def ends_failure(self, lab: Lab) -> bool:
        """The trace for inference has passed. So it does if the other one fails as saving did."""
        in_training = replace(lab.original, subject=_InTraining(lab.original.subject.model))
        return lab.failure.is_like(graph_trials.run_graph(lab, in_training, lab.bundle))

    def change(self) -> str:
        return "only inference is traced"

    def explain(self, failure: Failure) -> Claim:
        text = f"Keras 2 also saves a trace with training=True, in which {failure.place} fails"
        return DIFFERS_IN_GRAPH.claim(text, "let its training branch run in a graph, on any batch")


@dataclass(eq=False)
class TrainingArgument(SaveSuspect):
    """An export passes no `training`, so a default of True holds."""

    kind = "training-argument"
    when = When.TRACED

    @classmethod
    def find(cls, lab: Lab) -> Iterator[SaveSuspect]:
        if _only_the_export_fails(lab) and lab.failure.stage == "compare":
            yield cls()

    def ends_failure(self, lab: Lab) -> bool:
        """The trace with `training=False` has passed. So it does if a call without fails alike."""
        lab.original.restore()
        as_exported = _WithoutTraining(lab.original.subject)
        return lab.failure.is_like(graph_trials.compare_calls(lab, as_exported, lab.bundle))

    def change(self) -> str:
        return "it is traced with training=False"

    def explain(self, failure: Failure) -> Claim:
        text = f"{failure.place} acts as in training unless it is given training=False"
        return TRAINING_DEFAULT.claim(text)

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        active = _first_active_by_default(failure)
        if active is None:
            return
        outermost_first = [*reversed(failure.parents(active)), active]
        decider = next((layer for layer in outermost_first if layer.training_default), None)
        if decider and decider.custom and "call" in decider.defines:
            default = f"{decider.class_name}.call() defaults to training=True"
            yield TRAINING_DEFAULT.claim(f"{default}, so {active} is exported in training mode")
        elif decider:
            text = f"{active} defaults to training=True, so it stays active in the export"
            yield RANDOM_LAYER_IN_EXPORT.claim(text)


def _only_the_export_fails(lab: Lab) -> bool:
    """Whether the file comes from Keras's own export, while the plugin's trace passes."""
    subject = lab.original.subject
    is_exported = lab.format.name == "saved_model" or lab.format.facts.renames
    return (
        is_exported and subject.is_keras and subject.method is None and lab.proof.in_graph is False
    )


def _first_active_by_default(failure: Failure) -> Layer | None:
    """The first layer that gives other outputs when the model is called without `training`."""
    if not failure.at("compare", "saved_model") or failure.has_random_outputs:
        return None
    differing, defaulting = {}, {}
    for layer in failure.layers:
        if not (layer.call and layer.by_default):
            continue
        if changes.in_outputs_only(layer.call, layer.by_default):
            differing[layer.call.order] = layer
        # A random augmentation may have changed nothing in the sample. Inside Keras's own
        # containers, its default of training=True is evidence enough.
        if layer.training_default and not any(
            each.custom for each in [layer, *failure.parents(layer)]
        ):
            defaulting[layer.call.order] = layer
    by_order = differing or defaulting
    return by_order[min(by_order)] if by_order else None
