"""Cuts a model down to the fewest nodes that still show a fault."""

from collections.abc import Callable

import onnx
from onnx import helper
from reference import evaluate
from vendors import Tensors

QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


def all_tensors(model: onnx.ModelProto, inputs: Tensors) -> Tensors:
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for node in model.graph.node for name in node.output)
    return inputs | evaluate(exposed, inputs)


def part(model: onnx.ModelProto, operators: list[onnx.NodeProto], tensors: Tensors) -> onnx.ModelProto:
    """These operators with their quantizers. What they read from other nodes becomes an input."""
    graph, quantizers = model.graph, [node for node in model.graph.node if node.op_type in QUANTIZERS]
    before = {name for node in operators for name in node.input}
    after = {name for node in operators for name in node.output}
    # Codes that a dropped operator gave enter as they are: a QuantizeLinear at the input brings faults of its own.
    given = {value.name for value in graph.input}
    wanted = [node for node in quantizers if node.op_type == "DequantizeLinear" or node.input[0] in given]
    for _ in QUANTIZERS:
        before |= {node.input[0] for node in wanted if node.output[0] in before}
        after |= {node.output[0] for node in quantizers if node.input[0] in after}
    before -= {node.output[0] for node in quantizers if node not in wanted}
    kept = {node.output[0] for node in operators} | {node.output[0] for node in quantizers} & (before | after)
    nodes = [node for node in graph.node if node.output[0] in kept]
    read = dict.fromkeys(name for node in nodes for name in node.input)
    made = [name for node in nodes for name in node.output]
    final = {output.name for output in graph.output}

    def declared(name: str) -> onnx.ValueInfoProto:
        data = tensors[name]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)

    inputs = [declared(name) for name in read if name in tensors and name not in made]
    outputs = [declared(name) for name in made if name not in read or name in final]
    cut = helper.make_graph(nodes, "part", inputs, outputs, [w for w in graph.initializer if w.name in read])
    return helper.make_model(cut, opset_imports=model.opset_import, ir_version=model.ir_version)


def reduce(
    model: onnx.ModelProto, inputs: Tensors, fails: Callable[[onnx.ModelProto, Tensors], bool]
) -> onnx.ModelProto:
    """Drops runs of operators, long ones first. Every tensor keeps the value that it had in the whole model."""
    tensors = all_tensors(model, inputs)
    operators = [node for node in model.graph.node if node.op_type not in QUANTIZERS]
    length = len(operators)
    while length > 1:
        length = (min(length, len(operators)) + 1) // 2
        for start in reversed(range(0, len(operators), length)):
            rest = operators[:start] + operators[start + length :]
            if rest and fails(part(model, rest, tensors), tensors):
                operators = rest
    return part(model, operators, tensors) if operators else model
