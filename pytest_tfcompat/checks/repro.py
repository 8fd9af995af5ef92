"""The `repro` command: tries scripts in fresh processes, and keeps the smallest that fails."""

from __future__ import annotations

import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Iterator

import numpy as np

from ..bundle import plan as plans
from ..bundle import tree
from ..bundle.folder import PLANS, Bundle
from ..bundle.job import Job
from ..bundle.manifest import Needs
from ..bundle.outcome import Outcome
from ..bundle.plan import Plan
from ..bundle.ports import tensors_of
from ..bundle.tree import Tree
from ..codegen import script as scripts
from ..codegen.script import Draft
from ..formats import table
from ..isolation import interpreter
from ..isolation.runner import Runner
from ..pipeline.request import DEFAULT_TIMEOUT
from ..probes import resuming
from ..report import activity
from ..results import UsageError

_MOST_SHRINKS = 12


class NotReproduced(Exception):
    pass


def script(folder: Path, format: str | None = None) -> str:
    """For the bundle's failure in that format, or else its first."""
    bundle = Bundle.open(folder.expanduser().resolve())
    plan = _chosen_plan(bundle, format)
    _announce(bundle, plan)
    other = interpreter.find(plan.load_in) if plan.load_in else None
    # The label gives it a template of its own, and so another hash seed than the saver has.
    beside = interpreter.Interpreter(label="repro", variables={"PYTHONHASHSEED": "3"})
    with contextlib.ExitStack() as stack:
        saver = stack.enter_context(
            contextlib.closing(Runner(interpreter.Interpreter(), DEFAULT_TIMEOUT))
        )
        loader = stack.enter_context(contextlib.closing(Runner(other or beside, DEFAULT_TIMEOUT)))
        trial = _Trial(saver, loader)
        for draft in _drafts(bundle, plan, other.python if other else None):
            if trial.fails(draft):
                return _shrunk(draft, trial).text()

    problem = "the model that plain code can rebuild does not fail as the check did"
    if any(recipe.uses_builder for recipe in plan.recipes):
        raise NotReproduced(f"{problem}, and neither does a new one from its builder")
    remedy = "Pass the check a builder at module level, which the script can then hold"
    raise NotReproduced(f"{problem}. {remedy}")


def _chosen_plan(bundle: Bundle, format: str | None) -> Plan:
    stored = bundle.read_plans()
    if not stored:
        needs = "a failed round trip of a live model in eager mode, on TensorFlow 2 as the backend"
        needs += ", and a --tf-explain above 0"
        raise UsageError(f"{bundle.folder} holds nothing to make a script of: that takes {needs}")
    if not format:
        return stored[0]
    names = {artifact.folder: artifact.name for artifact in bundle.manifest.artifacts}
    wanted = table.built_in_name(format) or format.strip()
    for plan in stored:
        if names[plan.folder] == wanted:
            return plan
    failed = ", ".join(dict.fromkeys(names[plan.folder] for plan in stored))
    raise UsageError(f"--format: {bundle.folder} holds no failure of {wanted}, only of {failed}")


def _announce(bundle: Bundle, plan: Plan) -> None:
    """A bundle from elsewhere can hold any code, and the command is about to run it."""
    modules: set[str] = set()
    for recipe in plan.recipes:
        modules.update(line.split()[1] for line in recipe.imports)
    modules.discard("__future__")
    text = f"running the code in {bundle.folder / PLANS}"
    if plan.load_in:
        text += f", also with {plan.load_in}"
    if modules:
        text += f", which imports {', '.join(sorted(modules))}"
    activity.tell(text)


def _drafts(bundle: Bundle, plan: Plan, python: str | None) -> Iterator[Draft]:
    """Smallest first. Each recipe gets made-up weights and inputs, and then the real ones."""
    (artifact,) = [
        artifact for artifact in bundle.manifest.artifacts if artifact.folder == plan.folder
    ]
    inputs = bundle.read(plans.INPUTS)
    targets = list(resuming.stored_batch(bundle)[1:]) if plan.failure.stage == "resume" else None
    for recipe in plan.recipes:
        if scripts.OWN_NAMES.isdisjoint(recipe.names):
            draft = Draft(bundle.manifest, artifact, plan, recipe, inputs[recipe.id], targets)
            yield replace(draft, python=python)
            yield replace(draft, python=python, is_faithful=True)


class _Trial:
    def __init__(self, saver: Runner, loader: Runner) -> None:
        self._halves = (scripts.SAVE, saver), (scripts.LOAD, loader)
        self._fails_by_text: dict[str, bool] = {}

    def fails(self, draft: Draft) -> bool:
        """Whether the script fails as the check did."""
        text, failure = draft.text(), draft.plan.failure
        if text not in self._fails_by_text:
            half, outcome = self._run(draft, text)
            is_in_same_half = (half == scripts.SAVE) == (failure.stage == "save")
            if failure.error or not failure.differences:
                is_same = failure.is_like(replace(outcome, stage=failure.stage))
            else:
                is_same = outcome.error.startswith("AssertionError")
            self._fails_by_text[text] = is_in_same_half and is_same
        return self._fails_by_text[text]

    def _run(self, draft: Draft, text: str) -> tuple[str, Outcome]:
        """Returns the last half that ran, and its outcome."""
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
    # An edit that the fault does not need would keep the script failing once that is mended.
    unedited = _without_edits(draft)
    if trial.fails(unedited):
        draft = unedited
    for _ in range(_MOST_SHRINKS):
        for batches in _smaller_batches(draft):
            if trial.fails(replace(draft, batches=batches)):
                draft = replace(draft, batches=batches)
                break
        else:
            break
    return draft


def _without_edits(draft: Draft) -> Draft:
    recipe = draft.recipe
    build = [line for line in recipe.build if line not in recipe.edits]
    return replace(draft, recipe=replace(recipe, build=build, edits=[]))


def _smaller_batches(draft: Draft) -> Iterator[list[Tree]]:
    """Fewer batches, then less of each free axis."""
    *earlier, last = draft.batches
    if earlier:
        yield [last]
    arrays, shapes = tensors_of(last), draft.recipe.shapes
    # Other rows would calibrate a quantised file otherwise, and would not fit a step's targets.
    needs_all_rows = draft.recipe.route.calibrates or draft.targets is not None
    if needs_all_rows or not all(isinstance(array, np.ndarray) for array in arrays):
        return
    for axis in range(max(map(len, shapes), default=0)):
        free = [array for array, shape in zip(arrays, shapes) if shape[axis : axis + 1] == [None]]
        size = max((array.shape[axis] for array in free), default=0)
        if size <= 1:
            continue
        for start, end in dict.fromkeys([(0, 1), (0, size // 2), (size // 2, size)]):
            yield [*earlier, _cut(last, free, axis, slice(start, end))]


def _cut(batch: Tree, arrays: list[np.ndarray], axis: int, span: slice) -> Tree:
    """The batch with only that span of each of those arrays."""
    index = (*[slice(None)] * axis, span)
    by_id = {id(array): array[index] for array in arrays}
    return tree.map_leaves(lambda leaf: by_id.get(id(leaf), leaf), batch)
