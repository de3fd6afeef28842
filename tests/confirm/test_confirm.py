"""fit --confirm, with small scripts and the real OpenCV as the compiler."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import onnx
import pytest
from commands import count_runs, opencv, picky
from support import assert_same_results, op_types, read_plan, save_model

CHAIN = """(float[1,4,8,8] x, float[4,4,3,3] W, float[4,4,3,3] V) => (float[1,4,8,8] y) {
    a = Conv<pads=[1,1,1,1]>(x, W)
    b = Relu(a)
    c = Conv<pads=[2,2,2,2], dilations=[2,2]>(b, V)
    d = LeakyRelu<alpha=0.25>(c)
    e = HardSwish(d)
    f = LeakyRelu<alpha=0.5>(e)
    y = Tanh(f)
}"""


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "m.onnx", CHAIN)


@pytest.fixture
def confirm(onnxfit, tmp_path):
    """Gives the confirmation. What was written passes the command, and matches the original."""

    def run(model, command, *flags, status=0):
        done = onnxfit("fit", model, "--confirm", command, "-o", "out", "--json", *flags, status=status)
        confirmation = json.loads(done.stdout)["confirmation"]
        assert confirmation["accepted"] == (status == 0) == (tmp_path / "out").exists()
        if status == 0:
            assert_same_results(model, tmp_path / "out")
        for stage in read_plan(tmp_path / "out")["stages"] if status == 0 and "{inputs}" not in command else []:
            words = [word.replace("{}", f"out/{stage['file']}") for word in shlex.split(command)]
            assert stage["place"] == "host" or subprocess.run(words, cwd=tmp_path, check=False).returncode == 0
        return confirmation

    return run


def forms(confirmation):
    return [finding["form"] for finding in confirmation["findings"]]


def test_an_accepted_model_takes_one_run(model, confirm):
    found = confirm(model, picky("False"))
    assert (found["runs"], found["rounds"], found["findings"], found["outputs_match"]) == (1, 1, [], False)


def test_a_missing_operator_is_learned_and_the_profile_serves_again(model, confirm, onnxfit, tmp_path):
    found = confirm(model, picky("op == 'HardSwish'"))
    assert forms(found) == ["HardSwish"]
    assert found["runs"] <= 12
    reproducer = tmp_path / found["findings"][0]["reproducer"]
    onnx.checker.check_model(reproducer, full_check=True)
    assert op_types(reproducer) == ["HardSwish"]

    (tmp_path / "out").rename(tmp_path / "moved")
    onnxfit("check", model, "--target", "moved/learned.toml", status=1)
    onnxfit("fit", model, "--target", "moved/learned.toml", "-o", "again")
    assert op_types(tmp_path / "again" / "model.onnx") == op_types(tmp_path / "moved" / "model.onnx")
    onnxfit("fit", model, "-o", "moved")


@pytest.mark.parametrize(
    ("condition", "form", "kept"),
    [
        ("attributes.get('alpha') == 0.5", "LeakyRelu when alpha == 0.5", "LeakyRelu"),
        ("2 in attributes.get('dilations', [])", "Conv when max(dilations) >= 2", "Conv"),
    ],
)
def test_only_the_refused_attribute_is_avoided(model, confirm, tmp_path, condition, form, kept):
    assert forms(confirm(model, picky(condition))) == [form]
    assert kept in op_types(tmp_path / "out" / "model.onnx")


def test_an_innocent_attribute_is_not_blamed(confirm, tmp_path):
    text = """(float[1,2,9,9] x, float[2,2,5,5] W) => (float[1,2,5,5] y) {
        y = Conv<kernel_shape=[5,5], pads=[2,2,2,2], strides=[2,2]>(x, W)
    }"""
    found = confirm(save_model(tmp_path / "m.onnx", text), picky("max(attributes.get('kernel_shape', [1])) > 3"))
    assert forms(found)[0] == "Conv when max(kernel) >= 5"


def test_a_negative_axis_is_only_respelt(confirm, tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[2,3,5] x) => (float[2,3,5] y) { y = Softmax<axis=-1>(x) }")
    assert "written_axis < 0" in forms(confirm(model, picky("attributes.get('axis', 0) < 0")))[0]
    assert op_types(tmp_path / "out" / "model.onnx") == ["Softmax"]


def test_a_rank_limit_is_learned_once_for_all_operators(confirm, tmp_path):
    shuffle = """(float[1,8,4,4] x) => (float[1,2,8,8] y) <int64[6] s = {1,2,2,2,4,4}, int64[4] t = {1,2,8,8}> {
        a = Reshape(x, s)
        b = Sigmoid(a)
        c = Transpose<perm=[0,1,4,2,5,3]>(b)
        y = Reshape(c, t)
    }"""
    found = confirm(save_model(tmp_path / "m.onnx", shuffle), picky("rank > 4"))
    assert forms(found) == ["any operator when a rank > 4"]


@pytest.mark.parametrize(("condition", "opset"), [("opset > 13", 13), ("opset < 19", 19), ("ir > 8", 17)])
def test_opset_and_ir_version(model, confirm, tmp_path, condition, opset):
    assert confirm(model, picky(condition))["rounds"] == 2
    assert onnx.load(tmp_path / "out" / "model.onnx").opset_import[0].version == opset


def test_an_operator_that_is_known_only_in_an_older_opset(confirm, tmp_path):
    text = "(float[2,8] x) => (float[2,1] y) <int64[1] axes = {1}> { y = ReduceMax(x, axes) }"
    model = save_model(tmp_path / "m.onnx", text, opset=18)
    found = confirm(model, picky("op == 'ReduceMax' and len(after) > 1"), "--allow", "ReduceMax")
    assert forms(found) == ["ReduceMax when opset > 17"]
    assert op_types(tmp_path / "out" / "model.onnx") == ["ReduceMax"]


def test_nodes_that_are_refused_only_together(confirm, tmp_path):
    text = "(float[2,8] x) => (float[2,8] y) { a = Asinh(x) b = Atan(a) c = Floor(b) d = Add(c, a) y = Atan(d) }"
    model = save_model(tmp_path / "m.onnx", text)
    found = confirm(model, picky("op == 'Atan' and 'Asinh' in after"), "--allow", "Asinh,Atan,Floor,Add,Reshape")
    assert forms(found) == ["Atan when input.producer.op == 'Asinh'"]
    assert op_types(tmp_path / found["findings"][0]["reproducer"]) == ["Asinh", "Atan"]


def test_a_node_inside_a_body_is_found(confirm, tmp_path):
    text = """(float[2,8] x, bool c) => (float[2,8] y) {
        y = If(c) <then_branch = t () => (float[2,8] p) { a = Relu(x) p = HardSwish(a) },
                   else_branch = e () => (float[2,8] q) { q = Neg(x) }>
    }"""
    assert forms(confirm(save_model(tmp_path / "m.onnx", text), picky("op == 'HardSwish'"))) == ["HardSwish"]


def test_the_profile_extends_the_first(model, confirm, onnxfit, tmp_path):
    (tmp_path / "my npu.toml").write_text('format = 1\nunlisted = "allow"\ndeny = ["Tanh"]\n')
    confirm(model, picky("op == 'HardSwish'"), "--target", "my npu.toml")
    assert read_plan(tmp_path / "out")["target"] == "my npu"
    learned = json.loads(onnxfit("targets", "out/learned.toml", "--json").stdout)["targets"][0]
    assert learned["denied"] == ["HardSwish", "Tanh"]


def test_without_a_rewrite_the_findings_are_kept_and_the_host_can_help(confirm, onnxfit, tmp_path):
    text = "(float[3,3] x, float[3,3] W) => (float y) { a = MatMul(x, W) y = Det(a) }"
    model = save_model(tmp_path / "m.onnx", text)
    found = confirm(model, picky("op == 'Det'"), status=1)
    assert found["profile"] == "out.refused/learned.toml"
    assert op_types(tmp_path / found["findings"][0]["reproducer"]) == ["Det"]
    assert confirm(model, picky("op == 'Det'"), status=1)["profile"] == "out.refused-2/learned.toml"
    assert forms(confirm(model, picky("op == 'Det'"), "--target", found["profile"], "--host-fallback")) == []
    assert [stage["place"] for stage in read_plan(tmp_path / "out")["stages"]] == ["device", "host"]


def test_dynamic_sizes_lead_to_the_advice_on_shapes(onnxfit, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[n,8] x) => (float[n,8] y) { y = Tanh(x) }")
    assert "--shape" in onnxfit("fit", "m.onnx", "--confirm", picky("dynamic"), "-o", "out", status=1).stderr


def test_rounds_are_capped(model, confirm):
    found = confirm(model, picky("op in ('HardSwish', 'Tanh')"), "--max-rounds", "1", status=1)
    assert (found["rounds"], forms(found)) == (1, ["HardSwish"])
    assert "--max-rounds" in found["summary"]


@pytest.mark.parametrize(("action", "outcome"), [("crash()", "crashes"), ("flood()", "refuses")])
def test_crashes_and_floods_are_refusals(model, confirm, action, outcome):
    (finding,) = confirm(model, picky(f"op == 'Tanh' and {action}"))["findings"]
    assert (finding["form"], finding["outcome"]) == ("Tanh", outcome)
    assert len(finding["message"]) < 1000 and finding["message"].isprintable()


def test_a_hang_is_a_refusal_and_leaves_no_process(confirm, tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[1,4,6,8] x) => (float[1,4,6,8] y) { y = Tanh(x) }")
    (finding,) = confirm(model, picky("op == 'Tanh' and hang()"), "--timeout", "1.5")["findings"]
    assert (finding["form"], finding["outcome"]) == ("Tanh", "hangs")
    for pid in (tmp_path / "hanging.log").read_text().split():
        status = Path("/proc", pid, "status")
        assert not status.exists() or "zombie" in status.read_text()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--confirm", picky("True")], "broken"),
        (["--confirm", "true {} {inputs} {outputs}"], "no readable {outputs}"),
        (["--confirm", "true"], "needs {}"),
        (["--confirm", ""], "empty"),
        (["--confirm", "true '{}"], "never closed"),
        (["--confirm", "true {} {outputs}"], "needs {inputs}"),
        (["--confirm", "no-such-compiler {}"], "no such program"),
        (["--confirm", "./m.onnx {}"], "Permission denied"),
        (["--confirm", "true {}", "--timeout", "0"], "positive"),
        (["--max-rounds", "3"], "need --confirm"),
    ],
)
def test_a_command_that_cannot_work(model, onnxfit, tmp_path, flags, complaint):
    assert complaint in onnxfit("fit", model, "-o", "out", *flags, status=2).stderr
    assert {path.name for path in tmp_path.iterdir()} <= {"m.onnx", "runs.log"}


def test_words_reach_the_program_as_they_are(model, onnxfit, tmp_path):
    script = tmp_path / "my tool"
    script.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > words\ntest -f "${1#--in=}"\n')
    script.chmod(0o755)
    scratch = tmp_path / "-odd folder"
    scratch.mkdir()
    model.rename(tmp_path / "-a b.onnx")
    command = r"""./my\ tool --in={} 'print("{}")' "a \"b\"" $HOME * ; '' > x"""
    onnxfit("fit", "--confirm", command, "-o", "out", "--", "-a b.onnx", env=os.environ | {"TMPDIR": "-odd folder"})
    first, *rest = (tmp_path / "words").read_text().splitlines()
    assert first.startswith(f"--in={scratch}/")
    assert rest == ['print("{}")', 'a "b"', "$HOME", "*", ";", "", ">", "x"]
    assert list(scratch.iterdir()) == []


def test_python(model, tmp_path, monkeypatch):
    import onnxfit

    monkeypatch.chdir(tmp_path)
    result = onnxfit.fit(model, confirm=shlex.split(picky("op == 'Tanh'")), timeout=60)
    assert [finding.form for finding in result.confirmation.findings] == ["Tanh"]
    assert result.confirmation.runs == count_runs(tmp_path)
    assert not onnxfit.check(model, result.confirmation.profile)


def test_opencv_refuses_one_operator_and_miscomputes_another(confirm, opencv_python, tmp_path):
    text = """(float[1,4,6,8] x) => (float[1,4,6,8] y) {
        a = Softmax(x)
        y = Gelu(a)
    }"""
    found = confirm(save_model(tmp_path / "m.onnx", text, opset=20), opencv(opencv_python, "{inputs}", "{outputs}"))
    outcomes = {finding["form"].split()[0]: finding["outcome"] for finding in found["findings"]}
    assert outcomes == {"Softmax": "differs", "Gelu": "refuses"}
    assert found["outputs_match"]
