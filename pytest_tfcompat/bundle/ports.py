"""The names and order of a model's inputs or outputs, to pair them with another model's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Iterable, List, Optional

from . import tree
from .tree import Tree


@dataclass(frozen=True)
class Ports:
    """How callers tell a model's input tensors apart, or its output tensors.

    Each tensor is known by its index in `tensor_paths`.
    """

    #: For each tensor, all the names that it has. There may be none.
    names: List[List[str]]
    #: The indices of the tensors, in positional order. None for a file that keeps no order.
    order: Optional[List[int]]
    #: Whether callers pick the tensors by name, as with a dict or a signature.
    keyed: bool

    @classmethod
    def from_tree(cls, value: Tree, more_names: Iterable[Iterable[str]] = ()) -> Ports:
        """Names each tensor of a tree by its path. `more_names` has further names for each."""
        names: list[list[str]] = []
        for path in tensor_paths(value):
            is_name = bool(path) and not path.isdigit()
            names.append([path] if is_name else [])
        for tensor_names, further_names in zip(names, more_names):
            for name in further_names:
                if name not in tensor_names:
                    tensor_names.append(name)
        keyed = isinstance(value, Mapping) or tree.is_named_tuple(value)
        return cls(names, list(range(len(names))), keyed)

    def in_order(self) -> list[int]:
        """The indices of the tensors by position, or by name if they have no positions."""
        if self.order is not None:
            return self.order
        return sorted(range(len(self.names)), key=lambda index: by_number(self.title(index)))

    def title(self, index: int) -> str:
        """The first name of a tensor, or its index if it has no name."""
        if self.names[index]:
            return self.names[index][0]
        return str(index)


def tensor_paths(value: Tree) -> list[str]:
    """The path of each leaf that is a tensor and not a Python constant."""
    return [path for path, leaf in tree.leaves(value) if not tree.is_constant(leaf)]


def tensors_of(value: Tree) -> list[Any]:
    """The leaves whose paths `tensor_paths` gives, in the same order."""
    return [leaf for _, leaf in tree.leaves(value) if not tree.is_constant(leaf)]


def by_number(name: str) -> list[int | str]:
    """A sort key that puts `output_2` before `output_10`."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def has_counter(name: str) -> bool:
    """Whether a name ends in a number that Keras may have added, as `dense_3` does.

    Keras counts unnamed layers across the whole process, so such a name can change between runs.
    """
    return bool(re.search(r"_\d+(_input)?$", name))


def without_counter(name: str) -> str:
    return re.sub(r"_\d+", "", name)
