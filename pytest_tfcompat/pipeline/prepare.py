"""Gets a model ready to be saved, and afterwards puts it back as the user had it.

`prepared` runs the steps. It finds inputs that the model takes, learns which variables a call reads
and writes, and nudges the weights, so that one that a file has lost cannot be initialised to its
old value.
"""

from __future__ import annotations

import contextlib
import time
from typing import Callable, Iterable, Iterator

import numpy as np

from .. import spelling
from ..bundle import tree
from ..bundle.observation import OTHER_BATCH, NamedCall
from ..bundle.outcome import Outcome
from ..bundle.ports import tensors_of
from ..bundle.tree import Tree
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
from .request import Builder, Request, is_builder

__tracebackhide__ = True

#: How many rows batch norm is calibrated on.
_CALIBRATION_ROWS = 64
#: The rows are fewer if they would hold more values than this. That will do for images and
#: sequences, where each position is a sample for batch norm.
_CALIBRATION_VALUES = 2**20


class ProvesNothing(UsageError):
    """The original does not run, or gives nothing to compare."""


def failure_to_run(headline: str, error: Exception) -> Outcome:
    """Returns the failure for an error from `prepared`.

    For a user's file or a baseline, a model that proves nothing is a failure, and not misuse.
    """
    if not isinstance(error, ProvesNothing):
        return Outcome.raised("call", headline, error)
    if error.__cause__ is None:
        return Outcome("failed", "call", headline, str(error))
    return Outcome.raised("call", headline, error.__cause__)


def build_subject(
    model_or_builder: object, given: Tree, request: Request
) -> tuple[Subject, Tree, Builder | None]:
    """Returns the model as a subject, its inputs, and the builder of an empty one if there is one.

    Where the user has given no inputs, they are the builder's, or else specs, or else None.
    """
    model, builder = model_or_builder, request.rebuild
    if is_builder(model_or_builder):
        model, builders_inputs = adapt.build(model_or_builder)
        builder = request.rebuild or model_or_builder
        if given is None:
            given = builders_inputs
    subject = _adapt(model, request)
    if given is None:
        given = _specs_of_export(request)
    return subject, given, builder


def _specs_of_export(request: Request) -> Tree:
    """Returns the specs in the `input_signature` of a `SavedModel`, to generate inputs for.

    Returns None unless the user has passed such a signature, with a single argument.
    """
    format = request.format_object(SavedModel.name)
    if not isinstance(format, SavedModel):
        return None
    signature = format._given_options().get("input_signature")
    if not isinstance(signature, (list, tuple)) or len(signature) != 1:
        return None
    return signature[0] if inputs.holds_specs(signature) else None


def _adapt(model: object, request: Request) -> Subject:
    """Wraps the model in a subject that is called through the request's `method`.

    That may also name a signature which the model will have only once it is saved.
    """
    method = request.method
    format = request.format_object(SavedModel.name)
    signature_function = None
    if method and isinstance(format, SavedModel):
        signature_function = format._signature_functions().get(method)

    subject: Subject
    if signature_function is not None:
        subject = OwnSignature(signature_function, adapt.adapt_owner(model))
    elif method == signatures.DEFAULT and not adapt.offers(model, method):
        subject = adapt.adapt(model)
    else:
        return adapt.adapt(model, method)
    subject.signature = method
    return subject


@contextlib.contextmanager
def prepared(
    subject: Subject,
    given: Tree,
    nudged: bool,
    later_batches: Iterable[Tree] = (),
    keeps_masks: bool = False,
) -> Iterator[Original]:
    """Gives the model as an `Original`, and after the block undoes what was done to it.

    Args:
        subject: The model.
        given: The user's inputs. For specs or None, inputs are generated.
        nudged: Whether to move the weights.
        later_batches: The inputs of a dataset's batches after the first.
        keeps_masks: Whether the nudge also leaves a mask alone that masks nothing yet.

    Raises:
        ProvesNothing: The model takes none of the inputs, or gives nothing to compare.
    """
    original = Original(subject)
    privacy.guard(subject.model)
    original.had_recurrent_state = any(state.read().any() for state in subject.recurrent_state())
    with Snapshot.take(subject) as before:
        with activity.timed(activity.ORIGINAL, "preparing the model"):
            outputs = _build_by_first_call(original, given, before)
            _reset_state(original, before)
            _find_other_batch(original)
            if nudged:
                _nudge(original, before.values, outputs, keeps_masks)
            _add_batches(original, later_batches)
            find_later_state(original)
        # The calls above changed attributes of the model, and saving must not see that.
        original.start = before.with_present_values(subject.parts())
        original.start.restore()
        yield original


def call_once(subject: Subject, given: Tree) -> Tree:
    """Makes only the first call of `prepared`, undoes it alike, and returns its outputs."""
    privacy.guard(subject.model)
    with Snapshot.take(subject) as before:
        return _build_by_first_call(Original(subject), given, before)


def _build_by_first_call(original: Original, given: Tree, before: Snapshot) -> Tree:
    """Makes the first call, and returns its outputs.

    A model that the call builds stays built, as it would after a call of the user's own.
    """
    subject = original.subject
    was_unbuilt = subject.is_unbuilt()
    known_keys = {variable.key for variable in before.values}
    outputs = _first_call(original, given, before.values)

    parts = subject.parts()
    created = [variable for variable in subject.variables(parts) if variable.key not in known_keys]
    if was_unbuilt or created:
        before.keep_built(parts, lambda: _call_keeping_variables(original))
    for variable in created:
        before.values.add(variable)
    if not all(variable.is_watched for variable in created):
        # Reads of a frozen variable are seen only if it existed before the call.
        outputs = _first_call(original, original.inputs, before.values)
    return outputs


def _first_call(original: Original, given: Tree, before: Values) -> Tree:
    """Tries inputs until the model gives outputs that are worth comparing, and returns those.

    It sets the original's `inputs`, and the variables that a call reads. If no inputs will do, it
    raises `ProvesNothing` with the first problem that it met.
    """
    subject = original.subject
    known = {variable.key: variable for variable in before}
    read: dict[int, Variable] = {}

    def note_read(variable: Variable) -> None:
        if variable.key not in read:
            read[variable.key] = known.get(variable.key, variable)
            before.add(variable)

    specs = inputs.as_specs(subject, given)
    is_generated = given is None or specs is not None
    candidates: Iterable[Tree]
    if is_generated:
        original.asked = specs
        candidates = generate.candidates(subject, list(before), specs)
    else:
        candidates = [inputs.conformed(subject, inputs.plain(given))]

    first_problem, first_error = None, None
    for candidate in candidates:
        if is_generated:
            before.restore(subject.recurrent_state())
        start = time.monotonic()
        try:
            outputs = _watched_call(subject, candidate, note_read, list(known.values()))
        except limits.Endless as error:
            if not is_generated:
                raise
            first_problem = (
                first_problem or f"on generated inputs, {error}; {spelling.to_give_inputs()}"
            )
            continue
        except Exception as error:
            blame.raise_unless_model_fault(error)
            devices.refuse_if_out_of_reach(error)
            first_problem = first_problem or _describe_rejection(given, error)
            first_error = first_error or error
            continue

        problem = _why_outputs_prove_nothing(outputs)
        if problem is None:
            original.inputs = candidate
            original.read = list(read.values())
            original.first_call_seconds = time.monotonic() - start
            return outputs
        first_problem = first_problem or problem
    raise ProvesNothing(first_problem) from first_error


def _describe_rejection(given: Tree, error: Exception) -> str:
    which_inputs = "generated inputs (pass some)" if given is None else "its inputs"
    return f"the original model rejects {which_inputs}: {messages.one_line(error)}"


def _why_outputs_prove_nothing(outputs: Tree) -> str | None:
    arrays, _ = tree.flatten(outputs)
    if not any(array.size for array in arrays):
        return "the original model returns no values, which proves nothing"
    if all(is_float(array.dtype) and (array != array).all() for array in arrays):
        return "the original model returns only NaN, which proves nothing"
    return None


def _call_keeping_variables(original: Original) -> None:
    """Repeats the first call, and undoes what that does to the variables."""
    subject = original.subject
    values = Values(subject.variables(subject.parts()))
    with blame.ignoring_model_errors():
        subject.call(original.inputs)
    values.restore()


def _watched_call(
    subject: Subject, values: Tree, note_read: Callable[[Variable], None], known: list[Variable]
) -> Tree:
    """Calls the model, and passes each variable that the call reads to `note_read`."""
    frozen = [variable for variable in known if variable.is_float and not variable.is_watched]
    if frozen:
        # Watching marks these as trainable, which a `tf.custom_gradient` refuses: Keras's int8
        # layers have one. The call is then repeated without the marks.
        with blame.ignoring_model_errors(), subject.watching(note_read, frozen):
            return subject.call(values)
    with subject.watching(note_read, ()):
        return subject.call(values)


def _reset_state(original: Original, before: Snapshot) -> None:
    """Notes which variables the first call has written, and undoes that.

    The state of a recurrent layer is reset to zero instead.
    """
    recurrent = original.subject.recurrent_state()
    recurrent_keys = {variable.key for variable in recurrent}
    written = []
    for variable in before.values:
        if variable.key not in recurrent_keys and before.values.changed(variable):
            written.append(variable)
    before.values.restore(written)
    original.subject.reset_recurrent_state()
    original.state = [*recurrent, *written]
    original.start.values = Values(before.values)


def _find_other_batch(original: Original) -> None:
    """Looks for a larger batch that the model takes, and sets the signature to trace with."""
    declared = original.declared()
    rows = (batches.batch_size(original.inputs) or 0) + 2
    for remix in (True, False):
        candidate = batches.resized(original.inputs, declared, rows, remix)
        if candidate is not None and _takes_other_batch(original, candidate):
            original.other_batch = candidate
            break
    if original.other_batch is None and tensors_of(original.inputs):
        original.findings.append(kinds.OneBatchSize())
    original.signature = signature_of(original.inputs, declared, original.other_batch)


def _takes_other_batch(original: Original, batch: Tree) -> bool:
    """Whether the original answers the batch. If not, its saved files need not do so either."""
    try:
        with blame.ignoring_model_errors():
            with limits.trying_variant(OTHER_BATCH, original.first_call_seconds):
                original.call(batch)
            return True
    except limits.Endless:
        original.findings.append(kinds.EndlessVariant(OTHER_BATCH))
    return False


def _add_batches(original: Original, later_batches: Iterable[Tree]) -> None:
    """Adds a call for each further batch of a dataset, and widens the signature to take it."""
    for number, batch in enumerate(later_batches, start=2):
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
    """Adds the variables that later calls have written to `original.state`, and restores them.

    Some state changes only on other inputs, as a running maximum does. Returns whether any such
    state was found.
    """
    values = original.start.values
    written = [variable for variable in values if values.changed(variable)]
    values.restore(written)
    original.state += written
    return bool(written)


def _nudge(original: Original, before: Values, first_outputs: Tree, keeps_masks: bool) -> None:
    """Moves the weights, as far as the model then still runs and gives no more NaN or infinity."""
    subject = original.subject
    variables = nudge.without_masks(_variables_to_nudge(original), before, keeps_masks)
    non_finite_before = count_non_finite(first_outputs)

    def is_sound() -> bool:
        with blame.ignoring_model_errors():
            return count_non_finite(original.call(original.inputs)) <= non_finite_before
        return False

    is_coarse = subject.compute_dtype(original.read, original.inputs) == "bfloat16"
    stuck = nudge.nudge(variables, before, is_sound, is_coarse)
    if stuck:
        original.findings.append(kinds.NotNudged([variable.name for variable in stuck]))
    original.start.values = Values(before)
    if nudge.batch_norms(subject):
        _calibrate(original, is_sound)
        original.start.values = Values(before)


def _variables_to_nudge(original: Original) -> list[Variable]:
    """Returns the float variables that a call reads or that train, except those that it writes."""
    weights = original.subject.weights() or []
    trainable = [variable for variable in weights if variable.trainable]
    by_key = {}
    for variable in [*original.read, *trainable]:
        if variable.is_float:
            by_key[variable.key] = variable
    for variable in original.state:
        by_key.pop(variable.key, None)
    return list(by_key.values())


def _calibrate(original: Original, is_sound: Callable[[], bool]) -> None:
    """Fits the statistics of batch norm to the nudged weights, unless that breaks the model."""
    batch = _calibration_batch(original)
    try:
        nudge.calibrate(original.subject, batch)
        original.start.values.restore(original.state)
        if is_sound():
            return
        problem = None
    except Exception as error:
        blame.raise_unless_model_fault(error)
        problem = messages.one_line(error)
    original.start.values.restore()
    original.findings.append(kinds.NotCalibrated(problem))


def _calibration_batch(original: Original) -> Tree:
    """Returns the inputs with more rows, or as they are if the model takes only one batch size."""
    if original.other_batch is None:
        return original.inputs
    given_rows = batches.batch_size(original.inputs) or 1
    arrays, _ = tree.flatten(original.inputs)
    values_per_row = sum(array.size for array in arrays) // given_rows + 1
    rows = min(_CALIBRATION_ROWS, _CALIBRATION_VALUES // values_per_row)
    return batches.resized(original.inputs, original.declared(), max(rows, given_rows + 2))


def count_non_finite(outputs: Tree) -> int:
    """Counts the values in the outputs that are NaN or infinite."""
    arrays, _ = tree.flatten(outputs)
    count = 0
    for array in arrays:
        if is_float(array.dtype):
            is_finite = np.isfinite(np.abs(array).astype(np.float64))
            count += int((~is_finite).sum())
    return count
