"""Builds small models, and checks results with ONNX's checker and ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

ROOT = Path(__file__).parents[2]
ONNXFIT = ROOT / "build" / "bin" / "onnxfit"


def seeded(value, rng, shape=None):
    kind = value.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
    shape = [dim.dim_value or 3 for dim in kind.shape.dim] if shape is None else shape
    return np.asarray(rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2, shape), dtype)


def make_model(text, opset=17, domains=None):
    """Parses "(inputs) => (outputs) { nodes }". An input whose name starts with a capital becomes seeded weights."""
    imports = ", ".join(f'"{domain}" : {version}' for domain, version in {"": opset, **(domains or {})}.items())
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> test {text}")
    rng = np.random.default_rng(0)
    for value in [value for value in model.graph.input if value.name[0].isupper()]:
        model.graph.initializer.append(numpy_helper.from_array(seeded(value, rng), value.name))
        model.graph.input.remove(value)
    return model


def save_model(path, text, **options):
    onnx.save(make_model(text, **options), path)
    return path


def make_inputs(path, shapes=None, seed=1):
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    rng = np.random.default_rng(seed)
    return {v.name: seeded(v, rng, (shapes or {}).get(v.name)) for v in graph.input if v.name not in weights}


def run_ort(path, tensors):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    results = session.run(None, {i.name: tensors[i.name] for i in session.get_inputs()})
    return {output.name: result for output, result in zip(session.get_outputs(), results, strict=True)}


def read_plan(folder):
    return json.loads((folder / "plan.json").read_text())


def op_types(path):
    def walk(graph):
        for node in graph.node:
            yield node.op_type
            for attribute in node.attribute:
                yield from walk(attribute.g)

    model = onnx.load(path, load_external_data=False)
    return [op for body in (model.graph, *model.functions) for op in walk(body)]


def assert_same_results(original, folder, inputs=None, tolerance=1e-4):
    """The folder's whole model and its chain of stages are valid, and both match the original."""
    plan = read_plan(folder)
    inputs = inputs or make_inputs(original)
    expected = run_ort(original, inputs)
    for files in ([plan["model"]], [stage["file"] for stage in plan["stages"]]):
        tensors = dict(inputs)
        for file in files:
            onnx.checker.check_model(folder / file, full_check=True)
            tensors |= run_ort(folder / file, tensors)
        for name, want in expected.items():
            got = tensors[name]
            assert (got.shape, got.dtype) == (want.shape, want.dtype), name
            if want.dtype.kind == "f":
                scale = np.abs(want[np.isfinite(want)]).max(initial=0)
                np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale, err_msg=name)
            else:
                np.testing.assert_array_equal(got, want, err_msg=name)
