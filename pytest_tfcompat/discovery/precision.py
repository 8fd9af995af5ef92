"""Keras's `floatx` and dtype policy, which a test may set for the objects that it makes."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, NamedTuple

from .. import internals, versions

_DEFAULT = "float32"


class Precision(NamedTuple):
    #: See `versions.keras_flavour`. None for an object that is not Keras's.
    flavour: str | None = None
    floatx: str = _DEFAULT
    policy: str = _DEFAULT

    @classmethod
    def now(cls, flavour: str | None) -> Precision:
        if flavour is None or not hasattr(_keras(flavour).mixed_precision, "global_policy"):
            return cls()
        keras = _keras(flavour)
        floatx = keras.backend.floatx()
        if flavour == "keras3" and not _has_keras_3_policy():
            return cls(flavour, floatx, floatx)
        return cls(flavour, floatx, keras.mixed_precision.global_policy().name)

    @property
    def is_default(self) -> bool:
        return self.floatx == self.policy == _DEFAULT

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        before = Precision.now(self.flavour)
        if before == self:
            yield
            return
        self._apply()
        try:
            yield
        finally:
            before._apply()

    def _apply(self) -> None:
        keras = _keras(self.flavour)
        keras.backend.set_floatx(self.floatx)
        keras.mixed_precision.set_global_policy(self.policy)


def _has_keras_3_policy() -> bool:
    """Asking Keras 3 for its policy would set one, which a later `set_floatx` does not change."""
    states = map(internals.GLOBAL_STATE.get, internals.GLOBAL_STATE.holders())
    return any(getattr(state, "dtype_policy", None) is not None for state in states)


def _keras(flavour: str | None) -> Any:
    return versions.keras_api(flavour)
