"""Transposes move through other operators and cancel, or go into weights, where that gains something."""

import random

import onnxfit as api
import pytest
from support import assert_same_results, op_types, save_model

LAST = "Transpose<perm = [0,2,3,1]>"
FIRST = "Transpose<perm = [0,3,1,2]>"
CONSTANTS = """int64[8] pads = {0,1,0,0,0,1,2,0}, int64[2] hw = {1,2}, int64[1] channel = {-1}, int64[1] one = {1},
    int64[1] end = {99}, float[4] twice = {1,2,2,1}, int64[4] vector = {-1,1,1,4}, int64[2] flat = {-1,144},
    int64[4] repeats = {1,2,1,1}, int64[4] order = {3,0,2,2}, int64[2] halves = {2,2}, float step = {0.1},
    float root = {1.4142135}, float unit = {1}, float half = {0.5}, float two = {2}, float eps = {0.001}"""

# Each gives h from t, with four channels last.
STEPS = {
    "bias": "a = Add(t, B)  h = Elu(a)",
    "pad": 'h = Pad<mode = "edge">(t, pads)',
    "crop": "h = Slice(t, one, end, one)",
    "resize": 'h = Resize(t, "", twice)',
    "tile": "h = Tile(t, repeats)",
    "shuffle": "h = Gather<axis = 3>(t, order)",
    "split": "a, b = Split<axis = -1>(t, halves)  r = Relu(a)  h = Concat<axis = 3>(b, r)",
    "softmax": "h = Softmax(t)",
    "prelu": "h = PRelu(t, B)",
    "channel gate": "m = ReduceMax<axes = [3]>(t)  h = Mul(t, m)",
    "squeeze and excite": """m = ReduceMean<axes = [1,2], keepdims = 0>(t)  v = Reshape(m, vector)  s = Sigmoid(v)
        h = Mul(t, s)""",
    "residual": f"u = {FIRST}(t)  k = Conv(u, V)  w = {LAST}(k)  h = Add(w, t)",
    "gelu": "a = Div(t, root)  e = Erf(a)  p = Add(e, unit)  m = Mul(t, p)  h = Mul(m, half)",
}


def graph(nodes, output="float[N,4,?,?] y"):
    return f"""(float[N,4,6,6] x, float[4,4,1,1] W, float[4,4,1,1] V, float[4] B, float[144,5] D) => ({output})
        <{CONSTANTS}> {{ c = Conv(x, W)  t = {LAST}(c)  {nodes} }}"""


def between_convs(nodes):
    return graph(f"{nodes}  f = {FIRST}(h)  y = Conv(f, V)")


@pytest.fixture
def fit(tmp_path):
    """Returns the operators of the source and of the fitted model, whose results are checked."""

    def run(text, **options):
        source = save_model(tmp_path / "source.onnx", text)
        api.fit(source, tmp_path / "out", **options)
        assert_same_results(source, tmp_path / "out")
        return op_types(source), op_types(tmp_path / "out" / "model.onnx")

    return run


def test_a_transpose_of_axes_of_size_1_is_not_worth_moving(fit):
    before, after = fit(
        "(float[4,6,1] x) => (float[4,6,6] y) { a = Tanh(x)  t = Transpose<perm = [0,2,1]>(a)  y = MatMul(x, t) }",
        target="qnn-htp",
    )
    assert after == before


@pytest.mark.parametrize("name", STEPS)
def test_transposes_meet_and_cancel(fit, name):
    _, after = fit(between_convs(STEPS[name]), deny=["Transpose"])
    assert "Transpose" not in after
    assert after.count("Gather") == (name == "shuffle")


def test_they_go_where_the_target_takes_them_too_and_its_patterns_stay(fit):
    before, after = fit(between_convs(STEPS["gelu"]), target="qnn-htp", dims={"N": 3})
    assert after == [op for op in before if op != "Transpose"]


def test_a_flattened_image_meets_reordered_weights(fit):
    text = graph("r = Relu(t)  f = Reshape(r, flat)  y = MatMul(f, D)", "float[N,5] y")
    _, after = fit(text, target="nnapi", dims={"N": 3})
    assert after == ["Conv", "Relu", "Reshape", "MatMul"]


QUANTIZED = "q = QuantizeLinear(t, step)  d = DequantizeLinear(q, step)  r = Relu(d)  p = QuantizeLinear(r, step)"
NORM = """m = ReduceMean<axes = [-1]>(t)  d = Sub(t, m)  q = Pow(d, two)  v = ReduceMean<axes = [-1]>(q)
    u = Add(v, eps)  s = Sqrt(u)  n = Div(d, s)  h = Mul(n, B)"""


@pytest.mark.parametrize(
    "text",
    [
        graph("y = Relu(t)", "float[N,6,6,4] y"),
        graph('a = Resize(t, "", twice)  y = Relu(a)', "float[N,12,12,4] y"),
        between_convs(f"{QUANTIZED}  h = DequantizeLinear(p, step)"),
        between_convs(NORM),
    ],
    ids=["no partner", "a larger one", "quantized", "a norm"],
)
def test_nothing_moves_without_a_gain_or_through_a_pattern(fit, text):
    before, after = fit(text, deny=["Tan"])
    assert after == before


def test_no_node_becomes_illegal(fit):
    # TIDL has Softmax only along the last two axes.
    before, after = fit(between_convs(STEPS["softmax"]), target="tidl", dims={"N": 3})
    assert after == before


def test_the_transposes_of_neighbouring_rewrites_cancel(fit):
    text = """(float[1,3,4,5] x, float[3,3,1,1] W) => (float[1,3,4,5] y) {
        a = Softmax<axis = 1>(x)  r = Tanh(a)  y = Softmax<axis = 1>(r) }"""
    _, after = fit(text, opset=11)
    assert after.count("Transpose") <= 2


@pytest.mark.parametrize("seed", range(20))
def test_random_orders_of_axes(fit, seed):
    rng = random.Random(seed)
    names, nodes = ["x"], []
    for i in range(12):
        a, b, axis = rng.choice(names[-3:]), rng.choice(names), rng.randrange(-3, 3)
        choices = [f"Transpose<perm = {rng.sample(range(3), 3)}>({a})"] * 3
        choices += [f"Add({a}, {b})", f"Mul({a}, B)", f"Tanh({a})", f"Softmax<axis = {axis}>({a})"]
        nodes.append(f"t{i} = {rng.choice(choices)}")
        if rng.random() < 0.2:
            nodes.append(f"m{i} = ReduceMax<axes = [{axis}], keepdims = {i % 2}>(t{i})  s{i} = Sub(t{i}, m{i})")
        names.append(nodes[-1].split("  ")[-1].split(" = ")[0])
    outputs = ", ".join(f"float[3,3,3] {name}" for name in {names[-1]: None, rng.choice(names[1:]): None})
    before, after = fit(f"(float[3,3,3] x, float[3] B) => ({outputs}) {{ {'  '.join(nodes)} }}")
    assert after.count("Transpose") <= before.count("Transpose")
