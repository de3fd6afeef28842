"""What onnxfit prints is true, and its commands work when they are pasted."""

import json
import shlex

import numpy as np
import onnx
import onnxfit as api
import pytest
from support import make_model, run_ort, save_model

STATIC = """format = 1
unlisted = "allow"
host_fallback = true
[limits]
static_shapes = true
"""
# The first product has 8 rows, and the second 8 n.
TILED = """(float[8,64] x, float[1] n, float[64,64] W) => (float[?,64] y) <int64[1] one = {1}> {
    a = MatMul(x, W)  k = Cast<to=7>(n)  r = Concat<axis=0>(k, one)  t = Tile(a, r)  y = MatMul(t, W) }"""


@pytest.fixture
def target(tmp_path):
    (tmp_path / "static.toml").write_text(STATIC)
    return tmp_path / "static.toml"


def sample(n):
    return {"x": np.random.default_rng(0).standard_normal((8, 64), np.float32), "n": np.float32([n])}


def paste(onnxfit, command):
    return json.loads(onnxfit(*shlex.split(command)[1:], "--json").stdout)


def test_work_behind_a_size_that_depends_on_data_is_measured_or_unknown(target):
    report = api.check(make_model(TILED), target)
    assert report.data_sizes == "unknown" and [stage.data_sizes for stage in report.stages] == [None, "unknown"]
    assert next(line for line in report.text.splitlines() if "After fit" in line).endswith("unknown")

    for command in (api.check, api.fit):
        report = command(make_model(TILED), target=target, inputs=sample(99))
        assert report.data_sizes == "measured" and report.inner_shapes == {"t": [792, 64]}
        assert report.after_fit.device_multiply_adds == report.after_fit.multiply_adds / 100
    assert api.cut(make_model(TILED), end_nodes="a", inputs=sample(99)).stages[1].multiply_adds == 792 * 64 * 64


def test_a_pinned_inner_tensor_gives_the_right_result_or_an_error(onnxfit, target, tmp_path):
    model = save_model(tmp_path / "m.onnx", TILED)
    np.savez(tmp_path / "data.npz", **sample(20))
    advice = api.check(model, target, inputs=tmp_path / "data.npz").next_with_inner_shapes
    report = paste(onnxfit, advice)
    assert report["verification"]["status"] == "matches"
    assert report["after_fit"]["device_multiply_adds"] == report["after_fit"]["multiply_adds"]

    folder = tmp_path / report["folder"]
    assert api.verify(model, folder) and api.verify(model, folder / "model.onnx")
    pipeline = api.Pipeline(folder)
    np.testing.assert_allclose(pipeline.run(sample(20))["y"], run_ort(model, sample(20))["y"], atol=1e-4)
    with pytest.raises(api.Error, match=r"(?s)--inner-shape t=160,64.*168,64"):
        pipeline.run(sample(21))
    with pytest.raises(api.Error, match="use --inner-shape t=168,64"):
        api.fit(model, target=target, inner_shape="t=160,64", inputs=sample(21))

    other = make_model(TILED.replace("y = MatMul(t, W)", "u = Neg(t)  y = MatMul(u, W)"))
    assert api.verify(other, folder).status == "differs"


def test_a_guard_refuses_another_shape_of_as_many_elements(target):
    model = make_model("""(float[1,1,4] x, int64[3] r) => (float[?,?,4] y) {
        t = Tile(x, r)  y = Softmax<axis=0>(t) }""")
    result = api.fit(model, target=target, inner_shape="t=2,3,4", maximal_cut=True, verify=False)
    with pytest.warns(api.NotVerifiedWarning):
        pipeline = api.Pipeline(result)
    inputs = {"x": np.ones((1, 1, 4), np.float32)}
    assert pipeline.run(inputs | {"r": np.int64([2, 3, 1])})["y"].max() == 0.5
    with pytest.raises(api.Error, match="--inner-shape"):
        pipeline.run(inputs | {"r": np.int64([3, 2, 1])})


@pytest.mark.parametrize(
    ("pin", "message"),
    [("tt=8,64", "did you mean 't'"), ("x=8,64", "with --shape"), ("t=8", "cannot be pinned"), ("a=9,64", r"\[8,64\]")],
)
def test_a_bad_inner_shape_is_an_error(target, pin, message):
    with pytest.raises(api.Error, match=message):
        api.fit(make_model(TILED), target=target, inner_shape=pin)


@pytest.mark.parametrize("name", ["nnapi", "rknn-rk3588"])
def test_dynamic_quantizers_do_not_make_a_stage_of_each_layer(name):
    layers = "".join(
        f"q{i}, s{i}, z{i} = DynamicQuantizeLinear(t{i})  m{i} = MatMulInteger(q{i}, W, z{i})"
        f"  f{i} = Cast<to=1>(m{i})  t{i + 1} = Mul(f{i}, s{i}) "
        for i in range(4)
    )
    model = make_model(f"(float[64,256] t0) => (float[64,256] t4) {{ {layers} }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((256, 256), np.int8), "W"))
    report = api.check(model, name)
    assert report.after_fit.partitions == 1 and "Start from the float model" in report.notes[0]
    assert api.check(model, name, maximal_cut=True).after_fit.partitions >= 4


def test_the_advice_for_a_merged_decoder_works(onnxfit, tmp_path):
    text = """(float[batch,2,past,8] keys, float[batch,2,past,8] values, float[batch,new,8] x, bool[1] cached)
        => (float[?,?,?,?] y) { y = If(cached) <
        then_branch = a () => (float[?,?,?,?] t) { s = Add(keys, values)  t = Mul(s, x) },
        else_branch = b () => (float[?,?,?,?] e) { e = Relu(keys) } > }"""
    report = api.check(save_model(tmp_path / "m.onnx", text), "qnn-htp")
    assert "--dim batch=1 --dim new=1 --dim past=32 --value cached=1" in report.next
    assert report.size_flags == "--dim batch=N --dim past=N --dim new=N" and report.assumed_values == {"cached": 1}
    assert paste(onnxfit, report.next)["verification"]["status"] == "matches"


def test_a_forecast_takes_its_sizes_from_the_samples(target):
    model = make_model("(float[N,T] a, float[N,T] b) => (float[N,T] y) { y = Add(a, b) }")
    report = api.check(model, target, inputs={"b": np.ones((2, 5), np.float32)})
    assert report.assumed_shapes == {"a": [2, 5], "b": [2, 5]}


@pytest.mark.parametrize(
    ("pins", "nearest"),
    [
        (["--shape", "x=1,1,17,17"], "--shape x=1,1,16,16"),
        (["--shape", "x=1,1,16,23"], "--shape x=1,1,16,24"),
        (["--dim", "N=1,H=17,V=31"], "--dim H=16 --dim N=1 --dim V=32"),
    ],
)
def test_sizes_that_cannot_work_come_with_the_nearest_that_do(onnxfit, tmp_path, pins, nearest):
    text = """(float[N,1,H,V] x) => (float[?,?,?,?] y) <float[4] up = {1, 1, 8, 8}> {
        a = MaxPool<kernel_shape=[8,8], strides=[8,8]>(x)  b = Resize(a, , up)  y = Concat<axis=1>(x, b) }"""
    model = save_model(tmp_path / "m.onnx", text)
    assert onnxfit("fit", model, *pins, "-o", "out", status=2).stderr.strip().endswith(f"that work: {nearest}")
    onnxfit("fit", model, *nearest.split(), "--no-verify", "-o", "out")


def test_sizes_are_not_the_last_word_if_they_would_not_help():
    model = make_model(
        "(float[N,4,4] x) => (float[N] y) { a = Relu(x)  b = Det(a)  y = vendor.Magic(b) }", domains={"vendor": 1}
    )
    report = api.check(model, "qnn-htp", host_fallback=False)
    assert report.assumed_shapes == {"x": [1, 4, 4]} and "--host-fallback" in report.next


def test_an_old_opset_is_one_blocker():
    model = make_model("(float[4,4] x) => (float[4,4] y) { a = Relu(x)  y = Add(a, x) }", opset=11)
    assert [(blocker.cause, blocker.ops) for blocker in api.check(model, "rknn-rk3588").blockers] == [("opset", [])]


def test_a_rewrite_that_needs_the_missing_operator_is_no_route():
    model = make_model("(float[2,3,64] x) => (float[2,3,2] y) <int64[1] k = {2}> { y, i = TopK(x, k) }")
    (obstacle,) = api.check(model, allow=["Transpose", "Reshape"]).obstacles
    assert not [route for route in obstacle.routes if route.blocked_by.startswith("needs TopK")]


def test_the_host_is_credited_only_with_what_it_runs():
    text = """(int64[1,8] ids, float[50,64] E, float[1,64,64] W) => (float[1,8,64] y) {
        g = Gather(E, ids)  y = MatMul(g, W) }"""
    result = api.fit(make_model(text), target="nnapi", inputs={"ids": np.zeros((1, 8), np.int64)})
    assert [blocker.remedy for blocker in result.blockers if "Gather" in blocker.ops] == ["rewritten"]
    assert "the Cast written for Gather" in result.boundaries[0].reason and result.boundaries[0].range == [None, None]


def test_samples_may_be_a_list_of_dicts():
    assert api.fit(make_model(TILED), inputs=[sample(1), sample(2)]).verification
    with pytest.raises(api.Error, match="same inputs and shapes"):
        api.fit(make_model(TILED), inputs=[sample(1), {"n": np.float32([1])}])


def test_a_stage_does_not_begin_with_a_denied_reshape():
    model = make_model("""(float[2,64,64] x, float[64,64] W) => (float[128,64] y) {
        a = Flatten<axis=2>(x)  y = MatMul(a, W) }""")

    def device_ops(**options):
        result = api.fit(model, target="opencv-4.6", **options)
        (stage,) = (stage for stage in result.stages if stage.place == "device")
        return {node.op_type for node in onnx.load(result.folder / stage.file).graph.node}

    assert "Reshape" in device_ops()
    assert "Reshape" not in device_ops(deny="Reshape")
