"""Small QDQ models, and what `fit` makes of them."""

from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper
from support import op_types, read_plan, run_ort

MICROSOFT = {"com.microsoft": 1}
ARITHMETIC = {"Round", "Floor", "Div", "Cast"}


def codes(dtype, shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def pair(source, result, parameters="s, z", domain=""):
    return f"""{result}_q = {domain}QuantizeLinear({source}, {parameters})
        {result} = {domain}DequantizeLinear({result}_q, {parameters}) """


class Fitted:
    """A model after `fit`, with its results and the original's in ONNX Runtime."""

    def __init__(self, source, folder, report):
        self.source, self.folder, self.report = source, folder, report
        onnx.checker.check_model(folder / "model.onnx", full_check=True)
        self.model = onnx.load(folder / "model.onnx")
        self.ops = Counter(op_types(folder / "model.onnx"))
        self.constants = {each.name: numpy_helper.to_array(each) for each in self.model.graph.initializer}

    def results(self, feeds=None):
        feeds = feeds or {}
        for value in onnx.load(self.source).graph.input:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            floats = 3 * np.random.default_rng(1).standard_normal(shape).astype(np.float32)
            feeds.setdefault(value.name, floats if dtype.kind == "f" else codes(dtype, shape, 1))
        tensors = dict(feeds)
        for stage in read_plan(self.folder)["stages"]:
            tensors |= run_ort(self.folder / stage["file"], tensors)
        return [(tensors[name], want) for name, want in run_ort(self.source, feeds).items()]

    def assert_within(self, step):
        for got, want in self.results():
            assert got.dtype == want.dtype and np.unique(want).size > 1
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=0, atol=step)
            assert np.mean(got == want) > 0.9

    def assert_quantized(self, step=0):
        self.assert_within(step)
        assert self.report["after_fit"]["fits"] == "whole"
        assert self.report["dequantized"] is None and not ARITHMETIC & set(self.ops)

    def types(self, op, slot):
        return {self.constants[node.input[slot]].dtype.name for node in self.model.graph.node if node.op_type == op}
