"""A model's layers and modules: what each is, holds and is configured with."""

from __future__ import annotations

import functools
import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any, Callable, Collection, Iterable, Iterator, Mapping

from .... import internals, versions
from ....bundle import tree
from ....bundle.evidence import Layer, Value
from ....errors.blame import is_project_code
from ... import layers, objects
from ...base import Subject
from ...variables import Variable, is_variable
from .. import constructors, privacy
from . import methods, values

_KERAS_ATTRIBUTES = {
    *("activity_regularizer", "autocast", "build", "built", "call", "compiled", "compiled_loss"),
    *("compiled_metrics", "history", "input_names", "input_spec", "inputs", "jit_compile", "loss"),
    *("name", "optimizer", "output_names", "outputs", "predict_function", "run_eagerly"),
    *("steps_per_execution", "stop_training", "supports_jit", "supports_masking", "test_function"),
    *("train_function", "train_tf_function", "unrolled_steps_per_execution"),
}


def walk(subject: Subject) -> Iterator[tuple[str, Any]]:
    """Layers and modules by their position, since loading may rename them."""
    return under(subject.model)


def under(root: Any) -> Iterator[tuple[str, Any]]:
    seen: set[int] = set()
    pending = [("", root)] if is_part(root) else []
    while pending:
        key, layer = pending.pop()
        if id(layer) in seen:
            continue
        seen.add(id(layer))
        yield key, layer
        pending += reversed([(f"{key}/{index}", one) for index, one in enumerate(children(layer))])


def children(part: Any) -> list[Any]:
    if layers.is_layer(part):
        return layers.sublayers(part)
    return list(_held(vars(part), is_part).values())


def describe(key: str, layer: Any, public: Collection[str]) -> Layer:
    """`public` has the strings of the model's config: see `subjects/description/privacy.py`."""
    summary = functools.partial(values.summary, public=privacy.shown_of(layer, public))
    kind = type(layer)
    own_classes = [base for base in kind.__mro__ if is_project_code(base)]
    arguments = _arguments(own_classes or [kind])
    attributes = _own_attributes(layer, own_classes, arguments)
    variables = _held(attributes, is_variable)
    weights = layers.own_weights(layer) if layers.is_layer(layer) else list(variables.values())
    tracked = {Variable(weight).key for weight in weights}
    members = {name: one for base in own_classes for name, one in vars(base).items()}
    summaries = {name: summary(value) for name, value in attributes.items()}
    facts = Layer(
        key=key,
        name=name_of(layer),
        class_name=kind.__name__,
        custom=is_project_code(kind),
        bases=library_bases(layer),
        defines=sorted(name for name, member in members.items() if inspect.isroutine(member)),
        arguments=list(arguments),
        defaults={name: summary(default) for name, default in arguments.items()},
        attributes={name: summary for name, summary in summaries.items() if summary},
        trainable=bool(getattr(layer, "trainable", True)),
        weights=[values.weight(weight) for weight in weights],
        loose={
            path: values.weight(one)
            for path, one in variables.items()
            if Variable(one).key not in tracked
        },
        held={
            path: str(getattr(one, "name", "")) for path, one in _held(attributes, is_part).items()
        },
        on_class=list(_held(members, lambda one: is_part(one) or is_variable(one))),
    )
    facts.by_process = methods.by_process(members.values())
    facts.made_late = methods.made_late(layer, own_classes, facts.held) or None
    facts.home = f"{kind.__module__}.{kind.__qualname__}" if facts.custom else None
    with suppress(Exception):
        facts.constants = _constants(layer) or None
    if layers.is_layer(layer):
        taken = set_by_keras(versions.keras_flavour(layer))
        assigned = taken.intersection(constructors.assigning_methods(layer))
        facts.reserved = sorted(_held_names(layer, assigned)) or None
    with suppress(Exception):
        facts.policy = internals.POLICY.get(layer).name
    with suppress(Exception):
        parameter = inspect.signature(layer.call).parameters["training"]
        facts.training_default = parameter.default is True
    with suppress(Exception):
        if own_classes or not layers.is_model(layer):
            config = layer.get_config()
            facts.config = {str(name): summary(one) for name, one in config.items()}
    with suppress(Exception):
        adapted = not internals.GIVEN_VOCABULARY.get(layer, True)
        facts.vocabulary = replace(summary(list(layer.get_vocabulary())), adapted=adapted)
    return facts


def _constants(model: Any) -> list[Value]:
    nodes = (node for level in internals.GRAPH_NODES.get(model, {}).values() for node in level)
    calls = (
        (one.arguments.args, one.arguments.kwargs)
        if hasattr(one, "arguments")
        else (one.call_args, one.call_kwargs)
        for one in nodes
    )
    found = (values.summary(leaf) for call in calls for _, leaf in tree.leaves(call))
    return [one for one in found if one.type == "array"]


def way_to(parent: Any, child: Any) -> str | None:
    """The path of an attribute that holds the child, such as `blocks/0`."""
    return next(iter(_held(vars(parent), lambda one: one is child)), None)


def name_of(part: Any) -> str:
    return str(getattr(part, "name", type(part).__name__))


def library_bases(part: Any) -> list[str]:
    return [base.__name__ for base in type(part).__mro__ if not is_project_code(base)]


def _own_attributes(
    layer: Any, own_classes: list[type], arguments: Iterable[str]
) -> dict[str, Any]:
    """The public ones, and the private ones that the project's code, not Keras, has set."""
    members = (member for kind in own_classes for member in vars(kind).values())
    methods = filter(inspect.isfunction, members)
    unwrapped = filter(inspect.isfunction, map(inspect.unwrap, methods))
    private = {name for method in unwrapped for name in method.__code__.co_names}
    private.update(f"_{name}" for name in arguments if own_classes)
    if layers.is_layer(layer):
        private -= set_by_keras(versions.keras_flavour(layer))
    held = ((name, value) for name, value in vars(layer).items() if _is_users(name))
    return {name: value for name, value in held if not name.startswith("_") or name in private}


@functools.lru_cache(maxsize=None)
def set_by_keras(flavour: str | None) -> frozenset[str]:
    keras = versions.keras_api(flavour)
    return frozenset([*vars(keras.Model()), *vars(keras.layers.Layer())])


def _is_users(name: str) -> bool:
    return name not in _KERAS_ATTRIBUTES and not name.startswith(("__", "_self_", "_tf_", "_abc_"))


def is_part(value: Any) -> bool:
    return objects.is_a(value, "Layer", "Module") and not objects.is_a(value, "Metric")


def _held(attributes: Mapping[str, Any], wanted: Callable[[Any], bool]) -> dict[str, Any]:
    """What the attributes hold directly or in containers, by paths such as `blocks/0`."""
    found = {}
    for name in filter(_is_users, attributes):
        with suppress(Exception):
            leaves = tree.leaves(attributes[name], name)
            found.update({path: leaf for path, leaf in leaves if wanted(leaf)})
    return found


def _held_names(layer: Any, names: Iterable[str]) -> set[str]:
    """Those of the attributes that hold sublayers."""
    paths = _held({name: vars(layer).get(name) for name in names}, is_part)
    return {path.partition("/")[0] for path in paths}


def _arguments(classes: list[type]) -> dict[str, Any]:
    """The constructor arguments with their defaults. A subclass's default wins."""
    constructors = (vars(kind)["__init__"] for kind in classes[::-1] if "__init__" in vars(kind))
    signatures = map(inspect.signature, constructors)
    parameters = (one for found in signatures for one in list(found.parameters.values())[1:])
    return {one.name: one.default for one in parameters if not one.kind.name.startswith("VAR_")}
