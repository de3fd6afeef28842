"""Compares a profile's verdicts with those of the vendor's own compiler.

Run it with the Python of an environment that has onnx and one of onnxruntime-qnn, rknn-toolkit2, or OpenCV
with onnxruntime.
It judges the given models, or else those of cases.py. The vendor's answers are kept in FOLDER.
"""

import argparse
import hashlib
import importlib
import multiprocessing
import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from cases import all_cases

ACCEPTED = "accepted"
ONNXFIT = Path(__file__).parents[2] / "build" / "bin" / "onnxfit"


def sample(model: onnx.ModelProto, signed: bool) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    tensors = {}
    for value in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        elements: np.ndarray
        if dtype.kind == "f":
            # These are exact in float16, so rounding decides no comparison.
            elements = (rng.integers(-64, 64, shape) + 0.5) / 8 if signed else rng.integers(8, 64, shape) / 64
        else:
            elements = rng.integers(1, 8, shape) if dtype.kind != "b" and signed else rng.integers(0, 2, shape)
        tensors[value.name] = np.asarray(elements, dtype)
    return tensors


def ask_qnn(path: Path, _log: Path) -> str:
    """Compiles for a Snapdragon X Elite with the CPU ruled out, and runs on Qualcomm's emulator."""
    ort, qnn = (importlib.import_module(name) for name in ("onnxruntime", "onnxruntime_qnn"))
    ort.disable_telemetry_events()
    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    options.add_provider_for_devices(devices, {"backend_path": qnn.get_qnn_htp_path(), "soc_model": "60"})
    model = onnx.load(path)
    reference = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    # Whole networks, and operators such as Log, need mild inputs.
    tensors = sample(model, signed=len(model.graph.node) == 1)
    if not np.isfinite(reference.run(None, tensors)[0]).all():
        tensors = sample(model, signed=False)
    results, expected = ort.InferenceSession(path, options).run(None, tensors), reference.run(None, tensors)
    # Only the first output counts, since TopK's second may break ties either way.
    got, want = (np.asarray(outputs[0], float) for outputs in (results, expected))
    close = got.shape == want.shape and np.linalg.norm(got - want) <= 0.02 * np.linalg.norm(want)
    return ACCEPTED if close else "other results"


def ask_rknn(path: Path, log: Path) -> str:
    """Compiles in float16, and reads from the layer table where each layer will run."""
    rknn = importlib.import_module("rknn.api").RKNN(verbose=True)
    rknn.config(target_platform="rk3588")
    if rknn.load_onnx(str(path)) or rknn.build(do_quantization=False):
        return "does not build"
    layers = re.findall(r"\] \d+ +(\w+) +\w+ +(CPU|NPU|GPU) ", log.read_text(errors="replace"))
    # A model's edges are always the CPU's, as are the views that fit them to four dimensions.
    elsewhere = {op for op, place in layers if place != "NPU"} - {"InputOperator", "OutputOperator", "Reshape"}
    return f"{', '.join(sorted(elsewhere))} on the CPU" if elsewhere else ACCEPTED if layers else "no layer table"


def ask_opencv(path: Path, _log: Path) -> str:
    """Runs on the CPU. Every output must have its type and lie within 0.1% of ONNX Runtime's."""
    cv2, ort = (importlib.import_module(name) for name in ("cv2", "onnxruntime"))
    model = onnx.load(path)
    net = cv2.dnn.readNetFromONNX(str(path))
    reference = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    tensors = sample(model, signed=len(model.graph.node) == 1)
    if not np.isfinite(reference.run(None, tensors)[0]).all():
        tensors = sample(model, signed=False)
    # Otherwise the binding takes a 3-D array for an image with channels.
    plain: Any = type("Plain", (np.ndarray,), {"wrap_channels": False})
    cv2._registerMatType(plain)
    for name, data in tensors.items():
        net.setInput(data.view(plain), name)
    results = net.forward([output.name for output in model.graph.output])
    for got, want in zip(results, reference.run(None, tensors), strict=True):
        if (got.dtype, got.size) != (want.dtype, want.size):
            return "another type or size"
        if not np.linalg.norm(got.reshape(want.shape) - want) <= 1e-3 * np.linalg.norm(want):
            return "other results"
    return ACCEPTED


REFEREES = {
    "opencv-4.6": (ask_opencv, "cv2"),
    "opencv-4.13": (ask_opencv, "cv2"),
    "qnn-htp": (ask_qnn, "onnxruntime_qnn"),
    "rknn-rk3588": (ask_rknn, "rknn.api"),
}


def record_answer(ask: Callable[[Path, Path], str], path: Path, answer: Path) -> None:
    log = answer.with_suffix(".log")
    os.chdir(answer.parent)
    with log.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
        try:
            answer.write_text(ask(path, log))
        except Exception as error:
            answer.write_text(f"refused: {str(error).strip().splitlines()[-1][:100]}")


def vendor_answer(ask: Callable[[Path, Path], str], path: Path, folder: Path) -> str:
    """Asks in a process of its own, since compilers crash and hang."""
    answer = folder / f"{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}.txt"
    if not answer.exists():
        process: Any = multiprocessing.get_context("fork").Process(target=record_answer, args=(ask, path, answer))
        process.start()
        process.join(timeout=600)
        process.kill()
        if not answer.exists():
            answer.write_text("crashed")
    return answer.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=REFEREES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    args = parser.parse_args()
    ask, package = REFEREES[args.target]
    module = importlib.import_module(package)
    if package == "cv2" and not f"opencv-{module.__version__}".startswith(f"{args.target}."):
        parser.error(f"this Python has OpenCV {module.__version__}")
    folder = args.folder.resolve()
    folder.mkdir(exist_ok=True)

    models = {str(path): path.resolve() for path in args.models}
    for index, (label, model) in enumerate([] if models else all_cases()):
        models[label] = folder / f"{index}.onnx"
        onnx.save(model, models[label])

    lax = strict = 0
    for label, path in models.items():
        answer = vendor_answer(ask, path, folder)
        command = [str(ONNXFIT), "check", str(path), "--target", args.target, "--no-host-fallback"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise SystemExit(f"{label}: {done.stderr}")
        if (done.returncode == 0) != (answer == ACCEPTED):
            lax += answer != ACCEPTED
            strict += answer == ACCEPTED
            print(f"too {'strict' if answer == ACCEPTED else 'lax'}: {label}: {answer}", flush=True)
    print(
        f"{len(models) - lax - strict} of {len(models)} agree; the profile is too lax on {lax}, too strict on {strict}"
    )


if __name__ == "__main__":
    main()
