"""What a Keras file's config fails to carry."""

from __future__ import annotations

from typing import Iterator

from ....bundle.evidence import Layer, Value
from ....findings.kinds import FileLeftOutside
from ..failure import WEIGHTS_DO_NOT_FIT, Claim, Failure, changed_attributes, changed_weights


def file_left_outside(failure: Failure) -> Iterator[Claim]:
    for finding in failure.outcome.findings:
        if isinstance(finding, FileLeftOutside):
            # The check itself is the experiment: it loads a copy that names another path.
            cause = f"the model was given {finding.path!r} by its path, and only that was saved"
            yield Claim(cause, proved=True)


def lambda_in_config(failure: Failure) -> Iterator[str]:
    lambdas = failure.layers_of("Lambda")
    if failure.says(r"[Ll]ambda.*(safe_mode|unsafe)|bad marshal data", "load"):
        owner = lambdas[0] if lambdas else "the model"
        yield f"{owner} stores a Python lambda as bytecode, which load_model() does not accept"
    undefined = failure.says(r"NameError|name '\w+' is not defined", None, "h5", "keras")
    if lambdas and undefined and not failure.raised_in:
        yield f"{lambdas[0]} stores a lambda's bytecode without the globals that it uses"


def array_in_config(failure: Failure) -> Iterator[str]:
    twins = {layer.key: twin.attributes for layer, twin in failure.pairs()}
    pattern = r"'dict'|Dict'|_DictWrapper|could not be deserialized properly"
    misused, named = (
        failure.says(pattern, None, "keras", "h5"),
        failure.says("__numpy__|__tensor__"),
    )
    for layer in failure.layers:
        for name in [name for name, value in layer.settings.items() if value.type == "array"]:
            is_dict = twins.get(layer.key, {}).get(name, Value()).type == "dict"
            if is_dict or named or (misused and failure.raised_by(layer)):
                source = f"{layer.class_name}.get_config()"
                yield f"{source} returns the array {name!r}, which comes back as a dict"
    if failure.says("Unknown object: '__(numpy|tensor)__'", "load"):
        yield "the config of an initialiser or the like holds an array, which H5 cannot load"


def global_dtype_policy(failure: Failure) -> Iterator[str]:
    def cause(layer: Layer) -> str:
        effect = f"got {layer.policy} from the global policy, and is float32 after loading"
        return f"{layer}, made by {failure.parents(layer)[0].class_name}, {effect}"

    if not all("dtype" in one.name for one in failure.proof.cure[:1]):
        return
    unusual = (one for one in failure.layers if one.policy not in (None, "float32") and one.key)
    inner = [one for one in unusual if failure.parents(one)[0].custom]
    for layer, twin in failure.pairs():
        if layer in inner and twin.policy == "float32" and not changed_weights(layer, twin):
            yield cause(layer)
    names_other = failure.says(r"half|float16|double|float64", "load", "keras", "h5")
    for layer in inner if names_other and failure.says(r"float32|float tensor|\bfloat\b") else ():
        if failure.parents(layer)[0].class_name in f"{failure.error} {failure.raised_in}":
            yield cause(layer)


def config_drops_argument(failure: Failure) -> Iterator[str | Claim]:
    for layer, names in [*_dropped_and_changed(failure), *_dropped_and_needed(failure)]:
        if {"inputs", "outputs"} <= {*names} and "Functional" in layer.bases:
            cause = f"the constructor of {layer.class_name} has other arguments than Functional's"
            fix = "make the graph in the constructor, from plain arguments that are in the config"
            yield Claim(f"{cause}, so Keras stores no graph for it", fix)
        if names and not failure.builder:
            noun = "argument" if len(names) == 1 else "arguments"
            listed = " and ".join(map(repr, names))
            yield f"{layer.class_name}.get_config() leaves out the constructor {noun} {listed}"


def keras_2_file(failure: Failure) -> Iterator[Claim]:
    saved, loaded = failure.saved_with, failure.loaded_with
    formats = "keras", "h5", "weights", "keras_saved_model"
    raised_by_keras = failure.at("load", *formats) and not failure.raised_in
    is_upgrade = (saved.keras_major, loaded.keras_major) == (2, 3)
    if is_upgrade and failure.error and raised_by_keras and "version" not in failure.proof.cleared:
        cause = f"Keras {loaded.keras} cannot read what Keras {saved.keras} wrote"
        yield Claim(cause, proved=bool(failure.proof.passes_at_home))


def code_changed(failure: Failure) -> Iterator[str]:
    saved, today = failure.saved_with, failure.loaded_with
    if (saved.tensorflow, saved.keras) == (today.tensorflow, today.keras):
        is_ours = True
    else:
        # After an upgrade, only a layer of the project's or another setting points to its code.
        pairs = filter(None, [failure.culprit()])
        is_ours = any(one.custom or _has_other_arguments(one, twin) for one, twin in pairs)
    if failure.of_todays_code and is_ours:
        effect = "makes other weights" if failure.stage == "load" else "gives other results"
        yield f"today's code {effect} than the code that the baseline was made with"


def _has_other_arguments(layer: Layer, twin: Layer) -> bool:
    changed = (name for name, _, now in changed_attributes(layer, twin) if now)
    return layer.class_name != twin.class_name or any(name in layer.arguments for name in changed)


def _dropped_and_changed(failure: Failure) -> Iterator[tuple[Layer, list[str]]]:
    twins = {layer.key: twin for layer, twin in failure.pairs()}

    def changed(layer: Layer) -> set[str]:
        found = changed_attributes(layer, twins.get(layer.key, layer))
        return {name.lstrip("_") for name, _, _ in found}

    for suspect, _ in failure.suspects():
        # The argument may be handed on to a sublayer, which is then the first to differ.
        for layer in [suspect, *failure.parents(suspect)]:
            dropped, stored = (
                failure.dropped(layer),
                {name.lstrip("_") for name in layer.attributes},
            )
            yield layer, [name for name in dropped if name in changed(layer) | changed(suspect)]
            yield layer, [name for name in dropped if name not in stored and changed(suspect)]


def _dropped_and_needed(failure: Failure) -> Iterator[tuple[Layer, list[str]]]:
    """For a failed load: the argument has no default, or its default changes the weights."""
    if failure.stage != "load" or not failure.rebuilt_from_config:
        return
    required = failure.says(r"__init__\(\) missing \d+ required [\w-]+ arguments?: ([^\n]*)")
    # A frozen layer gives the same error: see weights-swapped.
    misshapen = failure.says(WEIGHTS_DO_NOT_FIT) and all(one.trainable for one in failure.layers)
    miscounted = failure.says(r"expected [1-9]\d* variables, but received|Layer count mismatch")
    for layer in failure.layers:
        if required:
            yield layer, [name for name in failure.dropped(layer) if repr(name) in required[1]]
        elif (misshapen or miscounted) and (layer.weights or failure.children(layer)):
            stored = {name.lstrip("_") for name in layer.attributes}
            # A wrong count has other causes too, so it needs an attribute that holds the argument.
            yield layer, [name for name in failure.dropped(layer) if name in stored or misshapen]
