"""Runs a step on JAX or PyTorch as `fit` does, through `train_on_batch` or `test_on_batch`."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping, NoReturn

from ... import internals
from ...bundle.tree import Tree
from ...errors import blame
from ...results import UsageError
from .. import backends, layers, objects
from ..variables import unwrap

if TYPE_CHECKING:
    import keras


def run(
    model: keras.Model,
    name: str,
    batch: Tree,
    eagerly: bool = False,
    around: Callable[..., Tree] = blame.call,
) -> Tree:
    """Runs a step once, and returns its logs. The caller undoes what it does to variables.

    Args:
        model: A compiled model. Keras first builds whatever of it is unbuilt.
        name: "train_step" or "test_step".
        batch: A batch from `training.pack`.
        eagerly: Whether to do without `jax.jit`. PyTorch always does without `torch.compile`.
        around: Runs in place of the step. It gets the step, on JAX the state, and the data.
    """
    step = getattr(model, name)
    is_tuple = type(batch) is tuple
    parts = backends.to_tensors(batch if is_tuple else (batch,))
    is_torch = backends.other_than_tensorflow() == "torch"

    def with_data_as_in_fit(*arguments: Tree) -> Tree:
        # `train_on_batch` pads the data to three items, which breaks a step's `x, y = data`.
        *state, padded = arguments
        data = padded[: len(parts)] if is_tuple else padded[0]
        return around(step, *state, data)

    task = name.partition("_")[0]
    # The model's cached function may hold a stale trace, and must not be left with one of ours.
    attributes = {name: with_data_as_in_fit, f"{task}_function": None, "steps_per_execution": 1}
    with contextlib.ExitStack() as undo:
        undo.enter_context(replacing(model, attributes))
        undo.enter_context(_guarding_torch(model) if is_torch else _guarding_jax(model))
        if eagerly or is_torch:
            undo.callback(setattr, model, "run_eagerly", model.run_eagerly)
            model.run_eagerly = True
        return blame.call(getattr(model, f"{task}_on_batch"), *parts, return_dict=True)


@contextlib.contextmanager
def replacing(owner: object, attributes: Mapping[str, object]) -> Iterator[None]:
    """Sets attributes for the block, unseen by Keras's tracking. It restores only these."""
    held = vars(owner)
    before = {name: held[name] for name in attributes if name in held}
    try:
        held.update(attributes)
        yield
    finally:
        for name in attributes:
            held.pop(name, None)
        held.update(before)


@contextlib.contextmanager
def _guarding_jax(model: keras.Model) -> Iterator[None]:
    """Keeps the project's arrays alive, and raises if the step leaves a tracer in a variable."""
    for variable in objects.variables_of(objects.reachable(model)):
        # A compiled step frees the arrays that it is given, and the project may hold them too.
        variable.write(variable.hold())
    state, is_synced = internals.JAX_STATE.names
    with replacing(model, {state: None, is_synced: True}):
        yield
    for variable in objects.variables_of(objects.reachable(model)):
        if backends.is_tracer(unwrap(variable.source)):
            problem = f"the step assigns to {variable.name} while JAX traces it"
            blame.raise_model_fault(ValueError(f"{problem}, and does not return it in the state"))


@contextlib.contextmanager
def _guarding_torch(model: keras.Model) -> Iterator[None]:
    """Starts the block without gradients, and restores the state that no `Snapshot` holds."""
    torch = sys.modules["torch"]
    modules = {}
    for _, layer in layers.walk(model):
        modules.update({id(module): module for module in torch.nn.Module.modules(layer)})
    variables = objects.variables_of(objects.reachable(model))
    parameters = [unwrap(variable.source) for variable in variables]
    for module in modules.values():
        parameters.extend(torch.nn.Module.parameters(module, recurse=False))

    optimizers = importlib.import_module("torch.optim.optimizer")
    with contextlib.ExitStack() as undo:
        undo.enter_context(backends.forked_generator())
        undo.enter_context(torch.enable_grad())
        undo.callback(optimizers.register_optimizer_step_pre_hook(_refuse_optimizer).remove)
        for module in modules.values():
            undo.callback(setattr, module, "training", module.training)
        for parameter in parameters:
            undo.callback(setattr, parameter, "grad", parameter.grad)
            parameter.grad = None
        yield


def _refuse_optimizer(optimizer: object, *arguments: Any) -> NoReturn:
    raise UsageError(
        f"the step uses {type(optimizer).__name__} of torch.optim, whose state the plugin can"
        " neither compare nor restore: it needs an optimizer of Keras"
    )
