"""Seeded random ONNX graphs. Each step is tried on ONNX's own inference, and dropped if it is invalid."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

UNARY = ["Abs", "Neg", "Relu", "Sigmoid", "Tanh", "Erf", "Softplus", "Softsign", "Elu", "Selu", "HardSwish"]
BINARY = ["Add", "Sub", "Mul", "Min", "Max"]
REDUCTIONS = ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceLogSumExp"]
STEPS = []


def step(function):
    STEPS.append(function)
    return function


class Sketch:
    most_elements = 5000

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights, self.positive_weights = [], [], []
        self.shapes = {
            "x": [self.pick([1, 2]), *(self.pick([2, 3, 4, 6]) for _ in range(self.pick([1, 2, 3, 3, 3, 4])))]
        }

    def pick(self, options):
        options = list(options)
        return options[self.rng.integers(len(options))]

    def axis(self, shape):
        return self.pick(range(-len(shape), len(shape)))

    def constant(self, values, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape):
        return self.constant(self.rng.standard_normal(shape) / 2, np.float32)

    def op(self, op, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return self.pick(names)

    def model(self, outputs):
        def declared(name):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, self.shapes.get(name))

        graph = helper.make_graph(self.nodes, "random", [declared("x")], [declared(n) for n in outputs], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def infer(self, name):
        inferred = onnx.shape_inference.infer_shapes(self.model([name]), strict_mode=True).graph.output[0]
        shape = [dim.dim_value for dim in inferred.type.tensor_type.shape.dim]
        if not shape or not 0 < np.prod(shape) <= self.most_elements or len(shape) > 6:
            raise ValueError(shape)
        return shape

    def grow(self, steps):
        x = self.pick(list(self.shapes)[-3:])
        size = len(self.nodes), len(self.weights), len(self.positive_weights)
        try:
            result = self.pick(steps)(self, x, self.shapes[x])
            self.shapes[result] = self.infer(result)
        except (ValueError, onnx.shape_inference.InferenceError):
            del self.nodes[size[0] :], self.weights[size[1] :], self.positive_weights[size[2] :]


@step
def activation(s, x, shape):
    if s.rng.random() < 0.3:
        return s.op(s.pick(["LeakyRelu", "HardSigmoid", "Celu"]), x, alpha=s.pick([0.1, 0.5, 1.5]))
    return s.op(s.pick(UNARY), x)


@step
def clip(s, x, shape):
    return s.op("Clip", x, s.constant(s.pick([-1, 0, -0.3]), np.float32), s.constant(s.pick([1, 6, 0.4]), np.float32))


@step
def arithmetic(s, x, shape):
    alike = [name for name, other in s.shapes.items() if other == shape]
    thinned = [size if s.rng.random() < 0.4 else 1 for size in shape][s.pick(range(len(shape) + 1)) :]
    operands = [x, s.pick(alike) if s.rng.random() < 0.4 else s.normal(*thinned)]
    return s.op(s.pick(BINARY), *operands[:: s.pick([1, -1])])


@step
def selection(s, x, shape):
    return s.op("Where", s.op(s.pick(["Less", "GreaterOrEqual"]), x, s.normal(shape[-1])), x, s.normal(1))


@step
def reduction(s, x, shape):
    axes = sorted({s.axis(shape) % len(shape) for _ in range(2)})
    return s.op(s.pick(REDUCTIONS), x, s.constant(axes), keepdims=s.pick([0, 1]))


@step
def softmax(s, x, shape):
    return s.op(s.pick(["Softmax", "LogSoftmax"]), x, axis=s.axis(shape))


@step
def normalization(s, x, shape):
    if len(shape) < 2 or s.rng.random() < 0.5:
        return s.op("LayerNormalization", x, s.normal(shape[-1]), s.normal(shape[-1]), epsilon=0.1)
    variance = s.constant(s.rng.random(shape[1]) + 0.5, np.float32)
    return s.op("BatchNormalization", x, *(s.normal(shape[1]) for _ in range(3)), variance)


@step
def reshape(s, x, shape):
    axis = s.axis(shape) % len(shape)
    if s.rng.random() < 0.3:
        return s.op("Flatten", x, axis=axis)
    return s.op("Reshape", x, s.constant([*shape[:axis], 2 - shape[axis] % 2, -1, *shape[axis + 1 :]]))


@step
def transpose(s, x, shape):
    return s.op("Transpose", x, perm=s.rng.permutation(len(shape)).tolist())


@step
def cut(s, x, shape):
    axis = s.axis(shape)
    if shape[axis] > 1 and s.rng.random() < 0.4:
        return s.op("Split", x, s.constant([1, shape[axis] - 1]), axis=axis, outputs=2)
    bounds = s.pick([(1, 99, 1), (0, -1, 2), (-1, -99, -1), (-2, 99, 1)])
    return s.op("Slice", x, *(s.constant([value]) for value in (*bounds[:2], axis, bounds[2])))


@step
def gather(s, x, shape):
    axis = s.axis(shape)
    indices = s.rng.integers(-shape[axis], shape[axis], s.pick([(), (3,), (2, 2)]))
    return s.op("Gather", x, s.constant(indices), axis=axis)


@step
def repeat(s, x, shape):
    kind = s.pick(["Concat", "Tile", "Expand"])
    if kind == "Concat":
        return s.op(kind, x, s.pick(name for name, other in s.shapes.items() if other == shape), axis=s.axis(shape))
    return s.op(kind, x, s.constant([s.pick([1, 1, 2]) if size == 1 or kind == "Tile" else 1 for size in shape]))


@step
def pad(s, x, shape):
    amounts = [s.pick(range(min(size, 3))) for size in shape * 2]
    return s.op("Pad", x, s.constant(amounts), mode=s.pick(["constant", "reflect", "edge"]))


@step
def product(s, x, shape):
    if len(shape) == 2 and s.rng.random() < 0.5:
        return s.op("Gemm", x, s.normal(3, shape[1]), s.normal(3), transB=1, alpha=0.5)
    return s.op("MatMul", x, s.normal(shape[-1], 4))


@step
def window(s, x, shape):
    if len(shape) not in (3, 4):
        raise ValueError(shape)
    kernel = [min(size, s.pick([1, 2, 3])) for size in shape[2:]]
    attributes = {"strides": [s.pick([1, 2])] * len(kernel), "pads": [s.pick(range(k)) for k in kernel] * 2}
    kind = s.pick(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    if kind.endswith("Pool"):
        return s.op(kind, x, kernel_shape=kernel, **attributes)
    channels = (4, shape[1]) if kind == "Conv" else (shape[1], 4)
    return s.op(kind, x, s.normal(*channels, *kernel), s.normal(4), **attributes)


@step
def image(s, x, shape):
    if len(shape) != 4:
        raise ValueError(shape)
    if shape[1] % 4 == 0 and s.rng.random() < 0.5:
        return s.op("DepthToSpace", x, blocksize=2, mode=s.pick(["DCR", "CRD"]))
    return s.op("Resize", x, "", s.constant([1, 1, 2, 2], np.float32), mode=s.pick(["nearest", "linear"]))


def random_model(seed, length=8, steps=STEPS):
    sketch = Sketch(seed)
    while len(sketch.shapes) <= length:
        sketch.grow(steps)
    read = {name for node in sketch.nodes for name in node.input}
    return sketch.model([name for name in sketch.shapes if name not in read])
