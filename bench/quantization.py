"""Sets `fit --precision` beside ONNX Runtime's quantizer with Percentile calibration, and leaves out each step in turn.

    quantization.py MODEL CALIBRATION.npz TEST.npz [--counts 32 320] [--steps]

The model needs static shapes, and opset 13 or newer for the peer's scales per channel.
Each array stacks samples along an extra leading axis; they repeat to reach a count.
"""

import argparse
import os
import resource
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort  # type: ignore[import-untyped]
from measure import ONNXFIT, Command, peak_megabytes, print_header, print_row
from numpy.typing import NDArray

STEPS = ["equalization", "ranges", "rounding", "bias-correction", "widening"]
PEER = """
import sys, numpy as np
from onnxruntime import quantization as q
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

model, data, precision, result = sys.argv[1:]
stacks = dict(np.load(data))
samples = (dict(zip(stacks, arrays)) for arrays in zip(*stacks.values()))

class Reader(q.CalibrationDataReader):
    def get_next(self):
        return next(samples, None)

codes = {"int8": q.QuantType.QUInt8, "int16": q.QuantType.QUInt16}[precision]
q.quantize(model, result, get_qnn_qdq_config(
    model, Reader(), q.CalibrationMethod.Percentile, codes, q.QuantType.QInt8, per_channel=True))
"""


def first_outputs(model: Path, data: Path) -> NDArray[np.float64]:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, stacks = ort.InferenceSession(str(model), options), dict(np.load(data))
    samples = (dict(zip(stacks, arrays, strict=True)) for arrays in zip(*stacks.values(), strict=True))
    return np.array([session.run(None, sample)[0] for sample in samples], np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "model", "calibration", "test":
        parser.add_argument(name, type=Path)
    parser.add_argument("--precision", choices=["int8", "int16"], default="int8")
    parser.add_argument("--counts", type=int, nargs="+", default=[32, 320])
    parser.add_argument("--steps", action="store_true", help="leave out each step, at the first count")
    args = parser.parse_args()
    expected = first_outputs(args.model, args.test)

    def row(label: str, count: int, command: Command, result: Path) -> None:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        megabytes = peak_megabytes(command)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        if megabytes is None:
            return print_row([label, str(count), "fails", "", ""])
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        error = np.linalg.norm(first_outputs(result, args.test) - expected) / np.linalg.norm(expected)
        return print_row([label, str(count), f"{seconds:.1f}", f"{megabytes:.0f}", f"{error:.3g}"])

    print_header(f"{args.model.name}, {args.precision}", ["", "samples", "CPU s", "largest process, MB", "error"])
    with tempfile.TemporaryDirectory() as scratch:
        data, profile, out, peer = (Path(scratch, name) for name in ("data.npz", "profile.toml", "out", "peer.onnx"))
        fit = [ONNXFIT, "fit", args.model, "-t", profile, "--precision", args.precision, "-i", data, "-o", out]
        for count in args.counts:
            stacks = np.load(args.calibration)
            repeated = {name: np.resize(stack, (count, *stack.shape[1:])) for name, stack in stacks.items()}
            np.savez(data, allow_pickle=False, **repeated)
            for step in ["", *(STEPS if args.steps and count == args.counts[0] else [])]:
                profile.write_text(f'format = 1\nextends = "qnn-htp"\n[quantization]\nskip = {step.split()}\n')
                row(f"without {step}" if step else "onnxfit", count, [*fit, "--no-verify"], out / "model.onnx")
            row("ONNX Runtime", count, [sys.executable, "-c", PEER, args.model, data, args.precision, peer], peer)


if __name__ == "__main__":
    main()
