"""Where the cut goes on a target that quantizes."""

import json
import shlex

import detectors
import numpy as np
import onnx
import pytest
from support import assert_same_results, make_inputs, op_types, read_plan, run_ort

HEADS = {
    detectors.yolov5: ["head"],
    detectors.without_concat: ["head"],
    detectors.yolov8: ["box", "cls"],
    detectors.yolov8_pose: ["box", "cls", "point"],
    detectors.yolov8_seg: ["box", "cls", "mask"],
    detectors.yolov10: ["box", "cls"],
    detectors.yolox: ["box", "obj", "cls"],
    detectors.ssd: ["box", "cls"],
}


@pytest.fixture
def anything(tmp_path):
    """A target that runs every operator, so that only quantization can cause a cut."""
    path = tmp_path / "anything.toml"
    path.write_text('format = 1\nname = "anything"\nunlisted = "allow"\nquantizes = true\nhost_fallback = true\n')
    return path


def places(folder):
    return [stage["place"] for stage in read_plan(folder)["stages"]]


def sample(model, folder):
    np.savez(folder / "sample.npz", **make_inputs(model))
    return ["--input", "sample.npz"]


@pytest.mark.parametrize("family", HEADS)
@pytest.mark.parametrize("target", ["anything.toml", "hailo8"])
def test_a_detector_is_cut_at_its_last_convolutions(onnxfit, tmp_path, anything, family, target):
    model = detectors.save(family, tmp_path)
    onnxfit("fit", model, "--target", target, "--no-verify", "-o", "out")
    expected = {f"{head}{level}" for head in HEADS[family] for level in (0, 1)}
    expected |= {"proto"} if family is detectors.yolov8_seg else set()
    assert places(tmp_path / "out") == ["device", "host"]
    assert set(read_plan(tmp_path / "out")["stages"][0]["end_nodes"]) == expected
    assert_same_results(model, tmp_path / "out")


@pytest.mark.parametrize("family", [detectors.classifier, detectors.backbone, detectors.segmenter, detectors.attention])
def test_other_networks_stay_whole(onnxfit, tmp_path, anything, family):
    onnxfit("fit", detectors.save(family, tmp_path), "--target", anything, "--no-verify", "-o", "out")
    assert places(tmp_path / "out") == ["device"]


def test_end_nodes_are_the_users_after_rewriting(onnxfit, tmp_path):
    net = detectors.Net()
    coarse = net.features()[1]
    boxes = net.op("BatchNormalization", net.conv(coarse, 4), *net.rng.uniform(0.5, 2, (4, 4)), name="norm")
    joined = net.op("Concat", boxes, net.op("Sigmoid", net.conv(coarse, 2, "cls")), axis=1)
    done = onnxfit("fit", net.save(tmp_path / "m.onnx", joined), "--target", "hailo8", "-o", "out")
    assert read_plan(tmp_path / "out")["stages"][0]["end_nodes"] == ["norm", "cls"]
    in_file = {node.name for node in onnx.load(tmp_path / "out" / "0-device.onnx").graph.node}
    in_command = done.stdout.split("--end-node-names")[1].split()
    assert len(in_command) == 2
    assert set(in_command) <= in_file


def test_measured_ranges_overrule_the_structure(onnxfit, tmp_path, anything):
    for gain, blind, measured in ((1, 2, 1), (100, 2, 2)):
        net = detectors.Net()
        coarse = net.features()[1]
        loud = net.op("Conv", coarse, gain * net.rng.normal(0, 0.5, (4, 8, 1, 1)))
        model = net.save(tmp_path / "heads.onnx", net.op("Concat", loud, net.conv(coarse, 4), axis=1))
        for flags, stages in (([], blind), (sample(model, tmp_path), measured)):
            onnxfit("fit", model, "--target", anything, *flags, "-o", "out")
            assert len(places(tmp_path / "out")) == stages


def through_int8(x):
    low, high = min(x.min(), 0), max(x.max(), 0)
    scale = (high - low) / 255
    zero = np.round(-low / scale)
    return ((np.clip(np.round(x / scale) + zero, 0, 255) - zero) * scale).astype(x.dtype)


def test_scores_survive_the_chosen_cut_and_not_one_after_the_concat(onnxfit, tmp_path, anything):
    model = detectors.save(detectors.yolov8, tmp_path)
    scores = run_ort(model, make_inputs(model))["join:0"][:, 4:]

    def scores_with_int8_boundaries(*flags):
        onnxfit("fit", model, "--target", anything, *flags, "-o", "out")
        tensors = make_inputs(model)
        for stage in read_plan(tmp_path / "out")["stages"]:
            outputs = run_ort(tmp_path / "out" / stage["file"], tensors)
            tensors |= {name: through_int8(x) if stage["place"] == "device" else x for name, x in outputs.items()}
        return tensors["join:0"][:, 4:]

    assert np.abs(scores_with_int8_boundaries() - scores).max() < 0.01
    assert np.median(scores) > 0.3
    assert not scores_with_int8_boundaries("--maximal-cut").any()
    assert "Concat" in op_types(tmp_path / "out" / read_plan(tmp_path / "out")["stages"][0]["file"])


def test_the_report_gives_ranges_errors_and_reasons(onnxfit, tmp_path, anything):
    model = detectors.save(detectors.yolov8, tmp_path)
    done = onnxfit("fit", model, "--target", anything, *sample(model, tmp_path), "-o", "out", "--json")
    boundaries = json.loads(done.stdout)["boundaries"]
    heads = run_ort(tmp_path / "out" / "0-device.onnx", make_inputs(model))
    assert {boundary["name"] for boundary in boundaries} == set(heads)
    for boundary in boundaries:
        x = heads[boundary["name"]]
        assert boundary["range"] == pytest.approx([x.min(), x.max()], rel=1e-4)
        assert boundary["int8_error"] == pytest.approx(
            np.linalg.norm(through_int8(x) - x) / np.linalg.norm(x), rel=0.02
        )
        assert "Concat 'join'" in boundary["reason"]


def test_the_hailo_command_survives_a_shell(onnxfit, tmp_path):
    net = detectors.Net()
    coarse = net.features()[1]
    names = ["box; it's $HOME", "cls `x`"]
    joined = net.op("Concat", net.conv(coarse, 4, names[0]), net.op("Sigmoid", net.conv(coarse, 2, names[1])), axis=1)
    done = onnxfit("fit", net.save(tmp_path / "odd.onnx", joined), "--target", "hailo8", "-o", "my out")
    line = next(line for line in done.stdout.splitlines() if "hailo parser" in line)
    words = shlex.split(line[line.index("hailo parser") :])
    assert words[:4] == ["hailo", "parser", "onnx", "my out/0-device.onnx"]
    assert words[words.index("--end-node-names") + 1 :] == names
