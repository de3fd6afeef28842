"""fit --precision int8 and int16, judged by ONNX Runtime on samples that it was not given."""

import json

import detectors
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import make_model, op_types, read_plan, run_ort, save_model

ATTENTION = """(float[1,6,8] x, int64[1,1,6] mask, float[8,8] W, float[8] B) => (float[1,6,8] y)
  <float one = {1}, float lowest = {-3.4028235e38}, float root = {16}> {
  p = MatMul(x, W) q = Add(p, B) k = Transpose<perm = [0,2,1]>(x) raw = MatMul(q, k) scores = Div(raw, root)
  kept = Cast<to = 1>(mask) hidden = Sub(one, kept) penalty = Mul(hidden, lowest) masked = Add(scores, penalty)
  weights = Softmax(masked) y = MatMul(weights, x) }"""


def images(count, seed):
    """Smooth, so that neighbouring pixels are correlated as in photos."""
    rng = np.random.default_rng(seed)
    coarse = rng.normal(size=(count, 1, 3, 8, 8)).repeat(8, -1).repeat(8, -2)
    return {"image": (coarse + 0.1 * rng.normal(size=coarse.shape)).astype("f4")}


def results(model, stacks):
    runs = [run_ort(model, dict(zip(stacks, own, strict=True))) for own in zip(*stacks.values(), strict=True)]
    return np.array([next(iter(outputs.values())) for outputs in runs])


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def error(model, folder, stacks=None):
    stacks = stacks or images(3, seed=9)
    return relative(results(folder / "model.onnx", stacks), results(model, stacks))


@pytest.fixture
def quantize(onnxfit, tmp_path):
    def run(model, target, *flags, stacks=None, precision="int8", status=0):
        np.savez(tmp_path / "data.npz", **(stacks or images(10, seed=0)))
        words = ["-t", target, "--precision", precision, "-i", "data.npz", "-o", "out", "--json", *flags]
        return json.loads(onnxfit("fit", model, *words, status=status).stdout)

    return run


def profile(folder, table):
    (folder / "own.toml").write_text(f'format = 1\nunlisted = "allow"\n[quantization]\n{table}\n')
    return "own.toml"


def operand_types(path, op):
    """For each such node, the types of the codes behind its operands; None for a float."""
    graph = onnx.load(path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    codes = {n.output[0]: constants[n.input[2]].dtype.name for n in graph.node if n.op_type == "DequantizeLinear"}
    return {tuple(codes.get(name) for name in node.input) for node in graph.node if node.op_type == op}


def uneven(net):
    """Its channels differ a hundredfold, and the next layer makes up for that."""
    sizes = np.geomspace(0.01, 1, 8)
    x = net.op("Relu", net.op("Conv", "image", net.rng.normal(size=(8, 3, 3, 3)) * sizes[:, None, None, None]))
    return [net.op("Conv", x, net.rng.normal(size=(4, 8, 3, 3)) / sizes[:, None, None])]


def residual(net):
    x = net.op("MaxPool", net.op("Relu", net.conv("image", 8, stride=2, width=3)), kernel_shape=[2, 2], strides=[2, 2])
    x = net.op("Relu", net.op("Add", x, net.conv(net.op("Relu", net.conv(x, 8)), 8)))
    return [net.op("Gemm", net.op("Flatten", net.op("GlobalAveragePool", x)), net.rng.normal(size=(8, 5)), np.ones(5))]


@pytest.mark.parametrize(
    ("target", "precision", "types"),
    [
        ("qnn-htp", "int16", ("uint16", "int8", "int32")),
        ("nnapi", "int8", ("uint8", "int8", "int32")),
        ("webnn", "int8", ("uint8", "int8", "int32")),
        ("tensorrt", "int8", ("int8", "int8", None)),
    ],
)
def test_each_target_gets_its_own_form(onnxfit, quantize, tmp_path, target, precision, types):
    model = detectors.save(residual, tmp_path)
    report = quantize(model, target, precision=precision)
    assert operand_types(tmp_path / "out" / "model.onnx", "Conv") == {types}
    assert [stage["place"] for stage in read_plan(tmp_path / "out")["stages"]] == ["device"]
    onnx.checker.check_model(tmp_path / "out" / "model.onnx", full_check=True)
    onnxfit("check", "out/model.onnx", "-t", target, "--precision", precision)
    assert error(model, tmp_path / "out") < 0.04
    assert report["verification"]["status"] == "matches" and report["quantization"]["layers"]


def test_the_reported_error_is_that_of_the_samples_kept_aside(quantize, tmp_path):
    model = detectors.save(detectors.segmenter, tmp_path)
    summary = quantize(model, "qnn-htp")["quantization"]
    aside = {"image": images(10, seed=0)["image"][4::5]}
    assert (summary["calibration_samples"], summary["test_samples"]) == (8, 2)
    assert summary["outputs"][0]["error"] == pytest.approx(error(model, tmp_path / "out", aside), rel=0.02)
    assert summary["wide_quantizers"] <= summary["quantizers"] / 10


def test_samples_kept_aside_do_not_calibrate(quantize, tmp_path):
    stacks = images(10, seed=0)
    stacks["image"][4::5] *= 100
    report = quantize(detectors.save(residual, tmp_path), "webnn", stacks=stacks, status=1)
    assert report["quantization"]["outputs"][0]["error"] > 0.7 and "What to try" in report["verification"]["summary"]
    assert not (tmp_path / "out").exists()


def test_equalization_evens_out_channels(quantize, tmp_path):
    model, errors = detectors.save(uneven, tmp_path), []
    for skipped in '"equalization"', "":
        quantize(model, profile(tmp_path, f"skip = [{skipped}]"))
        errors.append(error(model, tmp_path / "out"))
    assert errors[1] < errors[0] / 3


def test_outlier_channels_shrink_until_just_before_their_norm(quantize, tmp_path):
    rng = np.random.default_rng(0)
    chain = " ".join(f"h{i + 1} = LeakyRelu<alpha = 0.999>(h{i})" for i in range(24))
    text = f"""(float[16,64] x, float[64,64] U, float[64,64] V) => (float[16,64] h24) {{
        r = Gemm(x, U)  a = Gemm(r, V)  f = Gemm(a, w)  s = Add(f, r)  h0 = LayerNormalization(s, g) {chain} }}"""
    model = make_model(text)
    weights, gains = rng.normal(size=(64, 64)).astype("f4") / 8, np.ones(64, "f4")
    weights[:, 5], gains[5] = weights[:, 5] * 30, 0.001
    model.graph.initializer.extend([numpy_helper.from_array(weights, "w"), numpy_helper.from_array(gains, "g")])
    onnx.save(model, path := tmp_path / "m.onnx")
    stacks, errors = {"x": rng.normal(size=(10, 16, 64)).astype("f4")}, []
    for skipped in '"equalization"', "":
        target = profile(tmp_path, f"mixes_widths = true\nskip = [{skipped}]")
        quantize(path, target, "--max-error", "9", stacks=stacks)
        errors.append(error(path, tmp_path / "out", stacks))
    assert operand_types(tmp_path / "out" / "model.onnx", "Mul") == {("uint16", "uint16")}
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize(("step", "others"), [("rounding", '"bias-correction"'), ("bias-correction", '"rounding"')])
def test_the_weights_errors_are_made_up_for(quantize, tmp_path, step, others):
    model = save_model(tmp_path / "m.onnx", "(float[16,128] x, float[128,32] W) => (float[16,32] y) { y = Gemm(x, W) }")
    rng, errors = np.random.default_rng(0), []
    stacks = {"x": (3 + rng.normal(size=(20, 16, 1)) + 0.1 * rng.normal(size=(20, 16, 128))).astype("f4")}
    for skipped in f'"{step}", {others}', others:
        target = profile(tmp_path, f'precisions = ["int16"]\nskip = [{skipped}]')
        quantize(model, target, stacks=stacks, precision="int16")
        errors.append(error(model, tmp_path / "out", stacks))
    assert errors[1] < errors[0] / 2


def with_offset(net, stride, length, culprit_at):
    """The culprit's values lie around 200, and the layer after it takes that away again."""
    x = net.conv("image", 8, stride=stride, width=3)
    for index in range(length):
        x = net.op("LeakyRelu", x, alpha=0.95)
        if index == culprit_at:
            x = net.op("InstanceNormalization", net.op("Add", x, 200.0, name="culprit"), np.ones(8), np.zeros(8))
    return x


def test_the_most_sensitive_tensor_is_named_and_widened(quantize, tmp_path):
    model = detectors.save(lambda net: [with_offset(net, stride=4, length=36, culprit_at=20)], tmp_path)
    narrow = quantize(model, profile(tmp_path, ""))["quantization"]
    mixed = quantize(model, profile(tmp_path, "mixes_widths = true"))["quantization"]
    assert narrow["layers"][0]["name"] == "culprit"
    assert narrow["wide_quantizers"] == 0 < mixed["wide_quantizers"] <= mixed["quantizers"] / 10
    assert mixed["outputs"][0]["error"] < 0.7 * narrow["outputs"][0]["error"]


@pytest.mark.parametrize("shown", [4, 6])
def test_a_mask_still_masks_even_if_no_sample_has_padding(quantize, tmp_path, shown):
    def stacks(length, seed):
        x = np.random.default_rng(seed).normal(size=(20, 1, 6, 8)).astype("f4")
        return {"x": x, "mask": np.tile(np.arange(6) < length, (20, 1, 1, 1)).astype("i8")}

    model = save_model(tmp_path / "m.onnx", ATTENTION)
    quantize(model, "qnn-htp", stacks=stacks(shown, 0))
    assert error(model, tmp_path / "out", stacks(3, 1)) < 0.15


def test_a_detector_keeps_its_scores_and_one_scale_for_all_is_refused(quantize, tmp_path):
    model, tests = detectors.save(detectors.yolov8, tmp_path), images(2, seed=9)
    report = quantize(model, profile(tmp_path, ""), "--maximal-cut", status=1)
    assert "--maximal-cut" in report["verification"]["summary"]
    quantize(model, "qnn-htp")
    assert [stage["place"] for stage in read_plan(tmp_path / "out")["stages"]] == ["device", "host"]
    assert relative(results(tmp_path / "out" / "model.onnx", tests)[:, :, 4:], results(model, tests)[:, :, 4:]) < 0.05


def test_a_collapsed_channel_is_refused(quantize, tmp_path):
    text = "(float[1,2] x) => (float[1,2] y) <float[2,2] w = {1000, 0, 0, 0.01}> { y = MatMul(x, w) }"
    stacks = {"x": np.random.default_rng(0).uniform(-1, 1, (40, 1, 2)).astype("f4")}
    report = quantize(save_model(tmp_path / "m.onnx", text), "webnn", stacks=stacks, status=1)
    assert "channel 1 is always 0" in report["quantization"]["outputs"][0]["fault"]


def test_a_dynamic_batch_gives_the_samples(quantize, tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[N,8] x, float[8,4] W) => (float[N,4] y) { y = MatMul(x, W) }")
    stacks = {"x": np.random.default_rng(0).normal(size=(50, 8)).astype("f4")}
    assert quantize(model, "tensorrt", stacks=stacks)["quantization"]["calibration_samples"] == 40


@pytest.mark.parametrize("target", ["hailo8", "rknn-rk3588", "tidl"])
def test_a_compiler_that_quantizes_gets_floats_and_what_its_stage_reads(quantize, tmp_path, target):
    def after_host(net):
        return [net.conv(net.op("Relu", net.conv(net.op("Acosh", net.op("Cosh", "image")), 8, width=3)), 4)]

    model, out = detectors.save(after_host, tmp_path), tmp_path / "out"
    summary = quantize(model, target, "--deny", "Acosh,Cosh,Log,Exp")["quantization"]
    assert summary["forecast"] and 0 < summary["outputs"][0]["error"] < 0.1
    assert "QuantizeLinear" not in op_types(out / "model.onnx") and error(model, out) < 1e-4
    (file,) = (out / name for name in summary["calibration_sets"])
    if target == "rknn-rk3588":
        found = np.array([np.load(file.parent / line) for line in file.read_text().splitlines()])
    else:
        found = np.load(file).transpose(0, 3, 1, 2)[:, None] if target == "hailo8" else np.load(file)
    expected = np.abs(images(10, seed=0)["image"][[0, 1, 2, 3, 5, 6, 7, 8, 4, 9]])
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("flags", "change", "message"),
    [
        (["-t", "nnapi", "--precision", "int8"], None, "needs samples"),
        (["-t", "nnapi", "--precision", "int8", "-i", "data.npy"], lambda x: x[:3], "too few samples"),
        (["-t", "nnapi", "--precision", "int8", "-i", "data.npy"], lambda x: x[..., :9], "has the shape"),
        (["-t", "nnapi", "--precision", "int8", "-i", "data.npy"], lambda x: x * np.nan, "NaN"),
        (["-t", "nnapi", "--precision", "int16", "-i", "data.npy"], lambda x: x, "has no int16"),
        (["-t", "opencv-4.6", "--precision", "int8", "-i", "data.npy"], lambda x: x, "has no int8"),
    ],
)
def test_bad_requests_name_their_cause(onnxfit, tmp_path, flags, change, message):
    if change:
        np.save(tmp_path / "data.npy", change(images(5, seed=0)["image"]))
    assert message in onnxfit("fit", detectors.save(residual, tmp_path), *flags, "-o", "out", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_tensor_of_few_elements_gets_room_for_new_samples(quantize, tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[1,2] x, float[2,2] W) => (float[1,2] y) { y = Gemm(x, W) }")
    stacks = {"x": np.random.default_rng(0).normal(size=(10, 1, 2)).astype("f4")}
    quantize(model, "nnapi", stacks=stacks)
    assert error(model, tmp_path / "out", {"x": 1.3 * stacks["x"]}) < 0.02


def test_the_sensitive_tensor_of_a_classifier_with_two_scores_is_widened(quantize, tmp_path):
    def classifier(net):
        x = with_offset(net, stride=8, length=30, culprit_at=11)
        return [net.op("Gemm", net.op("Flatten", net.op("GlobalAveragePool", x)), net.rng.normal(size=(8, 2)))]

    quantize(detectors.save(classifier, tmp_path), "qnn-htp", "--max-error", "99")
    graph = onnx.load(tmp_path / "out" / "model.onnx").graph
    constants = {tensor.name: tensor.data_type for tensor in graph.initializer}
    culprit = next(node.output[0] for node in graph.node if node.name == "culprit")
    assert [constants[node.input[2]] for node in graph.node if node.input[0] == culprit] == [onnx.TensorProto.UINT16]
