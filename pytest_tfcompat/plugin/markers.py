"""The four markers: registering them, reading their arguments, and parametrising tests by them.

A marker is read by calling a plain function that has its signature. `requirements.py` has that
function for `tf_requires`, and `known_failures.py` for `tf_known_failure`.
"""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, Callable, NoReturn, TypeVar

import pytest

from . import settings

if TYPE_CHECKING:
    from ..formats.base import Format

_Parsed = TypeVar("_Parsed")

_FIXTURES = {"tf_roundtrip", "tf_train_step"}
#: For each marker: its signature, a colon, and what it does.
_HELP = {
    "tf_formats": "(*names): one test for each format",
    "tf_devices": "(*names): one test for each device",
    "tf_requires": (
        "(tf=None, keras=None, gpu=False): skip unless these versions, or a GPU, are present"
    ),
    "tf_known_failure": (
        "(format=None, *, reason, stage=None, diagnosis=None, match=None, tf=None, keras=None):"
        " this round trip must fail, and in this way"
    ),
}


def register(config: pytest.Config) -> None:
    for name, text in _HELP.items():
        config.addinivalue_line("markers", name + text)


def has_any(item: pytest.Item) -> bool:
    """Whether the test has one of this plugin's markers."""
    return any(marker.name in _HELP for marker in item.iter_markers())


def uses_checks(item: pytest.Item) -> bool:
    """Whether the test uses one of this plugin's fixtures."""
    return not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


def format_in_id(item: pytest.Item) -> str | Format | None:
    """Return the format for which `tf_formats` has made this test, if it has."""
    return _parameters(item).get("_tf_format")


def device_in_id(item: pytest.Item) -> str | None:
    """Return the device for which `tf_devices` has made this test, if it has."""
    return _parameters(item).get("_tf_device")


def _parameters(item: pytest.Item) -> dict[str, Any]:
    from .. import internals

    return getattr(internals.PARAMETERS.get(item), "params", {})


def parametrize(metafunc: pytest.Metafunc) -> None:
    """Make one test for each format and device that the function's markers name."""
    if _FIXTURES.isdisjoint(metafunc.fixturenames):
        return
    _parametrize_by(metafunc, "tf_formats", "_tf_format")
    _parametrize_by(metafunc, "tf_devices", "_tf_device")


def _parametrize_by(metafunc: pytest.Metafunc, marker_name: str, fixture: str) -> None:
    from ..formats import table
    from ..results import UsageError

    try:
        values = listed_values(metafunc.definition, marker_name)
    except UsageError:
        # Raising here would fail the whole file. `requirements.enforce` fails this test alone.
        return
    if not values or fixture not in metafunc.fixturenames:
        return

    selected = _narrow_by_flag(metafunc.config, marker_name, values)
    marks = []
    if selected:
        values = selected
    else:
        marks.append(pytest.mark.skip(reason=_all_left_out(marker_name)))
    parameters = [pytest.param(value, id=table.name_of(value), marks=marks) for value in values]
    metafunc.parametrize(fixture, parameters, indirect=True)


def listed_values(item: pytest.Item, marker_name: str) -> list[Any] | None:
    """Return the formats that the closest `tf_formats` names, or the devices of `tf_devices`."""
    from .. import options
    from ..formats import table

    def parse_marker(*names: object) -> list[Any]:
        if marker_name == "tf_formats":
            return table.parse(names, marker_name)
        return options.devices(names, marker_name)

    marker = item.get_closest_marker(marker_name)
    if marker is None:
        return None
    return call(marker, parse_marker)


def selected_values(item: pytest.Item, marker_name: str) -> list[Any] | None:
    """Return those of `listed_values` that the flag leaves in. Skip the test if it leaves none.

    This is for a test that pytest cannot parametrise, such as a `TestCase`'s. It checks all of the
    marker's formats or devices in one test.
    """
    values = listed_values(item, marker_name)
    if not values:
        return None
    selected = _narrow_by_flag(item.config, marker_name, values)
    if not selected:
        skip(_all_left_out(marker_name))
    return selected


def _narrow_by_flag(config: pytest.Config, marker_name: str, values: list[Any]) -> list[Any]:
    """Keep the values that the flag with the marker's name also names, if that flag was given."""
    from ..formats import table

    run_settings = config.stash[settings.KEY]
    if marker_name not in run_settings.flags:
        return values
    allowed = run_settings.formats if marker_name == "tf_formats" else run_settings.devices
    return [value for value in values if table.name_of(value) in (allowed or ())]


def _all_left_out(marker_name: str) -> str:
    return f"--{marker_name.replace('_', '-')} leaves out all that the marker names"


def call(marker: pytest.Mark, function: Callable[..., _Parsed]) -> _Parsed:
    """Call the function with the marker's arguments. If they do not fit, raise `UsageError`."""
    from ..results import UsageError

    try:
        inspect.signature(function).bind(*marker.args, **marker.kwargs)
    except TypeError as error:
        signature = _HELP[marker.name].partition(":")[0]
        raise UsageError(f"{marker.name}: {error}; it takes {signature}") from None
    return function(*marker.args, **marker.kwargs)


def skip(reason: str) -> NoReturn:
    """Skip the test. pytest reports the skip at the test, and not at this line."""
    from .. import internals

    skipped = pytest.skip.Exception(reason)
    internals.SKIP_AT_TEST.set(skipped, True)
    raise skipped


def fail(message: str) -> NoReturn:
    """Fail the test with only the message, and no traceback."""
    raise pytest.fail.Exception(message, pytrace=False) from None


def unmet_version(marker_name: str, tf: str | None, keras: str | None) -> str | None:
    """Say which of a marker's two version specifiers this installation does not meet, if any."""
    from .. import versions

    _validate_specifier(marker_name, "tf", tf)
    _validate_specifier(marker_name, "keras", keras)
    if tf is not None:
        installed = str(versions.runtime(None, with_keras=False).tensorflow)
        if not versions.satisfies(installed, tf):
            return f"needs TensorFlow {tf}, and this is {installed}"
    if keras is not None:
        installed = str(versions.runtime(None, with_keras=True).keras)
        if not versions.satisfies(installed, keras):
            return f"needs Keras {keras}, and this is {installed}"
    return None


def _validate_specifier(marker_name: str, argument: str, specifier: str | None) -> None:
    from .. import versions
    from ..results import UsageError

    if specifier is None:
        return
    try:
        versions.normalise_specifier(specifier)
    except ValueError:
        problem = f"{argument}={specifier!r} is no version specifier"
        raise UsageError(f'{marker_name}: {problem}; write it as ">=2.13" or "2.15"') from None
