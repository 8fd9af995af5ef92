"""Reads `catalogue.ini`, and finds each entry's rule."""

from __future__ import annotations

import configparser
from pathlib import Path
from typing import Callable, Iterable, NamedTuple, Union

from .failure import Claim, Failure
from .rules import MODULES

#: Yields the cause in this model's own terms, if it is sure. Only the first answer is used.
Rule = Callable[[Failure], Iterable[Union[str, Claim]]]

_FLAGS = ("two_models", "served", "by_error", "of_training_step")


class Entry(NamedTuple):
    id: str
    #: In general words, for docs/failures.md.
    cause: str
    fix: str
    rule: Rule | None
    #: Whether it can explain why two models differ, or why only a server fails.
    two_models: bool
    served: bool
    #: Whether its rule rests on an error text that has one reading.
    by_error: bool
    #: Whether it is a finding of `tf_train_step`.
    of_training_step: bool
    #: The kinds of suspect that confirm it.
    proved_by: list[str]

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
        flags = {key: table[id].getboolean(key, False) for key in _FLAGS}
        rule, proved_by = next(filter(None, rules), None), table[id].get("proved_by", "").split()
        entries[id] = Entry(id, cause, fix, rule, proved_by=proved_by, **flags)
    return entries


ENTRIES = _read()
