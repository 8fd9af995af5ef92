"""A `tf.Module`, a `tf.function`, or what `tf.saved_model.load` returned."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Mapping

import tensorflow as tf

from ... import internals, versions
from ...bundle import tree
from ...bundle.ports import Ports, tensors_of
from ...errors import blame
from ...results import UsageError
from .. import graphs, layers, objects, tensors
from ..base import PlainCallable, Subject
from ..call import is_call, tensors_in
from ..tensors import Declared
from ..tracing import Function
from ..variables import Variable, is_variable


class Module(Subject):
    kind = "tf.Module"
    can_rebuild = True

    def __init__(self, model: Any, method: str | None = None) -> None:
        super().__init__(model, method or _only_function(model))

    def declared(self) -> Any:
        return _arguments(getattr(self._function(), "input_signature", None))

    def example(self) -> Any:
        return self.declared() if self.declared() is not None else _first_trace(self._function())

    def input_ports(self) -> Ports:
        specs = tensors_of(getattr(self._function(), "input_signature", None))
        return Ports.of(self.example(), ([one.name] if _is_named(one) else [] for one in specs))

    def conform(self, inputs: Any) -> Any:
        if is_call(inputs) and self.declared() is not None:
            # An input_signature lists the arguments by position.
            with contextlib.suppress(AttributeError, TypeError):  # The call gives a clearer error.
                signature = inspect.signature(self._function().python_function)
                bound = signature.bind(*inputs.args, **inputs.kwargs)
                inputs = inputs if bound.kwargs else bound.args
        is_single = type(inputs) is tuple and len(inputs) == 1 and type(inputs[0]) is not tuple
        return inputs[0] if is_single else inputs

    def weights(self) -> list[Variable] | None:
        parts = self.parts()
        kept = [one for layer in self._outer_layers(parts) for one in layers.weights(layer)]
        keras_parts = [one for one in filter(versions.keras_flavour, parts) if not is_variable(one)]
        held_by_keras = {one.key for one in objects.variables_of(objects.reachable(keras_parts))}
        own = (one for one in objects.variables_of(parts) if one.key not in held_by_keras)
        return kept + [one for one in own if not one.is_seed]

    def recurrent_state(self) -> list[Variable]:
        outer = self._outer_layers(self.parts())
        return [state for layer in outer for state in layers.recurrent_state(layer)]

    def layers(self) -> list[Any]:
        return [part for part in self.parts() if layers.is_layer(part)]

    def _function(self) -> Any:
        return getattr(self.model, self.method or "__call__")

    @staticmethod
    def _outer_layers(parts: list[Any]) -> list[Any]:
        found = [part for part in parts if layers.is_layer(part)]
        inner = {id(sublayer) for layer in found for sublayer in layers.sublayers(layer)}
        return [layer for layer in found if id(layer) not in inner]


class TracedFunction(Module):
    kind = "tf.function"
    can_rebuild = False

    def __init__(self, model: Any, method: str | None = None) -> None:
        if method not in (None, "__call__"):
            raise UsageError(f"method={method!r}: a tf.function has no methods to choose from")
        Subject.__init__(self, model)

    def declared(self) -> Any:
        if isinstance(self.model, Function):
            return _arguments(self.model.input_signature)
        return _arguments(self.model.structured_input_signature[0])

    def _function(self) -> Any:
        return self.model

    def parts(self) -> list[Any]:
        """The objects that the function's body can reach: its instance, closure and globals."""
        body = getattr(self.model, "python_function", None)
        function = getattr(body, "__wrapped__", body)
        owner = getattr(function, "__self__", None)
        cells = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
        names = getattr(getattr(function, "__code__", None), "co_names", ())
        scope = getattr(function, "__globals__", {})
        named = [scope.get(name) for name in names]
        return objects.reachable([getattr(owner, "target", owner), cells, named])

    def weights(self) -> None:
        return None

    def export(self, target: str, inputs: Any, signature: Any, options: Mapping[str, Any]) -> None:
        """A bare function is saved as users must save it: on a module that holds its variables."""
        module, specs = self.flattened(inputs, signature).holder(), tensors.type_specs(signature)
        module.__call__ = tf.function(lambda *args, **kwargs: self.model(*args, **kwargs))
        with self.stand_ins.active():
            self.apply(module.__call__.get_concrete_function, specs)
        blame.call(tf.compat.v2.saved_model.save, module, target, **options)


class Restored(PlainCallable):
    """A loaded SavedModel. `.serve`, or the object itself, checks shapes; a signature does not."""

    kind = "SavedModel"

    def declared(self) -> Any:
        signature = self._signature()
        if signature is not None:
            return tree.map_leaves(Declared, signature.structured_input_signature[1])
        function = self._function()
        return _first_trace(function) if hasattr(function, "concrete_functions") else None

    @property
    def is_flat(self) -> bool:
        return self._signature() is not None

    @property
    def has_function(self) -> bool:
        """Whether Python can call it otherwise than by a signature."""
        return self._function() is not None

    def written_file(self) -> str | None:
        function = self._signature() or self._function()
        for trace in getattr(function, "concrete_functions", [function]):
            written = hasattr(trace, "graph") and graphs.written_file(trace.graph.as_graph_def())
            if written:
                return written
        return None

    def input_ports(self) -> Ports:
        signature = self._signature()
        if signature is None:
            return super().input_ports()
        names, in_order = sorted(self.declared()), _keywords_in_order(signature)
        order = [names.index(name) for name in in_order] if sorted(in_order) == names else None
        return Ports([[name] for name in names], order, keyed=True)

    def conform(self, inputs: Any) -> Any:
        names = list(self.declared()) if self._signature() is not None else []
        if names and is_call(inputs) and not inputs.args:
            return inputs.kwargs
        return {names[0]: inputs} if len(names) == 1 and not isinstance(inputs, dict) else inputs

    def invoke(self, inputs: Any) -> Any:
        signature = self._signature()
        if is_call(inputs) and not self.spreads and self.method is None:
            inputs = tensors_in(inputs)  # Keras exported a model that was built around the call.
        if signature is not None:
            named = self.conform(inputs)
            if not isinstance(named, dict) or not all(isinstance(key, str) for key in named):
                blame.raise_model_fault(
                    TypeError(f"the signature takes a dict of {sorted(self.declared())}")
                )
            return blame.call(signature, **tensors.to_tensors(named))
        function = self._function()
        if function is None:
            name, others = self.method or "__call__", ", ".join(self.model.signatures) or "none"
            problem = f"the loaded SavedModel has no function {name!r}; its signatures: {others}"
            blame.raise_model_fault(TypeError(problem))
        if isinstance(inputs, dict) and isinstance(_first_trace(function), list):
            # TensorFlow 2.1 and early Keras 3 export a dict of inputs as a list, ordered by key.
            inputs = tf.nest.flatten(inputs)
        is_keras_call = self.method is None and hasattr(self.model, "keras_api")
        if is_keras_call and not versions.export_has_training_default():
            return _call_early_export(function, inputs)
        return self.apply(function, inputs)

    def _function(self) -> Any:
        if self.method:
            return getattr(self.model, self.method, None)
        return getattr(self.model, "serve", self.model.__call__ if callable(self.model) else None)

    def _signature(self) -> Any:
        if self._function() is not None:
            return None
        return getattr(self.model, "signatures", {}).get(self.method or "serving_default")


class ServedSignature(Restored):
    """A loaded SavedModel's signature, even where a function has the same name."""

    @property
    def graph(self) -> Any:
        return self._signature().graph.as_graph_def()

    def _function(self) -> None:
        return None


def _keywords_in_order(signature: Any) -> list[str]:
    """A signature keeps no order, but hands its inputs to the model's function in the first one."""
    names = {one.name: key for one, key in zip(signature.inputs, internals.KEYWORDS.get(signature))}
    calls = (op for op in signature.graph.get_operations() if op.type.endswith("PartitionedCall"))
    taken = getattr(next(calls, None), "inputs", ())
    return [names[one.name] for one in taken if one.name in names]


def _is_named(spec: Any) -> bool:
    return bool(getattr(spec, "name", None))


def _call_early_export(function: Any, inputs: Any) -> Any:
    """Before TensorFlow 2.2, a restored Keras model may have no trace for `training=None`."""
    try:
        return function(inputs)
    except ValueError:
        if "training" not in internals.OLD_FUNCTION_SPEC.get(function).arg_names:
            raise
    return function(inputs, training=False)


def _only_function(model: Any) -> str | None:
    if callable(model):
        return None
    owners = (model, *type(model).__mro__)
    members = (pair for owner in owners for pair in vars(owner).items())
    names = sorted({name for name, member in members if isinstance(member, Function)})
    if len(names) != 1:
        raise UsageError(
            f"{type(model).__name__} has no __call__: name the function to check with method="
            f" (its tf.functions: {', '.join(names) or 'none'})"
        )
    return names[0]


def _arguments(signature: Any) -> Any:
    if signature is None:
        return None
    specs = tree.map_leaves(
        lambda one: one if tree.is_constant(one) else Declared(one), (*signature,)
    )
    return specs[0] if len(specs) == 1 and type(specs[0]) is not tuple else specs


def _first_trace(function: Any) -> Any:
    """The tensor arguments of a trace that exists already."""
    traces = getattr(function, "concrete_functions", None)
    if traces is None:
        traces = internals.TRACES.get(function, list)()
    if not traces:
        return None
    arguments = list(traces[0].structured_input_signature[0])
    while arguments and not isinstance(arguments[-1], (tf.TypeSpec, dict, list, tuple)):
        arguments.pop()
    return _arguments(arguments)
