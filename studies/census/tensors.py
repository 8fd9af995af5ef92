"""Tensors and their masks, on whichever Keras and backend this process has."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf

_ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
if not _ON_TENSORFLOW:
    # Keras keeps the mask elsewhere if a tensor takes no attributes.
    from keras.src.backend.common.masking import get_keras_mask, set_keras_mask


def from_array(array: np.ndarray) -> Any:
    # JAX and PyTorch have no string tensors, so Keras's text layers take TensorFlow's.
    if _ON_TENSORFLOW or array.dtype == object:
        return tf.constant(array)
    return keras.ops.convert_to_tensor(np.array(array))


def to_array(tensor: Any) -> np.ndarray:
    if _ON_TENSORFLOW or not keras.ops.is_tensor(tensor):
        return np.asarray(tensor)
    return np.array(keras.ops.convert_to_numpy(tensor))


def set_mask(tensor: Any, mask: Any) -> None:
    if _ON_TENSORFLOW:
        tensor._keras_mask = mask
    else:
        set_keras_mask(tensor, mask)


def mask_of(tensor: Any) -> Any:
    if _ON_TENSORFLOW:
        return getattr(tensor, "_keras_mask", None)
    return get_keras_mask(tensor)
