"""A failed outcome with the descriptions of both sides, as the suspects ask about it."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Iterator, Match, NamedTuple, TypeVar

from ..bundle import records, references
from ..bundle.description import Description, Layer, LayerCall
from ..bundle.folder import Bundle
from ..bundle.manifest import Artifact
from ..bundle.outcome import Outcome
from ..formats import registry
from ..subjects.description import pairing
from ..versions import Runtime
from . import changes
from .proof import Proof
from .suspect import Suspect

_Kind = TypeVar("_Kind", bound=Suspect)


class Pair(NamedTuple):
    """A layer of the original, and the one that stands for it on the other side."""

    layer: Layer
    twin: Layer


class Holding(NamedTuple):
    parent: Layer
    child: Layer
    #: Those of the parent's attributes that hold the child, such as `blocks/0`.
    paths: list[str]


class Failure:
    def __init__(
        self,
        outcome: Outcome,
        artifact: Artifact | None,
        bundle: Bundle,
        of_two_models: bool = False,
        of_todays_code: bool = False,
    ) -> None:
        """`artifact` is None for a live model that was verified in the caller's process."""
        manifest = bundle.manifest
        self.outcome = outcome
        #: See `Outcome` for these three.
        self.stage, self.call, self.error = outcome.stage, outcome.call, outcome.error
        #: Whether a baseline's weights and inputs were given to the model as it is built today.
        self.of_todays_code = of_todays_code
        #: Whether the sides are different models. One that did not even load is a file's failure.
        self.of_two_models = of_two_models and not (artifact and outcome.stage == "load")
        self.is_baseline = bool(manifest.baseline)
        self.is_of_resumed_fit = bool(manifest.course) and outcome.stage == "resume"
        #: Whether some outputs are random, so that no layer can be blamed for its outputs alone.
        self.has_random_outputs = bool(manifest.random)

        self.artifact = artifact
        self.format = (artifact.format.built_in or artifact.name) if artifact else None
        #: By name, since a project's own format class is not imported to explain a failure.
        self.facts = registry.facts_by_name(self.format)
        #: The attributes of the `Format` object.
        self.options = references.from_json(artifact.format.options) if artifact else {}
        self.is_own_format = bool(artifact and artifact.format.class_)
        self.has_builder = bool(artifact and artifact.builder)
        self.custom_objects = list(artifact.custom_objects) if artifact else []

        #: The bundle's copy of a user's own file. None for a file that the check has saved.
        self.users_file: Path | None = None
        if artifact and artifact.copied:
            name = registry.facts_of(artifact.format).file
            self.users_file = bundle.folder / artifact.folder / name

        self.saved_with = manifest.saved_with or Runtime()
        self.loaded_with = outcome.loaded_with or Runtime()
        self.same_keras = self.saved_with.keras == self.loaded_with.keras
        self.saved_by_keras_3 = self.saved_with.keras_major == 3

        self.original = bundle.description
        self.loaded = outcome.description or Description()
        self.layers = self.original.layers
        self._by_key = {layer.key: layer for layer in self.layers}
        self._pairs: list[Pair] | None = None
        # An old baseline has samples of the first call only.
        self._has_later_samples = any(self.call in layer.later_calls for layer in self.layers)

        stored = bundle.proofs.get(outcome.fingerprint(artifact.folder)) if artifact else None
        self.proof = Proof()
        if stored is not None:
            with contextlib.suppress(ValueError):  # Another release may have other suspects.
                self.proof = records.from_json(Proof, stored)

    # How it failed.

    def at(self, stage: str | None, *formats: str) -> bool:
        """Whether it failed at that stage, in one of those formats. None, or no format, is any."""
        return stage in (None, self.stage) and (not formats or self.format in formats)

    def says(self, pattern: str, stage: str | None = None, *formats: str) -> Match[str] | None:
        """The pattern's match in the error, if the failure is `at` that stage and format."""
        return re.search(pattern, self.error, re.DOTALL) if self.at(stage, *formats) else None

    @property
    def while_tracing(self) -> bool:
        return self.stage == "save" and self.facts.is_graph

    @property
    def rebuilt_from_config(self) -> bool:
        has_config = self.facts.exact or bool(self.artifact and self.artifact.rebuilds)
        return has_config and not self.has_builder

    @property
    def raised_in_own_code(self) -> list[tuple[str, str]]:
        """`Outcome.raised_in`, without the methods that a layer only inherits from Keras."""
        defined = {layer.class_name: layer.defines for layer in self.layers}
        own = []
        for class_name, method in self.outcome.raised_in:
            if class_name not in defined or method in defined[class_name]:
                own.append((class_name, method))
        return own

    def raised_by(self, layer: Layer) -> bool:
        return any(layer.class_name == class_name for class_name, _ in self.outcome.raised_in)

    # What the experiments showed.

    def cured_by(self, kind: type[_Kind]) -> list[_Kind]:
        return [suspect for suspect in self.proof.cure if isinstance(suspect, kind)]

    def is_cured_by(self, *kinds: str) -> bool:
        return any(suspect.kind in kinds for suspect in self.proof.cure)

    def is_cleared(self, *names: str) -> bool:
        """Whether any of these kinds, or single suspects as `owner.name`, made no difference."""
        return any(name in self.proof.cleared for name in names)

    def cure_is_not_another_attribute(self, pattern: str) -> bool:
        """False if an attribute was the cure, and its name does not have the pattern."""
        cure = self.proof.cure
        return not cure or cure[0].kind != "attribute" or bool(re.search(pattern, cure[0].name))

    @property
    def place(self) -> str:
        """What a message calls the part that is at fault."""
        if self.proof.part:
            return self.proof.part.title
        if self.layers and self.layers[0].custom:
            return self.layers[0].class_name
        return "the model"

    @property
    def op_types(self) -> list[str]:
        """Of the layer that fails alone, if one is known; else of the whole model."""
        part = self.proof.part
        return part.op_types if part and part.alone and part.op_types else self.original.op_types

    # The original's layers.

    def layer(self, key: str | None) -> Layer | None:
        return None if key is None else self._by_key.get(key)

    def layers_of(self, keras_class: str) -> list[Layer]:
        """Those of `layers_in_question` that derive from the class."""
        return [layer for layer in self.layers_in_question() if keras_class in layer.bases]

    def layers_in_question(self) -> list[Layer]:
        """If a layer is known to fail, only those within it; otherwise all."""
        outer = self.layer(self.proof.part.key) if self.proof.part else None
        return [layer for layer in self.layers if outer is None or layer.is_within(outer)]

    def parent(self, layer: Layer) -> Layer | None:
        return self.layer(layer.key.rpartition("/")[0]) if layer.key else None

    def parents(self, layer: Layer) -> list[Layer]:
        """Innermost first."""
        parent = self.parent(layer)
        return [parent, *self.parents(parent)] if parent else []

    def children(self, layer: Layer) -> list[Layer]:
        return [child for child in self.layers if self.parent(child) is layer]

    def holdings(self, layer: Layer) -> Iterator[Holding]:
        """From the layer outwards: how each parent holds the next."""
        child = layer
        for parent in self.parents(layer):
            paths = [path for path, name in parent.held.items() if name == child.name]
            yield Holding(parent, child, paths)
            child = parent

    def dropped_arguments(self, layer: Layer) -> list[str]:
        """Those that its config lacks, but none that is at its default, inert or tried in vain."""
        if not (layer.custom and layer.config is not None and self.rebuilt_from_config):
            return []
        held = {name.lstrip("_"): value for name, value in layer.attributes.items()}
        dropped = []
        for name in layer.arguments:
            default = layer.defaults.get(name)
            is_default = default and name in held and held[name].digest == default.digest
            is_cleared = self.is_cleared(f"{layer.class_name}.{name}")
            is_inert = name in (layer.inert or ())
            if not (name in layer.config or is_default or is_cleared or is_inert):
                dropped.append(name)
        return dropped

    # Where the two sides part.

    @property
    def pairs(self) -> list[Pair]:
        if self._pairs is None:
            pair = pairing.pair_with_other_model if self.of_two_models else pairing.pair_with_copy
            self._pairs = [Pair(*both) for both in pair(self.layers, self.loaded.layers)]
        return self._pairs

    def call_of(self, layer: Layer) -> LayerCall | None:
        """What it did in the call that failed."""
        if self.call and self._has_later_samples:
            return layer.later_calls.get(self.call)
        return layer.call

    def first_to_differ(self) -> Pair | None:
        """The first layer to finish that was given the same inputs and gave other outputs."""
        by_order = {}
        for pair in self.pairs:
            before, now = self.call_of(pair.layer), self.call_of(pair.twin)
            if before and now and changes.in_outputs_only(before, now, self.of_two_models):
                by_order[before.order] = pair
        return by_order[min(by_order)] if by_order else None

    def culprit(self) -> Pair | None:
        """`first_to_differ`, where that can be trusted: values differ, and none is random."""
        if self.stage != "compare" or self.has_random_outputs:
            return None
        return self.first_to_differ()

    def likely_pairs(self) -> list[Pair]:
        """Those that the cure changed; else the culprit; else those that raised; else all."""
        cured = {key for suspect in self.proof.cure for key in suspect.layer_keys()}
        if cured:
            return [pair for pair in self.pairs if pair.layer.key in cured]
        culprit = self.culprit() if self.call else None
        if culprit:
            return [culprit]
        return [pair for pair in self.pairs if not self.error or self.raised_by(pair.layer)]

    def layer_of_load_error(self) -> Layer | None:
        """The original of the layer that a load was building or calling when it raised."""
        error = self.proof.load_error
        if error is None:
            return None
        of_its_class = [layer for layer in self.layers if layer.class_name == error.class_name]
        for layer in of_its_class:
            if layer.name == error.name:
                return layer
        return of_its_class[0] if len(of_its_class) == 1 else None
