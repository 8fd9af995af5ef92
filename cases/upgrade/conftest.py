"""Both ends of a baseline's life in one test."""

import pytest

from pytest_tfcompat.checks import baseline
from pytest_tfcompat.pipeline import request
from pytest_tfcompat.plugin import baseline_folders


@pytest.fixture
def baseline_made_of(tf_roundtrip, tmp_path, monkeypatch):
    """Does what `--tf-update-baselines` does, outside git, and returns the later check."""
    folder = tmp_path / "baseline"
    monkeypatch.setattr(baseline_folders, "claim", lambda *arguments: (folder, "test"))

    def make(builder, **options):
        assert baseline.write(folder, "test", builder, None, request.parse(**options), tmp_path)
        return lambda: tf_roundtrip.baseline(builder, **options)

    return make
