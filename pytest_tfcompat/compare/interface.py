"""Whether the clients of one SavedModel's signatures can use another's.

A new signature, a new output or a new input with a default breaks no client.
"""

from __future__ import annotations

import re
from typing import Callable, Iterator, Mapping, NamedTuple

from ..bundle.ports import by_number, without_counter


class Tensor(NamedTuple):
    """What a signature declares of one input or output."""

    dtype: str
    #: None if the rank is unknown.
    shape: tuple[int | None, ...] | None

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.dtype} of any shape"
        return f"{self.dtype} {list(self.shape)}"


class Signature(NamedTuple):
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]
    #: The names of the inputs that have a default.
    optional: frozenset[str] = frozenset()


class Changes(NamedTuple):
    """How the signatures of a new SavedModel differ from those of an old one."""

    #: The lines of a diff of what breaks a client.
    breaking: list[str]
    #: The old and the new form of each generated name that changed by more than its number.
    renamed: list[tuple[str, str]]
    #: For each signature that both have, two dicts from old names to new ones: that of its inputs,
    #: and that of its outputs.
    twins: dict[str, list[dict[str, str]]]


def changes(
    old: Mapping[str, Signature],
    new: Mapping[str, Signature],
    is_generated: Callable[[str], bool] = lambda name: False,
) -> Changes:
    """Compares the signatures of two SavedModels, which are given by key.

    `is_generated` tells whether Keras made up the name of an input or output. Such a name depends
    on what the process built before, so its tensor is paired by order.
    """
    breaking: list[str] = []
    renamed = []
    twins = {}
    for key, before in old.items():
        if key not in new:
            breaking.append(f"- signature {key}")
            breaking.extend(f"+ signature {new_key}" for new_key in new if new_key not in old)
            continue
        after = new[key]
        input_names = _pair_names(before.inputs, after.inputs, is_generated)
        output_names = _pair_names(before.outputs, after.outputs, is_generated)
        twins[key] = [input_names, output_names]
        for old_name, new_name in [*input_names.items(), *output_names.items()]:
            if without_counter(old_name) != without_counter(new_name):
                renamed.append((old_name, new_name))
        lines = [
            *_diff_inputs(before, after, input_names),
            *_diff_outputs(before, after, output_names),
        ]
        if lines:
            breaking += [f"  signature {key}", *lines]
    return Changes(breaking, renamed, twins)


def _pair_names(
    old: Mapping[str, Tensor], new: Mapping[str, Tensor], is_generated: Callable[[str], bool]
) -> dict[str, str]:
    """Maps each old name to its new one, if it has one."""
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
