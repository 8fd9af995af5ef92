"""Copies a project's classes and functions out of its modules, with the statements they need."""

from __future__ import annotations

import ast
import dis
import functools
import importlib.util
import inspect
import linecache
import re
import sys
import textwrap
import types
from typing import Any, Callable, Iterator, NamedTuple

from ...bundle import references
from ...errors import blame

_FUTURE = "from __future__ import annotations"


class Inexpressible(Exception):
    """No short script can make this value."""


class _Statement(NamedTuple):
    node: ast.stmt
    text: str


class Source:
    def __init__(self, express: Callable[[Any], str]) -> None:
        """`express` gives the code for a value that no statement of a module makes."""
        self._express = express
        self.names: set[str] = set()
        self._imports: dict[str, None] = {}
        #: By module and line. Statements that belong to no module come last.
        self._statements: dict[tuple[float, int], str] = {}
        self._followed: set[tuple[int, str]] = set()

    def definitions(self) -> list[str]:
        imports = sorted(self._imports, key=lambda line: (line != _FUTURE, line))
        texts = (self._statements[key] for key in sorted(self._statements))
        return [*imports, *dict.fromkeys(texts)]

    def imported(self, module: str, name: str) -> str:
        if name in self.names and f"from {module} import {name}" not in self._imports:
            raise Inexpressible(f"two things are called {name}")
        self._imports[f"from {module} import {name}"] = None
        self.names.add(name)
        return name

    def copied(self, target: Any) -> str:
        """The expression for a class or function of the project's."""
        namespace, name = references.namespace_of(target), references.name_of(target)
        if name and not _is_local(namespace):
            return self.imported(namespace["__name__"], name.partition(".")[0]) + _rest(name)
        if name:
            self.need(namespace, name.partition(".")[0])
            return name
        return self._nested(target, namespace)

    def need(self, namespace: dict[str, Any], name: str) -> None:
        if (id(namespace), name) in self._followed or name not in namespace or name[:2] == "__":
            return
        self._followed.add((id(namespace), name))
        self.names.add(name)
        statements = _statements(namespace.get("__file__") or "")
        self._imports.update({_FUTURE: None} if _FUTURE in (one.text for one in statements) else {})
        binding = [one for one in statements if name in _bound_by(one.node)]
        if not binding:
            self._add(None, 0, f"{name} = {self._express(namespace[name])}")
        for node, text in binding:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._import(namespace, node, name)
                continue
            changing = (one for one in statements if _changes(one, name))
            for statement in [_Statement(node, text), *changing]:
                self._add(namespace, statement.node.lineno, statement.text)
                for used in _globals_in(compile(statement.text, "", "exec", dont_inherit=True)):
                    self.need(namespace, used)

    def _add(self, namespace: dict[str, Any] | None, line: int, text: str) -> None:
        # Python moves a module to the end of `sys.modules` once it has run, so after its imports.
        modules = list(sys.modules)
        name = namespace["__name__"] if namespace else None
        rank = modules.index(name) if name in modules and name != "__main__" else len(modules)
        self._statements[(rank, line) if namespace else (rank + 1, len(self._statements))] = text

    def _import(self, namespace: dict[str, Any], node: Any, name: str) -> None:
        alias = next(one for one in node.names if _bound_name(one) == name)
        renamed = f" as {alias.asname}" if alias.asname else ""
        module = getattr(node, "module", None) or ""
        if getattr(node, "level", 0):
            module = importlib.util.resolve_name(
                "." * node.level + module, namespace["__package__"]
            )
        if (module or alias.name).partition(".")[0] == __name__.partition(".")[0]:
            if alias.name != "Format":
                raise Inexpressible(f"it uses the plugin's {alias.name}")
            self._add(namespace, node.lineno, f"{name} = object")
        elif isinstance(node, ast.Import):
            self._imports[f"import {alias.name}{renamed}"] = None
        elif _is_local(vars(sys.modules[module])) and not _is_submodule(namespace[name], module):
            self.need(vars(sys.modules[module]), alias.name)
            if renamed:
                self._add(namespace, node.lineno, f"{name} = {alias.name}")
        else:
            self._imports[f"from {module} import {alias.name}{renamed}"] = None

    def _nested(self, target: Any, namespace: dict[str, Any]) -> str:
        """A lambda, or a class or function that is defined inside a function."""
        is_lambda = getattr(target, "__name__", "") == "<lambda>"
        try:
            text = _lambda_text(target) if is_lambda else textwrap.dedent(inspect.getsource(target))
        except (OSError, TypeError) as error:
            raise Inexpressible(f"its source is missing: {error}") from None
        enclosed = inspect.getclosurevars(target).nonlocals if inspect.isfunction(target) else {}
        values = {name: self._express(value) for name, value in enclosed.items()}
        for name in set(_globals_in(compile(f"({text})" if is_lambda else text, "", "exec"))):
            if name not in values:
                self.need(namespace, name)
        if is_lambda:
            given = ", ".join(values.values())
            return f"(lambda {', '.join(values)}: {text})({given})" if values else text
        for name, value in values.items():
            self._add(None, 0, f"{name} = {value}")
        self._add(None, 0, text.rstrip())
        self.names.update([target.__name__, *values])
        return str(target.__name__)


def _rest(name: str) -> str:
    return "".join(name.partition(".")[1:])


def _is_local(namespace: dict[str, Any]) -> bool:
    """Whoever runs the script can install a library, and has none of the project's files."""
    file = namespace.get("__file__") or ""
    return file.endswith(".py") and not ("-packages" in file or blame.is_standard_library(file))


def _is_submodule(value: Any, package: str) -> bool:
    return isinstance(value, types.ModuleType) and value.__name__.startswith(f"{package}.")


def _statements(file: str) -> list[_Statement]:
    return _parsed("".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> list[_Statement]:
    lines, nodes = text.split("\n"), ast.parse(text).body
    # Python 3.7 does not tell where a statement ends.
    starts = [min(one.lineno for one in [n, *getattr(n, "decorator_list", ())]) for n in nodes]
    found = []
    for node, start, end in zip(nodes, starts, [*starts[1:], len(lines) + 1]):
        own = lines[start - 1 : getattr(node, "end_lineno", end - 1)]
        while not own[-1].strip() or own[-1].startswith("#"):
            own.pop()
        found.append(_Statement(node, "\n".join(own)))
    return found


def _bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.alias):
        yield _bound_name(node)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, (ast.Lambda, ast.comprehension)) and not _is_main_block(node):
        for child in ast.iter_child_nodes(node):
            yield from _bound_by(child)


def _is_main_block(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.dump(node.test)


def _changes(statement: _Statement, name: str) -> bool:
    """Whether it is such as `SIZES["small"] = 3` or `SIZES.update(...)`, or registers the name."""
    node, word = statement.node, re.escape(name)
    is_assignment = isinstance(node, ast.Assign) and not any(_bound_by(node))
    if not (is_assignment or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))):
        return False
    is_registering = re.search(r"get_custom_objects|register_keras_serializable", statement.text)
    return bool(re.search(rf"\b{word}\b" if is_registering else rf"^{word}[.[]", statement.text))


def _globals_in(code: types.CodeType) -> Iterator[str]:
    for one in dis.get_instructions(code):
        if one.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield one.argval
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _globals_in(inner)


def _lambda_text(function: Any) -> str:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename))
    nodes = (one for one in ast.walk(ast.parse(text)) if isinstance(one, ast.Lambda))
    found = [one for one in nodes if one.lineno == code.co_firstlineno]
    if len(found) != 1 or not hasattr(ast, "get_source_segment"):
        raise Inexpressible("a lambda's source cannot be told from the rest of its line")
    return str(ast.get_source_segment(text, found[0]))
