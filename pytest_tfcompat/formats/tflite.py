"""Converting to TensorFlow Lite. `litert.py` runs the file."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import keyword
import re
import shutil
import tempfile
import types
from pathlib import Path
from typing import Any, Callable, Iterator
from unittest import mock

import numpy as np
import tensorflow as tf

from .. import options, versions
from ..bundle import arrays, tree
from ..bundle.observation import VARIANTS
from ..bundle.plan import Route
from ..bundle.ports import has_counter
from ..errors import blame
from ..results import UsageError
from ..subjects.base import Subject
from ..subjects.flat import Interface
from ..subjects.inputs import batches
from ..subjects.inputs.arrange import ports_of
from ..subjects.kinds import adapt
from ..subjects.original import Original
from . import flat_files, litert, scripting
from .base import Acceptable, Format, FormatFacts, OtherOption
from .built_in import BuiltIn, Loading, Saved, Saving, exports_to, not_on, parse_route
from .scripting import Scripting

_QUANTIZATIONS = ("dynamic", "float16", "int8")
#: Beside the SavedModel: what Keras's `export` has set on its converter.
_OF_EXPORT = "converter.json"
_INSTALL = 'pip install "pytest-tfcompat[litert]"'


class TFLite(BuiltIn):
    """A `.tflite` file.

    `quantize` is "dynamic", "float16" or "int8"; the last is calibrated on the check's inputs.
    `rtol`, `atol` and `top1` (the share of rows that must keep their top class) say what loss is
    acceptable, for this format alone. `select_tf_ops` lets the converter fall back on
    TensorFlow's kernels. `route="export"` converts with Keras 3's `export`.
    """

    name = "tflite"

    def __init__(
        self,
        *,
        quantize: str | None = None,
        select_tf_ops: bool = False,
        rtol: Any = None,
        atol: Any = None,
        top1: float | None = None,
        route: str | None = None,
    ) -> None:
        self.quantize = None if quantize is None else str(quantize).strip().lower()
        if self.quantize not in (None, *_QUANTIZATIONS):
            choices = ", ".join(_QUANTIZATIONS)
            raise UsageError(f"TFLite: unknown quantize={quantize!r}; choose from {choices}")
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
        # Only a SavedModel is written here. The converter can abort, so a child runs `_convert`.
        if self.route == "export":
            self._export(original, folder)
            return Saved()
        source, names = str(folder / "source"), _chosen_names(original)
        if original.subject.backend:
            interface = _through_export(original, source, names)
        elif original.subject.in_graph_mode:
            interface = original.flattened().export_flat(source)
        else:
            interface = original.flattened().export_flat(source, names)
        flat_files.write_interface(folder, interface)
        if self.quantize == "int8":
            arrays.write(folder / "source" / "samples", _samples(original, interface.inputs))
        return Saved()

    def _load_with(self, loading: Loading, folder: Path) -> Any:
        if (folder / "source").exists():
            # Not converted yet: a project's own format called this one's `save`.
            self._convert(folder)
        content = (folder / self.facts.file).read_bytes()
        return litert.load(content, flat_files.read_interface(folder), loading.method)

    def _convert(self, folder: Path) -> None:
        source = folder / "source"
        if not source.exists():
            return  # A project's subclass has converted it while saving.
        converter = tf.lite.TFLiteConverter.from_saved_model(str(source))
        if self.route == "export":
            _apply(_settings_of_export(source), converter)

        def samples() -> list[Any]:
            # Copies, since the calibrator cannot take arrays that are mapped read-only.
            return tree.map_leaves(np.array, arrays.read(source / "samples"))

        _apply(self._settings(samples), converter)
        (folder / self.facts.file).write_bytes(converter.convert())
        shutil.rmtree(source)

    def _export(self, original: Original, folder: Path) -> None:
        """Runs Keras's `export` up to its conversion, and keeps what that would have been given."""
        if self.quantize == "int8" and len(tree.flatten(original.inputs)[0]) > 1:
            raise UsageError('route="export" calibrates int8 only for a model with one input')
        subject: Any = original.subject
        model, source = subject.exportable(original.inputs, original.signature), folder / "source"
        with _conversion_put_off(source):
            blame.call(model.export, str(folder / self.facts.file), format="litert")
        if self.quantize == "int8":
            arrays.write(source / "samples", _samples(original, ["input"]))

    def _settings(self, samples: object) -> dict[str, Any]:
        """The converter's attributes that this format's options set, in a check and in a script."""
        settings: dict[str, Any] = {}
        target: dict[str, Any] = {}
        if self.quantize:
            settings["optimizations"] = [tf.lite.Optimize.DEFAULT]
        if self.quantize == "float16":
            target["supported_types"] = [tf.float16]
        if self.quantize == "int8":
            settings["representative_dataset"] = samples
        if self.select_tf_ops:
            sets = tf.lite.OpsSet
            target["supported_ops"] = [sets.TFLITE_BUILTINS, sets.SELECT_TF_OPS]
        return {**settings, "target_spec": target} if target else settings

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
        settings = self._settings(scripting.Source("lambda: [arrays(batch) for batch in BATCHES]"))
        return [f'model.export({file}, format="litert"{script.keywords(**settings)})']

    def _conversion_lines(self, script: Scripting) -> list[str]:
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
        largest = max(self._acceptable().rtol.values(), default=None)
        return self._with(rtol={} if largest is None else {"": largest}, atol={}, top1=None)

    def _missing_extra(self) -> str | None:
        if importlib.util.find_spec("ai_edge_litert") or hasattr(tf.lite, "Interpreter"):
            return None
        return f"this TensorFlow has no TFLite interpreter: {_INSTALL}"

    def _inapplicable(self, subject: Subject) -> str | None:
        if not versions.has_tflite_signatures():
            return f"TensorFlow {tf.__version__} cannot call a TFLite model by signature; 2.6 can"
        if self.route and subject.backend:
            return not_on(subject.backend)
        refused = exports_to(subject, "litert") if self.route else None
        return refused or super()._inapplicable(subject)

    def _acceptable(self) -> Acceptable:
        # Agreement on the top class replaces the default tolerance, but not one that is given.
        rtol = self.rtol or ({"": 1.0} if self.top1 and not self.atol else {})
        return Acceptable(rtol, self.atol, self.top1, quantised=self.quantize is not None)


def _apply(settings: dict[str, Any], converter: Any) -> None:
    for name, value in settings.pop("target_spec", {}).items():
        setattr(converter.target_spec, name, value)
    for name, value in settings.items():
        setattr(converter, name, value)


@contextlib.contextmanager
def _conversion_put_off(source: Path) -> Iterator[None]:
    """In the block, a converter only leaves its SavedModel and its settings in `source`."""

    def stand_in(save: Callable[[], Any]) -> Any:
        def convert() -> bytes:
            save()
            ops = [one.name for one in converter.target_spec.supported_ops]
            plain = {name: one for name, one in vars(converter).items() if isinstance(one, bool)}
            (source / _OF_EXPORT).write_text(json.dumps([ops, plain]), encoding="utf-8")
            return b""

        converter = types.SimpleNamespace(target_spec=tf.lite.TargetSpec(), convert=convert)
        return converter

    def from_saved_model(folder: str, *args: Any, **kwargs: Any) -> Any:
        return stand_in(lambda: shutil.copytree(folder, source))

    def from_keras_model(model: Any) -> Any:
        # Keras's first versions of this export left the saving to the converter.
        return stand_in(lambda: model.export(str(source)))

    makers = {"from_saved_model": from_saved_model, "from_keras_model": from_keras_model}
    with mock.patch.multiple(tf.lite.TFLiteConverter, **makers):  # type: ignore[call-overload]
        yield


def _settings_of_export(source: Path) -> dict[str, Any]:
    ops, plain = json.loads((source / _OF_EXPORT).read_bytes())
    return {**plain, "target_spec": {"supported_ops": [tf.lite.OpsSet[name] for name in ops]}}


def _through_export(original: Original, target: str, names: list[str] | None) -> Interface:
    # The gradients in such an export cannot be saved a second time, and TFLite needs none.
    plain = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with tempfile.TemporaryDirectory() as folder:
        original.subject.export(folder, original.inputs, original.signature, {})
        exported = adapt.adapt_loaded(tf.saved_model.load(folder), original.subject.method, False)
        graph = exported.flattened(original.inputs, original.signature)
        return graph.export_flat(target, names, options=plain)


def _chosen_names(original: Original) -> list[str] | None:
    """The inputs' own names, if the user gave plain ones: the converter's order depends on them."""
    names = [own[-1] for own in ports_of(original.subject, original.inputs).names if own]
    usable = {one for one in names if re.fullmatch(r"[a-z]\w*", one, re.ASCII) and one.islower()}
    usable = {one for one in usable if not (has_counter(one) or keyword.iskeyword(one))}
    count = len(tree.flatten(original.inputs)[0])
    return names if count > 1 and len(usable) == len(names) == count else None


def _samples(original: Original, names: list[str]) -> list[Any]:
    samples = [original.inputs]
    samples += [inputs for name, inputs in original.more_calls if name not in VARIANTS]
    if original.other_batch is not None:
        samples += [original.other_batch, batches.resized(original.inputs, None, 64)]
    if len(names) > 1 and not versions.calibrates_tflite_by_name():
        raise UsageError("calibrating int8 for several inputs needs TensorFlow 2.7")
    flat = [tree.flatten(sample)[0] for sample in samples]
    return [dict(zip(names, one)) for one in flat] if len(names) > 1 else flat
