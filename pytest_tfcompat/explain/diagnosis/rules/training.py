"""Training that does not resume. The findings of `tf_train_step` need no rule."""

from __future__ import annotations

import re
from typing import Iterator

from ....findings.differences import Quantity
from ..failure import Claim, Failure

_OF_OPTIMIZER = Quantity.STEP_COUNT, Quantity.LEARNING_RATE, Quantity.SLOT


def h5_optimizer_unusable(failure: Failure) -> Iterator[str]:
    if failure.says("Unknown variable", "resume", "h5"):
        yield "the optimizer that was loaded does not know the loaded model's variables"


def loss_not_saved(failure: Failure) -> Iterator[str]:
    is_in_training = failure.at("resume") or failure.outcome.training_call_differs
    for layer, twin in list(failure.pairs())[::-1] if is_in_training else ():
        if layer.losses is not None and twin.losses is not None and layer.losses != twin.losses:
            yield f"the number of losses that {layer} adds was {layer.losses}, and is {twin.losses}"


def optimizer_state_lost(failure: Failure) -> Iterator[Claim]:
    outcome, fix = failure.outcome, failure.way_to_keep_optimizer("")
    if outcome.differs_in(Quantity.OPTIMIZER):
        yield Claim("the loaded model has no optimizer", fix)
    places = [difference.place for difference in outcome.differences]
    slots = [place.name for place in places if place.quantity is Quantity.SLOT]
    only_in_optimizer = all(place.quantity in _OF_OPTIMIZER for place in places)
    if slots and only_in_optimizer and failure.layers and not failure.layers[0].trainable:
        cause = "the model was frozen after it was compiled, so it loads without optimizer state"
        yield Claim(cause, "set trainable = True again before saving")
    if outcome.differs_in(Quantity.STEP_COUNT):
        for layer in (one for one in failure.layers if one.weights and not one.trainable):
            of_layer = rf"(.*[/_])?{re.escape(layer.name)}[/_][a-z]"
            if any(re.match(of_layer, name) for name in slots):
                cause = f"{layer} was frozen after the optimizer was built for it"
                effect = "so the loaded optimizer has fewer variables, and takes no saved state"
                yield Claim(f"{cause}, {effect}", "compile again after changing `trainable`")
        yield Claim("an optimizer comes back without its step count and slots", fix)
