"""Spells an option in a message as its reader would write it.

A test passes `allow=["serving"]`, a command takes `--allow=serving`, and a file of `--tf-models`
has its options in pyproject.toml. A message that names an option asks this module for the words.
"""

from __future__ import annotations

import contextlib
import contextvars
import enum
import json
from typing import Iterator


class Dialect(str, enum.Enum):
    ARGUMENTS = "arguments"
    FLAGS = "flags"
    OVERRIDES = "overrides"


#: What a message calls the place where a file's own options stand.
OVERRIDES_TABLE = "[[tool.tfcompat.overrides]]"

_dialect = contextvars.ContextVar("dialect", default=Dialect.ARGUMENTS)


def current() -> Dialect:
    return _dialect.get()


@contextlib.contextmanager
def speaking(dialect: Dialect) -> Iterator[None]:
    """Words the messages that the block makes in that dialect."""
    token = _dialect.set(dialect)
    try:
        yield
    finally:
        _dialect.reset(token)


def name(option: str) -> str:
    """Returns `load_in` or `--load-in`."""
    if current() is Dialect.FLAGS:
        return "--" + option.replace("_", "-")
    return option


def given(option: str, value: object) -> str:
    """Returns `method="encode"`, `--method=encode` or `method = "encode"`."""
    if current() is Dialect.OVERRIDES:
        return f"{option} = {json.dumps(value, ensure_ascii=False)}"
    if current() is Dialect.ARGUMENTS:
        return f"{option}={value if value is True else json.dumps(value, ensure_ascii=False)}"
    if value is True:
        return name(option)
    words = value if isinstance(value, list) else [value]
    return f"{name(option)}={','.join(map(str, words))}"


def advice(option: str, value: object) -> str:
    """Tells the reader to give the option, as in `pass --allow=serving`."""
    if current() is Dialect.OVERRIDES:
        return f"set {given(option, value)} in {OVERRIDES_TABLE}"
    return f"pass {given(option, value)}"


def to_allow(*ids: str) -> str:
    return advice("allow", list(ids))


def to_give_inputs() -> str:
    if current() is Dialect.ARGUMENTS:
        return "pass inputs"
    return advice("inputs", "FILE.npz")


def run_flag(option: str) -> str:
    """Returns a flag that pytest and the commands both have: `--tf-timeout` or `--timeout`."""
    prefix = "--" if current() is Dialect.FLAGS else "--tf-"
    return prefix + option.replace("_", "-")
