"""Forms that a target's own software refuses or miscomputes: `check` says so, and `fit` finds another."""

import onnx
import onnxruntime as ort
import pytest
from support import assert_same_results, make_inputs, op_types, read_plan, run_ort, save_model

IMAGE = "float[1,2,5,5] x"
PADS = "int64[8] p = {0,0,1,1,0,0,1,1}"
HARD_SWISH = "a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)"
BOUNDS = "float three = {3}, float zero = {0}, float six = {6}"

# target, opset, graph, and a part of the reason
REFUSED = {
    "listed parts": ("nnapi", 18, f"""({IMAGE}) => (y) <int64[2] s = {{1,1}}> {{
        a, b = Split<axis = 1>(x, s)  y = Mul(a, b) }}""", "count its parts"),
    "negative index": ("nnapi", 17, f"""({IMAGE}) => (y) <int64 i = {{-1}}> {{
        r = Relu(x)  y = Gather<axis = 2>(r, i) }}""", "negative"),
    "empty scales": ("nnapi", 11, f"""({IMAGE}) => (y) <float[0] e = {{}}, int64[4] s = {{1,2,10,10}}> {{
        y = Resize<mode = "linear">(x, e, e, s) }}""", "must have scales"),
    "rounded size": ("nnapi", 17, f"""({IMAGE}) => (y) <float[4] s = {{1,1,1.5,1.5}}> {{
        y = Resize<mode = "linear">(x, "", s) }}""", "rounded sizes"),
    "blank axes": ("nnapi", 17, """(float[4,6] x) => (y) <int64[2] s = {1,0}, int64[2] e = {3,6}, int64[2] d = {1,2}> {
        y = Slice(x, s, e, "", d) }""", "blank name"),
    "blank value": ("nnapi", 17, f"""({IMAGE}) => (y) <{PADS}> {{ y = Pad(x, p, "") }}""", "blank name"),
    "blank bias": ("coreml-nn", 17, f"""({IMAGE}, float[2,2,1,1] W) => (y) {{ y = Conv(x, W, "") }}""", "blank name"),
    "reciprocal": ("coreml-mlprogram", 17, f"({IMAGE}) => (y) {{ y = Reciprocal(x) }}", "0.0001"),
    "index out of bounds": ("coreml-mlprogram", 17, f"""({IMAGE}) => (y) <int64[2] i = {{0,-1}}> {{
        r = Relu(x)  y = Gather<axis = 2>(r, i) }}""", "out of bounds"),
    "lopsided ceil_mode": ("coreml-mlprogram", 17, f"""({IMAGE}) => (y) {{
        y = MaxPool<kernel_shape = [3,3], strides = [2,2], pads = [0,0,1,1], ceil_mode = 1>(x) }}""", "symmetric"),
    "written reduction": ("tensorrt@10.1", 17, """(float[4,2] x, int64[1,1] i, float[1,2] u) => (y) {
        y = ScatterND<reduction = "none">(x, i, u) }""", "written out"),
    "capitals": ("tensorrt", 17, """(float[2,3] x) => (y) { y = Einsum<equation = "iJ,kJ->ik">(x, x) }""", "capital"),
    "padding of ones": ("tidl", 17, f"""({IMAGE}) => (y) <{PADS}, float v = {{1}}> {{ y = Pad(x, p, v) }}""", "zeros"),
    "sliding 2x2": ("tidl", 17, f"({IMAGE}) => (y) {{ y = MaxPool<kernel_shape = [2,2]>(x) }}", "stride 2"),
    "exponents": ("tidl", 17, """(float[1,2] x) => (y) <float[2] e = {2,2}> { y = Pow(x, e) }""", "one number"),
    "computed matrices": ("tidl", 17, "(float[3,3] x, float[3,3] w) => (y) { y = Gemm(x, w) }", "only one operand"),
    "width first": ("tidl", 17, "(float[2,3,2,4,5] x) => (y) { y = Transpose<perm = [4,0,1,2,3]>(x) }", "the width"),
    "clip by attributes": ("qnn-htp", 10, f"({IMAGE}) => (y) {{ y = Clip<min = 0.0, max = 6.0>(x) }}", "reads 11 to"),
    "hard gate": ("qnn-htp", 13, f"""({IMAGE}) => (y) {{
        h = HardSigmoid<alpha = 0.16666667, beta = 0.5>(x)  y = Mul(x, h) }}""", "HardSwish"),
    "softmin": ("qnn-htp", 17, f"""({IMAGE}) => (y) <float k = {{-2}}> {{
        m = Mul(x, k)  y = Softmax(m) }}""", "must then be positive"),
    "scaled hard swish": ("rknn-rk3588", 13, f"""({IMAGE}) => (y) <{BOUNDS}, float k = {{0.05}}> {{
        {HARD_SWISH}  y = Mul(m, k) }}""", "for HardSwish"),
    "wide plane": ("rknn-rk3588", 13, """(float[1,3,96,96] x) => (y) {
        y = Transpose<perm = [0,2,1,3]>(x) }""", "8192"),
    "long pool": ("rknn-rk3588@2.3.2", 13, """(float[1,2,32,4] x) => (y) {
        y = MaxPool<kernel_shape = [32,1]>(x) }""", "at most"),
}  # fmt: skip

# What ONNX Runtime's basic optimiser joins into something that the providers refuse.
FUSED = {
    "computed bias": """(float[3,4] x, float[4,4] W) => (y) { r = Tanh(x)  m = MatMul(x, W)  y = Add(m, r) }""",
    "gemm with a computed bias": "(float[3,4] x, float[4,4] W) => (y) { y = Gemm(x, W, x) }",
    "transposed gemm": "(float[4,3] x, float[4,4] W, float[4] B) => (y) { y = Gemm<transA = 1>(x, W, B) }",
    "transposed product": """(float[4,3] x, float[4,4] W, float[4] B) => (y) {
        t = Transpose(x)  m = MatMul(t, W)  y = Add(m, B) }""",
    "transposed result": "(float[3,4] x, float[4,5] W) => (y) { g = Gemm(x, W)  y = Transpose(g) }",
    "layer norm": """(float[1,3,4] x, float[4] G, float[4] B) => (y) <float two = {2}, float e = {0.01}> {
        m = ReduceMean<axes = [-1]>(x)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean<axes = [-1]>(p)  a = Add(v, e)
        s = Sqrt(a)  n = Div(d, s)  g = Mul(n, G)  y = Add(g, B) }""",
    "focus": """(float[1,2,4,4] x) => (y) <int64[2] a = {0,0}, int64[2] b = {1,0}, int64[2] c = {0,1},
        int64[2] d = {1,1}, int64[2] e = {4,4}, int64[2] axes = {2,3}, int64[2] two = {2,2}> {
        p = Slice(x, a, e, axes, two)  q = Slice(x, b, e, axes, two)  r = Slice(x, c, e, axes, two)
        s = Slice(x, d, e, axes, two)  y = Concat<axis = 1>(p, q, r, s) }""",
    "padded average": f"""({IMAGE}) => (y) <{PADS}, float z = {{0}}> {{
        q = Pad(x, p, z)  y = AveragePool<kernel_shape = [3,3]>(q) }}""",
    "padded maximum": f"""({IMAGE}) => (y) <{PADS}, float z = {{0}}> {{
        q = Pad(x, p, z)  y = MaxPool<kernel_shape = [2,2]>(q) }}""",
    "relu and clip": f"""({IMAGE}) => (y) <float low = {{-1}}, float high = {{1}}> {{
        r = Relu(x)  y = Clip(r, low, high) }}""",
    "lstm": """(float[3,2,4] x, float[1,8,4] W, float[1,8,2] R) => (y) { y = LSTM<hidden_size = 2>(x, W, R) }""",
}


def save_inferred(path, text, opset=17):
    save_model(path, text, opset=opset)
    onnx.shape_inference.infer_shapes_path(path)
    return path


def optimize(path, result):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(result)
    ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return result


@pytest.mark.parametrize("form", REFUSED)
def test_a_refused_form_is_reported_and_rewritten(onnxfit, tmp_path, form):
    target, opset, text, reason = REFUSED[form]
    source = save_inferred(tmp_path / "model.onnx", text, opset)
    assert reason in " ".join(onnxfit("check", source, "--target", target, status=1).stdout.split())
    onnxfit("fit", source, "--target", target, "--no-host-fallback", "-o", "out")
    assert_same_results(source, tmp_path / "out")
    onnxfit("check", "out/model.onnx", "--target", target)


@pytest.mark.parametrize("target", ["nnapi", "coreml-nn", "coreml-mlprogram", "webnn"])
@pytest.mark.parametrize("pattern", FUSED)
def test_a_fit_survives_onnx_runtimes_optimiser(onnxfit, tmp_path, pattern, target):
    source = save_inferred(tmp_path / "model.onnx", FUSED[pattern])
    onnxfit("fit", source, "--target", target, "--no-host-fallback", "--no-verify", "-o", "out")
    offered = optimize(tmp_path / "out" / "model.onnx", tmp_path / "offered.onnx")
    onnxfit("check", offered, "--target", target, "--no-host-fallback")
    inputs = make_inputs(source)
    assert run_ort(offered, inputs)["y"] == pytest.approx(run_ort(source, inputs)["y"], abs=1e-4)


def test_a_fusion_that_the_target_takes_is_left_whole(onnxfit, tmp_path):
    source = save_inferred(tmp_path / "model.onnx", FUSED["layer norm"])
    onnxfit("fit", source, "--target", "coreml-mlprogram", "-o", "out")
    assert op_types(tmp_path / "out" / "model.onnx") == op_types(source)


def test_qnn_keeps_an_old_clip_at_a_newer_opset(onnxfit, tmp_path):
    source = save_inferred(tmp_path / "model.onnx", REFUSED["clip by attributes"][2], 10)
    onnxfit("fit", source, "--target", "qnn-htp", "-o", "out")
    fitted = tmp_path / "out" / "model.onnx"
    assert (op_types(fitted), onnx.load(fitted).opset_import[0].version) == (["Clip"], 11)
    onnxfit("check", save_inferred(source, f"({IMAGE}) => (y) {{ y = Relu(x) }}", 10), "--target", "qnn-htp")


def test_qnn_keeps_contrib_quantizers_and_their_equal_constants_apart(onnxfit, tmp_path):
    text = """(float[1,4] x) => (float[1,4] y) <uint16 a = {65535}, uint16 b = {65535}, uint16 z = {0},
        uint16 m = {32768}, float sa = {0.00001}, float sb = {0.00002}, float s = {0.001}> {
        q = ms.QuantizeLinear(x, s, m)  d = ms.DequantizeLinear(q, s, m)
        u = ms.DequantizeLinear(a, sa, z)  v = ms.DequantizeLinear(b, sb, z)
        p = Add(d, u)  pq = ms.QuantizeLinear(p, s, m)  pd = ms.DequantizeLinear(pq, s, m)
        r = Mul(pd, v)  rq = ms.QuantizeLinear(r, s, m)  y = ms.DequantizeLinear(rq, s, m) }"""
    source = save_model(tmp_path / "model.onnx", text.replace("ms.", "com.microsoft."), domains={"com.microsoft": 1})
    onnxfit("check", source, "--target", "qnn-htp")
    onnxfit("fit", source, "--target", "qnn-htp", "-o", "out")
    fitted = tmp_path / "out" / "model.onnx"
    assert op_types(fitted) == op_types(source)
    codes = [node.input[0] for node in onnx.load(fitted).graph.node if node.op_type == "DequantizeLinear"]
    assert len(set(codes)) == len(codes)


def test_hailo_gives_a_segmentations_labels(onnxfit, tmp_path):
    text = f"({IMAGE}, float[3,2,1,1] W) => (y) {{ c = Conv(x, W)  y = ArgMax<axis = 1>(c) }}"
    onnxfit("fit", save_inferred(tmp_path / "model.onnx", text), "--target", "hailo8", "-o", "out")
    assert [stage["place"] for stage in read_plan(tmp_path / "out")["stages"]] == ["device"]
