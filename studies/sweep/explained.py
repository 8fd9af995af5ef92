"""Why the sweep fails or warns where it does. Every failure is a fault upstream."""

from __future__ import annotations

from typing import NamedTuple

import pytest


class Fault(NamedTuple):
    what: str
    case: str | None
    #: What the failure's message must hold: the diagnosis, or else the error.
    match: str
    #: By format and Keras ("2", "3" or "2 3"), the models, separated by spaces.
    models: dict[tuple[str, str], str]

    def formats(self, name: str, keras: int | None) -> list[str]:
        """The formats in which this model has the fault."""
        return [
            format
            for (format, majors), models in self.models.items()
            if str(keras) in majors.split() and name in models.split()
        ]


class Caveat(NamedTuple):
    """A warning that is true of a model."""

    what: str
    #: What the warning must hold: its id, or a part of its text.
    match: str
    #: By Keras, as in a `Fault`, the models.
    models: dict[str, str]


_RECURRENT = "Bidirectional ConvLSTM1D ConvLSTM2D ConvLSTM3D GRU GRUCell LSTM LSTMCell RNN"
_LOOKUPS = "IntegerLookup StringLookup TextVectorization"
_DRAW_AT_INFERENCE = (
    "MixUp RandomColorDegeneration RandomGrayscale RandomHue RandomPosterization"
    " RandomSaturation RandomSharpness"
)

FAULTS = [
    Fault(
        "Augmentation stays active in the export",
        "export/test_random_layer_in_export",
        "random-layer-in-export",
        {
            ("saved_model", "3"): f"{_DRAW_AT_INFERENCE} CutMix Mosaic RandomBrightness"
            " RandomContrast RandomCrop RandomElasticTransform RandomErasing RandomFlip"
            " RandomGaussianBlur RandomHeight RandomInvert RandomPerspective RandomRotation"
            " RandomTranslation RandomWidth RandomZoom Solarization"
        },
    ),
    Fault(
        "The graph advances a seed even at inference",
        "convert/test_state_in_frozen_graph",
        "state-in-frozen-graph",
        {("frozen", "3"): _DRAW_AT_INFERENCE, ("frozen", "2"): "RandomCrop"},
    ),
    Fault(
        "tf2onnx freezes such a graph too",
        "convert/test_state_in_frozen_graph",
        "expected type resource != int64",
        {("onnx", "2"): "RandomCrop"},
    ),
    Fault(
        "A frozen graph holds no lookup table",
        "convert/test_table_in_frozen_graph",
        "table-in-frozen-graph",
        {("frozen", "2 3"): _LOOKUPS, ("frozen", "2"): "tfrs.BruteForce"},
    ),
    Fault(
        "oneDNN drops LayerNormalization's epsilon",
        "convert/test_layer_norm_epsilon",
        "layer-norm-epsilon-lost",
        {("frozen", "2"): "ConvNeXtTiny all-MiniLM-L6-v2"},
    ),
    Fault(
        "TFLite lacks an op",
        "convert/test_tflite_missing_op",
        "tflite-missing-op",
        {
            ("tflite", "2 3"): "AdaptiveAveragePooling3D AdaptiveMaxPooling3D AveragePooling3D"
            " CategoryEncoding HashedCrossing Hashing IntegerLookup MaxPooling3D TextVectorization"
        },
    ),
    Fault(
        "TFLite cannot loop over a free batch size",
        "convert/test_tflite_recurrent_free_batch",
        "tflite-tensor-list",
        {("tflite", "2 3"): f"{_RECURRENT} SimpleRNN SimpleRNNCell"},
    ),
    Fault(
        "tf2onnx lacks an op",
        "convert/test_onnx_missing_op",
        "onnx-missing-op",
        {
            ("onnx", "2 3"): f"{_LOOKUPS} ConvNeXtTiny Discretization HashedCrossing Hashing",
            ("onnx", "3"): "Activation MelSpectrogram",
        },
    ),
    Fault(
        "tf2onnx makes a constant an input",
        "convert/test_onnx_constant_becomes_input",
        "onnx-constant-becomes-input",
        {("onnx", "2 3"): "EfficientNetB0 Normalization", ("onnx", "3"): "ThresholdedReLU"},
    ),
    Fault(
        "The loader does not know a built-in layer",
        "config/test_builtin_layer_not_found",
        "builtin-not-found",
        {
            ("h5", "2 3"): "ConvNeXtTiny",
            ("h5", "2"): "SpectralNormalization",
            ("h5", "3"): "RandomHeight RandomWidth ThresholdedReLU",
        },
    ),
    Fault(
        "The loader takes such a layer's name for the layer",
        "config/test_builtin_layer_not_found",
        "'str' object is not callable",
        {("keras", "2"): "ConvNeXtTiny SpectralNormalization"},
    ),
    Fault(
        "H5 cannot copy a tracked list",
        "config/test_tracked_list_in_h5",
        "tracked-list-in-h5",
        {
            ("h5", "3"): "RandomBrightness RandomColorDegeneration RandomPosterization"
            " RandomSaturation RandomSharpness Solarization"
        },
    ),
    Fault(
        "H5 loads a text as a function",
        "config/test_attention_in_h5",
        "string-becomes-function",
        {("h5", "3"): "Attention"},
    ),
    Fault(
        "H5 cannot load an operator",
        "config/test_operator_in_h5",
        "operator-in-h5",
        {("h5", "3"): "MobileNetV3Small"},
    ),
    Fault(
        "H5 cannot hold a subclassed model",
        "config/test_subclassed_model_in_h5",
        "subclassed-model-in-h5",
        {("h5", "2"): "all-MiniLM-L6-v2"},
    ),
    Fault(
        "Loading leaves a sublayer unbuilt",
        "weights/test_sublayer_not_built",
        "sublayer-not-built",
        {("keras", "2"): "all-MiniLM-L6-v2"},
    ),
    Fault(
        "A checkpoint skips a list of layers",
        "weights/test_checkpoint_skips_list",
        "checkpoint-skips-container",
        {("checkpoint", "3"): "RNN"},
    ),
    Fault(
        "The layer cannot be traced for training",
        "export/test_branch_on_training",
        "as a Python `bool`",
        {
            ("saved_model", "2"): "SpectralNormalization",
            ("keras_saved_model", "2"): "SpectralNormalization",
        },
    ),
    Fault(
        "A keras-hub task loads with a new, default optimizer",
        None,
        "the optimizer's step count differs",
        {("keras", "3"): "BertTextClassifier GemmaCausalLM-LoRA ResNetImageClassifier"},
    ),
    Fault(
        "LoRA factors load as zeros, so fine-tuning does not resume",
        None,
        "query/kernel' differs after one more training step",
        {("weights", "3"): "GemmaCausalLM-LoRA"},
    ),
    Fault(
        "A retrieval layer's config leaves out its candidates",
        None,
        "None values not supported",
        {("keras", "3"): "BruteForceRetrieval"},
    ),
    Fault(
        "Loading calls a retrieval layer before it has an index",
        None,
        "The `index` method must be called first",
        {("keras", "2"): "tfrs.BruteForce"},
    ),
    Fault(
        "A variational layer's functions come back as dicts",
        None,
        "'dict' object is not callable",
        {("keras", "2"): "tfp.DenseFlipout"},
    ),
    Fault(
        "A distribution layer holds a lambda, which safe mode refuses",
        "config/test_lambda_in_config",
        "lambda-in-config",
        {("keras", "2"): "tfp.IndependentNormal tfp.MixtureNormal"},
    ),
]

CAVEATS = [
    Caveat(
        "The format cannot hold an output's mask",
        "mask-lost",
        {"2 3": "Masking", "3": "TokenAndPositionEmbedding"},
    ),
    Caveat("Keras saves LoRA factors merged", "weights-merged", {"3": "GPT2CausalLM-LoRA"}),
]


def known_failures(name: str) -> list[pytest.MarkDecorator]:
    return [
        pytest.mark.tf_known_failure(format, reason=fault.what, match=fault.match, keras=keras)
        for fault in FAULTS
        for (format, majors), models in fault.models.items()
        for keras in majors.split()
        if name in models.split()
    ]


def known_warnings(name: str, keras: int | None) -> list[Caveat]:
    return [
        caveat
        for caveat in CAVEATS
        for majors, models in caveat.models.items()
        if str(keras) in majors.split() and name in models.split()
    ]
