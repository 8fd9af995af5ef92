"""Writes the statements that make a live object again, as its user would have written them."""

from __future__ import annotations

import functools
import inspect
import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .. import internals
from ..bundle import tree
from ..errors import blame
from ..formats.scripting import Source
from ..subjects import layers, objects, tensors, tracing
from ..subjects.description import constructors, contents, facts, values, walk
from ..subjects.tensors import Declared
from ..subjects.variables import Variable, is_variable
from . import expressions
from .expressions import Expression, Unwritable
from .project_source import ProjectSource
from .writer import Namespace, Writer

#: In one array or list that a script spells out, and in all its weights.
MOST_VALUES = 2048
#: Names that the script's own lines use.
_TAKEN = {"model", "inputs", "batch", "keras", "tf", "np", "sys", "built", "folder"}


class ModelSource(Writer):
    """Writes the body of one of the script's functions."""

    def __init__(self, namespace: Namespace, project: ProjectSource, flavour: str | None) -> None:
        super().__init__(namespace, "keras" if flavour else "tf.keras", flavour)
        self.project = project
        self.lines: list[str] = []
        #: The strings that the project's constructors and functions are given.
        self.given_strings: set[str] = set()
        #: By id: the expression for each layer and symbolic tensor, which is kept alive with it.
        self._known: dict[int, tuple[str, object]] = {}

    def lookup(self, value: Any) -> Expression | None:
        if id(value) in self._known:
            return [self._known[id(value)][0]]
        _refuse_if_long(value)
        if contents.is_container(value):
            return self._unusual_container(value)
        if isinstance(value, tracing.Function):  # `inspect` takes one for a routine.
            return [self._tf_function(value)]
        if inspect.ismethod(value) and not inspect.isclass(value.__self__):
            return [f"{self.source(value.__self__)}.{value.__name__}"]
        if contents.is_code(value):
            return [self.name_of(value)]
        if walk.is_part(value) or objects.is_a(value, "Operation"):
            # A layer gets a line of its own, since it may be shared.
            return [self.assign(value, self._layer(value))]
        source = self._other_object(value)
        return super().lookup(value) if source is None else [source]

    def name_of(self, code: Any) -> str:
        if code.__module__ and code.__module__.partition(".")[0] == __name__.partition(".")[0]:
            raise Unwritable("it is the plugin's own")
        if blame.is_project_code(code):
            return self.project.copy(code, self.source)
        return super().name_of(code)

    def knows(self, value: object) -> bool:
        return id(value) in self._known

    def call_it(self, value: object, expression: str) -> None:
        """From now on, that expression stands for the value."""
        self._known[id(value)] = expression, value

    def assign(self, value: object, expression: str, stem: str = "") -> str:
        """Adds a line that gives the value a new variable, and returns that."""
        stem = stem or _snake_case(type(value).__name__)
        taken = {*_TAKEN, *self.namespace.names, *(name for name, _ in self._known.values())}
        numbered = (f"{stem}_{number}" for number in itertools.count(2))
        names = itertools.chain([stem], numbered)
        name = next(name for name in names if name not in taken and expressions.is_name(name))
        self.call_it(value, name)
        self.lines.append(f"{name} = {expression}")
        return name

    def insert_after(self, value: object, line: str) -> None:
        """Right after the line that makes the value."""
        start = f"{self.source(value)} = "
        for index, written in enumerate(self.lines):
            if written.startswith(start):
                self.lines.insert(index + 1, line)
                return

    def keras_input(self, spec: Declared, name: str | None = None) -> str:
        shape = spec.shape or ()
        options: dict[str, object] = {}
        if shape and shape[0] is not None:
            options["batch_size"] = shape[0]
        if name is not None:
            options["name"] = name
        if spec.ragged_rank:
            options["ragged"] = True
        if spec.sparse:
            options["sparse"] = True
        if spec.dtype != tf.float32:
            options["dtype"] = spec.dtype.name
        return f"keras.Input{self.arguments([shape[1:]], options)}"

    def _unusual_container(self, value: Any) -> Expression | None:
        """A library's own container is written as a plain one."""
        if isinstance(value, Mapping) and not isinstance(value, dict):
            return [self.source(dict(value))]
        if tree.is_named_tuple(value) and not blame.is_project_code(type(value)):
            return [self.source(tuple(value))]
        return None

    def _other_object(self, value: Any) -> str | None:
        if is_variable(value):
            return f"tf.Variable({self.source(Variable(value).read())})"
        if isinstance(value, tf.TensorShape):
            return self.source(value.as_list())
        if objects.is_a(value, "Policy", "DTypePolicy"):
            return repr(value.name)
        if isinstance(value, functools.partial):
            self._note_strings(value.func, [value.args, value.keywords])
            arguments = self.arguments([value.func, *value.args], value.keywords)
            return self.namespace.import_name("functools", "partial") + arguments
        if objects.is_a(value, "ConcreteFunction"):
            return self._concrete_function(value)
        if objects.is_a(value, "SaveOptions"):
            return self._with_attributes_as_arguments(value)
        if hasattr(value, "__array__") and not objects.is_a(value, "KerasTensor"):
            # Such as a tensor of another backend, or a data frame.
            return None if contents.is_array(value) else self.source(tensors.to_array(value))
        is_own = isinstance(value, (Source, tree.Ragged, tree.Sparse))
        return self._constructed(value) if contents.has_attributes(value) and not is_own else None

    def _layer(self, layer: Any) -> str:
        if not layers.is_model(layer) or blame.is_project_code(type(layer)):
            return self._constructed(layer)
        named = {"name": layer.name} if has_chosen_name(layer) else {}
        if objects.is_a(layer, "Sequential"):
            inputs = layer.inputs if layers.is_functional(layer) else []
            stack = [Source(self.keras_input(Declared(tensor))) for tensor in inputs]
            return f"keras.Sequential{self.arguments([[*stack, *layer.layers]], named)}"
        nodes_by_depth = internals.GRAPH_NODES.get(layer) or {}
        for depth in sorted(nodes_by_depth, reverse=True):
            for node in nodes_by_depth[depth]:
                self._add_node(node)
        ends = internals.INPUTS.get(layer), internals.OUTPUTS_AS_GIVEN.get(layer)
        return f"keras.Model{self.arguments(ends, named)}"

    def _add_node(self, node: Any) -> None:
        """Adds the line for one call of a layer in a functional model."""
        if not hasattr(node, "outputs"):
            raise Unwritable("this Keras does not keep the arguments of a layer's call")
        layer = getattr(node, "operation", None) or node.layer
        outputs = tf.nest.flatten(node.outputs)
        if objects.is_a(layer, "InputLayer"):
            name = layer.name if has_chosen_name(layer) else None
            self.assign(outputs[0], self.keras_input(Declared(outputs[0]), name), "x")
            return

        function = f"tf.{layer.symbol}" if objects.is_a(layer, "TFOpLambda") else self.source(layer)
        args, kwargs = facts.arguments_of_node(node)
        # Keras 3 adds some arguments itself. A mask is a tensor that no line has made.
        given = {name: value for name, value in kwargs.items() if self._is_users_argument(value)}
        call = function + self.arguments(args, given)
        if len(outputs) == 1:
            self.assign(outputs[0], call, "x")
            return
        variable = self.assign(outputs, f"tf.nest.flatten({call})", "outputs")
        for index, output in enumerate(outputs):
            self.call_it(output, f"{variable}[{index}]")

    def _is_users_argument(self, value: object) -> bool:
        symbolic = [leaf for leaf in tf.nest.flatten(value) if objects.is_a(leaf, "KerasTensor")]
        return value is not None and all(map(self.knows, symbolic))

    def _constructed(self, source: Any) -> str:
        source_class = type(source)
        parameters = constructors.parameters(source_class)
        takes_any = constructors.takes_any_keyword(source_class)
        is_noted = constructors.noted_by_keras(source) is not None
        is_of_library = not blame.is_project_code(source_class) and hasattr(source, "get_config")
        if is_of_library and not is_noted:
            given = _arguments_from_config(source)
        else:
            given = constructors.given_arguments(source)
        given = {name: value for name, value in given.items() if name in parameters or is_noted}
        if objects.is_a(source, "Optimizer", *internals.OPTIMIZER.names):
            # An optimizer holds its learning rate as a variable, and refuses to be given one.
            for name, value in given.items():
                if is_variable(value):
                    given[name] = tensors.to_array(value).tolist()

        policy = getattr(internals.POLICY.get(source), "name", "float32")
        if layers.is_layer(source) and takes_any and is_of_library and policy != "float32":
            given["dtype"] = policy
        given.pop("name", None)
        if has_chosen_name(source) and (
            "name" in parameters or (takes_any and walk.is_part(source))
        ):
            given["name"] = source.name
        return self._call_without_defaults(source_class, given)

    def _with_attributes_as_arguments(self, source: object) -> str:
        """For an object of options, whose constructor replaces None by each default."""
        source_class = type(source)
        unset, given = source_class(), {}
        for name in constructors.parameters(source_class):
            if getattr(source, name, None) != getattr(unset, name, None):
                given[name] = getattr(source, name)
        return self._call_without_defaults(source_class, given)

    def _call_without_defaults(self, source_class: type, given: dict[str, object]) -> str:
        parameters = constructors.parameters(source_class)
        kept = {
            name: value for name, value in given.items() if not _is_default(parameters, name, value)
        }
        self._note_strings(source_class, kept)
        return self.name_of(source_class) + self.arguments((), kept)

    def _tf_function(self, function: Any) -> str:
        python_function = function.python_function
        method = self._method_named(getattr(python_function, "__name__", ""), function)
        if method:
            return method
        if inspect.isfunction(python_function) and blame.is_project_code(python_function):
            inner = self.project.copy(python_function, self.source, without_decorators=True)
            python_function = Source(inner)
        options = (
            {}
            if function.input_signature is None
            else {"input_signature": function.input_signature}
        )
        return f"tf.function{self.arguments([python_function], options)}"

    def _concrete_function(self, function: Any) -> str:
        """Only that of a method can be made again, since it does not lead back to its source."""
        method = self._method_named(function.graph.name)
        if method is None:
            raise Unwritable("a concrete function does not keep its Python function")
        return (
            f"{method}.get_concrete_function{self.arguments(*function.structured_input_signature)}"
        )

    def _method_named(self, name: str, wanted: object = None) -> str | None:
        """A `tf.function` of that name on one of the script's layers, or the `wanted` one."""
        for expression, owner in self._known.values():
            method = getattr(owner, name, None) if walk.is_part(owner) else None
            if isinstance(method, tracing.Function) and (wanted is None or method is wanted):
                return f"{expression}.{name}"
        return None

    def _note_strings(self, code: object, arguments: object) -> None:
        if blame.is_project_code(code):
            for _, leaf in tree.leaves(arguments):
                if isinstance(leaf, str):
                    self.given_strings.add(leaf)


def has_chosen_name(source: object) -> bool:
    """Whether the user chose it. Keras makes the others from the class's name."""
    name = getattr(source, "name", None)
    if not isinstance(name, str):
        return False
    bare = re.sub(r"_\d+$", "", name).replace("_", "").lower()
    return bare not in (type(source).__name__.replace("_", "").lower(), "model", "input")


def _refuse_if_long(value: Any) -> None:
    count = 0
    if contents.is_container(value):
        count = len(value)
    elif is_variable(value) or isinstance(value, (np.ndarray, tf.Tensor)):
        count = int(np.prod([size or 1 for size in value.shape]))
    if count > MOST_VALUES:
        raise Unwritable("it is too long for a script")


def _snake_case(name: str) -> str:
    return re.sub(r"\W", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _arguments_from_config(source: Any) -> dict[str, object]:
    """For Keras's own classes: the config, with the objects themselves in place of their dicts."""
    held, given = constructors.held_arguments(source), {}
    for name, stored in dict(blame.call(source.get_config)).items():
        live = held.get(name, getattr(source, name, None))
        is_projects = blame.is_project_code(live if contents.is_code(live) else type(live))
        if name.endswith("_initializer") and not is_projects:
            continue
        is_serialised = isinstance(stored, Mapping) and "class_name" in stored
        needs_object = is_serialised or is_projects or name == "function"
        has_object = live is not None and not is_variable(live)
        given[name] = live if needs_object and has_object else stored
    return given


def _is_default(parameters: Mapping[str, inspect.Parameter], name: str, value: object) -> bool:
    if name not in parameters:
        return False
    default = parameters[name].default
    if default is None and name == "activation" and str(value) == "linear":
        return True
    return values.describe_value(default).is_same(values.describe_value(value))
