"""Writes a test that repeats a discovered failure, and runs such source."""

from __future__ import annotations

import re
import runpy
import tempfile
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np
import tensorflow as tf

from .. import versions
from ..bundle import tree
from ..subjects.call import Call, CallArguments, is_call
from . import methods, recipes
from .recipes import Recipe

_LONGEST_ARRAY = 48
_KERAS_HOMES = (
    *("activations", "constraints", "initializers", "layers", "losses", "metrics", "models"),
    *("optimizers", "regularizers"),
)


class Writer:
    """Turns recipes into text, and remembers the imports that they need."""

    def __init__(self, may_shorten: bool = False) -> None:
        #: Whether a long array may be written as random numbers of its range.
        self.may_shorten = may_shorten
        self._imported: dict[str, Any] = {}
        self._imports: set[str] = set()

    def text(self, recipe: Recipe) -> str:
        return "".join(map(self._piece, recipe))

    def value(self, value: Any) -> str:
        return self.text(recipes.of(value, _recipe_of_input))

    def module(self, name: str, parameters: str, body: list[str]) -> str:
        lines = [f"def {name}({parameters}):", *(f"    {line}".rstrip() for line in body)]
        libraries = {"np": "import numpy as np", "tf": "import tensorflow as tf"}
        used = [line for alias, line in libraries.items() if f"{alias}." in "".join(body)]
        return "\n".join([*used, *sorted(self._imports), "", "", *lines])

    def _piece(self, piece: Any) -> str:
        if isinstance(piece, str):
            return piece
        return self._array(piece) if isinstance(piece, np.ndarray) else self._name(piece)

    def _array(self, array: np.ndarray) -> str:
        is_number = array.dtype.kind in "biufV"
        dtype = repr(array.dtype.name) if is_number else "object"
        if self.may_shorten and is_number and array.size > _LONGEST_ARRAY:
            low, high = float(array.min()), float(array.max())
            drawn = f"uniform({low:.3g}, {high:.3g}, {array.shape})"
            if array.dtype.kind in "biu":
                drawn = f"randint({int(low)}, {int(high) + 1}, {array.shape})"
            return f"np.random.RandomState(0).{drawn}.astype({dtype})"
        if array.dtype.kind == "f" and array.dtype.itemsize < 8:
            array = array.astype(str).astype(float)  # The shortest digits that give the same value.
        return f"np.array({self.value(array.tolist())}, {dtype})"

    def _name(self, target: Any) -> str:
        public = next((path for path, one in _public_names(target) if one is target), None)
        if public:
            return public
        module = "pytest_tfcompat" if target is Call else target.__module__
        first, dot, rest = target.__qualname__.partition(".")
        alias = first
        while self._imported.setdefault(alias, (module, first)) != (module, first):
            alias += "_"
        self._imports.add(f"from {module} import {first}" + f" as {alias}" * (alias != first))
        return alias + dot + rest


def test(
    kind: type, recipe: Recipe, method: str | None, inputs: Any, specs: Any, options: Mapping
) -> str:
    """With `specs`, the subject is a module to export, and `inputs` is its `CallArguments`."""
    writer = Writer()
    body, arguments = [f"subject = {writer.text(recipe)}"], ["subject"]
    if specs is not None:
        body += _export(writer, str(method), inputs, specs)
        arguments, inputs = ["exported"], methods.tensors_of(inputs)
    if inputs is not None:
        writer.may_shorten = True
        body.append(f"inputs = {writer.value(inputs)}")
        arguments.append("inputs")
    arguments += [f"{name}={writer.value(value)}" for name, value in options.items()]
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower()
    body.append(f"tf_roundtrip({', '.join(arguments)})")
    return writer.module(f"test_{name}_survives", "tf_roundtrip", body)


def made(recipe: Recipe) -> Any:
    writer = Writer()
    return run(writer.module("make", "", [f"return {writer.text(recipe)}"]))


def run(source: str, *args: Any) -> Any:
    """Calls the one function that the source defines. From a file, which AutoGraph must read."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "pasted.py")
        file.write_text(source, encoding="utf-8")
        return runpy.run_path(str(file))[re.findall(r"(?m)^def (\w+)", source)[0]](*args)


class _Name:
    def __init__(self, text: str) -> None:
        self.text = text


def _export(writer: Writer, method: str, call: CallArguments, specs: list[Any]) -> list[str]:
    names = [f"x{number}" for number in range(len(specs))]
    args, kwargs = methods.with_tensors(call, map(_Name, names))
    arguments = writer.text(recipes.of_arguments(args, kwargs, _recipe_of_input))
    return [
        "",
        f"@tf.function(input_signature={writer.value(specs)})",
        f"def serve({', '.join(names)}):",
        f"    return subject{'' if method == '__call__' else f'.{method}'}{arguments}",
        "",
        "exported = tf.Module()",
        "exported.module, exported.serve = subject, serve",
    ]


def _recipe_of_input(value: Any) -> Recipe | None:
    if isinstance(value, _Name):
        return [value.text]
    if isinstance(value, np.ndarray):
        return [value]
    if is_call(value):
        return recipes.of_call(Call, value.args, value.kwargs, _recipe_of_input)
    if isinstance(value, tree.Ragged):
        parts = value.values, [split.tolist() for split in value.splits]
        maker = "tf.RaggedTensor.from_nested_row_splits"
    elif isinstance(value, tree.Sparse):
        parts = value.indices.tolist(), value.values, value.shape.tolist()  # type: ignore[assignment]
        maker = "tf.SparseTensor"
    else:
        return None
    return [maker, *recipes.of_arguments(parts, {}, _recipe_of_input)]


def _public_names(target: Any) -> Iterator[tuple[str, Any]]:
    library, name = target.__module__.partition(".")[0], target.__name__
    homes = {"np": np} if library == "numpy" else {}
    if library in ("keras", "tf_keras", "tensorflow"):
        keras = versions.keras_api()
        homes = {f"tf.keras.{home}": getattr(keras, home) for home in _KERAS_HOMES}
        homes.update({"tf.keras.optimizers.schedules": keras.optimizers.schedules})
        homes.update({"tf": tf, "tf.nn": tf.nn, "tf.math": tf.math})
    return ((f"{path}.{name}", getattr(home, name, None)) for path, home in homes.items())
