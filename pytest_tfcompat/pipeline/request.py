"""The arguments of a round trip, validated once."""

from __future__ import annotations

import functools
import inspect
import numbers
import os
import threading
from dataclasses import dataclass
from typing import Any, Callable, Mapping, TypeVar, cast

from .. import options
from ..bundle.confinement import Confinement
from ..findings import verdicts
from ..formats import table
from ..formats.base import Format
from ..probes.table import WORDS
from ..results import UsageError

DEFAULT_TIMEOUT = 300.0
DEFAULT_EXPLAIN = 120.0
#: Checks from several threads take turns: each changes logging, seeds and patches for the process.
TURN = threading.RLock()

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: What a user's own file may do only if `allow=` names it.
RISKS = ("bytecode", "writes-file")


@dataclass(frozen=True)
class Request:
    formats: list[str | Format] | None
    method: str | None
    targets: Any
    rtol: dict[str, float]
    atol: dict[str, float]
    random_outputs: list[str]
    nudge: bool
    custom_objects: dict[str, Any]
    rebuild: Callable[[], Any] | None
    device: str
    #: None if the user named none. The work may then run anywhere.
    named_device: str | None
    load_device: str
    load_in: list[str]
    isolation: str
    timeout: float
    allow: list[str]
    batches: int
    strict: bool
    require_gpu: bool = False
    #: For --tf-models, whose files are of all kinds: skip a named format that does not apply.
    lenient: bool = False
    #: Seconds for the experiments after a failure.
    explain: float = DEFAULT_EXPLAIN
    #: Only in discovery.
    confinement: Confinement | None = None
    #: The options that the call itself gave, and no flag, marker or default.
    given: frozenset[str] = frozenset()

    @property
    def trains(self) -> bool:
        """Whether the check is to compare a training step, or gradients."""
        return self.targets is not None and "training" not in self.allow

    @property
    def load_targets(self) -> list[str | None]:
        """The interpreters to load in, where None is this one."""
        return list(self.load_in) or [None]

    def format_object(self, name: str) -> Format | None:
        """The `Format` of that name, if one was passed."""
        given = (one for one in self.formats or () if isinstance(one, Format))
        return next((one for one in given if one.name == name), None)


def parse(
    *,
    formats: Any = None,
    method: Any = None,
    targets: Any = None,
    rtol: Any = None,
    atol: Any = None,
    random_outputs: Any = None,
    nudge: Any = True,
    custom_objects: Any = None,
    rebuild: Any = None,
    device: Any = None,
    load_device: Any = None,
    load_in: Any = None,
    isolation: Any = None,
    timeout: Any = None,
    allow: Any = (),
    batches: Any = None,
    strict: Any = None,
) -> Request:
    if method is not None and not isinstance(method, str):
        raise UsageError(f"method: expected the name of a method or signature, got {method!r}")
    if nudge not in (True, False):
        raise UsageError(f"nudge: expected True or False, got {nudge!r}")
    if strict not in (None, True, False):
        raise UsageError(f"strict: expected True or False, got {strict!r}")
    is_count = isinstance(batches, numbers.Integral) and not isinstance(batches, bool)
    if batches is not None and not (is_count and batches >= 1):
        raise UsageError(f"batches: expected a whole number from 1 up, got {batches!r}")
    if custom_objects is not None and not isinstance(custom_objects, Mapping):
        raise UsageError(f"custom_objects: expected a dict by name, got {custom_objects!r}")
    if rebuild is not None and not is_builder(rebuild):
        raise UsageError(f"rebuild: expected a function that builds the model, got {rebuild!r}")
    named_device = None if device is None else options.device(device)
    device = named_device or "cpu"
    request = Request(
        formats=None if formats is None else table.parse(formats),
        method=method,
        targets=targets,
        rtol=options.tolerance(rtol, "rtol"),
        atol=options.tolerance(atol, "atol"),
        random_outputs=_output_names(random_outputs),
        nudge=nudge,
        custom_objects=dict(custom_objects or {}),
        rebuild=rebuild,
        device=device,
        named_device=named_device,
        load_device=device if load_device is None else options.device(load_device, "load_device"),
        load_in=interpreters(load_in),
        isolation=options.isolation("process" if isolation is None else isolation),
        timeout=options.seconds(DEFAULT_TIMEOUT if timeout is None else timeout),
        allow=options.finding_ids(allow, (*verdicts.IDS, *WORDS, *RISKS)),
        batches=int(batches or 1),
        strict=bool(strict),
    )
    if request.load_in and request.isolation == "none":
        raise UsageError('load_in needs another process, so it cannot go with isolation="none"')
    return request


OPTIONS = tuple(inspect.signature(parse).parameters)


def options_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments for `parse`, from a public call's `locals()`."""
    return {name: arguments[name] for name in OPTIONS if name in arguments}


def given_among(options: Mapping[str, Any]) -> frozenset[str]:
    """For `Request.given`, from what `options_among` returned."""
    defaults = inspect.signature(parse).parameters
    return frozenset(name for name, value in options.items() if value is not defaults[name].default)


def refusing_unknown(function: _Function) -> _Function:
    """Makes a misspelt keyword a `UsageError` that lists the options, not a `TypeError`."""
    known = inspect.signature(function).parameters
    choices = [name for name, one in known.items() if one.kind is one.KEYWORD_ONLY]

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        for name in kwargs:
            if name not in known:
                raise UsageError(f"unknown argument {name!r}; choose from {', '.join(choices)}")
        return function(*args, **kwargs)

    return cast(_Function, checked)


def is_path(candidate: Any) -> bool:
    return isinstance(candidate, (str, os.PathLike))


def is_builder(candidate: Any) -> bool:
    """Models and `tf.function`s are callable too, but they are neither routines nor classes."""
    unwrapped = candidate.func if isinstance(candidate, functools.partial) else candidate
    plain = any(test(unwrapped) for test in (inspect.isfunction, inspect.ismethod, inspect.isclass))
    return plain and not hasattr(candidate, "get_concrete_function")


def _output_names(value: Any) -> list[str]:
    if value is None or isinstance(value, bool):
        return [""] if value else []
    return [str(name) for name in (value if isinstance(value, (list, tuple, set)) else [value])]


def interpreters(value: Any, origin: str = "load_in") -> list[str]:
    given = value if isinstance(value, (list, tuple)) else [] if value is None else [value]
    for one in given:
        if not isinstance(one, (str, os.PathLike)):
            # A float is refused because Python reads 2.10 as 2.1.
            expected = 'a path, or a version as text ("2.15")'
            raise UsageError(f"{origin}: expected {expected}; got {one!r}")
    return list(dict.fromkeys(os.fspath(one).strip() for one in given))
