"""Gathers `Evidence`, after a failure or for a baseline. A fact that raises is left out."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

from .... import versions
from ....bundle import tree
from ....bundle.evidence import Evidence
from ....bundle.observation import NamedCall, Observation
from ....bundle.outcome import Outcome
from ....errors import blame
from ... import tracing
from ...base import Subject
from ...original import Original
from .. import privacy
from . import calls, configs, structure

_KERAS_MODULES = (
    *("activations", "constraints", "initializers", "layers"),
    *("losses", "metrics", "optimizers", "regularizers"),
)
#: Names of Keras 2's own that Keras 3's modules do not list.
_KERAS_2_NAMES = (
    *("DenseFeatures", "Functional", "SlicingOpLambda", "TFOpLambda", "TensorFlowOpLayer"),
    *("mae", "mape", "mse", "msle"),
)


def of_original(original: Original, load_failed: bool = False) -> Evidence:
    subject = original.subject
    facts = _of_model(subject, original.calls(), Evidence())
    facts.state = [variable.name for variable in original.state]
    facts.inputs = [list(array.shape) for array in tree.flatten(original.inputs)[0]]
    facts.input_dtypes = [array.dtype.name for array in tree.flatten(original.inputs)[0]]
    with _best_effort(facts):
        facts.op_types = sorted(original.flattened().op_types()) if subject.can_convert else []
    with _best_effort(facts):
        held = {variable.key for variable in subject.variables(subject.parts())}
        facts.unreachable = [one.name for one in original.read if one.key not in held]
    with _best_effort(facts):
        facts.declares_inputs = subject.declared() is not None
        specs = [spec for _, spec in tree.leaves(subject.example())]
        facts.first_called_with = [spec.shape for spec in specs if not tree.is_constant(spec)]
        function = getattr(subject.model, subject.method or "__call__", None)
        facts.is_tf_function = isinstance(function, tracing.Function)
    with _best_effort(facts):
        calls.replay_as_exported(subject, facts.layers, original.inputs)
    for (_, layer), described in zip(structure.walk(subject) if load_failed else (), facts.layers):
        with _best_effort(facts):
            described.dropped = configs.dropped_arguments(layer) or None
    return facts


def of_reference(original: Original) -> Evidence:
    """For a model that is only compared with another, and so is never traced or saved."""
    original.start.restore()
    return _of_model(original.subject, original.calls(), Evidence())


def built_parts(subject: Subject) -> list[Any]:
    """For `of_loaded`, and before any call, which would build or make the rest."""
    with blame.ignoring_model_errors():
        return [part for _, part in structure.walk(subject) if getattr(part, "built", True)]
    return []


def of_loaded(
    subject: Subject, expected: Observation, outcome: Outcome, built: list[Any] | None = None
) -> Evidence:
    """Replays the calls up to the one that failed."""
    facts, known = Evidence(), set(map(id, built or ()))
    with _best_effort(facts):
        parts = structure.walk(subject) if built else ()
        facts.unbuilt = [key for key, part in parts if id(part) not in known]
    last = list(expected.outputs).index(outcome.call) if outcome.call else 0
    return _of_model(subject, expected.calls[: last + 1], facts)


def of_process(flavour: str | None) -> Evidence:
    """The names that this process's Keras can find."""
    facts = Evidence()
    with _best_effort(facts):
        keras = versions.keras_api(flavour)
        facts.registered = sorted(keras.utils.get_custom_objects())
        own = [name for module in _KERAS_MODULES for name in dir(getattr(keras, module))]
        facts.keras_names = [*own, *_KERAS_2_NAMES]
    return facts


def _of_model(subject: Subject, replayed: list[NamedCall], facts: Evidence) -> Evidence:
    facts.kind = subject.kind
    with _best_effort(facts):
        public = privacy.public_strings(subject.model)
        facts.layers = [structure.describe(*found, public) for found in structure.walk(subject)]
    with _best_effort(facts):
        calls.replay(subject, facts.layers, replayed)
    if subject.layers():
        facts.registered = of_process(subject.keras_flavour()).registered
    return facts


@contextlib.contextmanager
def _best_effort(facts: Evidence) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        blame.raise_interrupt_within(error)
        if blame.is_own(error):
            facts.faults.append(blame.traceback_of(error))
