"""Notes what the running test makes and calls. Nothing here may change what the test does."""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from typing import Any, Callable, Iterator

from .. import internals
from . import arguments, kinds, patches, recipes
from .circumstances import Circumstances, Patches
from .findings import ClassFindings
from .packages import Packages, name_of
from .sightings import Candidates, Sighting, shown_by

_COPIERS = ("copy", "copyreg", "pickle")
_ONLY_OTHER_METHODS = "the tests use its other methods, and never call it"


class Made:
    """What is known of one live object."""

    def __init__(self, reference: Any) -> None:
        self.reference = reference
        self.recipe: recipes.Recipe | None = None
        #: None unless the class is one of the packages'.
        self.candidates: Candidates | None = None
        self.off_default: dict[str, str] = {}
        #: An attribute that was assigned from outside the object's own code.
        self.changed: str | None = None
        #: Those of its construction, which loading repeats.
        self.circumstances: Circumstances | None = None
        self.is_running = False
        #: The kinds of call whose repeats can teach nothing.
        self.settled: set[tuple[Any, ...]] = set()


class _Depth(threading.local):
    calls = 0


class Watcher(patches.Listener):
    def __init__(self, packages: Packages) -> None:
        self.packages = packages
        self.classes: dict[type, Candidates] = {}
        #: The running test, and whether its objects may be kept until it ends.
        self.test, self.may_hold = "", True
        self.patches = Patches()
        self._made: dict[int, Made] = {}
        self._depth = _Depth()
        self._findings: dict[str, ClassFindings] = {}

    @property
    def findings(self) -> list[ClassFindings]:
        return list(self._findings.values())

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        patches.listen(None)
        self.patches.is_listening = False
        try:
            yield
        finally:
            self.patches.is_listening = True
            patches.listen(self)

    def changed_attribute(self, instance: Any) -> str | None:
        made = self._made.get(id(instance))
        return made.changed if made else None

    def made(self, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        kind, key, table = type(instance), id(instance), self._made
        with contextlib.suppress(Exception):
            made = table[key] = Made(weakref.ref(instance, lambda _: table.pop(key, None)))
            is_copy = sys._getframe(2).f_globals.get("__name__") in _COPIERS
            if not is_copy:
                with contextlib.suppress(recipes.Unwritable):
                    made.recipe = recipes.of_call(kind, args, kwargs, self._recipe)
            if not self.packages.has(kind.__module__):
                return
            made.off_default = arguments.off_default(kind, args, kwargs)
            made.circumstances = self.patches.now()
            if kinds.derives_from(kind, *internals.CONFIGURED):
                if not is_copy:
                    self._note_part(instance, made, lambda: kind(*args, **kwargs))
                return
            made.candidates = self._candidates(kind)
            patches.watch_own_call(kind)
            if kinds.derives_from(kind, "Model") and self.may_hold and not is_copy:
                self._note_model(instance, made)

    def assigned(self, instance: Any, name: str, by_module: str) -> None:
        if by_module.startswith(kinds.LIBRARIES) or self.packages.has(by_module):
            return
        kind, made = type(instance), self._made.get(id(instance))
        is_own_code = any(base.__module__ == by_module for base in kind.__mro__)
        # A property, such as `trainable`, is there to be set.
        if made and not is_own_code and not isinstance(getattr(kind, name, None), property):
            made.changed = name

    def call(
        self, instance: Any, method: Any, run: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        made = self._made.get(id(instance))
        if made is None or made.candidates is None or made.is_running:
            return run(*args, **kwargs)
        # Copied before the call, which may change its arguments, and kept only if it succeeds.
        try:
            sighting = self._of_call(instance, made, method, args, kwargs)
        except Exception as error:
            made.candidates.findings.obstacle = str(error) or type(error).__name__
            sighting = None
        made.is_running = True
        self._depth.calls += 1
        try:
            outputs = run(*args, **kwargs)
        finally:
            made.is_running = False
            self._depth.calls -= 1
        if sighting:
            made.candidates.waiting.append(sighting)
        return outputs

    def _recipe(self, value: Any) -> recipes.Recipe | None:
        made = self._made.get(id(value))
        return made.recipe if made else None

    def _candidates(self, kind: type) -> Candidates:
        if kind not in self.classes:
            name, bases = name_of(kind), list(map(name_of, kind.__mro__[1:]))
            fresh = ClassFindings(name, bases, arguments.optional(kind))
            self.classes[kind] = Candidates(self._findings.setdefault(name, fresh))
        return self.classes[kind]

    def _note_part(self, instance: Any, made: Made, make: Callable[[], Any]) -> None:
        candidates = self._candidates(type(instance))
        sighting = self._sighting(instance, made, candidates, None)
        if sighting and candidates.wants(sighting):
            sighting.make = make if self.may_hold else None
            candidates.waiting.append(sighting)

    def _note_model(self, instance: Any, made: Made) -> None:
        """A functional model calls its layers while it is made, and may never be called itself."""
        assert made.candidates
        sighting = self._sighting(instance, made, made.candidates, "__call__")
        if sighting and made.candidates.wants(sighting):
            sighting.instance = instance
            made.candidates.waiting.append(sighting)

    def _of_call(
        self, instance: Any, made: Made, method: Any, args: Any, kwargs: Any
    ) -> Sighting | None:
        kind_of_call = arguments.kind_of_call(args, kwargs)
        key = id(method), kind_of_call, bool(self._depth.calls)
        if key in made.settled:
            return None
        from . import calls, methods

        assert made.candidates
        name = methods.public_name(instance, method)
        sighting = (
            self._sighting(instance, made, made.candidates, name, kind_of_call) if name else None
        )
        if sighting:
            sighting.call, sighting.has_values = calls.of(instance, args, kwargs), True
        if not (sighting and made.candidates.wants(sighting)):
            made.settled.add(key)
            return None
        sighting.has_values = calls.has_values(sighting.call)
        if not made.candidates.wants(sighting):
            return None
        sighting.call = calls.copied(sighting.call)
        sighting.instance = instance if self.may_hold and methods.is_eager_object() else None
        return sighting

    def _sighting(
        self,
        instance: Any,
        made: Made,
        candidates: Candidates,
        method: str | None,
        call: str | None = None,
    ) -> Sighting | None:
        shows = shown_by(made.off_default, method, call)
        if not candidates.lacks(shows):
            return None
        seen = type(instance), self.test, frozenset(made.off_default), made.recipe, shows
        parents = self._parents(instance, is_called=call is not None)
        circumstances = self.patches.now().after(made.circumstances)
        return Sighting(*seen, circumstances, parents, method=method)

    def _parents(self, instance: Any, is_called: bool) -> list[str]:
        names = set()
        for parent in self._callers():
            is_class = issubclass(type(parent), type)
            # A classmethod, such as `from_config`, is one more constructor of its own class.
            if parent is instance or (is_class and issubclass(type(instance), parent)):
                continue
            names.add(name_of(parent if is_class else type(parent)))
            made = self._made.get(id(parent))
            if is_called and made and made.candidates and not made.is_running:
                findings = made.candidates.findings
                findings.obstacle = findings.obstacle or _ONLY_OTHER_METHODS
        return sorted(names)

    def _callers(self) -> list[Any]:
        """The packages' objects and classes whose methods are running, innermost first."""
        found, frame = [], sys._getframe(1)
        while frame.f_back:
            frame = frame.f_back
            first, module = frame.f_code.co_varnames[:1], frame.f_globals.get("__name__", "")
            # Reading the locals of a test's own frame would keep its deleted objects alive.
            if first in (("self",), ("cls",)) and self._is_watched_code(module):
                owner = frame.f_locals.get(first[0])
                if self._is_parent(owner if issubclass(type(owner), type) else type(owner)):
                    found.append(owner)
        return found

    def _is_watched_code(self, module: str) -> bool:
        return module.startswith(kinds.KERAS_LIBRARIES) or self.packages.has(module)

    def _is_parent(self, kind: Any) -> bool:
        is_ours = any(self.packages.has(base.__module__) for base in kind.__mro__)
        return is_ours and any(base in patches.roots for base in kind.__mro__)
