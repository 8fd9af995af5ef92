"""Chooses the kind of subject for a user's object, or for what a format loaded."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import tensorflow as tf

from ... import internals
from ...bundle.ports import Ports
from ...errors import blame
from ...results import UsageError
from .. import layers
from ..base import PlainCallable, Subject
from ..inputs.arrange import Arrangement
from ..objects import is_a
from ..tracing import Function
from .converted import FlatModel
from .keras_model import KerasModel
from .module import Module, Restored, ServedSignature, TracedFunction
from .session import GraphKeras, Session
from .session_model import SessionModel

__tracebackhide__ = True


def adapt(model: Any, method: str | None = None) -> Subject:
    if isinstance(model, SessionModel):
        return Session(model, method)
    if layers.is_layer(model) and _in_graph_mode(model):
        return GraphKeras(model, method)
    if isinstance(model, Function) or is_a(model, "ConcreteFunction"):
        kind: Any = TracedFunction
    elif layers.is_layer(model):
        kind = KerasModel
    elif is_a(model, *internals.AUTO_TRACKABLE.names):
        kind = Restored if hasattr(model, "signatures") and not is_a(model, "Module") else Module
    else:
        raise UsageError(
            f"cannot check a {type(model).__name__}: pass a Keras model or layer, a tf.Module,"
            " a tf.function, a SessionModel, a path, or a function that builds one"
        )
    if not tf.executing_eagerly():
        raise UsageError(f"a {kind.kind} needs eager execution; in graph mode pass a SessionModel")
    if method and kind is not TracedFunction and not offers(model, method):
        name = type(model).__name__
        raise UsageError(f"method={method!r}: {name} has no such method or signature")
    return kind(model, method)


def adapt_owner(model: Any) -> Subject:
    """For a model that is only saved, and called through a signature: it needs no `__call__`."""
    needs_no_method = callable(model) or not is_a(model, *internals.AUTO_TRACKABLE.names)
    return adapt(model) if needs_no_method else Module(model, "__call__")


def adapt_loaded(loaded: Any, method: str | None, spreads: bool) -> Subject:
    """Unlike `adapt`, this raises no `UsageError`: what comes back wrong is a failed round trip."""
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
        kind = type(loaded).__name__
        blame.raise_model_fault(
            TypeError(f"load() returned a {kind}, which is neither a model nor callable")
        )
    subject.spreads = spreads
    return subject


def adapt_file(loaded: Any, method: str | None, inputs: Any) -> Subject:
    """For a user's own file: the loaded model is the original that its conversions must match."""
    if isinstance(loaded, FlatModel) and method not in (None, *loaded.signature_keys):
        keys = ", ".join(loaded.signature_keys) or "none"
        raise UsageError(f"method={method!r}: the file has no such signature; it has {keys}")
    if isinstance(loaded, Subject):
        return loaded
    if layers.is_layer(loaded):
        # Keras 2 leaves the signatures on a model that it revives. The default is its plain call.
        return adapt(loaded, None if method == "serving_default" else method)
    signatures = getattr(loaded, "signatures", {})
    if method is None and "serving_default" in signatures and not hasattr(loaded, "serve"):
        # Call the signature, as servers do, if there are no inputs or they go by its names.
        names = signatures["serving_default"].structured_input_signature[1].keys()
        if inputs is None or (isinstance(inputs, dict) and inputs.keys() == names):
            method = "serving_default"
    return adapt(loaded, method)


def adapt_to_match(loaded: Any, method: str | None, inputs: Any, ports: Ports | None) -> Subject:
    """For one of two models that must agree. A SavedModel goes by its signature where it can."""
    if isinstance(loaded, Subject):
        return loaded
    signatures = {} if isinstance(loaded, SessionModel) else getattr(loaded, "signatures", {})
    if method in signatures:
        return ServedSignature(loaded, method)
    if method is None and "serving_default" in signatures:
        served = ServedSignature(loaded, "serving_default")
        if inputs is None or Arrangement(served, inputs, ports, False).fits(inputs, may_cast=True):
            return served
    # One side's signature stands for the other side's plain call.
    is_plain = method in ("serve", "serving_default", "__call__") and not offers(loaded, method)
    return adapt(loaded, None if is_plain else method)


def build(builder: Callable[[], Any]) -> tuple[Any, Any]:
    """A builder's model, and its inputs if it gives any."""
    try:
        blame.call(inspect.signature, builder).bind()
    except TypeError as error:
        raise UsageError(
            f"a builder takes no arguments ({error}): bind them with functools.partial,"
            " or wrap a function to check in tf.function"
        ) from None
    built = blame.call(builder)
    has_inputs = isinstance(built, (tuple, list)) and len(built) == 2
    return (built[0], built[1]) if has_inputs else (built, None)


def offers(model: Any, method: str) -> bool:
    signatures = () if layers.is_layer(model) else getattr(model, "signatures", ())
    return callable(getattr(model, method, None)) or method in signatures


def _in_graph_mode(model: Any) -> bool:
    graph = getattr(model.outputs[0], "graph", None) if layers.is_functional(model) else None
    return not tf.executing_eagerly() or type(graph) is tf.Graph
