"""Keeps a fault in one of the plugin's hooks from ending the user's run with INTERNALERROR."""

from __future__ import annotations

import contextlib
import sys
import traceback
from typing import Iterator

import pytest

_SHOWN_EFFECTS: pytest.StashKey[set[str]] = pytest.StashKey()
_FRAMES_SHOWN = 12


@contextlib.contextmanager
def contained(config: pytest.Config, effect: str) -> Iterator[None]:
    """Print an exception of the block instead of raising it.

    `effect` tells the user what the fault has cost. Only the first fault with each effect is shown.
    """
    try:
        yield
    except Exception:
        shown_effects = config.stash.setdefault(_SHOWN_EFFECTS, set())
        if effect not in shown_effects:
            shown_effects.add(effect)
            headline = f"tfcompat: {effect}, by a fault of the plugin's. Please report it:"
            # xdist passes on only the stderr of its workers.
            print(f"\n{headline}\n{traceback.format_exc(limit=-_FRAMES_SHOWN)}", file=sys.stderr)
