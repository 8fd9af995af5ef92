"""What the kinds share whose suspects are a value in one of the original's attributes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Iterator, List, TypeVar

from ...bundle.description import Value
from ...subjects.description import contents, walk
from ..reload import paths
from ..reload.attributes import SavedAttribute
from ..reload.first_load import FirstLoad, NewPart
from ..reload.originals import Instance
from ..reload.paths import Step
from ..reload.trial import Trial
from ..script_edits import ScriptEdits
from ..suspect import ChangedValue, LoadSuspect

_Kind = TypeVar("_Kind", bound="HeldValue")


@dataclass(eq=False)
class HeldValue(ChangedValue):
    #: From its layer to the value.
    path: List[Step] = field(default_factory=list)
    #: The project's methods that assign it.
    set_in: List[str] = field(default_factory=list)
    #: Its place in `Originals.attributes`.
    index: int = 0

    @classmethod
    def of_attribute(
        cls: type[_Kind], index: int, saved: SavedAttribute, now: Value, **fields: Any
    ) -> _Kind:
        return cls(
            saved.label,
            saved.owner,
            saved.layer,
            saved=saved.value,
            loaded=now,
            path=saved.path,
            set_in=saved.set_in,
            index=index,
            **fields,
        )

    def target_in(self, script: ScriptEdits) -> str | None:
        """An expression for the attribute. None if the script's model does not hold it."""
        layer = script.layer(self.layer) if self.path else None
        if layer is None:
            return None
        script.require_names(*(step.key for step in self.path if not step.is_item))
        return layer + paths.steps_as_source(self.path)

    def value_in(self, script: ScriptEdits) -> object:
        """The original's live value."""
        return paths.follow(script.parts[str(self.layer)], self.path)


@dataclass(eq=False)
class MissingAtOnce(HeldValue):
    """What a layer of the project's, or a sublayer that it makes, got only after its construction.

    It may need that in order to be built, so it gets it as soon as the constructor returns. One
    suspect stands for that attribute in every layer of the class.
    """

    #: The class whose constructor makes it, and its holder's key within such a layer.
    reference: str = ""
    inner_key: str = ""

    @classmethod
    def value_at_once(cls, saved: SavedAttribute, part: NewPart) -> Value | None:
        """What the new part has in place of the attribute. None if that is no suspect."""
        raise NotImplementedError

    def give(self, part: Any, saved: SavedAttribute) -> None:
        raise NotImplementedError

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        by_layer = _set_after_construction(load)
        for object_class, constructions in load.constructions.items():
            suspects: dict[tuple[str, str], MissingAtOnce] = {}
            for construction in constructions:
                for inner_key, part in construction.parts.items():
                    for index, saved in by_layer.get(
                        f"{construction.original.layer}{inner_key}", ()
                    ):
                        now = (
                            cls.value_at_once(saved, part)
                            if saved.owner == part.class_name
                            else None
                        )
                        if now is not None and (inner_key, saved.label) not in suspects:
                            reference = contents.refer(object_class)
                            suspects[inner_key, saved.label] = cls.of_attribute(
                                index, saved, now, reference=reference, inner_key=inner_key
                            )
            yield from suspects.values()

    def put_back(self, trial: Trial) -> None:
        by_layer = _set_after_construction(trial.first_load)

        def on_construction(original: Instance, passed: dict[str, Any]) -> Callable[[Any], None]:
            def give_to(made: object) -> None:
                part = walk.parts_by_key(made).get(self.inner_key)
                for _, saved in by_layer.get(f"{original.layer}{self.inner_key}", ()):
                    if saved.label == self.name and saved.owner == type(part).__name__:
                        self.give(part, saved)

            return give_to

        trial.on_construction(self.reference, on_construction)


def _set_after_construction(load: FirstLoad) -> dict[str, list[tuple[int, SavedAttribute]]]:
    """By the layer's key: its own attributes that `build()` does not set, each with its index."""
    by_layer: dict[str, list[tuple[int, SavedAttribute]]] = {}
    for index, saved in enumerate(load.originals.attributes):
        can_be_given = saved.is_weight or saved.value.can_be_restored
        is_own = len(saved.path) == 1 and not saved.is_private
        if can_be_given and is_own and "build" not in saved.set_in:
            by_layer.setdefault(saved.layer, []).append((index, saved))
    return by_layer
