"""Graph-mode code: a session with its tensors, or a Keras model built in graph mode."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from ... import internals
from ...bundle import tree
from ...errors import blame
from ...results import UsageError
from .. import devices, layers, limits, tensors
from ..base import Subject
from ..flat import FlatGraph, Interface, numbered
from ..tensors import Declared
from ..variables import Variable
from .keras_model import KerasModel
from .session_model import SessionModel

v1 = tf.compat.v1


class SessionVariable(Variable):
    def __init__(self, source: Any, session: Any, name: str | None = None) -> None:
        super().__init__(source, name)
        self._session = session

    def read(self) -> np.ndarray:
        return np.asarray(self.hold())

    def hold(self) -> Any:
        try:
            return np.array(self._session.run(self.raw))
        except tf.errors.FailedPreconditionError:
            return None

    def write(self, value: Any) -> None:
        # Run the initialiser with the value fed in: `assign` would add an op to the user's graph.
        if value is not None:
            self._session.run(self.raw.initializer, {self.raw.initializer.inputs[1]: value})

    def constrain(self, value: np.ndarray) -> np.ndarray:
        if getattr(self.source, "constraint", None) is None:
            return value
        with tf.Graph().as_default(), v1.Session() as session:
            return session.run(self.source.constraint(tf.constant(value)))


class Session(Subject, FlatGraph):
    kind = "SessionModel"
    spreads = False
    in_graph_mode = can_rebuild = True

    def __init__(
        self, model: Any, method: str | None = None, graph: SessionModel | None = None
    ) -> None:
        if method is not None:
            raise UsageError(f"method={method!r}: a graph has no methods; choose its outputs")
        super().__init__(model)
        graph = graph or model
        self.session = graph.session
        try:
            self.inputs, self.outputs = tree.map_leaves(self._tensor, [graph.inputs, graph.outputs])
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"SessionModel: {error}") from None

    def declared(self) -> Any:
        return tree.map_leaves(Declared, self.inputs)

    def conform(self, inputs: Any) -> Any:
        given = [leaf for _, leaf in tree.leaves(inputs)]
        by_position = not isinstance(inputs, dict) and len(given) == len(
            [*tree.leaves(self.inputs)]
        )
        return tree.with_leaves(self.inputs, given) if by_position else inputs

    def call(self, inputs: Any) -> Any:
        wanted, given = ([path for path, _ in tree.leaves(side)] for side in (self.inputs, inputs))
        if wanted != given:
            blame.raise_model_fault(ValueError(f"the graph takes the inputs {wanted}, not {given}"))
        placeholders, _ = self.flat(self.inputs)
        fetches, layout = self.flat(self.outputs)
        feed = dict(zip(placeholders, tree.flatten(inputs)[0]))
        # The graphs are as large as their constants, so they are asked for only once.
        tracing = v1.RunOptions(output_partition_graphs=not self.devices_used)
        metadata = v1.RunMetadata()
        with limits.of_one_call():
            tracing.timeout_in_ms = limits.milliseconds_left()
            outputs = self.session.run(fetches, feed, tracing, metadata)
        self.devices_used |= devices.of_graphs(metadata.partition_graphs)
        return tree.unflatten(layout, [tensors.to_array(one) for one in outputs])

    def parts(self) -> list[Any]:
        return []

    def variables(self, parts: list[Any]) -> list[Variable]:
        graph = self.session.graph
        keys = v1.GraphKeys.GLOBAL_VARIABLES, v1.GraphKeys.LOCAL_VARIABLES
        listed = [variable for key in keys for variable in graph.get_collection(key)]
        found = (SessionVariable(variable, self.session) for variable in listed)
        return [variable for variable in found if variable.hold() is not None]

    def operations(self) -> list[Any]:
        """The ops that the outputs depend on."""
        found: dict[str, Any] = {}
        pending = [tensor.op for tensor in self.flat(self.outputs)[0]]
        while pending:
            op = pending.pop()
            if op.name not in found:
                found[op.name] = op
                pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
        return list(found.values())

    @contextlib.contextmanager
    def watching(
        self, notify: Callable[[Variable], None], known: Iterable[Variable]
    ) -> Iterator[None]:
        yield
        names = {op.name for op in self.operations()}
        for variable in self.variables([]):
            if variable.raw.op.name in names:
                notify(variable)

    @contextlib.contextmanager
    def for_saving(self, signature: Any) -> Iterator[Any]:
        with self.session.graph.as_default():
            yield self.model

    def export(
        self, target: str, inputs: Any, signature: Any, options: Mapping[str, Any]
    ) -> Interface:
        return self.export_flat(target)

    def flattened(self, inputs: Any, signature: Any) -> FlatGraph:
        return self

    def op_types(self) -> set[str]:
        return {op.type for op in self.operations()}

    def frozen(self) -> tuple[Any, Interface]:
        inputs, (outputs, layout) = self.flat(self.inputs)[0], self.flat(self.outputs)
        kept = [tensor.op.name for tensor in [*outputs, *inputs]]
        whole = self.session.graph.as_graph_def()
        graph_def = v1.graph_util.convert_variables_to_constants(self.session, whole, kept)
        feeds, fetches = [one.name for one in inputs], [one.name for one in outputs]
        return graph_def, Interface(feeds, fetches, layout)

    def export_flat(self, target: str) -> Interface:
        inputs, (outputs, layout) = self.flat(self.inputs)[0], self.flat(self.outputs)
        with self.copy() as session:
            feeds, fetches = (
                numbered(stem, [session.graph.get_tensor_by_name(one.name) for one in side])
                for stem, side in (("input", inputs), ("output", outputs))
            )
            tables = v1.tables_initializer()
            v1.saved_model.simple_save(session, target, feeds, fetches, legacy_init_op=tables)
        return Interface.numbered(inputs, outputs, layout)

    @contextlib.contextmanager
    def copy(self) -> Iterator[Any]:
        """A session on a copy of the graph, since a saver adds ops to the graph that it saves."""
        values = {variable.raw.name: variable.hold() for variable in self.variables([])}
        with copied_graph(self.session.graph), v1.Session() as session:
            for variable in v1.global_variables():
                if variable.name in values:
                    SessionVariable(variable, session).write(values[variable.name])
                else:
                    session.run(variable.initializer)
            yield session

    @staticmethod
    def flat(value: Any) -> tuple[list[Any], Any]:
        return tree.flatten(tensors.to_plain(value, lambda tensor: tensor))

    def _tensor(self, item: Any) -> Any:
        if isinstance(item, str):
            return self.session.graph.get_tensor_by_name(item if ":" in item else f"{item}:0")
        if getattr(item, "graph", self.session.graph) is not self.session.graph:
            raise ValueError(f"{item.name} is not in the session's graph")
        return item


class GraphKeras(Session):
    kind = "graph-mode Keras model"
    is_keras = True

    def __init__(self, model: Any, method: str | None = None) -> None:
        if not layers.is_functional(model):
            raise UsageError("a graph-mode Keras model needs Input layers; or pass a SessionModel")
        self._keras = KerasModel(model)
        outputs = internals.OUTPUTS.get(model)
        outputs = model.outputs if outputs is None else outputs
        outputs = outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs
        with model.outputs[0].graph.as_default():
            session = v1.keras.backend.get_session()
        super().__init__(model, method, SessionModel(session, self._keras.input_tensors(), outputs))

    def conform(self, inputs: Any) -> Any:
        return self._keras.conform(inputs)

    def weights(self) -> list[Variable]:
        weights = self._keras.weights()
        return [SessionVariable(one.source, self.session, one.name) for one in weights]

    def recurrent_state(self) -> list[Variable]:
        return [SessionVariable(one.source, self.session) for one in self._keras.recurrent_state()]


@contextlib.contextmanager
def copied_graph(graph: Any) -> Iterator[Any]:
    """A copy of a graph with its collections, as the default graph."""
    # Devices are cleared on import: export_meta_graph cannot clear those of a finalized graph.
    with graph.as_default():
        meta_graph = v1.train.export_meta_graph(graph=graph)
    with tf.Graph().as_default() as copy:
        v1.train.import_meta_graph(meta_graph, clear_devices=True)
        yield copy
