import json
import re

import pytest
from support import ROOT, save_model

PAGE = (ROOT / "docs" / "profiles.md").read_text()
EXAMPLES = re.findall(r"```toml\n(.*?)```", PAGE, re.S)


@pytest.mark.parametrize("index", range(len(EXAMPLES)))
def test_the_manuals_examples_load(onnxfit, tmp_path, index):
    text = EXAMPLES[index]
    profile = tmp_path / "example.toml"
    profile.write_text(text if "format = 1" in text else f"format = 1\n{text}")
    assert "example" in onnxfit("targets", profile).stdout


def test_the_first_example_reports_a_large_kernel(onnxfit, tmp_path):
    profile = tmp_path / "my-npu.toml"
    profile.write_text(EXAMPLES[0])
    model = save_model(
        tmp_path / "model.onnx", "(float[1,2,9,9] x, float[2,2,9,9] W) => (float[1,2,1,1] y) { y = Conv(x, W) }"
    )
    report = onnxfit("check", model, "--target", profile, status=1).stdout
    assert "the kernel is at most 7" in report
    assert "kernel = [9,9]" in report


def test_the_manual_lists_every_name_of_the_language():
    tables = "".join(
        (ROOT / "src" / "target" / f"{name}.cpp").read_text() for name in ("node_terms", "tensor_terms", "functions")
    )
    names = re.findall(r'^ {4}\{"(\w+)",', tables, re.M)
    assert len(names) > 40
    assert [name for name in names if not re.search(rf"`\.?{name}\b", PAGE)] == []


def test_the_manual_lists_every_target():
    page = (ROOT / "docs" / "targets.md").read_text()
    assert [path.stem for path in (ROOT / "targets").glob("*.toml") if f"`{path.stem}`" not in page] == []


@pytest.mark.parametrize(
    ("rule", "node"),
    [
        ("boundary_dtypes = ['float32']", "label = ArgMax(y)"),
        ("constant_outputs = false", "label = Constant<value = int64[1,1] {3}>()"),
    ],
)
def test_rules_for_the_edge_hold_without_a_host(onnxfit, tmp_path, rule, node):
    (tmp_path / "npu.toml").write_text(f"format = 1\nunlisted = 'allow'\n[partition]\n{rule}\n")
    text = f"(float[4,1] x) => (float[4,1] y, int64[1,1] label) {{ y = Relu(x) {node} }}"
    path = save_model(tmp_path / "model.onnx", text)
    assert "'label'" in onnxfit("check", path, "--target", "npu.toml", status=1).stdout
    assert "'label'" in onnxfit("fit", path, "--target", "npu.toml", "-o", "out", status=1).stderr
    onnxfit("fit", path, "--target", "npu.toml", "--host-fallback", "-o", "out")


def test_a_node_that_is_refused_for_its_neighbour_gets_a_rule_that_suits_the_neighbour(onnxfit, tmp_path):
    """Any other spelling of the Mul is legal by itself, and some are cheaper."""
    (tmp_path / "mine.toml").write_text("""format = 1
        unlisted = "allow"
        ops.Mul.require = ["not any(n.op == 'Tanh' for n in output.consumers)"]""")
    text = "(float[2,4] x) => (float[2,4] y) <float[1,1] k = {0.5}> { m = Mul(x, k)  y = Tanh(m) }"
    source = save_model(tmp_path / "model.onnx", text)
    report = json.loads(onnxfit("fit", source, "--target", "mine.toml", "-o", "out", "--json").stdout)
    assert report["rules"] == {"mul-via-div": 1}
