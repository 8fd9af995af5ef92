"""Writes the statements that make an object again, as its user would have written them."""

from __future__ import annotations

import enum
import functools
import inspect
import keyword
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ... import internals, versions
from ...bundle import tree
from ...errors import blame
from ...subjects import layers, objects, tensors
from ...subjects.description import portable, settings
from ...subjects.description.evidence import structure
from ...subjects.description.given import arguments_of, noted
from ...subjects.tensors import Declared
from ...subjects.variables import Variable, is_variable
from ..script import literals
from .source import Inexpressible, Source

_KERAS_MODULES = (
    *("layers", "losses", "metrics", "optimizers", "optimizers.schedules", "optimizers.legacy"),
    *("activations", "constraints", "initializers", "regularizers", "ops", "utils"),
)
_TF_MODULES = ("nn", "math", "lookup", "train")
#: In one array or list that a script spells out, and in all its weights.
MOST_VALUES = 2048
#: Names that the script's own lines use.
_TAKEN = {"model", "inputs", "batch", "keras", "tf", "np", "sys", "built"}


class Code:
    def __init__(self, flavour: str | None) -> None:
        self.source = Source(self.of)
        self.lines: list[str] = []
        #: By id: the variable that holds each layer and symbolic tensor. The value stays alive.
        self._variables: dict[int, tuple[str, Any]] = {}
        #: The strings that the project's constructors and functions are given.
        self.given_strings: set[str] = set()
        self._keras = versions.keras_api(flavour) if flavour else None

    def of(self, value: Any) -> str:
        """An expression. A layer is first made by a line of its own, since it may be shared."""
        if id(value) in self._variables:
            return self._variables[id(value)][0]
        _refuse_if_long(value)
        if tree.is_constant(value) or isinstance(value, (bytes, slice, type(...))):
            return literals.of(value)
        if isinstance(value, Mapping):
            return (
                f"{{{', '.join(f'{self.of(key)}: {self.of(one)}' for key, one in value.items())}}}"
            )
        if isinstance(value, (list, tuple, set, frozenset)):
            return self._container(value)
        if portable.is_code(value):
            return self._named(value)
        if structure.is_part(value) or objects.is_a(value, "Operation"):
            made = self._graph(value) if _is_plain_graph(value) else self._constructed(value)
            return self.held(value, made)
        return self._other(value)

    def held(self, value: Any, expression: str, stem: str = "") -> str:
        """Gives the value a variable."""
        stem = stem or _snake(type(value).__name__)
        taken = {*_TAKEN, *self.source.names, *(name for name, _ in self._variables.values())}
        names = (f"{stem}_{number}" if number > 1 else stem for number in range(1, len(taken) + 3))
        name = next(one for one in names if one not in taken and not keyword.iskeyword(one))
        self._variables[id(value)] = name, value
        self.lines.append(f"{name} = {expression}")
        return name

    def insert_after(self, value: Any, line: str) -> None:
        """Right after the line that makes the value."""
        start = f"{self.of(value)} = "
        self.lines.insert(
            next(n for n, one in enumerate(self.lines) if one.startswith(start)) + 1, line
        )

    def has(self, value: Any) -> bool:
        return id(value) in self._variables

    def arguments(self, args: Any, kwargs: Mapping[str, Any]) -> str:
        named = (
            f"{key}={self.of(one)}" if is_name(key) else f"**{self.of({key: one})}"
            for key, one in kwargs.items()
        )
        return ", ".join([*map(self.of, args), *named])

    def input(self, spec: Declared, name: str | None = None) -> str:
        shape = spec.shape or ()
        options = {"batch_size": shape[0] if shape else None, "name": name}
        options.update(ragged=bool(spec.ragged_rank) or None, sparse=spec.sparse or None)
        options["dtype"] = None if spec.dtype == tf.float32 else spec.dtype.name
        given = {key: one for key, one in options.items() if one is not None}
        return f"keras.Input({self.arguments([shape[1:]], given)})"

    def _container(self, value: Any) -> str:
        if tree.is_named_tuple(value) and blame.is_project_code(type(value)):
            return f"{self._named(type(value))}({self.arguments(value, {})})"
        items = ", ".join(map(self.of, value))
        if isinstance(value, tuple):
            return f"({items},)" if len(value) == 1 else f"({items})"
        return f"[{items}]" if isinstance(value, list) else f"set([{items}])"

    def _other(self, value: Any) -> str:
        if is_variable(value):
            return f"tf.Variable({literals.of(Variable(value).read())})"
        if hasattr(value, "__array__") and not objects.is_a(value, "KerasTensor"):
            array = literals.of(tensors.to_array(value))
            return f"tf.constant({array})" if isinstance(value, tf.Tensor) else array
        if isinstance(value, (tf.DType, tf.TensorShape)):
            return f"tf.{value.name}" if isinstance(value, tf.DType) else self.of(value.as_list())
        if isinstance(value, tf.TensorSpec):
            return f"tf.TensorSpec({self.of(value.shape)}, {self.of(value.dtype)})"
        if objects.is_a(value, "Policy", "DTypePolicy"):
            return repr(value.name)
        if isinstance(value, enum.Enum):
            return f"{self._named(type(value))}[{value.name!r}]"
        if isinstance(value, functools.partial):
            self._note_strings(value.func, [value.args, value.keywords])
            arguments = self.arguments([value.func, *value.args], value.keywords)
            return f"{self.source.imported('functools', 'partial')}({arguments})"
        if portable.is_object(value):
            return self._constructed(value)
        raise Inexpressible(f"a {type(value).__name__} cannot be written as code")

    def _named(self, target: Any) -> str:
        if blame.is_project_code(target):
            return self.source.copied(target)
        name = re.sub(r"_v2$", "", target.__name__)
        homes = [("keras", self._keras, one) for one in ("", *_KERAS_MODULES) if self._keras]
        for title, root, path in [*homes, *(("tf", tf, one) for one in ("", *_TF_MODULES))]:
            steps = [*filter(None, path.split(".")), name]
            if functools.reduce(lambda at, step: getattr(at, step, None), steps, root) is target:
                return ".".join([title, *steps])
        if target.__module__.partition(".")[0] == __name__.partition(".")[0]:
            raise Inexpressible("it is the plugin's own")
        return self.source.imported(target.__module__, target.__name__)

    def _constructed(self, source: Any) -> str:
        kind = type(source)
        parameters = inspect.signature(kind.__init__).parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        is_noted = noted(source) is not None
        is_library = not blame.is_project_code(kind) and hasattr(source, "get_config")
        given = _from_config(source) if is_library and not is_noted else arguments_of(source)
        given = {name: one for name, one in given.items() if name in parameters or is_noted}
        if layers.is_layer(source) and takes_any:
            policy = getattr(internals.POLICY.get(source), "name", "float32")
            given.update({"dtype": policy} if is_library and policy != "float32" else {})
        given.pop("name", None)
        if own_name(source) and ("name" in parameters or (takes_any and structure.is_part(source))):
            given["name"] = source.name
        kept = {name: one for name, one in given.items() if not _is_default(parameters, name, one)}
        self._note_strings(kind, kept)
        return f"{self._named(kind)}({self.arguments((), kept)})"

    def _note_strings(self, target: Any, arguments: Any) -> None:
        if blame.is_project_code(target):
            self.given_strings.update(it for _, it in tree.leaves(arguments) if isinstance(it, str))

    def _graph(self, model: Any) -> str:
        named = {"name": model.name} if own_name(model) else {}
        if objects.is_a(model, "Sequential"):
            inputs = model.inputs if layers.is_functional(model) else []
            items = [*(self.input(Declared(one)) for one in inputs), *map(self.of, model.layers)]
            rest = "".join(f", name={name!r}" for name in named.values())
            return f"keras.Sequential([{', '.join(items)}]{rest})"
        by_depth = internals.GRAPH_NODES.get(model) or {}
        for node in (one for depth in sorted(by_depth)[::-1] for one in by_depth[depth]):
            self._node(node)
        ends = internals.INPUTS.get(model), internals.OUTPUTS_AS_GIVEN.get(model)
        return f"keras.Model({self.arguments(ends, named)})"

    def _node(self, node: Any) -> None:
        if not hasattr(node, "outputs"):
            raise Inexpressible("this Keras does not keep the arguments of a layer's call")
        layer, outputs = (
            getattr(node, "operation", None) or node.layer,
            tf.nest.flatten(node.outputs),
        )
        if objects.is_a(layer, "InputLayer"):
            made = self.input(Declared(outputs[0]), layer.name if own_name(layer) else None)
            self.held(outputs[0], made, "x")
            return
        in_keras_3 = hasattr(node, "operation")
        args = node.arguments.args if in_keras_3 else node.call_args
        kwargs = node.arguments.kwargs if in_keras_3 else node.call_kwargs
        function = f"tf.{layer.symbol}" if objects.is_a(layer, "TFOpLambda") else self.of(layer)
        # Keras 3 adds these itself. A mask is a tensor that no line has made.
        own = {key: one for key, one in kwargs.items() if one is not None and self._is_known(one)}
        call = f"{function}({self.arguments(args, own)})"
        if len(outputs) == 1:
            self.held(outputs[0], call, "x")
            return
        every = self.held(outputs, f"tf.nest.flatten({call})", "outputs")
        for index, output in enumerate(outputs):
            self._variables[id(output)] = f"{every}[{index}]", output

    def _is_known(self, value: Any) -> bool:
        return all(
            self.has(one) for one in tf.nest.flatten(value) if objects.is_a(one, "KerasTensor")
        )


def _refuse_if_long(value: Any) -> None:
    is_sized = isinstance(value, (Mapping, list, tuple, set, frozenset))
    is_array = not is_sized and (is_variable(value) or isinstance(value, (np.ndarray, tf.Tensor)))
    count = np.prod([one or 1 for one in value.shape]) if is_array else 0
    if max(count, len(value) if is_sized else 0) > MOST_VALUES:
        raise Inexpressible("it is too long for a script")


def own_name(source: Any) -> bool:
    """Whether the user chose it. Keras makes the others from the class's name."""
    name = getattr(source, "name", None)
    if not isinstance(name, str):
        return False
    bare = re.sub(r"_\d+$", "", name).replace("_", "").lower()
    return bare not in (type(source).__name__.replace("_", "").lower(), "model", "input")


def is_name(text: Any) -> bool:
    return isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)


def _snake(name: str) -> str:
    return re.sub(r"\W", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _is_plain_graph(model: Any) -> bool:
    return layers.is_model(model) and not blame.is_project_code(type(model))


def _from_config(source: Any) -> dict[str, Any]:
    """For Keras's own classes: the config, with the objects themselves in place of their dicts."""
    held, given = settings.held_arguments(source), {}
    for name, value in dict(blame.call(source.get_config)).items():
        kept = held.get(name, getattr(source, name, None))
        is_stored = isinstance(value, Mapping) and "class_name" in value
        is_ours = blame.is_project_code(kept if portable.is_code(kept) else type(kept))
        if name.endswith("_initializer") and not is_ours:
            continue
        needs_object = is_stored or is_ours or name == "function"
        given[name] = kept if needs_object and not is_variable(kept) and kept is not None else value
    return given


def _is_default(parameters: Mapping[str, inspect.Parameter], name: str, value: Any) -> bool:
    default = parameters[name].default if name in parameters else inspect.Parameter.empty
    is_unset = default is None and name == "activation" and str(value) == "linear"
    return is_unset or portable.of(default, False).mark == portable.of(value, False).mark
