"""In-place updates, lists and attention's cache, as exporters write them, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import assert_same_results, make_inputs, make_model, op_types, read_plan, save_model


def fit_whole(onnxfit, model, *flags):
    onnxfit("fit", model, *flags, "-o", "out")
    assert [stage["place"] for stage in read_plan(model.parent / "out")["stages"]].count("device") == 1
    return op_types(model.parent / "out" / "model.onnx")


def test_two_masked_updates_in_a_row(onnxfit, tmp_path):
    text = """(float[2,6] x, float[6,6] W, float[6,3] U) => (float[2,3] y)
        <float z = {0}, float k = {0.5}, int64[1] flat = {-1}, int64[1] first = {0}> {
        a = MatMul(x, W) m = Greater(a, z) s = Shape(a) wide = Expand(m, s)
        n = NonZero(m) i = Transpose<perm=[1,0]>(n) v = GatherND(a, i) u = Log(v) r = Reshape(u, flat)
        n2 = NonZero(wide) j = Transpose<perm=[1,0]>(n2) size = Shape(j) count = Gather(size, first)
        cut = Slice(r, first, count, first) b = ScatterND(a, j, cut)
        m3 = Less(b, z) n3 = NonZero(m3) l = Transpose<perm=[1,0]>(n3)
        p = GatherND(b, l) q = GatherND(x, l) t = Mul(p, k) w = Add(t, q) c = ScatterND(b, l, w)
        y = MatMul(c, U) }"""
    model = save_model(tmp_path / "model.onnx", text)
    assert "NonZero" not in fit_whole(onnxfit, model, "--target", "webnn")
    assert_same_results(model, tmp_path / "out")


@pytest.mark.parametrize("part", [np.s_[:, :, 1::2], np.s_[:, ::2, 5:590:3], np.s_[:, 1:3, :7:3], np.s_[:, :, 5::7]])
def test_strided_updates(onnxfit, tmp_path, part):
    indices = np.stack(np.indices((1, 5, 601)), -1)[part]
    sizes = ",".join(map(str, indices.shape[:-1]))
    built = make_model(f"(float[1,5,601] x, float[{sizes}] u) => (float[1,5,601] y) {{ y = ScatterND(x, i, u) }}")
    built.graph.initializer.append(numpy_helper.from_array(indices, "i"))
    onnx.save(built, model := tmp_path / "model.onnx")
    assert len(fit_whole(onnxfit, model, "--allow", "Slice,Concat,Reshape,Unsqueeze")) < 30
    assert_same_results(model, tmp_path / "out", tolerance=0)


def test_a_loop_that_fills_a_list_and_keeps_its_state(onnxfit, tmp_path):
    text = """(float[3,4] x, float[4] start, float[4,4] W) => (float[4] h, float[3,4] y)
        <int64 n = {3}, bool go = {1}> {
        none = SequenceEmpty<dtype=1>()
        h, rows = Loop(n, go, start, none) <body = g (int64 i, bool c, float[4] s, seq(float[4]) l)
            => (bool d, float[4] next, seq(float[4]) more) {
            d = Identity(c) r = Gather(x, i) a = Add(r, s) m = MatMul(a, W) next = Tanh(m)
            more = SequenceInsert(l, next) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(rows) }"""
    model = save_model(tmp_path / "model.onnx", text)
    assert fit_whole(onnxfit, model, "--target", "tensorrt").count("Tanh") == 3
    assert_same_results(model, tmp_path / "out")


def test_projected_heads_keep_the_batch(onnxfit, tmp_path):
    text = """(float[1,8,6] x, float[6,2,4] W, float[2,4,6] U) => (float[1,8,6] y) {
        q = Einsum<equation="abc,cde->abde">(x, W) r = Relu(q) y = Einsum<equation="cde,abcd->abe">(U, r) }"""
    model = save_model(tmp_path / "model.onnx", text)
    fit_whole(onnxfit, model, "--target", "hailo8", "--no-host-fallback")
    assert_same_results(model, tmp_path / "out")


def decoder(path, options):
    """Lengths come from a mask, as in ONNX Runtime's own exports of language models."""
    text = f"""(float[B,S,128] x, float[B,2,P,16] pk, float[B,2,P,16] pv, int64[B,T] mask,
        float[16,8] C, float[16,8] N, float[4] Sinks) => (float[B,S,64] y, float[B,2,T,16] k, float[B,2,T,16] v)
        <int64[1] one = {{1}}, int64 axis = {{1}}> {{
        sum = ReduceSum<keepdims=0>(mask, one) less = Sub(sum, one) last = Cast<to=6>(less)
        shape = Shape(mask) size = Gather(shape, axis) total = Cast<to=6>(size)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, {options[0]}>(
            x, "", "", pk, pv, last, total{options[1]}) }}"""
    return save_model(path, text, domains={"com.microsoft": 1})


@pytest.mark.parametrize(
    "options",
    [
        ("do_rotary=1", ", C, N"),
        ("do_rotary=1, rotary_interleaved=1, local_window_size=2, scale=0.2", ", C, N"),
        ("softcap=1.5", ', "", "", "", "", Sinks'),
    ],
)
@pytest.mark.parametrize(
    ("steps", "past", "total", "lengths"),
    [(4, 0, 4, [4]), (1, 5, 6, [6, 3]), (1, 8, 5, [2, 5]), (3, 4, 7, [7]), (3, 8, 3, [3, 3])],
)
def test_grouped_attention_with_a_cache(onnxfit, tmp_path, options, steps, past, total, lengths):
    model = decoder(tmp_path / "model.onnx", options)
    cache = [len(lengths), 2, past, 16]
    inputs = make_inputs(model, {"x": [len(lengths), steps, 128], "pk": cache, "pv": cache})
    inputs["mask"] = (np.arange(total) < np.array(lengths)[:, None]).astype(np.int64)
    np.savez(tmp_path / "sample.npz", **inputs)
    pins = [f"--shape={name}={','.join(map(str, tensor.shape))}" for name, tensor in inputs.items()]
    ops = fit_whole(onnxfit, model, "--deny", "com.microsoft:GroupQueryAttention", *pins, "--input", "sample.npz")
    assert "GroupQueryAttention" not in ops
    assert_same_results(model, tmp_path / "out", inputs)


def test_grouped_attention_without_integers_on_the_device(onnxfit, tmp_path):
    model = decoder(tmp_path / "model.onnx", ("do_rotary=1", ", C, N"))
    shapes = {"x": [2, 1, 128], "pk": [2, 2, 5, 16], "pv": [2, 2, 5, 16], "mask": [2, 6]}
    inputs = make_inputs(model, shapes) | {"mask": (np.arange(6) < [[6], [3]]).astype(np.int64)}
    pins = [f"--shape={name}={','.join(map(str, shape))}" for name, shape in shapes.items()]
    assert "GroupQueryAttention" not in fit_whole(onnxfit, model, "--target", "nnapi", *pins)
    assert_same_results(model, tmp_path / "out", inputs)
