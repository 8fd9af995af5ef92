"""The `saved_model` format. Each kind of model writes it with its own `Subject.export`.

This module loads the SavedModel in Python. `probes/serving.py` also runs it as a server does.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from .. import versions
from ..bundle import arrays, references
from ..bundle.observation import FIRST, NamedCall
from ..bundle.plan import Route
from ..bundle.tree import Tree
from ..compare import randomness
from ..errors import blame, messages
from ..results import UsageError
from ..subjects import graphs, limits
from ..subjects.base import Subject
from ..subjects.flat import Interface
from ..subjects.inputs.arrange import Arrangement, ports_of
from ..subjects.kinds.own_signature import OwnSignature
from ..subjects.original import Original
from . import flat_files, saved_model_script, session_only, signatures, switches
from .base import FormatFacts, OtherOption
from .built_in import BuiltIn, Loading, Saved, Saving
from .scripting import Scripting

#: What a bundle holds in place of an option that is not a JSON value. Loading needs none of those.
_NOT_STORED = "<not stored>"
#: The stem of the files that hold the `SignatureAnswers`.
_SIGNATURE_CALLS = "signature_calls"
#: The keyword arguments of TensorFlow's and Keras's saving calls. They are checked here, since
#: Keras 3's `export` would ignore a misspelt one.
_OPTIONS = (
    "signatures",
    "input_signature",
    "options",
    "include_optimizer",
    "save_traces",
    "overwrite",
    "verbose",
    "is_static",
    "jax2tf_kwargs",
)


class SavedModel(BuiltIn):
    """A SavedModel folder, loaded in Python and as a server does, with none of the project's code.

    The keyword arguments go to the call that saves: Keras 3's `export`, Keras 2's `save`, or
    `tf.saved_model.save`. One whose value is `None` is left out.

    Args:
        signatures: A function to serve, or a dict of them by key. On Keras 3 they become the
            endpoints of an `ExportArchive`. A signature may add to the model, so it is compared
            with what it gave before saving.
        input_signature: The specs of the inputs, for Keras 3's `export` from Keras 3.8. It cannot
            be combined with `signatures`. A size that it fixes is taken as intended, and other
            sizes are not tried.
        options: A `tf.saved_model.SaveOptions`.
        include_optimizer: For Keras 2's `save`: whether to store the optimizer.
        save_traces: For Keras 2's `save`: whether to store the traced calls of each layer.
        overwrite: For Keras 2's `save`: whether to replace an existing folder without asking.
        verbose: For Keras 3's `export`: whether to print the endpoints.
        is_static: For Keras 3's `export` on the JAX backend: whether the call updates no state.
        jax2tf_kwargs: For Keras 3's `export` on the JAX backend: arguments for `jax2tf.convert`.
    """

    name = "saved_model"
    facts = FormatFacts(
        title="SavedModel",
        file="model",
        file_with_paths="model/saved_model.pb",
        same_kernels=True,
        loads_code=False,
        optimiser="Grappler",
        without_optimiser=switches.WITHOUT_GRAPPLER,
        takes_export=True,
    )

    def __init__(self, **options: Any) -> None:
        for name in options:
            if name not in _OPTIONS:
                choices = ", ".join(_OPTIONS)
                raise UsageError(f"SavedModel: unknown option {name!r}; choose from {choices}")
        # Do not rename this attribute: users' stored bundles hold its name.
        self._options = options

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        original = saving.original
        options = self._given_options()
        _check_options(options, original.subject)
        target = str(folder / self.facts.file)
        interface = original.subject.export(target, original.inputs, original.signature, options)
        if interface:
            flat_files.write_interface(folder, interface)

        # If the subject is itself a signature, the check has recorded its outputs already.
        functions = self._signature_functions()
        if functions and not isinstance(original.subject, OwnSignature):
            _write_signature_answers(functions, original, folder)
        return Saved()

    def _load_with(self, loading: Loading, folder: Path) -> object:
        source = folder / self.facts.file
        interface = flat_files.read_interface(folder)
        if interface is None:
            return _load_in_python_or_session(source, loading)

        # Only a flat SavedModel has an interface: that of a session, or of a layer that Keras 3
        # cannot export.
        session, signature_defs = signatures.open_session(source, loading.device)
        signature = signature_defs[signatures.DEFAULT]
        feeds = [signature.inputs[name].name for name in interface.inputs]
        fetches = [signature.outputs[name].name for name in interface.outputs]
        graph_interface = Interface(feeds, fetches, interface.layout)
        return flat_files.session_as_model(session, graph_interface, loading.device)

    def _script(self, script: Scripting) -> Route:
        format = self._for_part() if script.is_part else self
        return saved_model_script.route(
            script, format._given_options(), format._signature_functions()
        )

    def _other_options(self, subject: Subject, saving_failed: bool) -> Iterator[OtherOption]:
        """Yields the format without each of its options in turn."""
        if subject.signature is not None:
            return  # The check calls a signature that would not exist without these options.
        for name in self._given_options():
            remaining = self._given_options()
            del remaining[name]
            yield OtherOption(SavedModel(**remaining), name, given="", tried="None")

    def _for_part(self) -> SavedModel:
        return SavedModel(options=self._given_options().get("options"))

    def _has_own_signature(self) -> bool:
        return any(name != "options" for name in self._given_options())

    def _stored_attributes(self) -> dict[str, object]:
        stored_options = {}
        for name, value in self._given_options().items():
            stored_options[name] = value if references.is_json(value) else _NOT_STORED
        return {**vars(self), "_options": stored_options}

    def _given_options(self) -> dict[str, Any]:
        """Returns a new dict of the options that are not None."""
        return {name: value for name, value in self._options.items() if value is not None}

    def _without_lost_options(self) -> SavedModel:
        """Returns a copy of a restored format, without the options that its bundle lacks."""
        kept = {name: value for name, value in self._given_options().items() if not _is_lost(value)}
        return SavedModel(**kept)

    def _signature_functions(self) -> dict[str, Any]:
        """Returns the functions of `signatures=` by key. A lone function gets the default key."""
        functions = self._given_options().get("signatures")
        if not isinstance(functions, Mapping):
            functions = {signatures.DEFAULT: functions}
        return {key: function for key, function in functions.items() if callable(function)}


def _load_in_python_or_session(folder: Path, loading: Loading) -> object:
    try:
        return signatures.load_in_python(folder)
    except Exception as error:
        blame.raise_unless_model_fault(error)
        if not loading.session_will_do:
            raise
        with blame.ignoring_model_errors():
            if signatures.read(folder):
                model = session_only.load(folder, loading.device, loading.method)
                model.python_error = messages.one_line(error)
                return model
        raise  # Neither loads it, and Python's error says more.


def _is_lost(option: object) -> bool:
    """Whether an option's value is the mark of one that a bundle could not store."""
    return isinstance(option, str) and option == _NOT_STORED


def _check_options(options: Mapping[str, object], subject: Subject) -> None:
    """Raises a `UsageError` if the subject cannot be saved with these options."""
    for name, value in options.items():
        if _is_lost(value):
            raise UsageError(f"{name}= cannot reach the process that reads a file: pass a model")
    is_keras_3 = subject.is_keras and versions.is_keras_3(subject.model)
    if "input_signature" in options and (not is_keras_3 or "signatures" in options):
        raise UsageError("input_signature= is for Keras 3's export; here pass signatures= alone")
    if is_keras_3 and options.get("signatures") == {}:
        raise UsageError("signatures= is empty, and Keras 3 exports nothing without one")
    if subject.in_graph_mode and "signatures" in options:
        raise UsageError("signatures= needs eager execution; a SessionModel names its tensors")


class SignatureAnswers(NamedTuple):
    """What one of the user's own signatures returned in the process that saved it.

    A signature may add to the model, as with a softmax. So the loaded signature is compared with
    these outputs, and not with the model's.
    """

    #: The outputs, by the name of the call.
    outputs: Mapping[str, Tree]
    #: The inputs of the first call, if they were generated because the model's inputs do not fit.
    generated: Tree = None
    #: The paths of the outputs that are random. It is None if the bundle does not say.
    random: list[str] | None = None


def _write_signature_answers(
    functions: Mapping[str, Any], original: Original, folder: Path
) -> None:
    stored = {}
    for key, function in functions.items():
        answers = _call_signature(OwnSignature(function, original.subject), original)
        stored[key] = [list(answers.outputs.items()), answers.generated, answers.random]
    arrays.write(folder / _SIGNATURE_CALLS, stored)


def read_signature_answers(folder: Path) -> dict[str, SignatureAnswers]:
    """Returns the answers of the user's own signatures by key. It is empty if there are none."""
    stem = folder / _SIGNATURE_CALLS
    if not stem.with_suffix(".json").exists():
        return {}
    answers = {}
    for key, (outputs, *other_fields) in arrays.read(stem).items():
        answers[key] = SignatureAnswers(dict(outputs), *other_fields)
    return answers


def _call_signature(signature: OwnSignature, original: Original) -> SignatureAnswers:
    """Makes the check's calls on a signature, and then restores the variables that they changed."""
    calls = _fitting_calls(signature, original)
    generated = None
    if FIRST not in dict(calls):
        generated = signature.generated()
        calls = []
        if generated is not None:
            calls.append(NamedCall(FIRST, signature.conform(generated)))

    outputs = {}
    timed_calls = limits.TimedCalls(signature.call)
    for name, inputs in calls:
        with contextlib.suppress(limits.Endless), blame.ignoring_model_errors():
            if not graphs.touches_files(signature.graph):
                outputs[name] = timed_calls.answer(name, inputs)

    random: list[str] = []
    answered = [(inputs, outputs[name]) for name, inputs in calls if name in outputs]
    if answered and graphs.draws_randomly(signature.graph):
        with blame.ignoring_model_errors():
            random = randomness.random_outputs(signature.call, answered)
    original.start.restore_contents()
    return SignatureAnswers(outputs, generated, random)


def _fitting_calls(signature: OwnSignature, original: Original) -> list[NamedCall]:
    """Returns the original's calls whose inputs fit the signature, nested as that takes them."""
    ports = ports_of(original.subject, original.inputs)
    arrangement = Arrangement(signature, original.inputs, ports, from_file=False)
    calls = []
    for name, inputs in original.calls():
        if arrangement.fits(inputs):
            calls.append(NamedCall(name, arrangement.nested(inputs)))
    return calls
