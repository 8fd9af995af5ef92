"""A loaded frozen graph, TFLite or ONNX model: a list of arrays in, a list of arrays out."""

from __future__ import annotations

import re
from typing import Any, Callable, Iterable

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...bundle.ports import Ports, tensors_of
from ...bundle.tree import Tree
from ...compare.interface import UNNAMED, Signature
from ...errors import blame
from .. import tensors
from ..base import Subject
from ..flat import Interface
from ..tensors import Declared
from ..variables import Variable

#: In 8 bits, this share of a range has a dozen steps.
_SMALL_SHARE = 0.05


class RuntimeState(Variable):
    """What a runtime keeps from call to call, as a variable that counts the calls since its start.

    The state itself cannot be read. But a snapshot only ever needs to go back to the start.
    """

    def __init__(self, start_anew: Callable[[], None]) -> None:
        self.source = self.raw = self
        self.name = "the runtime's state"
        self.calls = 0
        self._start_anew = start_anew

    shape = ()
    dtype = tf.int64
    device = "CPU:0"
    trainable = False

    def hold(self) -> np.ndarray:
        return np.array(self.calls)

    def write(self, value: object) -> None:
        if self.calls and not value:
            self._start_anew()
            self.calls = 0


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
        #: For a user's own file: what it declares to its clients, by the key of each signature.
        self.interface: dict[str, Signature] = {}
        #: For a user's own file with signatures: returns a new model that runs the one with a key.
        self.open_signature: Callable[[str], FlatModel] | None = None
        #: Set for a user's own file whose calls leave something behind.
        self.state: RuntimeState | None = None
        #: For a user's own file that runs in a session: the part of its graph that a call runs.
        self.graph: tf.compat.v1.GraphDef | None = None
        #: For a SavedModel that only a session loads: why `tf.saved_model.load` does not.
        self.python_error: str | None = None
        #: By input: the shape to generate if it declares none, and the range of a quantised one.
        self.likely_shapes: dict[str, tuple[int | None, ...]] = {}
        self.ranges: dict[str, tuple[float, float]] = {}
        #: For an input's name, a function that turns the file's own integers into the floats that
        #: they stand for.
        self.to_floats: dict[str, Callable[[Any], Any]] = {}
        #: The names of the inputs, in the order in which a client that goes by position must pass
        #: them. `formats/litert.py` sets it.
        self.by_position: list[str] | None = None
        #: What `written_file` returns.
        self.writes: str | None = None

    @property
    def signature_keys(self) -> list[str]:
        """The signatures that `method=` can choose from."""
        return [key for key in self.interface if key != UNNAMED]

    def written_file(self) -> str | None:
        return self.writes

    def graph_def(self) -> tf.compat.v1.GraphDef | None:
        return self.graph

    def variables(self, parts: list[Any]) -> list[Variable]:
        return self.recurrent_state()

    def recurrent_state(self) -> list[Variable]:
        return [self.state] if self.state else []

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
        if not self._specs or not all(_has_one_row(spec) for spec in self._specs.values()):
            return
        run = self.model

        def run_row_by_row(arrays: list[np.ndarray]) -> list[Any]:
            if len({array.shape[:1] for array in arrays}) > 1 or not arrays[0].ndim:
                return run(arrays)  # These are no rows, so the file gets them as they are.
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

    def to_generate(self) -> Tree:
        example = self.declared()
        for name, spec in zip(self._specs, tensors_of(example)):
            if spec.shape is None:
                spec.shape = self.likely_shapes.get(name)
            spec.range = self.ranges.get(name)
        return example

    def range_unsuited_to(self, inputs: Tree) -> list[float] | None:
        """Returns the range of a quantised input, if these values leave it or use little of it."""
        arrays, _ = tree.flatten(inputs)
        for name, array in zip(self._specs, arrays):
            if name not in self.ranges or not array.size or array.dtype.kind != "f":
                continue
            low, high = self.ranges[name]
            margin = _SMALL_SHARE * (high - low)
            is_clipped = array.min() < low - margin or array.max() > high + margin
            if is_clipped or array.max() - array.min() < margin:
                return [low, high]
        return None

    def conform(self, inputs: Tree) -> Tree:
        keys = self._keys_in(inputs) if isinstance(inputs, dict) else None
        if keys:
            given = [inputs[key] for key in keys]
        else:
            given, _ = tree.flatten(inputs)
        if len(given) == len(self._specs):
            for index, name in enumerate(self._specs):
                if name in self.to_floats:
                    given[index] = self.to_floats[name](given[index])
        return given[0] if len(given) == 1 else given

    def _keys_in(self, inputs: dict[str, Tree]) -> list[str] | None:
        """The key of each input, if the dict has them all, under their short or full names."""
        keys: list[str] = []
        for names in self.input_ports().names:
            keys += [name for name in names if name in inputs][:1]
        return keys if len(keys) == len(self._specs) == len(inputs) else None

    def call(self, inputs: Tree) -> Tree:
        arrays, _ = tree.flatten(inputs)
        if len(arrays) != len(self._specs):
            blame.raise_model_fault(
                ValueError(f"the model takes {len(self._specs)} inputs, not {len(arrays)}")
            )
        if self.state:
            self.state.calls += 1
        outputs = self.model([np.array(array) for array in arrays])
        return tree.unflatten(self._layout, [tensors.to_array(output) for output in outputs])

    def __call__(self, *inputs: Tree) -> Tree:
        return self.call(tensors.to_plain(inputs))


def _has_one_row(spec: tf.TensorSpec) -> bool:
    return bool(spec.shape.rank) and spec.shape.as_list()[0] == 1


def _with_free_rows(spec: tf.TensorSpec) -> tf.TensorSpec:
    return tf.TensorSpec([None, *spec.shape[1:]], spec.dtype)


def _concatenate_rows(rows: Iterable[np.ndarray]) -> np.ndarray:
    arrays = [np.atleast_1d(row) for row in rows]
    if len({array.shape[1:] for array in arrays}) > 1:
        # A size depends on the data, as the number of detections does.
        arrays = [array.ravel() for array in arrays]
    return np.concatenate(arrays)
