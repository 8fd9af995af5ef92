import json
import textwrap

import pytest

from .shop import HEAD, LIBRARY


@pytest.fixture
def discover(project):
    """Runs the tests with the flag. The result has `classes`: each one's entry in the report."""
    project.write(LIBRARY, "shop.py")

    def run(source, *flags):
        project.write(HEAD + textwrap.dedent(source))
        result = project.run("--tf-discover=shop", "--tf-report=report.json", *flags)
        entries = json.loads((project.path / "report.json").read_text())["tests"]
        result.classes = {
            one["id"].rpartition(".")[2]: one
            for one in entries
            if one["id"].startswith("tfcompat::")
        }
        result.outcomes = {name: one["outcome"] for name, one in result.classes.items()}
        result.own = {one["outcome"] for one in entries if one["id"].startswith("test_it.py")}
        return result

    return run
