"""Searches that need few experiments."""

from __future__ import annotations

from typing import Callable, TypeVar

Item = TypeVar("Item")


def fewest(items: list[Item], suffices: Callable[[list[Item]], bool]) -> list[Item]:
    """A subset that suffices, as all the items do, and has none to spare. It prefers early ones."""

    def suffice_together(chosen: list[Item]) -> bool:
        return suffices([item for item in items if item in chosen])

    def needed(kept: list[Item], candidates: list[Item]) -> list[Item]:
        """Those of the candidates that `kept` needs in order to suffice."""
        if len(candidates) == 1:
            return candidates
        first, second = _halves(candidates)
        if suffice_together(kept + first):
            return needed(kept, first)
        of_second = needed(kept + first, second)
        if suffice_together(kept + of_second):
            return of_second
        return needed(kept + of_second, first) + of_second

    return needed([], items)


def first_to_fail(items: list[Item], fails: Callable[[list[Item]], bool | None]) -> Item | None:
    """The first item that fails alone. `fails` is None for a group that fails in another way."""

    def within(group: list[Item], is_known_to_fail: bool) -> Item | None:
        if len(group) == 1:
            return group[0] if is_known_to_fail or fails(group) else None
        first, second = _halves(group)
        verdict = fails(first)
        # Another failure may hide the one that is looked for, unless the group is one item.
        if verdict or (verdict is None and len(first) > 1):
            in_first = within(first, bool(verdict))
            if in_first is not None:
                return in_first
        return within(second, False)

    return within(items, False) if items else None


def shortest_to_fail(items: list[Item], fails: Callable[[Item], bool | None]) -> Item | None:
    """The first item that fails, where every item after one that fails does too."""
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if fails(items[middle]):
            high = middle
        else:
            low = middle + 1
    return items[low] if low < len(items) else None


def _halves(items: list[Item]) -> tuple[list[Item], list[Item]]:
    middle = len(items) // 2
    return items[:middle], items[middle:]
