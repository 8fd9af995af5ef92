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
from typing import Any, Callable, Dict, Iterator, NamedTuple

from ..bundle import references
from ..errors import blame
from .expressions import Unwritable
from .writer import Namespace

#: A module's globals.
_Globals = Dict[str, Any]
#: Gives an expression for a value that no statement of a module makes.
_Express = Callable[[object], str]

FUTURE_IMPORT = "from __future__ import annotations"
_PLUGIN = __name__.partition(".")[0]


class _Statement(NamedTuple):
    node: ast.stmt
    text: str


class ProjectSource:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        #: By the rank of their module, and their line in it.
        self._statements: dict[tuple[int, int], str] = {}
        self._followed: set[tuple[int, str]] = set()

    def definitions(self) -> list[str]:
        """In the order in which Python ran them."""
        return list(dict.fromkeys(self._statements[key] for key in sorted(self._statements)))

    def copy(self, code: Any, express: _Express, without_decorators: bool = False) -> str:
        """Returns an expression for one of the project's classes or functions."""
        module_globals, name = references.namespace_of(code), references.name_of(code)
        if name is None:
            return self._copy_nested(code, module_globals, express, without_decorators)
        outermost, dot, rest = name.partition(".")
        if not _is_local(module_globals):
            return self._namespace.import_name(module_globals["__name__"], outermost) + dot + rest
        self.copy_global(module_globals, outermost, express)
        return name

    def copy_global(self, module_globals: _Globals, name: str, express: _Express) -> None:
        """Adds the statements that bind or change it, and whatever those use."""
        key = id(module_globals), name
        if key in self._followed or name not in module_globals or name.startswith("__"):
            return
        self._followed.add(key)
        self._namespace.names.add(name)
        statements = _statements(module_globals.get("__file__") or "")
        if any(statement.text == FUTURE_IMPORT for statement in statements):
            self._namespace.add_import(FUTURE_IMPORT)

        binding = [statement for statement in statements if name in _bound_by(statement.node)]
        if not binding:
            self._add_last(f"{name} = {express(module_globals[name])}")
        changing = [statement for statement in statements if _changes(statement, name)]
        for bound in binding:
            if isinstance(bound.node, (ast.Import, ast.ImportFrom)):
                self._copy_import(module_globals, bound.node, name, express)
                continue
            for statement in [bound, *changing]:
                self._add(module_globals, statement.node.lineno, statement.text)
                for used in _globals_used_by(statement.text):
                    self.copy_global(module_globals, used, express)

    def _add(self, module_globals: _Globals, line: int, text: str) -> None:
        # Python moves a module to the end of `sys.modules` once it has run, so after its imports.
        modules, name = list(sys.modules), module_globals["__name__"]
        rank = modules.index(name) if name in modules and name != "__main__" else len(modules)
        self._statements[rank, line] = text

    def _add_last(self, text: str) -> None:
        """For a statement that belongs to no module."""
        self._statements[sys.maxsize, len(self._statements)] = text

    def _copy_import(
        self, module_globals: _Globals, node: Any, name: str, express: _Express
    ) -> None:
        alias = next(alias for alias in node.names if _bound_name(alias) == name)
        renamed = f" as {alias.asname}" if alias.asname else ""
        module = getattr(node, "module", None) or ""
        if getattr(node, "level", 0):
            module = importlib.util.resolve_name(
                "." * node.level + module, module_globals["__package__"]
            )

        if (module or alias.name).partition(".")[0] == _PLUGIN:
            # A script runs without the plugin, and a project's format needs nothing of its base.
            if alias.name != "Format":
                raise Unwritable(f"it uses the plugin's {alias.name}")
            self._add(module_globals, node.lineno, f"{name} = object")
        elif isinstance(node, ast.Import):
            self._namespace.add_import(f"import {alias.name}{renamed}")
        elif _is_local(vars(sys.modules[module])) and not _is_submodule(
            module_globals[name], module
        ):
            self.copy_global(vars(sys.modules[module]), alias.name, express)
            if renamed:
                self._add(module_globals, node.lineno, f"{name} = {alias.name}")
        else:
            self._namespace.add_import(f"from {module} import {alias.name}{renamed}")

    def _copy_nested(
        self, code: Any, module_globals: _Globals, express: _Express, without_decorators: bool
    ) -> str:
        """For a lambda, or a class or function that is defined inside a function."""
        is_lambda = getattr(code, "__name__", "") == "<lambda>"
        try:
            text = _lambda_text(code) if is_lambda else textwrap.dedent(inspect.getsource(code))
        except (OSError, TypeError) as error:
            raise Unwritable(f"its source is missing: {error}") from None
        if without_decorators and not is_lambda:
            text = re.sub(r"(?s)\A@.*?\n(?=def )", "", text)

        enclosed = inspect.getclosurevars(code).nonlocals if inspect.isfunction(code) else {}
        parameters, values = ", ".join(enclosed), ", ".join(map(express, enclosed.values()))
        for name in _globals_used_by(f"({text})" if is_lambda else text) - enclosed.keys():
            self.copy_global(module_globals, name, express)
        if is_lambda:
            return f"(lambda {parameters}: {text})({values})" if enclosed else text

        name = str(code.__name__)
        if not enclosed:
            self._namespace.names.add(name)
            self._add_last(text.rstrip())
            return name
        # What it encloses may be a layer, which only the script's functions have.
        body = textwrap.indent(f"{text.rstrip()}\n\nreturn {name}", "    ")
        self._namespace.names.add(f"make_{name}")
        self._add_last(f"def make_{name}({parameters}):\n{body}")
        return f"make_{name}({values})"


def _is_local(module_globals: _Globals) -> bool:
    """Whoever runs the script can install a library, and has none of the project's files."""
    file = module_globals.get("__file__") or ""
    return file.endswith(".py") and not ("-packages" in file or blame.is_standard_library(file))


def _is_submodule(value: object, package: str) -> bool:
    return isinstance(value, types.ModuleType) and value.__name__.startswith(f"{package}.")


def _statements(file: str) -> list[_Statement]:
    return _parse("".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> list[_Statement]:
    lines, nodes = text.split("\n"), ast.parse(text).body
    starts = [_first_line(node) for node in nodes]
    statements = []
    for node, start, next_start in zip(nodes, starts, [*starts[1:], len(lines) + 1]):
        # Python 3.7 does not tell where a statement ends.
        own_lines = lines[start - 1 : getattr(node, "end_lineno", next_start - 1)]
        while not own_lines[-1].strip() or own_lines[-1].startswith("#"):
            own_lines.pop()
        statements.append(_Statement(node, "\n".join(own_lines)))
    return statements


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _bound_by(node: ast.AST) -> Iterator[str]:
    """The module's names that a statement binds."""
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
    assigns_inside = isinstance(node, ast.Assign) and not any(_bound_by(node))
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    if not (assigns_inside or is_call):
        return False
    if re.search(r"get_custom_objects|register_keras_serializable", statement.text):
        return bool(re.search(rf"\b{word}\b", statement.text))
    return bool(re.match(rf"{word}[.[]", statement.text))


def _globals_used_by(source: str) -> set[str]:
    names = set()
    pending = [compile(source, "", "exec", dont_inherit=True)]
    while pending:
        code = pending.pop()
        pending += filter(inspect.iscode, code.co_consts)
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.add(instruction.argval)
    return names


def _lambda_text(function: types.FunctionType) -> str:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename))
    lambdas = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda)]
    on_its_line = [node for node in lambdas if node.lineno == code.co_firstlineno]
    if len(on_its_line) != 1 or not hasattr(ast, "get_source_segment"):
        raise Unwritable("a lambda's source cannot be told from the rest of its line")
    return str(ast.get_source_segment(text, on_its_line[0]))
