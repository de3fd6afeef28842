"""Fitted models in the vendors' own software: `fit --confirm vendor`, and `run` and `verify` on a plugin provider."""

import json
import os
import shlex
import subprocess
import sys

import numpy as np
import onnx
import onnxfit as api
import pytest
from qdq import pair
from support import make_inputs, make_model, read_plan, run_ort

HARD_SWISH = "(float[1,4,8,8] x) => (float[1,4,8,8] y) { y = HardSwish(x) }"
# Qualcomm's provider takes this, and computes something else.
SWISH_PAIR = "(float[1,8] x) => (float[1,8] y) { g = HardSigmoid<alpha = 0.16666667>(x)  y = Mul(x, g) }"
CLIP = "(float[1,32] x) => (float[1,32] y) { y = Clip<min = 0.0, max = 0.75>(x) }"
GELU = """(float[1,8,16] x, float[16,16] W, float[16,16] V) => (float[1,8,16] y)
    <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    h = MatMul(x, W)  a = Div(h, root)  e = Erf(a)  p = Add(e, one)  m = Mul(h, p)  g = Mul(m, half)
    y = MatMul(g, V) }"""
EQUAL_CONSTANTS = """(float[1,64] x) => (float[1,64] y)
    <uint8 shift = {255}, uint8 gain = {255}, uint8 zero = {0}, uint8 middle = {128},
     float shift_step = {0.004}, float gain_step = {0.002}, float step = {0.04}> {
    xq = QuantizeLinear(x, step, middle)  xd = DequantizeLinear(xq, step, middle)
    b = DequantizeLinear(shift, shift_step, zero)  k = DequantizeLinear(gain, gain_step, zero)
    s = Add(xd, b)  sq = QuantizeLinear(s, step, middle)  sd = DequantizeLinear(sq, step, middle)
    m = Mul(sd, k)  mq = QuantizeLinear(m, step, middle)  y = DequantizeLinear(mq, step, middle) }"""
# The emulator gets these wrong at some sizes, and fills the Pad with whatever was in memory.
WIDE_SWISH = """(float[1,2,10,10] x) => (float[1,4,10,10] y) <float step = {0.0002}, uint16 middle = {32768},
     float gate_step = {0.0000152587890625}, uint16 zero = {0}, float out_step = {0.0001}, uint16 out_zero = {3000},
     int8[4,2,1,1] w = {100, -20, 35, 90, -70, 60, 15, -110}, float w_step = {0.01}> {
    xq = QuantizeLinear(x, step, middle)  xd = DequantizeLinear(xq, step, middle)  wd = DequantizeLinear(w, w_step)
    c = Conv(xd, wd)  cq = QuantizeLinear(c, step, middle)  cd = DequantizeLinear(cq, step, middle)
    g = Sigmoid(cd)  gq = QuantizeLinear(g, gate_step, zero)  gd = DequantizeLinear(gq, gate_step, zero)
    m = Mul(cd, gd)  mq = QuantizeLinear(m, out_step, out_zero)  y = DequantizeLinear(mq, out_step, out_zero) }"""
SLIDING_MEAN = """(float[1,8,28,8] x) => (float[1,8,27,7] y) { y = AveragePool<kernel_shape = [2, 2]>(x) }"""
PADDED_ROWS = """(float[2,6,30] x, float[32,4] W) => (float[2,6,4] y) <float step = {0.02}, uint8 middle = {128},
     int64[6] pads = {0, 0, 0, 0, 0, 2}> {
    xq = QuantizeLinear(x, step, middle)  xd = DequantizeLinear(xq, step, middle)
    t = Tanh(xd)  tq = QuantizeLinear(t, step, middle)  td = DequantizeLinear(tq, step, middle)
    p = Pad(td, pads)  pq = QuantizeLinear(p, step, middle)  pd = DequantizeLinear(pq, step, middle)
    y = MatMul(pd, W) }"""
GAUSSIAN = """(float[4,64] x) => (float[4,64] y) <float k = {-60}> { s = Mul(x, x)  m = Mul(s, k)  y = Exp(m) }"""
SCALED_HEADS = """(float[2,4,4,6] x) => (float[2,2,2,4,6] y) <float k = {0.8}, int64[5] five = {2, 2, 2, 4, 6}> {
    m = Mul(x, k)  y = Reshape(m, five) }"""
BOX_HEAD = f"""(float[1,3,4,4,2] x) => (float[1,3,4,4,4] y) <float s = {{0.03}}, uint8 z = {{128}},
     uint8 k = {{130}}, float t = {{0.05}}> {{
    {pair("x", "a")}  c = DequantizeLinear(k, s, z)  n = Sub(a, c)  {pair("n", "b", "t, z")}
    j = Concat<axis = 4>(b, a)  {pair("j", "y")} }}"""
WIDE_NORM = f"""(float[1,2,4,4] x) => (float[1,2,4,4] y) <float s = {{0.0002}}, uint16 z = {{32768}},
     uint8[2] g = {{140, 160}}, float step = {{0.005}}, float[2] bias = {{2, 0.25}},
     float[2] mean = {{0, 0}}, float[2] variance = {{2, 0.5}}> {{
    {pair("x", "a")}  gain = DequantizeLinear(g, step)
    n = BatchNormalization(a, gain, bias, mean, variance)  {pair("n", "y")} }}"""
WIDE_CUBE = f"""(float[4,32] x) => (float[4,32] y) <float s = {{0.00006}}, uint16 z = {{57000}},
     uint16 three = {{3}}, float one = {{1}}, float t = {{0.0006}}, uint16 top = {{65000}}> {{
    {pair("x", "a")}  e = DequantizeLinear(three, one)  p = Pow(a, e)  {pair("p", "y", "t, top")} }}"""
# Rockchip's compiler fuses the two layers, and loses the Relu that the quantizer between them stands for.
RELU_BEFORE_SUM = f"""(float[1,2,6,6] x) => (float[1,2,6,6] y) <float s = {{0.05}}, int8 z = {{0}},
     float t = {{0.02}}, int8 low = {{-128}}, float k = {{0.01}}, int8[2,2,1,1] w = {{100, -20, -70, 90}}> {{
    {pair("x", "a")}  v = DequantizeLinear(w, k, z)  c = Conv<kernel_shape = [1, 1]>(a, v)  {pair("c", "b", "t, low")}
    r = Add(b, a)  {pair("r", "y")} }}"""
# Qualcomm's provider has no Sinh.
WITH_SINH = """(float[1,3,8,8] x, float[4,3,3,3] W) => (float[1,4,6,6] y) {
    c = Conv(x, W)  s = Tanh(c)  y = Sinh(s) }"""
ON_QNN = ("--target", "qnn-htp")


def save(folder, text, opset=17):
    """Some of the provider's faults show only if nodes have names."""
    model = make_model(text, opset)
    for node in model.graph.node:
        node.name = f"to_{node.output[0]}"
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def lax_profile(folder):
    """Qualcomm's software, and none of what the built-in profile knows about it."""
    (folder / "lax.toml").write_text("""format = 1
        unlisted = "allow"
        [runtime]
        provider = "qnn"
        runner = "qnn"
        options = { backend_type = "htp" }
        emulator_options = { soc_model = "60" }
        tolerance = 2e-2""")
    return "--target", "lax.toml"


@pytest.fixture(scope="session")
def plugin(qnn_python):
    script = "import onnxruntime_qnn; print(onnxruntime_qnn.get_library_path())"
    return subprocess.run([qnn_python, "-c", script], capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.parametrize(
    ("text", "opset", "flags"),
    [
        (HARD_SWISH, 14, ["--opset", 13]),
        (CLIP, 10, []),
        (GELU, 17, []),
        (EQUAL_CONSTANTS, 17, []),
        (WIDE_SWISH, 21, []),
        (SLIDING_MEAN, 17, []),
        (PADDED_ROWS, 17, []),
        (GAUSSIAN, 17, []),
        (SCALED_HEADS, 17, []),
        (BOX_HEAD, 17, []),
        (WIDE_NORM, 21, []),
        (WIDE_CUBE, 21, []),
    ],
    ids=[
        *("hard swish at opset 13", "clip at opset 10", "gelu", "equal constants", "16-bit swish", "pool", "pad"),
        *("exp", "5-D view", "5-D concat", "16-bit batch norm", "16-bit cube"),
    ],
)
def test_fitted_models_are_right_in_qualcomms_emulator(onnxfit, tmp_path, qnn_python, text, opset, flags):
    confirm = ("--confirm", "vendor", "--python", qnn_python, "--max-rounds", 1)
    done = onnxfit("fit", save(tmp_path, text, opset), *ON_QNN, *flags, *confirm, "-o", "out", "--json")
    confirmation = json.loads(done.stdout)["confirmation"]
    assert [stage["place"] for stage in read_plan(tmp_path / "out")["stages"]] == ["device"]
    assert confirmation["outputs_match"] and confirmation["summary"].startswith("onnxruntime-qnn ")
    assert (confirmation["runs"], confirmation["findings"]) == (1, [])


def test_the_runner_finds_wrong_numbers_and_nodes_on_the_cpu(tmp_path, qnn_python, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = lax_profile(tmp_path)[1]
    for text, opset, outcome, message in [
        (CLIP, 10, "differs", "off by"),
        (WITH_SINH, 17, "refuses", "Sinh to the CPU"),
    ]:
        try:
            report = api.fit(
                save(tmp_path, text, opset), "out", target=target, confirm="vendor", python=qnn_python, max_rounds=1
            )
        except api.DoesNotFitError as refusal:
            report = refusal.report
        assert not report.confirmation.accepted
        assert report.confirmation.findings[0].outcome == outcome
        assert message in report.confirmation.findings[0].message


@pytest.mark.parametrize("text", [GELU, RELU_BEFORE_SUM], ids=["gelu", "relu before a sum"])
def test_a_fitted_model_is_right_in_rockchips_simulator(onnxfit, tmp_path, text):
    if "ONNXFIT_RKNN_PYTHON" not in os.environ:
        pytest.skip("set ONNXFIT_RKNN_PYTHON to a Python with rknn-toolkit2")
    confirm = ("--confirm", "vendor", "--python", os.environ["ONNXFIT_RKNN_PYTHON"])
    done = onnxfit("fit", save(tmp_path, text), "--target", "rknn-rk3588", *confirm, "-o", "out", "--json")
    confirmation = json.loads(done.stdout)["confirmation"]
    assert confirmation["outputs_match"] and confirmation["runs"] == 1
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "out"}


@pytest.mark.parametrize(("target", "package"), [("qnn-htp", "onnxruntime-qnn"), ("rknn-rk3588", "rknn-toolkit2")])
def test_a_missing_package_gives_the_pip_command(onnxfit, tmp_path, target, package):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare env"], check=True)
    python = str(tmp_path / "bare env" / "bin" / "python")
    words = ("fit", save(tmp_path, HARD_SWISH), "--target", target, "--confirm", "vendor", "-o", "out")
    error = onnxfit(*words, status=2, env=os.environ | {"ONNXFIT_PYTHON": python}).stderr
    assert shlex.split(error.splitlines()[-1]) == [python, "-m", "pip", "install", package]
    assert not (tmp_path / "out").exists()


def test_bad_usage_is_named(onnxfit, tmp_path):
    model = save(tmp_path, HARD_SWISH)
    fit, verify = ("fit", model, "-o", "out"), ("verify", model, model)
    for words, message in [
        ((*fit, "--target", "nnapi", "--confirm", "vendor"), "such as qnn-htp or rknn-rk3588"),
        ((*fit, *ON_QNN, "--python", sys.executable), "--python needs --confirm vendor"),
        ((*fit, *ON_QNN, "--confirm", "vendor", "--python", "./absent"), "./absent"),
        ((*verify, "--provider-option", "a=b"), "need --provider"),
        ((*verify, "--provider", "qnn", "--provider-option", "a"), "KEY=VALUE"),
        ((*verify, "--provider", "abacus"), "--provider-library"),
        ((*verify, "--provider", "qnn", "--provider-library", "absent.so"), "absent.so"),
        ((*verify, "--provider", "qnn", "--provider-library", model), "as a plugin provider"),
    ]:
        assert message in onnxfit(*words, status=2).stderr


def test_the_plan_holds_the_targets_options_and_never_a_path(onnxfit, tmp_path):
    model = save(tmp_path, CLIP, 10)
    (tmp_path / "mine.toml").write_text(
        'format = 1\nextends = "coreml-mlprogram"\nruntime.options.MLComputeUnits = "ALL"'
    )
    onnxfit("fit", model, "--target", "mine.toml", "-o", "out")
    plan = read_plan(tmp_path / "out")
    assert plan["runtime"]["options"] == {"ModelFormat": "MLProgram", "MLComputeUnits": "ALL"}

    plan["runtime"]["options"]["backend_path"] = "out/backend.so"
    (tmp_path / "out" / "plan.json").write_text(json.dumps(plan))
    assert "not a plain word" in onnxfit("verify", model, "out", status=2).stderr
    (tmp_path / "mine.toml").write_text('format = 1\nruntime.options.backend_path = "./backend.so"')
    assert "not a plain word" in onnxfit("targets", "mine.toml", status=2).stderr


def test_verify_says_what_ran_where(onnxfit, tmp_path, plugin):
    model = save(tmp_path, WITH_SINH)
    onnxfit("fit", model, "--allow", "Conv,Tanh", "--host-fallback", "--boundary-layout", "nhwc", "-o", "out")
    words = ("verify", model, "out", "--provider", "qnn", "--provider-library", plugin, "--json")
    result = json.loads(onnxfit(*words).stdout)
    assert "'0-device.onnx' ran whole on 'qnn'" in result["notes"][0]
    assert "'1-host.onnx' is a host stage" in result["notes"][1]
    # This is float16's rounding, which the CPU does not have.
    assert 1e-4 < result["outputs"][0]["error"] < 2e-2
    assert json.loads(onnxfit(*words, "--tolerance", 1e-5, status=1).stdout)["status"] == "differs"


def test_rounding_near_zero_and_a_quantizers_step_are_no_fault(tmp_path, plugin):
    logits = """(float[1,64] x, float[64,2000] W) => (float[1,2000] y) { y = MatMul(x, W) }"""
    model = save(tmp_path, logits)
    error = api.verify(model, model, provider="qnn", provider_library=plugin).outputs[0].error
    # Against its own size, some logit near zero is off by far more than all are together.
    assert 1e-4 < error < 1e-3
    assert api.verify(model, model, provider="qnn", provider_library=plugin, tolerance=1e-3)

    steps = """(float[1,4096] x) => (uint8[1,4096] y) <float step = {0.01}, uint8 middle = {128}> {
        t = Tanh(x)  y = QuantizeLinear(t, step, middle) }"""
    model = save(tmp_path, steps)
    result = api.verify(model, model, provider="qnn", provider_library=plugin)
    assert result and result.outputs[0].error > 0


def test_verify_finds_what_the_provider_miscomputes(tmp_path, plugin):
    model = save(tmp_path, SWISH_PAIR)
    assert api.verify(model, model)
    assert api.verify(model, model, provider="qnn", provider_library=plugin).status == "differs"


def test_nodes_left_to_the_cpu_are_no_pass(onnxfit, tmp_path, plugin):
    model = save(tmp_path, WITH_SINH)
    onnxfit("fit", model, *lax_profile(tmp_path), "-o", "out")
    error = onnxfit("verify", model, "out", "--provider-library", plugin, status=2).stderr
    assert "Not verified" in error and "left 1 node to the CPU: Sinh 'to_y'" in " ".join(error.split())
    np.savez(tmp_path / "in.npz", **make_inputs(model))
    assert "Sinh 'to_y'" in onnxfit("run", "out", "-i", "in.npz", "--provider-library", plugin).stderr


def test_run_takes_the_targets_options_and_the_users(onnxfit, tmp_path, plugin):
    model = save(tmp_path, GELU)
    onnxfit("fit", model, *ON_QNN, "-o", "out")
    inputs = make_inputs(model)
    np.savez(tmp_path / "in.npz", **inputs)
    expected = run_ort(model, inputs)["y"]
    run = ("run", "out", "-i", "in.npz", "-o", "y.npy", "--provider", "qnn", "--provider-library", plugin)
    assert json.loads(onnxfit(*run, "--json").stdout)["runs"] == 1
    result = np.load(tmp_path / "y.npy")
    assert 1e-4 < np.linalg.norm(result - expected) / np.linalg.norm(expected) < 2e-2
    # Without a back end, the provider does not start.
    onnxfit(*run, "--provider-option", "backend_type=", status=2)

    pipeline = api.Pipeline(tmp_path / "out", provider_library=plugin, provider_options={"soc_model": 60})
    np.testing.assert_array_equal(pipeline.run(inputs)["y"], result)
    assert pipeline.cpu_nodes(0) == []
