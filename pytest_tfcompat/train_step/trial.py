"""Runs a model's `train_step` or `test_step`, records what it did, and then undoes it."""

from __future__ import annotations

import contextlib
import functools
import inspect
from dataclasses import dataclass, field
from typing import Any, Iterator
from unittest import mock

import tensorflow as tf

from .. import versions
from ..bundle import tree
from ..errors import blame
from ..subjects import devices, layers, objects, tensors, tracing
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.state import as_fit, training
from ..subjects.state.snapshot import Snapshot, undone
from ..subjects.variables import Values, Variable, is_variable


@dataclass
class Run:
    """What one step did."""

    logs: Any = None
    error: Exception | None = None
    #: What the model and its direct sublayers returned, in order.
    outputs: list[tuple[Any, Any]] = field(default_factory=list)
    #: One list for each gradient that was taken: each variable with its gradient.
    gradients: list[list[tuple[Variable, Any]]] = field(default_factory=list)
    #: The keys of the variables that were read under a gradient tape.
    taped: set[int] = field(default_factory=set)
    moved: list[Variable] = field(default_factory=list)
    stepped: list[Any] = field(default_factory=list)
    added_losses: float = 0.0
    # Only when traced:
    graph: Any = None
    #: The function and its variables. TensorFlow dismantles `graph` once they are collected.
    kept_alive: list[Any] = field(default_factory=list)
    labels: Any = None
    backward: list[Any] = field(default_factory=list)


class Trial:
    def __init__(self, subject: KerasModel, batch: Any, has_labels: bool) -> None:
        self.subject, self.model = subject, subject.model
        self.batch, self.has_labels = batch, has_labels
        self.weights = subject.weights()
        #: Where the eager steps computed their gradients.
        self.devices_used: set[str] = set()
        #: Optimizers and metrics that the steps take from a module or a closure, by name.
        free = {**_free_values(self.method("train_step")), **_free_values(self.method("test_step"))}
        kinds = "Metric", *training.OPTIMIZERS
        self.outsiders = {name: one for name, one in free.items() if objects.is_a(one, *kinds)}

    def method(self, step: str) -> Any:
        """The step's Python function, under any `tf.function` and decorators."""
        method = getattr(self.model, step)
        method = getattr(method, "python_function", method)
        return inspect.unwrap(getattr(method, "__func__", method))

    def is_custom(self, name: str) -> bool:
        owner = next(kind for kind in type(self.model).__mro__ if name in vars(kind))
        return blame.is_project_code(owner)

    @contextlib.contextmanager
    def undone(self) -> Iterator[Snapshot]:
        reachable = objects.reachable([self.model, self.outsiders])
        with undone(Snapshot(reachable)) as snapshot:
            for metric in (part for part in reachable if objects.is_a(part, "Metric")):
                for variable in objects.variables_of(objects.reachable(metric)):
                    variable.write(tf.zeros_like(variable.hold()))
            yield snapshot

    @contextlib.contextmanager
    def built(self) -> Iterator[None]:
        """Builds an unbuilt model once, so that every step that is tried has the same weights."""
        with self.undone() as snapshot:
            if not all(layer.built for layer in self.subject.layers()[1:]) or not self.weights:
                with self.without_updates():
                    self.eager("train_step")
                snapshot.restore_contents()
                self.weights = self.subject.weights()
            if as_fit.is_mirrored(self.model) and self._takes_a_step():
                # As in `fit`, metrics and slots must exist before a step is traced for replicas.
                self.eager("train_step")
                snapshot.restore_contents()
            yield

    def _takes_a_step(self) -> bool:
        with self.undone():
            return self.eager("train_step").error is None

    @contextlib.contextmanager
    def without_updates(self) -> Iterator[None]:
        idle = dict.fromkeys(("apply", "apply_gradients"), lambda *args, **kwargs: None)
        with contextlib.ExitStack() as stack:
            for optimizer in training.optimizers([self.model, self.outsiders]):
                stack.enter_context(mock.patch.dict(vars(optimizer), idle))
            yield

    def eager(self, step: str, batch: Any = None) -> Run:
        """Call inside `undone`."""
        run, before = Run(), Values(variable for variable in self.weights if variable.trainable)
        optimizers = training.optimizers([self.model, self.outsiders])
        counts = [training.steps_taken(optimizer) for optimizer in optimizers]
        with self._watched(run), tracing.eagerly():
            data = tensors.to_tensors(self.batch if batch is None else batch)
            logs = as_fit.run(self.model, functools.partial(self._eager_body, step, run), data)
            # Copy the logs: they may be the metrics' own variables, which are about to be restored.
            run.logs = tensors.to_plain(logs)
        found = (one for taken in run.gradients for _, one in taken)
        self.devices_used |= devices.of_tensors(getattr(one, "values", one) for one in found)
        run.moved = [variable for variable in before if before.changed(variable)]
        run.stepped = [
            one for one, at in zip(optimizers, counts) if training.steps_taken(one) != at
        ]
        return run

    def _eager_body(self, step: str, run: Run, data: Any) -> Any:
        logs = blame.call(getattr(self.model, step), data)
        if as_fit.is_first_replica():
            losses = (tf.reduce_sum(tf.cast(loss, tf.float64)) for loss in self.model.losses)
            run.added_losses = float(sum(losses))
        return logs

    def compiled(self, step: str) -> Run:
        """With XLA, as `fit` runs it for a model with `jit_compile`."""
        run = Run()
        with self.undone(), _noting_error(run):
            as_fit.run_compiled(self.model, step, tensors.to_tensors(self.batch))
        return run

    def traced(self, step: str, signature: Any) -> Run:
        """As `fit` runs it: on Keras 3 without AutoGraph, unless the step is a `tf.function`."""
        run, method = Run(), getattr(self.model, step)
        body = getattr(method, "python_function", method)
        if as_fit.is_mirrored(self.model):
            body = as_fit.step_of(self.model, step)

        def one_step(data: Any) -> Any:
            run.labels = data[1] if self.has_labels else None
            return as_fit.run(self.model, body, data)

        autograph = body is not method or not versions.is_keras_3(self.model)
        function = tf.function(one_step, [tensors.type_specs(signature)], autograph=autograph)
        with self.undone(), tracing.StandIns().active(), self._watched(run):
            run.graph = function.get_concrete_function().graph
            run.kept_alive = [function, *run.graph.variables]
            run.logs = function(tensors.to_tensors(self.batch))
        return run

    @contextlib.contextmanager
    def _watched(self, run: Run) -> Iterator[None]:
        take_gradient = tf.GradientTape.gradient

        @tf.autograph.experimental.do_not_convert
        def gradient(tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
            if not as_fit.is_first_replica():
                return take_gradient(tape, target, sources, *args, **kwargs)
            graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
            known = len(graph.get_operations()) if graph else 0
            run.taped.update(Variable(variable).key for variable in tape.watched_variables())
            found = take_gradient(tape, target, sources, *args, **kwargs)
            pairs = zip(tf.nest.flatten(sources), tf.nest.flatten(found))
            run.gradients.append([(Variable(of), one) for of, one in pairs if is_variable(of)])
            run.backward += graph.get_operations()[known:] if graph else []
            return found

        def note(layer: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
            outputs = call(*args, **kwargs)
            run.outputs += [(layer, outputs)] if as_fit.is_first_replica() else []
            return outputs

        outer = [self.model, *layers.sublayers(self.model)]
        taping = mock.patch.object(tf.GradientTape, "gradient", gradient)
        with _noting_error(run), taping, layers.intercepting(outer, note):
            yield


@contextlib.contextmanager
def _noting_error(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        blame.raise_unless_model_fault(error)
        devices.refuse_if_out_of_reach(error)
        run.error = error


def scalar_logs(run: Run) -> dict[str, float]:
    logs = run.logs if isinstance(run.logs, dict) else {}
    arrays = {name: tensors.to_array(one) for name, one in tree.leaves(logs) if one is not None}
    numeric = ((name, one) for name, one in arrays.items() if one.dtype != object and one.size)
    return {name: float(array.astype(float).mean()) for name, array in numeric}


def _free_values(function: Any) -> dict[str, Any]:
    if not inspect.isfunction(function):
        return {}
    found = inspect.getclosurevars(function)
    return {**found.globals, **found.nonlocals}
