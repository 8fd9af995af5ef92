"""A lookup layer's words, which are neither weights nor, once adapted, in its config."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from typing import Any, Dict, Iterator

import numpy as np

from ...bundle.description import Layer, Value
from ...errors import blame
from ...subjects.description import values
from .. import changes
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad, Loaded
from ..reload.originals import LiveModel
from ..reload.trial import Trial, Turn
from ..remedies import AS_KERAS
from ..script_edits import ScriptEdits
from ..suspect import ChangedValue, LoadSuspect

VOCABULARY_NOT_SAVED = Cause(
    "vocabulary-not-saved",
    summary=(
        "A vocabulary learned by adapt() is not part of the weights, so the rebuilt layer has"
        " another."
    ),
    fix="store the vocabulary and pass it to the constructor",
    remedies=(AS_KERAS,),
)
VOCABULARY_ORDER = Cause(
    "vocabulary-order",
    summary=(
        "The builder lists the same words in another order in each process, as iterating over a"
        " set does."
    ),
    fix="sort the vocabulary, or store it with the weights",
)


@dataclass(eq=False)
class Vocabulary(ChangedValue):
    """`saved` and `loaded` are the first word that differs, as each side has it."""

    kind = "vocabulary"
    recorded_type = Dict[str, Value]

    @classmethod
    def record(cls, model: LiveModel) -> dict[str, Value]:
        """By the layer's key."""
        by_key = {key: _words(part) for key, part in model.parts.items()}
        return {key: values.keep(words) for key, words in by_key.items() if words is not None}

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        for key, twin in load.twins_of(load.recorded(cls)).items():
            saved = load.recorded(cls)[key]
            if not saved.can_be_restored:
                continue
            for before, now in itertools.zip_longest(values.restore(saved), _words(twin) or []):
                if before != now:
                    yield cls("", type(twin).__name__, key, saved=_word(before), loaded=_word(now))
                    break

    def put_back(self, trial: Trial) -> None:
        words = values.restore(trial.first_load.recorded(Vocabulary)[self.layer])

        def set_words(loaded: Loaded) -> None:
            blame.call(loaded.twins[str(self.layer)].set_vocabulary, words)

        trial.after_loading(set_words, Turn.WEIGHTS)

    def change(self) -> str:
        return f"{self.owner} gets its vocabulary back"

    def explain(self, failure: Failure) -> Claim:
        layer, saved = failure.layer(self.layer), self.saved.text
        text = f"the vocabulary of {layer} loads with {self.loaded.text} for {saved}"
        # Keras stores a vocabulary as lines of text.
        fix = "keep line breaks out of its words" if re.search(r"\\[nr]", saved) else None
        return VOCABULARY_NOT_SAVED.claim(text, fix)

    def edit_script(self, script: ScriptEdits) -> None:
        layer = script.layer(self.layer)
        if layer:
            words = [str(word) for word in script.parts[str(self.layer)].get_vocabulary()]
            script.after_building(f"{layer}.set_vocabulary({script.source(words)})")

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        return why_words_differ(failure)


def why_words_differ(failure: Failure) -> Iterator[Claim]:
    """For a lookup layer's vocabulary, and for any list or dict of words that a layer holds."""
    if failure.is_cleared("vocabulary", "attribute"):
        return
    changed = list(_changed_vocabularies(failure))
    # A `.keras` file does hold a vocabulary, so there it was changed and not left out.
    if failure.format != "keras":
        for layer, saved, loaded in changed:
            if saved.adapted or (saved.adapted is not None and saved.unordered != loaded.unordered):
                effect = "is not in the file, and the rebuilt layer has another"
                yield VOCABULARY_NOT_SAVED.claim(f"the vocabulary of {layer} {effect}")
    is_empty = r"[Tt]able not initialized|vocabulary.*(must|has not) be"
    if failure.says(is_empty) and (failure.facts.only_weights or failure.format == "h5"):
        for layer in failure.layers:
            if layer.vocabulary and layer.vocabulary.adapted:
                text = f"the adapted vocabulary of {layer} is not in the file"
                yield VOCABULARY_NOT_SAVED.claim(text)
    for layer, saved, loaded in changed:
        if saved.unordered and saved.unordered == loaded.unordered:
            text = f"{layer} has the same entries in another order, so they pick other rows"
            yield VOCABULARY_ORDER.claim(text)


def _changed_vocabularies(failure: Failure) -> Iterator[tuple[Layer, Value, Value]]:
    if not failure.at("compare"):
        return
    for layer, twin in failure.likely_pairs():
        if (
            layer.vocabulary
            and twin.vocabulary
            and layer.vocabulary.digest != twin.vocabulary.digest
        ):
            yield layer, layer.vocabulary, twin.vocabulary
        for name, saved, loaded in changes.in_attributes(layer, twin):
            # A list of numbers is taken for a vocabulary only once it is known to matter.
            is_vocabulary = saved.words or (saved.unordered and failure.proof.cure)
            if loaded and is_vocabulary and failure.cure_is_not_another_attribute(re.escape(name)):
                yield layer, saved, loaded


def _words(part: Any) -> list[object] | None:
    if hasattr(part, "set_vocabulary") and hasattr(part, "get_vocabulary"):
        with blame.ignoring_model_errors():
            return np.asarray(blame.call(part.get_vocabulary)).tolist()
    return None


def _word(word: object) -> Value:
    return Value("word", repr(word)[:60])
