"""What counts as a change to a project's globals."""

import sys
import types

import pytest

from pytest_tfcompat.subjects.confinement.traces import Globals

SOURCE = """
import functools, itertools

class Registry:
    count = 0

    def __init__(self):
        self.entries = {}

def remember(seen=[]):
    seen.append(1)

@functools.lru_cache(None)
def table():
    return {}

registry, nested, ids, flag = Registry(), {"layers": {}}, itertools.count(), None
"""


@pytest.fixture
def module(monkeypatch):
    module = types.ModuleType("studio.parts")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(SOURCE, vars(module))
    return module


@pytest.mark.parametrize(
    "change",
    [
        "flag = True",
        "Registry.count += 1",
        "registry.entries['a'] = 1",
        "nested['layers']['a'] = 1",
        "next(ids)",
        "remember()",
        "table()",
    ],
)
def test_a_change_is_seen(module, change):
    before = Globals(["studio"])

    exec(change, vars(module))

    assert not before.are_unchanged()


def test_making_an_object_is_no_change(module):
    before = Globals(["studio"])

    module.Registry().entries["a"] = 1

    assert before.are_unchanged()
