"""What a stock TensorFlow Serving refuses in a SavedModel, though a session in Python runs it.

docs/rules.md says what else a server does, and docs/limits.md what is not modelled.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Collection, Iterator

from ..bundle.manifest import Manifest
from ..bundle.outcome import Outcome
from ..findings import kinds
from ..findings.kinds import Finding
from ..formats import signatures
from ..subjects import graphs
from . import warm_up

if TYPE_CHECKING:
    from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef

#: The op that holds a whole function of JAX's.
_JAX_OP = "XlaCallModule"


def check(folder: Path, device: str, manifest: Manifest, allow: Collection[str]) -> Outcome:
    meta_graphs = signatures.read_graphs(folder)
    served = signatures.served_graph(meta_graphs)
    if served is None:
        tag_sets = [", ".join(graph.meta_info_def.tags) for graph in meta_graphs]
        return Outcome.from_findings([kinds.NotTaggedServe(tag_sets)], stage="load")

    findings = list(_needs_of_xla(served))
    # What a single layer gives may be meant for the next layer, and never for a client.
    if not manifest.is_single_layer:
        findings += _composite_tensors(served)
    outcome = Outcome.from_findings(_first_of_each_kind(findings), allow, stage="call")
    if not outcome.passed:
        return outcome
    problem = warm_up.first_problem(folder, served, device)
    failures = [kinds.WarmUpFails(problem)] if problem else []
    return outcome.then(Outcome.from_findings(failures, allow, stage="load"))


def _needs_of_xla(served: MetaGraphDef) -> Iterator[Finding]:
    for key in _keys(served):
        op_type = graphs.xla_op(signatures.graph_of(served, key))
        if op_type == _JAX_OP:
            yield kinds.JaxNeedsXla(key)
        elif op_type:
            yield kinds.NeedsXla(key)


def _composite_tensors(served: MetaGraphDef) -> Iterator[Finding]:
    """A server feeds and fetches a tensor by its name in the graph, and these have several."""
    for key in _keys(served):
        signature = served.signature_def[key]
        for role, infos in ("input", signature.inputs), ("output", signature.outputs):
            for name in sorted(infos):
                if not infos[name].name:
                    yield kinds.CompositeTensor(key, role, name)


def _keys(served: MetaGraphDef) -> list[str]:
    """The default one comes first."""
    keys = [key for key in served.signature_def if not key.startswith("__")]
    return sorted(keys, key=lambda key: (key != signatures.DEFAULT, key))


def _first_of_each_kind(findings: list[Finding]) -> list[Finding]:
    """Signatures often share a function, and then its faults."""
    by_kind: dict[type[Finding], Finding] = {}
    for finding in findings:
        by_kind.setdefault(type(finding), finding)
    return list(by_kind.values())
