"""After a failure: notes how plain code can build the model, and the parts that may be at fault."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Callable, Iterator

import numpy as np

from ... import internals
from ...bundle import plan, tree
from ...bundle.evidence import Evidence
from ...bundle.folder import Bundle
from ...bundle.observation import FIRST, SECOND
from ...bundle.plan import Plan, Recipe, on_first_batch
from ...bundle.ports import tensors_of
from ...errors import blame, secrets
from ...explain import diagnosis
from ...formats import table
from ...pipeline.dispatch import Attempt
from ...pipeline.request import Request, is_builder
from ...subjects import layers, tensors
from ...subjects.call import is_call
from ...subjects.description.evidence import structure
from ...subjects.kinds import excerpts
from ...subjects.kinds.excerpts import Tap
from ...subjects.original import Original
from ...subjects.variables import is_variable
from ..script import literals
from . import changes
from .code import MOST_VALUES, Code
from .source import Inexpressible

_MOST_GUESSES = 6
_MOST_INPUT_VALUES = 2**22


def record(
    attempts: list[Attempt],
    facts: Evidence,
    bundle: Bundle,
    original: Original,
    request: Request,
    subject: Any,
) -> None:
    """`subject` is what the user passed, which may be a builder."""
    if not request.explain or original.subject.in_graph_mode or original.subject.backend:
        return
    plans: list[Plan] = []
    inputs = {}
    try:
        # A script shows an error or compares values. It reads no setting, and no unsaved state.
        for attempt in (it for it in attempts if it.outcome.failed and it.outcome.has_symptom):
            assert attempt.artifact is not None
            failure = diagnosis.Failure(attempt.outcome, attempt.artifact, bundle.manifest, facts)
            found = list(_Writer(original, request, attempt, failure).recipes(subject, len(plans)))
            inputs.update({recipe.id: batches for recipe, batches in found})
            shown, recipes = replace(attempt.outcome, evidence=None), [one for one, _ in found]
            plans += [Plan(attempt.artifact.folder, shown, recipes, attempt.load_in)] * bool(found)
        if plans:
            bundle.write(plan.INPUTS, inputs)
            bundle.write_plans(plans)
    except Exception as error:  # The failure stands without its script.
        blame.raise_interrupt_within(error)
        facts.faults += [blame.traceback_of(error)] if blame.is_own(error) else []
    finally:
        original.put_back()


class _Writer:
    def __init__(
        self, original: Original, request: Request, attempt: Attempt, failure: diagnosis.Failure
    ) -> None:
        self._original, self._request = original, request
        self._attempt, self._failure = attempt, failure
        self._parts = dict(structure.walk(original.subject))

    def recipes(self, given: Any, prefix: int) -> Iterator[tuple[Recipe, list[Any]]]:
        """Each with the batches to call its model on."""
        model = self._original.subject.model

        def from_builder(code: Code) -> None:
            code.lines.append(f"built = {code.of(given)}()")
            code.held(model, "built[0] if isinstance(built, (tuple, list)) else built", "made")

        ways: list[tuple[Tap | None, Callable[[Code], Any] | None]]
        ways = [*((tap, None) for tap in self._taps()), (None, None)]
        for number, (tap, make) in enumerate([*ways, *[(None, from_builder)] * is_builder(given)]):
            with blame.ignoring_model_errors(), contextlib.suppress(Inexpressible, RecursionError):
                yield self._recipe(f"{prefix}.{number}", tap, make)

    def _taps(self) -> list[Tap]:
        """The layer at fault and those around it; if none is known, a layer of each class."""
        failure = self._failure
        if failure.stage == "resume" or not self._original.subject.is_keras:
            return []
        located = [failure.proof.part.key if failure.proof.part else None]
        located += [one.layer for one in failure.proof.cure[:1]]
        located += [pair[0].key for pair in filter(None, [failure.culprit()])]
        located += [one.key for one in reversed(failure.layers) if failure.raised_by(one)]
        located += [one.key for one in filter(None, [failure.stumbled_in()])]
        blamed = failure.layer(next(filter(None, located), None))
        by_class = {one.class_name: one for one in reversed(failure.layers) if one.key}
        guesses = sorted(by_class.values(), key=lambda one: (not one.custom, -one.key.count("/")))
        chosen = [blamed, *failure.parents(blamed)] if blamed else guesses[:_MOST_GUESSES]
        parts = [self._parts[one.key] for one in chosen if one.key]
        taps = {id(one.part): one for one in excerpts.taps(self._original, parts, failure.call)}
        found = (taps[id(part)] for part in parts if id(part) in taps)
        return [one for one in found if one.given and 0 < _size(one.arrays) <= _MOST_INPUT_VALUES]

    def _recipe(
        self, id: str, tap: Tap | None, make: Callable[[Code], Any] | None
    ) -> tuple[Recipe, list[Any]]:
        original, subject = self._original, self._original.subject
        part, code = tap.part if tap else subject.model, Code(subject.keras_flavour())
        if make:
            make(code)
        else:
            changes.of_globals(self._failure.proof.cure, code)
        name = code.of(part)
        batches = [excerpts.bare(tap.arrays)] if tap else self._batches()
        specs = tap.specs if tap else tensors_of(original.signature)
        is_wrapped = subject.is_keras and (tap or not layers.is_model(part) or is_call(batches[0]))
        if is_wrapped:
            self._wrap(code, name, tap.given if tap else batches[0], specs)
            batches = batches if tap else [excerpts.bare(tensors_of(x)) for x in batches]
        else:
            code.lines.append(f"model = {name}")
        if subject.is_keras and not (is_wrapped or make):
            self._compile(code, part)
        call = self._call(code, bool(is_wrapped), batches[0])
        # The call would move a state on that the file may not hold.
        is_ready = original.state and (is_wrapped or layers.is_functional(part))
        if subject.is_keras and not is_ready:
            code.lines.append(on_first_batch(call, "model"))
        elif not (subject.is_keras or make):
            self._trace(code)
        changes.of_layers(
            self._failure.proof.cure, code, self._parts, self._failure.stage == "load"
        )
        recipe = Recipe(
            id,
            [],
            [],
            code.lines,
            self._weights(part) if subject.is_keras else [],
            subject.is_keras,
            call,
            [list(spec.shape or ()) for spec in specs],
            **self._loading(code),
        )
        batches = batches * 2 if self._failure.call == SECOND and len(batches) == 1 else batches
        source = code.source
        recipe = replace(recipe, definitions=source.definitions(), names=sorted(source.names))
        return self._without_secrets(recipe, code), batches

    def _without_secrets(self, recipe: Recipe, code: Code) -> Recipe:
        """Each private string becomes another of its length, unless the failure is about it."""
        proved = [
            one.saved.rstrip(".") for one in self._failure.proof.cure if one.saved_type == "str"
        ]
        given = {string for string in code.given_strings if not secrets.is_public(string)}
        private = [it for it in secrets.private() | given if not repr(it).startswith(tuple(proved))]
        stand_ins = secrets.StandIns()

        def without(source: str) -> str:
            return secrets.with_literals_replaced(source, private, stand_ins)

        return replace(
            recipe,
            definitions=[without(block) for block in recipe.definitions],
            build=[without(line) for line in recipe.build],
            empty=recipe.empty and without(recipe.empty),
        )

    def _batches(self) -> list[Any]:
        calls = dict(self._original.calls())
        return [calls[name] for name in dict.fromkeys([FIRST, self._failure.call or FIRST])]

    def _wrap(self, code: Code, layer: str, given: Any, specs: list[Any]) -> None:
        leaves = tensors_of(given)
        for leaf, spec in zip(leaves, specs):
            code.held(leaf, code.input(spec), "x")
        arguments = code.arguments(*given) if is_call(given) else code.of(given)
        inputs = code.of(excerpts.bare(leaves))
        code.lines.append(f"model = keras.Model({inputs}, {layer}({arguments}))")

    def _compile(self, code: Code, model: Any) -> None:
        if getattr(model, "optimizer", None) is not None:
            metrics = internals.GIVEN_METRICS.get(internals.COMPILED_METRICS.get(model))
            given = {"optimizer": model.optimizer, "loss": model.loss, "metrics": metrics}
            kept = {name: one for name, one in given.items() if one is not None}
            code.lines.append(f"model.compile({code.arguments((), kept)})")

    def _trace(self, code: Code) -> None:
        """A module is saved with the traces that it has, so it gets the same and no other."""
        subject = self._original.subject
        example = subject.example() if subject.declared() is None else None
        if example is not None:
            specs = tensors.type_specs(example)
            given = code.arguments(specs if type(specs) is tuple else [specs], {})
            code.lines.append(
                f"model.{subject.method or '__call__'}.get_concrete_function({given})"
            )

    def _call(self, code: Code, is_wrapped: bool, batch: Any) -> str:
        subject = self._original.subject
        if is_call(batch) or not (subject.method or "x").isidentifier():
            raise Inexpressible("a call with named arguments, or a signature")
        if is_wrapped or (subject.is_keras and not subject.method):
            return "{model}(batch, training=False)"
        method = f".{subject.method}" if subject.method else ""
        return f"{{model}}{method}({'*' if subject.spreads and type(batch) is tuple else ''}batch)"

    def _weights(self, part: Any) -> list[str]:
        # Keras 2 lists a lookup table among the weights.
        sizes = (np.prod(one.shape) if is_variable(one) else np.inf for one in part.weights)
        if sum(sizes) > MOST_VALUES:
            return []
        values = ", ".join(literals.of(tensors.to_array(one)) for one in part.weights)
        return [f"model.set_weights([{values}])"] if values else []

    def _loading(self, code: Code) -> dict[str, Any]:
        artifact, request = self._attempt.artifact, self._request
        assert artifact is not None
        found = {}
        if artifact.custom_objects:
            known = {type(one).__name__: type(one) for one in self._parts.values()}
            names = (name.rpartition(">")[2] for name in artifact.custom_objects)
            used = {name: known[name] for name in names if name in code.source.names & known.keys()}
            found["custom_objects"] = code.of({**used, **request.custom_objects})
        if request.rebuild and artifact.builder:
            found["empty"] = code.of(request.rebuild)
        if artifact.format.class_:
            format = table.resolve((request.formats or [])[artifact.position])
            found["format"] = code.of(format)
        return found


def _size(arrays: list[Any]) -> int:
    return sum(one.size for one in tree.flatten(arrays)[0])
