"""Refuses to write a file outside the bundle, through Python, TensorFlow or HDF5."""

from __future__ import annotations

import builtins
import contextlib
import functools
import io
import os
import sys
import tempfile
import threading
import weakref
from typing import Any, Callable, Iterator
from unittest import mock

import tensorflow as tf

from ... import internals
from ...bundle.confinement import Confinement
from ...results import SetupError
from ...subjects import graphs
from . import callers

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
#: By audit event: the places of the paths that it changes, and of the folder they are relative to.
_EVENTS: dict[str, tuple[tuple[int, ...], int | None]] = {
    "os.remove": ((0,), 1),
    "os.rmdir": ((0,), 1),
    "os.mkdir": ((0,), 2),
    "os.rename": ((0, 1), 2),
    "os.link": ((1,), 3),
    "os.symlink": ((1,), 2),
    "os.truncate": ((0,), None),
    "os.chmod": ((0,), 2),
    "shutil.rmtree": ((0,), None),
    "sqlite3.connect": ((0,), None),
}
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn")
#: The functions behind `tf.io.gfile`, with the places of the paths that each changes.
_GFILE = {
    "WritableFile": (0,),
    "DeleteFile": (0,),
    "DeleteRecursively": (0,),
    "CreateDir": (0,),
    "RecursivelyCreateDir": (0,),
    "CopyFile": (1,),
    "RenameFile": (0, 1),
}
_MAY_WRITE = {*graphs.FILE_OPS, "PrintV2", "CacheDataset", "CacheDatasetV2"}
_NO_FILES = ("ram://", ":memory:", "/dev/null", "/dev/stdout", "/dev/stderr", "/proc/")


class _Fence:
    def __init__(self, confinement: Confinement) -> None:
        self._packages, self._writable = confinement.packages, tuple(confinement.writable)
        #: What was refused, each in words that complete "it ...".
        self.refused: list[str] = []
        # A test's own threads go on with their work. TensorFlow's show up as dummy threads.
        dummy = internals.DUMMY_THREAD.get(threading)
        running = (thread for thread in threading.enumerate() if not isinstance(thread, dummy))
        self._others = {thread.ident for thread in running} - {threading.get_ident()}
        self._written_by: weakref.WeakKeyDictionary[Any, str | None] = weakref.WeakKeyDictionary()

    def refuse(self, deed: str) -> None:
        if threading.get_ident() not in self._others:
            self.refused.append(deed)
            raise PermissionError(f"the code under check {deed}")

    def check_path(self, path: Any) -> None:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return  # A descriptor, or a stream.
        given = os.fsdecode(path)
        if not given or given.startswith(_NO_FILES):
            return
        real = given if "://" in given else os.path.realpath(given)
        is_allowed = real.startswith(self._writable) or "__pycache__" in real
        if not (is_allowed or callers.is_importing_other_than(self._packages)):
            self.refuse(f"writes {real}")

    def check_new_folder(self, path: Any) -> None:
        if not os.path.isdir(path):
            self.check_path(path)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & _WRITING_FLAGS:
            self.check_path(arguments[0])
        elif event in _EVENTS:
            places, folder = _EVENTS[event]
            # `rmtree` goes by descriptors of folders, and has had an event of its own.
            if folder is None or arguments[folder] in (None, -1):
                check = self.check_new_folder if event == "os.mkdir" else self.check_path
                for place in places:
                    check(arguments[place])
        elif event in _PROGRAMS:
            self._check_program(arguments[0])

    def _check_program(self, program: Any) -> None:
        # A package may ask git for its version as it is imported.
        if callers.is_called_by(self._packages) and not callers.is_importing():
            self.refuse(f"runs {program!r}, which may write any file")

    def check_eager_op(self, *arguments: Any) -> None:
        """Versions differ in what comes before the op's type, and its inputs follow its name."""
        for place, op in enumerate(arguments[:3]):
            if isinstance(op, str) and op in _MAY_WRITE:
                self._check_op(op, _strings(arguments[place + 2 :]))

    def _check_op(self, op: str, strings: list[str]) -> None:
        if op == "PrintV2":
            if "output_stream" in strings[:-1]:
                stream = strings[strings.index("output_stream") + 1]
                if stream.startswith(graphs.PRINTS_TO_FILE):
                    self.check_path(stream[len(graphs.PRINTS_TO_FILE) :])
        elif strings and not (op.startswith("Write") and op.endswith("Summary")):
            self.check_path(strings[0])
        else:
            self.refuse(f"writes a file, with the op {op}")

    def check_function(self, function: Any, *arguments: Any) -> None:
        """Saving runs a function of TensorFlow's own, whose path is the bundle's."""
        graph = function.graph
        if graph not in self._written_by:
            self._written_by[graph] = graphs.written_file(graph.as_graph_def(), graphs.SAVING_OPS)
        if self._written_by[graph]:
            self.refuse(f"writes {self._written_by[graph]}")


_fences: list[_Fence] = []


@contextlib.contextmanager
def refused(confinement: Confinement) -> Iterator[None]:
    """Raises `SetupError` if the block has tried to write, even if it caught the first error."""
    tempfile.gettempdir()  # Its first call writes a file, to see whether it can.
    fence = _Fence(confinement)
    try:
        with contextlib.ExitStack() as undo:
            for patch in _patches(fence):
                undo.enter_context(patch)
            _fences.append(fence)
            undo.callback(_fences.remove, fence)
            yield
    except Exception:
        if not fence.refused:
            raise
    if fence.refused:
        problem = f"it {fence.refused[0]}, and discovery writes nothing outside its bundles"
        raise SetupError(f"{problem}: check it with tf_roundtrip instead")


def _patches(fence: _Fence) -> Iterator[Any]:
    if hasattr(sys, "addaudithook"):
        _add_audit_hook()
    else:
        yield from _in_place_of_audit_hook(fence)
    for module in internals.EAGER_OP.holders():
        yield _checked(module, internals.EAGER_OP.names[0], fence.check_eager_op)
    for module in internals.CONCRETE_FUNCTION.holders():
        kind = internals.CONCRETE_FUNCTION.get(module)
        yield _checked(kind, internals.RUN_FUNCTION.names[0], fence.check_function)
    for module in internals.FILE_SYSTEM.holders():
        for name, places in _GFILE.items():
            check = fence.check_new_folder if name.endswith("CreateDir") else fence.check_path
            yield _checked(internals.FILE_SYSTEM.get(module), name, _at(places, check))

    def check_records(writer: Any, path: Any, *more: Any, **options: Any) -> None:
        fence.check_path(path)

    yield _checked(tf.io.TFRecordWriter, "__init__", check_records, with_keywords=True)
    if "h5py" in sys.modules:

        def check_h5(file: Any, name: Any, mode: str = "r", *more: Any, **options: Any) -> None:
            if mode != "r":
                fence.check_path(name)

        yield _checked(sys.modules["h5py"].File, "__init__", check_h5, with_keywords=True)


@functools.lru_cache(maxsize=None)
def _add_audit_hook() -> None:
    """Once, since Python cannot remove one."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if _fences:
            _fences[-1].audit(event, arguments)

    sys.addaudithook(audit)


def _in_place_of_audit_hook(fence: _Fence) -> Iterator[Any]:
    """For Python 3.7."""

    def check_open(file: Any, mode: str = "r", *more: Any, **options: Any) -> None:
        if set(mode) & set("wax+"):
            fence.check_path(file)

    def check_relative(path: Any, *more: Any, **options: Any) -> None:
        if options.get("dir_fd") is None:
            for changed in (path, *more):
                fence.check_path(changed)

    for module in (builtins, io):
        yield _checked(module, "open", check_open, with_keywords=True)
    for name in ("remove", "unlink", "rename", "replace", "rmdir"):
        yield _checked(os, name, check_relative, with_keywords=True)


def _checked(owner: Any, name: str, check: Callable[..., None], with_keywords: bool = False) -> Any:
    """A patch that has `check` see the arguments of each call first."""
    original = getattr(owner, name)

    def checking(*args: Any, **kwargs: Any) -> Any:
        check(*args, **(kwargs if with_keywords else {}))
        return original(*args, **kwargs)

    internals.AUTOGRAPH_MARK.set(checking, None)
    return mock.patch.object(owner, name, checking)


def _at(places: tuple[int, ...], check: Callable[[Any], None]) -> Callable[..., None]:
    def check_each(*arguments: Any) -> None:
        for place in places:
            check(arguments[place])

    return check_each


def _strings(arguments: Any) -> list[str]:
    found = []
    for value in tf.nest.flatten(arguments):
        if isinstance(value, tf.Tensor) and value.dtype == tf.string:
            found += [os.fsdecode(item) for item in tf.reshape(value, [-1]).numpy()[:1]]
        elif isinstance(value, (str, bytes)):
            found.append(os.fsdecode(value))
    return found
