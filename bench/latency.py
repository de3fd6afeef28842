"""What fitting costs a model: its multiply-adds, and its latency on one thread of ONNX Runtime's CPU provider."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort  # type: ignore[import-untyped]
from corpus import Entry, read_corpus
from measure import ONNXFIT, print_header, print_row

SECONDS_PER_MODEL = 3


def runner(path: Path, entry: Entry) -> Callable[[], float]:
    """A function that runs the model once, with the runtime's optimiser on as in use, and returns its CPU time."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    types = {value.name: value.type.tensor_type.elem_type for value in onnx.load(path).graph.input}
    pinned = dict(flag.split("=") for flag in entry.flags if "=" in flag)
    rng = np.random.default_rng(0)
    feeds = {}
    for port in session.get_inputs():
        shape = entry.shapes.get(port.name, port.shape)
        data = np.full(shape, float(pinned[port.name])) if port.name in pinned else rng.random(shape)
        feeds[port.name] = np.asarray(data, onnx.helper.tensor_dtype_to_np_dtype(types[port.name]))

    def run() -> float:
        start = time.thread_time()
        session.run(None, feeds)
        return time.thread_time() - start

    return run


def median_latencies(first: Callable[[], float], second: Callable[[], float]) -> tuple[float, float]:
    rounds: list[tuple[float, float]] = []
    end = time.perf_counter() + SECONDS_PER_MODEL
    while len(rounds) < 9 or time.perf_counter() < end:
        rounds.append((first(), second()))
    return statistics.median(a for a, _ in rounds), statistics.median(b for _, b in rounds)


def is_cnn(path: Path) -> bool:
    ops = [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]
    return ops.count("Conv") > ops.count("MatMul") + ops.count("Gemm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--target", default="nnapi")
    options = parser.parse_args()
    columns = ["Model", "CNN", "Multiply-adds", "Original", "Fitted", "Ratio"]
    print_header(f"Models fitted for {options.target}", columns)
    cnn_ratios = []
    for entry in read_corpus(options.folder):
        if options.names and entry.path.stem not in options.names:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            flags = ["--target", options.target, *entry.pins(), "--no-verify", "--json", "-o", scratch]
            done = subprocess.run([ONNXFIT, "fit", entry.path, *flags], capture_output=True)
            if done.returncode:
                print_row([entry.path.stem, "", "does not fit", "", "", ""])
                continue
            before, after = median_latencies(runner(entry.path, entry), runner(Path(scratch, "model.onnx"), entry))
        report = json.loads(done.stdout)
        work = (report["pinned"] or report["as_is"])["multiply_adds"]
        growth = f"{report['after_fit']['multiply_adds'] / work - 1:+.1%}" if work else "-"
        cnn = is_cnn(entry.path)
        cnn_ratios += [after / before] * cnn
        times = [f"{1000 * seconds:.3g} ms" for seconds in (before, after)]
        print_row([entry.path.stem, "yes" * cnn, growth, *times, f"{after / before:.2f}"])
    if cnn_ratios:
        print(f"\n- The {len(cnn_ratios)} CNNs take {statistics.geometric_mean(cnn_ratios):.2f} times as long.")


if __name__ == "__main__":
    main()
