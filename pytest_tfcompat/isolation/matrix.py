"""The TensorFlow versions that `load_in` can build and tox runs. `matrix.ini` is the one table."""

from __future__ import annotations

import configparser
import platform
import re
from pathlib import Path
from typing import NamedTuple

from ..results import SetupError


class Entry(NamedTuple):
    """One section of `matrix.ini`, as it applies to this machine."""

    #: The release, such as `2.15`. A variant of it follows after a hyphen.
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

    @property
    def tensorflow(self) -> str:
        """The exact version, such as `2.15.1`."""
        return self.requirements[0].partition("==")[2]


def entries() -> list[Entry]:
    machine = _this_machine()
    table = configparser.ConfigParser()
    table.read_string(Path(__file__).with_name("matrix.ini").read_text(encoding="utf-8"))
    return [_read_entry(table[name], machine) for name in table.sections()]


def entry(version: str) -> Entry:
    """The entry for a version as a user types it.

    `2.15`, `2.15.1` and `TF 2.15` all give the same entry. Another patch release is a SetupError.
    """
    wanted = re.sub(r"^(tensorflow|tf)?[\s=-]*v?", "", version.strip().lower())
    wanted = re.sub(r"[\s_+-]+", "-", wanted)
    candidates = entries()
    for candidate in candidates:
        _, hyphen, variant = candidate.name.partition("-")
        exact_name = candidate.tensorflow + hyphen + variant
        if wanted in (candidate.name, exact_name):
            return candidate
    listed = ", ".join(f"{candidate.name} ({candidate.tensorflow})" for candidate in candidates)
    remedy = "for any other, pass the path of an environment that has it"
    raise SetupError(f"TensorFlow {version} is not in the matrix: {listed}; {remedy}")


def _read_entry(section: configparser.SectionProxy, machine: str) -> Entry:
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
