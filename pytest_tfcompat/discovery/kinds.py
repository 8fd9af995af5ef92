"""The base classes that discovery knows, by name: each Keras has its own."""

from __future__ import annotations

from .. import internals

#: Checked with the arguments of a call.
CALLED = ("Layer", "Model", "Network", "Functional", "Sequential", "Module")
ROOTS = (*CALLED, *internals.CONFIGURED)
KERAS_LIBRARIES = ("keras.", "tf_keras.")
LIBRARIES = (*KERAS_LIBRARIES, "tensorflow.")


def derives_from(kind: type, *names: str) -> bool:
    """Like `objects.is_a`, which cannot be imported before TensorFlow is."""
    return any(
        base.__name__ in names and base.__module__.startswith(LIBRARIES) for base in kind.__mro__
    )
