"""Writes a test that repeats a discovered failure, and runs such source."""

from __future__ import annotations

import re
import runpy
import tempfile
from pathlib import Path
from typing import Any, Mapping

import tensorflow as tf

from ..bundle.tree import Tree
from ..codegen.expressions import Expression
from ..codegen.writer import Writer
from ..formats.scripting import Source
from ..subjects.call import CallArguments
from . import methods
from .precision import Precision

_LIBRARIES = {"np": "import numpy as np", "tf": "import tensorflow as tf"}


def test(
    subject_class: type,
    construction: Expression,
    method: str | None,
    inputs: Tree,
    specs: list[tf.TensorSpec] | None,
    options: Mapping[str, object],
    precision: Precision,
) -> str:
    """With `specs`, the subject is a module to export, and `inputs` is its `CallArguments`."""
    writer = Writer()
    body = [f"subject = {writer.text(construction)}"]
    arguments = [Source("subject")]
    if specs is not None:
        body += _export(writer, str(method), inputs, specs)
        arguments, inputs = [Source("exported")], methods.tensors_of(inputs)
    if inputs is not None:
        writer.may_shorten = True
        body.append(f"inputs = {writer.source(inputs)}")
        arguments.append(Source("inputs"))
    body.append(f"tf_roundtrip{writer.arguments(arguments, dict(options))}")
    if not precision.is_default:
        body = _under_precision(precision, body)
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", subject_class.__name__).lower()
    return _module(writer, f"test_{name}_survives(tf_roundtrip)", body)


def construct(construction: Expression) -> Any:
    """A new object, made as the pasted test would make it."""
    writer = Writer()
    return run(_module(writer, "make()", [f"return {writer.text(construction)}"]))


def run(source: str, *args: Any) -> Any:
    """Calls the one function that the source defines, from a file that AutoGraph can read."""
    name = re.findall(r"(?m)^def (\w+)", source)[0]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "pasted.py")
        file.write_text(source, encoding="utf-8")
        return runpy.run_path(str(file))[name](*args)


def _under_precision(precision: Precision, body: list[str]) -> list[str]:
    """The project's other tests may need another precision, so the test puts back what it found."""
    return [
        "floatx, policy = tf.keras.backend.floatx(), tf.keras.mixed_precision.global_policy()",
        *_setting_precision(repr(precision.floatx), repr(precision.policy)),
        "try:",
        *_indented(body),
        "finally:",
        *_indented(_setting_precision("floatx", "policy")),
    ]


def _setting_precision(floatx: str, policy: str) -> list[str]:
    return [
        f"tf.keras.backend.set_floatx({floatx})",
        f"tf.keras.mixed_precision.set_global_policy({policy})",
    ]


def _module(writer: Writer, header: str, body: list[str]) -> str:
    libraries = [line for alias, line in _LIBRARIES.items() if f"{alias}." in "".join(body)]
    function = [f"def {header}:", *_indented(body)]
    return "\n".join([*libraries, *writer.namespace.imports, "", "", *function])


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}".rstrip() for line in lines]


def _export(
    writer: Writer, method: str, call: CallArguments, specs: list[tf.TensorSpec]
) -> list[str]:
    names = [Source(f"x{number}") for number in range(len(specs))]
    function = "subject" if method == "__call__" else f"subject.{method}"
    return [
        "",
        f"@tf.function(input_signature={writer.source(specs)})",
        f"def serve({', '.join(names)}):",
        f"    return {function}{writer.arguments(*methods.with_tensors(call, names))}",
        "",
        "exported = tf.Module()",
        "exported.module, exported.serve = subject, serve",
    ]
