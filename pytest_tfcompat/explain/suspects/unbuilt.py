"""A model that loading builds less far than a call does, so that weights have nowhere to go."""

from __future__ import annotations

import json
import zipfile
from dataclasses import dataclass
from typing import Any, Iterator

from ...subjects import layers
from ...subjects.kinds.keras_model import KerasModel
from ..cause import Cause, Claim
from ..failure import Failure, Pair
from ..reload.first_load import FirstLoad
from ..reload.trial import Trial
from ..suspect import LoadSuspect

SUBLAYER_NOT_BUILT = Cause(
    "sublayer-not-built",
    summary=(
        "Loading runs build() but no call, and build() leaves a sublayer unbuilt, so its weights"
        " have nowhere to go."
    ),
    fix="build each sublayer in the parent's build()",
)
NOT_BUILT_AS_BY_A_CALL = Cause(
    "not-built-as-by-a-call",
    summary=(
        "Loading builds a layer from stored shapes, and that fails or makes less than a call does."
    ),
    fix=(
        "let build() make every weight and sublayer from shapes that may be lists; or write"
        " build_from_config()"
    ),
)

#: Who builds the model before the call: the project, Keras from the stored shapes, or nobody.
_PROJECT, _KERAS, _NOBODY = "project", "keras", "nobody"


@dataclass(eq=False)
class CallFirst(LoadSuspect):
    """Calls the model before its weights are read. `name` tells who has built it until then."""

    kind = "call-first"
    replaces_the_load = True

    #: With `owner`: the classes of a sublayer that only the call has built, and of its parent.
    sublayer_class: str = ""

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        if load.loaded is not None:
            return
        if load.is_rebuilt_by_project:
            yield cls(_PROJECT, is_far_fetched=True)
        if load.loader.format.name == "keras" and (load.loader.folder / "model.keras").is_file():
            yield cls(_KERAS, is_far_fetched=True)
            yield cls(_NOBODY, is_far_fetched=True)

    def put_back(self, trial: Trial) -> None:
        keras, inputs = trial.loader.loading.keras, trial.loader.loading.inputs

        def call(model: object) -> None:
            KerasModel(model).call(inputs)

        def load_model(file: str, custom_objects: object = None, **options: object) -> object:
            with zipfile.ZipFile(file) as archive:
                hook = _without_stored_shapes if self.name == _NOBODY else None
                config = json.loads(archive.read("config.json"), object_hook=hook)
            model = keras.utils.deserialize_keras_object(config, custom_objects)
            unbuilt = _unbuilt_with_parents(model)
            call(model)
            model.load_weights(file)
            for layer, parent in unbuilt.items():
                if layer.weights and parent not in unbuilt:
                    self.owner, self.sublayer_class = type(parent).__name__, type(layer).__name__
                    break
            return model

        if self.name == _PROJECT:
            trial.before_reading_weights(call)
        else:
            trial.patch(keras.models, "load_model", load_model)

    def change(self) -> str:
        return "the model is called before its weights are read"

    def explain(self, failure: Failure) -> Claim:
        if self.name == _PROJECT:
            text = "the weights are read into a model that has not yet made all of its variables"
            return SUBLAYER_NOT_BUILT.claim(text, "call it on a batch before load_weights()")
        if self.name == _KERAS and self.owner:
            return _left_unbuilt(f"a {self.sublayer_class}", self.owner, did_load=False)
        for owner, method in failure.raised_in_own_code:
            if method == "compile":
                text = (
                    f"loading builds {owner} before it compiles it, and its compile() then raises"
                )
                fix = (
                    "make all layers, metrics and variables in the constructor, and none in"
                    " compile()"
                )
                return NOT_BUILT_AS_BY_A_CALL.claim(text, fix)
        raised_in, load_error = failure.outcome.raised_in, failure.proof.load_error
        owner = load_error.class_name if load_error else "the model"
        if raised_in:
            owner = raised_in[-1][0]
        text = (
            f"loading builds {owner} from stored shapes alone, which does not do what a call does"
        )
        return NOT_BUILT_AS_BY_A_CALL.claim(text)


def sublayers_left_unbuilt(failure: Failure, with_lost_weights: list[Pair]) -> Iterator[Claim]:
    for layer, twin in with_lost_weights:
        parent = failure.parent(layer)
        if parent and twin.key in failure.loaded.unbuilt:
            yield _left_unbuilt(str(layer), parent.class_name, did_load=True)


def parent_named_by_error(failure: Failure) -> Iterator[Claim]:
    """Only if just one of the project's classes has both sublayers and a `build()`."""
    never_built = r"Layer '([^']+)' was never built|expected 0 variables, but received [1-9]"
    if not failure.says(never_built, "load") or failure.is_cleared(CallFirst.kind):
        return
    parents = set()
    for layer in failure.layers:
        if layer.custom and "build" in layer.defines and failure.children(layer):
            parents.add(layer.class_name)
    if len(parents) == 1:
        yield _left_unbuilt("a sublayer", parents.pop(), did_load=False)


def _left_unbuilt(sublayer: str, parent: str, did_load: bool) -> Claim:
    effect = "there are no variables to load its weights into"
    if did_load:
        effect = "the first call gives it new weights"
    return SUBLAYER_NOT_BUILT.claim(
        f"loading does not build {sublayer} inside {parent}, so {effect}"
    )


def _without_stored_shapes(config: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in config.items() if key != "build_config"}


def _unbuilt_with_parents(model: object) -> dict[Any, object]:
    parents = {}
    for _, parent in layers.walk(model):
        parents.update({layer: parent for layer in layers.sublayers(parent) if not layer.built})
    return parents
