"""docs/keras-3-differences.md, from the results of `make census`."""

from __future__ import annotations

from collections import Counter
from typing import Iterable

from studies import pages
from studies.census import results
from studies.census.explained import COMPUTE_NOTHING, DIFFERENCES, REFUSALS, Difference, Refusal
from studies.census.results import Census, Result

_NAMESPACES = ("layers", "activations", "losses")
_VERDICTS = (
    "Computes something else in some trial",
    "Weights laid out differently",
    "Same, but Keras 3 rejects an argument or input",
    "Same outside training; random in training, so not compared there",
    "Same",
    "Gone from `keras`",
    "Second name of another",
    "Computes nothing, such as `Layer` or `get`",
)
_OTHER, _LAYOUT, _REJECTS, _RANDOM, _SAME, _GONE, _ALIAS, _NOTHING = _VERDICTS
_NOT_IN_A_CALL = (
    "initializer",
    "regularizer",
    "constraint",
    "name",
    "inputs",
    "x",
    "y_true",
    "y_pred",
)


def main() -> None:
    census = results.read_census()
    found = explain(census.results, [*DIFFERENCES, *REFUSALS])
    heads = ["Where", "In Keras 3", "First seen as", "To get Keras 2's result", "Case"]
    sections = {
        "Counts": _counts(census),
        "Other results, without an error": pages.table(
            heads, (_row(one, found[one]) for one in DIFFERENCES)
        ),
        "Errors in Keras 3": "\n".join([*(f"- {one.what}" for one in REFUSALS), *_gone(census)]),
        "Not compared": _not_compared(census),
    }
    text = "\n\n".join(f"## {head}\n\n{text}" for head, text in sections.items())
    pages.write("keras-3-differences.md", text)


def explain(
    trials: list[Result], reasons: list[Difference | Refusal]
) -> dict[Difference | Refusal, list[tuple[Result, str]]]:
    """Gives each difference to the first reason that fits. Exits if either is left over."""
    found: dict = {one: [] for one in reasons}
    problems = []
    for result in trials:
        for kind, how in result.differences.items():
            reason = next((one for one in found if one.explains(result, kind)), None)
            if reason:
                found[reason].append((result, kind))
            else:
                problems.append(f"not explained: {result.id}: {kind}: {how}")
    problems += [f"no longer seen: {one.what}" for one, seen in found.items() if not seen]
    if problems:
        raise SystemExit("\n".join(problems))
    return found


def _counts(census: Census) -> str:
    counts = Counter((_verdict(census, name), name.partition(".")[0]) for name in census.names)
    rows = ([verdict, *(counts[verdict, one] for one in _NAMESPACES)] for verdict in _VERDICTS)
    old, new = (f"Keras {keras} (TensorFlow {tensorflow})" for tensorflow, keras in census.versions)
    differing = sum(bool(one.differences) for one in census.results)
    raising = sum("error" in one.differences for one in census.results)
    summary = (
        f"{old} against {new}. Of {len(census.results):,} trials, {differing - raising:,} give"
        f" another result and {raising:,} raise in Keras 3. Each of Keras 2's {len(census.names)}"
        " public names counts once, in the first row that fits."
    )
    return f"{summary}\n\n{pages.table(['', *map(str.title, _NAMESPACES)], rows)}"


def _verdict(census: Census, name: str) -> str:
    lists = {_GONE: census.gone, _ALIAS: census.aliases, _NOTHING: COMPUTE_NOTHING}
    for verdict, names in lists.items():
        if name in names:
            return verdict
    own = [one for one in census.results if one.subject == name]
    if all(one.random or "error" in one.differences for one in own):
        raise SystemExit(f"no trial compared {name}")
    kinds = {kind for one in own for kind in one.differences}
    fits = {
        _OTHER: kinds - {"error", "weight shape"},
        _LAYOUT: "weight shape" in kinds,
        _REJECTS: "error" in kinds,
        _RANDOM: any(one.random for one in own),
    }
    return next((verdict for verdict, holds in fits.items() if holds), _SAME)


def _row(difference: Difference, seen: list[tuple[Result, str]]) -> list[str]:
    result, kind = seen[0]
    how = result.differences[kind]
    change = f"{kind} off by {how}" if how[0].isdigit() else f"{kind} {how}"
    example = f"`{result.subject.partition('.')[2]}` on *{result.given}*: {change}"
    link = f"[test](../cases/upgrade/test_{difference.case}.py)"
    return [difference.where, difference.what, example, difference.fix, link]


def _gone(census: Census) -> list[str]:
    lost, kept = ([one for one in census.gone if census.gone[one] == flag] for flag in (0, 1))
    return [f"- Gone: {listed(lost)}", f"- Left only in `tf.keras`: {listed(kept)}"]


def _not_compared(census: Census) -> str:
    given = {f"{one.subject}.{name}" for one in census.results for name in one.arguments}
    tried = {one.subject for one in census.results}
    named = (f"{subject}.{name}" for subject in tried for name in census.names[subject])
    unset = [one for one in named if one not in given]
    left = [one for one in unset if not one.endswith(tuple(f"_{end}" for end in _NOT_IN_A_CALL))]
    left = [one for one in left if one.rpartition(".")[2] not in _NOT_IN_A_CALL]
    owners: dict[str, list[str]] = {}
    for one in left:
        subject, _, name = one.rpartition(".")
        owners.setdefault(name, []).append(subject)
    lines = [f"  - `{name}`: {listed(owners[name])}" for name in sorted(owners)]
    return "\n".join(
        [
            f"- {len(census.rejected):,} more trials, which Keras 2 itself rejects.",
            "- Initialisers, constraints and most regularisers.",
            "- These arguments, which no trial that Keras 2 accepts sets:",
            *lines,
        ]
    )


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name.partition('.')[2]}`" for name in sorted(names))


if __name__ == "__main__":
    main()
