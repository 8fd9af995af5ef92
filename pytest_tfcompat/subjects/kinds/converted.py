"""A loaded frozen graph, TFLite or ONNX model: a list of arrays in, a list of arrays out."""

from __future__ import annotations

import re
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...bundle.ports import Ports
from ...errors import blame
from .. import tensors
from ..base import Subject
from ..flat import Interface
from ..tensors import Declared


class FlatModel(Subject):
    kind = "converted model"
    spreads = False
    can_convert = False

    def __init__(
        self, run: Callable[[list[np.ndarray]], list[Any]], specs: dict[str, Any], names: Interface
    ) -> None:
        super().__init__(run)
        self._specs, self._layout = specs, names.layout
        self._outputs = names.outputs
        #: Whether `specs` are in the order of the model that the file was made from.
        self.keeps_order = True
        #: What `method=` can choose from.
        self.signature_keys: list[str] = []
        #: By input name: turns the file's own integers into the floats that they stand for.
        self.to_floats: dict[str, Callable[[Any], Any]] = {}
        #: What a client that passes its inputs by position must know. See `formats/litert.py`.
        self.by_position: list[str] | None = None
        #: See `written_file`.
        self.writes: str | None = None

    def written_file(self) -> str | None:
        return self.writes

    @property
    def is_flat(self) -> bool:
        return True

    def input_ports(self) -> Ports:
        bare = [re.sub(r"^serving_default_|:0$", "", name) for name in self._specs]
        names = [list(dict.fromkeys(both)) for both in zip(bare, self._specs)]
        return Ports(names, list(range(len(names))) if self.keeps_order else None, keyed=True)

    def output_names(self) -> list[str]:
        return self._outputs if len(self._outputs) == 1 else []

    def take_any_rows(self) -> None:
        """If the file is made for one row, calls it once for each, as its consumers do."""
        shapes = [spec.shape for spec in self._specs.values()]
        if not all(shape.rank and shape.as_list()[0] == 1 for shape in shapes):
            return
        run = self.model

        def by_rows(arrays: list[np.ndarray]) -> list[Any]:
            rows = [run([one[None] for one in row]) for row in zip(*arrays)]
            return rows[0] if len(rows) == 1 else [_joined(parts) for parts in zip(*rows)]

        self.model = by_rows
        self._specs = {
            name: tf.TensorSpec([None, *spec.shape[1:]], spec.dtype)
            for name, spec in self._specs.items()
        }

    def declared(self) -> Any:
        specs = [Declared(spec) for spec in self._specs.values()]
        return specs[0] if len(specs) == 1 else specs

    def conform(self, inputs: Any) -> Any:
        by_name = isinstance(inputs, dict) and inputs.keys() == self._specs.keys()
        given = [inputs[name] for name in self._specs] if by_name else tree.flatten(inputs)[0]
        if len(given) == len(self._specs):
            named = zip(self._specs, given)
            given = [self.to_floats.get(name, lambda same: same)(one) for name, one in named]
        return given[0] if len(given) == 1 else given

    def call(self, inputs: Any) -> Any:
        arrays = tree.flatten(inputs)[0]
        if len(arrays) != len(self._specs):
            blame.raise_model_fault(
                ValueError(f"the model takes {len(self._specs)} inputs, not {len(arrays)}")
            )
        outputs = self.model([np.array(array) for array in arrays])
        return tree.unflatten(self._layout, [tensors.to_array(output) for output in outputs])

    def __call__(self, *inputs: Any) -> Any:
        return self.call(tensors.to_plain(inputs))


def _joined(rows: Any) -> np.ndarray:
    return np.concatenate([np.atleast_1d(row) for row in rows])
