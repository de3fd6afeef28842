"""Random graphs under random limits give a legal, equal model or a clean refusal."""

import os
import random
import subprocess

import onnx
from random_graphs import random_model
from support import ONNXFIT, assert_same_results, op_types

COMMON = ["Add", "Sub", "Mul", "Div", "Exp", "Max", "Where", "Slice", "Concat", "Gather", "Transpose", "Pad", "Conv"]
SEEDS = range(*map(int, os.environ.get("ONNXFIT_SEEDS", "0,150").split(",")))


def random_limits(seed, present):
    rng = random.Random(seed)
    denied = rng.sample(present, min(len(present), rng.randint(1, 4))) + rng.sample(COMMON, rng.randint(0, 3))
    return denied, rng.choice([None, None, 4]), rng.choice([None, None, 9, 11, 13, 17])


def ranks(path):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    return [len(value.type.tensor_type.shape.dim) for value in (*graph.input, *graph.value_info, *graph.output)]


def fits(seed, folder):
    source, out = folder / "model.onnx", folder / "out"
    onnx.save(random_model(seed), source)
    denied, max_rank, opset = random_limits(seed, sorted(set(op_types(source))))
    flags = ["--deny", ",".join(denied)] + ["--max-rank", "4"] * bool(max_rank) + ["--opset", str(opset)] * bool(opset)
    done = subprocess.run([ONNXFIT, "fit", source, *flags, "--no-verify", "-o", out], capture_output=True, text=True)
    if done.returncode:
        assert done.returncode == 1, done.stderr
        assert "Nothing was written" in done.stderr
        assert not out.exists()
        return False
    assert not set(op_types(out / "model.onnx")) & set(denied)
    assert not max_rank or max(ranks(out / "model.onnx")) <= max_rank
    assert not opset or onnx.load(out / "model.onnx").opset_import[0].version == opset
    assert_same_results(source, out)
    return True


def test_random_graphs_fit_or_are_refused(tmp_path):
    fitted, faults = 0, []
    for seed in SEEDS:
        (tmp_path / str(seed)).mkdir()
        try:
            fitted += fits(seed, tmp_path / str(seed))
        except Exception as fault:
            faults.append(f"seed {seed}: {' '.join(str(fault).split())[:300]}")
    assert not faults, "\n".join(faults)
    assert fitted > len(SEEDS) / 2
