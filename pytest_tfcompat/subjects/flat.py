"""A model as converters take it: a graph from a list of tensors to a list of tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Iterable, List, Sequence

import tensorflow as tf

from .. import internals
from ..bundle import tree
from ..bundle.tree import Tree
from . import graphs, objects, tensors
from .tensors import Declared
from .tracing import StandIns


@dataclass(frozen=True)
class Interface:
    """The names of a flat graph's tensors, and the layout that restores its outputs' nesting."""

    inputs: List[str]
    outputs: List[str]
    layout: Any

    @classmethod
    def numbered(
        cls, inputs: Iterable[object], outputs: Iterable[object], layout: Any
    ) -> Interface:
        """Names the inputs `input_0`, `input_1` and so on, and the outputs likewise."""
        return cls(list(numbered("input", inputs)), list(numbered("output", outputs)), layout)


class FlatGraph:
    """What a traced model and a session both offer to converters."""

    def op_types(self) -> set[str]:
        raise NotImplementedError

    def frozen(self) -> tuple[tf.compat.v1.GraphDef, Interface]:
        """Returns a GraphDef in which the variables have become constants, and its interface."""
        raise NotImplementedError

    def export_flat(self, target: str) -> Interface:
        """Writes a SavedModel whose default signature maps `input_0`... to `output_0`..."""
        raise NotImplementedError


class FlatTrace(FlatGraph):
    """A model traced for inference.

    `invoke`, `parts` and `stand_ins` are those of its `Subject`. `inputs` give the nesting and the
    dtypes to trace with, and `signature` gives the shapes.
    """

    def __init__(
        self,
        invoke: Callable[[Tree], Tree],
        parts: Callable[[], list[Any]],
        stand_ins: StandIns,
        inputs: Tree,
        signature: Tree,
    ) -> None:
        self._parts = parts
        _, input_layout = tree.flatten(inputs)
        self.specs = flat_specs(inputs, signature)
        #: The nesting of the outputs, for `tree.unflatten`. Tracing sets it.
        self.layout: Any = None

        @tf.autograph.experimental.do_not_convert
        def nest(flat: Sequence[tf.Tensor]) -> Tree:
            nested = tree.unflatten(input_layout, flat)
            pairs = zip(tree.leaves(nested), tree.leaves(signature))
            leaves = [_with_static_shape(leaf, spec) for (_, leaf), (_, spec) in pairs]
            return tensors.to_tensors(tree.with_leaves(nested, leaves))

        @tf.autograph.experimental.do_not_convert
        def unnest(outputs: Tree) -> list[tf.Tensor]:
            flat, self.layout = tree.flatten(tensors.to_plain(outputs, tf.convert_to_tensor))
            return flat

        def serve(*flat: tf.Tensor) -> list[tf.Tensor]:
            return unnest(invoke(nest(flat)))

        self.function = tf.function(serve, self.specs)
        with stand_ins.active():
            self.concrete = self.function.get_concrete_function()

    def op_types(self) -> set[str]:
        return graphs.op_types(self.concrete.graph.as_graph_def())

    def frozen(self) -> tuple[tf.compat.v1.GraphDef, Interface]:
        function = internals.FREEZE.load()(self.concrete)
        inputs = [tensor.name for tensor in function.inputs[: len(self.specs)]]
        outputs = [tensor.name for tensor in function.outputs]
        return function.graph.as_graph_def(), Interface(inputs, outputs, self.layout)

    def export_flat(self, target: str, names: list[str] | None = None, **options: Any) -> Interface:
        """Writes a flat SavedModel. If `names` are given, they replace `input_0` and so on."""
        names = names or [spec.name for spec in self.specs]
        named_specs = [
            tf.TensorSpec(spec.shape, spec.dtype, name) for spec, name in zip(self.specs, names)
        ]
        serve = tf.function(
            lambda *flat: numbered("output", self.function(*flat)), named_specs, autograph=False
        )
        tf.compat.v2.saved_model.save(self.holder(), target, serve, **options)
        return Interface(names, list(numbered("output", self.concrete.outputs)), self.layout)

    def holder(self) -> tf.Module:
        """Returns a module that tracks the variables and tables of the trace, and nothing else."""
        module = tf.Module()
        module.captured = list(self.concrete.graph.variables)
        class_names = [*internals.RESOURCE.names, "Asset"]
        module.tables = [part for part in self._parts() if objects.is_a(part, *class_names)]
        return module


def flat_specs(inputs: Tree, signature: Tree) -> list[tf.TensorSpec]:
    """Returns a spec for each array of the inputs, named `input_0`, `input_1` and so on."""
    arrays, _ = tree.flatten(inputs)
    specs = []
    for index, (array, shape) in enumerate(zip(arrays, _flat_shapes(inputs, signature))):
        specs.append(tf.TensorSpec(shape, tensors.dtype_of(array), f"input_{index}"))
    return specs


def numbered(stem: str, items: Iterable[Any]) -> dict[str, Any]:
    """Returns the items under the keys `{stem}_0`, `{stem}_1` and so on."""
    return {f"{stem}_{index}": value for index, value in enumerate(items)}


def signature_of(inputs: Tree, declared: Tree, other_batch: Tree) -> Tree:
    """Returns the shapes and dtypes of the inputs, as a tree of `Declared`.

    The first axis is free if `other_batch` has another number of rows. A later axis is free if
    `declared` leaves it free. Either of the two may be None.
    """
    given = [leaf for _, leaf in tree.leaves(inputs)]
    promised = []
    if declared is not None:
        promised = [spec for _, spec in tree.leaves(declared)]
    others = given
    if other_batch is not None:
        others = [leaf for _, leaf in tree.leaves(other_batch)]

    specs = []
    for index, leaf in enumerate(given):
        if tree.is_constant(leaf):
            specs.append(leaf)
            continue
        promised_shape = None
        if len(promised) == len(given) and not tree.is_constant(promised[index]):
            promised_shape = promised[index].shape
        specs.append(_spec_with_free_axes(leaf, promised_shape, others[index]))
    return tree.with_leaves(inputs, specs)


def _spec_with_free_axes(
    leaf: tensors.PlainLeaf,
    promised_shape: tuple[int | None, ...] | None,
    other_leaf: tensors.PlainLeaf,
) -> Declared:
    if tf.executing_eagerly():
        spec = Declared(tensors.to_tensors(leaf))
    else:
        spec = Declared(_dense_spec(leaf))
    shape = leaf.shape.tolist() if isinstance(leaf, tree.Sparse) else list(spec.shape or ())

    if promised_shape and len(promised_shape) == len(shape):
        for axis in range(1, len(shape)):
            if promised_shape[axis] is None:
                shape[axis] = None
    if tensors.rows(other_leaf) != tensors.rows(leaf):
        shape[0] = None
    spec.shape = tuple(shape)
    return spec


def free_differing_axes(signature: Tree, inputs: Tree) -> None:
    """Frees, in place, each axis of the signature along which these inputs have another size."""
    for (_, spec), (_, leaf) in zip(tree.leaves(signature), tree.leaves(inputs)):
        if hasattr(leaf, "ndim") and leaf.ndim == len(spec.shape):
            spec.shape = tensors.common_shape(spec.shape, leaf.shape)


def _dense_spec(leaf: Tree) -> tf.TensorSpec:
    """Returns the spec of an array, or of the values of a ragged or sparse leaf."""
    values = leaf.values if isinstance(leaf, (tree.Ragged, tree.Sparse)) else leaf
    return tf.TensorSpec(values.shape, tensors.dtype_of(values))


def _flat_shapes(inputs: Tree, signature: Tree) -> list[tuple[int | None, ...]]:
    """Returns the shape to trace with for each array that `tree.flatten` finds in the inputs."""
    shapes: list[tuple[int | None, ...]] = []
    for (_, leaf), (_, spec) in zip(tree.leaves(inputs), tree.leaves(signature)):
        if isinstance(leaf, tree.Ragged):
            shapes.append((None, *leaf.values.shape[1:]))
            shapes += [(None,) for _ in leaf.splits]
        elif isinstance(leaf, tree.Sparse):
            rank = len(leaf.shape)
            shapes += [(None, rank), (None,), (rank,)]  # Indices, values and dense shape.
        elif not tree.is_constant(leaf):
            shapes.append(spec.shape)
    return shapes


def _with_static_shape(leaf: Tree, spec: Tree) -> Tree:
    """Puts the sizes that the spec fixes into a sparse leaf's dense shape, as constants.

    A sparse tensor gets its static shape only from such constants. Other leaves stay as they are.
    """
    if not isinstance(leaf, tree.Sparse):
        return leaf
    sizes = []
    for axis, size in enumerate(spec.shape):
        if size is None:
            sizes.append(leaf.shape[axis])
        else:
            sizes.append(tf.constant(size, tf.int64))
    return tree.Sparse(leaf.indices, leaf.values, tf.stack(sizes))
