"""Sends classes and functions to a fresh process by their module, file and name.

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
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any, Callable, Iterator, Optional

from ..errors import blame, secrets
from ..errors.blame import is_project_code
from ..results import UsageError
from .records import optional

#: The module name under which a fresh process imports the script that was `__main__`.
_MAIN_ALIAS = "__tfcompat_main__"

#: With isolation="none", the objects that references stand for, by `id()`. Otherwise None.
#: Nothing has to be imported in that mode, so local classes and lambdas work too.
_live_objects: dict[int, object] | None = None


@dataclass(frozen=True)
class Reference:
    """Where another process finds a module, or a class, function or object in it."""

    module: str = ""
    #: The module's file. None for a library, which is imported by its name alone.
    file: Optional[str] = None
    #: The dotted name within the module. It is empty for the module itself.
    name: str = ""
    #: For a `functools.partial`: its arguments, as `as_json` encodes them.
    partial: Any = optional()
    #: With isolation="none": the object's `id()`, and what an error message should call it.
    live: Optional[int] = optional()
    role: Optional[str] = optional()


@contextlib.contextmanager
def kept_alive(enabled: bool) -> Iterator[None]:
    """If `enabled`, references made in the block stand for the objects themselves until it ends."""
    global _live_objects
    previous = _live_objects
    _live_objects = {} if enabled else None
    try:
        yield
    finally:
        _live_objects = previous


def is_importable(target: object) -> bool:
    """Whether a fresh process can find the object. The project's own code needs a file too."""
    if name_of(target) is None:
        return False
    return not is_project_code(target) or bool(_source_file(target))


def refer(target: object, role: str) -> Reference:
    """Refers to a module, a module-level class, function or object, or a partial of one.

    `role` is what an error message calls the target, such as "the builder".
    """
    if _live_objects is not None:
        _live_objects[id(target)] = target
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
    file = _source_file(target) if is_project_code(target) else None
    return Reference(target.__module__, file, name_of(target) or "")


def is_json(value: object) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return True


def as_json(value: object, role: str) -> Any:
    """Encodes arguments or options, so that `from_json` gives back equal values of equal types.

    A value that JSON cannot hold is a UsageError, except with isolation="none". `role` is what
    that error calls the value.
    """
    try:
        json.dumps(value, default=_path_as_text)
    except (TypeError, ValueError) as error:
        if _live_objects is None:
            problem = f"{role} must be JSON values to reach a fresh process ({error})"
            raise UsageError(f'{problem}; or pass isolation="none"') from None
        return {"live": refer(value, role).live, "role": role}
    return _tag_containers(value)


def _path_as_text(value: object) -> str:
    if not isinstance(value, PurePath):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return str(value)


def _tag_containers(value: object) -> object:
    """Marks what JSON alone would lose: tuples, paths, and keys that are no strings."""
    if isinstance(value, PurePath):
        return {"path": str(value)}
    if isinstance(value, dict):
        return {"dict": [[key, _tag_containers(member)] for key, member in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_tag_containers(member) for member in value]}
    if isinstance(value, list):
        return [_tag_containers(member) for member in value]
    return value


def from_json(value: object) -> Any:
    """Decodes what `as_json` returned. A string that `withholding` removed is a UsageError."""
    if isinstance(value, list):
        return [from_json(member) for member in value]
    if not isinstance(value, dict):
        return value
    if "live" in value:
        return resolve(Reference(**value), Path())
    if "withheld" in value:
        problem = f"the bundle does not hold {value['withheld']} that a partial was given"
        raise UsageError(f"{problem}, as it is not in the model's config: run the test instead")
    if "path" in value:
        return Path(from_json(value["path"]))
    if "tuple" in value:
        return tuple(from_json(value["tuple"]))
    return {key: from_json(member) for key, member in value["dict"]}


def withholding(value: object, is_public: Callable[[str], bool]) -> Any:
    """Copies what `as_json` returned, with only the length of each string that is not public."""
    if isinstance(value, str) and not is_public(value):
        return {"withheld": secrets.placeholder(value)}
    if isinstance(value, list):
        return [withholding(member, is_public) for member in value]
    if isinstance(value, dict) and "path" in value:
        return {"path": withholding(value["path"], is_public)}
    if isinstance(value, dict) and "tuple" in value:
        return {"tuple": withholding(value["tuple"], is_public)}
    if isinstance(value, dict) and "dict" in value:
        return {"dict": [[key, withholding(member, is_public)] for key, member in value["dict"]]}
    return value


def resolve(reference: Reference, base: Path) -> Any:
    """Returns the object that a reference stands for. A relative file starts at `base`."""
    if reference.live is not None:
        if _live_objects is None or reference.live not in _live_objects:
            raise UsageError(f'{reference.role} was saved with isolation="none" and has no name')
        return _live_objects[reference.live]
    target = import_module(reference, base)
    for attribute in reference.name.split("."):
        if attribute:
            target = blame.call(getattr, target, attribute)
    if reference.partial is not None:
        arguments, keywords = from_json(reference.partial)
        return functools.partial(target, *arguments, **keywords)
    return target


def import_module(reference: Reference, base: Path) -> Any:
    """Imports the module of a reference: by name if that gives the same file, and else by file.

    A reference to a live object has no module, and gives None.
    """
    if reference.live is not None:
        return None
    name = reference.module
    file = file_of(reference, base)
    if file is None:
        return blame.call(importlib.import_module, name)
    if name == "__main__":
        # Imported as __main__, a script would run its `if __name__ == ...` block again.
        name = _MAIN_ALIAS
    if _is_imported_from(name, file):
        return sys.modules[name]
    if not file.is_file() or _import_would_find(name, file):
        return blame.call(importlib.import_module, name)
    return _import_file(name, file)


def file_of(reference: Reference, base: Path) -> Path | None:
    """The file that stands for the reference's module on this machine, if it names one."""
    if reference.file is None:
        return None
    file = (base / reference.file).resolve()
    if Path(reference.file).is_absolute() and not file.is_file():
        return _in_working_folder(file, reference.module) or file
    return file


def _in_working_folder(file: Path, module: str) -> Path | None:
    """Finds a module's file from another machine in this copy of the project.

    That is the longest end of its path that exists here, and that still holds its packages.
    """
    shortest = module.count(".") + 1 + (file.name == "__init__.py")
    for length in range(len(file.parts) - 1, shortest - 1, -1):
        here = Path(*file.parts[-length:]).resolve()
        if here.is_file():
            return here
    return None


def _is_imported_from(name: str, file: Path) -> bool:
    imported_file = getattr(sys.modules.get(name), "__file__", None) or ""
    return Path(imported_file).resolve() == file


def _import_would_find(name: str, file: Path) -> bool:
    """Whether `import name` would load this file. It imports nothing, so no other module runs."""
    if name in sys.modules:
        return False
    top_name, *inner_names = name.split(".")
    top_module = sys.modules.get(top_name)
    spec = top_module.__spec__ if top_module else importlib.util.find_spec(top_name)
    if spec is None:
        return False
    if not inner_names:
        return spec.origin is not None and Path(spec.origin).resolve() == file
    roots = spec.submodule_search_locations or ()
    candidates = [Path(root, *inner_names).resolve() for root in roots]
    return file.with_suffix("") in candidates or file.parent in candidates


def _import_file(name: str, file: Path) -> ModuleType:
    """Imports a file as the module `name`, after the package that it lies in."""
    package, _, _ = name.rpartition(".")
    package_folder = file.parent
    if file.name == "__init__.py":
        package_folder = package_folder.parent
    package_file = package_folder / "__init__.py"
    if package and package_file.is_file():
        import_module(Reference(package, str(package_file)), package_folder)
        if _is_imported_from(name, file):  # The package has imported it.
            return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        blame.raise_model_fault(ImportError(f"{file} is not a Python module"))
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    blame.call(spec.loader.exec_module, module)
    return module


def name_of(target: object) -> str | None:
    """The dotted name that leads from its module to the target, or None if there is none."""
    if inspect.ismethod(target) and not inspect.isclass(target.__self__):
        return None
    qualified_name = getattr(target, "__qualname__", None)
    if qualified_name is not None and "<" not in qualified_name:
        return str(qualified_name)
    # An instance or a lambda has no usable name of its own, but may be an attribute of its module.
    for name, value in namespace_of(target).items():
        if value is target and name.isidentifier():
            return name
    return None


def _source_file(target: object) -> str | None:
    file = namespace_of(target).get("__file__")
    if file and Path(file).is_file():
        return str(Path(file).resolve())
    return None


def namespace_of(target: object) -> dict[str, Any]:
    """The globals of the module that defines the target.

    They are taken from the target or from one of its methods where possible. `sys.modules` may
    lack the module, or hold another one of the same name, such as another conftest.py.
    """
    module = getattr(target, "__module__", None) or ""
    members = [target]
    for base in getattr(target, "__mro__", ()):
        if base.__module__ == module:
            members.extend(vars(base).values())
    for member in members:
        # Look inside class methods, static methods and `tf.function`s.
        function = getattr(member, "python_function", getattr(member, "__func__", member))
        if inspect.isfunction(function):
            namespace = getattr(inspect.unwrap(function), "__globals__", {})
            if namespace.get("__name__") == module:
                return namespace
    if module in sys.modules:
        return vars(sys.modules[module])
    return {}
