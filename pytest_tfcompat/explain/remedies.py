"""The fixes that a check can make itself: another format, an option, or a layer's argument.

A cause lists its remedies beside its `fix`, which is a change to the project's code. Each is tried
by `checks/fixes.py`, and is printed unless it is in place already or was tried in vain.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, ContextManager, Iterable, Iterator

from ..formats import table
from ..formats.base import Format
from ..formats.saved_model import SavedModel
from ..subjects import objects, tensors
from ..subjects.original import Original

if TYPE_CHECKING:
    from .failure import Failure


@dataclass(frozen=True)
class Remedy:
    #: What to do, in lower case and without a full stop. A proof records the trial under it.
    text: str

    def is_in_place(self, failure: Failure) -> bool:
        raise NotImplementedError

    def how_tried(self) -> str:
        return "it"

    def format_instead_of(self, format: Format, original: Original) -> Format:
        return format

    def applied_to(self, original: Original) -> ContextManager[None]:
        """Changes the user's model for the length of the block."""
        return contextlib.nullcontext()


@dataclass(frozen=True)
class OtherFormat(Remedy):
    name: str

    def is_in_place(self, failure: Failure) -> bool:
        return failure.format == self.name

    def how_tried(self) -> str:
        return f"the format {self.name}"

    def format_instead_of(self, format: Format, original: Original) -> Format:
        return table.resolve(self.name)


@dataclass(frozen=True)
class WithOption(Remedy):
    """An option of the format that has failed."""

    name: str
    value: object

    def is_in_place(self, failure: Failure) -> bool:
        return bool(failure.options.get(self.name) == self.value)

    def format_instead_of(self, format: Format, original: Original) -> Format:
        return format._with(**{self.name: self.value})


@dataclass(frozen=True)
class WithSignature(Remedy):
    """An `input_signature` for the check's own inputs."""

    def is_in_place(self, failure: Failure) -> bool:
        return bool(failure.options.get("_options", {}).get("input_signature"))

    def format_instead_of(self, format: Format, original: Original) -> Format:
        return SavedModel(input_signature=[tensors.type_specs(original.signature)])


@dataclass(frozen=True)
class WithArgument(Remedy):
    """An argument of Keras's layers of one base class, which they read on each call."""

    base: str
    name: str
    value: object

    def is_in_place(self, failure: Failure) -> bool:
        held = [layer.attribute(self.name).text for layer in failure.layers_of(self.base)]
        return set(held) == {repr(self.value)}

    @contextlib.contextmanager
    def applied_to(self, original: Original) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for layer in original.subject.layers():
                if objects.is_a(layer, self.base) and self.name in vars(layer):
                    undo.callback(setattr, layer, self.name, getattr(layer, self.name))
                    setattr(layer, self.name, self.value)
            yield


AS_KERAS = OtherFormat("save as .keras", "keras")
AS_H5 = OtherFormat("save as .h5", "h5")
AS_WEIGHTS = OtherFormat("use save_weights()", "weights")
AS_CHECKPOINT = OtherFormat("use tf.train.Checkpoint", "checkpoint")
AS_SAVED_MODEL = OtherFormat("ship a SavedModel", "saved_model")
SELECT_OPS = WithOption("convert with select_tf_ops=True", "select_tf_ops", True)
SIGNATURE = WithSignature("pass input_signature= to export()")
UNROLLED = WithArgument("build the recurrent layers with unroll=True", "RNN", "unroll", True)
WITHOUT_CUDNN = WithArgument(
    "build the recurrent layers with use_cudnn=False", "RNN", "use_cudnn", False
)


def not_in_place(remedies: Iterable[Remedy], failure: Failure) -> list[Remedy]:
    return [remedy for remedy in remedies if not remedy.is_in_place(failure)]


def before_fix(remedies: Iterable[Remedy], fix: str, failure: Failure) -> str:
    """Words the remedies that are left, and then the change to the code."""
    texts = []
    for remedy in not_in_place(remedies, failure):
        has_worked = failure.proof.remedies.get(remedy.text)
        if has_worked:
            texts.append(f"{remedy.text} (tried: {remedy.how_tried()} passes)")
        elif has_worked is None:
            texts.append(f"{remedy.text} (not tried)")
    return "; or ".join([*texts, fix])
