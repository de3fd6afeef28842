"""Sets `--precision float16` beside ONNX Runtime's float16 converter: error, Casts added, and CPU time.

The folder's manifest.json must give "sample_inputs": for each input, a .npy file.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort  # type: ignore[import-untyped]
from corpus import Entry, read_corpus
from measure import ONNXFIT, Command, print_header, print_row
from onnx import TensorProto, helper, numpy_helper

CONVERTER = """
import sys, onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
model = convert_float_to_float16(onnx.load(sys.argv[1]), keep_io_types=True)
OnnxModel(model).topological_sort()
onnx.save(model, sys.argv[2])
"""

Tensors = dict[str, np.ndarray]


def cpu_seconds(command: Command, output: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def with_explicit_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """In float32, with each float16 result rounded. On a CPU, ONNX Runtime would skip most of these roundings."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    narrow = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == TensorProto.FLOAT16}
    for tensor in (*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    nodes = []
    for node in graph.node:
        nodes.append(node)
        for attribute in node.attribute:
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT
        for slot, name in enumerate(node.output):
            if name in narrow:
                node.output[slot] = f"{name}/exact"
                nodes.append(helper.make_node("Cast", [f"{name}/exact"], [f"{name}/half"], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT))
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model


def run(model: onnx.ModelProto, feeds: Tensors) -> list[np.ndarray]:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return list(session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()}))


def count_casts(model: onnx.ModelProto) -> int:
    return sum(node.op_type == "Cast" for node in model.graph.node)


def compare(entry: Entry, samples: dict[str, Path], target: str, scratch: Path) -> list[str]:
    feeds = {name: np.load(path) for name, path in samples.items()}
    original = onnx.load(entry.path)
    expected = run(original, feeds)

    def error(model: onnx.ModelProto) -> str:
        pairs = zip(expected, run(with_explicit_rounding(model), feeds), strict=True)
        return f"{np.max([np.linalg.norm(got - want) / np.linalg.norm(want) for want, got in pairs]):.1e}"

    flags = ["--target", target, "--precision", "float16", *entry.pins(), "--no-verify"]
    flags += [f"--input={name}={path}" for name, path in samples.items()]
    our_time = cpu_seconds(
        [ONNXFIT, "fit", entry.path, *flags, "--json", "-o", scratch / "out"], scratch / "report.json"
    )
    their_time = cpu_seconds([sys.executable, "-c", CONVERTER, entry.path, scratch / "theirs.onnx"], scratch / "log")
    ours, theirs = onnx.load(scratch / "out" / "model.onnx"), onnx.load(scratch / "theirs.onnx")
    our_casts = json.loads((scratch / "report.json").read_text())["float16"]["casts"]
    their_casts = count_casts(theirs) - count_casts(original)
    return [error(ours), error(theirs), str(our_casts), str(their_casts), f"{our_time:.1f} s", f"{their_time:.1f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--target", default="tensorrt")
    options = parser.parse_args()
    manifest = json.loads((options.folder / "manifest.json").read_text())
    columns = [f"{what}, {who}" for what in ("Error", "Casts", "Time") for who in ("onnxfit", "ORT")]
    print_header(f"Converted to float16 for {options.target}", ["Model", *columns])
    for entry in read_corpus(options.folder):
        if entry.path.stem in options.names:
            samples = {name: options.folder / file for name, file in manifest[entry.path.name]["sample_inputs"].items()}
            with tempfile.TemporaryDirectory() as scratch:
                print_row([entry.path.stem, *compare(entry, samples, options.target, Path(scratch))])


if __name__ == "__main__":
    main()
