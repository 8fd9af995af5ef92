"""What a census found, and how two sides of a trial are compared.

The comments say Keras 2 and Keras 3. Across backends, those sides are TensorFlow and the other.
"""

from __future__ import annotations

import json
from typing import Any, Mapping, NamedTuple

import numpy as np

from studies.pages import ROOT

FOLDER = ROOT / "build" / "census"
#: Two arrays are the same within this share of Keras 2's largest value, plus `ABSOLUTE`.
RELATIVE, ABSOLUTE = 1e-4, 1e-6


class Result(NamedTuple):
    id: str
    subject: str
    arguments: list[str]
    given: str
    random: bool
    #: Such as `output`, `output dtype`, `mask` or `weight shape`, with the gap or the change.
    #: Under `error`, what Keras 3 raised.
    differences: dict[str, str]


class Census(NamedTuple):
    #: The backend's and Keras's version, for each side.
    versions: list[list[str]]
    #: Keras 2's public names, with their arguments; and those that are second names.
    names: dict[str, list[str]]
    aliases: dict[str, str]
    #: The names that `keras` has lost, and whether `tf.keras` still has each.
    gone: dict[str, bool]
    #: The trials that Keras 2 itself rejects, with its error.
    rejected: dict[str, str]
    results: list[Result]


def write(name: str, content: Any) -> None:
    (FOLDER / name).write_text(json.dumps(content, indent=1), encoding="utf-8")


def read(name: str) -> Any:
    return json.loads((FOLDER / name).read_text(encoding="utf-8"))


def read_census(name: str = "census") -> Census:
    census = Census(**read(f"{name}.json"))
    return census._replace(results=[Result(*one) for one in census.results])


def differences(
    old: Mapping[str, np.ndarray], new: Mapping[str, np.ndarray], random: bool
) -> dict[str, str]:
    found: dict[str, str] = {}
    for key in sorted({*old, *new}):
        kind = key.rstrip(" 0123456789")
        if key not in old or key not in new:
            found[kind] = "lost" if key in old else "added"
            continue
        one, other = old[key], new[key]
        is_text = "S" in (one.dtype.kind, other.dtype.kind)
        if one.dtype != other.dtype and one.dtype.kind + other.dtype.kind != "SS":
            found[f"{kind} dtype"] = f"{one.dtype} becomes {other.dtype}"
        if one.shape != other.shape:
            found.setdefault(f"{kind} shape", f"{one.shape} becomes {other.shape}")
        elif is_text or kind == "mask":
            found.update({} if np.array_equal(one, other) else {kind: "changed"})
        elif not random:
            gap = _gap(one.astype(float), other.astype(float))
            found.update({kind: gap} if gap and kind not in found else {})
    return found


def _gap(one: np.ndarray, other: np.ndarray) -> str | None:
    allowed = ABSOLUTE + RELATIVE * np.abs(one[np.isfinite(one)]).max(initial=0)
    if np.allclose(one, other, rtol=0, atol=allowed, equal_nan=True):
        return None
    gap = np.abs(one - other).max()
    return f"{gap:.2g}" if np.isfinite(gap) else "not finite on one side"
