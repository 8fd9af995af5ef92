"""`tf_train_step`: tries one step of training and of evaluation, and says what is wrong."""

from __future__ import annotations

import dis
import inspect
import re
from dataclasses import replace
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from .. import options, versions
from ..bundle import tree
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
from ..subjects.state import as_fit, training
from ..subjects.variables import Variable
from . import evaluation, findings, gradients, labels, sparse
from .trial import Run, Trial

__tracebackhide__ = True


def check(
    model: Any, given: Any, targets: Any, weights: Any, allow: Any, request: Request
) -> Report:
    request = replace(request, allow=options.finding_ids(allow, findings.IDS))
    request, used = placement.resolved(request, model), set()
    with leaving_no_trace(request):
        if isinstance(model, tf.Tensor):
            found = list(_of_graph_loss(model))
        else:
            model = adapt.build(model)[0] if is_builder(model) else model
            privacy.guard(model)
            trial = _trial(model, given, targets, weights)
            with trial.built():
                found = list(_of_model(trial))
            used = trial.devices_used
        strayed = devices.strayed(request.named_device, used)
        found += [StepFault(None, strayed)] if strayed else []
        flavour = versions.keras_flavour(model)
        setting = str(versions.runtime(flavour, with_keras=flavour is not None))
    return findings.report(found, request, setting)


def _trial(model: Any, given: Any, targets: Any, sample_weight: Any) -> Trial:
    subject = KerasModel(model)
    training.require_compiled(subject, "tf_train_step")
    if not versions.has_train_step() or not tf.executing_eagerly():
        needs = "tf_train_step needs eager execution and TensorFlow 2.2 for a model"
        raise UsageError(f"{needs}; in graph mode pass the loss")
    if given is None:
        raise UsageError("tf_train_step needs a batch of inputs")
    given, dataset_targets, dataset_weight = inputs.unpack(given)
    targets = dataset_targets if targets is None else targets
    x = inputs.conformed(subject, inputs.plain(given))
    batch = training.pack(
        subject, x, targets, dataset_weight if sample_weight is None else sample_weight
    )
    return Trial(subject, batch, has_labels=targets is not None)


def _of_model(trial: Trial) -> Iterator[StepFault]:
    yield from _unused_compile_arguments(trial)
    eager = _eager_step(trial)
    known_shapes, free_shapes = _signatures(trial)
    traced = [] if trial.model.run_eagerly else [trial.traced("train_step", known_shapes)]
    if eager.error and all(run.error for run in traced):
        yield from _failed_step(trial, eager, traced)
        return
    if traced and not traced[0].error and free_shapes is not None:
        traced.append(trial.traced("train_step", free_shapes))
    if traced and traced[-1].error:
        cause = "train_step runs eagerly, but fails when traced"
        if "`merge_call` called while defining a new graph" in str(traced[-1].error):
            cause += ": under a distribution strategy it must not be a tf.function of its own"
        if len(traced) > 1:
            cause += " with an unknown batch size, as when the last batch is smaller"
        yield StepFault("step-not-traceable", cause, error=messages.describe(traced[-1].error))
    elif traced and as_fit.uses_xla(trial.model):
        yield from evaluation.under_xla(trial, "train_step", "train")
    graphs = [run for run in traced or [trial.traced("train_step", known_shapes)] if not run.error]
    if graphs:
        yield from labels.broadcasts(graphs[0])
        backward, sizes = graphs[-1].backward, graphs[0].graph
        yield from sparse.densified(backward, lambda op: _variable_name(trial, op), sizes)
    if eager.error:
        return
    for check_of_run in (gradients.non_finite, gradients.missing, gradients.idle_optimizer):
        yield from check_of_run(trial, eager)
    signature = (free_shapes or known_shapes) if traced and not traced[-1].error else None
    yield from evaluation.findings(trial, eager, signature)
    has_call = trial.subject.declared() is not None or trial.is_custom("call")
    if not has_call and trial.is_custom("train_step"):
        name = type(trial.model).__name__
        cause = f"{name} has no call(), so predict() raises NotImplementedError"
        yield StepDoubt("missing-call", cause)


def _eager_step(trial: Trial) -> Run:
    """With loss scaling the first gradients overflow by design, until the scale has come down."""
    scales_loss = training.scales_loss([trial.model, trial.outsiders])
    with trial.undone():
        for _ in range(training.MOST_SKIPPED_STEPS if scales_loss else 1):
            run = trial.eager("train_step")
            if run.error or not gradients.overflowing(trial, run):
                break
    return run


def _failed_step(trial: Trial, eager: Run, traced: list[Run]) -> Iterator[StepFault]:
    assert eager.error is not None
    if trial.subject.declared() is not None or trial.is_custom("call"):
        try:
            with trial.undone():
                trial.subject.call(trial.batch[0] if type(trial.batch) is tuple else trial.batch)
        except Exception as error:
            blame.raise_unless_model_fault(error)
            if not eager.outputs and type(error) is type(eager.error):
                problem = messages.one_line(error)
                raise UsageError(f"the model rejects its inputs: {problem}") from None
    if not trial.has_labels and _needs_targets(trial):
        raise UsageError(
            "the model's training step needs targets: pass them, or a dataset of (x, y)"
        )
    detail = messages.describe(eager.error)
    if traced and traced[0].error:
        detail += f"\nwhen traced: {messages.one_line(traced[0].error)}"
    found = labels.clash(trial, eager, "train", detail)
    # A step also fails if the optimizer gets no gradient at all.
    has_none = all(gradient is None for taken in eager.gradients for _, gradient in taken)
    unreached = [replace(one, error=detail) for one in gradients.missing(trial, eager) if has_none]
    yield found or next(iter(unreached), StepFault(None, "the training step fails", error=detail))


def _needs_targets(trial: Trial) -> bool:
    """For a step that fails without any. One of the project's is tried with the model's outputs."""
    if not trial.is_custom("train_step"):
        return bool(getattr(trial.model, "loss", None))
    inputs = trial.batch[0] if type(trial.batch) is tuple else trial.batch
    with blame.ignoring_model_errors(), trial.undone():
        outputs = trial.subject.call(inputs)
        classes = tree.map_leaves(lambda scores: blame.call(np.argmax, scores, -1), outputs)
        for targets in (outputs, classes):
            if trial.eager("train_step", (inputs, targets)).error is None:
                return True
    return False


def _signatures(trial: Trial) -> tuple[Any, Any]:
    """The batch's own shapes; and, where the batch size is free, those that `fit` may trace."""
    batch, declared = trial.batch, trial.subject.declared()
    known = signature_of(batch, None, None)
    promised = [spec.shape for _, spec in tree.leaves(declared)] if declared is not None else []
    if promised and all(shape and shape[0] is not None for shape in promised):
        return known, None
    free = signature_of(batch, None, None)
    specs = [spec for _, spec in tree.leaves(free) if not tree.is_constant(spec) and spec.shape]
    for spec, shape in zip(specs, promised + [None] * len(specs)):
        fits = shape is not None and len(shape) == len(spec.shape)
        spec.shape = shape if fits else (None, *spec.shape[1:])
    return known, free


def _unused_compile_arguments(trial: Trial) -> Iterator[StepFault]:
    if not trial.is_custom("compile"):
        return
    code = inspect.unwrap(type(trial.model).compile).__code__
    is_load = re.compile("LOAD_(FAST|DEREF|CLOSURE)").search
    loads = (op.argval for op in dis.get_instructions(code) if is_load(op.opname))
    read = set(tf.nest.flatten(list(loads)))
    arguments = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    unused = [name for name in arguments if name not in read]
    if unused:
        cause = f"compile() never reads {', '.join(map(repr, unused))}"
        yield StepDoubt("unused-compile-argument", cause)


def _variable_name(trial: Trial, op: Any) -> str:
    variable = sparse.variable_behind(op)
    if variable is None:
        return str(op.name)
    return next((one.name for one in trial.weights if one.raw is variable), Variable(variable).name)


def _of_graph_loss(loss: Any) -> Iterator[StepFault]:
    if hasattr(loss, "numpy"):
        raise UsageError(
            "tf_train_step: an eager loss has no graph; pass the model, or a graph-mode loss"
        )
    with copied_graph(loss.graph) as graph:
        variables, known = tf.compat.v1.trainable_variables(), len(graph.get_operations())
        if not variables:
            raise UsageError("tf_train_step: the loss's graph has no trainable variable")
        found = tf.gradients(graph.get_tensor_by_name(loss.name), variables)
        backward = graph.get_operations()[known:]
    yield from sparse.densified(backward, lambda op: (op.inputs[0].op if op.inputs else op).name)
    idle = [Variable(variable) for variable, gradient in zip(variables, found) if gradient is None]
    forward = {op.name for op in sparse.upstream_of([graph.get_tensor_by_name(loss.name)])}
    has_none = len(idle) == len(variables)
    read = {variable.key for variable in idle if has_none or variable.raw.op.name in forward}
    yield from gradients.without_gradient(idle, read)
