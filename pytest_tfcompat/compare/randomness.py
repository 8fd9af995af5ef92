"""Finds out which outputs of a model are random, by calling it again and again."""

from __future__ import annotations

import functools
from typing import Callable, Iterable

from ..bundle import tree
from ..bundle.tree import Tree
from . import outputs
from .tolerances import Tolerances, covers

#: Enough calls to see a change in an output with few possible values, such as a sampled class.
PATIENT_TRIES = 64
_TRIES_ON_LATER_INPUTS = 2


def varying(
    call: Callable[[], Tree], first: Tree, names: Iterable[str], tries: int, exact: bool = True
) -> list[str]:
    """The paths of those of the named outputs in which `call()` differs from `first`.

    Two random results can agree by chance, so it calls up to `tries` times. Without `exact`, a
    change that rounding can explain does not count.
    """
    named_paths = set()
    for path, _ in tree.leaves(first):
        if any(covers(name, path) for name in names):
            named_paths.add(path)
    varied: set[str] = set()
    for _ in range(tries):
        if named_paths <= varied:
            break
        varied.update(changed(first, call(), Tolerances(exact=exact)))
    return sorted(varied & named_paths)


def random_outputs(call: Callable[[Tree], Tree], answered: list[tuple[Tree, Tree]]) -> list[str]:
    """The paths of the random outputs of a function for which nobody has declared them.

    `answered` holds the inputs and the outputs of calls that were already made.
    """
    random_paths: set[str] = set()
    tries = PATIENT_TRIES
    for inputs, answer in answered:
        steady_paths = [path for path, _ in tree.leaves(answer) if path not in random_paths]
        call_again = functools.partial(call, inputs)
        # A GPU sums in a changing order. Compared exactly, that would pass an output off as random.
        random_paths.update(varying(call_again, answer, steady_paths, tries, exact=False))
        tries = _TRIES_ON_LATER_INPUTS
    return sorted(random_paths)


def changed(before: Tree, after: Tree, tolerances: Tolerances) -> list[str]:
    """The paths of the outputs that differ between two calls."""
    after_by_path = dict(tree.leaves(after))
    paths = []
    for path, leaf in tree.leaves(before):
        if any(outputs(leaf, after_by_path.get(path), tolerances, path=path)):
            paths.append(path)
    return paths
