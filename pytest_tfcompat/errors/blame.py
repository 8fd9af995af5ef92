"""Whose fault an exception is: the model's, or this plugin's.

It is the plugin's if it was raised in the plugin's code, or in NumPy or the standard library on
its behalf. Where such an exception says something about the model, this module's `call` or
`raise_model_fault` marks it.
"""

from __future__ import annotations

import contextlib
import os
import traceback
from typing import Any, Iterator, NoReturn

from ..results import PluginError, UsageError

_PLUGIN = __name__.partition(".")[0]
_LIBRARIES = {_PLUGIN, "builtins", "keras", "numpy", "tensorflow", "tensorflow_core", "tf_keras"}


def is_project_code(target: Any) -> bool:
    return (getattr(target, "__module__", None) or "builtins").partition(".")[0] not in _LIBRARIES


def is_standard_library(file: str) -> bool:
    is_inside = file.startswith((os.path.dirname(os.__file__) + os.sep, "<frozen"))
    return is_inside and "-packages" not in file


def call(*args: Any, **kwargs: Any) -> Any:
    """Calls `args[0]`, a user's function: a wrong signature raises here, and is not our fault."""
    return args[0](*args[1:], **kwargs)


def raise_model_fault(error: Exception) -> NoReturn:
    """Raise an error that is a finding about the model."""
    raise error


def is_own(error: BaseException) -> bool:
    if any(isinstance(link, PluginError) for link in chain(error)):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [one.f_globals.get("__name__", "") for one in frames if not _is_plumbing(one)]
    # TensorFlow's and Keras's traceback_utils remove their frames, so the last one is unknown.
    is_filtered = any(module.endswith(".traceback_utils") for module in modules)
    if is_filtered or isinstance(error, (UsageError, OSError, MemoryError, SystemExit)):
        return False
    return bool(modules) and modules[-1].startswith(f"{_PLUGIN}.") and modules[-1] != __name__


def raise_unless_model_fault(error: BaseException) -> None:
    """Call wherever an exception is about to be held against the model."""
    raise_interrupt_within(error)
    if isinstance(error, UsageError):
        raise error
    if is_own(error):
        raise plugin_error(error) from None


def raise_interrupt_within(error: BaseException) -> None:
    """TensorFlow's C code can wrap Ctrl-C, or the exception of a time limit, in another error."""
    seen: list[BaseException] = []
    pending = [error]
    while pending:
        link = pending.pop()
        if not isinstance(link, (Exception, SystemExit, GeneratorExit)):
            raise link from None
        seen.append(link)
        if isinstance(link, UsageError):
            continue  # It may stand for a time limit of the plugin's own, which is over.
        # Also the context that `raise ... from None` hides, as Keras's wrappers write it.
        earlier = filter(None, (link.__cause__, link.__context__))
        pending += [other for other in earlier if other not in seen]


def plugin_error(error: BaseException) -> PluginError:
    known = [link for link in chain(error) if isinstance(link, PluginError)]
    return known[-1] if known else PluginError(traceback_of(error))


def traceback_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(type(error), error, error.__traceback__)).rstrip()


@contextlib.contextmanager
def ignoring_model_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise_unless_model_fault(error)


@contextlib.contextmanager
def naming_own_faults() -> Iterator[None]:
    """Around a whole check: an exception of the plugin's own becomes a `PluginError`."""
    try:
        yield
    except Exception as error:
        raise_interrupt_within(error)
        if is_own(error):
            raise plugin_error(error) from None
        raise


def chain(error: BaseException) -> list[BaseException]:
    """The error, its cause, and so on."""
    links = [error]
    while True:
        last = links[-1]
        earlier = last.__cause__ or (None if last.__suppress_context__ else last.__context__)
        if earlier is None or earlier in links:
            return links
        links.append(earlier)


def _is_plumbing(frame: Any) -> bool:
    is_numpy = frame.f_globals.get("__name__", "").partition(".")[0] == "numpy"
    return is_numpy or is_standard_library(frame.f_code.co_filename)
