"""`--tf-models`: a test for each saved model in a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterator

import pytest

from ..formats import on_disk
from ..results import RoundTripError, UsageError
from ..text import printable
from . import markers, settings

if TYPE_CHECKING:
    from .checkers import RoundTrip


class SavedModels(pytest.Collector):
    """Collects the models under one path that `--tf-models` names."""

    def collect(self) -> Iterator[pytest.Item]:
        extra_formats = self.config.stash[settings.KEY].formats or []
        for path in on_disk.models_under(self.path, "--tf-models"):
            name = path.name if path == self.path else path.relative_to(self.path).as_posix()
            test = _make_test(path, extra_formats)
            yield pytest.Function.from_parent(self, name=printable(name), callobj=test)


def make_collectors(session: pytest.Session) -> Iterator[SavedModels]:
    for root in session.config.stash[settings.KEY].models:
        nodeid = _node_id(root, session.config.rootpath)
        yield SavedModels.from_parent(session, name=root.name, path=root, nodeid=nodeid)


def is_saved_model_test(item: pytest.Item) -> bool:
    """Whether `--tf-models` has made this test."""
    return isinstance(item.parent, SavedModels)


def _node_id(path: Path, project_root: Path) -> str:
    # On Windows no relative path leads to another drive.
    if path.anchor != project_root.anchor:
        return path.as_posix()
    return Path(os.path.relpath(path, project_root)).as_posix()


def _make_test(path: Path, extra_formats: list[str]) -> Callable[[RoundTrip], None]:
    """Return a test function that checks the file in its own format, and in the extra ones."""

    def saved_model(tf_roundtrip: RoundTrip) -> None:
        try:
            tf_roundtrip(path, formats=[on_disk.format_of(path), *extra_formats])
        except (RoundTripError, UsageError) as error:
            # Show no traceback, since this test has no code of the user's.
            markers.fail(f"{type(error).__name__}: {error}")

    return saved_model
