"""What the `repro` command needs of a failure. `codegen/plans.py` writes it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import List, Optional

from .outcome import Outcome

#: The bundle's file with each recipe's inputs, by its `id`.
INPUTS = "recipe_inputs"


@dataclass(frozen=True)
class Route:
    """A format's lines in a script."""

    #: Statements that have `model` and `folder`.
    save: List[str]
    #: Statements that have `folder`, and that make `loaded` or whatever else `call` needs.
    load: List[str]
    #: An expression that has `batch`, and gives the outputs of what was loaded.
    call: str
    imports: List[str] = field(default_factory=list)
    #: The expression that `call` must agree with, if that is not the model's own call.
    original_call: Optional[str] = None
    #: Whether saving learns from the inputs, so that fewer rows would give another file.
    calibrates: bool = False


@dataclass(frozen=True)
class Recipe:
    """Python source that builds the model, or a part of it, and takes it through the format."""

    id: str
    imports: List[str]
    #: The project's classes and functions, with the statements that they need.
    definitions: List[str]
    #: The names that the imports and definitions bind.
    names: List[str]
    #: The body of a function that makes `model`. It may use `BATCHES`.
    build: List[str]
    #: Statements that give `model` the original's weights. Empty if they are too many.
    weights: List[str]
    is_keras: bool
    #: The expression that calls `model` with `batch`.
    call: str
    #: For each array of a batch: its shape, with None for each free axis.
    shapes: List[List[Optional[int]]]
    route: Route
    #: Whether `build` calls the user's own builder.
    uses_builder: bool = False
    #: The lines of `build` that change the model as the failure's cure suggests that it was.
    edits: List[str] = field(default_factory=list)


@dataclass(frozen=True)
class Closeness:
    """How far the script lets floats differ: by `rtol` of the largest value, and by `atol`."""

    rtol: float
    atol: float
    #: Whether a column that is far below the others is judged by its own size.
    by_column: bool


@dataclass(frozen=True)
class Plan:
    #: The artifact's, which tells it from another of the same format.
    folder: str
    failure: Outcome
    #: Smallest first.
    recipes: List[Recipe]
    closeness: Closeness
    load_in: Optional[str] = None
