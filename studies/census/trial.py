"""One way to make and call a built-in. Both Keras versions run the same trials."""

from __future__ import annotations

import inspect
import zlib
from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping, Sequence

import numpy as np


@dataclass(frozen=True)
class Inner:
    """A layer that is an argument of another. Each trial needs a new one."""

    name: str
    arguments: dict[str, Any]

    def __repr__(self) -> str:
        return f"{self.name}({spelled(self.arguments)})"


@dataclass(frozen=True)
class Trial:
    #: Such as `layers.Dense`.
    subject: str
    arguments: dict[str, Any]
    #: What kind of inputs these are, in a word or two.
    given: str
    inputs: Sequence[np.ndarray]
    #: Keyword arguments of the call.
    call: dict[str, Any] = field(default_factory=dict)
    #: The Keras mask that each input carries, if any.
    masks: Sequence[np.ndarray | None] = ()
    #: Whether the layer learns from the inputs with `adapt()` first.
    adapts: bool = False
    #: Whether the outputs are drawn at random, so that only dtypes and shapes can be compared.
    random: bool = False

    @property
    def id(self) -> str:
        call = f", {spelled(self.call)}" if self.call else ""
        return f"{self.subject}({spelled(self.arguments)}) on {self.given}{call}"


def spelled(arguments: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, np.ndarray):
            return f"<{'x'.join(map(str, value.shape))}>"
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        return value.__name__ if inspect.isfunction(value) else repr(value)

    return ", ".join(f"{name}={text(value)}" for name, value in arguments.items())


def noise(shape: Sequence[int], seed: object = 0) -> np.ndarray:
    """Signed numbers, equal in every process."""
    state = np.random.RandomState(zlib.crc32(str(seed).encode()))
    return np.asarray(state.normal(size=shape), "float32")


def magnitudes(shapes: Sequence[Sequence[int]]) -> Iterator[tuple[str, list[np.ndarray]]]:
    for given, factor in {"signed": 2, "large": 200, "tiny": 1e-7, "zeros": 0}.items():
        yield given, [np.float32(factor) * noise(one, index) for index, one in enumerate(shapes)]


def padding(rows: int, steps: int) -> np.ndarray:
    """A mask whose rows are in turn: padded at the end, at the start, in the middle, and whole."""
    mask = np.ones((rows, steps), bool)
    mask[0::4, -2:] = mask[1::4, :1] = mask[2::4, 1] = False
    return mask


def one_at_a_time(
    names: Sequence[str], values: Mapping[str, Sequence[Any]]
) -> list[dict[str, Any]]:
    """No argument, and then each of these arguments with each of its values."""
    return [{}, *({name: value} for name in names for value in values.get(name, ()))]
