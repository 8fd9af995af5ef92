"""The lines with which the script of `repro` saves a SavedModel, loads it and calls it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping

from ..bundle.plan import Route
from ..subjects.objects import is_a
from . import scripting, signatures
from .scripting import Scripting

_FOLDER = scripting.path("model")


def route(script: Scripting, options: Mapping[str, Any], own: Mapping[str, object]) -> Route:
    """`options` are the format's, and `own` has the functions of its `signatures=` by key."""
    save, imports = _saving(script, options, own)
    if not script.is_served:
        call = script.call("loaded", with_training=False)
        if script.is_keras_3 and not script.method:
            call = "loaded.serve(batch)"
        return Route(save, [f"loaded = tf.saved_model.load({_FOLDER})"], call, imports)

    key = next(iter(own)) if own and signatures.DEFAULT not in own else signatures.DEFAULT
    load = [
        *scripting.IN_NEW_SESSION,
        f'    graph = tf.compat.v1.saved_model.load(session, ["serve"], {_FOLDER})',
        f"signature = graph.signature_def[{script.source(key)}]",
        "feeds = [signature.inputs[name].name for name in sorted(signature.inputs)]",
        "fetches = [signature.outputs[name].name for name in sorted(signature.outputs)]",
    ]
    served = Route(save, load, "session.run(fetches, dict(zip(feeds, arrays(batch))))", imports)
    if not own:
        return served
    # A signature may add to the model, such as a softmax, so it is compared with itself.
    return replace(served, original_call=f"{script.source(own[key])}(*tf.nest.flatten(batch))")


def _saving(
    script: Scripting, options: Mapping[str, Any], own: Mapping[str, object]
) -> tuple[list[str], list[str]]:
    """The statements and their imports. `Subject.export` chooses among the same calls."""
    if not script.is_keras:
        return [f"tf.saved_model.save(model, {_FOLDER}{script.keywords(**options)})"], []
    if not script.is_keras_3:
        return [f'model.save({_FOLDER}, save_format="tf"{script.keywords(**options)})'], []
    if own:
        return _through_archive(script, options, own), []

    others = {name: value for name, value in options.items() if name != "options"}
    export = f"model.export({_FOLDER}{script.keywords(**others)})"
    if "options" not in options:
        return [export], []
    given = script.keywords(options=options["options"])
    lines = [
        "archive = type(keras.export.ExportArchive())  # export() hands no SaveOptions on to it.",
        f"archive.write_out = functools.partialmethod(archive.write_out{given})",
        export,
    ]
    return lines, ["import functools"]


def _through_archive(
    script: Scripting, options: Mapping[str, Any], own: Mapping[str, Any]
) -> list[str]:
    lines = ["archive = keras.export.ExportArchive()", "archive.track(model)"]
    for key, function in own.items():
        endpoint = script.source(function)
        specs = getattr(function, "input_signature", None)
        if is_a(function, "ConcreteFunction"):
            args, kwargs = function.structured_input_signature
            endpoint, specs = f"lambda *tensors: {endpoint}(*tensors)", [*args, *kwargs.values()]
        arguments = f"{script.source(key)}, {endpoint}, {script.source(specs)}"
        lines.append(f"archive.add_endpoint({arguments})")
    others = {name: value for name, value in options.items() if name != "signatures"}
    return [*lines, f"archive.write_out({_FOLDER}{script.keywords(**others)})"]
