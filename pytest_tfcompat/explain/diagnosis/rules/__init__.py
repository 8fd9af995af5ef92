"""One file for each kind of cause. A rule is named after its entry in `catalogue.ini`."""

from . import (
    arguments,
    attributes,
    config,
    conversion,
    export,
    graph,
    keras_3,
    names,
    rebuilding,
    serving,
    tracing,
    training,
    weights,
)

MODULES = (
    *(arguments, attributes, config, conversion, export, graph),
    *(keras_3, names, rebuilding, serving, tracing, training, weights),
)
