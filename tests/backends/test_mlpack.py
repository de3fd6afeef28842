"""Compiles generated networks against mlpack, and compares them with ONNX Runtime."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from mlpack_models import OPERATORS, branching
from support import ONNXFIT, ROOT, assert_same_results, make_inputs, make_model, read_plan, run_ort, save_model

PREFIX = Path(sys.prefix)
HOSTILE = ['"}; #error out', "a\n#error out\n", "ends in \\", "ends in ??/", "*/ @LAYERS@ \x1b[2J \u202e {0}"]


def manual(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/mlpack.md").read_text(), re.S))


def hostile_names():
    model = make_model("(float[N,3] x, float[3,2] W) => (float[N,2] y) { a = MatMul(x, W) b = Tanh(a) y = Elu(b) }")
    first, second, third = model.graph.node
    first.name, second.name, third.name = HOSTILE[1:4]
    first.input[0] = model.graph.input[0].name = HOSTILE[0]
    third.output[0] = model.graph.output[0].name = HOSTILE[4]
    return model


MODELS = {
    **{f"opset{o}_batch{n}": make_model(branching(o, n), opset=o) for o in (9, 13, 21) for n in (1, 4, "N")},
    **{name: onnx.shape_inference.infer_shapes(make_model(text, opset=21)) for name, text in OPERATORS.items()},
    "hostile_names": hostile_names(),
}


@dataclass
class Network:
    folder: Path
    name: str

    def sample(self, batch):
        """Inputs for `batch` samples, and ONNX Runtime's outputs for them, each as one tensor after another."""
        path = self.folder / f"{self.name}.onnx"
        declared = MODELS[self.name].graph.input[0].type.tensor_type.shape.dim[0].dim_value or 3
        feeds = [make_inputs(path, seed=seed) for seed in range(-(-batch // declared))]

        def stack(runs):
            tensors = [np.concatenate([run[name].ravel() for run in runs]) for name in runs[0]]
            return [tensor.reshape(len(runs) * declared, -1)[:batch].ravel() for tensor in tensors]

        return np.concatenate(stack(feeds)), stack([run_ort(path, feed) for feed in feeds])

    def run(self, action, inputs):
        files = [self.folder / self.name / "mlpack/weights.bin", self.folder / "in", self.folder / "out"]
        inputs.tofile(files[1])
        command = [self.folder / "driver", self.name, action, *files]
        done = subprocess.run(command, capture_output=True, text=True, cwd=files[0].parent)
        assert done.returncode == 0, done.stderr
        return np.fromfile(files[2], np.float32)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlpack")
    lines = []
    for name, model in MODELS.items():
        onnx.save(model, folder / f"{name}.onnx")
        command = [ONNXFIT, "fit", f"{name}.onnx", "--target", "mlpack", "-o", name]
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
        assert done.returncode == 0, name + done.stdout + done.stderr
        # GCC takes equal files of the same age for one.
        os.utime(folder / name / "mlpack/network.hpp", (len(lines), len(lines)))
        lines += [f"#define ONNXFIT_NAMESPACE {name}", f'#include "{name}/mlpack/network.hpp"']
    lines.append("#define NETWORKS " + " ".join(f"ENTRY({name})" for name in MODELS))
    (folder / "networks.hpp").write_text("\n".join(lines) + "\n")
    (folder / "manual.hpp").write_text(manual("cpp"))
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-I.", "-isystem", PREFIX / "include", "-o", "driver"]
    libraries = [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-larmadillo", "-pthread"]
    source = ["-x", "c++", ROOT / "tests/support/mlpack_driver.cpp.in"]
    subprocess.run([PREFIX / "bin/c++", *flags, *source, *libraries], check=True, cwd=folder)
    return folder


@pytest.fixture(params=MODELS)
def network(compiled, request):
    return Network(compiled, request.param)


@pytest.mark.parametrize("batch", [1, 4])
def test_predictions_match(network, batch):
    inputs, expected = network.sample(batch)
    results = np.split(network.run("predict", inputs), np.cumsum([want.size for want in expected[:-1]], dtype=int))
    for index, (got, want) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5 * np.abs(want).max(), err_msg=f"output {index}")


@pytest.mark.parametrize("batch", [1, 4])
def test_gradients_match_finite_differences(network, batch):
    backward, differences = network.run("slopes", network.sample(batch)[0]).reshape(-1, 2).T
    assert np.abs(differences).max() > 0
    np.testing.assert_allclose(backward, differences, atol=1e-4 * np.abs(differences).max())


def test_a_training_step_lowers_the_loss(network):
    before, after = network.run("train", network.sample(4)[0])
    assert after < before


def test_a_saved_network_predicts_the_same(network):
    inputs = network.sample(4)[0]
    np.testing.assert_array_equal(network.run("reload", inputs), network.run("predict", inputs))


def test_the_manual_trains_and_saves(compiled):
    network = Network(compiled, "opset21_batch1")
    inputs = network.sample(4)[0]
    assert np.linalg.norm(network.run("manual", inputs)) < np.linalg.norm(network.run("predict", inputs))


def test_names_stay_printable_text(compiled):
    header = (compiled / "hostile_names/mlpack/network.hpp").read_text()
    assert header.isascii() and header.replace("\n", "").isprintable()
    assert "\\\n" not in header and "??/" not in header
    assert '// "a\\012#error out\\012"' in header


def test_only_the_layers_in_use_are_written(compiled):
    assert "class AddedLayer" not in (compiled / "hostile_names/mlpack/network.hpp").read_text()
    header = (compiled / "two_inputs/mlpack/network.hpp").read_text()
    assert "class Elementwise" in header and "class MatMul" not in header


@pytest.mark.parametrize(
    ("batch", "node"),
    [
        ("N", "y = Softmax<axis = 0>(x)"),
        (4, "y = Softmax<axis = -2>(x)"),
        (4, "y = ReduceMean<axes = [0]>(x)"),
        (4, "y = Transpose(x)"),
        (4, "y = Concat<axis = 0>(x, x)"),
        (4, "y = Flatten<axis = 0>(x)"),
        (4, "y = MatMul(x, x)"),
        (4, "y = MatMul(Square, x)"),
        (4, "y = Mul(x, Square)"),
        (4, "y = Gather(x, order)"),
        (4, "y = Slice(x, last, beyond, zero, last)"),
        (4, "y = Pad(x, shift)"),
        (1, "y = NonZero(x)"),
        (1, "y = Cast<to = 11>(x)"),
    ],
)
def test_what_mlpack_cannot_express_is_refused(onnxfit, tmp_path, batch, node):
    constants = """int64[4] order = {3, 2, 1, 0}, int64[1] last = {-1}, int64[1] beyond = {-9}, int64[1] zero = {0},
        int64[4] shift = {1, 0, -1, 0}"""
    model = make_model(f"(float[{batch},4] x, float[4,4] Square) => (y) <{constants}> {{ {node} }}")
    model.graph.node[0].name = "culprit"
    onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "model.onnx")
    done = onnxfit("fit", "model.onnx", "--target", "mlpack", "-o", "out", status=1)
    assert "culprit" in done.stdout + done.stderr
    assert not (tmp_path / "out").exists()


def test_sizes_after_the_batch_must_be_pinned(onnxfit, tmp_path):
    path = save_model(
        tmp_path / "model.onnx", "(float[N,2,H,4] x, float[3,2,1,1] W) => (float[N,3,H,4] y) { y = Conv(x, W) }"
    )
    onnxfit("fit", path, "--target", "mlpack", "-o", "out", status=1)
    onnxfit("fit", path, "--target", "mlpack", "--dim", "H=5", "-o", "out")
    assert "InputDimensions() = {4, 5, 2};" in (tmp_path / "out/mlpack/network.hpp").read_text()


def test_a_stage_that_mixes_along_axis_0_is_one_sample(onnxfit, tmp_path):
    text = """(float[1,6] x) => (float[3,2] y) <int64[2] s = {3, 2}> {
        r = Reshape(x, s) h = Hardmax(r) y = Softmax<axis = 0>(h) }"""
    path = save_model(tmp_path / "model.onnx", text)
    onnxfit("fit", path, "--target", "mlpack", "--deny", "Reshape", "--host-fallback", "-o", "out")
    assert '{"y", {3, 2}}' in (tmp_path / "out/mlpack/network.hpp").read_text()


def test_the_host_takes_the_rest(onnxfit, tmp_path):
    text = """(float[1,6] x, float[6,4] W) => (float[1,2] y, int64[1,2] i) <int64[1] k = {2}>
        { h = Gemm(x, W) r = Relu(h) y, i = TopK(r, k) }"""
    path = save_model(tmp_path / "model.onnx", text)
    onnxfit("fit", path, "--target", "mlpack", "--host-fallback", "-o", "out")
    assert [stage["place"] for stage in read_plan(tmp_path / "out")["stages"]] == ["device", "host"]
    assert_same_results(path, tmp_path / "out")
    assert (tmp_path / "out/mlpack/weights.bin").stat().st_size == 4 * (6 * 4 + 4)


@pytest.mark.parametrize(
    ("output", "node"),
    [("int64[2] fixed", "Shape(x)"), ("float[2] fixed", "Constant<value_floats = [1.0, 2.0]>()")],
)
def test_a_constant_output_is_refused_or_left_to_the_host(onnxfit, tmp_path, output, node):
    text = f"(float[3,4] x) => (float[3,4] y, {output}) {{ y = Relu(x) fixed = {node} }}"
    path = save_model(tmp_path / "model.onnx", text)
    (report,) = json.loads(onnxfit("check", path, "--target", "mlpack", "--json", status=1).stdout)["reports"]
    assert report["after_fit"]["fits"] == "no"
    refusal = onnxfit("fit", path, "--target", "mlpack", "-o", "out", status=1).stderr
    assert "'fixed'" in refusal and "--host-fallback" in refusal
    onnxfit("fit", path, "--target", "mlpack", "--host-fallback", "-o", "out")
    assert [stage["place"] for stage in read_plan(tmp_path / "out")["stages"]] == ["host", "device"]
    assert_same_results(path, tmp_path / "out")


@pytest.mark.parametrize("passed", ["int64[2] k", "float[1,M] k"])
def test_an_input_that_cannot_pass_through_is_refused_or_left_to_the_host(onnxfit, tmp_path, passed):
    path = save_model(
        tmp_path / "model.onnx", f"(float[1,4] x, {passed}) => (float[1,4] y, {passed}) {{ y = Relu(x) }}"
    )
    assert "'k'" in onnxfit("fit", path, "--target", "mlpack", "-o", "out", status=1).stderr
    onnxfit("fit", path, "--target", "mlpack", "--host-fallback", "-o", "out")
    assert [stage["place"] for stage in read_plan(tmp_path / "out")["stages"]] == ["device", "host"]
    assert_same_results(path, tmp_path / "out")
