"""Finds the built-in layer whose outputs differ between Keras 2 and 3 for no other reason.

The two sides may be different models. So nothing here looks at the format, and a layer counts only
if it has the same weights and settings on both.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from ...bundle.description import Layer, LayerCall, Sample
from .. import changes
from ..failure import Failure

#: Their outputs depend on more than settings and weights: on code, or on copies of the weights.
OPAQUE = ("Lambda", "TFOpLambda", "TFSMLayer", "Model", "Normalization")
#: Layers that hand their input's mask on, in both.
_PASS_MASKS = (
    *("Activation", "BatchNormalization", "Dense", "Dropout", "ELU", "LayerNormalization"),
    *("LeakyReLU", "PReLU", "ReLU", "SpatialDropout1D"),
)
#: Config keys that do not change a built layer's outputs, or that are compared in another way.
_NO_SETTING = re.compile(
    r"name|dtype|seed|implementation|batch_input_shape|input_length|(query|key|value)_shape"
    r"|cells?|(backward_)?layer|.*_(initializer|regularizer|constraint)"
)


class BothVersions(NamedTuple):
    """A layer in Keras 2 and in Keras 3, and what each did in the call that failed."""

    old: Layer
    new: Layer
    old_call: LayerCall
    new_call: LayerCall

    def is_a(self, *classes: str) -> bool:
        return not self.old.custom and any(name in self.old.bases for name in classes)

    def setting(self, key: str) -> tuple[str, str]:
        """As source, in Keras 2 and in Keras 3."""
        return self.old.configured(key).text, self.new.configured(key).text

    def has(self, key: str, source: str) -> bool:
        return self.setting(key) == (source, source)

    @property
    def has_same_masks(self) -> bool:
        return self.old_call.masks == self.new_call.masks

    @property
    def dtypes(self) -> list[str]:
        """Of the first output, in Keras 2 and in Keras 3."""
        return [
            call.output[0].dtype if call.output else "" for call in (self.old_call, self.new_call)
        ]

    @property
    def has_same_types(self) -> bool:
        old = [(sample.dtype, sample.shape) for sample in self.old_call.output]
        return old == [(sample.dtype, sample.shape) for sample in self.new_call.output]


class Upgrade:
    """A failure whose outputs differ between Keras 2 and Keras 3."""

    def __init__(self, failure: Failure) -> None:
        self._failure = failure
        self._is_saved_by_old = failure.saved_with.keras_major == 2
        sides = failure.original.layers, failure.loaded.layers
        self._old_layers, self._new_layers = sides if self._is_saved_by_old else sides[::-1]
        #: In the order in which they finished. Empty unless the failure is of this sort.
        self._layers = self._paired()

    def first_to_differ(self) -> BothVersions | None:
        """The first that gave other outputs for the same inputs, whatever masks it was given."""
        for layer in self._layers:
            old, new = (replace(call, input=call.data) for call in (layer.old_call, layer.new_call))
            if changes.in_outputs_only(old, new):
                return layer
        return None

    def is_culprit(self, layer: BothVersions) -> bool:
        """Whether it is also the first if masks count as inputs."""
        return any(layer.old is side for side in self._failure.first_to_differ() or ())

    def source_of_mask(self, layer: BothVersions) -> BothVersions | None:
        """For a layer that got another mask: the one that gave it that, if nothing else differs."""
        if layer.has_same_masks or not layer.old_call.data:
            return None
        source = self.source_of(layer, layer.old_call.data[0])
        makers = [other for other in self._layers if other.is_a("Embedding", "Masking")]
        return source if source and all(map(self.is_alike, [layer, source, *makers])) else None

    def source_of(self, layer: BothVersions, given: Sample) -> BothVersions | None:
        """The layer that an input came from, looking past those that only hand a mask on."""
        for other in reversed(self._layers):
            is_earlier = other.old_call.order < layer.old_call.order
            if is_earlier and given in other.old_call.output and "Model" not in other.old.bases:
                if other.is_a(*_PASS_MASKS) and other.old_call.data:
                    return self.source_of(other, other.old_call.data[0])
                return other
        return None

    def is_alike(self, layer: BothVersions, but_for: str = "") -> bool:
        """Whether it and the layers inside it are built in, with equal weights and settings."""
        olds = [inner for inner in self._old_layers if inner.is_within(layer.old)]
        news = [inner for inner in self._new_layers if inner.is_within(layer.new)]
        rank = len(layer.old_call.input[0].shape) if layer.old_call.input else 0
        if len(olds) != len(news):
            return False
        return all(_are_alike(old, new, rank, but_for) for old, new in zip(olds, news))

    def made_by_user(self, layer: BothVersions) -> Layer:
        """The layer itself; or for a part that Keras makes inside another, that one."""
        saved = layer.old if self._is_saved_by_old else layer.new
        parent = self._failure.parent(saved)
        return parent if parent and {"RNN", "MultiHeadAttention"} & set(parent.bases) else saved

    def _paired(self) -> list[BothVersions]:
        failure = self._failure
        majors = {failure.saved_with.keras_major, failure.loaded_with.keras_major}
        differs = failure.stage == "compare" and failure.call and not failure.has_random_outputs
        if majors != {2, 3} or not differs:
            return []
        layers = []
        for pair in failure.pairs:
            old, new = pair if self._is_saved_by_old else pair[::-1]
            old_call, new_call = failure.call_of(old), failure.call_of(new)
            if old_call and new_call:
                layers.append(BothVersions(old, new, old_call, new_call))
        layers.sort(key=lambda layer: layer.old_call.order)
        return layers if self._masks_and_options_agree(layers) else []

    def _masks_and_options_agree(self, layers: list[BothVersions]) -> bool:
        """If not, the port differs by more than its Keras, however alike one layer's sides are."""
        if sum(map(_makes_mask, self._old_layers)) != sum(map(_makes_mask, self._new_layers)):
            return False
        for layer in layers:
            if layer.old.custom or layer.is_a(*OPAQUE):
                continue
            old_value, new_value = layer.setting("mask_value")
            has_same_mask = (
                _makes_mask(layer.old) == _makes_mask(layer.new) and old_value == new_value
            )
            if not has_same_mask or layer.old_call.options != layer.new_call.options:
                return False
        return True


def _makes_mask(layer: Layer) -> bool:
    return "Masking" in layer.bases or layer.configured("mask_zero").text == "True"


def _are_alike(old: Layer, new: Layer, rank: int, but_for: str) -> bool:
    if old.custom or new.custom or old.class_name != new.class_name or changes.in_weights(old, new):
        return False
    # Keras 2 gives a layer that returns integers an integer policy.
    if old.policy != new.policy and "int" not in str(old.policy):
        return False
    if (old.vocabulary and old.vocabulary.digest) != (new.vocabulary and new.vocabulary.digest):
        return False
    if not (old.config and new.config):
        return False
    keys = {*old.config, *new.config} - {but_for}
    return all(_have_same_setting(old, new, key, rank) for key in keys)


def _have_same_setting(old: Layer, new: Layer, key: str, rank: int) -> bool:
    if _NO_SETTING.fullmatch(key):
        return True
    if key == "trainable":  # Some configs of Keras 3 leave it out.
        return old.trainable == new.trainable
    having = [layer for layer in (old, new) if key in layer.known_config]
    settings = [layer.configured(key) for layer in having]
    # A function of the project's is stored by its name alone, and its code may have changed.
    if any(not value.is_plain or "'function'" in value.text for value in settings):
        return False
    if len(having) == 1:
        default = having[0].defaults.get(key)
        unset = [default.text] if default and default.is_plain else ["False", "None"]
        return settings[0].text in (*unset, "'channels_last'")
    if settings[0].digest == settings[1].digest:
        return True
    is_cut_short = settings[0].text.endswith("...")
    old_items, new_items = (_items(value.text, rank if key == "axis" else 0) for value in settings)
    return not is_cut_short and old_items == new_items


def _items(source: str, rank: int) -> list[str]:
    """Without brackets. With a `rank` they are axes, since Keras 2 stores -1 as [2]."""
    items = re.findall(r"[^()\[\], ]+", source)
    if not rank:
        return items
    return [item if item == "None" else str(int(item) % rank) for item in items]
