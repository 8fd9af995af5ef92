"""The trials of the layers: default arguments, each argument in turn, and some combinations."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from .arguments import COMBINED, OWN_VALUES, REQUIRED, VALUES
from .trial import Trial, magnitudes, noise, one_at_a_time, padding

_ROWS, _STEPS = 4, 6
_SEQUENCE, _IMAGE = (_ROWS, _STEPS, 4), (_ROWS, 7, 10, 4)
_BY_ENDING = {"1D": _SEQUENCE, "2D": _IMAGE, "3D": (_ROWS, 6, 5, 7, 4)}
_SHAPES = {
    "ConvLSTM1D": (_ROWS, 4, 6, 3),
    "ConvLSTM2D": (_ROWS, 4, 6, 5, 3),
    "ConvLSTM3D": (_ROWS, 4, 5, 5, 5, 3),
    "RepeatVector": (_ROWS, 4),
}
_MERGING = ("add", "average", "concatenate", "dot", "maximum", "minimum", "multiply", "subtract")
_ATTENTION = ("AdditiveAttention", "Attention", "MultiHeadAttention")
_ON_IMAGES = ("Random", "CenterCrop", "Resizing", "Rescaling")
_RANDOM = ("Random", "Dropout", "Gaussian", "AugMix", "Mosaic")

_IDS = np.array([[1, 3, 5, 1, 0, 0], [0, 2, 4, 5, 3, 3], [4, 0, 1, 1, 1, 2], [5, 4, 3, 2, 1, 1]])
_WORDS = np.array(["", "alpha", "beta", "Gamma", "delta", "é"], object)[_IDS]
_TEXTS = np.array(["Alpha, delta! alpha", "", "beta  É é-delta", "delta alpha beta x y z"], object)
_DISCRETE = {
    **dict.fromkeys(("CategoryEncoding", "Embedding", "IntegerLookup"), (_IDS,)),
    "StringLookup": (_WORDS,),
    "Hashing": (_WORDS,),
    "HashedCrossing": (_WORDS, _IDS),
    "Discretization": (noise(_IDS.shape).round(1),),
}


def takes_a_list(name: str) -> bool:
    return name.lower() in _MERGING or name in ("AdditiveAttention", "Attention", "HashedCrossing")


def trials(name: str, accepted: list[str]) -> Iterator[Trial]:
    required = next((one for names, one in REQUIRED.items() if name in names.split()), {})
    values = {**VALUES, **OWN_VALUES.get(name, {})}
    combined = [one for names, each in COMBINED.items() if name in names.split() for one in each]
    for changed in [*one_at_a_time(accepted, values), *combined]:
        arguments = {key: one for key, one in {**required, **changed}.items() if one is not ...}
        yield from _calls(name, arguments, thorough=not changed or name not in _SHAPES)


def _calls(name: str, arguments: dict[str, Any], thorough: bool) -> Iterator[Trial]:
    def trial(given: str, inputs: Any, **how: Any) -> Trial:
        return Trial(f"layers.{name}", arguments, given, inputs, **how)

    if name in _DISCRETE or name == "TextVectorization":
        needed = {"vocabulary", "bin_boundaries"} & set(arguments)
        adapts = not needed and name.endswith(("Lookup", "Vectorization", "Discretization"))
        yield from (trial(*one, adapts=adapts) for one in _discrete(name, arguments))
        return
    count = 2 if takes_a_list(name) or name in _ATTENTION else 1
    shapes = [_shape(name)] * count
    adapts = name == "Normalization" and "mean" not in arguments
    inference = {} if name.islower() else {"training": False}
    scaled = dict(magnitudes(shapes))
    for given in scaled if thorough else ["signed"]:
        yield trial(given, scaled[given], call=inference, adapts=adapts)
    signed = scaled["signed"]
    if name.startswith(_ON_IMAGES) or name == "UpSampling2D":
        yield trial("uint8", [(signed[0] * 40 % 256).astype("uint8")], call=inference)
    dropout = {"dropout", "recurrent_dropout"} & set(arguments)
    random = bool(dropout) or any(word in name for word in _RANDOM)
    if not name.islower():
        yield trial("signed", signed, call={"training": True}, random=random, adapts=adapts)
    if name.startswith(_ON_IMAGES) or (len(shapes[0]) != 3 and not name.startswith("ConvLSTM")):
        return
    masks = list(_masks(name, shapes[0], count))
    for given, mask in masks:
        yield trial(given, signed, masks=mask, call=inference, adapts=adapts)
    if name.endswith("Normalization"):
        yield trial("padded", signed, masks=masks[0][1], call={"training": True}, adapts=adapts)
    for call in _call_arguments(name):
        yield trial("signed", signed, call=call)
        if name in _ATTENTION:
            yield trial("padded", signed, masks=masks[0][1], call=call)


def _shape(name: str) -> tuple[int, ...]:
    by_ending = _BY_ENDING.get(name.replace("Transpose", "")[-2:])
    return _SHAPES.get(name) or by_ending or (_IMAGE if name.startswith(_ON_IMAGES) else _SEQUENCE)


def _masks(name: str, shape: tuple[int, ...], count: int) -> Iterator[tuple[str, list[Any]]]:
    mask = padding(*shape[:2])
    if name in ("Softmax", "GroupNormalization"):  # These take a mask for each element.
        yield "padded elements", [np.broadcast_to(mask[..., None], shape) & (noise(shape) > -1)]
    yield "padded", [mask] * count
    yield "an empty row", [mask & (np.arange(len(mask)) > 0)[:, None]] * count
    if count == 2:
        yield "unequally padded", [mask, mask[::-1]]
        yield "first padded", [mask, None]
        yield "second padded", [None, mask]


def _call_arguments(name: str) -> Iterator[dict[str, Any]]:
    if name in _ATTENTION:
        yield from ({"use_causal_mask": True}, {"return_attention_scores": True})
    if name == "MultiHeadAttention":
        yield {"attention_mask": noise((_ROWS, _STEPS, _STEPS)) > -0.5}
        yield {"key": noise(_SEQUENCE, "key")}
    if name in ("GRU", "SimpleRNN", "LSTM"):
        yield {"initial_state": [noise((_ROWS, 3), one) for one in range(1 + (name == "LSTM"))]}


def _discrete(name: str, arguments: dict[str, Any]) -> Iterator[tuple[str, list[np.ndarray]]]:
    if name == "TextVectorization":
        yield from (("a vector", [_TEXTS]), ("a column", [_TEXTS[:, None]]))
        return
    inputs = (_IDS,) if arguments.get("invert") else _DISCRETE[name]
    parts = {"a matrix": np.s_[:, :], "a column": np.s_[:, :1], "a vector": np.s_[:, 0]}
    for given, part in parts.items():
        yield given, [one[part] for one in inputs]
    for dtype in ("int32", "float32") if inputs[0] is _IDS or name == "Hashing" else ():
        yield dtype, [_IDS.astype(dtype)]
    if name in ("IntegerLookup", "Hashing"):
        yield "signed ids", [(_IDS - 2) * 10**_IDS]
