"""Builds the empty model that the `weights` and `checkpoint` formats restore into.

`prepare` runs when the weights are saved, and `empty_model` runs in the loading process.
"""

from __future__ import annotations

import inspect
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import versions
from ..bundle.plan import Route
from ..bundle.tree import Tree
from ..errors import blame, messages
from ..results import UsageError
from ..subjects import layers
from ..subjects.flat import free_differing_axes, signature_of
from ..subjects.kinds import adapt
from ..subjects.kinds.keras_model import KerasModel
from . import code
from .built_in import Loading, Saved, Saving
from .scripting import Scripting

if TYPE_CHECKING:
    import keras

_CONFIG_FILE = "config.json"
_COMPILE_CONFIG_FILE = "compile_config.json"
_REMEDY = "pass its builder as the subject, or as rebuild="


def prepare(model: object, saving: Saving, folder: Path) -> Saved:
    """Chooses how the model will be rebuilt, and writes what that needs into `folder`.

    The user's builder comes first. Without one, a Keras model is rebuilt from its config, and any
    other object by calling its class without arguments.
    """
    if saving.builder is not None:
        return Saved(rebuilds=True, builder=saving.builder)
    if not layers.is_model(model):
        _require_constructor_without_arguments(type(model))
        return Saved(rebuilds=True, builder=type(model))

    names = code.names_in_config(_write_config(model, folder))
    # Keras 3's config includes the arguments of `compile`, and Keras 2's does not.
    if saving.resumes and not versions.is_keras_3(model):
        names |= code.names_in_config(_write_compile_config(model, folder))
    return Saved(names, rebuilds=True)


def _require_constructor_without_arguments(model_class: type) -> None:
    try:
        inspect.signature(model_class).bind()
    except TypeError:
        problem = f"{model_class.__name__} has no config to rebuild it from"
        raise UsageError(f"{problem}: {_REMEDY}") from None


def _write_config(model: keras.Model, folder: Path) -> str:
    """Writes the model's config as JSON, and returns that text."""
    try:
        config = model.to_json()
    except Exception as error:
        problem = f"{type(model).__name__} cannot be rebuilt from its config"
        raise UsageError(f"{problem}: {_REMEDY} ({messages.one_line(error)})") from None
    (folder / _CONFIG_FILE).write_text(config, encoding="utf-8")
    return config


def _write_compile_config(model: keras.Model, folder: Path) -> str:
    """Writes the arguments of the model's `compile` as JSON, and returns that text."""
    if not hasattr(model, "get_compile_config"):
        raise UsageError("targets= needs a builder that compiles the model, as rebuild=")
    compile_config = blame.call(json.dumps, model.get_compile_config(), default=float)
    (folder / _COMPILE_CONFIG_FILE).write_text(compile_config, encoding="utf-8")
    return compile_config


def empty_model(loading: Loading, folder: Path) -> Any:
    """Builds the model as `prepare` chose, and has a Keras model create all of its variables."""
    if loading.builder:
        model = adapt.build(loading.builder)[0]
    else:
        model = _model_from_config(loading, folder)
    if not layers.is_layer(model):
        return model

    subject = KerasModel(model)
    if not layers.is_model(model):
        # A bare layer was saved inside a model, so it is restored inside one too.
        return subject.savable(_signature_for_all_calls(loading))
    if not layers.is_functional(model) and loading.inputs is not None:
        # A subclassed model has no weights before its first call.
        subject.invoke(subject.arguments(loading.inputs))
    optimizer: Any = getattr(model, "optimizer", None)
    if loading.resumes and hasattr(optimizer, "build") and not getattr(optimizer, "built", False):
        optimizer.build(model.trainable_variables)
    return model


def _signature_for_all_calls(loading: Loading) -> Tree:
    """Returns the specs of the inputs, in which each axis that differs between calls is free."""
    signature = signature_of(loading.inputs, None, loading.other_batch)
    for inputs in loading.all_inputs:
        free_differing_axes(signature, inputs)
    return signature


def _model_from_config(loading: Loading, folder: Path) -> keras.Model:
    keras_api = loading.keras
    known_objects = loading.known_objects
    # Keras 2 leaves the package out of a subclassed model's name, so offer both forms of each name.
    custom_objects = {code.without_package(name): value for name, value in known_objects.items()}
    custom_objects.update(known_objects)
    config = (folder / _CONFIG_FILE).read_text(encoding="utf-8")

    is_keras_3 = hasattr(keras_api, "ops")
    if is_keras_3:
        # Safe mode is off: this config replaces the project's building code, which may use lambdas.
        deserialize = keras_api.utils.deserialize_keras_object
        return deserialize(json.loads(config), custom_objects, safe_mode=False)

    model = keras_api.models.model_from_json(config, custom_objects)
    compile_config_file = folder / _COMPILE_CONFIG_FILE
    if compile_config_file.exists():
        with keras_api.utils.custom_object_scope(custom_objects):
            model.compile_from_config(json.loads(compile_config_file.read_bytes()))
    return model


def route(script: Scripting, save: str, restore: str) -> Route:
    """The lines for `repro`: those two statements, with the ones that make the empty model."""
    saving, loading = [], []
    if script.rebuilds_from_config:
        config = '(folder / "config.json")'
        saving.append(f"{config}.write_text(model.to_json())")
        arguments = f"{config}.read_text(){script.known_objects()}"
        loading.append(f"loaded = keras.models.model_from_json({arguments})")
    elif script.rebuild:
        loading.append(f"built = {script.source(script.rebuild)}()")
        loading.append("loaded = built[0] if type(built) is tuple else built")
    else:
        loading.append("loaded = build_model()")
    if script.rebuilds_from_config or script.rebuild:
        loading.append(script.call("loaded", "BATCHES[0]"))
    return Route([*saving, save], [*loading, restore], script.call("loaded"))
