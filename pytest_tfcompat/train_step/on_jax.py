"""Tries the steps on JAX, where a step takes the model's state and returns the next."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import Any, Callable, Hashable, Iterator
from unittest import mock

import jax
import keras
import numpy as np

from ..bundle import tree
from ..bundle.tree import Tree
from ..errors import blame
from ..findings.kinds import StepFault
from ..subjects import backends, layers
from ..subjects.state import as_fit, on_batch
from ..subjects.variables import Variable, watching_keras
from .flow import Flow, Kind, Op, Origin, Value
from .other_backends import BackendTrial, Pairs
from .trial import Run, recording_error, wrapped_errors

_KINDS = {
    **dict.fromkeys(("convert_element_type", "copy", "stop_gradient"), Kind.PASSES_ON),
    "sub": Kind.DIFFERENCE,
    "mul": Kind.PRODUCT,
}
_RESHAPING = ("broadcast_in_dim", "reshape", "squeeze")
#: What JAX raises if Python or NumPy asks a tracer for its value.
_NEEDS_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


@dataclass
class _Trace:
    """What the jaxpr of `train_step` shows."""

    flow: Flow
    #: Whether each weight's gradient depends on the state or the batch, by the weight's key.
    gradient_varies: dict[int, bool]
    #: Whether the step calls an optimizer, and yet returns the very weights that it was given.
    drops_update: bool


class JaxTrial(BackendTrial):
    """Reads values from an eager step, and from its jaxpr what the values cannot show."""

    def fit_traces(self) -> bool:
        return as_fit.uses_xla(self.model)

    def run_traced(self, step: str, signature: Tree) -> Run:
        run = Run()
        if self.fit_traces():
            with self.undone(), recording_error(run):
                on_batch.run(self.model, step, self.batch)
        if step == "train_step" and self._trace:
            run.flow = self._trace.flow
        return run

    def own_faults(self, eager: Run) -> Iterator[StepFault]:
        if self._trace and self._trace.drops_update:
            problem = "train_step returns the weights that it was given, so they never change"
            remedy = "return those that optimizer.stateless_apply() gives back"
            yield StepFault(None, f"{problem}: {remedy}")

    def fault_of_error(self, error: Exception, detail: str) -> StepFault:
        # Even with `run_eagerly`, Keras traces the model and its loss to build them.
        if any(isinstance(link, _NEEDS_VALUE) for link in wrapped_errors(error)):
            cause = "the step asks for the value of a tensor while JAX traces it"
            return StepFault("step-not-traceable", cause, error=detail)
        return super().fault_of_error(error, detail)

    def _to_array(self, tensor: Any) -> np.ndarray | None:
        if backends.is_tracer(tensor):
            # Under `jax.grad` a tracer has a value, and under `jax.jit` or `jax.vmap` none.
            tensor = tensor.to_concrete_value()
        return None if tensor is None else np.array(tensor)

    # An eager step.

    def _record_eager_step(self, step: str, batch: Tree, run: Run) -> None:
        super()._record_eager_step(step, batch, run)
        if run.error:
            return
        # Where the other backends give no gradient, JAX gives zeros. So does a dead ReLU, or a
        # later layer that starts at zero, but then the trace shows that the gradient can vary.
        for pairs in run.gradients:
            for index, (variable, gradient) in enumerate(pairs):
                if gradient is None or gradient.any():
                    continue
                varies = self._trace.gradient_varies.get(variable.key) if self._trace else None
                if varies is None:
                    run.excused.add(variable.key)
                if not varies:
                    pairs[index] = variable, None

    def _watch_step(self, run: Run, step: Callable[..., Tree], *arguments: Tree) -> Tree:
        def note_reads(
            layer: keras.Layer, call: Callable[..., Tree], args: Tree, kwargs: Tree
        ) -> Tree:
            with watching_keras(lambda variable: run.taped.add(variable.key)):
                return call(*args, **kwargs)

        state, _ = arguments
        taken: list[Pairs] = []
        applied: list[Pairs] = []
        noting_reads = layers.intercepting(self._top_layers(), note_reads)
        try:
            # A function that the project has compiled would hide its values, and keep our trace.
            with jax.disable_jit(), noting_reads, self._recording_gradients(state, taken, applied):
                result = blame.call(step, *arguments)
        finally:
            run.gradients = _either(*map(self._with_arrays, (taken, applied)))
        # Keras itself rejects any other result.
        if isinstance(result, (tuple, list)) and result:
            run.logs = result[0]
        return result

    def _with_arrays(self, calls: list[Pairs]) -> list[Pairs]:
        """Copies the gradients, and leaves out those that have no value."""
        copies = []
        for pairs in calls:
            known = [pair for pair in pairs if not backends.is_tracer(pair[1])]
            copies.append([(variable, self._to_array(gradient)) for variable, gradient in known])
        return copies

    @contextlib.contextmanager
    def _recording_gradients(
        self, state: Tree, taken: list[Pairs], applied: list[Pairs]
    ) -> Iterator[None]:
        """Lists the gradients that `jax.grad` and its like give, and those that optimizers get."""
        weights = map(Variable, self.model.trainable_variables)
        weights_by_id = dict(zip(map(id, state[0]), weights))
        value_and_grad = jax.value_and_grad

        def recording_value_and_grad(
            fun: Callable[..., Tree], argnums: Any = 0, *options: Any, **named_options: Any
        ) -> Callable[..., Tree]:
            function = blame.call(value_and_grad, fun, argnums, *options, **named_options)

            def call_and_record(*args: Any, **kwargs: Any) -> Tree:
                value, gradients = blame.call(function, *args, **kwargs)
                sources = [args[index] for index in jax.tree_util.tree_leaves(argnums)]
                pairs = []
                for source, gradient in zip(*map(jax.tree_util.tree_leaves, (sources, gradients))):
                    if id(source) in weights_by_id:
                        pairs.append((weights_by_id[id(source)], gradient))
                taken.append(pairs)
                return value, gradients

            return call_and_record

        def recording_grad(
            fun: Callable[..., Tree],
            argnums: Any = 0,
            has_aux: bool = False,
            *options: Any,
            **named_options: Any,
        ) -> Callable[..., Tree]:
            function = recording_value_and_grad(fun, argnums, has_aux, *options, **named_options)

            def without_value(*args: Any, **kwargs: Any) -> Tree:
                value, gradients = function(*args, **kwargs)
                return (gradients, value[1]) if has_aux else gradients

            return without_value

        def record_update(pairs: Pairs, apply: Callable[[], Any]) -> Any:
            applied.append(pairs)
            return apply()

        patch = mock.patch.multiple(
            jax, value_and_grad=recording_value_and_grad, grad=recording_grad
        )
        with patch, self._intercepting_updates(record_update):
            yield

    # The jaxpr of a step.

    @functools.cached_property
    def _trace(self) -> _Trace | None:
        """None if `train_step` cannot be traced."""
        found = None

        def trace(step: Callable[..., Tree], state: Tree, data: Tree) -> Tree:
            nonlocal found
            found = self._read_jaxpr(step, state, data)
            return {}, state

        with self.undone(), blame.ignoring_model_errors():
            on_batch.run(self.model, "train_step", self.batch, eagerly=True, around=trace)
        return found

    def _read_jaxpr(self, step: Callable[..., Tree], state: Tree, data: Tree) -> _Trace:
        weight_keys: list[int] = []
        label_paths: dict[int, str] = {}
        drops_update = False

        def gradients_of_step(traced_state: Tree, traced_data: Tree) -> list[Any]:
            nonlocal drops_update
            taken: list[Pairs] = []
            applied: list[Pairs] = []
            weights = list(traced_state[0])
            positions = {
                id(leaf): position
                for position, leaf in enumerate(
                    jax.tree_util.tree_leaves((traced_state, traced_data))
                )
            }
            for path, label in tree.leaves(traced_data[1] if self.has_labels else ()):
                if id(label) in positions:
                    label_paths[positions[id(label)]] = path
            with self._recording_gradients(traced_state, taken, applied):
                new_weights = _new_weights(blame.call(step, traced_state, traced_data))
            are_same = [new is old for new, old in zip(new_weights, weights)]
            drops_update = bool(applied and weights) and all(are_same)

            gradients: list[Any] = []
            # A gradient under `jax.vmap` is a tracer of another class, and cannot be returned.
            for pairs in _either(*(_like(weights, calls) for calls in (taken, applied))):
                weight_keys.extend(variable.key for variable, _ in pairs)
                gradients.extend(gradient for _, gradient in pairs)
            return gradients

        # Without `jit`, the ops of inner functions are in the one jaxpr, each with its own stack.
        with jax.disable_jit():
            jaxpr = blame.call(jax.make_jaxpr(gradients_of_step), state, data).jaxpr

        varying = _dependent_on_inputs(jaxpr)
        flow = Flow(
            {id(jaxpr.invars[position]): path for position, path in label_paths.items()},
            set(map(id, jaxpr.invars[: len(jax.tree_util.tree_leaves(state[:2]))])),
            list(_forward_ops(jaxpr)),
        )
        gradient_varies: dict[int, bool] = {}
        for key, gradient in zip(weight_keys, jaxpr.outvars):
            gradient_varies[key] = gradient_varies.get(key, False) or id(gradient) in varying
        return _Trace(flow, gradient_varies, drops_update)


def _either(taken: list[Pairs], applied: list[Pairs]) -> list[Pairs]:
    """The gradients as they were taken, or if that went unseen, as the optimizers got them.

    It goes unseen after `from jax import grad`, and for weights that were first rearranged.
    """
    return applied if any(applied) and not any(taken) else taken


def _new_weights(result: Tree) -> list[Any]:
    """The trainable variables in the state that a `train_step` has returned."""
    try:
        _, (weights, *_) = result
        return list(weights)
    except (TypeError, ValueError):
        blame.raise_model_fault(TypeError("train_step must return its logs and the new state"))


def _like(weights: list[Any], calls: list[Pairs]) -> list[Pairs]:
    """Keeps the gradients that are plain arrays, or tracers of the same class as the weights."""
    classes = set(map(type, weights))
    kept: list[Pairs] = []
    for pairs in calls:
        kept.append([])
        for variable, gradient in pairs:
            is_plain = gradient is not None and not backends.is_tracer(gradient)
            if is_plain or type(gradient) in classes:
                kept[-1].append((variable, gradient))
    return kept


def _dependent_on_inputs(jaxpr: Any) -> set[int]:
    """The `id` of each variable of a jaxpr that is computed from any of its inputs."""
    dependent = set(map(id, jaxpr.invars))
    for equation in jaxpr.eqns:
        if not dependent.isdisjoint(map(id, equation.invars)):
            dependent.update(map(id, equation.outvars))
    return dependent


def _forward_ops(jaxpr: Any) -> Iterator[Op]:
    # Broadcasting first adds axes with an op of its own. This maps its output back to its input.
    unpromoted: dict[Hashable, Value] = {}

    def values(variables: list[Any]) -> list[Value]:
        found = [Value(id(item), getattr(item.aval, "shape", None)) for item in variables]
        return [unpromoted.get(value.key, value) for value in found]

    for equation in jaxpr.eqns:
        source = equation.source_info
        if "transpose(" in str(source.name_stack) or not equation.invars:
            continue
        name = equation.primitive.name
        inputs, outputs = values(equation.invars), values(equation.outvars)
        if name not in _KINDS and name not in _RESHAPING:
            yield Op(name, Kind.OTHER, inputs, outputs)
            continue
        stack = source.traceback.frames if source.traceback else ()
        frames = [(frame.file_name, frame.function_name) for frame in stack]
        if name in _RESHAPING and any(function == "promote_shapes" for _, function in frames):
            unpromoted[outputs[0].key] = inputs[0]
            continue
        origin = Origin(frames, "jax")
        kind = _KINDS.get(name, Kind.PASSES_ON if origin.in_keras_loss else Kind.OTHER)
        yield origin.op(name, kind, inputs, outputs)
