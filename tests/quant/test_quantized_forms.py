"""Quantized models stay quantized where the target takes some form of them, and the verdict says when they do not."""

import json
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from qdq import ARITHMETIC, codes, pair
from support import op_types, read_plan

QUANTIZERS = "QuantizeLinear DequantizeLinear"
QLINEAR = "QLinearConv QLinearMatMul " + " ".join(
    f"com.microsoft:{op}"
    for op in "QGemm QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu QLinearConcat QLinearAveragePool "
    "QLinearGlobalAveragePool".split()
)


def only(dtypes, allow, ops=QUANTIZERS):
    """A profile whose quantizers have these types."""
    return f"""allow = {json.dumps(allow.split())}
        [ops."{ops}"]
        dtypes = {json.dumps(["float32", *dtypes.split()])}
        """


def convolution(save, activations, zero, weights, weight_zero, channels=1, domain=""):
    """Conv with a bias, MaxPool and Add, each in a group."""
    scales = np.linspace(2**-9, 2**-8, channels, dtype=np.float32).squeeze()
    text = f"""(float[1,4,8,8] x) => (float[1,4,4,4] y) <float s = {{0.0625}}, {activations} z = {{{zero}}}> {{
        {pair("x", "a", domain=domain)}
        w = {domain}DequantizeLinear<axis = 0>(wq, ws, wz)  b = {domain}DequantizeLinear<axis = 0>(bq, bs)
        c = Conv<pads = [1,1,1,1]>(a, w, b)  {pair("c", "d", domain=domain)}
        e = MaxPool<kernel_shape = [2,2], strides = [2,2]>(d)  {pair("e", "f", domain=domain)}
        g = Add(f, f)  {pair("g", "y", domain=domain)} }}"""
    constants = {
        "wq": codes(weights, (4, 4, 3, 3)),
        "ws": scales,
        "wz": np.full(scales.shape, weight_zero, weights),
        "bq": np.array([900, -4000, 0, 77], np.int32),
        "bs": scales * np.float32(0.0625),
    }
    return save(text, constants)


@pytest.mark.parametrize(
    ("target", "given", "activations", "weights"),
    [
        ("nnapi", ("int8", -5, "int8", 0), "uint8", "int8"),
        ("nnapi", ("int8", -128, "int8", 0, 4), "uint8", "int8"),
        ("nnapi", ("int8", 3, "int8", 7), "uint8", "uint8"),
        ("nnapi", ("uint8", 3, "uint8", 128, 4), "uint8", "int8"),
        ("nnapi", ("int8", 3, "int8", 0, 4, "com.microsoft."), "uint8", "int8"),
        ("tensorrt", ("uint8", 128, "int8", 0, 4), "int8", "int8"),
        ("tensorrt", ("uint8", 128, "uint8", 128), "int8", "int8"),
    ],
)
def test_codes_change_signedness(save, fit, target, given, activations, weights):
    fitted = fit(convolution(save, *given), target)
    fitted.assert_quantized()
    assert fitted.ops["Conv"] == 1 and fitted.types("QuantizeLinear", 2) == {activations}
    assert [array.dtype.name for array in fitted.constants.values() if array.ndim == 4] == [weights]


@pytest.mark.parametrize("target", ["webnn", "qnn-htp"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_what_the_target_takes_is_left_alone(save, fit, target, dtype):
    source = convolution(save, dtype, 3, "int8", 0, 4)
    fitted = fit(source, target)
    assert fitted.report["rules"] == {} and op_types(fitted.folder / "model.onnx") == op_types(source)


def test_a_group_may_need_all_its_codes_to_change_at_once(save, fit):
    profile = """allow = ["QuantizeLinear", "DequantizeLinear", "MaxPool", "Add"]
        [ops.Conv]
        require = [{ that = "all(t.quantized.dtype == 'uint8' for t in [X, W, output])", why = "it takes uint8" }]"""
    fitted = fit(convolution(save, "int8", 3, "int8", 0), profile)
    fitted.assert_quantized()
    assert fitted.report["rules"] == {"change-signedness": 3}


ABSENT = {
    "per tensor": "<float s = {0.05}> { q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s) }",
    "per axis": "<float[3] s = {0.05,0.1,0.02}> { q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s) }",
    "stated type": "<float s = {0.05}> { q = QuantizeLinear<output_dtype = 2>(x, s)  y = DequantizeLinear(q, s) }",
    "blocks": """<float[2,3,2] s = {1,2,1,0.5,0.1,0.2,1,2,1,0.5,0.1,0.3}> {
        q = QuantizeLinear<axis = 2, block_size = 2>(x, s)  y = DequantizeLinear<axis = 2, block_size = 2>(q, s) }""",
}


@pytest.mark.parametrize("name", ABSENT)
def test_an_absent_zero_point_moves_too(save, fit, name):
    fitted = fit(save("(float[2,3,4] x) => (float[2,3,4] y) " + ABSENT[name], opset=21), only("int8", ""))
    fitted.assert_quantized()
    assert fitted.types("QuantizeLinear", 2) == {"int8"}


SELECTIONS = """(float[1,2,4,4] x) => (float[2,18] y, int64[1,1,4,4] best)
    <float s = {0.05}, uint8 z = {100}, int64[8] p = {0,0,1,1,0,0,1,1}, int64[2] shape = {2,18},
    uint8 low = {20}> {
    q = QuantizeLinear(x, s, z)  n = Neg(x)  r = QuantizeLinear(n, s, z)  best = ArgMax<axis = 1>(q)
    a = Concat<axis = 1>(q, r)  b = Pad(a, p)  c = MaxPool<kernel_shape = [2,2], strides = [2,2]>(b)
    d = Transpose<perm = [0,1,3,2]>(c)  e = Clip(d, low)  f = Reshape(e, shape)  y = DequantizeLinear(f, s, z) }"""
SELECTING = "Concat Pad MaxPool Transpose Clip Reshape"


def test_codes_change_through_operators_that_select_them(save, fit):
    source = save(SELECTIONS)
    fitted = fit(source, only("int8", f"Neg ArgMax {SELECTING}"))
    fitted.assert_quantized()
    assert op_types(fitted.folder / "model.onnx") == op_types(source)


def test_selections_become_groups_where_they_take_only_floats(save, fit):
    fitted = fit(save(SELECTIONS), only("uint8", "Neg ArgMax") + f'[ops."{SELECTING}"]\ndtypes = ["float32"]')
    fitted.assert_quantized()
    assert fitted.report["rules"] == {"select-reals": 6}


def test_a_pool_with_two_scales_does_not_move_to_the_codes(save, fit):
    text = f"""(float[1,2,4,4] x) => (float[1,2,2,2] y) <float s = {{0.05}}, float t = {{0.11}}, uint8 z = {{100}}> {{
        {pair("x", "a")}  b = MaxPool<kernel_shape = [2,2], strides = [2,2]>(a)  {pair("b", "y", "t, z")} }}"""
    fitted = fit(save(text), "nnapi")
    fitted.assert_within(0)
    assert "select-codes" not in fitted.report["rules"]


def test_codes_change_inside_a_branch(save, fit):
    text = """(float[2,8] x) => (float[2,8] y) <float s = {0.05}, float t = {0.1}, uint8 z = {100}, float o = {0}> {
        q = QuantizeLinear(x, s, z)  m = ReduceMax<keepdims = 0>(x)  c = Greater(m, o)
        y = If(c) <then_branch = a () => (float[2,8] u) { u = DequantizeLinear(q, s, z) },
                   else_branch = b () => (float[2,8] v) { v = DequantizeLinear(q, t, z) }> }"""
    fit(save(text), only("int8", "If ReduceMax Greater")).assert_quantized()


def coded_edges(save, dtype, zero):
    text = f"""({dtype}[1,4,6,6] x) => ({dtype}[1,4,4,4] y)
        <float s = {{0.0625}}, float t = {{0.25}}, {dtype} z = {{{zero}}}, float ws = {{0.002}}, int8 wz = {{0}}> {{
        a = DequantizeLinear(x, s, z)  w = DequantizeLinear(wq, ws, wz)
        c = Conv(a, w)  y = QuantizeLinear(c, t, z) }}"""
    return save(text, {"wq": codes("int8", (4, 4, 3, 3))})


def test_the_host_converts_the_codes_of_inputs_and_outputs(save, fit):
    fitted = fit(coded_edges(save, "int8", -3), "nnapi")
    fitted.assert_within(0)
    stages = read_plan(fitted.folder)["stages"]
    assert [stage["place"] for stage in stages] == ["host", "device", "host"]
    assert fitted.report["dequantized"] is None and not ARITHMETIC & set(fitted.ops)
    assert "Conv" in op_types(fitted.folder / stages[1]["file"])


def test_without_a_host_only_the_edges_become_arithmetic(save, fit):
    fitted = fit(coded_edges(save, "uint8", 128), "tensorrt")
    fitted.assert_within(0)
    producers = {node.output[0]: node for node in fitted.model.graph.node}
    (conv,) = [node for node in fitted.model.graph.node if node.op_type == "Conv"]
    assert [producers[name].op_type for name in conv.input] == ["DequantizeLinear"] * 2
    assert fitted.ops["Cast"] == 2 and not fitted.report["dequantized"]["float_weights"]


def test_four_bit_weights_change_signedness(save, fit, tmp_path):
    model = onnx.load(
        save(
            "(float[3,5] x) => (float[3,3] y) <float s = {0.25}> { w = DequantizeLinear(q, s, z)  y = MatMul(x, w) }",
            opset=21,
        )
    )
    uint4 = onnx.TensorProto.UINT4
    model.graph.initializer.extend(
        [onnx.helper.make_tensor("q", uint4, [5, 3], range(1, 16)), onnx.helper.make_tensor("z", uint4, [], [8])]
    )
    onnx.save(model, tmp_path / "source.onnx")
    fitted = fit(tmp_path / "source.onnx", "tensorrt")
    fitted.assert_quantized()
    assert fitted.types("DequantizeLinear", 0) == {"int4"}


def sixteen_bits(domain):
    return f"""(float[4,16] x) => (float[4,16] y) <float s = {{0.001}}, uint16 z = {{30000}}> {{
        {pair("x", "a", domain=domain)}  b = Tanh(a)  {pair("b", "y", domain=domain)} }}"""


@pytest.mark.parametrize("dtype", ["uint16", "int16"])
def test_sixteen_bits_move_to_opset_21(save, fit, dtype):
    fitted = fit(save(sixteen_bits("com.microsoft.")), only(dtype, "Tanh"))
    fitted.assert_quantized()
    assert [(each.domain, each.version) for each in fitted.model.opset_import] == [("", 21)]
    assert fitted.types("QuantizeLinear", 2) == {dtype}


@pytest.mark.parametrize(("domain", "opset"), [("com.microsoft.", 17), ("", 21)])
def test_sixteen_bits_below_opset_21_use_onnx_runtimes_quantizers(save, fit, domain, opset):
    fitted = fit(save(sixteen_bits(domain), opset=opset), "qnn-htp", "--opset", "17")
    fitted.assert_quantized()
    assert Counter(node.domain for node in fitted.model.graph.node) == {"com.microsoft": 4, "": 1}


def test_a_rewritten_group_keeps_onnx_runtimes_quantizers(save, fit):
    text = f"""(float[1,2,4,4] x) => (float[1,8,2,2] y) <float s = {{0.001}}, uint16 z = {{30000}}> {{
        {pair("x", "a", domain="com.microsoft.")}  b = SpaceToDepth<blocksize = 2>(a)
        {pair("b", "y", domain="com.microsoft.")} }}"""
    fitted = fit(
        save(text), only("uint16", "Reshape Transpose", "com.microsoft:QuantizeLinear com.microsoft:DequantizeLinear")
    )
    fitted.assert_quantized()
    assert fitted.ops["QuantizeLinear"] == 1 + fitted.ops["Reshape"] + fitted.ops["Transpose"]


def qlinear_network(save, dtype, weights, channels=1):
    text = f"""(float[1,4,8,8] x) => (float[1,4,4,4] y) <float s = {{0.0625}}, {dtype} z = {{40}}> {{
        a = QuantizeLinear(x, s, z)  b = QLinearConv<pads = [1,1,1,1]>(a, s, z, wq, ws, wz, s, z, bq)
        c = MaxPool<kernel_shape = [2,2], strides = [2,2]>(b)  d = com.microsoft.QLinearAdd(c, s, z, c, s, z, s, z)
        y = DequantizeLinear(d, s, z) }}"""
    scales = np.linspace(0.001, 0.002, channels, dtype=np.float32).squeeze()
    constants = {"wq": codes(weights, (4, 4, 3, 3)), "ws": scales, "wz": np.zeros(scales.shape, weights)}
    return save(text, {**constants, "bq": np.array([900, -4000, 0, 77], np.int32)})


def test_qlinear_operators_change_signedness(save, fit):
    fitted = fit(qlinear_network(save, "int8", "int8"), "nnapi")
    fitted.assert_quantized()
    assert set(fitted.report["rules"]) == {"change-signedness"}
    assert fitted.types("QLinearConv", 2) == fitted.types("QLinearConv", 3) == {"uint8"}


@pytest.mark.parametrize("target", ["nnapi", "webnn", "qnn-htp"])
def test_qlinear_operators_become_groups(save, fit, target):
    fitted = fit(qlinear_network(save, "int8", "int8", 4), target)
    fitted.assert_quantized(step=0.13)
    assert fitted.ops["Conv"] == fitted.ops["MaxPool"] == 1


def test_verification_does_not_saturate(save, fit):
    text = """(uint8[1,16,2,2] x) => (uint8[1,2,2,2] y)
        <float s = {0.0625}, uint8 z = {0}, int8 o = {0}, float t = {8}> {
        y = QLinearConv(x, s, z, w, s, o, t, z) }"""
    source = save(text, {"w": np.full((2, 16, 1, 1), 127, np.int8)})
    fitted = fit(source, "webnn")
    assert fitted.report["verification"]["status"] == "matches"
    feeds = {"x": codes("uint8", (1, 16, 2, 2))}
    (expected,) = ReferenceEvaluator(onnx.load(source)).run(None, feeds)
    np.testing.assert_array_equal(fitted.results(feeds)[0][0], expected)


@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("dtypes", ["int8", "uint8", "int8 uint8"])
def test_groups_become_qlinear_operators(save, fit, channels, dtypes):
    profile = only(dtypes, "", f"{QUANTIZERS} {QLINEAR}") + '[ops.MaxPool]\ndtypes = ["int8", "uint8"]'
    fitted = fit(convolution(save, "int8", -5, "int8", 0, channels), profile)
    fitted.assert_quantized(step=0.13)
    assert list(fitted.ops.elements()) == ["QuantizeLinear", "QLinearConv", "MaxPool", "QLinearAdd", "DequantizeLinear"]


GROUPS = {
    "QLinearMatMul": ("[6,8]", "[6,8]", "w = DequantizeLinear(wq, ws)  b = MatMul(a, w)"),
    "QGemm": (
        "[6,8]",
        "[6,8]",
        "w = DequantizeLinear<axis = 0>(wq, ws)  c = DequantizeLinear<axis = 0>(bq, bs)  b = Gemm<transB = 1>(a, w, c)",
    ),
    "QLinearMul": ("[6,8]", "[6,8]", "b = Mul(a, a)"),
    "QLinearSigmoid": ("[6,8]", "[6,8]", "b = Sigmoid(a)"),
    "QLinearLeakyRelu": ("[6,8]", "[6,8]", "b = LeakyRelu<alpha = 0.3>(a)"),
    "QLinearConcat": ("[6,8]", "[6,16]", "b = Concat<axis = 1>(a, a)"),
    "QLinearAveragePool": ("[1,4,6,6]", "[1,4,4,4]", "b = AveragePool<kernel_shape = [3,3]>(a)"),
    "QLinearGlobalAveragePool": ("[1,24,3,3]", "[1,24,1,1]", "b = GlobalAveragePool(a)"),
}


@pytest.mark.parametrize("op", GROUPS)
def test_each_qlinear_operator_is_reached(save, fit, op):
    before, after, nodes = GROUPS[op]
    text = f"""(float{before} x) => (float{after} y) <float s = {{0.0625}}, float t = {{0.0713}}, int8 z = {{-9}}> {{
        {pair("x", "a")}  {nodes}  {pair("b", "y", "t, z")} }}"""
    scales = np.linspace(0.002, 0.004, 8, dtype=np.float32)
    weights = {
        "wq": codes("int8", (8, 8)),
        "ws": scales,
        "bq": 40 * codes("int8", 8).astype(np.int32),
        "bs": scales / 16,
    }
    fitted = fit(save(text, weights), only("int8", "", f"{QUANTIZERS} {QLINEAR}"))
    fitted.assert_quantized(step=0.072)
    assert list(fitted.ops) == ["QuantizeLinear", op, "DequantizeLinear"]


def test_a_bias_with_a_scale_of_its_own_has_no_qlinear_form(save, onnxfit):
    model = onnx.load(source := convolution(save, "uint8", 5, "uint8", 128))
    onnxfit("fit", source, "--deny", "Conv", "-o", "out")
    assert "QLinearConv" in op_types(source.parent / "out" / "model.onnx")
    (scale,) = [each for each in model.graph.initializer if each.name == "bs"]
    scale.CopyFrom(numpy_helper.from_array(np.float32(0.001), "bs"))
    onnx.save(model, source)
    onnxfit("fit", source, "--deny", "Conv", "-o", "other")
    assert "QLinearConv" not in op_types(source.parent / "other" / "model.onnx")


def large_product(save):
    text = f"""(float[1,256] x) => (float[1,256] y) <float s = {{0.05}}, uint8 z = {{100}}, float ws = {{0.001}}> {{
        {pair("x", "a")}  w = DequantizeLinear(wq, ws)  b = MatMul(a, w)  {pair("b", "y")} }}"""
    return save(text, {"wq": codes("int8", (256, 256))})


def test_the_verdict_says_what_became_float(save, fit, onnxfit):
    source = large_product(save)
    fitted = fit(source, "coreml-mlprogram")
    loss = fitted.report["dequantized"]
    assert loss["float_weights"] and set(loss["nodes"]) <= {"a_q", "a", "w", "y_q", "y"} and "y_q" in loss["nodes"]
    assert loss["bytes_before"] == pytest.approx(source.stat().st_size, rel=0.02)
    assert loss["bytes_after"] == pytest.approx((fitted.folder / "model.onnx").stat().st_size, rel=0.02)
    assert loss["summary"] in (fitted.folder / "report.html").read_text()

    flags = (source, "--target", "coreml-mlprogram")
    assert json.loads(onnxfit("check", *flags, "--json", status=1).stdout)["reports"][0]["dequantized"] == loss
    for text in (onnxfit("check", *flags, status=1).stdout, onnxfit("fit", *flags, "-o", "again").stdout):
        verdict = " ".join(text.split("\n\n")[1].split())
        assert "After fit" in verdict and "Dequantized to fit" in verdict and "(4.0 times)" in verdict


def test_an_overview_marks_the_targets_that_dequantize(save, onnxfit):
    text = onnxfit("check", large_product(save), "--target", "tensorrt", "--target", "webnn", status=1).stdout
    rows = {line.split()[0]: line for line in text.splitlines() if line.strip()}
    assert "dequantized" in rows["tensorrt"] and "dequantized" not in rows["webnn"]


def test_weights_alone_count_as_dequantized(save, fit):
    text = "(float[1,8] x) => (float[1,8] y) <float s = {0.01}> { w = DequantizeLinear(q, s)  y = MatMul(x, w) }"
    loss = fit(save(text, {"q": codes("int8", (8, 8))}), "coreml-mlprogram").report["dequantized"]
    assert loss["float_weights"] and loss["nodes"] == []


def test_operators_stay_whole_between_dissolved_quantizers(save, fit):
    fitted = fit(convolution(save, "uint16", 30000, "uint8", 3, domain="com.microsoft."), "nnapi")
    fitted.assert_within(0.13)
    assert fitted.report["after_fit"]["fits"] == "whole" and fitted.report["dequantized"]
    assert fitted.ops["MaxPool"] == 1 and "Cast" not in fitted.ops


def split_after_convolution(save):
    text = f"""(float[1,4,6,6] x) => (float[1,2,6,6] y, float[1,2,6,6] v)
        <float s = {{0.0625}}, int8 z = {{-20}}, float ws = {{0.0078125}}, int8 wz = {{0}}> {{
        {pair("x", "a")}  w = DequantizeLinear(wq, ws, wz)  b = Conv(a, w)  {pair("b", "c")}
        d, e = Split<axis = 1>(c)  {pair("d", "y")}  {pair("e", "v")} }}"""
    return save(text, {"wq": codes("int8", (4, 4, 1, 1))})


def test_the_host_is_preferred_to_dissolving(save, fit):
    fitted = fit(split_after_convolution(save), "nnapi")
    fitted.assert_within(0)
    assert fitted.report["after_fit"]["fits"] == "with_host" and fitted.report["dequantized"] is None


def test_without_a_host_one_pair_is_dissolved(save, fit):
    fitted = fit(split_after_convolution(save), "nnapi", "--no-host-fallback")
    fitted.assert_within(0)
    assert fitted.report["dequantized"]["nodes"] == ["y_q", "y"] and not fitted.report["dequantized"]["float_weights"]


def test_a_shared_constant_is_copied_and_not_converted(save, fit):
    text = f"""(float[4,8] x) => (float[4,8] y) <uint8 k = {{255}}, uint8 o = {{0}}, uint8 z = {{128}},
        float s = {{0.05}}, float t = {{0.01}}, float u = {{0.001}}> {{
        {pair("x", "a")}  b = DequantizeLinear(k, t, o)  c = DequantizeLinear(k, u, o)
        d = Add(a, b)  {pair("d", "e")}  f = Mul(e, c)  {pair("f", "y")} }}"""
    fitted = fit(save(text), "qnn-htp")
    fitted.assert_quantized()
    assert fitted.types("DequantizeLinear", 2) == {"uint8"}


@pytest.mark.parametrize("target", ["coreml-mlprogram", "webnn", "nnapi", "qnn-htp"])
def test_a_scale_that_overflows_gives_no_nan(save, fit, target):
    text = """(uint16[1,8] x) => (float[1,8] y)
        <uint16 c = {0}, float cs = {5.192376e33}, uint16 cz = {65535}, float s = {1.5259022e-9}, uint16 z = {0}> {
        r = com.microsoft.DequantizeLinear(x, s, z)  big = com.microsoft.DequantizeLinear(c, cs, cz)  m = Mul(r, big)
        a = com.microsoft.QuantizeLinear(m, s, z)  y = com.microsoft.DequantizeLinear(a, s, z) }"""
    ((got, want),) = fit(save(text), target).results({"x": np.array([[0, 0, 0, 1, 2, 900, 0, 65535]], np.uint16)})
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("node", ["QuantizeLinear(x)", "QuantizeLinear(, s)", "DequantizeLinear()"])
def test_a_quantizer_without_its_operands_is_an_error(save, onnxfit, node):
    source = save(f"(float[4] x) => (float[4] y) <float s = {{1}}> {{ q = com.microsoft.{node}  y = Cast<to = 1>(q) }}")
    assert "it needs data, a scale and an output" in onnxfit("check", source, "--target", "nnapi", status=2).stderr


def test_a_split_stays_in_its_group_though_a_part_is_not_read(save, fit):
    text = f"""(float[2,4] x) => (float[2,2] y) <float s = {{0.05}}, uint8 z = {{128}}> {{
        {pair("x", "a")}  b, c = Split<axis = 1>(a, sizes)  {pair("b", "y")}  {pair("c", "unread")} }}"""
    fitted = fit(save(text, {"sizes": np.array([2, 2])}), "qnn-htp")
    fitted.assert_within(0)
    assert fitted.ops["QuantizeLinear"] == 3


def test_a_batch_norm_folds_its_dequantized_parameters(save, fit):
    text = f"""(float[1,2,4,4] x) => (float[1,2,4,4] y) <float s = {{0.05}}, uint8 z = {{128}},
        uint8[2] g = {{140, 160}}, int32[2] b = {{7, -3}},
        float[2] mean = {{0.5, -1}}, float[2] variance = {{2, 0.5}}> {{
        {pair("x", "a")}  gain = DequantizeLinear(g, s, z)  bias = DequantizeLinear(b, s)
        n = BatchNormalization(a, gain, bias, mean, variance)  {pair("n", "y")} }}"""
    fitted = fit(save(text), "qnn-htp")
    fitted.assert_quantized(step=0.051)
    assert fitted.ops == {"QuantizeLinear": 2, "DequantizeLinear": 3, "Conv": 1}
    assert not fitted.report["notes"]

    # In steps of the input's scale times the factor's, this bias would not fit in 32 bits.
    fitted = fit(save(text.replace("{2, 0.5}", "{2, 1e16}").replace("{7, -3}", "{70, 30}")), "qnn-htp")
    fitted.assert_quantized(step=0.051)
    assert fitted.ops == {"QuantizeLinear": 2, "DequantizeLinear": 2, "Mul": 1, "Add": 1}


@pytest.mark.parametrize(("channels", "convs"), [(256, 1), (257, 0)])
def test_a_16_bit_batch_norm_is_a_conv_only_where_qualcomms_compiler_survives_it(save, fit, channels, convs):
    text = f"""(float[1,{channels},2,2] x) => (float[1,{channels},2,2] y) <float s = {{0.001}}, uint16 z = {{32768}}> {{
        {pair("x", "a")}  n = BatchNormalization(a, G, G, Z, G)  {pair("n", "y")} }}"""
    gains = np.linspace(0.5, 1.5, channels, dtype=np.float32)
    fitted = fit(save(text, {"G": gains, "Z": 0 * gains}, opset=21), "qnn-htp")
    fitted.assert_quantized(step=0.0011)
    assert (fitted.ops["Conv"], fitted.ops["BatchNormalization"]) == (convs, 0)


def test_a_pad_that_becomes_concats_stays_quantized(save, fit):
    text = f"""(float[1,3,4] x) => (float[1,5,7] y) <float s = {{0.05}}, uint8 z = {{128}},
        int64[6] pads = {{0, 2, 1, 0, 0, 2}}, float filler = {{1.52}}> {{
        {pair("x", "a")}  p = Pad(a, pads, filler)  {pair("p", "y")} }}"""
    fitted = fit(save(text), 'extends = "qnn-htp"\ndeny = ["Pad"]')
    fitted.assert_quantized()
    assert fitted.ops == {"QuantizeLinear": 3, "DequantizeLinear": 6, "Concat": 2}


def test_a_view_that_parts_two_groups_is_quantized_too(save, fit):
    text = f"""(float[1,4] x) => (float[1,8] y) <float s = {{0.1}}, uint8 z = {{100}},
        float t = {{0.0235294}}, uint8 zero = {{0}}> {{
        {pair("x", "a")}  n = Neg(a)  {pair("n", "b", "t, zero")}  c = Concat<axis = 1>(a, b)  {pair("c", "y")} }}"""
    fitted = fit(save(text), "qnn-htp")
    fitted.assert_quantized()
    assert fitted.report["rules"] == {"keep-apart": 1}
    assert fitted.ops == {"QuantizeLinear": 4, "DequantizeLinear": 4, "Neg": 1, "Reshape": 1, "Concat": 1}


def test_a_view_is_no_way_out_of_a_group(save, fit):
    """ONNX Runtime would quantize the view, and so hand Qualcomm's kernel the same 16-bit Log."""
    text = f"""(float[4,8] x) => (float[4,8] y) <float s = {{0.0001}}, uint16 z = {{0}},
        float t = {{0.00005}}, uint16 middle = {{32768}}> {{
        {pair("x", "a")}  n = Log(a)  {pair("n", "y", "t, middle")} }}"""
    fitted = fit(save(text, opset=21), "qnn-htp")
    fitted.assert_quantized(step=0.00006)
    assert fitted.report["rules"] == {"log-via-root": 1}


@pytest.mark.parametrize("target", ["nnapi", "qnn-htp", "rknn-rk3588"])
def test_weights_from_quantization_aware_training_are_constant(save, fit, target):
    text = f"""(float[1,2,8,8] x) => (float[1,2,6,6] y)
        <float s = {{0.05}}, uint8 z = {{128}}, float[2] ws = {{0.01, 0.02}}, int8[2] wz = {{0, 0}}> {{
        {pair("x", "a")}  codes = QuantizeLinear<axis = 0>(w, ws, wz)  k = DequantizeLinear<axis = 0>(codes, ws, wz)
        c = Conv(a, k)  {pair("c", "y")} }}"""
    fitted = fit(save(text, {"w": codes(np.int8, (2, 2, 3, 3)).astype(np.float32) / 500}), target)
    fitted.assert_quantized()
    assert fitted.report["as_is"]["fits"] == "whole" and fitted.ops["Conv"] == 1


@pytest.mark.parametrize(("step", "activation"), [(0.02, "Relu"), (6 / 255, "Clip")])
def test_a_relu_that_rockchips_compiler_would_lose_is_written_out(save, fit, step, activation):
    def residual(zero_point):
        text = f"""(float[1,4,6,6] x) => (float[1,4,6,6] y) <float s = {{0.08}}, int8 z = {{0}},
            float t = {{{step}}}, int8 low = {{{zero_point}}}, float k = {{0.004}}> {{
            {pair("x", "a")}  w = DequantizeLinear(W, k, z)  c = Conv(a, w)  {pair("c", "b", "t, low")}
            r = Add(b, a)  {pair("r", "y")} }}"""
        fitted = fit(save(text, {"W": codes(np.int8, [4, 4, 1, 1])}), "rknn-rk3588")
        fitted.assert_quantized()
        return fitted

    fitted = residual(-128)
    assert fitted.report["rules"] == {"restore-relu": 1}
    assert fitted.ops == {"QuantizeLinear": 4, "DequantizeLinear": 5, "Conv": 1, activation: 1, "Add": 1}
    assert not residual(-20).report["rules"]
