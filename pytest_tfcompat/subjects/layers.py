"""Walks and intercepts the layers of a model, on Keras 2, Keras 3 or tf-keras."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator

import tensorflow as tf

from .. import internals
from ..bundle.tree import Tree
from ..errors import blame
from .layer_adapter import unwrapped
from .objects import is_a
from .variables import Variable, is_variable

if TYPE_CHECKING:
    import keras


def is_layer(candidate: object) -> bool:
    # Keras 2 derives its metrics from Layer.
    return is_a(candidate, "Layer") and not is_a(candidate, "Metric")


def is_model(candidate: object) -> bool:
    return is_a(candidate, "Model", "Network")


def is_functional(model: keras.Layer) -> bool:
    """Whether the model was built from `Input`s, and so declares a signature.

    Most Sequential models were.
    """
    has_graph_class = is_a(model, "Sequential", *internals.FUNCTIONAL.names)
    if not has_graph_class and not internals.IS_GRAPH_NETWORK.get(model):
        return False
    try:
        return bool(model.inputs)
    except (AttributeError, ValueError):
        # Early Keras 3 raises ValueError for a Sequential model that has no inputs yet.
        return False


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """Returns the direct sublayers, each once, without input layers and without adapters."""
    by_id = {}
    for child in _tracked_children(layer):
        sublayer = unwrapped(child)
        if is_layer(sublayer) and not is_a(sublayer, "InputLayer"):
            by_id[id(sublayer)] = sublayer
    return list(by_id.values())


def _tracked_children(layer: keras.Layer) -> Iterable[Any]:
    if is_model(layer):
        return layer.layers
    flatten_layers = internals.SUBLAYERS.get(layer)
    if flatten_layers:
        return flatten_layers(include_self=False, recursive=False)
    return _nested_values(internals.TRACKED.get(layer))


def walk(root: keras.Layer) -> list[tuple[str, keras.Layer]]:
    """Returns each layer once, parents first, with the path of layer names that leads to it.

    The root comes first, and its path is empty.
    """
    visited: dict[int, tuple[str, keras.Layer]] = {}

    def visit(path: str, layer: keras.Layer) -> None:
        if id(layer) in visited:
            return
        visited[id(layer)] = path, layer
        for sublayer in sublayers(layer):
            visit(f"{path}/{sublayer.name}".lstrip("/"), sublayer)

    visit("", root)
    return list(visited.values())


def own_weights(layer: keras.Layer) -> list[keras.Variable | tf.Variable]:
    """Returns a layer's variables, without those of its sublayers.

    They are in the order of their creation, which freezing the layer does not change.
    """
    candidates = []
    for weight_list in internals.WEIGHT_LISTS:
        for attribute in weight_list.names:
            candidates.extend(vars(layer).get(attribute, ()))
    # Keras 2 also tracks variables in containers and in modules, and lookup tables as weights.
    for tracked in internals.TRACKED.get(layer, ()):
        if not is_a(tracked, "Layer", "Optimizer", *internals.OPTIMIZER.names):
            candidates.extend(_possible_variables(tracked))
    return [candidate for candidate in candidates if is_variable(candidate)]


def weights(root: keras.Layer) -> list[Variable]:
    """Returns the weights of all layers, named by path, without recurrent state and seeds."""
    state_keys = {variable.key for variable in recurrent_state(root)}
    variables = []
    for path, layer in walk(root):
        for weight in own_weights(layer):
            # Shorten a name such as `dense/kernel:0` to `kernel`.
            short_name = weight.name.rpartition("/")[2].partition(":")[0]
            variable = Variable(weight, f"{path}/{short_name}".lstrip("/"))
            if variable.key not in state_keys and not variable.is_seed:
                variables.append(variable)
    return variables


def recurrent_state(root: keras.Layer) -> list[Variable]:
    """Returns the state variables of all stateful RNN layers."""
    variables = []
    for _, layer in walk(root):
        if is_a(layer, "RNN") and layer.stateful:
            for state in tf.nest.flatten(layer.states):
                if is_variable(state):
                    variables.append(Variable(state))
    return variables


@contextlib.contextmanager
def intercepting(layers: Iterable[keras.Layer], around: Callable[..., Tree]) -> Iterator[None]:
    """Runs `around(layer, call, args, kwargs)` in place of each layer's `call`.

    The arguments stay packed, since a layer's own may have any name, `layer` and `call` too.
    """
    # A layer may have a `call` of its own already, for example from an enclosing `intercepting`.
    previous_calls = [(layer, vars(layer).get("call")) for layer in layers]
    try:
        for layer, _ in previous_calls:
            vars(layer)["call"] = _intercepted_call(layer, around)
        yield
    finally:
        for layer, call in previous_calls:
            if call is None:
                vars(layer).pop("call", None)
            else:
                vars(layer)["call"] = call


def _intercepted_call(layer: keras.Layer, around: Callable[..., Tree]) -> Callable[..., Tree]:
    call = layer.call
    original_call = functools.partial(blame.call, call)

    # `wraps` keeps the signature, from which Keras decides whether to pass `training` and `mask`.
    @tf.autograph.experimental.do_not_convert
    @functools.wraps(call)
    def intercepted(*args: Any, **kwargs: Any) -> Tree:
        # Identify a bug in `around` here, before Keras removes frames from its traceback.
        with blame.naming_own_faults():
            return around(layer, original_call, args, kwargs)

    return intercepted


def _nested_values(container: Iterable[Any]) -> Iterator[Any]:
    """Yields the values in dicts, lists and tuples of any depth."""
    values = container.values() if isinstance(container, dict) else container
    for value in values:
        if isinstance(value, (dict, list, tuple)):
            yield from _nested_values(value)
        else:
            yield value


def _possible_variables(tracked: object) -> list[Any]:
    """Returns the values in a tracked object, then the variables of the plain modules in it."""
    values = list(_nested_values([tracked]))
    module_variables = []
    for value in values:
        if is_a(value, "Module") and not is_a(value, "Layer"):
            module_variables.extend(value.variables)
    return values + module_variables
