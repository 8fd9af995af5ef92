"""What became of each mutant, and the files that carry it from the sweep to its page."""

from __future__ import annotations

import json
from enum import Enum
from typing import Iterable, NamedTuple

from studies.pages import ROOT

_FOLDER = ROOT / "build" / "mutants"


class Fate(str, Enum):
    FAILED = "failed"
    WARNED = "warned"
    SURVIVED = "survived"
    #: The same model fails or warns with nothing lost, so the mutant proves nothing.
    BAD_CONTROL = "bad control"
    NOT_BUILT = "not built"


class Record(NamedTuple):
    #: `layers.Dense.use_bias`, or `weights.conv.lose-0.h5`.
    id: str
    fate: Fate
    #: The plugin's report, or why no mutant was built.
    text: str = ""
    #: Whether the report names the lost argument.
    named: bool = False
    #: Whether the hand-written test fails.
    by_hand: bool = False
    #: Whether the argument has no default, so that any load fails.
    required: bool = False
    #: The cause that the report states, if any; and whether that is the planted fault.
    cause: str = ""
    is_true: bool = True

    @property
    def noticed(self) -> bool:
        return self.fate in (Fate.FAILED, Fate.WARNED)


def write(version: str, name: str, records: Iterable[Record]) -> None:
    file = _FOLDER / version / f"{name}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps([one._asdict() for one in records], indent=1), "utf-8")


def read(version: str, name: str) -> list[Record]:
    stored = json.loads((_FOLDER / version / f"{name}.json").read_text("utf-8"))
    return [Record(**{**one, "fate": Fate(one["fate"])}) for one in stored]
