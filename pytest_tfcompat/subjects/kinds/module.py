"""A `tf.Module`, a `tf.function`, or what `tf.saved_model.load` returned."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, Mapping, Sequence

import tensorflow as tf

from ... import internals, versions
from ...bundle import tree
from ...bundle.ports import Ports, tensors_of
from ...bundle.tree import Tree
from ...errors import blame
from ...results import UsageError
from .. import graphs, layers, objects, tensors
from ..base import PlainCallable, Subject
from ..call import CallArguments, is_call, tensors_in
from ..tensors import Declared
from ..tracing import Function
from ..variables import Variable, is_variable

if TYPE_CHECKING:
    import keras
    from tensorflow.types.experimental import ConcreteFunction, PolymorphicFunction


class Module(Subject):
    """A `tf.Module`. Without `method`, it is called through `__call__` or its only function."""

    kind = "tf.Module"
    can_rebuild = True

    def __init__(self, model: tf.Module, method: str | None = None) -> None:
        super().__init__(model, method or _default_method(model))

    def declared(self) -> Tree:
        return _declared_arguments(self._input_signature())

    def example(self) -> Tree:
        declared = self.declared()
        if declared is not None:
            return declared
        return _first_trace_arguments(self._function())

    def input_ports(self) -> Ports:
        spec_names = []
        for spec in tensors_of(self._input_signature()):
            name = getattr(spec, "name", None)
            spec_names.append([name] if name else [])
        return Ports.from_tree(self.example(), spec_names)

    def conform(self, inputs: Tree) -> Tree:
        if is_call(inputs) and self.declared() is not None:
            inputs = self._by_position(inputs)
        if type(inputs) is tuple:
            return _without_outer_tuple(inputs)
        return inputs

    def _by_position(self, call: CallArguments) -> Tree:
        """Returns a call's arguments by position if it can, as an input_signature lists them."""
        try:
            signature = inspect.signature(self._function().python_function)
            bound = signature.bind(*call.args, **call.kwargs)
        except (AttributeError, TypeError):
            # Leave the error to the call itself, whose message is clearer.
            return call
        return call if bound.kwargs else bound.args

    def weights(self) -> list[Variable] | None:
        """Returns the weights of the module's Keras layers, and then its other variables."""
        parts = self.parts()
        weights = []
        for layer in _outermost_layers(parts):
            weights += layers.weights(layer)
        keras_parts = [part for part in parts if _is_keras_object(part)]
        keras_variables = objects.variables_of(objects.reachable(keras_parts))
        keras_keys = {variable.key for variable in keras_variables}
        for variable in objects.variables_of(parts):
            if variable.key not in keras_keys and not variable.is_seed:
                weights.append(variable)
        return weights

    def recurrent_state(self) -> list[Variable]:
        states = []
        for layer in _outermost_layers(self.parts()):
            states += layers.recurrent_state(layer)
        return states

    def layers(self) -> list[keras.Layer]:
        return [part for part in self.parts() if layers.is_layer(part)]

    def _function(self) -> Any:
        """Returns the method or `tf.function` that a call runs."""
        return getattr(self.model, self.method or "__call__")

    def _input_signature(self) -> Sequence[Tree] | None:
        return getattr(self._function(), "input_signature", None)


class TracedFunction(Module):
    """A `tf.function` or a concrete function, without a module around it."""

    kind = "tf.function"
    can_rebuild = False

    def __init__(
        self, model: PolymorphicFunction | ConcreteFunction, method: str | None = None
    ) -> None:
        if method not in (None, "__call__"):
            raise UsageError(f"method={method!r}: a tf.function has no methods to choose from")
        Subject.__init__(self, model)

    def declared(self) -> Tree:
        if isinstance(self.model, Function):
            return _declared_arguments(self.model.input_signature)
        return _declared_arguments(self.model.structured_input_signature[0])

    def _function(self) -> PolymorphicFunction | ConcreteFunction:
        return self.model

    def parts(self) -> list[Any]:
        """Returns the objects that the body reaches through its instance, closure and globals."""
        body = getattr(self.model, "python_function", None)
        function = getattr(body, "__wrapped__", body)

        owner = getattr(function, "__self__", None)
        instance = getattr(owner, "target", owner)

        closure = getattr(function, "__closure__", None) or ()
        closure_values = [cell.cell_contents for cell in closure]

        code = getattr(function, "__code__", None)
        namespace = getattr(function, "__globals__", {})
        global_values = [namespace.get(name) for name in getattr(code, "co_names", ())]
        return objects.reachable([instance, closure_values, global_values])

    def weights(self) -> None:
        return None

    def export(
        self, target: str, inputs: Tree, signature: Tree, options: Mapping[str, Any]
    ) -> None:
        """Saves the function as users must save one: on a module that holds its variables."""
        module = self.flattened(inputs, signature).holder()
        specs = tensors.type_specs(signature)
        module.__call__ = tf.function(lambda *args, **kwargs: self.model(*args, **kwargs))
        with self.stand_ins.active():
            self.apply(module.__call__.get_concrete_function, specs)
        blame.call(tf.compat.v2.saved_model.save, module, target, **options)


class Restored(PlainCallable):
    """A loaded SavedModel.

    It is called through a function where it has one: `method`, `.serve`, or the object itself.
    Such a function checks the shapes of its inputs, and a signature does not.
    """

    kind = "SavedModel"

    def declared(self) -> Tree:
        signature = self._signature()
        if signature is not None:
            return tree.map_leaves(Declared, signature.structured_input_signature[1])
        function = self._function()
        if hasattr(function, "concrete_functions"):
            return _first_trace_arguments(function)
        return None

    @property
    def is_flat(self) -> bool:
        return self._signature() is not None

    @property
    def has_function(self) -> bool:
        """Whether Python can call the model through a function, and not only a signature."""
        return self._function() is not None

    def written_file(self) -> str | None:
        for trace in self._traces():
            written = graphs.written_file(trace.graph.as_graph_def())
            if written:
                return written
        return None

    def graph_def(self) -> tf.compat.v1.GraphDef | None:
        traces = self._traces()
        return traces[0].graph.as_graph_def() if traces else None

    def _traces(self) -> list[ConcreteFunction]:
        """Returns the traces that a call may run."""
        function = self._signature() or self._function()
        traces = getattr(function, "concrete_functions", [function])
        return [trace for trace in traces if hasattr(trace, "graph")]

    def input_ports(self) -> Ports:
        signature = self._signature()
        if signature is None:
            return super().input_ports()
        names = sorted(self.declared())
        ordered_names = _keywords_in_order(signature)
        order = None
        if sorted(ordered_names) == names:
            order = [names.index(name) for name in ordered_names]
        return Ports([[name] for name in names], order, keyed=True)

    def conform(self, inputs: Tree) -> Tree:
        """For a signature, returns the inputs as a dict of its keyword arguments where it can."""
        if self._signature() is None:
            return inputs
        names = list(self.declared())
        if names and is_call(inputs) and not inputs.args:
            return inputs.kwargs
        if len(names) == 1 and not isinstance(inputs, dict):
            return {names[0]: inputs}
        return inputs

    def invoke(self, inputs: Tree) -> Tree:
        signature = self._signature()
        if is_call(inputs) and not self.spreads and self.method is None:
            # Keras exported a model that was built around the call.
            inputs = tensors_in(inputs)
        if signature is not None:
            return self._invoke_signature(signature, inputs)
        return self._invoke_function(inputs)

    def _invoke_signature(self, signature: ConcreteFunction, inputs: Tree) -> Tree:
        by_name = self.conform(inputs)
        if not isinstance(by_name, dict) or not all(isinstance(key, str) for key in by_name):
            blame.raise_model_fault(
                TypeError(f"the signature takes a dict of {sorted(self.declared())}")
            )
        return blame.call(signature, **tensors.to_tensors(by_name))

    def _invoke_function(self, inputs: Tree) -> Tree:
        function = self._function()
        if function is None:
            name = self.method or "__call__"
            keys = ", ".join(self.model.signatures) or "none"
            problem = f"the loaded SavedModel has no function {name!r}; its signatures: {keys}"
            blame.raise_model_fault(TypeError(problem))
        if isinstance(inputs, dict) and isinstance(_first_trace_arguments(function), list):
            # TensorFlow 2.1 and early Keras 3 export a dict of inputs as a list, ordered by key.
            inputs = tf.nest.flatten(inputs)
        is_keras_call = self.method is None and hasattr(self.model, "keras_api")
        if is_keras_call and not versions.export_has_training_default():
            return _call_early_export(function, inputs)
        return self.apply(function, inputs)

    def _function(self) -> PolymorphicFunction | None:
        """Returns the function to call, or None if the SavedModel has no such function."""
        if self.method:
            return getattr(self.model, self.method, None)
        plain_call = self.model.__call__ if callable(self.model) else None
        return getattr(self.model, "serve", plain_call)

    def _signature(self) -> Any:
        """Returns the signature to call. None if there is a function, or no such signature."""
        if self._function() is not None:
            return None
        signatures = getattr(self.model, "signatures", {})
        return signatures.get(self.method or "serving_default")


class ServedSignature(Restored):
    """A loaded SavedModel, called through a signature even if a function has the same name."""

    @property
    def graph(self) -> tf.compat.v1.GraphDef:
        return self._signature().graph.as_graph_def()

    def _function(self) -> None:
        return None


def _outermost_layers(parts: list[Any]) -> list[keras.Layer]:
    """Returns the Keras layers among the parts that are no sublayer of another."""
    all_layers = [part for part in parts if layers.is_layer(part)]
    sublayer_ids: set[int] = set()
    for layer in all_layers:
        sublayer_ids.update(id(sublayer) for sublayer in layers.sublayers(layer))
    return [layer for layer in all_layers if id(layer) not in sublayer_ids]


def _is_keras_object(part: object) -> bool:
    """Whether the part is of one of Keras's classes, and is no variable."""
    return versions.keras_flavour(part) is not None and not is_variable(part)


def _keywords_in_order(signature: ConcreteFunction) -> list[str]:
    """Returns a signature's keywords in the order of the inputs of the model that was exported.

    A signature keeps no order, but it hands its inputs to the model's function in that order.
    """
    keywords = internals.KEYWORDS.get(signature)
    keyword_by_name = {tensor.name: keyword for tensor, keyword in zip(signature.inputs, keywords)}
    for op in signature.graph.get_operations():
        if op.type.endswith("PartitionedCall"):
            names = [tensor.name for tensor in op.inputs]
            return [keyword_by_name[name] for name in names if name in keyword_by_name]
    return []


def _call_early_export(function: PolymorphicFunction, inputs: Tree) -> Tree:
    """Calls a restored Keras model before TensorFlow 2.2.

    There, it may have no trace for its own default, `training=None`.
    """
    try:
        return function(inputs)
    except ValueError:
        if "training" not in internals.OLD_FUNCTION_SPEC.get(function).arg_names:
            raise
    return function(inputs, training=False)


def _default_method(model: tf.Module) -> str | None:
    """Returns None for a callable module, and otherwise the name of its only `tf.function`."""
    if callable(model):
        return None
    function_names = set()
    for owner in (model, *type(model).__mro__):
        for name, member in vars(owner).items():
            if isinstance(member, Function):
                function_names.add(name)
    names = sorted(function_names)
    if len(names) != 1:
        raise UsageError(
            f"{type(model).__name__} has no __call__: name the function to check with method="
            f" (its tf.functions: {', '.join(names) or 'none'})"
        )
    return names[0]


def _declared_arguments(specs: Sequence[Tree] | None) -> Tree:
    """Turns the specs of a function's positional arguments into a tree of `Declared`."""
    if specs is None:
        return None
    return _without_outer_tuple(tensors.to_declared(tuple(specs)))


def _without_outer_tuple(arguments: tuple[Tree, ...]) -> Tree:
    """Returns a single argument alone, unless it is a tuple, which would then be spread."""
    if len(arguments) == 1 and type(arguments[0]) is not tuple:
        return arguments[0]
    return arguments


def _first_trace_arguments(function: object) -> Tree:
    """Returns the arguments of a function's first trace, as a tree of `Declared`, or None.

    The Python values after the last tensor argument are left out.
    """
    traces = getattr(function, "concrete_functions", None)
    if traces is None:
        list_traces = internals.TRACES.get(function)
        if list_traces is None:
            return None
        traces = list_traces()
    if not traces:
        return None
    arguments = list(traces[0].structured_input_signature[0])
    while arguments and not isinstance(arguments[-1], (tf.TypeSpec, dict, list, tuple)):
        arguments.pop()
    return _declared_arguments(arguments)
