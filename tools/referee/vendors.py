"""Runs one model in a vendor's own software, and compares the results with ONNX Runtime's."""

import ctypes
import importlib
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx

ACCEPTED = "accepted"
FLOAT16_TOLERANCE = 0.02
Tensors = dict[str, np.ndarray]


def sample(model: onnx.ModelProto, signed: bool) -> Tensors:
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


def reference(path: Path) -> tuple[Tensors, list[np.ndarray]]:
    """Inputs, and the results of the graph as written."""
    ort, model = importlib.import_module("onnxruntime"), onnx.load(path)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    # Whole networks, and operators such as Log, need mild inputs.
    tensors = sample(model, signed=len(model.graph.node) <= 20)
    if not all(np.isfinite(result).all() for result in session.run(None, tensors)):
        tensors = sample(model, signed=False)
    results = session.run(None, tensors)
    # TopK's indices may break ties either way.
    return tensors, results[:1] if model.graph.node[-1].op_type == "TopK" else results


def compare(results: list[np.ndarray], expected: list[np.ndarray], tolerance: float) -> str:
    for got, want in zip(results[: len(expected)], expected, strict=True):
        if got.size != want.size:
            return "another size"
        error, size = np.linalg.norm(got.astype(float).ravel() - want.ravel()), np.linalg.norm(want.astype(float))
        if not error <= tolerance * size:
            return f"other results, off by {error / size:.1%}"
    return ACCEPTED


def ask_qnn(path: Path, _log: Path) -> str:
    """Compiles for a Snapdragon X Elite with the CPU ruled out, and runs on Qualcomm's emulator."""
    ort, qnn = (importlib.import_module(name) for name in ("onnxruntime", "onnxruntime_qnn"))
    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    settings = {"backend_path": qnn.get_qnn_htp_path(), "soc_model": "60", "offload_graph_io_quantization": "0"}
    options.add_provider_for_devices(devices, settings)
    tensors, expected = reference(path)
    results = ort.InferenceSession(path, options, enable_fallback=False).run(None, tensors)
    return compare(results, expected, FLOAT16_TOLERANCE)


def ask_rknn(path: Path, log: Path) -> str:
    """Compiles in float16, reads from the layer table where each layer will run, and runs Rockchip's simulator."""
    rknn = importlib.import_module("rknn.api").RKNN(verbose=True)
    rknn.config(target_platform="rk3588")
    if rknn.load_onnx(str(path)) or rknn.build(do_quantization=False) or rknn.init_runtime():
        return "does not build"
    # The table comes from a native library.
    ctypes.CDLL(None).fflush(None)
    layers = re.findall(r"\] \d+ +(\w+) +\w+ +(CPU|NPU|GPU) ", log.read_text(errors="replace"))
    # A model's edges are always the CPU's, as are the views that fit them to four dimensions.
    elsewhere = {op for op, place in layers if place != "NPU"} - {"InputOperator", "OutputOperator", "Reshape"}
    if elsewhere or not layers:
        return f"{', '.join(sorted(elsewhere))} on the CPU" if layers else "no layer table"
    tensors, expected = reference(path)
    results = rknn.inference(list(tensors.values()), data_format=["nchw"] * len(tensors))
    return compare(results, expected, FLOAT16_TOLERANCE)


def ask_opencv(path: Path, _log: Path) -> str:
    """Runs on the CPU. Every output must have its type and lie within 0.1% of ONNX Runtime's."""
    cv2 = importlib.import_module("cv2")
    net = cv2.dnn.readNetFromONNX(str(path))
    tensors, expected = reference(path)
    # Otherwise the binding takes a 3-D array for an image with channels.
    plain: Any = type("Plain", (np.ndarray,), {"wrap_channels": False})
    cv2._registerMatType(plain)
    for name, data in tensors.items():
        net.setInput(data.view(plain), name)
    results = net.forward([output.name for output in onnx.load(path).graph.output])
    if any(got.dtype != want.dtype for got, want in zip(results, expected, strict=False)):
        return "another type"
    return compare(results, expected, 1e-3)
