import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_tfcompat import compare
from pytest_tfcompat.bundle import tree
from pytest_tfcompat.compare import ties, top_class
from pytest_tfcompat.compare.tolerances import Allowance, Tolerances, by_path
from pytest_tfcompat.findings import differences
from pytest_tfcompat.report import sentences
from tests.strategies import trees

GRAPH = Tolerances(exact=False)
KINDS = {
    differences.OtherStructure: "structure",
    differences.OtherDtype: "dtype",
    differences.OtherShape: "shape",
    differences.UnequalItems: "values",
    differences.BeyondTolerance: "values",
    differences.ClampedInfinity: "infinity",
}


def floats(*values):
    return np.array(values, "float32")


def kinds(saved, loaded, tolerances=GRAPH):
    return [KINDS[type(found)] for found in compare.outputs(saved, loaded, tolerances)]


@given(trees)
def test_anything_equals_itself(value):
    assert kinds(value, value) == []


@given(trees, st.data())
def test_any_single_change_beyond_tolerance_is_reported(value, data):
    arrays, layout = tree.flatten({"nested": value, "last": floats(1.0)})
    index = data.draw(st.sampled_from(range(len(arrays))))
    array = arrays[index].copy()
    change = data.draw(
        st.sampled_from(["value", "shape", "dtype"] if array.size else ["shape", "dtype"])
    )
    if change == "shape":
        array = array[..., None]
    elif change == "dtype":
        array = np.zeros(array.shape, "int8" if array.dtype != "int8" else "int16")
    else:
        flat, at = array.reshape(-1), data.draw(st.integers(0, array.size - 1))
        flat[at] = far_from(flat[at], flat)

    changed = tree.unflatten(layout, [*arrays[:index], array, *arrays[index + 1 :]])

    assert kinds(tree.unflatten(layout, arrays), changed)


def far_from(value, among):
    if among.dtype == object:
        return value + b"\x00"
    if among.dtype.kind in "biu":
        return value ^ among.dtype.type(1)
    sizes = np.abs(compare.widened(among))
    largest = sizes[np.isfinite(sizes)].max(initial=0.0)
    return -np.copysign(max(largest, 1.0), compare.widened(np.array(value)).real)


@pytest.mark.parametrize(
    ("saved", "loaded", "kind"),
    [
        ({"a": floats(1), "b": floats(2)}, {"a": floats(1)}, "structure"),
        ([floats(1), floats(2)], [floats(1)], "structure"),
        ({1: floats(1)}, {"1": floats(1)}, "structure"),
        (floats(1), [floats(1)], "structure"),
        (floats(1), np.array([1.0]), "dtype"),
        (floats(1, 1), floats(1), "shape"),
        (floats(np.nan, 1), floats(1, np.nan), "values"),
        (floats(np.inf, 1), floats(-np.inf, 1), "values"),
        (floats(-np.inf, 1), floats(-3.4e38, 1), "infinity"),
        (floats(1e-12, 2e-12), floats(0, 0), "values"),
        (floats(-1e9, 0.5, 0.25), floats(-1e9, 0.25, 0.5), "values"),
        (np.array([2**62]), np.array([2**62 + 1]), "values"),
    ],
)
def test_differences_that_lax_comparisons_miss(saved, loaded, kind):
    assert kinds(saved, loaded) == [kind]


def test_rounding_is_judged_by_the_size_of_the_whole_output():
    assert kinds(floats(1e9, -4e8, 3e7, 12), floats(1e9, -4e8, 3e7, 140)) == []


@pytest.mark.parametrize("role", ["rtol", "atol"])
def test_the_smallest_tolerance_printed_passes_and_a_fifth_less_does_not(role):
    saved, loaded = floats(4, 2, 1), floats(4, 2.0037, 1)
    (difference,) = compare.outputs(saved, loaded, GRAPH)
    offer = sentences.smallest_tolerance(difference.passes_with)
    printed = float(re.search(rf"{role}=([\d.e+-]+)", offer)[1])

    assert kinds(saved, loaded, Tolerances(**{role: {"": printed}})) == []
    assert kinds(saved, loaded, Tolerances(**{role: {"": printed * 0.8}})) == ["values"]


def test_the_tolerance_of_one_output_leaves_the_others_strict():
    saved = {"box": [floats(1), floats(1)], "boxes": floats(1)}
    loaded = tree.map_leaves(lambda array: array + np.float32(0.01), saved)

    (difference,) = compare.outputs(saved, loaded, Tolerances(atol={"box": 0.1}))

    assert difference.place.name == "boxes"


def test_weights_pair_by_value_when_renamed_and_by_name_when_not():
    one, other = floats(1), floats(2)

    assert list(compare.weights({"a": one, "b": other}, {"c": other, "d": one}, Allowance())) == []
    assert (
        len(list(compare.weights({"a": one, "b": other}, {"a": other, "b": one}, Allowance()))) == 2
    )
    (found,) = compare.weights({"a": one, "b": one}, {"c": one}, Allowance())
    assert isinstance(found, differences.MissingVariable)


def test_only_an_rtol_that_names_an_integer_output_loosens_it():
    saved, loaded = {"id": np.array([1000, 2000])}, {"id": np.array([1005, 2005])}

    assert kinds(saved, loaded, Tolerances(rtol={"": 0.01})) == ["values"]
    assert kinds(saved, loaded, Tolerances(rtol={"id": 0.01})) == []


@pytest.mark.parametrize(
    ("saved", "near", "wrong"),
    [
        (floats([0.9], [0.2]), floats([0.8], [0.3]), floats([0.4], [0.2])),
        (floats(3.0, -2.0), floats(2.5, -1.0), floats(3.0, 0.3)),
        (np.array([1, 2, 3, 4]), np.array([1, 2, 3, 0]), np.array([1, 2, 0, 0])),
    ],
    ids=["probability", "logit", "class"],
)
def test_top1_judges_an_output_of_one_column(saved, near, wrong):
    assert shortfalls([(saved, near)], 0.75) == []
    assert len(shortfalls([(saved, wrong)], 0.75)) == 1


def shortfalls(batches, needed):
    tally = top_class.Tally()
    for saved, loaded in batches:
        tally.add(saved, loaded, Tolerances(exact=False, top1=needed), random=())
    return list(tally.shortfalls(needed))


def test_top1_is_a_share_of_all_batches():
    kept, changed = (np.arange(9), np.arange(9)), (np.array([1]), np.array([2]))

    assert shortfalls([kept, changed], 0.9) == []
    (found,) = shortfalls([kept, changed], 0.95)
    assert (found.wrong, found.total) == (1, 10)


def test_top1_takes_either_class_of_scores_that_are_tied():
    loaded = floats([0.5, 0.6])

    assert shortfalls([(floats([0.500001, 0.5]), loaded)], 1.0) == []
    assert len(shortfalls([(floats([0.501, 0.5]), loaded)], 1.0)) == 1


def test_a_tie_excuses_only_the_answers_that_the_original_gave():
    answers = [np.array([3, 7]), np.array([4, 7])]
    with_ties = Tolerances(exact=False, ties=ties.find_ties(answers, GRAPH))

    assert kinds(answers[0], np.array([4, 7]), with_ties) == []
    assert kinds(answers[0], np.array([5, 7]), with_ties) == ["values"]
    assert kinds(answers[0], np.array([3, 4]), with_ties) == ["values"]


def test_long_texts_are_shown_where_they_differ():
    saved, loaded = (np.array([b"word " * 40 + end], object) for end in (b"!", b"?"))

    (found,) = compare.outputs(saved, loaded, GRAPH)

    assert (found.expected[-8:], found.seen[-8:]) == (" word !'", " word ?'")
    assert found.expected.startswith("...")


def test_naming_the_only_output_loosens_its_integers():
    saved, loaded = np.array([175, 255]), np.array([174, 255])

    for name, found in ("", ["values"]), ("output", []):
        assert kinds(saved, loaded, Tolerances(rtol=by_path({name: 0.02}, [""]))) == found


@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan])
def test_a_value_that_is_not_finite_sets_no_scale(odd):
    before = {"kernel": np.float32([1, 2]), "lowest": np.float32([odd, odd, 0])}
    after = {"kernel": np.float32([1, 2.25]), "lowest": np.float32([3, odd, -0.5])}

    assert compare.largest_move(before, after) == 0.5
    assert compare.magnitude(*before.values()) == 2
