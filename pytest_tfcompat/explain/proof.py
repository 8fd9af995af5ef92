"""What the experiments after a failure have shown."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Dict, List, Optional

from ..bundle.records import optional
from .suspect import Suspect


@dataclass(frozen=True)
class FailingPart:
    """The first and innermost layer that fails as the whole model does."""

    #: Its key in the description. An operation outside any layer has that of its model.
    key: str
    title: str
    #: False if it fails only after the layers before it.
    alone: bool = True
    #: The types of the ops in its graph.
    op_types: List[str] = field(default_factory=list)


@dataclass(frozen=True)
class LoadError:
    """The innermost layer that a load was building or calling when it raised."""

    name: str
    class_name: str
    #: `build` or `call`; and for a call, its tensors.
    step: str
    dtypes: List[str] = field(default_factory=list)
    shapes: List[Optional[List[Optional[int]]]] = field(default_factory=list)
    #: Whether it got a Python number by position, as a constant tensor comes back.
    has_number: bool = False
    #: See `LayerCall`.
    nesting: Optional[str] = optional()


@dataclass(frozen=True)
class RebuiltLayer:
    """A layer as a load had made it by the time that it raised."""

    #: The key of the original's layer that it stands for.
    key: str
    weight_shapes: List[List[int]]
    sublayer_classes: List[str]


@dataclass
class Proof:
    #: The fewest suspects that end the failure.
    cure: List[Suspect] = field(default_factory=list)
    #: What was tried and made no difference: kinds; and single suspects, as `owner.name`.
    cleared: List[str] = field(default_factory=list)
    #: By the text of each remedy that was tried: whether the check passes with it.
    remedies: Dict[str, bool] = field(default_factory=dict)
    #: The time budget in seconds, if it ran out.
    gave_up: Optional[float] = optional()

    #: `version` or `device`, if the file passes where it was saved.
    passes_at_home: Optional[str] = optional()
    #: Whether the model's graph fails as the file does, before any of it is saved.
    in_graph: Optional[bool] = optional()
    part: Optional[FailingPart] = optional()
    #: The first op that a converter gets wrong, with its inputs' types.
    op: Optional[str] = optional()
    load_error: Optional[LoadError] = optional()
    rebuilt: List[RebuiltLayer] = field(default_factory=list)
