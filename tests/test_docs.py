"""The manual's code runs, and what is written twice agrees."""

import configparser
import re

import pytest

from pytest_tfcompat.findings import verdicts
from pytest_tfcompat.isolation import matrix
from pytest_tfcompat.train_step.findings import IDS
from studies import failures, pages, pictures

PAGES = [
    pages.ROOT / "README.md",
    pages.ROOT / "CHANGELOG.md",
    pages.ROOT / "CONTRIBUTING.md",
    *sorted(pages.ROOT.glob("docs/*.md")),
]
MYPROJECT = """
batch, labels = np.random.RandomState(0).rand(3, 4), np.ones((3, 2))
build_model = mlp
"""
TUTORIAL = pages.ROOT / "docs/tutorial.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def without_what_varies(message):
    """Versions, measured values and the bundle's path differ between machines."""
    message = re.sub(r"(repro|verify) \S+", r"\1 <bundle>", message)
    message = re.sub(r"(TensorFlow|Keras) [\d.]+", r"\1", message)
    return re.sub(r"largest at .*", "largest at", message)


@pytest.mark.tf_requires(tf=">=2.22", keras=">=3")
def test_the_code_of_every_page_passes(project, other_tensorflow):
    other_tensorflow("2.15")
    project.write(MYPROJECT, "myproject.py")
    code = {page: "\n".join(blocks(page, "python")) for page in PAGES if page != TUTORIAL}
    for page, source in code.items():
        project.write(source, f"test_{page.stem.replace('-', '_')}.py", prelude="")
    written = sum(source.count("def test_") for source in code.values())

    run = project.run("--tf-update-baselines", "--tf-devices=cpu", "--strict-markers")

    # One test of the reference is for two formats, and one in failed.md is a known failure.
    # `tf.test.TestCase` adds a `test_session`.
    run.assert_outcomes(passed=written, xfailed=1, skipped=1)


@pytest.mark.tf_requires(tf=">=2.22", keras=">=3")
def test_the_tutorial_fails_as_printed_and_passes_once_mended(project):
    model, test = blocks(TUTORIAL, "python")
    (message,) = blocks(TUTORIAL, "text")
    (diff,) = blocks(TUTORIAL, "diff")
    project.write(model, "ranker.py", prelude="")
    project.write(test, "test_ranker.py", prelude="")

    broken = project.run()

    broken.assert_outcomes(failed=1)
    printed = "".join(f"{line[8:]}\n" for line in broken.outlines if line.startswith("E   "))
    assert without_what_varies(message) in without_what_varies(printed)

    lines = diff.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if not line.startswith("+"))
    after = "".join(line[1:] for line in lines if not line.startswith("-"))
    project.write(model.replace(before, after), "ranker.py", prelude="")

    project.run().assert_outcomes(passed=1)


def test_the_readme_shows_the_failure_of_the_tutorial():
    assert blocks(pages.ROOT / "README.md", "text") == blocks(TUTORIAL, "text")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_cause_is_proved_by_a_case():
    assert [id for id in failures.CAUSES if not failures.cases_of(id)] == []


def test_the_page_of_failures_is_up_to_date():
    written = (pages.ROOT / "docs/failures.md").read_text("utf-8")

    assert written == pages.with_generated("failures.md", failures.text())


@pytest.mark.parametrize("name", pictures.PICTURES)
def test_a_picture_shows_the_present_tables(name):
    assert (pages.ROOT / "docs" / name).read_text("utf-8") == pictures.PICTURES[name]()


@pytest.mark.parametrize("ids", [verdicts.IDS, IDS], ids=["round trip", "training step"])
def test_every_id_that_can_be_allowed_is_listed(ids):
    text = (pages.ROOT / "docs/verdicts.md").read_text("utf-8")

    assert [id for id in ids if f"`{id}`" not in text] == []


def test_tox_runs_the_whole_matrix():
    tox = configparser.ConfigParser(interpolation=None)
    tox.read(pages.ROOT / "tox.ini")

    assert tox["tox"]["env_list"] == f"tf{{{','.join(one.name for one in matrix.entries())}}}"
