"""Keras's own layers, losses, metrics and optimizers, and their constructor arguments."""

from __future__ import annotations

import inspect
from typing import NamedTuple

import tensorflow as tf

#: By module of `tf.keras`, the base class of what it holds.
KINDS = {"layers": "Layer", "losses": "Loss", "metrics": "Metric", "optimizers": "Optimizer"}
#: Every layer takes these through `**kwargs`. One layer stands for all.
_INHERITED = {"Dense": ["autocast", "dtype", "trainable"]}


class BuiltIn(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}.{self.name}"

    def parameters(self) -> dict[str, inspect.Parameter]:
        constructor = getattr(getattr(tf.keras, self.kind), self.name).__init__
        found = list(inspect.signature(constructor).parameters.values())[1:]
        return {one.name: one for one in found if not one.kind.name.startswith("VAR_")}

    def arguments(self) -> list[str]:
        return sorted({*self.parameters(), *_INHERITED.get(self.name, ())} - {"name"})

    def required(self) -> list[str]:
        return [name for name, one in self.parameters().items() if one.default is one.empty]


def every() -> list[BuiltIn]:
    """Each class that takes an argument, once, whatever its aliases."""
    found: dict[type, BuiltIn] = {}
    for kind, base in KINDS.items():
        module = getattr(tf.keras, kind)
        for name in dir(module):
            member = getattr(module, name)
            is_wanted = inspect.isclass(member) and issubclass(member, getattr(module, base))
            if is_wanted and (member not in found or name == member.__name__):
                found[member] = BuiltIn(kind, name)
    return sorted(one for one in found.values() if one.arguments())
