"""The base classes that discovery knows, by name: each Keras has its own."""

from __future__ import annotations

from ... import internals

#: Checked with the arguments of a call.
CALLED = ("Layer", "Model", "Network", "Functional", "Sequential", "Module")
ROOTS = (*CALLED, *internals.CONFIGURED)
LIBRARIES = ("keras.", "tf_keras.", "tensorflow.")


def is_configured(kind: type) -> bool:
    bases = (base for base in kind.__mro__ if base.__module__.startswith(LIBRARIES))
    return any(base.__name__ in internals.CONFIGURED for base in bases)
