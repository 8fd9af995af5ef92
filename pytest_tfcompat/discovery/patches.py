"""Tells a listener when Keras's and TensorFlow's objects are made, changed and called.

Constructors are watched through `__new__`, since Keras reads the signature of `__init__`. Python
cannot take a `__new__` off a class again, so the patches stay, and pass on once nobody listens.
"""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, Callable, Mapping

import wrapt

from .. import internals
from . import kinds


class Listener:
    def made(self, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        raise NotImplementedError

    def assigned(self, instance: Any, name: str, by_module: str) -> None:
        raise NotImplementedError

    def call(
        self, instance: Any, method: Any, run: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        """Must return `run(*args, **kwargs)`. `method` is a name or a `tf.function`."""
        raise NotImplementedError


listener: Listener | None = None
#: The libraries' base classes that have been imported so far.
roots: list[type] = []
_hooked: set[Any] = set()


def listen(new: Listener | None) -> None:
    global listener
    listener = new
    for library in ("tensorflow", "keras", "tf_keras") if new else ():
        if _is_first(library):
            wrapt.register_post_import_hook(_patch_libraries, library)


def watch_own_call(kind: Any) -> None:
    """For a project's class that defines `__call__` itself, as a plain method."""
    for base in kind.__mro__:
        method = vars(base).get("__call__")
        is_own = inspect.isfunction(method) and not base.__module__.startswith(kinds.LIBRARIES)
        if is_own and _is_first(base):
            base.__call__ = _watched_own_call(method)


def _is_first(target: Any) -> bool:
    is_new = target not in _hooked
    _hooked.add(target)
    return is_new


def _patch_libraries(_: Any) -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith(kinds.LIBRARIES):
            for root in _roots_in(name, getattr(module, "__dict__", {})):
                _patch_root(root)
    config = getattr(sys.modules.get("keras"), "config", None)
    if hasattr(config, "set_backend") and _is_first(config):
        _patch_set_backend(config)
    function = getattr(sys.modules.get("tensorflow"), "function", None)
    kind = function and type(function(lambda: None))
    if kind and _is_first(kind):
        kind.__call__ = _watched_function(kind.__call__)


def _patch_set_backend(config: Any) -> None:
    """It imports Keras anew, and an import hook fires only once."""
    set_backend = config.set_backend

    @functools.wraps(set_backend)
    def setting_backend(*args: Any, **kwargs: Any) -> Any:
        result = set_backend(*args, **kwargs)
        _patch_libraries(None)
        return result

    config.set_backend = setting_backend


def _roots_in(module: str, namespace: Mapping[str, Any]) -> list[type]:
    classes = (one for one in map(namespace.get, kinds.ROOTS) if issubclass(type(one), type))
    defined: Any = (one for one in classes if one.__module__ == module)
    # Keras 3 also has a named tuple called Loss.
    return [one for one in defined if not issubclass(one, tuple) and _is_first(one)]


def _patch_root(root: Any) -> None:
    roots.append(root)
    inherits = any(base.__name__ in kinds.ROOTS for base in root.__mro__[1:])
    if "__new__" in vars(root) or not inherits:
        root.__new__ = _watched_new(root)
    if root.__name__ in ("Layer", "Module"):
        root.__setattr__ = _watched_setattr(root)
    if root.__name__ == "Layer":
        root.__call__ = _watched_call(vars(root)["__call__"])


def _watched_new(root: Any) -> Any:
    own = root.__new__ if "__new__" in vars(root) else None

    # Not named `cls`, which a constructor may take as a keyword.
    def new(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        create = own or super(root, args[0]).__new__
        is_plain = create is object.__new__
        if is_plain and (args[1:] or kwargs) and args[0].__init__ is object.__init__:
            raise TypeError(f"{args[0].__name__}() takes no arguments")
        instance = create(args[0]) if is_plain else create(*args, **kwargs)
        if listener:
            # A subclass may hand fewer arguments on. Its own report comes later, and so wins.
            listener.made(instance, args[1:], kwargs)
        return instance

    return staticmethod(functools.wraps(own)(new)) if own else _LikeInit(new)


class _LikeInit:
    """A `__new__` with the signature of a subclass's `__init__`: older `inspect` reads it first."""

    def __init__(self, new: Any) -> None:
        self._new = new

    def __get__(self, _: Any, kind: Any) -> Any:
        new: Any = functools.partial(self._new)
        new.__wrapped__, new.__name__ = kind.__init__, "__new__"
        return new


def _watched_setattr(root: Any) -> Any:
    own = vars(root).get("__setattr__")

    @functools.wraps(root.__setattr__)
    def assign(self: Any, name: str, value: Any) -> None:
        __tracebackhide__ = True
        if listener:
            listener.assigned(self, name, sys._getframe(1).f_globals.get("__name__", ""))
        if own:
            own(self, name, value)
        else:
            super(root, self).__setattr__(name, value)

    return assign


# AutoGraph leaves these wrappers alone, since `wraps` gives them the library's module name.
def _watched_call(call: Any) -> Any:
    @functools.wraps(call)
    def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not listener:
            return call(self, *args, **kwargs)
        return listener.call(self, "__call__", call.__get__(self), args, kwargs)

    return watched


def _watched_function(call: Any) -> Any:
    @functools.wraps(call)
    def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        owner = listener and _owner(self.python_function)
        if not listener or owner is None:
            return call(self, *args, **kwargs)
        return listener.call(owner, self, call.__get__(self), args, kwargs)

    return watched


def _owner(body: Any) -> Any:
    bound = body if inspect.ismethod(body) else internals.BOUND_METHOD.get(body)
    owner: Any = getattr(bound, "__self__", None)
    # A decorated method is bound to a weak stand-in for its object.
    return owner.target if type(owner).__name__ == "TfMethodTarget" else owner


def _watched_own_call(method: Any) -> Any:
    @functools.wraps(method)
    def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        run, status = method.__get__(self, type(self)), internals.AUTOGRAPH_STATUS.load()()
        if status.status.name == "ENABLED":
            # AutoGraph would have converted the method, and must not convert the listener.
            run = internals.AUTOGRAPH_CONVERT.load()(run, status)
        if not listener:
            return run(*args, **kwargs)
        return listener.call(self, "__call__", run, args, kwargs)

    # AutoGraph calls a function with this attribute as it is.
    internals.AUTOGRAPH_MARK.set(watched, None)
    return watched
