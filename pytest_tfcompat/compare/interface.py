"""Whether a client of one SavedModel's signatures can use another's. An addition breaks none."""

from __future__ import annotations

import re
from typing import Callable, Iterator, Mapping, NamedTuple

from ..bundle.ports import by_number, without_counter


class Tensor(NamedTuple):
    dtype: str
    #: None if the rank is unknown.
    shape: tuple[int | None, ...] | None

    def __str__(self) -> str:
        return f"{self.dtype} {'of any shape' if self.shape is None else list(self.shape)}"


class Signature(NamedTuple):
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]
    #: The inputs that have a default.
    optional: frozenset[str] = frozenset()


class Changes(NamedTuple):
    #: The lines of a diff of what breaks a client.
    breaking: list[str]
    #: Generated names that changed by more than their number, each old one with its new one.
    renamed: list[tuple[str, str]]
    #: By signature, for its inputs and for its outputs: today's name of each old one.
    twins: dict[str, list[dict[str, str]]]


def changes(
    old: Mapping[str, Signature],
    new: Mapping[str, Signature],
    is_generated: Callable[[str], bool] = lambda name: False,
) -> Changes:
    """Names that Keras generated depend on what the process built before, so they go by order."""
    found = Changes([], [], {})
    for key, before in old.items():
        if key not in new:
            found.breaking.append(f"- signature {key}")
            found.breaking.extend(f"+ signature {one}" for one in new if one not in old)
            continue
        lines: list[str] = []
        sides = (
            ("input", before.inputs, new[key].inputs),
            ("output", before.outputs, new[key].outputs),
        )
        for noun, ours, theirs in sides:
            twins = _twins(ours, theirs, is_generated)
            found.twins.setdefault(key, []).append(twins)
            for before_name, name in twins.items():
                if without_counter(before_name) != without_counter(name):
                    found.renamed.append((before_name, name))
            lines += _diff(noun, ours, theirs, twins, new[key].optional)
        found.breaking.extend([f"  signature {key}", *lines] if lines else [])
    return found


def _twins(
    ours: Mapping[str, Tensor], theirs: Mapping[str, Tensor], is_generated: Callable[[str], bool]
) -> dict[str, str]:
    twins = {name: name for name in ours if name in theirs and not is_generated(name)}
    # Keras 3 never makes up `input_1`, but the old model may come from Keras 2.
    old = (one for one in ours if is_generated(one) or re.fullmatch(r"input_\d+", one))
    left = sorted(old, key=by_number)
    free = sorted(filter(is_generated, theirs), key=by_number)
    # Equal tensors first, so that a changed order of creation is no change.
    for needs_equal in (True, False):
        for name in [one for one in left if one not in twins]:
            twin = next((one for one in free if not needs_equal or theirs[one] == ours[name]), None)
            if twin is not None:
                twins[name] = twin
                free.remove(twin)
    return twins


def _diff(
    noun: str,
    ours: Mapping[str, Tensor],
    theirs: Mapping[str, Tensor],
    twins: Mapping[str, str],
    optional: frozenset[str],
) -> Iterator[str]:
    for name, before in ours.items():
        now = theirs[twins[name]] if name in twins else None
        if now is None or not _serves(noun, before, now):
            yield f"-   {noun} {name}: {before}"
            if now is not None:
                yield f"+   {noun} {twins[name]}: {now}"
    # An old client does not send a new input. A new output is shown only as a likely renaming.
    for name in sorted(theirs.keys() - twins.values()):
        if name not in optional if noun == "input" else len(twins) < len(ours):
            yield f"+   {noun} {name}: {theirs[name]}"


def _serves(noun: str, before: Tensor, now: Tensor) -> bool:
    if before.dtype != now.dtype:
        return False
    if before.shape is None or now.shape is None:
        return now.shape is None or noun == "output"
    # An output's free axis says only that the export could not work its size out.
    sizes = zip(before.shape, now.shape)
    kept = (new in (old, None) or (old is None and noun == "output") for old, new in sizes)
    return len(before.shape) == len(now.shape) and all(kept)
