"""Fits one model's inputs to another model's nesting, names and dtypes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Iterator, NamedTuple

import numpy as np
import tensorflow as tf

from ...bundle import tree
from ...bundle.ports import Ports, has_counter, tensor_paths, tensors_of
from ...bundle.tree import Tree
from ...compare import pairing
from ...findings.kinds import InputDtypeChanged
from .. import tensors
from ..base import Subject
from ..call import is_call
from ..tensors import Declared, PlainLeaf
from . import conformed

_MOST_GUESSES_SHOWN = 8


class Arrangement:
    """Pairs the given inputs, which were made for another model, with those of a subject."""

    def __init__(self, subject: Subject, first: Tree, ports: Ports | None, from_file: bool) -> None:
        """Chooses the pairs once, for all calls.

        Args:
            subject: The model that is to take the inputs.
            first: The inputs of the other model's first call.
            ports: What the other model calls those inputs. None takes the names from `first`.
            from_file: Whether a file chose the nesting of the inputs, which then means nothing.
        """
        self._subject = subject
        self._from_file = from_file
        self._wanted = subject.example()
        self._specs = tensors_of(self._wanted)
        self._subject_ports = subject.input_ports()

        given = self._given_tensors(first)
        self._given_ports = ports or Ports.from_tree(first)
        if len(self._given_ports.names) != len(given):
            self._given_ports = Ports.from_tree(given)

        def mismatch(given_index: int, spec_index: int) -> _Mismatch:
            return _mismatch(given[given_index], self._specs[spec_index])

        #: Maps the index of each given input to that of the subject's. Empty if they are unpaired.
        self._pairs: dict[int, int] = {}
        takes_call_as_it_is = is_call(first) and not subject.is_flat
        if len(given) == len(self._specs) and not takes_call_as_it_is:
            self._pairs = pairing.pair(self._given_ports, self._subject_ports, mismatch)

    def __call__(self, inputs: Tree) -> Tree:
        """Nests the inputs and casts them, as a client that reads the model's signature would."""
        return conformed(self._subject, self.nested(inputs))

    def nested(self, inputs: Tree) -> Tree:
        """Returns the inputs in the subject's nesting, without casting them."""
        given = self._given_tensors(inputs)
        if self._pairs:
            in_subject_order = iter([given[index] for index in self.sources()])

            def fill(spec: object) -> object:
                return spec if tree.is_constant(spec) else next(in_subject_order)

            return tree.map_leaves(fill, self._wanted)
        if not self._from_file:
            return inputs
        if len(given) == 1:
            return given[0]
        if isinstance(inputs, Mapping) and any(has_counter(str(key)) for key in inputs):
            # Numbered keys were generated, so the subject gets a list in place of them.
            return [given[index] for index in self._given_ports.in_order()]
        return inputs

    def sources(self) -> list[int]:
        """Returns, for each of the subject's inputs, the index of the given input that it gets."""
        return sorted(self._pairs, key=lambda given_index: self._pairs[given_index])

    def fits(self, inputs: Tree, may_cast: bool = False) -> bool:
        """Whether the subject declares that it takes these inputs, once they are arranged."""
        if not self._pairs:
            return False
        arranged = self(inputs) if may_cast else self.nested(inputs)
        for leaf, spec in zip(tensors_of(arranged), self._specs):
            mismatch = _mismatch(leaf, spec)
            if mismatch.shape or mismatch.dtype:
                return False
        return True

    def guesses(self) -> list[str]:
        """Returns a line for a failure, if several inputs were paired though their names differ."""
        given_ports, subject_ports = self._given_ports, self._subject_ports
        paired_by_name = pairing.by_name(given_ports, subject_ports)
        guessed = [index for index in sorted(self._pairs) if index not in paired_by_name]
        if len(guessed) < 2 or not (given_ports.keyed or subject_ports.keyed):
            return []
        shown = []
        for index in guessed[:_MOST_GUESSES_SHOWN]:
            shown.append(f"{given_ports.title(index)} to {subject_ports.title(self._pairs[index])}")
        return [f"the inputs have other names, and went: {', '.join(shown)}"]

    def renamed(self) -> list[tuple[str, str]]:
        """Returns the given name and the subject's name of each pair that shares no name."""
        return pairing.renamed(self._given_ports, self._subject_ports, self._pairs)

    def other_dtypes(self, first: Tree) -> Iterator[InputDtypeChanged]:
        """Yields a finding for each given input that the subject takes in another dtype."""
        given = self._given_tensors(first)
        for index, spec in zip(self.sources(), self._specs):
            if _mismatch(given[index], spec).dtype:
                name = self._given_ports.title(index)
                given_dtype = tensors.dtype_of(given[index])
                yield InputDtypeChanged(name, given_dtype.name, spec.dtype.name)

    def _given_tensors(self, inputs: Tree) -> list[Tree]:
        whole = tensors_of(inputs)
        if self._subject.is_flat and len(whole) != len(self._specs):
            # A file takes the components of a ragged or sparse tensor one by one.
            components, _ = tree.flatten(inputs)
            return components
        return whole


def ports_of(subject: Subject, inputs: Tree) -> Ports:
    """Returns what the subject calls these inputs, which are its own."""
    if tensor_paths(subject.example()) == tensor_paths(inputs):
        return subject.input_ports()
    return Ports.from_tree(inputs)


class _Mismatch(NamedTuple):
    """What differs between an input and a spec. A pair whose shape fits sorts first."""

    shape: bool
    dtype: bool


def _mismatch(leaf: PlainLeaf, spec: Declared) -> _Mismatch:
    if not isinstance(leaf, np.ndarray):
        return _Mismatch(shape=not (spec.sparse or spec.ragged_rank), dtype=False)
    takes_shape = tf.TensorShape(spec.shape).is_compatible_with(leaf.shape)
    return _Mismatch(shape=not takes_shape, dtype=tensors.dtype_of(leaf) != spec.dtype)
