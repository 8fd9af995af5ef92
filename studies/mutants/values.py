"""Values other than the default for each constructor argument, best first."""

from __future__ import annotations

from functools import partial
from typing import Any, Iterator

import tensorflow as tf

from .built_ins import BuiltIn

keras = tf.keras

_BY_ENDING = {
    "_initializer": ["he_uniform"],
    "_regularizer": ["l2"],
    "_constraint": ["max_norm"],
    "_factor": [0.3, (0.2, 0.4)],
    "_regularization_strength": [0.001],
}
#: By argument, or by `Class.argument`. A `partial` is called for each use.
_BY_NAME: dict[str, list[Any]] = {
    **{name: [2] for name in ("depth_multiplier", "dilation_rate", "lora_rank", "ngrams")},
    **{name: [2] for name in ("k", "top_k", "sliding_window", "value_dim", "num_regressors")},
    **{name: [2] for name in ("ema_overwrite_frequency", "gradient_accumulation_steps")},
    **{name: [0.01] for name in ("clipnorm", "clipvalue", "global_clipnorm", "weight_decay")},
    **{name: [1] for name in ("class_id", "ignore_class", "output_padding")},
    **{name: [7] for name in ("seed", "salt")},
    **{name: [8] for name in ("max_tokens", "lora_alpha")},
    "activation": ["softsign"],
    "attention_axes": [(1,)],
    "average": ["macro"],
    "axis": [1, 2],
    "backward_layer": [partial(keras.layers.GRU, 3, activation="relu", go_backwards=True)],
    "bounding_box_format": ["xyxy"],
    "class_aggregation": ["variance_weighted_average"],
    "cropping": [2, 1, 0],
    "curve": ["PR"],
    "data_format": ["channels_first"],
    "dtype": ["float64", "int32"],
    "encoding": ["latin-1"],
    "epsilon": [0.05],
    "exclude_layers": [["hidden"]],
    "factor": [0.2],
    "fft_length": [128],
    "fill_mode": ["nearest"],
    "fill_value": [0.5],
    "flash_attention": [False],
    "frame_step": [16],
    "groups": [2, 3],
    "idf_weights": [[0.5, 2.0], [0.5, 2.0, 3.0]],
    "interpolation": ["nearest", "bilinear"],
    "label_smoothing": [0.2],
    "label_weights": [[1.0, 2.0, 3.0]],
    "logit_soft_cap": [5.0],
    "loss_scale_factor": [8.0],
    "mask_token": [0, "[MASK]"],
    "mask_value": [1.0],
    "max_freq": [4000.0],
    "max_value": [6.0],
    "merge_mode": ["sum"],
    "mode": ["horizontal", "magnitude"],
    "moving_variance_initializer": [partial(keras.initializers.Constant, 2.0)],
    "noise_shape": [(None, 1, 4), (1, 1, 4)],
    "num_labels": [3],
    "num_oov_indices": [2],
    "offset": [0.5, (0.4, 0.6)],
    "oov_method": ["farmhash"],
    "output_mode": ["one_hot", "count"],
    "output_shape": [(5,)],
    "padding": ["same", 2],
    "pool_size": [3],
    "quantization_config": [
        partial(lambda: keras.quantizers.Int8QuantizationConfig(activation_quantizer=None))
    ],
    "recurrent_activation": ["hard_sigmoid"],
    "reduction": ["sum"],
    "renorm_clipping": [{"rmax": 1.5, "rmin": 0.5, "dmax": 0.5}],
    "reverse_dtype": ["float16"],
    "scaling": ["spectrum"],
    "score_mode": ["concat"],
    "sequence_length": [32],
    "shared_axes": [[1]],
    "size": [3],
    "split": ["character"],
    "standardize": ["lower"],
    "strides": [2, 1],
    "summation_method": ["minoring"],
    "target_class_ids": [[1]],
    "threshold": [0.3],
    "thresholds": [[0.3, 0.6]],
    "tile_grid_size": [(2, 2)],
    "use_cudnn": [False],
    "value_range": [(0, 1)],
    "vocabulary_dtype": ["int32"],
    "window": ["hamming"],
    "Discretization.num_bins": [4],
    "Hashing.mask_value": ["alpha"],
    "IntegerLookup.oov_token": [-2],
    "RandomErasing.scale": [(0.3, 0.5)],
    "RandomGaussianBlur.kernel_size": [5],
    "StringLookup.oov_token": ["[OOV]"],
}
#: Arguments without which the named one is refused or idle. A class gets those that it takes.
_COMPANIONS: dict[str, dict[str, Any]] = {
    "ema_momentum": {"use_ema": True},
    "ema_overwrite_frequency": {"use_ema": True},
    "fill_value": {"fill_mode": "constant"},
    "idf_weights": {"output_mode": "tf_idf", "output_sequence_length": None},
    "label_weights": {"multi_label": True},
    "lora_alpha": {"lora_rank": 2},
    "nesterov": {"momentum": 0.5},
    "num_labels": {"multi_label": True},
    "output_mode": {"output_sequence_length": None},
    "output_padding": {"strides": 2},
    "pad_to_max_tokens": {"max_tokens": 8, "output_mode": "count", "output_sequence_length": None},
    "quantization_config": {"dtype": "int8_from_float32"},
    "ragged": {"output_sequence_length": None},
    "renorm_clipping": {"renorm": True},
    "renorm_momentum": {"renorm": True},
    "seed": {"dropout": 0.25},
    "sparse": {"output_mode": "one_hot", "output_sequence_length": None},
    "BinaryFocalCrossentropy.alpha": {"apply_class_balancing": True},
    "Conv1D.groups": {"filters": 6},
    "Conv3D.groups": {"filters": 6},
    "Discretization.epsilon": {"bin_boundaries": None, "num_bins": 4},
    "Discretization.num_bins": {"bin_boundaries": None},
    "RNN.zero_output_for_mask": {"return_sequences": True},
    "TextVectorization.sparse": {"output_mode": "count", "output_sequence_length": None},
}


def candidates(built_in: BuiltIn, argument: str, usual: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Changes to the `usual` arguments of the class, each of which sets `argument`."""
    parameters, own = built_in.parameters(), f"{built_in.name}.{argument}"
    wanted = _COMPANIONS.get(own) or _COMPANIONS.get(argument, {})
    companions = {name: value for name, value in wanted.items() if name in (*parameters, "dtype")}
    default = parameters[argument].default if argument in parameters else True
    listed = _BY_NAME.get(own) or _BY_NAME.get(argument, [])
    by_ending = next((one for end, one in _BY_ENDING.items() if argument.endswith(end)), [])
    given = [usual[argument]] if argument in usual else []
    for value in [*given, *listed, *by_ending, *_near(default)]:
        yield {**companions, argument: value}


def _near(default: Any) -> list[Any]:
    if isinstance(default, bool):
        return [not default]
    if isinstance(default, int):
        return [default // 2 if default > 2 else default + 1]
    if isinstance(default, float):
        return [default / 2 or 0.25]
    return []
