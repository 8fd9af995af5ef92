"""Which input or output of one model stands for which of another's, where their nesting differs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Callable

import numpy as np

from ..bundle import tree
from ..bundle.ports import Ports, by_number, tensor_paths, tensors_of, without_counter
from .tolerances import is_float

#: What exports and converters call the items of a list.
_BY_POSITION = re.compile(r"(output|Identity)(_\d+)?(:0)?")


def pair(ours: Ports, theirs: Ports, misfit: Callable[[int, int], Any]) -> dict[int, int]:
    """By name; then by position where both sides have one, and else by the least `misfit`."""
    pairs = by_name(ours, theirs)
    taken = set(pairs.values())
    left = [one for one in ours.in_order() if one not in pairs]
    free = [one for one in theirs.in_order() if one not in taken]
    if ours.order is not None and theirs.order is not None:
        return {**pairs, **dict(zip(left, free))}
    # The sort is stable, so equally good candidates are paired in order.
    for one, other in sorted(((a, b) for a in left for b in free), key=lambda two: misfit(*two)):
        if one not in pairs and other not in taken:
            pairs[one] = other
            taken.add(other)
    return pairs


def by_name(ours: Ports, theirs: Ports) -> dict[int, int]:
    if not (ours.keyed or theirs.keyed):
        return {}
    owners = {name: index for index, names in enumerate(theirs.names) for name in names}

    def paired(is_usable: Callable[[str], bool]) -> dict[int, int]:
        found: dict[int, int] = {}
        for index, names in enumerate(ours.names):
            shared = [owners[name] for name in names if name in owners and is_usable(name)]
            if shared:
                found.setdefault(shared[0], index)
        return {index: other for other, index in found.items()}

    every = paired(lambda name: True)
    # If `dense` has no namesake, the numbers have shifted: `dense_1` is another layer on each side.
    alone = (name for index, names in enumerate(ours.names) if index not in every for name in names)
    shifted = set(map(without_counter, alone))
    return paired(lambda name: without_counter(name) not in shifted)


def renamed(ours: Ports, theirs: Ports, pairs: Mapping[int, int]) -> list[tuple[str, str]]:
    """Both names of each pair that shares none."""
    if not (ours.keyed and theirs.keyed):
        return []
    return [
        (ours.title(one), theirs.title(other))
        for one, other in sorted(pairs.items())
        if set(ours.names[one]).isdisjoint(theirs.names[other])
    ]


def without_additions(expected: Any, outputs: Any) -> Any:
    """Drops the keys that `expected` lacks: a caller who does not know them is not harmed."""
    if not (isinstance(expected, Mapping) and isinstance(outputs, Mapping)):
        return outputs
    if not expected.keys() <= outputs.keys():
        return outputs
    return {key: without_additions(item, outputs[key]) for key, item in expected.items()}


@dataclass
class Nesting:
    """Gives a model's outputs the nesting of the expected ones. The first call fixes the pairs."""

    #: Whether a file chose the names and the nesting, on each side.
    expected_is_flat: bool
    is_flat: bool
    #: Paths by their other names, on each side.
    expected_aliases: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    #: Set by the first call: see `renamed`.
    renamed: list[tuple[str, str]] = field(default_factory=list)
    _pairs: dict[int, int] | None = None

    def __call__(self, expected: Any, outputs: Any) -> Any:
        """Outputs that cannot be paired come back as they are, for the comparison to refuse."""
        wanted, given = tensors_of(expected), tensors_of(outputs)
        both_keyed = isinstance(expected, Mapping) and isinstance(outputs, Mapping)
        # Keras's versions differ on whether a list of one output is unwrapped.
        is_single = len(wanted) == len(given) == 1 and not both_keyed
        if not (self.expected_is_flat or self.is_flat or is_single) or len(given) < len(wanted):
            return without_additions(expected, outputs)
        if self._pairs is None:
            ours = _ports(expected, self.expected_aliases, self.expected_is_flat)
            theirs = _ports(outputs, self.aliases, self.is_flat)
            self._pairs = pair(ours, theirs, lambda a, b: _distance(wanted[a], given[b]))
            self.renamed = renamed(ours, theirs, self._pairs)
        chosen = iter([given[other] for _, other in sorted(self._pairs.items())])
        return tree.map_leaves(lambda one: one if tree.is_constant(one) else next(chosen), expected)


def _ports(outputs: Any, aliases: Mapping[str, str], is_flat: bool) -> Ports:
    paths = tensor_paths(outputs)
    own_names = [name for name in aliases if name not in ("0", "output")]
    if is_flat and paths == [""] and own_names:
        # A file's only output comes bare, but a client still asks for it by name.
        return _ports({own_names[0]: outputs}, {}, is_flat)
    more: dict[str, list[str]] = {path: [path.partition(":")[0]] * (":" in path) for path in paths}
    for name, path in aliases.items():
        more.get(path, []).append(name)
    ports = Ports.of(outputs, more.values())
    if not ports.keyed:
        return ports
    is_list = is_flat and all(map(_BY_POSITION.fullmatch, paths))
    order = sorted(range(len(paths)), key=lambda index: by_number(paths[index].partition(":")[0]))
    return Ports(ports.names, order if is_list else None, keyed=True)


def _distance(one: Any, other: Any) -> tuple[bool, bool, float]:
    one, other = (np.asarray(getattr(side, "values", side)) for side in (one, other))
    if one.shape != other.shape or one.dtype != other.dtype:
        return one.shape != other.shape, one.dtype != other.dtype, 0.0
    if not is_float(one.dtype):
        return False, False, float(np.sum(one != other))
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(one - other).astype(np.float64), posinf=1e30)
    return False, False, float(gaps.max(initial=0.0))
