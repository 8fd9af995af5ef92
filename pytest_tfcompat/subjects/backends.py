"""Support for Keras 3 on JAX or PyTorch, whose tensors are handled through Keras's own ops."""

from __future__ import annotations

import contextlib
import sys
from typing import ContextManager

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
