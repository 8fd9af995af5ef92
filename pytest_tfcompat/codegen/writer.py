"""Turns expressions into text, and collects the imports that they need."""

from __future__ import annotations

import re
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from .. import versions
from ..bundle import tree
from ..bundle.tree import Tree
from ..formats.scripting import Source
from ..subjects.call import Call, is_call
from . import expressions
from .expressions import Expression

#: Where users find Keras's and TensorFlow's own classes and functions.
_KERAS_MODULES = (
    *("", "layers", "losses", "metrics", "optimizers", "optimizers.schedules", "optimizers.legacy"),
    *("activations", "constraints", "initializers", "regularizers", "ops", "utils", "models"),
)
_TF_MODULES = ("", "nn", "math", "lookup", "train", "lite", "saved_model")
#: Beyond this many values, an array is shorter as seeded noise.
_MOST_LISTED = 48


class Namespace:
    """The top-level names of the file that is being written."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._imports: set[str] = set()

    @property
    def imports(self) -> list[str]:
        return sorted(self._imports)

    def add_import(self, line: str) -> None:
        self._imports.add(line)

    def import_name(self, module: str, name: str) -> str:
        """Returns what the file calls it, which is longer if the name is taken."""
        alias = name
        while True:
            line = f"from {module} import {name}" + (f" as {alias}" if alias != name else "")
            if line in self._imports or alias not in self.names:
                break
            alias += "_"
        self._imports.add(line)
        self.names.add(alias)
        return alias


class Writer:
    def __init__(
        self,
        namespace: Namespace | None = None,
        keras_name: str = "tf.keras",
        flavour: str | None = None,
        may_shorten: bool = False,
    ) -> None:
        """`keras_name` is what the file calls the Keras of that `flavour`."""
        self.namespace = namespace or Namespace()
        #: Whether a long array may be written as random numbers of its range.
        self.may_shorten = may_shorten
        self._keras_name, self._flavour = keras_name, flavour

    def source(self, value: object) -> str:
        return self.text(expressions.expression(value, self.lookup))

    def arguments(self, args: Tree, kwargs: dict[str, Tree]) -> str:
        """With their parentheses."""
        return self.text(expressions.arguments(args, kwargs, self.lookup))

    def text(self, pieces: Expression) -> str:
        texts = []
        for piece in pieces:
            if isinstance(piece, str):
                texts.append(piece)
            elif isinstance(piece, np.ndarray):
                texts.append(self._array(piece))
            else:
                texts.append(self.name_of(piece))
        return "".join(texts)

    def lookup(self, value: Any) -> Expression | None:
        """For a model's inputs, of any size. A subclass adds other objects."""
        if isinstance(value, Source):
            return [str(value)]
        if isinstance(value, np.ndarray):
            return [value]
        if is_call(value):
            return expressions.call(Call, value.args, value.kwargs, self.lookup)
        if isinstance(value, tree.Ragged):
            splits = [split.tolist() for split in value.splits]
            maker = "tf.RaggedTensor.from_nested_row_splits"
            return [f"{maker}({self._array(value.values)}, {_nested_list(splits)})"]
        if isinstance(value, tree.Sparse):
            indices = f"np.array({_nested_list(value.indices.tolist())}, 'int64')"
            indices += f".reshape(-1, {len(value.shape)})"
            return [
                f"tf.SparseTensor({indices}, {self._array(value.values)}, {value.shape.tolist()})"
            ]
        return None

    def name_of(self, code: Any) -> str:
        """For a class or function: its public name if it is a library's, and else an import."""
        for path, candidate in self._public_names(code):
            if candidate is code:
                return path
        module = "pytest_tfcompat" if code is Call else code.__module__
        outermost, dot, rest = code.__qualname__.partition(".")
        return self.namespace.import_name(module, outermost) + dot + rest

    def _public_names(self, code: Any) -> Iterator[tuple[str, object]]:
        """Each place where it might be, with what is there."""
        library = (code.__module__ or "").partition(".")[0]
        name = re.sub(r"_v2$", "", code.__name__)
        if library == "numpy":
            yield f"np.{name}", getattr(np, name, None)
        if library not in ("keras", "tf_keras", "tensorflow"):
            return
        keras = versions.keras_api(self._flavour)
        for title, root, modules in (
            (self._keras_name, keras, _KERAS_MODULES),
            ("tf", tf, _TF_MODULES),
        ):
            for module in modules:
                steps = [*filter(None, module.split(".")), name]
                candidate = root
                for step in steps:
                    candidate = getattr(candidate, step, None)
                yield ".".join([title, *steps]), candidate

    def _array(self, array: np.ndarray) -> str:
        # NumPy gives TensorFlow's bfloat16 the kind V.
        is_number = array.dtype.kind in "biufcV"
        dtype = repr(array.dtype.name) if is_number else "object"
        if self.may_shorten and array.size > _MOST_LISTED and array.dtype.kind in "biufV":
            low, high = float(array.min()), float(array.max())
            if np.isfinite([low, high]).all():
                drawn = f"uniform({low:.3g}, {high:.3g}, {array.shape})"
                if array.dtype.kind in "biu":
                    drawn = f"randint({int(low)}, {int(high) + 1}, {array.shape})"
                return f"np.random.RandomState(0).{drawn}.astype({dtype})"
        if array.dtype.kind == "f":
            # NumPy prints the fewest digits that give the same number in the array's precision.
            array = array.astype(str).astype(float)
        reshaped = "" if array.size else f".reshape({array.shape})"
        return f"np.array({_nested_list(array.tolist())}, {dtype}){reshaped}"


def _nested_list(values: object) -> str:
    if isinstance(values, list):
        return f"[{', '.join(map(_nested_list, values))}]"
    if not (tree.is_constant(values) or isinstance(values, (bytes, complex))):
        raise expressions.Unwritable
    return expressions.constant(values)
