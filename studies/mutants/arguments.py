"""Mutants that lose one constructor argument in a `.keras` file."""

from __future__ import annotations

import json
import re
from typing import Any, Iterable, Iterator

import tensorflow as tf

from pytest_tfcompat import Report, RoundTrip, UsageError

from . import classes, hand_written, hosts, values
from .built_ins import KINDS, BuiltIn
from .records import Fate, Record

_NOT_IN_CONFIG = "Keras's own config has no such key"
_NOT_LOST = "The config is the same after loading without the key"
_NO_VALUE = "No value that was tried gives a working model"
#: Each says that the config lacks what it names. The last is for an argument that the constructor
#: refuses beside the stored ones, as `Discretization` does `num_bins`.
_TRUE_CAUSES = ("config-drops-argument", "trainable-not-saved", "attribute-not-saved")
_NO_HOST = {
    **dict.fromkeys((*KINDS.values(), "AbstractRNNCell", "Wrapper"), "A base class"),
    **dict.fromkeys(("FlaxLayer", "JaxLayer", "TorchModuleWrapper"), "Needs another framework"),
    **dict.fromkeys(
        (
            "DenseFeatures",
            "InputLayer",
            "Lambda",
            "MaxNumBoundingBoxes",
            "MultiOptimizer",
            "TFSMLayer",
        ),
        "Needs a model of its own kind",
    ),
}


class _NotBuilt(Exception):
    pass


def run(built_in: BuiltIn, arguments: Iterable[str], roundtrip: RoundTrip) -> Iterator[Record]:
    plans = {}
    for argument in arguments:
        try:
            plans[argument] = _plan(built_in, argument)
        except _NotBuilt as reason:
            yield Record(f"{built_in}.{argument}", Fate.NOT_BUILT, str(reason))
    complaints = dict(_bad_controls(built_in, plans, roundtrip)) if plans else {}
    for argument, changes in plans.items():
        if argument in complaints:
            yield Record(f"{built_in}.{argument}", Fate.BAD_CONTROL, complaints[argument])
        else:
            yield _try_mutant(built_in, argument, changes, roundtrip)


def _host(built_in: BuiltIn, changes: dict[str, Any], lost: str | None = None) -> hosts.Host:
    return hosts.build(built_in, classes.forgetful(*built_in, lost), changes)


def _check(host: hosts.Host, roundtrip: RoundTrip) -> Report:
    # Importing `classes` registers nothing. As a custom object, the class is asked for by name.
    subclass = {type(host.part).__name__: type(host.part)}
    return roundtrip.check(host.model, formats="keras", custom_objects=subclass, **host.options)


def _plan(built_in: BuiltIn, argument: str) -> dict[str, Any]:
    """The first candidate that works and that loading would lose. Keras alone decides that."""
    if built_in.name in _NO_HOST:
        raise _NotBuilt(_NO_HOST[built_in.name])
    if built_in.name.startswith("ConvLSTM") and argument == "data_format":
        raise _NotBuilt("Takes minutes: on a CPU, Keras compiles every convolution anew")
    reason = _NO_VALUE
    for changes in values.candidates(built_in, argument, hosts.usual_arguments(built_in)):
        try:
            host = _host(built_in, changes)
            hosts.exercise(host)
            config = host.part.get_config()
        except Exception:
            continue
        if argument not in config:
            reason = _NOT_IN_CONFIG
        elif _is_lost(type(host.part), config, argument):
            return changes
        else:
            reason = _NOT_LOST
    raise _NotBuilt(reason)


def _is_lost(subclass: Any, config: dict[str, Any], argument: str) -> bool:
    def as_saved(value: Any) -> str:
        return json.dumps(tf.keras.utils.serialize_keras_object(value), default=str)

    saved = as_saved(config[argument])
    try:
        loaded = subclass.from_config({key: one for key, one in config.items() if key != argument})
    except Exception:
        return True
    return as_saved(loaded.get_config().get(argument)) != saved


def _bad_controls(
    built_in: BuiltIn, plans: dict[str, dict[str, Any]], roundtrip: RoundTrip
) -> Iterator[tuple[str, str]]:
    """One control has all the arguments set. If it is not clean, each half gets its own."""
    complaint = _complaint(built_in, list(plans.values()), roundtrip)
    if complaint and len(plans) == 1:
        yield next(iter(plans)), complaint
    elif complaint:
        items, middle = list(plans.items()), len(plans) // 2
        for half in items[:middle], items[middle:]:
            yield from _bad_controls(built_in, dict(half), roundtrip)


def _complaint(built_in: BuiltIn, plans: list[dict[str, Any]], roundtrip: RoundTrip) -> str | None:
    merged = {name: value for changes in plans for name, value in changes.items()}
    if any(merged[name] != value for changes in plans for name, value in changes.items()):
        return "one argument is wanted with two values"
    try:
        hosts.exercise(_host(built_in, merged))
    except Exception as error:
        return f"Keras refuses these arguments together: {error}"
    host = _host(built_in, merged)
    try:
        report = _check(host, roundtrip)
    except UsageError as error:
        return f"the plugin refuses the model: {error}"
    is_clean = report.ok and all(warning.id in host.due for warning in report.warnings)
    return None if is_clean else str(report)


def _try_mutant(
    built_in: BuiltIn, argument: str, changes: dict[str, Any], roundtrip: RoundTrip
) -> Record:
    def fails_by_hand(lost: str | None) -> bool:
        host = _host(built_in, changes, lost)
        return hand_written.fails(host.model, host.batch)

    report = _check(_host(built_in, changes, argument), roundtrip)
    # A bare word would not do: `rate`, `mode` and `layer` occur in many reports.
    name = re.compile(rf"['`]_?{argument}['`]|[:,] {argument} was ")
    warned = any(one.id == "setting-lost" or name.search(one) for one in report.warnings)
    required = argument in built_in.required()
    found = next((one.diagnosis for one in report.failures), None)
    return Record(
        f"{built_in}.{argument}",
        Fate.FAILED if report.failures else Fate.WARNED if warned else Fate.SURVIVED,
        str(report),
        named=bool(name.search(str(report))),
        by_hand=fails_by_hand(argument) and (required or not fails_by_hand(None)),
        required=required,
        cause=found.cause if found else "",
        is_true=not found or (found.id in _TRUE_CAUSES and repr(argument) in found.cause),
    )
