"""A Keras model or layer: Keras 3, Keras 2 or tf-keras."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Mapping
from typing import Any, Callable, ContextManager, Iterable, Iterator
from unittest import mock

import tensorflow as tf

from ... import internals, versions
from ...bundle import tree
from ...bundle.ports import Ports, tensors_of
from ...errors import blame
from ...results import UsageError
from .. import backends, layer_adapter, layers, limits
from ..base import Subject
from ..call import CallArguments, arguments, is_call, tensors_in
from ..flat import Interface
from ..objects import is_a
from ..tensors import Declared, type_specs
from ..variables import TorchTensor, Variable, watching_keras

#: The name of a model that is built around a `Call`. It takes only that call's tensors.
_AROUND_CALL = "tfcompat_call"


class KerasModel(Subject):
    kind = "Keras model"
    spreads = False
    is_keras = can_rebuild = True

    def __init__(self, model: Any, method: str | None = None) -> None:
        super().__init__(model, None if method in ("call", "__call__") else method)
        self.can_train = layers.is_model(model)
        self.casts_inputs = getattr(model, "dtype", None) != "float64"
        self.backend = backends.other_than_tensorflow() if versions.is_keras_3(model) else None
        self._savable: Any = None
        self._output_count: int | None = None
        self._nests_outputs = False

    @property
    def keras(self) -> Any:
        return versions.keras_api(versions.keras_flavour(self.model))

    def declared(self) -> Any:
        if self.method or not layers.is_functional(self.model):
            return None
        return tree.map_leaves(Declared, self.input_tensors())

    def example(self) -> Any:
        if self.method:
            signature = getattr(getattr(self.model, self.method), "input_signature", None)
            return tree.map_leaves(Declared, signature[0]) if signature else None
        declared = self.declared()
        if declared is not None:
            return declared
        recorded = self._first_call()
        return tree.map_leaves(lambda spec: None if spec is None else Declared(spec), recorded)

    def cast_to(self) -> Any:
        recorded = internals.FIRST_SPEC.get(self.model) is not None
        return self.example() if recorded else self.declared()

    def input_ports(self) -> Ports:
        if self.declared() is None:
            return super().input_ports()
        # Keras 3 names an input of its export after the tensor, and Keras 2 after the layer.
        tensors = [tensor for _, tensor in tree.leaves(self.input_tensors())]
        return Ports.of(self.declared(), ([_input_name(one), str(one.name)] for one in tensors))

    def is_unbuilt(self) -> bool:
        if self.declared() is not None:
            return False
        has_spec = internals.FIRST_SPEC.get(self.model, True) is not None
        return not (internals.CALLED.get(self.model, has_spec) and self.model.built)

    def _first_call(self) -> Any:
        """The specs that Keras recorded when the model was first called, or None."""
        if internals.FIRST_SPEC.get(self.model) is not None:
            return internals.FIRST_SPEC.get(self.model)
        if self.can_train and not versions.has_train_step() and vars(self.model).get("inputs"):
            return self.input_tensors()
        shapes = list((internals.FIRST_SHAPES.get(self.model) or {}).values())
        shape = shapes[0] if len(shapes) == 1 else internals.FIRST_SHAPE.get(self.model)
        return _specs(shape, getattr(self.model, "input_dtype", None) or self.model.dtype)

    def conform(self, inputs: Any) -> Any:
        """Keras matches a dict to its inputs by name and a list by position. An export does not."""
        if is_call(inputs) and len(inputs.args) == 1 and not inputs.kwargs:
            (inputs,) = inputs.args
        elif type(inputs) is tuple and self._needs_several(len(inputs)):
            inputs = CallArguments(inputs, {})
        if self.declared() is None or is_call(inputs):
            return inputs
        wanted = self.input_tensors()
        both_dicts = isinstance(inputs, Mapping) and isinstance(wanted, Mapping)
        if both_dicts and wanted.keys() <= inputs.keys():
            return {key: inputs[key] for key in wanted}
        names = [_input_name(tensor) for _, tensor in tree.leaves(wanted)]
        if isinstance(inputs, Mapping):
            by_name = set(names) <= inputs.keys()
            return tree.with_leaves(wanted, [inputs[name] for name in names]) if by_name else inputs
        given = [leaf for _, leaf in tree.leaves(inputs)]
        return tree.with_leaves(wanted, given) if len(given) == len(names) else inputs

    def call(self, inputs: Any) -> Any:
        outputs = super().call(inputs)
        self._output_count = len(tensors_of(outputs))
        self._nests_outputs = any(tree.children(one) for _, one in tree.children(outputs) or ())
        return outputs

    def invoke(self, inputs: Any) -> Any:
        return super().invoke(inputs) if self.method else self.run(inputs)

    def run(self, inputs: Any, training: bool | None = None) -> Any:
        """By default for inference, unless a `Call` says otherwise."""
        args, kwargs = arguments(inputs)
        mode = {"training": kwargs.get("training", False) if training is None else training}
        if is_call(inputs) and self.model.name == _AROUND_CALL:
            args, kwargs = (tensors_in(inputs),), {}
        return limits.call(
            self.model, *args, **{**kwargs, **(mode if self._takes_training() else {})}
        )

    def arguments(self, inputs: Any) -> Any:
        return backends.to_tensors(inputs) if self.backend else super().arguments(inputs)

    @contextlib.contextmanager
    def watching(
        self, notify: Callable[[Variable], None], known: Iterable[Variable]
    ) -> Iterator[None]:
        with watching_keras(notify) if self.backend else super().watching(notify, known):
            yield
        # PyTorch reports no reads. A buffer is left out, since it may be a constant.
        for tensor in self._torch_tensors(self.parts()) if self.backend == "torch" else ():
            if tensor.trainable:
                notify(tensor)

    def variables(self, parts: list[Any]) -> list[Variable]:
        return [*super().variables(parts), *self._torch_tensors(parts)]

    def _torch_tensors(self, parts: list[Any]) -> list[Variable]:
        if self.backend != "torch":
            return []
        wrapped = {id(internals.KERAS_VALUE.get(one.source)) for one in super().variables(parts)}
        # A model does not list those of its layers, so each layer is asked.
        module = sys.modules["torch"].nn.Module
        lists = module.named_parameters, module.named_buffers
        held = (pair for layer in self.layers() for named in lists for pair in named(layer))
        unique = {id(one): TorchTensor(one, name) for name, one in held if id(one) not in wrapped}
        return list(unique.values())

    def weights(self) -> list[Variable]:
        return layers.weights(self.model)

    def recurrent_state(self) -> list[Variable]:
        return layers.recurrent_state(self.model)

    def layers(self) -> list[Any]:
        return [layer for _, layer in layers.walk(self.model)]

    def for_saving(self, signature: Any) -> ContextManager[Any]:
        return contextlib.nullcontext(self.savable(signature))

    def forget_wrapper(self) -> None:
        self._savable = None

    def savable(self, signature: Any) -> Any:
        """The model; for a single layer, a model of that layer alone."""
        if layers.is_model(self.model):
            return self.model
        if self.method:
            raise UsageError("method= needs a model: Keras saves only the call of a single layer")
        return self._built_around(signature)

    def exportable(self, inputs: Any, signature: Any) -> Any:
        """Keras's export knows nothing of a call's further arguments, also for a whole model."""
        needs_wrapper = is_call(inputs) and not self.method
        return self._built_around(signature) if needs_wrapper else self.savable(signature)

    def export(
        self, target: str, inputs: Any, signature: Any, options: Mapping[str, Any]
    ) -> Interface | None:
        if self._needs_flat_export(inputs) and not options:
            return self.flattened(inputs, signature).export_flat(target)
        self._export_by_keras(target, inputs, signature, options)
        return None

    def _needs_flat_export(self, inputs: Any) -> bool:
        """Keras 3's `export` takes no ragged or sparse input, and no nested output.

        That is no fault of a single layer, such as an RNN cell, which is used inside a model.
        """
        is_single_layer = not (layers.is_model(self.model) or self.method or self.backend)
        if not (is_single_layer and versions.is_keras_3(self.model)):
            return False
        leaves = (leaf for _, leaf in tree.leaves(inputs))
        return self._nests_outputs or any(isinstance(x, (tree.Ragged, tree.Sparse)) for x in leaves)

    def _export_by_keras(
        self, target: str, inputs: Any, signature: Any, options: Mapping[str, Any]
    ) -> None:
        if self.method and versions.is_keras_3(self.model) and "signatures" not in options:
            specs = type_specs(signature)
            self._export_endpoint(target, self.model, self.method, specs, options)
            return
        model = self.exportable(inputs, signature)
        if not versions.is_keras_3(self.model):
            blame.call(model.save, target, save_format="tf", **options)
        elif "signatures" in options:
            self._export_signatures(target, model, **options)
        elif model is not self.model and any(one.shape == () for one in model.inputs):
            # `export` would give a batch axis to an input that has no rows.
            specs = type_specs(tensors_in(signature) if is_call(signature) else signature)
            self._export_endpoint(target, model, "__call__", specs, options)
        elif "input_signature" in options and not versions.export_takes_signature():
            raise UsageError("input_signature= needs Keras 3.8 or later; here pass signatures=")
        elif "options" in options:
            self._export_with_save_options(target, model, **options)
        else:
            blame.call(model.export, target, **options)

    def _export_signatures(self, target: str, model: Any, signatures: Any, **options: Any) -> None:
        """Keras 3's `export` takes none. Its way is an archive with an endpoint for each."""
        archive = self.keras.export.ExportArchive()
        archive.track(model)
        by_key = signatures if isinstance(signatures, Mapping) else {"serving_default": signatures}
        for key, function in by_key.items():
            if is_a(function, "ConcreteFunction"):
                args, kwargs = function.structured_input_signature
                archive.add_endpoint(key, _forwarding(function), [*args, *kwargs.values()])
            else:
                archive.add_endpoint(key, function, getattr(function, "input_signature", None))
        blame.call(archive.write_out, target, **options)

    def _export_with_save_options(self, target: str, model: Any, options: Any, **rest: Any) -> None:
        """`export` hands no `SaveOptions` on, so they are added to the archive's last call."""
        archive = type(self.keras.export.ExportArchive())
        write_out = functools.partialmethod(archive.write_out, options=options)
        with mock.patch.object(archive, "write_out", write_out):
            blame.call(model.export, target, **rest)

    def _export_endpoint(
        self, target: str, model: Any, method: str, specs: Any, options: Mapping[str, Any]
    ) -> None:
        archive, function = self.keras.export.ExportArchive(), getattr(model, method)
        archive.track(model)
        if is_call(specs):
            traced = tf.function(function)
            self.apply(traced.get_concrete_function, specs)
            archive.add_endpoint(method, traced)
        else:
            taken = options.get("input_signature", [specs])
            archive.add_endpoint(self.method or "serve", function, taken)
        archive.write_out(target, options.get("options"))

    def _built_around(self, signature: Any) -> Any:
        if self._savable is None:
            if is_call(signature):
                keep = tree.is_constant
                call = tree.map_leaves(
                    lambda one: one if keep(one) else self._input(one), signature
                )
                inputs, named = tensors_in(call), {"name": _AROUND_CALL}
            else:
                call = inputs = tree.map_leaves(self._input, signature)
                named = {}
            self._savable = self.keras.Model(inputs, self._symbolic_outputs(call), **named)
        return self._savable

    def _symbolic_outputs(self, inputs: Any) -> Any:
        may_adapt = versions.is_keras_3(self.model)
        try:
            outputs = layer_adapter.without_none(self.apply(self.model, inputs))
        except Exception as error:
            blame.raise_unless_model_fault(error)
            with blame.ignoring_model_errors():
                if may_adapt:
                    return layer_adapter.call_through_adapter(self.keras, self.model, inputs)
            raise
        # Keras 3 trusts `compute_output_shape`, which knows nothing of a call's options.
        if may_adapt and self._output_count not in (None, len(tensors_of(outputs))):
            return layer_adapter.call_through_adapter(self.keras, self.model, inputs)
        return outputs

    def _input(self, spec: Declared) -> Any:
        if self.backend and not tree.is_constant(spec) and spec.dtype == tf.string:
            problem = "a layer is saved inside a model, which takes no strings"
            raise UsageError(f"{problem} on Keras's {self.backend} backend")
        if not tree.is_constant(spec) and spec.shape == () and versions.has_scalar_inputs():
            if versions.is_keras_3(self.model):
                return self.keras.Input(batch_shape=(), dtype=spec.dtype.name)
            return self.keras.Input(type_spec=type_specs(spec))
        if tree.is_constant(spec) or not spec.shape:
            blame.raise_model_fault(
                ValueError("Keras saves a layer inside a model, whose inputs need rows")
            )
        kinds = {"ragged": True} if spec.ragged_rank else {"sparse": spec.sparse}
        return self.keras.Input(spec.shape[1:], spec.shape[0], dtype=spec.dtype.name, **kinds)

    def _needs_several(self, count: int) -> bool:
        """Whether the call needs more than one argument, and takes this many."""
        signature = inspect.signature(getattr(self.model, self.method or "call"))
        return not _binds(signature, 1) and _binds(signature, count)

    def input_tensors(self) -> Any:
        if internals.INPUTS.get(self.model) is not None:
            return internals.INPUTS.get(self.model)
        return self.model.inputs[0] if len(self.model.inputs) == 1 else self.model.inputs

    def _takes_training(self) -> bool:
        # From TensorFlow 2.2, `Layer.__call__` accepts it for any layer; an override may not.
        call = type(self.model).__call__ if versions.has_train_step() else self.model.call
        parameters = inspect.signature(call).parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        return "training" in parameters or (takes_any and versions.has_train_step())


def _forwarding(function: Any) -> Any:
    return lambda *args: function(*args)


def _binds(signature: inspect.Signature, count: int) -> bool:
    with contextlib.suppress(TypeError):
        return bool(signature.bind(*range(count)))
    return False


def _input_name(tensor: Any) -> str:
    history = internals.HISTORY.get(tensor)
    return str(history[0].name if history and is_a(history[0], "InputLayer") else tensor.name)


def _specs(shape: Any, dtype: Any) -> Any:
    """Specs from the nested shapes that Keras remembers of a first call."""
    if shape is None:
        return None
    is_list = isinstance(shape, (list, tuple))
    is_shape = is_list and all(size is None or isinstance(size, int) for size in shape)
    if is_shape or isinstance(shape, tf.TensorShape):
        return tf.TensorSpec(shape, dtype or "float32")
    return tree.map_children(lambda item: _specs(item, dtype), shape)
