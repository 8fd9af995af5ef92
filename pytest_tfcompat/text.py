"""Makes text that comes from users' code safe to show in a terminal."""

from __future__ import annotations


def printable(text: str) -> str:
    """Escapes every character that a terminal would obey, line breaks included."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def printable_lines(text: str) -> str:
    """Like `printable`, but keeps the line breaks and the indentation."""
    return "\n".join(printable(line.expandtabs(4)) for line in text.split("\n"))


def _printable_character(character: str) -> str:
    if character.isprintable():
        return character
    return character.encode("unicode_escape").decode()
