"""Whether two arrays agree, and if not, where and by how much."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from ..findings.differences import (
    BeyondTolerance,
    ClampedInfinity,
    Difference,
    OtherDtype,
    OtherShape,
    Place,
    RandomOverflow,
    SmallestTolerance,
    UnequalItems,
)
from . import ties
from .tolerances import Allowance, column_scales, is_float, scales, widened

_LONGEST_TEXT, _TEXT_BEFORE_DIFFERENCE = 80, 30
_NEARLY_INFINITE = 1e38
#: Where log(exp(x)) stops in float32, as softplus and log-sum-exp do once a converter splits them.
_LARGEST_LOGARITHM = float(np.log(np.finfo(np.float32).max))


def arrays(
    place: Place, saved: np.ndarray, loaded: np.ndarray, allowance: Allowance | None
) -> Iterator[Difference]:
    """`allowance` is None for random values, which need only stay finite."""
    if saved.dtype != loaded.dtype:
        yield OtherDtype(place, _dtype(saved), _dtype(loaded))
    elif saved.shape != loaded.shape:
        yield OtherShape(place, list(saved.shape), list(loaded.shape))
    elif allowance is None:
        if is_float(saved.dtype) and _all_finite(saved) and not _all_finite(loaded):
            yield RandomOverflow(place)
    elif not np.array_equal(saved, loaded):
        loaded = ties.settled(saved, loaded, allowance)
        has_tolerance = bool(allowance.rtol or allowance.atol)
        if is_float(saved.dtype) or (has_tolerance and saved.dtype.kind not in "Ob"):
            yield from _beyond(place, saved, loaded, allowance)
        elif has_tolerance or not allowance.is_class:
            yield from _unequal(place, saved, loaded)


def _unequal(place: Place, saved: np.ndarray, loaded: np.ndarray) -> Iterator[Difference]:
    wrong = np.asarray(saved != loaded)
    if wrong.any():
        at = _position(int(np.argmax(wrong)), wrong.shape)
        one, other = (np.asarray(side[tuple(at)], dtype=object).item() for side in (saved, loaded))
        shown = _around_first_difference(repr(one), repr(other))
        yield UnequalItems(place, int(wrong.sum()), wrong.size, at, *shown)


def _around_first_difference(one: str, other: str) -> tuple[str, str]:
    start = 0
    if max(len(one), len(other)) > _LONGEST_TEXT:
        first = next((at for at, pair in enumerate(zip(one, other)) if pair[0] != pair[1]), 0)
        start = max(first - _TEXT_BEFORE_DIFFERENCE, 0)

    def excerpt(text: str) -> str:
        before = "..." if start else ""
        after = "..." if len(text) > start + _LONGEST_TEXT else ""
        return f"{before}{text[start : start + _LONGEST_TEXT]}{after}"

    return excerpt(one), excerpt(other)


def _beyond(
    place: Place, saved: np.ndarray, loaded: np.ndarray, allowance: Allowance
) -> Iterator[Difference]:
    one, other = widened(saved).reshape(-1), widened(loaded).reshape(-1)
    finite = np.isfinite(one) & np.isfinite(other)
    scale = column_scales(one.reshape(saved.shape)) if allowance.by_column else scales(one)
    scale = np.maximum(scale, allowance.least_scale)
    allowed = allowance.atol + allowance.rtol * scale
    with np.errstate(all="ignore"):
        same = (one == other) | (np.isnan(one) & np.isnan(other))
        gap = np.where(same, 0.0, np.where(finite, np.abs(one - other), np.inf))
        wrong = (gap > allowed) | (~same & ~finite)
        if not wrong.any():
            return
        worst = int(np.argmax(np.where(wrong, gap, -1.0)))
        rtol = float(np.max(np.where(gap > allowance.atol, (gap - allowance.atol) / scale, 0.0)))
    passes_with = None
    if np.isfinite(gap).all() and rtol <= allowance.rounding:
        passes_with = SmallestTolerance(rtol, float(gap.max()), rtol <= allowance.usual)
    is_clamped = np.isinf(one[wrong]).all() and _is_largest_finite(other[wrong]).all()
    kind = ClampedInfinity if is_clamped else BeyondTolerance
    digits = 4 if f"{one[worst]:.4g}" != f"{other[worst]:.4g}" else 9
    yield kind(
        place,
        wrong=int(wrong.sum()),
        total=wrong.size,
        at=_position(worst, saved.shape),
        expected=f"{one[worst]:.{digits}g}",
        seen=f"{other[worst]:.{digits}g}",
        allowed=float(allowed[worst]),
        passes_with=passes_with,
        is_overflow=bool(_has_overflowed(one[wrong], other[wrong]).all()),
    )


def _has_overflowed(saved: np.ndarray, loaded: np.ndarray) -> Any:
    is_at_limit = np.isclose(np.abs(loaded), _LARGEST_LOGARITHM, rtol=0.01)
    is_stopped = is_at_limit & (np.abs(saved) > np.abs(loaded))
    return ~np.isfinite(loaded) | _is_largest_finite(loaded) | is_stopped


def _is_largest_finite(values: np.ndarray) -> Any:
    return np.isfinite(values) & (np.abs(values) > _NEARLY_INFINITE)


def _all_finite(array: np.ndarray) -> bool:
    return bool(np.isfinite(widened(array)).all())


def _position(index: int, shape: tuple[int, ...]) -> list[int]:
    return [int(axis) for axis in np.unravel_index(index, shape)] if shape else []


def _dtype(array: np.ndarray) -> str:
    return "string" if array.dtype == object else array.dtype.name
