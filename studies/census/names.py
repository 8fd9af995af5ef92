"""What a Keras has, read from its namespaces."""

from __future__ import annotations

import inspect
from typing import Any, Dict, List

import keras

#: Each public name, such as `layers.Dense`, with the arguments that it takes.
Names = Dict[str, List[str]]


def find(name: str, package: Any = keras) -> Any:
    namespace, _, member = name.partition(".")
    return getattr(getattr(package, namespace), member, None)


def public() -> Names:
    spaces = ("layers", "activations", "losses")
    names = [f"{space}.{one}" for space in spaces for one in dir(getattr(keras, space))]
    return {one: arguments(find(one)) for one in names if "._" not in one and callable(find(one))}


def aliases() -> dict[str, str]:
    """Each second name of an object, with the object's own name."""
    own = {name: f"{name.partition('.')[0]}.{find(name).__name__}" for name in public()}
    return {name: one for name, one in own.items() if one != name and find(one) is find(name)}


def arguments(member: Any) -> list[str]:
    function = member.__init__ if inspect.isclass(member) else member
    parameters = inspect.signature(function).parameters.values()
    return [one.name for one in parameters if "VAR_" not in one.kind.name and one.name != "self"]
