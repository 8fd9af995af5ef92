"""The `tflite` format: converts a model to TensorFlow Lite. `litert.py` runs the file.

The converter can abort its process. So `_save_with` writes only a SavedModel, and a child process
converts that in `_convert`.
"""

from __future__ import annotations

import contextlib
import importlib.util
import json
import keyword
import re
import shutil
import sys
import tempfile
import types
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterator
from unittest import mock

import numpy as np
import tensorflow as tf

from .. import options, versions
from ..bundle import arrays, tree
from ..bundle.observation import VARIANTS
from ..bundle.plan import Route
from ..bundle.ports import has_counter
from ..bundle.tree import Tree
from ..errors import blame
from ..options import Tolerance
from ..results import UsageError
from ..subjects.base import Subject
from ..subjects.flat import Interface
from ..subjects.inputs import batches
from ..subjects.inputs.arrange import ports_of
from ..subjects.kinds import adapt
from ..subjects.kinds.converted import FlatModel
from ..subjects.original import Original
from . import flat_files, litert, scripting
from .base import Acceptable, Format, FormatFacts, OtherOption
from .built_in import (
    BuiltIn,
    Loading,
    Saved,
    Saving,
    needs_tensorflow_backend,
    parse_route,
    why_not_exportable,
)
from .scripting import Scripting

if TYPE_CHECKING:
    import keras

_QUANTIZATIONS = ("dynamic", "float16", "int8")
#: The folder of the SavedModel that is to be converted. `_convert` removes it.
_SOURCE_FOLDER = "source"
#: In that folder: the inputs to calibrate int8 on, and what Keras's `export` set on its converter.
_SAMPLES_FILE = "samples"
_EXPORT_SETTINGS_FILE = "converter.json"
_INSTALL = 'pip install "pytest-tfcompat[litert]"'


class TFLite(BuiltIn):
    """A `.tflite` file, from TensorFlow 2.6.

    It is run with the default delegates, by LiteRT if that is installed (the extra `litert`), and
    else by TensorFlow's interpreter. Quantisation loses precision, so use `rtol`, `atol` or `top1`
    to say what is acceptable. They hold for this format alone.

    Args:
        quantize: `"dynamic"`, `"float16"`, or `"int8"`, which is calibrated on the check's inputs.
            Default: no quantisation.
        select_tf_ops: `True` lets the converter use TensorFlow's kernels. Where no interpreter
            runs them, the format is not checked.
        rtol: The relative tolerance, as for a check: a number, or a dict by output name.
        atol: The absolute tolerance: a number, or a dict by output name.
        top1: The share of your rows, above 0 and up to 1, that must keep their top class. The
            weights are not nudged for it. Without `rtol` or `atol`, it replaces the tolerance.
        route: `"export"` converts with Keras 3's own `model.export`. `"default"` or `None`
            converts with `TFLiteConverter.from_saved_model`.
    """

    name = "tflite"

    def __init__(
        self,
        *,
        quantize: str | None = None,
        select_tf_ops: bool = False,
        rtol: Tolerance = None,
        atol: Tolerance = None,
        top1: float | None = None,
        route: str | None = None,
    ) -> None:
        self.quantize = _parse_quantize(quantize)
        if top1 is not None and not (isinstance(top1, (int, float)) and 0 < top1 <= 1):
            raise UsageError(f"TFLite: top1 is a share of rows, above 0 and up to 1; got {top1!r}")
        self.select_tf_ops = bool(select_tf_ops)
        self.rtol = options.tolerance(rtol, "TFLite: rtol")
        self.atol = options.tolerance(atol, "TFLite: atol")
        self.top1 = top1
        self.route = parse_route(route, "TFLite")

    @property
    def facts(self) -> FormatFacts:  # type: ignore[override]
        return FormatFacts(
            title="TFLite file",
            file="model.tflite",
            loads_code=False,
            optimiser="XNNPACK",
            without_optimiser=(
                "make the interpreter with OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES"
            ),
            cpu_only=True,
            takes_export=True,
            converts=True,
            converts_on_load=self.route is None,
            renames=self.route == "export",
            copies=8,
        )

    def _save_with(self, saving: Saving, folder: Path) -> Saved:
        original = saving.original
        if self.route == "export":
            self._save_through_export(original, folder)
            return Saved()
        source = folder / _SOURCE_FOLDER
        interface = _write_flat_saved_model(original, str(source))
        flat_files.write_interface(folder, interface)
        if self.quantize == "int8":
            arrays.write(source / _SAMPLES_FILE, _calibration_samples(original, interface.inputs))
        return Saved()

    def _save_through_export(self, original: Original, folder: Path) -> None:
        """Runs Keras's `export` up to its conversion, and keeps what it gave the converter."""
        if self.quantize == "int8" and _count_inputs(original) > 1:
            raise UsageError('route="export" calibrates int8 only for a model with one input')
        # `_inapplicable` has made sure that this is a `KerasModel`.
        subject: Any = original.subject
        model = subject.exportable(original.inputs, original.signature)
        source = folder / _SOURCE_FOLDER
        with _conversion_postponed(source):
            blame.call(model.export, str(folder / self.facts.file), format="litert")
        if self.quantize == "int8":
            arrays.write(source / _SAMPLES_FILE, _calibration_samples(original, ["input"]))

    def _convert(self, folder: Path) -> None:
        source = folder / _SOURCE_FOLDER
        if not source.exists():
            return  # A project's subclass has converted the model while saving.
        converter = tf.lite.TFLiteConverter.from_saved_model(str(source))
        if self.route == "export":
            _configure(converter, _read_export_settings(source))

        def read_samples() -> list[Tree]:
            # Copy the arrays, since the calibrator cannot take ones that are mapped read-only.
            return tree.map_leaves(np.array, arrays.read(source / _SAMPLES_FILE))

        _configure(converter, self._settings(read_samples))
        (folder / self.facts.file).write_bytes(converter.convert())
        shutil.rmtree(source)

    def _load_with(self, loading: Loading, folder: Path) -> FlatModel:
        if (folder / _SOURCE_FOLDER).exists():
            # The model is not converted yet, because a project's format called this one's `save`.
            self._convert(folder)
        content = (folder / self.facts.file).read_bytes()
        return litert.load(content, flat_files.read_interface(folder), loading.method)

    def _settings(self, samples: object) -> dict[str, Any]:
        """Returns the attributes that this format's options set on the converter, by name.

        Those of the converter's `target_spec` are in a dict under that key. `samples` becomes the
        `representative_dataset`: it is a function in a check, and source code in a script.
        """
        settings: dict[str, object] = {}
        target_spec: dict[str, object] = {}
        if self.quantize:
            settings["optimizations"] = [tf.lite.Optimize.DEFAULT]
        if self.quantize == "float16":
            target_spec["supported_types"] = [tf.float16]
        if self.quantize == "int8":
            settings["representative_dataset"] = samples
        if self.select_tf_ops:
            op_sets = tf.lite.OpsSet
            target_spec["supported_ops"] = [op_sets.TFLITE_BUILTINS, op_sets.SELECT_TF_OPS]
        if target_spec:
            settings["target_spec"] = target_spec
        return settings

    def _script(self, script: Scripting) -> Route:
        file = scripting.path(self.facts.file)
        if self.route == "export":
            save = self._export_lines(script, file)
            call = "runner(**dict(zip(runner.get_input_details(), arrays(batch))))"
        else:
            save = self._conversion_lines(script)
            call = f"runner(**{scripting.INPUTS_BY_NAME})"
        if importlib.util.find_spec("ai_edge_litert"):
            imports = ["from ai_edge_litert.interpreter import Interpreter"]
            load = [f"interpreter = Interpreter({file})"]
        else:
            imports, load = [], [f"interpreter = tf.lite.Interpreter({file})"]
        load += ["interpreter.allocate_tensors()", "runner = interpreter.get_signature_runner()"]
        return Route(save, load, call, imports, calibrates=self.quantize == "int8")

    def _export_lines(self, script: Scripting, file: str) -> list[str]:
        """Returns the script's statements that convert with Keras's `export`."""
        settings = self._settings(scripting.Source("lambda: [arrays(batch) for batch in BATCHES]"))
        return [f'model.export({file}, format="litert"{script.keywords(**settings)})']

    def _conversion_lines(self, script: Scripting) -> list[str]:
        """Returns the script's statements that write a flat SavedModel and convert it."""
        source = scripting.path("source")
        lines = [
            *script.flat_function(),
            "module = tf.Module()",
            "module.held = list(function.get_concrete_function().graph.variables)",
            f"tf.saved_model.save(module, {source}, function)",
            f"converter = tf.lite.TFLiteConverter.from_saved_model({source})",
        ]
        samples = f"lambda: [{scripting.INPUTS_BY_NAME} for batch in BATCHES]"
        settings = self._settings(scripting.Source(samples))
        for name, value in settings.pop("target_spec", {}).items():
            lines.append(f"converter.target_spec.{name} = {script.source(value)}")
        for name, value in settings.items():
            lines.append(f"converter.{name} = {script.source(value)}")
        return [*lines, f'(folder / "{self.facts.file}").write_bytes(converter.convert())']

    def _other_options(self, subject: Subject, saving_failed: bool) -> Iterator[OtherOption]:
        if self.quantize:
            yield self._other_option("quantize", None)
        if saving_failed and not self.select_tf_ops and not self.route:
            yield self._other_option("select_tf_ops", True)

    def _for_part(self) -> Format:
        # A layer lacks the model's named outputs and classes, so it gets just the loosest rtol.
        model_rtol = self._acceptable().rtol_in_force
        rtol = {"": max(model_rtol.values())} if model_rtol else {}
        return self._with(rtol=rtol, atol={}, top1=None)

    def _missing_extra(self) -> str | None:
        if importlib.util.find_spec("ai_edge_litert") or hasattr(tf.lite, "Interpreter"):
            return None
        return f"this TensorFlow has no TFLite interpreter: {_INSTALL}"

    def _engine(self) -> str | None:
        litert_package = sys.modules.get("ai_edge_litert")
        return f"LiteRT {litert_package.__version__}" if litert_package else None

    def _inapplicable(self, subject: Subject) -> str | None:
        if not versions.has_tflite_signatures():
            return f"TensorFlow {tf.__version__} cannot call a TFLite model by signature; 2.6 can"
        if self.route:
            if subject.backend:
                return needs_tensorflow_backend(subject.backend)
            reason = why_not_exportable(subject, "litert")
            if reason:
                return reason
        return super()._inapplicable(subject)

    def _acceptable(self) -> Acceptable:
        return Acceptable(self.rtol, self.atol, self.top1, quantised=self.quantize is not None)


def _parse_quantize(quantize: object) -> str | None:
    if quantize is None:
        return None
    name = str(quantize).strip().lower()
    if name not in _QUANTIZATIONS:
        choices = ", ".join(_QUANTIZATIONS)
        raise UsageError(f"TFLite: unknown quantize={quantize!r}; choose from {choices}")
    return name


def _configure(converter: tf.lite.TFLiteConverter, settings: dict[str, Any]) -> None:
    """Sets the converter's attributes from a dict of the form that `TFLite._settings` returns."""
    for name, value in settings.pop("target_spec", {}).items():
        setattr(converter.target_spec, name, value)
    for name, value in settings.items():
        setattr(converter, name, value)


@contextlib.contextmanager
def _conversion_postponed(source: Path) -> Iterator[None]:
    """Replaces each converter that the block makes with one that only fills the folder `source`."""

    def from_saved_model(folder: str, *args: Any, **kwargs: Any) -> types.SimpleNamespace:
        return _fake_converter(source, lambda: shutil.copytree(folder, source))

    def from_keras_model(model: keras.Model) -> types.SimpleNamespace:
        # Keras's first versions of this export left the saving to the converter.
        return _fake_converter(source, lambda: model.export(str(source)))

    with mock.patch.multiple(
        tf.lite.TFLiteConverter,
        from_saved_model=from_saved_model,
        from_keras_model=from_keras_model,
    ):
        yield


def _fake_converter(source: Path, write_saved_model: Callable[[], object]) -> types.SimpleNamespace:
    """Returns an object whose `convert` leaves a SavedModel and its own settings in `source`."""

    def convert() -> bytes:
        write_saved_model()
        _write_export_settings(converter, source)
        return b""

    converter = types.SimpleNamespace(target_spec=tf.lite.TargetSpec(), convert=convert)
    return converter


def _write_export_settings(converter: types.SimpleNamespace, source: Path) -> None:
    """Stores the op sets and the boolean attributes that Keras has set on a fake converter."""
    op_set_names = [op_set.name for op_set in converter.target_spec.supported_ops]
    flags = {name: value for name, value in vars(converter).items() if isinstance(value, bool)}
    (source / _EXPORT_SETTINGS_FILE).write_text(json.dumps([op_set_names, flags]), encoding="utf-8")


def _read_export_settings(source: Path) -> dict[str, Any]:
    """Returns what `_write_export_settings` stored, in the form that `_configure` takes."""
    op_set_names, flags = json.loads((source / _EXPORT_SETTINGS_FILE).read_bytes())
    op_sets = [tf.lite.OpsSet[name] for name in op_set_names]
    return {**flags, "target_spec": {"supported_ops": op_sets}}


def _write_flat_saved_model(original: Original, target: str) -> Interface:
    """Writes the SavedModel to convert. Its signature takes and returns unnested tensors."""
    input_names = _users_input_names(original)
    if original.subject.backend:
        return _flatten_keras_export(original, target, input_names)
    if original.subject.in_graph_mode:
        return original.flattened().export_flat(target)
    return original.flattened().export_flat(target, input_names)


def _flatten_keras_export(
    original: Original, target: str, input_names: list[str] | None
) -> Interface:
    """Exports a model of another Keras backend, loads that export, and saves it again flat."""
    # The gradients in such an export cannot be saved a second time, and TFLite needs none.
    without_gradients = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with tempfile.TemporaryDirectory() as folder:
        original.subject.export(folder, original.inputs, original.signature, {})
        loaded = tf.saved_model.load(folder)
        exported = adapt.adapt_loaded(loaded, original.subject.method, spreads=False)
        trace = exported.flattened(original.inputs, original.signature)
        return trace.export_flat(target, input_names, options=without_gradients)


def _users_input_names(original: Original) -> list[str] | None:
    """Returns the names of several inputs, if the user gave each of them a plain name of its own.

    The SavedModel gets these names, since the order of the converted file's inputs depends on them.
    """
    ports = ports_of(original.subject, original.inputs)
    names = [aliases[-1] for aliases in ports.names if aliases]
    plain_names = {name for name in names if _is_plain_name(name)}
    count = _count_inputs(original)
    if count > 1 and len(plain_names) == len(names) == count:
        return names
    return None


def _is_plain_name(name: str) -> bool:
    """Whether the name is a lower-case identifier that does not end in a generated counter."""
    if not (re.fullmatch(r"[a-z]\w*", name, re.ASCII) and name.islower()):
        return False
    return not has_counter(name) and not keyword.iskeyword(name)


def _count_inputs(original: Original) -> int:
    input_arrays, _ = tree.flatten(original.inputs)
    return len(input_arrays)


def _calibration_samples(original: Original, input_names: list[str]) -> list[Tree]:
    """Returns the batches to calibrate int8 on: each a list of one array, or a dict of several."""
    samples = [original.inputs]
    samples += [inputs for name, inputs in original.more_calls if name not in VARIANTS]
    if original.other_batch is not None:
        samples += [original.other_batch, batches.resized(original.inputs, None, 64)]

    has_several_inputs = len(input_names) > 1
    if has_several_inputs and not versions.calibrates_tflite_by_name():
        raise UsageError("calibrating int8 for several inputs needs TensorFlow 2.7")
    flat_samples = [tree.flatten(sample)[0] for sample in samples]
    if has_several_inputs:
        return [dict(zip(input_names, sample)) for sample in flat_samples]
    return flat_samples
