"""Gives the original the variants of its inputs, and adds its answers to the bundle."""

from __future__ import annotations

from .. import spelling
from ..bundle.folder import Bundle
from ..bundle.manifest import Manifest
from ..bundle.observation import FIRST, NamedCall
from ..bundle.tree import Tree
from ..compare import randomness
from ..compare.tolerances import Tolerances
from ..errors import blame
from ..findings import kinds
from ..probes import outputs
from ..report import activity, sentences
from ..subjects import limits
from ..subjects.inputs import variants
from ..subjects.original import Original
from . import prepare
from .request import Request


def candidates(original: Original, request: Request) -> list[NamedCall]:
    """A model with state gets none: a format may leave one out, which would change the next."""
    if "variants" in request.allow or original.state or original.subject.is_quantised:
        return []
    return list(variants.make_variants(original.inputs, original.signature))


@activity.timed(activity.ORIGINAL, "trying variants of the inputs")
def add(original: Original, bundle: Bundle, calls: list[NamedCall]) -> None:
    """Keeps the calls that the original answers with finite values.

    If they change state that no snapshot holds, it sets `original.is_changed_for_good`, and leaves
    the bundle for the caller to write again.
    """
    if not calls:
        return
    original.restore()
    answers = _finite_answers(original, calls)
    has_state = prepare.find_later_state(original)
    order_matters = original.start.may_differ_outside_variables()
    original.restore()
    original.is_changed_for_good = not repeats_first_call(original, bundle)
    original.restore()
    if has_state or not answers:
        return

    original.more_calls += [call for call in calls if call.name in answers]
    if original.is_changed_for_good:
        return
    if order_matters:
        # The loaded model gets only the accepted calls, one after the other.
        answers = outputs.answer_calls(original.subject, original.calls())
        original.restore()
    original.is_steady = not order_matters
    outputs.write(original, bundle, {**answers, **original.outputs})


def repeats_first_call(original: Original, bundle: Bundle) -> bool:
    """False if a save or a call has changed something that no snapshot holds, such as a global."""
    with blame.ignoring_model_errors():
        return is_first_answer(original.call(original.inputs), original, bundle.manifest)
    return False


def is_first_answer(answer: Tree, original: Original, manifest: Manifest) -> bool:
    """Whether it is the recorded answer to the first call, but for rounding and random outputs."""
    usual = Tolerances(manifest.compute_dtype, exact=False)
    return set(randomness.changed(original.outputs[FIRST], answer, usual)) <= set(manifest.random)


def _finite_answers(original: Original, calls: list[NamedCall]) -> dict[str, Tree]:
    answers = {}
    for name, inputs in calls:
        try:
            with blame.ignoring_model_errors():
                with limits.trying_variant(name, original.first_call_seconds):
                    answer = original.call(inputs)
                if not prepare.count_non_finite(answer):
                    answers[name] = answer
        except limits.Endless:
            original.findings.append(kinds.EndlessVariant(name))
        except limits.Stopped as error:
            remedy = f"if it never gets such inputs, {spelling.to_allow('variants')}"
            raise limits.Stopped(f"{error}{sentences.on_call(name)}; {remedy}") from None
    return answers
