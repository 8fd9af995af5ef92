"""Plain attributes of layers, and of the optimizers, losses and other objects that they hold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Callable, Iterable, Iterator

from ... import internals
from ...bundle.description import Layer, Value
from ...subjects.description import contents, values
from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload import paths
from ..reload.attributes import SavedAttribute
from ..reload.first_load import FirstLoad, Loaded, NewPart
from ..reload.originals import Instance
from ..reload.trial import Trial
from ..script_edits import ScriptEdits
from ..suspect import LoadSuspect
from . import arguments, custom_objects, keras_settings, optimizers, vocabulary
from .held_values import HeldValue, MissingAtOnce

ATTRIBUTE_NOT_SAVED = Cause(
    "attribute-not-saved",
    summary=(
        "A layer computes with a plain attribute that was set later or drawn at random. It is"
        " neither a weight nor in the config."
    ),
    fix=(
        "make it a non-trainable weight with add_weight(), or a constructor argument that"
        " get_config() returns"
    ),
)
STALE_NORMALIZATION = Cause(
    "stale-normalization",
    summary=(
        "Normalization computes with copies of its statistics, which restoring a checkpoint does"
        " not refresh."
    ),
    fix=(
        "call finalize_state() on the layer after restoring, or pass mean and variance to its"
        " constructor"
    ),
)
COMPILE_STATE_LOST = Cause(
    "compile-state-lost",
    summary=(
        "The model's own compile() takes optimizers or losses, and the file does not record them."
    ),
    fix=("make and build them in the constructor, and let compile_from_config() call compile()"),
)

#: The methods with which a class loads its own state, and those that store it.
_STORED_BY = {
    "load_assets": "save_assets",
    "load_own_variables": "save_own_variables",
    "build_from_config": "get_build_config",
}


@dataclass(eq=False)
class Attribute(HeldValue):
    """One that has another value in the loaded model."""

    kind = "attribute"

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        twins = load.loaded.twins if load.loaded else {}
        replaced: set[tuple[str, str]] = set()
        for index, saved in enumerate(load.originals.attributes):
            if saved.layer not in twins or not saved.value.can_be_restored:
                continue
            # What is inside a value is put back with that.
            outer = [paths.label(saved.path[:length]) for length in range(1, len(saved.path))]
            if any((saved.layer, label) in replaced for label in outer):
                continue
            now = paths.describe_at(twins[saved.layer], saved.path)
            if now is not None and not now.is_same(saved.value):
                replaced.add((saved.layer, saved.label))
                yield cls.of_attribute(index, saved, now, is_far_fetched=saved.is_private)

    def put_back(self, trial: Trial) -> None:
        saved = trial.first_load.originals.attributes[self.index]

        def assign(loaded: Loaded) -> None:
            twin = loaded.twins.get(saved.layer)
            # Another suspect may have mended it already, or taken its holder away.
            now = paths.describe_at(twin, saved.path)
            if now is not None and not now.is_same(saved.value):
                paths.write(twin, saved.path, values.restore(saved.value), trial)

        trial.after_loading(assign)

    def change(self) -> str:
        return f"{self.name} of {self.owner} is put back"

    def explains_the_others(self) -> bool:
        """What the model's own `compile()` sets explains the rest of what compiling would have."""
        return "compile" in self.set_in

    def explain(self, failure: Failure) -> Claim:
        change = self._change_in_words()
        if "compile" in self.set_in:
            sets = f"{self.owner}.compile() sets {self._short_name!r}"
            return COMPILE_STATE_LOST.claim(
                f"{sets}, and loading does not call it with the same arguments"
            )
        if (
            self.saved.type == self.loaded.type == "function"
            and self.saved.text in failure.custom_objects
        ):
            text = f"{change}: custom_objects has another function under that name"
            fix = "pass the function that the model was made with"
            return custom_objects.UNREGISTERED_OBJECT.claim(text, fix)
        for reader in self.set_in:
            if reader in _STORED_BY:
                fix = f"let {reader}() give back exactly what {_STORED_BY[reader]}() was to keep"
                return ATTRIBUTE_NOT_SAVED.claim(f"{change}: {reader}() does not restore it", fix)
        if self.name in ("optimizer", "loss") and self.loaded.text in (values.MISSING.text, "None"):
            return optimizers.not_compiled(failure)

        layer = failure.layer(self.layer)
        of_an_argument = layer and self._set_from_dropped_argument(failure, layer)
        if of_an_argument:
            return of_an_argument
        if self.name.startswith(("optimizer.", "loss.", *internals.COMPILED_PARTS.names)):
            fix = f"set it in the constructor of a subclass of {self.owner}, or again after loading"
            return ATTRIBUTE_NOT_SAVED.claim(f"{change}: its config does not hold that", fix)
        return (layer and self._explain_by_layer(failure, layer)) or self._in_no_file()

    @property
    def _short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def _is_layers_own(self) -> bool:
        """False for an attribute of an object that the layer holds."""
        return self._short_name == self.name

    def _change_in_words(self) -> str:
        saved, loaded = self.saved.text, self.loaded.text
        change = "has changed" if saved == loaded else f"was {saved} and is {loaded}"
        return f"the attribute {self._short_name.lstrip('_')!r} of {self.owner} {change}"

    def _set_from_dropped_argument(self, failure: Failure, layer: Layer) -> Claim | None:
        """These arguments were never tried, as nothing holds their values. So it is a guess."""
        if not (self._is_layers_own and self.set_in in ([], ["__init__"])):
            return None
        holders = [layer, *failure.parents(layer)] if self.set_in else failure.parents(layer)
        for holder in holders:
            names = failure.dropped_arguments(holder)
            if holder is not layer:
                names = arguments.handed_on(names, holder, self.name, self.loaded)
            if names:
                claim = arguments.dropped(holder.class_name, names[:1])
                return replace(claim, text=f"{claim.text}: {self._change_in_words()}", proved=False)
        return None

    def _explain_by_layer(self, failure: Failure, layer: Layer) -> Claim | None:
        change, parent = self._change_in_words(), failure.parent(layer)
        in_config = layer.configured(self.name.lstrip("_")).text == self.saved.text
        if parent and parent.custom and (in_config or not layer.custom):
            text = f"{change}: {parent.class_name} makes that sublayer anew, and no config holds it"
            fix = f"put it into the config of {parent.class_name}, and make the sublayer with it"
            return ATTRIBUTE_NOT_SAVED.claim(text, fix)
        if in_config and failure.rebuilt_from_config:
            text = f"{change}, though its config holds the value"
            fix = "let the constructor and build() keep the value that they are given"
            return arguments.ARGUMENT_CHANGED.claim(text, fix)
        if self._is_layers_own and not layer.custom:
            fix = "set it again after loading, or use a layer whose config holds it"
            return ATTRIBUTE_NOT_SAVED.claim(f"{change}: the file does not hold it", fix)
        return None

    def _in_no_file(self) -> Claim:
        methods = " and ".join(f"{method}()" for method in self.set_in if method != "__init__")
        origin = f"is set by {methods}, and " if methods else ""
        text = f"{self._change_in_words()}: it {origin}is in neither weights nor config"
        return ATTRIBUTE_NOT_SAVED.claim(text)

    def edit_script(self, script: ScriptEdits) -> None:
        target = self.target_in(script)
        if target is None or self.set_in == ["build"] or self.name.startswith("_"):
            return
        layer, value = script.parts[str(self.layer)], self.value_in(script)
        line = f"{target} = {script.source(value)}"
        # What a load cannot do without is needed to build the layer.
        if script.load_failed and script.makes(layer) and not script.makes(value):
            script.after_making(layer, line)
        else:
            script.after_building(line)

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        yield from keras_settings.sublayers_on_global_policy(failure)
        yield from custom_objects.revived_without_mask(failure)
        yield from _stale_normalization(failure)
        yield from vocabulary.why_words_differ(failure)

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        if not failure.is_cleared(cls.kind):
            yield from _stale_normalization(failure)
        culprit = failure.culprit()
        if culprit is None or not culprit.layer.custom or changes.in_weights(*culprit):
            return
        layer = culprit.layer
        for name, saved, loaded in changes.in_attributes(*culprit):
            in_config = layer.configured(name.lstrip("_")).digest == saved.digest
            has_same_type = loaded is None or loaded.type in (saved.type, "NoneType")
            if (
                has_same_type
                and not in_config
                and not failure.is_cleared(f"{layer.class_name}.{name}")
            ):
                guessed = cls(name, layer.class_name, saved=saved, loaded=loaded or values.MISSING)
                yield guessed._in_no_file()


@dataclass(eq=False)
class _TriedOtherwise(Attribute):
    """An attribute that is found and put back in another way. `Attribute` has made the guesses."""

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        return iter(())


@dataclass(eq=False)
class EarlyAttribute(MissingAtOnce, _TriedOtherwise):
    """For a file that does not load, so that no loaded model can be given it."""

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        if load.loaded is None:
            yield from super().find(load)

    @classmethod
    def value_at_once(cls, saved: SavedAttribute, part: NewPart) -> Value | None:
        now = part.attributes.get(saved.label, values.MISSING)
        # What a built-in layer lacks at this point, its own build() will add.
        if saved.is_weight or (now is values.MISSING and not part.is_projects):
            return None
        return None if now.is_same(saved.value) else now

    def give(self, part: Any, saved: SavedAttribute) -> None:
        vars(part)[self.name] = values.restore(saved.value)


@dataclass(eq=False)
class OptimizerAttribute(_TriedOtherwise):
    """One that a new optimizer lacks. Once that is built, it no longer reads it."""

    reference: str = ""

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        if load.loaded is None or not (
            load.failure.stage == "resume" or load.failure.lost_settings
        ):
            return
        for object_class, constructions in load.constructions.items():
            last = constructions[-1]
            for name, saved in last.original.attributes.items():
                if (
                    saved.can_be_restored
                    and last.made is not None
                    and name not in last.attribute_names
                ):
                    yield cls(
                        f"optimizer.{name}",
                        object_class.__name__,
                        saved=saved,
                        loaded=values.MISSING,
                        reference=contents.refer(object_class),
                    )

    def put_back(self, trial: Trial) -> None:
        name = self._short_name

        def on_construction(original: Instance, passed: dict[str, Any]) -> Callable[[Any], None]:
            def give_to(optimizer: object) -> None:
                saved = original.attributes.get(name, values.MISSING)
                if saved.can_be_restored:
                    setattr(optimizer, name, values.restore(saved))

            return give_to

        trial.on_construction(self.reference, on_construction)


def _stale_normalization(failure: Failure) -> Iterable[Claim]:
    if not (
        failure.first_to_differ() and failure.cure_is_not_another_attribute("^(mean|variance)$")
    ):
        return
    for layer, twin in failure.likely_pairs():
        if "Normalization" in layer.bases and layer.weights and not changes.in_weights(layer, twin):
            problem = "computes with copies made before they were restored"
            yield STALE_NORMALIZATION.claim(
                f"{layer} has the saved mean and variance, but {problem}"
            )
