"""For a Keras file that cannot be saved: finds what in the configs it cannot be saved with."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator, NamedTuple
from unittest import mock

from ... import internals
from ...bundle import tree
from ...bundle.proof import Proof, Suspect
from ...errors import blame, messages
from ...formats.base import Format
from ...subjects import layers, objects
from ...subjects.description.evidence import structure
from ...subjects.original import Original
from ..diagnosis.shrink import fewest
from .lab import Lab


class _Entry(NamedTuple):
    """A value in a config that is no plain data, or a whole config that cannot be had."""

    source: Any
    suspect: Suspect


def try_leaving_out(lab: Lab, proof: Proof, original: Original, format: Format) -> None:
    entries = list(_entries(original))

    def saves_without(chosen: list[Suspect]) -> bool:
        with contextlib.ExitStack() as undo:
            for kind in {type(one.source) for one in entries if one.suspect in chosen}:
                left_out = [one.name for one in chosen if one.owner == kind.__name__]
                undo.enter_context(mock.patch.object(kind, "get_config", _without(kind, left_out)))
            return lab.saves(original, format)

    suspects = list(
        {(one.suspect.owner, one.suspect.name): one.suspect for one in entries}.values()
    )
    if suspects and saves_without(suspects):
        proof.cure = fewest(suspects, saves_without)


def _entries(original: Original) -> Iterator[_Entry]:
    subject = original.subject
    keys = {id(part): key for key, part in structure.walk(subject)}
    others = [one for one in subject.parts() if objects.is_a(one, *internals.CONFIGURED)]
    # Innermost first: leaving out a sublayer would also end the failure, and say less.
    for source in [*reversed(others), *reversed(subject.layers())]:
        kind = type(source)
        if not hasattr(kind, "get_config") or (
            layers.is_model(source) and not blame.is_project_code(kind)
        ):
            continue
        suspect = functools.partial(Suspect, owner=kind.__name__, layer=keys.get(id(source)))
        try:
            config = dict(blame.call(source.get_config))
        except Exception as error:
            blame.raise_unless_model_fault(error)
            text, kind_of_error = messages.one_line(error), type(error).__name__
            yield _Entry(source, suspect("config", saved=text, saved_type=kind_of_error))
            continue
        for name, value in config.items():
            odd = next(_odd_values(value), None)
            if odd is not None:
                yield _Entry(source, suspect("config-value", name, saved_type=type(odd).__name__))


def _odd_values(value: Any) -> Iterator[Any]:
    if type(value) in (dict, list, tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _odd_values(item)
    elif not tree.is_constant(value):
        yield value


def _without(kind: Any, names: list[str]) -> Any:
    """The empty name stands for the whole config."""
    get_config = kind.get_config

    def smaller(source: Any) -> dict[str, Any]:
        if "" in names:
            return {"name": structure.name_of(source)}
        config = blame.call(get_config, source)
        return {name: value for name, value in config.items() if name not in names}

    return smaller
