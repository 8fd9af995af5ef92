"""A constraint or regulariser that a weight had, and that its loaded twin lacks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Dict, Iterator

from ...bundle.description import Value
from ...subjects.description import values
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad, Loaded
from ..reload.originals import LiveModel
from ..reload.trial import Trial, Turn
from ..suspect import ChangedValue, LoadSuspect
from .attributes import ATTRIBUTE_NOT_SAVED
from .weights import keras_layers, own_weights

LOSS_NOT_SAVED = Cause(
    "loss-not-saved",
    summary="A loss or regulariser was attached to a built layer, and so is in no config.",
    fix="pass the regulariser to the layer's constructor, or call add_loss() in a layer's call()",
)

_OPTIONS = ("constraint", "regularizer")


@dataclass(eq=False)
class WeightOption(ChangedValue):
    """Its `name` is the weight's and the option's, as in `kernel.constraint`."""

    kind = "weight-option"
    recorded_type = Dict[str, Dict[str, Value]]

    @classmethod
    def record(cls, model: LiveModel) -> dict[str, dict[str, Value]]:
        return {key: _options(layer) for key, layer in keras_layers(model.parts).items()}

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        for key, twin in load.twins_of(load.recorded(cls)).items():
            loaded = _options(twin)
            for name, saved in load.recorded(cls)[key].items():
                if saved.can_be_restored and loaded.get(name, saved).digest != saved.digest:
                    yield cls(name, type(twin).__name__, key, saved=saved, loaded=loaded[name])

    def put_back(self, trial: Trial) -> None:
        saved = trial.first_load.recorded(WeightOption)[self.layer][self.name]
        weight, _, option = self.name.rpartition(".")

        def set_option(loaded: Loaded) -> None:
            source = own_weights(loaded.twins[str(self.layer)])[weight].source
            vars(source)[f"_{option}"] = values.restore(saved)

        trial.after_loading(set_option, Turn.WEIGHTS)

    def explain(self, failure: Failure) -> Claim:
        weight, _, option = self.name.rpartition(".")
        change = f"had the {option} {self.saved.text}, and loads with {self.loaded.text}"
        text = f"the weight {weight!r} of {failure.layer(self.layer)} {change}"
        fix = f"pass the {option} to the layer's constructor, and set none after it is built"
        cause = LOSS_NOT_SAVED if option == "regularizer" else ATTRIBUTE_NOT_SAVED
        return cause.claim(text, fix)

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if not (failure.at("resume") or failure.outcome.training_call_differs):
            return
        # A parent counts its sublayers' losses too, so the innermost comes first.
        for layer, twin in reversed(failure.pairs):
            if None not in (layer.losses, twin.losses) and layer.losses != twin.losses:
                count = f"was {layer.losses}, and is {twin.losses}"
                yield LOSS_NOT_SAVED.claim(f"the number of losses that {layer} adds {count}")


def _options(layer: object) -> dict[str, Value]:
    options = {}
    for name, weight in own_weights(layer).items():
        for option in _OPTIONS:
            options[f"{name}.{option}"] = values.keep(getattr(weight.source, option, None))
    return options
