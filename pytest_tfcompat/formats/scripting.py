"""What a format is told when it writes its lines for the script of `repro`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Mapping, Sequence

#: An expression: the arrays of `batch`, under the names that `Scripting.flat_function` gives them.
INPUTS_BY_NAME = '{f"input_{n}": array for n, array in enumerate(arrays(batch))}'
#: Statements that make an empty `session`, and open a block in which its graph is the default.
IN_NEW_SESSION = [
    "session = tf.compat.v1.Session(graph=tf.Graph())",
    "with session.graph.as_default():",
]


class Source(str):
    """An expression that is written already. `Scripting.source` gives it back as it is."""


@dataclass(frozen=True)
class Scripting:
    """A format's lines can use `tf`, `np`, `keras`, `BATCHES`, `arrays()` and `build_model()`."""

    #: Gives an expression for a value, such as an option. It raises if no script can make that.
    source: Callable[[object], str]
    #: How the model is called: its method, if any, and the arguments that stand for `batch`.
    method: str | None
    arguments: str
    #: For each array of a batch: its shape, with None for each free axis.
    shapes: Sequence[Sequence[int | None]]
    is_keras: bool
    is_keras_3: bool
    #: Whether the script's model is only one layer of the model that was checked.
    is_part: bool
    #: Whether the check failed only where the file is run as a server runs it.
    is_served: bool
    #: What `load_model` was given.
    custom_objects: Mapping[str, object]
    #: For a format that holds only weights: whether the empty model comes from the config. If not,
    #: it comes from the user's `rebuild`, or else from `build_model()`.
    rebuilds_from_config: bool
    rebuild: Source | None

    def call(self, model: str, batch: str = "batch", with_training: bool = True) -> str:
        """An expression that calls that model. A loaded graph takes no `training`."""
        if self.method:
            return f"{model}.{self.method}({self.arguments.format(batch)})"
        training = ", training=False" if self.is_keras and with_training else ""
        return f"{model}({self.arguments.format(batch)}{training})"

    def keywords(self, **options: object) -> str:
        """Such as `, zipped=False`, to follow other arguments. An option of None is left out."""
        given = {name: value for name, value in options.items() if value is not None}
        return "".join(f", {name}={self.source(value)}" for name, value in given.items())

    def known_objects(self) -> str:
        """The `keywords` with which Keras finds the model's classes."""
        return self.keywords(custom_objects=dict(self.custom_objects) or None)

    def flat_function(self) -> list[str]:
        """Statements that make `function`, whose inputs and outputs are flat, and its `specs`."""
        return [
            f"pairs = enumerate(zip({self.source(self.shapes)}, tf.nest.flatten(BATCHES[0])))",
            'specs = [tf.TensorSpec(shape, x.dtype, f"input_{n}") for n, (shape, x) in pairs]',
            "",
            "@tf.function(input_signature=specs)",
            "def function(*tensors):",
            "    batch = tf.nest.pack_sequence_as(BATCHES[0], list(tensors))",
            f"    return tf.nest.flatten({self.call('model')})",
            "",
        ]


def path(file: str) -> str:
    """An expression for a file in the script's `folder`."""
    return f'f"{{folder}}/{file}"'
