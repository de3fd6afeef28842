"""Seeded random graphs: odd mixtures of operators and common blocks, in float and quantized."""

import importlib
import logging
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
Sketch = importlib.import_module("random_graphs").Sketch
OPERATORS = importlib.import_module("fusable_graphs").FUSABLE_STEPS
Shape = list[int]
Step = Callable[[Any, str, Shape], str]
Tensors = dict[str, np.ndarray]


def number(s: Any, value: float) -> str:
    return str(s.constant(value, np.float32))


def weights(s: Any, fan_in: int, *shape: int) -> str:
    return str(s.constant(s.rng.standard_normal(shape) / np.sqrt(fan_in), np.float32))


def gains(s: Any, size: int) -> str:
    return str(s.constant(s.rng.uniform(0.5, 1.5, size), np.float32))


def need_rank(shape: Shape, rank: int) -> None:
    if len(shape) != rank:
        raise ValueError(shape)


def activation(s: Any, x: str, _shape: Shape) -> str:
    def relu6(value: str) -> str:
        return str(s.op("Clip", value, number(s, 0), number(s, 6)))

    def gelu(gate: str) -> str:
        return str(s.op("Mul", s.op("Mul", x, s.op("Add", gate, number(s, 1))), number(s, 0.5)))

    def cubic() -> str:
        return str(s.op("Add", x, s.op("Mul", s.op("Pow", x, number(s, 3)), number(s, 0.044715))))

    forms = [
        lambda: s.op(s.pick(["Relu", "HardSwish", "Mish", "LeakyRelu"]), x),
        lambda: relu6(x),
        lambda: s.op("Mul", x, s.op("Sigmoid", x)),
        lambda: s.op("Mul", x, s.op("Sigmoid", s.op("Mul", x, number(s, 1.702)))),
        lambda: s.op("Mul", x, s.op("HardSigmoid", x, alpha=1 / 6)),
        lambda: s.op("Div", s.op("Mul", x, relu6(s.op("Add", x, number(s, 3)))), number(s, 6)),
        lambda: s.op("Mul", x, s.op("Tanh", s.op("Softplus", x))),
        lambda: gelu(s.op("Erf", s.op("Div", x, number(s, 2**0.5)))),
        lambda: gelu(s.op("Tanh", s.op("Mul", cubic(), number(s, 0.7978846)))),
    ]
    return str(s.pick(forms)())


def linear(s: Any, x: str, before: int, after: int) -> str:
    return str(s.op("Add", s.op("MatMul", x, weights(s, before, before, after)), s.normal(after)))


def conv(s: Any, x: str, before: int, after: int, kernel: int = 1, group: int = 1, stride: int = 1) -> str:
    filters = weights(s, before // group * kernel**2, after, before // group, kernel, kernel)
    window = {"kernel_shape": [kernel] * 2, "pads": [kernel // 2] * 4, "strides": [stride] * 2}
    return str(s.op("Conv", x, filters, s.normal(after), group=group, **window))


def conv_block(s: Any, x: str, shape: Shape) -> str:
    need_rank(shape, 4)
    group = s.pick([1, 1, shape[1]])
    channels = shape[1] if group > 1 else s.pick([4, 8])
    y = conv(s, x, shape[1], channels, s.pick([1, 3, 3, 5]), group, s.pick([1, 1, 2]))
    if s.rng.random() < 0.4:
        y = s.op(
            "BatchNormalization", y, gains(s, channels), s.normal(channels), s.normal(channels), gains(s, channels)
        )
    return activation(s, y, shape)


def residual(s: Any, x: str, shape: Shape) -> str:
    if len(shape) == 4:
        return str(s.op("Add", x, conv(s, activation(s, conv(s, x, shape[1], 8, 3), shape), 8, shape[1])))
    return str(s.op("Add", x, linear(s, activation(s, linear(s, x, shape[-1], 8), shape), 8, shape[-1])))


def squeeze_and_excite(s: Any, x: str, shape: Shape) -> str:
    need_rank(shape, 4)
    gate = s.pick(["Sigmoid", "HardSigmoid"])
    if s.rng.random() < 0.6:
        mean = s.op("GlobalAveragePool", x) if s.rng.random() < 0.6 else s.op("ReduceMean", x, s.constant([2, 3]))
        return str(s.op("Mul", x, s.op(gate, conv(s, s.op("Relu", conv(s, mean, shape[1], 4)), 4, shape[1]))))
    mean = s.op("ReduceMean", x, s.constant([2, 3]), keepdims=0)
    scale = s.op(gate, linear(s, s.op("Relu", linear(s, mean, shape[1], 4)), 4, shape[1]))
    return str(s.op("Mul", x, s.op("Reshape", scale, s.constant([*shape[:2], 1, 1]))))


def norm(s: Any, x: str, shape: Shape) -> str:
    def divided_by_rms(value: str) -> str:
        square = s.op("ReduceMean", s.op("Pow", value, number(s, 2)), s.constant([-1]))
        unit = s.op("Div", value, s.op("Sqrt", s.op("Add", square, number(s, 1e-5))))
        return str(s.op("Mul", unit, gains(s, shape[-1])))

    kind = s.pick(range(5))
    if kind == 0:
        return str(s.op("LayerNormalization", x, gains(s, shape[-1]), s.normal(shape[-1]), axis=-1, epsilon=1e-5))
    if kind == 1:
        centred = s.op("Sub", x, s.op("ReduceMean", x, s.constant([-1])))
        return str(s.op("Add", divided_by_rms(centred), s.normal(shape[-1])))
    if kind == 2:
        return divided_by_rms(x)
    need_rank(shape, 4)
    if kind == 3:
        return str(s.op("InstanceNormalization", x, gains(s, shape[1]), s.normal(shape[1])))
    groups = s.op("Reshape", x, s.constant([shape[0], 2, -1]))
    unit = s.op("InstanceNormalization", groups, s.constant([1, 1], np.float32), s.constant([0, 0], np.float32))
    scaled = s.op("Mul", s.op("Reshape", unit, s.constant(shape)), s.normal(shape[1], 1, 1))
    return str(s.op("Add", scaled, s.normal(shape[1], 1, 1)))


def attention(s: Any, x: str, shape: Shape) -> str:
    need_rank(shape, 3)
    batch, length, width = shape

    def heads(perm: Shape) -> str:
        return str(
            s.op("Transpose", s.op("Reshape", linear(s, x, width, 8), s.constant([batch, length, 2, 4])), perm=perm)
        )

    scores = s.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
    scores = s.op("Div", scores, number(s, 2)) if s.rng.random() < 0.5 else s.op("Mul", scores, number(s, 0.5))
    if s.rng.random() < 0.3:
        scores = s.op("Add", scores, s.constant(np.triu(np.full((length, length), -10), 1), np.float32))
    mixed = s.op("Transpose", s.op("MatMul", s.op("Softmax", scores, axis=-1), heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return str(s.op("Add", x, linear(s, s.op("Reshape", mixed, s.constant([batch, length, 8])), 8, width)))


def rearrangement(s: Any, x: str, shape: Shape) -> str:
    need_rank(shape, 4)
    kind = s.pick(range(5))
    if kind == 0:
        return str(s.op("Transpose", s.op("Reshape", x, s.constant([*shape[:2], -1])), perm=[0, 2, 1]))
    if kind == 1:
        halves = s.op("Reshape", x, s.constant([shape[0], 2, -1, *shape[2:]]))
        return str(s.op("Reshape", s.op("Transpose", halves, perm=[0, 2, 1, 3, 4]), s.constant(shape)))
    if kind == 2:
        return str(s.op("Concat", x, s.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4), axis=1))
    if kind == 3:
        return str(s.op("Resize", x, "", s.constant([1, 1, 2, 2], np.float32), mode=s.pick(["nearest", "linear"])))
    flat = s.op("Flatten", s.op("GlobalAveragePool", x))
    return str(s.op("Gemm", flat, weights(s, shape[1], 8, shape[1]), s.normal(8), transB=1))


BLOCKS: list[Step] = [activation, conv_block, residual, squeeze_and_excite, norm, attention, rearrangement]


def large_shape(s: Any) -> Shape:
    """Compilers tile and rearrange tensors of these sizes, which brings faults that small ones never show."""
    sides = [7, 9, 14, 16, 20, 28]
    image = [s.pick([1, 1, 1, 2]), s.pick([3, 8, 16, 20, 32, 40]), s.pick(sides), s.pick(sides)]
    sequence = [s.pick([1, 1, 2]), s.pick([16, 25, 49, 64]), s.pick([24, 32, 48, 96])]
    return list(s.pick([image, image, image, sequence]))


def float_graph(seed: int, of_blocks: bool, large: bool) -> onnx.ModelProto:
    """Three blocks on an image or a sequence, or six steps of the tests' generator."""
    sketch = Sketch(seed)
    if large:
        sketch.shapes["x"], sketch.most_elements = large_shape(sketch), 60000
    elif of_blocks:
        sketch.shapes["x"] = sketch.pick([[1, 4, 6, 6], [1, 8, 4, 6], [2, 4, 5, 5], [1, 6, 8], [2, 5, 8]])
    while len(sketch.shapes) <= (3 if of_blocks else 6):
        sketch.grow(BLOCKS if of_blocks else OPERATORS)
    read = {name for node in sketch.nodes for name in node.input}
    model: onnx.ModelProto = sketch.model([name for name in sketch.shapes if name not in read])
    # Every target takes this opset, so the original has its chance too.
    model.opset_import[0].version, model.ir_version = 18, 9
    # QNN fuses some nodes only if they have names.
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    return model


def quantized(model: onnx.ModelProto, samples: list[Tensors], activations: str, per_channel: bool) -> onnx.ModelProto:
    """ONNX Runtime's QDQ form: its defaults for int8, and its recipe for QNN for the unsigned types."""
    tools = importlib.import_module("onnxruntime.quantization")
    qnn = importlib.import_module("onnxruntime.quantization.execution_providers.qnn")
    logging.disable(logging.WARNING)
    rest = iter(samples)
    reader = type("Reader", (), {"get_next": lambda _: next(rest, None)})()
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
        onnx.save(model, source)
        if activations == "int8":
            tools.quantize_static(source, result, reader, per_channel=per_channel)
        else:
            kind = tools.QuantType.QUInt8 if activations == "uint8" else tools.QuantType.QUInt16
            weight = tools.QuantType.QInt8 if per_channel else tools.QuantType.QUInt8
            config = qnn.get_qnn_qdq_config(
                source, reader, activation_type=kind, weight_type=weight, per_channel=per_channel
            )
            tools.quantize(source, result, config)
        return onnx.load(result)


def random_graph(seed: int, quantized_types: tuple[str, ...], large: bool) -> tuple[str, onnx.ModelProto, Tensors]:
    """Its kind, the graph and an input. Of five seeds, two give blocks, and two give a quantized graph."""
    of_blocks = seed % 5 in (2, 4)
    kind = "blocks" if of_blocks else "operators"
    model, rng = float_graph(seed, of_blocks, large), np.random.default_rng(seed)
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    # These are exact in float16, so rounding the input decides no comparison.
    samples = [{"x": rng.standard_normal(shape).astype(np.float16).astype(np.float32)} for _ in range(3)]
    if seed % 5 < 3 or not quantized_types:
        return f"float {kind}", model, samples[0]
    activations = quantized_types[rng.integers(len(quantized_types))]
    return f"{activations} {kind}", quantized(model, samples, activations, bool(rng.integers(2))), samples[0]
