"""An exception from a user's code or from TensorFlow, as text that fits a failure message."""

from __future__ import annotations

import re
import traceback
from typing import Any

from . import secrets
from .blame import chain, is_project_code

_MOST_LINES = 24
_LONGEST_LINE = 600
_LIBRARY_FILE = re.compile(
    r"site-packages|dist-packages|lib.python\d|__autograph|pytest_tfcompat.\w|^<"
)
# Keras 3 repeats the whole config for each level of the model, and TFLite each op's call sites
# and the whole graph.
_DUMPS = re.compile(
    r"(?m)(^| using | Full object )config(=|: )\{.*|<unknown>:0: error: (loc\(.*\): )?"
    r"| Please ensure that components that are Python object instances.*"
    r'|"func\.func"\(\)[\s\S]*'
)
_STACK_LINE = re.compile(r'\s*(File ".*", line \d+|\S+\.py:\d+(:\d+)?:? |<unknown>:0: note)')


def one_line(error: BaseException) -> str:
    lines = [line.strip() for line in _lines(error)]
    return _shorten(" ".join(lines), 400)


def describe(error: BaseException) -> str:
    return "\n".join([text_of(error), *place_of(error)])


def text_of(error: BaseException) -> str:
    lines = _lines(error)
    root = chain(error)[-1]
    if str(root).strip()[:80] not in str(error):
        lines += ["caused by:", *_lines(root)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = ["..."]
    return "\n".join(_shorten(line, _LONGEST_LINE) for line in lines)


def place_of(error: BaseException) -> list[str]:
    """A line that names the last frame of the project's, if there is one."""
    frames = [frame for link in chain(error) for frame in traceback.extract_tb(link.__traceback__)]
    own = [frame for frame in frames if not _LIBRARY_FILE.search(frame.filename)]
    return [f"raised at {frame.filename}:{frame.lineno}, in {frame.name}" for frame in own[-1:]]


def all_texts(error: BaseException) -> str:
    """Every exception in the chain, as `Type: text`, for diagnosis to search."""
    texts = (f"{type(link).__name__}: {_plain(link)}" for link in chain(error))
    return _shorten("\n".join(texts), 200_000)


def raised_in(error: BaseException) -> list[tuple[str, str]]:
    """The project's classes and methods that the error passed through, outermost first."""
    frames = [frame for link in chain(error) for frame, _ in traceback.walk_tb(link.__traceback__)]
    # AutoGraph puts `tf__` before the name of a method that it has rewritten.
    methods = (re.sub("^tf__", "", frame.f_code.co_name) for frame in frames)
    owners = zip(map(_owner, frames), methods)
    return [(owner.__name__, method) for owner, method in owners if is_project_code(owner)]


def _owner(frame: Any) -> type:
    kind = frame.f_locals.get("cls")
    is_own_classmethod = isinstance(kind, type) and kind.__module__ == frame.f_globals.get(
        "__name__"
    )
    return kind if is_own_classmethod else type(frame.f_locals.get("self"))


def _lines(error: BaseException) -> list[str]:
    """The message without the stack traces that TensorFlow folds into it."""
    text = _DUMPS.sub("", f"{type(error).__name__}: {_plain(error)}")
    lines = text.splitlines()
    kept = [
        line.rstrip()
        for above, line in zip(["", *lines], lines)
        if line.strip() and not _STACK_LINE.match(line) and not _is_library_source(line, above)
    ]
    return list(dict.fromkeys(kept))


def _is_library_source(line: str, above: str) -> bool:
    is_indented = len(line) - len(line.lstrip()) > len(above) - len(above.lstrip())
    return bool(is_indented and _STACK_LINE.match(above) and _LIBRARY_FILE.search(above))


def _plain(error: BaseException) -> str:
    return secrets.scrubbed(re.sub(r"\x1b\[[\d;]*m", "", str(error)))


def _shorten(text: str, limit: int) -> str:
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]} ... {text[-half:]}"
