"""Whether the clients of one SavedModel can use another: its interface, and each signature."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

import tensorflow as tf

from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, VARIANTS, NamedCall, Observation
from ..bundle.outcome import Outcome
from ..compare import interface
from ..formats import signatures
from ..subjects import graphs
from ..subjects.arrange import Arrangement
from ..subjects.module import ServedSignature
from . import serving
from .judge import Judge
from .terms import Terms

_MOST_LINES = 24


class Successor:
    def __init__(
        self,
        old: Path,
        new: Path,
        whose: str,
        is_generated: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """`whose` is what messages call the old one."""
        self._old, self._new, self._whose = old, new, whose
        self._changes = interface.changes(signatures.read(old), signatures.read(new), is_generated)

    def of_interface(self) -> Outcome:
        breaking, whose = self._changes.breaking, self._whose
        if breaking:
            more = len(breaking) - _MOST_LINES
            lines = [*breaking[:_MOST_LINES], *[f"and {more} more lines"] * (more > 0)]
            headline = f"the interface has changed, which breaks a client of {whose}"
            failure = Outcome("failed", "compare", headline, differences=[("interface", whose)])
            return failure.with_lines(*lines, serving.ONLY_PYTHON)
        renamed = "; ".join(dict.fromkeys(self._changes.renamed))
        remark = f"Keras generates other names than in {whose}: {renamed}"
        notice = "serving-names-changed", f"{remark}. Name the inputs and outputs that clients use"
        return Outcome("passed", notices=[notice] if renamed else [])

    def of_answers(self, bundle: Bundle, terms: Terms, compared: str | None = None) -> Outcome:
        """Runs each signature on both sides, except the one that is `compared` already."""
        keys = [key for key in self._changes.twins if key != compared]
        if not keys:
            return Outcome("passed")
        try:
            old, new = (tf.compat.v2.saved_model.load(str(one)) for one in (self._old, self._new))
        except Exception:
            return _not_checked(keys, "the two files do not load side by side")
        outcome = Outcome("passed")
        for key in keys:
            if outcome.passed:
                outcome = outcome.then(self._of_signature(old, new, key, bundle, terms))
        return outcome.with_lines(serving.ONLY_PYTHON) if outcome.failed else outcome

    def _of_signature(self, old: Any, new: Any, key: str, bundle: Bundle, terms: Terms) -> Outcome:
        graph = old.signatures[key].graph.as_graph_def()
        if graphs.touches_files(graph):
            return Outcome("passed")
        answered = list(_answered(ServedSignature(old, key), bundle))
        if not answered:
            return _not_checked([key], f"{self._whose} rejects the inputs that the plugin has")
        inputs, outputs = self._changes.twins[key]
        calls = [NamedCall(call.name, _renamed(call.inputs, inputs)) for call, _ in answered]
        expected = {call.name: _renamed(answer, outputs) for call, answer in answered}
        terms = replace(
            terms,
            when=f"from {self._whose}'s, in the signature {key}",
            call_failed=f"calling the signature {key} failed",
            random=[""] * graphs.draws_randomly(graph),
            device=None,
        )
        seen, signature = Observation(calls, expected, None), ServedSignature(new, key)
        judge = Judge(signature, bundle, seen, terms, nest=_only_old_outputs)
        failure = next(filter(None, map(judge.of_call, calls)), None)
        # Without its call, no layer of the model is blamed for what the signature adds.
        return replace(failure, call=None, served=True) if failure else Outcome("passed")


def _answered(signature: ServedSignature, bundle: Bundle) -> Iterator[tuple[NamedCall, Any]]:
    """The bundle's calls that it accepts, or else a generated one, with its outputs."""
    manifest, expected = bundle.manifest, Observation.read(bundle)
    first = expected.inputs_of(FIRST)
    arrange = Arrangement(signature, first, manifest.input_ports, bool(manifest.is_flat))
    is_the_call = signature.method in ("serve", signatures.DEFAULT)
    # Only the model's own call is known to be steady on the variants.
    steady = (call for call in expected.calls if is_the_call or call.name not in VARIANTS)
    calls = [NamedCall(name, arrange.nested(one)) for name, one in steady if arrange.fits(one)]
    for call in calls if FIRST in dict(calls) else serving.generated(signature):
        with contextlib.suppress(Exception):
            yield call, signature.call(call.inputs)


def _renamed(values: Any, names: Mapping[str, str]) -> Any:
    if not isinstance(values, Mapping):
        return values
    return {names.get(name, name): value for name, value in values.items()}


def _only_old_outputs(expected: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    return {name: value for name, value in outputs.items() if name in expected}


def _not_checked(keys: list[str], reason: str) -> Outcome:
    remark = f"the answers of {', '.join(keys)} were not compared: {reason}"
    return Outcome("passed", notices=[("serving-not-checked", remark)])
