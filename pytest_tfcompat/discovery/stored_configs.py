"""Reads an instance's config as a file would hold it, to judge an argument without a round trip."""

from __future__ import annotations

import json
from typing import Any, Dict

from ..subjects.kinds import configured

#: Plain data, in which each inner object is a dict.
Config = Dict[str, Any]

#: Stands for a key that a config lacks.
ABSENT = object()


def read(instance: object) -> Config:
    return _parse(configured.to_json(instance))


def keys_changed_in_copy(instance: object) -> set[str]:
    """Make a copy from the config, and return the keys in which its own config differs."""
    text = configured.to_json(instance)
    config = _parse(text)
    of_copy = read(configured.from_json(instance, text, {}))
    return {key for key in config if of_copy.get(key, ABSENT) != config[key]}


def entry(config: Config, path: tuple[str, ...]) -> object:
    """Return what the config holds for the argument at that path, or `ABSENT`."""
    value = config.get(path[0], ABSENT)
    if len(path) == 1:
        return value
    if not isinstance(value, dict):
        return ABSENT
    # A project may also store an object as its bare config.
    return entry(value["config"] if is_stored_object(value) else value, path[1:])


def is_stored_object(value: object) -> bool:
    """Whether it is an object as Keras stores one: its class's name, and its own config."""
    if not isinstance(value, dict):
        return False
    return "class_name" in value and isinstance(value.get("config"), dict)


def shows(value: object, stored: object, before: object) -> bool:
    """Whether the entry `stored` stands for the value. `before` is the entry for the usual one."""
    if stored is ABSENT:
        return False
    if isinstance(value, str):
        return stored != before  # A name may be stored as the object that it means.
    if isinstance(value, (tuple, list)):
        return stored == list(value)
    # A size may be stored once for each axis.
    return value in (stored if isinstance(stored, list) else [stored])


def _parse(text: str) -> Config:
    """Return the config without names, since Keras numbers those of each new instance."""
    return dict(json.loads(text, object_hook=_without_name)["config"])


def _without_name(stored: Config) -> Config:
    return {key: value for key, value in stored.items() if key != "name"}
