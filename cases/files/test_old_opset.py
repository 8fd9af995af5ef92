"""An ONNX file from 2018 is valid, and ONNX Runtime refuses it.

Symptom: `NOT_IMPLEMENTED : Could not find an implementation for Add(6) node`.

Cause: ONNX Runtime has kernels only from opset 7 on, and opset 7 changed how `Add` broadcasts.

Fix: `onnx.version_converter.convert_version(model, 13)`.
"""

import pytest

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")


def doubling(opset, dtype="FLOAT"):
    element = getattr(onnx.TensorProto, dtype)
    x, y = (onnx.helper.make_tensor_value_info(name, element, [1, 3]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Add", ["x", "x"], ["y"])], "g", [x], [y])
    opsets = [onnx.helper.make_opsetid("", opset)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=7)


def broken(folder):
    onnx.save(doubling(opset=6), folder / "model.onnx")
    return folder / "model.onnx"


def fixed(folder):
    onnx.save(onnx.version_converter.convert_version(doubling(opset=6), 13), folder / "model.onnx")
    return folder / "model.onnx"


def test_the_file_is_valid_and_the_runtime_refuses_it(tmp_path):
    onnx.checker.check_model(str(broken(tmp_path)))

    # ONNX Runtime's errors share no public base class.
    with pytest.raises(Exception, match=r"Could not find an implementation for Add\(6\)"):
        onnxruntime.InferenceSession(str(broken(tmp_path)))


@pytest.mark.tf_known_failure("onnx", reason="opset 6", diagnosis="old-opset", match="proof:")
def test_plugin_proves_the_cause(tf_roundtrip, tmp_path):
    tf_roundtrip(broken(tmp_path))


def test_plugin_passes_the_converted_file(tf_roundtrip, tmp_path):
    tf_roundtrip(fixed(tmp_path))
