"""The built-in layers that compute something else in Keras 3 than in Keras 2, as a table.

docs/keras-3-differences.md has the measurements behind each row.
"""

from __future__ import annotations

import enum
from typing import Callable, Iterator, NamedTuple

from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure
from ..suspect import Suspect
from .keras_3_pairs import OPAQUE, BothVersions, Upgrade

KERAS_3_HARD_SIGMOID = Cause(
    "keras-3-hard-sigmoid",
    summary=(
        "hard_sigmoid is clip(x / 5 + 0.5, 0, 1) in Keras 2, and clip(x / 6 + 0.5, 0, 1) in Keras"
        " 3."
    ),
    fix="in Keras 3, pass a function of your own that returns ops.clip(0.2 * x + 0.5, 0.0, 1.0)",
)
KERAS_3_CONV_LSTM_DEFAULT = Cause(
    "keras-3-conv-lstm-default",
    summary=(
        "The default recurrent_activation of the ConvLSTM layers is hard_sigmoid in Keras 2, and"
        " sigmoid in Keras 3."
    ),
    fix=(
        "in Keras 3, pass as recurrent_activation a function of your own that returns"
        ' ops.clip(0.2 * x + 0.5, 0.0, 1.0), since "hard_sigmoid" has changed too'
    ),
)
KERAS_3_RECURRENT_MASK = Cause(
    "keras-3-recurrent-mask",
    summary=(
        "In Keras 3.16, recurrent layers, Bidirectional and TimeDistributed do not hand their"
        " mask on."
    ),
    fix="in Keras 3, set supports_masking = True on that layer before it is called",
)
KERAS_3_MERGED_MASK = Cause(
    "keras-3-merged-mask",
    summary=(
        "A merging layer masks a step that any input masks in Keras 2, and only one that all"
        " inputs mask in Keras 3."
    ),
    fix="in Keras 3, pass mask= to the layers after it: the logical and of its inputs' masks",
)
KERAS_3_KEEPS_MASK = Cause(
    "keras-3-keeps-mask",
    summary=(
        "Normalization and Identity drop their input's mask in Keras 2, and hand it on in Keras 3."
    ),
    fix="in Keras 3, follow that layer with Lambda(lambda x: x + 0), which drops the mask",
)
KERAS_3_MASKED_MERGE = Cause(
    "keras-3-masked-merge",
    summary=(
        "Multiply, Maximum and Minimum leave out an input's masked steps in Keras 3, and use them"
        " in Keras 2."
    ),
    fix=(
        "in Keras 3, use ops.multiply, ops.maximum or ops.minimum, and pass mask= to the layers"
        " after it"
    ),
)
KERAS_3_MASKED_SOFTMAX = Cause(
    "keras-3-masked-softmax",
    summary=(
        "Where every value is masked, Softmax gives equal shares in Keras 2 and zeros in Keras 3."
        " MultiHeadAttention uses that layer if it has dropout or returns its scores."
    ),
    fix=(
        "in Keras 3, add -1e9 to the masked values and call Softmax without a mask; make"
        " MultiHeadAttention with dropout=0, and call it without return_attention_scores"
    ),
)
KERAS_3_GROUP_NORM_MASK = Cause(
    "keras-3-group-norm-mask",
    summary=(
        "GroupNormalization leaves masked values out of its mean and variance in Keras 2, and"
        " ignores the mask in Keras 3."
    ),
    fix=(
        "in Keras 3, write a layer that takes the mask and gets each group's moments from"
        " tf.nn.weighted_moments"
    ),
)
KERAS_3_RANDOM_CROP = Cause(
    "keras-3-random-crop",
    summary=(
        "Outside training, RandomCrop resizes to its height and width in Keras 2, and returns its"
        " input in Keras 3."
    ),
    fix="in Keras 3, follow it with Resizing(height, width, crop_to_aspect_ratio=True)",
)
KERAS_3_INTEGER_IMAGES = Cause(
    "keras-3-integer-images",
    summary=(
        "Resizing, UpSampling2D, RandomBrightness and RandomContrast turn integer images into"
        " floats in Keras 2. Keras 3 keeps the integers, and so loses the fractions of resized"
        " pixels."
    ),
    fix="in Keras 3, cast the images to float32 before that layer",
)
KERAS_3_ENCODING_DTYPE = Cause(
    "keras-3-encoding-dtype",
    summary=(
        "Lookup layers and TextVectorization encode as float32 in Keras 2 and as int64 in Keras"
        " 3. Discretization returns int64 in Keras 2 and int32 in Keras 3."
    ),
    fix="in Keras 3, cast the layer's output to the dtype that it had in Keras 2",
)
KERAS_3_NORM_FLOOR = Cause(
    "keras-3-norm-floor",
    summary=(
        "The least length that a vector is divided by is 1e-6 in Keras 2. In Keras 3 it is 1e-12"
        " in UnitNormalization, and 1e-7 in Dot with normalize=True."
    ),
    fix="in Keras 3, normalise with ops.normalize(x, epsilon=1e-6) instead",
)
KERAS_3_INITIAL_STATE = Cause(
    "keras-3-initial-state",
    summary=(
        "A stateful recurrent layer uses initial_state only while its state is zero in Keras 2,"
        " and in every call in Keras 3."
    ),
    fix="in Keras 3, pass initial_state only in the first call after a reset",
)
KERAS_3_DIFFERS = Cause(
    "keras-3-differs",
    summary=(
        "A built-in layer has the same weights, settings and inputs in Keras 2 and Keras 3, and"
        " gives other outputs."
    ),
    fix="to keep Keras 2's numbers, run the model with tf-keras (TF_USE_LEGACY_KERAS=1)",
)

_MERGING = ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract")
_HARD_SIGMOID = "'hard_sigmoid'"


class _Blames(enum.Enum):
    """Which layer a row is about."""

    #: The first whose outputs differ, if its inputs and masks were the same.
    CULPRIT = enum.auto()
    #: The same, whatever its masks were.
    READER = enum.auto()
    #: The layer that gave that one another mask.
    MASK_SOURCE = enum.auto()


class _Case(NamedTuple):
    upgrade: Upgrade
    #: The layer that the row is about, and the first whose outputs differ.
    layer: BothVersions
    reader: BothVersions


class Row(NamedTuple):
    cause: Cause
    classes: tuple[str, ...]
    #: What else must hold.
    needs: Callable[[_Case], object]
    #: `{layer}` is that layer, `{owner}` the one that the user made for it, `{reader}` the first
    #: whose outputs differ, and `{dtypes}` its output's in Keras 2 and in Keras 3.
    sentence: str
    blames: _Blames = _Blames.CULPRIT
    #: The one setting in which the two sides may differ.
    but_for: str = ""


def _uses_hard_sigmoid(case: _Case) -> bool:
    return any(case.layer.has(key, _HARD_SIGMOID) for key in ("activation", "recurrent_activation"))


def _has_each_default(case: _Case) -> bool:
    return case.layer.setting("recurrent_activation") == (_HARD_SIGMOID, "'sigmoid'")


def _drops_mask(case: _Case) -> bool:
    got_mask = bool(case.layer.old_call.masks) and case.layer.has_same_masks
    return got_mask and not case.reader.new_call.masks


def _merges_plain_masks(case: _Case) -> bool:
    """Behind any other layer, the masks may have differed before they were merged."""
    sources = [case.upgrade.source_of(case.layer, sample) for sample in case.layer.old_call.data]
    known = [source for source in sources if source]
    return bool(known) and all(source.is_a("Embedding", "Masking") for source in known)


def _returns_its_input(case: _Case) -> bool:
    call = case.layer.new_call
    return [sample.shape for sample in call.input] == [sample.shape for sample in call.output]


def _differs_only_in_dtype(case: _Case) -> bool:
    layer = case.layer
    old, new = (
        [sample.values for sample in call.output] for call in (layer.old_call, layer.new_call)
    )
    return layer.dtypes[0] != layer.dtypes[1] and old == new


def _normalises_tiny_values(case: _Case) -> bool:
    if case.layer.is_a("Dot") and not case.layer.has("normalize", "True"):
        return False
    return any(
        0 < abs(value) < 1e-6 for sample in case.layer.old_call.data for value in sample.values
    )


def _has_no_other_reason(case: _Case) -> bool:
    layer = case.layer
    # These read masks that the description does not show, so their inputs may not be the same.
    reads_masks = layer.is_a("MultiHeadAttention", *_MERGING) or not layer.has_same_masks
    if reads_masks or "True" in layer.setting("stateful") or layer.is_a(*OPAQUE):
        return False
    if not layer.has_same_types:
        return True
    # A small gap makes a layer the culprit, though the failure may come from a later one.
    for old, new in zip(layer.old_call.output, layer.new_call.output):
        if changes.is_further_off(old, new, share=5e-2 if "16" in old.dtype else 1e-3):
            return True
    return False


_ROWS = [
    Row(
        KERAS_3_HARD_SIGMOID,
        ("Layer",),
        _uses_hard_sigmoid,
        "{owner} uses hard_sigmoid, whose slope is 1/5 in Keras 2 and 1/6 in Keras 3",
    ),
    Row(
        KERAS_3_CONV_LSTM_DEFAULT,
        ("ConvLSTM", "ConvLSTMCell"),
        _has_each_default,
        "the recurrent_activation of {owner} is hard_sigmoid in Keras 2 and sigmoid in Keras 3,"
        " each the default there",
        but_for="recurrent_activation",
    ),
    Row(
        KERAS_3_RECURRENT_MASK,
        ("RNN", "Bidirectional", "TimeDistributed"),
        _drops_mask,
        "{layer} drops its mask in Keras 3, so {reader} reads the padding",
        _Blames.MASK_SOURCE,
    ),
    Row(
        KERAS_3_MERGED_MASK,
        _MERGING,
        _merges_plain_masks,
        "{layer} gives {reader} another mask: Keras 2 masks a step that any input masks, Keras 3"
        " one that all do",
        _Blames.MASK_SOURCE,
    ),
    Row(
        KERAS_3_KEEPS_MASK,
        ("Identity", "Normalization"),
        lambda case: case.reader.new_call.masks and not case.reader.old_call.masks,
        "{layer} hands its mask on to {reader} in Keras 3, and not in Keras 2",
        _Blames.MASK_SOURCE,
    ),
    Row(
        KERAS_3_MASKED_MERGE,
        ("Maximum", "Minimum", "Multiply"),
        lambda case: case.layer.has_same_types,
        "{layer} leaves out an input's masked steps in Keras 3, and not in Keras 2",
    ),
    Row(
        KERAS_3_MASKED_SOFTMAX,
        ("Softmax",),
        lambda case: case.layer.old_call.masks,
        "where all is masked, the softmax of {owner} gives zeros in Keras 3, and equal shares in"
        " Keras 2",
    ),
    Row(
        KERAS_3_GROUP_NORM_MASK,
        ("GroupNormalization",),
        lambda case: case.layer.old_call.masks and not case.layer.new_call.masks,
        "{layer} counts masked values in its mean and variance in Keras 3 only",
        _Blames.READER,
    ),
    Row(
        KERAS_3_RANDOM_CROP,
        ("RandomCrop",),
        _returns_its_input,
        "outside training, {layer} resizes in Keras 2 and does nothing in Keras 3",
    ),
    Row(
        KERAS_3_INTEGER_IMAGES,
        ("Resizing", "UpSampling2D", "RandomBrightness", "RandomContrast"),
        lambda case: "float" in case.layer.dtypes[0] and "int" in case.layer.dtypes[1],
        "{layer} turns integer images into {dtypes[0]} in Keras 2, and {dtypes[1]} in Keras 3",
    ),
    Row(
        KERAS_3_ENCODING_DTYPE,
        ("IntegerLookup", "StringLookup", "TextVectorization", "Discretization"),
        _differs_only_in_dtype,
        "{layer} returns {dtypes[0]} in Keras 2 and {dtypes[1]} in Keras 3",
    ),
    Row(
        KERAS_3_NORM_FLOOR,
        ("Dot", "UnitNormalization"),
        _normalises_tiny_values,
        "{layer} divides a tiny vector by a length of at least 1e-6 in Keras 2, and by a smaller"
        " one in Keras 3",
    ),
    Row(
        KERAS_3_INITIAL_STATE,
        ("RNN",),
        lambda case: case.layer.has("stateful", "True") and len(case.layer.old_call.data) > 1,
        "the stateful {layer} starts from initial_state in every call in Keras 3, and only while"
        " its state is zero in Keras 2",
    ),
    Row(
        KERAS_3_DIFFERS,
        ("Layer",),
        _has_no_other_reason,
        "{owner} has the same weights, settings and inputs in Keras 2 and Keras 3, and other"
        " outputs",
    ),
]


class Keras3Difference(Suspect):
    explains_two_models = True

    @classmethod
    def guess(cls, failure: Failure) -> Iterator[Claim]:
        upgrade = Upgrade(failure)
        reader = upgrade.first_to_differ()
        if reader is None:
            return
        for row in _ROWS:
            layer = _blamed(row, upgrade, reader)
            if layer and layer.is_a(*row.classes) and row.needs(_Case(upgrade, layer, reader)):
                owner = upgrade.made_by_user(layer)
                names = {"layer": layer.old, "reader": reader.old, "owner": owner}
                yield row.cause.claim(row.sentence.format(dtypes=layer.dtypes, **names))


def _blamed(row: Row, upgrade: Upgrade, reader: BothVersions) -> BothVersions | None:
    if row.blames is _Blames.MASK_SOURCE:
        return upgrade.source_of_mask(reader)
    if row.blames is _Blames.CULPRIT and not upgrade.is_culprit(reader):
        return None
    return reader if upgrade.is_alike(reader, row.but_for) else None
