"""What a check needs of any model."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, ContextManager, Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from .. import internals, versions
from ..bundle import tree
from ..bundle.ports import Ports
from ..compare.tolerances import coarsest
from ..errors import blame
from . import devices, limits, objects, tensors
from .call import is_call
from .flat import FlatTrace, Interface
from .tracing import StandIns
from .variables import Variable, watching


class Subject:
    #: How messages name this kind of model.
    kind = "callable"
    #: Whether a tuple of inputs is spread over the arguments.
    spreads = True
    #: Whether Keras's own save calls apply.
    is_keras = False
    in_graph_mode = False
    #: Whether the project's code can build it again, to restore weights into.
    can_rebuild = False
    can_convert = True
    #: Whether it is a whole Keras model in eager mode, and so has a training step.
    can_train = False
    #: Whether it casts float64 inputs to float32.
    casts_inputs = False
    #: Keras's backend, where that is not TensorFlow.
    backend: str | None = None
    #: Whether it is a file that holds only for the range of inputs that it was made for.
    is_quantised = False

    def __init__(self, model: Any, method: str | None = None) -> None:
        #: The user's own object.
        self.model = model
        self.method = method
        #: The signature that its SavedModel must answer by, if not by `method`.
        self.signature: str | None = None
        #: Where its calls have been seen to run.
        self.devices_used: set[str] = set()
        #: Whether an output of any call has carried a Keras mask.
        self.gave_mask = False
        self.stand_ins = StandIns()
        self._trace: FlatTrace | None = None

    def declared(self) -> Any:
        """The inputs that the model promises to take, as a tree of `Declared`; or None."""
        return None

    def example(self) -> Any:
        """Like `declared`; failing that, what the model was first called with."""
        return self.declared()

    def cast_to(self) -> Any:
        """Like `declared`: the dtypes and ranks that a call casts its inputs to."""
        return self.declared()

    @property
    def is_flat(self) -> bool:
        """Whether it takes and returns tensors without nesting, under names that a file chose."""
        return False

    def input_ports(self) -> Ports:
        """What the tensors of `example` are called."""
        return Ports.of(self.example())

    def output_names(self) -> list[str]:
        """What the outputs are called besides their paths, in order. Empty if that is unknown."""
        return list(getattr(self.model, "output_names", None) or ())

    def written_file(self) -> str | None:
        """For a loaded graph: what its call writes, in words, if it writes a file."""
        return None

    def is_unbuilt(self) -> bool:
        """Whether the next call will build it."""
        return False

    def conform(self, inputs: Any) -> Any:
        """The user's inputs in the nesting that saved files expect."""
        return inputs

    def invoke(self, inputs: Any) -> Any:
        """Tensors in and out, for inference. Also runs under tracing."""
        target = self.model if self.method is None else blame.call(getattr, self.model, self.method)
        return self.apply(target, inputs)

    def apply(self, function: Any, inputs: Any) -> Any:
        """Calls a function with the inputs as its arguments."""
        if is_call(inputs):
            return limits.call(function, *inputs.args, **inputs.kwargs)
        is_spread = self.spreads and type(inputs) is tuple
        return limits.call(function, *(inputs if is_spread else [inputs]))

    def call(self, inputs: Any) -> Any:
        """Plain trees in and out."""
        arguments = self.arguments(inputs)
        with self.stand_ins.active(), devices.noting_ops(self.devices_used):
            outputs = self.invoke(arguments)
        return tensors.to_plain(outputs, self._fetch)

    def arguments(self, inputs: Any) -> Any:
        return tensors.to_tensors(inputs)

    def parts(self) -> list[Any]:
        return objects.reachable(self.model)

    def variables(self, parts: list[Any]) -> list[Variable]:
        """Every variable that a call or a training step could change."""
        return objects.variables_of(parts)

    def watching(
        self, notify: Callable[[Variable], None], known: Iterable[Variable]
    ) -> ContextManager[None]:
        """Report each variable that a call in this block reads."""
        return watching(notify, known)

    def weights(self) -> list[Variable] | None:
        """What a file of weights should hold. None where the model does not show them."""
        return None

    def recurrent_state(self) -> list[Variable]:
        return []

    def reset_recurrent_state(self) -> None:
        for variable in self.recurrent_state():
            variable.write(np.zeros_like(variable.read()))

    def layers(self) -> list[Any]:
        """The Keras layers inside, at any depth."""
        return []

    def keras_flavour(self) -> str | None:
        return next(filter(None, map(versions.keras_flavour, [self.model, *self.layers()])), None)

    def compute_dtype(self, variables: list[Variable], inputs: Any) -> str:
        names = [str(internals.COMPUTE_DTYPE.get(layer)) for layer in self.layers()]
        names += [variable.dtype.name for variable in variables]
        return coarsest(names + [array.dtype.name for array in tree.flatten(inputs)[0]])

    def flattened(self, inputs: Any, signature: Any) -> Any:
        """The `FlatGraph` for converters. All formats share one trace."""
        if self._trace is None:
            self._trace = FlatTrace(self.invoke, self.parts, self.stand_ins, inputs, signature)
        return self._trace

    @contextlib.contextmanager
    def tracing_apart(self) -> Iterator[None]:
        """What the block traces, neither the user's functions nor later calls of the check get."""
        own = self.stand_ins, self._trace
        self.stand_ins, self._trace = StandIns(), None
        try:
            with self.stand_ins.active():
                yield
        finally:
            self.stand_ins, self._trace = own

    def for_saving(self, signature: Any) -> ContextManager[Any]:
        """The object to hand to Keras's save calls or to a checkpoint."""
        return contextlib.nullcontext(self.model)

    def forget_wrapper(self) -> None:
        """Makes `for_saving` build anew whatever it wraps the model in."""

    def export(
        self, target: str, inputs: Any, signature: Any, options: Mapping[str, Any]
    ) -> Interface | None:
        """Write a SavedModel as this kind of model documents it. A flat one has an interface."""
        blame.call(tf.compat.v2.saved_model.save, self.model, target, **options)
        return None

    def _fetch(self, output: Any) -> Any:
        self.gave_mask |= internals.MASK.get(output) is not None
        output = tensors.converted(output)
        self.devices_used |= devices.of_tensors([output])
        return tensors.to_array(output)


class PlainCallable(Subject):
    """A plain function that a format's `load` returned. It is called with NumPy arrays."""

    def arguments(self, inputs: Any) -> Any:
        return tensors.to_tensors(inputs, keep_arrays=True)
