"""Where training does not resume: how the model is compiled, and its optimizers' state."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Dict, Iterator, List, Optional

import numpy as np

from ... import compare
from ...bundle.description import Value
from ...errors import blame
from ...findings.differences import Quantity
from ...probes import resuming
from ...subjects import objects
from ...subjects.base import Subject
from ...subjects.description import values
from ...subjects.state import training
from ...subjects.state.snapshot import Snapshot
from ...subjects.variables import Variable, by_name
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload import paths
from ..reload.first_load import FirstLoad, Loaded
from ..reload.originals import LiveModel
from ..reload.paths import Step
from ..reload.stored_arrays import StoredArrays
from ..reload.trial import Trial, Turn
from ..remedies import AS_H5, AS_KERAS
from ..suspect import LoadSuspect

OPTIMIZER_STATE_LOST = Cause(
    "optimizer-state-lost",
    summary=(
        "The file, or the way it is loaded, does not bring back the optimizer's step count and"
        " slots."
    ),
    fix="save the optimizer with the model, and do not compile again after loading",
    remedies=(AS_KERAS,),
)
OPTIMIZER_NOT_REVIVED = Cause(
    "optimizer-not-revived",
    summary="Keras 2's load_model makes the optimizer of a SavedModel anew, without its state.",
    fix="keep the optimizer in a tf.train.Checkpoint too, and restore it after loading",
    remedies=(AS_KERAS, AS_H5),
)

_OF_OPTIMIZER = Quantity.STEP_COUNT, Quantity.LEARNING_RATE, Quantity.SLOT


@dataclass(eq=False)
class NotCompiled(LoadSuspect):
    kind = "compile"
    recorded_type = Value

    @classmethod
    def record(cls, model: LiveModel) -> Value:
        """The arguments for `compile`."""
        live = model.subject.model
        arguments = {name: getattr(live, name, None) for name in ("optimizer", "loss")}
        with blame.ignoring_model_errors():
            config = blame.call(getattr(live, "get_compile_config", dict))
            arguments["metrics"] = (config or {}).get("metrics")
        return values.keep(arguments)

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        if load.loaded and _resumes(load) and load.recorded(cls).can_be_restored:
            model = load.loaded.subject.model
            if not training.is_compiled(model):
                yield cls(owner=type(model).__name__)

    def put_back(self, trial: Trial) -> None:
        def compile_model(loaded: Loaded) -> None:
            arguments = values.restore(trial.first_load.recorded(NotCompiled))
            blame.call(loaded.subject.model.compile, **arguments)

        trial.after_loading(compile_model, Turn.COMPILE)

    def change(self) -> str:
        return "the loaded model is compiled as before"

    def explain(self, failure: Failure) -> Claim:
        return not_compiled(failure)

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if failure.outcome.differs_in(Quantity.OPTIMIZER):
            yield not_compiled(failure)


@dataclass(frozen=True)
class _SavedOptimizer:
    #: The layer that holds it, and where.
    layer: str
    path: List[Step]
    class_name: str
    #: Its variables' arrays, by name.
    state: Dict[str, Any]
    #: Whether it lists its slots for Keras to save.
    lists_slots: bool


@dataclass(eq=False)
class OptimizerState(LoadSuspect):
    """One suspect stands for all optimizers that have lost state. It is named as the first."""

    kind = "optimizer-state"
    recorded_type = List[_SavedOptimizer]
    #: An optimizer's state fits only once the weights that it trains are as they were.
    needs_other_kinds = True

    #: The places of those optimizers in what `record` returned.
    lost: List[int] = field(default_factory=list)
    #: If it has kept its step count: the name of a variable that it has lost.
    lost_variable: str = ""
    #: Whether the file holds its slots. None if that cannot be told.
    in_file: Optional[bool] = None
    lists_slots: bool = True
    was_compiled_late: bool = False

    @classmethod
    def record(cls, model: LiveModel) -> list[_SavedOptimizer]:
        saved = []
        covered: set[int] = set()
        for attribute in model.attributes:
            if attribute.value.type != "Optimizer":
                continue
            optimizer = paths.follow(model.parts[attribute.layer], attribute.path)
            # One inside another, as in a LossScaleOptimizer, is part of the outer one's state.
            if id(optimizer) in covered:
                continue
            covered.update(map(id, objects.reachable(optimizer)))
            state = _state(optimizer, model.subject)
            lists_slots = len(state) < 2 or _lists_slots(optimizer)
            class_name = type(optimizer).__name__
            saved.append(
                _SavedOptimizer(attribute.layer, attribute.path, class_name, state, lists_slots)
            )
        return saved

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        loaded, saved = load.loaded, load.recorded(cls)
        if loaded is None or not _resumes(load):
            return
        lost = [
            index for index, optimizer in enumerate(saved) if _differing(optimizer, loaded) != []
        ]
        if not lost:
            return
        first = saved[lost[0]]
        differing = _differing(first, loaded)
        has_stepped = differing and training.steps_taken(_twin(first, loaded))
        slots = [array for array in first.state.values() if array.size > 1 and array.any()]
        yield cls(
            paths.label(first.path),
            first.class_name,
            first.layer,
            lost=lost,
            lost_variable=differing[0].name if differing and has_stepped else "",
            in_file=StoredArrays(load.loader.folder).holds(slots[0]) if slots else None,
            lists_slots=first.lists_slots,
            was_compiled_late=load.was_compiled_late,
        )

    def put_back(self, trial: Trial) -> None:
        lost = [trial.first_load.recorded(OptimizerState)[index] for index in self.lost]

        def replace_misbuilt(loaded: Loaded) -> None:
            """An optimizer that was built for other variables cannot be built again."""
            for saved in lost:
                twin = _twin(saved, loaded)
                if twin is not None and _paired(saved, loaded) is None:
                    new = blame.call(type(twin).from_config, twin.get_config())
                    paths.write(loaded.twins[saved.layer], saved.path, new, trial)

        def copy_state(loaded: Loaded) -> None:
            # Only a step shows which weights each optimizer is for, and makes its variables.
            before = Snapshot.take(loaded.subject)
            training.train_once(loaded.subject.model, resuming.stored_batch(trial.loader.bundle))
            before.restore_contents()
            for saved in lost:
                pairs = _paired(saved, loaded)
                if pairs is None:
                    blame.raise_model_fault(ValueError("the optimizer is built for other weights"))
                for array, variable in pairs:
                    variable.write(array)

        trial.after_loading(replace_misbuilt, Turn.NEW_OPTIMIZER)
        trial.after_loading(copy_state, Turn.OPTIMIZER_STATE)

    def change(self) -> str:
        others = " and the other optimizers" if len(self.lost) > 1 else ""
        return f"the state of {self.name}{others} is copied over"

    def explain(self, failure: Failure) -> Claim:
        optimizer = f"the optimizer {self.owner}" if self.owner else "an optimizer"
        fix = _way_to_keep_state(failure)
        if self.lost_variable:
            text = (
                f"{optimizer} keeps its step count, and loses its variable {self.lost_variable!r}"
            )
            fix = "make that variable with add_variable() in build()"
        elif self.in_file is False and not self.lists_slots and failure.format == "h5":
            text = f"{optimizer} does not list its slots, so the file leaves them out"
            fix = "return them, also an inner optimizer's, from its `weights` or `variables`"
        elif self.in_file is False:
            text = f"saving writes the weights, and not the slots of {optimizer}"
            if failure.is_own_format:
                fix = (
                    "save and restore its variables too, as with tf.train.Checkpoint(optimizer=...)"
                )
        elif self.was_compiled_late:
            text = "the model is compiled after its weights are read, so it gets a new optimizer"
            fix = "compile it and build its optimizer before reading"
        elif self.in_file:
            text = f"the slots of {optimizer} are in the file, and loading leaves them out"
        else:
            text = f"{optimizer} comes back without its step count and slots"
        return OPTIMIZER_STATE_LOST.claim(text, fix).with_remedies(AS_KERAS)

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        if failure.at("resume", "keras_saved_model") and failure.outcome.differs_in(
            Quantity.STEP_COUNT
        ):
            yield OPTIMIZER_NOT_REVIVED.claim(
                "load_model made the optimizer anew, without its state"
            )

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        yield from super().guess(failure)
        yield from _frozen_after_compiling(failure)
        if failure.outcome.differs_in(Quantity.STEP_COUNT):
            yield cls().explain(failure)


def not_compiled(failure: Failure) -> Claim:
    text = "the loaded model is not compiled, and so has no optimizer"
    return OPTIMIZER_STATE_LOST.claim(text, _way_to_keep_state(failure)).with_remedies(AS_KERAS)


def _way_to_keep_state(failure: Failure) -> str | None:
    """None where the general fix holds. That is no use to one who has saved the whole model."""
    if failure.facts.only_weights:
        return "compile it and build its optimizer before restoring"
    if failure.format not in ("keras", "h5", "keras_saved_model"):
        return None
    if failure.layers and failure.layers[0].custom:
        builds = "compile the model, and build each optimizer for its variables"
        return f"let compile_from_config() {builds}"
    if failure.saved_with.backend or failure.loaded_with.backend:
        return "store the values of optimizer.variables too, and assign them after loading"
    return "keep the optimizer in a tf.train.Checkpoint too, and restore it after loading"


def _frozen_after_compiling(failure: Failure) -> Iterator[Claim]:
    places = [difference.place for difference in failure.outcome.differences]
    slots = [place.name for place in places if place.quantity is Quantity.SLOT]
    is_only_optimizer = all(place.quantity in _OF_OPTIMIZER for place in places)
    if slots and is_only_optimizer and failure.layers and not failure.layers[0].trainable:
        text = "the model was frozen after it was compiled, so it loads without optimizer state"
        yield OPTIMIZER_STATE_LOST.claim(text, "set trainable = True again before saving")
    if not failure.outcome.differs_in(Quantity.STEP_COUNT):
        return
    for layer in failure.layers:
        of_layer = rf"(.*[/_])?{re.escape(layer.name)}[/_][a-z]"
        if (
            layer.weights
            and not layer.trainable
            and any(re.match(of_layer, name) for name in slots)
        ):
            frozen = f"{layer} was frozen after the optimizer was built for it"
            text = (
                f"{frozen}, so the loaded optimizer has fewer variables, and takes no saved state"
            )
            yield OPTIMIZER_STATE_LOST.claim(
                text, "compile again, with a new optimizer, after changing `trainable`"
            )


def _resumes(load: FirstLoad) -> bool:
    has_optimizer = any(saved.value.type == "Optimizer" for saved in load.originals.attributes)
    can_train = load.loaded is not None and load.loaded.subject.can_train
    return has_optimizer and can_train and load.loader.terms.resumes


def _lists_slots(optimizer: Any) -> bool:
    """False for one of the project's that lists only its step count, or nothing."""
    if not blame.is_project_code(type(optimizer)):
        return True
    return len(optimizer.weights if hasattr(optimizer, "weights") else optimizer.variables) > 1


def _state(optimizer: object, subject: Subject) -> dict[str, Variable]:
    weights = {weight.key for weight in subject.weights() or ()}
    variables = objects.variables_of(objects.reachable(optimizer))
    return by_name(variable for variable in variables if variable.key not in weights)


def _twin(saved: _SavedOptimizer, loaded: Loaded) -> Any:
    try:
        return paths.follow(loaded.twins[saved.layer], saved.path)
    except paths.NOT_THERE:
        return None


def _paired(saved: _SavedOptimizer, loaded: Loaded) -> list[tuple[np.ndarray, Variable]] | None:
    """Each saved array with its variable. None if the loaded optimizer has other variables."""
    variables = _state(_twin(saved, loaded), loaded.subject)
    names = compare.pair_weights(saved.state, variables, by_value=False)
    pairs = [(saved.state[name], variables[twin_name]) for name, twin_name in names.items()]
    is_whole = len(saved.state) == len(pairs) == len(variables)
    have_same_shapes = all(array.shape == variable.shape for array, variable in pairs)
    return pairs if is_whole and have_same_shapes else None


def _differing(saved: _SavedOptimizer, loaded: Loaded) -> list[Variable] | None:
    pairs = _paired(saved, loaded)
    if pairs is None:
        return None
    return [variable for array, variable in pairs if (array != variable.read()).any()]
