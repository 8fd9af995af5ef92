"""docs/mutants.md, from the records of a whole mutation sweep on this TensorFlow."""

from __future__ import annotations

from collections import defaultdict
from typing import Callable, Iterable, Sequence

import tensorflow as tf

from pytest_tfcompat import versions
from studies import pages, pictures
from studies.mutants import built_ins, explained, records, sound
from studies.mutants.records import Fate, Record

FEWEST_MUTANTS, LEAST_NOTICED = 300, 0.98


def main() -> None:
    names = [*map(str, built_ins.every()), *(f"weights.{name}" for name in sound.MODELS)]
    found = [one for name in names for one in records.read(tf.__version__, name)]
    surprises = list(explained.surprises(found))
    if surprises:
        raise SystemExit("\n".join(surprises))
    mutants = [one for one in found if one.noticed or one.fate is Fate.SURVIVED]
    unnamed = [one for one in _of_arguments(mutants) if one.noticed and not one.named]
    sections = {
        "Score": f"{versions.runtime(None, with_keras=True)}, on an x86 CPU.\n\n{_score(mutants)}",
        "Warned of": _grouped(_with_fate(found, Fate.WARNED), _explanation),
        "Survivors": _grouped(_with_fate(found, Fate.SURVIVED), _explanation),
        "Noticed, and not named": _listed(unnamed),
        "Controls that are not clean": _grouped(_with_fate(found, Fate.BAD_CONTROL), _explanation),
        "Not built": _grouped(_with_fate(found, Fate.NOT_BUILT), lambda one: one.text),
    }
    pages.write("mutants.md", "\n\n".join(f"## {head}\n\n{one}" for head, one in sections.items()))
    pictures.draw("scores.svg")
    # Any load notices a lost argument that has no default, so those must not lift the score.
    subtle = [one for one in mutants if not one.required]
    noticed = sum(one.noticed for one in subtle)
    if len(subtle) < FEWEST_MUTANTS or noticed < LEAST_NOTICED * len(subtle):
        wanted = f"{LEAST_NOTICED:.0%} of at least {FEWEST_MUTANTS}"
        raise SystemExit(f"{noticed} of {len(subtle)} mutants were noticed; required: {wanted}")
    if len(unnamed) > (1 - LEAST_NOTICED) * len(_of_arguments(mutants)):
        raise SystemExit(f"{len(unnamed)} lost arguments were not named")


def _score(mutants: Sequence[Record]) -> str:
    optional = [one for one in _of_arguments(mutants) if not one.required]
    groups = {
        f"Optional argument of {kind}": [one for one in optional if one.id.startswith(kind)]
        for kind in built_ins.KINDS
    }
    groups["Required argument"] = [one for one in mutants if one.required]
    groups["Weight"] = [one for one in mutants if ".lose-" in one.id]
    groups["Order of two weights"] = [one for one in mutants if ".swap-" in one.id]
    groups["**All**"] = list(mutants)
    heads = ["What is lost", "Mutants", "Failed", "Warned of", "Named", "With a cause"]
    return pages.table([*heads, "Hand-written test"], (_row(*one) for one in groups.items()))


def _row(title: str, group: Sequence[Record]) -> list[object]:
    def share(count: int) -> str:
        return f"{count} ({count / len(group):.1%})"

    failed, warned = (len(_with_fate(group, fate)) for fate in (Fate.FAILED, Fate.WARNED))
    noticed = [one for one in _of_arguments(group) if one.noticed]
    named = f"{sum(one.named for one in noticed)} of {len(noticed)}" if noticed else ""
    by_hand = share(sum(one.by_hand for one in group))
    caused = sum(bool(one.cause) for one in group)
    return [title, len(group), share(failed), warned, named, caused, by_hand]


def _grouped(found: Iterable[Record], reason: Callable[[Record], str]) -> str:
    groups = defaultdict(list)
    for one in found:
        groups[reason(one)].append(one)
    rows = [[why, len(group), _listed(group)] for why, group in groups.items()]
    return pages.table(["Why", "Count", "Which"], rows) if rows else "None."


def _listed(found: Iterable[Record]) -> str:
    """Each class with its arguments, or each damage to a model with its formats."""
    by_owner = defaultdict(list)
    for one in found:
        owner, _, last = one.id.rpartition(".")
        by_owner[owner.replace("layers.", "")].append(f"`{last}`")
    return "; ".join(f"{owner} {', '.join(last)}" for owner, last in by_owner.items()) or "None."


def _explanation(record: Record) -> str:
    explanation = explained.of(record)
    assert explanation is not None
    return explanation.why


def _with_fate(found: Iterable[Record], fate: Fate) -> list[Record]:
    return [one for one in found if one.fate is fate]


def _of_arguments(found: Iterable[Record]) -> list[Record]:
    return [one for one in found if not one.id.startswith("weights.")]


if __name__ == "__main__":
    main()
