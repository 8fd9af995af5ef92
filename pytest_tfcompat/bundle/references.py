"""Classes and functions reach a fresh process by module, file and name.

A pickle would bring along the very state whose loss a check looks for.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator, Optional

from ..errors import blame, secrets
from ..errors.blame import is_project_code
from ..results import UsageError
from .records import optional

_MAIN_ALIAS = "__tfcompat_main__"

# With isolation="none": the objects referred to, by id. Local classes and lambdas work there.
_live: dict[int, Any] | None = None


@dataclass(frozen=True)
class Reference:
    module: str = ""
    #: None for a library, which is imported by name alone.
    file: Optional[str] = None
    name: str = ""
    #: For a `functools.partial`: its arguments, from `as_json`.
    partial: Any = optional()
    #: With isolation="none": the object's `id()`, and what an error should call it.
    live: Optional[int] = optional()
    role: Optional[str] = optional()


@contextlib.contextmanager
def kept_alive(enabled: bool) -> Iterator[None]:
    global _live
    previous, _live = _live, {} if enabled else None
    try:
        yield
    finally:
        _live = previous


def is_importable(target: Any) -> bool:
    return name_of(target) is not None and (not is_project_code(target) or bool(_file(target)))


def refer(target: Any, role: str) -> Reference:
    """A reference to a module-level class, function or object, a module, or a partial of one."""
    if _live is not None:
        _live[id(target)] = target
        return Reference(live=id(target), role=role)
    if isinstance(target, functools.partial):
        arguments = as_json([target.args, target.keywords], f"the arguments of {role}")
        return replace(refer(target.func, role), partial=arguments)
    if isinstance(target, ModuleType):
        return Reference(target.__name__)
    if not is_importable(target):
        label = getattr(target, "__qualname__", type(target).__qualname__)
        remedy = 'move it to module level, or pass isolation="none"'
        raise UsageError(f"a fresh process cannot import {role} {label}: {remedy}")
    file = _file(target) if is_project_code(target) else None
    return Reference(target.__module__, file, name_of(target) or "")


def is_json(value: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return bool(json.dumps(value))
    return False


def as_json(value: Any, role: str) -> Any:
    try:
        json.dumps(value)
    except (TypeError, ValueError) as error:
        if _live is None:
            problem = f"{role} must be JSON values to reach a fresh process ({error})"
            raise UsageError(f'{problem}; or pass isolation="none"') from None
        return {"live": refer(value, role).live, "role": role}
    # Tagged, since JSON alone turns tuples into lists and integer keys into strings.
    return _tag(value)


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "live" in value:
        return resolve(Reference(**value), Path())
    if "withheld" in value:
        problem = f"the bundle does not hold {value['withheld']} that the builder was given"
        raise UsageError(f"{problem}, as it is not in the model's config: run the test instead")
    if "tuple" in value:
        return tuple(from_json(value["tuple"]))
    return {key: from_json(item) for key, item in value["dict"]}


def withholding(value: Any, is_public: Callable[[str], bool]) -> Any:
    """What `as_json` gave, with only the length of each string that is not public."""
    if isinstance(value, str):
        return value if is_public(value) else {"withheld": secrets.described(value)}
    if isinstance(value, list):
        return [withholding(item, is_public) for item in value]
    if isinstance(value, dict) and "tuple" in value:
        return {"tuple": withholding(value["tuple"], is_public)}
    if isinstance(value, dict) and "dict" in value:
        return {"dict": [[key, withholding(item, is_public)] for key, item in value["dict"]]}
    return value


def resolve(reference: Reference, base: Path) -> Any:
    """The object referred to. Relative files start at `base`."""
    if reference.live is not None:
        if _live is None or reference.live not in _live:
            raise UsageError(f'{reference.role} was saved with isolation="none" and has no name')
        return _live[reference.live]
    target = import_module(reference, base)
    for attribute in filter(None, reference.name.split(".")):
        target = blame.call(getattr, target, attribute)
    if reference.partial is not None:
        arguments, keywords = from_json(reference.partial)
        return functools.partial(target, *arguments, **keywords)
    return target


def import_module(reference: Reference, base: Path) -> Any:
    """By name where that gives the same file, else by file."""
    if reference.live is not None:
        return None
    name = reference.module
    if reference.file is None:
        return blame.call(importlib.import_module, name)
    file = (base / reference.file).resolve()
    if name == "__main__":
        # Imported as __main__, a script would run its `if __name__ == ...` block again.
        name = _MAIN_ALIAS
    if _is_at(sys.modules.get(name), file):
        return sys.modules[name]
    if not file.is_file() or _found_at(name, file):
        return blame.call(importlib.import_module, name)
    return _import_file(name, file)


def _found_at(name: str, file: Path) -> bool:
    """Whether the import path leads to the file. Imports nothing, so no other module runs."""
    parts = name.split(".")
    if name in sys.modules:
        return False
    package = sys.modules.get(parts[0])
    top = package.__spec__ if package else importlib.util.find_spec(parts[0])
    if top is None:
        return False
    if len(parts) == 1:
        return top.origin is not None and Path(top.origin).resolve() == file
    inside = [Path(root, *parts[1:]).resolve() for root in top.submodule_search_locations or ()]
    return file.with_suffix("") in inside or file.parent in inside


def _import_file(name: str, file: Path) -> ModuleType:
    package, _, _ = name.rpartition(".")
    folder = file.parent.parent if file.name == "__init__.py" else file.parent
    if package and (folder / "__init__.py").is_file():
        import_module(Reference(package, str(folder / "__init__.py")), folder)
        if _is_at(sys.modules.get(name), file):
            return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        blame.raise_model_fault(ImportError(f"{file} is not a Python module"))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    blame.call(spec.loader.exec_module, module)
    return module


def _is_at(module: ModuleType | None, file: Path) -> bool:
    return Path(getattr(module, "__file__", None) or "").resolve() == file


def name_of(target: Any) -> str | None:
    if inspect.ismethod(target) and not inspect.isclass(target.__self__):
        return None
    name = getattr(target, "__qualname__", None)
    if name is not None and "<" not in name:
        return str(name)
    # An object, or a lambda, can still be a module's attribute.
    names = namespace_of(target).items()
    return next((name for name, value in names if value is target and name.isidentifier()), None)


def _file(target: Any) -> str | None:
    file = namespace_of(target).get("__file__")
    return str(Path(file).resolve()) if file and Path(file).is_file() else None


def namespace_of(target: Any) -> dict[str, Any]:
    """The defining module's globals. `sys.modules` may lack it, or hold another conftest.py."""
    module = getattr(target, "__module__", None) or ""
    bases = getattr(target, "__mro__", ())
    members = [one for base in bases if base.__module__ == module for one in vars(base).values()]
    for member in [target, *members]:
        function = getattr(member, "python_function", getattr(member, "__func__", member))
        if inspect.isfunction(function):
            namespace = getattr(inspect.unwrap(function), "__globals__", {})
            if namespace.get("__name__") == module:
                return namespace
    return vars(sys.modules[module]) if module in sys.modules else {}


def _tag(value: Any) -> Any:
    if isinstance(value, dict):
        return {"dict": [[key, _tag(item)] for key, item in value.items()]}
    if isinstance(value, (list, tuple)):
        items = [_tag(item) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    return value
