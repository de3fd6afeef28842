"""Writing float16 stages for strongly typed targets, and fitting files that are float16 already."""

import json

import numpy as np
import onnx
import onnxfit as api
import pytest
from onnx import TensorProto
from support import make_inputs, op_types, read_plan, run_ort, save_model

HALF = ("--precision", "float16")
NETWORK = """(float[1,3,8,8] x, float[4,3,3,3] W, float[4] B, float[4,5] V) => (float[1,5] y, float[1,4,12,12] z)
    <float[4] s = {1,1,2,2}, float lo = {0}, float hi = {6}> { c = Conv(x, W, B) r = Clip(c, lo, hi)
    z = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(r, "", s)
    g = GlobalAveragePool(z) f = Flatten(g) m = MatMul(f, V) y = Softmax(m) }"""


@pytest.fixture
def fit(onnxfit, tmp_path):
    """Fits into tmp_path / "out", checks the files and their results, and returns the report."""

    def run(source, *flags, inputs=None, samples=False):
        inputs = inputs or make_inputs(source)
        if samples:
            np.savez(tmp_path / "samples.npz", **inputs)
            flags += ("--input", "samples.npz")
        report = json.loads(onnxfit("fit", source, *flags, "-o", "out", "--json").stdout)
        assert report["verification"]["status"] == "matches"
        staged = dict(inputs)
        for stage in read_plan(tmp_path / "out")["stages"]:
            onnx.checker.check_model(tmp_path / "out" / stage["file"], full_check=True)
            staged |= run_ort(tmp_path / "out" / stage["file"], staged)
        for results in (staged, run_ort(tmp_path / "out" / "model.onnx", inputs)):
            for name, expected in run_ort(source, inputs).items():
                assert results[name].dtype == expected.dtype
                difference = results[name].astype(np.float64) - expected
                assert np.linalg.norm(difference) <= 1e-2 * np.linalg.norm(expected.astype(np.float64))
        return report

    return run


def ops_giving(path, dtype):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}
    return [node.op_type for node in graph.node if types[node.output[0]] == dtype and node.op_type != "Cast"]


@pytest.mark.parametrize("target", ["tensorrt", "webnn", "coreml-mlprogram"])
def test_stages_become_float16_with_one_cast_for_each_edge(onnxfit, fit, tmp_path, target):
    source = save_model(tmp_path / "m.onnx", NETWORK)
    report = fit(source, "-t", target, *HALF)
    written = tmp_path / "out" / "model.onnx"
    assert ops_giving(written, TensorProto.FLOAT) == []
    assert op_types(written).count("Cast") == report["float16"]["casts"] == 3
    assert "ranges in float16 were not measured" in report["verification"]["summary"]
    assert 0 < report["float16"]["error"] < 1e-2
    onnxfit("check", written, "-t", target)
    assert "match" in onnxfit("verify", source, "out").stdout


def test_nothing_is_converted_unasked_or_for_a_device_that_does_it_itself(fit, tmp_path):
    source = save_model(tmp_path / "m.onnx", NETWORK)
    for flags in (["-t", "tensorrt"], ["-t", "qnn-htp", *HALF]):
        fit(source, *flags)
        assert ops_giving(tmp_path / "out" / "model.onnx", TensorProto.FLOAT16) == []


def test_verify_notices_a_changed_float16_weight(onnxfit, fit, tmp_path):
    source = save_model(tmp_path / "m.onnx", NETWORK)
    fit(source, "-t", "tensorrt", *HALF)
    model = onnx.load(tmp_path / "out" / "model.onnx")
    weights = next(tensor for tensor in model.graph.initializer if len(tensor.dims) == 4)
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights) * np.float16(1.2), weights.name))
    onnx.save(model, tmp_path / "out" / "model.onnx")
    onnxfit("verify", source, "out", status=1)


@pytest.mark.parametrize("samples", [True, False])
def test_what_overflows_stays_float32_on_the_device(fit, tmp_path, samples):
    text = """(float[8,16] x, float[16,16] W) => (float[8,16] y) <float k = {20}>
        { g = MatMul(x, W) a = Abs(g) t = Tanh(a) h = Mul(t, k) e = Exp(h) l = Log(e) y = MatMul(l, W) }"""
    report = fit(save_model(tmp_path / "m.onnx", text), "-t", "tensorrt", *HALF, samples=samples)
    assert ops_giving(tmp_path / "out" / "model.onnx", TensorProto.FLOAT) == ["Exp", "Log"]
    assert any("'e' spans" in note for note in report["notes"])


def test_what_cancels_stays_float32(fit, tmp_path):
    text = """(float[16,16] x, float[16,16] W) => (float[16,16] y) <float k = {1000}> { a = MatMul(x, W) t = Tanh(a)
        b = Add(t, k) m = ReduceMean<axes = [1]>(b) c = Sub(b, m) y = MatMul(c, W) }"""
    report = fit(save_model(tmp_path / "m.onnx", text), "-t", "tensorrt", *HALF)
    assert ops_giving(tmp_path / "out" / "model.onnx", TensorProto.FLOAT16) == ["MatMul", "MatMul"]
    assert report["float16"]["error"] < 1e-2


TWO_PRODUCTS = "(float[8,16] x, float[16,16] W) => (float[8,16] y) { a = MatMul(x, W) b = Tanh(a) y = MatMul(b, W) }"


def test_a_target_without_cast_gets_no_conversion_and_says_so(fit, tmp_path):
    report = fit(save_model(tmp_path / "m.onnx", TWO_PRODUCTS), "-t", "webnn", *HALF, "--deny", "Cast")
    assert report["float16"] is None
    assert "No node was converted to float16." in report["notes"]


def test_host_stages_and_their_edges_stay_float32(fit, tmp_path):
    profile = 'format = 1\nstrongly_typed = true\nhost_fallback = true\nallow = ["MatMul", "Cast"]\n'
    (tmp_path / "t.toml").write_text(profile)
    report = fit(save_model(tmp_path / "m.onnx", TWO_PRODUCTS), "-t", "t.toml", *HALF)
    assert [stage["place"] for stage in report["stages"]] == ["device", "host", "device"]
    halves = [ops_giving(tmp_path / "out" / stage["file"], TensorProto.FLOAT16) for stage in report["stages"]]
    assert halves == [["MatMul"], [], ["MatMul"]]
    assert {boundary["type"] for boundary in report["boundaries"]} == {"float32"}


def test_a_node_stays_float32_where_the_target_refuses_it_or_its_cast(fit, tmp_path):
    source = save_model(tmp_path / "m.onnx", TWO_PRODUCTS)
    (tmp_path / "t.toml").write_text('format = 1\nextends = "tensorrt"\nops.Tanh.dtypes = ["float32"]\n')
    fit(source, "-t", "t.toml", *HALF)
    assert ops_giving(tmp_path / "out" / "model.onnx", TensorProto.FLOAT) == ["Tanh"]
    # This release takes no Cast of an input.
    fit(source, "-t", "coreml-mlprogram@1.26", *HALF)
    assert ops_giving(tmp_path / "out" / "model.onnx", TensorProto.FLOAT16) == ["Tanh", "MatMul"]


def test_sizes_are_not_computed_in_float16(fit, tmp_path):
    text = """(float[N] x) => (float[M] y) <float k = {0.5}, int64[1] zero = {0}> { r = Relu(x) s = Shape(r)
        f = Cast<to = 1>(s) h = Mul(f, k) n = Cast<to = 7>(h) y = Slice(r, zero, n) }"""
    source = save_model(tmp_path / "m.onnx", text)
    fit(source, "-t", "tensorrt", *HALF, inputs={"x": np.ones(8198, np.float32)})
    assert "Relu" in ops_giving(tmp_path / "out" / "model.onnx", TensorProto.FLOAT16)


def test_a_cast_of_the_model_s_own_goes_straight_to_float16(fit, tmp_path):
    text = "(int32[4,8] i, float[8,8] W) => (float[4,8] y) { x = Cast<to = 1>(i) y = MatMul(x, W) }"
    source = save_model(tmp_path / "m.onnx", text)
    assert fit(source, "-t", "tensorrt", *HALF)["float16"]["casts"] == 1
    assert api.check(source, "tensorrt", precision="float16").float16.converted_nodes == 2


FILES = {
    "rknn-rk3588": "({t}[4,8] x, {t}[8,8] W) => ({t}[4,8] y) {{ a = MatMul(x, W) e = Erf(a) y = MatMul(e, W) }}",
    "opencv-4.13": """(int64[4] i, {t}[2,2] W) => (float[4,2] y)
        {{ h = Gather(W, i) a = MatMul(h, W) b = Relu(a) y = Cast<to = 1>(b) }}""",
}


@pytest.mark.parametrize("target", FILES)
def test_a_float16_file_fits_as_well_as_its_float32_form(fit, tmp_path, target):
    def device_stages(element):
        source = save_model(tmp_path / "m.onnx", FILES[target].format(t=element))
        return [stage["multiply_adds"] for stage in fit(source, "-t", target)["stages"] if stage["place"] == "device"]

    assert device_stages("float16") == device_stages("float")


def test_a_float16_file_that_fits_stays_float16(fit, tmp_path):
    source = save_model(tmp_path / "m.onnx", FILES["rknn-rk3588"].format(t="float16"))
    assert not fit(source, "-t", "tensorrt")["rules"]
    assert op_types(tmp_path / "out" / "model.onnx") == op_types(source)
