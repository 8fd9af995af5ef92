"""For a Keras file that does not load: `load_model`'s own `safe_mode` and `compile`."""

from __future__ import annotations

import functools
import inspect
import re
from dataclasses import dataclass
from typing import Any, Iterator

from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad
from ..reload.trial import Trial
from ..suspect import LoadSuspect
from . import arguments
from .compiling import COMPILE_CONFIG_NOT_LOADED, Compiling

LAMBDA_IN_CONFIG = Cause(
    "lambda-in-config",
    summary=(
        "A Lambda layer holds a Python lambda, which is stored as bytecode that loading refuses"
        " or cannot run."
    ),
    fix="replace the Lambda with a built-in layer or a registered Layer subclass",
)


@dataclass(eq=False)
class LoadOption(LoadSuspect):
    """`owner` is the class of the loss, metric or optimizer that the error is about, if any."""

    kind = Compiling.kind
    replaces_the_load = True

    #: See `Instance`.
    role: str = ""
    #: An argument of its constructor that the error names, and that its config lacks.
    missing_key: str = ""
    #: Whether loading took its name for another class.
    is_mistaken: bool = False

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        if load.loaded is not None or load.loader.format.name not in (
            "keras",
            "h5",
            "keras_saved_model",
        ):
            return
        parameters = inspect.signature(load.loader.loading.keras.models.load_model).parameters
        for option in ("safe_mode", "compile"):
            if option in parameters:
                suspect = cls(option, is_far_fetched=option == "compile")
                suspect._note_object_in_error(load)
                yield suspect

    def _note_object_in_error(self, load: FirstLoad) -> None:
        innermost = " ".join(load.failure.detail.splitlines()[-3:])
        for object_class, (first, *_) in load.instances.items():
            if first.layer is not None:
                continue
            class_name = object_class.__name__
            for name in first.arguments.keys() - first.config.keys():
                if f"KeyError: {name!r}" in innermost:
                    self.owner, self.missing_key = class_name, name
                    return
            if re.search(rf"\b{class_name}\b", innermost):
                self.owner, self.role = class_name, first.role
                was_made = object_class in load.constructions
                self.is_mistaken = not was_made and f"{class_name}.__init__" in innermost
                return

    @property
    def is_vague(self) -> bool:
        """Whether it shows only that some argument of `compile` is at fault."""
        return self.name == "compile" and not self.owner

    def put_back(self, trial: Trial) -> None:
        models = trial.loader.loading.keras.models
        load_model = models.load_model

        @functools.wraps(load_model)
        def without_option(*args: Any, **kwargs: Any) -> object:
            return load_model(*args, **{**kwargs, self.name: False})

        trial.patch(models, "load_model", without_option)

    def change(self) -> str:
        return f"it is loaded with {self.name}=False"

    def explain(self, failure: Failure) -> Claim:
        if self.name == "safe_mode":
            return _refused_lambda(failure)
        if self.missing_key:
            return arguments.dropped(self.owner, [self.missing_key])
        if self.is_mistaken:
            compiled = f"the {self.role} {self.owner} that it was compiled with"
            fix = "pass a Loss only as a loss, and a Metric only as a metric"
            return COMPILE_CONFIG_NOT_LOADED.claim(
                f"{compiled} loads as another class of that name", fix
            )
        if self.owner:
            text = f"the layers load, and {self.owner}, which it was compiled with, does not"
        else:
            text = (
                "the layers load, and the loss, metrics or optimizer that it was compiled"
                " with do not"
            )
        return COMPILE_CONFIG_NOT_LOADED.claim(text)

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        is_proved, lambdas = failure.is_cured_by(cls.kind), failure.layers_of("Lambda")
        if failure.says(r"[Ll]ambda.*(safe_mode|unsafe)|bad marshal data", "load"):
            yield _refused_lambda(failure, is_proved)
        lacks_name = failure.facts.holds_config and failure.says(
            r"NameError|name '\w+' is not defined"
        )
        if lambdas and lacks_name and not failure.outcome.raised_in:
            text = f"{lambdas[0]} stores a lambda's bytecode without the globals that it uses"
            yield LAMBDA_IN_CONFIG.claim(text, proved=is_proved)


def _refused_lambda(failure: Failure, proved: bool | None = None) -> Claim:
    lambdas = failure.layers_of("Lambda")
    owner = lambdas[0] if lambdas else "the model"
    text = f"{owner} stores a Python lambda as bytecode, which load_model() does not accept"
    return LAMBDA_IN_CONFIG.claim(text, proved=proved)
