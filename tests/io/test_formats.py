"""Files as people really have them, and files that are broken."""

import io
import resource
import signal
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import assert_same_results, make_model, save_model

LAYER = "(float[2,40] x, float[40,30] W) => (float[2,30] y) { t = MatMul(x, W) y = HardSigmoid(t) }"
FIT = ("--deny", "HardSigmoid", "-o", "out")


def changed(change, text=LAYER):
    model = make_model(text)
    change(model.graph)
    return model.SerializeToString()


BROKEN = {
    "empty": lambda: b"",
    "truncated": lambda: make_model(LAYER).SerializeToString()[:2000],
    "not an ONNX model": lambda: b"hello, world\n",
    "zip archive": lambda: b"PK\x03\x04" + bytes(40),
    "Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
    "cycle": lambda: changed(lambda g: g.node[0].input.__setitem__(0, "y")),
    "undefined value 'ghost'": lambda: changed(lambda g: g.node[0].input.__setitem__(0, "ghost")),
    "'t' is defined twice": lambda: changed(lambda g: g.node.append(g.node[0])),
    "may have only one": lambda: changed(
        lambda g: g.node.insert(0, onnx.helper.make_node("Constant", [], ["a", "b"], value_int=1))
    ),
    "size mismatch": lambda: changed(lambda g: g.initializer[0].dims.append(10**9)),
    "rank 72": lambda: changed(lambda g: g.initializer[0].dims.extend([1] * 70)),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_model_is_refused_by_its_cause(onnxfit, tmp_path, cause):
    (tmp_path / "m.onnx").write_bytes(BROKEN[cause]())
    assert cause in onnxfit("fit", "m.onnx", *FIT, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_a_body_node_without_its_input_is_refused(onnxfit, tmp_path):
    text = """(float x) => (float y) <int64 n = {2}> { y = Loop(n, "", x) <body = step (int64 i, bool c, float s)
        => (bool more, float next) { more = Identity()  next = Neg(s) }> }"""
    save_model(tmp_path / "m.onnx", text)
    assert "its input input is missing" in onnxfit("check", "m.onnx", status=2).stderr


def test_an_old_resize_without_scales_is_refused(onnxfit, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[] x) => (float[] y) { y = Resize(x) }", opset=10)
    assert "has no scales" in onnxfit("check", "m.onnx", status=2).stderr


@pytest.mark.parametrize(
    ("flag", "file", "text", "cause"),
    [
        ("--deny", "ops.txt", "HARDSIGMOID\r\n", "did you mean 'HardSigmoid'?"),
        ("--target", "npu.toml", 'format = 1\r\nallow = ["matmul"]', "npu.toml:2: unknown operator 'matmul'; did you"),
        ("--target", "NPU.TOML", "format = 1\n[Limits]", "did you mean 'limits'?"),
    ],
)
def test_another_letter_case_is_pointed_out(onnxfit, tmp_path, flag, file, text, cause):
    (tmp_path / file).write_text(text, encoding="utf-8-sig")
    assert cause in onnxfit("check", save_model(tmp_path / "m.onnx", LAYER), flag, file, status=2).stderr


@pytest.mark.parametrize("line", ["[=x]", "é = 1", "a = 1 Ж"])
def test_a_profile_that_is_not_toml_is_refused(onnxfit, tmp_path, line):
    (tmp_path / "npu.toml").write_text(f"format = 1\n{line}\n", encoding="utf-8")
    assert "npu.toml:2: not valid TOML" in onnxfit("targets", "npu.toml", status=2).stderr


def test_each_stage_has_only_its_own_weights(onnxfit, tmp_path):
    text = "(float[2,40] x, float[40,30] A, float[30,20] B) => (float[2,20] y) { t = MatMul(x, A) y = MatMul(t, B) }"
    onnx.save(make_model(text), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    onnxfit("cut", "m.onnx", "--end-nodes", "t", "-o", "out")
    stages = [onnx.load(path) for path in sorted((tmp_path / "out").glob("?-*.onnx"))]
    assert [[tensor.name for tensor in stage.graph.initializer] for stage in stages] == [["A"], ["B"]]


def test_a_missing_file_and_a_directory_are_refused(onnxfit, tmp_path):
    (tmp_path / "folder").mkdir()
    assert "no such file" in onnxfit("fit", "m.onnx", *FIT, status=2).stderr
    assert "directory" in onnxfit("fit", "folder", *FIT, status=2).stderr


def test_nesting_has_a_limit(onnxfit, tmp_path):
    def sized(number, payload):
        length, size = b"", len(payload)
        while size > 127:
            length, size = length + bytes([size & 127 | 128]), size >> 7
        return bytes([number << 3 | 2]) + length + bytes([size]) + payload

    graph = sized(2, b"g")
    for _ in range(1000):  # deeper than protobuf itself would go
        graph = sized(1, sized(4, b"If") + sized(5, sized(1, b"then_branch") + sized(6, graph)))
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08" + sized(7, graph) + sized(8, b"\x10\x11"))
    assert "nesting" in onnxfit("fit", "m.onnx", *FIT, status=2).stderr


def unsort(graph):
    graph.node.reverse()


def list_weights_as_inputs(graph):
    graph.input.append(helper.make_tensor_value_info("W", TensorProto.FLOAT, [40, 30]))


def add_stale_types(graph):
    graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.INT32, [7, 7, 7]))
    graph.value_info.append(helper.make_tensor_value_info("gone", TensorProto.FLOAT, [1]))


def use_float_data(graph):
    weights = numpy_helper.to_array(graph.initializer[0])
    graph.initializer[0].CopyFrom(helper.make_tensor("W", TensorProto.FLOAT, weights.shape, weights.ravel()))


def make_sparse(graph):
    values = numpy_helper.from_array(numpy_helper.to_array(graph.initializer.pop()).ravel()[::-1], "W")
    indices = numpy_helper.from_array(np.argwhere(np.ones((40, 30)))[::-1])
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [40, 30]))


def use_minus_one(graph):
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    graph.output[0].type.tensor_type.shape.dim[0].dim_value = -1


def name_nodes_alike(graph):
    for node in graph.node:
        node.name = "twin"


@pytest.mark.parametrize(
    "change",
    [unsort, list_weights_as_inputs, add_stale_types, use_float_data, make_sparse, use_minus_one, name_nodes_alike],
)
def test_an_untidy_model_gives_the_clean_ones_result(onnxfit, tmp_path, change):
    (tmp_path / "mödel 模型.onnx").write_bytes(changed(change))
    assert "Verified" in onnxfit("fit", "mödel 模型.onnx", *FIT).stdout
    assert_same_results(save_model(tmp_path / "clean.onnx", LAYER), tmp_path / "out")


def test_descriptions_pass_through(onnxfit, tmp_path):
    model = make_model(LAYER)
    graph = model.graph
    model.doc_string, graph.doc_string, graph.node[0].doc_string = "model", "graph", "node"
    graph.input[0].doc_string, graph.initializer[0].doc_string = "input", "weights"
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    helper.set_model_props(model, {"labels": "cat, dog"})
    annotation = graph.quantization_annotation.add(tensor_name="x")
    annotation.quant_parameter_tensor_names.add(key="datatype", value="INT4")
    onnx.save(model, tmp_path / "m.onnx")

    onnxfit("fit", "m.onnx", "--no-verify", "--deny", "Abs", "-o", "out")
    result = onnx.load(tmp_path / "out" / "model.onnx")
    assert (result.doc_string, result.graph.doc_string, result.graph.node[0].doc_string) == ("model", "graph", "node")
    assert result.metadata_props[0] == model.metadata_props[0]
    assert result.graph.input[0] == graph.input[0]
    assert graph.initializer[0] in result.graph.initializer
    assert result.graph.node[0] == graph.node[0]
    assert list(result.graph.quantization_annotation) == [annotation]


def save_external(folder, **entries):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(make_model(LAYER), folder / "m.onnx", save_as_external_data=True, location="w.bin")
    model = onnx.load(folder / "m.onnx", load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = str(entries.get(entry.key, entry.value))
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "gone.bin"}, "is missing"),
        ({"location": "../private.bin"}, "outside"),
        ({"location": "link.bin"}, "outside"),
        ({"location": "{folder}/private.bin"}, "outside"),
        ({"offset": 8}, "truncated"),
        ({"offset": 2**64 - 8}, "truncated"),
        ({"offset": -1}, "not a size"),
        ({"length": 400}, "size mismatch"),
    ],
)
def test_external_data_is_checked(onnxfit, tmp_path, entries, cause):
    path = save_external(tmp_path / "in", **{key: str(value).format(folder=tmp_path) for key, value in entries.items()})
    (tmp_path / "private.bin").write_bytes(bytes(4800))
    (tmp_path / "in" / "link.bin").symlink_to("../private.bin")
    assert cause in onnxfit("fit", path, *FIT, status=2).stderr


def test_a_hugging_face_cache_opens(onnxfit, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "rev" / "onnx"
    save_external(blobs)
    snapshot.mkdir(parents=True)
    for name, digest in {"m.onnx": "a1", "w.bin": "b2"}.items():
        (blobs / name).rename(blobs / digest)
        (snapshot / name).symlink_to(f"../../../blobs/{digest}")
    onnxfit("fit", snapshot / "m.onnx", *FIT)
    assert_same_results(save_model(tmp_path / "clean.onnx", LAYER), tmp_path / "out")


def test_a_failed_write_leaves_the_earlier_result(onnxfit, tmp_path):
    def allow_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    save_model(tmp_path / "m.onnx", LAYER)
    onnxfit("fit", "m.onnx", "--no-verify", *FIT)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    done = onnxfit("fit", "m.onnx", "--no-verify", *FIT, status=2, preexec_fn=allow_small_files)
    assert "cannot write" in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.fixture
def echo(onnxfit, tmp_path):
    """Passes an array file through a model that only copies it."""

    def run(file, kind="float", status=0):
        save_model(tmp_path / "m.onnx", f"({kind}[a,b,c] x) => ({kind}[a,b,c] y) {{ y = Identity(x) }}")
        onnxfit("fit", "m.onnx", "--no-verify", *FIT)
        done = onnxfit("run", "out", "--input", file, "-o", "y.npz", status=status)
        return done.stderr if status else np.load(tmp_path / "y.npz")["y"]

    return run


ARRAY = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("array", "kind", "version"),
    [
        (np.asfortranarray(ARRAY, ">f4"), "float", (1, 0)),
        (ARRAY.astype(np.float64), "double", (2, 0)),
        (ARRAY.astype(np.float16), "float16", (3, 0)),
        (ARRAY.astype(">i8"), "int64", (1, 0)),
        (ARRAY > 5, "bool", (1, 0)),
        (np.zeros((2, 0, 3), np.float32), "float", (1, 0)),
        (np.array([[["", "é", "模型", "🙂!"]]]), "string", (1, 0)),
    ],
)
def test_npy_files_of_every_kind(echo, tmp_path, array, kind, version):
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    np.testing.assert_array_equal(echo("x=x.npy", kind), array)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_files(echo, tmp_path, save):
    array = np.random.default_rng(0).random((4, 400, 400), np.float32)
    save(tmp_path / "x.npz", x=array)
    np.testing.assert_array_equal(echo("x.npz"), array)


def npy_bytes(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (npy_bytes(np.array([{}])), "pickled"),
        (npy_bytes(np.zeros(2, [("a", "f4")])), "structured"),
        (npy_bytes(ARRAY)[:-1], "truncated"),
        (npy_bytes(ARRAY).replace(b"(2, 3, 4), }" + b" " * 12, b"(2, 3, 4000000000000), }"), "truncated"),
        (b"1,2,3\n", "not a NumPy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_npy_file_is_refused(echo, tmp_path, contents, cause):
    (tmp_path / "x.npy").write_bytes(contents)
    assert cause in echo("x=x.npy", status=2)


@pytest.mark.parametrize(("claimed", "cause"), [(1 << 40, "limit"), (1 << 30, "header describes")])
def test_an_archive_that_claims_too_much_is_refused(echo, tmp_path, claimed, cause):
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy_bytes(ARRAY))
        archive.filelist[0].file_size = claimed
    assert cause in echo("x.npz", status=2)
