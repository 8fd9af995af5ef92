"""Tries the steps on PyTorch, where a step is never traced, and each of its ops can be watched."""

from __future__ import annotations

import inspect
import traceback
from typing import Any, Callable, Hashable, Iterator

import keras
import numpy as np
import torch

from ..bundle import tree
from ..bundle.tree import Tree
from ..errors import blame
from ..findings.kinds import StepDoubt, StepFault
from ..report import sentences
from ..subjects import backends
from ..subjects.state import as_fit, on_batch
from ..subjects.variables import Variable, unwrap
from .flow import Flow, Kind, Op, Origin, Value
from .other_backends import BackendTrial, Pairs
from .trial import Run, recording_error

#: PyTorch's own losses that compare value by value, and broadcast to do so.
_LOSSES = ("huber_loss", "l1_loss", "mse_loss", "smooth_l1_loss")
_CASTS = ("as_tensor", "double", "float", "half", "to", "type", "type_as")
_KINDS = {
    **dict.fromkeys((*_CASTS, "clone", "contiguous", "detach"), Kind.PASSES_ON),
    **dict.fromkeys((*_LOSSES, "rsub", "sub", "subtract"), Kind.DIFFERENCE),
    **dict.fromkeys(("mul", "multiply", "rmul"), Kind.PRODUCT),
}
_RESHAPING = ("reshape", "squeeze", "unsqueeze")


class TorchTrial(BackendTrial):
    """Reads everything from eager steps."""

    def fit_traces(self) -> bool:
        return False

    def run_traced(self, step: str, signature: Tree) -> Run:
        """An eager run has the ops too."""
        with self.undone():
            return self.run_eagerly(step)

    def own_faults(self, eager: Run) -> Iterator[StepFault]:
        stale = self._with_stale_gradient()
        if stale:
            names = sentences.some([variable.name for variable in stale])
            cause = f"the gradient of {names} still holds that of the step before"
            yield StepFault("stale-gradient", cause)
        if as_fit.uses_xla(self.model):
            cause = "jit_compile asks for torch.compile, and the steps were tried only without it"
            yield StepDoubt("step-not-compilable", cause)

    def _to_array(self, tensor: Any) -> np.ndarray | None:
        if tensor.is_meta:
            return None
        return backends.to_array(tensor.to_dense() if tensor.is_sparse else tensor)

    def _watch_step(self, run: Run, step: Callable[..., Tree], *arguments: Tree) -> Tree:
        (data,) = arguments
        labels = data[1] if self.has_labels else ()
        watcher = _Watcher(run, self.subject.weights(), labels, self._to_array)
        with self._intercepting_updates(watcher.around_update), watcher:
            run.logs = blame.call(step, data)
        return run.logs

    def _with_stale_gradient(self) -> list[Variable]:
        """The weights for which an optimizer gets, once more, a gradient that one has applied.

        What a first step leaves in `grad` becomes NaN, and so shows wherever a second step uses it.
        """
        #: For each step, whether the gradient that was applied to a weight was all NaN.
        steps: list[dict[int, bool]] = []

        def note_update(pairs: Pairs, apply: Callable[[], Any]) -> Any:
            for variable, gradient in pairs:
                if torch.is_tensor(gradient):
                    is_nan = bool(gradient.to_dense().isnan().all())
                    steps[-1][variable.key] = steps[-1].get(variable.key, False) or is_nan
            return apply()

        def twice(step: Callable[..., Tree], data: Tree) -> Tree:
            for _ in range(2):
                steps.append({})
                blame.call(step, data)
                for weight in self.weights:
                    left_over = unwrap(weight.source).grad
                    if left_over is not None and not left_over.is_sparse and left_over.any():
                        left_over.detach().fill_(np.nan)
            return {}

        # Without updates, the second step cannot overflow where the first did not.
        with self.undone(), self.without_updates(), recording_error(Run()):  # noqa: SIM117
            with self._intercepting_updates(note_update):
                on_batch.run(self.model, "train_step", self.batch, around=twice)
        if len(steps) < 2:
            return []
        first, second = steps
        stale = {key for key, was_nan in first.items() if not was_nan and second.get(key)}
        return [weight for weight in self.weights if weight.key in stale]


class _Watcher(torch.overrides.TorchFunctionMode):
    """Sees each call of a function of PyTorch, and fills a `Run`."""

    def __init__(
        self, run: Run, weights: list[Variable], labels: Tree, to_array: Callable[[Any], Any]
    ) -> None:
        super().__init__()
        self._run = run
        self._to_array = to_array
        #: Each weight, by the `id` of its parameter.
        self._weights = {id(unwrap(weight.source)): weight for weight in weights}
        paths: dict[Hashable, str] = {id(label): path for path, label in tree.leaves(labels)}
        self._flow = run.flow = Flow(paths, set(self._weights))
        #: The tensors of the flow. Their keys are their ids, which must not be used again.
        self._kept_alive: list[Any] = []
        self._is_updating = False

    def __torch_function__(
        self, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = blame.call(function, *args, **kwargs)
        if self._is_updating:
            return result
        if function in (torch.Tensor.backward, torch.autograd.backward):
            parameters = [unwrap(weight.source) for weight in self._weights.values()]
            reached = [parameter for parameter in parameters if parameter.grad is not None]
            self._note_gradients(reached, [parameter.grad for parameter in reached])
        elif function is torch.autograd.grad:
            self._note_gradients(args[1], result)
        elif getattr(function, "__self__", None) is not torch.Tensor.grad:
            self._note_op(function, _tensors([args, kwargs]), _tensors(result))
        return result

    def around_update(self, pairs: Pairs, apply: Callable[[], Any]) -> Any:
        """`backward` names no weights, so only the optimizer shows which were to get a gradient."""
        was_updating, self._is_updating = self._is_updating, True
        try:
            if not self._run.gradients:
                self._run.gradients.append([])
            seen = {variable.key for variable, _ in self._run.all_gradients()}
            for variable, gradient in pairs:
                if variable.key not in seen:
                    self._run.gradients[-1].append((variable, self._copy(gradient)))
            return apply()
        finally:
            self._is_updating = was_updating

    def _note_gradients(self, sources: Any, gradients: Any) -> None:
        pairs = []
        for source, gradient in zip(sources, gradients):
            if id(source) in self._weights:
                pairs.append((self._weights[id(source)], self._copy(gradient)))
        self._run.gradients.append(pairs)

    def _copy(self, gradient: Any) -> np.ndarray | None:
        if gradient is None:
            return None
        return self._to_array(keras.ops.convert_to_tensor(gradient))

    def _note_op(self, function: Any, inputs: list[Any], outputs: list[Any]) -> None:
        if not inputs or not outputs:
            return
        if torch.is_grad_enabled():
            read = [self._weights[id(tensor)] for tensor in inputs if id(tensor) in self._weights]
            self._run.taped.update(weight.key for weight in read)
        self._kept_alive.extend(inputs + outputs)
        name = getattr(function, "__name__", "").strip("_")
        values = _values(inputs), _values(outputs)
        if name not in _KINDS and name not in _RESHAPING:
            self._flow.ops.append(Op(name, Kind.OTHER, *values))
            return
        stack = traceback.walk_stack(inspect.currentframe())
        origin = Origin(
            ((frame.f_code.co_filename, frame.f_code.co_name) for frame, _ in stack), "torch"
        )
        kind = _KINDS.get(name, Kind.PASSES_ON if origin.in_keras_loss else Kind.OTHER)
        op = origin.op(name, kind, *values)
        self._flow.ops.append(op._replace(in_library_loss=True) if name in _LOSSES else op)


def _tensors(nested: Any) -> list[Any]:
    """The tensors among a function's arguments or results. A Keras variable gives its parameter."""
    if isinstance(nested, keras.Variable):
        nested = unwrap(nested)
    if isinstance(nested, torch.Tensor):
        return [nested]
    if isinstance(nested, dict):
        nested = list(nested.values())
    found = []
    if isinstance(nested, (list, tuple)):
        for item in nested:
            found.extend(_tensors(item))
    return found


def _values(torch_tensors: list[Any]) -> list[Value]:
    return [Value(id(tensor), tuple(tensor.shape)) for tensor in torch_tensors]
