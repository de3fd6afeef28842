"""Fitting for a device that computes in float16, which NumPy stands in for here."""

import json

import numpy as np
import onnx
import onnxfit as api
import pytest
from onnx.reference import ReferenceEvaluator
from support import assert_same_results, make_inputs, op_types, read_plan, run_ort, save_model

HALF = ("--precision", "float16")


def rounded(array):
    array = np.asarray(array)
    return array.astype(np.float16).astype(np.float32) if array.dtype == np.float32 else array


def run_in_float16(path, tensors):
    model = onnx.load(path)
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    values = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer} | tensors
    with np.errstate(all="ignore"):
        for node in model.graph.node:
            operands = {name: rounded(values[name]) for name in node.input if name}
            results = ReferenceEvaluator(node, opsets=opsets).run(None, operands)
            values |= zip(node.output, map(rounded, results), strict=True)
    return {output.name: values[output.name] for output in model.graph.output}


def error(expected, actual):
    """Relative, of the output y. Infinite for NaN."""
    off = np.linalg.norm(actual["y"].astype(np.float64) - expected["y"]) / np.linalg.norm(expected["y"])
    return off if np.isfinite(off) else np.inf


def error_on_device(source, folder, inputs):
    tensors = dict(inputs)
    for stage in read_plan(folder)["stages"]:
        tensors |= (run_in_float16 if stage["place"] == "device" else run_ort)(folder / stage["file"], tensors)
    return error(run_ort(source, inputs), tensors)


def scaled_inputs(source, scale, seed=1):
    return {k: v * np.float32(scale) if v.dtype.kind == "f" else v for k, v in make_inputs(source, seed=seed).items()}


@pytest.fixture
def fit(onnxfit, tmp_path):
    """Fits into tmp_path / "out", and returns the report."""

    def run(source, *flags, samples=None, status=0):
        if samples:
            np.savez(tmp_path / "samples.npz", **samples)
            flags += ("--input", "samples.npz")
        return json.loads(onnxfit("fit", source, *flags, "-o", "out", "--json", status=status).stdout)

    return run


@pytest.fixture
def assert_repaired(fit, tmp_path):
    """The fit is wrong in float16 if it is made for float32. Made for float16, it is right in both."""

    def run(source, inputs, *flags, samples=None, tolerance=1e-2):
        fit(source, *flags, "--precision", "float32")
        assert error_on_device(source, tmp_path / "out", inputs) > 0.1
        report = fit(source, *flags, *HALF, samples=samples)
        assert report["verification"]["status"] == "matches"
        assert not [obstacle for obstacle in report["obstacles"] if "in float16" in obstacle["need"]]
        assert_same_results(source, tmp_path / "out", inputs)
        assert error_on_device(source, tmp_path / "out", inputs) < tolerance
        return report

    return run


MASKS = {
    "product": "m = Cast<to = 1>(mask) n = Sub(one, m) b = Mul(n, low) t = Add(s, b)",
    "choice": "c = Cast<to = 9>(mask) t = Where(c, s, low)",
    "filled": "m = Cast<to = 1>(mask) n = Sub(one, m) c = Cast<to = 9>(n) b = Where(c, low, n) t = Add(b, s)",
    "scaled afterwards": "c = Cast<to = 9>(mask) b = Where(c, zero, low) a = Add(s, b) t = Div(a, two)",
    "two masks": "c = Cast<to = 9>(mask) b = Where(c, zero, low) a = Add(s, causal) t = Add(a, b)",
}


@pytest.mark.parametrize("target", ["qnn-htp", "coreml-nn"])
@pytest.mark.parametrize("name", MASKS)
def test_masks_stay_finite_in_wholly_masked_rows(assert_repaired, tmp_path, name, target):
    text = f"""(float[3,3,4] x, float[4,3] W, int64[3,1,3] mask) => (float[3,3,3] y)
        <float zero = {{0}}, float one = {{1}}, float two = {{2}}, float low = {{-3.4028235e38}},
         float[3,3] causal = {{0,-3.4028235e38,-3.4028235e38, 0,0,-3.4028235e38, 0,0,0}}>
        {{ s = MatMul(x, W) {MASKS[name]} y = Softmax(t) }}"""
    source = save_model(tmp_path / "m.onnx", text)
    inputs = make_inputs(source) | {"mask": np.array([[[1, 1, 0]], [[0, 0, 0]], [[0, 1, 1]]])}
    assert assert_repaired(source, inputs, "-t", target)["rules"]["float16-mask"] == 1


def test_guarded_softmax_gives_zeros_for_a_row_of_minus_infinity(assert_repaired, tmp_path):
    text = """(float[2,4] x, float[4,3] W) => (float[2,3] y) <float z = {0}, float[2,3] m = {-inf,-inf,-inf, 0,-inf,0}>
        { p = MatMul(x, W) a = Add(p, m) s = Softmax(a) c = IsNaN(s) y = Where(c, z, s) }"""
    source = save_model(tmp_path / "m.onnx", text)
    assert_repaired(source, make_inputs(source), "-t", "coreml-nn")


RMS = "p = Pow({x}, two) v = ReduceMean<axes = [-1]>(p) e = Add(v, eps) r = Sqrt(e) y = Div({x}, r)"
NORM = "(float[1,6,32] x) => (float[1,6,32] y) <float two = {{2}}, float eps = {{1e-6}}> {{ {} }}"
RMS_NORM = NORM.format(RMS.format(x="x"))
LAYER_NORM = NORM.format("m = ReduceMean<axes = [-1]>(x) d = Sub(x, m) " + RMS.format(x="d"))


@pytest.mark.parametrize(("text", "op"), [(LAYER_NORM, "LayerNormalization"), (RMS_NORM, "RMSNormalization")])
def test_norms_are_fused_at_a_newer_opset(assert_repaired, tmp_path, text, op):
    source = save_model(tmp_path / "m.onnx", text, opset=14)
    assert_repaired(source, scaled_inputs(source, 500), "-t", "qnn-htp")
    assert op_types(tmp_path / "out" / "model.onnx") == [op]


@pytest.mark.parametrize("text", [LAYER_NORM, RMS_NORM])
def test_norms_scale_before_they_square_at_any_size(assert_repaired, tmp_path, text):
    source = save_model(tmp_path / "m.onnx", text, opset=14)
    rows = np.array([0, 1e-3, 1, 30, 500, 8000], np.float32).reshape(6, 1)
    assert_repaired(source, {"x": make_inputs(source)["x"] * rows}, "-t", "coreml-nn")


def test_a_norm_that_the_compiler_fuses_keeps_its_form(fit, assert_repaired, tmp_path):
    source = save_model(tmp_path / "m.onnx", RMS_NORM)
    fit(source, "-t", "rknn-rk3588")
    assert op_types(tmp_path / "out" / "model.onnx") == op_types(source)
    inputs = scaled_inputs(source, 500)
    assert_repaired(source, inputs, "-t", "rknn-rk3588", samples=scaled_inputs(source, 500, seed=2))
    assert op_types(tmp_path / "out" / "model.onnx") == ["Mul", *op_types(source)]


def test_a_model_without_a_hazard_stays_as_written(fit, tmp_path):
    source = save_model(tmp_path / "m.onnx", LAYER_NORM, opset=14)
    report = fit(source, "-t", "qnn-htp", samples=make_inputs(source))
    assert op_types(tmp_path / "out" / "model.onnx") == op_types(source)
    reported = report["float16"]["error"]
    assert f"the error on your samples is {reported:.1e}" in report["verification"]["summary"]
    assert reported == pytest.approx(error_on_device(source, tmp_path / "out", make_inputs(source)), rel=0.2)


def test_a_quantized_model_keeps_its_norms_unless_samples_show_a_hazard(fit, tmp_path):
    nodes = "q = QuantizeLinear(x, two) d = DequantizeLinear(q, two) " + RMS.format(x="d")
    source = save_model(tmp_path / "m.onnx", NORM.format(nodes))
    assert not fit(source, "-t", "qnn-htp")["rules"]
    assert "fuse-rms-norm" in fit(source, "-t", "qnn-htp", samples=scaled_inputs(source, 200))["rules"]


@pytest.mark.parametrize("guard", ["Add(n, eps)", "Max(eps, n)", "Clip(n, eps)"])
def test_epsilons_survive(assert_repaired, tmp_path, guard):
    text = f"""(float[4,8] x) => (float[4,8] y) <float eps = {{1e-12}}>
        {{ n = ReduceL2<axes = [1]>(x) d = {guard} y = Div(x, d) }}"""
    source = save_model(tmp_path / "m.onnx", text)
    x = make_inputs(source)["x"] * np.array([[0], [1e-3], [1], [1e3]], np.float32)
    assert_repaired(source, {"x": x}, "-t", "qnn-htp")
    assert_same_results(source, tmp_path / "out", {"x": x * np.float32(1e-12)})


LARGE = {
    "scale after a product": """(float[8,64] x, float[64,8] k) => (float[8,8] y) <float c = {1e-5}>
        { s = MatMul(x, k) t = Mul(s, c) y = Softmax(t) }""",
    "division after a sum": """(float[4,512] x) => (float[4,1] y) <float n = {512}, int64[1] a = {1}, float k = {9}>
        { b = Abs(x) c = Mul(b, k) s = ReduceSum(c, a) y = Div(s, n) }""",
    "convolutions with biases": """(float[1,32,4,4] x, float[32,32,3,3] W, float[32] B, float[8,32,1,1] V, float[8] C,
        float[8] S) => (float[1,8,2,2] y) <float k = {30}> { a = Conv(x, W, B) r = Relu(a) m = Mul(r, k)
        c = Conv(m, V, C) y = InstanceNormalization(c, S, C) }""",
    "residual stream": """(float[1,6,32] x, float[32,32] W, float[32,32] V, float[32] G) => (float[1,6,32] y)
        <float k = {60}, float two = {2}, float eps = {1e-6}> { h = MatMul(x, W) u = Relu(h) o = MatMul(u, V)
        b = Mul(o, k) s = Add(x, b) n = LayerNormalization(s, G) f = MatMul(n, W) t = Add(s, f) """
    + RMS.format(x="t")
    + "}",
}


@pytest.mark.parametrize("target", ["qnn-htp", "coreml-nn", "rknn-rk3588"])
@pytest.mark.parametrize("name", LARGE)
def test_scales_move_ahead_of_large_values(assert_repaired, tmp_path, name, target):
    source = save_model(tmp_path / "m.onnx", LARGE[name])
    # The data is larger than the samples.
    assert_repaired(source, scaled_inputs(source, 150), "-t", target, samples=scaled_inputs(source, 100, seed=2))


@pytest.mark.parametrize("gain", [1e3, 1e5])
def test_batch_norms_take_large_statistics(assert_repaired, tmp_path, gain):
    text = f"""(float[1,2,4,4] x, float[2] S, float[2] B) => (float[1,2,4,4] y)
        <float[2,2,1,1] w = {{{gain},1,1,{gain}}}, float[2] m = {{{gain},0}},
        float[2] v = {{{gain**2},{gain**2}}}> {{ c = Conv(x, w) y = BatchNormalization(c, S, B, m, v) }}"""
    source = save_model(tmp_path / "m.onnx", text)
    assert_repaired(source, make_inputs(source), "-t", "qnn-htp", samples=make_inputs(source, seed=2))


def test_integer_products_are_scaled_from_their_proved_bounds(assert_repaired, tmp_path):
    text = """(uint8[4,64] x, uint8[64,4] w) => (float[4,4] y) <float c = {1e-6}>
        { p = MatMulInteger(x, w) f = Cast<to = 1>(p) y = Mul(f, c) }"""
    source = save_model(tmp_path / "m.onnx", text)
    rng = np.random.default_rng(0)
    inputs = {"x": rng.integers(0, 256, (4, 64), np.uint8), "w": rng.integers(0, 256, (64, 4), np.uint8)}
    assert_repaired(source, inputs, "-t", "qnn-htp")


def test_sampling_counts_large_offsets_in_integers(assert_repaired, tmp_path):
    text = "(float[1,2,64,64] x, float[1,2,4,2] g) => (float[1,2,2,4] y) { y = GridSample(x, g) }"
    source = save_model(tmp_path / "m.onnx", text)
    grid = (np.arange(16, dtype=np.float32).reshape(1, 2, 4, 2) + 30) / 64
    assert_repaired(source, make_inputs(source) | {"g": grid}, "--deny", "GridSample")


def test_mish_holds_in_float16(fit, tmp_path):
    source = save_model(tmp_path / "m.onnx", "(float[4,64] x) => (float[4,64] y) { y = Mish(x) }", opset=18)
    fit(source, "-t", "coreml-nn")
    assert error_on_device(source, tmp_path / "out", scaled_inputs(source, 10)) < 2e-3


FAULTS = {
    "65,504": ("e = Exp(h) y = Log(e)", 2, "'e' spans"),
    "vanish": ("a = Abs(h) b = Add(a, k) n = Neg(b) e = Exp(n) y = Log(e)", 0.1, "'e' spans"),
    "2,048": ("i = Cast<to = 6>(h) j = Add(i, i) y = Cast<to = 1>(j)", 500, "'h' spans"),
    "NaN or infinite": ("e = Exp(h) d = Log(e) y = Div(h, d)", 1e-3, "'y' spans"),
}


@pytest.mark.parametrize("need", FAULTS)
def test_faults_go_to_the_host_or_are_refused(fit, tmp_path, need):
    nodes, scale, found = FAULTS[need]
    text = f"""(float[8,16] x, float[16,16] W) => (float[8,16] y) <float k = {{20}}>
        {{ g = MatMul(x, W) r = Relu(g) s = Add(g, r) h = Neg(s) {nodes} }}"""
    source = save_model(tmp_path / "m.onnx", text)
    samples = scaled_inputs(source, scale)
    report = fit(source, *HALF, "--deny", "Erf", "--no-host-fallback", samples=samples, status=1)
    assert need in report["obstacles"][0]["need"]
    assert found in report["obstacles"][0]["found"]
    assert not (tmp_path / "out").exists()

    report = fit(source, *HALF, "--deny", "Erf", "--host-fallback", "--maximal-cut", samples=samples)
    assert [stage["place"] for stage in report["stages"]] == ["device", "host"]
    assert error_on_device(source, tmp_path / "out", samples) < 1e-2


def test_an_overflow_that_saturates_is_no_fault(fit, tmp_path):
    text = "(float[4,8] x) => (float[4,8] y) <float three = {3}> { p = Pow(x, three) y = Tanh(p) }"
    source = save_model(tmp_path / "m.onnx", text)
    assert not fit(source, "-t", "qnn-htp", samples=scaled_inputs(source, 100))["obstacles"]
    assert op_types(tmp_path / "out" / "model.onnx") == ["Pow", "Tanh"]


@pytest.mark.parametrize("sign", [1, -1])
def test_an_infinite_constant_is_no_fault(fit, tmp_path, sign):
    text = f"""(float[4,8] x) => (float[4,8] y) <float huge = {{{sign}}}, float zero = {{0}}> {{
        end = Div(huge, zero) n = IsNaN(x) f = Where(n, end, x) y = Tanh(f) }}"""
    report = fit(save_model(tmp_path / "m.onnx", text), "-t", "qnn-htp")
    assert [stage["place"] for stage in report["stages"]] == ["device"]


def test_a_mask_that_is_an_input_is_a_fault_only_in_wholly_masked_rows(fit, tmp_path):
    text = "(float[2,3] x, float[2,3] mask) => (float[2,3] y) { a = Add(x, mask) y = Softmax(a) }"
    source = save_model(tmp_path / "m.onnx", text)
    mask = np.array([[0, 0, 1], [0, 1, 1]], np.float32) * np.finfo(np.float32).min
    assert not fit(source, "-t", "qnn-htp", samples=make_inputs(source) | {"mask": mask})["obstacles"]
    mask[1, 0] = mask[1, 1]
    report = fit(source, "-t", "qnn-htp", samples=make_inputs(source) | {"mask": mask}, status=1)
    assert "NaN" in report["obstacles"][0]["need"]


def test_seeded_data_refuses_nothing(fit, tmp_path):
    text = "(float[4,8] x) => (float[4,8] y) <float k = {40}> { h = Mul(x, k) e = Exp(h) y = Sqrt(e) }"
    summary = fit(save_model(tmp_path / "m.onnx", text), "-t", "qnn-htp")["verification"]["summary"]
    assert "gives NaN or infinity" in summary
    assert "ranges in float16 were not measured" in summary
    assert "--input" in summary


def test_the_report_shows_where_precision_is_lost(fit, tmp_path):
    text = """(float[16,16] x, float[16,16] W) => (float[16,16] y) <float k = {1000}>
        { a = MatMul(x, W) t = Tanh(a) b = Add(t, k) m = ReduceMean<axes = [1]>(b) c = Sub(b, m) y = Relu(c) }"""
    source = save_model(tmp_path / "m.onnx", text)
    report = fit(source, "-t", "qnn-htp", samples=make_inputs(source))
    points = {point["tensor"]: point for point in report["float16"]["along_graph"]}
    assert report["float16"]["measured_on"] == "samples"
    assert points["b"]["error"] < 1e-3 and points["c"]["error"] > 0.1
    assert points["b"]["peak"] == pytest.approx(1001, rel=1e-3)
    assert any("first by 'c'" in note for note in report["notes"])


def test_dynamic_quantizers_that_rounding_tips_are_refused(fit, tmp_path):
    # One large element makes the steps coarse, and the others lie just past the middle of one.
    text = """(float[1,64] x, float[64,4] W) => (float[1,4] y) <float k = {1}>
        { r = Add(x, k) q, s, z = DynamicQuantizeLinear(r)
        f = Cast<to = 1>(q) d = Mul(f, s) y = MatMul(d, W) }"""
    source = save_model(tmp_path / "m.onnx", text)
    x = np.full((1, 64), 1.5001, np.float32)
    x[0, 0] = 254
    report = fit(source, "-t", "qnn-htp", samples={"x": x}, status=1)
    assert report["obstacles"][0]["op"] == "DynamicQuantizeLinear"
    assert not (tmp_path / "out").exists()
    fit(source, "-t", "qnn-htp", "--tolerance", "0.9", samples={"x": x})
    fit(source, "-t", "qnn-htp", samples={"x": np.round(x)})


def test_repairs_that_change_the_float32_results_are_left_out(fit, tmp_path):
    # Scores below the finite mask would lose against it.
    text = """(float[2,3] x) => (float[2,3] y) <float k = {-62000}, float[3] m = {0, 0, -3.4028235e38}>
        { t = Tanh(x) s = Add(t, k) a = Add(s, m) y = Softmax(a) }"""
    source = save_model(tmp_path / "m.onnx", text)
    report = fit(source, "-t", "qnn-htp")
    assert any(note.startswith("The repairs for float16 were left out") for note in report["notes"])
    assert "float16-mask" not in report["rules"]
    assert_same_results(source, tmp_path / "out", make_inputs(source))


def test_check_lists_what_the_graph_shows(onnxfit, tmp_path):
    source = save_model(tmp_path / "m.onnx", RMS_NORM)
    assert "a written-out norm may overflow" in onnxfit("check", source, "-t", "qnn-htp").stdout
    assert "may overflow" not in onnxfit("check", source, "-t", "qnn-htp", "--precision", "float32").stdout
    text = "(float[4] x) => (float[4] y) <float k = {1e9}> { h = Mul(x, k) y = Sin(h) }"
    assert "'k' is 1e+09" in onnxfit("check", save_model(tmp_path / "k.onnx", text), *HALF, "--deny", "Erf").stdout


def test_the_option_is_checked_and_never_pretends(onnxfit, fit, tmp_path):
    source = save_model(tmp_path / "m.onnx", RMS_NORM)
    assert "float32, float16, int8 or int16" in onnxfit("check", source, "--precision", "int4", status=2).stderr
    assert "own arithmetic" in onnxfit("fit", source, "-t", "mlpack", *HALF, "-o", "out", status=2).stderr
    assert any("keep their float32 types" in note for note in fit(source, "-t", "nnapi", *HALF)["notes"])
    assert "fuse-rms-norm" in api.check(source, "qnn-htp").rules
    assert not api.check(source, "qnn-htp", precision="float32").rules


@pytest.mark.parametrize(
    "node", ["Exp(m)", "Softplus(m)", "Mish(m)", "LogSoftmax(m)", "ReduceLogSumExp<keepdims = 0>(m, last)"]
)
def test_an_exp_that_wraps_around_gets_a_lower_bound_where_the_data_need_it(fit, tmp_path, node):
    def fitted(factor, **options):
        text = f"""(float[4,16] x) => (float[4] y) <float k = {{{factor}}}, int64[1] last = {{1}}> {{
            a = Abs(x)  m = Mul(a, k)  e = {node}  v = Flatten(e)  y = ReduceMean<keepdims = 0>(v, last) }}"""
        source = save_model(tmp_path / "source.onnx", text, opset=18)
        report = fit(source, "--target", "qnn-htp", **options)
        assert report["verification"]["status"] == "matches"
        return report["rules"].get("float16-exp", 0)

    assert fitted(-1) == 0
    assert fitted(-1, samples={"x": np.linspace(0, 300, 64, dtype=np.float32).reshape(4, 16)}) == 1
    assert fitted(-100) == 1
    graph = onnx.load(tmp_path / "out" / "model.onnx").graph
    constants = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
    assert -88 < [constants[n.input[1]] for n in graph.node if n.op_type == "Clip"][-1] < -20
    assert fitted(-100, samples={"x": np.linspace(0, 0.1, 64, dtype=np.float32).reshape(4, 16)}) == 0
