"""Every kind of finding has a verdict and a sentence, and survives the way between processes."""

import dataclasses
import inspect
import json
import typing

import pytest

from pytest_tfcompat.bundle import records
from pytest_tfcompat.bundle.outcome import Outcome
from pytest_tfcompat.findings import differences, kinds, verdicts
from pytest_tfcompat.findings.verdicts import Verdict
from pytest_tfcompat.report import sentences

BASES = {kinds.Finding, differences.Difference, differences.OtherValues}
KINDS = [
    kind
    for module in (kinds, differences)
    for _, kind in inspect.getmembers(module, inspect.isclass)
    if issubclass(kind, kinds.Finding) and kind not in BASES
]
SAMPLES = {typing.Dict[str, str]: {"logits": "1f"}, str: "text", int: 3, float: 0.5, bool: True}
SAMPLES[differences.Quantity] = differences.Quantity.OUTPUT


def sample(kind):
    origin, arguments = getattr(kind, "__origin__", None), getattr(kind, "__args__", ())
    if origin is typing.Union:
        return sample(arguments[0])
    if origin in (list, tuple):
        return origin(map(sample, arguments))
    if dataclasses.is_dataclass(kind):
        return kind(*map(sample, typing.get_type_hints(kind).values()))
    return SAMPLES[kind]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_kind_has_one_verdict_and_a_sentence_and_crosses_processes(kind):
    finding = sample(kind)
    sent = json.dumps(records.to_json(Outcome("passed", findings=[finding])))

    assert sum(len(verdicts.with_verdict(verdict, [finding])) for verdict in Verdict) == 1
    if isinstance(finding, differences.Difference):
        assert sentences.how_it_differs(finding, sentences.MATCH)
    else:
        assert "{" not in sentences.sentence(finding)
    assert records.from_json(Outcome, json.loads(sent)).findings == [finding]


def test_all_that_is_not_a_failure_can_be_allowed_by_an_id():
    without_id = [kind for kind, row in verdicts.TABLE.items() if row.id is None]
    failing = [kind for kind in without_id if verdicts.TABLE[kind].verdict is Verdict.FAILED]

    assert set(without_id) - set(failing) == {kinds.StepDoubt}


def test_an_outcome_fails_by_the_table_unless_the_id_is_allowed():
    lost, idle = sample(kinds.SettingLost), sample(kinds.IdleSettingLost)

    assert Outcome.from_findings([idle, lost]).failed
    assert Outcome.from_findings([idle]) == Outcome("passed", findings=[idle])
    assert Outcome.from_findings([idle, lost], allow=["setting-lost"]) == Outcome("passed")
