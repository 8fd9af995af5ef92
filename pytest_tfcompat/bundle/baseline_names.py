"""The names of the folders that hold baselines."""

from __future__ import annotations

import hashlib
import json
import re

ROOT = "__tfcompat__"
#: The folder in `ROOT` for the baselines of saved models. No test module can have this name.
OF_FILES = "saved-models"
_LONGEST_NAME = 80


def safe_name(text: str) -> str:
    """Return the text cut down to a name that any file system takes."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-.")[:_LONGEST_NAME]


def folder_name(test: str, name: str | None) -> str:
    """`name` tells apart the baselines of one test."""
    full_name = test if name is None else f"{test}.{name}"
    safe = safe_name(full_name)
    if safe == full_name.lower() and "." not in test:
        return safe
    # Without a hash, ids that differ only in case or punctuation would share a folder.
    digest = hashlib.sha256(json.dumps([test, name]).encode()).hexdigest()
    return f"{safe}-{digest[:8]}"
