"""From the names that a user gives for outputs to their paths."""

from __future__ import annotations

from typing import Iterable, Mapping

from ..bundle import tree
from ..bundle.tree import Tree
from ..compare.tolerances import by_path, covers
from ..results import UsageError


def resolve(
    names: Iterable[str], aliases: Mapping[str, str], outputs: Tree, option: str
) -> list[str]:
    """`aliases` has paths by their other names. `option` is what an error blames."""
    paths = [path for path, _ in tree.leaves(outputs)]
    resolved = [aliases.get(name, name) for name in names]
    for name in resolved:
        if not any(covers(name, path) for path in paths):
            choices = ", ".join(repr(choice) for choice in [*paths, *aliases] if choice)
            raise UsageError(f"{option}: the model has no output {name!r}; choose from {choices}")
    return resolved


def tolerance_by_path(
    by_name: Mapping[str, float], aliases: Mapping[str, str], outputs: Tree, option: str
) -> dict[str, float]:
    return by_path(by_name, resolve(by_name, aliases, outputs, option))
