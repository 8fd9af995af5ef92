"""The trials of the activations and the losses."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from .trial import Trial, magnitudes, noise, one_at_a_time, padding

_ACTIVATION_VALUES: dict[str, list[Any]] = {
    "alpha": [0.3],
    "approximate": [True],
    "axis": [1, (1, 2)],
    "max_value": [1.5],
    "threshold": [0.5, -0.5],
}
_LOSS_VALUES: dict[str, list[Any]] = {
    "alpha": [0.6],
    "apply_class_balancing": [True],
    "axis": [0, 1],
    "delta": [0.3],
    "from_logits": [True],
    "gamma": [1.5],
    "ignore_class": [0],
    "label_smoothing": [0.2],
    "reduction": ["sum", "none", "sum_over_batch_size", "auto"],
}
_ROWS, _STEPS, _CLASSES = 4, 6, 3


def activation_trials(name: str, accepted: list[str]) -> Iterator[Trial]:
    for arguments in one_at_a_time(accepted, _ACTIVATION_VALUES):
        for given, inputs in magnitudes([(_ROWS, _STEPS, _CLASSES)]):
            yield Trial(f"activations.{name}", arguments, given, inputs)


def loss_trials(name: str, accepted: list[str]) -> Iterator[Trial]:
    subject, is_class = f"losses.{name}", name[0].isupper()
    each = one_at_a_time(accepted, _LOSS_VALUES)
    each += [{**one, "from_logits": True} for one in each[1:] if "from_logits" in accepted]
    for arguments in each:
        logits = arguments.get("from_logits", False)
        for given, inputs in _labelled(name.lower(), logits).items():
            yield Trial(subject, arguments, given, inputs)
            for weights in _sample_weights(given) if is_class else ():
                yield Trial(subject, arguments, given, inputs, call={"sample_weight": weights})
            if is_class and given == "sequences":
                mask = padding(_ROWS, _STEPS)
                yield Trial(subject, arguments, "padded", inputs, masks=[None, mask])
                yield Trial(subject, arguments, "all padding", inputs, masks=[None, mask & False])
                call = {"sample_weight": abs(noise(mask.shape))}
                yield Trial(subject, arguments, "padded", inputs, call, masks=[None, mask])


def _sample_weights(given: str) -> list[Any]:
    shapes = {
        "rows": [(), (_ROWS,), (_ROWS, 1)],
        "sequences": [(_ROWS,), (_ROWS, 1), (_ROWS, _STEPS)],
        "rank-1 labels": [(_ROWS,)],
        "two vectors": [(_ROWS,)],
    }
    return [abs(noise(shape, "weights")) if shape else 0.7 for shape in shapes.get(given, ())]


def _labelled(name: str, logits: bool) -> dict[str, list[np.ndarray]]:
    """Labels and predictions, of the kind that this loss is for."""
    is_sparse, is_categorical = "sparse" in name, "categorical" in name
    wants_probabilities = not logits and any(one in name for one in ("entropy", "kl", "poisson"))

    def pair(shape: tuple[int, ...], factor: float = 2) -> list[np.ndarray]:
        drawn, scores = noise(shape, "labels"), np.float32(factor) * noise(shape, "scores")
        if is_categorical:
            classes = drawn.argmax(-1)
            labels = classes if is_sparse else np.eye(shape[-1], dtype="float32")[classes]
        else:
            is_binary = any(one in name for one in ("entropy", "kl", "poisson", "hinge"))
            labels = (drawn > 0).astype("float32") if is_binary else np.float32(factor) * drawn
        if wants_probabilities and is_categorical:
            scores = np.exp(scores - scores.max(-1, keepdims=True))
            scores /= scores.sum(-1, keepdims=True)
        elif wants_probabilities:
            scores = (1 + np.tanh(scores / 2)) / 2
        return [labels, scores]

    rows = _ROWS, _CLASSES
    labels, scores = pair(rows)
    found = {
        "rows": [labels, scores],
        "sequences": pair((_ROWS, _STEPS, _CLASSES)),
        "large": pair(rows, 200),
        "tiny": pair(rows, 1e-7),
        "zeros": pair(rows, 0),
        "integer labels": [labels.astype("int32"), scores],
        "halved scores": [labels, scores / 2],
    }
    if is_sparse:
        return {**found, "a column of labels": [labels[:, None].astype("float32"), scores]}
    column_labels, column = pair((_ROWS, 1))
    if not is_categorical:
        found["rank-1 labels"] = [column_labels[:, 0], column]
        found["rank-1 scores"] = [column_labels, column[:, 0]]
        found["two vectors"] = [column_labels[:, 0], column[:, 0]]
        found["columns"] = [column_labels, column]
    return {
        **found,
        "soft labels": [0.1 + 0.7 * labels, scores],
        "signed": [2 * labels - 1, scores],
    }
