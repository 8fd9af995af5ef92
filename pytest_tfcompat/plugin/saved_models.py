"""`--tf-models`: a test for each saved model in a folder."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Iterator

import pytest

from .. import spelling
from ..checks import model_files
from ..checks.model_files import ModelFile
from ..results import RoundTripError, UsageError
from . import markers, settings

if TYPE_CHECKING:
    from .checkers import RoundTrip


class SavedModels(pytest.Collector):
    """Collects the models under one path that `--tf-models` names."""

    def collect(self) -> Iterator[pytest.Item]:
        run_settings = self.config.stash[settings.KEY]
        assert run_settings.overrides is not None
        roots, overrides = run_settings.models, run_settings.overrides
        for file in model_files.under(self.path, roots, overrides, "--tf-models"):
            test = pytest.Function.from_parent(self, name=file.name, callobj=_make_test(file))
            if file.override.skip:
                test.add_marker(pytest.mark.skip(reason=file.override.skip))
            for known in file.known_failures(run_settings.formats):
                marker = pytest.mark.tf_known_failure(
                    known.format, reason=known.reason, stage=known.stage, diagnosis=known.diagnosis
                )
                test.add_marker(marker)
            yield test


def make_collectors(session: pytest.Session) -> Iterator[SavedModels]:
    roots = session.config.stash[settings.KEY].models
    for root in roots:
        nodeid = model_files.id_of(root, roots)
        yield SavedModels.from_parent(session, name=root.name, path=root, nodeid=nodeid)


def is_saved_model_test(item: pytest.Item) -> bool:
    """Whether `--tf-models` has made this test."""
    return isinstance(item.parent, SavedModels)


def _make_test(file: ModelFile) -> Callable[[RoundTrip], None]:
    def saved_model(tf_roundtrip: RoundTrip) -> None:
        try:
            with spelling.speaking(spelling.Dialect.OVERRIDES):
                tf_roundtrip._check_model_file(file)
        except (RoundTripError, UsageError) as error:
            # Show no traceback, since this test has no code of the user's.
            markers.fail(f"{type(error).__name__}: {error}")

    return saved_model
