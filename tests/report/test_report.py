"""report.html in headless Chromium, with real clicks."""

import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise

import onnx
import pytest
from onnx import helper
from playwright.sync_api import expect, sync_playwright
from support import ROOT, make_model, save_model

EXAMPLE = ROOT / "examples" / "segmenter.onnx"
HOSTILE = '</script><img src=x onerror="window.attacked=1"><!-- @DATA@ \\"'
TANGENT = "(float[1,4] x) => (float[1,4] y) { a = Relu(x) b = Tan(a) y = Relu(b) }"


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("ONNXFIT_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium: put it on the PATH, or set ONNXFIT_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page. The test fails if the page logs an error, or asks for anything but itself."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(120_000)
    expect.set_options(timeout=60_000)
    errors, requests, visited = [], [], []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.on("request", lambda request: requests.append(request.url))

    def open_page(name):
        visited.append((tmp_path / name).as_uri())
        page.goto(visited[-1])
        return page

    yield open_page
    page.close()
    assert not errors
    assert requests == visited


def pane(page, title):
    return page.get_by_role("group", name=title)


def click_box(page, title, text):
    pane(page, title).get_by_role("button", name="Whole").click()
    pane(page, title).locator(".box", has_text=text).first.click()


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.get_by_role("searchbox").press("Enter")


def save_chain(path, ops):
    names = ["x", *(f"t{i}" for i in range(len(ops)))]
    nodes = [helper.make_node(op, [a], [b], f"node-{b}") for op, (a, b) in zip(ops, pairwise(names), strict=True)]
    ports = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4])] for name in ("x", names[-1])]
    graph = helper.make_graph(nodes, "chain", *ports)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def test_a_click_shows_the_reason_and_the_rules(onnxfit, visit):
    onnxfit("fit", EXAMPLE, "--target", "nnapi", "-o", "out")
    page = visit("out/report.html")
    expect(page.locator("h1")).to_have_text("segmenter.onnx now fits nnapi")
    expect(page.locator(".blocker b")).to_have_text(["HardSwish", "ConvTranspose", "HardSigmoid"])
    expect(pane(page, "Before").locator(".box.refused")).to_have_count(6)
    expect(pane(page, "After fit").locator(".box.refused")).to_have_count(0)
    expect(section(page, "Verification").locator("tbody tr")).to_have_text(re.compile(r"mask\d.*matches"))

    click_box(page, "Before", "block/excite/gate")
    expect(page.locator("aside .reason")).to_have_text("The target does not have this operator.")
    expect(page.locator("aside")).to_contain_text("hard-sigmoid-via-")
    expect(pane(page, "After fit").locator(".box.rewritten.marked", has_text="Clip")).to_be_in_viewport()


def test_the_view_pans_and_zooms(onnxfit, visit):
    onnxfit("check", EXAMPLE, "--target", "nnapi", "--html", "r.html", status=1)
    page = visit("r.html")
    box = pane(page, "Before").locator(".box.refused").first
    start = box.bounding_box()
    page.mouse.move(start["x"] + 9, start["y"] + 9)
    page.mouse.down()
    page.mouse.move(start["x"] + 9, start["y"] - 51, steps=3)
    page.mouse.up()
    assert box.bounding_box()["y"] == pytest.approx(start["y"] - 60, abs=2)
    expect(page.locator(".marked")).to_have_count(0)
    pane(page, "Before").get_by_role("button", name="+").click()
    assert box.bounding_box()["width"] > 1.2 * start["width"]


def test_each_stage_is_drawn_on_its_side_of_the_cuts(onnxfit, visit):
    onnxfit("cut", EXAMPLE, "--start-nodes", "stem/act", "--end-nodes", "head/relu", "--no-verify", "-o", "out")
    page = visit("out/report.html")

    def heights(selector):
        return page.locator(selector).evaluate_all("all => all.map(one => one.getBoundingClientRect().y)")

    first, second = sorted(heights(".cut line"))
    assert all(first < y < second for y in heights(".box.device"))
    assert sorted(y > second for y in heights(".box.host") if not first < y < second) == [False, False, True, True]
    section(page, "Boundary tensors").get_by_role("button", name="head/relu/out").click()
    expect(page.locator("aside")).to_contain_text("The cut was asked for.")
    expect(page.locator(".box.crossing.marked")).to_contain_text("[1,8,32,32]")


def test_a_refusal_inside_a_body_shows_what_was_tried(onnxfit, visit, tmp_path):
    save_model(
        tmp_path / "m.onnx",
        """(float[4] x, bool c) => (float[4] y) { y = If(c) <
            then_branch = a () => (float[4] t) { t = Tan(x) }, else_branch = b () => (float[4] e) { e = Relu(x) }> }""",
    )
    onnxfit("check", "m.onnx", "--allow", "If,Relu", "--html", "r.html", status=1)
    page = visit("r.html")
    expect(page.locator("h1")).to_have_text("m.onnx does not fit onnx --allow If,Relu")
    click_box(page, "After fit", "If")
    page.locator("aside").get_by_role("button", name="Tan").click()
    expect(page.locator("aside")).to_contain_text(re.compile("No rewrite helps.*tan-via-"))


def test_a_back_end_shows_its_tables(onnxfit, visit, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples" / "quantized_resnet.py", tmp_path / "m.onnx"], check=True)
    onnxfit("fit", "m.onnx", "--target", "finn", "--no-verify", "-o", "out")
    expect(visit("out/report.html").get_by_role("columnheader", name="Multipliers")).to_be_visible()


def test_what_a_command_refuses_is_a_blocker(onnxfit, visit, tmp_path):
    save_model(tmp_path / "m.onnx", "(float[1,4] x) => (float[1,4] y) { a = Relu(x) [gate] y = HardSigmoid(a) }")
    onnxfit("fit", "m.onnx", "--confirm", """sh -c '! grep -q HardSigmoid "$0"' {}""", "--no-verify", "-o", "out")
    page = visit("out/report.html")
    expect(page.locator("h1")).to_have_text("m.onnx now fits your command")
    expect(page.locator(".blocker b")).to_have_text(["HardSigmoid"])
    expect(section(page, "Learned from your command")).to_contain_text("refuses")


def test_names_stay_text(onnxfit, visit, tmp_path):
    model = make_model(TANGENT)
    model.graph.node[1].name = HOSTILE
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = HOSTILE + "\u202e"
    model.graph.node[0].name = "__proto__"
    onnx.save(model, tmp_path / "<i>.onnx")
    onnxfit("fit", "<i>.onnx", "--deny", "Tan,Sin,Cos", "--host-fallback", "-o", "out")
    page = visit("out/report.html")
    click_box(page, "Before", "Tan")
    expect(page.locator("aside .name")).to_have_text(HOSTILE)
    expect(page.locator("h1")).to_contain_text("<i>.onnx")
    expect(section(page, "Boundary tensors")).to_contain_text(HOSTILE + r"\xe2\x80\xae")
    assert page.locator("img, i").count() == 0 and page.evaluate("window.attacked") is None


def test_the_policy_forbids_the_network(onnxfit, browser, tmp_path):
    onnxfit("check", EXAMPLE, "--target", "nnapi", "--html", "r.html", status=1)
    page = browser.new_page()
    page.goto((tmp_path / "r.html").as_uri())
    # Without a policy, this address would load and would need no network.
    assert page.evaluate("fetch('data:,x').then(() => 'loaded', () => 'blocked')") == "blocked"
    assert "Permission is hereby granted" in page.locator("footer pre").text_content()
    page.close()


def test_long_runs_fold_and_unfold(onnxfit, visit, tmp_path):
    save_chain(tmp_path / "m.onnx", ["Sin"] * 40 + ["Tan"] + ["Cos"] * 40)
    onnxfit("check", "m.onnx", "--deny", "Tan", "--html", "r.html", status=1)
    page = visit("r.html")
    expect(pane(page, "Before").locator(".box .major")).to_have_text(["x", "40 nodes", "Tan", "40 nodes", "t80"])
    click_box(page, "Before", "40 Cos")
    expect(pane(page, "Before").locator(".box.single", has_text="Cos")).to_have_count(40)


def test_a_tensor_that_every_layer_reads_does_not_spread_the_graph(onnxfit, visit, tmp_path):
    layers = "".join(f"a{i} = Tan(t{i})  b{i} = Sin(a{i})  t{i + 1} = Add(b{i}, mask) " for i in range(18))
    save_model(tmp_path / "m.onnx", f"(float[4] t0, float[4] mask) => (float[4] t18) {{ {layers} }}")
    onnxfit("check", "m.onnx", "--deny", "Tan", "--html", "r.html", status=1)
    boxes = pane(visit("r.html"), "Before").locator(".box")
    lefts = boxes.evaluate_all("all => all.map(one => one.transform.baseVal[0].matrix.e)")
    assert len(lefts) > 50 and max(lefts) - min(lefts) < 250


def test_a_large_graph_stays_small_on_the_page(onnxfit, visit, tmp_path):
    save_chain(tmp_path / "m.onnx", ["Sin", "Cos", "Tan"] * 7000)
    onnxfit("check", "m.onnx", "--deny", "Tan", "--html", "r.html", status=1)
    page = visit("r.html")
    search(page, "node-t12345")
    expect(pane(page, "Before").locator(".box.single.marked", has_text="node-t12345")).to_be_in_viewport()
    assert page.locator("*").count() < 10_000
