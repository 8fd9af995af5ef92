"""The searches behind the experiments."""

import math

from hypothesis import given
from hypothesis import strategies as st

from pytest_tfcompat.explain.shrink import fewest, first_to_fail, shortest_to_fail

ITEMS = list(range(40))
subsets = st.sets(st.sampled_from(ITEMS), max_size=4)


@given(subsets.filter(bool))
def test_only_what_is_needed_is_kept(needed):
    assert fewest(ITEMS, lambda chosen: needed <= set(chosen)) == sorted(needed)


@given(subsets.filter(bool))
def test_of_several_cures_the_earliest_is_chosen(cures):
    assert fewest(ITEMS, lambda chosen: not cures.isdisjoint(chosen)) == [min(cures)]


@given(subsets, subsets)
def test_the_first_faulty_item_is_found_behind_items_that_fail_otherwise(faulty, noisy):
    noisy -= faulty

    def fails(group):
        return None if noisy.intersection(group) else not faulty.isdisjoint(group)

    assert first_to_fail(ITEMS, fails) == min(faulty, default=None)


def test_the_last_of_many_items_takes_few_groups_and_tries_each_item_once():
    groups = []

    found = first_to_fail(list(range(500)), lambda group: groups.append(group) or 499 in group)

    assert found == 499
    assert len(groups) <= math.ceil(math.log2(500)) + 1
    assert sum(map(len, groups)) == 500


@given(st.integers(0, len(ITEMS)))
def test_the_shortest_failing_start_is_found(first):
    assert shortest_to_fail(ITEMS, lambda item: item >= first) == (first if first < 40 else None)
