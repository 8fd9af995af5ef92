import functools

import pytest

from pytest_tfcompat.subjects.description import inert_arguments


class Stores:
    def __init__(self, gain=1.0):
        self.gain = gain

    def get_config(self):
        return {"gain": self.gain}


class Requires:
    def __init__(self, gain=None, *, size):
        self.size = size
        print(gain)


class Reads(Stores):
    def call(self, x):
        return x * self.gain


class Caches(Stores):
    @getattr(functools, "cached_property", property)
    def doubled(self):
        return 2 * self.gain


class Sets(Stores):
    gain = property(lambda self: 1.0, lambda self, value: None)


class HandsItselfOn(Stores):
    def call(self, x):
        return x.scaled_by(self)


class ComputesName(Stores):
    def call(self, x, prefix):
        return x * getattr(self, prefix + "ain")


class Parent:
    def call(self, x):
        return x * self.child.gain


def test_an_argument_that_is_only_stored_is_inert():
    assert inert_arguments.by_class([Stores()]) == {Stores: ["gain"]}


@pytest.mark.parametrize("cls", [Requires, Reads, Caches, Sets, HandsItselfOn, ComputesName])
def test_an_argument_that_may_play_a_part_is_not(cls):
    assert inert_arguments.by_class([cls.__new__(cls)]) == {cls: []}


def test_an_argument_that_another_part_reads_is_not():
    assert inert_arguments.by_class([Stores(), Parent()])[Stores] == []
