"""The SavedModel, written as each kind of model documents it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Iterator, NamedTuple

import tensorflow as tf

from .. import versions
from ..bundle import arrays, references
from ..bundle.observation import FIRST
from ..bundle.plan import Route
from ..compare import randomness
from ..errors import blame
from ..results import UsageError
from ..subjects import graphs, limits
from ..subjects.base import Subject
from ..subjects.flat import Interface
from ..subjects.inputs.arrange import Arrangement, ports_of
from ..subjects.kinds.own_signature import OwnSignature
from ..subjects.original import Original
from . import flat_files, saved_model_script, signatures, switches
from .base import FormatFacts, OtherOption
from .built_in import BuiltIn, Loading, Saved, Saving
from .scripting import Scripting

#: In a bundle, stands for an option that is no JSON value. Loading needs none of those.
_NOT_STORED = "<not stored>"
_SIGNATURE_CALLS = "signature_calls"
#: What TensorFlow's and Keras's saving calls take. Keras 3's `export` would ignore a misspelt one.
_OPTIONS = (
    *("signatures", "input_signature", "options", "include_optimizer", "save_traces"),
    *("overwrite", "verbose", "is_static", "jax2tf_kwargs"),
)


class SavedModel(BuiltIn):
    """A SavedModel folder, loaded in Python and as a server does, with none of the project's code.

    Keyword arguments go to Keras 3's `export`, Keras 2's `save` or `tf.saved_model.save`. On
    Keras 3, `signatures=` become the endpoints of an `ExportArchive`.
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
        for name in options.keys() - set(_OPTIONS):
            raise UsageError(
                f"SavedModel: unknown option {name!r}; choose from {', '.join(_OPTIONS)}"
            )
        # Stored bundles hold this attribute's name.
        self._options = options

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        original, target = saving.original, str(folder / self.facts.file)
        options = self._usable_options(original)
        interface = original.subject.export(target, original.inputs, original.signature, options)
        if interface:
            flat_files.write_interface(folder, interface)
        if self._signature_functions() and not isinstance(original.subject, OwnSignature):
            own = self._signature_functions().items()
            calls = {
                key: _answers(OwnSignature(one, original.subject), original) for key, one in own
            }
            arrays.write(folder / _SIGNATURE_CALLS, calls)
        return Saved()

    def _load_with(self, loading: Loading, folder: Path) -> Any:
        source, interface = folder / self.facts.file, flat_files.read_interface(folder)
        if interface is None:
            return tf.compat.v2.saved_model.load(str(source))
        session, by_key = signatures.open_session(source, loading.device)
        signature = by_key[signatures.DEFAULT]
        feeds = [signature.inputs[name].name for name in interface.inputs]
        fetches = [signature.outputs[name].name for name in interface.outputs]
        tensors = Interface(feeds, fetches, interface.layout)
        return flat_files.run_in_session(session, tensors, loading.device)

    def _script(self, script: Scripting) -> Route:
        format = self._for_part() if script.is_part else self
        return saved_model_script.route(script, format._given(), format._signature_functions())

    def _other_options(self, subject: Subject, saving_failed: bool) -> Iterator[OtherOption]:
        if subject.signature is not None:
            return  # The check calls a signature that these options make.
        for name in self._given():
            others = {key: value for key, value in self._given().items() if key != name}
            yield OtherOption(SavedModel(**others), name, given="", tried="None")

    def _for_part(self) -> SavedModel:
        return SavedModel(options=self._given().get("options"))

    def _has_own_signature(self) -> bool:
        return bool(self._given().keys() - {"options"})

    def _stored(self) -> dict[str, Any]:
        given = self._given().items()
        kept = {name: one if references.is_json(one) else _NOT_STORED for name, one in given}
        return {**vars(self), "_options": kept}

    def _given(self) -> dict[str, Any]:
        return {name: one for name, one in self._options.items() if one is not None}

    def _without_lost_options(self) -> SavedModel:
        """For one that a bundle gave back."""
        return SavedModel(**{name: one for name, one in self._given().items() if not _is_lost(one)})

    def _signature_functions(self) -> dict[str, Any]:
        given = self._given().get("signatures")
        by_key = given if isinstance(given, Mapping) else {signatures.DEFAULT: given}
        return {key: function for key, function in by_key.items() if callable(function)}

    def _usable_options(self, original: Original) -> dict[str, Any]:
        options, subject = self._given(), original.subject
        for name in (name for name, one in options.items() if _is_lost(one)):
            raise UsageError(f"{name}= cannot reach the process that reads a file: pass a model")
        exports = subject.is_keras and versions.is_keras_3(subject.model)
        if "input_signature" in options and (not exports or "signatures" in options):
            raise UsageError(
                "input_signature= is for Keras 3's export; here pass signatures= alone"
            )
        if exports and options.get("signatures") == {}:
            raise UsageError("signatures= is empty, and Keras 3 exports nothing without one")
        if subject.in_graph_mode and "signatures" in options:
            raise UsageError("signatures= needs eager execution; a SessionModel names its tensors")
        return options


class Answers(NamedTuple):
    """What one of the user's own signatures gave before it was saved."""

    #: By call.
    outputs: Mapping[str, Any]
    #: The inputs of the first call, if it does not take the model's.
    generated: Any = None
    #: The paths of the outputs that are random. None if the bundle does not say.
    random: list[str] | None = None


def signature_answers(folder: Path) -> dict[str, Answers]:
    stem = folder / _SIGNATURE_CALLS
    stored = arrays.read(stem) if stem.with_suffix(".json").exists() else {}
    return {key: Answers(dict(outputs), *rest) for key, (outputs, *rest) in stored.items()}


def _answers(signature: OwnSignature, original: Original) -> list[Any]:
    """A signature may add to the model, such as a softmax, so it is compared with itself."""
    ports, outputs, generated = ports_of(original.subject, original.inputs), {}, None
    arrange = Arrangement(signature, original.inputs, ports, from_file=False)
    calls = [(name, arrange.nested(one)) for name, one in original.calls() if arrange.fits(one)]
    if FIRST not in dict(calls):
        generated = signature.generated()
        calls = [] if generated is None else [(FIRST, signature.conform(generated))]
    random: list[str] = []
    timed = limits.TimedCalls(signature.call)
    for name, inputs in calls:
        with contextlib.suppress(limits.Endless), blame.ignoring_model_errors():
            if not graphs.touches_files(signature.graph):
                outputs[name] = timed.answer(name, inputs)
    answered = [(inputs, outputs[name]) for name, inputs in calls if name in outputs]
    if answered and graphs.draws_randomly(signature.graph):
        with blame.ignoring_model_errors():
            random = randomness.random_outputs(signature.call, answered)
    original.start.restore_contents()
    return [list(outputs.items()), generated, random]


def _is_lost(option: Any) -> bool:
    return isinstance(option, str) and option == _NOT_STORED
