"""Refuses to write a file outside the check's own folders, through Python, TensorFlow or HDF5.

An audit hook sees Python's own writes. TensorFlow and HDF5 write from C, so the Python functions
that lead there are patched.
"""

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
from typing import TYPE_CHECKING, Any, Callable, ContextManager, Iterable, Iterator, NamedTuple
from unittest import mock

import tensorflow as tf

from ... import internals
from ...bundle.confinement import Confinement
from ...results import SetupError
from .. import graphs
from . import callers

if TYPE_CHECKING:
    from ...bundle.tree import Tree


class _Positions(NamedTuple):
    """Where an audit event has its paths among its arguments."""

    #: The paths that the event changes.
    paths: tuple[int, ...]
    #: The descriptor of the folder that the paths are relative to, if the event has one.
    dir_fd: int | None = None


_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
#: The audit events that change a file or folder, apart from `open`.
_AUDIT_EVENTS = {
    "os.remove": _Positions(paths=(0,), dir_fd=1),
    "os.rmdir": _Positions(paths=(0,), dir_fd=1),
    "os.mkdir": _Positions(paths=(0,), dir_fd=2),
    "os.rename": _Positions(paths=(0, 1), dir_fd=2),
    "os.link": _Positions(paths=(1,), dir_fd=3),
    "os.symlink": _Positions(paths=(1,), dir_fd=2),
    "os.truncate": _Positions(paths=(0,)),
    "os.chmod": _Positions(paths=(0,), dir_fd=2),
    "shutil.rmtree": _Positions(paths=(0,)),
    "sqlite3.connect": _Positions(paths=(0,)),
}
#: The audit events that start a program.
_PROGRAM_EVENTS = ("subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn")
#: The functions behind `tf.io.gfile`, with the positions of the paths that each changes.
_GFILE_FUNCTIONS = {
    "WritableFile": (0,),
    "DeleteFile": (0,),
    "DeleteRecursively": (0,),
    "CreateDir": (0,),
    "RecursivelyCreateDir": (0,),
    "CopyFile": (1,),
    "RenameFile": (0, 1),
}
_OPS_THAT_MAY_WRITE = {*graphs.FILE_OPS, "PrintV2", "CacheDataset", "CacheDatasetV2"}
#: A path that starts with one of these is no file on disk.
_NOT_ON_DISK = ("ram://", ":memory:", "/dev/null", "/dev/stdout", "/dev/stderr", "/proc/")


class _WriteGuard:
    """Decides about each attempt to write, and remembers those that it has refused."""

    def __init__(self, may_write: Callable[[str], bool], packages: list[str]) -> None:
        self._may_write, self._packages = may_write, packages
        #: Whether the block has made a writer of summaries, in a folder that it may write.
        self._has_summary_writer = False
        #: Each refused action, in words that complete the sentence "it ...".
        self.refused: list[str] = []
        #: The test's own threads, which may go on with their work.
        self._exempt_threads = _other_python_threads()
        #: By graph: what it writes, in words, or None if it writes nothing.
        self._written_files: weakref.WeakKeyDictionary[tf.Graph, str | None]
        self._written_files = weakref.WeakKeyDictionary()

    def refuse(self, action: str) -> None:
        if threading.get_ident() not in self._exempt_threads:
            self.refused.append(action)
            raise PermissionError(f"the code under check {action}")

    def check_path(self, path: object) -> None:
        """Refuse to write the path, unless that is allowed."""
        if not isinstance(path, (str, bytes, os.PathLike)):
            return  # It is a descriptor or a stream.
        name = os.fsdecode(path)
        if not name or name.startswith(_NOT_ON_DISK):
            return
        real_path = name if "://" in name else os.path.realpath(name)
        if self._may_write(real_path) or "__pycache__" in real_path:
            return
        # A library may set up its cache while it is imported.
        if callers.is_importing_other_than(self._packages):
            return
        self.refuse(f"writes {real_path}")

    def check_new_folder(self, path: str | bytes | os.PathLike[str]) -> None:
        if not os.path.isdir(path):
            self.check_path(path)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Check one event of Python's audit hook."""
        if event == "open":
            if arguments[2] & _WRITING_FLAGS:
                self.check_path(arguments[0])
        elif event in _AUDIT_EVENTS:
            self._check_file_event(event, arguments)
        elif event in _PROGRAM_EVENTS:
            self._check_program(arguments[0])

    def _check_file_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        positions = _AUDIT_EVENTS[event]
        # `shutil.rmtree` names files relative to a folder's descriptor. Its own event, with the
        # whole path, has been checked by then.
        if positions.dir_fd is not None and arguments[positions.dir_fd] not in (None, -1):
            return
        for position in positions.paths:
            if event == "os.mkdir":
                self.check_new_folder(arguments[position])
            else:
                self.check_path(arguments[position])

    def _check_program(self, program: object) -> None:
        # A package may ask git for its version while it is imported.
        if callers.is_called_by(self._packages) and not callers.is_importing():
            self.refuse(f"runs {program!r}, which may write any file")

    def check_eager_op(self, *arguments: object) -> None:
        """Check the arguments with which TensorFlow executes an op eagerly.

        Versions differ in what comes before the op's type, so it is looked for among the first
        three. The op's name follows its type, and its inputs follow the name.
        """
        for position, op_type in enumerate(arguments[:3]):
            if isinstance(op_type, str) and op_type in _OPS_THAT_MAY_WRITE:
                self._check_op(op_type, _strings_in(arguments[position + 2 :]))

    def _check_op(self, op_type: str, strings: list[str]) -> None:
        writes_summary = op_type.startswith("Write") and op_type.endswith("Summary")
        if op_type == "PrintV2":
            self._check_print(strings)
        elif strings and not writes_summary:
            self.check_path(strings[0])
            self._has_summary_writer |= op_type == "CreateSummaryFileWriter"
        elif not (writes_summary and self._has_summary_writer):
            self.refuse(f"writes a file, with the op {op_type}")

    def _check_print(self, strings: list[str]) -> None:
        """Check `tf.print`, whose `output_stream` attribute may name a file."""
        if "output_stream" not in strings[:-1]:
            return
        stream = strings[strings.index("output_stream") + 1]
        if stream.startswith(graphs.PRINTS_TO_FILE):
            self.check_path(stream[len(graphs.PRINTS_TO_FILE) :])

    def check_function(
        self, function: tf.types.experimental.ConcreteFunction, *arguments: object
    ) -> None:
        """Refuse to run a concrete function whose graph writes a file.

        The ops that save are let through: saving runs a function of TensorFlow's own, whose path
        is the bundle's.
        """
        graph = function.graph
        if graph not in self._written_files:
            graph_def = graph.as_graph_def()
            self._written_files[graph] = graphs.written_file(graph_def, graphs.SAVING_OPS)
        written_file = self._written_files[graph]
        if written_file:
            self.refuse(f"writes {written_file}")


#: The guards of the `allowed_only` blocks that are running, innermost last.
_active_guards: list[_WriteGuard] = []


def refused(confinement: Confinement) -> ContextManager[None]:
    """Allow only the writes that discovery's confinement allows."""
    writable = tuple(confinement.writable)
    refusal = (
        "it {action}, and discovery writes nothing outside its bundles: check it with"
        " tf_roundtrip instead"
    )
    return allowed_only(lambda path: path.startswith(writable), refusal, confinement.packages)


@contextlib.contextmanager
def allowed_only(
    may_write: Callable[[str], bool], refusal: str, packages: Iterable[str] = ()
) -> Iterator[None]:
    """Make each write in the block raise `PermissionError`, unless `may_write` its real path.

    The `packages` may start no program either. If the block has tried to write, even if it caught
    that first error, this raises `SetupError` with the `refusal`, whose `{action}` is filled in.
    """
    tempfile.gettempdir()  # Its first call writes a file, to see whether it can.
    guard = _WriteGuard(may_write, list(packages))
    try:
        with contextlib.ExitStack() as undo:
            for patch in _patches(guard):
                undo.enter_context(patch)
            _active_guards.append(guard)
            undo.callback(_active_guards.remove, guard)
            yield
    except Exception:
        if not guard.refused:
            raise
    if guard.refused:
        raise SetupError(refusal.format(action=guard.refused[0]))


def _other_python_threads() -> set[int | None]:
    """Return the ids of the other running threads, without TensorFlow's, which are dummies."""
    dummy_thread = internals.DUMMY_THREAD.get(threading)
    threads = threading.enumerate()
    ids = {thread.ident for thread in threads if not isinstance(thread, dummy_thread)}
    return ids - {threading.get_ident()}


def _patches(guard: _WriteGuard) -> Iterator[ContextManager[object]]:
    """Yield the patches that show the guard every way of writing that it knows."""
    if hasattr(sys, "addaudithook"):
        _add_audit_hook()
    else:
        yield from _python_37_patches(guard)
    yield from _tensorflow_patches(guard)
    if "h5py" in sys.modules:
        yield _h5py_patch(guard)


@functools.lru_cache(maxsize=None)
def _add_audit_hook() -> None:
    """Add the hook only once, since Python cannot remove it."""

    def audit(event: str, arguments: tuple[object, ...]) -> None:
        if _active_guards:
            _active_guards[-1].audit(event, arguments)

    sys.addaudithook(audit)


def _python_37_patches(guard: _WriteGuard) -> Iterator[ContextManager[object]]:
    """Yield patches of Python's own functions, since Python 3.7 has no audit hook."""

    def check_open(file: object, mode: str = "r", *args: Any, **kwargs: Any) -> None:
        if set(mode) & set("wax+"):
            guard.check_path(file)

    def check_paths(path: object, *other_paths: object, **kwargs: Any) -> None:
        if kwargs.get("dir_fd") is None:
            for changed_path in (path, *other_paths):
                guard.check_path(changed_path)

    for module in (builtins, io):
        yield _check_before(module, "open", check_open, with_keywords=True)
    for name in ("remove", "unlink", "rename", "replace", "rmdir"):
        yield _check_before(os, name, check_paths, with_keywords=True)


def _tensorflow_patches(guard: _WriteGuard) -> Iterator[ContextManager[object]]:
    """Yield patches of eager ops, concrete functions, `tf.io.gfile` and `TFRecordWriter`."""
    for module in internals.EAGER_OP.holders():
        yield _check_before(module, internals.EAGER_OP.names[0], guard.check_eager_op)

    for module in internals.CONCRETE_FUNCTION.holders():
        function_class = internals.CONCRETE_FUNCTION.get(module)
        yield _check_before(function_class, internals.RUN_FUNCTION.names[0], guard.check_function)

    for module in internals.FILE_SYSTEM.holders():
        file_system = internals.FILE_SYSTEM.get(module)
        for name in _GFILE_FUNCTIONS:
            yield _gfile_patch(guard, file_system, name)

    def check_record_writer(writer: object, path: object, *args: Any, **kwargs: Any) -> None:
        guard.check_path(path)

    yield _check_before(tf.io.TFRecordWriter, "__init__", check_record_writer, with_keywords=True)


def _gfile_patch(guard: _WriteGuard, file_system: object, name: str) -> ContextManager[object]:
    def check_paths(*arguments: Any) -> None:
        for position in _GFILE_FUNCTIONS[name]:
            if name.endswith("CreateDir"):
                guard.check_new_folder(arguments[position])
            else:
                guard.check_path(arguments[position])

    return _check_before(file_system, name, check_paths)


def _h5py_patch(guard: _WriteGuard) -> ContextManager[object]:
    def check_file(file: object, name: object, mode: str = "r", *args: Any, **kwargs: Any) -> None:
        if mode != "r":
            guard.check_path(name)

    return _check_before(sys.modules["h5py"].File, "__init__", check_file, with_keywords=True)


def _check_before(
    owner: object, name: str, check: Callable[..., None], with_keywords: bool = False
) -> ContextManager[object]:
    """Return a patch that passes the arguments of each call of `owner.name` to `check` first.

    `check` gets the keyword arguments only if `with_keywords` is true.
    """
    original = getattr(owner, name)

    def checking(*args: Any, **kwargs: Any) -> object:
        if with_keywords:
            check(*args, **kwargs)
        else:
            check(*args)
        return original(*args, **kwargs)

    internals.AUTOGRAPH_MARK.set(checking, None)
    return mock.patch.object(owner, name, checking)


def _strings_in(arguments: Tree) -> list[str]:
    """Return the strings among an op's arguments. A string tensor gives only its first element."""
    strings = []
    for value in tf.nest.flatten(arguments):
        if isinstance(value, tf.Tensor) and value.dtype == tf.string:
            elements = tf.reshape(value, [-1]).numpy()
            if len(elements) > 0:
                strings.append(os.fsdecode(elements[0]))
        elif isinstance(value, (str, bytes)):
            strings.append(os.fsdecode(value))
    return strings
