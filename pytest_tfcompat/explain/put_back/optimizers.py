"""Suspects when training does not resume: how the model is compiled, and its optimizers' state."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator, NamedTuple

from ... import compare
from ...bundle.proof import Suspect
from ...errors import blame
from ...pipeline.load import Loader
from ...subjects import objects
from ...subjects.base import Subject
from ...subjects.description import portable
from ...subjects.description.evidence import structure
from ...subjects.state import training
from ...subjects.state.snapshot import Snapshot
from ...subjects.variables import Variable, by_name
from . import slots
from .attributes import Slot
from .change import Change, Loaded
from .stored import Stored


class Optimizer(NamedTuple):
    #: The layer that holds it, and where.
    layer: str
    path: list[slots.Step]
    class_name: str
    values: dict[str, Any]
    lists_slots: bool


class Compiled(NamedTuple):
    optimizers: list[Optimizer]
    #: The arguments for `compile`.
    arguments: portable.Value


def record(subject: Subject, attributes: list[Slot]) -> Compiled:
    parts = dict(structure.walk(subject))
    found: dict[Any, Optimizer] = {}
    for slot in (one for one in attributes if one.value.sort == "Optimizer"):
        held = slots.follow(parts[slot.layer], slot.path)
        # One inside another, as in a LossScaleOptimizer, is part of the outer one's state.
        if not any(held is inner for one in found for inner in objects.reachable(one)):
            values = _variables(held, subject)
            lists_slots = len(values) < 2 or _lists_slots(held)
            found[held] = Optimizer(slot.layer, slot.path, type(held).__name__, values, lists_slots)
    given = {name: getattr(subject.model, name, None) for name in ("optimizer", "loss")}
    with blame.ignoring_model_errors():
        config = blame.call(getattr(subject.model, "get_compile_config", dict))
        given["metrics"] = (config or {}).get("metrics")
    return Compiled(list(found.values()), portable.of(given))


def changes(saved: Compiled, loaded: Loaded, loader: Loader, is_new: bool) -> Iterator[Change]:
    """`is_new` tells that the loaded model got its optimizer after its weights were read."""
    if not (saved.optimizers and loader.terms.resumes and loaded.subject.can_train):
        return
    if not training.is_compiled(loaded.subject.model) and saved.arguments.content:
        compile = functools.partial(_compile, saved.arguments)
        suspect = Suspect("compile", owner=type(loaded.subject.model).__name__)
        yield Change([suspect], prepare=compile, turn=-1)
    lost = [one for one in saved.optimizers if _differing(one, loaded) != []]
    if lost:
        batch = loader.bundle.read("resume")["batch"]
        yield Change(
            [_suspect(one, loaded, is_new, Stored(loader.folder)) for one in lost],
            prepare=functools.partial(_start_anew, lost),
            after=functools.partial(_put_state, lost, batch),
            turn=2,
        )


def _suspect(lost: Optimizer, loaded: Loaded, is_new: bool, stored: Stored) -> Suspect:
    about = slots.label(lost.path), lost.class_name, lost.layer, _only_lost(lost, loaded)
    slot = next((one for one in lost.values.values() if one.size > 1 and one.any()), None)
    in_file = None if slot is None else stored.holds(slot)
    set_in = ["compile"] * is_new
    return Suspect(
        "optimizer-state", *about, in_file=in_file, set_in=set_in, is_listed=lost.lists_slots
    )


def _lists_slots(optimizer: Any) -> bool:
    """False for one of the project's that lists only its step count, or nothing."""
    if not blame.is_project_code(type(optimizer)):
        return True
    return len(optimizer.weights if hasattr(optimizer, "weights") else optimizer.variables) > 1


def _variables(optimizer: Any, subject: Subject) -> dict[str, Variable]:
    weights = {one.key for one in subject.weights() or ()}
    held = objects.variables_of(objects.reachable(optimizer))
    return by_name(one for one in held if one.key not in weights)


def _twin(saved: Optimizer, loaded: Loaded) -> Any:
    with contextlib.suppress(AttributeError, LookupError, TypeError):
        return slots.follow(loaded.twins[saved.layer], saved.path)
    return None


def _paired(saved: Optimizer, loaded: Loaded) -> list[tuple[Any, Variable]] | None:
    """Each saved value with its variable. None if the loaded optimizer has other variables."""
    variables = _variables(_twin(saved, loaded), loaded.subject)
    names = compare.pair_weights(saved.values, variables, by_value=False)
    pairs = [(saved.values[name], variables[other]) for name, other in names.items()]
    is_whole = len(saved.values) == len(pairs) == len(variables)
    return pairs if is_whole and all(one.shape == now.shape for one, now in pairs) else None


def _differing(saved: Optimizer, loaded: Loaded) -> list[Variable] | None:
    pairs = _paired(saved, loaded)
    return None if pairs is None else [now for one, now in pairs if (one != now.read()).any()]


def _only_lost(saved: Optimizer, loaded: Loaded) -> str:
    """The name of a lost variable, if the optimizer has kept its step count."""
    lost = _differing(saved, loaded)
    has_stepped = lost and training.steps_taken(_twin(saved, loaded))
    return lost[0].name if lost and has_stepped else ""


def _compile(arguments: portable.Value, loaded: Loaded) -> None:
    blame.call(loaded.subject.model.compile, **portable.restore(arguments))


def _start_anew(lost: list[Optimizer], loaded: Loaded) -> None:
    """An optimizer that was built for other variables cannot be built again."""
    for saved in lost:
        twin = _twin(saved, loaded)
        if twin is not None and _paired(saved, loaded) is None:
            new = blame.call(type(twin).from_config, twin.get_config())
            slots.write(loaded.twins[saved.layer], saved.path, new, loaded.undo)


def _put_state(lost: list[Optimizer], batch: Any, loaded: Loaded) -> None:
    # Only a step shows which weights each optimizer is for, and makes its variables for them.
    subject = loaded.subject
    before = Snapshot.of(subject)
    training.train_once(subject.model, batch)
    before.restore_contents()
    for saved in lost:
        pairs = _paired(saved, loaded)
        if pairs is None:
            blame.raise_model_fault(ValueError("the optimizer is built for other weights"))
        for value, variable in pairs:
            variable.write(value)
