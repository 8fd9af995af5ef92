"""Finds the Python objects that make up a model, and restores their attributes."""

from __future__ import annotations

import functools
import operator
from collections import OrderedDict
from typing import Any, Callable, Iterator

from .. import internals
from ..errors.blame import is_project_code
from .variables import Variable, is_variable


def _all_names(private_names: list[internals.Private]) -> list[str]:
    names: list[str] = []
    for private in private_names:
        names.extend(private.names)
    return names


#: How the module names of Keras and TensorFlow start.
LIBRARIES = ("keras.", "tf_keras.", "tensorflow.")
#: The attributes that lead out of the model, to other models that share one of its layers.
LEADS_OUT = set(_all_names(internals.NODES))
#: The classes that are not searched, since they lead out of the model or into graphs.
_OPAQUE_CLASSES = {
    "ConcreteFunction",
    "DatasetV2",
    "Function",
    "Graph",
    "KerasTensor",
    "Node",
    "Variable",
}
#: The classes outside Keras whose instances are parts of a model.
_TRACKING_CLASSES = {*internals.TRACKABLE.names, "ObjectIdentityDictionary", "ObjectIdentitySet"}
#: The classes in which TensorFlow wraps a dict or a tuple to track it.
_WRAPPER_CLASSES = (*internals.DICT_WRAPPER.names, *internals.TUPLE_WRAPPER.names)
#: The attributes in which TensorFlow's dict wrapper keeps track of changes to its dict.
_DICT_NOTES = _all_names(internals.DICT_NOTES)
#: The attributes that the libraries set on any call.
_BOOKKEEPING_ATTRIBUTES = {*internals.CALLED.names, *internals.LIST_SNAPSHOT.names}
_SCALAR_TYPES = {type(None), bool, int, float, str, bytes}
_CONTAINER_TYPES = {dict, list, tuple, set}


def reachable(root: object, stop_at: Callable[[Any], bool] = lambda part: False) -> list[Any]:
    """Returns the containers, Keras objects, trackables and variables that attributes lead to.

    These are the "parts" of a model. A part for which `stop_at` is true is listed, but not
    searched.
    """
    parts: dict[int, Any] = {}
    pending: list[Any] = [root]
    while pending:
        value = pending.pop()
        value_type: type = type(value)
        if value_type in _SCALAR_TYPES or id(value) in parts:
            continue
        if value_type in _CONTAINER_TYPES:
            # Most parts are plain containers, so these skip the slower tests below.
            parts[id(value)] = value
            children = value.values() if value_type is dict else value
            pending.extend(reversed(list(children)))
        elif is_variable(value):
            parts[id(value)] = value
        elif _is_part_class(value_type) or isinstance(value, (dict, list, tuple, set)):
            parts[id(value)] = value
            if not stop_at(value):
                pending.extend(reversed(contents(value)))
    return list(parts.values())


def variables_of(objects: list[Any]) -> list[Variable]:
    """Returns the variables among these objects, each once."""
    variables = [Variable(candidate) for candidate in objects if is_variable(candidate)]
    # If both a Keras variable and the tf.Variable inside it were found, keep the Keras variable.
    # The sort puts those first, and in the reversed list a later entry replaces an earlier one.
    variables.sort(key=lambda variable: variable.source is variable.raw)
    by_key = {variable.key: variable for variable in reversed(variables)}
    return list(by_key.values())[::-1]


def is_a(candidate: object, *class_names: str) -> bool:
    """Whether the object is an instance of a class of Keras or TensorFlow with one of these names.

    `isinstance` would not do, since Keras 2, Keras 3 and tf-keras have separate classes.
    """
    candidate_type: type = type(candidate)
    return not _library_base_names(candidate_type).isdisjoint(class_names)


def is_of_project(part: object) -> bool:
    """Whether a part from `reachable` is of one of the project's classes, and no mere container."""
    part_type: type = type(part)
    return is_project_code(part_type) and _is_part_class(part_type)


class Attributes:
    """A copy of each object's attributes and items, which calls and saves change.

    It is one piece of a `Snapshot`.
    """

    def __init__(self, objects: list[Any]) -> None:
        #: Each mutable container, such as an object's `__dict__`, with a shallow copy of it.
        self._copies: list[tuple[Any, Any]] = []
        for part in objects:
            for container in _mutable_containers(part):
                self._copies.append((container, _shallow_copy(container)))

        # TensorFlow's dict wrapper keeps a snapshot, and refuses to save once its dict differs.
        self._dict_notes: list[tuple[object, str, object]] = []
        for part in objects:
            if type(part).__name__ in internals.DICT_WRAPPER.names:
                for name in _DICT_NOTES:
                    if hasattr(part, name):
                        self._dict_notes.append((part, name, getattr(part, name)))

    def changed(self) -> bool:
        """Whether anything has changed, besides the attributes that libraries set on any call."""
        for container, saved in self._copies:
            if _has_same_items(container, saved):
                continue
            if not _has_same_items(_without_bookkeeping(container), _without_bookkeeping(saved)):
                return True
        return False

    def restore(self) -> None:
        for wrapper, name, value in self._dict_notes:
            setattr(wrapper, name, value)
        for container, saved in self._copies:
            if not _has_same_items(container, saved):
                _refill(container, saved)


def _refill(container: Any, saved: Any) -> None:
    """Replaces the items of a list, set or dict with those of its saved copy."""
    # Use the built-in class's methods: Keras's containers would track or refuse the change.
    if isinstance(container, list):
        list.__setitem__(container, slice(None), saved)
    elif isinstance(container, set):
        set.clear(container)
        set.update(container, saved)
    else:
        dict_class: Any = OrderedDict if isinstance(container, OrderedDict) else dict
        dict_class.clear(container)
        for key, value in saved.items():
            dict_class.__setitem__(container, key, value)


@functools.lru_cache(maxsize=1024)
def _library_base_names(cls: type) -> frozenset[str]:
    return frozenset(base.__name__ for base in cls.__mro__ if base.__module__.startswith(LIBRARIES))


@functools.lru_cache(maxsize=1024)
def _is_part_class(cls: type) -> bool:
    """Whether `reachable` lists and searches the instances of a class."""
    base_names = _library_base_names(cls)
    # A layer is never opaque: Keras 3's functional models derive from a `Function` of its own.
    if base_names & _OPAQUE_CLASSES and "Layer" not in base_names:
        return False
    is_keras = any("keras." in base.__module__ for base in cls.__mro__)
    return is_keras or bool(base_names & _TRACKING_CLASSES)


def _attributes(part: Any) -> dict[str, Any]:
    """Returns an object's `__dict__`, or for TensorFlow's containers, the storage inside them."""
    class_name = type(part).__name__
    if class_name in _WRAPPER_CLASSES:
        return {"wrapped": part.__wrapped__}
    if class_name.startswith("ObjectIdentity"):
        return {"storage": internals.IDENTITY_STORAGE.get(part)}
    return getattr(part, "__dict__", {})


def _is_builtin_container(part: object) -> bool:
    # TensorFlow's wrappers pass for a list or dict, but keep their items in an attribute.
    is_wrapper = is_a(part, *internals.TRACKABLE.names)
    return issubclass(type(part), (dict, list, tuple, set)) and not is_wrapper


def contents(item: Any) -> list[Any]:
    """Returns the values that an object holds directly, in its attributes or as its items."""
    if type(item) is dict:
        return list(item.values())
    if type(item) in _CONTAINER_TYPES:
        return list(item)
    values = [value for name, value in _attributes(item).items() if name not in LEADS_OUT]
    if _is_builtin_container(item):
        values.extend(item.values() if isinstance(item, dict) else item)
    return values


def _mutable_containers(part: object) -> Iterator[Any]:
    """Yields the lists, sets and dicts in which a part keeps its state."""
    is_plain_container = type(part) in _CONTAINER_TYPES
    if not is_plain_container and is_variable(part):
        return
    if is_plain_container or _is_builtin_container(part):
        if not isinstance(part, tuple):
            yield part
        return
    attributes = _attributes(part)
    yield attributes
    # `reachable` does not list a layer's lists of nodes, but they must be restored too.
    for name in LEADS_OUT:
        if isinstance(attributes.get(name), list):
            yield attributes[name]


def _shallow_copy(container: Any) -> dict[Any, Any] | list[Any]:
    return dict(container.items()) if isinstance(container, dict) else list(container)


def _without_bookkeeping(container: Any) -> Any:
    if not isinstance(container, dict):
        return container
    return {name: value for name, value in container.items() if name not in _BOOKKEEPING_ATTRIBUTES}


def _has_same_items(container: Any, saved: Any) -> bool:
    """Whether a container holds the very objects of its saved copy, in the same order."""
    if len(container) != len(saved) or not all(map(operator.is_, container, saved)):
        return False
    if isinstance(saved, dict):
        return all(map(operator.is_, container.values(), saved.values()))
    return True
