"""A constructor call by its arguments, so that `variations.py` can change one of them.

An argument may be a *helper*: an object of the packages' that is no layer, loss or the like. No
wrapper sees a helper being made, so its arguments are read from its attributes. That gives a call
that is like the test's, and need not be the same.
"""

from __future__ import annotations

import dataclasses
import enum
import inspect
from typing import Any, Callable, Mapping, NamedTuple

from ..codegen import expressions
from ..codegen.expressions import Expression
from . import arguments, kinds, other_values


class Keyword(NamedTuple):
    """One argument of a constructor call."""

    source: Expression
    #: The value itself if it is a flag, a number or a few numbers, and else None.
    numeric: object = None
    #: For an object of one of the packages' classes: how to make it.
    construction: Construction | None = None


class Construction(NamedTuple):
    """A constructor call, with the arguments that are off their defaults."""

    cls: type
    keywords: dict[str, Keyword]

    @property
    def recipe(self) -> Expression:
        sources = {name: keyword.source for name, keyword in self.keywords.items()}
        return expressions.call_with_keywords(self.cls, sources)

    def with_argument(self, path: tuple[str, ...], source: Expression) -> Construction:
        """Return the call with another argument. A longer path leads into an inner object's."""
        name = path[0]
        inner = self.keywords[name].construction if len(path) > 1 else None
        if inner:
            source = inner.with_argument(path[1:], source).recipe
        return Construction(self.cls, {**self.keywords, name: Keyword(source)})

    def without(self, names: list[str]) -> Construction:
        kept = {name: keyword for name, keyword in self.keywords.items() if name not in names}
        return Construction(self.cls, kept)


@dataclasses.dataclass(frozen=True)
class Reader:
    """Makes constructions. Its methods raise `Unwritable` for a value that no source makes."""

    #: Whether a module is one of the packages'.
    has_module: Callable[[str], bool]
    #: These two give None for an object that was not seen being made.
    recipe_of: expressions.Lookup
    construction_of: Callable[[object], Construction | None]

    def of_call(self, cls: type, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Construction:
        given = arguments.needed_by_name(cls, args, kwargs)
        if given is None:
            raise expressions.Unwritable
        return Construction(cls, {name: self._keyword(value) for name, value in given.items()})

    def _keyword(self, value: Any) -> Keyword:
        construction = self.construction_of(value)
        if construction is None and self._is_helper(value):
            construction = self._of_helper(value)
        if construction:
            return Keyword(construction.recipe, construction=construction)

        source = expressions.expression(value, self.recipe_of)
        if not other_values.is_numeric(value):
            return Keyword(source)
        # The constructor may change a list that it is given.
        return Keyword(source, numeric=list(value) if isinstance(value, list) else value)

    def _is_helper(self, value: object) -> bool:
        cls = type(value)
        # Source text makes a container or an enum's member exactly.
        if issubclass(cls, (dict, list, tuple, enum.Enum)) or not self.has_module(cls.__module__):
            return False
        return arguments.holds_settings(cls) and not kinds.has_root(cls)

    def _of_helper(self, helper: object) -> Construction:
        """Take each argument from the attribute of its name, with or without an underscore."""
        cls, attributes = type(helper), _attributes_of(helper)
        held = {}
        for name in arguments.named_arguments(cls):
            if name in attributes:
                held[name] = attributes[name]
            elif f"_{name}" in attributes:
                held[name] = attributes[f"_{name}"]
        return self.of_call(cls, (), held)


def _attributes_of(helper: object) -> dict[str, object]:
    """Those in its `__dict__` and its slots. No property is run."""
    attributes = dict(getattr(helper, "__dict__", {}))
    for base in type(helper).__mro__:
        for name, member in vars(base).items():
            if inspect.ismemberdescriptor(member) and hasattr(helper, name):
                attributes[name] = getattr(helper, name)
    return attributes
