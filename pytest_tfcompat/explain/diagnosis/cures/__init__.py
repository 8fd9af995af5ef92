"""From the change that ended a failure to the catalogue's id, where no rule knows better."""

from __future__ import annotations

from typing import Iterator

from ....bundle.proof import Suspect
from ..failure import Answer, Failure
from . import exports, making, state, weights

_BY_KIND = {**making.BY_KIND, **state.BY_KIND, **weights.BY_KIND, **exports.BY_KIND}
_MOST_NAMED = 3
#: By kind: completes "the failure goes when".
_TRIED = {
    "argument": "{owner} is given {name}={saved}",
    "surplus-argument": "{owner} is not given {name!r}",
    "misnamed-key": "{owner} is given the config's {name!r} as {saved!r}",
    "attribute": "{name} of {owner} is put back",
    "class": "the loaded model gets the class {owner}",
    "training-trace": "only inference is traced",
    "identity": "{owner} is given the same texts, interned",
    "shared": "{name} is made only once",
    "config": "{owner} has an empty config",
    "config-value": "the config of {owner} leaves out {name!r}",
    "custom-object": "{name} is in custom_objects",
    "keras-setting": "Keras's {name} is {saved}",
    "weight": "the lost weights are copied over",
    "layer-name": "the layers get their old names before the weights are read",
    "late-weight": "{owner} gets the weight {name!r} as soon as it is made",
    "trainable": "the same weights are frozen as before",
    "vocabulary": "{owner} gets its vocabulary back",
    "compile": "the loaded model is compiled as before",
    "optimizer-state": "the state of {name} is copied over",
    "call-first": "the model is called before its weights are read",
    "load-option": "it is loaded with {name}=False",
    "optimisation": "{name} is switched off",
    "onednn": "oneDNN is switched off",
    "state": "each call gets a new interpreter",
    "quantize": "it is converted without quantize=",
    "option": "it is saved with {name}={loaded}",
    "signature": "it is exported with an input_signature for these inputs",
    "stale-trace": "each tf.function is traced anew",
    "static-shape": "it is traced for the exact shapes of its inputs",
    "training-argument": "it is traced with training=False",
}


def explain(failure: Failure) -> Iterator[Answer]:
    suspect = failure.proof.cure[0]
    yield _BY_KIND[suspect.kind](failure, suspect)


def further(failure: Failure) -> Iterator[Answer]:
    """Where the cure also mends the arguments or attributes of other classes."""
    first, *others = failure.proof.cure
    plain = ("argument", "attribute")
    by_owner = {one.owner: one for one in reversed(others) if one.kind in plain and one.layer}
    is_apart = first.kind in plain and failure.stage == "compare"
    for one in by_owner.values() if is_apart else ():
        if one.owner != first.owner:
            yield _BY_KIND[one.kind](failure, one)


def summary(cure: list[Suspect]) -> str:
    tried = (_TRIED.get(one.kind, "{name} is put back").format(**vars(one)) for one in cure)
    changes = list(dict.fromkeys(tried))
    more = [f"{len(changes) - _MOST_NAMED} more"] * (len(changes) > _MOST_NAMED)
    return f"this failure goes when {' and '.join([*changes[:_MOST_NAMED], *more])}"
