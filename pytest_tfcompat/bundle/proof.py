"""What the experiments after a failure showed. `explain/experiments` runs them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, List, Optional

from .records import optional


@dataclass(frozen=True)
class Suspect:
    """One thing that differs between the two sides, or one way to save or load otherwise."""

    #: Such as `argument` or `quantize`. `diagnosis/cures/` words each.
    kind: str
    name: str = ""
    #: The class or module that it belongs to, and the key of the layer that holds it.
    owner: str = ""
    layer: Optional[str] = optional()
    #: Its value on each side, as text; and what sort of value it is, such as `tuple`.
    #: An argument that loading does not pass has no type.
    saved: str = ""
    loaded: str = ""
    saved_type: str = ""
    loaded_type: str = ""
    #: For an argument: what `get_config()` returns for it. None if it leaves it out.
    in_config: Optional[str] = optional()
    #: For an attribute: the project's methods that assign it.
    set_in: List[str] = field(default_factory=list)
    #: For an attribute or a global: the steps that lead to it, each as `[is_item, key]`.
    #: They start at its layer, or else at the class or function that `root` refers to.
    path: Any = optional()
    root: Optional[str] = optional()
    #: For a weight, or an optimizer's slots: whether the file holds it. None if that is not known.
    in_file: Optional[bool] = optional()
    #: For an optimizer: whether it lists its slots for Keras to save.
    is_listed: Optional[bool] = optional()


@dataclass(frozen=True)
class Part:
    """The first and innermost layer that fails as the whole model does."""

    #: Its key in `Evidence.layers`. An operation outside any layer has that of its model.
    key: str
    title: str
    #: False if it fails only after the layers before it.
    alone: bool = True
    #: The types of the ops in its graph.
    op_types: List[str] = field(default_factory=list)


@dataclass(frozen=True)
class Stumble:
    """The innermost layer that a failed load was building or calling."""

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


@dataclass
class Proof:
    #: The fewest changes that end the failure.
    cure: List[Suspect] = field(default_factory=list)
    #: What was tried and did not end it: kinds; and arguments and attributes, as `Class.name`.
    cleared: List[str] = field(default_factory=list)
    part: Optional[Part] = optional()
    #: The type of the first op that a converter gets wrong.
    op: Optional[str] = optional()
    stumble: Optional[Stumble] = optional()
    #: After a failed load: the layers that it had made with other weights than the original's.
    misfits: List[Suspect] = field(default_factory=list)
    #: Whether the model's graph fails as the file does, before any of it is saved.
    in_graph: Optional[bool] = optional()
    #: `version` or `device`, if the file passes where it was saved.
    passes_at_home: Optional[str] = optional()
    #: The time budget in seconds, if it ran out.
    gave_up: Optional[float] = optional()
