"""`[[tool.tfcompat.overrides]]`, and the ids of saved models."""

import pytest

from pytest_tfcompat import UsageError
from pytest_tfcompat.checks import model_files, overrides

HEAD = "[[tool.tfcompat.overrides]]\n"


@pytest.fixture
def read(tmp_path):
    for name in ("a.h5", "b [old].h5", "deep/c.tflite", "served/1/saved_model.pb"):
        file = tmp_path / "my models" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "pyproject.toml").write_text(text, encoding)
        found = overrides.read(tmp_path / "my models" / "deep")
        return lambda name: found.for_file(tmp_path / "my models" / name)

    return read


@pytest.mark.parametrize(
    ("match", "names"),
    [
        ("my models/*.h5", ["a.h5", "b [old].h5"]),
        ("./my models/b [old].h5", ["b [old].h5"]),
        (r"my models\deep\c.tflite", ["deep/c.tflite"]),
        ("**/*.tflite", ["deep/c.tflite"]),
        ("my models/served/", ["served/1"]),
        ("**/saved_model.pb", ["served/1"]),
    ],
)
def test_match_is_a_path_a_glob_or_a_folder(read, match, names):
    for_file = read(f"{HEAD}match = '{match}'\nskip = 'why'")

    all_names = ["a.h5", "b [old].h5", "deep/c.tflite", "served/1"]
    assert [name for name in all_names if for_file(name).skip] == names


def test_a_later_entry_wins_and_what_is_allowed_adds_up(read):
    for_file = read(
        f'{HEAD}match = "my models"\nrtol = 0.1\nallow = "serving"\n'
        f'{HEAD}match = "my models/a.h5"\nRTOL = 0.2\nallow = ["training"]\nrandom-outputs = true',
        encoding="utf-8-sig",
    )

    expected = {"rtol": 0.2, "allow": ["serving", "training"], "random_outputs": True}
    assert for_file("a.h5").options == expected
    assert for_file("deep/c.tflite").options == {"rtol": 0.1, "allow": ["serving"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{HEAD}match = "my models/*.onnx"', "entry 1 .* matches no model"),
        (f"{HEAD}rtol = 0.1", "match: expected a path"),
        (f'{HEAD}match = "my models"\ninput = "x.npy"', "did you mean 'inputs'"),
        (f'{HEAD}match = "my models"\ninputs = "x.npy"', "there is no file"),
        (f'{HEAD}match = "my models"\nallow = ["all"]', "unknown id 'all'"),
        (f'{HEAD}match = "my models"\nload_in = 2.15', "a version as text"),
        (f'{HEAD}match = "my models"\nskip = true', "expected the reason"),
        (f'{HEAD}match = "my models"\nknown = "load"', "a cause or a stage by format"),
        (f'{HEAD}match = "my models"\nknown = {{ h6 = "load" }}', "unknown format 'h6'"),
        ('[tool.tfcompat.overrides]\nmatch = "my models"', "double brackets"),
        ('[[tool.tfcompat.override]]\nmatch = "my models"', "no key 'override'"),
        ("[tool.tfcompat", "cannot read"),
    ],
)
def test_a_wrong_entry_is_refused(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def test_ids_start_at_the_project_and_tell_namesakes_apart(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    roots = [tmp_path / name / "models" for name in ("project/ml", "a", "b")]

    assert [model_files.id_of(root, roots) for root in roots] == [
        "ml/models",
        "a/models",
        "b/models",
    ]
    assert model_files.id_of(roots[1], roots[1:2]) == "models"


def test_a_dotted_name_is_a_class_unless_it_ends_like_a_file(tmp_path):
    file = tmp_path / "pyproject.toml"
    file.write_text(f'{HEAD}match = "shop.layers.*"\nknown = {{ config = ["load", "compare"] }}')

    known = overrides.read(tmp_path).for_class("shop.layers.Clip").known

    assert [(failure.format, failure.stage) for failure in known] == [
        ("config", "load"),
        ("config", "compare"),
    ]
    assert overrides.read(tmp_path).for_class("shop.losses.Clip").known == []
    file.write_text(f'{HEAD}match = "best.kears"')
    with pytest.raises(UsageError, match="matches no model"):
        overrides.read(tmp_path)
