"""Finds labels that do not fit the predictions: the step raises, or silently broadcasts them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Iterator, NamedTuple

import numpy as np
import tensorflow as tf

from ..bundle import tree
from ..bundle.tree import Tree
from ..findings.kinds import StepFault
from ..subjects import layers, tensors
from .findings import fault_or_doubt
from .trial import Run, Trial

if TYPE_CHECKING:
    import keras

_SHAPE_ERROR = re.compile(r"(?i)shape|dimension|\brank\b|ndim|broadcast")
_DTYPE_ERROR = re.compile(r"(?i)has type|tensor but is a|dtype|expected \w+ passed")
#: Patterns for the ways in which an error can spell these dtypes.
_DTYPE_SPELLINGS = {"float16": "float16|half", "float32": "float", "float64": "float64|double"}
#: Matches the name of an op inside one of Keras's losses that compare value by value.
_ELEMENTWISE_LOSS = re.compile(
    r"(?i)mean_(squared|absolute)|\b(mse|mae|mape|msle)(_\d+)?\b|huber|log_?cosh"
    r"|binary_\w*crossentropy"
)
#: Matches the name of an op of any replica but the first.
_LATER_REPLICA = re.compile(r"(^|/)replica_[1-9]")
#: Ops whose output says nothing about the values of their input.
_SHAPE_OPS = {"Shape", "Size", "Rank"}
#: Ops whose output is still the label if their first input is.
_PASS_THROUGH_OPS = {"Cast", "Identity", "EnsureShape", "StopGradient"}
_DIFFERENCE_OPS = {"Sub", "SquaredDifference"}


class _Pair(NamedTuple):
    """A label, and the output of the model that it belongs to."""

    #: What a message calls the two.
    title: str
    label: np.ndarray
    output: tf.Tensor


def find_clash(trial: Trial, run: Run, stage: str, detail: str) -> StepFault | None:
    """For a run that raised: the fault, if its error is about a label that does not fit.

    `detail` is the text of that error for the message.
    """
    error_text = str(run.error)
    for title, label, output in _pairs(trial, run):
        shape, dtype = tuple(output.shape), output.dtype.name
        if _dtypes_clash(label.dtype.name, dtype, error_text):
            cause = f"{title} clash: dtype {label.dtype.name} against {dtype}"
            return StepFault("label-dtype", cause, stage, detail)
        if _shapes_clash(label, shape, error_text):
            cause = f"{title} clash: shape {label.shape} against {shape}"
            return StepFault("label-shape", cause, stage, detail)
    return None


def _pairs(trial: Trial, run: Run) -> Iterator[_Pair]:
    """Pairs the labels with the outputs of the last model in the run that has as many of them."""
    labels = list(tree.leaves(trial.batch[1])) if trial.has_labels else []
    for layer, outputs in reversed(run.outputs):
        if not layers.is_model(layer):
            continue
        named_outputs = _named_outputs(layer, outputs)
        if len(named_outputs) != len(labels):
            continue
        outputs_by_name = dict(named_outputs)
        pairs_by_name = all(path in outputs_by_name for path, _ in labels)
        for (path, label), (name_at_position, _) in zip(labels, named_outputs):
            name = path if pairs_by_name else name_at_position
            if isinstance(label, np.ndarray):
                title = f"{_title('label', path)} and {_title('output', name)}"
                yield _Pair(title, label, outputs_by_name[name])
        return


def _named_outputs(model: keras.Model, outputs: Tree) -> list[tuple[str, tf.Tensor]]:
    """Each output tensor after its name: Keras's name for it if there is one, or else its path."""
    by_path = [(path, leaf) for path, leaf in tree.leaves(outputs) if hasattr(leaf, "shape")]
    if isinstance(outputs, dict):
        return by_path
    keras_names = list(getattr(model, "output_names", None) or ())
    if len(keras_names) != len(by_path):
        return by_path
    return [(name, tensor) for name, (_, tensor) in zip(keras_names, by_path)]


def _dtypes_clash(label_dtype: str, output_dtype: str, error_text: str) -> bool:
    """Whether the dtypes differ, and the error is about dtypes and names both of them."""
    if label_dtype == output_dtype or not _DTYPE_ERROR.search(error_text):
        return False
    spellings = [_DTYPE_SPELLINGS.get(dtype, dtype) for dtype in (label_dtype, output_dtype)]
    return all(re.search(spelling, error_text) for spelling in spellings)


def _shapes_clash(label: np.ndarray, output_shape: tuple[int, ...], error_text: str) -> bool:
    """Whether the shapes differ in a way that explains the error."""
    if label.shape == output_shape or not _SHAPE_ERROR.search(error_text):
        return False
    # Single values and class ids may rightly lack the output's last axis. Class ids are blamed
    # only if the error names both shapes.
    lacks_last_axis = label.shape in (output_shape[:-1], (*output_shape[:-1], 1))
    if lacks_last_axis and output_shape[-1:] in ((), (1,)):
        return False
    if lacks_last_axis and label.dtype.kind in "iu":
        return _names_shape(error_text, label.shape) and _names_shape(error_text, output_shape)
    return tensors.rows(label) is not None


def _names_shape(error_text: str, shape: tuple[int, ...]) -> bool:
    """Whether the text has the shape in any spelling, such as `(3, 4)`, `[3,4]` or `[3 4]`."""
    sizes = " ".join(map(str, shape))
    spaced_text = re.sub(r"[\s,]+", " ", error_text)
    return bool(re.search(rf"[(\[]{sizes} ?[)\]]", spaced_text))


def check_broadcasts(run: Run) -> Iterator[StepFault]:
    """Finds labels that broadcast against predictions, in a step traced with known shapes.

    It follows two sets of tensors through the graph: the labels, and the predictions, which are
    all that is computed from variables. It looks at each op that subtracts or multiplies the two.
    """
    if run.graph is None or run.labels is None:
        return
    label_titles = {}
    for path, leaf in tree.leaves(run.labels):
        if hasattr(leaf, "op") and hasattr(leaf, "name"):
            label_titles[leaf.name] = _title("label", path)
    captures = run.graph.internal_captures
    predictions = {tensor.name for tensor in captures if tensor.dtype.name == "resource"}
    for op in _forward_ops(run.graph, run.backward):
        inputs = list(op.inputs)
        if any(tensor.name in predictions for tensor in inputs):
            predictions.update(tensor.name for tensor in op.outputs)
        if inputs[0].name in label_titles and _passes_label_on(op):
            label_titles[op.outputs[0].name] = label_titles[inputs[0].name]
        elif op.type in _DIFFERENCE_OPS or op.type == "Mul":
            for label, prediction in (inputs, inputs[::-1]):
                if label.name in label_titles and prediction.name in predictions:
                    yield from _check_op(op, label_titles[label.name], label, prediction)


def _forward_ops(graph: tf.Graph, backward: list[tf.Operation]) -> Iterator[tf.Operation]:
    """The ops of the first replica that compute values from other tensors, without gradients."""
    backward_names = {op.name for op in backward}
    for op in graph.get_operations():
        if op.name in backward_names or _LATER_REPLICA.search(op.name):
            continue
        if len(op.inputs) > 0 and op.type not in _SHAPE_OPS:
            yield op


def _is_in_keras_loss(op: tf.Operation) -> bool:
    return bool(_ELEMENTWISE_LOSS.search(op.name))


def _passes_label_on(op: tf.Operation) -> bool:
    if op.type in ("ExpandDims", "Squeeze"):
        return _is_in_keras_loss(op)
    return op.type in _PASS_THROUGH_OPS


def _check_op(
    op: tf.Operation, label_title: str, label: tf.Tensor, prediction: tf.Tensor
) -> Iterator[StepFault]:
    """Yields a finding if an op that combines a label with a prediction broadcasts either."""
    shapes = [label.shape, prediction.shape, op.outputs[0].shape]
    if not all(shape.is_fully_defined() for shape in shapes):
        return
    label_size, prediction_size, result_size = (shape.num_elements() for shape in shapes)
    broadcasts_both = result_size > max(label_size, prediction_size)
    # Broadcasting one side can be intended. In a product it may apply a mask, which is not
    # reported. In a difference it may be a quantile loss with many columns, which is a doubt.
    is_certain = broadcasts_both or _is_in_keras_loss(op)
    if not broadcasts_both and label_size == prediction_size:
        return
    if not is_certain and op.type not in _DIFFERENCE_OPS:
        return
    label_shape, prediction_shape, result_shape = (tuple(shape.as_list()) for shape in shapes)
    against = f"predictions of shape {prediction_shape} to {result_shape}"
    cause = f"{label_title} of shape {label_shape} broadcasts against {against}, in {op.name}"
    yield fault_or_doubt("label-broadcast", cause, is_certain=is_certain)


def _title(noun: str, path: str) -> str:
    return f"{noun} {path!r}" if path else f"the {noun}"
