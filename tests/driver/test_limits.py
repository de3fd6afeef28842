"""Small files that ask for much: each is answered in little memory, or refused by the limit's name."""

import resource

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import make_model, op_types, run_ort, save_model

FIT = ("--no-verify", "-o", "out")
SCALAR = "(float[1] x) => (float[a,b] y)"


def little_memory():
    """Counts what is allocated, and not the files that are mapped."""
    resource.setrlimit(resource.RLIMIT_DATA, (250 << 20, 250 << 20))


HUGE = {
    "ConstantOfShape": SCALAR + " <int64[2] s = {SIDE,SIDE}> { c = ConstantOfShape(s)  y = Add(x, c) }",
    "Expand": SCALAR + " <int64[2] s = {SIDE,SIDE}, float[1] k = {2}> { c = Expand(k, s)  y = Pow(x, c) }",
    "Tile": SCALAR + " <int64[2] s = {SIDE,SIDE}, float[1,1] k = {2}> { c = Tile(k, s)  y = Mul(x, c) }",
    "Pad": SCALAR + " <int64[4] s = {0,0,SIDE,SIDE}, float[1,1] k = {2}> { c = Pad(k, s)  y = Mul(x, c) }",
    "Range": """(int64[1] x) => (int64[a] y) <int64 zero = {0}, int64 one = {1}, int64 side = {SIDE}>
        { n = Mul(side, side)  c = Range(zero, n, one)  y = Add(x, c) }""",
}


@pytest.mark.parametrize("side", [15_000, 100_000_000])
@pytest.mark.parametrize("op", HUGE)
def test_a_huge_constant_is_never_computed(onnxfit, tmp_path, op, side):
    save_model(tmp_path / "m.onnx", HUGE[op].replace("SIDE", str(side)))
    onnxfit("fit", "m.onnx", "--deny", "Abs", *FIT, preexec_fn=little_memory)
    assert op in op_types(tmp_path / "out" / "model.onnx")
    done = onnxfit("fit", "m.onnx", "--allow", "Abs", *FIT, status=1, preexec_fn=little_memory)
    assert "passes the limit of" in " ".join(done.stderr.split())


def test_doubling_a_constant_stops_at_the_limit(onnxfit, tmp_path):
    steps = " ".join(f"c{i + 1} = Concat<axis = 0>(c{i}, c{i})" for i in range(40))
    save_model(tmp_path / "m.onnx", f"(float[1] x) => (float[a] y) <float[1] c0 = {{2}}> {{ {steps} y = Add(x, c40) }}")
    onnxfit("fit", "m.onnx", "--deny", "Abs", *FIT, preexec_fn=little_memory)
    assert (tmp_path / "out" / "model.onnx").stat().st_size < 1 << 20


def test_a_sparse_tensor_has_a_limit(onnxfit, tmp_path):
    model = make_model(SCALAR + " { y = Add(x, w) }")
    values, indices = numpy_helper.from_array(np.float32([3]), "w"), numpy_helper.from_array(np.int64([2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [15_000, 15_000]))
    onnx.save(model, tmp_path / "m.onnx")
    assert "on folded size" in onnxfit("fit", "m.onnx", *FIT, status=2, preexec_fn=little_memory).stderr


def test_a_huge_list_of_sizes_is_refused(onnxfit, tmp_path):
    text = "(float[2,2,3] theta, int64[4294967296] size) => (float[] y) { y = AffineGrid(theta, size) }"
    path = save_model(tmp_path / "model.onnx", text, opset=20)
    assert "over the limit of 64" in onnxfit("check", path, status=2).stderr


def test_huge_inputs_are_fitted_but_not_verified(onnxfit, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[100000,100000] x) => (float[100000,100000] y) { y = HardSigmoid(x) }")
    onnxfit("fit", "m.onnx", "--deny", "HardSigmoid", *FIT, preexec_fn=little_memory)
    done = onnxfit("fit", "m.onnx", "--deny", "HardSigmoid", "-o", "out", status=2, preexec_fn=little_memory)
    assert "limit of 8 GB on verification memory" in done.stderr


@pytest.mark.parametrize(
    ("bodies", "limit"),
    [
        (["c = local.f0(a)"], "nesting limit of 32"),
        ([f"c = local.f{i + 1}(a)" for i in range(40)] + ["c = Neg(a)"], "nesting limit of 32"),
        ([f"b = local.f{i + 1}(a)  c = local.f{i + 1}(b)" for i in range(30)] + ["c = Neg(a)"], "2000000 nodes"),
    ],
    ids=["recursive", "deep", "exponential"],
)
def test_functions_have_limits(onnxfit, tmp_path, bodies, limit):
    header = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'
    functions = " ".join(f"{header} f{i} (a) => (c) {{ {body} }}" for i, body in enumerate(bodies))
    text = "(float[1] x) => (float[1] y) { y = local.f0(x) } " + functions
    save_model(tmp_path / "m.onnx", text, domains={"local": 1})
    assert limit in onnxfit("check", "m.onnx", status=2, preexec_fn=little_memory).stderr


def test_nodes_have_a_limit(onnxfit, tmp_path):
    model = make_model("(float[1] x) => (float[1] y) { y = Neg(x) }")
    model.graph.MergeFromString(b"\x0a\x00" * 2_000_000)
    onnx.save(model, tmp_path / "m.onnx")
    assert "nodes is over the limit" in onnxfit("check", "m.onnx", status=2, preexec_fn=little_memory).stderr


def nested_loops(depth, steps):
    text = f"w{depth} = Neg(v{depth})"
    for i in reversed(range(depth)):
        ports = f"(int64 i{i}, bool c{i}, float[1] v{i + 1}) => (bool d{i}, float[1] w{i + 1})"
        text = f"w{i} = Loop(n, , v{i}) <body = step {ports} {{ d{i} = Identity(c{i})  {text} }}>"
    return f"(float[1] v0) => (float[1] w0) <int64 n = {{{steps}}}> {{ {text} }}"


@pytest.mark.parametrize(("depth", "steps", "limit"), [(1, 10**12, "1024 unrolled steps"), (4, 1000, "200000 nodes")])
def test_unrolling_has_limits(onnxfit, tmp_path, depth, steps, limit):
    save_model(tmp_path / "m.onnx", nested_loops(depth, steps))
    done = onnxfit("fit", "m.onnx", "--deny", "Loop", *FIT, status=1, preexec_fn=little_memory)
    assert f"limit of {limit}" in " ".join(done.stderr.split())


def test_loops_in_loops_are_unrolled(onnxfit, tmp_path):
    save_model(tmp_path / "m.onnx", nested_loops(12, 1))
    onnxfit("fit", "m.onnx", "--deny", "Loop", *FIT, preexec_fn=little_memory)
    assert op_types(tmp_path / "out" / "model.onnx") == ["Neg"]


def save_with_external(model, folder, shape):
    """Adds the weights "w", which are all of the file w.bin."""
    stored = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=shape)
    stored.data_location = onnx.TensorProto.EXTERNAL
    stored.external_data.add(key="location", value="w.bin")
    (folder / "m.onnx").write_bytes(model.SerializeToString())


def test_weights_larger_than_the_memory_are_folded_and_transposed(onnxfit, tmp_path):
    rows, columns = 8191, 8209
    rng = np.random.default_rng(0)
    weights, scale = rng.random((rows, columns), np.float32), rng.random(rows, np.float32) + 1
    model = make_model(f"(float[1,{columns}] x) => (float[1,{rows}] y) {{ g = Gemm<transB = 1>(x, w)  y = Mul(g, s) }}")
    model.graph.initializer.append(numpy_helper.from_array(scale, "s"))
    save_with_external(model, tmp_path, weights.shape)
    weights.tofile(tmp_path / "w.bin")

    onnxfit("fit", "m.onnx", "--deny", "Gemm,Mul", *FIT, preexec_fn=little_memory)
    (folded,) = onnx.load(tmp_path / "out" / "model.onnx").graph.initializer
    assert np.array_equal(numpy_helper.to_array(folded), weights.T * scale)
    for file in ("w.bin", "out/model.onnx"):
        (tmp_path / file).unlink()


def test_output_above_2_gb_has_external_data(onnxfit, tmp_path):
    rows = (1 << 27) + 1
    save_with_external(make_model("(int64[1] i) => (float[1,4] y) { y = Gather(w, i) }"), tmp_path, [rows, 4])
    with open(tmp_path / "w.bin", "wb") as file:
        file.seek(16 * (rows - 1))
        file.write(np.float32([1, 2, 3, 4]).tobytes())
    onnxfit("fit", "m.onnx", *FIT, preexec_fn=little_memory)
    assert run_ort(tmp_path / "out" / "model.onnx", {"i": np.int64([-1])})["y"].tolist() == [[1, 2, 3, 4]]
    (tmp_path / "out" / "model.onnx.data").unlink()


def test_an_old_group_normalization_with_countless_channels_is_refused(onnxfit, tmp_path):
    text = (
        "(float[1,4000000000,2] x, float[2] S) => (float[a,b,c] y) { y = GroupNormalization<num_groups = 2>(x, S, S) }"
    )
    save_model(tmp_path / "m.onnx", text, opset=18)
    assert "limit on folded size" in onnxfit("check", "m.onnx", status=2, preexec_fn=little_memory).stderr


def test_running_out_of_memory_is_an_error_and_no_crash(onnxfit, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[n] x) => (float[n] y) { y = Relu(x) }")
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", ">f4", (100_000_000,))  # swapping its bytes needs a copy
    done = onnxfit("fit", "m.onnx", "--input", "x.npy", "-o", "out", status=2, preexec_fn=little_memory)
    assert "out of memory" in done.stderr and not (tmp_path / "out").exists()


def test_a_search_that_cannot_succeed_stays_small(onnxfit, tmp_path):
    text = """(float[1,64,80,80] x) => (float[1,64,160,160] y) <int64[4] s = {64,64,2,2}>
        { w = ConstantOfShape<value = float[1] {0.5}>(s)  y = ConvTranspose<strides = [2,2]>(x, w) }"""
    save_model(tmp_path / "m.onnx", text)
    allow = ("--allow", "Conv,Add,Mul,Concat,Reshape")
    onnxfit("fit", "m.onnx", *allow, "--host-fallback", *FIT, preexec_fn=little_memory)
    assert op_types(tmp_path / "out" / "model.onnx") == ["Conv", "DepthToSpace"]
    done = onnxfit("fit", "m.onnx", *allow, "--verbose", *FIT, status=1, preexec_fn=little_memory)
    assert "the search limit" in " ".join(done.stderr.split())
