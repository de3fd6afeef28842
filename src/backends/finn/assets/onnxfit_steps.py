"""Converts a graph that onnxfit streamlined to FINN's hardware layers, on its main and dev branches and finn-plus.

FINN's own step leaves some layers out, and widens every sum to 32 bits. This one builds each layer with the datatypes
in the graph, which are proved for all inputs and for these weights. Keep `minimize_bit_width` off: on the main branch
it gives the lanes of an adder different widths, and clips the thresholds after an XnorPopcountMatMul too far.
"""

from typing import Any

from finn.builder import build_dataflow_steps
from finn.transformation.fpgadataflow import set_folding
from onnx import NodeProto, helper
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.custom_op.registry import getCustomOp
from qonnx.transformation.general import GiveReadableTensorNames, GiveUniqueNodeNames, RemoveUnusedTensors
from qonnx.transformation.infer_datatypes import InferDataTypes

HARDWARE = "finn.custom_op.fpgadataflow"
# finn-plus has a module for each conversion, and imports them all here.
to_hw = getattr(build_dataflow_steps, "to_hw", build_dataflow_steps)
IS_MAIN = not hasattr(to_hw, "InferElementwiseBinaryOperation")

# The dev branch folds a Concat with NumPy's integers, which its own attributes refuse.
if common_divisors := getattr(set_folding, "common_divisors", None):
    set_folding.common_divisors = lambda numbers: [int(divisor) for divisor in common_divisors(numbers)]

ARITHMETIC = ["InferAddStreamsLayer", "InferChannelwiseLinearLayer"] if IS_MAIN else ["InferElementwiseBinaryOperation"]
CONVERSIONS = [
    ({"XnorPopcountMatMul"}, ["InferBinaryMatrixVectorActivation"]),
    ({"MatMul"}, ["InferQuantizedMatrixVectorActivation", "InferVectorVectorActivation"]),
    ({"MultiThreshold"}, ["InferThresholdingLayer"]),
    ({"MaxPoolNHWC", "QuantAvgPool2d"}, ["InferPool"]),
    ({"Im2Col"}, ["InferConvInpGen"]),
    ({"Resize"}, ["InferUpsample"]),
    ({"Add", "Mul"}, ARITHMETIC),
    # Last, since it fails on the main branch if the datatypes of its inputs ever change.
    ({"Concat"}, ["InferConcatLayer"]),
]


def replace_with_padding(model: ModelWrapper, nodes: list[NodeProto], op_type: str, **attributes: Any) -> None:
    source, result = nodes[0].input[0], nodes[-1].output[0]
    _, height, width, channels = model.get_tensor_shape(source)
    attributes.update(ImgDim=[height, width], NumChannels=channels, SIMD=channels, backend="fpgadataflow")
    attributes.update(inputDataType=model.get_tensor_datatype(source).name)
    layer = helper.make_node(op_type, [source], [result], domain=HARDWARE, **attributes)
    model.graph.node.insert(list(model.graph.node).index(nodes[0]), layer)
    for node in nodes:
        model.graph.node.remove(node)


def convert_padding(model: ModelWrapper) -> None:
    for node in model.get_nodes_by_op_type("Pad"):
        pads = model.get_initializer(node.input[1])
        replace_with_padding(model, [node], "FMPadding", Padding=pads[[1, 2, 5, 6]].tolist())
    # The weights of these are an identity: they only put zeros between the pixels.
    for node in model.get_nodes_by_op_type("ConvTranspose"):
        nodes = [model.find_producer(node.input[0]), node, model.find_consumer(node.output[0])]
        replace_with_padding(model, nodes, "FMPadding_Pixel", Stride=helper.get_node_attr_value(node, "strides"))


def restore_datatypes(model: ModelWrapper, datatypes: dict[str, Any]) -> None:
    """Undoes the inference that ends each conversion."""
    for name, datatype in datatypes.items():
        model.set_tensor_datatype(name, datatype)
    for node in model.graph.node:
        if node.domain != HARDWARE:
            continue
        layer = getCustomOp(node)
        layer.infer_node_datatype(model)
        if node.op_type in ("ChannelwiseOp", "ElementwiseAdd", "ElementwiseMul"):
            layer.set_nodeattr("outputDataType" if IS_MAIN else "out_dtype", datatypes[node.output[0]].name)
            layer.infer_node_datatype(model)


def size_accumulators(model: ModelWrapper) -> None:
    for node in model.graph.node:
        layer = getCustomOp(node)
        if node.op_type in ("MVAU", "VVAU"):
            # The datatype of thresholds holds the sums too.
            sums = node.output[0] if layer.get_nodeattr("noActivation") else node.input[2]
            layer.set_nodeattr("accDataType", model.get_tensor_datatype(sums).name)
        elif node.op_type == "Thresholding" and IS_MAIN:
            layer.minimize_accumulator_width(model)


def step_convert_to_hw(model: ModelWrapper, cfg: Any) -> ModelWrapper:
    datatypes = {name: model.get_tensor_datatype(name) for name in model.get_all_tensor_names()}
    outputs = [value.name for value in model.graph.output]
    inputs = [value.name for value in model.graph.input]
    model = model.transform(GiveUniqueNodeNames())
    convert_padding(model)
    for op_types, conversions in CONVERSIONS:
        for conversion in conversions:
            if any(node.op_type in op_types for node in model.graph.node):
                model = model.transform(getattr(to_hw, conversion)())
                restore_datatypes(model, datatypes)
    if left := [node.name for node in model.graph.node if node.domain != HARDWARE]:
        raise ValueError(f"this FINN has no hardware for {', '.join(left)}; fit the model with --target finn")
    for transformation in (to_hw.InferDuplicateStreamsLayer, InferDataTypes, RemoveUnusedTensors, GiveUniqueNodeNames):
        model = model.transform(transformation())
    size_accumulators(model)
    # Conversions reorder these, and the names that they get next tell only their places.
    model.graph.input.sort(key=lambda value: inputs.index(value.name))
    model.graph.output.sort(key=lambda value: outputs.index(value.name))
    return model.transform(GiveReadableTensorNames())
