"""The methods of a `tf.Module`, and exporting one that has no input signature."""

from __future__ import annotations

from typing import Iterable

import tensorflow as tf

from ..bundle import tree
from ..bundle.tree import Tree
from ..subjects import layers, tensors
from ..subjects.call import CallArguments
from ..subjects.tracing import Function

#: The name of the method that `export` adds.
SERVE = "serve"


def public_name(instance: object, method: object) -> str | None:
    """Return the name of a method, which is given as that name or as a `tf.function`.

    Return None for a `tf.function` that no client would call: a private one, or any of a layer.
    """
    if isinstance(method, str):
        return method
    if layers.is_layer(instance):
        return None
    for owner in (instance, *type(instance).__mro__):
        for name, member in vars(owner).items():
            if not isinstance(member, Function):
                continue
            is_public = name == "__call__" or not name.startswith("_")
            if is_public and getattr(instance, name) is method:
                return name
    return None


def is_outermost_scope_eager() -> bool:
    """False where a test works in a graph of its own, in which its objects then stay."""
    with tf.init_scope():
        return bool(tf.executing_eagerly())


def needs_export(subject: object, method: str) -> bool:
    """Whether this is a module's method without an input signature."""
    if layers.is_layer(subject):
        return False
    return getattr(getattr(subject, method), "input_signature", None) is None


def tensors_of(call: CallArguments) -> tuple[Tree, ...]:
    """Return the leaves of the call that are inputs, and no Python constants."""
    return tuple(leaf for _, leaf in tree.leaves(call) if not tree.is_constant(leaf))


def with_tensors(call: CallArguments, given: Iterable[object]) -> CallArguments:
    """Return the call with the given values in place of those that `tensors_of` lists."""
    remaining = iter(given)

    def replace_leaf(leaf: object) -> object:
        return leaf if tree.is_constant(leaf) else next(remaining)

    return tree.map_leaves(replace_leaf, call)


def input_signature(call: CallArguments, any_batch_size: bool) -> list[tf.TypeSpec]:
    """Return a spec for each tensor of the call. With `any_batch_size`, its first axis is None."""
    specs = []
    for leaf in tensors_of(call):
        if not isinstance(leaf, tf.TypeSpec):
            leaf = tf.type_spec_from_value(tensors.to_tensors(leaf))
        declared = tensors.Declared(leaf)
        if any_batch_size and declared.shape:
            declared.shape = (None, *declared.shape[1:])
        specs.append(tensors.type_specs(declared))
    return specs


def export(
    module: tf.Module, method: str, call: CallArguments, specs: list[tf.TypeSpec]
) -> tf.Module:
    """Return a new module that holds this one, and serves its method with the given signature.

    `pasted.py` writes the source of the same wrapper.
    """
    function = getattr(module, method)
    # Call the Python body, so that saving adds no trace to the test's own `tf.function`.
    body = getattr(function, "python_function", function)
    fill_in = tf.autograph.experimental.do_not_convert(with_tensors)

    def serve(*given: tf.Tensor) -> Tree:
        args, kwargs = fill_in(call, given)
        return body(*args, **kwargs)

    wrapper = tf.Module()
    wrapper.module = module
    wrapper.serve = tf.function(serve, input_signature=specs)
    return wrapper
