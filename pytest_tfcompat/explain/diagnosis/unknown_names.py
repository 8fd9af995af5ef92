"""Reads from an error of loading which class or function Keras did not know."""

from __future__ import annotations

from .failure import Failure

_NOT_FOUND = (
    r"(?:Could not locate (?:class|function)|Unknown (?:[a-z_]+ )?[a-z_]+:"
    r"|Could not deserialize class|Cannot deserialize object of type"
    r"|Could not interpret [a-z ]+ identifier:) ?['`]?([\w>.]+?)['`]?(?:\.?\s|\.?$)"
)
#: What Keras calls any function, array or tensor in a config.
_NO_NAMES = ("function", "__numpy__", "__tensor__")


def not_found(failure: Failure) -> str | None:
    """The name that loading could not turn into one of the project's classes or functions."""
    # The last such name is the innermost.
    match = failure.says(rf"\A.*{_NOT_FOUND}", "load")
    match = None if match and match[1] in _NO_NAMES else match
    match = match or failure.says(r"(?:function '|identifier: )\{[^{}]*'config': '(\w+)'")
    if match:
        return str(match[1].rpartition(">")[2])
    # Keras 2.13 to 2.15 use the name of a class that they cannot find in place of the layer.
    used_as_layer = r"of type <class 'str'>|'str' object (is not callable|has no attribute)"
    if failure.loaded.registered is None or not failure.says(used_as_layer, "load"):
        return None
    known = [*failure.loaded.registered, *failure.custom_objects]
    named = [name.rpartition(">")[2] for name in failure.uses]
    return next((name for name in named if not is_registered(name, known)), None)


def is_registered(name: str, names: list[str] | None) -> bool:
    return any(name == one.rpartition(">")[2] for one in names or ())
