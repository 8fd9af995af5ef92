"""Writes a script in plain TensorFlow from a recipe, a format's route, and what to compare."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...bundle import references
from ...bundle.manifest import Artifact, Manifest
from ...bundle.plan import Plan, Recipe
from ...compare.tolerances import Tolerances
from ...explain import wording
from ...findings.differences import NoLongerRandom, OtherTrainable, Quantity
from . import literals, routes

SAVE, LOAD = "save_model", "load_and_compare"
#: The script's own top-level names. A recipe that binds one cannot be used.
OWN_NAMES = {SAVE, LOAD, "build_model", "arrays", "BATCHES", "TARGETS"}
_EXACT = ("keras", "h5", "weights", "checkpoint")
_IMPORTS = [
    "import os",
    "import subprocess",
    "import sys",
    "import tempfile",
    "from pathlib import Path",
]
_LIBRARIES = ("import numpy as np", "import tensorflow as tf")
_NUDGE = [
    "for weight in {weights}:  # As training would.",
    "    weight.assign(weight * 1.1 + 0.1)",
]
_TEMPLATE = '''\
"""Saves a model and loads it in a new process. Exits with 1 while the fault is there."""

# {seen}

{imports}

{definitions}


def build_model():
{build}


def arrays(tensors):
    found = [np.array(one) for one in tf.nest.flatten(tensors, True) if one is not None]
    return [one.astype(bytes) if one.dtype == object else one for one in found]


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
    batches: list[Any]
    #: For a failure of resumed training: what follows the inputs in a step's batch.
    targets: Any = None
    #: Whether it lists the original's weights and long inputs, instead of making up others.
    is_faithful: bool = False
    #: The Python to load in, if that is another.
    python: str | None = None

    def text(self) -> str:
        recipe, route = self.recipe, routes.of(self.manifest, self.artifact, self.plan, self.recipe)
        imports = [one for one in recipe.definitions if re.match(r"(import|from) \S+.*$", one)]
        copied = [one for one in recipe.definitions if one not in imports]
        future = [one for one in imports if "__future__" in one]
        others = sorted({*_LIBRARIES, *route.imports, *imports} - {*future, *_IMPORTS})
        others.sort(key=lambda line: line.startswith("from"))
        data = [f"BATCHES = {literals.tensors(self.batches, not self.is_faithful)}"]
        if self.targets is not None:
            data.append(f"TARGETS = {literals.of(self.targets)}")
        return _TEMPLATE.format(
            seen=self._seen(),
            imports="\n\n".join(filter(None, map("\n".join, (future, _IMPORTS, others)))),
            definitions=_spaced([*self._keras(copied), *copied, "\n".join(data)]),
            build=_indented([*recipe.build, "return model"]),
            save=_indented(self._saving(route)),
            load=_indented(self._loading(route)),
            python=repr(self.python) if self.python else "sys.executable",
        )

    def _seen(self) -> str:
        text = ": ".join(wording.symptom(self.plan.failure)[:2])
        # `ascii` leaves no line break that would end the comment.
        shown = ascii(textwrap.shorten(text, 160, placeholder=" ..."))
        return f"Seen with {self.manifest.saved_with}: {shown}"

    def _keras(self, copied: list[str]) -> list[str]:
        if "keras" in self.recipe.names or not self.manifest.keras_flavour:
            return []
        is_separate = self.manifest.keras_flavour == "tf_keras"
        return ["import tf_keras as keras" if is_separate else "keras = tf.keras"]

    def _saving(self, route: routes.Route) -> list[str]:
        recipe = self.recipe
        is_keras_3 = self.manifest.keras_flavour == "keras3"
        seed = "keras.utils.set_random_seed(0)" if is_keras_3 else "tf.random.set_seed(0)"
        lines = [seed, "model = build_model()"]
        if self.is_faithful:
            lines += recipe.weights
        elif self._compares:
            held = "getattr(model, 'trainable_variables', ())"
            weights = "model.trainable_weights" if recipe.is_keras else held
            lines += [line.format(weights=weights) for line in _NUDGE]
        if not self._compares:
            return [*lines, *self._step("model"), *route.save]
        observed = self._observing("model", recipe.call.format(model="model"))
        keep = 'np.savez(folder / "expected.npz", *seen)'
        if self._may_be_random:
            steady = "one if np.array_equal(one, other) else [] for one, other in zip(first, seen)"
            observed += ["first = seen", *observed, f"seen = [{steady}]  # Without what is random."]
        if self.targets is not None:
            return [*lines, *self._step("model"), *route.save, *observed, keep]
        return [*lines, *route.save, *observed, keep]

    def _loading(self, route: routes.Route) -> list[str]:
        if self.plan.failure.stage in ("save", "load"):
            return route.load
        observed = self._observing("loaded", route.call)
        if not self._compares:
            return [*route.load, *observed]
        return [
            *route.load,
            *observed,
            'expected = list(np.load(folder / "expected.npz").values())',
            "assert len(seen) == len(expected), (len(seen), len(expected))",
            "for one, other in zip(seen, expected):",
            *["    if not other.size:", "        continue"] * self._may_be_random,
            "    assert one.shape == other.shape, (one.shape, other.shape)",
            '    if other.dtype.kind != "f":',
            "        np.testing.assert_array_equal(one.astype(other.dtype), other)",
            "        continue",
            "    assert one.dtype == other.dtype, (one.dtype, other.dtype)",
            *(f"    {line}" for line in self._closeness()),
        ]

    @property
    def _compares(self) -> bool:
        return not self.plan.failure.error and bool(self.plan.failure.differences)

    @property
    def _may_be_random(self) -> bool:
        failure = self.plan.failure
        has_draws = bool(self.manifest.random and failure.call) or failure.training_call_differs
        return has_draws and self.targets is None

    def _step(self, model: str) -> list[str]:
        return [] if self.targets is None else [f"{model}.train_on_batch(BATCHES[0], *TARGETS)"]

    def _observing(self, model: str, call: str) -> list[str]:
        """Statements that make `seen`, a list of arrays."""
        failure = self.plan.failure
        if self.targets is not None:
            return [*self._step(model), f"seen = {model}.get_weights()"]
        if failure.differs_only_by(NoLongerRandom):
            draws = f"draws = [arrays({call})[0].tobytes() for batch in BATCHES * 64]"
            return [draws, "seen = arrays(len(set(draws)) > 1)"]
        if failure.call or failure.served or (failure.error and not failure.in_training):
            return [f"seen = [one for batch in BATCHES for one in arrays({call})]"]
        if failure.has(OtherTrainable):
            return [f"seen = arrays(len({model}.trainable_weights))"]
        if failure.training_call_differs or failure.error:
            outputs = f"outputs = {model}(BATCHES[0], training=True)"
            is_loss = all(it.place.quantity is Quantity.PENALTY for it in failure.differences)
            return [
                outputs,
                f"seen = arrays({f'sum({model}.losses, 0.0)' if is_loss else 'outputs'})",
            ]
        return [
            f"seen = arrays(list({model}.{'weights' if self.recipe.is_keras else 'variables'}))"
        ]

    def _closeness(self) -> list[str]:
        manifest, options = self.manifest, references.from_json(self.artifact.format.options)
        is_exact = self.artifact.name in _EXACT and not self.plan.load_in
        default = Tolerances(manifest.compute_dtype, is_exact, noise={"": _largest(manifest.noise)})
        given = _largest(options.get("rtol")) or _largest(manifest.rtol)
        rtol = (
            given or 10 * default.of_output("", np.dtype(manifest.compute_dtype.lstrip("b"))).rtol
        )
        atol = _largest(options.get("atol")) or _largest(manifest.atol)
        scale = ["scale = np.abs(other[np.abs(other) < 1e8]).max(initial=0.0)"]
        allowed = f"{rtol:.2g} * scale" + (f" + {atol!r}" if atol else "")
        if not options.get("quantize"):
            return [*scale, f"np.testing.assert_allclose(one, other, rtol=1e-6, atol={allowed})"]
        # As in the check, columns far below the others are judged by their own size.
        columns = "scale = np.minimum(scale, np.maximum(np.abs(other).max(axis=0), 1.0))"
        return [*scale, columns, f"assert np.all(np.abs(one - other) <= {allowed}), (one, other)"]


def _largest(by_name: Any) -> float:
    return float(max(by_name.values(), default=0.0)) if isinstance(by_name, dict) else 0.0


def _indented(lines: list[str]) -> str:
    return "\n".join(f"    {line}" if line else "" for line in lines)


def _spaced(blocks: list[str]) -> str:
    """Two blank lines around classes and functions, and none between assignments."""
    text = ""
    for before, block in zip(["", *blocks], blocks):
        is_apart = any(re.match(r"@|class |def ", one) for one in (before, block))
        text += ("\n\n\n" if is_apart else "\n") + block
    return text.strip("\n") if not re.match(r"@|class |def ", blocks[0]) else text[2:]
