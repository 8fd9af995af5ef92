"""Puts seeds and Keras's global settings back as they were, once a check is over."""

from __future__ import annotations

import contextlib
import copy
import random
import sys
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from ... import internals, versions


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Restores the random state, and Keras's registry, settings and names, after the block."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        _preserve_tensorflow_seed(undo)
        _preserve_registry(undo)
        _preserve_keras_settings(undo)
        _preserve_keras_names(undo)
        _preserve_keras_state(undo)
        yield


def reseed(seed: int | None) -> None:
    """Sets the global seeds of Python, NumPy and TensorFlow. None leaves them to the system."""
    random.seed(seed)
    np.random.seed(seed)
    tf.compat.v1.set_random_seed(seed)


def tensorflow_seed() -> int | None:
    """The global seed of eager execution, if one is set."""
    return internals.GLOBAL_SEED.get(internals.CONTEXT.load()())


def _preserve_tensorflow_seed(undo: contextlib.ExitStack) -> None:
    if not tf.executing_eagerly():
        return
    context = internals.CONTEXT.load()()
    _preserve_attribute(undo, internals.GLOBAL_SEED, context)
    for module in internals.TF_GENERATOR.holders():
        generator = internals.TF_GENERATOR.get(module)
        if generator:
            _preserve_generator(undo, generator)
    op_seeds = internals.OP_SEEDS.get(context)
    if op_seeds is not None:
        _preserve_attribute(undo, internals.OP_SEEDS, context)
        # The check draws other op seeds than the caller's next ones. TensorFlow caches a random
        # kernel by its seeds, so the caller would otherwise get one that has already advanced.
        new_seed = copy.copy(op_seeds).getrandbits(64)
        internals.OP_SEEDS.set(context, random.Random(new_seed))


def _preserve_registry(undo: contextlib.ExitStack) -> None:
    """Preserves Keras's registry of custom objects."""
    registry = versions.keras_api().utils.get_custom_objects()
    registry_before = dict(registry)
    modules_before = set(sys.modules)

    def restore() -> None:
        # A module first imported during the check will not register its classes again, so keep
        # those.
        new_modules = sys.modules.keys() - modules_before
        restored = {}
        for name, value in registry.items():
            if getattr(value, "__module__", None) in new_modules:
                restored[name] = value
        restored.update(registry_before)
        registry.clear()
        registry.update(restored)

    undo.callback(restore)


def _preserve_keras_settings(undo: contextlib.ExitStack) -> None:
    for setting in (*internals.SETTINGS, internals.GLOBAL_STATE):
        for module in setting.holders():
            _preserve_attribute(undo, setting, module)


def _preserve_keras_names(undo: contextlib.ExitStack) -> None:
    """Preserves the records from which Keras 2 numbers the layers that have no name."""
    for module in internals.NAME_COUNTS.holders():
        name_counts = internals.NAME_COUNTS.get(module)()
        names_in_use = internals.NAMES_IN_USE.get(module, set())
        for collection in (name_counts, names_in_use):
            # The callbacks run in reverse: first `clear`, then `update`.
            undo.callback(collection.update, collection.copy())
            undo.callback(collection.clear)


def _preserve_keras_state(undo: contextlib.ExitStack) -> None:
    """Preserves the objects that hold Keras 2's seeds and Keras 3's global state."""
    for private in (internals.SEEDS, internals.GLOBAL_STATE):
        for module in private.holders():
            state = private.get(module)
            _preserve_all_attributes(undo, state)
            generator = getattr(state, internals.GLOBAL_GENERATOR.names[0], None)
            if generator is not None:
                _preserve_generator(undo, generator)


def _preserve_generator(undo: contextlib.ExitStack, generator: Any) -> None:
    """Preserves a random generator of TensorFlow or Keras 3, whose state is a variable."""
    undo.callback(generator.state.assign, generator.state.numpy())


def _preserve_attribute(
    undo: contextlib.ExitStack, attribute: internals.Private, owner: object
) -> None:
    undo.callback(attribute.set, owner, attribute.get(owner))


def _preserve_all_attributes(undo: contextlib.ExitStack, owner: object) -> None:
    saved = {}
    for name, value in vars(owner).items():
        if isinstance(value, (dict, list, random.Random)):
            value = copy.copy(value)
        saved[name] = value
    # The callbacks run in reverse: first `clear`, then `update`.
    undo.callback(vars(owner).update, saved)
    undo.callback(vars(owner).clear)
