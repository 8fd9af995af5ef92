"""Reads `catalogue.ini`, and finds each entry's rule."""

from __future__ import annotations

import configparser
from pathlib import Path
from typing import Callable, Iterable, NamedTuple

from .failure import Failure
from .rules import MODULES

#: Yields the cause in this model's own terms, if it is sure. Only the first answer is used.
Rule = Callable[[Failure], Iterable[str]]


class Entry(NamedTuple):
    #: In general words, for docs/failures.md.
    cause: str
    fix: str
    rule: Rule | None
    #: Whether it can explain why two models differ, or why only a server fails.
    two_models: bool
    served: bool

    def applies(self, failure: Failure) -> bool:
        """Most causes are about what saving loses, and would be false of anything else."""
        if failure.served or self.served:
            return failure.served and self.served
        return self.two_models or not failure.of_two_models


def _read() -> dict[str, Entry]:
    table, entries = configparser.ConfigParser(interpolation=None), {}
    table.read_string(Path(__file__).with_suffix(".ini").read_text(encoding="utf-8"))
    for id in table.sections():
        cause, fix = (" ".join(table[id][key].split()) for key in ("cause", "fix"))
        rules = (getattr(module, id.replace("-", "_"), None) for module in MODULES)
        scopes = (table[id].getboolean(key, False) for key in ("two_models", "served"))
        entries[id] = Entry(cause, fix, next(filter(None, rules), None), *scopes)
    return entries


ENTRIES = _read()
