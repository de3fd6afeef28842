"""What enters and leaves a quantized device stage."""

import numpy as np
import onnx
import pytest
from qdq import pair
from support import op_types, read_plan

WEIGHTS = {"w": np.eye(4, dtype=np.float32)[::-1].reshape(4, 4, 1, 1) * 0.7}


@pytest.mark.parametrize("as_codes", [True, False])
def test_codes_may_have_to_cross_as_floats(save, fit, as_codes):
    # The first stage, the host and the last stage all read b.
    text = f"""(float[1,4,8,8] x) => (float[1,4,8,8] y) <float s = {{0.05}}, int8 z = {{3}}> {{
        {pair("x", "a")}  c = Conv(a, w)  {pair("c", "b")}  d = Conv(b, w)  {pair("d", "e")}
        f = Max(b, e)  {pair("f", "g")}  h = Conv(g, w)  {pair("h", "i")}  y = Add(i, b) }}"""
    profile = f"""host_fallback = true
        allow = ["QuantizeLinear", "DequantizeLinear", "Conv", "Add"]
        partition.quantized_edges = {str(as_codes).lower()}"""
    fitted = fit(save(text, WEIGHTS), profile)
    fitted.assert_within(0)
    stages = read_plan(fitted.folder)["stages"]
    assert [stage["place"] for stage in stages] == ["device", "host", "device"]
    graphs = [onnx.load(fitted.folder / stage["file"]).graph for stage in stages]
    for edge in graphs[0].output, graphs[2].input:
        assert any(value.type.tensor_type.elem_type == onnx.TensorProto.INT8 for value in edge) == as_codes


def test_a_quantized_stage_gets_its_inputs_in_the_rank_that_the_target_needs(save, fit, onnxfit):
    text = f"""(float[2,3,4] x) => (float[2,3,4] y) <float s = {{0.05}}, int8 z = {{3}}> {{
        {pair("x", "a")}  {pair("w", "b")}  m = MatMul(a, b)  {pair("m", "y")} }}"""
    source = save(text, {"w": np.eye(4, dtype=np.float32)[::-1] * 0.7})
    onnxfit("fit", source, "-t", "rknn-rk3588", "--no-host-fallback", "-o", "none", status=1)
    fitted = fit(source, "rknn-rk3588")
    fitted.assert_within(0)
    host, device = read_plan(fitted.folder)["stages"]
    assert op_types(fitted.folder / host["file"]) == ["Reshape"]
    assert [len(port["shape"]) for port in device["inputs"]] == [4]


@pytest.mark.parametrize(("target", "copies"), [("rknn-rk3588", 1), ("qnn-htp", 0)])
def test_the_readers_of_an_output_may_need_their_own_dequantizer(save, fit, target, copies):
    text = f"""(float[1,4,8,8] x) => (float[1,4,8,8] b, float[1,4,8,8] y) <float s = {{0.05}}, int8 z = {{3}}> {{
        {pair("x", "a")}  {pair("w", "k")}  c = Conv(a, k)  {pair("c", "b")}  d = Conv(b, k)  {pair("d", "y")} }}"""
    fitted = fit(save(text, WEIGHTS), target)
    fitted.assert_quantized()
    assert fitted.report["rules"].get("copy-dequantizer", 0) == copies
    assert any("b" in node.input for node in fitted.model.graph.node) == (copies == 0)


def test_an_input_that_is_only_rounded_does_not_pass_through_the_device(save, fit):
    text = f"""(float[1,4,8,8] x) => (float[1,4,8,8] a, float[1,4,8,8] y) <float s = {{0.05}}, int8 z = {{3}}> {{
        {pair("x", "a")}  {pair("w", "k")}  c = Conv(a, k)  {pair("c", "y")} }}"""
    fitted = fit(save(text, WEIGHTS), "rknn-rk3588")
    fitted.assert_within(0)
    (device,) = (stage for stage in read_plan(fitted.folder)["stages"] if stage["place"] == "device")
    assert len(device["outputs"]) == 1
    assert "Conv" in op_types(fitted.folder / device["file"])
