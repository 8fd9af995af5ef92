"""Notes what the running test makes and calls. Nothing here may change what the test does."""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from typing import Any, Callable, Iterator

from . import arguments, kinds, patches, recipes
from .findings import ClassFindings
from .packages import Packages, name_of
from .sightings import Candidates, Sighting, shown_by

_COPIERS = ("copy", "copyreg", "pickle")


class Made:
    """What is known of one live object."""

    def __init__(self, reference: Any) -> None:
        self.reference = reference
        self.recipe: recipes.Recipe | None = None
        #: None unless the class is one of the packages'.
        self.candidates: Candidates | None = None
        self.off_default: frozenset[str] = frozenset()
        #: An attribute that was assigned from outside the object's own code.
        self.changed: str | None = None
        self.is_running = False
        #: The methods whose further calls can teach nothing.
        self.settled: set[Any] = set()


class _Depth(threading.local):
    calls = 0


class Watcher(patches.Listener):
    def __init__(self, packages: Packages) -> None:
        self.packages = packages
        self.classes: dict[type, Candidates] = {}
        #: The running test, and whether its objects may be kept until it ends.
        self.test, self.may_hold = "", True
        self._made: dict[int, Made] = {}
        self._depth = _Depth()
        self._findings: dict[str, ClassFindings] = {}

    @property
    def findings(self) -> list[ClassFindings]:
        return list(self._findings.values())

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        patches.listen(None)
        try:
            yield
        finally:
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
            if not kinds.is_configured(kind):
                made.candidates = self._candidates(kind)
                patches.watch_own_call(kind)
            elif not is_copy:
                self._note_part(instance, made, lambda: kind(*args, **kwargs))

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
        findings, key = made.candidates.findings, id(method)
        is_settled = key in made.settled
        needs_parents = not (findings.is_direct or (is_settled and self._depth.calls))
        # Copied before the call, which may change its arguments, and kept only if it succeeds.
        sighting = None if is_settled else self._sighting(instance, made, method, args, kwargs)
        made.is_running = True
        self._depth.calls += 1
        try:
            outputs = run(*args, **kwargs)
        finally:
            made.is_running = False
            self._depth.calls -= 1
        if sighting:
            made.candidates.waiting.append(sighting)
        if needs_parents:
            self._note_parents(instance, findings)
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
        if not candidates.findings.is_direct:
            self._note_parents(instance, candidates.findings)
        if candidates.wants_part(shown_by(made.off_default, None)):
            held = make if self.may_hold else None
            sighting = Sighting(type(instance), self.test, made.off_default, made.recipe, held)
            candidates.waiting.append(sighting)

    def _sighting(
        self, instance: Any, made: Made, method: Any, args: Any, kwargs: Any
    ) -> Sighting | None:
        assert made.candidates
        try:
            from . import calls, methods

            name = methods.name_of(instance, method)
            shows = shown_by(made.off_default, name)
            if name is None or not made.candidates.wants(shows):
                made.settled.add(id(method))
                return None
            call = calls.of(args, kwargs)
            has_values = calls.has_values(call)
            if not made.candidates.wants(shows, has_values):
                return None
            held = instance if self.may_hold and methods.is_eager_object() else None
            seen = type(instance), self.test, made.off_default, made.recipe, held
            return Sighting(*seen, name, calls.copied(call), has_values)
        except Exception as error:
            made.candidates.findings.obstacle = str(error) or type(error).__name__
            return None

    def _note_parents(self, instance: Any, findings: ClassFindings) -> None:
        with contextlib.suppress(Exception):
            parents = [one for one in self._callers() if one is not instance]
            names = {name_of(one if isinstance(one, type) else type(one)) for one in parents}
            findings.is_direct |= not names
            findings.parents = sorted({*findings.parents, *names})
            for parent in parents:
                self._note_functional(parent)

    def _note_functional(self, parent: Any) -> None:
        """A functional model calls its layers while it is made, and may never be called itself."""
        made = self._made.get(id(parent))
        if not (made and made.candidates) or made.is_running or None in made.settled:
            return
        made.settled.add(None)
        is_model = any(base.__name__ == "Model" for base in type(parent).__mro__)
        shows = shown_by(made.off_default, "__call__")
        if is_model and self.may_hold and made.candidates.wants(shows, has_values=False):
            seen = type(parent), self.test, made.off_default, made.recipe, parent
            made.candidates.waiting.append(Sighting(*seen, "__call__"))
            made.candidates.findings.is_direct |= parent is self._callers()[-1]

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
        return module.startswith(kinds.LIBRARIES[:2]) or self.packages.has(module)

    def _is_parent(self, kind: Any) -> bool:
        is_ours = any(self.packages.has(base.__module__) for base in kind.__mro__)
        return is_ours and any(base in patches.roots for base in kind.__mro__)
