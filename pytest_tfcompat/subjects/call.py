"""Inputs for a model whose call takes several arguments."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..bundle import tree
from ..bundle.tree import Tree


class Call:
    """The arguments of one call of a model, to pass to a check in place of its inputs.

    Arrays, tensors and specs among the arguments are the model's inputs. Numbers, strings, None
    and lists of those stay constants. For example:

        tf_roundtrip(layer, Call(steps, value=steps, use_causal_mask=True))

    Args:
        *args: The positional arguments to call the model with.
        **kwargs: The keyword arguments to call the model with.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._arguments = CallArguments(args, kwargs)


class CallArguments(NamedTuple):
    """A `Call` as a tree. Bundles store the name of this class, so it must not change."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def as_tree(given: object) -> Tree:
    """Turns a `Call` into its `CallArguments`. Any other inputs are a tree already."""
    if isinstance(given, Call):
        return given._arguments
    return given


def is_call(inputs: Tree) -> bool:
    """Whether the inputs are the `CallArguments` of a `Call`."""
    # Compare the class by name, since a bundle gives back a named tuple of a new class.
    return type(inputs).__name__ == CallArguments.__name__ and tree.is_named_tuple(inputs)


def as_arguments(inputs: Tree) -> CallArguments:
    """Returns the arguments of a `Call`. Any other inputs become the only positional argument."""
    return inputs if is_call(inputs) else CallArguments((inputs,), {})


def tensors_in(call: Tree) -> Tree:
    """Returns the call's tensors as a list, or its only tensor alone.

    This is the input of the model that the plugin builds around such a call.
    """
    tensors = [leaf for _, leaf in tree.leaves(call) if not tree.is_constant(leaf)]
    return tensors[0] if len(tensors) == 1 else tensors
