"""Memory and time on 4 GB of external weights, beside cp. Needs 13 GB in the temporary folder."""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort  # type: ignore[import-untyped]
from measure import ONNXFIT, Command, Cost, peak_megabytes, print_header, print_row, seconds_for
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# The number of layers, and their width.
MODELS = {"64 weights of 64 MB": (64, 4096), "3 weights of 1.3 GB": (3, 18944)}
FLOAT = onnx.TensorProto.FLOAT


def make_model(folder: Path, layers: int, width: int) -> Path:
    """Gemm with transposed weights, BatchNormalization and Relu, over and over."""
    rng = np.random.default_rng(0)
    pool = rng.standard_normal(width * 1024, np.float32) * np.float32(2 / width) ** 0.5
    nodes, weights = [], []
    with open(folder / "weights.bin", "wb") as data:
        for i in range(layers):
            matrix = onnx.TensorProto(name=f"w{i}", data_type=FLOAT, dims=[width, width])
            matrix.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": "weights.bin", "offset": data.tell(), "length": 4 * width**2}.items():
                matrix.external_data.add(key=key, value=str(value))
            for start in rng.integers(0, len(pool) - width, width):
                data.write(pool[start : start + width].tobytes())
            norm = [f"{role}{i}" for role in ("scale", "shift", "mean", "variance")]
            weights += [matrix, *(numpy_helper.from_array(rng.uniform(0.5, 1, width).astype("f4"), n) for n in norm)]
            nodes += [
                helper.make_node("Gemm", [f"x{i}", f"w{i}"], [f"product{i}"], transB=1),
                helper.make_node("BatchNormalization", [f"product{i}", *norm], [f"normal{i}"]),
                helper.make_node("Relu", [f"normal{i}"], [f"x{i + 1}"]),
            ]
    first, last = (helper.make_tensor_value_info(f"x{i}", FLOAT, [1, width]) for i in (0, layers))
    graph = helper.make_graph(nodes, "layers", [first], [last], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def result_of(files: list[Path], width: int) -> NDArray[np.float32]:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    values = np.random.default_rng(1).standard_normal((1, width), np.float32)
    for file in files:
        session = ort.InferenceSession(str(file), options)
        (values,) = session.run(None, {session.get_inputs()[0].name: values})
    return values


def measure(command: Command, out: Path, repeat: int) -> Cost:
    """Each run starts from an empty folder, and the last leaves its result there."""

    def fresh() -> Command:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        return command

    peak = peak_megabytes(fresh(), statuses=(0, 1) if "check" in command else (0,))
    if peak is None:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return Cost(statistics.median(seconds_for(fresh()) for _ in range(repeat)), peak)


def report(title: str, folder: Path, layers: int, width: int, repeat: int) -> None:
    model, out = make_model(folder, layers, width), folder / "out"
    expected = result_of([model], width)
    write: Command = ["--no-verify", "-o", out]
    commands: dict[str, Command] = {
        "`cp`": ["cp", "--reflink=never", folder / "weights.bin", out],
        "`check`, all targets": [ONNXFIT, "check", model],
        "`fit`, folding": [ONNXFIT, "fit", model, "--deny", "BatchNormalization", *write],
        "`fit`, folding and transposing": [ONNXFIT, "fit", model, "--deny", "BatchNormalization,Gemm", *write],
        "`cut`": [ONNXFIT, "cut", model, "--end-nodes", f"x{layers // 3}", *write],
    }
    print_header(title, ["Command", "Peak MB", "Seconds", "GB written", "Seconds per GB", "Error in ONNX Runtime"])
    for name, command in commands.items():
        cost = measure(command, out, repeat)
        written = sum(file.stat().st_size for file in out.iterdir()) / 2**30
        chains = [chain for pattern in ("model.onnx", "?-*.onnx") if (chain := sorted(out.glob(pattern)))]
        errors = [np.abs(result_of(chain, width) - expected).max() / np.abs(expected).max() for chain in chains]
        figures = [f"{cost.megabytes:.0f}", f"{cost.seconds:.2f}", f"{written:.1f}"]
        rate = f"{cost.seconds / written:.2f}" if written else ""
        print_row([name, *figures, rate, f"{max(errors):.0e}" if errors else ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=3, help="timed runs of each command")
    repeat = parser.parse_args().repeat
    for title, (layers, width) in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            report(title, Path(folder), layers, width, repeat)


if __name__ == "__main__":
    main()
