"""Gives the original the variants of its inputs, and adds its answers to the bundle."""

from __future__ import annotations

from typing import Any, Callable

from ..bundle.folder import Bundle
from ..bundle.observation import FIRST, NamedCall
from ..compare import randomness
from ..compare.tolerances import Tolerances
from ..errors import blame
from ..findings import kinds
from ..probes import observe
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
    return list(variants.of(original.inputs, original.signature))


@activity.timed(activity.ORIGINAL, "trying variants of the inputs")
def record(
    original: Original, bundle: Bundle, calls: list[NamedCall], write_again: Callable[[], None]
) -> None:
    """Keeps those that the original answers with finite values.

    Call it after `expect.write`, which `write_again` must repeat.
    """
    if not calls:
        return
    original.put_back()
    answers = _answers(original, calls)
    has_state = prepare.find_later_state(original)
    order_matters = original.start.may_differ_outside_variables()
    original.put_back()
    is_unchanged = repeats_first_call(original, bundle)
    original.put_back()
    if not has_state:
        original.more_calls += [call for call in calls if call.name in answers]
    if not is_unchanged:
        # A variant has changed state that no snapshot holds, and the files will have that state.
        write_again()
        original.put_back()
        return
    if has_state or not answers:
        return
    if order_matters:
        # The loaded model gets only the accepted calls, one after the other.
        answers = dict(observe.observe(original.subject, original.calls(), {}).outputs)
        original.put_back()
    else:
        original.is_steady = True
    seen = observe.observe(original.subject, original.calls(), {**answers, **original.outputs})
    seen.write(bundle)
    original.outputs = seen.outputs


def repeats_first_call(original: Original, bundle: Bundle) -> bool:
    """False if a save or a call has changed something that no snapshot holds, such as a global."""
    manifest = bundle.manifest
    with blame.ignoring_model_errors():
        again = original.call(original.inputs)
        usual = Tolerances(manifest.compute_dtype, exact=False)
        return set(randomness.changed(original.outputs[FIRST], again, usual)) <= {*manifest.random}
    return False


def _answers(original: Original, calls: list[NamedCall]) -> dict[str, Any]:
    answers = {}
    for name, inputs in calls:
        try:
            with blame.ignoring_model_errors():
                with limits.trying_variant(name, original.first_call_seconds):
                    outputs = original.call(inputs)
                if not prepare.count_non_finite(outputs):
                    answers[name] = outputs
        except limits.Endless:
            original.findings.append(kinds.EndlessVariant(name))
        except limits.Stopped as error:
            remedy = 'if it never gets such inputs, pass allow=["variants"]'
            raise limits.Stopped(f"{error}{sentences.on_call(name)}; {remedy}") from None
    return answers
