"""Rewrites keep values that are far below their own absolute error."""

import numpy as np
import pytest
from support import op_types, run_ort, save_model

X = np.linspace(-2, 2, 8, dtype=np.float32)[None]
SCALED = "<float k = {1e-8}> { a = Mul(x, k)  t = OP(a)  y = Div(t, k) }"
WIDE_CLIP = (
    "<float k = {1e-8}, float lo = {-200}, float hi = {200}> { a = Mul(x, k)  c = Clip(a, lo, hi)  y = Div(c, k) }"
)
TAIL = np.exp(X.astype(np.float64) - 14) / (1 + np.exp(X.astype(np.float64) - 14))


@pytest.mark.parametrize(
    ("body", "flags", "expected"),
    [
        (SCALED.replace("OP", "Tanh"), "--deny Tanh", X),
        (SCALED.replace("OP", "Tanh"), "--deny Tanh,Sigmoid", X),
        (SCALED.replace("OP", "Erf"), "--deny Erf,Tanh", X * 2 / np.sqrt(np.pi)),
        (SCALED.replace("OP", "Sinh"), "--deny Sinh,Tanh", X),
        (SCALED.replace("OP", "Atanh"), "--deny Atanh", X),
        (SCALED.replace("OP", "Asinh"), "--deny Asinh", X),
        (
            "<float k = {1e-7}> { a = Mul(x, k)  t = Tanh(a)  y = LpNormalization(t) }",
            "--deny Tanh",
            X / np.linalg.norm(X),
        ),
        (
            "<float k = {14}> { a = Sub(x, k)  s = Sigmoid(a)  n = ReduceSum(s)  y = Div(s, n) }",
            "--deny Sigmoid",
            TAIL / TAIL.sum(),
        ),
        ("<float k = {30}> { a = Sub(x, k)  s = Softplus(a)  y = Log(s) }", "--deny Softplus", X - 30),
        (WIDE_CLIP, "--allow HardSigmoid,Mul,Div,Add", X),
        (WIDE_CLIP, "--target opencv-4.6 --no-host-fallback", X),
    ],
)
def test_small_values_survive(onnxfit, tmp_path, body, flags, expected):
    save_model(tmp_path / "m.onnx", "(float[1,8] x) => (float[1,8] y) " + body)
    onnxfit("fit", "m.onnx", *flags.split(), "--no-verify", "-o", "out")
    np.testing.assert_allclose(run_ort(tmp_path / "out" / "model.onnx", {"x": X})["y"], expected, rtol=1e-5)


def test_gelu_keeps_the_short_identity(onnxfit, tmp_path):
    save_model(tmp_path / "m.onnx", '(float[1,8] x) => (float[1,8] y) { y = Gelu<approximate = "tanh">(x) }', opset=20)
    onnxfit("fit", "m.onnx", "--deny", "Gelu,Tanh", "-o", "out")
    assert len(op_types(tmp_path / "out" / "model.onnx")) <= 10


def test_a_refusal_says_what_would_be_lost(onnxfit, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[1,8] x) => (float[1,8] y) { y = Sigmoid(x) }")
    flags = ("fit", "m.onnx", "--allow", "Tanh,Mul,Add", "--no-verify", "-o", "out")
    assert "may be all of a small value" in " ".join(onnxfit(*flags, status=1).stderr.split())
    onnxfit(*flags, "--approximate")
