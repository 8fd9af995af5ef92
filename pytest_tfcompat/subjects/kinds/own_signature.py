"""A function that the user gives as a SavedModel's signature, called before it is saved."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from ...bundle import tree
from ...bundle.ports import tensors_of
from ...errors import blame
from ...results import UsageError
from .. import layers
from ..base import Subject
from ..inputs import generate
from ..tensors import Declared
from ..tracing import Function
from .module import TracedFunction


class OwnSignature(TracedFunction):
    kind = "signature"

    def __init__(self, function: Any, owner: Subject) -> None:
        super().__init__(function)
        self._owner = owner

    def declared(self) -> Any:
        keywords = self._keywords()
        return tree.map_leaves(Declared, keywords) if keywords else super().declared()

    def conform(self, inputs: Any) -> Any:
        """Also takes a dict by the names that a client would use."""
        names = [next(iter(one), None) for one in self.input_ports().names]
        if isinstance(inputs, Mapping) and set(names) == inputs.keys():
            return tree.with_leaves(self.declared(), [inputs[name] for name in names])
        if len(names) == 1 and self._keywords() and not isinstance(inputs, Mapping):
            return {names[0]: inputs}
        return super().conform(inputs)

    def generated(self) -> Any:
        """Inputs as a client would send them: one array, or a dict by name. Else None."""
        names = [next(iter(one), None) for one in self.input_ports().names]
        with contextlib.suppress(UsageError):
            given = tensors_of(next(generate.candidates(self, [])))
            if len(given) == 1:
                return given[0]
            return dict(zip(names, given)) if all(names) and given else None
        return None

    @property
    def graph(self) -> Any:
        is_traced = not isinstance(self.model, Function)
        with self.stand_ins.active():
            traced = self.model if is_traced else blame.call(self.model.get_concrete_function)
        return traced.graph.as_graph_def()

    def apply(self, function: Any, inputs: Any) -> Any:
        if self._keywords() and isinstance(inputs, Mapping):
            return function(**inputs)
        return super().apply(function, inputs)

    def parts(self) -> list[Any]:
        return list({id(one): one for one in [*self._owner.parts(), *super().parts()]}.values())

    def export(self, target: str, inputs: Any, signature: Any, options: Mapping[str, Any]) -> None:
        if self._owner.is_keras and not layers.is_model(self._owner.model):
            raise UsageError("method= needs a model: Keras saves only the call of a single layer")
        self._owner.export(target, inputs, signature, options)

    def _keywords(self) -> dict[str, Any]:
        """The specs of a concrete function that was traced with keyword arguments alone."""
        if isinstance(self.model, Function):
            return {}
        positional, keywords = self.model.structured_input_signature
        specs = {name: one for name, one in keywords.items() if not tree.is_constant(one)}
        return {} if positional else specs
