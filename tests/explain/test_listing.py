"""A kind of suspect that is written and not listed would never be asked."""

import importlib
import inspect
import pkgutil

from pytest_tfcompat.explain import suspects
from pytest_tfcompat.explain.suspect import Suspect


def test_every_kind_is_listed_or_is_the_base_of_one_that_is():
    kinds = set()
    for module in pkgutil.iter_modules(suspects.__path__):
        members = vars(importlib.import_module(f"{suspects.__name__}.{module.name}")).values()
        kinds.update(
            kind for kind in members if inspect.isclass(kind) and issubclass(kind, Suspect)
        )

    unused = [kind for kind in kinds if not any(issubclass(it, kind) for it in suspects.SUSPECTS)]

    assert unused == []
