"""What a callback had learned when `fit` was interrupted, and a new one does not know."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator, List

from ...errors import blame
from ...probes import resumed_fit
from ...subjects.description import callbacks, values
from ...subjects.description.callbacks import HeldByCallback, Slot
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad
from ..reload.originals import LiveModel
from ..reload.trial import Trial
from ..suspect import ChangedValue, LoadSuspect

CALLBACK_STATE_LOST = Cause(
    "callback-state-lost",
    summary=(
        "A callback keeps what it has seen in attributes, which no file holds. The new one of a"
        " resumed run starts without them."
    ),
    fix=(
        "write those values to a file in on_epoch_end(), and set them again in the"
        " on_train_begin() of a callback that is listed last"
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
        suspects: list[LoadSuspect] = []

        def compare(new_callbacks: list[Any]) -> None:
            for index, saved in enumerate(load.recorded(cls)):
                slot = _slot_of(saved, new_callbacks)
                now = values.describe_value(slot.read()) if slot else None
                if now and not now.is_same(saved.value):
                    suspect = cls(saved.name, saved.class_name, saved=saved.value, loaded=now)
                    suspect.index = index
                    suspects.append(suspect)

        if load.recorded(cls):
            with Trial(load) as trial, blame.ignoring_model_errors():
                trial.when_fit_begins(compare)
                resumed_fit.resume(trial.candidate())
        return suspects

    def put_back(self, trial: Trial) -> None:
        saved = trial.first_load.recorded(CallbackAttribute)[self.index]

        def assign(new_callbacks: list[Any]) -> None:
            slot = _slot_of(saved, new_callbacks)
            if slot:
                slot.write(values.restore(saved.value))

        trial.when_fit_begins(assign)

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
        change = "starts anew" if before == now else f"was {before} and starts as {now}"
        return f"{self.owner}.{self.name} {change}"

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if failure.is_of_resumed_fit and not failure.error:
            yield CALLBACK_STATE_LOST.claim(
                "a callback keeps state that no file holds, in an attribute or a global"
            )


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
