"""`python -m pytest_tfcompat report`: runs merged into a matrix, in three styles."""

import json
from html.parser import HTMLParser
from pathlib import Path

import pytest

from pytest_tfcompat.cli import main
from pytest_tfcompat.report import runs
from pytest_tfcompat.report.matrix import Matrix
from pytest_tfcompat.versions import Runtime

MARKUP = "<script>alert(1)</script> | [a](b) `c` \x1b[2J"


def write_run(file, tensorflow, outcomes, message=""):
    tests = [runs.Entry(name, outcome, message) for name, outcome in outcomes.items()]
    runs.write(file, Runtime(tensorflow, None, "3"), tests, True)
    return str(file)


@pytest.fixture
def with_markup(tmp_path):
    return write_run(tmp_path / "run.json", "2.22.0", {f"test[{MARKUP}]": "failed"}, MARKUP)


def test_columns_go_by_version_and_the_worst_outcome_of_a_column_shows(tmp_path, capsys):
    files = [
        write_run(tmp_path / "new.json", "2.10.1", {"one": "failed", "two": "xfailed"}),
        write_run(tmp_path / "shard.json", "2.10.1", {"one": "passed"}),
        write_run(tmp_path / "old.json", "2.6.2", {"one": "skipped"}),
    ]

    assert main(["report", *files]) == 0

    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert rows[0] == ["test", "TF", "2.6.2", "TF", "2.10.1"]
    assert ["one", "skipped", "FAILED"] in rows
    assert ["two", "-", "known"] in rows


def test_markup_stays_text_in_the_page(with_markup, tmp_path):
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.handle_data = texts.append

    main(["report", with_markup, "--output", str(tmp_path / "page.HTML")])
    parser.feed((tmp_path / "page.HTML").read_text("utf-8"))

    assert "details" in tags
    assert "script" not in tags
    assert {f"test[{MARKUP}]", MARKUP} <= set(texts)


def test_markup_stays_text_in_markdown_and_the_terminal(with_markup, capsys):
    main(["report", with_markup, "--format=Markdown"])
    markdown = capsys.readouterr().out
    main(["report", with_markup])

    row = markdown.splitlines()[2]
    assert r"&lt;script&gt;alert(1)&lt;/script&gt; \| \[a\](b) \`c\`" in row
    assert "\x1b" not in markdown + capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20], "is no --tf-report file, or is damaged"),
        (lambda text: "[]", "is no --tf-report file"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "report format version 2"),
        (lambda text: text.replace('"failed"', '"fine"'), "is damaged"),
    ],
)
def test_a_file_that_is_no_whole_report_is_refused(with_markup, capsys, change, message):
    Path(with_markup).write_text(change(Path(with_markup).read_text()))

    assert main(["report", with_markup]) == 2
    assert message in capsys.readouterr().err


def test_the_output_never_replaces_a_report(with_markup):
    assert main(["report", with_markup, "-o", with_markup]) == 2
    assert json.loads(Path(with_markup).read_text())["tests"]


def test_a_report_of_format_version_1_opens(capsys):
    assert main(["report", str(Path(__file__).parents[1] / "stored" / "report-1.json")]) == 0

    output = capsys.readouterr().out
    assert "TF 2.15.1 / Keras 2.15.0: 1 ok, 1 FAILED, 1 skipped, 1 known" in output
    assert "[config-drops-argument]" in output


HOME = Runtime("2.22.0", "3.16.0", "3.11")


def words_by_title(outcome, *results):
    """For one test, whose results are each a status, a `load_in` and a runtime."""
    entries = [
        runs.ResultEntry("keras", status, load_in=load_in, runtime=runtime)
        for status, load_in, runtime in results
    ]
    test = runs.Entry("test", outcome, "", [runs.CheckEntry("model", entries, [])])
    matrix = Matrix([runs.Run(HOME, True, [test])])
    return {column.title: matrix.rows["test"][column].word for column in matrix.columns}


def test_a_result_is_filed_under_the_runtime_that_loaded_it():
    words = words_by_title(
        "failed",
        ("failed", None, Runtime("2.22.0", engine="LiteRT 2.4.1")),
        ("passed", None, Runtime("2.22.0")),
        ("failed", "jax", Runtime("2.22.0", "3.16.0", backend="jax")),
        ("passed", "2.15", Runtime("2.15.1", "2.15.0")),
        ("passed", "2.15", Runtime("2.15.1")),
    )

    assert list(words.items()) == [
        ("TF 2.15.1 / Keras 2.15.0", "ok"),
        ("TF 2.22.0 / Keras 3.16.0", "ok"),
        ("TF 2.22.0 / Keras 3.16.0 on jax", "FAILED"),
        ("LiteRT 2.4.1", "FAILED"),
    ]


def test_a_test_that_fails_after_its_checks_is_red_where_it_ran():
    words = words_by_title("failed", ("passed", "2.15", Runtime("2.15.1", "2.15.0")))

    assert words == {"TF 2.15.1 / Keras 2.15.0": "ok", "TF 2.22.0 / Keras 3.16.0": "FAILED"}


def test_what_is_newly_broken_comes_first(tmp_path, capsys):
    old = {"a_fine": "passed", "b_always": "failed", "c_mended": "failed", "d_new": "passed"}
    new = {"a_fine": "passed", "b_always": "failed", "c_mended": "passed", "d_new": "failed"}
    files = [
        write_run(tmp_path / "new.json", "2.22.0", new),
        write_run(tmp_path / "old.json", "2.6.2", old),
    ]

    main(["report", *files])

    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "newly broken on TF 2.22.0: d_new"
    assert [line.split()[0] for line in lines[4:8]] == ["d_new", "b_always", "c_mended", "a_fine"]
