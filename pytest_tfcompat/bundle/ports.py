"""How a model's inputs or outputs are told apart, to pair them with another model's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Iterable, List, Optional

from . import tree


@dataclass(frozen=True)
class Ports:
    #: For each tensor, in the order of `tensor_paths`: the names that it goes by.
    names: List[List[str]]
    #: Their indices by position. None for a file that keeps no order.
    order: Optional[List[int]]
    #: Whether callers go by name, as with a dict or a signature.
    keyed: bool

    @classmethod
    def of(cls, value: Any, more_names: Iterable[Iterable[str]] = ()) -> Ports:
        """From a tree's own keys. `more_names` holds further ones for each tensor."""
        names = [[path] if path and not path.isdigit() else [] for path in tensor_paths(value)]
        for own, more in zip(names, more_names):
            own.extend(name for name in more if name not in own)
        keyed = isinstance(value, Mapping) or tree.is_named_tuple(value)
        return cls(names, list(range(len(names))), keyed)

    def in_order(self) -> list[int]:
        """By position, or failing that by name."""
        if self.order is not None:
            return self.order
        return sorted(range(len(self.names)), key=lambda index: by_number(self.title(index)))

    def title(self, index: int) -> str:
        return self.names[index][0] if self.names[index] else str(index)


def tensor_paths(value: Any) -> list[str]:
    return [path for path, leaf in tree.leaves(value) if not tree.is_constant(leaf)]


def tensors_of(value: Any) -> list[Any]:
    return [leaf for _, leaf in tree.leaves(value) if not tree.is_constant(leaf)]


def by_number(name: str) -> list[Any]:
    """A sort key that puts `output_2` before `output_10`."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def has_counter(name: str) -> bool:
    """Keras numbers unnamed layers through the process, so such a name can change between runs."""
    return bool(re.search(r"_\d+(_input)?$", name))


def without_counter(name: str) -> str:
    return re.sub(r"_\d+", "", name)
