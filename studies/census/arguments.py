"""Constructor arguments for the layers. A key can name several layers; `...` leaves one out."""

from __future__ import annotations

from typing import Any

from .trial import Inner


def _ranks(*patterns: str, ranks: str = "123") -> str:
    return " ".join(pattern.format(f"{rank}D") for pattern in patterns for rank in ranks)


def _doubled(x: Any, factor: float = 2.0) -> Any:
    return x * factor


_CELLS = [Inner("GRUCell", {"units": 3}), Inner("LSTMCell", {"units": 3})]
_SEQUENCES = {"units": 3, "return_sequences": True}
_POOLS = _ranks("AveragePooling{}", "MaxPooling{}")
_MODES = ["one_hot", "multi_hot", "count"]
_FILTERS = ["nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"]

REQUIRED: dict[str, dict[str, Any]] = {
    _ranks("Conv{}", "Conv{}Transpose", "ConvLSTM{}", "SeparableConv{}"): {
        "filters": 4,
        "kernel_size": 3,
    },
    _ranks("DepthwiseConv{}"): {"kernel_size": 3},
    _ranks("AveragePooling{}"): {"pool_size": 2},
    "Dense GRU GRUCell LSTM LSTMCell SimpleRNN SimpleRNNCell": {"units": 3},
    f"AlphaDropout Dropout GaussianDropout {_ranks('SpatialDropout{}')}": {"rate": 0.3},
    "CenterCrop RandomCrop Resizing": {"height": 4, "width": 5},
    "RandomBrightness RandomContrast RandomRotation": {"factor": 0.2},
    "RandomTranslation RandomZoom": {"height_factor": 0.2, "width_factor": 0.3},
    "HashedCrossing Hashing": {"num_bins": 6},
    "SpectralNormalization TimeDistributed": {"layer": Inner("Dense", {"units": 3})},
    "Dot dot": {"axes": 2},
    "Activation": {"activation": "gelu"},
    "Bidirectional": {"layer": Inner("GRU", {"units": 3})},
    "CategoryEncoding": {"num_tokens": 6},
    "Discretization": {"bin_boundaries": [-0.5, 0.0, 0.7]},
    "EinsumDense": {"equation": "abc,cd->abd", "output_shape": (None, 3)},
    "Embedding": {"input_dim": 6, "output_dim": 3},
    "GaussianNoise": {"stddev": 0.3},
    "GroupNormalization": {"groups": 2},
    "IntegerLookup": {"vocabulary": [1, 3, 5]},
    "Lambda": {"function": _doubled},
    "MultiHeadAttention": {"num_heads": 2, "key_dim": 3},
    "Permute": {"dims": (2, 1)},
    "RNN": {"cell": _CELLS[1]},
    "RepeatVector": {"n": 3},
    "Rescaling": {"scale": 0.2},
    "Reshape": {"target_shape": (-1, 2)},
    "StackedRNNCells": {"cells": _CELLS},
    "StringLookup TextVectorization": {"vocabulary": ["alpha", "delta", "é"]},
}

#: Each is tried alone, on every layer whose constructor in Keras 2 names it.
VALUES: dict[str, list[Any]] = {
    **{name: [False] for name in ("use_bias", "center", "scale", "unit_forget_bias")},
    **{name: [True] for name in ("return_sequences", "return_state", "go_backwards", "stateful")},
    **{name: [True] for name in ("unroll", "time_major", "keepdims", "normalize", "mask_zero")},
    **{name: [True] for name in ("invert", "crop_to_aspect_ratio", "sparse", "ragged")},
    **{name: [0.3] for name in ("dropout", "recurrent_dropout", "l1", "l2", "momentum", "offset")},
    **{name: [2] for name in ("strides", "dilation_rate", "groups", "depth_multiplier")},
    **{name: [3] for name in ("pool_size", "size", "power_iterations", "salt", "seed")},
    **{f"{name}_regularizer": ["l2"] for name in ("activity", "kernel", "embeddings")},
    "activation": ["relu"],
    "alpha": [0.6],
    "attention_axes": [(1,)],
    "axes": [1, (1, 1), -1],
    "axis": [1, (1, 2)],
    "bias_axes": ["d"],
    "cropping": [2],
    "data_format": ["channels_first"],
    "epsilon": [0.1, 1e-12],
    "fill_mode": ["constant"],
    "input_length": [6],
    "interpolation": ["bilinear", *_FILTERS],
    "kernel_size": [2],
    "max_value": [1.5],
    "merge_mode": ["sum", "mul", "ave", None],
    "negative_slope": [0.2],
    "ngrams": [2],
    "num_oov_indices": [3],
    "output_mode": _MODES,
    "output_sequence_length": [4],
    "padding": ["same"],
    "recurrent_activation": ["sigmoid", "hard_sigmoid"],
    "reset_after": [False],
    "score_mode": ["concat"],
    "shared_axes": [[1]],
    "split": ["character", None],
    "standardize": ["lower", "strip_punctuation", None],
    "synchronized": [True],
    "threshold": [0.5, -0.5],
    "use_scale": [True, False],
    "value_dim": [5],
    "value_range": [(0, 1)],
}

OWN_VALUES: dict[str, dict[str, list[Any]]] = {
    **{f"ZeroPadding{rank}D": {"padding": [2, ((1, 2),) * rank]} for rank in (2, 3)},
    "ZeroPadding1D": {"padding": [2, (1, 2)]},
    "Activation": {"activation": ["softmax", "hard_sigmoid"]},
    "Bidirectional": {
        "layer": [
            Inner("LSTM", _SEQUENCES),
            Inner("GRU", {**_SEQUENCES, "return_state": True}),
            Inner("SimpleRNN", {**_SEQUENCES, "go_backwards": True}),
        ],
        "backward_layer": [Inner("LSTM", {"units": 3, "go_backwards": True})],
    },
    "Conv1D": {"padding": ["same", "causal"]},
    "SeparableConv1D": {"padding": ["same", "causal"]},
    "GroupNormalization": {"groups": [1, 4, -1], "axis": [1]},
    "Hashing": {"mask_value": ["", 0], "salt": [3, (3, 5)]},
    "IntegerLookup": {"mask_token": [0], "oov_token": [4], "vocabulary": [...]},
    "Lambda": {"arguments": [{"factor": 3.0}]},
    "Masking": {"mask_value": [1.0]},
    "MultiHeadAttention": {"output_shape": [5, (2, 3)]},
    "Normalization": {"axis": [1, (1, 2), None]},
    "RNN": {"cell": [_CELLS, Inner("SimpleRNNCell", {"units": 3})]},
    "RandomFlip": {"mode": ["horizontal"]},
    "Rescaling": {"scale": [[1.0, 2.0, 3.0, 4.0]]},
    "SpectralNormalization": {"layer": [Inner("Conv1D", {"filters": 3, "kernel_size": 2})]},
    "StringLookup": {"mask_token": [""], "oov_token": ["?"], "vocabulary": [...]},
    "TextVectorization": {"output_mode": ["multi_hot", "count"], "vocabulary": [...]},
    "Cropping1D": {"cropping": [2, (0, 2)]},
    "TimeDistributed": {"layer": [Inner("BatchNormalization", {}), Inner("Softmax", {})]},
}

COMBINED: dict[str, list[dict[str, Any]]] = {
    f"{_ranks('Conv{}', 'Conv{}Transpose', 'DepthwiseConv{}', 'SeparableConv{}')}": [
        {"padding": "same", "strides": 2},
        {"padding": "same", "strides": 3, "kernel_size": 2},
        {"padding": "same", "dilation_rate": 2},
    ],
    _ranks("Conv{}Transpose"): [
        {"strides": 2, "output_padding": extra, "padding": padding, "kernel_size": size}
        for extra in (0, 1)
        for padding in ("valid", "same")
        for size in (2, 3)
    ],
    # With one recurrent activation on both sides, so that the changed default hides nothing.
    _ranks("ConvLSTM{}"): [
        {"recurrent_activation": "sigmoid", **more}
        for more in (
            {"padding": "same", "strides": 2, "return_sequences": True, "return_state": True},
            {"dilation_rate": 2, "go_backwards": True, "activation": "relu", "use_bias": False},
            {"data_format": "channels_first", "kernel_size": 2},
            {"stateful": True, "dropout": 0.3, "recurrent_dropout": 0.3},
        )
    ],
    _POOLS: [{"pool_size": 3, "strides": 2, "padding": "same"}],
    _ranks("AveragePooling{}"): [{"pool_size": ...}],
    "GRU LSTM SimpleRNN RNN": [
        {"return_sequences": True, "return_state": True, "go_backwards": True},
        {"return_sequences": True, "unroll": True},
        {"return_sequences": True, "zero_output_for_mask": True},
    ],
    "GRU GRUCell LSTM LSTMCell": [{"implementation": 1}],
    "CenterCrop RandomCrop Resizing": [{"height": 9, "width": 8}, {"height": 12, "width": 21}],
    "Resizing": [{"height": 9, "width": 4, "crop_to_aspect_ratio": True}],
    "Attention": [{"score_mode": "concat", "use_scale": True}],
    "AdditiveAttention Attention": [{"dropout": 0.3}],
    "BatchNormalization": [{"renorm": True}, {"trainable": False}, {"virtual_batch_size": 2}],
    "Discretization": [{"bin_boundaries": ..., "num_bins": 4}],
    "GlobalAveragePooling1D": [{"keepdims": True}],
    "GroupNormalization": [{"groups": ...}],
    "Normalization": [
        {"mean": 0.5, "variance": 2.0},
        {"mean": 0.5, "variance": 2.0, "invert": True},
        {"mean": 0.0, "variance": 0.0},
    ],
    "ReLU": [{"max_value": 6.0}, {"max_value": 1.5, "negative_slope": 0.2, "threshold": 0.5}],
    "IntegerLookup StringLookup TextVectorization": [
        {"output_mode": "tf_idf", "vocabulary": ...},
        {"output_mode": "tf_idf", "idf_weights": [0.2, 0.5, 0.9]},
        {"output_mode": "multi_hot", "max_tokens": 8, "pad_to_max_tokens": True},
        {"vocabulary": ..., "max_tokens": 4},
    ],
    "CategoryEncoding Discretization HashedCrossing Hashing IntegerLookup StringLookup": [
        {"output_mode": "one_hot", "sparse": True}
    ],
}
