"""Finds the module that defines an op which a graph needs and TensorFlow lacks.

TensorFlow Serving links the ops of two libraries, so a graph may use them. In Python they exist
only once the library is imported.
"""

from __future__ import annotations

import re
import sys
from typing import Iterable

from ..errors import messages

#: How a load says that it does not know an op. The group is the op's type.
UNKNOWN_OP = r"Op type not registered '([^']+)'"
#: For each library that the server links: how the types of its ops start.
_LINKED = {
    "tensorflow_text": (
        "CaseFoldUTF8",
        "ConstrainedSequence",
        "FastBertNormalize",
        "FastWordpiece",
        "FindSourceOffsets",
        "MaxSpanningTree",
        "NormalizeUTF8",
        "PhraseTokenize",
        "RegexSplitWithOffsets",
        "RougeL",
        "SentenceFragments",
        "Sentencepiece",
        "SplitMergeTokenize",
        "TFText>",
        "TokenizerFromLogits",
        "UnicodeScriptTokenize",
        "WhitespaceTokenize",
        "WordpieceTokenize",
    ),
    "tensorflow_decision_forests": ("SimpleML",),
}


def next_to_import(error: BaseException, users_modules: Iterable[str]) -> str | None:
    """Returns a module that is not imported yet, and may define the op that the error misses."""
    unknown = re.search(UNKNOWN_OP, messages.all_texts(error))
    if unknown is None:
        return None
    libraries = [name for name, starts in _LINKED.items() if unknown[1].startswith(starts)]
    for module in [*libraries, *users_modules]:
        if module not in sys.modules:
            return module
    return None
