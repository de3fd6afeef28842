import json
import runpy

import numpy as np
import onnx
import pytest
from support import ROOT, assert_same_results, op_types, read_plan, save_model

EXAMPLE = ROOT / "examples" / "segmenter.onnx"
SPLIT = "(float[40,40] x, float[40,40] W) => (float y) { a = MatMul(x, W)  b = Softmax(a)  y = Det(b) }"
TWO_INPUTS = "(float[N,4] x, int64 rate) => (float[N,4] y) { r = Cast<to = 1>(rate)  a = Mul(x, r)  y = Abs(a) }"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_example_is_what_its_script_makes():
    made = runpy.run_path(ROOT / "examples" / "make_segmenter.py")["segmenter"]()
    assert onnx.load(EXAMPLE) == made


def test_the_example_fits_whole_and_the_same_each_time(onnxfit, tmp_path):
    assert "Verified" in onnxfit("fit", EXAMPLE, "--target", "nnapi", "-o", "out").stdout
    first = contents(tmp_path / "out")
    assert sorted(first) == ["model.onnx", "plan.json", "report.html"]
    assert not {"HardSwish", "HardSigmoid", "ConvTranspose"} & set(op_types(tmp_path / "out" / "model.onnx"))
    assert_same_results(EXAMPLE, tmp_path / "out")

    assert onnxfit("fit", EXAMPLE, "--target", "nnapi", "-o", "out", "--quiet").stdout == ""
    onnxfit("fit", EXAMPLE, "--target", "nnapi", "-o", "elsewhere")
    assert contents(tmp_path / "out") == contents(tmp_path / "elsewhere") == first


def test_without_a_target_it_cleans_up(onnxfit, tmp_path):
    report = json.loads(onnxfit("fit", EXAMPLE, "-o", "out", "--json").stdout)
    assert (report["target"]["name"], report["verification"]["status"]) == ("onnx", "matches")
    ops = op_types(tmp_path / "out" / "model.onnx")
    assert "BatchNormalization" not in ops and "HardSwish" in ops


def test_a_refusal_names_nodes_and_routes_and_keeps_the_earlier_result(onnxfit, tmp_path):
    onnxfit("fit", EXAMPLE, "-o", "out", "--no-verify")
    earlier = contents(tmp_path / "out")
    done = onnxfit("fit", save_model(tmp_path / "m.onnx", SPLIT), "--allow", "Relu", "-o", "out", status=1)
    assert done.stdout == ""
    for part in ("Nothing was written", "MatMul", "Det", "at 'b'", "tried "):
        assert part in done.stderr
    assert contents(tmp_path / "out") == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "out"]


def test_a_refusal_for_dynamic_sizes_names_the_flag(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[N,4] x) => (float[N,4] y) { y = Relu(x) }")
    assert "--shape x=N,4" in " ".join(onnxfit("fit", model, "-t", "nnapi", "-o", "out", status=1).stderr.split())


def test_only_device_stages_take_the_targets_opset(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", SPLIT)
    onnxfit("fit", model, "--opset", "9", "--host-fallback", "-o", "out")
    opsets = [onnx.load(tmp_path / "out" / f).opset_import[0].version for f in ("0-device.onnx", "1-host.onnx")]
    assert opsets[0] == 9 and opsets[1] >= 11
    assert_same_results(model, tmp_path / "out", tolerance=1e-2)


def test_what_is_not_verified_is_written_and_said(onnxfit, tmp_path):
    text = "(float[2] x) => (float[2] y) { a = Abs(x)  y = vendor.Magic(a) }"
    model = save_model(tmp_path / "m.onnx", text, domains={"vendor": 1})
    assert "Not verified" in onnxfit("fit", model, "-o", "out").stdout
    assert "Not verified" in onnxfit("fit", model, "-o", "out", "--quiet").stderr
    assert "Not verified" in onnxfit("verify", model, "out", status=2).stderr
    assert "Not verified" in onnxfit("fit", EXAMPLE, "--no-verify", "-o", "out").stdout


def test_a_kernel_that_swallows_nan_inside_the_original_is_no_fault(onnxfit, tmp_path):
    # ONNX Runtime's Erf of NaN is 1, and the product is NaN either way.
    text = (
        "(float[64] x) => (float[64] y) <float one = {1}> { r = Sqrt(x)  e = Erf(r)  s = Add(e, one)  y = Mul(r, s) }"
    )
    assert "Verified" in onnxfit("fit", save_model(tmp_path / "m.onnx", text), "--deny", "Erf", "-o", "out").stdout


def test_a_sample_on_which_the_originals_result_is_arbitrary_does_not_count(onnxfit, tmp_path):
    # For n = 0, ONNX Runtime leaves the axis unreduced.
    text = "(float[n,4] x) => (float[4] y) <int64[1] axis = {-2}> { y = ReduceLogSumExp<keepdims = 0>(x, axis) }"
    path = save_model(tmp_path / "m.onnx", text, opset=18)
    assert "Verified" in onnxfit("fit", path, "--deny", "ReduceLogSumExp", "-o", "out").stdout


def test_tiny_probabilities_pass_until_an_output_scales_their_error_up(onnxfit, tmp_path):
    text = "(float[1,8] x) => (float[1,8] y) <float k = {14}> { a = Sub(x, k)  s = Sigmoid(a)  %s }"
    quiet = save_model(tmp_path / "quiet.onnx", text % "y = Identity(s)")
    assert "Verified" in onnxfit("fit", quiet, "--deny", "Sigmoid", "-o", "out").stdout
    scaled = save_model(tmp_path / "scaled.onnx", text % "n = ReduceSum(s)  y = Div(s, n)")
    assert "Results differ" in onnxfit("fit", scaled, "--deny", "Sigmoid", "-o", "out", status=1).stderr


def test_rewrites_around_a_custom_operator_are_verified_alone(onnxfit, tmp_path):
    text = """(float[n,2] x) => (float[n,2] y) <float[n,2] m> {
        a = Abs(x)  same = Identity(a)  m = vendor.Magic(same)  y = Softsign(m) }"""
    model = save_model(tmp_path / "m.onnx", text, domains={"vendor": 1})
    assert "Verified" in onnxfit("fit", model, "--deny", "Abs,Softsign", "-o", "out").stdout
    assert "rewritten regions match" in onnxfit("verify", model, "out").stdout


@pytest.mark.parametrize("folder", ["m.onnx", ".", "notes", "out"])
def test_the_users_files_are_never_replaced(onnxfit, tmp_path, folder):
    onnxfit("fit", save_model(tmp_path / "m.onnx", SPLIT), "-o", "out", "--no-verify")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "todo.txt").write_text("keep")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    onnxfit("fit", "out/model.onnx", "-o", folder, status=2)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_verify_recalls_a_folders_pins(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", TWO_INPUTS)
    onnxfit("fit", model, "--value", "rate=7", "--dim", "N=5", "-o", "out")
    assert [port["name"] for port in read_plan(tmp_path / "out")["inputs"]] == ["x"]
    onnxfit("verify", model, "out")
    onnxfit("verify", model, "out/model.onnx", "--value", "rate=7")
    assert "Results differ" in onnxfit("verify", model, "out/model.onnx", "--value", "rate=8", status=1).stdout


@pytest.mark.parametrize("file", ["0-device.onnx", "model.onnx"])
def test_verify_covers_the_stages_and_the_whole_model(onnxfit, tmp_path, file):
    onnxfit("cut", EXAMPLE, "--end-nodes", "head/skip", "--boundary-layout", "nhwc", "-o", "out")
    onnxfit("verify", EXAMPLE, "out")
    model = onnx.load(tmp_path / "out" / file)
    next(node for node in model.graph.node if node.op_type == "Add").op_type = "Sub"
    onnx.save(model, tmp_path / "out" / file)
    assert json.loads(onnxfit("verify", EXAMPLE, "out", "--json", status=1).stdout)["status"] == "differs"


@pytest.mark.parametrize("sample", ["image=a=b.npy", "a=b.npy", "image:a=b.npy", "named.npz", "bare.npz"])
def test_samples_give_the_ranges_at_a_cut(onnxfit, tmp_path, sample):
    model = save_model(tmp_path / "m.onnx", "(float[3] image) => (float[3] y) { a = Neg(image)  y = Abs(a) }")
    data = np.array([-5, 1, 2], np.float32)
    np.save(tmp_path / "a=b.npy", data)
    np.savez(tmp_path / "named.npz", image=data, label=1)
    np.savez(tmp_path / "bare.npz", data)
    report = json.loads(onnxfit("cut", "--input", sample, "--end-nodes", "a", model, "-o", "out", "--json").stdout)
    assert [(boundary["name"], boundary["range"]) for boundary in report["boundaries"]] == [("a", [-2, 5])]


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(["rates=d.npy"], "did you mean 'rate'"), (["d.npy"], "which"), (["x=d.npy"] * 2, "twice"), (["d.npz"], "'z'")],
)
def test_samples_for_no_input_are_refused(onnxfit, tmp_path, samples, cause):
    np.save(tmp_path / "d.npy", np.ones((1, 4), np.float32))
    np.savez(tmp_path / "d.npz", z=1)
    flags = [word for sample in samples for word in ("--input", sample)]
    assert cause in onnxfit("fit", save_model(tmp_path / "m.onnx", TWO_INPUTS), *flags, "-o", "out", status=2).stderr


def test_masked_scores_as_an_output_are_those_of_the_runtime(onnxfit, tmp_path):
    text = """(float[1,2,3,4] q, float[1,2,3,4] k, float[1,2,3,4] v) => (float[1,2,3,4] y, float[1,2,3,3] scores) {
        y, "", "", scores = Attention<is_causal = 1, qk_matmul_output_mode = 2>(q, k, v) }"""
    path = save_model(tmp_path / "model.onnx", text, opset=23)
    assert "Verified" in onnxfit("fit", path, "--deny", "Attention", "-o", "out").stdout


def test_the_profiles_boundary_layout_is_suggested_where_a_host_stage_would_gain(onnxfit):
    fit = [
        "fit",
        EXAMPLE,
        "--shape",
        "1,3,64,64",
        "--deny",
        "Sigmoid,Tanh,Exp,Softmax,Softplus",
        "--no-verify",
        "-o",
        "out",
    ]
    assert "--boundary-layout nhwc" in " ".join(onnxfit(*fit, "-t", "hailo8").stdout.split())
    assert "channels last" not in onnxfit(*fit, "-t", "hailo8", "--boundary-layout", "nhwc").stdout
    assert "channels last" not in onnxfit(*fit, "-t", "nnapi").stdout
