"""The methods of a `tf.Module`, and exporting one that does not say what it takes."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ..bundle import tree
from ..subjects import layers, tensors
from ..subjects.call import CallArguments
from ..subjects.tracing import Function

SERVE = "serve"


def public_name(instance: Any, method: Any) -> str | None:
    """None for a `tf.function` that no client would call: a private one, or any of a layer."""
    if isinstance(method, str):
        return method
    if layers.is_layer(instance):
        return None
    members = (pair for one in (instance, *type(instance).__mro__) for pair in vars(one).items())
    names = (name for name, member in members if isinstance(member, Function))
    public = (name for name in names if name == "__call__" or not name.startswith("_"))
    return next((name for name in public if getattr(instance, name) is method), None)


def is_eager_object() -> bool:
    """False where a test works in a graph of its own, in which its objects then stay."""
    with tf.init_scope():
        return bool(tf.executing_eagerly())


def needs_export(subject: Any, method: str) -> bool:
    if layers.is_layer(subject):
        return False
    return getattr(getattr(subject, method), "input_signature", None) is None


def tensors_of(call: CallArguments) -> tuple[Any, ...]:
    return tuple(leaf for _, leaf in tree.leaves(call) if not tree.is_constant(leaf))


def with_tensors(call: CallArguments, given: Any) -> CallArguments:
    remaining = iter(given)
    return tree.map_leaves(lambda one: one if tree.is_constant(one) else next(remaining), call)


def specs_of(call: CallArguments, any_rows: bool) -> list[Any]:
    specs = []
    for leaf in tensors_of(call):
        declared = tensors.Declared(leaf if isinstance(leaf, tf.TypeSpec) else _spec(leaf))
        if any_rows and declared.shape:
            declared.shape = (None, *declared.shape[1:])
        specs.append(tensors.type_specs(declared))
    return specs


def exported(module: Any, method: str, call: CallArguments, specs: list[Any]) -> Any:
    """The module inside another, with a function to serve. `pasted.py` writes the same out."""
    function = getattr(module, method)
    # The body, so that saving adds no trace to the test's own function.
    body = getattr(function, "python_function", function)

    def serve(*given: Any) -> Any:
        args, kwargs = fill(call, given)
        return body(*args, **kwargs)

    fill = tf.autograph.experimental.do_not_convert(with_tensors)
    holder = tf.Module()
    holder.module, holder.serve = module, tf.function(serve, input_signature=specs)
    return holder


def _spec(leaf: Any) -> Any:
    return tf.type_spec_from_value(tensors.to_tensors(leaf))
