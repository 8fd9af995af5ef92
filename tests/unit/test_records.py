"""The typed records read and write the JSON that users have stored."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_tfcompat.bundle import records
from pytest_tfcompat.bundle.description import Description
from pytest_tfcompat.bundle.manifest import Manifest, Needs
from pytest_tfcompat.bundle.outcome import Outcome

ROOT = Path(__file__).parents[2]
BUNDLES = sorted([*ROOT.glob("tests/stored/bundle-*"), *ROOT.glob("examples/**/__tfcompat__/*/*")])


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], item) for key, item in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("folder", BUNDLES, ids=lambda folder: folder.name)
def test_a_stored_manifest_is_written_back_unchanged(folder):
    stored = json.loads((folder / "manifest.json").read_text())
    del stored["checksums"]

    assert records.to_json(records.from_json(Manifest, stored)) == stored


@pytest.mark.parametrize("folder", BUNDLES, ids=lambda folder: folder.name)
def test_no_key_of_stored_evidence_is_lost(folder):
    stored = json.loads((folder / "evidence.json").read_text())

    assert stored["layers"]
    assert holds(records.to_json(records.from_json(Description, stored)), stored)


def test_the_stored_numbers_keep_their_meaning():
    assert [Needs.TENSORFLOW, Needs.KERAS, Needs.PROJECT_CODE] == [0, 1, 2]


@pytest.mark.parametrize("data", [[], {}, {"status": 1}, {"status": "failed", "raised_in": "x"}])
def test_data_of_another_shape_is_refused(data):
    with pytest.raises(TypeError):
        records.from_json(Outcome, data)


@pytest.mark.parametrize(
    ("key", "is_within"), [("/1", True), ("/1/0", True), ("/10", False), ("", False)]
)
def test_a_layers_key_says_which_layers_hold_it(key, is_within):
    stored = json.loads((BUNDLES[0] / "evidence.json").read_text())
    layer = records.from_json(Description, stored).layers[0]

    assert replace(layer, key=key).is_within(replace(layer, key="/1")) == is_within
