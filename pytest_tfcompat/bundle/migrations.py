"""Reads a probe's observation, also from a bundle whose release stored it in another way."""

from __future__ import annotations

from typing import Any

from .folder import Bundle
from .tree import Tree

#: A failure's bundle of format version 2 may hold the observations of these probes in one file.
_TRAITS = "traits"
_IN_TRAITS = ("settings", "trainable_weights", "training_mode")


def has_observation(bundle: Bundle, name: str) -> bool:
    return bundle.has(name) or (name in _IN_TRAITS and bundle.has(_TRAITS))


def read_observation(bundle: Bundle, name: str) -> Tree:
    if bundle.has(name):
        return bundle.read(name)
    traits = bundle.read(_TRAITS)
    if name == "trainable_weights":
        return traits["weights"]
    if name == "training_mode":
        root = traits["settings"].model.part
        return {"single_layer": None if root.is_model else root.name, "call": traits["call"]}
    return _flat_settings(traits["settings"])


def _flat_settings(stored: Any) -> Tree:
    """The traits hold the layers as a tree of named tuples."""
    layers, by_key = [], {}
    pending = [("", stored.model)]
    while pending:
        key, (part, sublayers) = pending.pop(0)
        keys = [f"{key}/{index}" for index in range(len(sublayers))]
        bases = ["Model"] if part.is_model else []
        layer = {"key": key, "name": part.name, "class": part.kind, "bases": bases}
        layers.append({**layer, "custom": False, "sublayers": keys})
        by_key[key] = _settings_of(part)
        pending += zip(keys, sublayers)
    return {
        "layers": layers,
        "settings": by_key,
        "compiled_in": [_settings_of(part) for part in stored.compiled_in],
        "public": getattr(stored, "public", None),
    }


def _settings_of(part: Any) -> Tree:
    return {
        "name": part.name,
        "class_name": part.kind,
        "arguments": part.arguments,
        "derived": getattr(part, "derived", {}),
        "assigned": getattr(part, "assigned", {}),
    }
