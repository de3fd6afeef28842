"""What the user edited or depends on is kept, and what is written holds no secret."""

import json
import os
import shlex
import sys

import numpy as np
import onnx
import pytest
from commands import count_runs, picky
from onnx import numpy_helper
from support import make_model, op_types, read_plan, save_model

DENSE = "(float[1,4] x, float[4,4] W) => (float[1,4] y) { a = MatMul(x, W)  y = Tanh(a) }"
CONV = "(float[1,2,8,8] x, float[2,2,3,3] W, float[2] B) => (float[1,2,4,4] y) { y = Conv<dilations=[2,2]>(x, W, B) }"


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "m.onnx", DENSE)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def forget_checksums(folder):
    plan = read_plan(folder)
    del plan["checksums"]
    (folder / "plan.json").write_text(json.dumps(plan))


@pytest.mark.parametrize("name", ["mlpack/predict.cpp", "model.onnx", "report.html", "plan.json"])
def test_an_edited_file_is_not_replaced(onnxfit, tmp_path, model, name):
    for _ in range(2):
        onnxfit("fit", model, "-t", "mlpack", "-o", "out")
    path = tmp_path / "out" / name
    path.write_bytes(path.read_bytes().replace(b'"mlpack"', b'"mine"') + b" ")
    before = contents(tmp_path / "out")
    assert f"since '{name}' changed" in onnxfit("fit", model, "-o", "out", status=2).stderr
    assert contents(tmp_path / "out") == before


def test_a_large_file_is_judged_by_its_contents_once_its_time_has_moved(onnxfit, tmp_path):
    model = save_model(
        tmp_path / "m.onnx", "(float[1,2100] x, float[2100,2100] W) => (float[1,2100] y) { y = MatMul(x, W) }"
    )
    fit = ("fit", model, "--no-verify", "-o", "out")
    onnxfit(*fit)
    onnxfit(*fit)
    os.utime(tmp_path / "out/model.onnx")
    onnxfit(*fit)
    with open(tmp_path / "out/model.onnx", "r+b") as file:
        file.seek(10_000_000)
        file.write(b"edit")
    assert "'model.onnx'" in onnxfit(*fit, status=2).stderr


def test_a_result_without_checksums_is_set_aside(onnxfit, tmp_path, model):
    onnxfit("fit", model, "-t", "mlpack", "-o", "out")
    forget_checksums(tmp_path / "out")
    before = contents(tmp_path / "out")
    assert "out.earlier" in onnxfit("fit", model, "-t", "mlpack", "-o", "out").stdout
    assert contents(tmp_path / "out.earlier") == before

    forget_checksums(tmp_path / "out")
    (tmp_path / "out/mlpack/predict.cpp").write_text("mine")
    assert "'mlpack/predict.cpp'" in onnxfit("fit", model, "-t", "mlpack", "-o", "out", status=2).stderr
    assert (tmp_path / "out/mlpack/predict.cpp").read_text() == "mine"


def test_what_the_command_reads_is_not_replaced(onnxfit, tmp_path, model):
    onnxfit("fit", model, "--confirm", picky("op == 'Tanh'"), "-o", "out")
    before = contents(tmp_path / "out")
    (tmp_path / "team.toml").write_text('format = 1\nextends = "out/learned.toml"\n')
    (tmp_path / "mine.toml").write_text('format = 1\nextends = "team.toml"\n')
    borrowing = make_model(DENSE)
    weights = borrowing.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weights, "out/report.html", 0, 64)
    weights.ClearField("raw_data")
    (tmp_path / "borrowing.onnx").write_bytes(borrowing.SerializeToString())
    for words, name in [
        ([model, "--target", "mine.toml"], "learned.toml"),
        ([model, "--deny", "@out/learned.toml"], "learned.toml"),
        ([model, "--input", "x=out/model.onnx"], "model.onnx"),
        (["borrowing.onnx"], "report.html"),
    ]:
        message = onnxfit("fit", *words, "-o", "out", status=2).stderr
        assert "holds the input" in message and name in message
    assert "team.toml" in onnxfit("check", model, "-t", "mine.toml", "--html", "team.toml", status=2).stderr
    assert contents(tmp_path / "out") == before


def test_a_list_from_a_pipe_is_no_file_to_keep(onnxfit, model):
    for _ in range(2):
        onnxfit("fit", model, "--deny", "/dev/stdin", "-o", "out", input="Tanh")


def test_the_findings_of_a_refusal_are_not_replaced(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[3,3] x) => (float y) { y = Det(x) }")
    fit = ("fit", model, "--confirm", picky("op == 'Det'"), "-o")
    onnxfit(*fit, "out", status=1)
    (tmp_path / "out.refused/learned.toml").write_text("mine")
    onnxfit(*fit, "out", status=1)
    assert "learned.toml" in onnxfit(*fit, "out.refused", status=2).stderr
    assert (tmp_path / "out.refused/learned.toml").read_text() == "mine"


def test_probe_keeps_an_existing_profile_and_names_no_command(onnxfit, tmp_path):
    probe = ("probe", "--command", picky("'KEY-1234' == op"), "--ops", "Relu", "-o", "mine.toml")
    (tmp_path / "mine.toml").write_text("mine")
    assert "mine.toml" in onnxfit(*probe, status=2).stderr
    assert (count_runs(tmp_path), (tmp_path / "mine.toml").read_text()) == (0, "mine")
    (tmp_path / "mine.toml").unlink()
    onnxfit(*probe)
    assert "KEY-1234" not in (tmp_path / "mine.toml").read_text()


def test_nothing_written_names_a_directory_or_the_command(onnxfit, tmp_path):
    home = tmp_path / "hush's project"
    home.mkdir()
    model = save_model(home / "m.onnx", DENSE)
    (home / "base.toml").write_text(
        'format = 1\nsources = [\n"cc --key hush",\n]\nunlisted = "allow"\ndeny = ["Erf"]\n'
    )
    (home / "npu.toml").write_text(f'format = 1\nextends = "{home}/base.toml"\n')
    (home / "ops.txt").write_text("Sin")
    np.savez(home / "data.npz", x=np.ones((1, 4), "f4"), spare=np.ones(1))
    compiler = picky("op == 'Tanh' and (s := __import__('sys')).exit('error: --key=hush ' + s.argv[2])")
    flags = ("--target", home / "npu.toml", "--deny", f"{home.name}/ops.txt")
    fit = ("fit", model, *flags, "--input", f"{home.name}/data.npz", "--confirm", compiler, "-o", home / "out")
    assert "--key=hush" in onnxfit(*fit).stdout
    onnxfit("check", model, *flags, "--html", home / "out/check.html")

    written = contents(home / "out")
    assert b"onnxfit fit m.onnx --target npu.toml --deny ops.txt" in written["check.html"]
    for name, data in written.items():
        assert not [word for word in (b"hush", tmp_path.name.encode(), b"/onnxfit-") if word in data], name
    (home / "out").rename(tmp_path / "moved")
    (home / "base.toml").unlink()
    (learned,) = json.loads(onnxfit("targets", "moved/learned.toml", "--json").stdout)["targets"]
    assert learned["denied"] == ["Erf", "Tanh"]


def test_the_page_gives_the_compiler_without_its_directory(onnxfit, tmp_path, model):
    profile = f'format = 1\nextends = "nnapi"\n[compile_command]\nwords = ["{tmp_path}/cc", "{{}}"]\n'
    (tmp_path / "npu.toml").write_text(profile)
    assert f"{tmp_path}/cc out/model.onnx" in onnxfit("fit", model, "-t", "npu.toml", "-o", "out").stdout
    assert '"cc ./model.onnx"' in (tmp_path / "out/report.html").read_text()


def test_a_reproducer_has_made_up_weights_and_no_metadata(onnxfit, tmp_path):
    model = make_model(CONV)
    model.doc_string = model.graph.node[0].doc_string = "/home/hush/train.py"
    onnx.save(model, tmp_path / "m.onnx")
    command = picky("2 in attributes.get('dilations', [])")
    report = json.loads(onnxfit("fit", "m.onnx", "--confirm", command, "-o", "out", "--json").stdout)
    (finding,) = report["confirmation"]["findings"]
    reproducer = tmp_path / finding["reproducer"]
    onnx.checker.check_model(reproducer, full_check=True)
    assert (op_types(reproducer), finding["real_weights"]) == (["Conv"], False)
    for secret in (b"hush", *(tensor.raw_data[:4] for tensor in model.graph.initializer)):
        assert secret not in reproducer.read_bytes()


def test_a_reproducer_keeps_only_the_weights_that_the_fault_needs(onnxfit, tmp_path):
    model = make_model(CONV)
    weights, bias = (tensor.raw_data for tensor in model.graph.initializer)
    onnx.save(model, tmp_path / "m.onnx")
    script = f"import sys; sys.exit({bias!r} in open(sys.argv[1], 'rb').read())"
    command = shlex.join([sys.executable, "-I", "-S", "-c", script, "{}"])
    done = onnxfit("fit", "m.onnx", "--confirm", command, "--max-rounds", "1", "-o", "out", status=1)
    assert "holds real weights" in done.stderr
    reproducer = (tmp_path / "out.refused/refused-1.onnx").read_bytes()
    assert bias in reproducer and weights[:4] not in reproducer


def test_a_model_name_after_o_gets_the_right_command(onnxfit, tmp_path, model):
    message = onnxfit("fit", "m.onnx", "-o", "my fit.onnx", "--deny", "Tanh", status=2).stderr
    assert os.listdir(tmp_path) == ["m.onnx"]
    onnxfit(*shlex.split(message.splitlines()[-1])[1:])
    assert "Tanh" not in op_types(tmp_path / "my fit/model.onnx")


def test_onnx_test_data_is_read(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }")
    data = tmp_path / "test_data_set_0"
    data.mkdir()

    def save(name, number, tensor_name=""):
        onnx.save_tensor(numpy_helper.from_array(np.full(2, number, "f4"), tensor_name), data / name)

    def difference(*inputs):
        onnxfit("run", "out", *(f"--input={given}" for given in inputs), "-o", "y.npy")
        return np.load(tmp_path / "y.npy")[0]

    for name, number in (("input_0.pb", 5), ("input_1.pb", 3), ("output_0.pb", 2)):
        save(name, number)
    onnxfit("fit", model, "--input", data, "-o", "out")
    assert difference(data) == difference(data / "input_1.pb", data / "input_0.pb") == 2
    assert difference(f"b={data}/input_0.pb", f"a={data}/input_1.pb") == -2
    save("input_0.pb", 5, "b")
    save("input_1.pb", 3, "a")
    assert difference(data) == -2
    (data / "input_0.pb").write_bytes(model.read_bytes())
    assert "input_0.pb" in onnxfit("run", "out", "--input", data, status=2).stderr
    assert "no input_0.pb" in onnxfit("run", "out", "--input", "out", status=2).stderr
