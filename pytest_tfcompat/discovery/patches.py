"""Tells a listener when Keras's and TensorFlow's objects are made, changed and called.

Constructors are watched through `__new__`, since Keras reads the signature of `__init__`. Python
cannot take a `__new__` off a class again, so the wrappers stay for the rest of the process. While
there is no listener, they only call what they wrap.
"""

from __future__ import annotations

import functools
import inspect
import sys
from types import FunctionType, ModuleType
from typing import Any, Callable, Mapping

import wrapt

from .. import internals
from . import kinds


class Listener:
    """The events that the wrappers report. `watch.Watcher` handles them."""

    def on_new(self, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Called by `__new__`, before the constructor runs with these arguments."""
        raise NotImplementedError

    def on_setattr(self, instance: object, name: str, by_module: str) -> None:
        """Called before code in the module `by_module` assigns to an attribute."""
        raise NotImplementedError

    def on_call(
        self,
        instance: object,
        method: object,
        run: Callable[..., object],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> object:
        """Called in place of a method, and so must return `run(*args, **kwargs)`.

        `method` is the method's name, or a `tf.function`.
        """
        raise NotImplementedError


listener: Listener | None = None
#: The libraries' base classes that have been imported so far.
roots: list[type] = []
#: The libraries' names, modules and classes that have their hook or wrapper already.
_hooked: set[object] = set()


def listen(new_listener: Listener | None) -> None:
    """Set or remove the listener. Each library is wrapped as soon as it is imported."""
    global listener
    listener = new_listener
    if new_listener is None:
        return
    for library in ("tensorflow", "keras", "tf_keras"):
        if _mark_hooked(library):
            wrapt.register_post_import_hook(_patch_libraries, library)


def watch_custom_call(cls: Any) -> None:
    """Wrap each `__call__` that a project's class or its bases define as a plain method."""
    for base in cls.__mro__:
        method = vars(base).get("__call__")
        if not inspect.isfunction(method) or base.__module__.startswith(kinds.LIBRARIES):
            continue
        if _mark_hooked(base):
            base.__call__ = _wrap_custom_call(method)


def _mark_hooked(target: object) -> bool:
    """Note that the target gets its hook. Return False if it has one already."""
    if target in _hooked:
        return False
    _hooked.add(target)
    return True


def _patch_libraries(imported_module: ModuleType | None = None) -> None:
    """Wrap what has no wrapper yet, in every library's module and not only the one imported."""
    for name, module in list(sys.modules.items()):
        if name.startswith(kinds.LIBRARIES):
            for root in _new_roots_in(name, getattr(module, "__dict__", {})):
                _patch_root(root)
    _patch_set_backend()
    _patch_tf_function()


def _patch_set_backend() -> None:
    """Wrap Keras again after `set_backend`, which imports it anew. An import hook fires once."""
    config: Any = getattr(sys.modules.get("keras"), "config", None)
    if not hasattr(config, "set_backend") or not _mark_hooked(config):
        return
    original = config.set_backend

    @functools.wraps(original)
    def set_backend(*args: Any, **kwargs: Any) -> object:
        result = original(*args, **kwargs)
        _patch_libraries()
        return result

    config.set_backend = set_backend


def _patch_tf_function() -> None:
    tf_function = getattr(sys.modules.get("tensorflow"), "function", None)
    if not tf_function:
        return
    function_class: Any = type(tf_function(lambda: None))
    if _mark_hooked(function_class):
        function_class.__call__ = _wrap_function_call(function_class.__call__)


def _new_roots_in(module_name: str, namespace: Mapping[str, Any]) -> list[type]:
    """Return the base classes that this module defines, and that have no wrappers yet."""
    new_roots = []
    for name in kinds.ROOTS:
        value: Any = namespace.get(name)
        if not issubclass(type(value), type) or value.__module__ != module_name:
            continue
        # Keras 3 also has a named tuple called Loss.
        if not issubclass(value, tuple) and _mark_hooked(value):
            new_roots.append(value)
    return new_roots


def _patch_root(root: Any) -> None:
    roots.append(root)
    # A root below another root inherits the wrapped `__new__`, unless it defines its own.
    is_below_a_root = any(base.__name__ in kinds.ROOTS for base in root.__mro__[1:])
    if "__new__" in vars(root) or not is_below_a_root:
        root.__new__ = _wrap_new(root)
    if root.__name__ in ("Layer", "Module"):
        root.__setattr__ = _wrap_setattr(root)
    if root.__name__ == "Layer":
        root.__call__ = _wrap_layer_call(vars(root)["__call__"])


def _wrap_new(root: Any) -> staticmethod[..., object] | _NewWithInitSignature:
    original = root.__new__ if "__new__" in vars(root) else None

    # The class is not a named parameter, since a constructor may take a keyword called `cls`.
    def new(*args: Any, **kwargs: Any) -> object:
        __tracebackhide__ = True
        constructor_args = args[1:]
        create = original or super(root, args[0]).__new__
        if create is object.__new__:
            cls = args[0]
            # `object.__new__` takes no arguments, so Python's own check of them is made here.
            if (constructor_args or kwargs) and cls.__init__ is object.__init__:
                raise TypeError(f"{cls.__name__}() takes no arguments")
            instance = create(cls)
        else:
            instance = create(*args, **kwargs)
        if listener:
            # A subclass's `__new__` may pass fewer arguments to its base's. The subclass's wrapper
            # reports later, and so its arguments are the ones that stay.
            listener.on_new(instance, constructor_args, kwargs)
        return instance

    if original:
        return staticmethod(functools.wraps(original)(new))
    return _NewWithInitSignature(new)


class _NewWithInitSignature:
    """A `__new__` that shows the signature of each subclass's `__init__`.

    Older versions of `inspect` take the signature of a class from `__new__` first.
    """

    def __init__(self, new: Callable[..., object]) -> None:
        self._new = new

    def __get__(self, instance: object, cls: type[object]) -> Callable[..., object]:
        new: Any = functools.partial(self._new)
        new.__wrapped__ = cls.__init__
        new.__name__ = "__new__"
        return new


def _wrap_setattr(root: Any) -> Callable[..., None]:
    original = vars(root).get("__setattr__")

    @functools.wraps(root.__setattr__)
    def assign(self: object, name: str, value: object) -> None:
        __tracebackhide__ = True
        if listener:
            listener.on_setattr(self, name, sys._getframe(1).f_globals.get("__name__", ""))
        if original:
            original(self, name, value)
        else:
            super(root, self).__setattr__(name, value)

    return assign


# AutoGraph leaves the next two wrappers alone, since `wraps` gives them the library's module name.
def _wrap_layer_call(original: FunctionType) -> Callable[..., object]:
    @functools.wraps(original)
    def watched(self: object, *args: Any, **kwargs: Any) -> object:
        __tracebackhide__ = True
        if not listener:
            return original(self, *args, **kwargs)
        return listener.on_call(self, "__call__", original.__get__(self), args, kwargs)

    return watched


def _wrap_function_call(original: FunctionType) -> Callable[..., object]:
    """Wrap the `__call__` of every `tf.function`. Only those that are methods are reported."""

    @functools.wraps(original)
    def watched(self: Any, *args: Any, **kwargs: Any) -> object:
        __tracebackhide__ = True
        instance = _bound_instance(self.python_function) if listener else None
        if not listener or instance is None:
            return original(self, *args, **kwargs)
        return listener.on_call(instance, self, original.__get__(self), args, kwargs)

    return watched


def _bound_instance(python_function: object) -> object:
    """Return the object of which a `tf.function`'s body is a method, or None."""
    if inspect.ismethod(python_function):
        method = python_function
    else:
        method = internals.BOUND_METHOD.get(python_function)
    instance: Any = getattr(method, "__self__", None)
    # TensorFlow binds a decorated method to a stand-in, which refers to the object weakly.
    if type(instance).__name__ == "TfMethodTarget":
        return instance.target
    return instance


def _wrap_custom_call(original: FunctionType) -> Callable[..., object]:
    @functools.wraps(original)
    def watched(self: object, *args: Any, **kwargs: Any) -> object:
        __tracebackhide__ = True
        run = original.__get__(self, type(self))
        autograph_context = internals.AUTOGRAPH_STATUS.load()()
        if autograph_context.status.name == "ENABLED":
            # AutoGraph would have converted the method, and must not convert the listener.
            run = internals.AUTOGRAPH_CONVERT.load()(run, autograph_context)
        if not listener:
            return run(*args, **kwargs)
        return listener.on_call(self, "__call__", run, args, kwargs)

    # AutoGraph calls a function with this attribute as it is, without converting it.
    internals.AUTOGRAPH_MARK.set(watched, None)
    return watched
