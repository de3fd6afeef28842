"""onnxfit cut."""

import json

import onnx
import pytest
from support import ROOT, assert_same_results, op_types, read_plan, save_model

RESIDUAL = """(float[N,4] x, float[4,4] W) => (float[N,4] y) {
    [two] k = Constant<value_float = 2.0>()
    [scale] a = Mul(x, k)
    [first] b = MatMul(a, W)
    [relu] c = Relu(b)
    [second] d = MatMul(c, W)
    [add] e = Add(d, b)
    [last] y = Div(e, k)
}"""

BRANCHING = """(float[2,4] x, bool flag, float[2,4] W) => (float[2,4] y) {
    [first] a = local.Twice(x)
    [choice] y = If(flag) <
        then_branch = yes () => (float[2,4] p) { [inner] p = Add(a, W) },
        else_branch = no () => (float[2,4] q) { q = Neg(a) }>
}
<domain: "local", opset_import: ["" : 17]>
Twice (t) => (u) { [doubling] u = Add(t, t) }"""


@pytest.fixture
def residual(tmp_path):
    return save_model(tmp_path / "residual.onnx", RESIDUAL)


def parts(folder):
    stages = read_plan(folder)["stages"]
    return [(stage["place"], [node.name for node in onnx.load(folder / stage["file"]).graph.node]) for stage in stages]


@pytest.mark.parametrize(("start", "end"), [("first", "add"), ("a", "e")])
def test_three_parts_with_unchanged_nodes(onnxfit, tmp_path, residual, start, end):
    onnxfit("cut", residual, "--start-nodes", start, "--end-nodes", end, "-o", "out")
    out = tmp_path / "out"
    middle = ["first", "relu", "second", "add"]
    assert parts(out) == [("host", ["two", "scale"]), ("device", middle), ("host", ["two", "last"])]
    stage = read_plan(out)["stages"][1]
    assert (stage["start_nodes"], stage["end_nodes"]) == (["first"], ["add"])
    assert stage["inputs"] == [{"name": "a", "type": "float32", "shape": ["N", 4], "layout": "onnx"}]
    original, part = onnx.load(residual), onnx.load(out / stage["file"])
    assert list(map(onnx.helper.printable_node, part.graph.node)) == list(
        map(onnx.helper.printable_node, original.graph.node[2:6])
    )
    assert part.opset_import == original.opset_import
    assert_same_results(residual, out)


def test_a_part_that_would_be_empty_is_left_out(onnxfit, tmp_path, residual):
    for flags, places in ((["--start-nodes", "last"], 2), (["--end-nodes", "scale"], 2), (["--end-nodes", "y"], 1)):
        onnxfit("cut", residual, *flags, "-o", "out")
        assert len(parts(tmp_path / "out")) == places
        assert_same_results(residual, tmp_path / "out")


def test_ends_come_in_the_order_given(onnxfit, tmp_path, residual):
    onnxfit("cut", residual, "--end-nodes", "second", "first", "relu", "-o", "out")
    assert [port["name"] for port in read_plan(tmp_path / "out")["stages"][0]["outputs"]] == ["d", "b", "c"]
    assert_same_results(residual, tmp_path / "out")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--end-nodes", "second"], "'b' still crosses at the end"),
        (["--start-nodes", "second"], "'b' still crosses at the start"),
        (["--end-nodes", "secnod"], "did you mean 'second'"),
        (["--start-nodes", "add", "--end-nodes", "first"], "'first' does not come after any start"),
        (["--start-nodes", "first", "last", "--end-nodes", "add"], "'last' does not come before any end"),
        (["--end-nodes", "x"], "'x' is an input"),
        (["--end-nodes", "W"], "'W' is a constant"),
        (["--start-nodes", "two"], "'two' depends on constants alone"),
    ],
)
def test_a_bad_cut_is_explained(onnxfit, tmp_path, residual, flags, words):
    assert words in onnxfit("cut", residual, *flags, "-o", "out", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_captures_and_functions_survive(onnxfit, tmp_path):
    model = save_model(tmp_path / "branching.onnx", BRANCHING, domains={"local": 1})
    onnxfit("cut", model, "--end-nodes", "first", "-o", "out")
    assert op_types(tmp_path / "out" / "0-device.onnx") == ["Twice", "Add"]
    assert not onnx.load(tmp_path / "out" / "1-host.onnx").functions
    assert_same_results(model, tmp_path / "out")
    for name, words in (("inner", "body of If 'choice'"), ("q", "body of If"), ("doubling", "inside the function")):
        assert words in onnxfit("cut", model, "--end-nodes", name, "-o", "out", status=2).stderr


def test_an_odd_interface_survives(onnxfit, tmp_path):
    text = """(float[4] x, float[2] unused, float[4] W) => (float[4] a, float[4] x, float[4] k, float[4] y) {
        k = Neg(W)  a = Add(x, k)  b = Relu(a)  y = Mul(b, k) }"""
    model = save_model(tmp_path / "odd.onnx", text)
    onnxfit("cut", model, "--start-nodes", "a", "--end-nodes", "b", "-o", "out")
    assert_same_results(model, tmp_path / "out")


def test_only_an_input_that_bypasses_the_start_is_a_missed_branch(onnxfit, tmp_path):
    text = "(float[4] x, float[4] mask) => (float[4] y) {{ a = Neg(x)  b = Relu(a)  y = Mul(b, {}) }}"
    onnxfit("cut", save_model(tmp_path / "m.onnx", text.format("mask")), "--start-nodes", "a", "-o", "out")
    assert [port["name"] for port in read_plan(tmp_path / "out")["stages"][1]["inputs"]] == ["a", "mask"]
    model = save_model(tmp_path / "m.onnx", text.format("x"))
    assert "'x' still crosses" in onnxfit("cut", model, "--start-nodes", "a", "-o", "out", status=2).stderr


def test_a_cut_through_a_quantized_group_is_noted(onnxfit, tmp_path):
    text = """(float[4] x) => (float[4] y) <float s = {0.5}> {
        a = Relu(x)  q = QuantizeLinear(a, s)  y = DequantizeLinear(q, s) }"""
    model = save_model(tmp_path / "qdq.onnx", text)
    assert "from its quantization" in onnxfit("cut", model, "--end-nodes", "a", "-o", "out").stdout
    assert "from its quantization" not in onnxfit("cut", model, "--end-nodes", "q", "-o", "out").stdout


def test_the_stages_share_the_models_work(onnxfit):
    model = ROOT / "examples" / "segmenter.onnx"
    whole = json.loads(onnxfit("check", model, "--deny", "Erf", "--json").stdout)["reports"][0]["as_is"]
    parts = json.loads(onnxfit("cut", model, "--end-nodes", "stem/act", "--no-verify", "-o", "out", "--json").stdout)
    stem = 8 * 32 * 32 * 3 * 3 * 3
    assert [stage["multiply_adds"] for stage in parts["stages"]] == [stem, whole["multiply_adds"] - stem]
