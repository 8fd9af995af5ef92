"""What the `repro` command needs of a failure. `codegen/recipe` writes it while the model lives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import List, Optional

from .outcome import Outcome

#: The bundle's file with each recipe's inputs, by its `id`.
INPUTS = "recipe_inputs"


@dataclass(frozen=True)
class Recipe:
    """Python source that builds the model, or a part of it."""

    id: str
    #: Imports, and the project's classes and functions; and the names that they bind.
    definitions: List[str]
    names: List[str]
    #: The body of a function that returns the model. It may use `BATCHES`.
    build: List[str]
    #: Statements that give `model` the original's weights. Empty if they are too many.
    weights: List[str] = field(default_factory=list)
    is_keras: bool = True
    #: The expression that calls `{model}` with `batch`.
    call: str = "{model}(batch, training=False)"
    #: For each array of a batch: its shape, with None for each free axis.
    shapes: List[List[Optional[int]]] = field(default_factory=list)
    #: Expressions: what `load_model` gets; an empty model to restore into; a project's format.
    custom_objects: Optional[str] = None
    empty: Optional[str] = None
    format: Optional[str] = None


@dataclass(frozen=True)
class Plan:
    #: The artifact's, which tells it from another of the same format.
    folder: str
    failure: Outcome
    #: Smallest first.
    recipes: List[Recipe]
    load_in: Optional[str] = None


def on_first_batch(call: str, model: str) -> str:
    """A recipe's `call`, of that model."""
    return "BATCHES[0]".join(call.format(model=model).rsplit("batch", 1))
