"""Chains of mathematical rules, on the values that break naive ones."""

import numpy as np
import onnx
import pytest
from support import assert_same_results, op_types, read_plan, run_ort, save_model

MOBILE = ["nnapi", "coreml-mlprogram", "coreml-nn"]
HUGE = np.finfo(np.float32).max
EXTREMES = np.array([-np.inf, -HUGE, -1e20, -90, -1, -1e-30, 0, 1e-30, 0.5, 90, 1e20, HUGE, np.inf], np.float32)


@pytest.fixture
def fit(onnxfit, tmp_path):
    """Fits a model and returns the original's path and the result's folder."""

    def run(text, *flags, opset=20):
        source = save_model(tmp_path / "source.onnx", text, opset=opset, domains={"ai.onnx.ml": 1})
        onnxfit("fit", source, *flags, "--no-verify", "-o", "out")
        return source, tmp_path / "out"

    return run


def assert_same_elements(source, folder, inputs, tolerance=1e-6):
    """Judges each element alone, so that a huge one hides no other."""
    got = run_ort(folder / "model.onnx", inputs)
    for name, want in run_ort(source, inputs).items():
        np.testing.assert_allclose(got[name], want, rtol=tolerance, atol=tolerance)


def places(folder):
    return [stage["place"] for stage in read_plan(folder)["stages"]]


@pytest.mark.parametrize(
    ("op", "denied"),
    [("Erf", "Erf"), ("Erf", "Erf,Tanh"), ("Erf", "Erf,Tanh,Sigmoid"), ("Gelu", "Gelu,Erf"), ("Atan", "Atan")],
)
def test_polynomials_hold_everywhere(fit, op, denied):
    source, out = fit(f"(float[N] x) => (float[N] y) {{ y = {op}(x) }}", "--deny", denied)
    x = np.concatenate([np.linspace(-12, 12, 200_001, dtype=np.float32), EXTREMES[1:]])
    assert_same_elements(source, out, {"x": x})


@pytest.mark.parametrize("target", MOBILE)
@pytest.mark.parametrize("op", ["Less", "GreaterOrEqual", "Equal"])
def test_comparisons_and_choices_survive_infinity(fit, target, op):
    size = len(EXTREMES)
    source, out = fit(
        f"""(float[{size},1] a, float[1,{size}] b, float[{size},{size}] p) => (float[{size},{size}] y)
        {{ c = {op}(a, b) y = Where(c, p, b) }}""",
        *("--target", target, "--no-host-fallback", "--approximate"),
    )
    inputs = {"a": EXTREMES[:, None], "b": EXTREMES[None], "p": np.tile(EXTREMES[::-1], (size, 1))}
    assert_same_elements(source, out, inputs, tolerance=0)


def test_nan_in_the_choice_not_taken_stays_out(fit):
    source, out = fit(
        """(float[13,1] x) => (float[13,1] y) <float z = {0}, float[1,1] w = {0.5}>
        { h = MatMul(x, w) c = Greater(h, z) l = Log(h) y = Where(c, l, z) }""",
        *("--target", "nnapi", "--no-host-fallback"),
    )
    assert_same_elements(source, out, {"x": EXTREMES[:, None]})


SPECIAL = np.array([[np.nan, np.inf, -np.inf, -4, -3, 0, 0.5, 2.5]], np.float32)
GUARDS = {
    "input": "v = Identity(x)",
    "scaled input": "v = Mul(x, k)",
    "root": "s = Add(x, k) v = Sqrt(s)",
    "quotient": "v = Div(x, x)",
    "root behind a layer": "h = Gemm<transB = 1>(x, w) l = Sqrt(h) v = Gemm<transB = 1>(l, w)",
}


def guarded(name):
    weights = ", ".join(map(str, np.eye(8, dtype=int).ravel()))
    return f"""(float[1,8] x) => (float[1,8] y, float[1,8] r)
    <float z = {{0}}, float k = {{3}}, float[8,8] w = {{{weights}}}>
    {{ {GUARDS[name]} c = Greater(v, z) y = Where(c, v, z) r = Gemm<transB = 1>(x, w) }}"""


@pytest.mark.parametrize("target", [*MOBILE, "tidl"])
@pytest.mark.parametrize("name", GUARDS)
def test_a_guard_against_nan_goes_to_the_host(fit, target, name):
    source, out = fit(guarded(name), "--target", target)
    assert "Greater" in op_types(out / "model.onnx")
    for x in (SPECIAL, np.nan_to_num(SPECIAL, posinf=1, neginf=-1)):
        assert_same_elements(source, out, {"x": x})


@pytest.mark.parametrize(("name", "reason"), [("input", "a model input may bring"), ("root", "from finite inputs")])
def test_without_a_host_a_guard_needs_approximate(onnxfit, fit, tmp_path, name, reason):
    flags = ("--target", "nnapi", "--no-host-fallback")
    source, out = fit(guarded(name), *flags, "--approximate")
    assert places(out) == ["device"]
    assert_same_elements(source, out, {"x": np.arange(-3, 5, dtype=np.float32)[None]})
    assert reason in onnxfit("check", source, *flags, "--json", status=1).stdout


@pytest.mark.parametrize("target", MOBILE)
@pytest.mark.parametrize(
    "body",
    [
        "y = Sign(x)",
        "n = Neg(x) y = Max(x, n)",
        "c = Less(x, z) y = Where(c, z, x)",
        "c = Greater(x, z) t = Tanh(x) y = Where(c, x, t)",
    ],
)
def test_a_decision_that_passes_nan_on_stays_on_the_device(fit, target, body):
    source, out = fit(
        f"(float[1,8] x) => (float[1,8] y) <float z = {{0}}> {{ {body} }}", "--target", target, "--no-host-fallback"
    )
    assert_same_elements(source, out, {"x": SPECIAL})


def test_rewriting_a_softmax_does_not_keep_a_later_comparison_off_the_device(fit):
    source, out = fit(
        """(float[2,4] x, float[4,4] W) => (float[2,4] y) <float t = {0.25}, float z = {0}>
        { h = MatMul(x, W) p = Softmax(h) c = Greater(p, t) y = Where(c, p, z) }""",
        *("--target", "nnapi", "--deny", "Softmax", "--no-host-fallback"),
    )
    assert_same_results(source, out)


def test_a_test_for_nan_is_never_turned_into_arithmetic(fit):
    source, out = fit(
        """(float[2,4] x, float[4,4] W) => (float[2,4] y) <float z = {0}>
        { n = IsNaN(x) s = Where(n, z, x) y = MatMul(s, W) }""",
        *("--target", "nnapi"),
    )
    assert_same_results(source, out, {"x": np.array([[1, np.nan, 2, 3], [np.nan] * 4], np.float32)})


@pytest.mark.parametrize("target", ["nnapi", "coreml-mlprogram"])
def test_a_causal_mask_of_minus_infinity_stays_on_the_device(fit, target):
    source, out = fit(
        """(float[3,3] x, float[3,3] W) => (float[3,3] y) <bool[3,3] m = {1,0,0, 1,1,0, 1,1,1}, float never = {-inf}>
        { s = MatMul(x, W) t = Where(m, s, never) p = Softmax(t) y = MatMul(p, W) }""",
        *("--target", target),
    )
    assert places(out) == ["device"]
    assert_same_results(source, out)


def test_log_sum_exp_of_masked_rows(fit):
    _, out = fit(
        "(float[3,3] x) => (float[3,1] y) <int64[1] a = {1}> { y = ReduceLogSumExp(x, a) }",
        *("--deny", "ReduceLogSumExp,Add"),
    )
    x = np.array([[-np.inf, 1e4, 1e4], [-HUGE, -HUGE, -1e4], [-np.inf] * 3], np.float32)
    got = run_ort(out / "model.onnx", {"x": x})["y"]
    np.testing.assert_allclose(got[:, 0], [1e4 + np.log(2), -1e4, -np.inf], rtol=1e-6)


def test_integer_work_between_floats_needs_no_cast(fit):
    source, out = fit(
        """(float[4,6] x, float[6,6] W) => (float[4,1] y) <float z = {0}, int64 three = {3}, int64[1] a = {1}>
        { h = MatMul(x, W) m = Greater(h, z) i = Cast<to = 7>(m) n = ReduceSum(i, a)
          r = Mod(n, three) y = Cast<to = 1>(r) }""",
        *("--target", "nnapi", "--no-host-fallback"),
    )
    assert "Cast" not in op_types(out / "model.onnx")
    assert_same_results(source, out, tolerance=0)


@pytest.mark.parametrize(("kind", "flags"), [("float16", []), ("double", ["--approximate"])])
def test_other_floats_are_cast_only_at_the_ends(fit, kind, flags):
    source, out = fit(
        f"({kind}[2,4] x, {kind}[4,4] W) => ({kind}[2,4] y) {{ a = MatMul(x, W) r = Relu(a) y = MatMul(r, W) }}",
        *("--target", "nnapi", *flags),
    )
    assert places(out) == ["host", "device", "host"]
    assert op_types(out / "model.onnx").count("Cast") == 2
    assert onnx.load(out / "model.onnx").graph.output[0].type == onnx.load(source).graph.output[0].type
    assert_same_results(source, out, tolerance=2e-3)


def test_gelu_and_layer_norm_are_fused_when_their_parts_are_missing(fit):
    source, out = fit(
        """(float[N,8] x, float[8] S, float[8] B) => (float[N,8] y)
        <int64[1] a = {-1}, float two = {2}, float e = {1e-5}, float r = {1.4142135}, float one = {1}, float h = {0.5}>
        { m = ReduceMean(x, a) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, a) w = Add(v, e) s = Sqrt(w)
          n = Div(d, s) k = Mul(n, S) t = Add(k, B)
          q = Div(t, r) f = Erf(q) g = Add(f, one) u = Mul(t, g) y = Mul(u, h) }""",
        *("--allow", "LayerNormalization,Gelu"),
    )
    assert op_types(out / "model.onnx") == ["LayerNormalization", "Gelu"]
    assert_same_results(source, out)


@pytest.mark.parametrize("target", MOBILE)
def test_a_linear_pipeline_runs_on_the_device(fit, target):
    source, out = fit(
        """(float[5,2] x) => (int64[5] label, float[5,3] y) {
        s = ai.onnx.ml.Scaler<offset = [0.5, -1.0], scale = [2.0, 3.0]>(x)
        label, p = ai.onnx.ml.LinearClassifier<coefficients = [1.0, -2.0, 0.5, 0.3, -1.0, 1.5],
            intercepts = [0.1, 0.2, -0.3], classlabels_ints = [7, 3, 5], post_transform = "SOFTMAX">(s)
        y = ai.onnx.ml.Normalizer<norm = "L1">(p) }""",
        *("--target", target),
    )
    assert places(out).count("device") == 1
    assert places(out)[0] == "device"
    assert_same_results(source, out)


@pytest.mark.parametrize("size", [5, 256])
def test_integers_are_never_computed_with_rounding(fit, size):
    source, out = fit(f"(int8[{size}] x) => (int8[{size}] y) <int8 k = {{7}}> {{ y = Mul(x, k) }}", "--deny", "Mul")
    assert_same_results(source, out, {"x": np.arange(size).astype(np.int8)})
