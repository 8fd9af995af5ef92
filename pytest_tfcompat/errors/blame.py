"""Decides whose fault an exception is: the model's, or this plugin's.

An exception is the plugin's fault if the plugin's code raised it, or if NumPy or the standard
library raised it on that code's behalf. The last frame of the traceback shows which. Some such
exceptions do say something about the model. They go through `call` or `raise_model_fault`, which
makes the last frame one of this module.
"""

from __future__ import annotations

import contextlib
import os
import traceback
from typing import Any, Iterator, NoReturn

from ..results import PluginError, UsageError

_PLUGIN = __name__.partition(".")[0]
#: The packages whose classes and functions do not count as the project's code.
#: On PyTorch, each layer has `torch.nn.Module` among its base classes.
_LIBRARIES = {
    *(_PLUGIN, "builtins", "numpy", "tensorflow", "tensorflow_core"),
    *("keras", "tf_keras", "jax", "jaxlib", "torch"),
}


def is_project_code(target: object) -> bool:
    """Whether a class or function comes from outside the plugin, TensorFlow, Keras and NumPy."""
    module = getattr(target, "__module__", None) or "builtins"
    return not is_library(module)


def is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def is_standard_library(file: str) -> bool:
    library_folder = os.path.dirname(os.__file__) + os.sep
    # Installed packages can lie inside that folder, in site-packages or dist-packages.
    return file.startswith((library_folder, "<frozen")) and "-packages" not in file


def call(*args: Any, **kwargs: Any) -> Any:
    """Calls `args[0]`, a user's function, with the other arguments.

    If the function does not take them, the error is raised in this frame, and so is not held
    against the plugin. The function has no parameter name, since `kwargs` may hold any name.
    """
    return args[0](*args[1:], **kwargs)


def raise_model_fault(error: Exception) -> NoReturn:
    """Raises an error that is a finding about the model, and no fault of the plugin."""
    raise error


def is_plugin_fault(error: BaseException) -> bool:
    """Whether the exception is the plugin's fault."""
    if any(isinstance(link, PluginError) for link in chain(error)):
        return True
    if isinstance(error, (UsageError, OSError, MemoryError, SystemExit)):
        return False
    modules = _modules_in_traceback(error)
    if not modules:
        return False
    # The traceback_utils of TensorFlow and Keras remove frames, so the true last one is unknown.
    if any(module.endswith(".traceback_utils") for module in modules):
        return False
    last_module = modules[-1]
    return last_module.startswith(f"{_PLUGIN}.") and last_module != __name__


def _modules_in_traceback(error: BaseException) -> list[str]:
    """The module of each frame, outermost first. NumPy and the standard library are left out."""
    modules = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        is_numpy = module.partition(".")[0] == "numpy"
        if not is_numpy and not is_standard_library(frame.f_code.co_filename):
            modules.append(module)
    return modules


def raise_unless_model_fault(error: BaseException) -> None:
    """Returns only if the model is at fault. Call it before holding an exception against one."""
    raise_interrupt_within(error)
    if isinstance(error, UsageError):
        raise error
    if is_plugin_fault(error):
        raise plugin_error(error) from None


def raise_interrupt_within(error: BaseException) -> None:
    """Raises the interrupt that `error` is or wraps, if there is one.

    TensorFlow's C code can wrap Ctrl-C, or the exception of a time limit, in another error.
    """
    visited: list[BaseException] = []
    pending = [error]
    while pending:
        link = pending.pop()
        if not isinstance(link, (Exception, SystemExit, GeneratorExit)):
            raise link from None
        visited.append(link)
        if isinstance(link, UsageError):
            # It may wrap the interrupt of one of the plugin's own time limits, which is over.
            continue
        # Follow the context even where `raise ... from None` hides it, as Keras's wrappers do.
        for earlier in (link.__cause__, link.__context__):
            if earlier and earlier not in visited:
                pending.append(earlier)


def plugin_error(error: BaseException) -> PluginError:
    """The earliest PluginError in the error's chain, or else a new one with its traceback."""
    for link in reversed(chain(error)):
        if isinstance(link, PluginError):
            return link
    return PluginError(traceback_of(error))


def traceback_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(type(error), error, error.__traceback__)).rstrip()


@contextlib.contextmanager
def ignoring_model_errors() -> Iterator[None]:
    """Ends the block quietly at an exception that is the model's fault, and raises any other."""
    try:
        yield
    except Exception as error:
        raise_unless_model_fault(error)


@contextlib.contextmanager
def naming_own_faults() -> Iterator[None]:
    """Turns an exception that is the plugin's fault into a PluginError. It wraps a whole check."""
    try:
        yield
    except Exception as error:
        raise_interrupt_within(error)
        if is_plugin_fault(error):
            raise plugin_error(error) from None
        raise


def chain(error: BaseException) -> list[BaseException]:
    """The error, then its cause or context, and so on: the exceptions that a traceback shows."""
    links = [error]
    while True:
        last = links[-1]
        context = None if last.__suppress_context__ else last.__context__
        earlier = last.__cause__ or context
        if earlier is None or earlier in links:
            return links
        links.append(earlier)
