"""Built-in layers that compute something else in Keras 3 than in Keras 2.

The two sides may be different models, so no rule looks at the format, and each first makes sure
that the layer has the same weights and settings on both.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterator, NamedTuple

from ....bundle.evidence import Layer, LayerCall, Sample
from ..failure import Failure, changed_weights, parts_ways

_RECURRENT = ("RNN", "Bidirectional", "TimeDistributed")
_MERGING = ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract")
_KEEP_INTEGERS = ("Resizing", "UpSampling2D", "RandomBrightness", "RandomContrast")
_ENCODING = ("IntegerLookup", "StringLookup", "TextVectorization", "Discretization")
#: Layers that hand their input's mask on, in both.
_PASS_MASKS = (
    *("Activation", "BatchNormalization", "Dense", "Dropout", "ELU", "LayerNormalization"),
    *("LeakyReLU", "PReLU", "ReLU", "SpatialDropout1D"),
)
#: Their outputs depend on more than settings and weights: on code, or on copies of the weights.
_OPAQUE = ("Lambda", "TFOpLambda", "TFSMLayer", "Model", "Normalization")
#: Config keys that do not change a built layer's outputs, or that are compared another way.
_NO_SETTING = re.compile(
    r"name|dtype|seed|implementation|batch_input_shape|input_length|(query|key|value)_shape"
    r"|cells?|(backward_)?layer|.*_(initializer|regularizer|constraint)"
)


class _Pair(NamedTuple):
    """A layer in Keras 2 and in Keras 3, and what each did in the call that failed."""

    old: Layer
    new: Layer
    old_call: LayerCall
    new_call: LayerCall

    def is_a(self, *classes: str) -> bool:
        return not self.old.custom and any(name in self.old.bases for name in classes)

    def both(self, key: str) -> list[str]:
        return [layer.configured(key).text for layer in (self.old, self.new)]


def keras_3_hard_sigmoid(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure):
        for key in ("activation", "recurrent_activation"):
            if pair.both(key) == ["'hard_sigmoid'"] * 2:
                slopes = "whose slope is 1/5 in Keras 2 and 1/6 in Keras 3"
                yield f"{_owner(failure, pair)} uses hard_sigmoid, {slopes}"


def keras_3_conv_lstm_default(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure, but_for="recurrent_activation"):
        defaults = pair.both("recurrent_activation") == ["'hard_sigmoid'", "'sigmoid'"]
        if defaults and pair.is_a("ConvLSTM", "ConvLSTMCell"):
            gates = "hard_sigmoid in Keras 2 and sigmoid in Keras 3, each the default there"
            yield f"the recurrent_activation of {_owner(failure, pair)} is {gates}"


def keras_3_recurrent_mask(failure: Failure) -> Iterator[str]:
    for pair, source in _other_mask(failure):
        got_it = _masks(source.old_call) and _masks(source.old_call) == _masks(source.new_call)
        if source.is_a(*_RECURRENT) and got_it and not _masks(pair.new_call):
            yield f"{source.old} drops its mask in Keras 3, so {pair.old} reads the padding"


def keras_3_merged_mask(failure: Failure) -> Iterator[str]:
    for pair, source in _other_mask(failure):
        parts = [_source(failure, source, one) for one in source.old_call.data]
        # Behind any other layer, the masks may have differed before they were merged.
        is_plain = all(not one or one.is_a("Embedding", "Masking") for one in parts)
        if source.is_a(*_MERGING) and any(parts) and is_plain:
            rules = "Keras 2 masks a step that any input masks, Keras 3 one that all do"
            yield f"{source.old} gives {pair.old} another mask: {rules}"


def keras_3_keeps_mask(failure: Failure) -> Iterator[str]:
    for pair, source in _other_mask(failure):
        is_new = _masks(pair.new_call) and not _masks(pair.old_call)
        if source.is_a("Identity", "Normalization") and is_new:
            yield f"{source.old} hands its mask on to {pair.old} in Keras 3, and not in Keras 2"


def keras_3_masked_merge(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure):
        if pair.is_a("Maximum", "Minimum", "Multiply") and _same_types(pair):
            yield f"{pair.old} leaves out an input's masked steps in Keras 3, and not in Keras 2"


def keras_3_masked_softmax(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure):
        if pair.is_a("Softmax") and _masks(pair.old_call):
            values = "zeros in Keras 3, and equal shares in Keras 2"
            yield f"where all is masked, the softmax of {_owner(failure, pair)} gives {values}"


def keras_3_group_norm_mask(failure: Failure) -> Iterator[str]:
    for pair in _first_to_differ(failure):
        is_lost = _masks(pair.old_call) and not _masks(pair.new_call)
        if pair.is_a("GroupNormalization") and is_lost and _alike(failure, pair):
            yield f"{pair.old} counts masked values in its mean and variance in Keras 3 only"


def keras_3_random_crop(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure):
        shapes = [
            [one.shape for one in side] for side in (pair.new_call.input, pair.new_call.output)
        ]
        if pair.is_a("RandomCrop") and shapes[0] == shapes[1]:
            yield f"outside training, {pair.old} resizes in Keras 2 and does nothing in Keras 3"


def keras_3_integer_images(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure):
        old, new = _dtypes(pair)
        if pair.is_a(*_KEEP_INTEGERS) and "float" in old and "int" in new:
            yield f"{pair.old} turns integer images into {old} in Keras 2, and {new} in Keras 3"


def keras_3_encoding_dtype(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure):
        old, new = _dtypes(pair)
        values = [[one.values for one in call.output] for call in (pair.old_call, pair.new_call)]
        if pair.is_a(*_ENCODING) and old != new and values[0] == values[1]:
            yield f"{pair.old} returns {old} in Keras 2 and {new} in Keras 3"


def keras_3_norm_floor(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure):
        is_cosine = pair.is_a("Dot") and pair.both("normalize") == ["True"] * 2
        is_tiny = any(0 < abs(value) < 1e-6 for one in pair.old_call.data for value in one.values)
        if (is_cosine or pair.is_a("UnitNormalization")) and is_tiny:
            floors = "of at least 1e-6 in Keras 2, and by a smaller one in Keras 3"
            yield f"{pair.old} divides a tiny vector by a length {floors}"


def keras_3_initial_state(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure):
        is_given = len(pair.old_call.data) > 1
        if pair.is_a("RNN") and pair.both("stateful") == ["True"] * 2 and is_given:
            rules = "in every call in Keras 3, and only while its state is zero in Keras 2"
            yield f"the stateful {pair.old} starts from initial_state {rules}"


def keras_3_differs(failure: Failure) -> Iterator[str]:
    for pair in _culprit(failure):
        # These read masks that the evidence does not show, so their inputs may not be the same.
        reads_masks = pair.is_a("MultiHeadAttention", *_MERGING)
        has_state = "True" in pair.both("stateful")
        reads_masks |= _masks(pair.old_call) != _masks(pair.new_call)
        if not (reads_masks or has_state or pair.is_a(*_OPAQUE)) and _beyond_rounding(pair):
            equal = "has the same weights, settings and inputs in Keras 2 and Keras 3"
            yield f"{_owner(failure, pair)} {equal}, and other outputs"


def _pairs(failure: Failure) -> list[_Pair]:
    """In the order in which they finished. Empty unless outputs differ between Keras 2 and 3."""
    majors = failure.saved_with.keras_major, failure.loaded_with.keras_major
    if set(majors) != {2, 3} or failure.stage != "compare" or failure.random or not failure.call:
        return []
    found = []
    for pair in failure.pairs():
        old, new = pair if majors[0] == 2 else pair[::-1]
        one, other = failure.call_of(old), failure.call_of(new)
        if one and other:
            found.append(_Pair(old, new, one, other))
    found.sort(key=lambda pair: pair.old_call.order)
    return found if _masks_and_options_agree(failure, found) else []


def _masks_and_options_agree(failure: Failure, pairs: list[_Pair]) -> bool:
    """If not, the port differs by more than its Keras, however alike the culprit's sides are."""
    sides = failure.original.layers, failure.loaded.layers
    makers = [sum(map(_makes_mask, side)) for side in sides]
    built_in = (one for one in pairs if not (one.old.custom or one.is_a(*_OPAQUE)))
    return makers[0] == makers[1] and all(
        one.old_call.options == one.new_call.options
        and _makes_mask(one.old) == _makes_mask(one.new)
        and len(set(one.both("mask_value"))) == 1
        for one in built_in
    )


def _makes_mask(layer: Layer) -> bool:
    return "Masking" in layer.bases or layer.configured("mask_zero").text == "True"


def _culprit(failure: Failure, but_for: str = "") -> Iterator[_Pair]:
    """The culprit, if it is built in and nothing but the version of Keras sets its sides apart."""
    culprit = failure.culprit() or ()
    for pair in _first_to_differ(failure):
        if any(pair.old is side for side in culprit) and _alike(failure, pair, but_for):
            yield pair


def _first_to_differ(failure: Failure) -> Iterator[_Pair]:
    """As the culprit, but whatever masks the two sides were given."""
    for pair in _pairs(failure):
        old, new = (replace(one, input=one.data) for one in (pair.old_call, pair.new_call))
        if parts_ways(old, new):
            yield pair
            return


def _other_mask(failure: Failure) -> Iterator[tuple[_Pair, _Pair]]:
    """The first layer to differ, if it got another mask; with the layer that gave it that mask."""
    makers = [one for one in _pairs(failure) if one.is_a("Embedding", "Masking")]
    for pair in _first_to_differ(failure):
        if _masks(pair.old_call) == _masks(pair.new_call) or not pair.old_call.data:
            continue
        source = _source(failure, pair, pair.old_call.data[0])
        if source and all(_alike(failure, one) for one in (pair, source, *makers)):
            yield pair, source


def _source(failure: Failure, pair: _Pair, given: Sample) -> _Pair | None:
    """The layer that an input came from, looking past those that only hand a mask on."""
    for one in reversed(_pairs(failure)):
        is_earlier = one.old_call.order < pair.old_call.order
        if is_earlier and given in one.old_call.output and "Model" not in one.old.bases:
            if not (one.is_a(*_PASS_MASKS) and one.old_call.data):
                return one
            return _source(failure, one, one.old_call.data[0])
    return None


def _alike(failure: Failure, pair: _Pair, but_for: str = "") -> bool:
    """Whether the layer and those inside it are built in, with equal weights and settings."""
    sides = failure.original.layers, failure.loaded.layers
    olds, news = sides if failure.saved_with.keras_major == 2 else sides[::-1]
    olds, news = _family(olds, pair.old), _family(news, pair.new)
    rank = len(pair.old_call.input[0].shape) if pair.old_call.input else 0
    return len(olds) == len(news) and all(
        not (old.custom or new.custom or changed_weights(old, new))
        and old.class_name == new.class_name
        # Keras 2 gives a layer that returns integers an integer policy.
        and (old.policy == new.policy or "int" in str(old.policy))
        and (old.vocabulary and old.vocabulary.digest) == (new.vocabulary and new.vocabulary.digest)
        and bool(old.config and new.config)
        and all(_agree(old, new, key, rank) for key in {*old.settings, *new.settings} - {but_for})
        for old, new in zip(olds, news)
    )


def _family(layers: list[Layer], head: Layer) -> list[Layer]:
    return [layer for layer in layers if layer.is_within(head)]


def _agree(old: Layer, new: Layer, key: str, rank: int) -> bool:
    if _NO_SETTING.fullmatch(key):
        return True
    if key == "trainable":  # Some configs of Keras 3 leave it out.
        return old.trainable == new.trainable
    having = [layer for layer in (old, new) if key in layer.settings]
    values = [layer.settings[key] for layer in having]
    # A function of the project's is stored by its name alone, and its code may have changed.
    if not all(values) or any("'function'" in one.text for one in values):
        return False
    if len(having) == 1:
        default = having[0].defaults.get(key)
        unset = ("False", "None") if not default else (default.text,)
        return values[0].text in (*unset, "'channels_last'")
    plain = [re.findall(r"[^()\[\], ]+", one.text) for one in values]
    if key == "axis" and rank:  # Keras 2 stores -1 as [2].
        plain = [[str(int(one) % rank) if one != "None" else one for one in axes] for axes in plain]
    is_whole = not values[0].text.endswith("...")
    return values[0].digest == values[1].digest or (is_whole and plain[0] == plain[1])


def _owner(failure: Failure, pair: _Pair) -> Layer:
    """The layer that the user made, for a part that Keras makes inside it."""
    layer = pair.old if failure.saved_with.keras_major == 2 else pair.new
    parents = failure.parents(layer)[:1]
    return next((one for one in parents if {"RNN", "MultiHeadAttention"} & {*one.bases}), layer)


def _masks(call: LayerCall) -> list[Sample]:
    return [one for one in call.input if one.dtype == "bool"]


def _dtypes(pair: _Pair) -> list[str]:
    return [call.output[0].dtype if call.output else "" for call in (pair.old_call, pair.new_call)]


def _same_types(pair: _Pair) -> bool:
    old, new = ([(one.dtype, one.shape) for one in call.output] for call in pair[2:])
    return old == new


def _beyond_rounding(pair: _Pair) -> bool:
    """A small gap makes a layer the culprit, though the failure may come from a later one."""
    if not _same_types(pair):
        return True
    for one, other in zip(pair.old_call.output, pair.new_call.output):
        allowed = (5e-2 if "16" in one.dtype else 1e-3) * max(map(abs, one.values))
        if any(abs(a - b) > allowed for a, b in zip(one.values, other.values)):
            return True
    return False
