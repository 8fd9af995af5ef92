"""Keras's global settings, which a new process does not share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Dict, Iterator, NamedTuple

from ... import versions
from ...bundle.description import Layer, Value
from ...subjects.description import values
from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad
from ..reload.originals import LiveModel
from ..reload.trial import Trial
from ..script_edits import ScriptEdits
from ..suspect import ChangedValue, LoadSuspect
from .globals import changed_global

GLOBAL_DTYPE_POLICY = Cause(
    "global-dtype-policy",
    summary=(
        "A sublayer takes its dtype policy from the global one, which a new process does not share."
    ),
    fix="pass dtype=self.dtype_policy to the sublayers that the layer creates",
)


class _Setting(NamedTuple):
    #: The module of Keras's that has it, and the functions that read and set it.
    module: str
    getter: str
    setter: str


_SETTINGS = {
    "floatx": _Setting("backend", "floatx", "set_floatx"),
    "epsilon": _Setting("backend", "epsilon", "set_epsilon"),
    "image_data_format": _Setting("backend", "image_data_format", "set_image_data_format"),
    "dtype policy": _Setting("mixed_precision", "global_policy", "set_global_policy"),
}


@dataclass(eq=False)
class KerasSetting(ChangedValue):
    kind = "keras-setting"
    recorded_type = Dict[str, Value]
    is_found_before_loading = True

    @classmethod
    def record(cls, model: LiveModel) -> dict[str, Value]:
        return _read(model.subject.keras_flavour()) if model.subject.layers() else {}

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        saved = load.recorded(cls)
        loaded = _read(load.loader.job.keras_flavour) if saved else {}
        for name in saved:
            if name in loaded and loaded[name].digest != saved[name].digest:
                yield cls(name, saved=saved[name], loaded=loaded[name])

    def put_back(self, trial: Trial) -> None:
        setting = _SETTINGS[self.name]
        setter = getattr(getattr(trial.loader.loading.keras, setting.module), setting.setter)
        # The trial itself restores Keras's settings.
        setter(values.restore(trial.first_load.recorded(KerasSetting)[self.name]))

    def change(self) -> str:
        return f"Keras's {self.name} is {self.saved.text}"

    def explain(self, failure: Failure) -> Claim:
        fix = "let each layer that reads it keep it in its config; or set it before loading too"
        return changed_global(f"Keras's global {self.name}", self, fix)

    def edit_script(self, script: ScriptEdits) -> None:
        setting = _SETTINGS[self.name]
        script.before_building(f"keras.{setting.module}.{setting.setter}({self.saved.text})")

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        return sublayers_on_global_policy(failure)


def sublayers_on_global_policy(failure: Failure) -> Iterator[Claim]:
    cure = failure.proof.cure
    if (cure and "dtype" not in cure[0].name) or failure.is_cleared("keras-setting", "attribute"):
        return
    makers: dict[str, Layer] = {}
    for layer in failure.layers:
        parent = failure.parent(layer)
        if parent and parent.custom and layer.policy not in (None, "float32"):
            makers[layer.key] = parent

    def claim(layer: Layer) -> Claim:
        effect = f"got {layer.policy} from the global policy, and is float32 after loading"
        return GLOBAL_DTYPE_POLICY.claim(
            f"{layer}, made by {makers[layer.key].class_name}, {effect}"
        )

    for layer, twin in failure.pairs:
        if layer.key in makers and twin.policy == "float32" and not changes.in_weights(layer, twin):
            yield claim(layer)
    names_other_dtype = failure.facts.holds_config and failure.says(
        r"half|float16|double|float64", "load"
    )
    if names_other_dtype and failure.says(r"float32|float tensor|\bfloat\b"):
        for layer in failure.layers:
            maker = makers.get(layer.key)
            if maker and (maker.class_name in failure.error or failure.raised_by(maker)):
                yield claim(layer)


def _read(flavour: str | None) -> dict[str, Value]:
    keras, current = versions.keras_api(flavour), {}
    for name, setting in _SETTINGS.items():
        getter = getattr(getattr(keras, setting.module, None), setting.getter, None)
        if getter:
            value = getter()
            current[name] = values.keep(getattr(value, "name", value))
    return current
