"""For a file that does not load: which layer the load ended in, and what it had made by then."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
from typing import Any, Iterable, Iterator
from unittest import mock

import tensorflow as tf

from ...bundle import tree
from ...bundle.proof import Stumble, Suspect
from ...errors import blame
from ...subjects import layers
from ...subjects.description.evidence import structure
from . import weights


class Witness:
    def __init__(self) -> None:
        self.stumble: Stumble | None = None

    @contextlib.contextmanager
    def watching(self, keras: Any, classes: Iterable[type]) -> Iterator[None]:
        layer = keras.layers.Layer
        bases = {
            layer,
            *(base for kind in classes for base in kind.__mro__ if issubclass(base, layer)),
        }
        with contextlib.ExitStack() as undo:
            for base, name in itertools.product(bases, ("__call__", "build_from_config")):
                if inspect.isfunction(vars(base).get(name)):
                    undo.enter_context(
                        mock.patch.object(base, name, self._noting(vars(base)[name]))
                    )
            yield

    def _noting(self, method: Any) -> Any:
        @tf.autograph.experimental.do_not_convert
        @functools.wraps(method)
        def noted(layer: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                outputs = blame.call(method, layer, *args, **kwargs)
            except Exception:
                # The innermost layer is the first to see the error.
                self.stumble = self.stumble or _stumble(layer, method.__name__, args, kwargs)
                raise
            self.stumble = None  # Keras tries some calls, and goes on if they fail.
            return outputs

        return noted


def misfits(saved: dict[str, weights.State], twins: dict[str, Any]) -> list[Suspect]:
    """The layers that were rebuilt with other sublayers or weights than they had."""
    found = []
    for key, state in saved.items():
        if type(twins.get(key)).__name__ == state.class_name:
            inner = (
                one.class_name for at, one in saved.items() if at.rpartition("/")[0] == key != at
            )
            made = {type(one).__name__ for one in layers.sublayers(twins[key])}
            gone = [name for name in inner if name not in made] if made else []
            found += [Suspect("misfit", "sublayer", state.class_name, key, one) for one in gone[:1]]
            before, now = map(_shapes, (state.values, weights.of(twins[key])))
            if before != now:
                found.append(Suspect("misfit", "", state.class_name, key, before, now))
    return found


def _shapes(by_name: dict[str, Any]) -> str:
    return ", ".join(str(tuple(one.shape)) for one in by_name.values()) or "none"


def _stumble(layer: Any, method: str, args: Any, kwargs: Any) -> Stumble:
    name, kind = structure.name_of(layer), type(layer).__name__
    if method == "build_from_config":
        return Stumble(name, kind, "build")
    given = (leaf for _, leaf in tree.leaves([args, kwargs]) if hasattr(leaf, "dtype"))
    found = [one for one in given if hasattr(one, "shape")]
    shapes = [tf.TensorShape(one.shape) for one in found]
    sizes = [None if shape.rank is None else shape.as_list() for shape in shapes]
    listed = [one for one in kwargs.values() if isinstance(one, list)]
    has_number = any(type(leaf) in (int, float) for _, leaf in tree.leaves([args, listed]))
    dtypes = [tf.as_dtype(one.dtype).name for one in found]
    return Stumble(
        name, kind, "call", dtypes, sizes, has_number, tree.nesting(args[0]) if args else None
    )
