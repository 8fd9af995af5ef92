"""Steps in where loading makes an object from its config, or reads weights into a model."""

from __future__ import annotations

import contextlib
import functools
import inspect
import traceback
from collections import Counter
from typing import Any, Callable, Dict, Optional, Sequence
from unittest import mock

from ...errors import blame
from ...subjects.description import constructors
from .originals import Instance

#: Gets the original that the new object stands for, and its constructor's arguments, to change
#: them. It may return a function, which then gets the object as soon as the constructor returns.
Hook = Callable[[Instance, Dict[str, Any]], Optional[Callable[[Any], None]]]


def on_construction(
    object_class: Any, originals: Sequence[Instance], hook: Hook, undo: contextlib.ExitStack
) -> None:
    construct = object_class.__init__
    taken = constructors.parameters(object_class).values()
    positions = [each.name for each in taken if each.kind is each.POSITIONAL_OR_KEYWORD]
    times_made: Counter[str] = Counter()

    def original_of(name: object) -> Instance:
        """Objects without a name of their own are taken to load in the order of the model."""
        named = [original for original in originals if original.name == name]
        candidates, key = (named, str(name)) if named else (originals, "")
        times_made[key] += 1
        return candidates[(times_made[key] - 1) % len(candidates)]

    @functools.wraps(construct)
    def hooked(self: object, *args: Any, **kwargs: Any) -> None:
        then = None
        if type(self) is object_class and len(args) <= len(positions) and _is_made_from_config():
            args, kwargs = (), {**dict(zip(positions, args)), **kwargs}
            then = hook(original_of(kwargs.get("name")), kwargs)
        blame.call(construct, self, *args, **kwargs)
        if then:
            then(self)

    # Keras reads the signature in ways that do not follow `wraps`.
    hooked.__signature__ = inspect.signature(construct)  # type: ignore[attr-defined]
    undo.enter_context(mock.patch.object(object_class, "__init__", hooked))


def before_reading_weights(
    keras: Any, step: Callable[[Any], None], undo: contextlib.ExitStack
) -> None:
    """`step` gets each model on which `load_weights` is about to run."""
    load_weights = keras.Model.load_weights

    @functools.wraps(load_weights)
    def hooked(model: object, *args: Any, **kwargs: Any) -> object:
        step(model)
        return blame.call(load_weights, model, *args, **kwargs)

    undo.enter_context(mock.patch.object(keras.Model, "load_weights", hooked))


def _is_made_from_config() -> bool:
    """False for a sublayer that its parent makes: its arguments are not in the file."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__") in (__name__, blame.__name__):
            continue
        if frame.f_code.co_name in ("from_config", "__init__", "build", "call"):
            return frame.f_code.co_name == "from_config"
    return False
