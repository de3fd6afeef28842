"""Runs the commands of docs/recipes/, as a reader would in a clone."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ONNXFIT, ROOT, assert_same_results, op_types, read_plan

EXAMPLE = ROOT / "examples" / "segmenter.onnx"
PREFIX = Path(sys.prefix)
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([str(ONNXFIT.parent), str(PREFIX / "bin"), os.environ["PATH"]]),
    "PYTHONPATH": str(ROOT / "build" / "python"),
    "CMAKE_PREFIX_PATH": str(PREFIX),
    "CXX": str(PREFIX / "bin" / "c++"),
}


def follow(recipe, folder):
    """Every block of code must end as it says, and every block of text must have been printed."""
    (folder / "examples").symlink_to(ROOT / "examples")
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "recipes" / recipe).read_text(), re.S):
        if language == "text":
            assert set(block.splitlines()) <= set(printed.splitlines()), printed
            continue
        script = re.sub(r"^(.*)# exits with 1$", r"status=0; \1|| status=$?; [ $status = 1 ]", block, flags=re.M)
        command = {"sh": ["bash", "-ec", script], "python": [sys.executable, "-c", block]}[language]
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=ENVIRONMENT)
        assert done.returncode == 0, block + done.stdout + done.stderr
        printed += done.stdout


def places(folder):
    return [stage["place"] for stage in read_plan(folder)["stages"]]


def test_phone(tmp_path):
    follow("phone.md", tmp_path)
    assert places(tmp_path / "fitted") == ["device"]
    assert_same_results(EXAMPLE, tmp_path / "fitted")


def test_hailo(tmp_path):
    follow("hailo.md", tmp_path)
    for folder in ("fitted", "by-hand"):
        assert op_types(tmp_path / folder / "1-host.onnx") == ["Mul", "Sigmoid", "Concat"]


@pytest.mark.parametrize("model", [None, *filter(None, [os.environ.get("ONNXFIT_DECODER")])])
def test_decoder(tmp_path, model):
    """ONNXFIT_DECODER may name a real model to try as well."""
    if model:
        shutil.copy(model, tmp_path / "decoder.onnx")
    follow("decoder.md", tmp_path)
    plan = read_plan(tmp_path / "fitted")
    for variant in [plan, *plan["variants"]]:
        (device,) = (stage for stage in variant["stages"] if stage["place"] == "device")
        assert "Softmax" in op_types(tmp_path / "fitted" / device["file"])
        assert all(isinstance(size, int) for port in device["inputs"] + device["outputs"] for size in port["shape"])
    size = sum(file.stat().st_size for file in (tmp_path / "fitted").iterdir())
    assert size <= 1.1 * (tmp_path / "decoder.onnx").stat().st_size
    assert len(set(np.load(tmp_path / "tokens.npy")[-20:])) > 5


def test_int8(tmp_path):
    follow("int8.md", tmp_path)
    assert "QuantizeLinear" in op_types(tmp_path / "fitted" / "model.onnx")
    assert "QuantizeLinear" not in op_types(tmp_path / "for-hailo" / "model.onnx")
    assert (tmp_path / "result.npz").exists() and list((tmp_path / "for-hailo" / "calibration").iterdir())


def test_deny_list(tmp_path):
    follow("deny-list.md", tmp_path)
    assert set(op_types(tmp_path / "fitted" / "model.onnx")).isdisjoint((tmp_path / "missing.txt").read_text().split())
    assert not (tmp_path / "strict").exists() and "host" in places(tmp_path / "split")


def test_finn(tmp_path):
    follow("finn.md", tmp_path)
    assert places(tmp_path / "fitted") == ["host", "device", "host"]
    assert op_types(tmp_path / "fitted" / "0-host.onnx") == ["Transpose", "MultiThreshold"]
    assert op_types(tmp_path / "fitted" / "2-host.onnx") == ["Mul", "Add", "Reshape"]


def test_mlpack_and_the_errors_of_its_program(tmp_path):
    follow("mlpack.md", tmp_path)
    weights = "fitted/mlpack/weights.bin"
    (tmp_path / "empty.bin").write_bytes(b"")
    (tmp_path / "partial.bin").write_bytes(bytes(40))
    (tmp_path / "odd.bin").write_bytes(bytes(41))
    for arguments, message in [
        ([], "image, each of shape [1,3,64,64]"),
        (["partial.bin", "images.bin", "out.bin"], "'partial.bin' holds 10 weights, but the network has"),
        ([weights, "partial.bin", "out.bin"], "samples of 12288 numbers each, but found 10"),
        ([weights, "empty.bin", "out.bin"], "but found 0"),
        ([weights, "odd.bin", "out.bin"], "'odd.bin' is not raw float32"),
        ([weights, "missing.bin", "out.bin"], "cannot read 'missing.bin'"),
        ([weights, "fitted", "out.bin"], "cannot read 'fitted'"),
        ([weights, "images.bin", "missing/out.bin"], "cannot write 'missing/out.bin'"),
    ]:
        done = subprocess.run(["predictor/predict", *arguments], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 2 and message in done.stderr, done.stderr
    assert not (tmp_path / "out.bin").exists()
