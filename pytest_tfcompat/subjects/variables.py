"""Variables of Keras 2, Keras 3 and plain TensorFlow behind one interface."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator
from unittest import mock

import numpy as np
import tensorflow as tf

from .. import internals
from . import backends
from .tensors import to_array

if TYPE_CHECKING:
    import keras


class Variable:
    """Wraps a `tf.Variable` or a Keras variable.

    For a Keras variable on JAX or PyTorch, the constructor returns a subclass for those backends.
    """

    def __new__(cls, source: object, *args: Any, **kwargs: Any) -> Any:
        if backends.is_tensor(unwrap(source)):
            return super().__new__(_OtherBackendVariable)
        return super().__new__(cls)

    def __init__(self, source: keras.Variable | tf.Variable, name: str | None = None) -> None:
        #: The object that the model holds. On Keras 3, only this object carries the constraint.
        self.source = source
        #: The variable that stores the value, without any wrapper of Keras's.
        self.raw = unwrap(source)
        self.name = name or str(getattr(source, "path", source.name)).partition(":")[0]

    @property
    def key(self) -> int:
        """An identity that is the same for all wrappers of one variable."""
        return id(self.raw)

    @property
    def shape(self) -> tuple[int, ...]:
        """The variable's static shape, or where that is not complete, the shape of its value."""
        shape = self.raw.shape
        if shape.is_fully_defined():
            return tuple(shape.as_list())
        return tuple(self.read().shape)

    @property
    def dtype(self) -> tf.DType:
        return tf.as_dtype(self.raw.dtype).base_dtype

    @property
    def device(self) -> str:
        return str(self.raw.device)

    @property
    def is_float(self) -> bool:
        return bool(self.dtype.is_floating)

    @property
    def trainable(self) -> bool:
        return bool(self.source.trainable)

    @property
    def is_watched(self) -> bool:
        """Whether `watching` sees reads of this variable even if it is not among the `known`."""
        return bool(getattr(self.raw, "trainable", True))

    @property
    def is_seed(self) -> bool:
        """Whether the variable is the state of a random generator."""
        return not self.is_float and ("seed_generator" in self.name or "StateVar" in self.name)

    def read(self) -> np.ndarray:
        if self.dtype == tf.string:
            return to_array(self.hold())
        return np.asarray(self.hold())

    def hold(self) -> tf.Tensor | np.ndarray | None:
        """Returns the present value, to `write` back later.

        The value shares its buffer with the variable until either of them changes.
        """
        return self.raw.read_value()

    def write(self, value: object) -> None:
        self.raw.assign(value, read_value=False)

    def constrain(self, value: np.ndarray) -> np.ndarray:
        """Applies the variable's constraint to a value, if it has one."""
        constraint = getattr(self.source, "constraint", None)
        if constraint is None:
            return value
        return np.asarray(constraint(tf.constant(value)))

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        return self.read()


class _OtherBackendVariable(Variable):
    """A variable of Keras 3 on JAX or PyTorch."""

    def __init__(self, source: keras.Variable, name: str | None = None) -> None:
        super().__init__(source, name)
        # JAX replaces the inner value on each write, so that value cannot identify the variable.
        self.raw = source

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.source.shape)

    @property
    def device(self) -> str:
        return "CPU:0"

    def hold(self) -> np.ndarray:
        return backends.to_array(internals.KERAS_VALUE.get(self.source))

    def write(self, value: object) -> None:
        self.source.assign(np.array(value))

    def constrain(self, value: np.ndarray) -> np.ndarray:
        constraint = self.source.constraint
        if not constraint:
            return value
        return backends.to_array(constraint(backends.to_tensors(value)))


class TorchTensor(Variable):
    """A parameter or buffer that a layer holds as PyTorch's own, without a Keras variable."""

    def __new__(cls, source: object, name: str) -> TorchTensor:
        return object.__new__(cls)

    def __init__(self, source: Any, name: str) -> None:
        self.source = source
        self.raw = source
        self.name = name

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.raw.shape)

    @property
    def dtype(self) -> tf.DType:
        # PyTorch prints a dtype as `torch.float32`.
        return tf.as_dtype(str(self.raw.dtype).rpartition(".")[2])

    @property
    def trainable(self) -> bool:
        return bool(self.raw.requires_grad) and not self.raw.is_meta

    def hold(self) -> np.ndarray:
        # A layer that `fit` has built symbolically still lists that build's valueless parameters.
        if self.raw.is_meta:
            return np.zeros(self.shape, self.dtype.as_numpy_dtype)
        return backends.to_array(self.raw)

    def write(self, value: object) -> None:
        self.raw.data.copy_(backends.to_tensors(np.array(value)))


class Values:
    """The values that variables had when they were added, bit for bit."""

    def __init__(self, variables: Iterable[Variable] = ()) -> None:
        #: Each variable with its saved value, by `Variable.key`.
        self._saved: dict[int, tuple[Variable, object]] = {}
        for variable in variables:
            self.add(variable)

    def __contains__(self, variable: Variable) -> bool:
        return variable.key in self._saved

    def __getitem__(self, variable: Variable) -> np.ndarray:
        _, value = self._saved[variable.key]
        return np.asarray(value)

    def __iter__(self) -> Iterator[Variable]:
        # Iterate over a copy, so that variables can be added meanwhile.
        return (variable for variable, _ in list(self._saved.values()))

    def add(self, variable: Variable) -> None:
        """Saves the variable's present value, unless a value of it is saved already."""
        if variable.key not in self._saved:
            # Reserve the key first: under `watching`, `hold()` calls this method again.
            self._saved[variable.key] = variable, None
            self._saved[variable.key] = variable, variable.hold()

    def changed(self, variable: Variable) -> bool:
        """Whether the variable's present value differs from the saved one."""
        saved = self[variable]
        present = np.asarray(variable.hold())
        if present.dtype == object:
            return bool(saved.tolist() != present.tolist())
        return saved.tobytes() != present.tobytes()

    def restore(self, variables: Iterable[Variable] | None = None) -> None:
        """Writes the saved values back to these variables, or by default to all."""
        if variables is None:
            variables = self
        for variable in variables:
            _, value = self._saved[variable.key]
            variable.write(value)


def is_variable(candidate: object) -> bool:
    """Whether the object is a `tf.Variable`, or a Keras variable that has a value."""
    cls = type(candidate)
    is_keras_variable = cls.__name__.endswith("Variable") and cls.__module__.startswith("keras.")
    if not is_keras_variable:
        return isinstance(candidate, tf.Variable)
    value = internals.KERAS_VALUE.get(candidate, candidate)
    return isinstance(value, tf.Variable) or backends.is_tensor(value)


def unwrap(source: object) -> Any:
    """Returns what is inside a Keras 3 variable, or inside Keras 2's mixed-precision wrapper."""
    if not isinstance(source, tf.Variable):
        return internals.KERAS_VALUE.get(source)
    if type(source).__name__ == "AutoCastVariable":
        return internals.AUTOCAST_VALUE.get(source)
    return source


def size_in_bytes(variables: Iterable[Variable]) -> int:
    """Returns the total size of the variables. Each counts once, and strings do not count."""
    by_key = {variable.key: variable for variable in variables if variable.dtype != tf.string}
    return sum(int(np.prod(variable.shape)) * variable.dtype.size for variable in by_key.values())


def by_name(variables: Iterable[Variable]) -> dict[str, Variable]:
    """Returns each variable once, by its name. A name that is taken gets a number after it."""
    named: dict[str, Variable] = {}
    seen_keys: set[int] = set()
    name_counts: dict[str, int] = {}
    for variable in variables:
        if variable.key in seen_keys:
            continue
        seen_keys.add(variable.key)
        count = name_counts.get(variable.name, 0) + 1
        name_counts[variable.name] = count
        name = variable.name if count == 1 else f"{variable.name} ({count})"
        named[name] = variable
    return named


@contextlib.contextmanager
def watching_keras(notify: Callable[[Variable], None]) -> Iterator[None]:
    """Does the job of `watching` on JAX and PyTorch, where reads go through `Variable.value`."""
    variable_class = sys.modules["keras"].Variable
    value_property = variable_class.value

    def notify_and_read(variable: keras.Variable) -> object:
        if is_variable(variable):
            notify(Variable(variable))
        return value_property.fget(variable)

    with mock.patch.object(variable_class, "value", property(notify_and_read)):
        yield


@contextlib.contextmanager
def watching(notify: Callable[[Variable], None], known: Iterable[Variable] = ()) -> Iterator[None]:
    """Calls `notify` with each variable that the block reads, whichever object holds it.

    A read from Python is reported before it happens. Reads by eager ops, in C, are reported at the
    end of the block. TensorFlow records those from 2.2 on, and only for trainable variables, so the
    `known` variables are marked as trainable meanwhile.
    """

    def watch(raw: tf.Variable) -> None:
        # Skip the stand-in that `assign` returns, and the replicas of a distributed variable.
        is_assign_result = type(raw).__name__ in internals.ASSIGN_RESULT.names
        if not is_assign_result and internals.REPLICA_OF.get(raw) is None:
            notify(Variable(raw))

    with contextlib.ExitStack() as undo:
        _hook_python_reads(undo, watch)
        _mark_trainable(undo, known)
        module = next(internals.VARIABLE_WATCHER.holders(), None)
        watcher_class = internals.VARIABLE_WATCHER.get(module, contextlib.nullcontext)
        watcher = undo.enter_context(watcher_class())
        yield
        read_in_c = watcher.watched_variables() if watcher else ()
    for raw in read_in_c:
        watch(raw)


def _hook_python_reads(undo: contextlib.ExitStack, watch: Callable[[tf.Variable], None]) -> None:
    # TensorFlow calls this method of the default graph on each read, in eager mode too.
    hook = internals.WATCH_VARIABLE
    graph = tf.compat.v1.get_default_graph()
    outer_hook = hook.get(graph)
    if outer_hook:
        undo.callback(hook.set, graph, outer_hook)
    else:
        undo.callback(delattr, graph, hook.names[0])
    hook.set(graph, watch)


def _mark_trainable(undo: contextlib.ExitStack, variables: Iterable[Variable]) -> None:
    for variable in variables:
        if variable.is_float and not variable.raw.trainable:
            undo.callback(internals.TRAINABLE.set, variable.raw, False)
            internals.TRAINABLE.set(variable.raw, True)
