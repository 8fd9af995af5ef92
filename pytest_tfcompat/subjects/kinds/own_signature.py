"""A function that the user gives as a SavedModel's signature, called before it is saved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable

from ...bundle import tree
from ...bundle.ports import tensors_of
from ...bundle.tree import Tree
from ...errors import blame
from ...results import UsageError
from .. import layers
from ..base import Subject
from ..inputs import generate
from ..tensors import Declared
from ..tracing import Function
from .module import TracedFunction

if TYPE_CHECKING:
    import tensorflow as tf
    from tensorflow.types.experimental import ConcreteFunction, PolymorphicFunction


class OwnSignature(TracedFunction):
    """A signature function. The function is what gets called, and `owner` is what gets saved."""

    kind = "signature"

    def __init__(self, function: PolymorphicFunction | ConcreteFunction, owner: Subject) -> None:
        super().__init__(function)
        self._owner = owner

    def declared(self) -> Tree:
        keyword_specs = self._keyword_specs()
        if keyword_specs:
            return tree.map_leaves(Declared, keyword_specs)
        return super().declared()

    def conform(self, inputs: Tree) -> Tree:
        """Nests the inputs as for any function, and also takes a dict by the names clients use."""
        names = self._input_names()
        if isinstance(inputs, Mapping) and set(names) == inputs.keys():
            return tree.with_leaves(self.declared(), [inputs[name] for name in names])
        if len(names) == 1 and self._keyword_specs() and not isinstance(inputs, Mapping):
            return {names[0]: inputs}
        return super().conform(inputs)

    def generated(self) -> Tree:
        """Generates inputs as a client would send them: one array, or a dict by name.

        Returns None if none can be generated, or if one of several inputs has no name.
        """
        names = self._input_names()
        try:
            arrays = tensors_of(next(generate.candidates(self, [])))
        except UsageError:
            return None
        if len(arrays) == 1:
            return arrays[0]
        if arrays and all(names):
            return dict(zip(names, arrays))
        return None

    @property
    def graph(self) -> tf.compat.v1.GraphDef:
        concrete = self.model
        with self.stand_ins.active():
            if isinstance(self.model, Function):
                concrete = blame.call(self.model.get_concrete_function)
        return concrete.graph.as_graph_def()

    def apply(self, function: Callable[..., Tree], inputs: Tree) -> Tree:
        if self._keyword_specs() and isinstance(inputs, Mapping):
            return function(**inputs)
        return super().apply(function, inputs)

    def parts(self) -> list[Any]:
        all_parts = self._owner.parts() + super().parts()
        by_id = {id(part): part for part in all_parts}
        return list(by_id.values())

    def export(
        self, target: str, inputs: Tree, signature: Tree, options: Mapping[str, Any]
    ) -> None:
        if self._owner.is_keras and not layers.is_model(self._owner.model):
            raise UsageError("method= needs a model: Keras saves only the call of a single layer")
        self._owner.export(target, inputs, signature, options)

    def _input_names(self) -> list[str | None]:
        """Returns the name that a client would use for each input, or None if it has no name."""
        return [names[0] if names else None for names in self.input_ports().names]

    def _keyword_specs(self) -> dict[str, Tree]:
        """Returns the specs of a concrete function that was traced with keyword arguments alone.

        For any other function the dict is empty.
        """
        if isinstance(self.model, Function):
            return {}
        positional, keywords = self.model.structured_input_signature
        if positional:
            return {}
        return {name: spec for name, spec in keywords.items() if not tree.is_constant(spec)}
