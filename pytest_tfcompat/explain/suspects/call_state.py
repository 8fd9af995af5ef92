"""State that each call moves on, and that the file does not hold: a generator, an iterator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator, List

from ...bundle.description import Value
from ...findings.kinds import CallStateLost
from ...subjects.description import values, walk
from ...subjects.state import streams
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad, Loaded
from ..reload.originals import LiveModel
from ..reload.trial import Trial
from ..remedies import AS_CHECKPOINT
from ..suspect import LoadSuspect

CALL_STATE_LOST = Cause(
    "call-state-lost",
    summary=(
        "Each call moves a generator, a dataset or a counter on, and the file does not hold how far"
        " it has got. The loaded model repeats its first answers."
    ),
    fix="keep that state in a variable that is saved; a count of calls can also seed a random draw",
)

#: By `Layer.moved_by_calls`' kind: what the thing is, and the fix if it is not the general one.
_KINDS = {
    "dataset": (
        "a dataset, of which no file holds how often it was shuffled",
        "make one iterator over dataset.repeat(), and keep it in an attribute for the checkpoint",
    ),
    "iterator": (
        "an iterator whose position this file does not hold",
        "iterate over a tf.data.Dataset, and save that iterator with tf.train.Checkpoint",
    ),
    "generator": ("a random generator whose position this file does not hold", None),
    "table": (
        "a table whose entries this file does not hold",
        "store its export() in save_own_variables(), and insert it in load_own_variables()",
    ),
    "attribute": ("a Python value that calls change, and that no file follows", None),
}


@dataclass(frozen=True)
class _SavedGenerator:
    layer: str
    owner: str
    #: The path of the attribute, such as `samplers/0`.
    path: str
    position: Value


@dataclass(eq=False)
class GeneratorPosition(LoadSuspect):
    kind = "generator"
    recorded_type = List[_SavedGenerator]

    #: Its place in what `record` returned.
    index: int = 0

    @classmethod
    def record(cls, model: LiveModel) -> list[_SavedGenerator]:
        saved = []
        for key, part in model.parts.items():
            for path, generator in _generators(part).items():
                position = values.keep(streams.position(generator))
                saved.append(_SavedGenerator(key, type(part).__name__, path, position))
        return saved

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        if load.loaded is None or not load.failure.has(CallStateLost):
            return
        for index, saved in enumerate(load.recorded(cls)):
            if saved.path in _generators(load.loaded.twins.get(saved.layer)):
                yield cls(saved.path, saved.owner, saved.layer, index=index)

    def put_back(self, trial: Trial) -> None:
        saved = trial.first_load.recorded(GeneratorPosition)[self.index]

        def move(loaded: Loaded) -> None:
            generator = _generators(loaded.twins[saved.layer])[saved.path]
            streams.move(generator, values.restore(saved.position))

        trial.after_loading(move)

    def change(self) -> str:
        return f"the position of {self.owner}.{self.name} is put back"

    def explain(self, failure: Failure) -> Claim:
        return _claim(self.owner, self.name, "generator")

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if not failure.outcome.has(CallStateLost):
            return
        for kind in _KINDS:
            for layer in failure.layers:
                for path, held in (layer.moved_by_calls or {}).items():
                    if held == kind and not failure.is_cleared(f"{layer.class_name}.{path}"):
                        yield _claim(layer.class_name, path, kind)


def _generators(part: object) -> dict[str, object]:
    return walk.held_by_path(getattr(part, "__dict__", {}), streams.is_generator)


def _claim(owner: str, path: str, kind: str) -> Claim:
    what, fix = _KINDS[kind]
    claim = CALL_STATE_LOST.claim(f"{owner}.{path} is {what}", fix)
    return claim.with_remedies(AS_CHECKPOINT) if kind in ("generator", "table") else claim
