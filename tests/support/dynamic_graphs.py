"""Random graphs with several inputs, dynamic and data-dependent sizes, comparisons and control flow."""

import numpy as np
import onnx
from onnx import TensorProto, helper
from random_graphs import REDUCTIONS, Sketch, activation, clip, softmax, transpose

FAR = 2**63 - 1
COMPARISONS = ["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"]
STEPS = [activation, activation, clip, softmax, transpose]


def step(function):
    STEPS.append(function)
    return function


def need(condition):
    if not condition:
        raise ValueError("the step does not suit this tensor")


def static(*sizes):
    return all(isinstance(size, int) for size in sizes)


class DynamicSketch(Sketch):
    """A dynamic size is None in `shapes`. The inputs name theirs, and often share a name."""

    def __init__(self, seed):
        super().__init__(seed)
        self.opset = self.pick([17, 21, 21])
        odds = self.pick([0, 0.3, 0.5, 0.7])
        first = [self.pick("NTTUV") if self.chance(odds) else size for size in self.shapes["x"]]
        if len(first) > 2 and self.chance(0.7):
            first[1] = self.shapes["x"][1]
        if self.chance(0.03):
            first[self.axis(first)] = 0
        self.declared = {"x": first}
        if self.chance(0.5):
            self.declared["z"] = [1 if self.chance(0.1) else size for size in first]
        self.shapes = {
            name: [size if static(size) else None for size in shape] for name, shape in self.declared.items()
        }

    def chance(self, odds):
        return self.rng.random() < odds

    def number(self, value):
        return self.constant(value, np.float32)

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), self.constant([axis]))

    def some_size(self):
        name = self.pick(self.shapes)
        return self.size(name, self.axis(self.shapes[name]))

    def partner(self, x):
        """Another tensor that may broadcast with x."""

        def suits(other):
            return len(other) == len(self.shapes[x]) and all(
                a == b or 1 in (a, b) for a, b in zip(other, self.shapes[x], strict=True)
            )

        return self.pick([name for name, other in self.shapes.items() if name != x and suits(other)] or [x])

    def operand(self, x):
        if self.chance(0.6):
            return self.partner(x)
        thinned = [size if static(size) and self.chance(0.4) else 1 for size in self.shapes[x]]
        return self.normal(*thinned[self.pick(range(len(thinned) + 1)) :])

    def reduce(self, op, x, axes, keepdims):
        if self.opset < 18 and op != "ReduceSum":
            return self.op(op, x, axes=axes, keepdims=keepdims)
        return self.op(op, x, self.constant(axes), keepdims=keepdims)

    def body(self, inputs, build, output_types):
        """A subgraph of the nodes that `build` adds. It returns their results."""
        start = len(self.nodes)
        results = build()
        nodes, self.nodes[start:] = self.nodes[start:], []
        own = {name: f"b{self.rng.integers(1 << 30)}" for node in nodes for name in node.output}
        for node in nodes:
            for names in (node.input, node.output):
                names[:] = [own.get(name, name) for name in names]
        outputs = [
            helper.make_tensor_value_info(own[name], kind, None)
            for name, kind in zip(results, output_types, strict=True)
        ]
        return helper.make_graph(nodes, "body", inputs, outputs)

    def model(self, outputs):
        def declare(name, shape):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        inputs = [declare(name, shape) for name, shape in self.declared.items()]
        results = [declare(name, self.shapes.get(name)) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", inputs, results, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def infer(self, name):
        model = onnx.shape_inference.infer_shapes(self.model([name]), check_type=True, strict_mode=True)
        dims = model.graph.output[0].type.tensor_type.shape.dim
        shape = [dim.dim_value if dim.HasField("dim_value") else None for dim in dims]
        need(0 < len(shape) <= 6 and 0 <= np.prod([4 if size is None else size for size in shape]) <= 5000)
        return shape


@step
def function(s, x, shape):
    return s.op(s.pick(["Sqrt", "Log", "Exp", "Reciprocal", "Floor", "Ceil", "Round", "Sign", "Sin", "Cos"]), x)


@step
def arithmetic(s, x, shape):
    if s.chance(0.1):
        return s.op("Pow", x, s.number(s.pick([2, 3, -1, 0.5])))
    op = s.pick(["Add", "Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Mean"])
    return s.op(op, *[x, s.operand(x)][:: s.pick([1, -1])])


def condition(s, x):
    if s.chance(0.1):
        return s.op(s.pick(["IsNaN", "IsInf"]), x)
    mask = s.op(s.pick(COMPARISONS), x, s.number(0) if s.chance(0.4) else s.operand(x))
    if s.chance(0.2):
        return s.op(s.pick(["And", "Or", "Xor"]), mask, s.op("Not", condition(s, x)))
    return mask


@step
def selection(s, x, shape):
    if s.chance(0.2):
        return s.op("Cast", condition(s, x), to=TensorProto.FLOAT)
    return s.op("Where", condition(s, x), *[x, s.operand(x)][:: s.pick([1, -1])])


@step
def reduction(s, x, shape):
    axes = list({axis % len(shape): axis for axis in (s.axis(shape), s.axis(shape))}.values())[: s.pick([1, 2])]
    ops = [*REDUCTIONS, "ReduceMean", "ReduceMax", "ReduceL2", "ReduceSumSquare", "ReduceProd"]
    return s.reduce(s.pick(ops), x, axes, s.pick([0, 1]))


@step
def ranking(s, x, shape):
    axis = s.axis(shape)
    kind = s.pick(["ArgMax", "ArgMin", "TopK", "CumSum"])
    if kind == "CumSum":
        return s.op(kind, x, s.constant(axis), exclusive=s.pick([0, 1]), reverse=s.pick([0, 1]))
    if kind == "TopK":
        s.op(kind, x, s.constant([s.pick([1, 2])]), axis=axis, outputs=2)
        return s.nodes[-1].output[0]
    return s.op("GatherElements", x, s.op(kind, x, axis=axis), axis=axis)


@step
def normalization(s, x, shape):
    kind = s.pick(["LayerNormalization", "BatchNormalization", "InstanceNormalization", "LpNormalization"])
    if kind == "LpNormalization":
        return s.op(kind, x, axis=s.axis(shape))
    if kind == "LayerNormalization":
        need(static(shape[-1]))
        return s.op(kind, x, s.normal(shape[-1]), s.normal(shape[-1]), epsilon=0.1)
    need(len(shape) > 2 and static(shape[1]))
    if kind == "InstanceNormalization":
        return s.op(kind, x, s.normal(shape[1]), s.normal(shape[1]), epsilon=0.1)
    return s.op(kind, x, *(s.normal(shape[1]) for _ in range(3)), s.number(s.rng.random(shape[1]) + 0.5))


@step
def view(s, x, shape):
    axis = s.axis(shape)
    kind = s.pick(["Flatten", "Unsqueeze", "Squeeze", "Reshape"])
    if kind == "Flatten":
        return s.op(kind, x, axis=axis)
    if kind == "Reshape":
        kept = [0] * (axis % len(shape))
        return s.op(kind, x, s.constant(s.pick([[*kept, -1], [*kept, 1, -1], [-1, shape[-1] or 1]])))
    need(kind == "Unsqueeze" or shape[axis] == 1)
    return s.op(kind, x, s.constant([axis]))


@step
def computed_view(s, x, shape):
    sizes = [s.size(x, axis) for axis in range(len(shape))]
    at = s.axis(shape) % len(shape)
    if s.chance(0.5) and at > 0:
        sizes[at - 1 : at + 1] = [s.op("Mul", sizes[at - 1], sizes[at])]
    elif s.chance(0.5):
        sizes.insert(at, s.constant([1]))
    else:
        sizes.append(sizes.pop(at))
    if s.chance(0.4):
        sizes[s.axis(sizes)] = s.constant([-1])
    return s.op("Reshape", x, s.op("Concat", *sizes, axis=0), allowzero=int(s.chance(0.2)))


@step
def cut(s, x, shape):
    axis = s.axis(shape)
    if s.chance(0.25):
        return s.op("Split", x, axis=axis, outputs=2, **({"num_outputs": 2} if s.opset > 17 else {}))
    forward = [(1, FAR, 1), (2, FAR, 1), (0, -1, 1), (1, -1, 2), (0, 2, 1), (0, FAR, 2), (-2, FAR, 1), (1, 99, 3)]
    start, end, stride = s.pick([*forward, (-1, -FAR, -1), (-2, 0, -2)])
    return s.op("Slice", x, *(s.constant([value]) for value in (start, end, axis, stride)))


def size_expression(s):
    op = s.pick(["", "", "Sub", "Sub", "Add", "Div", "Mod"])
    if not op:
        return s.some_size()
    if op in ("Div", "Mod"):
        return s.op(op, size_expression(s), s.constant([2]))
    return s.op(op, *[s.some_size(), s.some_size() if s.chance(0.5) else s.constant([3])][:: s.pick([1, -1])])


@step
def computed_cut(s, x, shape):
    bounds = s.pick([(size_expression(s), s.constant([FAR])), (s.constant([0]), size_expression(s))])
    return s.op("Slice", x, *bounds, s.constant([s.axis(shape)]))


@step
def count(s, x, shape):
    bounds = [size_expression(s), s.constant([s.pick([0, 5])])][:: s.pick([1, -1])]
    scalars = [s.op("Squeeze", bound, s.constant([0])) for bound in bounds]
    ramp = s.op("Cast", s.op("Range", *scalars, s.constant(s.pick([1, 1, 2]))), to=TensorProto.FLOAT)
    joined = s.op("Concat", s.op("Reshape", x, s.constant([-1])), ramp, axis=0)
    return s.op("Mul", joined, s.op("Cast", s.size(joined, 0), to=TensorProto.FLOAT)) if s.chance(0.5) else joined


@step
def filtering(s, x, shape):
    """Keeps what passes a threshold, which may be nothing."""
    threshold = s.number(s.pick([0.1, 0.1, 1.5, 50]))
    if s.chance(0.3):
        flat = s.op("Reshape", x, s.constant([-1]))
        return s.op("Gather", flat, s.op("NonZero", s.op("Greater", flat, threshold)))
    axis = s.axis(shape) % len(shape)
    others = [other for other in range(len(shape)) if other != axis]
    scores = s.reduce("ReduceSum", x, others, 0) if others else x
    return s.op("Compress", x, s.op("Greater", scores, threshold), axis=axis)


@step
def gather(s, x, shape):
    axis = s.axis(shape)
    reach = shape[axis] or 2
    return s.op("Gather", x, s.constant(s.rng.integers(-reach, reach, s.pick([(), (3,), (2, 2)]))), axis=axis)


@step
def repeat(s, x, shape):
    kind = s.pick(["Concat", "Concat", "Tile", "Expand", "Trilu"])
    if kind == "Concat":
        return s.op(kind, x, s.partner(x), axis=s.axis(shape))
    if kind == "Trilu":
        return s.op(kind, x, s.constant(s.pick([-1, 0, 1])), upper=s.pick([0, 1]))
    if kind == "Expand" and s.chance(0.6):
        return s.op(kind, x, s.op("Shape", s.partner(x)))
    return s.op(kind, x, s.constant([s.pick([1, 1, 2]) if size == 1 or kind == "Tile" else 1 for size in shape]))


@step
def pad(s, x, shape):
    mode = s.pick(["constant", "constant", "reflect", "edge", *["wrap"] * (s.opset > 18)])
    amounts = [s.pick([1, 2, 3, -1, -2]) if s.chance(0.3) else 0 for _ in shape * 2]
    if mode != "constant":
        amounts = [min(abs(amount), max((size or 4) - 1, 0)) for amount, size in zip(amounts, shape * 2, strict=True)]
    return s.op("Pad", x, s.constant(amounts), mode=mode)


@step
def product(s, x, shape):
    if len(shape) > 1 and s.chance(0.4):
        other = s.partner(x)
        if s.chance(0.4):
            return s.op("Einsum", x, other, equation=s.pick(["...ij,...kj->...ik", "...ij,...ij->...j"]))
        swap = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        return s.op("MatMul", x, s.op("Transpose", other, perm=swap))
    need(static(shape[-1]))
    if len(shape) == 2 and s.chance(0.5):
        return s.op("Gemm", x, s.normal(3, shape[1]), s.normal(3), transB=1, alpha=0.5)
    return s.op("MatMul", x, s.normal(shape[-1], 4))


def random_window(s, rank):
    kernel = [s.pick([1, 2, 2, 3, 3, 5]) for _ in range(rank)]
    attributes = {"kernel_shape": kernel, "strides": [s.pick([1, 1, 2, 2, 3])] * rank}
    if s.chance(0.2):
        return attributes | {"auto_pad": s.pick(["SAME_UPPER", "SAME_LOWER"])}
    pads = [s.pick(range(size)) if s.chance(0.6) else 0 for size in kernel * 2]
    return attributes | {"pads": pads[:rank] * 2 if s.chance(0.5) else pads}


@step
def convolution(s, x, shape):
    need(len(shape) in (3, 4, 5) and shape[1])
    window = random_window(s, len(shape) - 2)
    if "pads" in window and s.chance(0.2):
        window["dilations"] = [2] * (len(shape) - 2)
    groups = s.pick([1, 1, shape[1]])
    outputs = groups if groups > 1 else 3
    if s.chance(0.65):
        weights = s.normal(outputs, shape[1] // groups, *window["kernel_shape"])
        return s.op("Conv", x, weights, s.normal(outputs), group=groups, **window)
    window["output_padding"] = [s.pick(range(stride)) if s.chance(0.3) else 0 for stride in window["strides"]]
    weights = s.normal(shape[1], outputs // groups, *window["kernel_shape"])
    return s.op("ConvTranspose", x, weights, s.normal(outputs), group=groups, **window)


@step
def pool(s, x, shape):
    need(len(shape) in (3, 4, 5))
    kind = s.pick(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"])
    if kind.startswith("Global"):
        return s.op(kind, x)
    window = random_window(s, len(shape) - 2)
    if kind == "AveragePool":
        window["count_include_pad"] = s.pick([0, 1])
    return s.op(kind, x, ceil_mode=int("pads" in window and s.chance(0.4)), **window)


@step
def image(s, x, shape):
    need(len(shape) == 4)
    if shape[1] == 4 and s.chance(0.5):
        return s.op("DepthToSpace", x, blocksize=2, mode=s.pick(["DCR", "CRD"]))
    scales = s.pick([[2, 2], [2, 2], [3, 1], [0.5, 0.5], [1.5, 0.75], [1.125, 1.125]])
    coordinates = s.pick(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    mode = s.pick(["nearest", "linear", "linear", "cubic"])
    return s.op("Resize", x, "", s.number([1, 1, *scales]), mode=mode, coordinate_transformation_mode=coordinates)


@step
def recurrence(s, x, shape):
    need(len(shape) == 3 and shape[2])
    kind, gates = s.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction, ways = s.pick([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    weights = s.normal(ways, 2 * gates, shape[2]), s.normal(ways, 2 * gates, 2)
    return s.op(kind, x, *weights, hidden_size=2, direction=direction, outputs=2)


def small_step(s, x):
    kind = s.pick(["Neg", "Tanh", "Abs", "Add", "Mul", "Concat"])
    if kind == "Concat":
        return s.op(kind, x, x, axis=0)
    return s.op(kind, x, s.normal(1)) if kind in ("Add", "Mul") else s.op(kind, x)


@step
def branch(s, x, shape):
    if s.chance(0.5):
        test = s.op(s.pick(COMPARISONS), s.some_size(), size_expression(s))
    else:
        test = s.op("Greater", s.op("ReduceSum", x, keepdims=0), s.normal())
    arms = [s.body([], lambda y=y: [small_step(s, y)], [TensorProto.FLOAT]) for y in (x, s.partner(x))]
    return s.op("If", test, then_branch=arms[0], else_branch=arms[1])


@step
def loop(s, x, shape):
    names = [f"{role}{len(s.nodes)}" for role in ("turn", "going", "state")]
    kinds = [TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT]
    inputs = list(map(helper.make_tensor_value_info, names, kinds, [[], [], [None] * len(shape)]))
    trips = s.constant(s.pick([1, 2, 3])) if s.chance(0.6) else s.op("Min", size_expression(s), s.constant([3]))
    body = s.body(
        inputs,
        lambda: [s.op("Identity", names[1]), small_step(s, names[2]), s.op("Neg", x)],
        [*kinds[1:], TensorProto.FLOAT],
    )
    s.op("Loop", trips, s.constant(True, bool), x, body=body, outputs=2)
    last, history = s.nodes[-1].output
    if s.chance(0.3):
        return history
    # ONNX's inference gives a carried value no rank.
    return s.op("Reshape", last, s.constant([0] * len(shape)))


def dynamic_model(seed):
    sketch = DynamicSketch(seed)
    length = len(sketch.shapes) + sketch.pick([1, 2, 3, 4, 6])
    while len(sketch.shapes) < length:
        sketch.grow(STEPS)
    # Steps leave nodes behind that they chose not to use.
    read = {name for node in sketch.nodes for name in operands(node)}
    outputs = [name for name in sketch.shapes if name not in read and name not in sketch.declared]
    needed = set(outputs)
    for node in reversed(list(sketch.nodes)):
        if needed.isdisjoint(node.output):
            sketch.nodes.remove(node)
        else:
            needed.update(operands(node))
    sketch.weights = [weights for weights in sketch.weights if weights.name in needed]
    model = sketch.model(outputs)
    # Exporters name an output's sizes as the user tells them to, true or not.
    for dim in (dim for output in model.graph.output for dim in output.type.tensor_type.shape.dim):
        if not dim.HasField("dim_value") and sketch.chance(0.5):
            dim.dim_param = "T"
    return model


def operands(node):
    """With all that its bodies read."""
    inner = [name for attribute in node.attribute for each in attribute.g.node for name in operands(each)]
    return [name for name in (*node.input, *inner) if name]
