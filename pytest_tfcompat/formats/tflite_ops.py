"""What the ops of a `.tflite` file leave behind, which an interpreter does not say."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any, Iterator

from ..subjects import graphs

#: A TensorFlow kernel is a custom op, with this before its name.
_SELECT_PREFIX = "Flex"


def has_litert() -> bool:
    return importlib.util.find_spec("ai_edge_litert") is not None


def has_state(content: bytes) -> bool:
    """Whether a call leaves something behind: in a fused recurrent op, or in a variable."""
    schema = _schema()
    model = schema.Model.GetRootAsModel(content, 0)
    for number in range(model.SubgraphsLength()):
        graph = model.Subgraphs(number)
        if any(graph.Tensors(index).IsVariable() for index in range(graph.TensorsLength())):
            return True
    codes = [model.OperatorCodes(index) for index in range(model.OperatorCodesLength())]
    return any(code.BuiltinCode() == schema.BuiltinOperator.ASSIGN_VARIABLE for code in codes)


def written_file(content: bytes, key: str | None) -> str | None:
    """Describes a file that the signature may write, as `save` does in on-device training."""
    if _SELECT_PREFIX.encode() not in content:
        return None
    model = _schema().Model.GetRootAsModel(content, 0)
    for operator in _operators_within_reach(model, key):
        name = (model.OperatorCodes(operator.OpcodeIndex()).CustomCode() or b"").decode()
        if not name.startswith(_SELECT_PREFIX):
            continue
        op_type = name[len(_SELECT_PREFIX) :]
        attributes = bytes(operator.CustomOptionsAsNumpy())
        prints_to_file = op_type == "PrintV2" and graphs.PRINTS_TO_FILE.encode() in attributes
        if op_type in graphs.FILE_OPS or prints_to_file:
            return f"a file, with the op {op_type}"
    return None


def _schema() -> Any:
    package = "ai_edge_litert" if has_litert() else "tensorflow.lite.python"
    return importlib.import_module(f"{package}.schema_py_generated")


def _operators_within_reach(model: Any, key: str | None) -> Iterator[Any]:
    """Those of all subgraphs but the other signatures', since any may be a branch of this one."""
    signatures = [model.SignatureDefs(index) for index in range(model.SignatureDefsLength())]
    of_others = set()
    if len(signatures) > 1:
        others = [other for other in signatures if other.SignatureKey().decode() != key]
        of_others = {other.SubgraphIndex() for other in others}
    for number in range(model.SubgraphsLength()):
        if number not in of_others:
            graph = model.Subgraphs(number)
            yield from map(graph.Operators, range(graph.OperatorsLength()))
