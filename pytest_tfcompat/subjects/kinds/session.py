"""Graph-mode code: a session with its tensors, or a Keras model built in graph mode."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from ... import internals
from ...bundle import tree
from ...bundle.tree import Tree
from ...errors import blame
from ...results import UsageError
from .. import devices, layers, limits, tensors
from ..base import Subject
from ..flat import FlatGraph, Interface, numbered
from ..tensors import Declared
from ..variables import Variable
from .keras_model import KerasModel
from .session_model import SessionModel

if TYPE_CHECKING:
    import keras

v1 = tf.compat.v1


class SessionVariable(Variable):
    """A variable of a graph, which is read and written through a session."""

    def __init__(
        self, source: tf.Variable, session: tf.compat.v1.Session, name: str | None = None
    ) -> None:
        super().__init__(source, name)
        self._session = session

    def read(self) -> np.ndarray:
        return np.asarray(self.hold())

    def hold(self) -> np.ndarray | None:
        """Returns a copy of the present value, or None if the variable is not initialised."""
        try:
            return np.array(self._session.run(self.raw))
        except tf.errors.FailedPreconditionError:
            return None

    def write(self, value: object) -> None:
        if value is None:
            return
        # Run the initialiser with the value fed in: `assign` would add an op to the user's graph.
        initializer = self.raw.initializer
        self._session.run(initializer, {initializer.inputs[1]: value})

    def constrain(self, value: np.ndarray) -> np.ndarray:
        if getattr(self.source, "constraint", None) is None:
            return value
        with tf.Graph().as_default(), v1.Session() as session:
            return session.run(self.source.constraint(tf.constant(value)))


class Session(Subject, FlatGraph):
    """A session with the tensors to feed and to fetch. Converters take its graph as it is."""

    kind = "SessionModel"
    spreads = False
    in_graph_mode = True
    can_rebuild = True

    def __init__(
        self, model: Any, method: str | None = None, graph: SessionModel | None = None
    ) -> None:
        """`graph` gives the session and its tensors if `model` is not itself a `SessionModel`."""
        if method is not None:
            raise UsageError(f"method={method!r}: a graph has no methods; choose its outputs")
        super().__init__(model)
        graph = graph or model
        self.session = graph.session
        try:
            self.inputs = tree.map_leaves(self._resolve_tensor, graph.inputs)
            self.outputs = tree.map_leaves(self._resolve_tensor, graph.outputs)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"SessionModel: {error}") from None

    def _resolve_tensor(self, tensor: tf.Tensor | str) -> tf.Tensor:
        """Looks up a tensor's name in the session's graph, or checks that a tensor is in it."""
        graph = self.session.graph
        if isinstance(tensor, str):
            name = tensor if ":" in tensor else f"{tensor}:0"
            return graph.get_tensor_by_name(name)
        if getattr(tensor, "graph", graph) is not graph:
            raise ValueError(f"{tensor.name} is not in the session's graph")
        return tensor

    def declared(self) -> Tree:
        return tree.map_leaves(Declared, self.inputs)

    def conform(self, inputs: Tree) -> Tree:
        """Matches inputs other than a dict to the placeholders by position."""
        given = [leaf for _, leaf in tree.leaves(inputs)]
        if isinstance(inputs, dict) or len(given) != len(_paths(self.inputs)):
            return inputs
        return tree.with_leaves(self.inputs, given)

    def call(self, inputs: Tree) -> Tree:
        wanted = _paths(self.inputs)
        given = _paths(inputs)
        if wanted != given:
            blame.raise_model_fault(ValueError(f"the graph takes the inputs {wanted}, not {given}"))
        placeholders, _ = _flatten_tensors(self.inputs)
        fetches, layout = _flatten_tensors(self.outputs)
        arrays, _ = tree.flatten(inputs)
        feed = dict(zip(placeholders, arrays))
        # The partition graphs show the devices in use. They are as large as their constants, so
        # they are asked for only once.
        run_options = v1.RunOptions(output_partition_graphs=not self.devices_used)
        metadata = v1.RunMetadata()
        with limits.limiting_call():
            run_options.timeout_in_ms = limits.milliseconds_left()
            outputs = self.session.run(fetches, feed, run_options, metadata)
        self.devices_used |= devices.used_by_graphs(metadata.partition_graphs)
        return tree.unflatten(layout, [tensors.to_array(output) for output in outputs])

    def parts(self) -> list[Any]:
        return []

    def variables(self, parts: list[Any]) -> list[Variable]:
        """Returns those of the graph's global and local variables that are initialised."""
        variables: list[Variable] = []
        for key in (v1.GraphKeys.GLOBAL_VARIABLES, v1.GraphKeys.LOCAL_VARIABLES):
            for source in self.session.graph.get_collection(key):
                variable = SessionVariable(source, self.session)
                if variable.hold() is not None:
                    variables.append(variable)
        return variables

    def operations(self) -> list[tf.Operation]:
        """Returns the ops that the outputs depend on."""
        outputs, _ = _flatten_tensors(self.outputs)
        ops_by_name: dict[str, tf.Operation] = {}
        pending = [tensor.op for tensor in outputs]
        while pending:
            op = pending.pop()
            if op.name not in ops_by_name:
                ops_by_name[op.name] = op
                pending += [tensor.op for tensor in op.inputs]
                pending += op.control_inputs
        return list(ops_by_name.values())

    @contextlib.contextmanager
    def watching(
        self, notify: Callable[[Variable], None], known: Iterable[Variable]
    ) -> Iterator[None]:
        """Calls `notify`, after the block, with each variable that the outputs depend on."""
        yield
        op_names = {op.name for op in self.operations()}
        for variable in self.variables([]):
            if variable.raw.op.name in op_names:
                notify(variable)

    @contextlib.contextmanager
    def for_saving(self, signature: Tree) -> Iterator[Any]:
        with self.session.graph.as_default():
            yield self.model

    def export(
        self, target: str, inputs: Tree, signature: Tree, options: Mapping[str, Any]
    ) -> Interface:
        return self.export_flat(target)

    def flattened(self, inputs: Tree, signature: Tree) -> FlatGraph:
        return self

    def op_types(self) -> set[str]:
        return {op.type for op in self.operations()}

    def frozen(self) -> tuple[tf.compat.v1.GraphDef, Interface]:
        inputs, _ = _flatten_tensors(self.inputs)
        outputs, layout = _flatten_tensors(self.outputs)
        kept_ops = [tensor.op.name for tensor in outputs + inputs]
        graph_def = self.session.graph.as_graph_def()
        frozen = v1.graph_util.convert_variables_to_constants(self.session, graph_def, kept_ops)
        input_names = [tensor.name for tensor in inputs]
        output_names = [tensor.name for tensor in outputs]
        return frozen, Interface(input_names, output_names, layout)

    def export_flat(self, target: str) -> Interface:
        inputs, _ = _flatten_tensors(self.inputs)
        outputs, layout = _flatten_tensors(self.outputs)
        with self.copy() as session:
            feeds = numbered("input", _same_tensors_in(session.graph, inputs))
            fetches = numbered("output", _same_tensors_in(session.graph, outputs))
            init_tables = v1.tables_initializer()
            v1.saved_model.simple_save(session, target, feeds, fetches, legacy_init_op=init_tables)
        return Interface.numbered(inputs, outputs, layout)

    @contextlib.contextmanager
    def copy(self) -> Iterator[tf.compat.v1.Session]:
        """Gives a session on a copy of the graph, since a saver adds ops to the graph it saves."""
        values = {variable.raw.name: variable.hold() for variable in self.variables([])}
        with copied_graph(self.session.graph), v1.Session() as session:
            for variable in v1.global_variables():
                if variable.name in values:
                    SessionVariable(variable, session).write(values[variable.name])
                else:
                    session.run(variable.initializer)
            yield session


class GraphKeras(Session):
    """A functional Keras model that was built in graph mode, and runs in Keras's session."""

    kind = "graph-mode Keras model"
    is_keras = True

    def __init__(self, model: keras.Model, method: str | None = None) -> None:
        if not layers.is_functional(model):
            raise UsageError("a graph-mode Keras model needs Input layers; or pass a SessionModel")
        self._keras_model = KerasModel(model)
        outputs = internals.OUTPUTS.get(model)
        if outputs is None:
            outputs = model.outputs
        if isinstance(outputs, list) and len(outputs) == 1:
            outputs = outputs[0]
        with model.outputs[0].graph.as_default():
            session = v1.keras.backend.get_session()
        inputs = self._keras_model.input_tensors()
        super().__init__(model, method, SessionModel(session, inputs, outputs))

    def conform(self, inputs: Tree) -> Tree:
        return self._keras_model.conform(inputs)

    def weights(self) -> list[Variable]:
        weights = self._keras_model.weights()
        return [SessionVariable(weight.source, self.session, weight.name) for weight in weights]

    def recurrent_state(self) -> list[Variable]:
        states = self._keras_model.recurrent_state()
        return [SessionVariable(state.source, self.session) for state in states]


@contextlib.contextmanager
def copied_graph(graph: tf.Graph) -> Iterator[tf.Graph]:
    """Makes a copy of a graph, with its collections, the default graph of the block."""
    with graph.as_default():
        meta_graph = v1.train.export_meta_graph(graph=graph)
    with tf.Graph().as_default() as copy:
        # Devices are cleared on import: export_meta_graph cannot clear those of a finalized graph.
        v1.train.import_meta_graph(meta_graph, clear_devices=True)
        yield copy


def _paths(value: Tree) -> list[str]:
    return [path for path, _ in tree.leaves(value)]


def _flatten_tensors(value: Tree) -> tuple[list[tf.Tensor], Any]:
    """Returns the dense tensors that make up a tree of a graph's tensors, and their layout."""
    return tree.flatten(tensors.to_plain(value, lambda tensor: tensor))


def _same_tensors_in(graph: tf.Graph, originals: list[tf.Tensor]) -> list[tf.Tensor]:
    return [graph.get_tensor_by_name(tensor.name) for tensor in originals]
