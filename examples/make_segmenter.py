"""Writes segmenter.onnx: a small mobile segmentation network with seeded weights.

Like many real ones it uses HardSwish, HardSigmoid and ConvTranspose, which NNAPI lacks.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper


class Network:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def node(self, name: str, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"{name}/out"], name, **attributes))
        return f"{name}/out"

    def weight(self, name: str, values: ArrayLike) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def conv(self, name: str, x: str, inputs: int, outputs: int, size: int = 1, stride: int = 1, group: int = 1) -> str:
        shape = (outputs, inputs // group, size, size)
        kernel = self.weight(f"{name}/weight", self.rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape))
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.node(name, "Conv", x, kernel, group=group, **window)

    def normalize(self, name: str, x: str, channels: int) -> str:
        centres = {"scale": 1, "bias": 0, "mean": 0, "variance": 1}
        parts = [self.weight(f"{name}/{part}", self.rng.normal(at, 0.1, channels)) for part, at in centres.items()]
        return self.node(name, "BatchNormalization", x, *parts)

    def layer(self, name: str, x: str, inputs: int, outputs: int, **window: int) -> str:
        x = self.normalize(f"{name}/norm", self.conv(f"{name}/conv", x, inputs, outputs, **window), outputs)
        return self.node(f"{name}/act", "HardSwish", x)

    def excite(self, name: str, x: str, channels: int) -> str:
        gate = self.node(f"{name}/pool", "GlobalAveragePool", x)
        gate = self.node(f"{name}/relu", "Relu", self.conv(f"{name}/reduce", gate, channels, channels // 4))
        gate = self.conv(f"{name}/expand", gate, channels // 4, channels)
        return self.node(f"{name}/scale", "Mul", x, self.node(f"{name}/gate", "HardSigmoid", gate, alpha=1 / 6))

    def upsample(self, name: str, x: str, inputs: int, outputs: int) -> str:
        kernel = self.weight(f"{name}/weight", self.rng.normal(0, inputs**-0.5, (inputs, outputs, 2, 2)))
        return self.node(name, "ConvTranspose", x, kernel, kernel_shape=[2, 2], strides=[2, 2])


def segmenter() -> onnx.ModelProto:
    net = Network()
    stem = net.layer("stem", "image", 3, 8, size=3, stride=2)
    x = net.layer("block/widen", stem, 8, 16)
    x = net.layer("block/depthwise", x, 16, 16, size=3, stride=2, group=16)
    x = net.conv("block/project", net.excite("block/excite", x, 16), 16, 16)
    x = net.node("head/skip", "Add", stem, net.upsample("head/up1", x, 16, 8))
    x = net.upsample("head/up2", net.node("head/relu", "Relu", x), 8, 2)
    net.nodes.append(helper.make_node("Sigmoid", [x], ["mask"], "head/sigmoid"))

    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 64, 64])
    mask = helper.make_tensor_value_info("mask", TensorProto.FLOAT, [1, 2, 64, 64])
    graph = helper.make_graph(net.nodes, "segmenter", [image], [mask], net.weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    onnx.save(segmenter(), Path(__file__).with_name("segmenter.onnx"))
