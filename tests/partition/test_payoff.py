"""Device stages that are not worth their crossings, or that a cut would make illegal."""

import pytest
from support import assert_same_results, op_types, read_plan, save_model

HOSTED = ("--deny", "Det", "--host-fallback")


@pytest.fixture
def stages(onnxfit, tmp_path):
    def run(text, *flags):
        source = save_model(tmp_path / "source.onnx", text)
        onnxfit("fit", source, *flags, "--no-verify", "-o", "out")
        assert_same_results(source, tmp_path / "out", tolerance=1e-3)
        return [(s["place"], op_types(tmp_path / "out" / s["file"])) for s in read_plan(tmp_path / "out")["stages"]]

    return run


def device_stages(stages):
    return [ops for place, ops in stages if place == "device"]


ISLAND = """(float[2,1] f, float[1,2] p, float[1,64] x, float[64,64] W) => (float[1,64] y) {
    a = MatMul(f, p)  d = Det(a)  e = Add(x, d)  y = MatMul(e, W) }"""


def test_a_tiny_product_gets_no_stage(stages):
    assert stages(ISLAND, *HOSTED) == [("host", ["MatMul", "Det"]), ("device", ["Add", "MatMul"])]
    assert len(device_stages(stages(ISLAND, *HOSTED, "--maximal-cut"))) == 2


def test_a_tiny_product_does_not_split_the_work_beside_it(stages):
    text = """(float[2,1] f, float[1,2] p, float[1,64] x, float[64,8] V, float[8,512] W) => (float[1,512] y) {
        a = MatMul(f, p)  d = Det(a)  b = MatMul(x, V)  e = Add(b, d)  y = MatMul(e, W) }"""
    assert device_stages(stages(text, *HOSTED)) == [["MatMul", "Add", "MatMul"]]


TWO_STAGES = """(float[16,16] x, float[16,16] V, float[16,256] W) => (float[16,256] y) {
    a = MatMul(x, V)  d = Det(a)  e = Mul(x, d)  y = MatMul(e, W) }"""


def test_a_stage_that_pays_stays(stages):
    assert len(device_stages(stages(TWO_STAGES, *HOSTED))) == 2


def test_the_profiles_costs_decide(stages, tmp_path):
    (tmp_path / "slow.toml").write_text("""format = 1\nunlisted = "allow"\n[costs]\nseconds_per_stage = 0.001
        device_multiply_adds_per_second = 1e12\nhost_multiply_adds_per_second = 1e9\ntransfer_bytes_per_second = 1e9""")
    assert len(device_stages(stages(TWO_STAGES, "--target", "slow.toml", *HOSTED))) == 1


def test_a_small_model_that_is_mostly_on_the_device_fits(stages):
    text = "(float[2,2] x) => (float y) { a = Relu(x)  y = Det(a) }"
    assert stages(text, *HOSTED) == [("device", ["Relu"]), ("host", ["Det"])]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (
            """(float[n,8] x, float[8,8] W) => (float[?,8] y) <int64[1] i = {0}, int64[1] k = {8}> {
            s = Shape(x)  n = Gather(s, i)  d = Mul(n, n)  t = Concat<axis = 0>(d, k)  a = MatMul(x, W)
            y = Resize(a, "", "", t) }""",
            ("--target", "qnn-htp"),
        ),
        (
            "(float[1,64] x, float[64,64] W) => (float[1,64] y) { a = Relu(x)  y = MatMul(a, W) }",
            ("--allow", "Relu", "--host-fallback"),
        ),
    ],
)
def test_next_to_no_work_on_the_device_is_a_refusal(onnxfit, tmp_path, text, flags):
    source = save_model(tmp_path / "source.onnx", text)
    refusal = onnxfit("fit", source, *flags, "-o", "out", status=1).stderr
    assert "not worth the crossings" in " ".join(refusal.split()) and not (tmp_path / "out").exists()
    onnxfit("fit", source, *flags, "--maximal-cut", "--no-verify", "-o", "out")


def test_a_node_that_cannot_begin_a_stage_goes_to_the_host(stages, tmp_path):
    profile = 'format = 1\nunlisted = "allow"\n[ops.Tanh]\nrequire = ["not input.graph_input"]\n'
    (tmp_path / "own.toml").write_text(profile)
    text = """(float[16,16] x, float[16,256] W) => (float[16,256] y) {
        d = Det(x)  e = Mul(x, d)  t = Tanh(e)  u = Tanh(d)  s = Add(t, u)  y = MatMul(s, W) }"""
    found = stages(text, "-t", "own.toml", *HOSTED, "--maximal-cut")
    assert found == [("host", ["Det", "Tanh"]), ("device", ["Mul", "Tanh", "Add", "MatMul"])]


def test_a_classifier_leaves_its_product_to_the_device_though_its_labels_cannot_follow(onnxfit, tmp_path):
    text = """(float[5,2] x) => (int64[5] label, float[5,3] scores) { label, scores = ai.onnx.ml.LinearClassifier<
        classlabels_ints = [0,1,2], coefficients = [1.0,2.0,-1.0,0.5,0.3,-2.0], intercepts = [0.1,0.2,0.3]>(x) }"""
    source = save_model(tmp_path / "source.onnx", text, domains={"ai.onnx.ml": 1})
    onnxfit("fit", source, "-t", "hailo8", "-o", "out")
    assert_same_results(source, tmp_path / "out")
    assert "Gemm" in op_types(tmp_path / "out" / "0-device.onnx")
