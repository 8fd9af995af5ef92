"""How far a loaded value may lie from the saved one. docs/reference.md gives the reasons."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterable, Mapping, NamedTuple

import numpy as np

#: By dtype, finest first: `rtol` if the same ops run again, and if the graph or machine changed.
_DEFAULTS = {
    "float64": (1e-12, 1e-10),
    "float32": (1e-6, 1e-4),
    "float16": (1e-6, 2e-2),
    "bfloat16": (1e-6, 1e-1),
}
_COMPLEX = {"complex128": "float64", "complex64": "float32"}
#: As much as quantisation can cost while the output is still the same in kind.
_MOST_ROUNDING = 0.25
#: The path "" stands for every output. This key of `rtol` extends it to the integer ones.
ALSO_INTEGERS = "/"


class Allowance(NamedTuple):
    """A value may be off by `atol + rtol * scale`."""

    rtol: float = 0.0
    atol: float = 0.0
    #: Whether an output that is no float is a class, of which only a share must stay.
    is_class: bool = False
    #: Whether columns far below the others are judged by their own size.
    by_column: bool = False
    least_scale: float = 0.0
    #: The largest `rtol` that rounding can explain. No looser tolerance is offered.
    rounding: float = 0.0
    #: The default `rtol`, where the loaded model runs other ops than the original.
    usual: float = 0.0
    #: The values that rounding decides: see `ties.py`.
    ties: Any = None


@dataclass(frozen=True)
class Tolerances:
    compute_dtype: str = "float32"
    #: Whether the loaded model runs the same ops as the original, on the same runtime.
    exact: bool = True
    rtol: Mapping[str, float] = field(default_factory=dict)
    atol: Mapping[str, float] = field(default_factory=dict)
    #: By output: how far it moves, relative to its scale, when inputs and weights are rounded.
    noise: Mapping[str, float] = field(default_factory=dict)
    top1: float | None = None
    #: Whether the format is known to keep weights bit for bit. A project's own may round them.
    lossless: bool = True
    by_column: bool = False
    #: By output: its usual size. In a few values, all can be near zero by chance.
    least_scale: Mapping[str, float] = field(default_factory=dict)
    #: By output: a gap that is allowed on top of `atol`, since the first call showed its like.
    known_gap: Mapping[str, float] = field(default_factory=dict)
    #: Whether all that rounding could explain is allowed, as for inputs far out.
    allows_any_rounding: bool = False
    #: By output: see `ties.py`.
    ties: Mapping[str, Any] = field(default_factory=dict)

    def of_weights(self) -> Allowance:
        rtol, atol = (0.0 if self.lossless else one.get("", 0.0) for one in (self.rtol, self.atol))
        return Allowance(max(rtol, 1e-6), atol)

    def of_output(self, path: str, dtype: np.dtype) -> Allowance:
        # A tolerance for every output is meant for rounding, which ids and counts do not have.
        takes_any = is_float(dtype) or ALSO_INTEGERS in self.rtol
        named = {name: one for name, one in self.rtol.items() if name or takes_any}
        rtol = _most_specific(named, path)
        exact, recomputed = _DEFAULTS[coarsest([self.compute_dtype, dtype.name])]
        recomputed = max(recomputed, 10 * self.noise.get(path, 0.0))
        if rtol is None and is_float(dtype):
            rtol = exact if self.exact else recomputed
        rounding = _MOST_ROUNDING if self.by_column else min(10 * recomputed, _MOST_ROUNDING)
        rounding = rounding if is_float(dtype) else 0.0
        if self.allows_any_rounding:
            rtol = max(rtol or 0.0, rounding)
        return Allowance(
            rtol=rtol or 0.0,
            atol=(_most_specific(self.atol, path) or 0.0) + self.known_gap.get(path, 0.0),
            is_class=self.top1 is not None,
            by_column=self.by_column,
            least_scale=self.least_scale.get(path, 0.0),
            rounding=rounding,
            usual=0.0 if self.exact else recomputed,
            ties=self.ties.get(path),
        )


def by_path(by_name: Mapping[str, float], paths: Iterable[str]) -> dict[str, float]:
    """A model's only output has the path "". If the user named it, it may hold integers."""
    found = {}
    for (name, value), path in zip(by_name.items(), paths):
        found.update(dict.fromkeys([path, ALSO_INTEGERS] if name and not path else [path], value))
    return found


def coarsest(dtypes: list[str]) -> str:
    present = {_COMPLEX.get(name, name) for name in dtypes}
    return next((name for name in reversed(list(_DEFAULTS)) if name in present), "float32")


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind in "fc" or "float" in dtype.name


def widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def covers(name: str, path: str) -> bool:
    """Whether an output's name, or that of a group of outputs, includes the one at `path`."""
    return name in ("", path) or path.startswith(f"{name}/")


def scales(values: np.ndarray) -> np.ndarray:
    """The size to judge each value by: the largest in its array, since rounding errors follow it.

    Values far above the rest (a mask's -1e9, a column in other units) would hide every error
    below them, so the smaller group is judged by its own largest.
    """
    sizes = np.where(np.isfinite(values), np.abs(values), 0.0)
    scale = np.full(sizes.shape, sizes.max(initial=0.0))
    if scale.size and scale.flat[0] >= 100:
        ladder = np.sort(sizes[sizes >= 1e-3])
        gaps = (ladder[2:] >= 1e3 * ladder[1:-1]) & (ladder[2:] >= 100)
        for top in ladder[1:-1][gaps][::-1]:
            scale[sizes <= top] = top
    return scale


def column_scales(values: np.ndarray) -> np.ndarray:
    """Like `scales`, for a quantised output: scores beside coordinates in pixels get their own."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0.0)
    # In fewer rows, a column can be small by chance.
    if sizes.ndim < 2 or sizes.size < 3 * sizes.shape[-1]:
        return scales(values.reshape(-1))
    # Never below 1, so that the unlikely classes of a softmax form no group.
    columns = np.maximum(sizes.reshape(-1, sizes.shape[-1]).max(axis=0), 1.0)
    ladder, limits = np.sort(columns), np.full(columns.shape, np.inf)
    for top in ladder[:-1][ladder[1:] >= 30 * ladder[:-1]][::-1]:
        limits[columns <= top] = top
    return np.minimum(scales(values.reshape(-1)), np.broadcast_to(limits, sizes.shape).reshape(-1))


def _most_specific(by_name: Mapping[str, float], path: str) -> float | None:
    names = [name for name in by_name if covers(name, path)]
    return by_name[max(names, key=len)] if names else None
