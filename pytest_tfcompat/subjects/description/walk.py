"""The walk over a model's parts, which are its Keras layers and its `tf.Module`s."""

from __future__ import annotations

import functools
from typing import Any, Callable, Mapping

from ... import versions
from ...bundle import tree
from ...bundle.description import Layer
from ...errors import blame
from .. import layers, objects

#: Public attributes that Keras gives to layers and models.
_KERAS_ATTRIBUTES = {
    *("activity_regularizer", "autocast", "build", "built", "call", "compiled", "compiled_loss"),
    *("compiled_metrics", "history", "input_names", "input_spec", "inputs", "jit_compile", "loss"),
    *("name", "optimizer", "output_names", "outputs", "predict_function", "run_eagerly"),
    *("steps_per_execution", "stop_training", "supports_jit", "supports_masking", "test_function"),
    *("train_function", "train_tf_function", "unrolled_steps_per_execution"),
}


def parts_by_key(root: object) -> dict[str, Any]:
    """Each part once, parents first.

    A key is a position such as `/2/0`, since loading may rename a layer. The root's key is empty.
    """
    parts: dict[str, Any] = {}
    seen: set[int] = set()
    pending = [("", root)] if is_part(root) else []
    while pending:
        key, part = pending.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        parts[key] = part
        for index, child in reversed(list(enumerate(children(part)))):
            pending.append((f"{key}/{index}", child))
    return parts


def keys_by_id(parts: Mapping[str, object]) -> dict[int, str]:
    return {id(part): key for key, part in parts.items()}


def outline(parts: Mapping[str, object]) -> list[Layer]:
    """What each part is and where it sits. It runs none of the model's code."""
    keys = keys_by_id(parts)
    outlined = []
    for key, part in parts.items():
        part_class = type(part)
        bases = [base.__name__ for base in part_class.__mro__ if not blame.is_project_code(base)]
        layer = Layer(
            key=key,
            name=name_of(part),
            class_name=part_class.__name__,
            custom=blame.is_project_code(part_class),
            bases=bases,
            sublayers=[keys[id(child)] for child in children(part) if id(child) in keys],
        )
        outlined.append(layer)
    return outlined


def is_part(value: object) -> bool:
    return objects.is_a(value, "Layer", "Module") and not objects.is_a(value, "Metric")


def children(part: object) -> list[Any]:
    if not layers.is_layer(part):
        return list(held_by_path(vars(part), is_part).values())
    # Keras lists no `tf.Module` among a layer's sublayers. Only the project's layers hold one.
    modules = held_by_path(vars(part), _is_module) if blame.is_project_code(type(part)) else {}
    return [*layers.sublayers(part), *modules.values()]


def _is_module(value: object) -> bool:
    return is_part(value) and not objects.is_a(value, "Layer")


def name_of(part: object) -> str:
    return str(getattr(part, "name", type(part).__name__))


def held_by_path(
    attributes: Mapping[str, object], is_wanted: Callable[[object], bool]
) -> dict[str, Any]:
    """What the attributes hold directly or in containers, by paths such as `blocks/0`."""
    wanted = {}
    for name, value in attributes.items():
        if not is_users_attribute(name):
            continue
        try:
            leaves = tree.leaves(value, name)
            wanted.update({path: leaf for path, leaf in leaves if is_wanted(leaf)})
        except Exception:
            continue  # A container may hold itself, or have keys that cannot be sorted.
    return wanted


def path_to(parent: object, child: object) -> str | None:
    """The path of an attribute that holds the child, such as `blocks/0`."""
    paths = held_by_path(vars(parent), lambda value: value is child)
    return next(iter(paths), None)


def is_users_attribute(name: str) -> bool:
    return name not in _KERAS_ATTRIBUTES and not name.startswith(("__", "_self_", "_tf_", "_abc_"))


def attributes_set_by_keras(part: object) -> frozenset[str]:
    """The names of the attributes that any new layer or model of the part's Keras has."""
    if not layers.is_layer(part):
        return frozenset()
    return _attributes_of_new_model(versions.keras_flavour(part))


@functools.lru_cache(maxsize=None)
def _attributes_of_new_model(flavour: str | None) -> frozenset[str]:
    keras = versions.keras_api(flavour)
    return frozenset([*vars(keras.Model()), *vars(keras.layers.Layer())])
