"""Keeps a model's private strings out of what a check prints and stores.

A string is private if the model holds it outside its config, where it may be a token or a
password. `subjects/description/privacy.py` finds such strings, and this module hides them.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import hashlib
import re
from typing import Callable, Collection, Iterator, NamedTuple

# In running text, a short string may just be a word of the sentence, so it is left alone. A string
# of only letters and underscores must be longer still to be hidden.
_SHORTEST_SECRET = 6
_SHORTEST_SECRET_WORD = 16
#: The hash at the end of a `Withheld`.
_DIGEST = re.compile(r"#[0-9a-f]{16}#")
#: A string literal: its quote, its body, and its closing quote or the `...` of a text cut short.
_LITERAL = re.compile(r"""b?(['"])((?:\\.|(?!\1)[^\\\n])*?)(\1|\.\.\.$)""")


class Strings(NamedTuple):
    """What is known about the strings of one model."""

    #: Tells whether a string may be shown.
    is_public: Callable[[str], bool]
    #: The strings that the model holds and that may not be shown.
    private: Collection[str]


class Withheld(str):
    """Stands for a secret inside a value. It ends in a hash, so that a changed secret shows."""

    def __new__(cls, secret: str | bytes) -> Withheld:
        raw = secret.encode(errors="replace") if isinstance(secret, str) else secret
        digest = hashlib.sha256(raw).hexdigest()[:16]
        return super().__new__(cls, f"{placeholder(secret)}#{digest}#")

    def __repr__(self) -> str:
        return str(self)


def placeholder(secret: str | bytes) -> str:
    """What a message shows in place of a secret."""
    if len(secret) == 1:
        return "<a string of 1 character>"
    return f"<a string of {len(secret)} characters>"


def without_digests(text: str) -> str:
    """Removes the hash of each `Withheld` from a text that people will read."""
    return _DIGEST.sub("", text)


#: For each model of the running check, the function that finds its strings.
_finders: contextvars.ContextVar[list[Callable[[], Strings]]] = contextvars.ContextVar("finders")


@contextlib.contextmanager
def guarding() -> Iterator[None]:
    """Wraps a check. Inside it, `guard` adds each model whose secrets must be hidden."""
    token = _finders.set([])
    try:
        yield
    finally:
        _finders.reset(token)


def guard(find_strings: Callable[[], Strings]) -> None:
    """Adds a model to the running check.

    `find_strings` is called when a text first needs it, which never happens in a passing check.
    """
    _finders.get([]).append(functools.lru_cache(maxsize=None)(find_strings))


def is_public(string: str) -> bool:
    """Whether any model of the running check allows the string to be shown."""
    return any(find_strings().is_public(string) for find_strings in _finders.get([]))


def private() -> set[str]:
    """The private strings of all the models of the running check."""
    strings: set[str] = set()
    for find_strings in _finders.get([]):
        strings.update(find_strings().private)
    return strings


def scrubbed(text: str) -> str:
    """Hides the private strings in running text, such as the message of an exception."""
    if not text:
        return text
    # The longest come first, since one secret may contain another.
    for secret in sorted(private(), key=len, reverse=True):
        if _may_be_a_word(secret):
            continue
        text = text.replace(secret, placeholder(secret))
        text = text.replace(_escaped(secret), placeholder(secret))
    return text


def _may_be_a_word(secret: str) -> bool:
    if re.fullmatch(r"[A-Za-z_]+", secret):
        return len(secret) < _SHORTEST_SECRET_WORD
    return len(secret) < _SHORTEST_SECRET


def _escaped(secret: str) -> str:
    """The secret as it stands between the quotes of its `repr`."""
    return repr(secret)[1:-1]


def with_literals_replaced(
    source: str, secrets: Collection[str], replacement: Callable[[str], str]
) -> str:
    """Hides secrets in Python source or in a `repr`, where each of them stands in quotes.

    `replacement(secret)` takes the place of the whole literal, quotes included.
    """
    secrets_by_body = {_escaped(secret): secret for secret in secrets}
    if not secrets_by_body:
        return source

    def replace(literal: re.Match[str]) -> str:
        quote, body, ending = literal.groups()
        if body in secrets_by_body:
            return replacement(secrets_by_body[body])
        is_cut_short = ending != quote
        if is_cut_short and body:
            for whole_body, secret in secrets_by_body.items():
                if whole_body.startswith(body):
                    return f"{replacement(secret)}..."
        return literal[0]

    return _LITERAL.sub(replace, source)


class StandIns:
    """Replaces secrets in code that must still run.

    Called with a secret, it returns the literal of a harmless string of the same length. Equal
    secrets get equal strings, and different secrets different ones.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, secret: str) -> str:
        number = self._numbers.setdefault(secret, len(self._numbers))
        return repr(str(number).rjust(len(secret), "x"))
