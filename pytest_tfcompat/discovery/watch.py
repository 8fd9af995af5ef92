"""Notes what the running test makes and calls. Nothing here may change what the test does."""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from typing import Any, Callable, Iterator

from .. import internals, versions
from ..codegen import expressions
from . import arguments, kinds, patches
from .circumstances import Circumstances, PatchTracker
from .constructions import Construction, Reader
from .findings import ClassFindings
from .packages import Packages, full_name
from .precision import Precision
from .sightings import Candidates, Sighting, features_of

#: These modules call `__new__` to make a copy, without the constructor's arguments.
_COPYING_MODULES = ("copy", "copyreg", "pickle")
_ONLY_OTHER_METHODS = "the tests use its other methods, and never call it"


class _Record:
    """What is known of one live object."""

    def __init__(self, reference: weakref.ref[object]) -> None:
        #: Kept for its callback, which drops this record when the object is freed.
        self.reference = reference
        #: The source of the constructor call, if it can be written.
        self.recipe: expressions.Expression | None = None
        #: See `Sighting`.
        self.construction: Construction | None = None
        self.is_made_by_test = False
        #: That of its construction.
        self.precision = Precision()
        #: Those of its class. None unless that is a layer, model or module of the packages.
        self.candidates: Candidates | None = None
        #: The mode of each constructor argument that is off its default.
        self.off_default: dict[str, str] = {}
        #: An attribute that was assigned from outside the object's own code.
        self.changed_attribute: str | None = None
        #: The circumstances of its construction, which loading repeats.
        self.circumstances: Circumstances | None = None
        #: Whether a watched call of the object is in progress.
        self.is_running = False
        #: The calls that can teach nothing if they are repeated: the id of the method, the pattern
        #: of the arguments, and whether the call is inside another watched one.
        self.known_calls: set[tuple[int, str, bool]] = set()


class _CallDepth(threading.local):
    """The number of watched calls that are in progress in this thread."""

    value = 0


class Watcher(patches.Listener):
    """Turns the events of `patches.py` into sightings, which wait in `classes` for their check."""

    def __init__(self, packages: Packages) -> None:
        self.packages = packages
        self.classes: dict[type, Candidates] = {}
        #: The node id of the running test.
        self.test = ""
        #: Whether the running test's objects may be kept alive until it ends.
        self.may_keep_instances = True
        self.patch_tracker = PatchTracker()
        #: By the id of each live object.
        self._records: dict[int, _Record] = {}
        self._call_depth = _CallDepth()
        self._reader = Reader(packages.has_module, self._recipe_of, self._construction_of)
        #: By the full name of each class.
        self._findings: dict[str, ClassFindings] = {}

    @property
    def findings(self) -> list[ClassFindings]:
        return list(self._findings.values())

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Note nothing in the block, so that a check's own objects and patches are not seen."""
        patches.listen(None)
        self.patch_tracker.is_listening = False
        try:
            yield
        finally:
            self.patch_tracker.is_listening = True
            patches.listen(self)

    def has_surviving_parent(self, sighting: Sighting) -> bool:
        for candidates in self.classes.values():
            is_parent = candidates.findings.name in sighting.parents
            if is_parent and candidates.survives_with(sighting.cls):
                return True
        return False

    def changed_attribute(self, instance: object) -> str | None:
        """Return an attribute that was assigned from outside the object's own code, if one was."""
        record = self._records.get(id(instance))
        return record.changed_attribute if record else None

    def on_new(self, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with contextlib.suppress(Exception):
            record = self._add_record(instance)
            # Frame 1 is the wrapper of `__new__`, and frame 2 its caller.
            is_copy = sys._getframe(2).f_globals.get("__name__") in _COPYING_MODULES
            cls = type(instance)
            # Objects of other classes need a recipe too, since they can be arguments.
            if not is_copy:
                with contextlib.suppress(expressions.Unwritable):
                    record.recipe = expressions.call(cls, args, kwargs, self._recipe_of)
                if self.packages.has_module(cls.__module__):
                    # Helper objects may hold each other.
                    with contextlib.suppress(expressions.Unwritable, RecursionError):
                        record.construction = self._reader.of_call(cls, args, kwargs)
            if self.packages.selects(cls):
                self._note_construction(instance, record, args, kwargs, is_copy)

    def on_setattr(self, instance: object, name: str, by_module: str) -> None:
        if by_module.startswith(kinds.LIBRARIES) or self.packages.has_module(by_module):
            return
        record = self._records.get(id(instance))
        if record is None:
            return
        cls = type(instance)
        if any(base.__module__ == by_module for base in cls.__mro__):
            return  # The object's own code is assigning.
        # A property, such as `trainable`, is there to be set.
        if not isinstance(getattr(cls, name, None), property):
            record.changed_attribute = name

    def on_call(
        self,
        instance: object,
        method: object,
        run: Callable[..., object],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> object:
        __tracebackhide__ = True
        record = self._records.get(id(instance))
        if record is None or record.candidates is None or record.is_running:
            return run(*args, **kwargs)

        # The arguments are copied before the call, which may change them.
        try:
            sighting = self._sighting_of_call(instance, record, method, args, kwargs)
        except Exception as error:
            record.candidates.findings.obstacle = str(error) or type(error).__name__
            sighting = None

        record.is_running = True
        self._call_depth.value += 1
        try:
            outputs = run(*args, **kwargs)
        finally:
            record.is_running = False
            self._call_depth.value -= 1

        # Only a call that has succeeded is worth a check.
        if sighting:
            record.candidates.waiting.append(sighting)
        return outputs

    def _add_record(self, instance: object) -> _Record:
        key = id(instance)
        records = self._records
        record = _Record(weakref.ref(instance, lambda _: records.pop(key, None)))
        records[key] = record
        return record

    def _recipe_of(self, value: object) -> expressions.Expression | None:
        record = self._records.get(id(value))
        return record.recipe if record else None

    def _construction_of(self, value: object) -> Construction | None:
        record = self._records.get(id(value))
        return record.construction if record else None

    def _candidates_for(self, cls: type) -> Candidates:
        if cls not in self.classes:
            name = full_name(cls)
            bases = [full_name(base) for base in cls.__mro__[1:]]
            findings = ClassFindings(name, bases, arguments.optional_arguments(cls))
            # Classes with the same full name share their findings.
            self.classes[cls] = Candidates(self._findings.setdefault(name, findings))
        return self.classes[cls]

    def _note_construction(
        self,
        instance: object,
        record: _Record,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        is_copy: bool,
    ) -> None:
        """Note that an instance of one of the packages' classes is being made."""
        cls = type(instance)
        record.off_default = arguments.off_default(cls, args, kwargs)
        record.circumstances = self.patch_tracker.current_circumstances()
        record.is_made_by_test = not (is_copy or self._parents_of(instance))
        record.precision = Precision.now(versions.keras_flavour(instance))
        if kinds.derives_from(cls, *internals.CONFIGURED):
            if not is_copy:
                self._note_configured(instance, record, lambda: cls(*args, **kwargs))
            return

        record.candidates = self._candidates_for(cls)
        patches.watch_custom_call(cls)
        if kinds.derives_from(cls, "Model") and self.may_keep_instances and not is_copy:
            self._note_model(instance, record, record.candidates)

    def _note_configured(
        self, instance: object, record: _Record, make: Callable[[], object]
    ) -> None:
        """Note a loss, metric or the like. It is checked by its config, and so needs no call."""
        candidates = self._candidates_for(type(instance))
        sighting = self._make_sighting(instance, record, candidates, method=None)
        if sighting and candidates.wants(sighting):
            if self.may_keep_instances:
                sighting.make = make
            candidates.waiting.append(sighting)

    def _note_model(self, instance: object, record: _Record, candidates: Candidates) -> None:
        """Note a model as it is made: a functional one calls its layers, and may not be called."""
        sighting = self._make_sighting(instance, record, candidates, method="__call__")
        if sighting and candidates.wants(sighting):
            sighting.instance = instance
            candidates.waiting.append(sighting)

    def _sighting_of_call(
        self,
        instance: object,
        record: _Record,
        method: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Sighting | None:
        """Return a sighting with a copy of the arguments, if this call is worth a check."""
        call_pattern = arguments.call_pattern(args, kwargs)
        call_key = id(method), call_pattern, bool(self._call_depth.value)
        if call_key in record.known_calls:
            return None
        from . import calls, methods

        candidates = record.candidates
        assert candidates
        name = methods.public_name(instance, method)
        sighting = None
        if name:
            sighting = self._make_sighting(instance, record, candidates, name, call_pattern)
        if sighting is None:
            record.known_calls.add(call_key)
            return None

        # Ask first as if the call had values. If it is unwanted even so, its repeats are too.
        sighting.call = calls.arguments_to_repeat(instance, args, kwargs)
        sighting.has_values = True
        if not candidates.wants(sighting):
            record.known_calls.add(call_key)
            return None
        sighting.has_values = calls.has_values(sighting.call)
        if not candidates.wants(sighting):
            return None

        sighting.call = calls.copy_arguments(sighting.call)
        if self.may_keep_instances and methods.is_outermost_scope_eager():
            sighting.instance = instance
        return sighting

    def _make_sighting(
        self,
        instance: object,
        record: _Record,
        candidates: Candidates,
        method: str | None,
        call_pattern: str | None = None,
    ) -> Sighting | None:
        """Return a sighting without instance or call, or None if all its features are covered."""
        if call_pattern is not None and not record.precision.is_default:
            call_pattern += f" under {record.precision.floatx}, {record.precision.policy}"
        features = features_of(record.off_default, method, call_pattern)
        if not candidates.uncovered(features):
            return None
        parents = self._parents_of(instance)
        if call_pattern is not None:
            self._note_uncalled_parents(parents)
        circumstances = self.patch_tracker.current_circumstances()
        return Sighting(
            cls=type(instance),
            test=self.test,
            off_default=frozenset(record.off_default),
            recipe=record.recipe,
            features=features,
            circumstances=circumstances.on_top_of(record.circumstances),
            parents=sorted({full_name(_class_of(parent)) for parent in parents}),
            is_made_by_test=record.is_made_by_test,
            method=method,
            call_pattern=call_pattern,
            precision=record.precision,
            construction=record.construction,
        )

    def _parents_of(self, instance: object) -> list[object]:
        """Return the packages' other objects and classes whose methods use the instance."""
        parents = []
        for caller in self._callers():
            if caller is instance:
                continue
            # A classmethod, such as `from_config`, is one more constructor of its own class.
            if _is_class(caller) and issubclass(type(instance), _class_of(caller)):
                continue
            parents.append(caller)
        return parents

    def _note_uncalled_parents(self, parents: list[object]) -> None:
        """Note each parent that is calling a layer from a method other than its own call."""
        for parent in parents:
            record = self._records.get(id(parent))
            if record and record.candidates and not record.is_running:
                findings = record.candidates.findings
                findings.obstacle = findings.obstacle or _ONLY_OTHER_METHODS

    def _callers(self) -> list[object]:
        """Return the packages' objects and classes whose methods are running, innermost first."""
        callers = []
        frame = sys._getframe(1)
        while frame.f_back:
            frame = frame.f_back
            variables = frame.f_code.co_varnames
            if not variables or variables[0] not in ("self", "cls"):
                continue
            # Reading the locals of a test's own frame would keep its deleted objects alive.
            if not self._is_keras_or_package(frame.f_globals.get("__name__", "")):
                continue
            caller = frame.f_locals.get(variables[0])
            if self._can_be_parent(_class_of(caller)):
                callers.append(caller)
        return callers

    def _is_keras_or_package(self, module: str) -> bool:
        return module.startswith(kinds.KERAS_LIBRARIES) or self.packages.has_module(module)

    def _can_be_parent(self, cls: type) -> bool:
        """Whether the class derives both from one of the packages' and from a watched base."""
        if not any(self.packages.selects(base) for base in cls.__mro__):
            return False
        return any(base in patches.roots for base in cls.__mro__)


def _is_class(value: object) -> bool:
    return issubclass(type(value), type)


def _class_of(caller: Any) -> type:
    """Return the class of a method's `self`, or a classmethod's `cls` itself."""
    return caller if _is_class(caller) else type(caller)
