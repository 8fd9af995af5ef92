"""The kinds of suspect, each with the causes that it can name. `../suspect.py` has their methods.

To add one, write its class and its `Cause` in a new file, and list it below. `trainable.py` is a
`LoadSuspect` to copy, and `runtime.py` has short `SaveSuspect`s. A cause that one error text
settles needs no class: it is a row in `known_errors.py`.
"""

from __future__ import annotations

import importlib

from ..suspect import Suspect

#: As `file.Class`. Of two that explain a failure equally well the earlier is named, so a narrow
#: kind goes above a general one.
_LISTED = [
    "keras_3.Keras3Difference",
    "outside_file.OutsideFile",
    "callbacks.CallbackAttribute",
    "call_state.GeneratorPosition",
    # A user's own file.
    "keras_file.WrongContents",
    "keras_file.WindowsGroups",
    "compiling.Compiling",
    "keras_file.KerasThatWrote",
    "graph_file.UnknownOp",
    "graph_file.OldOpset",
    "graph_file.QuantisedFile",
    # How loading makes each object.
    "custom_objects.UnknownName",
    "assets.LateAsset",
    "config_keys.MisnamedKey",
    "config_keys.SurplusKey",
    "arguments.Argument",
    "shared_layer.SharedLayer",
    "config_values.ConfigValue",
    "weight_names.WeightName",
    # What the model's code reads outside the model.
    "keras_settings.KerasSetting",
    "globals.Global",
    "arguments.DroppedArgument",
    # What a loaded model holds.
    "custom_objects.LostClass",
    "layer_names.LayerName",
    "weight_options.WeightOption",
    "vocabulary.Vocabulary",
    "trainable.Trainable",
    "weights.LostWeights",
    "variables.LooseVariable",
    "attributes.OptimizerAttribute",
    "attributes.Attribute",
    "optimizers.NotCompiled",
    "optimizers.OptimizerState",
    "custom_objects.ReplacedName",
    # What a load needs in order to finish.
    "attributes.EarlyAttribute",
    "variables.LateWeight",
    "unbuilt.CallFirst",
    "load_options.LoadOption",
    # How a graph is traced, converted and run.
    "compile_arguments.CompileArgument",
    "called_first.CalledFirst",
    "export_gradients.CustomGradients",
    "missing_ops.TFLiteOp",
    "frozen_graph.FrozenGraph",
    "runtime.InterpreterState",
    "runtime.Optimisation",
    "wrapped_call.WrappedCall",
    "format_options.Quantisation",
    "format_options.FormatOption",
    "training_mode.TrainingTrace",
    "training_mode.TrainingArgument",
    "signature.Signature",
    "traces.StaleLiveTrace",
    "traces.StaleTrace",
    "traces.StaticShape",
    "runtime.OneDNN",
    "known_errors.KnownErrors",
    "missing_ops.ONNXOp",
    # These only say where the fault is, and so come last.
    "changed_code.OtherKerasFile",
    "rebuilding.RebuiltDifferently",
    "layer_calls.ChangedCall",
    "rebuilding.FailingMethod",
    "changed_code.ChangedCode",
    "located.Located",
]


def _load(name: str) -> type[Suspect]:
    module, _, class_name = name.partition(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), class_name)


SUSPECTS = [_load(name) for name in _LISTED]
# A stored proof, and what was recorded of the original, go by the bare name of the class.
assert len({suspect.__name__ for suspect in SUSPECTS}) == len(SUSPECTS)
