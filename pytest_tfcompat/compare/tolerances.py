"""How far a loaded value may lie from the saved one. docs/reference.md gives the reasons.

`Tolerances` holds the settings of a whole comparison, and works out from them the `Allowance` for
each array.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterable, Mapping, NamedTuple

import numpy as np


class _DefaultRtol(NamedTuple):
    #: If the same ops run again on the same runtime.
    exact: float
    #: If the graph or the machine has changed.
    recomputed: float


#: By compute dtype, from the finest to the coarsest.
_DEFAULT_RTOLS = {
    "float64": _DefaultRtol(1e-12, 1e-10),
    "float32": _DefaultRtol(1e-6, 1e-4),
    "float16": _DefaultRtol(1e-6, 2e-2),
    "bfloat16": _DefaultRtol(1e-6, 1e-1),
}
_REAL_DTYPES = {"complex128": "float64", "complex64": "float32"}
#: The largest `rtol` that quantisation can need while the output is still the same in kind.
_MOST_ROUNDING = 0.25
#: In `rtol`, the name "" stands for every floating-point output. If this key is there too, that
#: name also covers the integer outputs.
ALSO_INTEGERS = "/"


class Allowance(NamedTuple):
    """The tolerance for one array: a value may be off by `atol + rtol * scale`."""

    rtol: float = 0.0
    atol: float = 0.0
    #: Whether an output that is no float holds classes. `top_class.py` then judges it, since only
    #: a share of them must stay the same.
    is_class: bool = False
    #: Whether columns that are far smaller than the others are judged by their own size.
    by_column: bool = False
    #: No value is judged by a smaller scale than this.
    least_scale: float = 0.0
    #: The largest `rtol` that rounding can explain. A message never suggests a looser one.
    rounding: float = 0.0
    #: The default `rtol` if the loaded model runs other ops than the original, and otherwise 0.
    usual: float = 0.0
    #: The `Ties` of the output, or None. `ties.py` imports this module, so the type is not named.
    ties: Any = None


@dataclass(frozen=True)
class Tolerances:
    """The settings of one comparison. The key of each mapping is the path of an output."""

    compute_dtype: str = "float32"
    #: Whether the loaded model runs the same ops as the original, on the same runtime.
    exact: bool = True
    #: The user's own tolerances. A key may also name a group of outputs: see `covers`.
    rtol: Mapping[str, float] = field(default_factory=dict)
    atol: Mapping[str, float] = field(default_factory=dict)
    #: How far each output moves, relative to its scale, when inputs and weights are rounded.
    noise: Mapping[str, float] = field(default_factory=dict)
    #: The share of rows that must keep their top class, if the user has asked for that.
    top1: float | None = None
    #: Whether the format is known to keep weights bit for bit. A project's own may round them.
    lossless: bool = True
    #: Whether the file is quantised, so that its outputs are judged by `column_scales`.
    by_column: bool = False
    #: The usual size of each output. In a call with few values, all can be near zero by chance.
    least_scale: Mapping[str, float] = field(default_factory=dict)
    #: A gap that each output may have on top of `atol`, since the first call showed a similar one.
    known_gap: Mapping[str, float] = field(default_factory=dict)
    #: Whether to allow all that rounding could explain, as for inputs far larger than the given.
    allows_any_rounding: bool = False
    #: The `Ties` of each output that has some.
    ties: Mapping[str, Any] = field(default_factory=dict)

    def for_weights(self) -> Allowance:
        """The user's tolerances cover the weights only in a format that may round them."""
        if self.lossless:
            return Allowance(rtol=1e-6)
        return Allowance(max(self.rtol.get("", 0.0), 1e-6), self.atol.get("", 0.0))

    def for_output(self, path: str, dtype: np.dtype) -> Allowance:
        """The allowance for the output at `path`, whose values have this dtype."""
        defaults = _DEFAULT_RTOLS[coarsest([self.compute_dtype, dtype.name])]
        recomputed = max(defaults.recomputed, 10 * self.noise.get(path, 0.0))
        rtol = self._given_rtol(path, dtype)
        rounding = 0.0
        if is_float(dtype):
            if rtol is None:
                rtol = defaults.exact if self.exact else recomputed
            rounding = _MOST_ROUNDING if self.by_column else min(10 * recomputed, _MOST_ROUNDING)
        if self.allows_any_rounding:
            rtol = max(rtol or 0.0, rounding)
        given_atol = _most_specific(self.atol, path) or 0.0
        return Allowance(
            rtol=rtol or 0.0,
            atol=given_atol + self.known_gap.get(path, 0.0),
            is_class=self.top1 is not None,
            by_column=self.by_column,
            least_scale=self.least_scale.get(path, 0.0),
            rounding=rounding,
            usual=0.0 if self.exact else recomputed,
            ties=self.ties.get(path),
        )

    def _given_rtol(self, path: str, dtype: np.dtype) -> float | None:
        if is_float(dtype) or ALSO_INTEGERS in self.rtol:
            return _most_specific(self.rtol, path)
        # A tolerance for every output is meant for rounding, which ids and counts do not have.
        named = {name: rtol for name, rtol in self.rtol.items() if name}
        return _most_specific(named, path)


def _most_specific(by_name: Mapping[str, float], path: str) -> float | None:
    """The tolerance under the longest name that covers the output, or None if no name does."""
    names = [name for name in by_name if covers(name, path)]
    if not names:
        return None
    return by_name[max(names, key=len)]


def by_path(by_name: Mapping[str, float], paths: Iterable[str]) -> dict[str, float]:
    """Files the user's tolerances under the paths of their outputs, which come in their order."""
    tolerances = {}
    for (name, tolerance), path in zip(by_name.items(), paths):
        tolerances[path] = tolerance
        # A model's only output has the path "", which also stands for every output. The user has
        # named this one, so the tolerance holds even if its values are integers.
        if name and not path:
            tolerances[ALSO_INTEGERS] = tolerance
    return tolerances


def coarsest(dtypes: list[str]) -> str:
    """The least precise floating-point dtype among these names, or float32 if there is none."""
    present = {_REAL_DTYPES.get(name, name) for name in dtypes}
    for name in reversed(list(_DEFAULT_RTOLS)):
        if name in present:
            return name
    return "float32"


def is_float(dtype: np.dtype) -> bool:
    """Also true for complex numbers, and for floats that are not NumPy's own, such as bfloat16."""
    return dtype.kind in "fc" or "float" in dtype.name


def widened(array: np.ndarray) -> np.ndarray:
    """A copy in double precision."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def covers(name: str, path: str) -> bool:
    """Whether the name of an output, or of a group of outputs, includes the one at `path`."""
    return name in ("", path) or path.startswith(f"{name}/")


def scales(values: np.ndarray) -> np.ndarray:
    """The size to judge each value by: the largest in its array, since rounding errors follow it.

    Values far above the rest, such as a mask's -1e9 or a column in other units, would hide every
    error below them. So a group of far smaller values is judged by its own largest.
    """
    sizes = _finite_sizes(values)
    scale = np.full(sizes.shape, sizes.max(initial=0.0))
    if scale.size and scale.flat[0] >= 100:
        ascending = np.sort(sizes[sizes >= 1e-3])
        # A group has at least two values. It ends where the next size is 1000 times as large.
        lower, upper = ascending[1:-1], ascending[2:]
        ends_group = (upper >= 1e3 * lower) & (upper >= 100)
        for largest_of_group in reversed(lower[ends_group]):
            scale[sizes <= largest_of_group] = largest_of_group
    return scale


def column_scales(values: np.ndarray) -> np.ndarray:
    """Like `scales`, for a quantised output. It returns a flat array.

    Columns that are 30 times smaller than the rest, such as scores beside coordinates in pixels,
    are judged by their own largest value.
    """
    sizes = _finite_sizes(values)
    # In fewer than three rows, a column can be small by chance.
    if sizes.ndim < 2 or sizes.size < 3 * sizes.shape[-1]:
        return scales(values.reshape(-1))
    # No column counts as smaller than 1, so that the unlikely classes of a softmax form no group.
    column_sizes = np.maximum(sizes.reshape(-1, sizes.shape[-1]).max(axis=0), 1.0)
    ascending = np.sort(column_sizes)
    lower, upper = ascending[:-1], ascending[1:]
    column_limits = np.full(column_sizes.shape, np.inf)
    for largest_of_group in reversed(lower[upper >= 30 * lower]):
        column_limits[column_sizes <= largest_of_group] = largest_of_group
    limits = np.broadcast_to(column_limits, sizes.shape).reshape(-1)
    return np.minimum(scales(values.reshape(-1)), limits)


def _finite_sizes(values: np.ndarray) -> np.ndarray:
    """The absolute values, with 0 for NaN and infinity."""
    return np.where(np.isfinite(values), np.abs(values), 0.0)
