"""The acceptance sets in `../shared`, where that folder is present."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

from cases.support import KERAS_3

SHARED = Path(__file__).parents[2] / "shared"
KERAS = 3 if KERAS_3 else 2
CAUSES = {
    "adapted_vocabulary_not_in_weights": "vocabulary-not-saved",
    "array_argument_comes_back_as_dict": "array-in-config",
    "class_attribute_untracked_on_export": "untracked-on-export",
    "first_call_shape_baked_into_export": "export-fixes-shape",
    "frozen_sublayer_reorders_weights": "weights-swapped",
    "get_config_omits_argument": "config-drops-argument",
    "lambda_refused_by_safe_mode": "lambda-in-config",
    "lookup_table_in_frozen_graph": "table-in-frozen-graph",
    "normalization_stale_after_restore": "stale-normalization",
    "numpy_function_in_export": "python-callback",
    "registered_only_while_building": "registered-at-run-time",
    "sublayer_created_but_not_built": "sublayer-not-built",
    "sublayer_follows_global_dtype_policy": "global-dtype-policy",
    "tf_variable_attribute": "untracked-variable",
    "tflite_lstm_keeps_state": "tflite-keeps-state",
    "tflite_needs_flex_op": "tflite-missing-op",
    "tied_weights_untied": "weights-untied",
    "training_default_baked_into_export": "training-default",
    "unregistered_custom_layer": "unregistered-object",
    "vocabulary_in_set_order": "vocabulary-order",
}

#: The warnings that are true of a sound model.
DUE = {"fixed_batch_size": {"one-batch-size"}, "stateful_gru": {"one-batch-size"}}
if not KERAS_3:
    # Keras 2 serves the outputs of a dict under their layers' names.
    DUE.update(multi_output_dict={"output-names-lost"}, sampling_vae={"output-names-lost"})

pytestmark = [
    pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared"),
    pytest.mark.tf_requires(tf=">=2.15"),
]


def imported(file):
    spec = importlib.util.spec_from_file_location(file.stem, file)
    module = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("name", CAUSES)
def test_the_broken_model_fails_for_its_cause_and_the_fixed_one_passes(tf_roundtrip, name):
    case = imported(SHARED / "failures" / f"{name}.py")
    if KERAS not in case.FAILS:
        pytest.skip(f"it does not fail on Keras {KERAS}")
    options = {"formats": case.FORMAT}
    if case.FAILS[KERAS] == "resume_differs":
        options["targets"] = np.cos(case.broken()[1])

    assert tf_roundtrip(case.fixed, **options)
    (failure,) = tf_roundtrip.check(case.broken, **options).failures
    assert failure.diagnosis.id == CAUSES[name]


@pytest.mark.parametrize("name", sorted(file.stem for file in SHARED.glob("sound/*.py")))
def test_a_sound_model_passes(tf_roundtrip, name):
    case = imported(SHARED / "sound" / f"{name}.py")
    random_outputs = getattr(case, "RANDOM_OUTPUTS", None)

    report = tf_roundtrip(case.build, formats=case.SURVIVES[KERAS], random_outputs=random_outputs)

    assert {result.status for result in report.results} == {"passed"}
    assert {warning.id for warning in report.warnings} == DUE.get(name, set())
