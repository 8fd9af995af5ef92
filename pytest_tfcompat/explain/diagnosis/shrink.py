"""Searches that need few experiments."""

from __future__ import annotations

from typing import Callable, TypeVar

Item = TypeVar("Item")


def fewest(items: list[Item], suffices: Callable[[list[Item]], bool]) -> list[Item]:
    """A subset that suffices, as all the items do, and has none to spare. It prefers early ones."""

    def needed(kept: list[Item], candidates: list[Item]) -> list[Item]:
        if len(candidates) == 1:
            return candidates
        first, second = _halves(candidates)
        if suffices(in_order(kept + first)):
            return needed(kept, first)
        later = needed(kept + first, second)
        return later if suffices(in_order(kept + later)) else needed(kept + later, first) + later

    def in_order(chosen: list[Item]) -> list[Item]:
        return [one for one in items if one in chosen]

    return needed([], items)


def first_to_fail(items: list[Item], fails: Callable[[list[Item]], bool | None]) -> Item | None:
    """The first item that fails alone. `fails` is None for a group that fails in another way."""

    def within(group: list[Item], is_known_to_fail: bool) -> Item | None:
        if len(group) == 1:
            return group[0] if is_known_to_fail or fails(group) else None
        first, second = _halves(group)
        verdict = fails(first)
        is_clear = verdict is False or (verdict is None and len(first) == 1)
        found = None if is_clear else within(first, bool(verdict))
        return within(second, False) if found is None else found

    return within(items, False) if items else None


def shortest_to_fail(items: list[Item], fails: Callable[[Item], bool | None]) -> Item | None:
    """The first item that fails, where every item after one that fails does too."""
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if fails(items[middle]) else (middle + 1, high)
    return items[low] if low < len(items) else None


def _halves(items: list[Item]) -> tuple[list[Item], list[Item]]:
    return items[: len(items) // 2], items[len(items) // 2 :]
