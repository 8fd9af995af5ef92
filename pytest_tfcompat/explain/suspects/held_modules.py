"""A `tf.Module` inside a Keras layer, whose variables Keras's own files pass over."""

from __future__ import annotations

from typing import Iterator

from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure
from ..remedies import AS_CHECKPOINT

MODULE_IN_LAYER = Cause(
    "module-in-layer",
    summary="A Keras file holds the weights of layers, and not those of a tf.Module in a layer.",
    fix="derive the module's class from keras.layers.Layer, and use add_weight()",
    remedies=(AS_CHECKPOINT,),
)


def variables_left_out(failure: Failure) -> Iterator[Claim]:
    """A reason for lost weights and for lost variables: Keras 2 counts a module's as weights."""
    if not failure.at("compare", "keras", "h5", "weights"):
        return
    for layer, twin in failure.pairs:
        if not changes.in_weights(layer, twin):
            continue
        for holder, held, paths in failure.holdings(layer):
            if "Layer" in holder.bases and "Layer" not in held.bases:
                where = f"{holder.class_name}.{paths[0]}" if paths else holder.class_name
                module = f"the tf.Module {held.class_name}"
                yield MODULE_IN_LAYER.claim(
                    f"{where} holds {module}, whose variables are not saved"
                )
