"""Models as the newest `onnx` package saves them: opset 29, IR version 14."""

import numpy as np
import onnx
import pytest
from support import make_model, run_ort

X = "(float[1,4,4,4] x) => (y)"


def save_newer(path, text, opset=29):
    model = make_model(text, opset)
    model.ir_version = 14
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("opset", [28, 29, 35])
def test_unchanged_operators_fit(onnxfit, tmp_path, opset):
    path = save_newer(
        tmp_path / "m.onnx", X + '{ r = Relu(x)  y = SpaceToDepth<blocksize = 2, mode = "DCR">(r) }', opset
    )
    assert "Verified" in onnxfit("fit", path, "-o", "out").stdout
    assert "Verified" in onnxfit("fit", path, "-t", "nnapi", "-o", "out").stdout
    x = np.arange(-32, 32, dtype=np.float32).reshape(1, 4, 4, 4)
    expected = np.maximum(x, 0).reshape(1, 4, 2, 2, 2, 2).transpose(0, 3, 5, 1, 2, 4).reshape(1, 16, 2, 2)
    np.testing.assert_array_equal(run_ort(tmp_path / "out/model.onnx", {"x": x})["y"], expected)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("{ y = Expm1(x) }", "Expm1 (output 'y') is a newer operator"),
        ('{ y = SpaceToDepth<blocksize = 2, mode = "CRD">(x) }', "newer attribute 'mode'"),
        ("<int64 n = {4}> { w = HammingWindow(n)  y = Mul(x, w) }", "new coefficients"),
        ('<int64[1,1] i = {0}> { y = ScatterND<reduction = "mean">(x, i, x) }', "takes a mean"),
        ("<float[4,1] w = {1,2,3,4}> { y = Gemm(x, w) }", "Gemm"),
        ("<int32[1,1] i = {0}> { y = GatherND(x, i) }", "GatherND"),
        ("<float m = {3}> { y = Mod(x, m) }", "Mod"),
    ],
)
def test_what_is_new_is_named(onnxfit, tmp_path, body, words):
    message = " ".join(onnxfit("fit", save_newer(tmp_path / "m.onnx", X + body), "-o", "out", status=2).stderr.split())
    assert words in message and "opset 29" in message
