import json
import shlex

import onnx
import pytest
from support import ROOT, make_model, read_plan, save_model

EXAMPLE = ROOT / "examples" / "segmenter.onnx"
DYNAMIC = """(float[N,3,H,Wd] x, float[4,3,3,3] K, float[4,4,1,1] L) => (float[N,4,?,?] y) {
    a = Conv(x, K)  b = HardSigmoid(a)  y = Conv(b, L) }"""
CHAIN = """(float[4,4] x, float[4,4] W) => (float[4,4] y) {
    a = MatMul(x, W)  tan = Tan(a)  b = MatMul(tan, W)  abs1 = Abs(b)  c = MatMul(abs1, W)  abs2 = Abs(c)
    d = MatMul(abs2, W)  e = Neg(d)  f = Neg(e)  y = Neg(f) }"""


def report_of(onnxfit, *args, status=1):
    (report,) = json.loads(onnxfit("check", *args, "--json", status=status).stdout)["reports"]
    return report


def test_a_model_that_fits_as_it_is(onnxfit, tmp_path):
    report = report_of(onnxfit, save_model(tmp_path / "m.onnx", CHAIN), "--deny", "Erf", status=0)
    assert report["blockers"] == []
    assert report["as_is"] == {
        "fits": "whole",
        "partitions": 1,
        "nodes": 10,
        "device_nodes": 10,
        "multiply_adds": 256,
        "device_multiply_adds": 256,
    }


def test_blockers_are_ranked_by_partitions_not_by_count(onnxfit, tmp_path):
    report = report_of(onnxfit, save_model(tmp_path / "m.onnx", CHAIN), "--deny", "Neg,Tan,Abs")
    assert (report["as_is"]["partitions"], report["as_is"]["device_nodes"]) == (4, 4)
    ranked = [(b["ops"], b["partitions"], [node["name"] for node in b["nodes"]]) for b in report["blockers"]]
    assert ranked == [(["Abs"], 2, ["abs1", "abs2"]), (["Tan"], 1, ["tan"]), (["Neg"], 0, ["e", "f", "y"])]


def test_one_screen_ends_with_a_command_that_works(onnxfit, tmp_path):
    model = tmp_path / "it's a $(model).onnx"
    model.write_bytes(EXAMPLE.read_bytes())
    lines = onnxfit("check", model.name, "--target", "nnapi", status=1).stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    assert any("'head/up1' and 'head/up2'" in line for line in lines)

    program, *words = shlex.split(lines[-1])
    assert program == "onnxfit"
    onnxfit(*words)
    onnxfit("check", f"{words[-1]}/model.onnx", "--target", "nnapi")


def test_dynamic_inputs_get_a_labelled_forecast(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", DYNAMIC)
    report = report_of(onnxfit, model, "--target", "nnapi")
    assert report["assumed_shapes"] == {"x": [1, 3, 224, 224]}
    assert [report[row]["partitions"] for row in ("as_is", "pinned", "after_fit")] == [0, 2, 1]
    assert [(b["cause"], b["remedy"]) for b in report["blockers"]] == [
        ("dynamic_shape", "pinned"),
        ("operator", "rewritten"),
    ]
    text = " ".join(onnxfit("check", model, "--target", "nnapi", status=1).stdout.split())
    assert "assumes x [1,3,224,224]" in text and "--shape x=N,3,N,N" in text


def test_sizes_are_assumed_only_where_they_help(onnxfit, tmp_path):
    report = report_of(onnxfit, save_model(tmp_path / "m.onnx", DYNAMIC), "--deny", "HardSigmoid")
    assert (report["pinned"], report["needs_shapes"], report["after_fit"]["fits"]) == (None, [], "whole")
    assert "--shape" not in report["next"]


def test_fitting_only_when_pinned_is_not_fitting_as_it_is(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[N,4] x) => (float[N,4] y) { y = Relu(x) }")
    report = report_of(onnxfit, model, "--target", "nnapi", "--dim", "N=2")
    assert (report["as_is"]["fits"], report["pinned"]["fits"], report["assumed_shapes"]) == ("no", "whole", {})
    assert "--dim N=2" in report["next"]


def test_an_opset_that_the_target_cannot_read_is_a_blocker(onnxfit, tmp_path):
    report = report_of(onnxfit, save_model(tmp_path / "m.onnx", CHAIN), "--opset", "11")
    assert [(b["cause"], b["remedy"]) for b in report["blockers"]] == [("opset", "rewritten")]


def test_blockers_inside_bodies_are_named(onnxfit, tmp_path):
    text = """(bool c, float[2] x) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] inner) { inner = Abs(x) },
        else_branch = e () => (float[2] other) { other = Relu(x) } > }"""
    report = report_of(onnxfit, save_model(tmp_path / "m.onnx", text), "--deny", "Abs")
    assert [node["name"] for node in report["blockers"][0]["nodes"]] == ["inner"]


def test_what_no_rewrite_cures_leads_to_the_host(onnxfit, tmp_path):
    text = "(float[40,40] x, float[40,40] W) => (float y) { a = MatMul(x, W)  y = Det(a) }"
    report = report_of(onnxfit, save_model(tmp_path / "m.onnx", text), "--deny", "Det")
    assert (report["after_fit"]["fits"], report["blockers"][0]["remedy"]) == ("no", "none")
    onnxfit(*shlex.split(report["next"])[1:])
    assert [stage["place"] for stage in read_plan(tmp_path / "m-fitted")["stages"]] == ["device", "host"]


def test_without_a_target_every_target_has_a_row(onnxfit, tmp_path):
    names = [target["name"] for target in json.loads(onnxfit("targets", "--json").stdout)["targets"]]
    other = save_model(tmp_path / "m.onnx", DYNAMIC)
    rows = [line.split()[0] for line in onnxfit("check", EXAMPLE, other).stdout.splitlines() if line.startswith("  ")]
    assert [row for row in rows if row in names] == names * 2


def test_one_bad_model_does_not_hide_the_others(onnxfit):
    done = onnxfit("check", "missing.onnx", EXAMPLE, "--target", "nnapi,coreml-nn", "--json", status=2)
    assert "missing.onnx" in done.stderr
    assert [report["target"]["name"] for report in json.loads(done.stdout)["reports"]] == ["nnapi", "coreml-nn"]


@pytest.mark.parametrize("flags", [[], ["--verbose"], ["--json"]])
def test_names_cannot_drive_the_terminal(onnxfit, tmp_path, flags):
    model = make_model(CHAIN)
    model.graph.node[1].name = "\x1b[2Jtan<script>@"
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"<script>@", b"<script>\xff"))
    printed = onnxfit("check", "m.onnx", "--deny", "Tan", "--html", "r.html", *flags, status=1).stdout
    assert "\x1b" not in printed and "tan<script>" in printed
    assert "tan<script>" not in (tmp_path / "r.html").read_text()


def test_the_page_never_replaces_the_model(onnxfit, tmp_path):
    model = save_model(tmp_path / "m.onnx", CHAIN)
    (tmp_path / "link.html").symlink_to(model)
    for page in ("m.onnx", "link.html"):
        onnxfit("check", model, "--target", "nnapi", "--html", page, status=2)
    onnx.checker.check_model(model)


@pytest.mark.parametrize(("shape", "status"), [("N,4,8,8", 0), ("1,4,H,8", 1)])
def test_a_profile_can_allow_a_dynamic_batch_alone(onnxfit, tmp_path, shape, status):
    (tmp_path / "t.toml").write_text(
        'format = 1\nallow = ["Relu"]\n[limits]\nstatic_shapes = true\ndynamic_batch = true\n'
    )
    save_model(tmp_path / "m.onnx", f"(float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}")
    text = onnxfit("check", "m.onnx", "--target", "t.toml", status=status).stdout
    assert ("only the batch size may be dynamic" in text) == ("--shape x=" in text) == (status == 1)
