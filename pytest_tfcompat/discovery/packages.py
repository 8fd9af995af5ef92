"""The packages that discovery watches, and the classes that they define."""

from __future__ import annotations

import ast
import contextlib
import fnmatch
import importlib.util
import sys
from pathlib import Path
from typing import Iterable, Iterator

from ..subjects.confinement.callers import is_of_packages
from .kinds import ROOTS

_TEST_MODULES = ("test", "tests", "conftest")


class Packages:
    """The packages that `--tf-discover` names, without the test modules inside them.

    `test_files` are pytest's patterns for the names of test files.
    """

    def __init__(self, targets: list[str], test_files: list[str]) -> None:
        #: What the user has named: packages, modules and classes.
        self._targets = targets
        #: The project's own code. For a class, that is its whole package.
        self.names = list(dict.fromkeys(map(_package_of, targets)))
        patterns = [*_TEST_MODULES, *(Path(pattern).stem for pattern in test_files)]
        # `*.py` would make a test module of every module.
        self._test_patterns = [pattern for pattern in patterns if pattern != "*"]
        #: The answers of `has_module`, which the watcher asks very often.
        self._has_module: dict[str, bool] = {}

    def has_module(self, module: str) -> bool:
        """Whether the module is inside one of the packages, and is not among its tests."""
        if module not in self._has_module:
            self._has_module[module] = any(self._is_code_of(name, module) for name in self.names)
        return self._has_module[module]

    def selects(self, cls: type) -> bool:
        """Whether the class is to be checked. The user may name it as its package exports it."""
        if not self.has_module(cls.__module__):
            return False
        for target in self._targets:
            module, _, name = target.rpartition(".")
            is_named = getattr(sys.modules.get(module), "__dict__", {}).get(name) is cls
            if is_named or is_of_packages(full_name(cls), [target]):
                return True
        return False

    def is_test_module(self, module: str) -> bool:
        return not self.has_module(module) and self._names_a_test(module)

    def missing(self) -> list[str]:
        """Return the names of the packages that cannot be found."""
        return [name for name in self.names if _locations(name) is None]

    def class_names(self, roots: Iterable[type]) -> set[str]:
        """Return the full names of the packages' classes that derive from one of `roots`.

        A module that no test has imported is parsed, and never run.
        """
        imported = _with_all_subclasses(roots)
        names = set()
        for cls in imported:
            if self.has_module(cls.__module__) and "<locals>" not in cls.__qualname__:
                names.add(full_name(cls))
        known_bases = {*ROOTS, *(cls.__name__ for cls in imported)}
        return names | _derived_classes(self._unimported_classes(), known_bases)

    def _is_code_of(self, package: str, module: str) -> bool:
        # Only the part below the package counts, since the package itself may be named like a test.
        return is_of_packages(module, [package]) and not self._names_a_test(module[len(package) :])

    def _names_a_test(self, dotted_name: str) -> bool:
        """Whether any part of the name is that of a test module or test folder."""
        for part in dotted_name.split("."):
            if any(fnmatch.fnmatch(part, pattern) for pattern in self._test_patterns):
                return True
        return False

    def _unimported_classes(self) -> dict[str, list[str]]:
        """Return the names of the bases of each class in the modules that are not imported."""
        bases_by_class = {}
        for module, file in self._source_files():
            if module in sys.modules or not self.has_module(module):
                continue
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                for node in ast.parse(file.read_bytes()).body:
                    if isinstance(node, ast.ClassDef):
                        bases = [_base_name(base) for base in node.bases]
                        bases_by_class[f"{module}.{node.name}"] = bases
        return bases_by_class

    def _source_files(self) -> Iterator[tuple[str, Path]]:
        """Yield the name and file of each module in the packages."""
        for package in self.names:
            for location in _locations(package) or ():
                root = Path(location)
                if root.is_file():
                    yield package, root
                for file in root.rglob("*.py"):
                    parts = file.relative_to(root).with_suffix("").parts
                    submodules = [part for part in parts if part != "__init__"]
                    yield ".".join([package, *submodules]), file


def may_be_class(target: str) -> bool:
    """Nothing is imported yet when this is asked, so it goes by the capital letter."""
    module, _, name = target.rpartition(".")
    return bool(module) and name.lstrip("_")[:1].isupper()


def is_selected(class_name: str, target: str) -> bool:
    """`Packages.selects`, where there are only names."""
    if may_be_class(target) and class_name.rpartition(".")[2] == target.rpartition(".")[2]:
        return True
    return class_name.startswith(f"{target}.")


def _package_of(target: str) -> str:
    return target.partition(".")[0] if may_be_class(target) else target


def full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _locations(name: str) -> list[str] | None:
    """Return the folders of a package or the file of a module, or None if there is none such."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return [] if name in sys.modules else None
    except Exception:
        # The import of its parent package has raised, as it will in the project's tests.
        return []
    if spec is None:
        return None
    if spec.submodule_search_locations:
        return list(spec.submodule_search_locations)
    return [spec.origin or ""]


def _with_all_subclasses(roots: Iterable[type]) -> set[type]:
    classes: set[type] = set()
    pending = list(roots)
    while pending:
        cls = pending.pop()
        if cls not in classes:
            classes.add(cls)
            pending += type.__subclasses__(cls)
    return classes


def _derived_classes(bases_by_class: dict[str, list[str]], known_bases: set[str]) -> set[str]:
    """Return the classes that derive from a known base, directly or through each other.

    A base is recognised by its bare name, since the imports of a parsed module are not resolved.
    """
    known_bases = set(known_bases)
    remaining = dict(bases_by_class)
    derived: set[str] = set()
    while True:
        new_names = [name for name, bases in remaining.items() if known_bases.intersection(bases)]
        if not new_names:
            return derived
        for name in new_names:
            del remaining[name]
            derived.add(name)
            known_bases.add(name.rpartition(".")[2])


def _base_name(node: ast.expr) -> str:
    """Return the last name in the expression for a base class, or an empty string."""
    if isinstance(node, ast.Name):
        return node.id
    # PyTorch's `nn.Module` and `nn.LSTM` have the names of TensorFlow's classes.
    if isinstance(node, ast.Attribute) and _base_name(node.value) != "nn":
        return node.attr
    return ""
