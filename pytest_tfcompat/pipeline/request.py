"""The options of a check, validated once and then handed to each of its steps.

To add an option, give it a field in `Request` and an argument in `parse`, and add it to the public
functions in `plugin/checkers.py` and `checks/roundtrip.py`.
"""

from __future__ import annotations

import functools
import inspect
import numbers
import os
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence, Tuple, TypeVar, Union, cast

from .. import options, spelling
from ..bundle.confinement import Confinement
from ..bundle.tree import Tree
from ..findings import verdicts
from ..formats import table
from ..formats.base import Format
from ..probes.table import WORDS
from ..results import UsageError

if TYPE_CHECKING:
    from typing_extensions import TypeGuard

    from ..isolation.kept import KeptChild

#: The seconds for each load, and for each call of the original.
DEFAULT_TIMEOUT = 300.0
#: The seconds for the experiments after a failure.
DEFAULT_EXPLAIN = 120.0
#: Checks from several threads take turns: each changes logging, seeds and patches for the process.
CHECK_LOCK = threading.RLock()
#: What a user's own file may do only if `allow=` names it.
RISKS = ("bytecode", "writes-file")
#: With this in `allow=`, a TFLite interpreter is reset before each call, as the user's client does.
INTERPRETER_STATE = "interpreter-state"

#: A user's function or class that makes a model, and may return inputs along with it.
Builder = Callable[[], object]
#: The path of a model's file or folder, as a user gives it.
UserPath = Union[str, "os.PathLike[str]"]
#: The inputs, targets and sample weights of one batch. Each may be None.
Batch = Tuple[Tree, Tree, Tree]

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Request:
    """The options in their canonical form. `RoundTrip.__call__` documents those that users pass."""

    #: None if the user named none, which stands for the default formats.
    formats: list[str | Format] | None
    method: str | None
    targets: Tree
    callbacks: Callable[[], object] | None
    #: The tolerances by output name. The empty name stands for every output.
    rtol: dict[str, float]
    atol: dict[str, float]
    #: The names of the random outputs. The empty name stands for every output here too.
    random_outputs: list[str]
    nudge: bool
    custom_objects: dict[str, object]
    rebuild: Builder | None
    #: Where the original runs. If the user named no device, `placement.py` chooses it.
    device: str
    #: The device that the user named. If it is None, the work may run anywhere.
    named_device: str | None
    load_device: str
    #: The other interpreters to load in. `upgrade` also lists None, which stands for this one.
    load_in: Sequence[str | None]
    isolation: str
    timeout: float
    allow: list[str]
    batches: int
    strict: bool
    #: Whether a missing GPU fails the check, and does not just skip it.
    require_gpu: bool = False
    #: Whether to skip a named format that does not apply. --tf-models has files of all kinds.
    lenient: bool = False
    #: Whether a named format that cannot hold the model is skipped, as a default one is.
    skips_unfit_formats: bool = False
    #: The seconds for the experiments after a failure.
    explain: float = DEFAULT_EXPLAIN
    #: What the project's code may do, in a check that discovery has started.
    confinement: Confinement | None = None
    #: For discovery: where a child that has imported the project waits for the next check.
    kept_child: KeptChild | None = None
    #: For a second resumed `fit`: how many epochs come before its interruption.
    interrupts_after: int | None = None
    #: The modules that a command was told to import.
    imports: list[str] = field(default_factory=list)
    #: The names of the options that the call itself gave, and not a flag, a marker or a default.
    given: frozenset[str] = frozenset()

    @property
    def trains(self) -> bool:
        """Whether the check is to compare a training step, or gradients."""
        return self.targets is not None and "training" not in self.allow

    @property
    def load_targets(self) -> list[str | None]:
        """The interpreters to load in, where None is this one."""
        if not self.load_in:
            return [None]
        return list(self.load_in)

    @property
    def format_names(self) -> list[str]:
        """The names of the formats that the user has asked for. Empty for the default ones."""
        return [table.name_of(format) for format in self.formats or ()]

    def format_object(self, name: str) -> Format | None:
        """Returns the `Format` object of that name, if the user has passed one."""
        for format in self.formats or ():
            if isinstance(format, Format) and format.name == name:
                return format
        return None


def parse(
    *,
    formats: object = None,
    method: object = None,
    targets: Tree = None,
    callbacks: Callable[[], object] | None = None,
    rtol: object = None,
    atol: object = None,
    random_outputs: object = None,
    nudge: object = True,
    custom_objects: object = None,
    rebuild: Builder | None = None,
    device: object = None,
    load_device: object = None,
    load_in: object = None,
    isolation: object = None,
    timeout: object = None,
    allow: object = (),
    batches: object = None,
    strict: object = None,
) -> Request:
    """Makes a request of the options as a user has passed them, or raises `UsageError`."""
    if method is not None and not isinstance(method, str):
        raise UsageError(f"method: expected the name of a method or signature, got {method!r}")
    if nudge not in (True, False):
        raise UsageError(f"nudge: expected True or False, got {nudge!r}")
    if strict not in (None, True, False):
        raise UsageError(f"strict: expected True or False, got {strict!r}")
    batch_count = _batch_count(batches)
    if custom_objects is not None and not isinstance(custom_objects, Mapping):
        raise UsageError(f"custom_objects: expected a dict by name, got {custom_objects!r}")
    if rebuild is not None and not is_builder(rebuild):
        raise UsageError(f"rebuild: expected a function that builds the model, got {rebuild!r}")
    if callbacks is not None and not is_builder(callbacks):
        expected = "a function that makes them, since the resumed run needs new ones"
        raise UsageError(f"callbacks: expected {expected}; got a {type(callbacks).__name__}")
    if callbacks is not None and targets is None:
        raise UsageError("callbacks= needs targets=, to fit the model on")

    named_device = None if device is None else options.device(device)
    original_device = named_device or "cpu"
    if load_device is None:
        load_device = original_device
    if isolation is None:
        isolation = "process"
    if timeout is None:
        timeout = DEFAULT_TIMEOUT

    request = Request(
        formats=None if formats is None else table.parse(formats, spelling.name("formats")),
        method=method,
        targets=targets,
        callbacks=callbacks,
        rtol=options.tolerance(rtol, spelling.name("rtol")),
        atol=options.tolerance(atol, spelling.name("atol")),
        random_outputs=_output_names(random_outputs),
        nudge=bool(nudge),
        custom_objects=dict(custom_objects or {}),
        rebuild=rebuild,
        device=original_device,
        named_device=named_device,
        load_device=options.device(load_device, "load_device"),
        load_in=interpreters(load_in),
        isolation=options.isolation(isolation),
        timeout=options.seconds(timeout, spelling.name("timeout")),
        allow=options.finding_ids(allow, (*verdicts.IDS, *WORDS, *RISKS, INTERPRETER_STATE)),
        batches=batch_count,
        strict=bool(strict),
    )
    if request.load_in and request.isolation == "none":
        raise UsageError('load_in needs another process, so it cannot go with isolation="none"')
    return request


#: The names of the options that `parse` takes.
OPTIONS = tuple(inspect.signature(parse).parameters)


def options_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Picks the keyword arguments for `parse` from the `locals()` of a public function."""
    return {name: arguments[name] for name in OPTIONS if name in arguments}


def given_among(options: Mapping[str, object]) -> frozenset[str]:
    """Returns `Request.given`: the names of these options that do not have their default value."""
    parameters = inspect.signature(parse).parameters
    return frozenset(name for name in options if options[name] is not parameters[name].default)


def refusing_unknown(function: _Function) -> _Function:
    """Makes a misspelt keyword a `UsageError` that lists the options, and not a `TypeError`."""
    parameters = inspect.signature(function).parameters
    choices = []
    for name, parameter in parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            choices.append(name)

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        for name in kwargs:
            if name not in parameters:
                raise UsageError(f"unknown argument {name!r}; choose from {', '.join(choices)}")
        return function(*args, **kwargs)

    return cast(_Function, checked)


def is_path(candidate: object) -> TypeGuard[UserPath]:
    return isinstance(candidate, (str, os.PathLike))


def is_builder(candidate: object) -> TypeGuard[Builder]:
    """Whether it is a function, a method or a class, or a `partial` of one.

    Models and `tf.function`s are callable too, but they are no builders.
    """
    target = candidate.func if isinstance(candidate, functools.partial) else candidate
    if not (inspect.isfunction(target) or inspect.ismethod(target) or inspect.isclass(target)):
        return False
    return not hasattr(candidate, "get_concrete_function")


def interpreters(value: object, origin: str = "load_in") -> list[str]:
    """Returns the paths and versions in a `load_in` or `reference_in` argument, without repeats."""
    if value is None:
        return []
    places = value if isinstance(value, (list, tuple)) else [value]
    names = []
    for place in places:
        # A float is refused too, because Python reads the version 2.10 as 2.1.
        if not isinstance(place, (str, os.PathLike)):
            expected = 'a path, or a version as text ("2.15")'
            raise UsageError(f"{origin}: expected {expected}; got {place!r}")
        name = os.fspath(place).strip()
        # `Path("./jax")` drops its dot, and the bare word would name the backend.
        is_bare_path = isinstance(place, os.PathLike) and name.isalpha()
        names.append(os.path.join(os.curdir, name) if is_bare_path else name)
    return list(dict.fromkeys(names))


def _batch_count(value: object) -> int:
    if value is None:
        return 1
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < 1:
        raise UsageError(f"batches: expected a whole number from 1 up, got {value!r}")
    return int(value)


def _output_names(value: object) -> list[str]:
    """Returns the names in a `random_outputs` argument. The empty name stands for every output."""
    if value is None or value is False:
        return []
    if value is True:
        return [""]
    if isinstance(value, (list, tuple, set)):
        return [str(name) for name in value]
    return [str(value)]
