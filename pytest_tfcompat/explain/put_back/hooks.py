"""Steps in wherever loading makes an object from its config."""

from __future__ import annotations

import contextlib
import functools
import inspect
import traceback
from collections import defaultdict
from typing import Any, Callable, Dict, Sequence
from unittest import mock

from ...errors import blame

#: Gets the original that the new object stands for, and its constructor's arguments, to change
#: them. It may return a function, which then gets the object.
Hook = Callable[[Any, Dict[str, Any]], Any]


def parameters(kind: Any) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(kind.__init__).parameters.items())[1:])


def on_construction(
    kind: Any, originals: Sequence[Any], hook: Hook, undo: contextlib.ExitStack
) -> None:
    """Each of the `originals` has a `name`."""
    construct, taken = kind.__init__, parameters(kind).values()
    positions = [one.name for one in taken if one.kind is one.POSITIONAL_OR_KEYWORD]
    made: dict[str, int] = defaultdict(int)

    @functools.wraps(construct)
    def hooked(self: Any, *args: Any, **kwargs: Any) -> None:
        then = None
        if type(self) is kind and len(args) <= len(positions) and _is_made_from_config():
            args, kwargs = (), {**dict(zip(positions, args)), **kwargs}
            named = [one for one in originals if one.name == kwargs.get("name")]
            # Objects without a name of their own are taken to load in the order of the model.
            candidates, name = named or originals, kwargs["name"] if named else ""
            then = hook(candidates[made[name] % len(candidates)], kwargs)
            made[name] += 1
        blame.call(construct, self, *args, **kwargs)
        if then:
            then(self)

    # Keras reads the signature in ways that do not follow `wraps`.
    hooked.__signature__ = inspect.signature(construct)  # type: ignore[attr-defined]
    undo.enter_context(mock.patch.object(kind, "__init__", hooked))


def making_once(kind: Any, names: Sequence[str], undo: contextlib.ExitStack) -> None:
    """A config with one of these names gives the same object each time that it is read."""
    from_config = kind.from_config.__func__
    made: dict[str, Any] = {}

    @functools.wraps(from_config)
    def once(cls: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
        name = config.get("name")
        if cls is not kind or name not in names:
            return blame.call(from_config, cls, config, *args, **kwargs)
        if name not in made:
            made[name] = blame.call(from_config, cls, config, *args, **kwargs)
        return made[name]

    undo.enter_context(mock.patch.object(kind, "from_config", classmethod(once)))


def _is_made_from_config() -> bool:
    """False for a sublayer that its parent makes: its arguments are not in the file."""
    ours = (__name__, blame.__name__)
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    names = (one.f_code.co_name for one in frames if one.f_globals.get("__name__") not in ours)
    makers = (name for name in names if name in ("from_config", "__init__", "build", "call"))
    return next(makers, None) == "from_config"
