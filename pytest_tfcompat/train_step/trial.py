"""Runs a model's `train_step` or `test_step`, records what it did, and then undoes it."""

from __future__ import annotations

import contextlib
import functools
import inspect
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Iterator
from unittest import mock

import tensorflow as tf

from .. import versions
from ..bundle import tree
from ..bundle.tree import Tree
from ..errors import blame
from ..findings.kinds import StepFault
from ..subjects import devices, layers, objects, tensors, tracing
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.state import as_fit, training
from ..subjects.state.snapshot import Snapshot, undone
from ..subjects.variables import Values, Variable, is_variable
from .flow import Flow, flow_of_graph

if TYPE_CHECKING:
    import keras


@dataclass
class Run:
    """What one step did."""

    #: What the step returned.
    logs: Tree = None
    #: What it raised, if that was the model's fault.
    error: Exception | None = None
    #: The model and its direct sublayers, each with what it returned, in the order of returning.
    outputs: list[tuple[keras.Layer, Tree]] = field(default_factory=list)
    #: For each time that gradients were taken: each variable with its gradient, which may be None.
    gradients: list[list[tuple[Variable, tf.Tensor | None]]] = field(default_factory=list)
    #: The keys of the variables that were read under a gradient tape. On JAX and PyTorch, which
    #: have none, those that the forward pass read.
    taped: set[int] = field(default_factory=set)
    #: The keys of the variables for which a missing gradient may be intended, or is not proved.
    excused: set[int] = field(default_factory=set)
    #: The ops of the forward pass, if the run could see them.
    flow: Flow | None = None

    # Only an eager run has these.
    #: The trainable weights whose values changed.
    moved: list[Variable] = field(default_factory=list)
    #: The optimizers whose step counts advanced.
    stepped: list[keras.Optimizer] = field(default_factory=list)
    #: The sum of `model.losses`, such as those of regularisers.
    added_losses: float = 0.0

    # Only a traced run has these.
    graph: tf.Graph | None = None
    #: The function and its variables. TensorFlow dismantles `graph` once they are collected.
    kept_alive: list[object] = field(default_factory=list)
    #: The graph's ops that compute gradients.
    backward: list[tf.Operation] = field(default_factory=list)

    def all_gradients(self) -> list[tuple[Variable, tf.Tensor | None]]:
        """The pairs of `gradients` in one list."""
        pairs = []
        for pairs_of_call in self.gradients:
            pairs.extend(pairs_of_call)
        return pairs


class Trial:
    """A model and a batch, on which steps can be tried.

    This class tries them on TensorFlow, and its subclasses on Keras's other backends.
    Wherever a method takes a `step`, that is "train_step" or "test_step".
    """

    def __init__(self, subject: KerasModel, batch: Tree, has_labels: bool) -> None:
        self.subject = subject
        self.model = subject.model
        #: The argument of a step, as `fit` passes it. If it has labels, they are `batch[1]`.
        self.batch = batch
        self.has_labels = has_labels
        self.weights = subject.weights()
        #: The devices on which the eager steps computed their gradients.
        self.devices_used: set[str] = set()
        #: The optimizers and metrics that the steps take from a module or a closure, by name.
        self.outsiders = self._find_outsiders()

    def _find_outsiders(self) -> dict[str, object]:
        values = {
            **_outer_variables(self.python_function("train_step")),
            **_outer_variables(self.python_function("test_step")),
        }
        class_names = ("Metric", *training.OPTIMIZERS)
        return {name: value for name, value in values.items() if objects.is_a(value, *class_names)}

    def python_function(self, step: str) -> Callable[..., object]:
        """The plain function of a step, under any `tf.function` and decorators."""
        method = getattr(self.model, step)
        method = getattr(method, "python_function", method)
        return inspect.unwrap(getattr(method, "__func__", method))

    def is_custom(self, name: str) -> bool:
        """Whether the model's method of this name is the project's own, and not Keras's."""
        owner = next(base for base in type(self.model).__mro__ if name in vars(base))
        return blame.is_project_code(owner)

    def fit_traces(self) -> bool:
        """Whether `fit` traces the steps, so that one which cannot be traced is at fault."""
        return not self.model.run_eagerly

    def own_faults(self, eager: Run) -> Iterator[StepFault]:
        """Yields the faults that only this backend can have. `eager` is a run of `train_step`."""
        yield from ()

    def fault_of_error(self, error: Exception, detail: str) -> StepFault:
        """The fault of a training step that raises, if its labels and gradients explain nothing."""
        return StepFault(None, "the training step fails", error=detail)

    @contextlib.contextmanager
    def undone(self) -> Iterator[Snapshot]:
        """Starts the block with every metric at zero, and then undoes all that it did."""
        parts = objects.reachable([self.model, self.outsiders])
        with undone(Snapshot(parts, self.subject.variables(parts))) as snapshot:
            for part in parts:
                if objects.is_a(part, "Metric"):
                    _set_to_zero(part)
            yield snapshot

    @contextlib.contextmanager
    def built(self) -> Iterator[None]:
        """Builds an unbuilt model for the block, so that each step in it has the same weights."""
        with self.undone() as snapshot:
            sublayers = self.subject.layers()[1:]
            if not all(layer.built for layer in sublayers) or not self.weights:
                with self.without_updates():
                    self.run_eagerly("train_step")
                snapshot.restore_contents()
                self.weights = self.subject.weights()
            if as_fit.is_mirrored(self.model) and self._can_take_step():
                # As in `fit`, metrics and slots must exist before a step is traced for replicas.
                self.run_eagerly("train_step")
                snapshot.restore_contents()
            yield

    def _can_take_step(self) -> bool:
        with self.undone():
            return self.run_eagerly("train_step").error is None

    @contextlib.contextmanager
    def without_updates(self) -> Iterator[None]:
        """Makes every optimizer ignore its gradients during the block."""
        idle_methods = dict.fromkeys(("apply", "apply_gradients"), lambda *args, **kwargs: None)
        with contextlib.ExitStack() as stack:
            for optimizer in training.optimizers([self.model, self.outsiders]):
                stack.enter_context(mock.patch.dict(vars(optimizer), idle_methods))
            yield

    def run_eagerly(self, step: str, batch: Tree = None) -> Run:
        """Runs a step on the trial's batch, or on another. The caller wraps it in `undone`."""
        if batch is None:
            batch = self.batch
        run = Run()
        before = Values(variable for variable in self.weights if variable.trainable)
        optimizers = training.optimizers([self.model, self.outsiders])
        steps_before = [training.steps_taken(optimizer) for optimizer in optimizers]
        self._record_eager_step(step, batch, run)
        if run.error:
            return run
        run.moved = [variable for variable in before if before.changed(variable)]
        for optimizer, count in zip(optimizers, steps_before):
            if training.steps_taken(optimizer) != count:
                run.stepped.append(optimizer)
        return run

    def _record_eager_step(self, step: str, batch: Tree, run: Run) -> None:
        with self._recording(run), tracing.eagerly():
            data = tensors.to_tensors(batch)
            logs = as_fit.run(self.model, functools.partial(self._eager_body, step, run), data)
            # Copy the logs: they may be the metrics' own variables, which are about to be restored.
            run.logs = tensors.to_plain(logs)
        # A sparse gradient has its tensor in `values`.
        gradients = [getattr(gradient, "values", gradient) for _, gradient in run.all_gradients()]
        self.devices_used |= devices.used_by_tensors(gradients)

    def _eager_body(self, step: str, run: Run, data: Tree) -> Tree:
        """What each replica runs."""
        logs = blame.call(getattr(self.model, step), data)
        if as_fit.is_first_replica():
            losses = (tf.reduce_sum(tf.cast(loss, tf.float64)) for loss in self.model.losses)
            run.added_losses = float(sum(losses))
        return logs

    def run_compiled(self, step: str) -> Run:
        """Runs a step under XLA, as `fit` does with `jit_compile`. It records only the error."""
        run = Run()
        with self.undone(), recording_error(run):
            as_fit.run_compiled(self.model, step, tensors.to_tensors(self.batch))
        return run

    def run_traced(self, step: str, signature: Tree) -> Run:
        """Traces a step for a tree of `Declared` specs, runs its graph, and undoes that.

        As in `fit`, Keras 3 gets no AutoGraph, unless the step is a `tf.function` itself.
        """
        run = Run()
        method = getattr(self.model, step)
        body = getattr(method, "python_function", method)
        if as_fit.is_mirrored(self.model):
            body = as_fit.step_of(self.model, step)

        labels = None

        def one_step(data: Tree) -> Tree:
            nonlocal labels
            labels = data[1] if self.has_labels else None
            return as_fit.run(self.model, body, data)

        autograph = body is not method or not versions.is_keras_3(self.model)
        function = tf.function(one_step, [tensors.type_specs(signature)], autograph=autograph)
        with self.undone(), tracing.StandIns().active(), self._recording(run):
            run.graph = function.get_concrete_function().graph
            run.kept_alive = [function, *run.graph.variables]
            run.logs = function(tensors.to_tensors(self.batch))
        if not run.error and labels is not None:
            run.flow = flow_of_graph(run.graph, labels, run.backward)
        return run

    @contextlib.contextmanager
    def _recording(self, run: Run) -> Iterator[None]:
        """Records in `run` the block's error, and the first replica's outputs and gradients."""

        def record_outputs(
            layer: keras.Layer, call: Callable[..., Tree], args: Tree, kwargs: Tree
        ) -> Tree:
            outputs = call(*args, **kwargs)
            if as_fit.is_first_replica():
                run.outputs.append((layer, outputs))
            return outputs

        top_layers = [self.model, *layers.sublayers(self.model)]
        recording_outputs = layers.intercepting(top_layers, record_outputs)
        with recording_error(run), _recording_gradients(run), recording_outputs:
            yield


@contextlib.contextmanager
def _recording_gradients(run: Run) -> Iterator[None]:
    take_gradient = tf.GradientTape.gradient

    @tf.autograph.experimental.do_not_convert
    def gradient(
        tape: tf.GradientTape, target: Tree, sources: Tree, *args: Any, **kwargs: Any
    ) -> Tree:
        if not as_fit.is_first_replica():
            return take_gradient(tape, target, sources, *args, **kwargs)
        forward_count = len(_ops_so_far())
        run.taped.update(Variable(variable).key for variable in tape.watched_variables())
        gradients = take_gradient(tape, target, sources, *args, **kwargs)
        pairs = []
        for source, source_gradient in zip(tf.nest.flatten(sources), tf.nest.flatten(gradients)):
            if is_variable(source):
                pairs.append((Variable(source), source_gradient))
        run.gradients.append(pairs)
        run.backward.extend(_ops_so_far()[forward_count:])
        return gradients

    with mock.patch.object(tf.GradientTape, "gradient", gradient):
        yield


def _ops_so_far() -> list[tf.Operation]:
    """The ops of the graph that is being traced. An eager step has none."""
    if tf.executing_eagerly():
        return []
    return tf.compat.v1.get_default_graph().get_operations()


@contextlib.contextmanager
def recording_error(run: Run) -> Iterator[None]:
    """Ends the block at an error that is the model's fault, and keeps that error in `run`."""
    try:
        yield
    except Exception as error:
        blame.raise_unless_model_fault(error)
        devices.refuse_if_out_of_reach(error)
        run.error = error


def wrapped_errors(error: BaseException) -> list[BaseException]:
    """The error and those behind it, also where Keras hides them with `raise ... from None`."""
    errors: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in errors:
        errors.append(link)
        link = link.__context__
    return errors


def _set_to_zero(metric: keras.Metric) -> None:
    for variable in objects.variables_of(objects.reachable(metric)):
        variable.write(tf.zeros_like(variable.hold()))


def scalar_logs(run: Run) -> dict[str, float]:
    """The mean of each numeric log of a step, by path. It is empty if the logs are no dict."""
    if not isinstance(run.logs, dict):
        return {}
    means = {}
    for name, value in tree.leaves(run.logs):
        if value is None:
            continue
        array = tensors.to_array(value)
        if array.dtype != object and array.size:
            means[name] = float(array.astype(float).mean())
    return means


def _outer_variables(function: object) -> dict[str, object]:
    """The globals and closure variables that a function uses, by name."""
    if not inspect.isfunction(function):
        return {}
    closure = inspect.getclosurevars(function)
    return {**closure.globals, **closure.nonlocals}
