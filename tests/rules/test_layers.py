"""Layer rules through the command: chains of them, and forms that only ONNX's reference can run."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import assert_same_results, make_inputs, op_types, read_plan, run_ort, save_model

WHOLE = {
    "decoder": """(float[1,4,5,6] x, float[4,3,3,3] W, float[3] B) => (float[1,3,20,24] y) <float[4] s = {1,1,2,2}> {
        up = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, W, B)
        y = Resize<mode="cubic">(up, "", s) }""",
    "audio": """(float[1,1,96] x, float[6,1,16] W, float[6,2,4] U) => (float[1,2,6] y) {
        frames = Conv<strides=[8]>(x, W)
        pooled = AveragePool<kernel_shape=[3], strides=[5], pads=[1,1], count_include_pad=1, ceil_mode=1>(frames)
        y = ConvTranspose<strides=[2], pads=[1,1]>(pooled, U) }""",
    "video": """(float[1,2,4,6,6] x, float[3,2,3,3,3] W) => (float[1,3,2,3,3] y) {
        features = Conv<pads=[1,1,1,1,1,1]>(x, W)
        y = MaxPool<kernel_shape=[2,2,2], strides=[2,2,2]>(features) }""",
    "attention": """(float[2,2,5,4] q, float[2,2,5,4] k, float[3,2] W) => (float[2,3,5,5] y) {
        scores = Einsum<equation="bhid,bhjd->bhij">(q, k)
        y = Einsum<equation="gh,bhij->bgij">(W, scores) }""",
    "recurrent": """(float[4,2,3] x, float[2,6,3] W, float[2,6,2] R, float[2,12] B) => (float[4,2,2,2] y) {
        y = GRU<hidden_size=2, direction="bidirectional", linear_before_reset=1>(x, W, R, B) }""",
}


@pytest.mark.parametrize("target", ["nnapi", "coreml-nn"])
@pytest.mark.parametrize("name", ["decoder", "audio", "attention", "recurrent"])
def test_layers_land_on_the_device_whole(onnxfit, tmp_path, name, target):
    model = save_model(tmp_path / "model.onnx", WHOLE[name])
    onnxfit("fit", model, "--target", target, "--no-host-fallback", "--no-verify", "-o", "out")
    assert [stage["place"] for stage in read_plan(tmp_path / "out")["stages"]] == ["device"]
    assert_same_results(model, tmp_path / "out")


def test_volumes_run_as_images(onnxfit, tmp_path):
    model = save_model(tmp_path / "model.onnx", WHOLE["video"])
    onnxfit("fit", model, "--target", "coreml-nn", "--no-host-fallback", "--no-verify", "-o", "out")
    assert_same_results(model, tmp_path / "out")


def test_a_classifier_wider_than_the_limit_is_split(onnxfit, tmp_path):
    text = "(float[1,2,1,1] x, float[20000,2,1,1] W) => (float[1,20000,1,1] y) { y = Conv(x, W) }"
    model = save_model(tmp_path / "model.onnx", text)
    onnxfit("fit", model, "--target", "coreml-nn", "--deny", "Gemm,MatMul,Mul", "--no-host-fallback", "-o", "out")
    assert op_types(tmp_path / "out" / "model.onnx") == ["Conv", "Conv", "Concat"]


@pytest.mark.parametrize("causal", [0, 1])
def test_attention_with_a_wholly_masked_row(onnxfit, tmp_path, causal):
    text = f"""(float[1,2,3,4] q, float[1,2,3,4] k, bool[3,3] m) => (float[1,2,3,4] y) {{
        y = Attention<is_causal={causal}>(q, k, k, m) }}"""
    model = save_model(tmp_path / "model.onnx", text, opset=23)
    onnxfit("fit", model, "--target", "nnapi", "-o", "out")
    mask = np.array([[0, 0, 0], [0, 0, 1], [1, 1, 0]], bool)
    inputs = make_inputs(model) | {"m": mask}
    # The ONNX Runtime of these tests is older than the rule that a query without keys gives 0.
    expected = run_ort(model, inputs)["y"] * (np.tril(mask) if causal else mask).any(axis=1, keepdims=True)
    np.testing.assert_allclose(run_ort(tmp_path / "out" / "model.onnx", inputs)["y"], expected, atol=1e-5)


# ONNX Runtime refuses each of these.
BY_THE_SPECIFICATION = {
    "LSTM": """(float[4,4,2] x, float[1,12,2] W, float[1,12,3] R) => (float[4,4,1,3] y) {
        y = LSTM<hidden_size=3, layout=1>(x, W, R) }""",
    "DeformConv": """(float[2,4,5,4] x, float[6,2,2,3] W, float[2,24,2,2] shift, float[6] B, float[2,12,2,2] mask)
        => (float[2,6,2,2] y) { y = DeformConv<group=2, offset_group=2, strides=[2,1]>(x, W, shift, B, mask) }""",
    "DFT": """(float[2,5,2] x) => (float[2,8,1] y) { y = DFT<inverse=1, onesided=1>(x) }""",
}


@pytest.mark.parametrize("op", BY_THE_SPECIFICATION)
def test_rules_follow_the_specification(onnxfit, tmp_path, op):
    model = save_model(tmp_path / "model.onnx", BY_THE_SPECIFICATION[op], opset=23)
    onnxfit("fit", model, "--deny", op, "--no-verify", "-o", "out")
    fitted = tmp_path / "out" / "model.onnx"
    assert op not in op_types(fitted)
    inputs = make_inputs(model)
    expected = ReferenceEvaluator(onnx.load(model)).run(None, inputs)
    for want, got in zip(expected, run_ort(fitted, inputs).values(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


# Here ONNX Runtime departs from the specification, and the rules give its numbers.
BY_THE_RUNTIME = {
    "corners of a fractional length": """(float[1,1,5,7] x) => (float[1,1,3,4] y) <float[4] s = {1,1,0.7,0.6}> {
        y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", s) }""",
    "scales that keep the shape": """(float[1,1,4,4] x) => (float[1,1,4,4] y) <float[4] s = {1,1,1.1,1.2}> {
        r = Resize<mode="linear">(x, "", s) y = Neg(r) }""",
    "a stride above the kernel": """(float[1,2,3] x, float[2,2,1] W) => (float[1,2,7] y) {
        y = ConvTranspose<strides=[3], auto_pad="SAME_UPPER">(x, W) }""",
    "a clipped window": """(float[1,2,2] x) => (float[1,2,1] y) {
        y = AveragePool<kernel_shape=[3], strides=[2], count_include_pad=1>(x) }""",
}


@pytest.mark.parametrize("opset", [17, 21])
@pytest.mark.parametrize("name", BY_THE_RUNTIME)
def test_rules_follow_the_runtime(onnxfit, tmp_path, name, opset):
    model = save_model(tmp_path / "model.onnx", BY_THE_RUNTIME[name], opset=opset)
    onnxfit("fit", model, "--deny", op_types(model)[0], "--no-verify", "-o", "out")
    assert_same_results(model, tmp_path / "out")


def test_an_average_on_which_runtimes_disagree_keeps_its_operator_and_opset(onnxfit, tmp_path):
    text = """(float[1,1,4] x) => (float[1,1,3] y) {
        y = AveragePool<kernel_shape=[3], strides=[2], pads=[1,1], ceil_mode=1, count_include_pad=1>(x) }"""
    old, new = (save_model(tmp_path / f"{opset}.onnx", text, opset=opset) for opset in (17, 19))
    onnxfit("fit", old, "--deny", "AveragePool", "--no-verify", "-o", "out", status=1)
    onnxfit("fit", old, "--opset", "19", "--no-verify", "-o", "out", status=1)
    onnxfit("fit", new, "--opset", "17", "--no-verify", "-o", "out")
    assert_same_results(new, tmp_path / "out")
