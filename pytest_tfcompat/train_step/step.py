"""The entry point of `tf_train_step`: which steps it tries, and in what order."""

from __future__ import annotations

import dis
import inspect
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Iterator

import numpy as np
import tensorflow as tf

from .. import options, versions
from ..bundle import tree
from ..bundle.tree import Tree
from ..errors import blame, messages
from ..findings.kinds import StepDoubt, StepFault
from ..pipeline import placement
from ..pipeline.request import Request, is_builder
from ..pipeline.surroundings import leaving_no_trace
from ..results import Report, UsageError
from ..subjects import devices, inputs
from ..subjects.description import privacy
from ..subjects.flat import signature_of
from ..subjects.kinds import adapt
from ..subjects.kinds.keras_model import KerasModel
from ..subjects.kinds.session import copied_graph
from ..subjects.state import training
from ..subjects.variables import Variable
from . import evaluation, findings, gradients, labels, sparse
from .trial import Run, Trial, wrapped_errors

if TYPE_CHECKING:
    import keras

__tracebackhide__ = True

#: Matches the names of the bytecode instructions that read a local variable.
_LOADS_LOCAL = re.compile("LOAD_(FAST|DEREF|CLOSURE)")


def check(
    model: Any, given: Tree, targets: Tree, weights: Tree, allow: object, request: Request
) -> Report:
    """Checks one training step, and leaves the model as it was.

    Args:
        model: A compiled Keras model, a builder of one, or the loss tensor of graph-mode code.
        given: A batch of inputs, or a dataset, which may hold the targets and sample weights too.
        targets: The labels of the batch, or None.
        weights: The sample weights of the batch, or None.
        allow: The ids of findings that are intended.
        request: The device, and the other settings of the check.
    """
    request = replace(request, allow=options.finding_ids(allow, findings.IDS))
    request = placement.resolved(request, model)
    devices_used: set[str] = set()
    with leaving_no_trace(request):
        if isinstance(model, tf.Tensor):
            faults = list(_check_graph_loss(model))
        else:
            if is_builder(model):
                model = adapt.build(model)[0]
            privacy.guard(model)
            trial = _new_trial(model, given, targets, weights)
            with trial.built():
                faults = list(_check_model(trial))
            devices_used = trial.devices_used
        wrong_device = devices.wrong_device_message(request.named_device, devices_used)
        if wrong_device:
            faults.append(StepFault(None, wrong_device))
        flavour = versions.keras_flavour(model)
        runtime = versions.runtime(flavour, with_keras=flavour is not None)
    return findings.report(faults, request, str(runtime))


def _new_trial(model: keras.Model, given: Tree, targets: Tree, sample_weight: Tree) -> Trial:
    """Checks the user's arguments, and packs them into the batch that `fit` would pass."""
    subject = KerasModel(model)
    training.require_compiled(subject, "tf_train_step")
    if not versions.has_train_step() or not tf.executing_eagerly():
        problem = "tf_train_step needs eager execution and TensorFlow 2.2 for a model"
        raise UsageError(f"{problem}; in graph mode pass the loss")
    if given is None:
        raise UsageError("tf_train_step needs a batch of inputs")
    given, dataset_targets, dataset_weight = inputs.unpack(given)
    if targets is None:
        targets = dataset_targets
    if sample_weight is None:
        sample_weight = dataset_weight
    model_inputs = inputs.conformed(subject, inputs.plain(given))
    batch = training.pack(subject, model_inputs, targets, sample_weight)
    return _trial_class(subject.backend)(subject, batch, has_labels=targets is not None)


def _trial_class(backend: str | None) -> type[Trial]:
    # Each of these modules imports its backend, which may not be installed.
    if backend == "jax":
        from .on_jax import JaxTrial

        return JaxTrial
    if backend == "torch":
        from .on_torch import TorchTrial

        return TorchTrial
    return Trial


def _check_model(trial: Trial) -> Iterator[StepFault]:
    """Runs `train_step` eagerly, traced with the batch's shapes, and traced for any batch size."""
    yield from _check_compile_arguments(trial)
    eager = _run_eager_step(trial)
    known_shapes, free_shapes = _signatures(trial)
    traced = []
    if trial.fit_traces():
        traced.append(trial.run_traced("train_step", known_shapes))
    if eager.error and all(run.error for run in traced):
        yield _fault_of_failed_step(trial, eager, traced)
        return

    if traced:
        if not traced[0].error and free_shapes is not None:
            traced.append(trial.run_traced("train_step", free_shapes))
        yield from _check_tracing(trial, traced)
        yield from _check_graphs(trial, traced)
    else:
        # `fit` never traces this model, so a failure to trace is no fault. A graph is still read.
        yield from _check_graphs(trial, [trial.run_traced("train_step", known_shapes)])
    if eager.error:
        return

    yield from gradients.check_finite(trial, eager)
    yield from gradients.check_missing(trial, eager)
    yield from gradients.check_optimizer(trial, eager)
    yield from trial.own_faults(eager)
    test_signature = None
    if traced and not traced[-1].error:
        test_signature = free_shapes or known_shapes
    yield from evaluation.check(trial, eager, test_signature)
    if not _has_call(trial) and trial.is_custom("train_step"):
        name = type(trial.model).__name__
        cause = f"{name} has no call(), so predict() raises NotImplementedError"
        yield StepDoubt("missing-call", cause)


def _check_compile_arguments(trial: Trial) -> Iterator[StepFault]:
    """Yields a doubt if the project's own `compile()` never reads one of its arguments."""
    if not trial.is_custom("compile"):
        return
    code = inspect.unwrap(type(trial.model).compile).__code__
    read_names = set()
    for instruction in dis.get_instructions(code):
        if _LOADS_LOCAL.search(instruction.opname):
            # From Python 3.13, one instruction can load two variables, and names them in a tuple.
            read_names.update(tf.nest.flatten(instruction.argval))
    arguments = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    unused = [name for name in arguments if name not in read_names]
    if unused:
        cause = f"compile() never reads {', '.join(map(repr, unused))}"
        yield StepDoubt("unused-compile-argument", cause)


def _run_eager_step(trial: Trial) -> Run:
    """Runs `train_step` once, or with loss scaling until its gradients are finite.

    With loss scaling, the first gradients overflow by design, until the scale has come down.
    """
    scales_loss = training.scales_loss([trial.model, trial.outsiders])
    most_steps = training.MOST_SKIPPED_STEPS if scales_loss else 1
    with trial.undone():
        for _ in range(most_steps):
            run = trial.run_eagerly("train_step")
            if run.error or not gradients.with_non_finite_gradient(trial, run):
                break
    return run


def _signatures(trial: Trial) -> tuple[Tree, Tree | None]:
    """Two signatures for the batch: with its own shapes, and with those that `fit` may trace.

    The second has the shapes that the model declares, or else just a free batch size. It is None
    if the model declares a fixed batch size, and on JAX, which traces anew for each shape.
    """
    declared = trial.subject.declared()
    known = signature_of(trial.batch, None, None)
    if trial.subject.backend:
        return known, None
    declared_shapes = []
    if declared is not None:
        declared_shapes = [spec.shape for _, spec in tree.leaves(declared)]
    if declared_shapes and all(shape and shape[0] is not None for shape in declared_shapes):
        return known, None
    free = signature_of(trial.batch, None, None)
    specs = [spec for _, spec in tree.leaves(free) if not tree.is_constant(spec) and spec.shape]
    for index, spec in enumerate(specs):
        # The inputs come first in the batch. Targets and sample weights have no declared shape.
        declared_shape = declared_shapes[index] if index < len(declared_shapes) else None
        if declared_shape is not None and len(declared_shape) == len(spec.shape):
            spec.shape = declared_shape
        else:
            spec.shape = (None, *spec.shape[1:])
    return known, free


def _check_tracing(trial: Trial, traced: list[Run]) -> Iterator[StepFault]:
    """`traced` has the run with known shapes, and then that with a free batch size, if any."""
    error = traced[-1].error
    if error:
        cause = "train_step runs eagerly, but fails when traced"
        if "`merge_call` called while defining a new graph" in str(error):
            cause += ": under a distribution strategy it must not be a tf.function of its own"
        if len(traced) > 1:
            cause += " with an unknown batch size, as when the last batch is smaller"
        yield StepFault("step-not-traceable", cause, error=messages.describe(error))
    else:
        yield from evaluation.check_under_xla(trial, "train_step", "train")


def _check_graphs(trial: Trial, traced: list[Run]) -> Iterator[StepFault]:
    """Looks for the faults that show in the graph of a traced step."""
    working = [run for run in traced if not run.error]
    if not working:
        return
    with_known_shapes, most_general = working[0], working[-1]
    if with_known_shapes.flow:
        yield from labels.check_broadcasts(with_known_shapes.flow)
    if trial.subject.backend:  # Only TensorFlow has sparse gradients.
        return
    yield from sparse.check_densified(
        most_general.backward, lambda op: _variable_name(trial, op), with_known_shapes.graph
    )


def _variable_name(trial: Trial, op: tf.Operation) -> str:
    """The name of the variable that an op reads. If that is unknown, the op's own name."""
    variable = sparse.variable_behind(op)
    if variable is None:
        return str(op.name)
    for weight in trial.weights:
        if weight.raw is variable:
            return weight.name
    return Variable(variable).name


def _fault_of_failed_step(trial: Trial, eager: Run, traced: list[Run]) -> StepFault:
    """Explains a step that raised however it was run. Raises a UsageError if the batch is wrong."""
    assert eager.error is not None
    if _has_call(trial):
        _refuse_rejected_inputs(trial, eager)
    if not trial.has_labels and _needs_targets(trial):
        remedy = "pass them, or a dataset of (x, y)"
        raise UsageError(f"the model's training step needs targets: {remedy}")
    detail = messages.describe(eager.error)
    if traced and traced[0].error:
        detail += f"\nwhen traced: {messages.one_line(traced[0].error)}"
    clash = labels.find_clash(trial, eager, "train", detail)
    missing_gradients = list(gradients.check_missing(trial, eager))
    if clash:
        return clash
    # A step also fails if the optimizer gets no gradient at all.
    if missing_gradients and all(gradient is None for _, gradient in eager.all_gradients()):
        return replace(missing_gradients[0], error=detail)
    return trial.fault_of_error(eager.error, detail)


def _refuse_rejected_inputs(trial: Trial, failed: Run) -> None:
    """Raises a UsageError if the step failed only because the model does not take these inputs."""
    try:
        with trial.undone():
            trial.subject.call(_inputs_of_batch(trial))
    except Exception as error:
        blame.raise_unless_model_fault(error)
        # On JAX and PyTorch, Keras wraps the error of the call with which it builds a model.
        assert failed.error is not None
        links = wrapped_errors(failed.error) if trial.subject.backend else [failed.error]
        if not failed.outputs and type(error) in map(type, links):
            raise UsageError(f"the model rejects its inputs: {messages.one_line(error)}") from None


def _needs_targets(trial: Trial) -> bool:
    """Whether a step that has failed without targets would work with some.

    Keras's own step needs them if the model has a loss. The project's own is tried with the model's
    outputs as targets, and then with their top classes.
    """
    if not trial.is_custom("train_step"):
        return bool(getattr(trial.model, "loss", None))
    model_inputs = _inputs_of_batch(trial)
    with blame.ignoring_model_errors(), trial.undone():
        outputs = trial.subject.call(model_inputs)
        classes = tree.map_leaves(lambda scores: blame.call(np.argmax, scores, -1), outputs)
        for targets in (outputs, classes):
            if trial.run_eagerly("train_step", (model_inputs, targets)).error is None:
                return True
    return False


def _has_call(trial: Trial) -> bool:
    return trial.subject.declared() is not None or trial.is_custom("call")


def _inputs_of_batch(trial: Trial) -> Tree:
    """A batch is a plain tuple that starts with the inputs, or it is the inputs alone."""
    if type(trial.batch) is tuple:
        return trial.batch[0]
    return trial.batch


def _check_graph_loss(loss: tf.Tensor) -> Iterator[StepFault]:
    """For graph-mode code: takes the gradients of a loss in a copy of its graph, and reads them."""
    if hasattr(loss, "numpy"):
        remedy = "pass the model, or a graph-mode loss"
        raise UsageError(f"tf_train_step: an eager loss has no graph; {remedy}")
    with copied_graph(loss.graph) as graph:
        variables = tf.compat.v1.trainable_variables()
        forward_count = len(graph.get_operations())
        if not variables:
            raise UsageError("tf_train_step: the loss's graph has no trainable variable")
        copied_loss = graph.get_tensor_by_name(loss.name)
        loss_gradients = tf.gradients(copied_loss, variables)
        backward = graph.get_operations()[forward_count:]
    yield from sparse.check_densified(backward, _graph_variable_name)

    unreached = []
    for variable, gradient in zip(variables, loss_gradients):
        if gradient is None:
            unreached.append(Variable(variable))
    forward_names = {op.name for op in sparse.upstream_of([copied_loss])}
    # If no variable got a gradient, none of them is excused as unused.
    needed = unreached
    if len(unreached) < len(variables):
        needed = [variable for variable in unreached if variable.raw.op.name in forward_names]
    yield from gradients.without_gradient(unreached, {variable.key for variable in needed})


def _graph_variable_name(op: tf.Operation) -> str:
    """The name of the variable that an op of a plain graph reads, or that it is itself."""
    if op.inputs:
        return op.inputs[0].op.name
    return op.name
