import json

import numpy as np
import pytest
from hypothesis import given

from pytest_tfcompat import UsageError
from pytest_tfcompat.bundle import arrays, tree
from pytest_tfcompat.bundle.folder import Bundle
from tests.strategies import trees


def exactly(array):
    return (
        array.dtype.name,
        array.shape,
        array.tolist() if array.dtype == object else array.tobytes(),
    )


@given(value=trees)
def test_any_nesting_and_dtype_survives_bit_for_bit(tmp_path_factory, value):
    stem = tmp_path_factory.getbasetemp() / "arrays"

    arrays.write(stem, value)

    assert tree.encode(arrays.read(stem), exactly) == tree.encode(value, exactly)


@pytest.fixture
def sealed(tmp_path):
    bundle = Bundle(tmp_path)
    bundle.write("inputs", np.arange(4))
    bundle.seal()
    return tmp_path


def test_a_sealed_bundle_opens_with_stray_files_beside_it(sealed):
    (sealed / ".DS_Store").touch()

    assert Bundle.open(sealed).read("inputs").tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["inputs.bin", "inputs.json", "manifest.json", "evidence.json"])
@pytest.mark.parametrize("damage", ["truncated", "edited", "missing"])
def test_damage_is_refused_by_the_files_name(sealed, name, damage):
    file = sealed / name
    content = file.read_bytes()
    if damage == "missing":
        file.unlink()
    elif damage == "truncated":
        file.write_bytes(content[: len(content) // 2])
    else:
        file.write_bytes(
            content.replace(b"[]", b"[1]") if name == "manifest.json" else content[::-1]
        )

    with pytest.raises(UsageError, match=rf"{name} (is|was) .*{damage}"):
        Bundle.open(sealed)


def test_a_newer_format_version_is_refused_by_name(sealed):
    (sealed / "manifest.json").write_text(json.dumps({"version": 3}))

    with pytest.raises(UsageError, match=r"format version 3.*up to version 2"):
        Bundle.open(sealed)
