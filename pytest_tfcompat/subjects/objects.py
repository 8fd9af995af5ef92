"""The Python objects that make up a model: finding them, and putting them back as they were."""

from __future__ import annotations

import functools
import operator
from collections import OrderedDict
from typing import Any, Callable, Iterator

from .. import internals
from ..errors.blame import is_project_code
from .variables import Variable, is_variable

LIBRARIES = ("keras.", "tf_keras.", "tensorflow.")
_ATOMS = {type(None), bool, int, float, str, bytes}
_CONTAINERS = {dict, list, tuple, set}
# Attributes and classes that lead out of the model: to models that share a layer, or into graphs.
LEADS_OUT = {name for one in internals.NODES for name in one.names}
_OPAQUE = {"Function", "ConcreteFunction", "KerasTensor", "Node", "Graph", "DatasetV2", "Variable"}
_HELPERS = {*internals.TRACKABLE.names, "ObjectIdentityDictionary", "ObjectIdentitySet"}
_BOOKKEEPING = {*internals.CALLED.names, *internals.LIST_SNAPSHOT.names}
_WRAPPERS = (*internals.DICT_WRAPPER.names, *internals.TUPLE_WRAPPER.names)


def reachable(root: Any, stop_at: Callable[[Any], bool] = lambda part: False) -> list[Any]:
    """The containers, Keras objects, trackables and variables that attributes lead to.

    A part for which `stop_at` is true is listed, and not what it holds.
    """
    found: dict[int, Any] = {}
    pending = [root]
    while pending:
        item = pending.pop()
        kind: type = type(item)
        if kind in _ATOMS or id(item) in found:
            continue
        if kind in _CONTAINERS:  # Most parts are, so they get the short way.
            found[id(item)] = item
            pending.extend(reversed(list(item.values() if kind is dict else item)))
        elif is_variable(item):
            found[id(item)] = item
        elif _is_part(kind) or isinstance(item, (dict, list, tuple, set)):
            found[id(item)] = item
            if not stop_at(item):
                pending.extend(reversed(contents(item)))
    return list(found.values())


def variables_of(objects: list[Any]) -> list[Variable]:
    variables = [Variable(item) for item in objects if is_variable(item)]
    # Where both a Keras variable and the tf.Variable inside it were found, keep the Keras one.
    variables.sort(key=lambda variable: variable.source is variable.raw)
    return list({variable.key: variable for variable in reversed(variables)}.values())[::-1]


def is_a(candidate: Any, *class_names: str) -> bool:
    """`isinstance` by class name, since Keras 2, Keras 3 and tf-keras have separate classes."""
    kind: type = type(candidate)
    return not _library_bases(kind).isdisjoint(class_names)


def is_of_project(part: Any) -> bool:
    """For one of `reachable`: whether its class is the project's, and no mere container."""
    kind: type = type(part)
    return is_project_code(kind) and _is_part(kind)


class Attributes:
    """Each object's attributes and items, which calls and saves change. A part of `Snapshot`."""

    def __init__(self, objects: list[Any]) -> None:
        self._held = [(one, _copy(one)) for item in objects for one in _containers(item)]

        # TensorFlow's dict wrapper keeps a snapshot, and refuses to save once its dict differs.
        wrappers = [item for item in objects if type(item).__name__ in internals.DICT_WRAPPER.names]
        names = [name for note in internals.DICT_NOTES for name in note.names]
        kept = ((one, name) for one in wrappers for name in names if hasattr(one, name))
        self._notes = [(one, name, getattr(one, name)) for one, name in kept]

    def changed(self) -> bool:
        """Whether anything has changed, but for the notes that the libraries make of any call."""
        pairs = (pair for pair in self._held if not _same(*pair))
        return any(not _same(*map(_without_bookkeeping, pair)) for pair in pairs)

    def restore(self) -> None:
        for wrapper, name, value in self._notes:
            setattr(wrapper, name, value)
        for container, held in self._held:
            if _same(container, held):
                continue
            # Use the base class's methods: Keras's containers would track or refuse the change.
            if isinstance(container, list):
                list.__setitem__(container, slice(None), held)
            elif isinstance(container, set):
                set.clear(container)
                set.update(container, held)
            else:
                base: Any = OrderedDict if isinstance(container, OrderedDict) else dict
                base.clear(container)
                for key, value in held.items():
                    base.__setitem__(container, key, value)


@functools.lru_cache(maxsize=1024)
def _library_bases(kind: type) -> frozenset[str]:
    return frozenset(one.__name__ for one in kind.__mro__ if one.__module__.startswith(LIBRARIES))


@functools.lru_cache(maxsize=1024)
def _is_part(kind: type) -> bool:
    bases = _library_bases(kind)
    is_keras = any("keras." in base.__module__ for base in kind.__mro__)
    # Keras 3's functional models derive from a `Function` of its own.
    is_opaque = not bases.isdisjoint(_OPAQUE) and "Layer" not in bases
    return not is_opaque and (is_keras or not bases.isdisjoint(_HELPERS))


def _attributes(item: Any) -> dict[str, Any]:
    if type(item).__name__ in _WRAPPERS:
        return {"wrapped": item.__wrapped__}
    if type(item).__name__.startswith("ObjectIdentity"):
        return {"storage": internals.IDENTITY_STORAGE.get(item)}
    return getattr(item, "__dict__", {})


def _is_builtin_container(item: Any) -> bool:
    # TensorFlow's wrappers pass for a list or dict, but keep their items in an attribute.
    is_wrapper = is_a(item, *internals.TRACKABLE.names)
    return issubclass(type(item), (dict, list, tuple, set)) and not is_wrapper


def contents(item: Any) -> list[Any]:
    if type(item) in _CONTAINERS:
        return list(item.values() if type(item) is dict else item)
    held = [value for name, value in _attributes(item).items() if name not in LEADS_OUT]
    if _is_builtin_container(item):
        held += item.values() if isinstance(item, dict) else item
    return held


def _containers(item: Any) -> Iterator[Any]:
    if type(item) not in _CONTAINERS and is_variable(item):
        return
    if type(item) in _CONTAINERS or _is_builtin_container(item):
        if not isinstance(item, tuple):
            yield item
        return
    attributes = _attributes(item)
    yield attributes
    yield from (attributes[name] for name in LEADS_OUT if isinstance(attributes.get(name), list))


def _copy(container: Any) -> Any:
    return dict(container.items()) if isinstance(container, dict) else list(container)


def _without_bookkeeping(container: Any) -> Any:
    if not isinstance(container, dict):
        return container
    return {name: value for name, value in container.items() if name not in _BOOKKEEPING}


def _same(container: Any, held: Any) -> bool:
    if len(container) != len(held) or not all(map(operator.is_, container, held)):
        return False
    return not isinstance(held, dict) or all(map(operator.is_, container.values(), held.values()))
