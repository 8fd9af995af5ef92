"""Which outputs are random. That is decided for each output, by calling."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterable

from ..bundle import tree
from . import outputs
from .tolerances import Tolerances, covers

#: Enough for an output with few possible values, such as a sampled class.
PATIENT_TRIES = 64
_TRIES_ON_LATER_INPUTS = 2


def varying(
    call: Callable[[], Any], first: Any, names: Iterable[str], tries: int, exact: bool = True
) -> list[str]:
    """Which of the named outputs change between calls. Two random results can agree, so retry."""
    waiting = {path for path, _ in tree.leaves(first) if any(covers(name, path) for name in names)}
    varied: set[str] = set()
    for _ in range(tries):
        if waiting <= varied:
            break
        varied.update(changed(first, call(), Tolerances(exact=exact)))
    return sorted(varied & waiting)


def random_outputs(call: Callable[[Any], Any], answered: list[tuple[Any, Any]]) -> list[str]:
    """For a function that nobody has declared random. `answered` holds inputs with outputs."""
    found: set[str] = set()
    for index, (inputs, answer) in enumerate(answered):
        steady = [path for path, _ in tree.leaves(answer) if path not in found]
        tries = _TRIES_ON_LATER_INPUTS if index else PATIENT_TRIES
        # Not exactly, or a GPU's changing order of sums would excuse an output.
        found.update(varying(functools.partial(call, inputs), answer, steady, tries, exact=False))
    return sorted(found)


def changed(one: Any, other: Any, tolerances: Tolerances) -> list[str]:
    """The paths of the outputs that differ."""
    others = dict(tree.leaves(other))
    pairs = ((path, (leaf, others.get(path))) for path, leaf in tree.leaves(one))
    return [path for path, pair in pairs if any(outputs(*pair, tolerances, path=path))]
