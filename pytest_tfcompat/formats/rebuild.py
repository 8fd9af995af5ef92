"""The empty model that a file of weights is restored into."""

from __future__ import annotations

import inspect
import json
from pathlib import Path
from typing import Any

from .. import versions
from ..bundle.plan import Route
from ..errors import blame, messages
from ..results import UsageError
from ..subjects import layers
from ..subjects.flat import free_differing_axes, signature_of
from ..subjects.kinds import adapt
from ..subjects.kinds.keras_model import KerasModel
from . import code
from .built_in import Loading, Saved, Saving
from .scripting import Scripting

_CONFIG = "config.json"
_COMPILE_CONFIG = "compile_config.json"
_REMEDY = "pass its builder as the subject, or as rebuild="


def describe(model: Any, saving: Saving, folder: Path) -> Saved:
    """Chooses how to rebuild: by the builder, else by the config, else by the bare class."""
    if saving.builder is not None:
        return Saved(rebuilds=True, builder=saving.builder)
    if not layers.is_model(model):
        try:
            inspect.signature(type(model)).bind()
        except TypeError:
            problem = f"{type(model).__name__} has no config to rebuild it from"
            raise UsageError(f"{problem}: {_REMEDY}") from None
        return Saved(rebuilds=True, builder=type(model))
    try:
        config = model.to_json()
    except Exception as error:
        problem = f"{type(model).__name__} cannot be rebuilt from its config"
        raise UsageError(f"{problem}: {_REMEDY} ({messages.one_line(error)})") from None
    (folder / _CONFIG).write_text(config, encoding="utf-8")
    names = code.names_in_config(config)
    if saving.resumes and not versions.is_keras_3(model):
        if not hasattr(model, "get_compile_config"):
            raise UsageError("targets= needs a builder that compiles the model, as rebuild=")
        compile_config = blame.call(json.dumps, model.get_compile_config(), default=float)
        (folder / _COMPILE_CONFIG).write_text(compile_config, encoding="utf-8")
        names |= code.names_in_config(compile_config)
    return Saved(names, rebuilds=True)


def empty_model(loading: Loading, folder: Path) -> Any:
    model = adapt.build(loading.builder)[0] if loading.builder else _from_config(loading, folder)
    if not layers.is_layer(model):
        return model
    subject = KerasModel(model)
    if not layers.is_model(model):
        signature = signature_of(loading.inputs, None, loading.other_batch)
        for inputs in loading.all_inputs:
            free_differing_axes(signature, inputs)
        return subject.savable(signature)
    if not layers.is_functional(model) and loading.inputs is not None:
        # A subclassed model has no weights before its first call.
        subject.invoke(subject.arguments(loading.inputs))
    optimizer: Any = getattr(model, "optimizer", None)
    if loading.resumes and hasattr(optimizer, "build") and not getattr(optimizer, "built", False):
        optimizer.build(model.trainable_variables)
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


def _from_config(loading: Loading, folder: Path) -> Any:
    keras, given = loading.keras, loading.known_objects
    # Keras 2 leaves the package out of a subclassed model's name.
    custom_objects = {**{name.rpartition(">")[2]: one for name, one in given.items()}, **given}
    config = (folder / _CONFIG).read_text(encoding="utf-8")
    if hasattr(keras, "ops"):
        # Safe mode is off: this config replaces the project's building code, which may use lambdas.
        deserialize = keras.utils.deserialize_keras_object
        return deserialize(json.loads(config), custom_objects, safe_mode=False)
    model = keras.models.model_from_json(config, custom_objects)
    if (folder / _COMPILE_CONFIG).exists():
        with keras.utils.custom_object_scope(custom_objects):
            model.compile_from_config(json.loads((folder / _COMPILE_CONFIG).read_bytes()))
    return model
