"""Why a model fails on one backend of Keras, and not on the one that it comes from.

`Located` asks this module. docs/backend-differences.md has the measurements of the built-ins.
"""

from __future__ import annotations

import re
from typing import Iterator

from ...bundle.description import Layer
from ...findings.differences import Quantity
from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure

BACKEND_SPECIFIC_CODE = Cause(
    "backend-specific-code",
    summary=(
        "The model's own code is written for one backend of Keras, with tf ops for example, and"
        " cannot run on another."
    ),
    fix="write it with keras.ops and keras.random, which work on every backend",
)
OTHER_BACKEND = Cause(
    "other-backend",
    summary=(
        "The file passes on the backend of Keras that saved it. On another, Keras lacks something"
        " that the model uses, or computes it otherwise."
    ),
    fix="run it on the backend that saved it, or replace the layer by one that both compute alike",
    may_be_rounding=True,
)

_TITLES = {None: "TensorFlow", "jax": "JAX", "torch": "PyTorch"}
#: What each backend raises when another library asks for the values of one of its tensors.
_HANDED_OVER = {
    "jax": r"conversion method __array__\(\) was called on traced array",
    "torch": r"Can't call numpy\(\) on Tensor that requires grad",
}
#: What JAX raises when a shape or a branch depends on the values of a tensor that it traces.
_NEEDS_VALUES = r"NonConcreteBooleanIndexError|ConcretizationTypeError|TracerBoolConversionError"
_NO_STRINGS = r"data type 'string' not understood|Invalid dtype: (object|str)"


def _differs_only_in_backend(failure: Failure) -> bool:
    saved, loaded = failure.saved_with, failure.loaded_with
    return bool(saved.keras) and failure.same_keras and saved.backend != loaded.backend


def claims(failure: Failure) -> Iterator[Claim]:
    """The most telling first. Each is proved if the file has passed where it was saved."""
    if _differs_only_in_backend(failure) and not failure.is_cleared("version"):
        yield from _from_own_code(failure, is_proved=bool(failure.proof.passes_at_home))
        yield from _from_error(failure)
        yield from _from_place(failure)
    elif failure.users_file and failure.loaded_with.backend in _HANDED_OVER:
        # A user's file does not say which backend saved it, so the error alone must settle this.
        yield from _from_own_code(failure, is_proved=True)


def _from_own_code(failure: Failure, is_proved: bool) -> Iterator[Claim]:
    """For an error that shows what the project's code does with the backend's tensors."""
    away = _title(failure.loaded_with.backend)
    own_code = _own_code_that_raised(failure)

    handed_over = _HANDED_OVER.get(failure.loaded_with.backend or "")
    if own_code and handed_over and failure.says(handed_over):
        text = f"{own_code} hands a tensor of {away} to another library, such as tf or NumPy"
        yield BACKEND_SPECIFIC_CODE.claim(text, proved=is_proved)
    elif own_code and failure.says(_NEEDS_VALUES):
        text = (
            f"{own_code} takes a shape or a branch from a tensor's values, which JAX cannot trace"
        )
        fix = "keep every shape fixed, and choose values with keras.ops.where"
        yield BACKEND_SPECIFIC_CODE.claim(text, fix, is_proved)


def _from_error(failure: Failure) -> Iterator[Claim]:
    """For an error that shows what the backend cannot do."""
    is_proved = bool(failure.proof.passes_at_home)
    home, away = _title(failure.saved_with.backend), _title(failure.loaded_with.backend)
    if is_proved and _own_step_raised(failure):
        text = f"the train_step() of {failure.layers[0].class_name} is written for {home}"
        fix = "override compute_loss() instead, or write a train_step() for each backend"
        yield BACKEND_SPECIFIC_CODE.claim(text, fix, is_proved)
    elif not _own_code_that_raised(failure) and failure.says(_NO_STRINGS):
        text = f"the model takes strings, and {away} has no string tensors"
        fix = "apply the text layers before the model, as in a tf.data pipeline"
        yield OTHER_BACKEND.claim(text, fix, is_proved)


def _from_place(failure: Failure) -> Iterator[Claim]:
    """Says where the two backends part, as closely as that is known."""
    is_proved = bool(failure.proof.passes_at_home)
    home, away = _title(failure.saved_with.backend), _title(failure.loaded_with.backend)
    culprit = failure.culprit()
    if culprit and not changes.in_weights(*culprit) and (is_proved or _is_alike(failure)):
        before, now = (_output_dtypes(side) for side in culprit)
        if before != now:
            text = f"{culprit.layer} returns {before} on {home} and {now} on {away}"
            fix = "cast its output to a dtype that both backends have"
            yield OTHER_BACKEND.claim(text, fix, is_proved)
        else:
            text = f"{culprit.layer} has the same weights and inputs on {home} and {away}"
            yield OTHER_BACKEND.claim(f"{text}, and other outputs", proved=is_proved)
    elif is_proved and _built_in_that_raised(failure):
        text = f"Keras's {_built_in_that_raised(failure)} raises on {away}, and not on {home}"
        yield OTHER_BACKEND.claim(text, proved=True)
    elif is_proved and failure.at("resume") and failure.outcome.differs_in(Quantity.WEIGHT):
        text = f"the same weights take another training step on {away} than on {home}"
        fix = f"train it on {home}, or use a loss and layers whose gradients agree on both"
        yield OTHER_BACKEND.claim(text, fix, proved=True)
    elif is_proved:
        yield OTHER_BACKEND.claim(f"the file passes on {home}, and not on {away}", proved=True)


def _title(backend: str | None) -> str:
    return _TITLES.get(backend, str(backend))


def _output_dtypes(layer: Layer) -> str:
    return ", ".join(sample.dtype for sample in layer.call.output) if layer.call else ""


def _methods_that_raised(failure: Failure) -> list[tuple[str, str]]:
    """Those of the project's layers. The classes of JAX and PyTorch pass for the project's too."""
    own_classes = {layer.class_name for layer in failure.layers if layer.custom}
    return [method for method in failure.raised_in_own_code if method[0] in own_classes]


def _built_in_that_raised(failure: Failure) -> str | None:
    """The class of Keras's own whose `call` the error names, if no code of the project's ran."""
    named = re.findall(r"Exception encountered when calling (\w+)\.call\(\)", failure.error)
    built_ins = {layer.class_name for layer in failure.layers if not layer.custom}
    if named and named[-1] in built_ins and not _own_code_that_raised(failure):
        return str(named[-1])
    return None


def _own_code_that_raised(failure: Failure) -> str | None:
    """The innermost method or function of the project's that the error passed through."""
    methods = _methods_that_raised(failure)
    for remark in failure.outcome.remarks:
        place = re.fullmatch(r"raised at .*, in (\S+)", remark)
        if place and not (methods and methods[-1][1] == place[1]):
            return f"{place[1]}()"
    if methods:
        owner, method = methods[-1]
        return f"{owner}.{method}()"
    return None


def _own_step_raised(failure: Failure) -> bool:
    """Each backend calls `train_step` with other arguments, so it may not even be entered."""
    if not (failure.at("resume") and failure.layers and "train_step" in failure.layers[0].defines):
        return False
    methods = _methods_that_raised(failure)
    if methods:
        return methods[-1][1] == "train_step"
    return bool(failure.says(r"train_step\(\) (takes|missing)"))


def _is_alike(failure: Failure) -> bool:
    """Whether the culprit is one of Keras's layers, with equal settings on both sides."""
    culprit = failure.culprit()
    if culprit is None or culprit.layer.custom or failure.of_todays_code:
        return False
    is_same_class = culprit.layer.class_name == culprit.twin.class_name
    return is_same_class and not list(changes.in_attributes(*culprit))
