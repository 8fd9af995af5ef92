"""docs/why.md: of the broken models in `cases/`, which the usual hand-written test catches.

Also a pytest plugin: after each round trip that fails, it tries the same one by hand.
"""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest
import tensorflow as tf

from pytest_tfcompat import RoundTrip, versions
from pytest_tfcompat.formats.table import FORMATS
from pytest_tfcompat.options import items
from pytest_tfcompat.pipeline.request import is_builder
from pytest_tfcompat.subjects.kinds.adapt import adapt
from studies.benchmarks import by_hand

from . import pages, pictures

#: By case: whether the hand-written test caught any of its broken models.
_caught: dict[str, bool] = {}


def fails_by_hand(subject: Any, inputs: Any, format: str, options: dict[str, Any]) -> bool:
    def build(builder: Any) -> tuple[Any, Any]:
        built = builder() if is_builder(builder) else builder
        return built if isinstance(built, tuple) else (built, None)

    model, own_inputs = build(subject)
    inputs = own_inputs if inputs is None else inputs
    if inputs is None:
        first = tf.nest.flatten(adapt(model).example())[0]
        inputs = tf.random.uniform((4, *first.shape[1:]), seed=0)
    inputs = tf.nest.map_structure(tf.constant, inputs)
    rebuilds = format in ("weights", "checkpoint")
    rebuilt = build(options.get("rebuild", subject))[0] if rebuilds else None
    scope = tf.keras.utils.custom_object_scope(options.get("custom_objects") or {})
    with tempfile.TemporaryDirectory() as folder, scope:
        outputs = model(inputs)
        try:
            by_hand.save(model, inputs, format, Path(folder))
            by_hand.compare(by_hand.load_and_call(inputs, format, Path(folder), rebuilt), outputs)
        except Exception:
            return True
    return False


@pytest.fixture(autouse=True)
def _also_by_hand(request: pytest.FixtureRequest, monkeypatch: Any) -> None:
    check, case = RoundTrip.check, request.node.nodeid.partition("::")[0]

    def noting(self: RoundTrip, subject: Any, inputs: Any = None, **options: Any) -> Any:
        report = check(self, subject, inputs, **options)
        options = {name: value for name, value in options.items() if value is not None}
        # A file, another TensorFlow or a format of the case's own has no usual hand-written test.
        by_name = all(isinstance(one, str) for one in items(options.get("formats")))
        if by_name and not isinstance(subject, os.PathLike) and "load_in" not in options:
            for failure in (one for one in report.failures if one.format in FORMATS):
                caught = fails_by_hand(subject, inputs, failure.format, options)
                _caught[case] = caught or _caught.get(case, False)
        return report

    monkeypatch.setattr(RoundTrip, "check", noting)


def main() -> None:
    arguments = ["-q", "-m", "tf_known_failure", str(pages.ROOT / "cases")]
    if pytest.main(arguments, plugins=[sys.modules[__name__]]):
        raise SystemExit("the cases are red: mend them first")
    setting = str(versions.runtime(None, with_keras=True))
    heads = ["Versions", "Cases that the plugin fails", "Of those, caught by hand"]
    counts = [setting, len(_caught), sum(_caught.values())]
    missed = [f"- {pages.case_link(case)}" for case in sorted(_caught) if not _caught[case]]
    parts = [pages.table(heads, [counts]), "The hand-written test misses these:", "\n".join(missed)]
    pages.write("why.md", "\n\n".join(parts))
    pictures.draw("scores.svg")


if __name__ == "__main__":
    main()
