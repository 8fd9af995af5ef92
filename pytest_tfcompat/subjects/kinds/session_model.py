"""`SessionModel`, with which graph-mode code hands over its model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...bundle.tree import Tree

if TYPE_CHECKING:
    import tensorflow as tf


@dataclass(frozen=True, eq=False)
class SessionModel:
    """A model of graph-mode code, to pass to a check.

    Tensors can be given as they are or by name, alone or in any nesting of dicts, lists and tuples.
    A name without an index, such as `"logits"`, means `"logits:0"`.

    Args:
        session: The session that holds the graph and the values of its variables.
        inputs: The placeholders to feed.
        outputs: The tensors to fetch and compare.
    """

    session: tf.compat.v1.Session
    inputs: Tree
    outputs: Tree
