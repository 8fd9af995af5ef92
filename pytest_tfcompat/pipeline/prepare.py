"""Gets a model ready to be saved: finds its inputs and nudges it. Afterwards, puts it back."""

from __future__ import annotations

import contextlib
import time
from typing import Any, Callable, Iterable, Iterator

import numpy as np

from ..bundle import tree
from ..bundle.observation import OTHER_BATCH, NamedCall
from ..bundle.outcome import Outcome
from ..compare.tolerances import is_float
from ..errors import blame, messages
from ..findings import kinds
from ..formats import signatures
from ..formats.saved_model import SavedModel
from ..report import activity
from ..results import UsageError
from ..subjects import devices, inputs, limits
from ..subjects.base import Subject
from ..subjects.description import privacy
from ..subjects.flat import free_differing_axes, signature_of
from ..subjects.inputs import batches, generate
from ..subjects.kinds import adapt
from ..subjects.kinds.own_signature import OwnSignature
from ..subjects.original import Original
from ..subjects.state import nudge
from ..subjects.state.snapshot import Snapshot
from ..subjects.variables import Values, Variable
from .request import Request, is_builder

__tracebackhide__ = True

_CALIBRATION_ROWS = 64
# Fewer rows will do for images and sequences: each position is a sample for batch norm.
_CALIBRATION_VALUES = 2**20


class ProvesNothing(UsageError):
    """The original does not run, or gives nothing to compare."""


def does_not_run(headline: str, error: Exception) -> Outcome:
    """For a user's file or a baseline, an original that proves nothing is a failure, not misuse."""
    if isinstance(error, ProvesNothing) and error.__cause__ is None:
        return Outcome("failed", "call", headline, str(error))
    cause = error.__cause__ if isinstance(error, ProvesNothing) else None
    return Outcome.raised("call", headline, cause or error)


def built(subject: Any, given: Any, request: Request) -> tuple[Subject, Any, Any]:
    """The model, its inputs, and the builder of an empty one, from a model or a builder."""
    if not is_builder(subject):
        return _adapted(subject, request), _or_declared(given, request), request.rebuild
    model, own_inputs = adapt.build(subject)
    given = own_inputs if given is None else given
    return _adapted(model, request), _or_declared(given, request), request.rebuild or subject


def _or_declared(given: Any, request: Request) -> Any:
    """Without inputs, they are generated for the `input_signature` that the export gets."""
    format = request.format_object(SavedModel.name)
    specs = format._given().get("input_signature") if isinstance(format, SavedModel) else None
    is_usable = isinstance(specs, (list, tuple)) and len(specs) == 1 and inputs.holds_specs(specs)
    return specs[0] if given is None and specs and is_usable else given


def _adapted(model: Any, request: Request) -> Subject:
    """`method` may also name a signature that the model will have only once it is saved."""
    key, format = request.method, request.format_object(SavedModel.name)
    own = format._signature_functions().get(key) if key and isinstance(format, SavedModel) else None
    if own is None and (key != signatures.DEFAULT or adapt.offers(model, key)):
        return adapt.adapt(model, key)
    subject = adapt.adapt(model) if own is None else OwnSignature(own, adapt.adapt_owner(model))
    subject.signature = key
    return subject


@contextlib.contextmanager
def prepared(
    subject: Subject, given: Any, nudged: bool, later_batches: Iterable[Any] = ()
) -> Iterator[Original]:
    original = Original(subject)
    privacy.guard(subject.model)
    original.had_recurrent_state = any(state.read().any() for state in subject.recurrent_state())
    with Snapshot.take(subject) as before:
        with activity.timed(activity.ORIGINAL, "preparing the model"):
            outputs = _built_by_first_call(original, given, before)
            _reset_state(original, before)
            _find_other_batch(original)
            if nudged:
                _nudge(original, before.values, outputs)
            _add_batches(original, later_batches)
            find_later_state(original)
        # The calls above changed attributes of the model, and saving must not see that.
        original.start = before.with_present_values(subject.parts())
        original.start.restore()
        yield original


def _built_by_first_call(original: Original, given: Any, before: Snapshot) -> Any:
    """Returns the outputs. A model that the call builds stays built, as after the user's own."""
    subject = original.subject
    was_unbuilt, known = subject.is_unbuilt(), {variable.key for variable in before.values}
    outputs = _first_call(original, given, before.values)
    parts = subject.parts()
    created = [variable for variable in subject.variables(parts) if variable.key not in known]
    if was_unbuilt or created:
        before.keep_built(parts, lambda: _call_keeping_variables(original))
    for variable in created:
        before.values.add(variable)
    if not all(variable.is_watched for variable in created):
        # Reads of a frozen variable are seen only if it existed before the call.
        outputs = _first_call(original, original.inputs, before.values)
    return outputs


def _first_call(original: Original, given: Any, before: Values) -> Any:
    """Chooses the inputs, and finds the variables that a call reads."""
    subject, known = original.subject, {variable.key: variable for variable in before}
    read: dict[int, Variable] = {}

    def note(variable: Variable) -> None:
        if variable.key not in read:
            read[variable.key] = known.get(variable.key, variable)
            before.add(variable)

    asked = inputs.as_specs(subject, given)
    generated = given is None or asked is not None
    if generated:
        original.asked = asked
        candidates = generate.candidates(subject, list(before), asked)
    else:
        candidates = iter([inputs.conformed(subject, inputs.plain(given))])
    problem, cause = None, None
    for candidate in candidates:
        before.restore(subject.recurrent_state() if generated else ())
        start = time.monotonic()
        try:
            outputs = _watched_call(subject, candidate, note, list(known.values()))
        except limits.Endless as error:
            if not generated:
                raise
            problem = problem or f"on generated inputs (pass some), {error}"
            continue
        except Exception as error:
            blame.raise_unless_model_fault(error)
            devices.refuse_if_out_of_reach(error)
            whose = "generated inputs (pass some)" if given is None else "its inputs"
            problem = problem or f"the original model rejects {whose}: {messages.one_line(error)}"
            cause = cause or error
            continue
        arrays = tree.flatten(outputs)[0]
        if not any(array.size for array in arrays):
            problem = problem or "the original model returns no values, which proves nothing"
        elif all(is_float(array.dtype) and (array != array).all() for array in arrays):
            problem = problem or "the original model returns only NaN, which proves nothing"
        else:
            original.inputs, original.read = candidate, list(read.values())
            original.first_call_seconds = time.monotonic() - start
            return outputs
    raise ProvesNothing(problem) from cause


def _call_keeping_variables(original: Original) -> None:
    subject = original.subject
    values = Values(subject.variables(subject.parts()))
    with blame.ignoring_model_errors():
        subject.call(original.inputs)
    values.restore()


def _watched_call(subject: Subject, values: Any, note: Any, known: list[Variable]) -> Any:
    frozen = [one for one in known if one.is_float and not one.is_watched]
    if frozen:
        # Watching marks these as trainable, which a `tf.custom_gradient` refuses: Keras's int8
        # layers have one. The call is then repeated without the marks.
        with blame.ignoring_model_errors(), subject.watching(note, frozen):
            return subject.call(values)
    with subject.watching(note, ()):
        return subject.call(values)


def _reset_state(original: Original, before: Snapshot) -> None:
    recurrent, values = original.subject.recurrent_state(), before.values
    keys = {variable.key for variable in recurrent}
    written = [one for one in values if one.key not in keys and values.changed(one)]
    values.restore(written)
    original.subject.reset_recurrent_state()
    original.state = [*recurrent, *written]
    original.start.values = Values(values)


def _find_other_batch(original: Original) -> None:
    declared = original.declared()
    rows = (batches.batch_size(original.inputs) or 0) + 2
    for remix in (True, False):
        candidate = batches.resized(original.inputs, declared, rows, remix)
        # If the original rejects this batch, its saved files need not accept it either.
        try:
            with blame.ignoring_model_errors():
                if candidate is not None:
                    with limits.trying_variant(OTHER_BATCH, original.first_call_seconds):
                        original.call(candidate)
                    original.other_batch = candidate
                    break
        except limits.Endless:
            original.findings.append(kinds.EndlessVariant(OTHER_BATCH))
    else:
        original.findings.append(kinds.OneBatchSize())
    original.signature = signature_of(original.inputs, declared, original.other_batch)


def _add_batches(original: Original, later_batches: Iterable[Any]) -> None:
    for number, batch in enumerate(later_batches, 2):
        values = inputs.conformed(original.subject, inputs.plain(batch))
        try:
            original.call(values)
        except Exception as error:
            blame.raise_unless_model_fault(error)
            problem = messages.one_line(error)
            raise UsageError(f"the original model rejects batch {number}: {problem}") from None
        original.more_calls.append(NamedCall(f"batch {number}", values))
        free_differing_axes(original.signature, values)


def find_later_state(original: Original) -> bool:
    """Some state changes only on other inputs, as a running maximum does. True if it found any."""
    values = original.start.values
    written = [variable for variable in values if values.changed(variable)]
    values.restore(written)
    original.state += written
    return bool(written)


def _nudge(original: Original, before: Values, outputs: Any) -> None:
    subject = original.subject
    trained = [variable for variable in subject.weights() or () if variable.trainable]
    chosen = {one.key: one for one in [*original.read, *trained] if one.is_float}
    for variable in original.state:
        chosen.pop(variable.key, None)
    unsound = count_non_finite(outputs)

    def is_sound() -> bool:
        with blame.ignoring_model_errors():
            return count_non_finite(original.call(original.inputs)) <= unsound
        return False

    is_coarse = subject.compute_dtype(original.read, original.inputs) == "bfloat16"
    stuck = nudge.nudge(list(chosen.values()), before, is_sound, is_coarse)
    if stuck:
        original.findings.append(kinds.NotNudged([variable.name for variable in stuck]))
    original.start.values = Values(before)
    if nudge.batch_norms(subject):
        _calibrate(original, is_sound)
        original.start.values = Values(before)


def _calibrate(original: Original, is_sound: Callable[[], bool]) -> None:
    values = original.inputs
    if original.other_batch is not None:
        size = batches.batch_size(values) or 1
        per_row = sum(array.size for array in tree.flatten(values)[0]) // size + 1
        rows = max(min(_CALIBRATION_ROWS, _CALIBRATION_VALUES // per_row), size + 2)
        values = batches.resized(values, original.declared(), rows)
    try:
        nudge.calibrate(original.subject, values)
        original.start.values.restore(original.state)
        if is_sound():
            return
        problem = None
    except Exception as error:
        blame.raise_unless_model_fault(error)
        problem = messages.one_line(error)
    original.start.values.restore()
    original.findings.append(kinds.NotCalibrated(problem))


def count_non_finite(outputs: Any) -> int:
    floats = (array for array in tree.flatten(outputs)[0] if is_float(array.dtype))
    return sum(int((~np.isfinite(np.abs(array).astype(np.float64))).sum()) for array in floats)
