"""Inputs with a default value, and --value."""

import json

import numpy as np
import onnx
import onnxfit as api
import onnxruntime as ort
import pytest
from commands import picky
from support import assert_same_results, make_model, op_types, read_plan, save_model

THRESHOLD = "(float[4] x, float thr) => (bool[4] y) <float thr = {0.5}> { y = Greater(x, thr) }"
SHARED = """(float[1,2,1,2] x, float[1,2,1,1] gain) => (float[1,2,1,2] y) <float[1,2,1,1] gain = {2, 3}> {
    a = Mul(x, gain)  b = Erf(a)  y = Add(b, gain) }"""
RESHAPED = """(float[2,6] x, int64[2] shape, float gain) => (float[?,?] y) <int64[2] shape = {3, 4}, float gain = {2}> {
    a = Reshape(x, shape)  y = Mul(a, gain) }"""
X = np.array([0.1, 0.4, 0.6, 0.9], "f4")


def run(path, **inputs):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    return ort.InferenceSession(str(path), options).run(None, inputs)[0]


def optional(path):
    graph = onnx.load(path).graph
    return sorted({value.name for value in graph.input} & {tensor.name for tensor in graph.initializer})


def list_weights(model):
    for tensor in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    return model


@pytest.mark.parametrize("flags", [[], ["--deny", "Greater"], ["--shape", "4"], ["--confirm", picky("False")]])
def test_a_default_can_still_be_overridden(onnxfit, tmp_path, flags):
    model = save_model(tmp_path / "m.onnx", THRESHOLD)
    assert "Verified" in onnxfit("fit", model, "-o", "out", *flags).stdout
    assert_same_results(model, tmp_path / "out")
    assert run(tmp_path / "out/model.onnx", x=X).sum() == 2
    assert run(tmp_path / "out/model.onnx", x=X, thr=np.array(0.2, "f4")).sum() == 3
    plan = read_plan(tmp_path / "out")
    assert [[port["name"] for port in plan[key]] for key in ("inputs", "optional_inputs")] == [["x"], ["thr"]]

    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "low.npy", np.float32(0.2))
    for more, count in (([], 2), (["--input", "thr=low.npy"], 3)):
        onnxfit("run", "out", "--input", "x.npy", *more, "-o", "y.npy")
        assert np.load(tmp_path / "y.npy").sum() == count
    onnxfit("fit", model, "--input", "x.npy", "--input", "thr=low.npy", "-o", "out", *flags)
    onnxfit("verify", model, "out")


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("command", [["cut", "--end-nodes", "a"], ["fit", "--allow", "Mul", "--host-fallback"]])
def test_each_stage_carries_the_default(onnxfit, tmp_path, command, layout):
    model = save_model(tmp_path / "m.onnx", SHARED)
    onnxfit(command[0], model, *command[1:], "--boundary-layout", layout, "-o", "out")
    stages = read_plan(tmp_path / "out")["stages"]
    assert [optional(tmp_path / "out" / stage["file"]) for stage in stages] == [["gain"], ["gain"]]

    pipeline = api.Pipeline(tmp_path / "out")
    assert [tensor.name for tensor in pipeline.optional_inputs] == ["gain"]
    x = X.reshape(1, 2, 1, 2)
    for inputs in ({"x": x}, {"x": x, "gain": np.array([-1, 5], "f4").reshape(1, 2, 1, 1)}):
        np.testing.assert_allclose(pipeline.run(inputs)["y"], run(model, **inputs), rtol=1e-6)
    pipeline.replace(0, lambda given: {"a": given["x"] * given["gain"]})
    assert pipeline.check(0, {"x": x})
    with pytest.raises(api.Error, match="'gain' is float32"):
        pipeline.run({"x": x, "gain": X})


def test_a_default_keeps_its_dynamic_size_and_may_be_unused(onnxfit, tmp_path):
    text = """(float[4] x, float[N] bias, float spare) => (float[4] y) <float[1] bias = {1}, float spare = {0}> {
        y = Add(x, bias) }"""
    onnxfit("fit", save_model(tmp_path / "m.onnx", text), "-o", "out")
    inputs = {"x": X, "bias": X, "spare": np.array(1, "f4")}
    assert run(tmp_path / "out/model.onnx", **inputs).tolist() == (2 * X).tolist()
    assert api.Pipeline(tmp_path / "out").run(inputs)["y"].tolist() == (2 * X).tolist()


def test_only_the_default_that_the_target_needs_becomes_a_constant(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", RESHAPED)
    (forecast,) = json.loads(onnxfit("check", model, "-t", "nnapi", "--json", status=1).stdout)["reports"]
    report = json.loads(onnxfit("fit", model, "-t", "nnapi", "-o", "out", "--json").stdout)
    (note,) = [note for note in report["notes"] if "as a constant" in note]
    assert "'shape'" in note and note in forecast["notes"] and note in (tmp_path / "out/report.html").read_text()
    assert read_plan(tmp_path / "out")["pinned_defaults"] == ["shape"]
    assert optional(tmp_path / "out/model.onnx") == ["gain"]
    assert_same_results(model, tmp_path / "out")
    with pytest.raises(api.Error, match="fixed at its default"):
        api.Pipeline(tmp_path / "out").run({"x": np.ones((2, 6), "f4"), "shape": np.array([4, 3])})


@pytest.mark.parametrize("flags", [["-t", "mlpack"], ["--opset", "8"]])
def test_a_target_without_optional_inputs_gets_constants(onnxfit, tmp_path, flags):
    text = "(float[1,4] x, float gain) => (float[1,4] y) <float gain = {2}> { y = Mul(x, gain) }"
    assert "'gain'" in onnxfit("fit", save_model(tmp_path / "m.onnx", text), *flags, "-o", "out").stdout
    assert read_plan(tmp_path / "out")["pinned_defaults"] == ["gain"]


def test_value_pins_a_default(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", THRESHOLD)
    printed = onnxfit("fit", model, "--value", "thr=0.2", "-o", "out").stdout
    assert "Verified" in printed and "default value of 'thr'" in printed
    assert (optional(tmp_path / "out/model.onnx"), run(tmp_path / "out/model.onnx", x=X).sum()) == ([], 3)
    assert read_plan(tmp_path / "out")["pinned_values"] == {"thr": [0.2]}
    onnxfit("verify", model, "out")


def test_listed_weights_are_weights(onnxfit, tmp_path):
    text = """(float[1,2,4,4] x, float[2,2,1,1] W, float[2,1,1] Gain) => (float[1,2,4,4] y) {
        a = Conv(x, W)  y = Mul(a, Gain) }"""
    onnxfit("fit", save_model(tmp_path / "plain.onnx", text), "-o", "plain")
    onnx.save(list_weights(make_model(text)), tmp_path / "listed.onnx")
    onnxfit("fit", "listed.onnx", "-o", "listed")
    assert (tmp_path / "listed/model.onnx").read_bytes() == (tmp_path / "plain/model.onnx").read_bytes()
    assert op_types(tmp_path / "listed/model.onnx") == ["Conv"]


def test_an_adapter_beside_unlisted_weights_is_a_default(onnxfit, tmp_path):
    text = """(float[1,4] x, float[4,4] W, float[4,1] down) => (float[1,4] y) <float[4,1] down = {0,0,0,0}> {
        a = MatMul(x, W)  b = MatMul(x, down)  y = Add(a, b) }"""
    onnxfit("fit", save_model(tmp_path / "m.onnx", text), "-o", "out")
    assert optional(tmp_path / "out/model.onnx") == ["down"]


@pytest.mark.parametrize(("kind", "seed"), [("int64", 2**53 + 1), ("int64", 1 - 2**63), ("uint64", 2**64 - 1)])
def test_value_keeps_all_64_bits(onnxfit, tmp_path, kind, seed):
    text = f"({kind}[1] x, {kind}[1] seed) => ({kind}[2] y) {{ y = Concat<axis=0>(x, seed) }}"
    model = save_model(tmp_path / "m.onnx", text)
    assert f"seed={seed}" in onnxfit("check", model, "--deny", "Erf", "--value", f"seed={seed}").stdout
    onnxfit("fit", model, "--value", f"seed={seed}", "-o", "out")
    onnxfit("verify", model, "out")
    x = np.zeros(1, kind)
    results = [api.fit(model, values=given) for given in ({"seed": seed}, {"seed": x + seed}, f"seed={seed}")]
    for folder in (tmp_path / "out", *(result.folder for result in results)):
        assert run(folder / "model.onnx", x=x).tolist() == [0, seed]
        assert read_plan(folder)["pinned_values"] == {"seed": [seed]}
    pipeline = api.Pipeline(tmp_path / "out")
    assert pipeline.run({"x": x, "seed": x + seed})["y"].tolist() == [0, seed]
    with pytest.raises(api.Error, match="another value"):
        pipeline.run({"x": x, "seed": x + (seed - 1)})


@pytest.mark.parametrize(
    ("kind", "number"),
    [("int64", 2**63), ("int64", -(2**63) - 1), ("uint64", 2**64), ("uint8", -1), ("bool", 2), ("float16", 70000)],
)
def test_value_refuses_what_the_type_cannot_hold(onnxfit, tmp_path, kind, number):
    model = save_model(tmp_path / "m.onnx", f"({kind}[1] v) => ({kind}[1] y) {{ y = Identity(v) }}")
    assert f"cannot hold {number}" in onnxfit("fit", model, "--value", f"v={number}", "-o", "out", status=2).stderr
