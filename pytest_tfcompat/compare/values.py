"""Whether two arrays agree, and if not, where and by how much."""

from __future__ import annotations

from typing import Iterator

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

# A long string is shown as an excerpt, which starts a little before the first difference.
_EXCERPT_LENGTH = 80
_CHARACTERS_BEFORE_DIFFERENCE = 30
#: A finite value above this counts as the largest that float32 can hold.
_NEARLY_INFINITE = 1e38
#: Where log(exp(x)) stops in float32, as softplus and log-sum-exp do once a converter splits them.
_LARGEST_LOGARITHM = float(np.log(np.finfo(np.float32).max))


def arrays(
    place: Place, saved: np.ndarray, loaded: np.ndarray, allowance: Allowance | None
) -> Iterator[Difference]:
    """Yields the difference between two arrays, if they have one.

    `allowance` is None for random values, which need only stay finite.
    """
    if saved.dtype != loaded.dtype:
        yield OtherDtype(place, _dtype_name(saved), _dtype_name(loaded))
    elif saved.shape != loaded.shape:
        yield OtherShape(place, list(saved.shape), list(loaded.shape))
    elif allowance is None:
        if is_float(saved.dtype) and _all_finite(saved) and not _all_finite(loaded):
            yield RandomOverflow(place)
    elif not np.array_equal(saved, loaded):
        loaded = ties.settled(saved, loaded, allowance)
        has_tolerance = bool(allowance.rtol or allowance.atol)
        is_string_or_bool = saved.dtype.kind in "Ob"
        if is_float(saved.dtype) or (has_tolerance and not is_string_or_bool):
            yield from _compare_with_tolerance(place, saved, loaded, allowance)
        elif has_tolerance or not allowance.is_class:  # `top_class.py` judges classes.
            yield from _compare_exactly(place, saved, loaded)


def _compare_exactly(place: Place, saved: np.ndarray, loaded: np.ndarray) -> Iterator[Difference]:
    wrong = np.asarray(saved != loaded)
    if not wrong.any():
        return
    position = _position(int(np.argmax(wrong)), wrong.shape)
    expected, seen = _excerpts(_repr_at(saved, position), _repr_at(loaded, position))
    yield UnequalItems(place, int(wrong.sum()), wrong.size, position, expected, seen)


def _repr_at(array: np.ndarray, position: list[int]) -> str:
    """The `repr` of one item as a plain Python value, without NumPy's name for its type."""
    return repr(np.asarray(array[tuple(position)], dtype=object).item())


def _excerpts(expected: str, seen: str) -> tuple[str, str]:
    """Cuts two long strings down to the part around their first difference."""
    if max(len(expected), len(seen)) <= _EXCERPT_LENGTH:
        return expected, seen
    start = 0
    for index, (expected_character, seen_character) in enumerate(zip(expected, seen)):
        if expected_character != seen_character:
            start = max(index - _CHARACTERS_BEFORE_DIFFERENCE, 0)
            break
    return _excerpt(expected, start), _excerpt(seen, start)


def _excerpt(text: str, start: int) -> str:
    end = start + _EXCERPT_LENGTH
    excerpt = text[start:end]
    if start:
        excerpt = f"...{excerpt}"
    if len(text) > end:
        excerpt = f"{excerpt}..."
    return excerpt


def _compare_with_tolerance(
    place: Place, saved: np.ndarray, loaded: np.ndarray, allowance: Allowance
) -> Iterator[Difference]:
    expected, seen = widened(saved).reshape(-1), widened(loaded).reshape(-1)
    scale = _scales_of(expected.reshape(saved.shape), allowance)
    allowed = allowance.atol + allowance.rtol * scale
    # NaN and infinity must be in the same places. Where they are not, the gap is infinite.
    finite = np.isfinite(expected) & np.isfinite(seen)
    with np.errstate(all="ignore"):
        same = (expected == seen) | (np.isnan(expected) & np.isnan(seen))
        gap = np.where(same, 0.0, np.where(finite, np.abs(expected - seen), np.inf))
        wrong = (gap > allowed) | (~same & ~finite)
    if not wrong.any():
        return
    worst = int(np.argmax(np.where(wrong, gap, -1.0)))
    expected_text, seen_text = _distinguishable_texts(expected[worst], seen[worst])
    is_clamped = np.isinf(expected[wrong]).all() and _is_largest_finite(seen[wrong]).all()
    kind = ClampedInfinity if is_clamped else BeyondTolerance
    yield kind(
        place,
        wrong=int(wrong.sum()),
        total=wrong.size,
        at=_position(worst, saved.shape),
        expected=expected_text,
        seen=seen_text,
        allowed=float(allowed[worst]),
        passes_with=_smallest_tolerance(gap, scale, allowance),
        is_overflow=bool(_has_overflowed(expected[wrong], seen[wrong]).all()),
    )


def _scales_of(expected: np.ndarray, allowance: Allowance) -> np.ndarray:
    """The size that `rtol` is relative to, for each value of the flattened array."""
    scale = column_scales(expected) if allowance.by_column else scales(expected.reshape(-1))
    return np.maximum(scale, allowance.least_scale)


def _smallest_tolerance(
    gap: np.ndarray, scale: np.ndarray, allowance: Allowance
) -> SmallestTolerance | None:
    """The tolerance with which these gaps would pass, or None if rounding cannot explain them."""
    with np.errstate(all="ignore"):
        relative_gap = np.where(gap > allowance.atol, (gap - allowance.atol) / scale, 0.0)
        rtol = float(np.max(relative_gap))
    if np.isfinite(gap).all() and rtol <= allowance.rounding:
        return SmallestTolerance(rtol, float(gap.max()), is_usual=rtol <= allowance.usual)
    return None


def _distinguishable_texts(expected: complex, seen: complex) -> tuple[str, str]:
    """Formats two numbers with 4 digits, or with 9 if 4 would make them look equal."""
    digits = 9 if f"{expected:.4g}" == f"{seen:.4g}" else 4
    return f"{expected:.{digits}g}", f"{seen:.{digits}g}"


def _has_overflowed(saved: np.ndarray, loaded: np.ndarray) -> np.ndarray:
    """For each loaded value, whether it is no longer finite, or has stopped at a float32 limit."""
    is_at_logarithm = np.isclose(np.abs(loaded), _LARGEST_LOGARITHM, rtol=0.01)
    has_stopped = is_at_logarithm & (np.abs(saved) > np.abs(loaded))
    return ~np.isfinite(loaded) | _is_largest_finite(loaded) | has_stopped


def _is_largest_finite(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (np.abs(values) > _NEARLY_INFINITE)


def _all_finite(array: np.ndarray) -> bool:
    return bool(np.isfinite(widened(array)).all())


def _position(flat_index: int, shape: tuple[int, ...]) -> list[int]:
    """The index along each axis, for an index into the flattened array."""
    if not shape:
        return []
    return [int(index) for index in np.unravel_index(flat_index, shape)]


def _dtype_name(array: np.ndarray) -> str:
    return "string" if array.dtype == object else array.dtype.name
