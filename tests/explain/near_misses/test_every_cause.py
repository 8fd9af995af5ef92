"""No cause that can be guessed goes without a near miss, and the way of asking can hear one."""

import importlib
from pathlib import Path

from cases.support import NATIVE
from pytest_tfcompat.explain.cause import CAUSES
from pytest_tfcompat.train_step.findings import IDS as OF_TRAINING_STEP
from tests.models import scaled_model

from .support import answer, recent

#: Only an experiment names these, so no failure that merely looks alike can get one.
NEVER_GUESSED = {
    *("argument-changed", "compile-config-not-loaded", "compile-state-lost", "converter-option"),
    *("global-not-saved", "layer-does-not-convert", "lora-merged", "not-built-as-by-a-call"),
    *("runtime-optimisation", "stale-trace", "trainable-not-saved", "call-wrapped-on-instance"),
    *("assets-loaded-late", "compile-argument-not-saved", "custom-gradient-not-exported"),
    "weight-set-by-call",
}


def test_every_cause_that_can_be_guessed_has_a_near_miss():
    listed = set()
    for file in Path(__file__).parent.glob("test_*.py"):
        module = importlib.import_module(f"{__package__}.{file.stem}")
        for name, test in vars(module).items():
            if name.startswith("test_"):
                listed.update(getattr(test, "near_to", ()))

    assert listed == CAUSES.keys() - NEVER_GUESSED - set(OF_TRAINING_STEP)


@recent
def test_a_guess_is_heard_even_if_an_earlier_one_is_named(near_miss):
    near_miss(scaled_model(), NATIVE, "compare", r"\[config-drops-argument\]")

    assert "'factor'" in answer("attribute-not-saved", *near_miss.caught)
