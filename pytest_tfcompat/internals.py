"""Every private name of TensorFlow, Keras and pytest that the plugin uses.

Each name is a `Private`. Its `get` returns a default where the name is missing, since objects and
versions differ. That would hide a release that has dropped the name, so each check first calls
`require()`, which raises if a name that the check depends on is gone.

To add a name, give it a line below, with its path in each library. `tests/test_internals.py` then
tests that it exists.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from typing import Any, Iterator

from . import versions
from .results import PluginError

#: For each library, the package in which the paths below start.
_ROOTS = {
    "tf": "tensorflow.python",
    "pytest": "_pytest",
    "tf_keras": "tf_keras.src",
    "keras2": "keras.src",
    "keras3": "keras.src",
}
#: Where the modules of Keras 2 are before 2.13.
_OLD_ROOTS = ("keras", "tensorflow.python.keras")


class Private:
    """One private name, in all the spellings that libraries and versions have for it.

    Args:
        *old: Spellings whose existence is not checked, such as those of older releases. Each is a
            path, or a bare attribute name.
        guard: False for a name that is used only for speed or diagnosis. Checks run without it.
        **paths: The path in each library of `_ROOTS`, as `module:name` or `module:Class.name`.
            The path for `keras2` holds for `tf_keras` too.
    """

    def __init__(self, *old: str, guard: bool = True, **paths: str) -> None:
        self.paths = paths
        self.guard = guard
        self._spellings = [*paths.values(), *old]
        last_parts = [path.replace(":", ".").split(".")[-1] for path in self._spellings]
        #: The attribute names, in the order in which `get` tries them.
        self.names = tuple(dict.fromkeys(last_parts))
        ALL.append(self)

    def get(self, owner: object, default: object = None) -> Any:
        """The attribute of `owner` under the first spelling that it has, or else `default`."""
        for name in self.names:
            if hasattr(owner, name):
                return getattr(owner, name)
        return default

    def set(self, owner: object, value: object) -> None:
        """Sets the attribute of `owner` under the first spelling."""
        setattr(owner, self.names[0], value)

    def load(self) -> Any:
        """Imports a module-level name of TensorFlow, and returns its value."""
        module, _, _ = self.paths["tf"].partition(":")
        return self.get(importlib.import_module(f"{_ROOTS['tf']}.{module}"))

    def holders(self) -> Iterator[Any]:
        """Yields each module that has this module-level name, in every library that is imported."""
        module_names = []
        for root in (*_ROOTS.values(), *_OLD_ROOTS):
            for path in self._spellings:
                module_names.append(f"{root}.{path.partition(':')[0]}")
        for module_name in dict.fromkeys(module_names):
            module = sys.modules.get(module_name)
            if hasattr(module, self.names[0]):
                yield module

    def missing(self) -> Iterator[str]:
        """Yields the dotted path of the name in each library that is in use and lacks it."""
        for library in _libraries_in_use():
            path = self.paths.get("keras2" if library == "tf_keras" else library)
            if not path:
                continue
            full_path = f"{_ROOTS[library]}.{path}"
            if not _exists(full_path):
                yield full_path.replace(":", ".")


#: Every `Private` adds itself to this list.
ALL: list[Private] = []

# Paths that several names share. A 2 or a 3 is the version of Keras.
_FUNCTION = "eager.polymorphic_function.polymorphic_function:Function."
_DICT = "trackable.data_structures:_DictWrapper"
_CONCRETE = "eager.polymorphic_function.concrete_function:ConcreteFunction"
_LAYER_2 = "engine.base_layer:Layer."
_LAYER_3 = "layers.layer:Layer."
_GRAPH_2 = "engine.functional:Functional"
_GRAPH_3 = "models.functional:Functional"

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
    Private(tf="ops.gen_math_ops:arg_max"),
    Private(tf="ops.gen_math_ops:arg_min"),
    Private(tf="ops.gen_nn_ops:top_kv2"),
]

# Functions and specs.
AUTOGRAPH = Private(tf=_FUNCTION + "_autograph")
JIT_COMPILE = Private(tf=_FUNCTION + "_jit_compile")
TRACES = Private(tf=_FUNCTION + "_list_all_concrete_functions")
TRACE = Private(tf="framework.func_graph:func_graph_from_py_func")
FUNCTION_NAME = Private(tf=_FUNCTION + "_name")
CONCRETE_FUNCTION = Private("eager.function:ConcreteFunction", tf=_CONCRETE)
RUN_FUNCTION = Private(tf=f"{_CONCRETE}._call_flat")
KEYWORDS = Private(tf=f"{_CONCRETE}._arg_keywords")
OLD_TRACE = Private("_stateful_fn")
OLD_FUNCTION_SPEC = Private("_function_spec")
SHAPE = Private("shape", "_shape")
DTYPE = Private("dtype", "_dtype")
RAGGED_RANK = Private("ragged_rank", "_ragged_rank")
BOUND_METHOD = Private("__original_wrapped__", "__wrapped__")
#: AutoGraph does not convert a callable that has this attribute.
AUTOGRAPH_MARK = Private("autograph_info__")
AUTOGRAPH_STATUS = Private(tf="autograph.core.ag_ctx:control_status_ctx", guard=False)
AUTOGRAPH_CONVERT = Private(tf="autograph.impl.api:tf_convert", guard=False)

# Datasets.
ITERATOR = Private(tf="data.ops.iterator_ops:OwnedIterator._iterator_resource")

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
DICT_WRAPPER = Private(tf=_DICT)
TUPLE_WRAPPER = Private(tf="trackable.data_structures:_TupleWrapper")
LIST_SNAPSHOT = Private(
    tf="trackable.data_structures:ListWrapper._last_wrapped_list_snapshot", guard=False
)
#: What a tracked dict records about its own contents.
DICT_NOTES = [
    Private(tf=_DICT + "._self_external_modification"),
    Private(tf=_DICT + "._self_last_wrapped_dict_snapshot"),
    Private(tf=_DICT + "._self_non_string_key"),
]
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
    Private(keras2=_LAYER_2 + "_trainable_weights", keras3=_LAYER_3 + "_trainable_variables"),
    Private(
        keras2=_LAYER_2 + "_non_trainable_weights", keras3=_LAYER_3 + "_non_trainable_variables"
    ),
]
NODES = [
    Private(keras2=_LAYER_2 + "_inbound_nodes_value", keras3=_LAYER_3 + "_inbound_nodes"),
    Private(keras2=_LAYER_2 + "_outbound_nodes_value", keras3=_LAYER_3 + "_outbound_nodes"),
]
MASK = Private("_keras_mask", keras2=_LAYER_2 + "_keras_mask")
CALLED = Private(keras3=_LAYER_3 + "_called")
# What a layer remembers of the inputs that it was first called or built with.
FIRST_SPEC = Private(keras2=_LAYER_2 + "_saved_model_inputs_spec")
FIRST_SHAPE = Private(keras2=_LAYER_2 + "_build_input_shape")
FIRST_SHAPES = Private(keras3=_LAYER_3 + "_build_shapes_dict")
#: What a layer's constructor was given, if all of it is plain data.
AUTO_CONFIG = Private("_auto_config", keras3="ops.operation:Operation._auto_config", guard=False)
COMPUTE_DTYPE = Private("compute_dtype", "_compute_dtype")
POLICY = Private("dtype_policy", "_dtype_policy")
_HAS_VOCABULARY = "layers:StringLookup._has_input_vocabulary"
GIVEN_VOCABULARY = Private(keras2=_HAS_VOCABULARY, keras3=_HAS_VOCABULARY, guard=False)
NAME = Private("name", "_name")
#: Settings that every layer has.
OF_LAYERS = Private(
    "activity_regularizer",
    "_activity_regularizer",
    "_supports_masking",
    "_dtype_policy",
    "_compute_dtype_object",
    "_autocast",
    "autocast",
)
#: Attributes in which Keras keeps its own records. They are not settings of the layer.
BOOKKEEPING = Private(
    "_name",
    "_built",
    "_tracker",
    "_auto_config",
    "_lock",
    "_compiled_trainable_state",
    "call_signature_parameters",
)
#: The prefixes of the class attributes that Keras's export decorator adds.
API_PREFIXES = Private("_api_", "_keras_api_")
LOAD_BYTECODE = Private(
    keras2="utils.generic_utils:func_load", keras3="utils.python_utils:func_load"
)

# Training.
COMPILED = Private("compiled", keras2="engine.training:Model._is_compiled")
_OPTIMIZER_2 = "optimizers.optimizer:_BaseOptimizer"
_OPTIMIZER_3 = "optimizers.base_optimizer:BaseOptimizer"
OPTIMIZER = Private("OptimizerV2", keras2=_OPTIMIZER_2, keras3=_OPTIMIZER_3)
#: The names of the base classes whose objects a Keras file holds only as a config.
CONFIGURED = (
    "Constraint",
    "Initializer",
    "LearningRateSchedule",
    "Loss",
    "Metric",
    "Regularizer",
    "Optimizer",
    *OPTIMIZER.names,
)
_LOSS_KEYWORDS = "losses:LossFunctionWrapper._fn_kwargs"
LOSS_ARGUMENTS = Private(keras2=_LOSS_KEYWORDS, keras3=_LOSS_KEYWORDS)
COMPILED_METRICS = Private("_compile_metrics", "compiled_metrics")
COMPILED_PARTS = Private("_compile_loss", "compiled_loss", *COMPILED_METRICS.names)
COMPILE_ARGUMENTS = Private(
    keras2="engine.training:Model._compile_config",
    keras3="models.model:Model._compile_config",
)
GIVEN_METRICS = Private("_user_metrics")
HYPERPARAMETERS = Private("_hyper")
JSON_VALUE = Private(tf="util.serialization:get_json_type", guard=False)
USES_XLA = Private("jit_compile", "_jit_compile")
STEPS_TAKEN = Private("_iterations", "iterations")
OPTIMIZED_VARIABLES = Private(keras3=_OPTIMIZER_3 + "._trainable_variables")
#: Where a model on JAX keeps the state that its latest step returned.
JAX_STATE = Private("_jax_state", "_jax_state_synced")
GENERATOR = Private(keras2="backend:RandomGenerator")
GENERATOR_KIND = Private(keras2="backend:RandomGenerator._rng_type")
GENERATOR_SEED = Private(keras2="backend:RandomGenerator._seed")
GLOBAL_GENERATOR = Private(keras3="random.seed_generator:global_seed_generator")

# Keras's global state.
SETTINGS = [
    Private(keras2="backend_config:_FLOATX", keras3="backend.config:_FLOATX"),
    Private(keras2="backend_config:_EPSILON", keras3="backend.config:_EPSILON"),
    Private(keras2="backend_config:_IMAGE_DATA_FORMAT", keras3="backend.config:_IMAGE_DATA_FORMAT"),
    Private(
        "mixed_precision.experimental.policy:_global_policy",
        keras2="mixed_precision.policy:_global_policy",
    ),
]
NAME_COUNTS = Private(keras2="backend:get_default_graph_uid_map")
NAMES_IN_USE = Private(keras2="backend:OBSERVED_NAMES")
SEEDS = Private(keras2="backend:_SEED_GENERATOR")
GLOBAL_STATE = Private(keras3="backend.common.global_state:GLOBAL_STATE_TRACKER")

# tf2onnx.
#: The function that each of its converters calls once the graph is frozen.
ONNX_CONVERSION = Private("_convert_common")

# Python's standard library.
TEMPORARY_PLACE = Private("_sanitize_params")
DUMMY_THREAD = Private("_DummyThread")
#: The classes behind `mock.patch` and `mock.patch.dict`.
MOCK_PATCH = Private("_patch")
MOCK_PATCH_DICT = Private("_patch_dict")
#: The method with which `mock.patch.dict` changes the dict. It has the same name as its class.
FILL_DICT = Private("_patch_dict")
MOCK_CHILDREN = Private("_mock_children")
MOCK_RESULT = Private("_mock_return_value")

# pytest.
PARAMETERS = Private(pytest="python:Function.callspec")
SKIP_AT_TEST = Private(pytest="outcomes:Skipped._use_item_location")
PAST_CAPTURE = Private(pytest="capture:CaptureManager.global_and_fixture_disabled", guard=False)
TEMP_FOLDERS = Private("_tmp_path_factory")
INI_VALUES = Private("_inicfg")
CRASH = Private(pytest="_code.code:ExceptionChainRepr.reprcrash", guard=False)


def require() -> None:
    """Raises a PluginError if a library has dropped a private name that checks depend on."""
    lost: list[str] = []
    for private in ALL:
        if private.guard:
            lost.extend(private.missing())
    if lost:
        raise PluginError(f"it relies on {', '.join(lost)}, which is gone: upgrade pytest-tfcompat")


def _libraries_in_use() -> Iterator[str]:
    """Yields the keys of `_ROOTS` whose paths are worth checking in this process."""
    if "_pytest" in sys.modules:
        yield "pytest"
    if not versions.can_lose_private_names():
        return
    yield "tf"
    if "keras" in sys.modules:
        yield "keras3" if hasattr(sys.modules["keras"], "ops") else "keras2"
    if "tf_keras" in sys.modules:
        yield "tf_keras"


def _exists(path: str) -> bool:
    """Takes a full path, as `package.module:name` or `package.module:Class.name`."""
    module, _, dotted_name = path.partition(":")
    name, _, attribute = dotted_name.partition(".")
    try:
        owner = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        return False
    if not attribute:
        return True
    return hasattr(owner, attribute) or attribute in _names_used_by(owner)


@functools.lru_cache(maxsize=None)
def _names_used_by(owner: type) -> frozenset[str]:
    """The names in the bytecode of the methods and properties of a class.

    That is the only sign that a class gives of the attributes of its instances.
    """
    names: set[str] = set()
    for base in owner.__mro__:
        for member in vars(base).values():
            function = getattr(member, "fget", member)
            if not inspect.isfunction(function):
                continue
            function = inspect.unwrap(function)
            if hasattr(function, "__code__"):
                names.update(function.__code__.co_names)
    return frozenset(names)
