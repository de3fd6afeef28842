"""Checks streamlined models with qonnx's own executor."""

import runpy

import numpy as np
import onnx
import pytest
from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_datatypes import InferDataTypes
from qonnx.transformation.infer_shapes import InferShapes
from support import ROOT, read_plan

example = runpy.run_path(str(ROOT / "examples" / "quantized_resnet.py"))
Network, QONNX, residual_network = example["Network"], example["QONNX"], example["residual_network"]

DEVICE_OPS = {"Im2Col", "MatMul", "MultiThreshold", "Add", "Mul", "Concat", "MaxPoolNHWC", "QuantAvgPool2d", "Resize"}
DEVICE_OPS |= {"XnorPopcountMatMul", "Pad", "ConvTranspose", "Transpose"}


def ints(*values):
    return np.array(values, np.int64)


def stem(net, channels=4):
    return net.relu(net.conv(net.quant("x", 6), 3, channels))


def device_stage(folder):
    (stage,) = [stage for stage in read_plan(folder)["stages"] if stage["place"] == "device"]
    return ModelWrapper(str(folder / stage["file"]))


def assert_integer_only(stage):
    for node in stage.graph.node:
        assert node.op_type in DEVICE_OPS
        for name in [*node.input[: 1 if node.op_type in ("Resize", "Pad") else None], *node.output]:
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


def assert_suits_every_version(stage):
    """The conditions in FINN's conversions, on its main branch, that differ from ONNX's own."""
    inferred = stage.transform(InferDataTypes())
    for node in stage.graph.node:
        streams = [name for name in node.input if stage.get_initializer(name) is None]
        datatypes = [stage.get_tensor_datatype(name).name for name in node.input]
        readers = [reader.op_type for reader in stage.find_consumers(node.output[0])]
        if len(streams) > 1:
            assert node.op_type in ("Add", "Concat") and len(set(datatypes)) == 1, node.name
            assert len({inferred.get_tensor_datatype(name).bitwidth() for name in streams}) == 1, node.name
        if node.op_type == "MatMul":
            assert datatypes != ["BIPOLAR", "BIPOLAR"] and "BINARY" not in datatypes, node.name
        if node.op_type.endswith("MatMul"):
            assert "MultiThreshold" not in readers or len(readers) == 1, node.name
        if node.op_type == "Resize":
            before, after = [stage.get_tensor_shape(name)[1:3] for name in (node.input[0], node.output[0])]
            assert (before[0] == before[1] and after[0] == after[1]) or after[1] == 1, node.name
    assert all(len(stage.find_consumers(value.name)) == 1 for value in stage.graph.input)
    assert not any(stage.find_consumers(value.name) for value in stage.graph.output)


def seeded_feeds(model, seed):
    rng = np.random.default_rng(seed)
    feeds = {}
    for value in model.graph.input:
        shape, datatype = model.get_tensor_shape(value.name), model.get_tensor_datatype(value.name)
        whole = datatype.is_integer()
        data = rng.integers(datatype.min(), datatype.max() + 1, shape) if whole else rng.standard_normal(shape)
        if datatype == DataType["BIPOLAR"]:
            data = rng.choice([-1, 1], shape)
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


@pytest.fixture
def streamline(onnxfit, tmp_path):
    """Fits a model, checks the result and gives its device stage."""

    def run(model, target="finn"):
        onnx.save(model, tmp_path / "in.onnx")
        onnxfit("fit", "in.onnx", "--target", target, "-o", "out")
        stage = device_stage(tmp_path / "out")
        assert_integer_only(stage)
        if target == "finn":
            assert_suits_every_version(stage)
        assert_same_under_qonnx(tmp_path / "in.onnx", tmp_path / "out")
        return stage

    return run
