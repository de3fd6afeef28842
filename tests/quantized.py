"""Checks streamlined models with qonnx's own executor."""

import runpy

import numpy as np
import onnx
from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes
from support import ROOT, read_plan

example = runpy.run_path(str(ROOT / "examples" / "quantized_resnet.py"))
Network, QONNX, residual_network = example["Network"], example["QONNX"], example["residual_network"]

DEVICE_OPS = {"Im2Col", "MatMul", "MultiThreshold", "Add", "Mul", "Concat", "MaxPoolNHWC", "QuantAvgPool2d", "Resize"}


def device_stage(folder):
    (stage,) = [stage for stage in read_plan(folder)["stages"] if stage["place"] == "device"]
    return ModelWrapper(str(folder / stage["file"]))


def assert_integer_only(stage):
    for node in stage.graph.node:
        assert node.op_type in DEVICE_OPS
        for name in [*node.input[: 1 if node.op_type == "Resize" else None], *node.output]:
            datatype = stage.get_tensor_datatype(name)
            assert datatype.is_integer(), name
            values = stage.get_initializer(name)
            assert values is None or np.all(datatype.allowed(values)), name
        if node.op_type == "MultiThreshold":
            attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
            datatype = DataType[attributes["out_dtype"].decode()]
            assert datatype == stage.get_tensor_datatype(node.output[0])
            assert attributes["out_scale"] == (2 if datatype == DataType["BIPOLAR"] else 1)
            assert attributes["out_bias"] < 0 or not datatype.signed()


def seeded_feeds(model, seed):
    rng = np.random.default_rng(seed)
    feeds = {}
    for value in model.graph.input:
        shape, datatype = model.get_tensor_shape(value.name), model.get_tensor_datatype(value.name)
        whole = datatype.is_integer()
        data = rng.integers(datatype.min(), datatype.max() + 1, shape) if whole else rng.standard_normal(shape)
        feeds[value.name] = data.astype(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
    return feeds


def assert_same_under_qonnx(original, folder, samples=1):
    """The outputs agree, and every tensor stays within its datatype."""
    reference = ModelWrapper(str(original)).transform(InferShapes())
    fitted = ModelWrapper(str(folder / "model.onnx"))
    onnx.checker.check_model(folder / "model.onnx")
    for seed in range(samples):
        feeds = seeded_feeds(reference, seed)
        tensors = execute_onnx(fitted, feeds, return_full_exec_context=True)
        for name, expected in execute_onnx(reference, feeds).items():
            assert np.unique(expected).size > 1
            np.testing.assert_allclose(tensors[name], expected, rtol=1e-5, atol=1e-5)
        for name, values in tensors.items():
            datatype = fitted.get_tensor_datatype(name)
            assert not datatype.is_integer() or np.all(datatype.allowed(values)), name
