"""Turns an exception from a user's code or from TensorFlow into text for a failure message."""

from __future__ import annotations

import re
import traceback
from types import FrameType

from . import secrets
from .blame import chain, is_project_code, is_standard_library

_MOST_LINES = 24
_LONGEST_LINE = 600
#: Matches the path of a file that is not the project's own.
_LIBRARY_FILE = re.compile(
    r"site-packages|dist-packages|lib.python\d|__autograph|pytest_tfcompat.\w|^<"
)
#: Long passages that are cut from a message. Keras 3 repeats the whole config for each level of
#: the model. TFLite lists the call sites of each op, and then the whole graph.
_DUMPS = re.compile(
    r"(?m)(^| using | Full object )config(=|: )\{.*|<unknown>:0: error: (loc\(.*\): )?"
    r"| Please ensure that components that are Python object instances.*"
    r'|"func\.func"\(\)[\s\S]*'
)
#: A line that names a frame, in a stack trace that TensorFlow has folded into a message.
_STACK_LINE = re.compile(r'\s*(File ".*", line \d+|\S+\.py:\d+(:\d+)?:? |<unknown>:0: note)')
#: What introduces such a stack trace, and means nothing once its frames are gone.
_STACK_HEADING = re.compile(
    r"Traceback \(most recent call last\):| defined at \(most recent call last\):"
    r"|Original stack trace for '.*':|<stack traces unavailable>"
)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


def one_line(error: BaseException) -> str:
    """The type and message of the error, short enough to quote inside a sentence."""
    lines = [line.strip() for line in _message_lines(error)]
    return _shorten(" ".join(lines), 400)


def describe(error: BaseException) -> str:
    """The text of the error, and then the place in the project's code where it was raised."""
    return "\n".join([text_of(error), *place_of(error)])


def text_of(error: BaseException) -> str:
    """The type and message of the error, and those of its first cause unless it quotes them."""
    lines = _message_lines(error)
    first_cause = chain(error)[-1]
    if str(first_cause).strip()[:80] not in str(error):
        lines += ["caused by:", *_message_lines(first_cause)]
    if len(lines) > _MOST_LINES:
        half = _MOST_LINES // 2
        lines = [*lines[:half], "...", *lines[-half:]]
    return "\n".join(_shorten(line, _LONGEST_LINE) for line in lines)


def place_of(error: BaseException) -> list[str]:
    """One line that names the last frame in the project's code, or no line if there is none."""
    frames: list[traceback.FrameSummary] = []
    for link in chain(error):
        frames.extend(traceback.extract_tb(link.__traceback__))
    for frame in reversed(frames):
        if not _LIBRARY_FILE.search(frame.filename):
            return [f"raised at {frame.filename}:{frame.lineno}, in {frame.name}"]
    return []


def all_texts(error: BaseException) -> str:
    """Every exception in the chain as `Type: message`, for the rules of diagnosis to search."""
    texts = [_type_and_message(link) for link in chain(error)]
    return _shorten("\n".join(texts), 200_000)


def raised_in(error: BaseException) -> list[tuple[str, str]]:
    """The project's classes and methods that the error passed through, outermost first."""
    methods = []
    for link in chain(error):
        for frame, _ in traceback.walk_tb(link.__traceback__):
            owner = _class_of_method(frame)
            if is_project_code(owner) and not is_standard_library(frame.f_code.co_filename):
                # AutoGraph puts `tf__` before the name of a method that it has rewritten.
                name = re.sub("^tf__", "", frame.f_code.co_name)
                methods.append((owner.__name__, name))
    return methods


def _class_of_method(frame: FrameType) -> type:
    """The class whose method runs in the frame. It is NoneType for a plain function."""
    cls = frame.f_locals.get("cls")
    # A class method counts only if it is written in the module of its class.
    if isinstance(cls, type) and cls.__module__ == frame.f_globals.get("__name__"):
        return cls
    return type(frame.f_locals.get("self"))


def _message_lines(error: BaseException) -> list[str]:
    """The lines of the message, without dumps, repeats, and the stack traces folded into it."""
    without_dumps = _DUMPS.sub("", _type_and_message(error))
    lines = _STACK_HEADING.sub("", without_dumps).splitlines()
    kept = []
    for line_above, line in zip(["", *lines], lines):
        if not line.strip() or _STACK_LINE.match(line) or _is_library_source(line, line_above):
            continue
        kept.append(line.rstrip())
    return list(dict.fromkeys(kept))


def _is_library_source(line: str, line_above: str) -> bool:
    """Whether a line is the source code that a stack trace quotes below a library's frame."""
    if _indentation(line) <= _indentation(line_above):
        return False
    return bool(_STACK_LINE.match(line_above) and _LIBRARY_FILE.search(line_above))


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _type_and_message(error: BaseException) -> str:
    """`Type: message`, without colours and without the model's secrets."""
    message = secrets.scrubbed(_COLOUR_CODE.sub("", str(error)))
    return f"{type(error).__name__}: {message}"


def _shorten(text: str, limit: int) -> str:
    """Cuts the middle out of a text that is longer than `limit`."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} ... {text[-half:]}"
