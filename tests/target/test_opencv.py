"""The opencv-4.6 profile, with device stages run in the real library."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from fusable_graphs import FUSABLE_STEPS
from opencv import OpenCV
from random_graphs import random_model
from support import ONNXFIT, make_inputs, op_types, read_plan, run_ort, save_model

SEEDS = range(*map(int, os.environ.get("ONNXFIT_SEEDS", "0,100").split(",")))

# OpenCV refuses or miscomputes each of these as it stands.
FAULTS = {
    "scale after attention": """(float[1,2,4,3] q, float[1,2,3,4] k) => (float[1,2,4,4] y) <float s = {0.3}> {
        p = MatMul(q, k) y = Mul(p, s) }""",
    "scale after power": """(float[2,5] x) => (float[2,5] y) <float two = {2}, float s = {0.5}> {
        p = Pow(x, two) y = Mul(p, s) }""",
    "gate like a hard swish": """(float[1,2,3,3] x, float[1,2,3,3] g) => (float[1,2,3,3] y) {
        h = HardSigmoid<alpha = 0.16666667, beta = 0.5>(g) y = Mul(x, h) }""",
    "bias along the width": """(float[1,2,3,3] x, float[3,2,1,1] W, float[3] B) => (float[1,3,3,3] y) {
        c = Conv<kernel_shape = [1,1]>(x, W) y = Add(c, B) }""",
    "shared divisor": """(float[2,3] x, float[3] D) => (float[2,3] y) { a = Div(x, D) r = Tanh(a) y = Div(r, D) }""",
    "input joined in place": "(float[2,2] x, float[2,2] C) => (float[4,2] y) { y = Concat<axis = 0>(x, C) }",
    "host result joined in place": """(float[5,4] x, int64[2] i, float[1,4] C, float[4,4] W) => (float[3,4] y) {
        g = Gather(x, i) c = Concat<axis = 0>(g, C) y = MatMul(c, W) }""",
    "cast": "(float[2,8] x) => (float[2,8] y) { i = Cast<to = 6>(x) y = Cast<to = 1>(i) }",
    "3-D input": "(float[2,3,4] x, float[4,5] W) => (float[2,3,5] y) { y = MatMul(x, W) }",
    "scalar input": "(float[2,3] x, float s) => (float[2,3] y) { y = Mul(x, s) }",
    "constant output": "(float[2,3] x) => (float[2,3] y, int64[2] s) { y = Relu(x) s = Shape(x) }",
    "default softmax axis": "(float[1,2,3,4] x) => (float[1,2,3,4] y) { y = Softmax(x) }",
    "unequal split": """(float[2,6] x) => (float[2,2] a, float[2,4] b) <int64[2] s = {2,4}> {
        a, b = Split<axis = 1>(x, s) }""",
    "transformer block": """(float[6,8] x, float[8] G, float[8] B, float[8,8] Q, float[8,8] V) => (float[6,8] y)
        <float s = {0.35}, float minus = {-inf}, int64[2] square = {6,6}> {
        n = LayerNormalization(x, G, B) q = MatMul(n, Q) k = Transpose(n) scores = MatMul(q, k) scaled = Mul(scores, s)
        ones = ConstantOfShape<value = bool[1] {1}>(square) causal = Trilu<upper = 0>(ones)
        masked = Where(causal, scaled, minus) p = Softmax(masked) v = MatMul(n, V) mixed = MatMul(p, v)
        sum = Add(x, mixed) y = Gelu(sum) }""",
}


@pytest.fixture(scope="module")
def opencv(opencv_python):
    runner = OpenCV(opencv_python, "-I")
    yield runner
    runner.close()


def assert_matches(source, inputs, results):
    for name, want in run_ort(source, inputs).items():
        assert (results[name].shape, results[name].dtype) == (want.shape, want.dtype), name
        np.testing.assert_allclose(results[name], want, rtol=1e-3, atol=1e-3 * np.abs(want).max(), err_msg=name)


@pytest.mark.parametrize("fault", FAULTS)
def test_fit_avoids_a_fault(onnxfit, opencv, tmp_path, fault):
    source = save_model(tmp_path / "model.onnx", FAULTS[fault], opset=20)
    inputs = make_inputs(source)
    with pytest.raises(AssertionError):
        assert_matches(source, inputs, opencv.run(source, inputs))
    onnxfit("fit", source, "--target", "opencv-4.6", "-o", "out")
    out = tmp_path / "out"
    assert_matches(source, inputs, opencv.run_stages(out, inputs))
    hosted = [stage["file"] for stage in read_plan(out)["stages"] if stage["place"] == "host"]
    assert {op for file in hosted for op in op_types(out / file)} <= {"Gather", "Identity", "Reshape"}


def test_check_blames_the_fusion(onnxfit, tmp_path):
    source = save_model(tmp_path / "model.onnx", FAULTS["scale after attention"])
    report = " ".join(onnxfit("check", source, "--target", "opencv-4.6", status=1).stdout.split())
    assert "fused into a product" in report
    assert "fit cures it" in report


def test_a_classifier_leaves_only_its_label_to_the_host(onnxfit, opencv, tmp_path):
    text = """(float[5,2] x) => (int64[5] label, float[5,3] scores) {
        label, scores = ai.onnx.ml.LinearClassifier<classlabels_ints = [0,1,2], intercepts = [0.1,0.2,0.3],
            coefficients = [1.0,-1.0,0.5,0.5,-2.0,1.0], post_transform = "SOFTMAX">(x) }"""
    source = save_model(tmp_path / "model.onnx", text, domains={"ai.onnx.ml": 1})
    onnxfit("fit", source, "--target", "opencv-4.6", "-o", "out")
    assert {"Gemm", "MatMul"} & set(op_types(tmp_path / "out" / "0-device.onnx"))
    inputs = make_inputs(source)
    assert_matches(source, inputs, opencv.run_stages(tmp_path / "out", inputs))


def test_minus_infinity_does_not_reach_a_relu(onnxfit, opencv, tmp_path):
    text = "(float[1,4] x, float[1,4] z) => (float[1,4] y) { q = Div(x, z)  y = Relu(q) }"
    source = save_model(tmp_path / "model.onnx", text)
    onnxfit("fit", source, "--target", "opencv-4.6", "-o", "out")
    inputs = {"x": np.array([[-1, 2, -3, 4]], np.float32), "z": np.array([[0, 1, 1, 2]], np.float32)}
    np.testing.assert_array_equal(opencv.run_stages(tmp_path / "out", inputs)["y"], [[0, 2, 0, 2]])


def test_random_graphs_run_in_opencv(opencv, tmp_path):
    faults, refused = [], 0
    for seed in SEEDS:
        source, out = tmp_path / f"{seed}.onnx", tmp_path / str(seed)
        onnx.save(random_model(seed, 6, FUSABLE_STEPS), source)
        command = [ONNXFIT, "fit", source, "--target", "opencv-4.6", "--no-verify", "-o", out]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        refused += done.returncode
        try:
            inputs = make_inputs(source)
            if done.returncode == 0:
                assert_matches(source, inputs, opencv.run_stages(out, inputs))
        except AssertionError as fault:
            faults.append(f"seed {seed}: {' '.join(str(fault).split())[:300]}")
    assert not faults, "\n".join(faults)
    assert refused <= len(SEEDS) / 20
