"""Each format in the few lines of plain TensorFlow that a user would write for it."""

from __future__ import annotations

import importlib.util
from typing import Any, NamedTuple

from ...bundle import references
from ...bundle.manifest import Artifact, Manifest
from ...bundle.plan import Plan, Recipe, on_first_batch
from . import literals


class Route(NamedTuple):
    #: Statements that have `model` and `folder`.
    save: list[str]
    #: Statements that have `folder`, and make `loaded` or what else `call` needs.
    load: list[str]
    #: An expression that has `batch`.
    call: str
    imports: tuple[str, ...] = ()


def of(manifest: Manifest, artifact: Artifact, plan: Plan, recipe: Recipe) -> Route:
    options = references.from_json(artifact.format.options)
    name, call = artifact.format.built_in, recipe.call.format(model="loaded")
    is_keras_3 = manifest.keras_flavour == "keras3" and recipe.is_keras
    known = f", custom_objects={recipe.custom_objects}" if recipe.custom_objects else ""
    if recipe.format:
        save, load = f"{recipe.format}.save(model, folder)", f"{recipe.format}.load(folder)"
        return Route([save], [f"loaded = {load}"], call.replace(", training=False", ""))
    if name in ("keras", "h5", "keras_saved_model"):
        file = 'f"{folder}/model"' if name == "keras_saved_model" else f'f"{{folder}}/model.{name}"'
        load = f"loaded = keras.models.load_model({file}{known})"
        return Route([f"model.save({file})"], [load], call)
    if name in ("weights", "checkpoint"):
        return _restoring(name, artifact, recipe, known)
    if name == "saved_model":
        return _saved_model(is_keras_3, bool(plan.failure.served), recipe)
    if name == "frozen":
        return _frozen(recipe)
    return _tflite(options, recipe) if name == "tflite" else _onnx(options, recipe)


def _restoring(name: str, artifact: Artifact, recipe: Recipe, known: str) -> Route:
    save, load = [], ["loaded = build_model()"]
    if recipe.empty:
        load = [f"built = {recipe.empty}()", "loaded = built[0] if type(built) is tuple else built"]
    elif not artifact.builder:
        save = ['(folder / "config.json").write_text(model.to_json())']
        config = '(folder / "config.json").read_text()'
        load = [f"loaded = keras.models.model_from_json({config}{known})"]
    if recipe.empty or not artifact.builder:
        load.append(on_first_batch(recipe.call, "loaded"))
    if name == "weights":
        save.append('model.save_weights(f"{folder}/model.weights.h5")')
        load.append('loaded.load_weights(f"{folder}/model.weights.h5")')
    else:
        save.append('tf.train.Checkpoint(model=model).write(f"{folder}/model")')
        load.append('tf.train.Checkpoint(model=loaded).restore(f"{folder}/model").expect_partial()')
    return Route(save, load, recipe.call.format(model="loaded"))


def _saved_model(is_keras_3: bool, is_served: bool, recipe: Recipe) -> Route:
    file = 'f"{folder}/model"'
    save, call = f"tf.saved_model.save(model, {file})", recipe.call.format(model="loaded")
    if recipe.is_keras:
        save = f"model.export({file})" if is_keras_3 else f'model.save({file}, save_format="tf")'
        call = "loaded.serve(batch)" if is_keras_3 else call.replace(", training=False", "")
    if not is_served:
        return Route([save], [f"loaded = tf.saved_model.load({file})"], call)
    load = [
        "session = tf.compat.v1.Session(graph=tf.Graph())",
        "with session.graph.as_default():",
        f'    graph = tf.compat.v1.saved_model.load(session, ["serve"], {file})',
        'signature = graph.signature_def["serving_default"]',
        "feeds = [signature.inputs[name].name for name in sorted(signature.inputs)]",
        "fetches = [signature.outputs[name].name for name in sorted(signature.outputs)]",
    ]
    return Route([save], load, "session.run(fetches, dict(zip(feeds, arrays(batch))))")


def _traced(recipe: Recipe) -> list[str]:
    """Makes `function`, from a flat list of tensors to another, and its `specs`."""
    shapes = literals.of(recipe.shapes)
    return [
        f"pairs = enumerate(zip({shapes}, tf.nest.flatten(BATCHES[0])))",
        'specs = [tf.TensorSpec(shape, one.dtype, f"input_{n}") for n, (shape, one) in pairs]',
        "",
        "@tf.function(input_signature=specs)",
        "def function(*tensors):",
        "    batch = tf.nest.pack_sequence_as(BATCHES[0], list(tensors))",
        f"    return tf.nest.flatten({recipe.call.format(model='model')})",
        "",
    ]


_BY_NAME = '{f"input_{n}": one for n, one in enumerate(arrays(batch))}'


def _frozen(recipe: Recipe) -> Route:
    save = [
        "frozen = convert_variables_to_constants_v2(function.get_concrete_function())",
        '(folder / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())',
        '(folder / "outputs.txt").write_text(" ".join(one.name for one in frozen.outputs))',
    ]
    load = [
        "session = tf.compat.v1.Session(graph=tf.Graph())",
        "with session.graph.as_default():",
        '    graph_def = tf.compat.v1.GraphDef.FromString((folder / "model.pb").read_bytes())',
        '    tf.import_graph_def(graph_def, name="")',
        'fetches = (folder / "outputs.txt").read_text().split()',
    ]
    call = f"session.run(fetches, {_BY_NAME.replace('{n}', '{n}:0')})"
    freeze = "tensorflow.python.framework.convert_to_constants"
    imports = (f"from {freeze} import convert_variables_to_constants_v2",)
    return Route([*_traced(recipe), *save], load, call, imports)


def _tflite(options: dict[str, Any], recipe: Recipe) -> Route:
    quantize, settings = options.get("quantize"), []
    if quantize:
        settings.append("converter.optimizations = [tf.lite.Optimize.DEFAULT]")
    if quantize == "float16":
        settings.append("converter.target_spec.supported_types = [tf.float16]")
    if quantize == "int8":
        settings.append(
            f"converter.representative_dataset = lambda: [{_BY_NAME} for batch in BATCHES]"
        )
    if options.get("select_tf_ops"):
        sets = "[tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]"
        settings.append(f"converter.target_spec.supported_ops = {sets}")
    save = [
        *_traced(recipe),
        "module = tf.Module()",
        "module.held = list(function.get_concrete_function().graph.variables)",
        'tf.saved_model.save(module, f"{folder}/source", function)',
        'converter = tf.lite.TFLiteConverter.from_saved_model(f"{folder}/source")',
        *settings,
        '(folder / "model.tflite").write_bytes(converter.convert())',
    ]
    has_litert = importlib.util.find_spec("ai_edge_litert") is not None
    imports = ("from ai_edge_litert.interpreter import Interpreter",) if has_litert else ()
    load = [
        f'interpreter = {"" if has_litert else "tf.lite."}Interpreter(f"{{folder}}/model.tflite")',
        "interpreter.allocate_tensors()",
        "runner = interpreter.get_signature_runner()",
    ]
    if options.get("route"):
        save = ['model.export(f"{folder}/model.tflite", format="litert")']
        call = "runner(**dict(zip(runner.get_input_details(), arrays(batch))))"
        return Route(save, load, call, imports)
    return Route(save, load, f"runner(**{_BY_NAME})", imports)


def _onnx(options: dict[str, Any], recipe: Recipe) -> Route:
    file, opset = 'f"{folder}/model.onnx"', options.get("opset")
    convert = f"tf2onnx.convert.from_function(function, specs, opset={opset}, output_path={file})"
    save = [*_traced(recipe), convert]
    if options.get("route"):
        save = [f'model.export({file}, format="onnx")']
    load = [
        f"session = onnxruntime.InferenceSession({file})",
        "names = [one.name for one in session.get_inputs()]",
    ]
    call = "session.run(None, dict(zip(names, arrays(batch))))"
    return Route(save, load, call, ("import onnxruntime", "import tf2onnx"))
