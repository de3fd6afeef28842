"""What `--target finn` reports, refuses and verifies."""

import json
import re
import shlex

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes
from quantized import QONNX, Network, assert_same_under_qonnx, device_stage, ints, residual_network, stem
from support import read_plan


@pytest.fixture
def fit(onnxfit, tmp_path):
    def run(model, *flags, target="finn", status=0):
        onnx.save(model, tmp_path / "in.onnx")
        done = onnxfit("fit", "in.onnx", "--target", target, "-o", "out", *flags, status=status)
        assert (tmp_path / "out").exists() == (status == 0)
        return done.stdout if "--json" in flags else " ".join((done.stdout + done.stderr).split())

    return run


def joins(report):
    return json.loads(report)["tables"]["joins"]


def change_stage(folder, edit):
    path = folder / read_plan(folder)["stages"][1]["file"]
    model = onnx.load(path)
    edit(model.graph)
    onnx.save(model, path)


def shift_thresholds(graph, index, amount):
    name = [node for node in graph.node if node.op_type == "MultiThreshold"][index].input[1]
    (tensor,) = [tensor for tensor in graph.initializer if tensor.name == name]
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) + np.float32(amount), name))


@pytest.mark.parametrize(
    ("scales", "multipliers"), [((0.3, 0.3), "1, 1"), ((0.25, 1), "1, 4"), ((0.3, 0.4501), "2, 3")]
)
def test_joins_have_the_smallest_multipliers(fit, scales, multipliers):
    net = Network([1, 2, 4, 4])
    x = net.quant("x")
    lanes = [net.quant(net.conv(x, 2, 2), 2, scale=scale) for scale in scales]
    (join,) = joins(fit(net.model(net.quant(net.op("Add", *lanes), scale=0.113)), "--json"))
    assert (join["node"], join["multipliers"], join["accuracy"]) == ("add1", multipliers, "exact")


def test_a_width_budget_needs_approximation(fit, tmp_path):
    (tmp_path / "narrow.toml").write_text('format = 1\nextends = "finn"\nparameters.join_bits = 17\n')
    refusal = fit(residual_network(), target="narrow.toml", status=1)
    assert re.search(r"within 17 bits.*Add 'add2'.*'batchnormalization5.out'.*--approximate", refusal)
    rows = joins(fit(residual_network(), "--approximate", "--json", target="narrow.toml"))
    assert re.fullmatch(r"approximate, within 0\.\d+ steps", rows[-1]["accuracy"])
    stage = device_stage(tmp_path / "out")
    assert max(stage.get_tensor_datatype(node.output[0]).bitwidth() for node in stage.graph.node) <= 17


def test_refusals_say_where_a_quantizer_goes(fit, onnxfit):
    net = Network([1, 3, 4, 4])
    x = net.op("Relu", net.conv(net.quant("x"), 3, 4))
    x = net.relu(net.conv(x, 4, 4))
    model = net.model(net.op("Conv", x, net.rng.normal(size=(2, 4, 3, 3))))
    for text in [fit(model, status=1), onnxfit("check", "in.onnx", "--target", "finn", status=1).stdout]:
        text = " ".join(text.split())
        assert re.search(r"through Conv 'conv1'.*a quantizer on 'relu1.out', after Relu 'relu1'.*at 'conv2'", text)
        assert re.search(r"a quantizer on 'conv3.1'.*at 'conv3'", text)


@pytest.mark.parametrize(
    ("culprit", "move"),
    [
        ("slice1", lambda net, x: net.op("Slice", x, ints(-1), ints(-9), ints(3), ints(-1))),
        ("transpose1", lambda net, x: net.op("Transpose", x, perm=[0, 1, 3, 2])),
        ("gather1", lambda net, x: net.op("Gather", x, ints(0, 1, 3, 3), axis=2)),
        ("transpose1", lambda net, x: net.op("Transpose", x, perm=[0, 2, 1, 3])),
        ("concat1", lambda net, x: net.op("Concat", net.op("Gather", x, ints(3, 2, 1, 0), axis=1), axis=2)),
        ("resize1", lambda net, x: net.op("Resize", x, np.zeros(0), [1, 1, 1, 1], mode="cubic")),
        ("matmul1", lambda net, x: net.op("MatMul", x, x)),
    ],
)
def test_a_refusal_names_the_node_at_fault(fit, culprit, move):
    net = Network([1, 3, 4, 4])
    x = stem(net)
    shuffled = net.op("Gather", net.op("Relu", move(net, x)), ints(3, 1, 2, 0), axis=1)
    model = net.model(net.conv(net.quant(net.op("Add", shuffled, x)), 4, 2))
    assert [obstacle["nodes"] for obstacle in json.loads(fit(model, "--json", status=1))["obstacles"]] == [[culprit]]


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("finn", ["python", "my out/finn/build.py"]),
        ("finn@dev", ["python", "my out/finn/build.py"]),
        ("finn@finn-plus", ["finn", "build", "my out/finn/config.json", "my out/finn/device.onnx"]),
    ],
)
def test_the_build_is_written_with_its_command(onnxfit, tmp_path, target, words):
    onnx.save(residual_network(), tmp_path / "in.onnx")
    report = json.loads(onnxfit("fit", "in.onnx", "--target", target, "-o", "my out", "--json", "--no-verify").stdout)
    assert shlex.split(report["stages"][1]["compile_command"]) == words
    folder = tmp_path / "my out"
    assert all((tmp_path / word).is_file() for word in words if "/" in word)
    assert (folder / "finn" / "device.onnx").read_bytes() == (folder / "1-device.onnx").read_bytes()
    module, step = json.loads((folder / "finn" / "config.json").read_text())["steps"][0].split(".")
    assert f"def {step}(" in (folder / "finn" / f"{module}.py").read_text()


@pytest.mark.parametrize(("datatype", "stray"), [("BIPOLAR", 0), ("TERNARY", 0.5), ("UINT3", -1), ("INT8", 128)])
def test_data_keeps_to_an_input_s_datatype(fit, onnxfit, tmp_path, datatype, stray):
    net = Network([1, 24])
    x = net.op("Div", "x", DataType[datatype].max())
    model = ModelWrapper(net.model(net.quant(net.op("Gemm", x, net.weights(8, 24), transB=1))))
    model.set_tensor_datatype("x", DataType[datatype])
    report = fit(model.model)
    assert "the codes of 1 quantizer match" in report and "the same on all samples" not in report
    onnxfit("verify", "in.onnx", "out")
    np.save(tmp_path / "x.npy", np.full((1, 24), stray, np.float32))
    refusal = onnxfit("verify", "in.onnx", "out", "--input", "x=x.npy", status=2).stderr
    assert f"holds {stray}, but its finn_datatype is {datatype}" in " ".join(refusal.split())


def test_a_float_input_is_refused(fit):
    net = Network([1, 3, 4, 4])
    assert "the lane 'x' is float" in fit(net.model(net.relu(net.conv("x", 3, 4))), status=1)


def test_a_dynamic_batch_becomes_one(fit):
    model = residual_network()
    batch, _, height, _ = model.graph.input[0].type.tensor_type.shape.dim
    batch.dim_param, height.dim_param = "batch", "height"
    assert "--shape" in fit(model, status=1)
    assert "batch size of 'x' is now 1" in fit(model, "--dim", "height=16")


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("scale of zero", lambda net: net.quant("x", scale=[0.5, 0])),
        ("scale inf", lambda net: net.quant("x", scale=np.inf)),
        ("scale nan", lambda net: net.op("Mul", "x", net.op("BipolarQuant", [1, 2], np.nan, domain=QONNX))),
        ("scale of zero", lambda net: net.op("DequantizeLinear", net.op("QuantizeLinear", "x", 0.0), 1.0)),
        ("dynamic bit width", lambda net: net.op("Quant", "x", 1, 0, net.op("ReduceMax", "x"), domain=QONNX)),
        ("bit width 2.5", lambda net: net.quant("x", bits=2.5)),
        ("rounding mode 'NEAR'", lambda net: net.quant("x", rounding_mode="NEAR")),
        ("unsorted thresholds", lambda net: net.op("MultiThreshold", "x", [[1, 0]], domain=QONNX)),
        ("thresholds of shape [3,1]", lambda net: net.op("MultiThreshold", "x", [[1], [2], [3]], domain=QONNX)),
        ("needs 4 inputs", lambda net: net.op("Quant", "x", 1, domain=QONNX)),
    ],
)
def test_malformed_quantizers(fit, message, build):
    net = Network([1, 2])
    assert message in fit(net.model(net.op("MatMul", build(net), np.eye(2))), status=2)


def test_verify_finds_a_threshold_that_is_off_by_one(fit, onnxfit, tmp_path):
    fit(residual_network())
    onnxfit("verify", "in.onnx", "out")
    change_stage(tmp_path / "out", lambda graph: shift_thresholds(graph, 1, 1))
    assert "'quant5.out'" in onnxfit("verify", "in.onnx", "out", status=1).stdout


def test_verify_allows_ties_that_float32_decides(fit):
    """A quarter of these averages lie on a boundary, and the original's rounding errors pick their sides."""
    net = Network([1, 3, 16, 16])
    x = net.op("AveragePool", net.quant("x", scale=0.3), kernel_shape=[2, 2])
    assert "took the other side of a boundary" in fit(net.model(net.conv(net.quant(x, scale=0.3), 3, 2)))


def test_verify_allows_no_ties_in_exact_arithmetic(fit, onnxfit, tmp_path):
    def averages(mode):
        net = Network([1, 3, 16, 16])
        x = net.op("AveragePool", net.quant("x", scale=0.25), kernel_shape=[2, 2])
        return net.model(net.quant(x, scale=0.25, rounding_mode=mode))

    fit(averages("ROUND"))
    assert_same_under_qonnx(tmp_path / "in.onnx", tmp_path / "out")
    onnx.save(averages("HALF_UP"), tmp_path / "other.onnx")
    onnxfit("verify", "other.onnx", "out", status=1)


def test_qonnx_runs_without_python(fit, onnxfit, tmp_path):
    fit(residual_network())
    x = np.random.default_rng(0).standard_normal((1, 3, 16, 16), np.float32)
    np.save(tmp_path / "x.npy", x)
    expected = execute_onnx(ModelWrapper(residual_network()).transform(InferShapes()), {"x": x})["gemm1.out"]
    onnxfit("run", "out", "--input", "x=x.npy", "-o", "y.npz")
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["gemm1.out"], expected, atol=1e-5)
