"""Inputs for a random graph, and what its run on ONNX Runtime demands of a rewrite. See test_random_graphs.py."""

import functools

import numpy as np
import onnx
import onnxruntime as ort
from dynamic_graphs import operands
from onnx import helper, numpy_helper

MOVES = {"Compress", "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "Pad", "Reshape"}
MOVES |= {"Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
EXACT = MOVES | {"Abs", "Cast", "Ceil", "Floor", "Max", "Min", "Neg", "Round", "Sign", "TopK", "Trilu", "Where"}
EXACT |= {"MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"}
# The error of these is small beside their result, and that of the others only beside their operands.
RELATIVE = {"Add", "Div", "Erf", "Exp", "Mul", "Pow", "Reciprocal", "Relu", "Sqrt", "Sub", "Tanh", "LeakyRelu", "Clip"}
ZERO_WEIGHTS = {"AveragePool", "Conv", "ConvTranspose", "Resize"}
LAYERS = {"Attention", "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN"}
ORDERS = {"ArgMax", "ArgMin", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin", "ReduceLogSumExp", "TopK"}
RIGHT, RIGHT_OR_NOT_FINITE, OPEN = range(3)


def open_session(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(session, tensors):
    results = session.run(None, {value.name: tensors[value.name] for value in session.get_inputs()})
    return {value.name: result for value, result in zip(session.get_outputs(), results, strict=True)}


def input_shapes(model):
    return {v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in model.graph.input}


def make_samples(model, pinned, rng):
    """Inputs by their kind. Kinds that the shapes leave no room for are missing."""
    declared = input_shapes(model)
    names = sorted({size for shape in declared.values() for size in shape if isinstance(size, str)} - set(pinned))

    def sample(choices, *, shared=True, one=None):
        sizes = {name: rng.choice(choices) for name in names}
        if one is not None:
            sizes[rng.choice(names)] = one

        def resolve(size):
            if size not in sizes:
                return pinned.get(size, size)
            return sizes[size] if shared or rng.random() < 0.5 else rng.choice(choices)

        return {
            name: rng.standard_normal([resolve(size) for size in shape]).astype(np.float32)
            for name, shape in declared.items()
        }

    samples = {"usual": sample([4, 5, 6]), "whole": {n: np.round(x) for n, x in sample([2, 3, 4]).items()}}
    for kind, values in {"NaN": [np.nan], "infinite": [np.inf, -np.inf]}.items():
        samples[kind] = sample([3, 4])
        for x in samples[kind].values():
            x[rng.random(x.shape) < 0.2] = rng.choice(values)
    if names:
        samples |= {
            "long": sample([2, 3], one=17 if sum(map(len, declared.values())) > 4 else 100),
            "short": sample([1, 1, 2]),
            "one short": sample([4, 5], one=1),
            "empty": sample([3, 4], one=0),
            "mostly empty": sample([0, 0, 2]),
            "unequal": sample([2, 4, 5], shared=False),
            "unequal and short": sample([0, 1, 1, 4], shared=False),
        }
    return samples


def attribute(node, name, default=None):
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def is_undefined(node, tensors):
    """Whether ONNX Runtime ran the node on operands for which its result is arbitrary."""
    x = tensors.get(node.input[0])
    if node.op_type == "Concat":
        return len({tuple(np.delete(tensors[name].shape, attribute(node, "axis"))) for name in node.input}) > 1
    if node.op_type.startswith(("Reduce", "Arg")) and x.size == 0:
        axes = tensors[node.input[1]] if len(node.input) > 1 else attribute(node, "axes", [attribute(node, "axis", 0)])
        return min(axes) < 0
    if node.op_type == "Pad" and attribute(node, "mode") == b"wrap":
        return any(tensors[node.input[1]][: x.ndim] > x.shape)
    if node.op_type == "Pad" and attribute(node, "mode") == b"reflect":
        return any(tensors[node.input[1]] > np.maximum(np.tile(x.shape, 2) - 1, 0))
    if node.op_type.endswith("Pool"):
        return 0 in x.shape[1:]
    return node.op_type == "Loop" and x.item() < 1


class Reference:
    def __init__(self, model):
        self.model = model
        self.outputs = [value.name for value in model.graph.output]
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        traced = onnx.ModelProto()
        traced.CopyFrom(model)
        inner = [name for node in model.graph.node for name in node.output if name not in self.outputs]
        traced.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        self.session = open_session(traced.SerializeToString())

    def trace(self, inputs):
        """Every tensor of the run, or None if the original does not accept the inputs."""
        try:
            tensors = self.constants | inputs | run(self.session, inputs)
        except Exception:
            return None
        return None if any(is_undefined(node, tensors) for node in self.model.graph.node) else tensors

    def demands(self, tensors):
        levels = {}
        finite_inputs = all(np.isfinite(tensors[value.name]).all() for value in self.model.graph.input)
        for node in self.model.graph.node:
            level = max(levels.get(name, RIGHT) for name in operands(node))
            if level == RIGHT_OR_NOT_FINITE and node.op_type not in MOVES:
                level = OPEN
            x = tensors[node.input[0]]
            if node.op_type in ZERO_WEIGHTS and not np.isfinite(x).all():
                level = max(level, RIGHT_OR_NOT_FINITE)
            reads = [tensors[name] for name in node.input if name]
            if node.op_type in LAYERS and not finite_inputs and not all(np.isfinite(each).all() for each in reads):
                level = max(level, RIGHT_OR_NOT_FINITE)
            if node.op_type in ("GlobalMaxPool", "MaxPool", "Pow") and np.isneginf(x).any():
                level = OPEN
            if node.op_type in {*ORDERS, "Erf"} and np.isnan(x).any():
                level = OPEN
            levels |= dict.fromkeys(node.output, level)
        return levels

    @functools.cached_property
    def noisy_session(self):
        """The original, with errors of about 30 roundings added to each result that is rounded."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        floats = {value.name for value in self.session.get_outputs() if value.type == "tensor(float)"}
        del model.graph.node[:]
        for original in self.model.graph.node:
            model.graph.node.append(original)
            results = model.graph.node[-1].output
            for slot, name in enumerate(original.output):
                if name not in floats or original.op_type in EXACT:
                    continue
                results[slot] = f"{name}_exact"
                shift = 0.0 if original.op_type in RELATIVE else 2e-6
                model.graph.node.extend(
                    [
                        helper.make_node("RandomUniformLike", [f"{name}_exact"], [f"{name}_{role}"], **bounds)
                        for role, bounds in {
                            "factor": {"low": 1 - 2e-6, "high": 1 + 2e-6, "seed": 2.0 * len(model.graph.node)},
                            "shift": {"low": -shift, "high": shift, "seed": 2.0 * len(model.graph.node) + 1},
                        }.items()
                    ]
                )
                model.graph.node.append(
                    helper.make_node("Mul", [f"{name}_exact", f"{name}_factor"], [f"{name}_scaled"])
                )
                model.graph.node.append(helper.make_node("Add", [f"{name}_scaled", f"{name}_shift"], [name]))
        return open_session(model.SerializeToString())

    def instability(self, tensors, name):
        """How far rounding errors alone move each element of an output."""
        moved = np.zeros(tensors[name].shape)
        for _ in range(24):
            try:
                noisy = run(self.noisy_session, tensors)[name]
            except Exception:
                return np.inf
            if noisy.shape != moved.shape:
                return np.inf
            moved = np.maximum(moved, np.nan_to_num(np.abs(noisy - tensors[name]), nan=np.inf, posinf=np.inf))
        return moved

    def is_settled(self, tensors):
        return OPEN not in self.demands(tensors).values()

    def difference(self, tensors, results):
        """What is wrong with a rewrite's results, if anything."""
        levels = self.demands(tensors)
        for name in self.outputs:
            want, got = tensors[name], results[name]
            if levels[name] == OPEN:
                continue
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                if np.isscalar(self.instability(tensors, name)):
                    continue
                return f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
            judged = np.isfinite(want) & (np.isfinite(got) | (levels[name] == RIGHT))
            error = np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf)
            allowed = 1e-4 * np.abs(want[judged]).max(initial=0) + np.finfo(np.float32).tiny
            if (judged & (error > allowed)).any():
                moved = self.instability(tensors, name)
                # The reciprocal of a rounding error may as well be infinite.
                is_pole = np.isinf(got) & (moved >= np.abs(want)) & (want != 0)
                wrong = np.argwhere(judged & ~is_pole & (error > allowed + 4 * moved))
                if len(wrong):
                    return f"{name}{wrong[0].tolist()} is {got[tuple(wrong[0])]}, not {want[tuple(wrong[0])]}"
        return None
