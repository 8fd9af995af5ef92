"""Labels that do not fit the predictions: the step raises, or silently broadcasts them."""

from __future__ import annotations

import re
from typing import Any, Iterator

import numpy as np

from ..bundle import tree
from ..findings.kinds import StepFault
from ..subjects import layers, tensors
from .findings import fault_if
from .trial import Run, Trial

_SHAPE_ERROR = re.compile(r"(?i)shape|dimension|\brank\b|ndim|broadcast")
_DTYPE_ERROR = re.compile(r"(?i)has type|tensor but is a|dtype|expected \w+ passed")
_DTYPE_SPELLINGS = {"float16": "float16|half", "float32": "float", "float64": "float64|double"}
_ELEMENTWISE_LOSS = re.compile(
    r"(?i)mean_(squared|absolute)|\b(mse|mae|mape|msle)(_\d+)?\b|huber|log_?cosh"
    r"|binary_\w*crossentropy"
)
_UNCHANGED = {"Cast", "Identity", "EnsureShape", "StopGradient"}
_DIFFERENCES = {"Sub", "SquaredDifference"}


def clash(trial: Trial, run: Run, stage: str, detail: str) -> StepFault | None:
    """The label and the output that a failed step's error is about."""
    text = str(run.error)
    for name, label, output_name, output in _pairs(trial, run):
        shape, dtype = tuple(output.shape), output.dtype.name
        pair = f"{name} and {output_name}"
        spellings = (_DTYPE_SPELLINGS.get(one, one) for one in (label.dtype.name, dtype))
        mentions = all(re.search(spelling, text) for spelling in spellings)
        if label.dtype.name != dtype and mentions and _DTYPE_ERROR.search(text):
            cause = f"{pair} clash: dtype {label.dtype.name} against {dtype}"
            return StepFault("label-dtype", cause, stage=stage, error=detail)
        if _shapes_clash(label, shape, text):
            cause = f"{pair} clash: shape {label.shape} against {shape}"
            return StepFault("label-shape", cause, stage=stage, error=detail)
    return None


def broadcasts(run: Run) -> Iterator[StepFault]:
    """Labels that broadcast against predictions, in a graph traced with known shapes."""
    if run.labels is None:
        return
    tensors_by_path = (pair for pair in tree.leaves(run.labels) if hasattr(pair[1], "op"))
    labels = {one.name: _title("label", at) for at, one in tensors_by_path if hasattr(one, "name")}
    learned = {one.name for one in run.graph.internal_captures if one.dtype.name == "resource"}
    backward = {op.name for op in run.backward}
    for op in run.graph.get_operations():
        names = [tensor.name for tensor in op.inputs]
        is_aside = op.name in backward or re.search(r"(^|/)replica_[1-9]", op.name)
        if is_aside or not names or op.type in ("Shape", "Size", "Rank"):
            continue
        if any(name in learned for name in names):
            learned.update(tensor.name for tensor in op.outputs)
        in_keras_loss = bool(_ELEMENTWISE_LOSS.search(op.name))
        reshapes = in_keras_loss and op.type in ("ExpandDims", "Squeeze")
        if names[0] in labels and (op.type in _UNCHANGED or reshapes):
            labels[op.outputs[0].name] = labels[names[0]]
        elif op.type in (*_DIFFERENCES, "Mul"):
            for label, prediction in (list(op.inputs), list(op.inputs)[::-1]):
                if label.name in labels and prediction.name in learned:
                    yield from _judge(op, labels[label.name], label, prediction, in_keras_loss)


def _judge(
    op: Any, title: str, label: Any, prediction: Any, in_keras_loss: bool
) -> Iterator[StepFault]:
    shapes = [tensor.shape for tensor in (label, prediction, op.outputs[0])]
    if not all(shape.is_fully_defined() for shape in shapes):
        return
    of_label, of_prediction, of_result = (shape.num_elements() for shape in shapes)
    both_stretch = of_result > max(of_label, of_prediction)
    # Stretching one side can be meant: a mask is multiplied in, a quantile loss has many columns.
    one_stretches = of_label != of_prediction and (op.type in _DIFFERENCES or in_keras_loss)
    if both_stretch or one_stretches:
        one, other, result = (tuple(shape.as_list()) for shape in shapes)
        against = f"predictions of shape {other} to {result}"
        cause = f"{title} of shape {one} broadcasts against {against}, in {op.name}"
        yield fault_if(both_stretch or in_keras_loss)("label-broadcast", cause)


def _pairs(trial: Trial, run: Run) -> Iterator[tuple[str, Any, str, Any]]:
    """Labels with the outputs of the last whole model that the step ran."""
    labels = list(tree.leaves(trial.batch[1])) if trial.has_labels else []
    for layer, outputs in reversed(run.outputs):
        found = [(path, one) for path, one in tree.leaves(outputs) if hasattr(one, "shape")]
        if not layers.is_model(layer) or len(found) != len(labels):
            continue
        names = list(getattr(layer, "output_names", None) or ())
        if len(names) != len(found) or isinstance(outputs, dict):
            names = [path for path, _ in found]
        by_name = dict(zip(names, (one for _, one in found)))
        by_position = not {path for path, _ in labels} <= by_name.keys()
        for (path, label), name in zip(labels, names):
            name = name if by_position else path
            if isinstance(label, np.ndarray):
                yield _title("label", path), label, _title("output", name), by_name[name]
        return


def _shapes_clash(label: np.ndarray, shape: tuple[Any, ...], text: str) -> bool:
    if label.shape == shape or not _SHAPE_ERROR.search(text):
        return False
    # Class ids and single values may lack the output's last axis. Then the error must name both.
    lacks_axis = label.shape in (shape[:-1], (*shape[:-1], 1))
    if lacks_axis and (shape[-1] == 1 or label.dtype.kind in "iu"):
        numbers = re.sub(r"[\s,]+", " ", text)
        spelt = (rf"[(\[]{' '.join(map(str, one))} ?[)\]]" for one in (label.shape, shape))
        return shape[-1] != 1 and all(re.search(pattern, numbers) for pattern in spelt)
    return tensors.rows(label) is not None


def _title(noun: str, path: str) -> str:
    return f"{noun} {path!r}" if path else f"the {noun}"
