"""Writes a script in plain TensorFlow from a recipe, and from what the failure says to compare."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass
from typing import Callable

import numpy as np

from ..bundle import tree
from ..bundle.manifest import Artifact, Manifest
from ..bundle.plan import Plan, Recipe
from ..bundle.tree import Tree
from ..explain import message
from ..findings.differences import NoLongerRandom, OtherTrainable, Quantity
from ..formats.scripting import Source
from .project_source import FUTURE_IMPORT
from .writer import Writer

#: The two halves of a script, each of which runs in a process of its own.
SAVE, LOAD = "save_model", "load_and_compare"
#: The script's own top-level names. A recipe that binds one cannot be used.
OWN_NAMES = {SAVE, LOAD, "build_model", "arrays", "BATCHES", "TARGETS"}

_STANDARD_IMPORTS = [
    "import os",
    "import subprocess",
    "import sys",
    "import tempfile",
    "from pathlib import Path",
]
_LIBRARIES = ("import numpy as np", "import tensorflow as tf")
_TEMPLATE = '''\
"""Saves a model and loads it in a new process. Exits with 1 while the fault is there."""
# {seen}

{imports}

{definitions}


def build_model():
{build}


def arrays(tensors):
    found = [np.array(x) for x in tf.nest.flatten(tensors, True) if x is not None]
    return [x.astype(bytes) if x.dtype == object else x for x in found]


def save_model(folder):
{save}


def load_and_compare(folder):
{load}


if __name__ == "__main__":
    if sys.argv[1:]:
        load_and_compare(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            save_model(Path(folder))
            variables = {{**os.environ, "PYTHONHASHSEED": "random"}}
            run = subprocess.run([{python}, __file__, folder], env=variables)
        sys.exit(1 if run.returncode else 0)
'''


@dataclass(frozen=True)
class Draft:
    """One way to write the script."""

    manifest: Manifest
    artifact: Artifact
    plan: Plan
    recipe: Recipe
    batches: list[Tree]
    #: For a failure of resumed training: what follows the inputs in a step's batch.
    targets: Tree = None
    #: Whether it lists the original's weights and long inputs, instead of making up others.
    is_faithful: bool = False
    #: The Python to load in, if that is another.
    python: str | None = None

    def text(self) -> str:
        return _TEMPLATE.format(
            seen=self._seen(),
            imports=self._imports(),
            definitions=_spaced([*self._keras(), *self.recipe.definitions, self._data()]),
            build=_indented([*self.recipe.build, "return model"]),
            save=_indented(self._saving()),
            load=_indented(self._loading()),
            python=repr(self.python) if self.python else "sys.executable",
        )

    @property
    def _compares(self) -> bool:
        return not self.plan.failure.error and bool(self.plan.failure.differences)

    @property
    def _may_be_random(self) -> bool:
        failure = self.plan.failure
        has_draws = bool(self.manifest.random and failure.call) or failure.training_call_differs
        return has_draws and self.targets is None

    def _seen(self) -> str:
        text = ": ".join(message.symptom(self.plan.failure)[:2])
        # `ascii` leaves no line break that would end the comment.
        shown = ascii(textwrap.shorten(text, 160, placeholder=" ..."))
        return f"Seen with {self.manifest.saved_with}: {shown}"

    def _imports(self) -> str:
        needed = {*_LIBRARIES, *self.recipe.route.imports, *self.recipe.imports}
        others = needed - {FUTURE_IMPORT, *_STANDARD_IMPORTS}
        groups = [
            _STANDARD_IMPORTS,
            sorted(others, key=lambda line: (line.startswith("from"), line)),
        ]
        if FUTURE_IMPORT in needed:
            groups.insert(0, [FUTURE_IMPORT])
        return "\n\n".join("\n".join(group) for group in groups)

    def _keras(self) -> list[str]:
        if "keras" in self.recipe.names or not self.manifest.keras_flavour:
            return []
        if self.manifest.keras_flavour == "tf_keras":
            return ["import tf_keras as keras"]
        return ["keras = tf.keras"]

    def _data(self) -> str:
        writer = Writer(may_shorten=not self.is_faithful)

        def as_tensor(leaf: object) -> object:
            is_array = isinstance(leaf, np.ndarray)
            return Source(f"tf.constant({writer.source(leaf)})") if is_array else leaf

        lines = [f"BATCHES = {writer.source(_with_plain_tuples(self.batches, as_tensor))}"]
        if self.targets is not None:
            lines.append(f"TARGETS = {Writer().source(_with_plain_tuples(self.targets))}")
        return "\n".join(lines)

    def _saving(self) -> list[str]:
        recipe = self.recipe
        if self.manifest.keras_flavour == "keras3":
            lines = ["keras.utils.set_random_seed(0)", "model = build_model()"]
        else:
            lines = ["tf.random.set_seed(0)", "model = build_model()"]
        if self.is_faithful:
            lines += recipe.weights
        elif self._compares:
            lines += self._nudge()
        lines += [*self._step("model"), *recipe.route.save]
        if not self._compares:
            return lines

        observing = self._observing("model", recipe.route.original_call or recipe.call)
        lines += observing
        if self._may_be_random:
            steady = "x if np.array_equal(x, again) else [] for x, again in zip(first, seen)"
            lines += ["first = seen", *observing, f"seen = [{steady}]  # Without what is random."]
        return [*lines, 'np.savez(folder / "expected.npz", *seen)']

    def _loading(self) -> list[str]:
        route = self.recipe.route
        if self.plan.failure.stage in ("save", "load"):
            return route.load
        lines = [*route.load, *self._observing("loaded", route.call)]
        if not self._compares:
            return lines
        lines += [
            'expected = list(np.load(folder / "expected.npz").values())',
            "assert len(seen) == len(expected), (len(seen), len(expected))",
            "for now, before in zip(seen, expected):",
        ]
        if self._may_be_random:
            lines += ["    if not before.size:", "        continue"]
        return [*lines, *(f"    {line}" for line in self._assertions())]

    def _nudge(self) -> list[str]:
        weights = "model.trainable_weights"
        if not self.recipe.is_keras:
            weights = "getattr(model, 'trainable_variables', ())"
        return [
            f"for weight in {weights}:  # As training would.",
            "    weight.assign(weight * 1.1 + 0.1)",
        ]

    def _step(self, model: str) -> list[str]:
        return [] if self.targets is None else [f"{model}.train_on_batch(BATCHES[0], *TARGETS)"]

    def _observing(self, model: str, call: str) -> list[str]:
        """Statements that make `seen`, a list of the arrays in which the check saw the failure."""
        failure = self.plan.failure
        if self.targets is not None:
            return [*self._step(model), f"seen = {model}.get_weights()"]
        if failure.differs_only_by(NoLongerRandom):
            draws = f"draws = [arrays({call})[0].tobytes() for batch in BATCHES * 64]"
            return [draws, "seen = arrays(len(set(draws)) > 1)"]
        if failure.call or failure.served or (failure.error and not failure.in_training):
            return [f"seen = [x for batch in BATCHES for x in arrays({call})]"]
        if failure.has(OtherTrainable):
            return [f"seen = arrays(len({model}.trainable_weights))"]
        if failure.training_call_differs or failure.error:
            is_of_loss = all(
                found.place.quantity is Quantity.PENALTY for found in failure.differences
            )
            seen = f"sum({model}.losses, 0.0)" if is_of_loss else "outputs"
            return [f"outputs = {model}(BATCHES[0], training=True)", f"seen = arrays({seen})"]
        weights = "weights" if self.recipe.is_keras else "variables"
        return [f"seen = arrays(list({model}.{weights}))"]

    def _assertions(self) -> list[str]:
        """Statements that compare the arrays `now` and `before`."""
        closeness = self.plan.closeness
        allowed = f"{closeness.rtol:.2g} * scale"
        if closeness.atol:
            allowed += f" + {closeness.atol!r}"
        lines = [
            "assert now.shape == before.shape, (now.shape, before.shape)",
            'if before.dtype.kind != "f":',
            "    np.testing.assert_array_equal(now.astype(before.dtype), before)",
            "    continue",
            "assert now.dtype == before.dtype, (now.dtype, before.dtype)",
            "scale = np.abs(before[np.abs(before) < 1e8]).max(initial=0.0)",
        ]
        if not closeness.by_column:
            return [*lines, f"np.testing.assert_allclose(now, before, rtol=1e-6, atol={allowed})"]
        return [
            *lines,
            "scale = np.minimum(scale, np.maximum(np.abs(before).max(axis=0), 1.0))",
            f"assert np.all(np.abs(now - before) <= {allowed}), (now, before)",
        ]


def _with_plain_tuples(
    values: Tree, change: Callable[[object], object] = lambda leaf: leaf
) -> Tree:
    """A named tuple from a bundle has a class that no script can import."""
    if tree.children(values) is None:
        return change(values)
    changed = tree.map_children(lambda item: _with_plain_tuples(item, change), values)
    return tuple(changed) if tree.is_named_tuple(changed) else changed


def _indented(lines: list[str]) -> str:
    return "\n".join(f"    {line}" if line else "" for line in lines)


def _spaced(blocks: list[str]) -> str:
    """Two blank lines around classes and functions, and none between assignments."""
    lines: list[str] = []
    follows_definition = False
    for block in blocks:
        is_definition = bool(re.match(r"@|class |def ", block))
        if is_definition or follows_definition:
            # The template has one blank line before the first block.
            lines += ["", ""] if lines else [""]
        lines.append(block)
        follows_definition = is_definition
    return "\n".join(lines)
