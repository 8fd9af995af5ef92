"""The TensorFlow versions that `load_in` can build and tox runs. `matrix.ini` is the one table."""

from __future__ import annotations

import configparser
import platform
import re
from pathlib import Path
from typing import NamedTuple

from ..results import SetupError


class Entry(NamedTuple):
    name: str
    python: str
    requirements: list[str]
    variables: dict[str, str]
    machine: str = ""
    has_build: bool = True

    @property
    def tensorflow(self) -> str:
        return self.requirements[0].partition("==")[2]


def _this_machine() -> str:
    """`linux-x86`, `linux-arm`, `macos-arm`, `windows-x86` and so on."""
    is_arm = platform.machine().lower() in ("arm64", "aarch64")
    return f"{platform.system().lower().replace('darwin', 'macos')}-{'arm' if is_arm else 'x86'}"


def entries() -> list[Entry]:
    machine = _this_machine()
    table = configparser.ConfigParser()
    table.read_string(Path(__file__).with_name("matrix.ini").read_text(encoding="utf-8"))
    found = []
    for name in table.sections():
        row = table[name]
        variables = dict(pair.split("=") for pair in row.get("variables", "").split())
        pins = row["requirements"]
        if machine.endswith("-arm"):
            pins = pins.replace("tensorflow-cpu", "tensorflow")
        has_build = machine in row["machines"].split()
        found.append(Entry(name, row["python"], pins.split(), variables, machine, has_build))
    return found


def entry(version: str) -> Entry:
    """`2.15`, `2.15.1` and `TF 2.15` are one entry. Another patch release is not."""
    wanted = re.sub(r"^(tensorflow|tf)?[\s=-]*v?", "", version.strip().lower())
    wanted = re.sub(r"[\s_+-]+", "-", wanted)
    known = entries()
    for candidate in known:
        _, dash, variant = candidate.name.partition("-")
        if wanted in (candidate.name, candidate.tensorflow + dash + variant):
            return candidate
    listed = ", ".join(f"{one.name} ({one.tensorflow})" for one in known)
    remedy = "for any other, pass the path of an environment that has it"
    raise SetupError(f"TensorFlow {version} is not in the matrix: {listed}; {remedy}")
