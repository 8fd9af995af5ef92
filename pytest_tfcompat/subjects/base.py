"""`Subject`, the interface through which a check works with any kind of model."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, Callable, ContextManager, Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from .. import internals, versions
from ..bundle import tree
from ..bundle.ports import Ports
from ..bundle.tree import Tree
from ..compare.tolerances import coarsest
from ..errors import blame
from . import devices, limits, objects, tensors
from .call import is_call
from .flat import FlatTrace, Interface
from .tracing import StandIns
from .variables import Variable, watching

if TYPE_CHECKING:
    import keras


class Subject:
    """A model under test. Each kind of model in `kinds/` overrides the defaults that do not fit.

    Inputs and outputs are trees. A "plain" tree holds NumPy arrays in place of tensors, and a
    `signature` argument is a tree of `Declared` with the shapes and dtypes to trace with.
    """

    #: How messages name this kind of model.
    kind = "callable"
    #: Whether a tuple of inputs is passed as several positional arguments.
    spreads = True
    #: Whether Keras's own save calls apply.
    is_keras = False
    in_graph_mode = False
    #: Whether the project's code can build the model again, to restore weights into.
    can_rebuild = False
    #: Whether the model can be handed to a converter.
    can_convert = True
    #: Whether this is a whole Keras model in eager mode, and so has a training step.
    can_train = False
    #: Whether the model casts float64 inputs to float32.
    casts_inputs = False
    #: Keras's backend, where that is not TensorFlow.
    backend: str | None = None
    #: Whether this is a quantised file, which holds only for the input range that it was made for.
    is_quantised = False

    def __init__(self, model: Any, method: str | None = None) -> None:
        #: The user's own object.
        self.model = model
        #: The name of the method to call, or None to call the model itself.
        self.method = method
        #: The signature through which its SavedModel must be called, if not through `method`.
        self.signature: str | None = None
        #: The devices on which calls of the model have been seen to run.
        self.devices_used: set[str] = set()
        #: Whether an output of any call has carried a Keras mask.
        self.gave_mask = False
        self.stand_ins = StandIns()
        self._trace: FlatTrace | None = None

    def declared(self) -> Tree:
        """Returns the inputs that the model promises to take, as a tree of `Declared`, or None."""
        return None

    def example(self) -> Tree:
        """Returns the declared inputs, or failing that, the specs of the model's first call."""
        return self.declared()

    def to_generate(self) -> Tree:
        """Returns `example`, with whatever else the model shows of the inputs that suit it."""
        return self.example()

    def graph_def(self) -> tf.compat.v1.GraphDef | None:
        """Returns the graph that a call runs, if the model is a loaded one."""
        return None

    def cast_to(self) -> Tree:
        """Returns the dtypes and ranks that a call casts inputs to, in the form of `declared`."""
        return self.declared()

    @property
    def is_flat(self) -> bool:
        """Whether the model takes and returns unnested tensors, under names that a file chose."""
        return False

    def input_ports(self) -> Ports:
        """Returns the names and the order of the tensors in `example`."""
        return Ports.from_tree(self.example())

    def output_names(self) -> list[str]:
        """Returns the names that the outputs have besides their paths, in order, if known."""
        return list(getattr(self.model, "output_names", None) or ())

    def written_file(self) -> str | None:
        """Describes the file that a call of a loaded graph writes, if it writes one."""
        return None

    def is_unbuilt(self) -> bool:
        """Whether the next call will build the model."""
        return False

    def conform(self, inputs: Tree) -> Tree:
        """Returns the user's inputs in the nesting that saved files expect."""
        return inputs

    def invoke(self, inputs: Tree) -> Tree:
        """Calls the model for inference, with tensors in and out. This also runs under tracing."""
        if self.method is None:
            return self.apply(self.model, inputs)
        method = blame.call(getattr, self.model, self.method)
        return self.apply(method, inputs)

    def apply(self, function: Callable[..., Tree], inputs: Tree) -> Tree:
        """Calls a function with the inputs as its arguments."""
        if is_call(inputs):
            return limits.call(function, *inputs.args, **inputs.kwargs)
        if self.spreads and type(inputs) is tuple:
            return limits.call(function, *inputs)
        return limits.call(function, inputs)

    def call(self, inputs: Tree) -> Tree:
        """Calls the model for inference, with plain trees in and out."""
        arguments = self.arguments(inputs)
        with self.stand_ins.active(), devices.noting_ops(self.devices_used):
            outputs = self.invoke(arguments)
        return tensors.to_plain(outputs, self._fetch_output)

    def arguments(self, inputs: Tree) -> Tree:
        """Converts a plain tree into what `invoke` takes."""
        return tensors.to_tensors(inputs)

    def parts(self) -> list[Any]:
        """Returns the Python objects that the model is made of. See `objects.reachable`."""
        return objects.reachable(self.model)

    def variables(self, parts: list[Any]) -> list[Variable]:
        """Returns every variable that a call or a training step could change."""
        return objects.variables_of(parts)

    def watching(
        self, notify: Callable[[Variable], None], known: Iterable[Variable]
    ) -> ContextManager[None]:
        """Calls `notify` with each variable that the block reads. See `variables.watching`."""
        return watching(notify, known)

    def weights(self) -> list[Variable] | None:
        """Returns what a file of weights should hold, or None if the model does not show that."""
        return None

    def recurrent_state(self) -> list[Variable]:
        """Returns the variables in which stateful RNN layers carry state from call to call."""
        return []

    def reset_recurrent_state(self) -> None:
        for variable in self.recurrent_state():
            variable.write(np.zeros_like(variable.read()))

    def layers(self) -> list[keras.Layer]:
        """Returns the Keras layers inside the model, at any depth."""
        return []

    def keras_flavour(self) -> str | None:
        """Names the Keras that the model comes from, or else its first Keras layer."""
        for candidate in [self.model, *self.layers()]:
            flavour = versions.keras_flavour(candidate)
            if flavour:
                return flavour
        return None

    def compute_dtype(self, variables: list[Variable], inputs: Tree) -> str:
        """Names the least precise dtype among the layers, these variables and these inputs."""
        dtypes = [str(internals.COMPUTE_DTYPE.get(layer)) for layer in self.layers()]
        dtypes += [variable.dtype.name for variable in variables]
        arrays, _ = tree.flatten(inputs)
        dtypes += [array.dtype.name for array in arrays]
        return coarsest(dtypes)

    def flattened(self, inputs: Tree, signature: Tree) -> Any:
        """Returns the model as converters take it: a `FlatTrace`, or in graph mode a `FlatGraph`.

        The model is traced once, and all formats share that trace.
        """
        if self._trace is None:
            self._trace = FlatTrace(self.invoke, self.parts, self.stand_ins, inputs, signature)
        return self._trace

    @contextlib.contextmanager
    def tracing_apart(self) -> Iterator[None]:
        """Keeps the block's traces from the user's functions, and from the check's later calls."""
        outer_stand_ins, outer_trace = self.stand_ins, self._trace
        self.stand_ins, self._trace = StandIns(), None
        try:
            with self.stand_ins.active():
                yield
        finally:
            self.stand_ins, self._trace = outer_stand_ins, outer_trace

    def for_saving(self, signature: Tree) -> ContextManager[Any]:
        """Returns a context that gives the object for Keras's save calls or for a checkpoint."""
        return contextlib.nullcontext(self.model)

    def forget_wrapper(self) -> None:
        """Makes `for_saving` build anew whatever it wraps the model in."""

    def export(
        self, target: str, inputs: Tree, signature: Tree, options: Mapping[str, Any]
    ) -> Interface | None:
        """Writes a SavedModel to `target`, in the way that is documented for this kind of model.

        Returns the names of its tensors if the SavedModel is flat, and None otherwise.
        """
        blame.call(tf.compat.v2.saved_model.save, self.model, target, **options)
        return None

    def _fetch_output(self, output: object) -> np.ndarray:
        """Converts an output to an array, and notes its device and whether it had a mask."""
        if internals.MASK.get(output) is not None:
            self.gave_mask = True
        tensor = tensors.converted(output)
        self.devices_used |= devices.used_by_tensors([tensor])
        return tensors.to_array(tensor)


class PlainCallable(Subject):
    """A plain function that a format's `load` returned. It is called with NumPy arrays."""

    def arguments(self, inputs: Tree) -> Tree:
        return tensors.to_tensors(inputs, keep_arrays=True)
