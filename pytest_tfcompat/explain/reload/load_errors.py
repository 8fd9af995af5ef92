"""For a file that does not load: which layer the load was building or calling when it raised."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any, Callable, Iterable
from unittest import mock

import tensorflow as tf

from ...bundle import tree
from ...bundle.tree import Tree
from ...errors import blame
from ...subjects.description import walk
from ..proof import LoadError


class Witness:
    def __init__(self) -> None:
        self.error: LoadError | None = None

    def watch(self, keras: Any, classes: Iterable[type], undo: contextlib.ExitStack) -> None:
        """`classes` are those of the model, which may override the methods that are watched."""
        layer_classes = {keras.layers.Layer}
        for object_class in classes:
            bases = object_class.__mro__
            layer_classes.update(base for base in bases if issubclass(base, keras.layers.Layer))
        for layer_class in layer_classes:
            for name in ("__call__", "build_from_config"):
                method = vars(layer_class).get(name)
                if inspect.isfunction(method):
                    undo.enter_context(mock.patch.object(layer_class, name, self._noting(method)))

    def _noting(self, method: Callable[..., Tree]) -> Callable[..., Tree]:
        @tf.autograph.experimental.do_not_convert
        @functools.wraps(method)
        def noted(*args: Any, **kwargs: Any) -> Tree:
            try:
                outputs = blame.call(method, *args, **kwargs)
            except Exception:
                # The innermost layer is the first to see the error.
                self.error = self.error or _describe(args[0], method.__name__, args[1:], kwargs)
                raise
            self.error = None  # Keras tries some calls, and goes on if they fail.
            return outputs

        return noted


def _describe(layer: object, method: str, args: Tree, kwargs: dict[str, Tree]) -> LoadError:
    name, class_name = walk.name_of(layer), type(layer).__name__
    if method == "build_from_config":
        return LoadError(name, class_name, "build")

    dtypes, shapes = [], []
    for _, leaf in tree.leaves([args, kwargs]):
        if hasattr(leaf, "dtype") and hasattr(leaf, "shape"):
            shape = tf.TensorShape(leaf.shape)
            dtypes.append(tf.as_dtype(leaf.dtype).name)
            shapes.append(None if shape.rank is None else shape.as_list())
    lists = [value for value in kwargs.values() if isinstance(value, list)]
    has_number = any(type(leaf) in (int, float) for _, leaf in tree.leaves([args, lists]))
    nesting = tree.nesting(args[0]) if args else None
    return LoadError(name, class_name, "call", dtypes, shapes, has_number, nesting)
