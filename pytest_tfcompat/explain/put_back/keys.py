"""Suspects when a file does not load: the keys of a config that its constructor does not name."""

from __future__ import annotations

import functools
import re
from contextlib import ExitStack
from typing import Any, Callable, Iterator

from ...bundle.outcome import Outcome
from ...bundle.proof import Suspect
from . import hooks
from .change import Change

#: Keras's base classes take these.
_INHERITED = {
    *("name", "trainable", "dtype", "reduction"),
    *("batch_input_shape", "activity_regularizer", "autocast"),
}


def changes(
    kind: type,
    sort: str,
    passed: set[str],
    failure: Outcome,
    install: Callable[[hooks.Hook, ExitStack], None],
) -> Iterator[Change]:
    parameters = hooks.parameters(kind)
    others = sorted(passed - parameters.keys())
    named = (one for one in parameters.values() if one.kind is one.POSITIONAL_OR_KEYWORD)
    needed = [one.name for one in named if one.default is one.empty and one.name not in passed]
    strange = [name for name in others if name not in _INHERITED]
    if len(needed) == len(strange) == 1:
        suspect = Suspect("misnamed-key", strange[0], kind.__name__, saved=needed[0])
        rename = functools.partial(_rename, strange[0], needed[0])
        yield Change([suspect], functools.partial(install, rename))
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    refused = [name for name in others if not takes_any or repr(name) in _complaint(failure)]
    # An error names only the first fault, and a key may be refused once that one is gone.
    for name in dict.fromkeys([*refused, *others]) if refused or needed else ():
        suspect = Suspect("surplus-argument", name, kind.__name__, saved_type=sort)
        drop = functools.partial(install, functools.partial(_drop, name))
        yield Change([suspect], drop, is_far_fetched=name not in refused)


def _drop(name: str, instance: Any, passed: dict[str, Any]) -> None:
    passed.pop(name, None)


def _rename(key: str, name: str, instance: Any, passed: dict[str, Any]) -> None:
    if key in passed:
        passed[name] = passed.pop(key)


def _complaint(failure: Outcome) -> str:
    """What the innermost error says of arguments. The outer ones quote the whole config."""
    innermost = failure.error.rpartition("Error: ")[2]
    return " ".join(re.findall(r"(?i)(?:argument|keyword|kwarg).{0,80}", innermost))
