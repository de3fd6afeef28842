"""Rewrites of a model's structure: ranks, opsets, control flow, functions and quantized groups."""

import json

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import assert_same_results, make_inputs, op_types, read_plan, run_ort, save_model


@pytest.fixture
def fit(onnxfit, tmp_path):
    """Fits a model, checks the result against ONNX Runtime, and returns the fitted file."""

    def run(text, *flags, shapes=None, **options):
        source = save_model(tmp_path / "source.onnx", text, **options)
        onnxfit("fit", source, *flags, "-o", "out")
        assert_same_results(source, tmp_path / "out", make_inputs(source, shapes))
        return tmp_path / "out" / "model.onnx"

    return run


def highest_rank(path):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    ranks = [len(value.type.tensor_type.shape.dim) for value in (*graph.value_info, *graph.output)]
    return max(ranks + [len(tensor.dims) for tensor in graph.initializer])


HIGH_RANKS = {
    "channel shuffle": """(float[2,6,4,4] x) => (float[2,6,4,4] y) <int64[5] s = {2,2,3,4,4}, int64[4] t = {2,6,4,4}> {
        a = Reshape(x, s)  b = Transpose<perm = [0,2,1,3,4]>(a)  y = Reshape(b, t) }""",
    "windows": """(float[2,4,6,3] x) => (float[12,4,3] y) <int64[6] s = {2,2,2,3,2,3}, int64[3] t = {12,4,3}> {
        a = Reshape(x, s)  b = Transpose<perm = [0,1,3,2,4,5]>(a)  y = Reshape(b, t) }""",
    "queries and keys": """(float[2,5,24] x) => (float[2,2,5,4] y) <int64[5] s = {2,5,3,2,4}, int64 i = {0},
        int64 j = {2}> { a = Reshape(x, s)  b = Transpose<perm = [2,0,3,1,4]>(a)
        q = Gather(b, i)  k = Gather(b, j)  y = Mul(q, k) }""",
    "anchors": """(float[1,12,3,5] x, float[1,2,3,5,2] Grid) => (float[1,30,6] y) <int64[5] s = {1,2,6,3,5},
        int64[2] parts = {2,4}, int64[3] t = {1,30,6}> { a = Reshape(x, s)  b = Transpose<perm = [0,1,3,4,2]>(a)
        c = Sigmoid(b)  xy, rest = Split<axis = 4>(c, parts)  moved = Add(xy, Grid)
        d = Concat<axis = 4>(moved, rest)  y = Reshape(d, t) }""",
}


@pytest.mark.parametrize("name", HIGH_RANKS)
def test_whole_regions_lose_rank(fit, name):
    assert highest_rank(fit(HIGH_RANKS[name], "--max-rank", "4")) <= 4


MOVED_ATTRIBUTES = """(float[1,4,6,6] x) => (float[1,2,1,7] y) <float low = {-1}, float high = {0.5},
    int64[8] pads = {0,0,1,0,0,0,0,1}, int64[2] sizes = {2,2}, int64[1] axes = {-2}> {
    a = Clip(x, low, high)  b = Pad(a, pads)  c, d = Split<axis = 1>(b, sizes)  e = Softmax<axis = 1>(c)
    f = HardSwish(d)  g = Add(e, f)  y = ReduceMean(g, axes) }"""


@pytest.mark.parametrize(("opset", "ir_version"), [(7, 3), (9, 4), (11, 6), (13, 7), (17, 8), (23, 11)])
def test_any_opset_comes_with_its_ir_version(fit, opset, ir_version):
    model = onnx.load(fit(MOVED_ATTRIBUTES, "--opset", opset, opset=21))
    assert (model.opset_import[0].version, model.ir_version) == (opset, ir_version)


def test_an_old_softmax_keeps_its_meaning(fit):
    fit("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis = 1>(x) }", "--opset", "18", opset=11)


def test_opset_6_keeps_its_slopes_on_the_channels(onnxfit, tmp_path):
    text = """(float[1,3,3,3] x) => (float[1,3,3,3] y) <float[3] slope = {0.1, 0.2, 0.3}> {
        a = PRelu(x, slope)  b = Sigmoid(a)  y = Mul(a, b) }"""
    source = save_model(tmp_path / "source.onnx", text, opset=6)
    onnxfit("fit", source, "--opset", "13", "-o", "out")
    x = make_inputs(source)["x"]
    a = np.where(x > 0, x, x * np.reshape([0.1, 0.2, 0.3], (3, 1, 1)))
    np.testing.assert_allclose(run_ort(tmp_path / "out/model.onnx", {"x": x})["y"], a / (1 + np.exp(-a)), rtol=1e-5)


def test_an_old_model_that_cannot_be_converted_says_so(onnxfit, tmp_path):
    source = save_model(tmp_path / "source.onnx", "(float[N,3] x) => (float[N,3] y) { y = Mul(x, x) }", opset=6)
    message = onnxfit("fit", source, "-o", "out", status=2).stderr
    assert "at opset 6, and cannot be brought to 7" in message and ".cc" not in message


@pytest.mark.parametrize(("opset", "scans"), [(8, 0), (9, 2)])
def test_the_batched_scan_of_opset_8(fit, opset, scans):
    text = """(float[2,3] start, float[2,4,3] x) => (float[2,3] y, float[2,4,3] all) {
        y, all = Scan("", start, x) <num_scan_inputs = 1, directions = [1], body = step (float[3] s, float[3] row)
            => (float[3] next, float[3] seen) { next = Sub(row, s)  seen = Neg(next) }> }"""
    assert op_types(fit(text, "--opset", opset, opset=8)).count("Scan") == scans


def counted_loop(steps):
    return f"""(float[3] x, float[3] W) => (float[3] y) <int64 n = {{{steps}}}, bool go = {{1}}> {{
        y = Loop(n, go, x) <body = step (int64 i, bool c, float[3] s) => (bool d, float[3] next) {{
            d = Identity(c)  m = Mul(s, W)  next = Softsign(m) }}> }}"""


def test_a_body_is_rewritten_in_place(fit):
    ops = op_types(fit(counted_loop(4), "--deny", "Softsign"))
    assert ops.count("Loop") == 1 and "Softsign" not in ops


def test_a_loop_unrolls_up_to_the_limit(fit, onnxfit, tmp_path):
    assert op_types(fit(counted_loop(4), "--deny", "Loop")) == ["Mul", "Softsign"] * 4
    source = save_model(tmp_path / "long.onnx", counted_loop(1025))
    assert "1024" in onnxfit("fit", source, "--deny", "Loop", "-o", "long", status=1).stderr


def test_a_pinned_value_chooses_the_branch(onnxfit, tmp_path):
    text = """(float[3] x, int64 rate) => (float[3] y) <int64 fast = {16}> { c = Equal(rate, fast)
        y = If(c) <then_branch = a () => (float[3] u) { u = Neg(x) },
                   else_branch = b () => (float[3] v) { v = Abs(x) }> }"""
    onnxfit("fit", save_model(tmp_path / "model.onnx", text), "--value", "rate=16", "-o", "out")
    assert op_types(tmp_path / "out" / "model.onnx") == ["Neg"]


def test_a_local_function_is_rewritten_for_each_call(fit):
    text = """(float[2,3] x) => (float[2,3] y) { a = local.Soft<slope = 0.5>(x)  y = local.Soft<slope = 2.0>(a) }
        <domain: "local", opset_import: ["" : 17]> Soft<slope>(v) => (w) { w = Elu<alpha: float = @slope>(v) }"""
    assert "Elu" not in op_types(fit(text, "--deny", "Elu", domains={"local": 1}))


def test_dynamic_sizes_stay_dynamic(fit):
    text = """(float[batch,time,8] x, float[8] Scale) => (float[batch,time,8] y) {
        a = LayerNormalization(x, Scale)  y = Softmax<axis = 1>(a) }"""
    fitted = fit(text, "--deny", "LayerNormalization,Softmax", shapes={"x": [5, 2, 8]})
    sizes = onnx.load(fitted).graph.output[0].type.tensor_type.shape.dim
    assert [size.dim_param for size in sizes] == ["batch", "time", ""]


def quantized(node, result):
    return f"""(float[1,4,6,6] x) => (float{result} y) <float s = {{0.05}}, uint8 z = {{128}}> {{
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  [middle] m = {node}(d)
        r = QuantizeLinear(m, s, z)  y = DequantizeLinear(r, s, z) }}"""


def test_a_rewritten_group_stays_quantized(fit):
    ops = op_types(fit(quantized("Flatten", "[1,144]"), "--target", "nnapi", "--no-host-fallback"))
    assert ops == ["QuantizeLinear", "DequantizeLinear", "Reshape", "QuantizeLinear", "DequantizeLinear"]


def test_float_work_between_quantizers_is_announced(onnxfit, tmp_path):
    source = save_model(tmp_path / "model.onnx", quantized("Softsign", "[1,4,6,6]"))
    report = json.loads(onnxfit("fit", source, "--deny", "Softsign", "--json", "-o", "out").stdout)
    assert any("'middle'" in note and "float operators" in note for note in report["notes"])


def test_host_work_keeps_its_form(fit, tmp_path):
    text = """(float[1,2,4,4] x, float[2,2,1,1] W) => (float[?] y) <int64[1] all = {-1}> {
        a = Conv(x, W)  b = HardSwish(a)  c = Conv(b, W)  d = Reshape(c, all)  e = Unique(d)  y = HardSwish(e) }"""
    fit(text, "--target", "nnapi")
    device, host = (op_types(tmp_path / "out" / stage["file"]) for stage in read_plan(tmp_path / "out")["stages"])
    assert "HardSwish" not in device and host[-1] == "HardSwish"


def test_a_cache_update_follows_the_specification(onnxfit, tmp_path):
    text = """(float[2,5,3] cache, float[2,2,3] update) => (float[2,5,3] y) <int64[2] at = {1,4}> {
        y = TensorScatter<mode = "circular">(cache, update, at) }"""
    source = save_model(tmp_path / "model.onnx", text, opset=24)
    onnxfit("fit", source, "--deny", "TensorScatter", "--opset", "21", "--no-verify", "-o", "out")
    inputs = make_inputs(source)
    (expected,) = ReferenceEvaluator(onnx.load(source)).run(None, inputs)
    np.testing.assert_array_equal(run_ort(tmp_path / "out" / "model.onnx", inputs)["y"], expected)


def test_a_split_that_only_its_qdq_group_makes_illegal_is_not_respelt(onnxfit, tmp_path):
    text = """(float[1,4,4,4] x, float[4,4,1,1] W) => (float[1,2,4,4] y)
        <float s = {0.1}, uint8 z = {128}, int64[2] h = {2,2}> {
        c = Conv(x, W)  q = QuantizeLinear(c, s, z)  d = DequantizeLinear(q, s, z)  a, b = Split<axis = 1>(d, h)
        qa = QuantizeLinear(a, s, z)  da = DequantizeLinear(qa, s, z)
        qb = QuantizeLinear(b, s, z)  db = DequantizeLinear(qb, s, z)  y = Add(da, db) }"""
    source = save_model(tmp_path / "source.onnx", text)
    assert "split-other-spelling" not in onnxfit("fit", source, "-t", "nnapi", "--json", "-o", "out").stdout
    assert_same_results(source, tmp_path / "out")
