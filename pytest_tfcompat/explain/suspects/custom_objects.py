"""Names in a file that loading cannot find, or takes for another class or function."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Dict, Iterable, Iterator, List
from unittest import mock

from ... import spelling, versions
from ...bundle import references
from ...errors import blame
from ...subjects.description import contents
from ..cause import Cause, Claim
from ..failure import Failure
from ..reload.first_load import FirstLoad, Loaded
from ..reload.originals import LiveModel
from ..reload.trial import Trial, Turn
from ..remedies import AS_KERAS, AS_SAVED_MODEL
from ..suspect import LoadSuspect
from .compiling import Compiling, without_compiling

UNREGISTERED_OBJECT = Cause(
    "unregistered-object",
    summary=(
        "The file names a class or function of the project's, and Keras cannot find it by that"
        " name."
    ),
    fix=(
        "decorate it with @keras.utils.register_keras_serializable(), or a wrapper if it is not"
        " yours; or pass it in custom_objects"
    ),
)
REGISTERED_AT_RUN_TIME = Cause(
    "registered-at-run-time",
    summary="The class is registered by code that runs only where the model is built.",
    fix="register it on import, with @keras.utils.register_keras_serializable() on the class",
)
BUILTIN_NOT_FOUND = Cause(
    "builtin-not-found",
    summary="Keras can save this layer of its own, but does not look it up when it loads.",
    fix="pass its class in custom_objects",
)
NAME_SHADOWS_BUILTIN = Cause(
    "name-shadows-builtin",
    summary=(
        "An unregistered class or function has the name of another, such as one of Keras's, which"
        " loads in its place."
    ),
    fix="register it with @keras.utils.register_keras_serializable(), or rename it",
)
REVIVED_LAYER_STOPS_MASK = Cause(
    "revived-layer-stops-mask",
    summary=(
        "A layer that Keras 2 revives from a SavedModel without its class does not support masking."
    ),
    fix="pass the class to load_model in custom_objects, or register it",
)
OPERATOR_IN_H5 = Cause(
    "operator-in-h5",
    summary=(
        "Keras 3 records an operator on a symbolic tensor as an operation, and H5 loads only"
        " layers."
    ),
    fix="use a layer for it, such as Rescaling",
    remedies=(AS_KERAS,),
)
SUBCLASSED_MODEL_IN_H5 = Cause(
    "subclassed-model-in-h5",
    summary="H5 describes a model as a graph of layers, and cannot restore a subclass of Model.",
    fix="build the model with the functional API",
    remedies=(AS_KERAS, AS_SAVED_MODEL),
)

PASS_IT = "pass it in custom_objects"
_NOT_FOUND = (
    r"(?:Could not locate (?:class|function)|Unknown (?:[a-z_]+ )?[a-z_]+:"
    r"|Could not deserialize class|Cannot deserialize object of type"
    r"|Could not interpret [a-z ]+ identifier:) ?['`]?([\w>.]+?)['`]?(?:\.?\s|\.?$)"
)
_UNKNOWN_LAYER = r"Unknown layer: '?([\w>]+)"
#: What Keras calls any function, array or tensor in a config.
_NO_NAMES = ("function", "__numpy__", "__tensor__")


@dataclass(eq=False)
class UnknownName(LoadSuspect):
    """One of the project's classes or functions, for a file that does not load without it."""

    kind = "custom-object"
    recorded_type = Dict[str, List[str]]

    reference: str = ""
    #: The names under which the saving process has registered it.
    registered_as: List[str] = field(default_factory=list)
    #: What loading takes the name for, if that is something else.
    taken_for: str = ""

    @classmethod
    def record(cls, model: LiveModel) -> dict[str, list[str]]:
        """By a reference to each class and function: the names that a config may have for it."""
        if not model.subject.layers():
            return {}
        registry = versions.keras_api(model.subject.keras_flavour()).utils.get_custom_objects()
        names = {}
        for code in model.code:
            if references.is_importable(code) and hasattr(code, "__name__"):
                registered = [name for name, value in registry.items() if value is code]
                names[contents.refer(code)] = [code.__name__, *registered]
        return names

    @classmethod
    def find(cls, load: FirstLoad) -> Iterable[LoadSuspect]:
        return cls._not_given(load) if load.loaded is None else ()

    @classmethod
    def _not_given(cls, load: FirstLoad) -> Iterator[UnknownName]:
        loading = load.loader.loading
        if loading.builder:
            return
        for reference, (name, *registered_as) in load.recorded(cls).items():
            meant = contents.resolve(reference)
            if loading.custom_objects.get(name) is meant:
                continue
            known = {**loading.keras.utils.get_custom_objects(), **loading.custom_objects}
            other = known.get(name, meant)
            taken_for = "" if other is meant else getattr(other, "__qualname__", "another object")
            yield cls(name, reference=reference, registered_as=registered_as, taken_for=taken_for)

    def put_back(self, trial: Trial) -> None:
        loading = trial.loader.loading
        known = dict.fromkeys([self.name, *self.registered_as], contents.resolve(self.reference))
        # What is passed to `load_model` would win over the scope.
        overridden = {name: code for name, code in known.items() if name in loading.custom_objects}
        trial.enter_context(mock.patch.dict(loading.custom_objects, overridden))
        trial.enter_context(loading.keras.utils.custom_object_scope(known))

    def change(self) -> str:
        return f"{self.name} is in custom_objects"

    def explain(self, failure: Failure) -> Claim:
        if self.taken_for:
            text = f"when loading, the name {self.name} stands for {self.taken_for}"
            fix = (
                "map each name to its own class or function, in custom_objects and in the registry"
            )
            return UNREGISTERED_OBJECT.claim(text, fix)
        if self.registered_as:
            registered = f"{self.name} is registered as {self.registered_as[-1]!r}"
            text = f"{registered}, and loading does not find it by that"
            return UNREGISTERED_OBJECT.claim(text, PASS_IT)
        if failure.format == "keras_saved_model":
            text = f"load_model revives {self.name} from its traces, which differ from its class"
            return UNREGISTERED_OBJECT.claim(text)
        return _unregistered(self.name)

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        is_proved = failure.is_cured_by(cls.kind)
        # The errors of these two also name an unknown layer.
        yield from _operators_in_h5(failure)
        for claim in [*_subclassed_model_in_h5(failure), *_why_not_found(failure)]:
            yield replace(claim, proved=is_proved)

    @classmethod
    def reasons(cls, failure: Failure) -> Iterator[Claim]:
        yield from _shadowed_names(failure)
        yield from revived_without_mask(failure)


@dataclass(eq=False)
class ReplacedName(UnknownName):
    """The same for a file that loads. It mends so much at once that other kinds go first."""

    @classmethod
    def find(cls, load: FirstLoad) -> Iterable[LoadSuspect]:
        return () if load.loaded is None else cls._not_given(load)

    @classmethod
    def read_error(cls, failure: Failure) -> Iterator[Claim]:
        return iter(())

    @classmethod
    def guess(cls, failure: Failure) -> Iterable[Claim]:
        return ()


@dataclass(eq=False)
class LostClass(LoadSuspect):
    """A subclass of a Keras model can come back as its base class, with all of its layers."""

    kind = "class"

    reference: str = ""
    loads_as: str = ""

    @classmethod
    def find(cls, load: FirstLoad) -> Iterator[LoadSuspect]:
        if load.loaded is None or not load.originals.layers:
            return
        root, model = load.originals.layers[0], load.loaded.subject.model
        if "Model" not in root.bases or root.class_name == type(model).__name__:
            return
        for reference, (name, *_) in load.recorded(UnknownName).items():
            if name == root.class_name and isinstance(
                model, contents.resolve(reference).__mro__[1:-1]
            ):
                yield cls(owner=name, reference=reference, loads_as=type(model).__name__)

    def put_back(self, trial: Trial) -> None:
        def set_class(loaded: Loaded) -> None:
            model_class = contents.resolve(self.reference)
            blame.call(object.__setattr__, loaded.subject.model, "__class__", model_class)

        trial.after_loading(set_class, Turn.STRUCTURE)

    def change(self) -> str:
        return f"the loaded model gets the class {self.owner}"

    def explain(self, failure: Failure) -> Claim:
        text = f"{self.owner} loads as a plain {self.loads_as}, without the methods of its class"
        fix = "give the class a get_config() and a from_config() of its own, and register it"
        return UNREGISTERED_OBJECT.claim(text, fix)


def name_not_found(failure: Failure) -> str | None:
    """The name that loading could not turn into a class or function, by its error."""
    innermost = failure.says(rf"\A.*{_NOT_FOUND}", "load")
    if innermost and innermost[1] not in _NO_NAMES:
        return innermost[1].rpartition(">")[2]
    in_config = failure.says(r"(?:function '|identifier: )\{[^{}]*'config': '(\w+)'")
    if in_config:
        return in_config[1]

    # Keras 2.13 to 2.15 use the name of a class that they cannot find in place of the layer.
    used_as_layer = r"of type <class 'str'>|'str' object (is not callable|has no attribute)"
    registered = failure.loaded.registered
    if registered is None or failure.artifact is None or not failure.says(used_as_layer, "load"):
        return None
    for used in failure.artifact.uses or ():
        name = used.rpartition(">")[2]
        if not _is_among(name, [*registered, *failure.custom_objects]):
            return name
    return None


def revived_without_mask(failure: Failure) -> Iterator[Claim]:
    if not failure.at("compare", "keras_saved_model") or failure.is_cleared(
        "custom-object", "attribute"
    ):
        return
    for layer, twin in failure.pairs:
        is_revived = any(base.startswith("Revived") for base in twin.bases)
        stops_mask = layer.passes_mask and not twin.passes_mask
        if is_revived and stops_mask and failure.cure_is_not_another_attribute("mask"):
            text = f"{layer} was revived without its class, and no longer passes its mask on"
            yield REVIVED_LAYER_STOPS_MASK.claim(text)


def _unregistered(name: str) -> Claim:
    return UNREGISTERED_OBJECT.claim(f"{name} is neither registered nor in custom_objects")


def _way_to_make_known(failure: Failure) -> str:
    """A user's own file comes without its classes, which the check may simply not have met."""
    if not failure.users_file:
        return UNREGISTERED_OBJECT.fix
    if failure.is_cured_by(Compiling.kind):
        return f"only training needs it, so {without_compiling()}"
    if spelling.current() is spelling.Dialect.FLAGS:
        return "pass --import=MODULE, for a module that registers it with Keras"
    if spelling.current() is spelling.Dialect.OVERRIDES:
        return "in conftest.py, import a module that registers it with Keras"
    return UNREGISTERED_OBJECT.fix


def _is_among(name: str, registered: list[str] | None) -> bool:
    return any(name == with_package.rpartition(">")[2] for with_package in registered or ())


def _why_not_found(failure: Failure) -> Iterator[Claim]:
    name, loaded = name_not_found(failure), failure.loaded
    if name is None:
        return
    is_registered = _is_among(name, loaded.registered)
    was_registered = _is_among(name, failure.original.registered)
    if was_registered and loaded.registered is not None and not is_registered:
        problem = "importing its module does not register it"
        text = f"{name} is registered in the process that saved, but {problem}"
        yield REGISTERED_AT_RUN_TIME.claim(text)

    of_that_class = [layer for layer in failure.layers if layer.class_name == name]
    # Keras also fails to find names of its own, across versions and in legacy files.
    may_be_keras = not loaded.keras_names or name in loaded.keras_names or failure.layers_of(name)
    is_projects = not may_be_keras or any(layer.custom for layer in of_that_class)
    if is_projects and not is_registered and name not in failure.custom_objects:
        yield replace(_unregistered(name), fix=_way_to_make_known(failure))
    if failure.same_keras and any(not layer.custom for layer in of_that_class):
        text = f"{name} is a layer of Keras's own, which load_model() does not know"
        yield BUILTIN_NOT_FOUND.claim(text)


def _operators_in_h5(failure: Failure) -> Iterator[Claim]:
    if not (
        failure.format == "h5" and failure.saved_by_keras_3 and failure.layers_of("Functional")
    ):
        return
    effect = "outside any layer, and H5 cannot load that"
    # In a functional model, an unknown name that is none of its layers must be an operation.
    unknown = failure.says(_UNKNOWN_LAYER, "load")
    classes = {layer.class_name for layer in failure.layers}
    if unknown and ">" not in unknown[1] and unknown[1] not in classes:
        yield OPERATOR_IN_H5.claim(f"the model applies {unknown[1]} {effect}")
    # `x + 3.0` is recorded as Add, and so is loaded as the layer of that name.
    number = failure.says(
        r"should be passed as a keyword argument: (\S+) \(of type <class '(int|float)"
    )
    if number:
        yield OPERATOR_IN_H5.claim(f"the model computes with {number[1]} {effect}")


def _subclassed_model_in_h5(failure: Failure) -> Iterator[Claim]:
    if not (failure.format == "h5" and failure.layers and failure.layers[0].custom):
        return
    root = failure.layers[0]
    if failure.says("requires the model to be a Functional model", "save"):
        text = f"{root.class_name} is a subclassed model, which Keras 2 does not write to H5"
        yield SUBCLASSED_MODEL_IN_H5.claim(text)
    unknown = failure.says(_UNKNOWN_LAYER, "load")
    has_package = any(
        name.endswith(f">{root.class_name}") for name in failure.loaded.registered or ()
    )
    if "Model" in root.bases and unknown and unknown[1] == root.class_name and has_package:
        lost = "the package that it is registered under"
        text = f"H5 stores the subclassed model as {root.class_name!r}, without {lost}"
        yield SUBCLASSED_MODEL_IN_H5.claim(text)


def _shadowed_names(failure: Failure) -> Iterator[Claim]:
    if not failure.facts.holds_config:
        return
    for layer, twin in failure.pairs:
        if layer.custom and not twin.custom and layer.class_name == twin.class_name:
            yield NAME_SHADOWS_BUILTIN.claim(f"{layer} was loaded as Keras's own {twin.class_name}")

    culprit = failure.first_to_differ() if failure.at("compare") else None
    if culprit is None:
        return
    layer, twin = culprit
    # A baseline's class may have moved since.
    has_moved = layer.home and twin.home not in (None, layer.home) and not failure.is_baseline
    if has_moved and layer.class_name == twin.class_name:
        text = f"{layer} is a {layer.home}, and loads as {twin.home}, which has the same name"
        fix = "give the classes different names, or register them in two packages"
        yield NAME_SHADOWS_BUILTIN.claim(text, fix)
    for name, saved in layer.attributes.items():
        loaded = twin.attribute(name)
        if saved.custom and loaded.text == saved.text and not loaded.custom:
            text = f"the {name} of {layer} is stored as {saved.text!r}, and loads as Keras's own"
            yield NAME_SHADOWS_BUILTIN.claim(text)
