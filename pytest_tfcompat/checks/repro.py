"""The `repro` command: tries scripts in fresh processes, and keeps the smallest that fails."""

from __future__ import annotations

import contextlib
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from ..bundle import plan as plans
from ..bundle import references, tree
from ..bundle.folder import Bundle
from ..bundle.job import Job
from ..bundle.manifest import Needs
from ..bundle.outcome import Outcome
from ..bundle.plan import Plan
from ..bundle.ports import tensors_of
from ..codegen import script as scripts
from ..codegen.script import Draft
from ..formats import table
from ..isolation import interpreter
from ..isolation.runner import Runner
from ..pipeline.request import DEFAULT_TIMEOUT
from ..report import activity
from ..results import UsageError

_MOST_SHRINKS = 12
_IMPORT = re.compile(r"(import|from) \S+.*")


class NotReproduced(Exception):
    pass


def script(folder: Path, format: str | None = None) -> str:
    bundle = Bundle.open(folder.expanduser().resolve())
    plan = _chosen(bundle, format)
    imports = {
        line for recipe in plan.recipes for line in recipe.definitions if _IMPORT.fullmatch(line)
    }
    modules = sorted({line.split()[1] for line in imports} - {"__future__"})
    importing = f", which imports {', '.join(modules)}" if modules else ""
    elsewhere = f", also with {plan.load_in}" if plan.load_in else ""
    activity.tell(f"running the code in {bundle.folder / 'plans.json'}{elsewhere}{importing}")
    other = interpreter.find(plan.load_in) if plan.load_in else None
    # The label gives it a template of its own, and so another hash seed than the saver has.
    beside = interpreter.Interpreter(label="repro", variables={"PYTHONHASHSEED": "3"})
    with contextlib.ExitStack() as stack:
        saver = Runner(interpreter.Interpreter(), DEFAULT_TIMEOUT)
        loader = Runner(other or beside, DEFAULT_TIMEOUT)
        stack.callback(saver.close)
        stack.callback(loader.close)
        trial = _Trial(saver, loader)
        drafts = _drafts(bundle, plan, other.python if other else None)
        draft = next(filter(trial.fails, drafts), None)
        if draft is None:
            raise NotReproduced(
                "the model that plain code can rebuild does not fail as the check did."
                " Pass the check a builder at module level, which the script can then hold"
            )
        return _shrunk(draft, trial).text()


def _chosen(bundle: Bundle, format: str | None) -> Plan:
    found = bundle.read_plans()
    if not found:
        needs = "a failed round trip of a live model in eager mode, on the TensorFlow backend"
        needs += ", and a --tf-explain above 0"
        raise UsageError(f"{bundle.folder} holds nothing to make a script of: that takes {needs}")
    names = {one.folder: one.name for one in bundle.manifest.artifacts}
    wanted = format and (table.built_in_name(format) or format.strip())
    for plan in found:
        if not wanted or names[plan.folder] == wanted:
            return plan
    failed = ", ".join(dict.fromkeys(names[one.folder] for one in found))
    raise UsageError(f"--format: {bundle.folder} holds no failure of {wanted}, only of {failed}")


def _drafts(bundle: Bundle, plan: Plan, python: str | None) -> Iterator[Draft]:
    artifact = next(one for one in bundle.manifest.artifacts if one.folder == plan.folder)
    inputs = bundle.read(plans.INPUTS)
    targets = list(bundle.read("resume")["batch"][1:]) if plan.failure.stage == "resume" else None
    for recipe in (one for one in plan.recipes if scripts.OWN_NAMES.isdisjoint(one.names)):
        draft = Draft(bundle.manifest, artifact, plan, recipe, inputs[recipe.id], targets)
        for is_faithful in (False, True):
            yield replace(draft, is_faithful=is_faithful, python=python)


class _Trial:
    def __init__(self, saver: Runner, loader: Runner) -> None:
        self._halves = (scripts.SAVE, saver), (scripts.LOAD, loader)
        self._tried: dict[str, bool] = {}

    def fails(self, draft: Draft) -> bool:
        """Whether the script fails as the check did."""
        text, failure = draft.text(), draft.plan.failure
        if text not in self._tried:
            half, outcome = self._run(draft, text)
            is_in_place = (half == scripts.SAVE) == (failure.stage == "save")
            if failure.error or not failure.differences:
                is_same = failure.is_like(replace(outcome, stage=failure.stage))
            else:
                is_same = outcome.error.startswith("AssertionError")
            self._tried[text] = is_in_place and is_same
        return self._tried[text]

    def _run(self, draft: Draft, text: str) -> tuple[str, Outcome]:
        # Its imports may configure TensorFlow, so each half gets a process of its own.
        artifact = replace(draft.artifact, needs=Needs.PROJECT_CODE, outcome=None)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "script.py")
            file.write_text(text, encoding="utf-8")
            for half, runner in self._halves:
                job = Job("script", folder, artifact, "cpu", script=(str(file), half))
                outcome = runner.submit(job).result().outcome
                if outcome.failed:
                    break
        return half, outcome


def _shrunk(draft: Draft, trial: _Trial) -> Draft:
    for _ in range(_MOST_SHRINKS):
        smaller = (replace(draft, batches=one) for one in _smaller(draft))
        found = next(filter(trial.fails, smaller), None)
        if found is None:
            break
        draft = found
    return draft


def _smaller(draft: Draft) -> Iterator[list[Any]]:
    """Fewer batches, then less of each free axis."""
    batches, shapes = draft.batches, draft.recipe.shapes
    if len(batches) > 1:
        yield batches[-1:]
    leaves = tensors_of(batches[-1])
    # Other rows would calibrate int8 otherwise, and would not fit a step's targets.
    options = references.from_json(draft.artifact.format.options)
    is_free = draft.targets is None and options.get("quantize") != "int8"
    if not (is_free and all(isinstance(one, np.ndarray) for one in leaves)):
        return
    for axis in range(max(map(len, shapes), default=0)):
        free = [len(shape) > axis and shape[axis] is None for shape in shapes]
        size = max((one.shape[axis] for one, is_cut in zip(leaves, free) if is_cut), default=0)
        spans = (0, 1), (0, size // 2), (size // 2, size)
        for start, end in dict.fromkeys(spans) if size > 1 else ():
            cut = (slice(None),) * axis + (slice(start, end),)
            cuts = {id(one): one[cut] for one, is_cut in zip(leaves, free) if is_cut}
            every = (cuts.get(id(leaf), leaf) for _, leaf in tree.leaves(batches[-1]))
            yield [*batches[:-1], tree.with_leaves(batches[-1], every)]
