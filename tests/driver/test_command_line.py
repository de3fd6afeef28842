import json
import os
import pty
import re
import signal
import subprocess

import numpy as np
import pytest
from support import ONNXFIT, ROOT

EXAMPLE = ROOT / "examples" / "segmenter.onnx"


def start_on_terminal(*args, cwd, **variables):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    process = subprocess.Popen([ONNXFIT, *args], stdout=theirs, stderr=theirs, cwd=cwd, env=environment)
    os.close(theirs)
    return process, os.fdopen(ours, "rb", buffering=0)


def read_until(screen, text=None):
    seen = b""
    try:
        while (text is None or text not in seen) and (more := screen.read(4096)):
            seen += more
    except OSError:  # the other end has closed
        pass
    return seen


def test_version(onnxfit):
    assert re.fullmatch(r"onnxfit \d+\.\d+\.\d+\n", onnxfit("--version").stdout)


def test_every_command_and_flag_has_help_and_is_in_the_reference(onnxfit):
    reference = "".join((ROOT / "docs" / page).read_text() for page in ("commands.md", "confirm.md"))
    commands = re.findall(r"^  (\w+)  ", onnxfit("--help").stdout, re.M)
    assert {"check", "fit", "cut", "verify", "run", "targets", "rules"} <= set(commands)
    for command in commands:
        text = onnxfit(command, "--help").stdout
        assert f"Examples:\n  onnxfit {command}" in text
        assert f"onnxfit {command}" in reference
        assert [flag for flag in re.findall(r"--[a-z-]+", text) if flag not in reference] == []


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ([], "Usage"),
        (["chekc"], "did you mean 'check'"),
        (["model.onnx"], "onnxfit check model.onnx"),
        (["check"], "needs a model"),
        (["check", EXAMPLE, "--traget", "nnapi"], "did you mean '--target'"),
        (["check", EXAMPLE, "--target", "nnpai"], "did you mean 'nnapi'"),
        (["check", EXAMPLE, "--deny", "Rleu"], "did you mean 'Relu'"),
        (["check", EXAMPLE, "--deny", "missing.txt"], "missing.txt"),
        (["check", EXAMPLE, "--allow", ""], "names no operator"),
        (["check", EXAMPLE, "--opset", "new"], "--opset"),
        (["check", EXAMPLE, "--shape", "imag=1,3,64,64"], "'image'"),
        (["check", EXAMPLE, "--shape", "image=1;3"], "x=1,3,640,640"),
        (["check", EXAMPLE, "--html", "r.html"], "--target"),
        (["check", EXAMPLE, "--input-shape", "1,3,64,64"], "did you mean '--shape'"),
        (["check", EXAMPLE, "--shape", "1", "3", "64", "64"], "one word"),
        (["check", EXAMPLE, "--deny", "/dev/null"], "names no operator"),
        (["fit", EXAMPLE], "-o DIR"),
        (["fit", EXAMPLE, "-o", "out", "--deny", "Abs", "Neg"], "commas"),
        (["fit", EXAMPLE, "-o", "out", "-t", "nnapi", "-t", "coreml-nn"], "one target"),
        (["fit", EXAMPLE, "-o", "out", "--tolerance", "nan"], "tolerance"),
        (["cut", EXAMPLE, "-o", "out"], "--end-nodes"),
        (["verify", EXAMPLE], "fitted"),
        (["rules", "HardSigmod"], "did you mean 'HardSigmoid'"),
    ],
)
def test_bad_usage(onnxfit, tmp_path, words, hint):
    done = onnxfit(*words, status=2)
    assert hint in done.stderr and done.stdout == ""
    assert list(tmp_path.iterdir()) == []


def test_options_may_come_before_the_model(onnxfit):
    onnxfit("check", "--deny", "Erf", "--deny=Tan", "--shape", "image:[1, 3, 64, 64]", EXAMPLE)


@pytest.mark.parametrize(
    "content",
    [
        b"Relu\nSigmoid",
        b"\xef\xbb\xbf# lacks\r\nRelu  # since 2.0, Add is fine\r\n\r\nSigmoid\r\n",
        "Relu;\tSigmoid\r\n".encode("utf-16"),
        b'["Relu", "Sigmoid"]',
        b"ai.onnx;17;Relu,Sigmoid\n",
    ],
)
def test_operators_from_a_file(onnxfit, tmp_path, content):
    (tmp_path / "ops").write_bytes(content)
    for word in ("ops", "@ops"):
        (report,) = json.loads(onnxfit("check", EXAMPLE, "--deny", word, "--json", status=1).stdout)["reports"]
        assert sorted(op for blocker in report["blockers"] for op in blocker["ops"]) == ["Relu", "Sigmoid"]


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_progress_and_colour(tmp_path, no_color, coloured):
    process, screen = start_on_terminal("fit", EXAMPLE, "-o", "out", cwd=tmp_path, NO_COLOR=no_color)
    with screen:
        seen = read_until(screen)
    assert process.wait() == 0
    assert b"verifying" in seen and (b"\x1b[" in seen) == coloured


def test_a_pipe_gets_neither(onnxfit):
    done = onnxfit("fit", EXAMPLE, "-o", "out")
    assert done.stderr == "" and "\x1b" not in done.stdout


def test_ctrl_c_stops_the_work(onnxfit, tmp_path):
    onnxfit("fit", EXAMPLE, "-o", "out", "--no-verify")
    np.save(tmp_path / "x.npy", np.zeros((1, 3, 64, 64), np.float32))
    process, screen = start_on_terminal("run", "out", "-i", "x.npy", "-o", "y.npz", "--repeat", "999999", cwd=tmp_path)
    with screen:
        read_until(screen, b"running")
        process.send_signal(signal.SIGINT)
        assert b"interrupted" in read_until(screen)
    assert process.wait() == -signal.SIGINT
    assert not (tmp_path / "y.npz").exists()


def test_targets_show_their_standing_and_sources(onnxfit):
    assert re.search(r"nnapi +read from source", onnxfit("targets").stdout)
    (nnapi,) = json.loads(onnxfit("targets", "nnapi", "--json").stdout)["targets"]
    assert nnapi["sources"] and nnapi["operators"]["Clip"] and "HardSigmoid" not in nnapi["operators"]
    assert "Sources" in onnxfit("targets", "nnapi").stdout


def test_rules_for_an_operator(onnxfit):
    rules = json.loads(onnxfit("rules", "hardsigmoid", "--json").stdout)["rules"]
    assert rules and all("HardSigmoid" in rule["ops"] for rule in rules)
    assert rules[0]["name"] in onnxfit("rules").stdout


def test_the_page_of_rules_is_current(onnxfit):
    page = (ROOT / "docs" / "rules.md").read_text()
    assert page == onnxfit("rules", "--markdown").stdout, "run: ./dev run rules --markdown > docs/rules.md"
