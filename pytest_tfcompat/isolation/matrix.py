"""The TensorFlow versions that `load_in` can build and tox runs. `matrix.ini` is the one table."""

from __future__ import annotations

import configparser
import platform
import re
from pathlib import Path
from typing import NamedTuple

from ..results import SetupError

#: From this release on, `load_in` takes every patch, and not only the one that the table names.
_FIRST_WITH_ANY_PATCH = (2, 6)
#: A release that is newer than the table may have dropped its Python, so this many later ones are
#: tried too.
_LATER_PYTHONS = 4
#: `2.18`, `2.18.1`, `2.23.0rc0` or `2.22-tf-keras`.
_VERSION = re.compile(
    r"(?P<release>[1-9]\d*\.(0|[1-9]\d*))(?P<patch>\.\d+(rc\d+|\.post\d+)?)?(?P<variant>-.+)?"
)


class Entry(NamedTuple):
    """A version of TensorFlow and what it needs, as that applies to this machine."""

    #: The release, such as `2.15`, or a patch that the table does not name. A variant of it
    #: follows after a hyphen.
    name: str
    #: The version of Python.
    python: str
    #: The packages to install. The first is TensorFlow.
    requirements: list[str]
    #: Environment variables for the processes that run it.
    variables: dict[str, str]
    machine: str = ""
    #: Whether the requirements can be installed on that kind of machine.
    has_build: bool = True
    #: False for a version that the table does not name. Only the package index can say whether
    #: it exists.
    is_listed: bool = True
    #: The versions of Python to try in turn, if the index has no build for `python`.
    later_pythons: tuple[str, ...] = ()

    @property
    def tensorflow(self) -> str:
        """The exact version, such as `2.15.1`. For a release newer than the table, `2.23.*`."""
        return self.requirements[0].partition("==")[2]


def entries() -> list[Entry]:
    """The versions that tox runs."""
    sections = _sections().values()
    return [_read_entry(section) for section in sections if section.getboolean("tox", True)]


def releases() -> list[str]:
    """Every release that the table knows from 2.6 on, oldest first, as in `["2.6", "2.7"]`."""
    plain_names = [name for name in _sections() if "-" not in name]
    recent = [name for name in plain_names if _numbers(name) >= _FIRST_WITH_ANY_PATCH]
    return sorted(recent, key=_numbers)


def entry(version: str) -> Entry:
    """The entry for a version as a user types it.

    `2.15`, `2.15.1` and `TF 2.15` all give the same entry, since the table names that patch.
    """
    wanted = re.sub(r"^(tensorflow|tf)?[\s=-]*v?", "", version.strip().lower())
    wanted = re.sub(r"[\s_+-]+", "-", wanted)
    parts = _VERSION.fullmatch(wanted)
    if parts is None:
        raise _not_in_matrix(version)
    release, patch, variant = parts["release"], parts["patch"], parts["variant"] or ""
    section = _sections().get(release + variant)
    if section is None:
        if not variant and _numbers(release) > _numbers(releases()[-1]):
            return _newer_than_the_table(wanted, release + (patch or ".*"))
        raise _not_in_matrix(version)
    listed = _read_entry(section)
    if patch is None or release + patch == listed.tensorflow:
        return listed
    if _numbers(release) < _FIRST_WITH_ANY_PATCH:
        raise _not_in_matrix(version)
    limits = [*listed.requirements[1:], *section.get("other_patches", "").split()]
    requirements = [_requirement(listed, release + patch), *limits]
    return listed._replace(name=wanted, requirements=requirements, is_listed=False)


def _newer_than_the_table(name: str, version: str) -> Entry:
    """Such a release gets no limits: those of an older one could contradict its own."""
    newest = entry(releases()[-1])
    major, minor = _numbers(newest.python)
    later_pythons = tuple(f"{major}.{minor + step}" for step in range(1, _LATER_PYTHONS + 1))
    return newest._replace(
        name=name,
        requirements=[_requirement(newest, version)],
        has_build=True,
        is_listed=False,
        later_pythons=later_pythons,
    )


def _requirement(like: Entry, version: str) -> str:
    """Asks for another version of the package that an entry takes TensorFlow from."""
    package = like.requirements[0].partition("==")[0]
    return f"{package}=={version}"


def _not_in_matrix(version: str) -> SetupError:
    recent = releases()
    others = [_read_entry(section) for name, section in _sections().items() if name not in recent]
    listed = ", ".join(f"{other.name} ({other.tensorflow})" for other in others)
    known = f"{listed}, and any release from {recent[0]} on"
    remedy = "for any other, pass the path of an environment that has it"
    return SetupError(f"TensorFlow {version} is not in the matrix: {known}; {remedy}")


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in version.split("."))


def _sections() -> dict[str, configparser.SectionProxy]:
    table = configparser.ConfigParser()
    table.read_string(Path(__file__).with_name("matrix.ini").read_text(encoding="utf-8"))
    return {name: table[name] for name in table.sections()}


def _read_entry(section: configparser.SectionProxy) -> Entry:
    machine = _this_machine()
    variables = dict(pair.split("=") for pair in section.get("variables", "").split())
    requirements = section["requirements"]
    if machine.endswith("-arm"):  # `tensorflow-cpu` has no builds for ARM.
        requirements = requirements.replace("tensorflow-cpu", "tensorflow")
    has_build = machine in section["machines"].split()
    return Entry(
        section.name, section["python"], requirements.split(), variables, machine, has_build
    )


def _this_machine() -> str:
    """Returns `linux-x86`, `linux-arm`, `macos-arm`, `windows-x86` and so on."""
    system = platform.system().lower().replace("darwin", "macos")
    if platform.machine().lower() in ("arm64", "aarch64"):
        return f"{system}-arm"
    return f"{system}-x86"
