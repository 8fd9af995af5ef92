"""Users' text, made safe for a terminal."""

from __future__ import annotations


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    """As `printable`, but for a text whose line breaks and indentation are meant."""
    return "\n".join(printable(line.expandtabs(4)) for line in text.split("\n"))
