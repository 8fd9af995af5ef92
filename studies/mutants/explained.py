"""Why each mutant that the plugin does not fail cannot matter, and why each bad control is bad."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Iterable, Iterator, NamedTuple

import tensorflow as tf

from .records import Fate, Record

_KERAS = "3" if hasattr(tf.keras, "ops") else "2"
_GRAPHS = ("saved_model", "frozen", "tflite", "onnx")


class Explanation(NamedTuple):
    fate: Fate
    why: str
    #: Patterns for the mutants' ids, separated by spaces.
    ids: str
    #: Where it holds: "2", "3" or "2 3".
    keras: str = "2 3"
    #: Whether some of these fail all the same, as where a layer reads its seed in each call.
    may_fail: bool = False


EXPLANATIONS = [
    Explanation(
        Fate.BAD_CONTROL,
        "A layer that is built in int8 has a kernel of zeros, so it rightly gets `ignores-inputs`",
        "layers.*.quantization_config",
    ),
    Explanation(
        Fate.BAD_CONTROL,
        "No single character is in the vocabulary, so it rightly gets `ignores-inputs`",
        "layers.TextVectorization.split",
    ),
    Explanation(
        Fate.BAD_CONTROL,
        "Keras saves these weights as a tensor, and cannot load them",
        "metrics.AUC.label_weights",
        keras="3",
    ),
    Explanation(
        Fate.SURVIVED,
        "Nothing is lost: the rate is also one of the optimizer's variables, which the file holds",
        "optimizers.*.learning_rate",
        keras="3",
    ),
    Explanation(
        Fate.SURVIVED,
        "Nothing is lost: on these inputs, building the layer finds the same axes",
        "layers.MultiHeadAttention.attention_axes",
    ),
    Explanation(
        Fate.SURVIVED,
        "The keys' bias cancels in the softmax, and these formats have only outputs to compare",
        " ".join(f"weights.attention.lose-3.{one}" for one in _GRAPHS),
    ),
    Explanation(
        Fate.SURVIVED,
        "A seed: the layer draws one if it has none, and from the same distribution",
        "layers.RandomCrop.seed",
        keras="3",
    ),
    Explanation(
        Fate.WARNED,
        "It gives variables their first values, and the file holds the variables",
        "layers.*_initializer layers.*.unit_forget_bias layers.STFTSpectrogram.periodic"
        " layers.STFTSpectrogram.scaling layers.STFTSpectrogram.window"
        " optimizers.*.initial_accumulator_value",
    ),
    Explanation(
        Fate.WARNED,
        "A seed: the layer draws from the same distribution without it",
        "layers.*.seed",
        may_fail=True,
    ),
    Explanation(
        Fate.WARNED,
        "The layer never uses it, or hands it only to sublayers that this mutant does not have",
        "layers.MixUp.data_format layers.RandomColorJitter.data_format"
        " layers.RandomColorJitter.value_range layers.RandomInvert.data_format"
        " layers.RandomPosterization.data_format",
    ),
    Explanation(
        Fate.WARNED,
        "The mean and the variance are one number each, and so the same along any axis",
        "layers.Normalization.axis",
        keras="3",
    ),
    Explanation(
        Fate.WARNED,
        "Keras merges LoRA factors on saving, so the outputs agree. With `targets` it fails",
        "layers.*.lora_rank",
    ),
]


def of(record: Record) -> Explanation | None:
    for one in EXPLANATIONS:
        if _KERAS in one.keras and any(fnmatchcase(record.id, id) for id in one.ids.split()):
            return one
    return None


def _may_fail(explanation: Explanation | None) -> bool:
    return explanation is None or explanation.may_fail


def surprises(records: Iterable[Record]) -> Iterator[str]:
    """False causes, unexplained passes and bad controls, and outdated explanations."""
    for record in records:
        explanation = of(record)
        if not record.is_true:
            yield f"{record.id}: a false cause: {record.cause}"
        if record.fate is Fate.NOT_BUILT or (record.fate is Fate.FAILED and _may_fail(explanation)):
            continue
        if explanation and explanation.fate != record.fate:
            yield f"{record.id}: explained as {explanation.fate.value}, but {record.fate.value}"
        elif not explanation:
            yield f"{record.id}: {record.fate.value}, and not explained\n{record.text}"
