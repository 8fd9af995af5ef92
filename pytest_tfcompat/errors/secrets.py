"""Keeps a string that a model holds outside its config out of what a check prints and stores.

Such a string may be a token or a password. `subjects/description/privacy.py` finds them.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import hashlib
import re
from typing import Callable, Collection, Iterator, NamedTuple

#: In running text, a shorter string, or a plain word below the second length, is just a word.
_SHORTEST, _SHORTEST_WORD = 6, 16
_DIGEST = re.compile(r"#[0-9a-f]{16}#")
#: A quoted string, which may be cut short by the end of the text.
_LITERAL = re.compile(r"""b?(['"])((?:\\.|(?!\1)[^\\\n])*?)(\1|\.\.\.$)""")


class Strings(NamedTuple):
    """What is known of one model's strings."""

    is_public: Callable[[str], bool]
    private: Collection[str]


class Withheld(str):
    """Stands for a string inside a value. Its `repr` has a digest, so that a change shows."""

    def __new__(cls, secret: str | bytes) -> Withheld:
        raw = secret.encode(errors="replace") if isinstance(secret, str) else secret
        return super().__new__(cls, f"{described(secret)}#{hashlib.sha256(raw).hexdigest()[:16]}#")

    def __repr__(self) -> str:
        return str(self)


def described(secret: str | bytes) -> str:
    return f"<a string of {len(secret)} character{'' if len(secret) == 1 else 's'}>"


def without_digests(text: str) -> str:
    return _DIGEST.sub("", text)


_models: contextvars.ContextVar[list[Callable[[], Strings]]] = contextvars.ContextVar("models")


@contextlib.contextmanager
def guarding() -> Iterator[None]:
    """Around a check. Each model that it meets is added with `guard`."""
    token = _models.set([])
    try:
        yield
    finally:
        _models.reset(token)


def guard(find_strings: Callable[[], Strings]) -> None:
    """`find_strings` runs only once a text needs it, which in a passing check none does."""
    _models.get([]).append(functools.lru_cache(maxsize=None)(find_strings))


def is_public(string: str) -> bool:
    return any(find().is_public(string) for find in _models.get([]))


def private() -> set[str]:
    return {string for find in _models.get([]) for string in find().private}


def scrubbed(text: str) -> str:
    """For running text, such as an exception's."""
    if not text:
        return text
    for secret in sorted(private(), key=len, reverse=True):
        is_word = re.fullmatch(r"[A-Za-z_]+", secret) and len(secret) < _SHORTEST_WORD
        if len(secret) >= _SHORTEST and not is_word:
            text = text.replace(secret, described(secret))
            text = text.replace(repr(secret)[1:-1], described(secret))
    return text


def with_literals_replaced(
    source: str, secrets: Collection[str], replacement: Callable[[str], str]
) -> str:
    """For Python source or a `repr`, in which each secret stands in quotes."""
    by_body = {repr(secret)[1:-1]: secret for secret in secrets}

    def replace(literal: re.Match[str]) -> str:
        quote, body, ending = literal.groups()
        if body in by_body:
            return replacement(by_body[body])
        if ending != quote and body:
            for whole, secret in by_body.items():
                if whole.startswith(body):
                    return f"{replacement(secret)}..."
        return literal[0]

    return _LITERAL.sub(replace, source) if by_body else source


class StandIns:
    """For code that must run: gives each secret another string of its length, in quotes."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, secret: str) -> str:
        number = self._numbers.setdefault(secret, len(self._numbers))
        return repr(str(number).rjust(len(secret), "x"))
