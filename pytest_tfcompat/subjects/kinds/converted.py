"""A loaded frozen graph, TFLite or ONNX model: a list of arrays in, a list of arrays out."""

from __future__ import annotations

import re
from typing import Any, Callable, Iterable

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...bundle.ports import Ports
from ...bundle.tree import Tree
from ...errors import blame
from .. import tensors
from ..base import Subject
from ..flat import Interface
from ..tensors import Declared


class FlatModel(Subject):
    """A converted file, as its format has loaded it."""

    kind = "converted model"
    spreads = False
    can_convert = False

    def __init__(
        self,
        run: Callable[[list[np.ndarray]], list[Any]],
        specs: dict[str, tf.TensorSpec],
        names: Interface,
    ) -> None:
        """Wraps the function that runs the file.

        Args:
            run: Takes one array for each of `specs`, in their order, and returns the outputs.
            specs: The file's inputs, by name.
            names: The names of the file's outputs, and the layout that restores their nesting.
        """
        super().__init__(run)
        self._specs = specs
        self._layout = names.layout
        self._output_names = names.outputs
        #: Whether `specs` are in the order of the model that the file was made from.
        self.keeps_order = True
        #: The signatures that `method=` can choose from.
        self.signature_keys: list[str] = []
        #: For an input's name, a function that turns the file's own integers into the floats that
        #: they stand for.
        self.to_floats: dict[str, Callable[[Any], Any]] = {}
        #: The names of the inputs, in the order in which a client that goes by position must pass
        #: them. `formats/litert.py` sets it.
        self.by_position: list[str] | None = None
        #: What `written_file` returns.
        self.writes: str | None = None

    def written_file(self) -> str | None:
        return self.writes

    @property
    def is_flat(self) -> bool:
        return True

    def input_ports(self) -> Ports:
        names = []
        for full_name in self._specs:
            short_name = re.sub(r"^serving_default_|:0$", "", full_name)
            if short_name == full_name:
                names.append([full_name])
            else:
                names.append([short_name, full_name])
        order = list(range(len(names))) if self.keeps_order else None
        return Ports(names, order, keyed=True)

    def output_names(self) -> list[str]:
        return self._output_names if len(self._output_names) == 1 else []

    def take_any_rows(self) -> None:
        """Makes a file that takes one row accept a batch, by running it once for each row.

        Its consumers do the same. Any other file stays as it is.
        """
        if not all(_has_one_row(spec) for spec in self._specs.values()):
            return
        run = self.model

        def run_row_by_row(arrays: list[np.ndarray]) -> list[Any]:
            outputs_by_row = []
            for row in zip(*arrays):
                outputs_by_row.append(run([values[None] for values in row]))
            if len(outputs_by_row) == 1:
                return outputs_by_row[0]
            return [_concatenate_rows(rows) for rows in zip(*outputs_by_row)]

        self.model = run_row_by_row
        self._specs = {name: _with_free_rows(spec) for name, spec in self._specs.items()}

    def declared(self) -> Tree:
        specs = [Declared(spec) for spec in self._specs.values()]
        return specs[0] if len(specs) == 1 else specs

    def conform(self, inputs: Tree) -> Tree:
        if isinstance(inputs, dict) and inputs.keys() == self._specs.keys():
            given = [inputs[name] for name in self._specs]
        else:
            given, _ = tree.flatten(inputs)
        if len(given) == len(self._specs):
            for index, name in enumerate(self._specs):
                if name in self.to_floats:
                    given[index] = self.to_floats[name](given[index])
        return given[0] if len(given) == 1 else given

    def call(self, inputs: Tree) -> Tree:
        arrays, _ = tree.flatten(inputs)
        if len(arrays) != len(self._specs):
            blame.raise_model_fault(
                ValueError(f"the model takes {len(self._specs)} inputs, not {len(arrays)}")
            )
        outputs = self.model([np.array(array) for array in arrays])
        return tree.unflatten(self._layout, [tensors.to_array(output) for output in outputs])

    def __call__(self, *inputs: Tree) -> Tree:
        return self.call(tensors.to_plain(inputs))


def _has_one_row(spec: tf.TensorSpec) -> bool:
    return bool(spec.shape.rank) and spec.shape.as_list()[0] == 1


def _with_free_rows(spec: tf.TensorSpec) -> tf.TensorSpec:
    return tf.TensorSpec([None, *spec.shape[1:]], spec.dtype)


def _concatenate_rows(rows: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.atleast_1d(row) for row in rows])
