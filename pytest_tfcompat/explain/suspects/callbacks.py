"""What a callback had learned when `fit` was interrupted, and a new one does not know."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator, List

from ...bundle.description import Value
from ...errors import blame
from ...findings.differences import Quantity
from ...probes import resumed_fit
from ...subjects.description import callbacks, values
from ...subjects.description.callbacks import HeldByCallback, Slot
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad
from ..reload.originals import LiveModel
from ..reload.trial import Moment, Trial
from ..suspect import ChangedValue, LoadSuspect

CALLBACK_STATE_LOST = Cause(
    "callback-state-lost",
    summary=(
        "A callback keeps what it has seen in attributes, which no file holds. The new one of a"
        " resumed run starts without them."
    ),
    fix=(
        "write those values to a file in on_epoch_end(), and give them to the new callback: when it"
        " is made, and again after its on_train_begin() if that resets them"
    ),
)


@dataclass(eq=False)
class CallbackAttribute(ChangedValue):
    kind = "callback"
    recorded_type = List[HeldByCallback]
    explains_resumed_fit = True

    #: Its place in what `record` returned.
    index: int = 0

    @classmethod
    def record(cls, model: LiveModel) -> list[HeldByCallback]:
        return model.held_by_callbacks

    @classmethod
    def find(cls, load: FirstLoad) -> list[LoadSuspect]:
        """Compares after `on_train_begin`, where a callback resets itself or is restored."""
        recorded = load.recorded(cls)
        suspects: list[CallbackAttribute] = []
        still_differing: set[int] = set()

        def compare(new_callbacks: list[Any]) -> None:
            for index, saved in enumerate(recorded):
                now = _value_of(saved, new_callbacks)
                if now and not now.is_same(saved.value):
                    name, owner = saved.name, saved.class_name
                    suspects.append(cls(name, owner, saved=saved.value, loaded=now, index=index))

        def compare_again(new_callbacks: list[Any]) -> None:
            for suspect in suspects:
                saved = recorded[suspect.index]
                now = _value_of(saved, new_callbacks)
                if not (now and now.is_same(saved.value)):
                    still_differing.add(suspect.index)

        if recorded:
            with Trial(load) as trial, blame.ignoring_model_errors():
                trial.in_fit(Moment.TRAIN_BEGUN, compare)
                trial.in_fit(Moment.EPOCH_ENDED, compare_again)
                resumed_fit.resume(trial.candidate())
        for suspect in suspects:
            # A callback may work a setting out in its first epoch, and must do that only once.
            suspect.is_far_fetched = suspect.index not in still_differing
        return list(suspects)

    def put_back(self, trial: Trial) -> None:
        saved = trial.first_load.recorded(CallbackAttribute)[self.index]

        def assign(new_callbacks: list[Any]) -> None:
            slot = _slot_of(saved, new_callbacks)
            if slot:
                slot.write(values.restore(saved.value))

        # `on_train_begin` may read the value, or reset it.
        trial.in_fit(Moment.MADE, assign)
        trial.in_fit(Moment.TRAIN_BEGUN, assign)

    def change(self) -> str:
        return f"{self.owner}.{self.name} is put back"

    def explain(self, failure: Failure) -> Claim:
        cure = failure.cured_by(CallbackAttribute)
        lost = "; ".join(suspect._change_in_words() for suspect in cure)
        text = f"no file holds what the callbacks had learned: {lost}"
        if [(suspect.owner, suspect.name) for suspect in cure] == [("ModelCheckpoint", "best")]:
            fix = "write its `best` to a file, and pass that value as initial_value_threshold="
            return CALLBACK_STATE_LOST.claim(text, fix)
        return CALLBACK_STATE_LOST.claim(text)

    def _change_in_words(self) -> str:
        before, now = self.saved.text, self.loaded.text
        is_long = self.saved.opaque or before == now  # Such as a list of arrays.
        change = "starts anew" if is_long else f"was {before} and starts as {now}"
        return f"{self.owner}.{self.name} {change}"

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        # Other weights alone can also come of what a callback does to the model.
        if failure.is_of_resumed_fit and failure.outcome.differs_in(Quantity.OTHER):
            yield CALLBACK_STATE_LOST.claim(
                "a callback keeps state that no file holds, in an attribute or a global"
            )


def _value_of(saved: HeldByCallback, new_callbacks: list[Any]) -> Value | None:
    slot = _slot_of(saved, new_callbacks)
    return values.describe_value(slot.read()) if slot else None


def _slot_of(saved: HeldByCallback, new_callbacks: list[Any]) -> Slot | None:
    """None if the resumed run has other callbacks, as one that looks for earlier files may."""
    in_its_place = new_callbacks[saved.position : saved.position + 1]
    for callback in [*in_its_place, *new_callbacks]:
        if type(callback).__name__ == saved.class_name:
            for slot in callbacks.slots(callback):
                if slot.name == saved.name:
                    return slot
            # A callback may make an attribute only at the end of its first epoch.
            return None if "." in saved.name else Slot(saved.name, vars(callback), saved.name)
    return None
