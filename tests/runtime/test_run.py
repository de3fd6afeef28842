"""onnxfit run, the plan's contract, and the example of a replaced stage."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import ONNXFIT, ROOT, make_inputs, read_plan, run_ort, save_model

SIGNATURE = "(float[N,3,4,5] x, float[3,3,1,1] W) => (float[N,3,4,5] y, float[N,3,4,5] a)"
ARRANGEMENTS = {
    "host device": "{ a = Erf(x)  y = Conv(a, W) }",
    "device host": "{ a = Conv(x, W)  b = Erf(a)  y = Add(b, x) }",
    "device host device": "{ a = Conv(x, W)  b = Erf(a)  c = Conv(b, W)  y = Add(c, a) }",
    "device": "{ a = Conv(x, W)  y = Relu(a) }",
}


def fit(onnxfit, folder, arrangement="device host", *flags):
    model = save_model(folder / "model.onnx", SIGNATURE + ARRANGEMENTS[arrangement])
    onnxfit("fit", model, "--allow", "Conv,Add,Relu", "--host-fallback", *flags, "-o", "out")
    np.savez(folder / "in.npz", **make_inputs(model))
    return model


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_run_matches_the_original(onnxfit, tmp_path, arrangement, layout):
    model = fit(onnxfit, tmp_path, arrangement, "--boundary-layout", layout)
    stages = read_plan(tmp_path / "out")["stages"]
    assert [stage["place"] for stage in stages] == arrangement.split()
    table = onnxfit("run", "out", "--input", "in.npz", "-o", "y.npz", "--repeat", 2).stdout
    assert all(stage["file"] in table for stage in stages)
    results = np.load(tmp_path / "y.npz")
    for name, expected in run_ort(model, make_inputs(model)).items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-4, atol=1e-5)
    onnxfit("verify", model, "out")


def test_nhwc_changes_the_host_file_and_leaves_the_device_file_for_its_compiler(onnxfit, tmp_path):
    model = fit(onnxfit, tmp_path, "device host", "--boundary-layout", "nhwc")
    device, host = read_plan(tmp_path / "out")["stages"]
    assert device["outputs"] == [{"name": "a", "type": "float32", "shape": ["N", 4, 5, 3], "layout": "nhwc"}]
    assert [port["layout"] for port in host["inputs"]] == ["onnx", "nhwc"]
    inputs = make_inputs(model)
    from_npu = run_ort(tmp_path / "out" / device["file"], inputs)["a"].transpose(0, 2, 3, 1)
    result = run_ort(tmp_path / "out" / host["file"], inputs | {"a": from_npu})["y"]
    np.testing.assert_allclose(result, run_ort(model, inputs)["y"], rtol=1e-5, atol=1e-6)


def test_a_damaged_plan_is_named(onnxfit, tmp_path):
    fit(onnxfit, tmp_path)
    path = tmp_path / "out" / "plan.json"
    sound = path.read_text()

    def changed(change):
        plan = json.loads(sound)
        change(plan)
        return json.dumps(plan)

    for text, words in [
        (sound[:100], "not valid JSON"),
        ("[]", "must be an object"),
        ("[" * 100, "nested"),
        (changed(lambda p: p.update(format=2)), "format 2"),
        (changed(lambda p: p.update(stages=[])), "stages must be"),
        (changed(lambda p: p["stages"][0].pop("file")), "stages[0].file is missing"),
        (changed(lambda p: p["stages"][1].update(place="npu")), "stages[1].place"),
        (changed(lambda p: p["stages"][0].update(file="../model.onnx")), "'../model.onnx'"),
        (changed(lambda p: p["stages"].reverse()), "needs 'a'"),
        (changed(lambda p: p["stages"][1]["inputs"].reverse()), "its input 0 is 'x', not 'a'"),
        (changed(lambda p: p["stages"][1]["inputs"][1].update(type="int8")), "needs 'a' as int8"),
        (changed(lambda p: p["stages"][1]["inputs"][1].update(layout="nhwc")), "needs 'a' as"),
        (changed(lambda p: p["stages"][0]["inputs"][0].update(shape=[-1])), "stages[0].inputs[0].shape[0]"),
    ]:
        path.write_text(text)
        message = onnxfit("run", "out", "--input", "in.npz", status=2).stderr
        assert words in message
        assert "plan.json" in message


def test_a_missing_or_changed_stage_is_named(onnxfit, tmp_path):
    fit(onnxfit, tmp_path)
    path = tmp_path / "out" / "1-host.onnx"
    stage = onnx.load(path)
    stage.graph.input[1].type.tensor_type.shape.dim[1].dim_value = 7
    onnx.save(stage, path)
    assert "'a' is float32[N,7,4,5]" in onnxfit("run", "out", "--input", "in.npz", status=2).stderr
    path.unlink()
    assert "1-host.onnx" in onnxfit("run", "out", "--input", "in.npz", status=2).stderr
    path.symlink_to(tmp_path / "in.npz")
    assert "outside the folder" in onnxfit("run", "out", "--input", "in.npz", status=2).stderr


def test_a_wrong_input_or_runtime_is_named(onnxfit, tmp_path):
    fit(onnxfit, tmp_path)
    for array in (np.zeros((1, 3, 4, 6), "f4"), np.zeros((3, 4, 5), "f4"), np.zeros((1, 3, 4, 5), "f8")):
        np.save(tmp_path / "x.npy", array)
        message = onnxfit("run", "out", "--input", "x=x.npy", "-o", "y.npz", status=2).stderr
        assert "'x'" in message
        assert "float32[N,3,4,5]" in message
    assert "'x'" in onnxfit("run", "out", "-o", "y.npz", status=2).stderr
    for flag, name in (("--provider", "Abacus"), ("--ort-library", "./absent.so")):
        assert name in onnxfit("run", "out", "--input", "in.npz", flag, name, "-o", "y.npz", status=2).stderr
    assert not (tmp_path / "y.npz").exists()


def test_an_output_that_is_no_tensor_comes_in_parts(onnxfit, tmp_path):
    text = """(float[2,2] x) => (seq(map(int64, float)) y) {
        a = MatMul(x, x)  y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(a) }"""
    onnxfit("cut", save_model(tmp_path / "m.onnx", text, domains={"ai.onnx.ml": 1}), "--end-nodes", "a", "-o", "out")
    np.save(tmp_path / "x.npy", 2 * np.eye(2, dtype="f4"))
    onnxfit("run", "out", "--input", "x=x.npy", "-o", "y.npz")
    results = np.load(tmp_path / "y.npz")
    assert (results["y"].tolist(), results["y.keys"].tolist()) == ([[4, 0], [0, 4]], [7, 9])


def test_the_example_replaces_a_stage(onnxfit, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/replaced_stage/make_detector.py", tmp_path / "d.onnx"], check=True)
    onnxfit("fit", "d.onnx", "--target", "hailo8", "-o", "out")
    printed = subprocess.check_output([ONNXFIT.with_name("replaced_stage"), tmp_path / "out"], text=True)
    assert "matches" in printed
    assert printed.count("Last score") == 5


def test_run_says_when_the_result_was_not_verified(onnxfit, tmp_path):
    def verdict():
        done = onnxfit("run", "out", "--input", "in.npz", "--json")
        return json.loads(done.stdout)["verification"]["status"], "Not verified" in done.stderr

    fit(onnxfit, tmp_path)
    assert verdict() == ("matches", False)
    fit(onnxfit, tmp_path, "device host", "--no-verify")
    assert verdict() == ("not_verified", True)
    plan = read_plan(tmp_path / "out")
    assert plan.pop("verification") == {"status": "not_verified", "summary": "verification was turned off"}
    (tmp_path / "out" / "plan.json").write_text(json.dumps(plan))
    assert verdict() == ("not_recorded", True)
