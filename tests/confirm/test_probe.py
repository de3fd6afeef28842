"""probe, with small scripts and the real OpenCV as the runtime."""

import json
import shlex
import signal
import subprocess
import sys
import time

import pytest
from commands import count_runs, opencv, picky
from support import ONNXFIT, save_model

PICKY = picky(
    "op == 'Tanh' or rank > 4 or opset > 17 or dynamic or attributes.get('mode') == b'reflect'"
    " or op == 'MaxPool' and attributes.get('ceil_mode') == 1"
)


@pytest.fixture
def probe(onnxfit, tmp_path):
    def run(command, *flags):
        (tmp_path / "mine.toml").unlink(missing_ok=True)
        return json.loads(onnxfit("probe", "--command", command, "-o", "mine.toml", "--json", *flags).stdout)

    return run


@pytest.fixture
def causes(onnxfit, tmp_path):
    """What the probed profile has against a model."""

    def check(nodes, shape="1,3,10,10", opset=13):
        sizes = ",".join("?" for _ in shape.split(","))
        save_model(tmp_path / "m.onnx", f"(float[{shape}] x) => (float[{sizes}] y) {nodes}", opset=opset)
        words = [ONNXFIT, "check", "m.onnx", "--target", "mine.toml", "--json"]
        report = json.loads(subprocess.run(words, cwd=tmp_path, capture_output=True, check=False).stdout)["reports"][0]
        return [blocker["cause"] for blocker in report["blockers"]]

    return check


def test_every_operator_has_a_valid_model(probe, causes):
    found = probe("""sh -c '! grep -q Erf "$0"' {}""")
    assert (found["missing"], found["limited"]) == (["Erf"], [])
    assert len(found["supported"]) > 200 and found["runs"] < 2500
    assert causes("{ y = Erf(x) }") == ["operator"]
    assert causes("{ y = Softmax(x) }") == []


def test_the_profile_predicts_forms_that_were_not_tried(probe, causes):
    found = probe(PICKY, "--ops", "Relu,Identity,Tanh,Pad,MaxPool")
    assert (found["missing"], found["opsets"]) == (["Tanh"], [7, 17])
    pads = "<int64[8] p = {0,0,2,0,0,0,1,3}>"
    assert causes(pads + '{ y = Pad<mode="edge">(x, p) }') == []
    assert causes(pads + '{ y = Pad<mode="reflect">(x, p) }') == ["constraint"]
    assert causes("{ y = MaxPool<kernel_shape=[4,4], strides=[3,3]>(x) }") == []
    assert causes("{ y = MaxPool<kernel_shape=[4,4], ceil_mode=1>(x) }") == ["constraint"]
    assert causes("{ y = Relu(x) }", shape="2,2,2,2,2") == ["rank"]
    assert causes("{ y = Relu(x) }", shape="n,5") == ["dynamic_shape"]
    assert "opset" in causes("{ y = Relu(x) }", opset=18)


def test_a_missing_operator_costs_one_run(probe):
    assert probe(PICKY, "--ops", "Tanh")["runs"] == probe(PICKY, "--ops", "Gelu")["runs"] + 1


def test_an_interrupted_probe_resumes(probe, tmp_path):
    whole = probe(PICKY, "--ops", "Pad", "--jobs", "1")
    expected = (tmp_path / "mine.toml").read_text()
    (tmp_path / "mine.toml").unlink()

    # The same command, which hangs while a certain file is there.
    stalling = PICKY.replace(
        "dynamic or", 'dynamic or op == "Pad" and __import__("os").path.exists("stall") and hang() or'
    )
    (tmp_path / "stall").touch()
    words = [ONNXFIT, "probe", "--command", stalling, "-o", "mine.toml", "--ops", "Pad"]
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as running:
        while not (tmp_path / "hanging.log").exists() and running.poll() is None:
            time.sleep(0.02)
        running.terminate()
        assert "interrupted" in running.stderr.read()
    assert running.returncode == -signal.SIGTERM
    assert not (tmp_path / "mine.toml").exists()

    (tmp_path / "stall").unlink()
    before = count_runs(tmp_path)
    rest = probe(stalling, "--ops", "Pad", "--jobs", "3")
    assert rest["resumed"] > 0 and rest["resumed"] + rest["runs"] == whole["runs"]
    assert count_runs(tmp_path) - before == rest["runs"]
    assert (tmp_path / "mine.toml").read_text().split("caveats")[1] == expected.split("caveats")[1]
    assert not (tmp_path / "mine.toml.partial").exists()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--command", "false {}", "-o", "mine.toml"], "broken"),
        (["--command", "true", "-o", "mine.toml"], "needs {}"),
        (["--command", "true {}"], "-o FILE.toml"),
        (["-o", "mine.toml"], "--command"),
        (["--command", "true {}", "-o", "precious.onnx"], "take the place"),
        (["--command", "true {}", "-o", "nowhere/mine.toml"], "nowhere"),
        (["--command", "true {}", "-o", "mine.toml", "--ops", "Rleu"], "'Relu'"),
    ],
)
def test_bad_usage_writes_nothing(onnxfit, tmp_path, flags, complaint):
    (tmp_path / "precious.onnx").write_text("weights")
    assert complaint in onnxfit("probe", *flags, status=2).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"precious.onnx": "weights"}


def test_wrong_results_are_caught(probe, causes):
    echo = (
        "import sys, zipfile as z; given = z.ZipFile(sys.argv[2]); out = z.ZipFile(sys.argv[3], 'w');"
        "[out.writestr('arr_0.npy', given.read(name)) for name in given.namelist()[:1]]; out.close()"
    )
    command = shlex.join([sys.executable, "-I", "-S", "-c", echo, "{}", "{inputs}", "{outputs}"])
    # An echo miscomputes a Relu, so it passes only as an Identity.
    found = probe(command, "--ops", "Identity,Celu")
    assert found["compared"] and found["differing"] == ["Celu"]
    assert causes("{ y = Identity(x) }") == []
    assert causes("{ y = Celu(x) }") == ["differs"]


def test_opencv(probe, opencv_python):
    found = probe(opencv(opencv_python), "--ops", "LRN,Gelu")
    assert (found["supported"], found["missing"]) == (["LRN"], ["Gelu"])
