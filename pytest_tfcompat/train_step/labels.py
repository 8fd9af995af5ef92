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
from .flow import Flow, Kind, Op, Value
from .trial import Run, Trial

if TYPE_CHECKING:
    import keras

_SHAPE_ERROR = re.compile(r"(?i)shape|dimension|\brank\b|ndim|broadcast")
_DTYPE_ERROR = re.compile(r"(?i)has type|tensor but is a|dtype|expected \w+ passed|scalar type")
#: Patterns for the ways in which an error can spell these dtypes.
_DTYPE_SPELLINGS = {
    "float16": "float16|[hH]alf",
    "float32": "[fF]loat",
    "float64": "float64|[dD]ouble",
    "int32": r"int32|\bInt\b",
    "int64": "int64|Long",
}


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


def check_broadcasts(flow: Flow) -> Iterator[StepFault]:
    """Finds labels that broadcast against predictions, in a step with known shapes.

    It follows two sets of tensors through the ops: the labels, and the predictions, which are
    all that is computed from variables. It looks at each op that subtracts or multiplies the two.
    """
    label_titles = {key: _title("label", path) for key, path in flow.labels.items()}
    predictions = set(flow.variables)
    for op in flow.ops:
        if any(value.key in predictions for value in op.inputs):
            predictions.update(value.key for value in op.outputs)
        if op.kind is Kind.PASSES_ON and op.inputs[0].key in label_titles:
            label_titles[op.outputs[0].key] = label_titles[op.inputs[0].key]
        elif op.kind in (Kind.DIFFERENCE, Kind.PRODUCT) and len(op.inputs) == 2:
            for label, prediction in (op.inputs, op.inputs[::-1]):
                if label.key in label_titles and prediction.key in predictions:
                    yield from _check_op(op, label_titles[label.key], label, prediction)


def _check_op(op: Op, label_title: str, label: Value, prediction: Value) -> Iterator[StepFault]:
    """Yields a finding if an op that combines a label with a prediction broadcasts either."""
    if label.shape is None or prediction.shape is None:
        return
    shapes = [label.shape, prediction.shape]
    result_shape = tuple(tf.broadcast_static_shape(*map(tf.TensorShape, shapes)).as_list())
    label_size, prediction_size, result_size = map(np.prod, [*shapes, result_shape])
    broadcasts_both = bool(result_size > max(label_size, prediction_size))
    # Broadcasting one side can be intended. In a product it may apply a mask, which is not
    # reported. In a difference it may be a quantile loss with many columns, which is a doubt.
    is_certain = broadcasts_both or op.in_library_loss
    if not broadcasts_both and label_size == prediction_size:
        return
    if not is_certain and op.kind is not Kind.DIFFERENCE:
        return
    against = f"predictions of shape {prediction.shape} to {result_shape}"
    cause = f"{label_title} of shape {label.shape} broadcasts against {against}, in {op.name}"
    yield fault_or_doubt("label-broadcast", cause, is_certain=is_certain)


def _title(noun: str, path: str) -> str:
    return f"{noun} {path!r}" if path else f"the {noun}"
