"""Fills in a layer's outline: what its class defines, and what it holds and is configured with."""

from __future__ import annotations

import contextlib
import inspect
from dataclasses import replace
from typing import Any, Collection, Iterable, Mapping

from ... import compare, internals
from ...bundle import tree
from ...bundle.description import Layer, Value, Weight
from ...errors import blame
from .. import layers, objects
from ..state import streams
from ..variables import Variable, is_variable
from . import constructors, methods, privacy, walk
from .values import describe_value


def fill_in(layer: Layer, part: Any, public_strings: Collection[str]) -> None:
    """`part` is the live object. `public_strings` are those of the whole model: see `privacy`."""
    public = privacy.public_for(part, public_strings)
    own_classes = list(filter(blame.is_project_code, type(part).__mro__))

    defaults = constructors.defaults(own_classes or [type(part)])
    layer.arguments = list(defaults)
    layer.defaults = _describe_plain(defaults, public)
    attributes = _own_attributes(part, own_classes, defaults)
    for name, value in _describe_plain(attributes, public).items():
        if value.is_plain:
            layer.attributes[name] = value
    for path, sublayer in walk.held_by_path(attributes, walk.is_part).items():
        layer.held[path] = str(getattr(sublayer, "name", ""))
    layer.trainable = bool(getattr(part, "trainable", True))

    _add_weights(layer, part, attributes)
    _add_class_facts(layer, part, own_classes)
    layer.moved_by_calls = _moved_by_calls(part, attributes) or None

    # A module has none of these, and a layer's own code may raise for any of them.
    with contextlib.suppress(Exception):
        layer.constants = _constants_in_graph(part) or None
    with contextlib.suppress(Exception):
        layer.policy = internals.POLICY.get(part).name
    with contextlib.suppress(Exception):
        training = inspect.signature(part.call).parameters["training"]
        layer.training_default = training.default is True
    with contextlib.suppress(Exception):
        if own_classes or not layers.is_model(part):
            layer.config = _describe_plain(part.get_config(), public)
    with contextlib.suppress(Exception):
        is_adapted = not internals.GIVEN_VOCABULARY.get(part, True)
        words = describe_value(list(part.get_vocabulary()), public)
        layer.vocabulary = replace(words, adapted=is_adapted)


def dropped_arguments(part: Any) -> list[str]:
    """The arguments that are off their defaults, and that the layer's config leaves out.

    It rebuilds no layer, since `from_config` and the constructor run only in a fresh process.
    """
    if not (layers.is_layer(part) and blame.is_project_code(type(part))):
        return []
    if blame.is_project_code(part.from_config):
        return []  # It may take the argument from another key.
    config = blame.call(part.get_config)
    held = {**constructors.arguments_in_properties(part), **constructors.held_arguments(part)}
    parameters = constructors.parameters(type(part))
    dropped = []
    for name in sorted(parameters.keys() & held.keys() - config.keys()):
        default, value = parameters[name].default, held[name]
        if default is None:
            continue  # A constructor often replaces None by a value that it works out.
        is_constant = all(tree.is_constant(leaf) for _, leaf in tree.leaves(value))
        if is_constant and describe_value(value).digest != describe_value(default).digest:
            dropped.append(name)
    return dropped


def _describe_plain(
    values: Mapping[Any, object], public: Collection[str] | None
) -> dict[str, Value]:
    """With an empty `Value` for what is no plain data, whose text no privacy rule covers."""
    described = {}
    for name, value in values.items():
        summary = describe_value(value, public)
        described[str(name)] = summary if summary.is_plain else Value()
    return described


def _own_attributes(
    part: object, own_classes: list[type], arguments: Iterable[str]
) -> dict[str, object]:
    """The public ones, and the private ones that the project's code, not Keras, has set."""
    own_private: set[str] = set()
    for own_class in own_classes:
        own_private.update(f"_{name}" for name in arguments)
        for member in filter(inspect.isfunction, vars(own_class).values()):
            method = inspect.unwrap(member)
            if inspect.isfunction(method):
                own_private.update(method.__code__.co_names)
    own_private -= walk.attributes_set_by_keras(part)

    attributes = {}
    for name, value in vars(part).items():
        if walk.is_users_attribute(name) and (not name.startswith("_") or name in own_private):
            attributes[name] = value
    return attributes


def _add_weights(layer: Layer, part: object, attributes: Mapping[str, object]) -> None:
    variables = walk.held_by_path(attributes, is_variable)
    weights = layers.own_weights(part) if layers.is_layer(part) else list(variables.values())
    layer.weights = [_describe_weight(Variable(weight)) for weight in weights]
    tracked = {weight.id for weight in layer.weights}
    for path, source in variables.items():
        variable = Variable(source)
        if variable.key not in tracked:
            layer.loose[path] = _describe_weight(variable)


def _describe_weight(variable: Variable) -> Weight:
    return Weight(
        name=variable.name.rpartition("/")[2],
        shape=list(variable.shape),
        digest=compare.digest(variable),
        id=variable.key,
        path=variable.name,
    )


def _add_class_facts(layer: Layer, part: object, own_classes: list[type]) -> None:
    members: dict[str, object] = {}
    for own_class in own_classes:
        members.update(vars(own_class))
    layer.defines = sorted(name for name, member in members.items() if inspect.isroutine(member))
    layer.on_class = list(walk.held_by_path(members, _is_part_or_variable))
    layer.by_process = methods.names_that_differ_by_process(members.values())
    layer.made_late = methods.late_makers(part, own_classes, layer.held) or None
    if layer.custom:
        layer.home = f"{type(part).__module__}.{type(part).__qualname__}"

    overwritten = walk.attributes_set_by_keras(part).intersection(methods.assigning_methods(part))
    paths = walk.held_by_path({name: vars(part).get(name) for name in overwritten}, walk.is_part)
    layer.reserved = sorted({path.partition("/")[0] for path in paths}) or None


def _moved_by_calls(part: object, attributes: Mapping[str, object]) -> dict[str, str]:
    held = walk.held_by_path(attributes, lambda value: _kind_of_state(value) is not None)
    kinds = {path: str(_kind_of_state(value)) for path, value in held.items()}
    for name, assigners in methods.assigning_methods(part).items():
        if name in attributes and {"call", "__call__"}.intersection(assigners):
            kinds.setdefault(name, "attribute")
    return kinds


def _kind_of_state(value: object) -> str | None:
    if streams.is_generator(value):
        return "generator"
    if objects.is_a(value, "DatasetV2"):
        return "dataset"
    if objects.is_a(value, "MutableHashTable", "DenseHashTable"):
        return "table"
    return "iterator" if hasattr(type(value), "__next__") else None


def _is_part_or_variable(value: object) -> bool:
    return walk.is_part(value) or is_variable(value)


def _constants_in_graph(model: object) -> list[Value]:
    constants = []
    for nodes in internals.GRAPH_NODES.get(model, {}).values():
        for node in nodes:
            for _, argument in tree.leaves(arguments_of_node(node)):
                value = describe_value(argument)
                if value.type == "array":
                    constants.append(value)
    return constants


def arguments_of_node(node: Any) -> tuple[Any, Any]:
    """The positional and the keyword arguments of one call in a functional model."""
    if hasattr(node, "arguments"):
        return node.arguments.args, node.arguments.kwargs
    return node.call_args, node.call_kwargs
