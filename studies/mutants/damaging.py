"""Each built-in format, made to change some weights just before it saves."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

from pytest_tfcompat import Format, formats


def damage(model: Any, positions: Sequence[int], fresh: Any) -> None:
    """Gives one weight the `fresh` value, or swaps two. With no positions, does nothing."""
    weights = [model.weights[position] for position in positions]
    values = [fresh] if len(weights) == 1 else [weight.numpy() for weight in reversed(weights)]
    for weight, value in zip(weights, values):
        weight.assign(value)


class Damaging(Format):
    def __init__(self, positions: Sequence[int], fresh: Any) -> None:
        self.positions, self.fresh = list(positions), fresh

    def save(self, model: Any, folder: Path) -> None:
        damage(model, self.positions, self.fresh)
        super().save(model, folder)


class KerasArchive(Damaging, formats.KerasArchive):
    pass


class H5(Damaging, formats.H5):
    pass


class Weights(Damaging, formats.Weights):
    pass


class Checkpoint(Damaging, formats.Checkpoint):
    pass


class SavedModel(Damaging, formats.SavedModel):
    pass


class Frozen(Damaging, formats.Frozen):
    pass


class TFLite(Damaging, formats.TFLite):
    pass


class ONNX(Damaging, formats.ONNX):
    pass


FOR_MODULES = [Checkpoint, SavedModel, Frozen, TFLite, ONNX]
FOR_KERAS = [KerasArchive, H5, Weights, *FOR_MODULES]
