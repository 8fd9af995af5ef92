"""Every private name of TensorFlow, Keras and pytest that the plugin uses.

`get` returns a default for a missing name, since objects and versions differ. So each check first
calls `require()`, which raises if a release has dropped a name that a guard needs.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from typing import Any, Iterator

from . import versions
from .results import PluginError

#: Where the paths below start; and where Keras 2 lived before 2.13.
_ROOTS = {"tf": "tensorflow.python", "pytest": "_pytest", "tf_keras": "tf_keras.src"}
_ROOTS.update(keras2="keras.src", keras3="keras.src")
_OLD_ROOTS = ("keras", "tensorflow.python.keras")


class Private:
    """One name: `module:name` or `module:Class.name` in each library, and its `old` spellings.

    `guard=False` marks a name that is used only for speed or diagnosis: checks run without it.
    """

    def __init__(self, *old: str, guard: bool = True, **paths: str) -> None:
        self.paths, self.guard, self._all = paths, guard, [*paths.values(), *old]
        self.names = tuple(dict.fromkeys(one.replace(":", ".").split(".")[-1] for one in self._all))
        ALL.append(self)

    def get(self, owner: Any, default: Any = None) -> Any:
        return next((getattr(owner, name) for name in self.names if hasattr(owner, name)), default)

    def set(self, owner: Any, value: Any) -> None:
        setattr(owner, self.names[0], value)

    def load(self) -> Any:
        """For a module-level name of TensorFlow's."""
        return self.get(importlib.import_module(f"{_ROOTS['tf']}.{self.paths['tf'].split(':')[0]}"))

    def holders(self) -> Iterator[Any]:
        """For a module-level name: the modules that have it, in every library that is imported."""
        roots = dict.fromkeys([*_ROOTS.values(), *_OLD_ROOTS])
        homes = {f"{root}.{path.partition(':')[0]}": 0 for root in roots for path in self._all}
        return (one for one in map(sys.modules.get, homes) if hasattr(one, self.names[0]))

    def missing(self) -> Iterator[str]:
        for library in _libraries_in_use():
            path = self.paths.get("keras2" if library == "tf_keras" else library)
            if path and not _exists(f"{_ROOTS[library]}.{path}"):
                yield f"{_ROOTS[library]}.{path}".replace(":", ".")


ALL: list[Private] = []
_FUNCTION = "eager.polymorphic_function.polymorphic_function:Function."
_DICT = "trackable.data_structures:_DictWrapper"
_LAYER_2, _LAYER_3 = "engine.base_layer:Layer.", "layers.layer:Layer."
_GRAPH_2, _GRAPH_3 = "engine.functional:Functional", "models.functional:Functional"

# TensorFlow's runtime.
CONTEXT = Private(tf="eager.context:context")
EAGER_MODE = Private(tf="eager.context:eager_mode")
GLOBAL_SEED = Private(tf="eager.context:Context._seed")
OP_SEEDS = Private(tf="eager.context:Context._rng")
TF_GENERATOR = Private(tf="ops.stateful_random_ops:global_generator", guard=False)
COLLECT_GRAPHS = Private(tf="eager.context:Context.enable_graph_collection")
STOP_COLLECTING = Private(tf="eager.context:Context.disable_graph_collection")
COLLECTED = Private(tf="eager.context:Context.export_run_metadata")
ADD_OP_CALLBACK = Private(tf="framework.op_callbacks:add_op_callback")
REMOVE_OP_CALLBACK = Private(tf="framework.op_callbacks:remove_op_callback")
FREEZE = Private(tf="framework.convert_to_constants:convert_variables_to_constants_v2")
EXECUTE = Private(tf="eager.execute:execute")
EXECUTE_CANCELLABLE = Private(tf="eager.execute:execute_with_cancellation")
EAGER_OP = Private(
    "pywrap_tensorflow:TFE_Py_FastPathExecute", tf="pywrap_tfe:TFE_Py_FastPathExecute"
)
FILE_SYSTEM = Private(tf="lib.io.file_io:_pywrap_file_io")
CANCELLATION = Private(tf="eager.cancellation:CancellationManager")
KERNEL_NAMES = Private(tf="util.pywrap_xla_ops:get_cpu_kernel_names", guard=False)
KERNELS_OF_OP = Private(tf="framework.kernels:get_registered_kernels_for_op", guard=False)
#: The ops that choose among scores.
CHOOSING_OPS = [
    Private(tf=f"ops.{path}")
    for path in ("gen_math_ops:arg_max", "gen_math_ops:arg_min", "gen_nn_ops:top_kv2")
]
# Functions and specs.
AUTOGRAPH = Private(tf=_FUNCTION + "_autograph")
JIT_COMPILE = Private(tf=_FUNCTION + "_jit_compile")
TRACES = Private(tf=_FUNCTION + "_list_all_concrete_functions")
TRACE = Private(tf="framework.func_graph:func_graph_from_py_func")
FUNCTION_NAME = Private(tf=_FUNCTION + "_name")
_CONCRETE = "eager.polymorphic_function.concrete_function:ConcreteFunction"
CONCRETE_FUNCTION = Private("eager.function:ConcreteFunction", tf=_CONCRETE)
RUN_FUNCTION = Private(tf=f"{_CONCRETE}._call_flat")
KEYWORDS = Private(tf=f"{_CONCRETE}._arg_keywords")
OLD_TRACE, OLD_FUNCTION_SPEC = Private("_stateful_fn"), Private("_function_spec")
SHAPE, DTYPE = Private("shape", "_shape"), Private("dtype", "_dtype")
RAGGED_RANK = Private("ragged_rank", "_ragged_rank")
BOUND_METHOD = Private("__original_wrapped__", "__wrapped__")
AUTOGRAPH_MARK = Private("autograph_info__")
AUTOGRAPH_STATUS = Private(tf="autograph.core.ag_ctx:control_status_ctx", guard=False)
AUTOGRAPH_CONVERT = Private(tf="autograph.impl.api:tf_convert", guard=False)
# Variables.
VARIABLE_WATCHER = Private("eager.tape:VariableWatcher", tf="eager.record:VariableWatcher")
WATCH_VARIABLE = Private(tf="framework.func_graph:FuncGraph.watch_variable")
TRAINABLE = Private(tf="ops.resource_variable_ops:BaseResourceVariable._trainable")
ASSIGN_RESULT = Private(tf="ops.resource_variable_ops:_UnreadVariable")
REPLICA_OF = Private(tf="distribute.values:DistributedVariable._distributed_container")
KERAS_VALUE = Private(keras3="backend:Variable._value")
AUTOCAST_VALUE = Private(keras2="mixed_precision.autocast_variable:AutoCastVariable._variable")
# Tracking.
TRACKABLE = Private(tf="trackable.base:Trackable")
AUTO_TRACKABLE = Private(tf="trackable.autotrackable:AutoTrackable")
RESOURCE = Private(tf="trackable.resource:CapturableResource")
DICT_WRAPPER, TUPLE_WRAPPER = Private(tf=_DICT), Private(tf=_DICT.replace("Dict", "Tuple"))
_NOTES = ("external_modification", "last_wrapped_dict_snapshot", "non_string_key")
LIST_SNAPSHOT = Private(
    tf="trackable.data_structures:ListWrapper._last_wrapped_list_snapshot", guard=False
)
DICT_NOTES = [Private(tf=f"{_DICT}._self_{name}") for name in _NOTES]
IDENTITY_STORAGE = Private(tf="util.object_identity:ObjectIdentityDictionary._storage")
# Layers and models.
FUNCTIONAL = Private(keras2=_GRAPH_2, keras3=_GRAPH_3)
IS_GRAPH_NETWORK = Private(keras2=_GRAPH_2 + "._is_graph_network")
INPUTS = Private(keras2=_GRAPH_2 + "._nested_inputs", keras3=_GRAPH_3 + "._inputs_struct")
OUTPUTS = Private(keras2=_GRAPH_2 + "._nested_outputs")
GRAPH_NODES = Private(
    keras2=_GRAPH_2 + "._nodes_by_depth", keras3=_GRAPH_3 + "._nodes_by_depth", guard=False
)
OUTPUTS_AS_GIVEN = Private("_outputs_struct", "_nested_outputs")
HISTORY = Private(keras2="engine.node:Node._keras_history", keras3="ops.node:Node._keras_history")
SUBLAYERS = Private(keras2=_LAYER_2 + "_flatten_layers", keras3=_LAYER_3 + "_flatten_layers")
TRACKED = Private("_layers", keras2=_LAYER_2 + "_self_tracked_trackables")
WEIGHT_LISTS = [
    Private(keras2=f"{_LAYER_2}_{kind}_weights", keras3=f"{_LAYER_3}_{kind}_variables")
    for kind in ("trainable", "non_trainable")
]
NODES = [
    Private(keras2=f"{_LAYER_2}_{side}_nodes_value", keras3=f"{_LAYER_3}_{side}_nodes")
    for side in ("inbound", "outbound")
]
MASK = Private("_keras_mask", keras2=_LAYER_2 + "_keras_mask")
CALLED = Private(keras3=_LAYER_3 + "_called")
FIRST_SPEC = Private(keras2=_LAYER_2 + "_saved_model_inputs_spec")
FIRST_SHAPE = Private(keras2=_LAYER_2 + "_build_input_shape")
FIRST_SHAPES = Private(keras3=_LAYER_3 + "_build_shapes_dict")
#: What a layer's constructor was given, if all of it is plain data.
AUTO_CONFIG = Private("_auto_config", keras3="ops.operation:Operation._auto_config", guard=False)
COMPUTE_DTYPE = Private("compute_dtype", "_compute_dtype")
POLICY = Private("dtype_policy", "_dtype_policy")
_GIVEN = "layers:StringLookup._has_input_vocabulary"
GIVEN_VOCABULARY = Private(keras2=_GIVEN, keras3=_GIVEN, guard=False)
NAME = Private("name", "_name")
#: Settings that every layer has.
OF_LAYERS = Private(
    *("activity_regularizer", "_activity_regularizer", "_supports_masking", "_dtype_policy"),
    *("_compute_dtype_object", "_autocast", "autocast"),
)
BOOKKEEPING = Private(
    *("_name", "_built", "_tracker", "_auto_config", "_lock"),
    *("_compiled_trainable_state", "call_signature_parameters"),
)
#: How the class attributes start that Keras's export decorator adds.
API_PREFIXES = Private("_api_", "_keras_api_")
LOAD_BYTECODE = Private(
    keras2="utils.generic_utils:func_load", keras3="utils.python_utils:func_load"
)
# Training.
COMPILED = Private("compiled", keras2="engine.training:Model._is_compiled")
_OPTIMIZER_2 = "optimizers.optimizer:_BaseOptimizer"
_OPTIMIZER_3 = "optimizers.base_optimizer:BaseOptimizer"
OPTIMIZER = Private("OptimizerV2", keras2=_OPTIMIZER_2, keras3=_OPTIMIZER_3)
#: The base classes of the objects that a Keras file holds as a config alone.
CONFIGURED = (
    *("Constraint", "Initializer", "LearningRateSchedule", "Loss", "Metric", "Regularizer"),
    *("Optimizer", *OPTIMIZER.names),
)
_WRAPPER = "losses:LossFunctionWrapper._fn_kwargs"
LOSS_ARGUMENTS = Private(keras2=_WRAPPER, keras3=_WRAPPER)
COMPILED_METRICS = Private("_compile_metrics", "compiled_metrics")
COMPILED_PARTS = Private("_compile_loss", "compiled_loss", *COMPILED_METRICS.names)
GIVEN_METRICS = Private("_user_metrics")
HYPERPARAMETERS = Private("_hyper")
JSON_VALUE = Private(tf="util.serialization:get_json_type", guard=False)
USES_XLA = Private("jit_compile", "_jit_compile")
STEPS_TAKEN = Private("_iterations", "iterations")
GENERATOR = Private(keras2="backend:RandomGenerator")
GENERATOR_KIND = Private(keras2="backend:RandomGenerator._rng_type")
GENERATOR_SEED = Private(keras2="backend:RandomGenerator._seed")
GLOBAL_GENERATOR = Private(keras3="random.seed_generator:global_seed_generator")
# Keras's global state.
SETTINGS = [
    Private(keras2=f"backend_config:{name}", keras3=f"backend.config:{name}")
    for name in ("_FLOATX", "_EPSILON", "_IMAGE_DATA_FORMAT")
]
_OLD_POLICY = "mixed_precision.experimental.policy:_global_policy"
SETTINGS.append(Private(_OLD_POLICY, keras2="mixed_precision.policy:_global_policy"))
NAME_COUNTS = Private(keras2="backend:get_default_graph_uid_map")
NAMES_IN_USE = Private(keras2="backend:OBSERVED_NAMES")
SEEDS = Private(keras2="backend:_SEED_GENERATOR")
GLOBAL_STATE = Private(keras3="backend.common.global_state:GLOBAL_STATE_TRACKER")
# tf2onnx: what each of its converters calls once the graph is frozen.
ONNX_CONVERSION = Private("_convert_common")
# Python's standard library.
TEMPORARY_PLACE, DUMMY_THREAD = Private("_sanitize_params"), Private("_DummyThread")
MOCK_PATCH, MOCK_PATCH_DICT = Private("_patch"), Private("_patch_dict")
FILL_DICT = Private("_patch_dict")
MOCK_CHILDREN, MOCK_RESULT = Private("_mock_children"), Private("_mock_return_value")
# pytest.
PARAMETERS = Private(pytest="python:Function.callspec")
SKIP_AT_TEST = Private(pytest="outcomes:Skipped._use_item_location")
PAST_CAPTURE = Private(pytest="capture:CaptureManager.global_and_fixture_disabled", guard=False)
TEMP_FOLDERS = Private("_tmp_path_factory")
INI_VALUES = Private("_inicfg")
CRASH = Private(pytest="_code.code:ExceptionChainRepr.reprcrash", guard=False)


def require() -> None:
    lost = [path for one in ALL if one.guard for path in one.missing()]
    if lost:
        raise PluginError(f"it relies on {', '.join(lost)}, which is gone: upgrade pytest-tfcompat")


def _libraries_in_use() -> Iterator[str]:
    if "_pytest" in sys.modules:
        yield "pytest"
    if versions.can_lose_private_names():
        yield "tf"
        if "keras" in sys.modules:
            yield "keras3" if hasattr(sys.modules["keras"], "ops") else "keras2"
        if "tf_keras" in sys.modules:
            yield "tf_keras"


def _exists(path: str) -> bool:
    module, _, names = path.partition(":")
    first, _, attribute = names.partition(".")
    try:
        owner = getattr(importlib.import_module(module), first)
    except (ImportError, AttributeError):
        return False
    return not attribute or hasattr(owner, attribute) or attribute in _names_used_by(owner)


@functools.lru_cache(maxsize=None)
def _names_used_by(kind: type) -> frozenset[str]:
    """An instance attribute shows in its class only as a name that the methods use."""
    members = (getattr(one, "fget", one) for base in kind.__mro__ for one in vars(base).values())
    methods = (inspect.unwrap(one) for one in members if inspect.isfunction(one))
    codes = (method.__code__ for method in methods if hasattr(method, "__code__"))
    return frozenset(name for code in codes for name in code.co_names)
