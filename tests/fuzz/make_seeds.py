"""Writes the fuzzers' first inputs into a folder, from ONNX's own test models and this project's files."""

import io
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

sys.path.append(str(Path(__file__).parents[1] / "support"))
from support import ONNXFIT, ROOT, make_model

LONGEST = 4096

JUDGED = """(float[1,2,8,8] x, float[N,4] v, bool b, float[4,2,3,3] W, float[4,3] M) => (float y)
<float[4] scales = {1,1,2,2}, float s = {0.5}, uint8 z = {3}, int64[2] flat = {1,-1}> {
  q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  c = Conv<strides = [2,2], pads = [1,1,1,1]>(d, W)
  p = MaxPool<kernel_shape = [2,2]>(c)  r = Resize<mode = "linear">(p, , scales)  k = Clip(r, s)
  t = Transpose<perm = [0,2,3,1]>(k)  j = Concat<axis = 1>(t, t)  f = Reshape(j, flat)  o = Softmax(f)
  g = Gemm(v, M)  a = Add(g, g)  m = ReduceMean<keepdims = 0>(a)
  y = If(b) <then_branch = yes () => (float u) { u = Neg(m) }, else_branch = no () => (float w) { w = Abs(m) }>
}"""
WITH_FUNCTION = """(float[N,2] x) => (float[N,2] y) { y = local.Twice<slope = 0.5>(x) }
<domain: "local", opset_import: ["" : 17]>
Twice<slope>(a) => (c) { b = LeakyRelu<alpha: float = @slope>(a)  c = Add(b, b) }"""


def models():
    yield make_model(JUDGED).SerializeToString()
    yield make_model(WITH_FUNCTION, domains={"local": 1}).SerializeToString()
    sparse = make_model("(float[2,2] x) => (float[2,2] y) { y = Add(x, w) }")
    values, indices = onnx.numpy_helper.from_array(np.float32([3]), "w"), onnx.numpy_helper.from_array(np.int64([2]))
    sparse.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    yield sparse.SerializeToString()

    for path in sorted((Path(onnx.__file__).parent / "backend" / "test" / "data").glob("*/*/model.onnx")):
        model = onnx.load(path)
        yield model.SerializeToString()
        # With constant inputs, inference also computes the results.
        for index, value in enumerate(model.graph.input):
            data = path.parent / "test_data_set_0" / f"input_{index}.pb"
            if value.type.HasField("tensor_type") and data.exists() and data.stat().st_size < LONGEST:
                model.graph.initializer.append(onnx.load_tensor(data))
                model.graph.initializer[-1].name = value.name
        yield model.SerializeToString()


def arrays():
    for kind in ["?", "u1", ">i8", "f2", "f4", ">f8", ">c8", "U3", ">U2", "S2"]:
        array = np.arange(6).reshape(1, 2, 3).astype(kind)
        for save in [np.save, np.savez, np.savez_compressed]:
            for order in "CF":
                file = io.BytesIO()
                save(file, np.array(array, order=order))
                yield file.getvalue()


def plans():
    example = ROOT / "examples" / "segmenter.onnx"
    with tempfile.TemporaryDirectory() as folder:
        pinned = Path(folder, "pinned.onnx")
        onnx.save(make_model("(float[N,2,3,3] x, float k) => (float[N,2,3,3] y) { a = Neg(x)  y = Mul(a, k) }"), pinned)
        for words in [
            ["fit", example, "--deny", "Abs"],
            ["cut", pinned, "--end-nodes", "a", "--value", "k=2"],
            ["cut", pinned, "--start-nodes", "a", "--boundary-layout", "nhwc"],
        ]:
            subprocess.run([ONNXFIT, *words, "--quiet", "--no-verify", "-o", Path(folder, "out")], check=True)
            yield Path(folder, "out", "plan.json").read_bytes()


def profiles():
    texts = [path.read_text() for path in sorted((ROOT / "targets").glob("*.toml"))]
    texts += re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "profiles.md").read_text(), re.DOTALL)
    for text in texts:
        # Short inputs run faster, so each table stands alone, and applies to the operators that are judged.
        for table in re.split(r"\n(?=\[ops)", text):
            start = "" if "format = 1" in table else "format = 1\n"
            yield (start + table).encode()
            yield (start + re.sub(r"\[ops\..*?\]", '[ops."Add Conv Gemm If Resize"]', table)).encode()


if __name__ == "__main__":
    seeds = Path(sys.argv[1])
    for name, make in {"model": models, "arrays": arrays, "plan": plans, "profile": profiles}.items():
        (seeds / name).mkdir(parents=True, exist_ok=True)
        for index, contents in enumerate(sorted({seed for seed in make() if len(seed) <= LONGEST})):
            (seeds / name / str(index)).write_bytes(contents)
    onnx.save(make_model(JUDGED), seeds / "judged.onnx")
