"""Which settings of an object its loaded twin lacks, and whether that can make a difference."""

from __future__ import annotations

import inspect
from typing import Any, Collection

from ...bundle.records import short_digest
from ...errors import blame, secrets
from ...findings.kinds import IdleSettingLost, SettingLost
from .. import layers, objects
from . import compiling, constructors, privacy, readers
from .settings import Settings, describe_settings, may_be_filled_by_calls

_LONGEST_TEXT = 80
#: These choose between kernels that compute the same, and Keras's own configs leave them out.
_KERNEL_CHOICES = ("use_cudnn", "flash_attention")
#: The arguments, and the whole layers, of Keras's own that have no effect outside training.
_FOR_TRAINING = ("dropout", "recurrent_dropout", "momentum", "renorm_momentum")
_NOISE_LAYERS = (
    "AlphaDropout",
    "BaseSpatialDropout",
    "Dropout",
    "GaussianDropout",
    "GaussianNoise",
)


def between(original: object, twin: object) -> list[SettingLost]:
    """For two live objects outside any model, such as a loss and its copy."""
    public = privacy.public_strings(original)
    return in_twin(describe_settings(original, public), twin, [], public, will_train=True)


def in_twin(
    saved: Settings,
    twin: object,
    holders: list[object],
    public: Collection[str] | None,
    will_train: bool,
) -> list[SettingLost]:
    """`holders` are the layers around the twin, whose code may read its attributes too.

    Without `will_train`, a setting that only training reads has no effect.
    """
    loaded = describe_settings(twin, public)
    if saved.class_name != loaded.class_name:
        return []

    def lost(name: str, before: str, now: str, is_derived: bool) -> SettingLost:
        is_used = will_train or not _is_for_training(name, twin)
        finding = SettingLost if is_used and _can_matter(name, twin, holders) else IdleSettingLost
        return _lost(finding, saved, name, before, now, is_derived)

    arguments = _changed(saved.arguments, loaded.arguments)
    findings = [
        lost(name, saved.arguments[name], loaded.arguments[name], is_derived=False)
        for name in arguments
    ]
    for name in _changed(saved.assets, loaded.assets):
        # The layer itself has asked that this be saved, whatever reads it.
        findings.append(
            _lost(SettingLost, saved, name, saved.assets[name], loaded.assets[name], True)
        )
    if not all(isinstance(finding, IdleSettingLost) for finding in findings):
        return findings  # What is derived from a lost argument changes with it.

    if arguments:
        # An argument that no later code reads may have been passed on, by `build` too.
        before, now = saved.assigned, loaded.assigned
    else:
        before, now = saved.derived, loaded.derived
    for name in _changed(before, now):
        if name.lstrip("_") in arguments or _is_state(name, twin):
            continue
        finding = lost(name, before[name], now[name], is_derived=True)
        if not (arguments and isinstance(finding, IdleSettingLost)):
            findings.append(finding)
    return findings


def in_compile(saved: Settings, loaded: Settings, will_train: bool) -> list[SettingLost]:
    """For what `compiling.describe` gave on each side."""
    findings = []
    for name in _changed(saved.arguments, loaded.arguments):
        before, now = saved.arguments[name], loaded.arguments[name]
        kind = SettingLost if will_train and name not in compiling.OF_EXECUTION else IdleSettingLost
        if before != repr(compiling.OF_EXECUTION.get(name)):
            findings.append(_lost(kind, saved, name, before, now, is_derived=False))
    return findings


def _lost(
    kind: type[SettingLost], saved: Settings, name: str, before: str, now: str, is_derived: bool
) -> SettingLost:
    texts = _excerpts(before, now)
    return kind(saved.name, saved.class_name, name, *texts, is_derived, short_digest(now))


def _changed(saved: dict[str, str], loaded: dict[str, str]) -> list[str]:
    changed = [name for name, literal in saved.items() if loaded.get(name, literal) != literal]
    # A layer that is given no seed often draws one, so only a seed that is gone counts.
    return [name for name in changed if name != "seed" or loaded[name] == "None"]


def _excerpts(before: str, now: str) -> tuple[str, str]:
    """Two long values are cut so that their first difference shows."""
    before, now = secrets.without_digests(before), secrets.without_digests(now)
    shared = 0
    while shared < min(len(before), len(now)) and before[shared] == now[shared]:
        shared += 1
    if shared >= _LONGEST_TEXT:
        start = shared - _LONGEST_TEXT // 2
        before, now = f"...{before[start:]}", f"...{now[start:]}"
    return _cut(before), _cut(now)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."


def _is_state(name: str, source: object) -> bool:
    """Whether calls or steps change the attribute, as they do a count, a cache or a log."""
    uses, value = readers.after_building(source), vars(source).get(name)
    if may_be_filled_by_calls(value):
        return not value or name in uses.filled or name in uses.assigned
    return name in uses.assigned


def _is_for_training(name: str, source: Any) -> bool:
    if not layers.is_layer(source) or name.endswith(("regularizer", "constraint")):
        return True
    if blame.is_project_code(type(source).call):
        return False
    return name in _FOR_TRAINING or (name != "dtype" and objects.is_a(source, *_NOISE_LAYERS))


def _can_matter(name: str, source: object, holders: list[object]) -> bool:
    """Whether the loaded object can behave differently because that setting has changed."""
    value = {**vars(source), **constructors.held_arguments(source)}.get(name)
    if "initializer" in name or objects.is_a(value, "Initializer") or name in _KERNEL_CHOICES:
        return False
    # A dtype lives on in the variables that were made with it.
    if name == "dtype" and objects.is_a(source, "Layer", "Metric"):
        return True
    if name in constructors.arguments_in_dicts(source):
        return True
    reassigned = readers.after_building(source).assigned
    # Calls move a counter on, and Keras loads a function under another of its names.
    may_change_anyway = inspect.isroutine(value) or {name, f"_{name}"} & reassigned
    if may_change_anyway and _is_in_config(name, source):
        return False
    return readers.is_read_later(name, source, holders)


def _is_in_config(name: str, source: Any) -> bool:
    with blame.ignoring_model_errors():
        return name in blame.call(source.get_config)
    return False
