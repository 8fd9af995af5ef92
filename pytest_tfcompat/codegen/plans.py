"""After a failure: notes how plain code can build the model, and each part that may be at fault.

This much cannot wait for the `repro` command. By then the model is gone, and with it the knowledge
of which strings are private. Writing, trying and shrinking the scripts is left to the command.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterator, Mapping

import numpy as np

from .. import internals, versions
from ..bundle import plan, tree
from ..bundle.description import Layer
from ..bundle.manifest import Needs
from ..bundle.observation import FIRST, SECOND
from ..bundle.plan import Closeness, Plan, Recipe, Route
from ..bundle.ports import tensors_of
from ..bundle.tree import Tree
from ..compare.tolerances import Tolerances
from ..errors import blame, secrets
from ..explain.failure import Failure
from ..explain.suspect import ChangedValue
from ..explain.suspects.format_options import FormatOption
from ..findings.kinds import CallStateLost, NeedsKerasSettings
from ..formats.base import Format
from ..formats.scripting import Scripting, Source
from ..pipeline.dispatch import Attempt
from ..pipeline.request import is_builder
from ..pipeline.trip import Trip
from ..subjects import layers, tensors
from ..subjects.call import is_call
from ..subjects.description import walk
from ..subjects.description.describe import noting_faults
from ..subjects.kinds import excerpts
from ..subjects.kinds.excerpts import RecordedCall
from ..subjects.original import Original
from ..subjects.tensors import Declared
from ..subjects.variables import is_variable
from .edits import Edits
from .expressions import Unwritable
from .model_source import MOST_VALUES, ModelSource
from .project_source import ProjectSource
from .writer import Namespace, Writer

#: How many layers are tried alone, if none is known to be at fault.
_MOST_GUESSES = 6
_MOST_INPUT_VALUES = 2**22


def record(attempts: list[Attempt], original: Original, trip: Trip, given: object) -> None:
    """`given` is what the user passed to the check, which may be a builder."""
    if not trip.request.explain or not _can_have_script(original, trip):
        return
    bundle = trip.bundle
    plans: list[Plan] = []
    inputs = {}
    try:
        with noting_faults(bundle.description):  # The failure stands without its script.
            for attempt in attempts:
                if attempt.outcome.loaded_with and attempt.outcome.loaded_with.backend:
                    continue  # A script loads on TensorFlow.
                if _is_beyond_a_script(attempt):
                    continue
                # A script shows an error or compares values. It reads no setting or unsaved state.
                if attempt.outcome.failed and attempt.outcome.has_symptom:
                    planner = _Planner(attempt, original, trip, given)
                    recipes = list(planner.recipes(prefix=len(plans)))
                    if recipes:
                        plans.append(planner.plan(recipes))
                        inputs.update(planner.batches)
            if plans:
                bundle.write(plan.INPUTS, inputs)
                bundle.write_plans(plans)
    finally:
        original.restore()


def _can_have_script(original: Original, trip: Trip) -> bool:
    """A script runs eagerly on TensorFlow 2, and runs no `fit` with callbacks."""
    subject = original.subject
    if subject.in_graph_mode or subject.backend or trip.request.callbacks:
        return False
    return versions.runs_scripts()


def _is_beyond_a_script(attempt: Attempt) -> bool:
    """A script takes no gradient of a graph, keeps the machine's settings, and follows no state."""
    is_of_a_graph = attempt.artifact is not None and attempt.artifact.needs == Needs.TENSORFLOW
    takes_gradient = is_of_a_graph and attempt.outcome.stage == "resume"
    return takes_gradient or attempt.outcome.has(CallStateLost, NeedsKerasSettings)


class _Planner:
    """For one failure."""

    def __init__(self, attempt: Attempt, original: Original, trip: Trip, given: object) -> None:
        assert attempt.artifact is not None
        self.attempt, self.artifact = attempt, attempt.artifact
        self.original, self.trip = original, trip
        self.format = trip.formats[attempt.artifact.position]
        self.failure = Failure(attempt.outcome, attempt.artifact, trip.bundle)
        self.parts = walk.parts_by_key(original.subject.model)
        self._builder = given if is_builder(given) else None
        #: By the id of each recipe: the batches to call its model on.
        self.batches: dict[str, list[Tree]] = {}

    def recipes(self, prefix: int) -> Iterator[Recipe]:
        """The layer at fault, those around it, the whole model, and last the user's builder."""
        writers = [_RecipeWriter(self, tap=tap) for tap in self._taps()]
        writers.append(_RecipeWriter(self))
        if self._builder:
            writers.append(_RecipeWriter(self, builder=self._builder))
        for number, writer in enumerate(writers):
            id = f"{prefix}.{number}"
            with blame.ignoring_model_errors(), contextlib.suppress(Unwritable, RecursionError):
                recipe = writer.recipe(id)
                self.batches[id] = writer.batches
                yield recipe

    def plan(self, recipes: list[Recipe]) -> Plan:
        failure = replace(self.attempt.outcome, description=None)
        return Plan(self.artifact.folder, failure, recipes, self._closeness(), self.attempt.load_in)

    def _closeness(self) -> Closeness:
        manifest, acceptable = self.trip.bundle.manifest, self.format._acceptable()
        is_exact = self.failure.facts.exact and not self.attempt.load_in
        usual = Tolerances(manifest.compute_dtype, is_exact, noise={"": _largest(manifest.noise)})
        dtype = np.dtype(manifest.compute_dtype.lstrip("b"))  # NumPy has no bfloat16.
        given_rtol = _largest(acceptable.rtol) or _largest(manifest.rtol)
        return Closeness(
            rtol=given_rtol or 10 * usual.for_output("", dtype).rtol,
            atol=_largest(acceptable.atol) or _largest(manifest.atol),
            by_column=acceptable.quantised,
        )

    def _taps(self) -> list[RecordedCall]:
        """The layer at fault and those around it; if none is known, a layer of each class."""
        failure = self.failure
        if failure.stage == "resume" or not self.original.subject.is_keras:
            return []
        if failure.cured_by(FormatOption) and failure.proof.part is None:
            return []  # No layer fails alone, since the option is about the whole model.
        blamed = self._layer_at_fault()
        if blamed:
            chosen = [blamed, *failure.parents(blamed)]
        else:
            by_class = {layer.class_name: layer for layer in reversed(failure.layers[1:])}
            chosen = sorted(by_class.values(), key=_project_and_depth_first)[:_MOST_GUESSES]
        chosen = [layer for layer in chosen if "Layer" in layer.bases]  # Keras saves no module.
        parts = [self.parts[layer.key] for layer in chosen if layer.key]
        by_id = {
            id(tap.part): tap for tap in excerpts.record_calls(self.original, parts, failure.call)
        }
        taps = [by_id[id(part)] for part in parts if id(part) in by_id]
        return [tap for tap in taps if tap.given and 0 < _size(tap.arrays) <= _MOST_INPUT_VALUES]

    def _layer_at_fault(self) -> Layer | None:
        """By the best evidence that there is. The model itself does not count."""
        failure, proof = self.failure, self.failure.proof
        first_to_differ = failure.first_to_differ()
        candidates = [
            failure.layer(proof.part.key) if proof.part else None,
            failure.layer(proof.cure[0].layer) if proof.cure else None,
            first_to_differ.layer if first_to_differ else None,
            *filter(failure.raised_by, reversed(failure.layers)),
            failure.layer_of_load_error(),
        ]
        return next((layer for layer in candidates if layer and layer.key), None)


class _RecipeWriter:
    """For the one layer of a `tap`; or for the whole model, from its parts or from a builder."""

    def __init__(
        self, planner: _Planner, tap: RecordedCall | None = None, builder: object = None
    ) -> None:
        self._planner, self._tap, self._builder = planner, tap, builder
        self._original, self._subject = planner.original, planner.original.subject
        self._failure = planner.failure
        self._part = tap.part if tap else self._subject.model
        self._namespace = Namespace()
        self._project = ProjectSource(self._namespace)
        self._code = self._new_function()
        self._route_code = self._new_function()
        self._stand_ins = secrets.StandIns()

        calls = dict(self._original.calls())
        names = dict.fromkeys([FIRST, self._failure.call or FIRST])
        self._given: list[Tree] = [tap.given] if tap else [calls[name] for name in names]
        self._specs: list[Declared] = tap.specs if tap else tensors_of(self._original.signature)
        #: Whether the script's model is a functional one around the part.
        self._is_wrapped = self._subject.is_keras and (
            tap is not None or not layers.is_model(self._part) or is_call(self._given[0])
        )

    @property
    def batches(self) -> list[Tree]:
        batches = self._given
        if self._is_wrapped:
            batches = [excerpts.unwrap_single(tensors_of(inputs)) for inputs in batches]
        return batches * 2 if self._failure.call == SECOND and len(batches) == 1 else batches

    def recipe(self, id: str) -> Recipe:
        subject, code = self._subject, self._code
        scripting = self._scripting(self._route_code)
        self._make_model()
        # A call would move a state on that the file may not hold.
        is_built = self._original.state and (self._is_wrapped or layers.is_functional(self._part))
        if subject.is_keras and not is_built:
            code.lines.append(scripting.call("model", "BATCHES[0]"))
        elif not (subject.is_keras or self._builder):
            self._trace_as_the_original()
        edits = Edits(code, self._planner.parts, load_failed=self._failure.stage == "load")
        unedited = set(code.lines)
        for suspect in self._failure.proof.cure:
            suspect.edit_script(edits)
        edited = [line for line in code.lines if line not in unedited]
        route = self._route(scripting)

        return Recipe(
            id,
            imports=self._namespace.imports,
            definitions=[self._without_secrets(block) for block in self._project.definitions()],
            names=sorted(self._namespace.names),
            build=[self._without_secrets(line) for line in code.lines],
            weights=self._weights() if subject.is_keras else [],
            is_keras=subject.is_keras,
            call=scripting.call("model"),
            shapes=[list(spec.shape or ()) for spec in self._specs],
            route=route,
            uses_builder=self._builder is not None,
            edits=[self._without_secrets(line) for line in edited],
        )

    def _new_function(self) -> ModelSource:
        return ModelSource(self._namespace, self._project, self._subject.keras_flavour())

    def _make_model(self) -> None:
        code = self._code
        if self._builder:
            code.lines.append(f"built = {code.source(self._builder)}()")
            code.assign(
                self._part, "built[0] if isinstance(built, (tuple, list)) else built", "made"
            )
        part = code.source(self._part)
        if self._is_wrapped:
            self._wrap(part)
            return
        code.lines.append(f"model = {part}")
        if self._subject.is_keras and not self._builder:
            self._compile()

    def _wrap(self, layer: str) -> None:
        code, given = self._code, self._given[0]
        arrays = tensors_of(given)
        for array, spec in zip(arrays, self._specs):
            code.assign(array, code.keras_input(spec), "x")
        arguments = code.arguments(*given) if is_call(given) else code.arguments([given], {})
        inputs = code.source(excerpts.unwrap_single(arrays))
        code.lines.append(f"model = keras.Model({inputs}, {layer}{arguments})")

    def _compile(self) -> None:
        model = self._part
        if getattr(model, "optimizer", None) is None:
            return
        metrics = internals.GIVEN_METRICS.get(internals.COMPILED_METRICS.get(model))
        arguments = {"optimizer": model.optimizer, "loss": model.loss, "metrics": metrics}
        given = {name: value for name, value in arguments.items() if value is not None}
        self._code.lines.append(f"model.compile{self._code.arguments((), given)}")

    def _trace_as_the_original(self) -> None:
        """A module is saved with the traces that it has, so it gets the same and no other."""
        subject = self._subject
        if subject.declared() is not None or subject.example() is None:
            return
        specs = tensors.type_specs(subject.example())
        arguments = self._code.arguments(specs if type(specs) is tuple else [specs], {})
        function = f"model.{subject.method or '__call__'}"
        self._code.lines.append(f"{function}.get_concrete_function{arguments}")

    def _scripting(self, code: ModelSource) -> Scripting:
        subject, batch = self._subject, self.batches[0]
        if is_call(batch) or not (subject.method or "call").isidentifier():
            raise Unwritable("a call with named arguments, or a signature")
        is_spread = subject.spreads and type(batch) is tuple and not self._is_wrapped
        return Scripting(
            code.source,
            method=None if self._is_wrapped else subject.method,
            arguments="*{}" if is_spread and (subject.method or not subject.is_keras) else "{}",
            shapes=[list(spec.shape or ()) for spec in self._specs],
            is_keras=subject.is_keras,
            is_keras_3=subject.is_keras and subject.keras_flavour() == "keras3",
            is_part=self._tap is not None,
            is_served=bool(self._failure.outcome.served),
            custom_objects={},
            rebuilds_from_config=not self._planner.artifact.builder,
            rebuild=None,
        )

    def _route(self, scripting: Scripting) -> Route:
        """Call it once the model is written, since only its classes can be custom objects."""
        planner, request, code = self._planner, self._planner.trip.request, self._route_code
        if not self._is_wrapped:
            # The options may refer to the model, as a function in `signatures=` does.
            code.call_it(self._part, "model")
            from_model = Edits(code, planner.parts, load_failed=False)
            for key, part in planner.parts.items():
                with contextlib.suppress(Unwritable):
                    code.call_it(part, str(from_model.layer(key)))
        if planner.artifact.custom_objects:
            scripting = replace(scripting, custom_objects=self._custom_objects())
        if request.rebuild and planner.artifact.builder:
            rebuild = self._without_secrets(self._code.source(request.rebuild))
            scripting = replace(scripting, rebuild=Source(rebuild))

        format = planner.format
        # A project's subclass may save in any way, so only its own methods can stand for it.
        route = (
            format._script(scripting) if format._is_built_in else Format._script(format, scripting)
        )
        return replace(
            route,
            save=[self._without_secrets(line) for line in [*code.lines, *route.save]],
            load=[self._without_secrets(line) for line in route.load],
            call=self._without_secrets(route.call),
            original_call=route.original_call and self._without_secrets(route.original_call),
        )

    def _custom_objects(self) -> Mapping[str, object]:
        classes = {type(part).__name__: type(part) for part in self._planner.parts.values()}
        used: dict[str, object] = {}
        for with_package in self._planner.artifact.custom_objects:
            name = with_package.rpartition(">")[2]
            if name in classes and name in self._namespace.names:
                used[name] = classes[name]
        return {**used, **self._planner.trip.request.custom_objects}

    def _weights(self) -> list[str]:
        weights = self._part.weights
        # Keras 2 lists a lookup table among the weights.
        if not weights or not all(map(is_variable, weights)):
            return []
        if sum(np.prod(weight.shape) for weight in weights) > MOST_VALUES:
            return []
        arrays = [tensors.to_array(weight) for weight in weights]
        return [f"model.set_weights({Writer().source(arrays)})"]

    def _without_secrets(self, source: str) -> str:
        """Each private string becomes another of its length, unless the failure is about it."""
        cure = self._failure.cured_by(ChangedValue)
        proved = tuple(
            suspect.saved.text.rstrip(".") for suspect in cure if suspect.saved.type == "str"
        )
        given = self._code.given_strings | self._route_code.given_strings
        given = {string for string in given if not secrets.is_public(string)}
        private = [
            string for string in secrets.private() | given if not repr(string).startswith(proved)
        ]
        return secrets.with_literals_replaced(source, private, self._stand_ins)


def _project_and_depth_first(layer: Layer) -> tuple[bool, int]:
    return not layer.custom, -layer.key.count("/")


def _largest(by_output: Mapping[str, Any]) -> float:
    return float(max(by_output.values(), default=0.0))


def _size(arrays: list[Tree]) -> int:
    return sum(array.size for array in tree.flatten(arrays)[0])
