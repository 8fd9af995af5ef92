"""What several kinds ask about the layers that loading rebuilds from their configs."""

from __future__ import annotations

from ...bundle.description import Layer
from ..failure import Failure

#: How each Keras says that a file's weights have other shapes than the model's.
WEIGHTS_DO_NOT_FIT = (
    r"[Ss]hape mismatch|are incompatible|incompatible tensor with shape|axes don't match"
    r"|shape of the target variable|does not match.*shape"
)


def configured_layers(failure: Failure) -> list[Layer]:
    """The project's layers that were rebuilt from a config."""
    if not failure.rebuilt_from_config:
        return []
    return [layer for layer in failure.layers if layer.custom and layer.config is not None]


def layer_named_by_error(failure: Failure, layers: list[Layer]) -> Layer | None:
    """One of the class that raised, or that the error names. Failing that, of the only class."""
    raising = list(filter(failure.raised_by, layers))
    named = [
        layer for layer in layers if failure.says(rf"(class '|type |calling ){layer.class_name}\b")
    ]
    likely = raising or named or layers
    return likely[0] if len({layer.class_name for layer in likely}) == 1 else None
