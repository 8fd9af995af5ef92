"""`--tf-models`: a test for each saved model in a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Iterator

import pytest

from ..formats import on_disk
from ..text import printable
from . import settings


class SavedModels(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        asked = self.config.stash[settings.KEY].formats or []
        for path in on_disk.models_under(self.path, "--tf-models"):
            name = path.name if path == self.path else path.relative_to(self.path).as_posix()
            yield pytest.Function.from_parent(
                self, name=printable(name), callobj=_test_of(path, asked)
            )


def collectors(session: pytest.Session) -> Iterator[SavedModels]:
    for root in session.config.stash[settings.KEY].models:
        base = session.config.rootpath
        # On Windows no relative path leads to another drive.
        nodeid = Path(
            os.path.relpath(root, base) if root.anchor == base.anchor else root
        ).as_posix()
        yield SavedModels.from_parent(session, name=root.name, path=root, nodeid=nodeid)


def _test_of(path: Path, asked: list[str]) -> Any:
    def saved_model(tf_roundtrip: Any) -> None:
        # The folder's models are of different kinds, so a format that does not apply is skipped.
        tf_roundtrip._lenient = True
        _without_frames(lambda: tf_roundtrip(path, formats=[on_disk.format_of(path), *asked]))

    return saved_model


def _without_frames(check: Any) -> None:
    """Fails without a traceback, since these tests have no code of the user's to show."""
    from ..results import RoundTripError, UsageError
    from .markers import fail

    try:
        check()
    except (RoundTripError, UsageError) as error:
        fail(f"{type(error).__name__}: {error}")
