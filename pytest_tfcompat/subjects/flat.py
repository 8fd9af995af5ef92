"""A model as converters take it: a graph from a list of tensors to a list of tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, List

import tensorflow as tf

from .. import internals
from ..bundle import tree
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
    def numbered(cls, inputs: Any, outputs: Any, layout: Any) -> Interface:
        return cls(list(numbered("input", inputs)), list(numbered("output", outputs)), layout)


class FlatGraph:
    """What a traced model and a session both offer to converters."""

    def op_types(self) -> set[str]:
        raise NotImplementedError

    def frozen(self) -> tuple[Any, Interface]:
        """A GraphDef in which the variables have become constants."""
        raise NotImplementedError

    def export_flat(self, target: str) -> Interface:
        """Write a SavedModel whose default signature maps `input_0`... to `output_0`..."""
        raise NotImplementedError


class FlatTrace(FlatGraph):
    """A model traced for inference. `parts` lists the objects that it is made of."""

    def __init__(
        self,
        invoke: Callable[[Any], Any],
        parts: Callable[[], list[Any]],
        stand_ins: StandIns,
        inputs: Any,
        signature: Any,
    ) -> None:
        self._parts = parts
        arrays, input_layout = tree.flatten(inputs)
        self.specs = [
            tf.TensorSpec(shape, tensors.dtype_of(array), f"input_{index}")
            for index, (array, shape) in enumerate(zip(arrays, _part_shapes(inputs, signature)))
        ]
        self.layout: Any = None

        @tf.autograph.experimental.do_not_convert
        def nest(flat: Any) -> Any:
            plain = tree.unflatten(input_layout, flat)
            pairs = zip(tree.leaves(plain), tree.leaves(signature))
            shaped = [_shaped(leaf, spec) for (_, leaf), (_, spec) in pairs]
            return tensors.to_tensors(tree.with_leaves(plain, shaped))

        @tf.autograph.experimental.do_not_convert
        def unnest(outputs: Any) -> list[Any]:
            flat, self.layout = tree.flatten(tensors.to_plain(outputs, tf.convert_to_tensor))
            return flat

        def serve(*flat: Any) -> list[Any]:
            return unnest(invoke(nest(flat)))

        self.function = tf.function(serve, self.specs)
        with stand_ins.active():
            self.concrete = self.function.get_concrete_function()

    def op_types(self) -> set[str]:
        return graphs.op_types(self.concrete.graph.as_graph_def())

    def frozen(self) -> tuple[Any, Interface]:
        frozen = internals.FREEZE.load()(self.concrete)
        inputs = [one.name for one in frozen.inputs[: len(self.specs)]]
        outputs = [one.name for one in frozen.outputs]
        return frozen.graph.as_graph_def(), Interface(inputs, outputs, self.layout)

    def export_flat(self, target: str, names: Any = None, **options: Any) -> Interface:
        """`names` replace `input_0`..."""
        names = names or [spec.name for spec in self.specs]
        specs = [tf.TensorSpec(one.shape, one.dtype, name) for one, name in zip(self.specs, names)]
        serve = tf.function(
            lambda *flat: numbered("output", self.function(*flat)), specs, autograph=False
        )
        tf.compat.v2.saved_model.save(self.holder(), target, serve, **options)
        return Interface(names, list(numbered("output", self.concrete.outputs)), self.layout)

    def holder(self) -> Any:
        """A module that tracks the variables and tables of the trace, and nothing else."""
        module = tf.Module()
        module.captured = list(self.concrete.graph.variables)
        kinds = *internals.RESOURCE.names, "Asset"
        module.tables = [part for part in self._parts() if objects.is_a(part, *kinds)]
        return module


def numbered(stem: str, items: Any) -> dict[str, Any]:
    return {f"{stem}_{index}": item for index, item in enumerate(items)}


def signature_of(inputs: Any, declared: Any, other_batch: Any) -> Any:
    """The inputs' own shapes, with the axes free that are declared so or were seen to vary."""
    given = [leaf for _, leaf in tree.leaves(inputs)]
    promised = [leaf for _, leaf in tree.leaves(declared)] if declared is not None else []
    others = given if other_batch is None else [leaf for _, leaf in tree.leaves(other_batch)]
    specs = []
    for index, leaf in enumerate(given):
        if tree.is_constant(leaf):
            specs.append(leaf)
            continue
        spec = Declared(tensors.to_tensors(leaf) if tf.executing_eagerly() else _dense_spec(leaf))
        shape = list(leaf.shape.tolist() if isinstance(leaf, tree.Sparse) else spec.shape or ())
        is_promised = len(promised) == len(given) and not tree.is_constant(promised[index])
        free = promised[index].shape if is_promised else None
        for axis in range(1, len(shape)):
            if free and len(free) == len(shape) and free[axis] is None:
                shape[axis] = None
        if tensors.rows(others[index]) != tensors.rows(leaf):
            shape[0] = None
        spec.shape = tuple(shape)
        specs.append(spec)
    return tree.with_leaves(inputs, specs)


def free_differing_axes(signature: Any, inputs: Any) -> None:
    """Changes the signature so that it takes these inputs too."""
    for (_, spec), (_, leaf) in zip(tree.leaves(signature), tree.leaves(inputs)):
        if hasattr(leaf, "ndim") and leaf.ndim == len(spec.shape):
            spec.shape = tuple(
                size if size == own else None for size, own in zip(spec.shape, leaf.shape)
            )


def _dense_spec(leaf: Any) -> Any:
    values = getattr(leaf, "values", leaf)
    return tf.TensorSpec(values.shape, tensors.dtype_of(values))


def _part_shapes(inputs: Any, signature: Any) -> list[Any]:
    shapes: list[Any] = []
    for (_, leaf), (_, spec) in zip(tree.leaves(inputs), tree.leaves(signature)):
        if isinstance(leaf, tree.Ragged):
            shapes += [(None, *leaf.values.shape[1:]), *[(None,)] * len(leaf.splits)]
        elif isinstance(leaf, tree.Sparse):
            shapes += [(None, len(leaf.shape)), (None,), (len(leaf.shape),)]
        elif not tree.is_constant(leaf):
            shapes.append(spec.shape)
    return shapes


def _shaped(leaf: Any, spec: Any) -> Any:
    """A sparse tensor's static shape comes only from constants in its dense shape."""
    if not isinstance(leaf, tree.Sparse):
        return leaf
    sizes = [
        leaf.shape[axis] if size is None else tf.constant(size, tf.int64)
        for axis, size in enumerate(spec.shape)
    ]
    return tree.Sparse(leaf.indices, leaf.values, tf.stack(sizes))
