"""Support for Keras 3 on JAX or PyTorch, whose tensors are handled through Keras's own ops."""

from __future__ import annotations

import contextlib
import sys
from typing import ContextManager, Iterator

import numpy as np

from ..bundle import tree
from ..bundle.tree import Tree
from ..results import UsageError


def other_than_tensorflow() -> str | None:
    """Returns the name of Keras's backend, or None if it is TensorFlow or Keras 3 is not in use."""
    keras = sys.modules.get("keras")
    if not keras or not hasattr(keras, "ops"):
        return None
    backend = keras.backend.backend()
    if backend == "tensorflow":
        return None
    return str(backend)


def has_accelerator() -> bool:
    """Whether Keras runs on JAX or PyTorch, and on a device other than the CPU."""
    backend = other_than_tensorflow()
    if backend == "torch":
        scalar = sys.modules["keras"].ops.zeros(())
        return bool(scalar.device.type != "cpu")
    return backend == "jax" and sys.modules["jax"].default_backend() != "cpu"


def full_precision() -> ContextManager[object]:
    """Returns a context in which the backend does not use TensorFloat-32.

    On a GPU both backends use it by default: JAX for any matrix product, and PyTorch in cuDNN.
    """
    if not has_accelerator():
        return contextlib.nullcontext()
    if other_than_tensorflow() == "jax":
        return sys.modules["jax"].default_matmul_precision("highest")
    return sys.modules["torch"].backends.cudnn.flags(enabled=True, allow_tf32=False)


def uses_nnx() -> bool:
    """Whether Keras runs on JAX with its layers as modules of Flax NNX."""
    if other_than_tensorflow() != "jax":
        return False
    is_enabled = getattr(sys.modules["keras"].config, "is_nnx_enabled", None)
    return bool(is_enabled and is_enabled())


@contextlib.contextmanager
def forked_generator(seed: int | None = None) -> Iterator[None]:
    """Restores PyTorch's global generator after the block, and with a `seed` first seeds it.

    JAX has no such generator.
    """
    if other_than_tensorflow() != "torch":
        yield
        return
    torch = sys.modules["torch"]
    with torch.random.fork_rng():
        if seed is not None:
            torch.manual_seed(seed)
        yield


def is_tracer(value: object) -> bool:
    """Whether the value is one of the stand-ins with which JAX traces a function."""
    return other_than_tensorflow() == "jax" and isinstance(value, sys.modules["jax"].core.Tracer)


def is_tensor(value: object) -> bool:
    """Whether Keras runs on JAX or PyTorch, and the value is a tensor of that backend."""
    return bool(other_than_tensorflow() and sys.modules["keras"].ops.is_tensor(value))


def to_array(value: object) -> np.ndarray:
    """Copies a tensor into an array. It must be a copy, as PyTorch changes its tensors in place."""
    return np.array(sys.modules["keras"].ops.convert_to_numpy(value))


def to_tensors(value: Tree) -> Tree:
    """Replaces each array in a tree with a tensor of the backend."""
    return tree.map_leaves(_leaf_to_tensor, value)


def _leaf_to_tensor(leaf: object) -> object:
    if isinstance(leaf, (tree.Ragged, tree.Sparse)):
        raise UsageError("ragged and sparse inputs need Keras's TensorFlow backend")
    if not isinstance(leaf, np.ndarray):
        return leaf
    if leaf.dtype == object:
        # JAX and PyTorch have no string tensors, so Keras's text layers take TensorFlow's.
        return sys.modules["tensorflow"].convert_to_tensor(np.array(leaf))
    return sys.modules["keras"].ops.convert_to_tensor(np.array(leaf))
