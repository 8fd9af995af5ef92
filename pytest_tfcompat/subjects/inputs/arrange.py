"""One model's inputs, as another takes them: its nesting, its names and its dtypes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...bundle.ports import Ports, has_counter, tensor_paths, tensors_of
from ...compare import pairing
from ...findings.kinds import InputDtypeChanged
from .. import tensors
from ..base import Subject
from ..call import is_call
from . import conformed


class Arrangement:
    """`first` are inputs of the model that `ports` describes. They fix the pairs for all calls."""

    def __init__(self, subject: Subject, first: Any, ports: Ports | None, from_file: bool) -> None:
        """`from_file` says that a file chose the inputs' nesting, so it means nothing."""
        self._subject, self._from_file, self._wanted = subject, from_file, subject.example()
        self._specs, self._theirs = tensors_of(self._wanted), subject.input_ports()
        given = self._parts(first)
        self._ours = ports or Ports.of(first)
        if len(self._ours.names) != len(given):
            self._ours = Ports.of(given)
        stays = is_call(first) and not subject.is_flat
        self._pairs: dict[int, int] = {}
        if len(given) == len(self._specs) and not stays:
            self._pairs = pairing.pair(
                self._ours, self._theirs, lambda a, b: _misfit(given[a], self._specs[b])
            )

    def __call__(self, inputs: Any) -> Any:
        """Also casts them, as a client that reads the model's signature would."""
        return conformed(self._subject, self.nested(inputs))

    def nested(self, inputs: Any) -> Any:
        given = self._parts(inputs)
        if self._pairs:
            chosen = iter([given[one] for one in self.sources()])
            keep = tree.is_constant
            return tree.map_leaves(lambda one: one if keep(one) else next(chosen), self._wanted)
        is_unnamed = isinstance(inputs, Mapping) and any(map(has_counter, map(str, inputs)))
        if self._from_file and (len(given) == 1 or is_unnamed):
            return given[0] if len(given) == 1 else [given[one] for one in self._ours.in_order()]
        return inputs

    def sources(self) -> list[int]:
        """For each of the model's inputs, the index of the given one that it gets."""
        return sorted(self._pairs, key=self._pairs.__getitem__)

    def fits(self, inputs: Any, may_cast: bool = False) -> bool:
        """Whether the model declares that it takes them."""
        if not self._pairs:
            return False
        given = tensors_of(self(inputs) if may_cast else self.nested(inputs))
        return not any(any(_misfit(leaf, spec)) for leaf, spec in zip(given, self._specs))

    def guesses(self) -> list[str]:
        """A line for a failure, if several inputs were paired though their names differ."""
        named = pairing.by_name(self._ours, self._theirs)
        guessed = [pair for pair in sorted(self._pairs.items()) if pair[0] not in named]
        if len(guessed) < 2 or not (self._ours.keyed or self._theirs.keyed):
            return []
        shown = (f"{self._ours.title(a)} to {self._theirs.title(b)}" for a, b in guessed[:8])
        return [f"the inputs have other names, and went: {', '.join(shown)}"]

    def renamed(self) -> list[tuple[str, str]]:
        return pairing.renamed(self._ours, self._theirs, self._pairs)

    def other_dtypes(self, first: Any) -> Iterator[InputDtypeChanged]:
        given = self._parts(first)
        for index, spec in zip(self.sources(), self._specs):
            if _misfit(given[index], spec)[1]:
                before = tensors.dtype_of(given[index]).name
                yield InputDtypeChanged(self._ours.title(index), before, spec.dtype.name)

    def _parts(self, inputs: Any) -> list[Any]:
        """A file takes the parts of a ragged or sparse tensor one by one."""
        whole = tensors_of(inputs)
        is_split = self._subject.is_flat and len(whole) != len(self._specs)
        return tree.flatten(inputs)[0] if is_split else whole


def ports_of(subject: Subject, inputs: Any) -> Ports:
    """What the subject calls these inputs of its own."""
    is_declared = tensor_paths(subject.example()) == tensor_paths(inputs)
    return subject.input_ports() if is_declared else Ports.of(inputs)


def _misfit(leaf: Any, spec: Any) -> tuple[bool, bool]:
    """Whether the shape, and whether the dtype, is not the declared one."""
    if not isinstance(leaf, np.ndarray):
        return not (spec.sparse or spec.ragged_rank), False
    takes_shape = tf.TensorShape(spec.shape).is_compatible_with(leaf.shape)
    return not takes_shape, tensors.dtype_of(leaf) != spec.dtype
