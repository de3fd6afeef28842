"""The edges that an app has. Each result is compared with the exported model, which NumPy feeds as the app would."""

import numpy as np
import onnx
import onnxfit as api
import pytest
from support import op_types, read_plan, run_ort, save_model

CNN = """(float[1,3,6,8] x, float[4,3,3,3] W) => (float[1,4,4,6] map, float[1,96] flat) <int64[2] s = {1,96}> {
    c = Conv(x, W)  map = Relu(c)  flat = Reshape(map, s) }"""
KERAS = """(float[1,6,8,3] x, float[4,3,3,3] W) => (float[1,4,6,4] y) {
    t = Transpose<perm = [0,3,1,2]>(x)  c = Conv(t, W)  y = Transpose<perm = [0,2,3,1]>(c) }"""
RNG = np.random.default_rng(0)


@pytest.fixture
def fit(tmp_path):
    """Returns the source, and the fitted model, which was verified."""

    def run(text, opset=17, domains=None, **options):
        source = save_model(tmp_path / "source.onnx", text, opset=opset, domains=domains)
        api.fit(source, tmp_path / "out", **options)
        assert read_plan(tmp_path / "out")["verification"]["status"] == "matches"
        onnx.checker.check_model(tmp_path / "out" / "model.onnx", full_check=True)
        return source, tmp_path / "out" / "model.onnx"

    return run


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4 * np.abs(want).max(), strict=True)


def test_frames_of_uint8_with_channels_last(fit):
    source, fitted = fit(CNN, layout=["x=nhwc", "map=nhwc"], uint8="x=120,110,100/58,57,56", batch=2)
    frames = RNG.integers(0, 256, (2, 6, 8, 3), np.uint8)
    got = run_ort(fitted, {"x": frames})
    for i, frame in enumerate(frames):
        x = ((frame - [120, 110, 100]) / [58, 57, 56]).astype(np.float32).transpose(2, 0, 1)
        want = run_ort(source, {"x": x[None]})
        assert_close(got["map"][i], want["map"][0].transpose(1, 2, 0))
        assert_close(got["flat"][i], want["flat"][0])


def test_channels_first_takes_the_exporters_transposes_away(fit):
    source, fitted = fit(KERAS, target="nnapi", layout=["x=nchw", "y=nchw"])
    assert op_types(fitted) == ["Conv"]
    x = RNG.standard_normal((1, 3, 6, 8), np.float32)
    want = run_ort(source, {"x": x.transpose(0, 2, 3, 1).copy()})["y"]
    assert_close(run_ort(fitted, {"x": x})["y"], want.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(("text", "layouts"), [(KERAS, ["nhwc", "y=nhwc"]), (CNN, ["nchw", "map=nchw"])])
def test_a_layout_that_the_model_has_changes_nothing(fit, text, layouts):
    source, fitted = fit(text, layout=layouts)
    assert op_types(fitted) == op_types(source)


def test_only_some_outputs(fit):
    _, fitted = fit(CNN, keep_output="map", deny=["Reshape"])
    assert [output.name for output in onnx.load(fitted).graph.output] == ["map"]


def test_scores_without_zipmap(fit):
    text = """(float[N,2] x) => (string[N] label, seq(map(string, float)) p) {
        label, s = ai.onnx.ml.LinearClassifier<coefficients = [1.0, 2.0, -1.0, 0.5], intercepts = [0.1, 0.2],
            classlabels_strings = ["b", "a"], post_transform = "SOFTMAX">(x)
        p = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "a"]>(s) }"""
    source, fitted = fit(text, domains={"ai.onnx.ml": 1}, drop_zipmap=True)
    x = {"x": RNG.standard_normal((3, 2), np.float32)}
    assert_close(run_ort(fitted, x)["p"], np.float32([[row["b"], row["a"]] for row in run_ort(source, x)["p"]]))


# Exported for a batch of {b}.
BATCHED = {
    "attention": """(float[{b},3,4] x, float[{b},1,4] Token, float[4,4] W) => (float[{b},4] y)
        <int64[3] heads = {{4,-1,2}}, int64[2] rows = {{-1,4}}, int64[3] back = {{4,{b},4}}, int64 first = {{0}}> {{
        c = Concat<axis = 1>(Token, x)  t = Transpose<perm = [1,0,2]>(c)  h = Reshape(t, heads)
        q = Transpose<perm = [1,0,2]>(h)  k = Transpose<perm = [1,2,0]>(h)  s = MatMul(q, k)  p = Softmax(s)
        o = MatMul(p, q)  u = Transpose<perm = [1,0,2]>(o)  r = Reshape(u, rows)  g = Gemm(r, W)
        v = Reshape(g, back)  y = Gather(v, first) }}""",
    "recurrent": """(float[{b},3,2] x, float[1,12,2] W, float[1,12,3] R, float[1,{b},3] H) => (float[{b},3] y)
        <int64[1] a = {{0}}> {{ t = Transpose<perm = [1,0,2]>(x)
        all, h = LSTM<hidden_size = 3>(t, W, R, "", "", H, H)  y = Squeeze(h, a) }}""",
    "image": """(float[{b},2,T,4] x, float k, float[2,2,1,1] W) => (float[{b},2] y) <float[4] s = {{1,1,2,2}}> {{
        c = Conv(x, W)  r = Resize(c, "", s)  m = Mul(r, k)  z = Shape(x)  e = Expand(x, z)
        p = GlobalMaxPool(m)  f = Flatten(p)  a = ReduceMean<axes = [2,3], keepdims = 0>(e)  y = Add(f, a) }}""",
}


@pytest.mark.parametrize(("old", "new"), [(1, 3), (2, 1), (2, 5)])
@pytest.mark.parametrize("name", BATCHED)
def test_another_batch(fit, name, old, new):
    source, fitted = fit(BATCHED[name].format(b=old), batch=new)
    shape = [size.dim_value or 5 for size in onnx.load(source).graph.input[0].type.tensor_type.shape.dim]
    x, k = RNG.standard_normal((new, *shape[1:]), np.float32), np.array(2, np.float32)
    got = run_ort(fitted, {"x": x, "k": k})["y"]
    for i in range(new):
        assert_close(got[i], run_ort(source, {"x": np.repeat(x[i : i + 1], old, 0), "k": k})["y"][i % old])


@pytest.mark.parametrize(
    ("nodes", "culprit"),
    [
        ("m = ReduceMean<axes = [0]>(x)  y = Sub(x, m)", "ReduceMean"),
        ("y = Softmax<axis = 0>(x)", "Softmax"),
        ("t = Transpose(x)  y = MatMul(x, t)", "MatMul"),
        ("t = Transpose(x)  y = Add(x, t)", "Add"),
        ("y = Trilu(x)", "Trilu"),
    ],
)
def test_a_batch_whose_samples_mix_is_refused(fit, tmp_path, nodes, culprit):
    with pytest.raises(api.Error, match=f"the batch cannot be changed at {culprit}"):
        fit(f"(float[2,2] x) => (float[2,2] y) {{ {nodes} }}", batch=4, verify=False)
    assert not (tmp_path / "out").exists()


def test_the_commands_take_the_same_flags(onnxfit, tmp_path):
    save_model(tmp_path / "m.onnx", CNN)
    flags = ["--layout", "x=nhwc", "--uint8", "x=0/255", "--batch", "2", "--keep-output", "flat"]
    assert " ".join(flags) in onnxfit("check", "m.onnx", "-t", "nnapi", *flags, status=1).stdout
    onnxfit("fit", "m.onnx", "-t", "nnapi", *flags, "-o", "out")
    onnxfit("verify", "m.onnx", "out", *flags)
    onnxfit("verify", "m.onnx", "out", *flags[:3], "x=0/256", *flags[4:], status=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "flat=nhwc"}, "4-D"),
        ({"layout": "x=hwc"}, "nhwc or nchw"),
        ({"layout": "xx=nhwc"}, "names 'xx'"),
        ({"uint8": "x=255"}, "MEAN/SCALE"),
        ({"uint8": "x=0/0"}, "no scale of 0"),
        ({"uint8": "x=1,2/3"}, "2 channels"),
        ({"keep_output": "c"}, "'map'"),
        ({"batch": 0}, "at least one|1 or more"),
    ],
)
def test_bad_edges(fit, options, message):
    with pytest.raises(api.Error, match=message):
        fit(CNN, **options)
