"""The base classes that discovery knows. They go by name, since each Keras has its own."""

from __future__ import annotations

from .. import internals

#: The base classes of the objects that are checked with the arguments of a call.
_CALLED = ("Layer", "Model", "Network", "Functional", "Sequential", "Module")
#: All base classes: those, and the ones of losses and the like, which are checked by their config.
ROOTS = (*_CALLED, *internals.CONFIGURED)
#: How the names of the libraries' modules start.
KERAS_LIBRARIES = ("keras.", "tf_keras.")
LIBRARIES = (*KERAS_LIBRARIES, "tensorflow.")


def has_root(cls: type) -> bool:
    """Whether it is a layer, a loss or of another kind that discovery checks."""
    return derives_from(cls, *ROOTS)


def derives_from(cls: type, *names: str) -> bool:
    """Whether the class derives from a library's class with one of these names.

    `objects.is_a` does the same for an instance, but cannot be imported before TensorFlow is.
    """
    for base in cls.__mro__:
        if base.__name__ in names and base.__module__.startswith(LIBRARIES):
            return True
    return False
