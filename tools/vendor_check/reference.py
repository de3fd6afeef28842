"""What a model should give, by ONNX Runtime on the CPU, and how far a vendor's results are from that."""

import importlib

import numpy as np
import onnx
from onnx import TensorProto, helper
from vendors import Tensors

# These read their other operands as parameters, at full precision.
DATA_FIRST = {"Clip", "DequantizeLinear", "QuantizeLinear", "Resize"}


def evaluate(model: onnx.ModelProto, tensors: Tensors) -> Tensors:
    """The results of the graph as written."""
    ort = importlib.import_module("onnxruntime")
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    results = session.run(None, inputs_of(model, tensors))
    return {output.name: result for output, result in zip(model.graph.output, results, strict=True)}


def inputs_of(model: onnx.ModelProto, tensors: Tensors) -> Tensors:
    return {value.name: tensors[value.name] for value in model.graph.input}


def sample(model: onnx.ModelProto) -> Tensors:
    def draw(signed: bool) -> Tensors:
        rng = np.random.default_rng(0)
        tensors = {}
        for value in model.graph.input:
            dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            elements: np.ndarray
            if dtype.kind == "f":
                # These are exact in float16, so rounding decides no comparison.
                elements = (rng.integers(-64, 64, shape) + 0.5) / 8 if signed else rng.integers(8, 64, shape) / 64
            else:
                elements = rng.integers(1, 8, shape) if dtype.kind != "b" and signed else rng.integers(0, 2, shape)
            tensors[value.name] = np.asarray(elements, dtype)
        return tensors

    # Whole networks, and operators such as Log, need mild inputs.
    tensors = draw(signed=len(model.graph.node) <= 20)
    return tensors if all(np.isfinite(r).all() for r in evaluate(model, tensors).values()) else draw(signed=False)


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    """In the L2 norm. So that large channels do not hide small ones, each counts by itself too, at a tenth."""
    if got.size != want.size or not np.isfinite(got).all():
        return np.inf
    difference, want = got.reshape(want.shape).astype(float) - want, want.astype(float)
    size = max(float(np.linalg.norm(want)), 1e-12)
    error = float(np.linalg.norm(difference)) / size
    for channel in range(want.shape[1] if want.ndim > 2 else 0):
        channel_size = max(float(np.linalg.norm(want[:, channel])), 1e-5 * size)
        error = max(error, float(np.linalg.norm(difference[:, channel])) / channel_size / 10)
    return error


def worst_error(results: Tensors, expected: Tensors) -> float:
    return max(relative_error(results[name], want) for name, want in expected.items())


def float16_error(model: onnx.ModelProto, tensors: Tensors) -> float:
    """What is lost by holding every tensor in float16, with no other error. No float16 device avoids that."""
    rounded = onnx.shape_inference.infer_shapes(model)
    graph = rounded.graph
    floats = {v.name for v in (*graph.input, *graph.value_info, *graph.output) if v.type.tensor_type.elem_type == 1}
    floats |= {weight.name for weight in graph.initializer if weight.data_type == TensorProto.FLOAT}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        for slot, name in enumerate(node.input[: 1 if node.op_type in DATA_FIRST else None]):
            if name in floats:
                narrow, node.input[slot] = f"narrow {len(nodes)}", f"wide {len(nodes)}"
                nodes.append(helper.make_node("Cast", [name], [narrow], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [narrow], [node.input[slot]], to=TensorProto.FLOAT))
        nodes.append(node)
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    with np.errstate(over="ignore"):
        results = {n: r.astype(np.float16) if n in floats else r for n, r in evaluate(rounded, tensors).items()}
    return worst_error(results, evaluate(model, tensors))
