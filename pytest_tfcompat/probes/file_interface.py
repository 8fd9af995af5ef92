"""Whether the clients of a TFLite file, an ONNX file or a frozen graph can use another one.

`successor.py` does that for SavedModels. `client_names.py` judges the names that have changed.
"""

from __future__ import annotations

from typing import Collection, Iterator, Mapping

from ..bundle.outcome import Outcome
from ..compare import interface
from ..compare.interface import UNNAMED, Signature
from ..findings import kinds
from ..findings.kinds import Finding
from ..subjects.kinds.converted import FlatModel
from . import client_names


class InterfaceChange:
    """What a new file declares, beside what the old one does."""

    def __init__(self, old: FlatModel, new: FlatModel) -> None:
        self._key = old.method or UNNAMED
        kept_names = _names_in(old.interface) & _names_in(new.interface)
        has_signatures = bool(old.signature_keys)
        self._changes = interface.changes(
            _as_called(old.interface, has_signatures),
            _as_called(new.interface, has_signatures),
            # Any name may be paired with another here, since names are judged apart.
            is_generated=lambda name: name not in kept_names,
        )

    def outcome(self, allow: Collection[str]) -> Outcome:
        findings: list[Finding] = []
        if self._changes.breaking:
            findings.append(kinds.FileInterfaceChanged("the reference", self._changes.breaking))
        if self._changes.rescaled:
            findings.append(kinds.ScalesChanged(self._changes.rescaled))
        findings += client_names.judge(self._renamed_in_further_signatures(), has_same_clients=True)
        return Outcome.from_findings(findings, allow)

    def _renamed_in_further_signatures(self) -> Iterator[tuple[str, str]]:
        """The names of the call itself are paired later, when its values can help."""
        for key, (input_names, output_names) in self._changes.twins.items():
            pairs = [*input_names.items(), *output_names.items()]
            yield from [(old, new) for old, new in pairs if old != new and key != self._key]

    def counterparts(self) -> Mapping[str, str]:
        """For each output of the old file's call: the one that a client gets in its place."""
        if self._key not in self._changes.twins:
            return {}
        _, new_output_names = self._changes.twins[self._key]
        return new_output_names


def _as_called(described: Mapping[str, Signature], by_signature: bool) -> dict[str, Signature]:
    """Keeps the signatures, or else what a client sees that does without them."""
    return {key: described[key] for key in described if (key != UNNAMED) == by_signature}


def _names_in(described: Mapping[str, Signature]) -> set[str]:
    names: set[str] = set()
    for signature in described.values():
        names.update(signature.inputs, signature.outputs)
    return names
