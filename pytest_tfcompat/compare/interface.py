"""Whether the clients of one file's signatures can use another's.

A new signature, a new output or a new input with a default breaks no client.
"""

from __future__ import annotations

import math
import re
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence

from ..bundle.ports import by_number, without_counter

#: The key of the one way to call a file that has no signatures: by its tensors' names or indices.
UNNAMED = ""
#: Scales that differ by less than this share move no 8-bit value by half a step.
_SAME_SCALE = 1e-3


class Tensor(NamedTuple):
    """What a signature declares of one input or output."""

    dtype: str
    #: None if the rank is unknown.
    shape: tuple[int | None, ...] | None
    #: For quantised integers: the value that they stand for is `scale * (integer - zero_point)`.
    scale: float = 0.0
    zero_point: int = 0

    def admits(self, shape: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        sizes = zip(self.shape, shape)
        return len(shape) == len(self.shape) and all(own in (None, size) for own, size in sizes)

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.dtype} of any shape"
        return f"{self.dtype} {list(self.shape)}"


class Signature(NamedTuple):
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]
    #: The names of the inputs that have a default.
    optional: frozenset[str] = frozenset()
    #: Whether clients may also go by the order in which the two mappings list their tensors.
    is_ordered: bool = False


class Changes(NamedTuple):
    """How the signatures of a new file differ from those of an old one."""

    #: The lines of a diff of what breaks a client.
    breaking: list[str]
    #: The old and the new form of each generated name that changed by more than its number.
    renamed: list[tuple[str, str]]
    #: For each signature that both have, two dicts from old names to new ones: that of its inputs,
    #: and that of its outputs.
    twins: dict[str, list[dict[str, str]]]
    #: A line for each quantised tensor whose integers stand for other values now.
    rescaled: list[str]


def changes(
    old: Mapping[str, Signature],
    new: Mapping[str, Signature],
    is_generated: Callable[[str], bool] = lambda name: False,
) -> Changes:
    """Compares the signatures of two files, which are given by key.

    `is_generated` tells whether Keras made up the name of an input or output. Such a name depends
    on what the process built before, so its tensor is paired by order.
    """
    found = Changes(breaking=[], renamed=[], twins={}, rescaled=[])
    for key, before in old.items():
        if key not in new:
            found.breaking.append(f"- signature {key}")
            found.breaking.extend(f"+ signature {new_key}" for new_key in new if new_key not in old)
            continue
        after = new[key]
        is_ordered = before.is_ordered and after.is_ordered
        input_names = _pair_names(before.inputs, after.inputs, is_generated, is_ordered)
        output_names = _pair_names(before.outputs, after.outputs, is_generated, is_ordered)
        found.twins[key] = [input_names, output_names]
        for old_name, new_name in [*input_names.items(), *output_names.items()]:
            if without_counter(old_name) != without_counter(new_name):
                found.renamed.append((old_name, new_name))
        found.rescaled.extend(_other_scales("input", before.inputs, after.inputs, input_names))
        found.rescaled.extend(_other_scales("output", before.outputs, after.outputs, output_names))

        lines = [
            *_diff_inputs(before, after, input_names),
            *_diff_outputs(before, after, output_names),
        ]
        if is_ordered and not lines:
            lines += _diff_order("inputs", before.inputs, after.inputs, input_names)
            lines += _diff_order("outputs", before.outputs, after.outputs, output_names)
        if lines and key != UNNAMED:
            lines.insert(0, f"  signature {key}")
        found.breaking.extend(lines)
    return found


def _pair_names(
    old: Mapping[str, Tensor],
    new: Mapping[str, Tensor],
    is_generated: Callable[[str], bool],
    is_ordered: bool,
) -> dict[str, str]:
    """Maps each old name to its new one, if it has one."""
    if is_ordered:
        return _pair_ordered_names(list(old), list(new))
    new_names = {name: name for name in old if name in new and not is_generated(name)}
    # Keras 3 never makes up `input_1`, but the old model may come from Keras 2.
    old_generated = [name for name in old if is_generated(name) or re.fullmatch(r"input_\d+", name)]
    old_generated.sort(key=by_number)
    free = sorted(filter(is_generated, new), key=by_number)
    # Equal tensors are paired first, so that creating layers in another order is no change.
    for must_be_equal in (True, False):
        for name in old_generated:
            if name in new_names:
                continue
            for candidate in free:
                if not must_be_equal or new[candidate] == old[name]:
                    new_names[name] = candidate
                    free.remove(candidate)
                    break
    return new_names


def _pair_ordered_names(old: list[str], new: list[str]) -> dict[str, str]:
    """Pairs by name if one side has all the names of the other, and else by position."""
    if set(old) <= set(new) or set(new) <= set(old):
        return {name: name for name in old if name in new}
    return dict(zip(old, new))


def _diff_order(
    noun: str, old: Mapping[str, Tensor], new: Mapping[str, Tensor], new_names: Mapping[str, str]
) -> Iterator[str]:
    """Yields two lines if a tensor has another position. Each old name must have a new one."""
    if [new_names[name] for name in old] != list(new)[: len(old)]:
        yield f"-   order of the {noun}: {', '.join(old)}"
        yield f"+   order of the {noun}: {', '.join(new)}"


def _other_scales(
    noun: str, old: Mapping[str, Tensor], new: Mapping[str, Tensor], new_names: Mapping[str, str]
) -> Iterator[str]:
    for name, new_name in new_names.items():
        before, after = old[name], new[new_name]
        if before.dtype != after.dtype:
            continue  # That breaks a client whatever the scale.
        has_same_scale = math.isclose(before.scale, after.scale, rel_tol=_SAME_SCALE)
        if not has_same_scale or before.zero_point != after.zero_point:
            was = f"scale {before.scale:.4g} and zero point {before.zero_point}"
            yield f"{noun} {name} had {was}, and has {after.scale:.4g} and {after.zero_point}"


def _diff_inputs(old: Signature, new: Signature, new_names: Mapping[str, str]) -> Iterator[str]:
    yield from _diff_tensors("input", old.inputs, new.inputs, new_names)
    # An old client does not send a new input, so that needs a default.
    for name in sorted(new.inputs.keys() - new_names.values()):
        if name not in new.optional:
            yield f"+   input {name}: {new.inputs[name]}"


def _diff_outputs(old: Signature, new: Signature, new_names: Mapping[str, str]) -> Iterator[str]:
    yield from _diff_tensors("output", old.outputs, new.outputs, new_names)
    # A new output is shown only if an old one is gone, since that was probably renamed.
    if len(new_names) < len(old.outputs):
        for name in sorted(new.outputs.keys() - new_names.values()):
            yield f"+   output {name}: {new.outputs[name]}"


def _diff_tensors(
    noun: str, old: Mapping[str, Tensor], new: Mapping[str, Tensor], new_names: Mapping[str, str]
) -> Iterator[str]:
    """Yields lines for each old tensor that is gone or has changed. `noun` is input or output."""
    for name, before in old.items():
        if name not in new_names:
            yield f"-   {noun} {name}: {before}"
            continue
        after = new[new_names[name]]
        if not _is_compatible(before, after, is_output=noun == "output"):
            yield f"-   {noun} {name}: {before}"
            yield f"+   {noun} {new_names[name]}: {after}"


def _is_compatible(old: Tensor, new: Tensor, is_output: bool) -> bool:
    """Whether a client of the old tensor can use the new one.

    An input may become more general, but not more specific. An output may become either: a free
    axis there says only that the export could not work out its size.
    """
    if old.dtype != new.dtype:
        return False
    if new.shape is None:
        return True
    if old.shape is None:
        return is_output
    if len(old.shape) != len(new.shape):
        return False
    for old_size, new_size in zip(old.shape, new.shape):
        if old_size is None and is_output:
            continue
        if new_size not in (old_size, None):
            return False
    return True
