"""Why each trial that differs does so. The page is written only if this list fits the results."""

from __future__ import annotations

import re
from typing import NamedTuple

from .results import Result

#: Base classes, descriptions of inputs, and functions that look up or serialise the others.
COMPUTE_NOTHING = {
    *(f"layers.{one}" for one in ("Input", "InputLayer", "InputSpec", "Layer", "Wrapper")),
    *(f"{one}.get" for one in ("activations", "losses")),
    *(f"{one}.{to}serialize" for one in ("layers", "activations", "losses") for to in ("", "de")),
    "losses.Loss",
}


class Difference(NamedTuple):
    #: Patterns for the trial's id, and for the whole key in `Result.differences`.
    trials: str
    kinds: str
    where: str
    what: str
    #: How to get Keras 2's result, and the file in cases/upgrade that tests it.
    fix: str
    case: str

    def explains(self, result: Result, kind: str) -> bool:
        return bool(re.search(self.trials, result.id) and re.fullmatch(self.kinds, kind))


class Refusal(NamedTuple):
    """Keras 2 runs it and Keras 3 raises."""

    trials: str
    error: str
    what: str

    def explains(self, result: Result, kind: str) -> bool:
        found = kind == "error" and re.search(self.error, result.differences[kind])
        return bool(found and re.search(self.trials, result.id))


_OLD_FORMULA = "Pass a function that returns `ops.clip(0.2 * x + 0.5, 0.0, 1.0)`"
_MERGING = r"(?i)layers\.(add|average|concatenate|maximum|minimum|multiply|subtract)\("
_LOSSES, _LEARNING = "losses_in_keras_3", "learning_in_keras_3"

DIFFERENCES = [
    Difference(
        r"layers\.\w*(RNN|GRU|LSTM|Bidirectional|TimeDistributed).* on (padded|an empty row)",
        "mask",
        "Recurrent layers, `Bidirectional`, `TimeDistributed`",
        "The output has no mask, so later layers read the padding",
        "Set `layer.supports_masking = True`",
        "recurrent_layer_drops_mask",
    ),
    Difference(
        _MERGING + r".* on (unequally|first|second) padded",
        "mask",
        "`Add`, `Concatenate` and the other merging layers but `Dot`",
        "A step is masked if all inputs mask it, instead of any",
        "Pass `mask=` to the later layers",
        "merged_mask",
    ),
    Difference(
        "hard_sigmoid",
        "output",
        "`hard_sigmoid`",
        "The slope is 1/6 instead of 1/5",
        _OLD_FORMULA,
        "hard_sigmoid",
    ),
    Difference(
        r"ConvLSTM(?!.*recurrent_activation)",
        "output|penalty",
        "`ConvLSTM1D`, `2D`, `3D`",
        "`recurrent_activation` defaults to `sigmoid` instead of `hard_sigmoid`",
        _OLD_FORMULA,
        "conv_lstm_default",
    ),
    Difference(
        r"(?i)layers\.(maximum|minimum|multiply)\(.*(padded|empty row)",
        "output",
        "`Multiply`, `Maximum`, `Minimum`",
        "An input is left out where it is masked",
        "Use `ops.multiply`, `ops.maximum` or `ops.minimum`",
        "multiply_skips_masked_steps",
    ),
    Difference(
        r"Softmax.*padded|MultiHeadAttention.*(dropout.*(padded|empty row)|padded, return_att)",
        "output",
        "`Softmax`; `MultiHeadAttention` with dropout or returned scores",
        "A wholly masked row gets zeros instead of equal shares",
        "Add -1e9 yourself; attention with `dropout=0` and without scores",
        "softmax_of_masked_row",
    ),
    Difference(
        r"GroupNormalization.*padded",
        "output",
        "`GroupNormalization`",
        "Masked values count in the mean and variance",
        "Write a layer with `tf.nn.weighted_moments`",
        "group_norm_ignores_mask",
    ),
    Difference(
        r"layers\.(Identity|Normalization)\(.*(padded|empty row)",
        "mask",
        "`Normalization`, `Identity`",
        "The mask is handed on instead of dropped",
        "Follow it with `Lambda(lambda x: x + 0)`",
        "normalization_keeps_mask",
    ),
    Difference(
        r"RandomCrop.*training=False",
        "output (shape|dtype)",
        "`RandomCrop`",
        "Outside training it returns its input instead of resizing it",
        "Follow it with `Resizing(..., crop_to_aspect_ratio=True)`",
        "random_crop_at_inference",
    ),
    Difference(
        r"(Resizing|UpSampling2D|RandomBrightness|RandomContrast).* on uint8",
        "output( dtype)?",
        "`Resizing`, `UpSampling2D`, `RandomBrightness`, `RandomContrast`",
        "Integer images stay integers, and resized pixels lose their fractions",
        "Cast to float32 first",
        "integer_images",
    ),
    Difference(
        r"(Lookup|TextVectorization).*(_hot|count)|Discretization",
        "(sparse )?output dtype",
        "`IntegerLookup`, `StringLookup`, `TextVectorization`, `Discretization`",
        "Encodings are int64 instead of float32, and bins int32 instead of int64",
        "Cast the output",
        "encoding_dtype",
    ),
    Difference(
        r"(UnitNormalization|normalize=True).* on tiny",
        "output",
        "`UnitNormalization`, `Dot(normalize=True)`",
        "Vectors shorter than 1e-6 are scaled up further",
        "Use `ops.normalize(x, epsilon=1e-6)`",
        "norm_of_tiny_vector",
    ),
    Difference(
        r"stateful=True.*initial_state",
        "output",
        "Stateful recurrent layers",
        "`initial_state` applies in every call, instead of only to a zero state",
        "Pass it only in the first call",
        "stateful_with_initial_state",
    ),
    Difference(
        r"TimeDistributed.*BatchNormalization.*training=True",
        "output|updated weight",
        "`TimeDistributed(BatchNormalization())`",
        "In training each step has its own statistics",
        "Leave out the wrapper",
        _LEARNING,
    ),
    Difference(
        r"Lookup\(output_mode='tf_idf'\) on a vector",
        "output",
        "`adapt` of a lookup layer, for `tf_idf`",
        "Each item of a vector is a document, instead of each batch",
        "Adapt on a dataset in batches of 32",
        _LEARNING,
    ),
    Difference(
        "SpectralNormalization",
        "weight shape",
        "`SpectralNormalization`",
        "`get_weights` lists `vector_u` before the bias",
        "Swap the two",
        _LEARNING,
    ),
    Difference(
        r"EinsumDense.*activity_regularizer",
        "penalty",
        "`EinsumDense`",
        "`activity_regularizer` is applied instead of ignored",
        "Leave it out",
        _LOSSES,
    ),
    Difference(
        r"(SimpleRNN|MultiHeadAttention).*activity_regularizer",
        "penalty",
        "`SimpleRNN`, `MultiHeadAttention`",
        "`activity_regularizer` is ignored by the first, and reaches the second's projections",
        "Put `ActivityRegularization` behind the layer instead",
        _LOSSES,
    ),
    Difference(
        r"losses\.[a-z].* on rank-1",
        "output( shape)?",
        "Loss functions, on shapes `(n,)` and `(n, 1)`",
        "Each label meets its own row, instead of every row",
        "Reshape `(n,)` to `(1, n)`",
        _LOSSES,
    ),
    Difference(
        r"losses\.([A-Z].*(reduction='(sum|none)'|axis=0)|KLD|Cosine).* on rank-1",
        "output( shape)?",
        "Loss classes, on shapes `(n,)` and `(n, 1)`",
        "They are n rows instead of one. Only a mean over both axes stays the same",
        "Reshape both to `(1, n)`",
        _LOSSES,
    ),
    Difference(
        r"losses.*reduction='none'.*sample_weight=<4x1>",
        "output shape",
        'Loss classes with `reduction="none"`',
        "A column of sample weights makes the result a column",
        "Pass the weights as a vector",
        _LOSSES,
    ),
    Difference(
        r"losses.* on all padding",
        "output",
        "Loss classes",
        "A wholly masked batch costs 0 instead of NaN",
        "-",
        _LOSSES,
    ),
    Difference(
        r"(?i)losses\.binary(?!.*from_logits).* on large",
        "output",
        "Binary cross-entropy of probabilities, also focal",
        "No 1e-7 is added inside the logarithm, so a wholly wrong probability costs more",
        "Write the formula with it",
        _LOSSES,
    ),
    Difference(
        r"(?i)losses\.cosine.* on tiny",
        "output",
        "Cosine similarity",
        "Vectors shorter than 1e-6 are scaled up further",
        "Write it with `tf.math.l2_normalize`",
        _LOSSES,
    ),
]

REFUSALS = [
    Refusal("time_major", "time_major", "`time_major` of `RNN`, `GRU` and `LSTM`"),
    Refusal(r"activations\.relu", "alpha", "`alpha` of `relu`"),
    Refusal("Embedding", "sparse", "`sparse` of `Embedding`"),
    Refusal("BatchNorm", "virtual_batch_size", "`virtual_batch_size` of `BatchNormalization`"),
    Refusal(r"BatchNormalization\(axis=\(", "tuple", "Several axes in `BatchNormalization`"),
    Refusal("AveragePooling", "pool_size", "Average pooling without a `pool_size`"),
    Refusal("Bidirectional", "go_backwards", "`Bidirectional` around a layer that goes backwards"),
    Refusal("SeparableConv1D", "causal", '`padding="causal"` in `SeparableConv1D`'),
    Refusal("Conv[23]DTranspose", "dilation", "Dilated `Conv2DTranspose` and `3D`, on this CPU"),
    Refusal("Conv2DTranspose", "NHWC", "`channels_first` in `Conv2DTranspose`, on this CPU"),
    Refusal(
        "gaussian|mitchellcubic",
        "interpolation",
        "`gaussian` and `mitchellcubic` in `Resizing` and `UpSampling2D`",
    ),
    Refusal("reduction='auto'", "reduction", '`reduction="auto"` in a loss'),
    Refusal(
        "sequences, sample_weight=<4>",
        "Incompatible shapes",
        "Sample weights of shape `(rows,)` for a loss on sequences",
    ),
    Refusal(
        r"losses\.binary.*rank-1",
        "same rank",
        "Shapes `(n,)` and `(n, 1)` in the binary cross-entropy functions",
    ),
]
