"""Gives a loaded model the original's values, to find the fewest that end its failure.

Each kind of suspect has a file, with a `record` for `originals.py` and `changes` for `trials.py`.
"""

from .originals import FILE, record
from .trials import search

__all__ = ["FILE", "record", "search"]
