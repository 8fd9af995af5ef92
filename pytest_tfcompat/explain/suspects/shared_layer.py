"""A layer that is in the model once, and that loading makes several times."""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Iterator, List

from ...errors import blame
from ...subjects.description import contents
from ..cause import Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad
from ..reload.trial import Trial
from ..suspect import LoadSuspect
from .weights import WEIGHTS_UNTIED


@dataclass(eq=False)
class SharedLayer(LoadSuspect):
    """One suspect stands for all such layers of a class."""

    kind = "shared"

    reference: str = ""
    names: List[str] = field(default_factory=list)

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        for object_class in load.classes_by_suspicion():
            originals = load.instances[object_class]
            constructions = load.constructions.get(object_class, ())
            saved = Counter(original.name for original in originals)
            loaded = Counter(made.original.name for made in constructions if made.has_name)
            copied = [
                original
                for original in originals
                if original.layer is not None and saved[original.name] == 1 < loaded[original.name]
            ]
            if copied:
                yield cls(
                    copied[0].name,
                    object_class.__name__,
                    copied[0].layer,
                    reference=contents.refer(object_class),
                    names=[original.name for original in copied],
                )

    def put_back(self, trial: Trial) -> None:
        layer_class = contents.resolve(self.reference)
        from_config = layer_class.from_config.__func__
        made: dict[str, object] = {}

        @functools.wraps(from_config)
        def make_once(called_on: type, config: dict[str, Any], *args: Any, **kwargs: Any) -> object:
            name = config.get("name")
            if called_on is not layer_class or name not in self.names:
                return blame.call(from_config, called_on, config, *args, **kwargs)
            if name not in made:
                made[name] = blame.call(from_config, called_on, config, *args, **kwargs)
            return made[name]

        trial.patch(layer_class, "from_config", classmethod(make_once))

    def change(self) -> str:
        return f"{self.name} is made only once"

    def explain(self, failure: Failure) -> Claim:
        text = f"{failure.layer(self.layer)} is used in several places, and each loads its own copy"
        fix = (
            "call it only directly in one model: not also inside a wrapper, a layer or"
            " another model"
        )
        return WEIGHTS_UNTIED.claim(text, fix)
