import gc
import io
import itertools
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnxfit
import pytest
from support import ROOT, assert_same_results, make_inputs, make_model, run_ort

EXAMPLE = ROOT / "examples" / "segmenter.onnx"
STEPS = "(float[N,3] x) => (float[N,3] y) { a = Neg(x)  b = Exp(a)  y = Sqrt(b) }"
ONES = {"x": np.ones((2, 3), np.float32)}


@pytest.fixture
def pipeline():
    return onnxfit.Pipeline(onnxfit.cut(make_model(STEPS), start_nodes="a", end_nodes=["b"]))


def run_python(code, *args, cwd=None):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build" / "python")}
    command = [sys.executable, "-c", code, *args]
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    "model",
    [EXAMPLE, str(EXAMPLE), EXAMPLE.read_bytes(), io.BytesIO(EXAMPLE.read_bytes()), onnx.load(EXAMPLE)],
    ids=type,
)
def test_check_takes_any_form_of_a_model(model):
    report = onnxfit.check(model, target="nnapi")
    assert not report and report.after_fit.fits == "whole"
    assert report.blockers[0].ops == ["HardSwish"] and report.blockers[0].nodes[0].name == "stem/act"
    assert "as_is=no after_fit=whole" in repr(report) and "stem/act" in str(report)


def test_check_compares_targets_unless_one_is_described():
    assert list(onnxfit.check(EXAMPLE)) == [target.name for target in onnxfit.targets()]
    assert onnxfit.check(EXAMPLE, ["nnapi", "coreml-nn"])["coreml-nn"].target.name == "coreml-nn"
    assert onnxfit.check(EXAMPLE, deny={"Erf"}).ok


def test_a_notebook_shows_names_as_text(tmp_path):
    model = make_model(STEPS)
    model.graph.node[0].name = "<img src=x>"
    shown = onnxfit.check(model, deny="Neg", html=tmp_path / "r.html")._repr_html_()
    assert "&lt;img src=x&gt;" in shown and "<img" not in shown
    assert (tmp_path / "r.html").stat().st_size > 0


def test_fit_verify_and_run(tmp_path):
    inputs = make_inputs(EXAMPLE)
    result = onnxfit.fit(onnx.load(EXAMPLE), tmp_path / "out", target="nnapi", inputs=inputs)
    assert result.verification and [stage.place for stage in result.stages] == ["device"]
    assert_same_results(EXAMPLE, tmp_path / "out")
    assert onnxfit.verify(EXAMPLE, result) and onnxfit.verify(EXAMPLE, onnx.load(result.model_path))
    mask = onnxfit.Pipeline(result).run(inputs)["mask"]
    np.testing.assert_allclose(mask, run_ort(EXAMPLE, inputs)["mask"], atol=1e-5)


@pytest.mark.parametrize(
    "pins",
    [
        {"shapes": {"x": (np.int64(5), None)}},
        {"shapes": "x:5x3"},
        {"shapes": {"x": "5x3"}},
        {"shapes": [5, 3]},
        {"dims": {"N": 5}},
    ],
)
def test_pins(pins):
    assert onnxfit.Pipeline(onnxfit.fit(make_model(STEPS), **pins)).inputs[0].shape == [5, 3]


def test_each_command_has_a_typed_keyword_for_each_of_its_options():
    table = onnxfit._core.option_examples.keys()
    for command in ("check", "fit", "cut", "verify"):
        text = subprocess.check_output([ROOT / "build" / "bin" / "onnxfit", command, "--help"], text=True)
        flags = re.findall(r"^ +(?:-\w, +)?--(?:no-)?([a-z0-9-]+)", text, re.M)
        keywords = getattr(onnxfit._options, f"{command.title()}Options").__optional_keys__
        singular = {name if name in table else name.removesuffix("s") for name in keywords}
        assert singular == {flag.replace("-", "_") for flag in flags} & table


def test_the_model_after_each_pass_is_dumped(tmp_path):
    onnxfit.fit(EXAMPLE, deny="HardSwish", verify=False, dump_passes=tmp_path / "passes")
    files = sorted((tmp_path / "passes").iterdir())
    assert [file.name for file in files[:2]] == ["00-import.onnx", "01-simplify.onnx"]
    refused = [file.stem[3:] for file in files if "HardSwish" in {n.op_type for n in onnx.load(file).graph.node}]
    assert refused[-1] == "prepare" and files[len(refused)].stem[3:] == "legalize"
    with pytest.raises(onnxfit.Error, match="cannot dump"):
        onnxfit.fit(EXAMPLE, dump_passes=files[0])


def test_the_report_counts_the_weights_on_the_device():
    model = make_model("""(float[1,512] x, float[512,512] W, float[512,8] V) => (float[1,8] y) {
        a = MatMul(x, W)  b = MatMul(a, W)  y = Gemm(b, V) }""")
    report = onnxfit.check(model, allow="MatMul", host_fallback=True)
    on_device = 512 * 512 + 512 * 8
    assert report.device_weight_bytes == 4 * on_device and "holds 1 MB of weights" in report.text


def test_a_temporary_folder_lasts_as_long_as_its_result():
    result = onnxfit.fit(make_model(STEPS), verify=False)
    path = result.model_path
    assert path.exists()
    del result
    gc.collect()
    assert not path.exists()


def test_failures_are_exceptions(tmp_path):
    with pytest.raises(onnxfit.DoesNotFitError, match="Exp") as refusal:
        onnxfit.fit(make_model(STEPS), tmp_path / "out", allow=["Neg"])
    assert pickle.loads(pickle.dumps(refusal.value)).report.obstacles[0].nodes == ["b"]
    with pytest.raises(onnxfit.MismatchError):
        onnxfit.fit(EXAMPLE, tmp_path / "out", target="nnapi", tolerance=0)
    assert list(tmp_path.iterdir()) == []

    with pytest.raises(onnxfit.Error, match="did you mean 'nnapi'"):
        onnxfit.check(EXAMPLE, target="nnpai")
    with pytest.raises(onnxfit.Error):
        onnxfit.check(b"not a model", target="nnapi")
    with pytest.raises(onnxfit.Error, match="no operator"):
        onnxfit.fit(EXAMPLE, allow=[])
    with pytest.raises(TypeError, match="did you mean 'shapes'"):
        onnxfit.fit(EXAMPLE, shape="1,3,64,64")
    with pytest.raises(onnxfit.Error, match="say target='nnapi'"):
        onnxfit.fit(EXAMPLE, "nnapi")
    with pytest.raises(TypeError, match="ModelProto"):
        onnxfit.check(7, target="nnapi")


def test_a_difference_is_false_and_an_unproven_result_warns():
    assert not onnxfit.verify(make_model(STEPS), make_model(STEPS.replace("Neg", "Abs")))
    custom = make_model("(float[2] x) => (float[2] y) { a = Abs(x)  y = vendor.Magic(a) }", domains={"vendor": 1})
    with pytest.warns(onnxfit.NotVerifiedWarning):
        assert not onnxfit.fit(custom).verification


def test_arrays_need_not_be_contiguous_or_native(pipeline):
    x = np.arange(12, dtype=">f4").reshape(3, 4).T[::2]
    y = pipeline.run({"x": x})["y"]
    np.testing.assert_allclose(y, np.sqrt(np.exp(-x)), rtol=1e-6)
    assert y.flags.writeable
    with pytest.raises(onnxfit.Error, match="float32"):
        pipeline.run({"x": x.astype(np.float64)})


def test_scalars_and_strings():
    model = make_model("(string[2] s, bool b) => (string[2] t, bool c) { t = Identity(s)  c = Not(b) }")
    outputs = onnxfit.Pipeline(onnxfit.fit(model)).run({"s": ["é", ""], "b": True})
    assert list(outputs) == ["t", "c"] and outputs["t"].tolist() == ["é", ""] and outputs["c"].tolist() is False


def test_a_callable_replaces_a_stage_and_is_checked(pipeline):
    pipeline.replace(1, lambda inputs: {"b": inputs["a"] + 5})
    assert pipeline.run(ONES)["y"].tolist() == [[2] * 3] * 2
    assert not pipeline.check(1, ONES)
    pipeline.replace(1, lambda inputs: {"b": np.exp(inputs["a"])})
    assert pipeline.check(1, ONES)


def test_a_callables_exception_reaches_the_caller(pipeline):
    pipeline.replace(-1, lambda inputs: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pipeline.run(ONES)
    with pytest.raises(ZeroDivisionError):
        list(pipeline.stream([ONES] * 5))
    pipeline.replace(-1, None)
    assert pipeline.run(ONES)["y"].shape == (2, 3)


def test_streams_keep_order_and_may_be_abandoned(pipeline):
    pipeline.replace(1, lambda inputs: {"b": inputs["a"] ** 2})
    frames = ({"x": np.full((1, 3), i, np.float32)} for i in itertools.count())
    assert [outputs["y"][0, 0] for outputs in itertools.islice(pipeline.stream(frames), 20)] == list(range(20))
    assert pipeline.timings()[2].runs >= 20


def test_other_threads_run_during_the_work(tmp_path):
    """The list of operators is a pipe, so `check` returns only if another thread gets to fill it."""
    os.mkfifo(tmp_path / "ops.txt")
    writer = threading.Timer(0.1, (tmp_path / "ops.txt").write_text, ["Relu"])
    writer.start()
    assert onnxfit.check(EXAMPLE, deny=tmp_path / "ops.txt").blockers[0].ops == ["Relu"]
    writer.join()


def test_ctrl_c_stops_a_fit_and_nothing_is_written(tmp_path):
    endless = """(float[64] x) => (float[64] y) <int64 n = {9000000000000}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[64] v) => (bool d, float[64] w) {
            d = Identity(c)  a = Abs(v)  w = Cos(a) }> }"""
    onnx.save(make_model(endless), tmp_path / "m.onnx")
    code = """if True:
        import os, signal, threading, onnxfit
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        onnxfit.fit("m.onnx", "out", deny="Abs")"""
    assert run_python(code, cwd=tmp_path).stderr.endswith("KeyboardInterrupt\n")
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_an_open_stream_lets_the_interpreter_exit():
    code = """if True:
        import itertools, sys, numpy, onnxfit
        pipeline = onnxfit.Pipeline(onnxfit.fit(sys.argv[1]))
        stream = pipeline.stream(itertools.repeat({"image": numpy.zeros((1, 3, 64, 64), "f")}))
        next(stream)"""
    done = run_python(code, EXAMPLE)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_manuals_examples_run(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.S))
    done = run_python(code, cwd=tmp_path)
    assert done.returncode == 0 and "HardSwish" in done.stdout, done.stderr


def test_a_pipeline_warns_unless_its_result_was_verified(pipeline):
    assert pipeline.verification.status == "matches"
    with pytest.warns(onnxfit.NotVerifiedWarning, match="turned off"):
        assert not onnxfit.Pipeline(onnxfit.fit(make_model(STEPS), verify=False)).verification


def test_sizes_of_one_name_may_differ():
    text = "(float[T] a, float[T] b) => (float[?] y) { n = Neg(a)  y = Concat<axis=0>(n, b) }"
    pipeline = onnxfit.Pipeline(onnxfit.cut(make_model(text), end_nodes="n"))
    inputs = {"a": np.ones(1, "f4"), "b": np.ones(2, "f4")}
    assert pipeline.run(inputs)["y"].tolist() == [-1, 1, 1]
    pipeline.replace(0, lambda given: {"n": np.zeros(3, "f4")})
    assert pipeline.run(inputs)["y"].tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("external", [False, True])
def test_an_open_pipeline_keeps_its_model(tmp_path, external):
    text = "(float[1,32] x, float[32,32] W) => (float[1,32] y) {{ a = {}(x)  y = MatMul(a, W) }}"
    first, second = make_model(text.format("Neg")), make_model(text.format("Abs"))
    folder, x = tmp_path / "out", np.ones((1, 32), "f4")
    expected = -x @ onnx.numpy_helper.to_array(first.graph.initializer[0])
    onnxfit.cut(first, folder, end_nodes="a")
    if external:
        stage = folder / "1-host.onnx"
        onnx.save(onnx.load(stage), stage, save_as_external_data=True, location="1-host.onnx.data")
    refitted, deleted, replaced = (onnxfit.Pipeline(folder) for _ in range(3))
    replaced.replace(0, lambda given: {"a": -given["x"]})

    if external:
        shutil.rmtree(folder)
    onnxfit.cut(second, folder, end_nodes="a")
    np.testing.assert_allclose(refitted.run({"x": x})["y"], expected, atol=1e-5)
    shutil.rmtree(folder)
    assert replaced.check(0, {"x": x})
    for pipeline in (deleted, replaced):
        np.testing.assert_allclose(pipeline.run({"x": x})["y"], expected, atol=1e-5)


def test_a_stage_that_is_overwritten_before_it_runs_is_an_error(tmp_path):
    result = onnxfit.fit(make_model(STEPS), tmp_path / "out")
    pipeline = onnxfit.Pipeline(result)
    result.model_path.write_bytes(b"")
    with pytest.raises(onnxfit.Error, match="overwritten"):
        pipeline.run(ONES)


def test_the_output_is_no_model_file(tmp_path):
    with pytest.raises(onnxfit.Error, match=r"fitted/model\.onnx"):
        onnxfit.fit(make_model(STEPS), tmp_path / "fitted.onnx")
