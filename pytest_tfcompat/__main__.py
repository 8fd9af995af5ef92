"""`python -m pytest_tfcompat`, which is equal to the command `tfcompat`. See `cli/`."""

from __future__ import annotations

import sys

from .cli import console

if __name__ == "__main__":
    sys.exit(console())
