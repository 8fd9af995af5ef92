"""Variables that a layer holds in an attribute, and that saving or loading passes over."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator

from ...bundle.description import Value
from ...subjects.description import values
from ...subjects.variables import Variable, is_variable
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload import paths
from ..reload.attributes import SavedAttribute
from ..reload.first_load import FirstLoad, Loaded, NewPart
from ..reload.trial import Trial
from ..script_edits import ScriptEdits
from ..suspect import LoadSuspect
from . import held_modules, weights
from .held_values import HeldValue, MissingAtOnce

UNTRACKED_VARIABLE = Cause(
    "untracked-variable",
    summary=(
        "A layer reads a bare tf.Variable, which Keras 3 does not count as a weight and so does"
        " not save."
    ),
    fix="create it with self.add_weight()",
)


@dataclass(eq=False)
class LooseVariable(HeldValue):
    """A variable that is no layer's weight, and that has another value after loading."""

    kind = "variable"

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        twins = load.loaded.twins if load.loaded else {}
        for index, saved in enumerate(load.originals.attributes):
            if saved.array is None or saved.is_weight or saved.layer not in twins:
                continue
            variable = _variable_at(twins[saved.layer], saved)
            now = variable and values.describe_value(variable.read())
            if now and now.digest != saved.value.digest:
                yield cls.of_attribute(index, saved, now, is_far_fetched=saved.is_private)

    def put_back(self, trial: Trial) -> None:
        saved = trial.first_load.originals.attributes[self.index]

        def assign(loaded: Loaded) -> None:
            # Another suspect may have taken its holder away.
            variable = _variable_at(loaded.twins.get(saved.layer), saved)
            if variable:
                trial.callback(variable.write, variable.hold())  # Other models may share it.
                variable.write(saved.array)

        trial.after_loading(assign)

    def explain(self, failure: Failure) -> Claim:
        cure = failure.cured_by(LooseVariable)
        lost = [weights.LostWeight(str(other.layer), other.name, in_file=None) for other in cure]
        return weights.not_restored(failure, "variable", lost)

    def edit_script(self, script: ScriptEdits) -> None:
        target = self.target_in(script)
        if target:
            array = Variable(self.value_in(script)).read()
            script.after_building(f"{target}.assign({script.source(array)})")

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        yield from held_modules.variables_left_out(failure)
        yield from _out_of_reach(failure)
        yield from _not_among_weights(failure)
        yield from weights.untied(failure)


@dataclass(eq=False)
class LateWeight(MissingAtOnce):
    """A weight that a method or other code adds to a layer, and that loading does not make."""

    kind = "late-weight"

    @classmethod
    def value_at_once(cls, saved: SavedAttribute, part: NewPart) -> Value | None:
        is_missing = saved.is_weight and saved.label not in part.variables
        return values.MISSING if is_missing else None

    def give(self, part: Any, saved: SavedAttribute) -> None:
        weight = part.add_weight(
            name=self.name,
            shape=saved.array.shape,
            dtype=saved.array.dtype.name,
            initializer="zeros",
            trainable=saved.trains,
        )
        Variable(weight).write(saved.array)
        setattr(part, self.name, weight)

    def change(self) -> str:
        return f"{self.owner} gets the weight {self.name!r} as soon as it is made"

    def explain(self, failure: Failure) -> Claim:
        methods = " or ".join(f"{method}()" for method in self.set_in if method != "__init__")
        origin = f"in {methods}" if methods else "from outside"
        text = f"{self.owner} gets its weight {self.name!r} {origin}, and loading does not make it"
        fix = "put its shape into the config, and create the weight in __init__() or build()"
        return weights.WEIGHT_NOT_RESTORED.claim(text, fix)

    def edit_script(self, script: ScriptEdits) -> None:
        part = script.parts[str(self.layer)]
        if script.makes(part):
            layer, shape = script.source(part), Variable(self.value_in(script)).shape
            made = f"{layer}.add_weight(name={self.name!r}, shape={shape})"
            script.after_making(part, f"{self.target_in(script)} = {made}")


def _variable_at(layer: object, saved: SavedAttribute) -> Variable | None:
    try:
        value = paths.follow(layer, saved.path)
    except paths.NOT_THERE:
        return None
    return Variable(value) if is_variable(value) else None


def _out_of_reach(failure: Failure) -> Iterator[Claim]:
    """No experiment can put such a variable back, so this is only ever a guess."""
    if not failure.at("compare") or failure.proof.cure or not failure.original.unreachable:
        return
    culprit = failure.first_to_differ()
    if culprit and (culprit.layer.custom or "Lambda" in culprit.layer.bases):
        reads = f"{culprit.layer.class_name} reads the variable {failure.original.unreachable[0]!r}"
        fix = "make its layers and weights in __init__() or build(), and hold them in attributes"
        yield UNTRACKED_VARIABLE.claim(f"{reads}, to which none of its attributes leads", fix)


def _not_among_weights(failure: Failure) -> Iterator[Claim]:
    if not failure.at("compare"):
        return
    for layer, twin in failure.likely_pairs():
        for name, variable in layer.loose.items():
            if name not in twin.loose or twin.loose[name].digest != variable.digest:
                reads = f"{layer.class_name} reads the variable {name!r}"
                yield UNTRACKED_VARIABLE.claim(
                    f"{reads}, which is not among its weights and was not saved"
                )
