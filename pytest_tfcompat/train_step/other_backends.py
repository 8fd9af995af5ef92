"""What the trials on JAX and on PyTorch have in common."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator, List, Tuple
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from .. import internals
from ..bundle import tree
from ..bundle.tree import Tree
from ..errors import blame
from ..subjects import backends, layers, tensors
from ..subjects.state import on_batch, training
from ..subjects.state.snapshot import Snapshot
from ..subjects.variables import Variable, watching_keras
from .trial import Run, Trial, recording_error

#: Variables, each with its gradient or with None.
Pairs = List[Tuple[Variable, Any]]


class BackendTrial(Trial):
    """Tries the steps through `train_on_batch` and `test_on_batch`."""

    def _to_array(self, tensor: Any) -> np.ndarray | None:
        """Copies a tensor of the backend. None if it is symbolic."""
        raise NotImplementedError

    def _watch_step(self, run: Run, step: Callable[..., Tree], *arguments: Tree) -> Tree:
        """Calls the step, and records its logs, its gradients and the variables that it reads."""
        raise NotImplementedError

    @contextlib.contextmanager
    def undone(self) -> Iterator[Snapshot]:
        with super().undone() as snapshot, watching_keras(snapshot.values.add):
            yield snapshot

    @contextlib.contextmanager
    def built(self) -> Iterator[None]:
        """Lets Keras build the model, its loss and its optimizer, as it does before a step."""
        with self.undone():
            # If that fails, half of it must not stay: each step must fail as `fit` would.
            attempt = Run()
            with self.undone(), recording_error(attempt):
                self._build()
            if not attempt.error:
                self._build()
                self.weights = self.subject.weights()
            yield

    def _build(self) -> None:
        def skip(step: object, *arguments: Tree) -> Tree:
            *state, _ = arguments
            return ({}, *state) if state else {}

        on_batch.run(self.model, "train_step", self.batch, eagerly=True, around=skip)

    def _record_eager_step(self, step: str, batch: Tree, run: Run) -> None:
        def watch(method: Callable[..., Tree], *arguments: Tree) -> Tree:
            run.outputs.clear()  # Those of a call with which Keras has built the model.
            with self._recording_added_losses(run):
                return self._watch_step(run, method, *arguments)

        def record_outputs(
            layer: keras.Layer, call: Callable[..., Tree], args: Tree, kwargs: Tree
        ) -> Tree:
            outputs = call(*args, **kwargs)
            run.outputs.append((layer, tree.map_leaves(self._array_or_spec, outputs)))
            return outputs

        with recording_error(run), layers.intercepting(self._top_layers(), record_outputs):
            on_batch.run(self.model, step, batch, eagerly=True, around=watch)
            run.logs = tensors.to_plain(run.logs)

    def run_eagerly(self, step: str, batch: Tree = None) -> Run:
        run = super().run_eagerly(step, batch)
        # With no tape to show what is meant to be trained, a weight that is read and left out may
        # be a teacher's. It says nothing if it moves by other means, or if the step broke off.
        left_out = run.taped - {variable.key for variable, _ in run.all_gradients()}
        run.excused |= left_out
        run.taped -= left_out if run.error else left_out & {weight.key for weight in run.moved}
        return run

    def _top_layers(self) -> list[keras.Layer]:
        return [self.model, *layers.sublayers(self.model)]

    def _array_or_spec(self, output: Any) -> object:
        if not backends.is_tensor(output):
            return output
        array = self._to_array(output)
        if array is None:
            return tf.TensorSpec(tuple(output.shape), keras.backend.standardize_dtype(output.dtype))
        return array

    @contextlib.contextmanager
    def _recording_added_losses(self, run: Run) -> Iterator[None]:
        """Sums what `model.losses` would list. After a stateless call, that has lost them."""
        add_loss = keras.Layer.add_loss

        def count(loss: object) -> None:
            array = self._to_array(keras.ops.convert_to_tensor(loss))
            if array is not None:
                run.added_losses += float(array.astype(np.float64).sum())

        def add_and_count(layer: keras.Layer, loss: Tree) -> None:
            add_loss(layer, loss)
            for part in keras.tree.flatten(loss):
                count(part)

        for weight in self.model.trainable_weights:
            if weight.regularizer is not None:
                count(blame.call(weight.regularizer, weight.value))
        with mock.patch.object(keras.Layer, "add_loss", add_and_count):
            yield

    @contextlib.contextmanager
    def _intercepting_updates(
        self, around: Callable[[Pairs, Callable[[], Any]], Any]
    ) -> Iterator[None]:
        """Runs `around(pairs, apply)` in place of each `apply` of an optimizer.

        `apply_gradients` and `stateless_apply` call that method too.
        """

        def intercepted(optimizer: keras.Optimizer) -> Callable[..., Any]:
            apply = optimizer.apply

            def apply_through_around(grads: Any, trainable_variables: Any = None) -> Any:
                if trainable_variables is None:
                    variables = internals.OPTIMIZED_VARIABLES.get(optimizer, ())
                else:
                    variables = trainable_variables = list(trainable_variables)
                pairs = []
                for variable, gradient in zip(variables, grads):
                    if isinstance(variable, keras.Variable):
                        pairs.append((Variable(variable), gradient))
                return around(
                    pairs, functools.partial(blame.call, apply, grads, trainable_variables)
                )

            return apply_through_around

        with contextlib.ExitStack() as undo:
            for optimizer in training.optimizers([self.model, self.outsiders]):
                undo.enter_context(on_batch.replacing(optimizer, {"apply": intercepted(optimizer)}))
            yield
