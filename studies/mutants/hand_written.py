"""The usual test: save, load in the same process, and `assert_allclose` on one batch."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any, Callable

import tensorflow as tf

from studies.benchmarks import by_hand


def fails(model: Any, batch: Any, damage: Callable[[Any], None] = lambda model: None) -> bool:
    """`damage` changes the model after its outputs are taken, and before it is saved."""
    is_keras = isinstance(model, tf.keras.Model)
    expected = _outputs(model, batch)
    damage(model)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "model.keras" if is_keras else "model"))
        try:
            model.save(path) if is_keras else tf.saved_model.save(model, path)
            loaded = tf.keras.models.load_model(path) if is_keras else tf.saved_model.load(path)
            by_hand.compare(_outputs(loaded, batch), expected)
        except Exception:
            return True
    return False


def _outputs(model: Any, batch: Any) -> list[Any]:
    outputs = model(batch, training=False) if isinstance(model, tf.keras.Model) else model(batch)
    return tf.nest.flatten(outputs, expand_composites=True)
