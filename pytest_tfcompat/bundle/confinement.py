"""The limits that discovery sets on a check, as they are sent to a fresh process.

Discovery runs the code of classes whose authors never asked for a check. So it limits where that
code may write, and respects what the tests of the class have patched.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, List, Optional

from .records import optional


@dataclass(frozen=True)
class SentPatch:
    """An attribute that the test of a class has patched, described for a fresh process."""

    module: str
    #: The names that lead from the module to the attribute, such as `["Client", "fetch"]`.
    path: List[str]
    #: A list with one item: the patch's plain value, as `references.as_json` encodes it.
    #: None if the patch is a function or a mock. Those cannot be sent, so the fresh process must
    #: not run what they have replaced.
    value: Any = optional()
    #: Whether that value is a string that stands for a `Path`.
    is_path: Optional[bool] = optional()


@dataclass(frozen=True)
class Confinement:
    """What the project's code may do in a check that discovery has started."""

    #: The packages that discovery watches.
    packages: List[str]
    #: A file may be written if its real path starts with one of these.
    writable: List[str]
    patches: List[SentPatch] = field(default_factory=list)
