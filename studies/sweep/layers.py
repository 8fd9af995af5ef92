"""A small model around each built-in layer."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
import tensorflow as tf

keras = tf.keras

_VECTOR, _SEQUENCE, _IMAGE = (6,), (6, 4), (8, 8, 3)
_BY_ENDING = {"1D": _SEQUENCE, "2D": _IMAGE, "3D": (4, 4, 4, 2)}
_SHAPES = {
    "ConvLSTM1D": (2, 5, 2),
    "ConvLSTM2D": (2, 4, 4, 2),
    "ConvLSTM3D": (2, 3, 3, 3, 2),
    "MelSpectrogram": (256,),
    "STFTSpectrogram": (256, 1),
    "RepeatVector": _VECTOR,
}
_IMAGE_LAYERS = ("Random", "AutoContrast", "CenterCrop", "Contrast", "CutMix")
_IMAGE_LAYERS += ("MixUp", "Mosaic", "Pipeline", "Resizing", "Solarization")
_MERGING = ("Add", "Average", "Concatenate", "Dot", "Maximum", "Minimum", "Multiply", "Subtract")
_TAKE_A_LIST = (*_MERGING, "AdditiveAttention", "Attention", "HashedCrossing")
_TAKE_TWO = ("GroupQueryAttention", "GroupedQueryAttention", "MultiHeadAttention")
_TAKE_IDS = ("CategoryEncoding", "Embedding", "HashedCrossing", "IntegerLookup")
_TAKE_IDS += ("ReversibleEmbedding",)
_TAKE_TEXT = ("Hashing", "StringLookup", "TextVectorization")

#: For the arguments that have no default.
_REQUIRED = {
    **dict.fromkeys(("filters", "units", "output_dim", "head_dim", "key_dim", "n"), 3),
    **dict.fromkeys(("kernel_size", "pool_size", "output_size", "num_heads", "axes"), 2),
    **dict.fromkeys(("num_query_heads", "num_key_value_heads"), 2),
    **dict.fromkeys(("rate", "stddev", "factor", "scale", "height_factor", "width_factor"), 0.2),
    **dict.fromkeys(("height", "width", "num_bins", "input_dim"), 6),
    "activation": "gelu",
    "dims": (2, 1),
    "target_shape": (-1, 2),
    "value_range": (0, 1),
}
_OWN_ARGUMENTS = {
    "CategoryEncoding": {"num_tokens": 6},
    "Discretization": {"bin_boundaries": [0.25, 0.5]},
    "EinsumDense": {"equation": "abc,cd->abd", "output_shape": (None, 3), "bias_axes": "d"},
    "GroupNormalization": {"groups": 2},
    "IntegerLookup": {"vocabulary": [1, 3, 5]},
    "MelSpectrogram": {"fft_length": 64, "sequence_stride": 32, "num_mel_bins": 8},
    "Normalization": {"mean": 0.5, "variance": 2.0},
    "RandomPosterization": {"factor": 4},
    "STFTSpectrogram": {"frame_length": 64},
    "StringLookup": {"vocabulary": ["alpha", "delta"]},
    "TextVectorization": {"vocabulary": ["alpha", "delta"], "output_sequence_length": 4},
}
#: Base classes; layers that need another framework, Python code or more than a tensor;
#: Equalization, around which Keras 3.16 builds no model; and two that take minutes to export.
LEFT_OUT = {
    *("AbstractRNNCell", "InputLayer", "Layer", "Wrapper", "StackedRNNCells", "DenseFeatures"),
    *("FlaxLayer", "JaxLayer", "TFSMLayer", "TorchModuleWrapper", "Lambda"),
    *("MaxNumBoundingBoxes", "Equalization", "AugMix", "RandAugment"),
}


def names() -> list[str]:
    """Each class once, whatever its aliases."""
    members = (getattr(keras.layers, name) for name in dir(keras.layers))
    classes = {one for one in members if inspect.isclass(one)}
    exported = {
        max(
            (name for name in dir(keras.layers) if getattr(keras.layers, name) is one),
            key=lambda name: name == one.__name__,
        )
        for one in classes
        if issubclass(one, keras.layers.Layer)
    }
    return sorted(exported - LEFT_OUT)


def model_around(name: str) -> Any:
    count = 2 if name in _TAKE_A_LIST + _TAKE_TWO else 1
    dtype = "int32" if name in _TAKE_IDS else "string" if name in _TAKE_TEXT else "float32"
    inputs = [keras.Input(_shape(name), dtype=dtype) for _ in range(count)]
    layer = _layer(name)
    outputs = layer(inputs) if name in _TAKE_A_LIST else layer(*inputs)
    model = keras.Model(inputs if count > 1 else inputs[0], outputs)
    return (model, np.arange(24).reshape(4, 6) % 6) if name == "IntegerLookup" else model


def _shape(name: str) -> tuple[int, ...]:
    if name in _SHAPES:
        return _SHAPES[name]
    if name in (*_TAKE_TEXT, "HashedCrossing"):
        return (1,)
    if name in _TAKE_IDS:
        return _VECTOR
    by_ending = _BY_ENDING.get(name.replace("Transpose", "")[-2:])
    return by_ending or (_IMAGE if name.startswith(_IMAGE_LAYERS) else _SEQUENCE)


def _layer(name: str) -> Any:
    kind = getattr(keras.layers, name)
    if name == "Bidirectional":
        return kind(keras.layers.GRU(3))
    if name in ("SpectralNormalization", "TimeDistributed"):
        return kind(keras.layers.Dense(3))
    if name == "Pipeline":
        return kind([keras.layers.Rescaling(2.0), keras.layers.CenterCrop(4, 4)])
    if name == "RNN":
        return kind([keras.layers.GRUCell(3), keras.layers.LSTMCell(3)])
    own = _OWN_ARGUMENTS.get(name, {})
    required = {
        one.name: _REQUIRED[one.name]
        for one in list(inspect.signature(kind.__init__).parameters.values())[1:]
        if one.default is one.empty
        and one.kind is one.POSITIONAL_OR_KEYWORD
        and one.name not in own
    }
    layer = kind(**required, **own)
    return keras.layers.RNN(layer) if name.endswith("Cell") else layer
