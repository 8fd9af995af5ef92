"""The manual's code runs, and what is written twice agrees."""

import configparser
import re

import pytest

from pytest_tfcompat.findings import verdicts
from pytest_tfcompat.isolation import matrix
from pytest_tfcompat.train_step.findings import IDS
from studies import failures, pages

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


@pytest.mark.tf_requires(tf=">=2.22", keras=">=3")
def test_the_code_of_every_page_passes(project, other_tensorflow):
    other_tensorflow("2.15")
    project.write(MYPROJECT, "myproject.py")
    code = {
        page: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
    }
    for page, blocks in code.items():
        project.write("\n".join(blocks), f"test_{page.stem.replace('-', '_')}.py", prelude="")
    written = sum(block.count("def test_") for blocks in code.values() for block in blocks)

    run = project.run("--tf-update-baselines", "--tf-devices=cpu", "--strict-markers")

    # One test of the reference is for two formats. `tf.test.TestCase` adds a `test_session`.
    run.assert_outcomes(passed=written + 1, skipped=1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_cause_is_proved_by_a_case():
    assert [id for id in failures.CAUSES if not failures.cases_of(id)] == []


def test_the_page_of_failures_is_up_to_date():
    written = (pages.ROOT / "docs/failures.md").read_text("utf-8")

    assert written == pages.with_generated("failures.md", failures.text())


@pytest.mark.parametrize(("page", "ids"), [("verdicts.md", verdicts.IDS), ("training.md", IDS)])
def test_every_id_that_can_be_allowed_is_listed(page, ids):
    text = (pages.ROOT / "docs" / page).read_text("utf-8")

    assert [id for id in ids if f"`{id}`" not in text] == []


def test_tox_runs_the_whole_matrix():
    tox = configparser.ConfigParser(interpolation=None)
    tox.read(pages.ROOT / "tox.ini")

    assert tox["tox"]["env_list"] == f"tf{{{','.join(one.name for one in matrix.entries())}}}"
