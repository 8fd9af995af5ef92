"""Experiments that run a file with less of its runtime, or convert it with other options."""

from __future__ import annotations

import copy
from typing import Any, Iterator

from ... import versions
from ...bundle.observation import SECOND
from ...bundle.proof import Proof, Suspect
from ...formats import switches
from ...formats.base import Format
from ...formats.onnx import ONNX
from ...formats.saved_model import SavedModel
from ...formats.tflite import TFLite
from ...subjects import layers, tensors
from ...subjects.call import is_call
from ...subjects.original import Original
from .lab import Lab

#: The newest that tf2onnx 1.16 and 1.17 write.
_NEWEST_OPSET = 18
_OPTIMISERS = {"tflite": "XNNPACK", "onnx": "ONNX Runtime's graph optimiser"}


def try_runtime(lab: Lab, proof: Proof) -> None:
    failure, name = lab.failure, lab.artifact.format.built_in
    tried = {switches.STATE: ""} if name == "tflite" and failure.call == SECOND else {}
    if failure.call or (failure.stage == "load" and name in _OPTIMISERS):
        tried[switches.OPTIMISATION] = _OPTIMISERS.get(str(name), "Grappler")
    for switch, title in tried.items():
        if _settles(proof, Suspect(switch, title), lab.load_again(switch).passed):
            if title == "Grappler":
                try_onednn(lab, proof)
            return


def try_onednn(lab: Lab, proof: Proof) -> None:
    """Slow, since it needs a new interpreter."""
    is_tensorflow = lab.artifact.format.built_in not in _OPTIMISERS
    if is_tensorflow and lab.failure.stage == "compare" and lab.failure.call:
        _settles(proof, Suspect("onednn", "oneDNN"), lab.load_again(without_onednn=True).passed)


def try_conversion(lab: Lab, proof: Proof, original: Original, format: Format) -> None:
    for suspect, other in _variations(lab, original, format):
        outcome = lab.round_trip(original, other, lab.bundle)
        # A file with select ops is skipped where nothing can run it, but it did convert.
        is_converted = suspect.name == "select_tf_ops" and not outcome.failed
        if _settles(proof, suspect, outcome.passed or is_converted):
            return


def plainest(format: Format, proof: Proof) -> Format:
    """The format for a part of the model, whose outputs have other names and sizes."""
    if isinstance(format, SavedModel):
        return SavedModel(options=format._given().get("options"))
    if not isinstance(format, TFLite):
        return format
    if "quantize" in proof.cleared:
        format = _with(format, quantize=None)
    rtol = format._acceptable().rtol
    return _with(format, rtol={"": max(rtol.values())} if rtol else {}, atol={}, top1=None)


def _variations(lab: Lab, original: Original, format: Format) -> Iterator[tuple[Suspect, Format]]:
    def option(name: str, value: Any, kind: str = "option") -> tuple[Suspect, Format]:
        about = type(format).__name__, None, repr(getattr(format, name)), repr(value)
        return Suspect(kind, name, *about), _with(format, **{name: value})

    if isinstance(format, TFLite):
        if format.quantize:
            yield option("quantize", None, "quantize")
        if lab.failure.stage == "save" and not format.select_tf_ops and not format.route:
            yield option("select_tf_ops", True)
    if isinstance(format, ONNX) and (format.opset or 0) < _NEWEST_OPSET:
        yield option("opset", _NEWEST_OPSET)
    if isinstance(format, SavedModel):
        given = format._given()
        for name in given if original.subject.signature is None else ():
            others = {key: one for key, one in given.items() if key != name}
            yield Suspect("option", name, "SavedModel", loaded="None"), SavedModel(**others)
        if not given and lab.failure.error and _guesses_signature(original):
            specs = [tensors.type_specs(original.signature)]
            yield Suspect("signature", "input_signature"), SavedModel(input_signature=specs)


def _guesses_signature(original: Original) -> bool:
    subject = original.subject
    is_exported = layers.is_model(subject.model) and versions.is_keras_3(subject.model)
    is_exported = is_exported and versions.export_takes_signature()
    return is_exported and not (subject.method or is_call(original.inputs))


def _with(format: Format, **options: Any) -> Any:
    changed = copy.copy(format)
    vars(changed).update(options)
    return changed


def _settles(proof: Proof, suspect: Suspect, cures: bool) -> bool:
    if cures:
        proof.cure = [suspect]
    else:
        proof.cleared.append(suspect.kind)
    return cures
