"""Writes a small residual network with 4-bit weights and activations, in the form that Brevitas exports.

Neither lane of its two blocks has a quantizer before the Add, which is what stops FINN's own streamlining.
"""

import sys
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

QONNX = "qonnx.custom_op.general"


class Network:
    """Builds a graph with seeded weights. Activations keep a spread of about 1."""

    def __init__(self, shape: list[int], seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def op(self, op_type: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        """An operand is a tensor's name, or a constant: float32 unless it is an integer array."""
        name = f"{op_type.lower()}{1 + sum(node.op_type == op_type for node in self.nodes)}"
        inputs = []
        for slot, operand in enumerate(operands):
            inputs.append(operand if isinstance(operand, str) else f"{name}.{slot}")
            if not isinstance(operand, str):
                is_integer = isinstance(operand, np.ndarray | np.generic) and operand.dtype.kind in "iu"
                array = np.asarray(operand, None if is_integer else np.float32)
                self.constants.append(numpy_helper.from_array(array, inputs[-1]))
        self.nodes.append(helper.make_node(op_type, inputs, [f"{name}.out"], name, domain=domain, **attributes))
        return f"{name}.out"

    def quant(self, x: Any, bits: int = 4, signed: bool = True, scale: Any = None, zero: Any = 0, **more: Any) -> str:
        scale = self.rng.uniform(3, 5) / 2**bits if scale is None else scale
        attributes = {"signed": int(signed), "narrow": 0, "rounding_mode": "ROUND"} | more
        return self.op("Quant", x, scale, zero, bits, domain=QONNX, **attributes)

    def weights(self, *shape: int, bits: int = 4, narrow: bool = True) -> str:
        """With one scale for each output channel."""
        spread = np.prod(shape[1:]) ** -0.5
        scales = self.rng.uniform(3, 5, (shape[0], *[1] * (len(shape) - 1))) * spread / 2**bits
        return self.quant(self.rng.normal(0, spread, shape), bits, scale=scales, narrow=int(narrow))

    def norm(self, x: str, channels: int) -> str:
        """A quarter of the scales are negative."""
        scales = self.rng.uniform(0.5, 1.5, channels) * self.rng.choice([1, 1, 1, -1], channels)
        bias, mean = self.rng.normal(0, 0.3, (2, channels))
        return self.op("BatchNormalization", x, scales, bias, mean, self.rng.uniform(0.5, 1.5, channels))

    def conv(self, x: str, inputs: int, outputs: int, kernel: int = 3, bits: int = 4, **more: Any) -> str:
        weights = self.weights(outputs, inputs // more.get("group", 1), kernel, kernel, bits=bits)
        attributes = {"kernel_shape": [kernel] * 2, "pads": [kernel // 2] * 4, "strides": [1, 1]} | more
        return self.norm(self.op("Conv", x, weights, **attributes), outputs)

    def relu(self, x: str, bits: int = 4) -> str:
        return self.quant(self.op("Relu", x), bits, signed=False)

    def model(self, *outputs: str) -> onnx.ModelProto:
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "network", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid("", 13), helper.make_opsetid(QONNX, 2)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=7)


def residual_network() -> onnx.ModelProto:
    net = Network([1, 3, 16, 16])
    x = net.relu(net.conv(net.quant("x", bits=8), 3, 8))
    x = net.relu(net.op("Add", net.conv(net.relu(net.conv(x, 8, 8)), 8, 8), x))
    main = net.conv(net.relu(net.conv(x, 8, 16, strides=[2, 2])), 16, 16)
    x = net.relu(net.op("Add", main, net.conv(x, 8, 16, kernel=1, strides=[2, 2])))
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.model(net.op("Gemm", x, net.weights(10, 16), net.rng.normal(0, 0.1, 10), transB=1))


if __name__ == "__main__":
    onnx.save(residual_network(), sys.argv[1] if len(sys.argv) > 1 else "quantized_resnet.onnx")
