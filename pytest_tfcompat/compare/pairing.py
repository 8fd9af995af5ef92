"""Pairs the inputs or outputs of two models that name or nest them differently.

A pairing is a dict from the index of a tensor in `ours` to that of its counterpart in `theirs`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Callable

import numpy as np

from ..bundle import tree
from ..bundle.ports import Ports, by_number, tensor_paths, tensors_of, without_counter
from ..bundle.tree import Tree
from .tolerances import is_float

#: The names that exports and converters give to the items of a list of outputs.
_POSITIONAL_NAME = re.compile(r"(output|Identity)(_\d+)?(:0)?")


def pair(ours: Ports, theirs: Ports, misfit: Callable[[int, int], Any]) -> dict[int, int]:
    """Pairs tensors by name, and then the rest by position if both sides have an order.

    Otherwise the rest are paired by how well they fit. `misfit(our_index, their_index)` returns a
    sort key that is smaller for a better fit.
    """
    pairs = by_name(ours, theirs)
    taken = set(pairs.values())
    our_rest = [index for index in ours.in_order() if index not in pairs]
    their_rest = [index for index in theirs.in_order() if index not in taken]
    if ours.order is not None and theirs.order is not None:
        pairs.update(zip(our_rest, their_rest))
        return pairs
    # The sort is stable, so equally good candidates are paired in order.
    candidates = itertools.product(our_rest, their_rest)
    for our_index, their_index in sorted(candidates, key=lambda indices: misfit(*indices)):
        if our_index not in pairs and their_index not in taken:
            pairs[our_index] = their_index
            taken.add(their_index)
    return pairs


def by_name(ours: Ports, theirs: Ports) -> dict[int, int]:
    """Pairs the tensors that share a name. It pairs none if both sides go by position."""
    if not (ours.keyed or theirs.keyed):
        return {}
    pairs = _pair_shared_names(ours, theirs, ignored_stems=set())
    # If `dense` has no namesake, Keras's numbers have shifted, and `dense_1` is another layer on
    # each side. So pair again without the names that have the stem of an unpaired one.
    shifted_stems: set[str] = set()
    for index, names in enumerate(ours.names):
        if index not in pairs:
            shifted_stems.update(map(without_counter, names))
    return _pair_shared_names(ours, theirs, shifted_stems)


def _pair_shared_names(ours: Ports, theirs: Ports, ignored_stems: set[str]) -> dict[int, int]:
    """Pairs each of our tensors by the first name that it shares, unless an earlier one has."""
    their_index_by_name: dict[str, int] = {}
    for index, names in enumerate(theirs.names):
        their_index_by_name.update(dict.fromkeys(names, index))
    our_index_by_theirs: dict[int, int] = {}
    for index, names in enumerate(ours.names):
        for name in names:
            if name in their_index_by_name and without_counter(name) not in ignored_stems:
                our_index_by_theirs.setdefault(their_index_by_name[name], index)
                break
    return {our_index: their_index for their_index, our_index in our_index_by_theirs.items()}


def renamed(ours: Ports, theirs: Ports, pairs: Mapping[int, int]) -> list[tuple[str, str]]:
    """Our name and theirs for each pair that shares no name, if both sides go by name."""
    if not (ours.keyed and theirs.keyed):
        return []
    renamings = []
    for our_index, their_index in sorted(pairs.items()):
        if set(ours.names[our_index]).isdisjoint(theirs.names[their_index]):
            renamings.append((ours.title(our_index), theirs.title(their_index)))
    return renamings


def without_additions(expected: Tree, outputs: Tree) -> Tree:
    """Drops the keys that `expected` lacks, since they harm no caller who does not know them."""
    if not (isinstance(expected, Mapping) and isinstance(outputs, Mapping)):
        return outputs
    if not expected.keys() <= outputs.keys():
        return outputs
    return {key: without_additions(child, outputs[key]) for key, child in expected.items()}


@dataclass
class Nesting:
    """Gives a model's outputs the nesting of the expected ones.

    The first call pairs the tensors, and later calls reuse those pairs.
    """

    #: For each side, whether a file chose the names and the nesting, and not the model's code.
    expected_is_flat: bool
    is_flat: bool
    #: For each side, the further names of its outputs, each with the path that it stands for.
    expected_aliases: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    #: Pairs that are known beforehand: for the path of each expected output, that of the model's.
    counterparts: Mapping[str, str] = field(default_factory=dict)
    #: Both names of each pair that shares none. The first call sets it.
    renamed: list[tuple[str, str]] = field(default_factory=list)
    _pairs: dict[int, int] | None = None

    def __call__(self, expected: Tree, outputs: Tree) -> Tree:
        """Outputs that cannot be paired come back as they are, for the comparison to refuse."""
        expected_tensors, tensors = tensors_of(expected), tensors_of(outputs)
        both_are_dicts = isinstance(expected, Mapping) and isinstance(outputs, Mapping)
        # The versions of Keras differ on whether a list of one output is unwrapped.
        is_single = len(expected_tensors) == len(tensors) == 1 and not both_are_dicts
        may_be_renested = self.expected_is_flat or self.is_flat or is_single
        if not may_be_renested or len(tensors) < len(expected_tensors):
            return without_additions(expected, outputs)

        def misfit(expected_index: int, index: int) -> tuple[bool, bool, float]:
            return _misfit(expected_tensors[expected_index], tensors[index])

        if self._pairs is None:
            ours = _output_ports(expected, self.expected_aliases, self.expected_is_flat)
            theirs = _output_ports(outputs, self.aliases, self.is_flat)
            self._pairs = self._known_pairs(expected, outputs) or pair(ours, theirs, misfit)
            self.renamed = renamed(ours, theirs, self._pairs)
        counterparts = iter([tensors[index] for _, index in sorted(self._pairs.items())])

        def counterpart(leaf: object) -> object:
            return leaf if tree.is_constant(leaf) else next(counterparts)

        return tree.map_leaves(counterpart, expected)

    def _known_pairs(self, expected: Tree, outputs: Tree) -> dict[int, int]:
        """Empty unless `counterparts` pairs every expected output."""
        paths = tensor_paths(outputs)
        wanted = [self.counterparts.get(path) for path in tensor_paths(expected)]
        if not all(path in paths for path in wanted):
            return {}
        return {index: paths.index(str(path)) for index, path in enumerate(wanted)}


def _output_ports(outputs: Tree, aliases: Mapping[str, str], is_flat: bool) -> Ports:
    paths = tensor_paths(outputs)
    real_names = [name for name in aliases if name not in ("0", "output")]
    if is_flat and paths == [""] and real_names:
        # A file's only output comes bare, but a client still asks for it by name.
        return _output_ports({real_names[0]: outputs}, {}, is_flat)
    ports = Ports.from_tree(outputs, _further_names(paths, aliases).values())
    if not ports.keyed:
        return ports
    # The keys of a dict have no order, unless a file has only numbered the items of a list.
    order = None
    if is_flat and all(_POSITIONAL_NAME.fullmatch(path) for path in paths):
        order = sorted(range(len(paths)), key=lambda index: by_number(_op_name(paths[index])))
    return Ports(ports.names, order, keyed=True)


def _further_names(paths: list[str], aliases: Mapping[str, str]) -> dict[str, list[str]]:
    """The names that each output has besides its path."""
    names: dict[str, list[str]] = {}
    for path in paths:
        names[path] = [_op_name(path)] if ":" in path else []
    for alias, path in aliases.items():
        if path in names:
            names[path].append(alias)
    return names


def _op_name(tensor_name: str) -> str:
    """Turns `Identity:0` into `Identity`."""
    return tensor_name.partition(":")[0]


def _misfit(expected_leaf: object, leaf: object) -> tuple[bool, bool, float]:
    """A sort key: whether the shapes differ, whether the dtypes do, and how far the values do."""
    expected = np.asarray(getattr(expected_leaf, "values", expected_leaf))
    seen = np.asarray(getattr(leaf, "values", leaf))
    shapes_differ = expected.shape != seen.shape
    dtypes_differ = expected.dtype != seen.dtype
    if shapes_differ or dtypes_differ:
        return shapes_differ, dtypes_differ, 0.0
    if not is_float(expected.dtype):
        return False, False, float(np.sum(expected != seen))
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(expected - seen).astype(np.float64), posinf=1e30)
    return False, False, float(gaps.max(initial=0.0))
