"""Chooses the kind of subject for a user's object, or for what a format loaded."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, Callable

import tensorflow as tf

from ... import internals, spelling
from ...bundle.ports import Ports
from ...bundle.tree import Tree
from ...errors import blame
from ...results import UsageError
from .. import layers, signature_keys
from ..base import PlainCallable, Subject
from ..inputs.arrange import Arrangement
from ..objects import is_a
from ..tracing import Function
from .converted import FlatModel
from .keras_model import KerasModel
from .module import Module, Restored, ServedSignature, TracedFunction
from .session import GraphKeras, Session
from .session_model import SessionModel

if TYPE_CHECKING:
    import keras

__tracebackhide__ = True


def adapt(model: object, method: str | None = None) -> Subject:
    """Wraps a user's model in its kind of subject. Raises `UsageError` if none can check it."""
    if isinstance(model, SessionModel):
        return Session(model, method)
    if layers.is_layer(model) and _in_graph_mode(model):
        return GraphKeras(model, method)
    subject_class = _eager_subject_class(model)
    if not tf.executing_eagerly():
        raise UsageError(
            f"a {subject_class.kind} needs eager execution; in graph mode pass a SessionModel"
        )
    if method and subject_class is not TracedFunction and not offers(model, method):
        name = type(model).__name__
        option = spelling.given("method", method)
        raise UsageError(f"{option}: {name} has no such method or signature")
    return subject_class(model, method)


def _eager_subject_class(model: object) -> type[Subject]:
    if isinstance(model, Function) or is_a(model, "ConcreteFunction"):
        return TracedFunction
    if layers.is_layer(model):
        return KerasModel
    if is_a(model, *internals.AUTO_TRACKABLE.names):
        if hasattr(model, "signatures") and not is_a(model, "Module"):
            return Restored
        return Module
    raise UsageError(
        f"cannot check a {type(model).__name__}: pass a Keras model or layer, a tf.Module,"
        " a tf.function, a SessionModel, a path, or a function that builds one"
    )


def adapt_owner(model: object) -> Subject:
    """Adapts a model that is only saved, and called through a signature, so needs no `__call__`."""
    if not callable(model) and is_a(model, *internals.AUTO_TRACKABLE.names):
        return Module(model, "__call__")
    return adapt(model)


def adapt_loaded(loaded: object, method: str | None, spreads: bool) -> Subject:
    """Adapts what a format's `load` returned. `spreads` is the original's `Subject.spreads`.

    Unlike `adapt`, this raises no `UsageError`: what comes back wrong is a failed round trip.
    """
    if isinstance(loaded, Subject):
        return loaded
    if isinstance(loaded, SessionModel):
        return Session(loaded)
    if layers.is_layer(loaded):
        subject: Subject = KerasModel(loaded, method)
    elif is_a(loaded, "Module") and (method or callable(loaded)):
        subject = Module(loaded, method)
    elif hasattr(loaded, "signatures"):
        subject = Restored(loaded, method)
    elif callable(loaded):
        subject = PlainCallable(loaded)
    else:
        type_name = type(loaded).__name__
        blame.raise_model_fault(
            TypeError(f"load() returned a {type_name}, which is neither a model nor callable")
        )
    subject.spreads = spreads
    return subject


def adapt_file(loaded: object, method: str | None, inputs: Tree) -> Subject:
    """Adapts the model from a user's own file. It is the original that conversions must match."""
    if isinstance(loaded, FlatModel) and method not in (None, *loaded.signature_keys):
        signature_keys.refuse_unknown(method, loaded.signature_keys)
    if isinstance(loaded, Subject):
        return loaded
    if layers.is_layer(loaded):
        # Keras 2 leaves the signatures on a model that it revives. The default is its plain call.
        if method == signature_keys.DEFAULT:
            method = None
        return adapt(loaded, method)
    signatures = getattr(loaded, "signatures", {})
    if method is None and signature_keys.DEFAULT in signatures and not hasattr(loaded, "serve"):
        # Call the signature, as servers do, if there are no inputs or they go by its names.
        _, specs_by_name = signatures[signature_keys.DEFAULT].structured_input_signature
        if inputs is None or (isinstance(inputs, dict) and inputs.keys() == specs_by_name.keys()):
            method = signature_keys.DEFAULT
    return adapt(loaded, method or _key_in_place_of_a_call(loaded))


def _key_in_place_of_a_call(loaded: object) -> str | None:
    """For a SavedModel that has neither a function to call nor the default signature."""
    keys = list(getattr(loaded, "signatures", ()))
    if signature_keys.DEFAULT in keys or callable(loaded) or hasattr(loaded, "serve"):
        return None
    if not keys:
        functions = [name for name, value in vars(loaded).items() if isinstance(value, Function)]
        if not functions:
            return None
        problem = f"the SavedModel has no signature, and the functions {', '.join(functions)}"
        raise UsageError(f"{problem}: {spelling.advice('method', functions[0])}")
    return signature_keys.choose(keys, None)


def adapt_to_match(
    loaded: object, method: str | None, inputs: Tree, ports: Ports | None
) -> Subject:
    """Adapts one of two models that must agree.

    A SavedModel is called through its signature where that takes the inputs. `ports` says what the
    other model calls them.
    """
    if isinstance(loaded, Subject):
        return loaded
    signatures = {} if isinstance(loaded, SessionModel) else getattr(loaded, "signatures", {})
    if method is None and signatures:
        method = _key_in_place_of_a_call(loaded)
    if method in signatures:
        return ServedSignature(loaded, method)
    if method is None and signature_keys.DEFAULT in signatures:
        served = ServedSignature(loaded, signature_keys.DEFAULT)
        if inputs is None:
            return served
        if Arrangement(served, inputs, ports, from_file=False).fits(inputs, may_cast=True):
            return served
    # If only the other model has this signature, it stands for this model's plain call.
    if method in ("serve", signature_keys.DEFAULT, "__call__") and not offers(loaded, method):
        method = None
    return adapt(loaded, method)


def build(builder: Callable[[], Any]) -> tuple[Any, Tree]:
    """Calls a user's builder. Returns its model, and its inputs or None if it gives none."""
    try:
        blame.call(inspect.signature, builder).bind()
    except TypeError as error:
        raise UsageError(
            f"a builder takes no arguments ({error}): bind them with functools.partial,"
            " or wrap a function to check in tf.function"
        ) from None
    built = blame.call(builder)
    if isinstance(built, (tuple, list)) and len(built) == 2:
        return built[0], built[1]
    return built, None


def offers(model: object, method: str) -> bool:
    """Whether the model has a method of that name or, unless it is a Keras layer, a signature."""
    signatures = () if layers.is_layer(model) else getattr(model, "signatures", ())
    return callable(getattr(model, method, None)) or method in signatures


def _in_graph_mode(model: keras.Layer) -> bool:
    """Whether graph mode is on now, or was when this functional model was built."""
    graph = None
    if layers.is_functional(model):
        graph = getattr(model.outputs[0], "graph", None)
    return not tf.executing_eagerly() or type(graph) is tf.Graph
