"""keras-hub: backbones, tasks and layers, on Keras 3."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
from keras_hub import layers, models

from pytest_tfcompat import Call

from . import Example

_SIZES = {"vocabulary_size": 20, "num_layers": 1, "hidden_dim": 8, "intermediate_dim": 16}
_IDS = np.array([[1, 7, 12, 4, 19, 2], [1, 9, 3, 2, 0, 0]], "int32")
_TEXT = {"token_ids": _IDS, "padding_mask": _IDS != 0}
_SEGMENTED = {**_TEXT, "segment_ids": np.array([[0, 0, 0, 1, 1, 1], [0] * 6], "int32")}
_LABELS = np.array([2, 0])
_NEXT_IDS = np.roll(_IDS, -1, axis=1)


def _floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def bert() -> Any:
    return models.BertBackbone(**_SIZES, num_heads=2, max_sequence_length=8)


def bert_classifier() -> Any:
    return models.BertTextClassifier(bert(), num_classes=3, preprocessor=None)


def classifier_with_tokenizer() -> Any:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "good", "bad", "film", "##s"]
    tokenizer = models.DistilBertTokenizer(vocabulary=words)
    preprocessor = models.DistilBertTextClassifierPreprocessor(tokenizer, sequence_length=6)
    backbone = models.DistilBertBackbone(**_SIZES, num_heads=2, max_sequence_length=8)
    model = models.DistilBertTextClassifier(backbone, num_classes=2, preprocessor=preprocessor)
    # Calling a task skips its preprocessor, which only `fit` and `predict` apply.
    return model, preprocessor(["a good film", "bad films", "dull"])


def gpt2() -> Any:
    backbone = models.GPT2Backbone(**_SIZES, num_heads=2, max_sequence_length=8)
    return models.GPT2CausalLM(backbone, preprocessor=None)


def gpt2_with_lora() -> Any:
    model = gpt2()
    model.backbone.enable_lora(rank=2)
    return model


def gemma_with_lora() -> Any:
    backbone = models.GemmaBackbone(**_SIZES, num_query_heads=2, num_key_value_heads=1, head_dim=4)
    model = models.GemmaCausalLM(backbone, preprocessor=None)
    model.backbone.enable_lora(rank=2)
    model.compile(optimizer=keras.optimizers.AdamW(1e-3))
    return model


def llama_in_int8() -> Any:
    model = models.LlamaBackbone(**_SIZES, num_query_heads=2, num_key_value_heads=1)
    model.quantize("int8")
    return model


def t5() -> Any:
    inputs = {f"{side}_{key}": _TEXT[key] for side in ("encoder", "decoder") for key in _TEXT}
    return models.T5Backbone(**_SIZES, num_heads=2), inputs


def resnet_classifier() -> Any:
    backbone = models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64, 8],
        stackwise_num_blocks=[1, 1],
        stackwise_num_strides=[1, 2],
        block_type="basic_block",
    )
    model = models.ResNetImageClassifier(backbone, num_classes=3, preprocessor=None)
    return model, _floats(2, 16, 16, 3)


def vit() -> Any:
    return models.ViTBackbone(
        image_shape=(8, 8, 3), patch_size=4, num_layers=1, num_heads=2, hidden_dim=8, mlp_dim=16
    )


def decoder() -> Any:
    sequence, memory = _floats(2, 6, 8), _floats(2, 4, 8)
    inputs = Call(sequence, memory, decoder_padding_mask=_IDS != 0)
    return layers.TransformerDecoder(intermediate_dim=16, num_heads=2), inputs


def cached_attention() -> Any:
    token, cache = _floats(2, 1, 8), _floats(2, 2, 6, 2, 4)
    inputs = Call(token, token, cache=cache, cache_update_index=3)
    return layers.CachedMultiHeadAttention(num_heads=2, key_dim=4), inputs


def embedding() -> Any:
    return layers.TokenAndPositionEmbedding(20, 8, embedding_dim=8, mask_zero=True), _IDS


MODELS = {
    # No inputs are given, to try the generated ones on a model with ids, segments and a mask.
    "BertBackbone": Example(bert),
    "BertTextClassifier": Example(bert_classifier, {"inputs": _SEGMENTED, "targets": _LABELS}),
    "DistilBertTextClassifier": Example(classifier_with_tokenizer),
    "GPT2CausalLM": Example(gpt2, {"inputs": _TEXT}),
    "GPT2CausalLM-LoRA": Example(gpt2_with_lora, {"inputs": _TEXT}),
    "GemmaCausalLM-LoRA": Example(gemma_with_lora, {"inputs": _TEXT, "targets": _NEXT_IDS}),
    "LlamaBackbone-int8": Example(llama_in_int8, {"inputs": _TEXT}),
    "T5Backbone": Example(t5),
    "ResNetImageClassifier": Example(resnet_classifier, {"targets": _LABELS}),
    "ViTBackbone": Example(vit),
    "TransformerDecoder": Example(decoder),
    "CachedMultiHeadAttention": Example(cached_attention),
    "TokenAndPositionEmbedding": Example(embedding),
}
