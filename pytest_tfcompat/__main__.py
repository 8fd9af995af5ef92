"""`python -m pytest_tfcompat`. The commands are in `cli/`."""

import sys

from .cli import main

if __name__ == "__main__":
    # Escape the characters that the terminal's encoding lacks, so that printing never raises.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main())
