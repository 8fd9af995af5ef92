"""The error texts that have one reading, as a table. The first row that fits is stated."""

from __future__ import annotations

from typing import Callable, Iterator, Match, NamedTuple

from ...bundle.description import Layer
from ..cause import Cause, Claim
from ..failure import Failure
from ..remedies import AS_KERAS, SELECT_OPS, UNROLLED, WITHOUT_CUDNN
from ..suspect import Suspect
from .compiling import Compiling, without_compiling
from .signature import NO_MATCHING_TRACE
from .traces import DIFFERS_IN_GRAPH, UNKNOWN_SIZE_IN_CALL

ABBREVIATION_IN_H5 = Cause(
    "abbreviation-in-h5",
    summary=(
        "Keras 3.0 to 3.15 cannot load an H5 file whose loss or metric has a short name, such as"
        " mse."
    ),
    fix="compile with the full name, such as 'mean_squared_error', or load with compile=False",
)
CUDNN_ONLY_EXPORT = Cause(
    "cudnn-only-export",
    summary=(
        "Keras 3 traces LSTM and GRU with cuDNN on any machine that has a GPU, and no CPU runs"
        " that op."
    ),
    fix='export with the GPU hidden; to serve on GPUs only, check with load_device="gpu"',
    remedies=(WITHOUT_CUDNN,),
)
PYTHON_CALLBACK = Cause(
    "python-callback",
    summary=(
        "The graph calls back into Python, and holds only a token that means nothing in another"
        " process."
    ),
    fix="replace tf.numpy_function or tf.py_function with TensorFlow ops",
)
TABLE_NOT_INITIALISED = Cause(
    "table-not-initialised",
    summary=(
        "A session restores the variables, and fills a lookup table only if it is told by which op."
    ),
    fix="save with main_op=tf.compat.v1.tables_initializer(), or run that op after loading",
)
UNTRACKED_ON_EXPORT = Cause(
    "untracked-on-export",
    summary="The model uses a variable or table that no attribute of the instance leads to.",
    fix="assign the layer, variable or table to an attribute of the instance (self.x = ...)",
)
VARIABLES_ONLY_IN_PYTHON = Cause(
    "variables-only-in-python",
    summary=(
        "A Keras 3 model inside a tf.Module is saved without its variables in the graph's restore"
        " op. Python's loader finds them, and a server does not."
    ),
    fix="export with keras.export.ExportArchive, or let the module hold the model's tf.Variables",
)
PINNED_DEVICE = Cause(
    "pinned-device",
    summary=(
        "The graph names a device. Python's loader moves its ops to one that exists, and a server"
        " does not."
    ),
    fix="export it without tf.device scopes, or with clear_devices=True",
)
UNFED_PLACEHOLDER = Cause(
    "unfed-placeholder",
    summary="A signature's outputs depend on a placeholder that is none of its inputs.",
    fix="export it with that placeholder among the inputs, or give it a default",
)
MISSING_TRACE = Cause(
    "missing-trace",
    summary="A SavedModel holds only the traces that a tf.function had when it was saved.",
    fix="decorate the method with @tf.function(input_signature=...), with None for each free axis",
)
INVALID_SCOPE_NAME = Cause(
    "invalid-scope-name",
    summary="A layer's name has a character that the name of a graph op cannot have.",
    fix="keep the name to letters, digits, '_', '.' and '-', and start it with a letter",
)
TFLITE_TENSOR_LIST = Cause(
    "tflite-tensor-list",
    summary=(
        "A recurrent layer's loop keeps a tensor list, which TFLite replaces only if its sizes"
        " are fixed."
    ),
    fix="give the model a fixed batch size",
    remedies=(UNROLLED, SELECT_OPS),
)
NON_STRING_KEY = Cause(
    "non-string-key",
    summary=(
        "A checkpoint names variables by the keys that lead to them, and those must be strings."
    ),
    fix="use strings as the dict's keys",
)
TRACKED_LIST_EDITED = Cause(
    "tracked-list-edited",
    summary="A checkpoint finds a list's elements by position, so a list attribute may only grow.",
    fix="edit a copy, and assign the finished list to the attribute",
)
STRING_BECOMES_FUNCTION = Cause(
    "string-becomes-function",
    summary="Loading H5 replaces any text in a config with the Keras function of that name.",
    fix="give that argument a value that is not the name of a function of Keras's",
    remedies=(AS_KERAS,),
)
ONNX_CONSTANT_BECOMES_INPUT = Cause(
    "onnx-constant-becomes-input",
    summary="tf2onnx makes a tensor that a layer computed in advance an input of the model.",
    fix="keep it as a NumPy array or a weight; replace Normalization with Rescaling",
)
OPTIMIZER_CLASS_NOT_IMPORTED = Cause(
    "optimizer-class-not-imported",
    summary=(
        "The SavedModel holds optimizer slots, and the loader lacks their class. TensorFlow 2.6"
        " registers Keras's optimizers only once Keras is imported, and Keras 3 has none of Keras"
        " 2's."
    ),
    fix=(
        "save an object that holds no optimizer; or, for one of Keras 2's, use tf.keras before"
        " loading, and beside Keras 3 install tf-keras"
    ),
)
EAGER_ONLY_CALL = Cause(
    "eager-only-call",
    summary="call() asks a tensor for its value, and in a graph tensors have none.",
    fix="compute with TensorFlow ops instead of .numpy()",
)
VARIABLE_CREATED_IN_CALL = Cause(
    "variable-created-in-call",
    summary=(
        "call() makes a layer or a variable each time, and a graph needs one fixed set of"
        " variables."
    ),
    fix="create it once, in __init__() or build()",
)
H5_OPTIMIZER_UNUSABLE = Cause(
    "h5-optimizer-unusable",
    summary=(
        "Keras 3 builds the optimizer of a model loaded from H5 for variables that are not the"
        " model's."
    ),
    fix="compile the loaded model again, and accept a new optimizer",
    remedies=(AS_KERAS,),
)

_CALLBACK_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_UNTRACKED = r"untracked'? (resource|object)"


class Row(NamedTuple):
    cause: Cause
    #: A regular expression, which is searched for in the text of the whole chain of exceptions.
    pattern: str
    #: The cause in words. `{match[1]}` is the pattern's first group, `{layer}` the layer that
    #: `layer` picks, and `{found}` what `needs` returns. `{place}` is the project's method that
    #: raised, or else the layer that fails alone.
    sentence: str
    #: In place of the cause's own.
    fix: str | None = None
    #: Where it must have failed. None, or no format, is any. `tracing` is saving any graph.
    stage: str | None = None
    formats: tuple[str, ...] = ()
    #: Whether it explains a failure that only a server has, and no other.
    served: bool = False
    #: A further condition on the failure.
    needs: Callable[[Failure], object] = lambda failure: True
    #: For a sentence about a layer: tells whether this is the one.
    layer: Callable[[Layer, Match[str]], object] | None = None
    #: Tells whether an experiment has confirmed it.
    proved: Callable[[Failure], object] = lambda failure: False


def _cured_by(kind: str) -> Callable[[Failure], bool]:
    return lambda failure: failure.is_cured_by(kind)


def _untraceable(pattern: str, reason: str, fix: str) -> Row:
    return Row(
        DIFFERS_IN_GRAPH,
        pattern,
        f"{{place}} cannot be traced into a graph: it {reason}",
        fix,
        stage="tracing",
        proved=lambda failure: failure.proof.in_graph,
    )


def _callback_op(failure: Failure) -> str | None:
    return min(_CALLBACK_OPS.intersection(failure.op_types), default=None)


def _untracked_name(failure: Failure) -> str:
    if failure.original.unreachable:
        return failure.original.unreachable[0]
    named = failure.says(r"referencing this tensor = <(?:tf.Variable '([^':]+)|[\w.]+\.(\w+) )")
    return named[1] or named[2] if named else "a resource"


def _is_model_without_call(layer: Layer, match: Match[str]) -> bool:
    is_subclassed_root = not layer.key and layer.custom and layer.bases[0] == "Model"
    return is_subclassed_root and "call" not in layer.defines


def _is_module(failure: Failure) -> bool:
    return failure.original.kind == "tf.Module"


_ROWS = [
    Row(
        ABBREVIATION_IN_H5,
        r"Could not (?:locate function '|deserialize 'keras\.metrics\.)(mse|mae|mape|msle|kld)'",
        "the model was compiled with {match[1]!r}, a short name that this Keras does not look up"
        " in H5",
        stage="load",
        formats=("h5",),
        proved=_cured_by("load-option"),
    ),
    Row(
        CUDNN_ONLY_EXPORT,
        r"No OpKernel was registered to support Op '(CudnnRNN\w*)'",
        "the graph holds a {match[1]} op, which runs only on a GPU",
    ),
    Row(
        PYTHON_CALLBACK,
        r"pyfunc_\d|PyFunc",
        "the graph holds a {found} op: a call into the Python process that traced it",
        needs=_callback_op,
    ),
    Row(
        TABLE_NOT_INITIALISED,
        "FailedPreconditionError.*Table not initialized",
        "the graph has a lookup table, and loading runs no op that fills it",
        stage="call",
        needs=lambda failure: failure.original.kind != "Keras model" and failure.format != "frozen",
    ),
    Row(
        UNTRACKED_ON_EXPORT,
        _UNTRACKED,
        "{layer.class_name}.{layer.on_class[0]} belongs to the class, so the export finds no path"
        " to its variables",
        stage="save",
        layer=lambda layer, match: layer.on_class,
    ),
    Row(
        UNTRACKED_ON_EXPORT,
        _UNTRACKED,
        "the model reads {found}, which none of its attributes leads to",
        stage="save",
        needs=_untracked_name,
    ),
    Row(
        VARIABLES_ONLY_IN_PYTHON,
        r"Could not find variable (\S+?)\. This could mean",
        "the graph's restore op leaves out {match[1]}, which only Python's loader finds",
        served=True,
    ),
    Row(
        UNFED_PLACEHOLDER,
        r"must feed a value for placeholder tensor '([^']+)'",
        "the outputs depend on the placeholder {match[1]}, which the signature does not take",
        stage="call",
        formats=("saved_model",),
        needs=lambda failure: failure.users_file,
    ),
    Row(
        PINNED_DEVICE,
        r"Cannot assign a device for operation (\S+?):? .*?explicitly assigned to (\S+) but",
        "the op {match[1]} is pinned to {match[2]}, which this machine lacks",
        served=True,
    ),
    Row(
        MISSING_TRACE,
        "forward pass.* is not defined",
        "{layer.class_name} has no call(), which saving traces",
        "define call()",
        stage="save",
        layer=_is_model_without_call,
    ),
    Row(
        MISSING_TRACE,
        "has no function",
        "the method is not a tf.function, so nothing of it was saved",
        stage="call",
        formats=("saved_model",),
        needs=lambda failure: _is_module(failure) and failure.original.is_tf_function is False,
    ),
    Row(
        MISSING_TRACE,
        NO_MATCHING_TRACE,
        "the tf.function has no input_signature, and no saved trace takes these inputs",
        stage="call",
        formats=("saved_model",),
        needs=lambda failure: _is_module(failure) and failure.original.declares_inputs is False,
    ),
    Row(
        INVALID_SCOPE_NAME,
        r"'([^'\n]+?)/?' is not a valid (?:root )?scope name",
        "the name of {layer} is not allowed in a graph",
        stage="tracing",
        layer=lambda layer, match: layer.name == match[1],
    ),
    Row(
        TFLITE_TENSOR_LIST,
        r"TensorListReserve' op requires element_shape to be static",
        "{layer} loops over a tensor list whose elements have no fixed shape",
        formats=("tflite",),
        layer=lambda layer, match: (
            "RNN" in layer.bases and layer.attribute("unroll").text != "True"
        ),
        proved=_cured_by("option"),
    ),
    Row(
        NON_STRING_KEY,
        "contains a non-string key which maps to a trackable",
        "an attribute holds layers, variables or containers in a dict whose keys are not strings",
        stage="save",
    ),
    Row(
        TRACKED_LIST_EDITED,
        r"Unable to save the object.*A list element was replaced",
        "an element of a list attribute was replaced, deleted or moved after the list was assigned",
        stage="save",
    ),
    Row(
        STRING_BECOMES_FUNCTION,
        r"Received: (\w+)=<function (\w+) at",
        "{layer} has {match[1]}={match[2]!r}, and gets Keras's function instead",
        formats=("h5",),
        layer=lambda layer, match: layer.configured(match[1]).text == repr(match[2]),
    ),
    Row(
        ONNX_CONSTANT_BECOMES_INPUT,
        r"Required inputs \(\['([^']+)'",
        "the file asks for the constant {match[1]} as an input",
        formats=("onnx",),
    ),
    Row(
        OPTIMIZER_CLASS_NOT_IMPORTED,
        "object has no attribute 'add_slot'",
        "the file holds an optimizer's slots, and the loading process has no class registered for"
        " that optimizer",
    ),
    Row(
        EAGER_ONLY_CALL,
        r"'(Symbolic)?Tensor' object has no attribute 'numpy'",
        "{place} calls .numpy() on a tensor that has no value while it is traced",
        stage="tracing",
    ),
    Row(
        UNKNOWN_SIZE_IN_CALL,
        r"Failed to convert (?:elements of|object of type <class '\w+'> to Tensor\. Contents:)"
        r" ([(\[][-\w, ]*\bNone\b[-\w, ]*[)\]])",
        "{place} uses the shape {match[1]}, in which None is a size that the graph leaves free",
        stage="tracing",
        proved=_cured_by("static-shape"),
    ),
    Row(
        VARIABLE_CREATED_IN_CALL,
        r"only supports singleton tf\.Variables|create variables on non-first call",
        "{place} creates new variables on every call",
        stage="tracing",
    ),
    _untraceable(
        "len is not well defined", "takes len() of a tensor", "use len(x.shape), or tf.shape(x)[0]"
    ),
    _untraceable(
        r"as a Python `?bool", "branches on a tensor in Python", "use tf.where or tf.cond"
    ),
    _untraceable(
        r"[Ii]terating over", "loops over a tensor in Python", "use tf.map_fn or tf.while_loop"
    ),
    _untraceable(
        r"symbolic .* to a numpy array", "hands a tensor to NumPy", "compute with TensorFlow ops"
    ),
    _untraceable(
        r"Tensor' object cannot be interpreted as an integer|argument must be .* not '\w*Tensor'",
        "uses a tensor as a Python number",
        "take a static size from x.shape; or keep it a tensor, and loop with tf.map_fn",
    ),
    _untraceable(
        "must return zero or more Tensors", "returns an object that is no tensor", "return a dict"
    ),
    _untraceable(
        "should not modify its Python input arguments",
        "changes a list or dict that it is given",
        "change a copy, and return that",
    ),
    _untraceable(
        r"is out of scope|defined in another function|captures graph tensor",
        "uses a tensor that it kept from another trace",
        "store no tensor on the layer in call() or build(): use a weight, or a NumPy array",
    ),
    Row(
        H5_OPTIMIZER_UNUSABLE,
        "Unknown variable",
        "the optimizer that was loaded does not know the loaded model's variables",
        stage="resume",
        formats=("h5",),
        proved=_cured_by("optimizer-state"),
    ),
]


class KnownErrors(Suspect):
    explains_serving = True

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        for row in _ROWS:
            claim = _claim(row, failure)
            if claim:
                yield claim


def _claim(row: Row, failure: Failure) -> Claim | None:
    is_at_stage = failure.while_tracing if row.stage == "tracing" else failure.at(row.stage)
    if not is_at_stage or row.served != bool(failure.outcome.served):
        return None
    match = failure.says(row.pattern, None, *row.formats)
    found = match and row.needs(failure)
    if not (match and found):
        return None
    layer = None
    if row.layer:
        # A layer that is known to fail alone is asked first.
        layers = [*failure.layers_in_question(), *failure.layers]
        layer = next((layer for layer in layers if row.layer(layer, match)), None)
        if layer is None:
            return None
    text = row.sentence.format(match=match, layer=layer, found=found, place=_place(failure))
    fix = without_compiling() if failure.cured_by(Compiling) else row.fix
    return row.cause.claim(text, fix, bool(row.proved(failure)))


def _place(failure: Failure) -> str:
    # TensorFlow checks a traced call once it has returned, so no frame of that call is left.
    checked = failure.says(r"(\w+\.\w+)\([^()]*\) should not modify")
    if checked and failure.raised_in_own_code:
        return f"{checked[1]}()"
    if failure.raised_in_own_code:
        return "{}.{}()".format(*failure.raised_in_own_code[-1])
    return failure.place
