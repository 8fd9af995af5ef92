"""A Keras model or layer: Keras 3, Keras 2 or tf-keras."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable, ContextManager, Iterable, Iterator
from unittest import mock

import tensorflow as tf

from ... import internals, versions
from ...bundle import tree
from ...bundle.ports import Ports, tensors_of
from ...bundle.tree import Tree
from ...errors import blame
from ...results import UsageError
from .. import backends, layer_adapter, layers, limits
from ..base import Subject
from ..call import CallArguments, as_arguments, is_call, tensors_in
from ..flat import Interface, flat_specs, numbered
from ..objects import is_a
from ..tensors import Declared, type_specs
from ..variables import TorchTensor, Variable, watching_keras

if TYPE_CHECKING:
    from keras import KerasTensor, Layer, Model

#: The name of a model that is built around a `Call`. Such a model takes only that call's tensors.
_CALL_WRAPPER_NAME = "tfcompat_call"


class KerasModel(Subject):
    """A Keras model, or a single layer, in eager mode.

    Keras saves only models, so a single layer is saved inside a functional model, its "wrapper".
    """

    kind = "Keras model"
    spreads = False
    is_keras = True
    can_rebuild = True

    def __init__(self, model: Layer, method: str | None = None) -> None:
        if method in ("call", "__call__"):
            method = None
        super().__init__(model, method)
        self.can_train = layers.is_model(model)
        self.casts_inputs = getattr(model, "dtype", None) != "float64"
        self.backend = backends.other_than_tensorflow() if versions.is_keras_3(model) else None
        self._wrapper: Model | None = None
        #: How many tensors the latest call returned. None before any call.
        self._output_count: int | None = None
        #: Whether the outputs of the latest call were nested more than one level deep.
        self._nests_outputs = False

    @property
    def keras(self) -> Any:
        """The Keras module that the model comes from."""
        return versions.keras_api(versions.keras_flavour(self.model))

    # What the model takes.

    def declared(self) -> Tree:
        if self.method or not layers.is_functional(self.model):
            return None
        return tree.map_leaves(Declared, self.input_tensors())

    def example(self) -> Tree:
        if self.method:
            signature = getattr(getattr(self.model, self.method), "input_signature", None)
            if not signature:
                return None
            return tree.map_leaves(Declared, signature[0])
        declared = self.declared()
        if declared is not None:
            return declared
        specs = self._first_call_specs()
        return tree.map_leaves(lambda spec: None if spec is None else Declared(spec), specs)

    def cast_to(self) -> Tree:
        if internals.FIRST_SPEC.get(self.model) is not None:
            return self.example()
        return self.declared()

    def input_tensors(self) -> Tree:
        """Returns the symbolic inputs of a functional model, in the nesting it was built with."""
        nested_inputs = internals.INPUTS.get(self.model)
        if nested_inputs is not None:
            return nested_inputs
        inputs = self.model.inputs
        return inputs[0] if len(inputs) == 1 else inputs

    def input_ports(self) -> Ports:
        if self.declared() is None:
            return super().input_ports()
        # Keras 3 names an input of its export after the tensor, and Keras 2 after the layer.
        tensors = [tensor for _, tensor in tree.leaves(self.input_tensors())]
        names = [[_input_name(tensor), str(tensor.name)] for tensor in tensors]
        return Ports.from_tree(self.declared(), names)

    def is_unbuilt(self) -> bool:
        if self.declared() is not None:
            return False
        # Keras 3 has a flag for having been called, and Keras 2 records the first call's spec.
        # A model that has neither attribute counts as called.
        has_spec = internals.FIRST_SPEC.get(self.model, True) is not None
        was_called = internals.CALLED.get(self.model, has_spec)
        return not (was_called and self.model.built)

    def _first_call_specs(self) -> Tree:
        """Returns the specs that Keras recorded when the model was first called, or None."""
        specs = internals.FIRST_SPEC.get(self.model)
        if specs is not None:
            return specs
        if self.can_train and not versions.has_train_step() and vars(self.model).get("inputs"):
            return self.input_tensors()
        shapes_by_argument = internals.FIRST_SHAPES.get(self.model) or {}
        if len(shapes_by_argument) == 1:
            (shapes,) = shapes_by_argument.values()
        else:
            shapes = internals.FIRST_SHAPE.get(self.model)
        dtype = getattr(self.model, "input_dtype", None) or self.model.dtype
        return _specs_from_shapes(shapes, dtype)

    def conform(self, inputs: Tree) -> Tree:
        """Returns the inputs in the nesting that the model was built with.

        Keras matches a dict to its inputs by name, and a list by position. An export does not.
        """
        if is_call(inputs) and len(inputs.args) == 1 and not inputs.kwargs:
            (inputs,) = inputs.args
        elif type(inputs) is tuple and self._needs_several_arguments(len(inputs)):
            inputs = CallArguments(inputs, {})
        if self.declared() is None or is_call(inputs):
            return inputs
        return _nested_like(self.input_tensors(), inputs)

    def _needs_several_arguments(self, count: int) -> bool:
        """Whether the model's call needs more than one argument, and takes `count` of them."""
        signature = inspect.signature(getattr(self.model, self.method or "call"))
        return not _takes_arguments(signature, 1) and _takes_arguments(signature, count)

    # Calling the model.

    def call(self, inputs: Tree) -> Tree:
        outputs = super().call(inputs)
        self._output_count = len(tensors_of(outputs))
        top_level = tree.children(outputs) or []
        self._nests_outputs = any(tree.children(output) for _, output in top_level)
        return outputs

    def invoke(self, inputs: Tree) -> Tree:
        return super().invoke(inputs) if self.method else self.run(inputs)

    def run(self, inputs: Tree, training: bool | None = None) -> Tree:
        """Calls the model in the given mode. None is inference, unless a `Call` says otherwise."""
        args, kwargs = self._arguments_in_mode(inputs, training)
        return limits.call(self.model, *args, **kwargs)

    # AutoGraph must convert `run` to reach the model's code. Converting this part only takes time.
    @tf.autograph.experimental.do_not_convert
    def _arguments_in_mode(self, inputs: Tree, training: bool | None) -> tuple[Tree, Tree]:
        args, kwargs = as_arguments(inputs)
        if training is None:
            training = kwargs.get("training", False)
        if is_call(inputs) and self.model.name == _CALL_WRAPPER_NAME:
            args = (tensors_in(inputs),)
            kwargs = {}
        if self._takes_training():
            kwargs = {**kwargs, "training": training}
        return args, kwargs

    def _takes_training(self) -> bool:
        # From TensorFlow 2.2, `Layer.__call__` accepts `training` for any layer. An override of
        # `__call__` may not.
        call = type(self.model).__call__ if versions.has_train_step() else self.model.call
        parameters = inspect.signature(call).parameters
        kinds = [parameter.kind for parameter in parameters.values()]
        takes_any_keyword = inspect.Parameter.VAR_KEYWORD in kinds
        return "training" in parameters or (takes_any_keyword and versions.has_train_step())

    def arguments(self, inputs: Tree) -> Tree:
        if self.backend:
            return backends.to_tensors(inputs)
        return super().arguments(inputs)

    # The model's variables and layers.

    @contextlib.contextmanager
    def watching(
        self, notify: Callable[[Variable], None], known: Iterable[Variable]
    ) -> Iterator[None]:
        watcher = watching_keras(notify) if self.backend else super().watching(notify, known)
        with watcher:
            yield
        if self.backend == "torch":
            # PyTorch reports no reads, so each trainable parameter counts as read. A buffer is
            # left out, since it may be a constant.
            for tensor in self._torch_tensors(self.parts()):
                if tensor.trainable:
                    notify(tensor)

    def variables(self, parts: list[Any]) -> list[Variable]:
        return [*super().variables(parts), *self._torch_tensors(parts)]

    def _torch_tensors(self, parts: list[Any]) -> list[Variable]:
        """Returns PyTorch's parameters and buffers that are not inside a Keras variable."""
        if self.backend != "torch":
            return []
        keras_variables = super().variables(parts)
        wrapped = {id(internals.KERAS_VALUE.get(variable.source)) for variable in keras_variables}
        torch_module = sys.modules["torch"].nn.Module
        by_id: dict[int, Variable] = {}
        # A model does not list the tensors of its layers, so each layer is asked.
        for layer in self.layers():
            named = [*torch_module.named_parameters(layer), *torch_module.named_buffers(layer)]
            for name, tensor in named:
                if id(tensor) not in wrapped:
                    by_id[id(tensor)] = TorchTensor(tensor, name)
        return list(by_id.values())

    def weights(self) -> list[Variable]:
        return layers.weights(self.model)

    def recurrent_state(self) -> list[Variable]:
        return layers.recurrent_state(self.model)

    def layers(self) -> list[Layer]:
        return [layer for _, layer in layers.walk(self.model)]

    # Wrapping a single layer, or a `Call`, in a model.

    def for_saving(self, signature: Tree) -> ContextManager[Model]:
        return contextlib.nullcontext(self.savable(signature))

    def forget_wrapper(self) -> None:
        self._wrapper = None

    def savable(self, signature: Tree) -> Model:
        """Returns the model, or for a single layer, a model of that layer alone."""
        if layers.is_model(self.model):
            return self.model
        if self.method:
            raise UsageError("method= needs a model: Keras saves only the call of a single layer")
        return self._wrapped(signature)

    def exportable(self, inputs: Tree, signature: Tree) -> Model:
        """Returns the model to hand to Keras's export.

        The export knows nothing of a call's further arguments, so for a `Call` even a whole model
        gets a wrapper.
        """
        if is_call(inputs) and not self.method:
            return self._wrapped(signature)
        return self.savable(signature)

    def _wrapped(self, signature: Tree) -> Model:
        if self._wrapper is None:
            self._wrapper = self._build_wrapper(signature)
        return self._wrapper

    def _build_wrapper(self, signature: Tree) -> Model:
        if not is_call(signature):
            inputs = tree.map_leaves(self._input, signature)
            return self.keras.Model(inputs, self._symbolic_outputs(inputs))

        def input_or_constant(spec: Declared) -> object:
            return spec if tree.is_constant(spec) else self._input(spec)

        call = tree.map_leaves(input_or_constant, signature)
        inputs = tensors_in(call)
        return self.keras.Model(inputs, self._symbolic_outputs(call), name=_CALL_WRAPPER_NAME)

    def _input(self, spec: Declared) -> KerasTensor:
        """Makes the wrapper's `keras.Input` for a spec."""
        is_tensor = not tree.is_constant(spec)
        if is_tensor and self.backend and spec.dtype == tf.string:
            problem = "a layer is saved inside a model, which takes no strings"
            raise UsageError(f"{problem} on Keras's {self.backend} backend")
        if is_tensor and spec.shape == () and versions.has_scalar_inputs():
            if versions.is_keras_3(self.model):
                return self.keras.Input(batch_shape=(), dtype=spec.dtype.name)
            return self.keras.Input(type_spec=type_specs(spec))
        if not is_tensor or not spec.shape:
            blame.raise_model_fault(
                ValueError("Keras saves a layer inside a model, whose inputs need rows")
            )
        rows, row_shape = spec.shape[0], spec.shape[1:]
        if spec.ragged_rank:
            return self.keras.Input(row_shape, rows, dtype=spec.dtype.name, ragged=True)
        return self.keras.Input(row_shape, rows, dtype=spec.dtype.name, sparse=spec.sparse)

    def _symbolic_outputs(self, inputs: Tree) -> Tree:
        """Calls the layer on the wrapper's inputs, through an adapter where Keras 3 needs one."""
        may_adapt = versions.is_keras_3(self.model)
        try:
            outputs = layer_adapter.without_none(self.apply(self.model, inputs))
        except Exception as error:
            blame.raise_unless_model_fault(error)
            if may_adapt:
                with blame.ignoring_model_errors():
                    return layer_adapter.call_through_adapter(self.keras, self.model, inputs)
            raise
        # Keras 3 trusts `compute_output_shape`, which knows nothing of a call's options, so the
        # number of outputs can differ from that of a real call.
        if may_adapt and self._output_count not in (None, len(tensors_of(outputs))):
            return layer_adapter.call_through_adapter(self.keras, self.model, inputs)
        return outputs

    # Exporting a SavedModel.

    def export(
        self, target: str, inputs: Tree, signature: Tree, options: Mapping[str, Any]
    ) -> Interface | None:
        if self._needs_flat_export(inputs) and not options:
            if self.backend:
                return self._export_flat_archive(target, inputs, signature)
            return self.flattened(inputs, signature).export_flat(target)
        if versions.is_keras_3(self.model):
            self._export_by_keras_3(target, inputs, signature, options)
        else:
            model = self.exportable(inputs, signature)
            blame.call(model.save, target, save_format="tf", **options)
        return None

    def _needs_flat_export(self, inputs: Tree) -> bool:
        """Whether this is a single layer whose inputs or outputs Keras 3's `export` refuses.

        `export` takes no ragged or sparse input, and no nested output. That is no fault of a single
        layer, such as an RNN cell, which is used inside a model.
        """
        if layers.is_model(self.model) or self.method or not versions.is_keras_3(self.model):
            return False
        if self.backend == "torch":
            return False
        if self._nests_outputs:
            return True
        return any(isinstance(leaf, (tree.Ragged, tree.Sparse)) for _, leaf in tree.leaves(inputs))

    def _export_flat_archive(self, target: str, inputs: Tree, signature: Tree) -> Interface:
        """Writes a flat SavedModel on JAX, which only Keras's archive can trace."""
        _, input_layout = tree.flatten(inputs)
        specs = flat_specs(inputs, signature)
        interfaces = []

        def serve(*tensors: object) -> dict[str, object]:
            outputs, layout = tree.flatten(self.invoke(tree.unflatten(input_layout, tensors)))
            interfaces.append(Interface.numbered(specs, outputs, layout))
            return numbered("output", outputs)

        archive = self.keras.export.ExportArchive()
        archive.track(self.model)
        archive.add_endpoint("serving_default", serve, specs)
        blame.call(archive.write_out, target)
        return interfaces[-1]

    def _export_by_keras_3(
        self, target: str, inputs: Tree, signature: Tree, options: Mapping[str, Any]
    ) -> None:
        if self.method and "signatures" not in options:
            specs = type_specs(signature)
            self._export_endpoint(target, self.model, self.method, specs, options)
            return
        model = self.exportable(inputs, signature)
        is_wrapper = model is not self.model
        if "signatures" in options:
            self._export_signatures(target, model, **options)
        elif is_wrapper and self._export_would_add_rows(model, options):
            specs = type_specs(tensors_in(signature) if is_call(signature) else signature)
            self._export_endpoint(target, model, "__call__", specs, options)
        elif "input_signature" in options and not versions.export_takes_signature():
            raise UsageError("input_signature= needs Keras 3.8 or later; here pass signatures=")
        elif "options" in options:
            self._export_with_save_options(target, model, **options)
        else:
            blame.call(model.export, target, **options)

    def _export_would_add_rows(self, wrapper: Model, options: Mapping[str, Any]) -> bool:
        """`export` frees the first axis, also of an input that has no rows, or a fixed number."""
        if any(tensor.shape == () for tensor in wrapper.inputs):
            return True
        # Only `export` takes options, and only it can trace PyTorch.
        if options or self.backend == "torch":
            return False
        return any(tensor.shape[0] is not None for tensor in wrapper.inputs)

    def _export_signatures(
        self, target: str, model: Model, signatures: Any, **options: Any
    ) -> None:
        """Exports an archive with an endpoint for each signature, since `export` takes none."""
        archive = self.keras.export.ExportArchive()
        archive.track(model)
        if not isinstance(signatures, Mapping):
            signatures = {"serving_default": signatures}
        for key, function in signatures.items():
            if is_a(function, "ConcreteFunction"):
                args, kwargs = function.structured_input_signature
                archive.add_endpoint(key, _as_python_function(function), [*args, *kwargs.values()])
            else:
                archive.add_endpoint(key, function, getattr(function, "input_signature", None))
        blame.call(archive.write_out, target, **options)

    def _export_with_save_options(
        self, target: str, model: Model, options: tf.saved_model.SaveOptions, **export_options: Any
    ) -> None:
        """Adds `SaveOptions` to the archive's `write_out`, since `export` does not hand them on."""
        archive_class = type(self.keras.export.ExportArchive())
        write_out = functools.partialmethod(archive_class.write_out, options=options)
        with mock.patch.object(archive_class, "write_out", write_out):
            blame.call(model.export, target, **export_options)

    def _export_endpoint(
        self, target: str, model: Layer, method: str, specs: Tree, options: Mapping[str, Any]
    ) -> None:
        """Exports an archive whose only endpoint is that method of the model."""
        archive = self.keras.export.ExportArchive()
        function = getattr(model, method)
        archive.track(model)
        if is_call(specs):
            traced = tf.function(function)
            self.apply(traced.get_concrete_function, specs)
            archive.add_endpoint(method, traced)
        else:
            input_signature = options.get("input_signature", [specs])
            archive.add_endpoint(self.method or "serve", function, input_signature)
        archive.write_out(target, options.get("options"))


def _nested_like(input_tensors: Tree, inputs: Tree) -> Tree:
    """Returns the inputs in the nesting of a model's input tensors, or unchanged if none fits."""
    both_are_dicts = isinstance(inputs, Mapping) and isinstance(input_tensors, Mapping)
    if both_are_dicts and input_tensors.keys() <= inputs.keys():
        return {key: inputs[key] for key in input_tensors}
    names = [_input_name(tensor) for _, tensor in tree.leaves(input_tensors)]
    if isinstance(inputs, Mapping):
        if set(names) <= inputs.keys():
            return tree.with_leaves(input_tensors, [inputs[name] for name in names])
        return inputs
    given = [leaf for _, leaf in tree.leaves(inputs)]
    if len(given) == len(names):
        return tree.with_leaves(input_tensors, given)
    return inputs


def _as_python_function(function: Callable[..., Tree]) -> Callable[..., Tree]:
    return lambda *args: function(*args)


def _takes_arguments(signature: inspect.Signature, count: int) -> bool:
    """Whether a function can be called with this many positional arguments."""
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def _input_name(tensor: KerasTensor) -> str:
    """Returns the name of the input layer that made a tensor, or else the tensor's own name."""
    history = internals.HISTORY.get(tensor)
    if history and is_a(history[0], "InputLayer"):
        return str(history[0].name)
    return str(tensor.name)


def _specs_from_shapes(shapes: Tree, dtype: str | None) -> Tree:
    """Makes specs from the nested shapes that Keras remembers of a first call."""
    if shapes is None:
        return None
    if _is_one_shape(shapes):
        return tf.TensorSpec(shapes, dtype or "float32")
    return tree.map_children(lambda child: _specs_from_shapes(child, dtype), shapes)


def _is_one_shape(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return all(size is None or isinstance(size, int) for size in value)
    return isinstance(value, tf.TensorShape)
