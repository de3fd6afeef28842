"""Rewrites hold for empty, short and unequal sizes, without the help of verification."""

import numpy as np
import onnx
import onnxfit
import pytest
from support import assert_same_results, make_inputs, make_model, read_plan, run_ort, save_model

# The graph, its flags, and the shapes to run it on.
CASES = {
    "one name for two lengths": (
        """(float[T] x, float[T] z) => (float[T] y) <int64[1] e = {9223372036854775807}> {
        a = Shape(z) b = Shape(x) p = Sub(a, b) m = Slice(z, p, e) y = Add(x, m) }""",
        [],
        {"x": [1], "z": [4]},
    ),
    "buffers of one name": (
        """(float[T] x, float[T] z) => (float[1] y) {
        a = Softplus(x) b = Softplus(z) c = ReduceSum(a) d = Softplus(b) e = ReduceSum(d) y = Add(c, e) }""",
        ["--deny", "Softplus"],
        {"x": [2], "z": [9]},
    ),
    "a range that is empty": (
        """(float[T] x) => (float[?] y) <int64[1] z = {0}, int64[1] n = {8}, int64 e = {8}, int64 one = {1}> {
        s = Size(x) r = Range(s, e, one) p = Cast<to=1>(r) c = Concat<axis=0>(x, p) l = Shape(c) y = Cast<to=1>(l) }""",
        [],
        {"x": [20]},
    ),
    "views of nothing": (
        "(float[N,3,T] x) => (float[?,?] y) <int64[1] a = {1}> { u = Unsqueeze(x, a) y = Flatten(u) }",
        ["--deny", "Flatten"],
        {"x": [0, 3, 4]},
    ),
    "no rows": (
        "(float[N,4] x, float[4,5] W) => (float[N,5] y) { y = MatMul(x, W) }",
        ["--deny", "MatMul,Gemm,Mul"],
        {"x": [0, 4]},
    ),
    "no steps": (
        """(float[T,2,3] x, float[1,8,3] W, float[1,8,2] R, float[1,2,2] H) => (float[T,1,2,2] y, float[1,2,2] h) {
        y, h = LSTM<hidden_size=2>(x, W, R, "", "", H) }""",
        ["--deny", "LSTM"],
        {"x": [0, 2, 3]},
    ),
    "a short wrap": (
        '(float[T] x) => (float[?] y) <int64[2] p = {1,4}> { y = Pad<mode="wrap">(x, p) }',
        ["--deny", "Pad"],
        {"x": [3]},
    ),
    "a clipped window": (
        "(float[1,2,H,W] x) => (float[1,2,?,?] y) { y = AveragePool<kernel_shape=[3,2], strides=[2,2]>(x) }",
        ["--deny", "AveragePool"],
        {"x": [1, 2, 2, 5]},
    ),
    "a dropped window": (
        """(float[1,1,5,6] x) => (float[1,1,?,?] y) {
        p = MaxPool<kernel_shape=[2,3], strides=[2,2], pads=[1,0,1,0], ceil_mode=1>(x) y = Neg(p) }""",
        [],
        {},
    ),
    "no window": (
        "(float[1,1,2] x) => (float[1,1,?] y) { y = MaxPool<kernel_shape=[5], strides=[2], ceil_mode=1>(x) }",
        [],
        {},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_rewrites_hold(onnxfit, tmp_path, name):
    text, flags, shapes = CASES[name]
    model = save_model(tmp_path / "model.onnx", text, opset=19)
    onnxfit("fit", model, *flags, "--no-verify", "-o", "out")
    assert_same_results(model, tmp_path / "out", make_inputs(model, shapes))


def test_sizes_of_one_name_keep_it_and_may_differ(onnxfit, tmp_path):
    model = save_model(tmp_path / "model.onnx", CASES["one name for two lengths"][0])
    onnxfit("fit", model, "--no-verify", "-o", "out")
    graph = onnx.load(tmp_path / "out" / "model.onnx").graph
    assert [value.type.tensor_type.shape.dim[0].dim_param for value in (*graph.input, *graph.output)] == ["T"] * 3
    assert [port["shape"] for port in read_plan(tmp_path / "out")["inputs"]] == [["T"], ["T"]]
    np.savez(tmp_path / "in.npz", x=np.float32([7]), z=np.float32([0, 1, 2, 3]))
    onnxfit("run", "out", "--input", "in.npz", "-o", "result.npz")
    assert np.load(tmp_path / "result.npz")["y"].tolist() == [10]


@pytest.mark.parametrize("outputs", ["float[3] y", "float[3] y, float[3] mask"])
def test_the_mask_of_an_old_dropout_is_no_bool(onnxfit, tmp_path, outputs):
    text = f"(float[3] x) => ({outputs}) {{ d, mask = Dropout(x) y = Neg(d) }}"
    model = save_model(tmp_path / "model.onnx", text, opset=9)
    assert "Verified" in onnxfit("fit", model, "-o", "out").stdout
    assert_same_results(model, tmp_path / "out")


def test_a_seeded_draw_is_not_repeated(onnxfit, tmp_path):
    text = """(float[2] x) => (float[3,2] y) <int64 n = {3}, bool go = {1}> { y = Loop(n, go)
        <body = g (int64 i, bool c) => (bool d, float[2] draw) {
        d = Identity(c) draw = RandomNormalLike<seed=1.0>(x) }> }"""
    model = save_model(tmp_path / "model.onnx", text)
    onnxfit("fit", model, "--deny", "Loop", "--no-verify", "-o", "out", status=1)
    unseeded = save_model(tmp_path / "unseeded.onnx", text.replace("<seed=1.0>", ""))
    onnxfit("fit", unseeded, "--deny", "Loop", "--no-verify", "-o", "out")
    assert len(np.unique(run_ort(tmp_path / "out" / "model.onnx", make_inputs(model))["y"])) == 6


def test_the_body_of_a_beam_search_keeps_its_interface(onnxfit, tmp_path):
    text = """(int32[N,T] input_ids) => (int32[N,1,?] y)
        <int32[1] most = {6}, int32[1] one = {1}, float[1] unit = {1}> {
        y = com.microsoft.BeamSearch(input_ids, most, one, one, one, unit, unit)
        <eos_token_id=2, pad_token_id=2, decoder = g
        (int32[N,T] input_ids, int32[N,T] position_ids, int32[N,L] attention_mask, float[2,N,1,P,1] past_0)
        => (float[N,T,3] logits, float[2,N,1,L,1] present_0)
        <float[3,3] table = {0,2,1,3,1,0,1,0,2}, int64[3] axes = {0,2,4}, int64[5] two = {2,1,1,1,1}> {
            scores = Gather(table, input_ids) logits = Identity(scores)
            seen = Cast<to=1>(attention_mask) cache = Unsqueeze(seen, axes) present_0 = Tile(cache, two) }> }"""
    model = save_model(tmp_path / "model.onnx", text, domains={"com.microsoft": 1})
    onnxfit("fit", model, "--no-verify", "-o", "out")
    assert_same_results(model, tmp_path / "out")


@pytest.mark.parametrize(
    "text",
    [
        '(float[2,1] a, float[2,3] b) => (float[n] y) { y = Einsum<equation = "ij,ij->j">(a, b) }',
        """(float[1,2,n,3] x) => (float[1,2,h,w] y) {
            y = MaxPool<ceil_mode = 1, kernel_shape = [1,2], pads = [0,1,0,1], strides = [2,2]>(x) }""",
    ],
)
def test_onnx_s_checker_accepts_the_true_sizes(onnxfit, tmp_path, text):
    path = save_model(tmp_path / "m.onnx", text)
    onnxfit("fit", path, "-o", "out")
    assert_same_results(path, tmp_path / "out")


def test_an_even_split_of_nothing_survives_a_newer_opset(onnxfit, tmp_path):
    path = save_model(tmp_path / "m.onnx", "(float[n] x) => (float[h] y) { a, b = Split(x)  y = Add(a, b) }")
    onnxfit("fit", path, "--opset", "21", "--host-fallback", "--maximal-cut", "--no-verify", "-o", "out")
    assert_same_results(path, tmp_path / "out", {"x": np.zeros(0, np.float32)})


def test_a_scale_that_became_a_conv_keeps_nan_in_its_place(onnxfit, tmp_path):
    text = "(float[1,3,6,3] x, float[3,1,1] K) => (float[1,3,6,3] y) { y = Mul(x, K) }"
    path = save_model(tmp_path / "m.onnx", text)
    onnxfit("fit", path, "--target", "tidl", "--deny", "Mul,Div,BatchNormalization", "--no-verify", "-o", "out")
    inputs = make_inputs(path)
    inputs["x"][0, 1, 2, 1] = np.nan
    assert_same_results(path, tmp_path / "out", inputs)


def test_one_infinite_element_leaves_the_rest_of_a_float16_norm(onnxfit, tmp_path):
    path = save_model(tmp_path / "m.onnx", "(float[1,4] x) => (float[1,4] y) { y = LpNormalization(x) }")
    onnxfit("fit", path, "--target", "coreml-nn", "--no-verify", "-o", "out")
    y = run_ort(tmp_path / "out/model.onnx", {"x": np.array([[1, np.inf, 2, 3]], np.float32)})["y"]
    assert y[0, [0, 2, 3]].tolist() == [0, 0, 0]


def test_a_node_that_only_its_rewrite_shows_to_be_invalid_is_the_models_fault():
    model = make_model("""(float[1,4,5,5] x) => (float[1,4,5,5] y) <float[3] s = {1,2,3}>
        { y = InstanceNormalization(x, s, s) }""")
    with pytest.raises(onnxfit.Error, match=r"InstanceNormalization .* cannot work on its operands"):
        onnxfit.fit(model, deny=["InstanceNormalization"])
