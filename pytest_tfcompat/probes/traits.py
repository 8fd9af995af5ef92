"""What a Keras model does in training, which its outputs in inference do not show."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Iterator

import numpy as np

from .. import compare, internals
from ..bundle import tree
from ..bundle.folder import Bundle
from ..compare.tolerances import Allowance, Tolerances
from ..errors import blame
from ..findings.differences import Difference, OtherTrainable, Place, Quantity
from ..findings.kinds import SettingLost
from ..subjects import layers, tensors, tracing
from ..subjects.base import Subject
from ..subjects.description import settings
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.state import training
from ..subjects.state.snapshot import Snapshot, undone
from ..subjects.variables import Variable, by_name
from .terms import Terms

_FILE = "traits"
_SEED = 1
_SEEDS_TO_AGREE_ON = 8
_QUANTITIES = {"outputs": Quantity.OUTPUT, "masks": Quantity.MASK, "loss": Quantity.PENALTY}


def applies(subject: Subject) -> bool:
    return subject.is_keras and not subject.in_graph_mode and subject.method is None


def write(subject: Subject, inputs: Any, bundle: Bundle) -> None:
    found = {"settings": settings.of(subject.model), "weights": _of_weights(subject), "call": None}
    # A model that cannot be called in training mode has no such call to lose.
    with blame.ignoring_model_errors():
        found["call"] = _training_call(subject, subject.model, inputs, _SEED)
    bundle.write(_FILE, found)


def lost_settings(
    loaded: Subject, load_again: Callable[[], Subject] | None, bundle: Bundle, will_train: bool
) -> list[SettingLost]:
    """The first change of each argument of a class, since a model can have a hundred of a layer."""
    saved = bundle.read(_FILE)["settings"]
    found = settings.changes(saved, loaded.model, will_train)
    if load_again and any(change.is_derived for change in found):
        # An attribute that differs with each load was drawn or counted, and holds no argument.
        again = set(settings.changes(saved, load_again().model, will_train))
        found = [change for change in found if change in again or not change.is_derived]
    first: dict[tuple[type, str, str], SettingLost] = {}
    for change in found:
        first.setdefault((type(change), change.owner_class, change.argument), change)
    return list(first.values())


def weight_differences(
    loaded: Subject, bundle: Bundle, pairs: dict[str, str]
) -> Iterator[Difference]:
    """`pairs` maps the names of the original's weights to the loaded model's."""
    seen = _of_weights(loaded)
    expected = bundle.read(_FILE)["weights"]
    for name, twin in pairs.items():
        (trains, constrained), (trains_now, constrained_now) = expected[name], seen[twin]
        if trains != trains_now:
            yield OtherTrainable(Place(Quantity.WEIGHT, name), was_trainable=bool(trains))
        elif trains:
            place = Place(Quantity.CONSTRAINT, name)
            yield from compare.arrays(place, constrained, constrained_now, Allowance(1e-5))


def call_differences(
    loaded: Subject, load_again: Callable[[], Subject], bundle: Bundle, inputs: Any, terms: Terms
) -> Iterator[Difference]:
    saved = bundle.read(_FILE)

    def call(subject: Subject, seed: int) -> dict[str, Any]:
        # A single layer comes back inside a model, which has fixed the outputs of inference.
        original, target = saved["settings"].model.part, subject.model
        if layers.is_model(target) and not original.is_model:
            # A layer that overrides `__call__` has become the ops that it is made of.
            inside = (one for one in layers.sublayers(target) if one.name == original.name)
            target = next(inside, target)
        return _training_call(subject, target, inputs, seed)

    def differences(part: str, one: dict[str, Any], other: dict[str, Any]) -> list[Difference]:
        # Losses are summed in the order of the layers, which loading can change.
        rounded = Tolerances(terms.tolerances.compute_dtype, exact=False)
        allowed = terms.tolerances if part == "outputs" else rounded
        return list(compare.outputs(one[part], other[part], allowed))

    expected = saved["call"]
    seen = expected and call(loaded, _SEED)
    parts = (part for part in _QUANTITIES if expected and expected[part] is not None)
    differing = [part for part in parts if differences(part, expected, seen)]
    # Equal seeds do not reach every source of randomness, such as a seed that a constructor draws.
    # So a difference counts only where two loaded copies agree with each other.
    copy = load_again() if differing else loaded
    for seed in range(_SEED, _SEED + _SEEDS_TO_AGREE_ON):
        if differing:
            both = call(loaded, seed), call(copy, seed)
            differing = [part for part in differing if not differences(part, *both)]
    for part in differing:
        for found in differences(part, expected, seen):
            yield replace(found, place=replace(found.place, quantity=_QUANTITIES[part]))


def _of_weights(subject: Subject) -> dict[str, tuple[bool, np.ndarray]]:
    """Whether each trains, and what its constraint makes of values far out on both sides."""
    trained = {Variable(weight).key for weight in subject.model.trainable_weights}
    found = {}
    for name, weight in by_name(subject.weights() or ()).items():
        corner = np.zeros(0)
        if weight.key in trained and getattr(weight.source, "constraint", None) is not None:
            probe = (
                np.random.default_rng(0).normal(0, 100, weight.shape).astype(weight.read().dtype)
            )
            with blame.ignoring_model_errors():
                corner = weight.constrain(probe).reshape(-1)[:64]
        found[name] = weight.key in trained, compare.widened(corner)
    return found


def _training_call(subject: Subject, target: Any, inputs: Any, seed: int) -> dict[str, Any]:
    # Eagerly, since a trace keeps the seeds that it was made with.
    with undone(Snapshot.of(subject)), training.pinned_randomness(subject, seed), tracing.eagerly():
        subject.reset_recurrent_state()
        outputs = KerasModel(target).run(subject.arguments(inputs), training=True)
        masks = [internals.MASK.get(leaf) for _, leaf in tree.leaves(outputs) if leaf is not None]
        found = {"outputs": outputs, "masks": masks, "loss": None}
        with blame.ignoring_model_errors():  # Keras 2 can list a symbolic tensor among the losses.
            losses = [tensors.to_array(loss).astype(np.float32).sum() for loss in target.losses]
            found["loss"] = np.array(sum(losses), np.float32)
        return tensors.to_plain(found, lambda leaf: tensors.to_array(tensors.converted(leaf)))
