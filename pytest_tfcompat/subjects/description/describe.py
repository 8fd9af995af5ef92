"""Makes the `Description` of one side of a check. A fact that raises is left out."""

from __future__ import annotations

import contextlib
from typing import Iterator

from ... import versions
from ...bundle import tree
from ...bundle.description import Description
from ...bundle.observation import FIRST, NamedCall, Observation
from ...bundle.outcome import Outcome
from ...errors import blame
from .. import tracing
from ..base import Subject
from ..kinds.converted import FlatModel
from ..original import Original
from . import calls, facts, inert_arguments, privacy, walk

#: The modules of Keras in which loading looks a name up.
_KERAS_MODULES = (
    *("activations", "constraints", "initializers", "layers"),
    *("losses", "metrics", "optimizers", "regularizers"),
)
#: Names of Keras 2's own that Keras 3's modules do not list.
_KERAS_2_NAMES = (
    *("DenseFeatures", "Functional", "SlicingOpLambda", "TFOpLambda", "TensorFlowOpLayer"),
    *("AlphaDropout", "CuDNNGRU", "CuDNNLSTM", "LocallyConnected1D", "LocallyConnected2D"),
    *("Model", "RandomHeight", "RandomWidth", "Sequential", "SyncBatchNormalization"),
    *("ClassMethod", "InstanceMethod", "InstanceProperty", "ThresholdedReLU"),
    *("kld", "mae", "mape", "mse", "msle"),
)


def describe(subject: Subject, replayed: list[NamedCall]) -> Description:
    """The model's layers, each with what it does in the `replayed` calls."""
    description = Description(kind=subject.kind, is_quantised=subject.is_quantised or None)
    with noting_faults(description):
        public = privacy.public_strings(subject.model)
        parts = walk.parts_by_key(subject.model)
        outline = walk.outline(parts)
        inert = inert_arguments.by_class(parts.values())
        for layer in outline:
            facts.fill_in(layer, parts[layer.key], public)
            layer.inert = inert.get(type(parts[layer.key])) or None
        description.layers = outline
    with noting_faults(description):
        calls.replay(subject, description.layers, replayed)
    if subject.layers():
        description.registered = describe_process(subject.keras_flavour()).registered
    return description


def describe_original(original: Original, load_failed: bool = False) -> Description:
    """Also with what the model's graph holds, and how it takes its inputs."""
    subject = original.subject
    description = describe(subject, original.calls())
    arrays = tree.flatten(original.inputs)[0]
    description.state = [variable.name for variable in original.state]
    description.inputs = [list(array.shape) for array in arrays]
    description.input_dtypes = [array.dtype.name for array in arrays]
    with noting_faults(description):
        if subject.can_convert:
            description.op_types = sorted(original.flattened().op_types())
    with noting_faults(description):
        reachable = {variable.key for variable in subject.variables(subject.parts())}
        description.unreachable = [
            variable.name for variable in original.read if variable.key not in reachable
        ]
    with noting_faults(description):
        _add_signature(description, subject)
    with noting_faults(description):
        calls.replay_as_exported(subject, description.layers, original.inputs)
    if load_failed:
        # A file that does not load gives no twin, which would show what its config has lost.
        parts = walk.parts_by_key(subject.model)
        for layer in description.layers:
            with noting_faults(description):
                layer.dropped = facts.dropped_arguments(parts.get(layer.key)) or None
    return description


def describe_reference(original: Original) -> Description:
    """For a model that is only compared with another, and so is never traced or saved."""
    original.start.restore()
    return describe(original.subject, original.calls())


def built_parts(subject: Subject) -> list[object]:
    """For `describe_candidate`. Call it before the model, which would build or make the rest."""
    with blame.ignoring_model_errors():
        parts = walk.parts_by_key(subject.model).values()
        return [part for part in parts if getattr(part, "built", True)]
    return []


def describe_candidate(
    subject: Subject, expected: Observation, failure: Outcome, built: list[object]
) -> Description:
    """For a model that has failed. Its calls are replayed up to the one that did."""
    unbuilt = []
    if built:
        built_ids = set(map(id, built))
        with blame.ignoring_model_errors():
            parts = walk.parts_by_key(subject.model)
            unbuilt = [key for key, part in parts.items() if id(part) not in built_ids]
    last = list(expected.outputs).index(failure.call) if failure.call else 0
    description = describe(subject, expected.calls[: last + 1])
    description.unbuilt = unbuilt
    if isinstance(subject, FlatModel):
        description.unsuited_range = subject.range_unsuited_to(expected.inputs_of(FIRST))
    return description


def describe_process(flavour: str | None) -> Description:
    """Only the names that this process's Keras can find, for a file that does not load."""
    description = Description()
    with noting_faults(description):
        keras = versions.keras_api(flavour)
        description.registered = sorted(keras.utils.get_custom_objects())
        names = list(_KERAS_2_NAMES)
        for module in _KERAS_MODULES:
            names += dir(getattr(keras, module))
        description.keras_names = names
    return description


@contextlib.contextmanager
def noting_faults(description: Description) -> Iterator[None]:
    """Ends the block at any exception. One of the plugin's own becomes a warning in the report."""
    try:
        yield
    except Exception as error:
        blame.raise_interrupt_within(error)
        if blame.is_plugin_fault(error):
            description.faults.append(blame.traceback_of(error))


def _add_signature(description: Description, subject: Subject) -> None:
    description.declares_inputs = subject.declared() is not None
    specs = [spec for _, spec in tree.leaves(subject.example())]
    description.first_called_with = [spec.shape for spec in specs if not tree.is_constant(spec)]
    function = getattr(subject.model, subject.method or "__call__", None)
    description.is_tf_function = isinstance(function, tracing.Function)
