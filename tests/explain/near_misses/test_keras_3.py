"""Ports to Keras 3 that use a layer which Keras changed, and whose own slip is the cause."""

import pytest

from pytest_tfcompat import RoundTripError

from . import ports
from .support import near_to

pytestmark = pytest.mark.tf_requires(tf="2.22", keras=">=3")


@pytest.fixture
def port(near_miss, tf_roundtrip, other_tensorflow):
    """Compares what the builder makes here with what it makes on Keras 2."""

    def check(builder, culprit):
        with pytest.raises(RoundTripError) as caught:
            tf_roundtrip.matches(builder, builder, reference_in=other_tensorflow("2.15"))
        near_miss.judge(caught.value.report, "compare", culprit)

    return check


@near_to("keras-3-hard-sigmoid", "keras-3-conv-lstm-default", "keras-3-differs")
def test_a_conv_lstm_has_other_weights(port):
    port(ports.conv_lstm_with_other_weights, "ConvLSTM")


@near_to("keras-3-initial-state")
def test_a_stateful_layer_has_other_weights(port):
    port(ports.stateful_with_other_weights, "SimpleRNN")


@near_to("keras-3-recurrent-mask")
def test_mask_zero_is_forgotten(port):
    port(ports.mask_zero_forgotten, "values differ")


@near_to("keras-3-keeps-mask")
def test_mask_zero_is_added(port):
    port(ports.mask_zero_added, "values differ")


@near_to("keras-3-merged-mask")
def test_mask_zero_is_forgotten_before_a_merge(port):
    port(ports.mask_zero_forgotten_before_a_merge, "values differ")


@near_to("keras-3-masked-merge", "keras-3-merged-mask")
def test_masked_inputs_are_merged_by_another_layer(port):
    port(ports.maximum_for_multiply, "Maximum")


@near_to("keras-3-masked-softmax", "keras-3-differs")
def test_a_masked_softmax_has_another_axis(port):
    port(ports.softmax_on_another_axis, "Softmax")


@near_to("keras-3-group-norm-mask")
def test_a_masked_group_norm_has_other_groups(port):
    port(ports.other_groups, "GroupNormalization")


@near_to("keras-3-random-crop")
def test_a_crop_has_another_size(port):
    port(ports.other_crop, "RandomCrop")


@near_to("keras-3-integer-images")
def test_integer_images_get_another_size(port):
    port(ports.other_size, "Resizing")


@near_to("keras-3-encoding-dtype")
def test_a_lookup_has_another_vocabulary(port):
    port(ports.other_vocabulary, "IntegerLookup")


@near_to("keras-3-norm-floor", "keras-3-differs")
def test_a_norm_of_tiny_values_has_another_axis(port):
    port(ports.norm_on_another_axis, "UnitNormalization")
