"""Suspects in how a Keras file is loaded: the names that it knows, and the options of the load."""

from __future__ import annotations

import functools
import inspect
import json
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Iterator
from unittest import mock

from ... import versions
from ...bundle import references
from ...bundle.proof import Suspect
from ...pipeline.load import Loader
from ...subjects import layers
from ...subjects.base import Subject
from ...subjects.description import portable
from ...subjects.kinds.keras_model import KerasModel
from .change import Change


def record(code: list[Any], subject: Subject) -> dict[str, list[str]]:
    """By a reference to each class and function: the names that a config may have for it."""
    if not subject.layers():
        return {}
    registry = versions.keras_api(subject.keras_flavour()).utils.get_custom_objects()
    return {
        portable.refer(one): [one.__name__, *(name for name in registry if registry[name] is one)]
        for one in code
        if references.is_importable(one) and hasattr(one, "__name__")
    }


def names(saved: dict[str, list[str]], loader: Loader) -> Iterator[Change]:
    given = loader.loading.custom_objects
    is_by_name = loader.format._facts.loads_code and not loader.loading.builder
    for reference, known_as in saved.items() if is_by_name else ():
        name, meant = known_as[0], portable.resolve(reference)
        if given.get(name) is not meant:
            other = {**loader.loading.keras.utils.get_custom_objects(), **given}.get(name, meant)
            taken = "" if other is meant else getattr(other, "__qualname__", "another object")
            registered = known_as[-1] if len(known_as) > 1 else ""
            suspect = Suspect("custom-object", name, saved=registered, loaded=taken)
            yield Change([suspect], before=functools.partial(_give, loader, meant, known_as))


def otherwise(loader: Loader, named: Suspect) -> Iterator[Change]:
    """For a file that does not load. `named` is the object that its error is about."""
    if loader.format.name not in ("keras", "h5", "keras_saved_model"):
        return
    models = loader.loading.keras.models
    takes = inspect.signature(models.load_model).parameters
    if loader.format.name == "keras" and (loader.folder / "model.keras").is_file():
        for name in ("sublayers", "all"):
            change = Change([Suspect("call-first", name)], is_far_fetched=True)
            change.before = functools.partial(_call_first, loader, change)
            yield change
    for option in (one for one in ("safe_mode", "compile") if one in takes):
        without = functools.partial(_without, models, option)
        yield Change(
            [replace(named, kind="load-option", name=option)],
            before=without,
            is_far_fetched=option == "compile",
        )


def _give(loader: Loader, meant: Any, known_as: list[str], undo: ExitStack) -> None:
    given, passed = dict.fromkeys(known_as, meant), loader.loading.custom_objects
    undo.enter_context(mock.patch.dict(passed, dict.fromkeys(passed.keys() & given, meant)))
    undo.enter_context(loader.loading.keras.utils.custom_object_scope(given))


def _without(models: Any, option: str, undo: ExitStack) -> None:
    load_model = models.load_model

    @functools.wraps(load_model)
    def load(*args: Any, **kwargs: Any) -> Any:
        return load_model(*args, **{**kwargs, option: False})

    undo.enter_context(mock.patch.object(models, "load_model", load))


def _call_first(loader: Loader, change: Change, undo: ExitStack) -> None:
    """Builds the model by a call before its weights are read; for `all`, by that alone."""
    keras, suspect = loader.loading.keras, change.suspects[0]

    def without_shapes(config: dict[str, Any]) -> dict[str, Any]:
        return {key: one for key, one in config.items() if key != "build_config"}

    def load(file: str, custom_objects: Any = None, **options: Any) -> Any:
        with zipfile.ZipFile(file) as archive:
            hook = without_shapes if suspect.name == "all" else None
            config = json.loads(archive.read("config.json"), object_hook=hook)
        model = keras.utils.deserialize_keras_object(config, custom_objects)
        held = {one: parent for _, parent in layers.walk(model) for one in layers.sublayers(parent)}
        unbuilt = [one for one in held if not one.built]
        subject = KerasModel(model)
        subject.call(loader.loading.inputs)
        model.load_weights(file)
        for layer in [one for one in unbuilt if one.weights and held[one] not in unbuilt][:1]:
            owner = type(held[layer]).__name__
            change.suspects[0] = replace(suspect, owner=owner, loaded=type(layer).__name__)
        return model

    undo.enter_context(mock.patch.object(keras.models, "load_model", load))
