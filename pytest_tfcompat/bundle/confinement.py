"""What discovery asks of a check, since it runs a class's code without its author's leave."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, List, Optional

from .records import optional


@dataclass(frozen=True)
class SentPatch:
    """A name that the class's test has patched, for a fresh process."""

    module: str
    #: From the module to the attribute, such as `["Client", "fetch"]`.
    path: List[str]
    #: A plain value, from `references.as_json`, in a list. Without one the patch is a function
    #: or a mock, which cannot travel: the process must then not run what it has replaced.
    value: Any = optional()
    is_path: Optional[bool] = optional()


@dataclass(frozen=True)
class Confinement:
    #: The packages that discovery watches.
    packages: List[str]
    #: A file may be written if its real path starts with one of these.
    writable: List[str]
    patches: List[SentPatch] = field(default_factory=list)
