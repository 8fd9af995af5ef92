"""Attributes and weights in a few bytes: enough to show one, and to see whether it changed."""

from __future__ import annotations

import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any, Collection

import numpy as np
import tensorflow as tf

from .... import compare
from ....bundle import tree
from ....bundle.evidence import Value, Weight
from ....bundle.records import short_digest
from ....errors import secrets
from ....errors.blame import is_project_code
from ... import tensors
from ...variables import Variable, is_variable
from .. import privacy


def weight(source: Any) -> Weight:
    variable = Variable(source)
    name, digest = variable.name.rpartition("/")[2], compare.digest(variable)
    return Weight(name, list(variable.shape), digest, variable.key, path=variable.name)


def summary(value: Any, public: Collection[str] | None = None) -> Value:
    """`public` is as for `privacy.masked`."""
    with suppress(Exception):
        # Containers come first: some `isinstance` checks raise on TensorFlow's dict wrapper.
        if tree.children(value) is not None:
            return _plain(value, public)
        if isinstance(value, (np.ndarray, tf.Tensor)) and not is_variable(value):
            return _array(tensors.to_array(value), public)
        if inspect.isroutine(value):
            name = value.__name__
            return Value("function", name, name, custom=is_project_code(value) or None)
        return _plain(sorted(value) if isinstance(value, (set, frozenset)) else value, public)
    return Value()


def _array(array: np.ndarray, public: Collection[str] | None) -> Value:
    is_private = array.dtype == object and public is not None
    is_shown = array.size <= 6 and not is_private
    text = repr(array.tolist()) if is_shown else f"an array of shape {array.shape}"
    return Value("array", text, compare.digest(array), withheld=is_private or None)


def _plain(value: Any, public: Collection[str] | None) -> Value:
    plain = tree.map_leaves(_scalar, value)
    whole, text = repr(plain), secrets.without_digests(repr(_masked(plain, public)))
    short = text if len(text) <= 80 else f"{text[:77]}..."
    found = Value(type(plain).__name__, short, short_digest(whole), withheld=text != whole or None)
    items = _entries(plain)
    if len(items) > 1 and all(isinstance(one, (str, int)) for one in items):
        unordered = short_digest(repr(sorted(map(repr, items))))
        return replace(found, unordered=unordered, words=all(isinstance(one, str) for one in items))
    return found


def _masked(plain: Any, public: Collection[str] | None) -> Any:
    if isinstance(plain, dict) and public is not None:
        return {
            privacy.masked_key(key, public): _masked(item, public) for key, item in plain.items()
        }
    if tree.children(plain) is not None:
        return tree.map_children(lambda item: _masked(item, public), plain)
    return privacy.masked(plain, public)


def _entries(plain: Any) -> list[Any]:
    """Of a list; or of a dict that numbers them, in its values or its keys."""
    if not isinstance(plain, dict):
        return list(plain) if isinstance(plain, (list, tuple)) else []
    for entries, numbers in (plain.keys(), plain.values()), (plain.values(), plain.keys()):
        is_whole = numbers and all(type(one) is int for one in numbers)
        if is_whole and max(numbers) - min(numbers) + 1 == len(set(numbers)) == len(plain):
            return list(entries)
    return []


def _scalar(leaf: Any) -> Any:
    leaf = leaf.item() if isinstance(leaf, np.generic) else leaf
    if not tree.is_constant(leaf) and not isinstance(leaf, bytes):
        raise TypeError(leaf)
    return leaf
