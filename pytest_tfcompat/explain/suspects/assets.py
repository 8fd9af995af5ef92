"""A layer that needs its assets before loading has given them to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

from ...subjects.description import contents, methods
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad
from ..suspect import LoadSuspect
from .attributes import EarlyAttribute

ASSETS_LOADED_LATE = Cause(
    "assets-loaded-late",
    summary=(
        "load_model() builds and calls each layer to make the model, and only then runs its"
        " load_assets()."
    ),
    fix="write a compute_output_spec() that does without the assets, so that no call is needed",
)


@dataclass(eq=False)
class LateAsset(EarlyAttribute):
    """An attribute that `load_assets` sets, itself or through another method."""

    kind = "asset"

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        if load.loader.format.name != "keras":
            return  # No other format runs `load_assets`.
        for suspect in super().find(load):
            assert isinstance(suspect, LateAsset)
            loading = methods.reached_from("load_assets", contents.resolve(suspect.reference))
            if not suspect.inner_key and loading.intersection(suspect.set_in):
                yield suspect

    def change(self) -> str:
        return f"{self.owner} has {self.name!r} as soon as it is made"

    def explain(self, failure: Failure) -> Claim:
        was_building = any(method == "build" for _, method in failure.raised_in_own_code)
        step = "builds" if was_building else "calls"
        text = f"loading {step} {self.owner} before load_assets() has given it {self.name!r}"
        layer = failure.layer(self.layer)
        if was_building:
            fix = "put the sizes that build() needs into the config"
            return ASSETS_LOADED_LATE.claim(text, fix)
        if layer and {"compute_output_spec", "compute_output_shape"} & set(layer.defines):
            fix = "let the methods that loading runs do without the assets"
            return ASSETS_LOADED_LATE.claim(text, fix)
        return ASSETS_LOADED_LATE.claim(text)

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        return iter(())
