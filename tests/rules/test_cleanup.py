"""Do no harm: what a target runs stays as written, and well-known patterns stay whole without a target too."""

import json

import onnx
import pytest
from support import assert_same_results, op_types, save_model

CONSTANTS = """float root = {1.4142135}, float one = {1}, float half = {0.5},
    float two = {2}, float three = {3}, float zero = {0}, float six = {6}, float sixth = {0.16666667},
    float k = {0.3}, float small = {0.05}, float cubic = {0.044715}, float slope = {0.7978846}, float eps = {0.001},
    float[4] ones = {1,1,1,1}"""
ERF = "a = Div(x, root)  e = Erf(a)  p = Add(e, one)"
RELU6 = "a = Add(x, three)  c = Clip(a, zero, six)"
MEAN = "ReduceMean<axes = [-1]>"
NORMALIZE = f"q = Pow(d, two)  v = {MEAN}(q)  u = Add(v, eps)  s = Sqrt(u)"

# Each gives h from x.
PATTERNS = {
    "gelu": f"{ERF}  m = Mul(x, p)  h = Mul(m, half)",
    "gelu halved first": f"{ERF}  m = Mul(half, x)  h = Mul(m, p)",
    "gelu with a halved gate": f"{ERF}  m = Mul(half, p)  h = Mul(x, m)",
    "gelu divided by two": f"{ERF}  m = Mul(p, x)  h = Div(m, two)",
    "gelu by tanh": """c = Pow(x, three)  d = Mul(c, cubic)  a = Add(x, d)  b = Mul(a, slope)  t = Tanh(b)
        p = Add(t, one)  m = Mul(x, p)  h = Mul(m, half)""",
    "hard swish": f"{RELU6}  m = Mul(x, c)  h = Div(m, six)",
    "swish": "a = Mul(x, one)  s = Sigmoid(a)  h = Mul(x, s)",
    "layer norm": f"""m = {MEAN}(x)  d = Sub(x, m)  {NORMALIZE}  n = Div(d, s)  g = Mul(n, ones)  h = Add(g, B)""",
    "layer norm that subtracts twice": f"""m = {MEAN}(x)  d = Sub(x, m)  {NORMALIZE}  again = Sub(x, m)
        n = Div(again, s)  h = Mul(n, B)""",
    "rms norm": f"{NORMALIZE.replace('(d,', '(x,')}  r = Div(one, s)  n = Mul(x, r)  h = Mul(B, n)",
}


def graph(nodes):
    return f"(float[1,3,4] x, float[4,4] W, float[4] B) => (float[1,3,4] y) <{CONSTANTS}> {{ {nodes} }}"


def wiring(path):
    return [(node.op_type, list(node.input)) for node in onnx.load(path).graph.node]


@pytest.fixture
def fit(onnxfit, tmp_path):
    """Returns the source and the fitted model, whose results are checked."""

    def run(text, *flags, **options):
        source = save_model(tmp_path / "source.onnx", text, **options)
        onnxfit("fit", source, *flags, "--no-verify", "-o", "out")
        assert_same_results(source, tmp_path / "out")
        return source, tmp_path / "out" / "model.onnx"

    return run


@pytest.mark.parametrize("name", PATTERNS)
def test_without_a_target_a_pattern_stays_whole_and_the_scale_after_it_folds(fit, name):
    source, fitted = fit(graph(f"{PATTERNS[name]}  scaled = Mul(h, k)  y = MatMul(scaled, W)"))
    assert wiring(fitted)[:-1] == wiring(source)[:-2]


def test_without_a_target_a_quantized_group_stays_whole(fit):
    source, fitted = fit("""(uint8[2,4] x) => (uint8[2,4] y) <float s = {0.1}, float t = {0.2}, uint8 z = {9},
        float one = {1}> { d = DequantizeLinear(x, s, z)  m = Mul(d, one)  y = QuantizeLinear(m, t, z) }""")
    assert wiring(fitted) == wiring(source)


LEGAL = """(float[1,2,4,4] x, float[2,2,3,3] W, float[2] G, float[2] B) => (float[1,32] y)
    <int64[8] p = {0,0,1,1,0,0,1,1}, float[2] v = {1,2}, float k = {0.3}, float zero = {0}, int64[2] s = {2,16},
    int64[2] t = {1,32}> { a = Pad(x, p, zero)  b = Conv(a, W)  c = BatchNormalization(b, G, B, B, v)
    d = Mul(c, k)  e = Mul(d, k)  f = Relu(e)  g = Relu(e)  h = Add(f, g)  i = Reshape(h, s)  y = Reshape(i, t) }"""


@pytest.mark.parametrize("flags", [("--target", "qnn-htp"), ("--target", "nnapi"), ("--deny", "Erf")])
def test_what_a_target_runs_stays_as_written(fit, flags):
    source, fitted = fit(LEGAL, *flags)
    assert wiring(fitted) == wiring(source)


def test_without_a_target_the_same_model_is_cleaned_up(fit):
    assert op_types(fit(LEGAL)[1]) == ["Conv", "Relu", "Add", "Reshape"]


def test_a_clean_up_that_removes_a_blocker_is_made(fit):
    source, fitted = fit(LEGAL, "--deny", "Pad")
    assert op_types(fitted)[0] == "Conv" and op_types(fitted)[-5:] == op_types(source)[-5:]


def test_a_cost_in_the_profile_asks_for_a_clean_up(fit, tmp_path):
    (tmp_path / "mine.toml").write_text('format = 1\nunlisted = "allow"\n[ops.BatchNormalization]\ncost = 2')
    ops = op_types(fit(LEGAL, "--target", "mine.toml")[1])
    assert "BatchNormalization" not in ops and ops.count("Relu") == 2


def test_no_ops_dead_code_and_sizes_go_with_a_target_too(fit):
    text = """(float[2,3,4] x) => (float[2,12] y) <float one = {1}, int64[1] rest = {-1}> {
        dead = Neg(x)  a = Identity(x)  b = Mul(a, one)  c = Relu(b)  n = Shape<end = 1>(c)
        s = Concat<axis = 0>(n, rest)  y = Reshape(c, s) }"""
    assert op_types(fit(text, "--target", "tensorrt")[1]) == ["Relu", "Reshape"]


def test_what_a_rule_wrote_folds_into_the_next_layer(fit):
    fitted = fit(graph("h = HardSwish(x)  y = MatMul(h, W)"), "--deny", "HardSwish,HardSigmoid")[1]
    assert op_types(fitted) == ["Add", "Clip", "Mul", "MatMul"]


@pytest.mark.parametrize("flags", [(), ("--deny", "Gelu")])
def test_equal_constants_stay_distinct(fit, flags):
    text = """(float[2,4] x) => (float[2,4] y) <float a = {2}, float b = {2}> {
        m = Mul(x, a)  g = Gelu(m)  n = Pow(g, b)  y = Gelu(n) }"""
    model = onnx.load(fit(text, *flags, opset=20)[1]).graph
    read = [name for node in model.node for name in node.input]
    assert {read.count(constant.name) for constant in model.initializer} == {1}


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("qnn-htp", "gelu"),
        ("qnn-htp", "gelu halved first"),
        ("qnn-htp", "gelu with a halved gate"),
        ("rknn-rk3588", "gelu"),
        ("rknn-rk3588", "gelu with a halved gate"),
        ("rknn-rk3588", "hard swish"),
    ],
)
def test_a_pattern_that_the_target_takes_whole_is_left(fit, onnxfit, target, name):
    source, fitted = fit(graph(f"{PATTERNS[name]}  scaled = Mul(h, k)  y = MatMul(scaled, W)"), "--target", target)
    onnxfit("check", source, "--target", target)
    assert wiring(fitted) == wiring(source)


@pytest.mark.parametrize(
    ("target", "nodes", "opset"),
    [
        ("rknn-rk3588", "h = Gelu(x)", 20),
        ("tidl", "h = Gelu(x)", 20),
        ("rknn-rk3588", PATTERNS["gelu halved first"], 17),
        ("rknn-rk3588@2.3.2", PATTERNS["gelu with a halved gate"], 17),
    ],
)
def test_a_gelu_becomes_the_spelling_that_the_compiler_knows(fit, target, nodes, opset):
    fitted = fit(graph(f"{nodes}  y = MatMul(h, W)"), "--target", target, opset=opset)[1]
    assert op_types(fitted) == ["Div", "Erf", "Add", "Mul", "Mul", "MatMul"]


@pytest.mark.parametrize(
    ("target", "nodes"),
    [
        ("qnn-htp", f"{ERF}  m = Mul(x, p)  y = Mul(m, k)"),
        ("qnn-htp", f"{ERF}  m = Mul(x, p)  h = Mul(m, half)  y = Add(h, e)"),
        ("rknn-rk3588", f"{RELU6}  m = Mul(x, c)  y = Mul(m, small)"),
        ("rknn-rk3588", f"{RELU6}  m = Mul(c, small)  y = Mul(x, m)"),
        ("rknn-rk3588", f"{RELU6}  m = Mul(x, c)  h = Mul(m, sixth)  y = Add(h, c)"),
    ],
)
def test_a_pattern_that_the_compiler_gets_wrong_is_reported_and_never_written(fit, onnxfit, target, nodes):
    source, fitted = fit(graph(nodes), "--target", target, "--no-host-fallback")
    onnxfit("check", source, "--target", target, status=1)
    onnxfit("check", fitted, "--target", target)


def test_a_miscomputed_pair_becomes_the_targets_own_operator(fit):
    text = graph("h = HardSigmoid<alpha = 0.16666667>(x)  y = Mul(x, h)")
    assert op_types(fit(text, "--target", "qnn-htp")[1]) == ["HardSwish"]


def test_a_pattern_is_recognised_with_float16_constants(onnxfit, tmp_path):
    # The bits of sqrt 2, 1 and 1/2.
    text = f"""(float16[3,4] x) => (float16[3,4] y) <float16 root = {{15784}}, float16 one = {{15360}},
        float16 half = {{14336}}> {{ {ERF}  m = Mul(x, p)  y = Mul(m, half) }}"""
    onnxfit("check", save_model(tmp_path / "source.onnx", text), "--target", "qnn-htp")


FUSED_ONLY = ("--allow", "Add,Div,Gelu,MatMul,Mul,Tanh")


@pytest.mark.parametrize("nodes", [PATTERNS["gelu"], "h = com.microsoft.Gelu(x)"])
def test_a_newer_opset_is_preferred_to_a_polynomial(fit, nodes):
    fitted = fit(graph(f"{nodes}  y = MatMul(h, W)"), *FUSED_ONLY, domains={"com.microsoft": 1})[1]
    assert op_types(fitted) == ["Gelu", "MatMul"] and onnx.load(fitted).opset_import[0].version == 20


def test_the_opset_stays_if_a_newer_one_would_harm_another_node(fit, tmp_path):
    profile = 'format = 1\nallow = ["Add", "Div", "Gelu", "Mul", "Tanh"]\n[ops.MatMul]\nmax_opset = 18'
    (tmp_path / "mine.toml").write_text(profile)
    fitted = fit(graph(f"{PATTERNS['gelu']}  y = MatMul(h, W)"), "--target", "mine.toml")[1]
    assert "Tanh" in op_types(fitted) and onnx.load(fitted).opset_import[0].version == 17


def test_a_profile_refers_to_patterns_by_name(onnxfit, tmp_path):
    profile = """format = 1\nunlisted = "allow"\n[ops.ReduceMean]
        require = ["pattern_end.pattern_name == 'layer_norm'"]"""
    (tmp_path / "mine.toml").write_text(profile)
    for name, status in (("layer norm", 0), ("rms norm", 1)):
        source = save_model(tmp_path / "source.onnx", graph(f"{PATTERNS[name]}  y = Relu(h)"))
        assert json.loads(onnxfit("check", source, "-t", "mine.toml", "--json", status=status).stdout)
    (tmp_path / "mine.toml").write_text('format = 1\npatterns = ["gleu"]')
    assert "gelu" in onnxfit("check", source, "--target", "mine.toml", status=2).stderr
