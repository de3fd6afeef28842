"""Caches of fixed length, several sizes, and the state that Pipeline carries."""

import json
import runpy

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxfit import Error, Pipeline
from support import ROOT, read_plan, run_ort, save_model

decoder = runpy.run_path(str(ROOT / "examples" / "make_decoder.py"))["decoder"]
SLOTS = 11
FIT = ["--dim", "batch_size=1", "--cache-length", SLOTS, "-o", "out"]
CACHES = [f"{layer}_{kind}" for layer in range(2) for kind in ("key", "value")]

DETECTOR = """(float[1,N,4] x, float[2,N,3] memory, float[1,12,4] W, float[1,12,3] R)
    => (float[1,1,N,3] y, float[2,N,3] next) {
    h, c = Split<num_outputs = 2>(memory)
    y, last_h, last_c = LSTM<hidden_size = 3>(x, W, R, "", "", h, c)
    next = Concat<axis = 0>(last_h, last_c) }"""


def feed_for(names, tokens, read, slots):
    feed = {
        "input_ids": np.array([tokens]),
        "position_ids": np.arange(read, read + len(tokens))[None],
        "attention_mask": (np.arange(slots + len(tokens)) >= slots - read)[None].astype(np.int64),
    }
    return {name: array for name, array in feed.items() if name in names}


def fit_decoder(onnxfit, folder, *flags, **kind):
    onnx.save(decoder(words=1000, **kind), folder / "decoder.onnx")
    onnxfit("fit", "decoder.onnx", *FIT, *flags)
    return Pipeline(folder / "out")


@pytest.mark.parametrize(
    ("positions", "masked", "target"),
    [("input", True, "qnn-htp"), ("table", False, "qnn-htp"), ("angles", True, "nnapi"), ("input", False, "webnn")],
)
def test_a_fixed_cache_gives_the_logits_of_a_growing_one(onnxfit, tmp_path, positions, masked, target):
    flags = ["--sizes", "sequence_length=4,1", "--target", target]
    pipeline = fit_decoder(onnxfit, tmp_path, *flags, positions=positions, masked=masked)
    assert pipeline.verification
    counts = positions != "input" or not masked
    pairs = [(f"past_{name}", f"present_{name}") for name in CACHES + ["length"] * counts]
    assert [(state.input, state.output) for state in pipeline.state] == pairs
    for variant in pipeline.variants:
        shapes = {tensor.name: tensor.shape for tensor in variant.inputs + variant.outputs}
        assert all(shapes[given] == shapes[taken] and -1 not in shapes[given] for taken, given in pairs)

    names = [tensor.name for tensor in pipeline.inputs]
    tokens = list(np.random.default_rng(0).integers(300, size=SLOTS + 1))
    empty = {f"past_{name}": np.zeros((1, 2, 0, 32), np.float32) for name in CACHES}
    expected = onnxruntime.InferenceSession(tmp_path / "decoder.onnx").run(None, feed_for(names, tokens, 0, 0) | empty)
    for counts in ([1, 4, 1, 1, 4, 1], [4, 4, 4]):
        read = 0
        for count in counts:
            logits = pipeline.run(feed_for(names, tokens[read : read + count], read, SLOTS))["logits"]
            np.testing.assert_allclose(logits, expected[0][:, read : read + count], atol=1e-4)
            read += count
        with pytest.raises(Error, match="11 slots for 12 entries"):
            pipeline.run(feed_for(names, [0], read, SLOTS))
        pipeline.reset_state()
    onnxfit("verify", "decoder.onnx", "out")


def test_sizes_share_weights_and_are_each_verified(onnxfit, tmp_path):
    pipeline = fit_decoder(onnxfit, tmp_path, "--sizes", "sequence_length=4,1", "--deny", "Gather", "--host-fallback")
    out = tmp_path / "out"
    assert (out / "weights.data").stat().st_size < (tmp_path / "decoder.onnx").stat().st_size
    assert set(read_plan(out)["checksums"]) == {file.name for file in out.iterdir()}
    for file in out.glob("*.onnx"):
        onnx.checker.check_model(file, full_check=True)
    with pytest.raises(Error, match=r"none of the model's sizes.*int64\[1,4\].*int64\[1,1\]"):
        pipeline.run({"input_ids": np.zeros((1, 2), np.int64)})

    names = [tensor.name for tensor in pipeline.inputs]
    last = pipeline.variants[1].stages[-1]
    pipeline.replace(last, lambda inputs: run_ort(out / pipeline.stages[last].file, inputs))
    assert pipeline.check(last, feed_for(names, [5], 0, SLOTS))

    onnxfit("fit", "decoder.onnx", *FIT, "--sizes", "sequence_length=4,2")
    damaged = onnx.load(out / "model-2.onnx", load_external_data=False)
    next(node for node in damaged.graph.node if node.op_type == "Softmax").op_type = "LogSoftmax"
    (out / "model-2.onnx").write_bytes(damaged.SerializeToString())
    assert "model-2.onnx" in onnxfit("verify", "decoder.onnx", "out", status=1).stdout


def test_a_model_that_uses_its_cache_otherwise_is_not_written(onnxfit, tmp_path):
    text = """(float[P,4] past, float[1,4] x) => (float[1,4] y, float[Q,4] present) {
        present = Concat<axis = 0>(past, x)  y = ReduceMean<axes = [0]>(present) }"""
    done = onnxfit("fit", save_model(tmp_path / "mean.onnx", text), "--cache-length", 6, "-o", "out", status=1)
    assert "3 of the cache's 6 slots" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "how many entries a run adds"),
        (["--dim", "sequence_length=1", "--dim", "past_sequence_length=11"], "leave that size open"),
        (["--sizes", "sequence_length=1,1"], "different sizes"),
        (["--sizes", "tokens=2,1"], "no input has a dimension named 'tokens'"),
        (["--sizes", "batch_size=2,1"], "both with --dim and with --sizes"),
    ],
)
def test_bad_sizes(onnxfit, tmp_path, flags, message):
    onnx.save(decoder(words=300), tmp_path / "decoder.onnx")
    assert message in onnxfit("fit", "decoder.onnx", *FIT, *flags, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_recurrent_state(onnxfit, tmp_path):
    model = save_model(tmp_path / "detector.onnx", DETECTOR, opset=18)
    assert "finds no cache" in onnxfit("check", model, "--cache-length", 3, status=2).stderr
    onnxfit("fit", model, "--dim", "N=1", "--deny", "LSTM", "-o", "out")
    assert read_plan(tmp_path / "out")["state"] == [{"input": "memory", "output": "next"}]
    frames = [{"x": x} for x in np.random.default_rng(0).normal(size=(5, 1, 1, 4)).astype(np.float32)]
    fed, expected, memory = [], [], np.zeros((2, 1, 3), np.float32)
    for frame in frames:
        fed.append(frame | {"memory": memory})
        expected.append(memory := run_ort(model, fed[-1])["next"])

    def assert_gives(results, wanted):
        np.testing.assert_allclose([outputs["next"] for outputs in results], wanted, atol=1e-5)

    pipeline = Pipeline(tmp_path / "out")
    assert_gives(map(pipeline.run, frames), expected)
    assert_gives(map(pipeline.run, fed[::-1]), expected[::-1])
    with pytest.raises(Error, match="'x'"):
        pipeline.run({})
    assert_gives(pipeline.stream(frames[1:]), expected[1:])
    assert_gives([*pipeline.stream(fed[:3]), pipeline.run(frames[3])], expected[:4])
    assert_gives(pipeline.stream([fed[2], *frames[3:]]), expected[2:])
    with pytest.raises(Error, match="go on feeding"):
        list(pipeline.stream([*fed[:2], frames[2]]))
    pipeline.reset_state()
    assert_gives(pipeline.stream(frames), expected)

    onnxfit("fit", model, "-o", "dynamic")
    dynamic = Pipeline(tmp_path / "dynamic")
    with pytest.raises(Error, match="the first run must feed it"):
        dynamic.run(frames[0])
    assert_gives(map(dynamic.run, [fed[0], *frames[1:]]), expected)

    plan = read_plan(tmp_path / "out") | {"state": [{"input": "memory", "output": "y"}]}
    (tmp_path / "out" / "plan.json").write_text(json.dumps(plan))
    with pytest.raises(Error, match=r"state\[0\] must be"):
        Pipeline(tmp_path / "out")
