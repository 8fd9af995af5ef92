"""The packages that discovery watches, and the classes that they define."""

from __future__ import annotations

import ast
import contextlib
import fnmatch
import importlib.util
import sys
from pathlib import Path
from typing import Iterable, Iterator

from .kinds import ROOTS

_TEST_MODULES = ("test", "tests", "conftest")


class Packages:
    def __init__(self, names: list[str], test_files: list[str]) -> None:
        """`test_files` are pytest's patterns. A class in such a module is no part of a package."""
        self.names = names
        self._tests = [*_TEST_MODULES, *(Path(pattern).stem for pattern in test_files)]
        self._tests = [pattern for pattern in self._tests if pattern != "*"]
        self._known: dict[str, bool] = {}

    def has(self, module: str) -> bool:
        if module not in self._known:
            inside = (name for name in self.names if f"{module}.".startswith(f"{name}."))
            below = (module[len(name) :].split(".") for name in inside)
            self._known[module] = any(not any(map(self._is_test, parts)) for parts in below)
        return self._known[module]

    def is_test_module(self, module: str) -> bool:
        return not self.has(module) and any(map(self._is_test, module.split(".")))

    def unknown(self) -> list[str]:
        return [name for name in self.names if _locations(name) is None]

    def classes(self, roots: Iterable[type]) -> set[str]:
        """Those that derive from `roots`. A module that no test imported is parsed, never run."""
        imported = _descendants(roots)
        ours = (one for one in imported if self.has(one.__module__))
        found = {name_of(one) for one in ours if "<locals>" not in one.__qualname__}
        bases, unread = {*ROOTS, *(one.__name__ for one in imported)}, dict(self._unimported())
        while True:
            derived = [name for name, parents in unread.items() if bases.intersection(parents)]
            if not derived:
                return found
            for name in derived:
                del unread[name]
                found.add(name)
                bases.add(name.rpartition(".")[2])

    def _is_test(self, part: str) -> bool:
        return any(fnmatch.fnmatch(part, pattern) for pattern in self._tests)

    def _unimported(self) -> Iterator[tuple[str, list[str]]]:
        """The name of each class, and the names of its bases."""
        for module, file in self._files():
            if module in sys.modules or not self.has(module):
                continue
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                for node in ast.parse(file.read_bytes()).body:
                    if isinstance(node, ast.ClassDef):
                        yield f"{module}.{node.name}", list(map(_base_name, node.bases))

    def _files(self) -> Iterator[tuple[str, Path]]:
        for name in self.names:
            for place in map(Path, _locations(name) or ()):
                if place.is_file():
                    yield name, place
                for file in place.rglob("*.py"):
                    parts = file.relative_to(place).with_suffix("").parts
                    yield ".".join([name, *(one for one in parts if one != "__init__")]), file


def name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _locations(name: str) -> list[str] | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return [] if name in sys.modules else None
    except Exception:
        return []  # Importing its parent package raised, as it will in the project's tests.
    return list(spec.submodule_search_locations or [spec.origin or ""]) if spec else None


def _descendants(roots: Iterable[type]) -> set[type]:
    found: set[type] = set()
    pending = list(roots)
    while pending:
        kind = pending.pop()
        if kind not in found:
            found.add(kind)
            pending += type.__subclasses__(kind)
    return found


def _base_name(node: ast.expr) -> str:
    if not isinstance(node, ast.Attribute):
        return getattr(node, "id", "")
    # PyTorch's `nn.Module` and `nn.LSTM` have the names of TensorFlow's classes.
    return "" if _base_name(node.value) == "nn" else node.attr
