"""Runs one model in a vendor's own software."""

import ctypes
import functools
import importlib
import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

Tensors = dict[str, np.ndarray]


@dataclass
class Answer:
    results: list[np.ndarray] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    refusal: str = ""
    log: Path | None = None


Run = Callable[[Path, Tensors, Path], Answer]


@functools.cache
def qnn_devices() -> list[Any]:
    ort, qnn = (importlib.import_module(name) for name in ("onnxruntime", "onnxruntime_qnn"))
    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    # Otherwise each session loads the library anew.
    ctypes.CDLL(qnn.get_qnn_htp_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]


def run_qnn(path: Path, tensors: Tensors, _log: Path) -> Answer:
    """Compiles for a Snapdragon X Elite with the CPU ruled out, and runs on Qualcomm's emulator."""
    ort, qnn = (importlib.import_module(name) for name in ("onnxruntime", "onnxruntime_qnn"))
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with tempfile.TemporaryDirectory() as folder:
        settings = {"backend_path": qnn.get_qnn_htp_path(), "soc_model": "60", "offload_graph_io_quantization": "0"}
        settings |= {"dump_json_qnn_graph": "1", "json_qnn_graph_dir": folder}
        options.add_provider_for_devices(qnn_devices(), settings)
        results = ort.InferenceSession(path, options, enable_fallback=False).run(None, tensors)
        graphs = [json.loads(file.read_text()).get("graph", {}) for file in Path(folder).glob("*.json")]
    return Answer(results, [node["type"] for graph in graphs for node in graph.get("nodes", {}).values()])


def run_rknn(path: Path, tensors: Tensors, log: Path) -> Answer:
    """Compiles without calibration, reads from the layer table where each layer will run, and runs the simulator."""
    rknn = importlib.import_module("rknn.api").RKNN(verbose=True)
    try:
        rknn.config(target_platform="rk3588")
        if rknn.load_onnx(str(path)) or rknn.build(do_quantization=False) or rknn.init_runtime():
            return Answer(refusal="does not build")
        # The table comes from a native library.
        ctypes.CDLL(None).fflush(None)
        layers = re.findall(r"\] \d+ +(\w+) +\w+ +(CPU|NPU|GPU) ", log.read_text(errors="replace"))
        # A model's edges are always the CPU's, as are the views that fit them to four dimensions.
        elsewhere = {op for op, place in layers if place != "NPU"} - {"InputOperator", "OutputOperator", "Reshape"}
        if elsewhere or not layers:
            return Answer(refusal=f"{', '.join(sorted(elsewhere))} on the CPU" if layers else "no layer table")
        results = rknn.inference(list(tensors.values()), data_format=["nchw"] * len(tensors))
        return Answer(results, [op for op, _ in layers]) if results else Answer(refusal="the simulator fails")
    finally:
        ctypes.CDLL(None).fflush(None)
        rknn.release()


def run_opencv(path: Path, tensors: Tensors, _log: Path) -> Answer:
    """Runs on the CPU. Every output must have its type."""
    cv2 = importlib.import_module("cv2")
    net, outputs = cv2.dnn.readNetFromONNX(str(path)), onnx.load(path).graph.output
    # Otherwise the binding takes a 3-D array for an image with channels.
    plain: Any = type("Plain", (np.ndarray,), {"wrap_channels": False})
    cv2._registerMatType(plain)
    for name, data in tensors.items():
        net.setInput(data.view(plain), name)
    results = list(net.forward([output.name for output in outputs]))
    types = [onnx.helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type) for output in outputs]
    return Answer(results) if [result.dtype for result in results] == types else Answer(refusal="another type")
