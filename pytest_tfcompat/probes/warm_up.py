"""Replays a SavedModel's warm-up requests, as TensorFlow Serving does before it serves a model.

The requests are `PredictionLog` messages. Their classes come with the server's API and not with
TensorFlow, so they are read here by the numbers of their fields.
"""

from __future__ import annotations

import functools
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple

import numpy as np
import tensorflow as tf
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from tensorflow.core.framework import tensor_pb2

from ..errors import blame, messages
from ..formats import signatures
from ..subjects import graphs

if TYPE_CHECKING:
    from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef

_FILE = "assets.extra/tf_serving_warmup_requests"
_MOST_REQUESTS = 1000
# The fields of a `PredictionLog`. Each holds its request in field 1.
_CLASSIFY, _REGRESS, _MULTI_INFERENCE, _SESSION_RUN, _PREDICT, _PREDICT_STREAMED = range(2, 8)


class _Request(NamedTuple):
    key: str
    inputs: dict[str, np.ndarray]
    #: The names of the outputs to fetch. Empty for all.
    outputs: list[str]


class _Refused(Exception):
    """The server would refuse the request before it runs anything."""


def first_problem(folder: Path, served: MetaGraphDef, device: str) -> str | None:
    """Says what stops the warm-up, if anything does."""
    file = folder / _FILE
    if not file.is_file():
        return None
    number = 1
    try:
        session, _ = signatures.open_session(folder, device)
        with session:
            records = tf.compat.v1.io.tf_record_iterator(str(file))
            for record in itertools.islice(records, _MOST_REQUESTS):
                for request in _requests_in(record):
                    _run(request, served, session)
                number += 1
            if next(records, None) is not None:
                return f"it has more than {_MOST_REQUESTS} requests"
    except _Refused as refusal:
        return f"request {number}: {refusal}"
    except DecodeError:
        return f"request {number} is no PredictionLog"
    except Exception as error:
        blame.raise_unless_model_fault(error)
        return f"request {number}: {messages.one_line(error)}"
    return None


def _run(request: _Request, served: MetaGraphDef, session: tf.compat.v1.Session) -> None:
    if request.key not in served.signature_def:
        raise _Refused(f"there is no signature {request.key!r}")
    signature = served.signature_def[request.key]
    for name in request.outputs:
        if name not in signature.outputs:
            raise _Refused(f"{request.key} has no output {name!r}")
    feeds = _feeds(request, signature)
    # A check writes no file, whatever a request asks for.
    if not graphs.written_file(signatures.graph_of(served, request.key)):
        fetches = [signature.outputs[name].name for name in request.outputs or signature.outputs]
        session.run(fetches, feeds)


def _feeds(request: _Request, signature: SignatureDef) -> dict[str, np.ndarray]:
    defaults = getattr(signature, "defaults", {})
    arrays = {name: tf.make_ndarray(defaults[name]) for name in defaults}
    arrays.update(request.inputs)
    if set(arrays) != set(signature.inputs):
        taken, sent = sorted(signature.inputs), sorted(request.inputs)
        raise _Refused(f"{request.key} takes {taken}, and the request sends {sent}")

    feeds = {}
    for name, array in arrays.items():
        # A session in Python would cast the array, and the server's does not.
        sent_dtype = tf.string if array.dtype == object else tf.as_dtype(array.dtype)
        dtype = tf.as_dtype(signature.inputs[name].dtype)
        if sent_dtype != dtype:
            raise _Refused(f"{name!r} is {dtype.name}, and the request sends {sent_dtype.name}")
        feeds[signature.inputs[name].name] = array
    return feeds


def _requests_in(record: bytes) -> Iterator[_Request]:
    if _all(record, _SESSION_RUN) or _all(record, _PREDICT_STREAMED):
        raise _Refused("a server warms up only with Predict, Classify, Regress and MultiInference")
    for log in _all(record, _PREDICT):
        yield _predict_request(_one(log, 1))
    for log in [*_all(record, _CLASSIFY), *_all(record, _REGRESS)]:
        request = _one(log, 1)
        yield _Request(_key(_one(request, 1)), _examples(_one(request, 2)), [])
    for log in _all(record, _MULTI_INFERENCE):
        request = _one(log, 1)
        for task in _all(request, 1):
            yield _Request(_key(_one(task, 1)), _examples(_one(request, 2)), [])


def _predict_request(request: bytes) -> _Request:
    """Its fields are the `ModelSpec`, a map of the inputs, and the names of the outputs."""
    inputs = {}
    for entry in _all(request, 2):
        tensor = tensor_pb2.TensorProto.FromString(_one(entry, 2))
        inputs[_text(_one(entry, 1))] = tf.make_ndarray(tensor)
    outputs = [_text(name) for name in _all(request, 3)]
    return _Request(_key(_one(request, 1)), inputs, outputs)


def _key(model_spec: bytes) -> str:
    return _text(_one(model_spec, 3)) or signatures.DEFAULT


def _examples(examples_input: bytes) -> dict[str, np.ndarray]:
    """An `Input` has a list of examples in field 1, or such a list with a context in field 2."""
    with_context = _one(examples_input, 2)
    context = _one(with_context, 2)
    examples = [*_all(_one(examples_input, 1), 1), *_all(with_context, 1)]
    if not examples:
        raise _Refused("it has no examples")
    # Two serialised messages, one after the other, are the two merged.
    return {"inputs": np.array([context + example for example in examples], dtype=object)}


def _text(field: bytes) -> str:
    return field.decode(errors="replace")


def _one(message: bytes, number: int) -> bytes:
    return b"".join(_all(message, number))


def _all(message: bytes, number: int) -> list[bytes]:
    """The strings or serialised messages in the field with that number."""
    return list(getattr(_any_message().FromString(message), f"field_{number}"))


@functools.lru_cache(maxsize=None)
def _any_message() -> Any:
    """A class that takes the first fields of any message as lists of bytes."""
    file = descriptor_pb2.FileDescriptorProto(name="tfcompat.proto", package="tfcompat")
    message = file.message_type.add(name="Fields")
    for number in range(1, _PREDICT_STREAMED + 1):
        field = message.field.add(name=f"field_{number}", number=number)
        field.type, field.label = field.TYPE_BYTES, field.LABEL_REPEATED
    return message_factory.GetMessages([file])["tfcompat.Fields"]
