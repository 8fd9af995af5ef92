"""No rule goes without a near miss, and the way of asking a rule can hear it."""

import importlib
from pathlib import Path

from cases.support import NATIVE
from pytest_tfcompat.explain.diagnosis.catalogue import ENTRIES
from tests.models import scaled_model

from .support import answer, recent


def test_every_rule_has_a_near_miss():
    files = Path(__file__).parent.glob("test_*.py")
    modules = [importlib.import_module(f"{__package__}.{file.stem}") for file in files]
    tests = [one for module in modules for name, one in vars(module).items() if "test_" in name]

    listed = {rule for test in tests for rule in getattr(test, "near_to", ())}

    assert listed == {id for id, entry in ENTRIES.items() if entry.rule}


@recent
def test_a_rule_is_heard_even_if_an_earlier_one_answers(near_miss):
    near_miss(scaled_model(), NATIVE, "compare", r"\[config-drops-argument\]")

    assert "'factor'" in answer("attribute-not-saved", *near_miss.caught)
