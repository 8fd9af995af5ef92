"""One load of the file in which nothing is changed, and all is watched."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, NamedTuple

from ...bundle import records
from ...bundle.description import Value
from ...bundle.outcome import Outcome
from ...errors import blame
from ...formats import rebuild
from ...pipeline.load import Loader
from ...subjects import layers
from ...subjects.base import Subject
from ...subjects.description import contents, pairing, values, walk
from ...subjects.state.globals import preserved
from ...subjects.state.snapshot import Snapshot
from ...subjects.variables import Variable, is_variable
from ..proof import LoadError, RebuiltLayer
from ..suspect import LoadSuspect
from . import attributes, hooks, load_errors
from .originals import Instance, Originals


class Loaded(NamedTuple):
    subject: Subject
    #: The loaded layers, by the keys of the original's.
    twins: dict[str, Any]


class NewPart(NamedTuple):
    """A layer as it was when its own constructor, or its parent's, had just returned."""

    class_name: str
    is_projects: bool
    attributes: dict[str, Value]
    #: The attributes that held a variable.
    variables: set[str]


@dataclass
class Construction:
    """One call of a constructor, with a config from the file."""

    original: Instance
    passed: dict[str, Value]
    #: Whether it was passed the original's name.
    has_name: bool
    #: None if the constructor raised.
    made: Any = None
    #: The names of the attributes that the new object had at once.
    attribute_names: set[str] = field(default_factory=set)
    #: For a layer of the project's: itself and its sublayers, by their keys within it.
    parts: dict[str, NewPart] = field(default_factory=dict)


class FirstLoad:
    def __init__(self, loader: Loader, failure: Outcome, originals: Originals) -> None:
        self.loader, self.failure, self.originals = loader, failure, originals
        #: The original's objects that loading makes from a config. A builder makes its own.
        self.instances: dict[type, list[Instance]] = {}
        if not loader.loading.builder:
            for reference, instances in originals.instances.items():
                with blame.ignoring_model_errors():
                    self.instances[contents.resolve(reference)] = instances
        self._records: dict[type[LoadSuspect], Any] = {}

        # `run` fills in the rest.
        self.constructions: dict[type, list[Construction]] = {}
        #: None if the file does not load. Then the next two tell how far it got.
        self.loaded: Loaded | None = None
        self.error: LoadError | None = None
        self.rebuilt: list[RebuiltLayer] = []
        #: Whether the model got its optimizer only after its weights were read.
        self.was_compiled_late = False

    @property
    def is_rebuilt_by_project(self) -> bool:
        """Whether the project's code makes an empty Keras model, and then reads weights into it."""
        by_project = self.loader.loading.builder or self.loader.job.artifact.format.class_
        saved = self.originals.layers
        return bool(by_project and saved) and "Model" in saved[0].bases

    def recorded(self, kind: type[LoadSuspect]) -> Any:
        """What the kind's `record` returned in the caller's process."""
        if kind not in self._records:
            stored = self.originals.by_kind[kind.__name__]
            self._records[kind] = records.from_json(kind.recorded_type, stored)
        return self._records[kind]

    def twins_of(self, keys: Iterable[str]) -> dict[str, Any]:
        """The loaded layers that stand for these of the original's. None do if the load failed."""
        twins = self.loaded.twins if self.loaded else {}
        return {key: twins[key] for key in keys if key in twins}

    def classes_by_suspicion(self) -> list[type]:
        """Those that the load has reached come first, and among them the project's."""

        def rank(object_class: type) -> tuple[bool, bool]:
            return object_class not in self.constructions, not blame.is_project_code(object_class)

        return sorted(self.instances, key=rank)

    def known_arguments(self) -> list[str]:
        """Those whose original values are known, as `Class.name`."""
        known: set[str] = set()
        for object_class, instances in self.instances.items():
            for instance in instances:
                known.update(f"{object_class.__name__}.{name}" for name in instance.arguments)
        return sorted(known)

    def run(self) -> None:
        if self.failure.stage == "load":
            self._run_failing_load()
            return
        optimizers_when_read: dict[int, list[object]] = {}

        def note_optimizer(model: object) -> None:
            optimizers_when_read.setdefault(id(model), []).append(getattr(model, "optimizer", None))

        with preserved(), self._watching_constructors() as undo:
            if self.is_rebuilt_by_project:
                hooks.before_reading_weights(self.loader.loading.keras, note_optimizer, undo)
            self.loaded = self.load()
        model = self.loaded.subject.model
        before, now = optimizers_when_read.get(id(model)), getattr(model, "optimizer", None)
        self.was_compiled_late = bool(before and now and now not in before)

    def load(self) -> Loaded:
        """A new copy. Loading can leave sublayers unbuilt, and a value then has nowhere to go."""
        subject = self.loader.load()
        parts = walk.parts_by_key(subject.model)
        is_whole = len(parts) >= len(self.originals.layers)
        if not (is_whole and all(getattr(part, "built", True) for part in parts.values())):
            before = Snapshot.take(subject)
            with blame.ignoring_model_errors():
                subject.call(self.loader.loading.inputs)
            before.restore_contents()
        return Loaded(subject, self.twins_in(subject.model))

    def twins_in(self, model: object) -> dict[str, Any]:
        return pairing.live_twins(self.originals.layers, walk.parts_by_key(model))

    def _run_failing_load(self) -> None:
        loader, witness = self.loader, load_errors.Witness()
        with preserved(), self._watching_constructors() as undo:
            if any("Layer" in layer.bases for layer in self.originals.layers):
                witness.watch(loader.loading.keras, self.instances, undo)
            with blame.ignoring_model_errors():
                loader.load()
        self.error = witness.error

        twins = self._layers_made()
        if loader.job.artifact.rebuilds:
            with preserved(), blame.ignoring_model_errors():
                twins = self.twins_in(rebuild.empty_model(loader.loading, loader.folder))
        for layer in self.originals.layers:
            twin = twins.get(layer.key)
            if layers.is_layer(twin) and type(twin).__name__ == layer.class_name:
                shapes = [list(Variable(weight).shape) for weight in layers.own_weights(twin)]
                classes = [type(sublayer).__name__ for sublayer in layers.sublayers(twin)]
                self.rebuilt.append(RebuiltLayer(layer.key, shapes, classes))

    def _layers_made(self) -> dict[str, Any]:
        """Those that the load has made, with the layers inside them, by the original's keys."""
        made, inside = {}, {}
        for constructions in self.constructions.values():
            for construction in constructions:
                if construction.original.layer is not None and construction.made is not None:
                    made[construction.original.layer] = construction.made
        for key, layer in made.items():
            for inner_key, part in walk.parts_by_key(layer).items():
                inside[key + inner_key] = part
        return {**inside, **made}

    def _watching_constructors(self) -> contextlib.ExitStack:
        with contextlib.ExitStack() as undo:
            for object_class, instances in self.instances.items():
                note = functools.partial(self._note_construction, object_class)
                hooks.on_construction(object_class, instances, note, undo)
            return undo.pop_all()

    def _note_construction(
        self, object_class: type, original: Instance, arguments: dict[str, Any]
    ) -> Callable[[Any], None]:
        passed = {name: values.describe_value(value) for name, value in arguments.items()}
        construction = Construction(original, passed, arguments.get("name") == original.name)
        self.constructions.setdefault(object_class, []).append(construction)

        def note_result(made: object) -> None:
            construction.made, construction.attribute_names = made, set(vars(made))
            if original.layer is not None and blame.is_project_code(object_class):
                for key, part in walk.parts_by_key(made).items():
                    construction.parts[key] = _new_part(part)

        return note_result


def _new_part(part: object) -> NewPart:
    held = attributes.worth_comparing(part)
    return NewPart(
        type(part).__name__,
        blame.is_project_code(type(part)),
        {name: values.describe_value(value) for name, value in held.items()},
        {name for name, value in held.items() if is_variable(value)},
    )
