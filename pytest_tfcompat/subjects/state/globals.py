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
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        _preserve_tensorflow_seed(undo)
        _preserve_registry(undo)
        _preserve_keras(undo)
        yield


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    tf.compat.v1.set_random_seed(seed)


def _keep(undo: contextlib.ExitStack, name: internals.Private, owner: Any) -> None:
    undo.callback(name.set, owner, name.get(owner))


def _preserve_tensorflow_seed(undo: contextlib.ExitStack) -> None:
    if not tf.executing_eagerly():
        return
    runtime = internals.CONTEXT.load()()
    _keep(undo, internals.GLOBAL_SEED, runtime)
    for generator in filter(
        None, map(internals.TF_GENERATOR.get, internals.TF_GENERATOR.holders())
    ):
        undo.callback(generator.state.assign, generator.state.numpy())
    op_seeds = internals.OP_SEEDS.get(runtime)
    if op_seeds is not None:
        _keep(undo, internals.OP_SEEDS, runtime)
        # The check draws other op seeds than the caller's next ones. TensorFlow caches a random
        # kernel by its seeds, so the caller would otherwise get one that has already advanced.
        internals.OP_SEEDS.set(runtime, random.Random(copy.copy(op_seeds).getrandbits(64)))


def _preserve_registry(undo: contextlib.ExitStack) -> None:
    registry = versions.keras_api().utils.get_custom_objects()
    before, modules = dict(registry), set(sys.modules)

    def restore() -> None:
        new_modules = sys.modules.keys() - modules
        # A module first imported during the check will not register its classes again.
        homes = {name: getattr(value, "__module__", None) for name, value in registry.items()}
        imported = {name: registry[name] for name, home in homes.items() if home in new_modules}
        registry.clear()
        registry.update({**imported, **before})

    undo.callback(restore)


def _preserve_keras(undo: contextlib.ExitStack) -> None:
    for name in (*internals.SETTINGS, internals.GLOBAL_STATE):
        for module in name.holders():
            _keep(undo, name, module)
    for module in internals.NAME_COUNTS.holders():
        counts, names = (
            internals.NAME_COUNTS.get(module)(),
            internals.NAMES_IN_USE.get(module, set()),
        )
        for in_use in counts, names:
            undo.callback(in_use.update, in_use.copy())
            undo.callback(in_use.clear)
    for name in (internals.SEEDS, internals.GLOBAL_STATE):
        for state in map(name.get, name.holders()):
            _preserve_attributes(undo, state)
            generator = getattr(state, internals.GLOBAL_GENERATOR.names[0], None)
            if generator is not None:
                undo.callback(generator.state.assign, generator.state.numpy())


def _preserve_attributes(undo: contextlib.ExitStack, owner: Any) -> None:
    held = {
        name: copy.copy(value) if isinstance(value, (dict, list, random.Random)) else value
        for name, value in vars(owner).items()
    }
    undo.callback(vars(owner).update, held)
    undo.callback(vars(owner).clear)
